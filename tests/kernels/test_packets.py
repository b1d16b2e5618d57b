"""Many queries are answered a vector at a time: in packets by a scan, and in waves by a tree."""

import numpy as np
import pytest
from probes import paths_taken
from reference import METRICS, assert_same, distances, nearest

import knn

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
both_indexes = pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])


def lattice(n, d, dtype, seed=0):
    """Sums are exact, so NumPy's order is the right one, and ties abound."""
    return np.random.default_rng(seed).integers(0, 25, (n, d)).astype(dtype)


def goes_together(index, Q, k):
    return bool(paths_taken(index, Q, k) & {"packet", "wave"})


@both_precisions
@both_indexes
@pytest.mark.parametrize(("metric", "params"), [*METRICS[:4], ("euclidean", {"w": [4, 0, 1]})])
def test_dense_queries_keep_the_order_of_ties(metric, params, kind, dtype):
    X, Q = lattice(333, 3, dtype), lattice(1000, 3, dtype, seed=1) / 2
    index, exact = kind(X, metric, **params), distances(Q, X, metric, **params)
    own = distances(X, X, metric, **params) + np.diag(np.full(len(X), np.inf))
    for k in (1, 2, 7, 12, 16, 17):
        np.testing.assert_array_equal(index.query(Q, k)[1], nearest(exact, k)[1])
        np.testing.assert_array_equal(index.query(None, k)[1], nearest(own, k)[1])
        for queries in (Q, None):
            assert goes_together(index, queries, k) == (k <= 16 or kind is knn.KDTree)


@both_precisions
@both_indexes
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("radius", [-0.0, 0, 1.0, 5.0])
def test_dense_queries_include_the_boundary_of_max_distance(radius, metric, kind, dtype):
    X, Q = lattice(200, 2, dtype), lattice(1000, 2, dtype, seed=1)
    for k in (1, 4):
        found, rows = nearest(distances(Q, X, metric).astype(dtype), k)
        expected = np.where(found <= radius, found, np.inf), np.where(found <= radius, rows, len(X))
        index = kind(X, metric)
        assert_same(index.query(Q, k, max_distance=radius), expected)
        assert goes_together(index, Q, k)


@both_precisions
def test_queries_that_share_a_leaf_but_no_neighbours_are_still_right(dtype):
    angles = np.random.default_rng(2).uniform(0, 2 * np.pi, 6000)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]).astype(dtype)
    Q = ring[:1500] / 1000
    assert_same(knn.KDTree(ring).query(Q, 3), knn.BruteForce(ring).query(Q, 3))
    assert "walk" in paths_taken(knn.KDTree(ring), Q, 3)  # Their waves ran out of room.


@both_indexes
def test_a_fault_among_dense_queries_is_named_by_its_row(kind):
    X, Q = lattice(100, 2, float), lattice(1000, 2, float)
    assert goes_together(kind(X), Q, 3)
    Q[777, 1] = np.nan
    with pytest.raises(ValueError, match="Q has NaN at row 777, column 1"):
        kind(X).query(Q, 3)
    Q[777, 1] = 1e300
    found = kind(X).query(Q, 3)[0]
    np.testing.assert_allclose(found[777], 1e300)
    assert_same([np.delete(found, 777, 0)], [kind(X).query(np.delete(Q, 777, 0), 3)[0]])
