"""Search in a matrix of distances that is too large for one block, against NumPy."""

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
