"""The keys and words of the current format, which no rename may change."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from probes import FORMAT, saved_content
from specimens import SPECIMENS, X

import knn

SAVED = Path(__file__).parents[1] / "saved" / str(FORMAT)


def skeleton(value):
    """A record without its numbers, which may differ by instruction set."""
    if isinstance(value, dict):
        return {key: skeleton(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(skeleton, value))
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.ndim
    return value if isinstance(value, str | bool | None) else type(value)


def saved(thing, folder):
    knn.save(thing, folder / "new.knn")
    return saved_content(folder / "new.knn")


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_new_file_has_the_keys_and_words_of_its_formats_specimen(name, tmp_path):
    specimen = saved_content(SAVED / f"{name}.knn")
    assert skeleton(saved(knn.load(SAVED / f"{name}.knn"), tmp_path)) == skeleton(specimen)
    fresh = saved(SPECIMENS[name](), tmp_path)
    if isinstance(specimen.get("index"), dict):  # A model is free to choose the other index.
        for index in (fresh["index"], specimen["index"]):
            for key in ("type", "order", "cut_columns", "cut_values", "leaf_size"):
                index.get("complete", index).pop(key, None)
    assert skeleton(fresh) == skeleton(specimen)


def test_the_automatic_specimens_have_every_optional_part():
    table, copies, matrix = (
        saved_content(SAVED / f"auto-{name}.knn") for name in ("table", "copies", "matrix")
    )
    assert table["embedding"]["knots"]["nominal"].any()
    assert table["space"]["has_gaps"]
    assert len(table["space"]["kept"]) == table["space"]["n_rows"] - 1
    assert len(copies["places"]) == 2 * len(copies["positions"])
    assert matrix["embedding"]["matrix"].ndim == 2


def test_only_the_learner_of_a_mixed_table_has_an_embedding():
    plain, table = (saved_content(SAVED / f"{name}.knn") for name in ("learned", "learned-table"))
    assert plain["metric"]["embedding"] is None
    assert table["metric"]["embedding"]["knots"]["nominal"].any()
    assert table["space"]["has_gaps"]


def test_the_words_for_what_a_column_holds(tmp_path):
    times = pd.to_datetime(["2020-01-01", "2020-01-02"])
    frame = pd.DataFrame(
        {
            "numbers": [1.0, 2.0],
            "dates": times,
            "dates with a time zone": times.tz_localize("UTC"),
            "durations": times - times[0],
            "booleans": [True, False],
            "text": ["one", "two"],
            "categories": pd.Categorical(["one", "two"]),
            "levels": pd.Categorical(["one", "two"], ordered=True),
        }
    )
    columns = saved(knn.NearestNeighbors().fit(frame), tmp_path)["space"]["features"]["columns"]
    assert [column["holds"] for column in columns] == list(frame)


@pytest.mark.parametrize(("metric", "ending"), [("sqeuclidean", "none"), ("hamming", "mean")])
def test_the_words_for_the_other_roots(metric, ending, tmp_path):
    assert saved(knn.BruteForce(X, metric), tmp_path)["measure"]["ending"] == ending
