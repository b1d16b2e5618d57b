import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import set_chunk_cells
from sklearn import neighbors
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

from knn import KNeighborsClassifier

RULES = ["nearest", "first", "random"]
LINE = [[1], [2], [3], [4]]


def sample(n=200, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), rng.integers(classes, size=n), rng.normal(size=(60, 3))


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d)])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_agrees_with_scikit_learn(weights, p):
    X, y, Q = sample()
    ours = KNeighborsClassifier(6, weights=weights, p=p, tie_break="first").fit(X, y)
    theirs = neighbors.KNeighborsClassifier(6, weights=weights, p=p).fit(X, y)
    for queries in (Q, None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    importance = np.arange(len(y))
    assert ours.score(None, y, importance) == pytest.approx(theirs.score(None, y, importance))


def test_all_leaves_a_training_row_out_of_its_own_vote():
    model = KNeighborsClassifier("all").fit(LINE, [0, 0, 0, 1])
    assert_allclose(model.predict_proba(None)[:, 1], [1 / 3, 1 / 3, 1 / 3, 0])


@pytest.mark.parametrize(
    "y",
    [
        np.array(["b", "é", "a", "b"]),
        np.array([b"b", b"c", b"a", b"b"]),
        np.array(["b", "c", "a", "b"], object),
        np.array([True, False, False, True]),
        np.array([-128, 127, 0, 127], np.int8),
        np.array([2.0, -1.0, 1e30, 2.0], np.float32),
        np.array([2**62 + 1, 2**62, 2**62 + 2, 2**62]),
        np.array([2**64 - 1, 0, 2**64 - 2, 0], np.uint64),
        np.array([2**80, 2**80 + 1, 3, 3], object),
        np.array(["2024-03-01", "1999-01-01", "2024-03-01", "2030-01-01"], "M8[D]"),
        pd.Series(["b", "c", "a", "b"], dtype="category"),
        pl.Series(["b", "c", "a", "b"]),
    ],
)
def test_labels_keep_their_type(y):
    model = KNeighborsClassifier(1).fit(LINE, y)
    assert_array_equal(model.predict(LINE), np.asarray(y), strict=True)
    assert_array_equal(model.classes_, np.unique(np.asarray(y)))
    assert model.score(LINE, y) == 1


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, np.nan, 1],
        ["a", "b", None, "a"],
        ["a", "b", np.nan, "a"],
        ["a", "b", " ", "a"],
        np.array([0, 1, "NaT", 1], "M8[D]"),
        pd.Series(["a", "b", pd.NA, "a"], dtype="string"),
        pd.Series([0, 1, None, 1], dtype="Int64"),
        pl.Series(["a", "b", None, "a"]),
    ],
)
def test_a_missing_label_is_refused_with_its_row(y):
    with pytest.raises(ValueError, match=r"y has a missing label.* at row 2"):
        KNeighborsClassifier(1).fit(LINE, y)


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        ([0, 0.5, 1, 1], ValueError, "row 1.*continuous"),
        (["1", 1, 2, 2], TypeError, "y mixes labels"),
        ([0, 1], ValueError, "y has 2 rows, but X has 4"),
        (np.zeros((4, 0)), ValueError, "y must have"),
    ],
)
def test_other_bad_labels(y, error, message):
    with pytest.raises(error, match=message):
        KNeighborsClassifier(1).fit(LINE, y)


def test_scoring_text_against_numbers_is_refused():
    with pytest.raises(ValueError, match="y has labels like '0'"):
        KNeighborsClassifier(1).fit(LINE, [0, 0, 1, 1]).score(LINE, list("0011"))


