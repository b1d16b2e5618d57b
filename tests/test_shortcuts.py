"""Each quicker way to an answer, against the general way and under any KNN_SIMD."""

import numpy as np
import pytest
from reference import METRICS, assert_same, distances, nearest

import knn

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
both_indexes = pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])


def lattice(n, d, dtype, seed=0):
    """Sums are exact, so NumPy's order is the right one, and ties abound."""
    return np.random.default_rng(seed).integers(0, 25, (n, d)).astype(dtype)


@both_precisions
@both_indexes
@pytest.mark.parametrize(("metric", "params"), [*METRICS[:4], ("euclidean", {"w": [4, 0, 1]})])
def test_dense_queries_keep_the_order_of_ties(metric, params, kind, dtype):
    X, Q = lattice(333, 3, dtype), lattice(1000, 3, dtype, seed=1) / 2
    index, exact = kind(X, metric, **params), distances(Q, X, metric, **params)
    own = distances(X, X, metric, **params) + np.diag(np.full(len(X), np.inf))
    for k in (1, 2, 7, 12, 16):
        np.testing.assert_array_equal(index.query(Q, k)[1], nearest(exact, k)[1])
        np.testing.assert_array_equal(index.query(None, k)[1], nearest(own, k)[1])


@both_precisions
@both_indexes
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("radius", [-0.0, 0, 1.0, 5.0])
def test_dense_queries_include_the_boundary_of_max_distance(radius, metric, kind, dtype):
    X, Q = lattice(200, 2, dtype), lattice(1000, 2, dtype, seed=1)
    for k in (1, 4):
        found, rows = nearest(distances(Q, X, metric).astype(dtype), k)
        expected = np.where(found <= radius, found, np.inf), np.where(found <= radius, rows, len(X))
        assert_same(kind(X, metric).query(Q, k, max_distance=radius), expected)


@both_precisions
def test_queries_that_share_a_leaf_but_no_neighbours_are_still_right(dtype):
    angles = np.random.default_rng(2).uniform(0, 2 * np.pi, 6000)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]).astype(dtype)
    Q = ring[:1500] / 1000
    assert_same(knn.KDTree(ring).query(Q, 3), knn.BruteForce(ring).query(Q, 3))


@both_indexes
def test_a_fault_among_dense_queries_is_named_by_its_row(kind):
    X, Q = lattice(100, 2, float), lattice(1000, 2, float)
    Q[777, 1] = np.nan
    with pytest.raises(ValueError, match="Q has NaN at row 777, column 1"):
        kind(X).query(Q, 3)
    Q[777, 1] = 1e300
    found = kind(X).query(Q, 3)[0]
    np.testing.assert_allclose(found[777], 1e300)
    assert_same([np.delete(found, 777, 0)], [kind(X).query(np.delete(Q, 777, 0), 3)[0]])


def change_late_rows(X, how):
    match how:
        case "huge":
            X[-1] = np.finfo(X.dtype).max / 100
        case "tiny at first":
            X[:50] *= np.finfo(X.dtype).tiny * 100
        case "equal at first":
            X[:50] = X[0]


@both_precisions
@pytest.mark.parametrize("m", [1, 20, 3000])
@pytest.mark.parametrize("how", ["huge", "tiny at first", "equal at first"])
def test_a_matrix_does_not_trust_its_first_rows(how, m, dtype):
    X, Q = np.split(np.random.default_rng(3).normal(size=(101 + m, 5)).astype(dtype), [101])
    change_late_rows(X, how)
    found, rows = knn.BruteForce(X).query(Q, len(X))
    matrix = knn.pairwise_distances(Q, X)
    assert np.isfinite(matrix).all()
    assert_same([np.take_along_axis(matrix, rows, axis=1)], [found])
    assert_same([knn.paired_distances(np.tile(Q[0], (len(X), 1)), X)], [matrix[0]])


@pytest.mark.parametrize("m", [0, 1, 3000])
@pytest.mark.parametrize("row", [0, 32, 100])
def test_a_matrix_refuses_a_fault_in_any_row(row, m):
    X, Q = lattice(101, 5, float), lattice(m, 5, float)
    X[row, 4] = np.nan
    with pytest.raises(ValueError, match=f"Y has NaN at row {row}, column 4"):
        knn.pairwise_distances(Q, X)
    with pytest.raises(ValueError, match=f"Y has NaN at row {row}, column 4"):
        knn.paired_distances(lattice(101, 5, float), X)
    with pytest.raises(ValueError, match=f"X has NaN at row {row}, column 4"):
        knn.pairwise_distances(X, condensed=m == 1)


@both_precisions
@both_indexes
def test_small_arrays_answer_as_lists_do(kind, dtype):
    index, Q = kind(lattice(500, 3, dtype)), lattice(3, 3, dtype, seed=1)
    for some in (Q, Q[0]):
        for r in (0, 2.5, np.float64(4), 100):
            assert_same(index.query_radius(some, r), index.query_radius(some.tolist(), r))
            assert_same(index.query(some, 4, None, r), index.query(some.tolist(), 4, None, r))
            ours, general = index.count_radius(some, r), index.count_radius(some.tolist(), r)
            assert type(ours) is type(general)
            assert_same([ours], [general])
    for r in (-1, np.nan):
        with pytest.raises(ValueError, match="r must not be negative or NaN"):
            index.query_radius(Q, r)


@both_precisions
@pytest.mark.parametrize("metric", ["l2", "sqeuclidean", "cityblock", "chebyshev"])
def test_small_matrices_have_the_bits_of_large_ones(metric, dtype):
    X = np.random.default_rng(4).normal(size=(700, 11)).astype(dtype)
    large = knn.pairwise_distances(X, X, metric)
    assert_same([knn.pairwise_distances(X[:3], X[:40], metric)], [large[:3, :40]])
    assert_same([knn.pairwise_distances(X[:9], metric=metric)], [large[:9, :9]])
    assert_same([knn.pairwise_similarities(X[:9], metric=metric)], [1 / (1 + large[:9, :9])])
    assert knn.paired_distances(X[1], X[2], metric) == large[1, 2]


@pytest.mark.parametrize("leaf_size", [2, None])
@pytest.mark.parametrize(("unit", "w"), [(1, [0, 1]), (1e-200, None)])
def test_copies_keep_their_order_among_other_rows_at_distance_0(unit, w, leaf_size):
    X = np.random.default_rng(5).integers(0, [3, 40], (3000, 2)) * [unit, 1.0]
    tree, brute = knn.KDTree(X, leaf_size=leaf_size, w=w), knn.BruteForce(X, w=w)
    for k in (1, 3, 20, 100):
        assert_same(tree.query(None, k), brute.query(None, k))
    assert_same(tree.query_radius(None, 0), brute.query_radius(None, 0))


@both_indexes
def test_a_max_distance_of_minus_0_is_0(kind):
    X = np.arange(40.0)[:, None]
    for Q in (X, X[3]):
        assert not np.signbit(kind(X, "manhattan").query(Q, max_distance=-0.0)[0]).any()


def test_an_overflow_among_own_rows_blames_no_innocent_row():
    with pytest.raises(ValueError, match=r"^X has values whose distances overflow"):
        knn.pairwise_distances(np.array([[0, 0], [1, 0], [0, 1.7e308]]))
