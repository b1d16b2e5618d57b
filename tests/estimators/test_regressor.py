import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import set_chunk_cells
from sklearn import neighbors

from knn import KNeighborsRegressor

LINE = [[1], [2], [3], [4]]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
def test_agrees_with_scikit_learn(weights, outputs):
    rng = np.random.default_rng(0)
    X, Q, y = rng.normal(size=(90, 3)), rng.normal(size=(90, 3)), rng.normal(size=(90, *outputs))
    ours = KNeighborsRegressor(4, weights=weights).fit(X, y)
    theirs = neighbors.KNeighborsRegressor(4, weights=weights).fit(X, y)
    importance = rng.random(90)
    for queries in (Q, None):
        assert_allclose(ours.predict(queries), theirs.predict(queries))
        assert ours.score(queries, y) == pytest.approx(theirs.score(queries, y))
    assert ours.score(Q, y, importance) == pytest.approx(theirs.score(Q, y, importance))


def test_the_bits_do_not_depend_on_the_batch(monkeypatch):
    rng = np.random.default_rng(1)
    X, Q = rng.normal(size=(50, 2)), rng.normal(size=(30, 2))
    model = KNeighborsRegressor("all", weights="distance").fit(X, rng.normal(size=50))
    whole = model.predict(Q)
    assert_array_equal([model.predict([query])[0] for query in Q], whole)
    set_chunk_cells(monkeypatch, 1)
    assert_array_equal(model.predict(Q), whole)
    assert model.predict(Q[:0]).shape == (0,)


def test_exact_matches_share_the_whole_weight():
    model = KNeighborsRegressor(3, weights="distance").fit([[0], [0], [1]], [2, 4, 100])
    assert model.predict([[0], [1]]).tolist() == [3, 100]


@pytest.mark.parametrize("size", [1e-300, 1, 4e307])
def test_targets_of_any_magnitude(size):
    y = size * np.array([1, 2, 3, 4])
    model = KNeighborsRegressor(3).fit(LINE, y)
    assert_allclose(model.predict(LINE), size * np.array([2, 2, 3, 3]))
    assert model.score(LINE, y) == pytest.approx(0.6)


def test_small_integer_targets_do_not_wrap():
    model = KNeighborsRegressor(2).fit(LINE, np.array([255, 254, 0, 0], np.uint8))
    assert model.predict([[0]]) == 254.5


@pytest.mark.parametrize(
    ("y", "message"),
    [([0, 1, np.nan, 3], "y has NaN.* row 2"), (list("abcd"), "y must hold numbers")],
)
def test_bad_targets_leave_the_model_as_it_was(y, message):
    model = KNeighborsRegressor(1).fit([[0, 0]], [7])
    with pytest.raises(ValueError, match=message):
        model.fit(LINE, y)
    assert model.predict([[1, 1]]) == 7


def test_the_model_owns_its_targets():
    y = np.arange(4.0)
    model = KNeighborsRegressor(1).fit(LINE, y)
    y[:] = 0
    assert model.predict(LINE).tolist() == [0, 1, 2, 3]


def test_all_counts_every_row_and_needs_one():
    assert KNeighborsRegressor("all").fit(LINE, [1, 2, 3, 4]).n_neighbors_ == 4
    with pytest.raises(ValueError, match="only 0 rows besides"):
        KNeighborsRegressor("all").fit([[0]], [1]).predict(None)


def test_column_weights_given_twice_are_refused():
    model = KNeighborsRegressor(1, feature_weights=[2], metric_params={"w": [3]})
    with pytest.raises(ValueError, match="not both"):
        model.fit(LINE, [1, 2, 3, 4])
