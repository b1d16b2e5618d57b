"""Each quicker way to an answer, against the general way and under any KNN_SIMD."""

from functools import partial

import numpy as np
import pytest
from probes import takes_shortcut
from reference import assert_same

import knn

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
both_indexes = pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])


def lattice(n, d, dtype, seed=0):
    """Sums are exact, so NumPy's order is the right one, and ties abound."""
    return np.random.default_rng(seed).integers(0, 25, (n, d)).astype(dtype)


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
            for call in (
                partial(index.query, k=4),
                partial(index.query, k=4, max_distance=r),
                partial(index.query_radius, r=r),
                partial(index.count_radius, r=r),
            ):
                assert takes_shortcut(call, some)
                assert not takes_shortcut(call, some.tolist())
    for r in (-1, np.nan):
        with pytest.raises(ValueError, match="r must not be negative or NaN"):
            index.query_radius(Q, r)


@both_precisions
@pytest.mark.parametrize("metric", ["l2", "sqeuclidean", "cityblock", "chebyshev"])
def test_small_matrices_have_the_bits_of_large_ones(metric, dtype):
    X = np.random.default_rng(4).normal(size=(1200, 11)).astype(dtype)
    large = knn.pairwise_distances(X, X, metric)
    assert_same([knn.pairwise_distances(X[:3], X[:40], metric)], [large[:3, :40]])
    assert_same([knn.pairwise_distances(X[:9], metric=metric)], [large[:9, :9]])
    assert_same([knn.pairwise_similarities(X[:9], metric=metric)], [1 / (1 + large[:9, :9])])
    assert knn.paired_distances(X[1], X[2], metric) == large[1, 2]
    assert_same([knn.pairwise_distances(X[:700], X, metric, 2)], [large[:700]])
    assert not takes_shortcut(knn.pairwise_distances, X, X, metric)
    assert takes_shortcut(knn.pairwise_distances, X[:700], X, metric, 2)
    assert takes_shortcut(knn.pairwise_distances, X[:3], X[:40], metric)
    assert takes_shortcut(knn.pairwise_distances, X[:9], metric=metric)
    assert takes_shortcut(knn.pairwise_similarities, X[:9], metric=metric)
    assert takes_shortcut(knn.paired_distances, X[1], X[2], metric)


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
