import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from specimens import TABLE, Q, X, Y

import knn

PEOPLE = pd.DataFrame({"height": [1.6, 1.9, 1.8], "income": [20_000, 20_300, 90_000]})


def test_an_unscaled_income_column_shows_at_once():
    model = knn.KNeighborsClassifier(2, scale=None).fit(PEOPLE, ["short", "tall", "tall"])
    assert repr(model.explain([[1.9, 20_100]])).splitlines() == [
        "Query 0: predicted short. Each column's share of the distance is on the right.",
        "row  distance  label  vote  income  height",
        "  0       100  short   50%    100%      0%",
        "  1       200   tall   50%    100%      0%",
    ]


@pytest.mark.parametrize(
    ("metric", "params", "shares"),
    [
        ("euclidean", {}, [9 / 25, 16 / 25]),
        ("manhattan", {"w": [2, 1]}, [0.6, 0.4]),
        ("chebyshev", {}, [0, 1]),
        ("chebyshev", {"w": [1, 0]}, [1, 0]),
        ("minkowski", {"p": 3}, [27 / 91, 64 / 91]),
        ("hamming", {}, [0.5, 0.5]),
        ("mahalanobis", {"VI": [[2, 1], [1, 1]]}, [30 / 58, 28 / 58]),
    ],
)
def test_shares_are_the_terms_of_the_formula(metric, params, shares):
    model = knn.NearestNeighbors(1, metric=metric, metric_params=params).fit([[1, 1]])
    assert_allclose(model.explain([[4, 5], [1, 1]]).shares[:, 0], [shares, [0, 0]])


@pytest.mark.parametrize("training", [TABLE, TABLE.dropna()])
def test_a_table_with_gaps_splits_as_its_columns_do_alone(training):
    model = knn.NearestNeighbors(3, columns={"id": "ignore"}).fit(training)
    why = model.explain(TABLE[:8])
    assert why.columns == list(TABLE)
    for position, name in enumerate(TABLE):
        only = {other: float(other == name) for other in TABLE}
        alone = knn.pairwise_distances(TABLE[:8], training, "sqeuclidean", w=only) * (name != "id")
        expected = np.take_along_axis(alone, why.indices, axis=1)
        assert_allclose(why.shares[..., position] * why.distances**2, expected, atol=1e-12)


def test_votes_add_up_to_the_prediction():
    model = knn.KNeighborsClassifier(30, weights="distance", class_weight={0: 3}).fit(X, Y)
    why = model.explain(Q)
    assert_array_equal([why.distances, why.indices], model.kneighbors(Q))
    assert_allclose((why.weights * why.labels).sum(axis=1), model.predict_proba(Q)[:, 1])
    why = knn.KNeighborsRegressor(weights="distance").fit(X, X[:, 0]).explain(Q)
    assert_allclose((why.weights * why.labels).sum(axis=1), why.predictions)
    assert "first 10 of 80 queries" in str(model.explain(X))
    assert model.explain(X[:0]).shares.shape == (0, 30, 3)


def test_text_stays_text():
    hostile = "<script>alert('&')</script>"
    table = pd.DataFrame({hostile: [0, 1]})
    why = knn.KNeighborsClassifier(1).fit(table, [hostile, "a\x1b[2J"]).explain(table)
    assert "<script" not in why._repr_html_()
    assert why._repr_html_().count("&lt;script&gt;") == 4
    assert "\x1b" not in str(why)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_shares_are_of_the_neighbours_own_rows(algorithm):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(1020, 3)), [1000])
    why = knn.NearestNeighbors(algorithm=algorithm).fit(rows).explain(queries)
    assert_allclose(
        why.shares, ((queries[:, None] - rows[why.indices]) / why.distances[..., None]) ** 2
    )


def test_neighbours_keep_their_numbers_after_an_empty_row():
    model = knn.NearestNeighbors(2).fit(pd.DataFrame({"a": [None, 1.0, None, 5.0]}))
    assert model.explain(pd.DataFrame({"a": [4.0]})).indices.tolist() == [[3, 1]]


@pytest.mark.parametrize("metric", ["mahalanobis", "haversine"])
def test_shares_do_not_follow_later_changes_to_the_callers_rows(metric):
    rows = X[:, :2].copy()
    model = knn.NearestNeighbors(metric=metric).fit(rows)
    before = model.explain(Q[:, :2]).shares
    rows[:] = 0
    assert_allclose(model.explain(Q[:, :2]).shares, before)


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_neighbours_that_all_lack_a_cell_are_explained(metric):
    X = np.array([[np.nan, 0], [np.nan, 1], [3, 50], [4, 60]])
    model = knn.NearestNeighbors(2, metric=metric, missing="allow").fit(X)
    alone, together = model.explain(X[:1]), model.explain(X)
    assert alone.indices.tolist() == [[0, 1]]
    np.testing.assert_array_equal(alone.shares[0], together.shares[0])