def test_several_columns_of_labels():
    X, y, Q = sample()
    Y = np.column_stack([y, y[::-1] % 2])
    ours = KNeighborsClassifier(tie_break="first").fit(X, Y)
    theirs = neighbors.KNeighborsClassifier().fit(X, Y)
    assert_array_equal(ours.predict(Q), theirs.predict(Q))
    assert_allclose(np.hstack(ours.predict_proba(Q)), np.hstack(theirs.predict_proba(Q)))
    assert ours.score(X, Y) == (theirs.predict(X) == Y).all(axis=1).mean()


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"n_neighbors": True},
        {"n_neighbors": "many"},
        {"weights": "inverse"},
        {"algorithm": "fast"},
        {"metric": "nearness"},
        {"metric_params": [1]},
        {"p": 0},
        {"n_jobs": 0},
        {"scale": True},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"class_weight": {0: np.nan}},
        {"class_weight": {"0": 2}},
        {"tie_break": "last"},
        {"random_state": "seed", "tie_break": "random"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises((ValueError, TypeError), match=rf"\b{next(iter(params))}\b"):
        KNeighborsClassifier(**params).fit(LINE, [0, 0, 1, 1])


@pytest.mark.parametrize("scale", [None, "standard"])
def test_a_failed_fit_leaves_the_model_as_it_was(scale):
    X, y, Q = sample()
    model = KNeighborsClassifier(scale=scale).fit(X, y)
    before = model.predict_proba(Q)
    for bad in [([[0], [np.nan]], ["a", "b"]), ([[0], [1]], ["a", None])]:
        with pytest.raises(ValueError, match="row 1"):
            model.fit(*bad)
        assert_array_equal(model.predict_proba(Q), before)
        assert model.classes_.tolist() == [0, 1, 2, 3]


def test_the_model_owns_its_data():
    X, y, Q = sample()
    model = KNeighborsClassifier().fit(X, y)
    before = model.predict(Q)
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(Q), before)


def test_no_queries_and_one_class():
    model = KNeighborsClassifier(2, weights=np.exp).fit(LINE, ["only"] * 4)
    assert model.predict(np.empty((0, 1))).shape == (0,)
    assert model.predict_proba(np.empty((0, 1))).shape == (0, 1)
    assert model.predict_proba([[9]]).tolist() == [[1]]


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("rule", RULES)
def test_chunks_change_nothing(monkeypatch, algorithm, rule):
    X, y, Q = sample()
    model = KNeighborsClassifier(4, algorithm=algorithm, leaf_size=16, tie_break=rule).fit(X, y)
    whole = [model.predict_proba(Q), model.predict_proba(None)]
    set_chunk_cells(monkeypatch, 60)
    assert_array_equal(model.predict_proba(Q), whole[0])
    assert_array_equal(model.predict_proba(None), whole[1])
    Q[47, 2] = np.inf
    with pytest.raises(ValueError, match="X has infinity at row 47, column 2"):
        model.predict(Q)


def test_a_weight_error_names_the_row_in_any_chunk(monkeypatch):
    set_chunk_cells(monkeypatch, 20)
    X = np.arange(300.0)[::-1, None]
    X[123] = 1000
    model = KNeighborsClassifier(2, weights=lambda d: d < 50, algorithm="kd_tree", leaf_size=16)
    model.fit(X, np.zeros(300))
    for queries in (None, np.where(X == 1000, 2000, X)):
        with pytest.raises(ValueError, match="row 123"):
            model.predict(queries)


@pytest.mark.parametrize("k", [1, "all"])
def test_predict_holds_no_matrix_of_queries_by_rows_or_classes(monkeypatch, k):
    set_chunk_cells(monkeypatch, 10_000)
    X = np.arange(1000.0)[:, None]
    model = KNeighborsClassifier(k, weights="distance", n_jobs=2).fit(X, np.arange(1000))
    tracemalloc.start()
    try:
        predicted = model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(predicted, np.arange(1000))
    assert peak < 2_000_000  # Such a matrix would take 8 MB.


def test_auto_standardises_a_frame_and_not_an_array():
    frame, y = load_wine(return_X_y=True, as_frame=True)
    model = KNeighborsClassifier(tie_break="first")
    assert cross_val_score(model, frame.to_numpy(), y).mean() == pytest.approx(0.69, abs=0.005)
    assert cross_val_score(model, frame, y).mean() == pytest.approx(0.95, abs=0.005)
    assert model.fit(frame, y).scale_ == "standard"
    assert model.fit(frame.to_numpy(), y).scale_ is None
