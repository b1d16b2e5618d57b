"""Search in a matrix of distances that is too large for one block, against NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import set_chunk_cells
from scipy.spatial.distance import cdist

import knn

ROWS = np.random.default_rng(0).random((1200, 2))
MATRIX = cdist(ROWS, ROWS)
OWN = np.eye(len(ROWS), dtype=bool)


@pytest.mark.parametrize("boundary", ["on", "just short"])
def test_each_query_has_its_own_radius_to_the_last_bit(boundary):
    radii = np.sort(MATRIX)[np.arange(len(ROWS)), 1 + np.arange(len(ROWS)) % 7]
    radii = radii if boundary == "on" else np.nextafter(radii, 0)
    model = knn.NearestNeighbors(metric="precomputed").fit(MATRIX)
    found = model.radius_neighbors_graph(MATRIX, radii).toarray()
    assert_array_equal(found, np.less_equal(MATRIX, radii[:, None]))


def test_an_infinite_radius_still_leaves_out_the_row_itself():
    model = knn.NearestNeighbors(metric="precomputed").fit(MATRIX[:9, :9])
    assert_array_equal(model.radius_neighbors_graph(None, np.inf).toarray(), ~OWN[:9, :9])


def test_groups_are_left_out_in_every_chunk(monkeypatch):
    set_chunk_cells(monkeypatch, 500)
    groups, y = (ROWS[:, 0] * 10).astype(int), ROWS[:, 1]
    nearest = np.where(groups[:, None] == groups, np.inf, MATRIX).argmin(axis=1)
    choice = knn.select_k(knn.KNeighborsRegressor(metric="precomputed"), MATRIX, y, [1], groups)
    assert choice.scores[0] == pytest.approx(1 - np.mean((y[nearest] - y) ** 2) / y.var())


def test_distances_are_not_scaled():
    with pytest.raises(ValueError, match="does not apply to the precomputed metric"):
        knn.NearestNeighbors(metric="precomputed", scale="standard").fit(MATRIX)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_that_rounding_left_below_zero_count_as_zero(dtype):
    X = np.random.default_rng(0).normal(size=(200, 50)).astype(dtype)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    D = 1 - X @ X.T
    given = D.copy()
    assert D.min() < 0
    distances, rows = knn.NearestNeighbors(1, metric="precomputed").fit(D).kneighbors(D)
    np.testing.assert_array_equal(rows[:, 0], np.arange(200))
    np.testing.assert_array_equal(distances[:, 0], np.maximum(D.diagonal(), 0))
    np.testing.assert_array_equal(D, given)


def test_a_sparse_graph_is_refused_without_the_advice_to_make_it_dense():
    D = knn.pairwise_distances(np.arange(9.0)[:, None])
    model = knn.NearestNeighbors(2, metric="precomputed").fit(D)
    for call in (model.fit, model.kneighbors):
        with pytest.raises(TypeError, match="needs the distance of every pair") as caught:
            call(model.kneighbors_graph(mode="distance"))
        assert "toarray" not in str(caught.value)


def in_place(a, b):
    a -= b
    b[:] = 0
    return np.nansum(np.abs(a))


def test_a_function_may_write_to_its_rows():
    X = np.random.default_rng(0).random((30, 3))
    given, model = X.copy(), knn.NearestNeighbors(3, metric=in_place).fit(X)
    for Q in (X, None, X):
        expected = knn.NearestNeighbors(3, metric="manhattan").fit(X).kneighbors(Q)
        np.testing.assert_allclose(model.kneighbors(Q), expected)
    np.testing.assert_array_equal(X, given)


def test_a_function_gets_missing_cells_only_if_they_are_allowed():
    X = np.array([[0, np.nan], [5, 1], [9, 9]])
    model = knn.NearestNeighbors(2, metric=in_place, missing="allow").fit(X)
    for twin in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.kneighbors([[np.nan, 2]]), [[[0, 1]], [[0, 1]]])
    with pytest.raises(ValueError, match="infinity"):
        model.kneighbors([[np.inf, 2]])
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        knn.NearestNeighbors(metric=in_place).fit(X)
