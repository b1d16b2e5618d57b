"""Weights, class weights and the rules for an even vote."""

import datetime
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from knn import KNeighborsClassifier

RULES = ["nearest", "first", "random"]
LINE = [[1], [2], [3], [4]]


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
        distances = abs(X[:, 0] - query) + (rule == "first") * np.arange(len(X)) / 100
        last = np.sort(distances)[k - 1]
        share = Fraction(int(k - (distances < last).sum()), int((distances == last).sum()))
        votes = Counter()
        for label, distance in zip(y, distances, strict=True):
            votes[label] += share if distance == last else int(distance < last)
        tied = [label for label, count in votes.items() if count == max(votes.values())]
        nearer = min(tied, key=lambda c: (distances[y == c].min(), -(y == c).sum(), c))
        assert winner in {"nearest": [nearer], "first": [min(tied)], "random": tied}[rule]
        assert_allclose(shares, [float(votes[label] / k) for label in model.classes_], rtol=1e-15)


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
        (lambda d: np.inf * d, "the value inf at row 0"),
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


@pytest.mark.parametrize(
    "parts", [(1, 2, 3, 6), (1, 4, 1, 6), (2, 3, 2, 7), (1, 2, 7, 10), (3, 3, 1, 7)]
)
def test_whole_weights_that_add_up_alike_stay_tied(parts):
    for y in ("aaab", "bbba"):
        model = KNeighborsClassifier(4, weights=lambda d: np.array([parts], float))
        assert model.fit(LINE, list(y)).predict([[0]]) == y[0]


def test_class_weights_apply_to_each_column_of_labels():
    y = [[0, 1], [0, 0], [0, 1], [1, 1]]
    model = KNeighborsClassifier("all", class_weight="balanced").fit(LINE, y)
    assert_allclose(model.predict_proba([[0]]), 0.5)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"a": 0}, "'a' must be a positive finite number"),
        ({"a": np.inf}, "'a' must be a positive finite number"),
        ({"a": 1e-300, "b": 1e300}, "orders of magnitude"),
    ],
)
def test_a_class_weight_that_would_silence_a_class_is_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(2, class_weight=class_weight).fit(LINE, list("abab"))
