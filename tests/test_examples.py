"""The examples run, and show what they say they show."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(capsys, monkeypatch):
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
