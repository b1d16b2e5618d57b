"""The examples run, and show what they say they show."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def output(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return output


def accuracies(output):
    return [float(figure) for figure in re.findall(r"accuracy:? ([\d.]+)%", output)]


def test_scaling(run):
    unscaled, scaled = accuracies(run("scaling"))
    assert unscaled < 65
    assert scaled > 90


@pytest.mark.parametrize(("name", "least"), [("census", 85), ("digits", 97)])
def test_classification(run, name, least):
    assert accuracies(run(name))[0] > least


def test_census_takes_a_file(run, tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("age,job,income\n" + "20,clerk,low\n60,manager,high\n,,\n" * 20)
    assert accuracies(run("census", str(path))) == [100]


def test_clustering(run):
    assert "[1, 1, 1, 2, 2, 2]" in run("clustering")


def test_anomalies(run):
    assert "[17, 404]" in run("anomalies")


def test_the_demo_says_where_its_picture_is(run):
    path = re.search(r"picture: (.*)", run("digits"))[1]
    assert Path(path).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "source", "label_at", "least"),
    [("satellite", "satimage", 36, 89), ("heartbeats", "ecg200", 0, 88)],
)
def test_worked_examples_read_either_format(run, load_data, name, source, label_at, least):
    data = load_data(source)
    np.savez("data.npz", **data)
    for part in ("train", "test"):
        np.savetxt(part, np.insert(data[f"X_{part}"], label_at, data[f"y_{part}"], axis=1), "%s")
    output = run(name, "data.npz")
    assert accuracies(output)[0] >= least
    assert run(name, "train", "test") == output
