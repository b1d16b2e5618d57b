import datetime
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

from knn import KNeighborsClassifier, _predictor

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


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 3)), min_size=1, max_size=12),
    k=st.integers(1, 12),
    rule=st.sampled_from(RULES),
)
def test_votes_equal_a_plain_count(rows, k, rule):
    k = min(k, len(rows))
    X, y = np.array(rows)[:, :1], np.array(rows)[:, 1]
    Q = np.arange(-3, 4)[:, None]
    model = KNeighborsClassifier(k, tie_break=rule, random_state=0).fit(X, y)
    predicted, probabilities = model.predict(Q), model.predict_proba(Q)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    for query, winner, shares in zip(Q, predicted, probabilities, strict=True):
        votes = Counter(y[np.argsort(abs(X[:, 0] - query), kind="stable")[:k]])
        tied = [label for label, count in votes.items() if count == max(votes.values())]
        assert winner in {"nearest": tied[:1], "first": [min(tied)], "random": tied}[rule]
        assert_allclose(shares, [votes[label] / k for label in model.classes_], rtol=3e-16)


def test_renaming_classes_does_not_move_a_tie():
    assert KNeighborsClassifier(4).fit(LINE, list("abba")).predict([[0]]) == "a"
    assert KNeighborsClassifier(4).fit(LINE, list("baab")).predict([[0]]) == "b"


def test_only_a_winner_that_argmax_would_miss_gains_an_ulp():
    def shares(y):
        return KNeighborsClassifier(4).fit(LINE, list(y)).predict_proba([[0]])[0].tolist()

    assert shares("abba") == [0.5, 0.5]
    assert shares("baab") == [0.5, np.nextafter(0.5, 1)]


def test_random_ties_are_fair_and_follow_the_query():
    def predict(queries, seed):
        model = KNeighborsClassifier(4, tie_break="random", random_state=seed)
        return model.fit(LINE, [0, 1, 2, 3]).predict(queries)

    Q = np.arange(4000.0)[:, None]
    drawn = predict(Q, 1)
    assert_allclose(np.bincount(drawn), 1000, rtol=0.1)
    assert_array_equal(predict(Q[::-7], 1), drawn[::-7])
    assert np.mean(predict(Q, 2) == drawn) == pytest.approx(0.25, abs=0.03)
    assert all(predict([[-0.0]], seed) == predict([[0.0]], seed) for seed in range(10))
    for source in (np.random.default_rng, np.random.RandomState):
        assert_array_equal(predict(Q, source(5)), predict(Q, source(5)))


def test_neighbours_at_distance_zero_share_the_vote():
    model = KNeighborsClassifier(4, weights="distance").fit([[0], [0], [1], [1e-9]], list("abcc"))
    assert model.predict_proba([[0], [1]]).tolist() == [[0.5, 0.5, 0], [0, 0, 1]]


@pytest.mark.parametrize("size", [1e308, 5e-324])
def test_extreme_callable_weights(size):
    model = KNeighborsClassifier(4, weights=lambda d: np.full(d.shape, size), class_weight={0: 3})
    assert model.fit(LINE, [0, 1, 1, 1]).predict_proba([[0]]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda d: 0 * d, "only zeros"),
        (lambda d: np.nan * d, "the value nan at row 0"),
        (lambda d: -d, "the value -1.0"),
        (lambda d: d[:, 0], "shape"),
    ],
)
def test_bad_callable_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=f"weights.*{message}"):
        KNeighborsClassifier(2, weights=weights).fit(LINE, [0, 0, 1, 1]).predict([[0]])


@pytest.mark.parametrize(
    ("class_weight", "expected"),
    [(None, 0.25), ("balanced", 0.5), ({"b": 9}, 0.75), ({"a": 1, "b": 9, "absent": 2}, 0.75)],
)
def test_class_weights(class_weight, expected):
    model = KNeighborsClassifier("all", class_weight=class_weight).fit(LINE, list("aaab"))
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(expected)


def test_class_weights_of_dates():
    days = np.array(["2024-01-01"] * 3 + ["2024-01-02"], "M8[ns]")
    model = KNeighborsClassifier(4, class_weight={datetime.date(2024, 1, 2): 4}).fit(LINE, days)
    assert model.predict([[0]]) == days[3]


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
    monkeypatch.setattr(_predictor, "_CHUNK_CELLS", 60)
    assert_array_equal(model.predict_proba(Q), whole[0])
    assert_array_equal(model.predict_proba(None), whole[1])
    Q[47, 2] = np.inf
    with pytest.raises(ValueError, match="X has infinity at row 47, column 2"):
        model.predict(Q)


def test_a_weight_error_names_the_row_in_any_chunk(monkeypatch):
    monkeypatch.setattr(_predictor, "_CHUNK_CELLS", 20)
    X = np.arange(300.0)[::-1, None]
    X[123] = 1000
    model = KNeighborsClassifier(2, weights=lambda d: d < 50, algorithm="kd_tree", leaf_size=16)
    model.fit(X, np.zeros(300))
    for queries in (None, np.where(X == 1000, 2000, X)):
        with pytest.raises(ValueError, match="row 123"):
            model.predict(queries)


@pytest.mark.parametrize("k", [1, "all"])
def test_predict_holds_no_matrix_of_queries_by_rows_or_classes(monkeypatch, k):
    monkeypatch.setattr(_predictor, "_CHUNK_CELLS", 10_000)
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


def test_threads_share_a_model():
    X, y, _ = sample(3000)
    model = KNeighborsClassifier(20, weights="distance").fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.predict_proba, [X + 0.1] * 8))
    assert_array_equal(results, [model.set_params(n_jobs=1).predict_proba(X + 0.1)] * 8)


def test_auto_standardises_a_frame_and_not_an_array():
    frame, y = load_wine(return_X_y=True, as_frame=True)
    model = KNeighborsClassifier(tie_break="first")
    assert cross_val_score(model, frame.to_numpy(), y).mean() == pytest.approx(0.69, abs=0.005)
    assert cross_val_score(model, frame, y).mean() == pytest.approx(0.95, abs=0.005)
    assert model.fit(frame, y).scale_ == "standard"
    assert model.fit(frame.to_numpy(), y).scale_ is None
