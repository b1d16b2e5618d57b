"""Tree, brute force and matrix against each other and against NumPy, under any KNN_SIMD."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from reference import METRICS, assert_same, distances, nearest

import knn

# Drawing a problem builds its indexes, which under the sanitizers is slow.
quick = settings(
    max_examples=120,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
DTYPES = [np.float32, np.float64]


def draw_rows(rng, shape, n, d):
    match shape:
        case "lattice":
            return rng.integers(-3, 4, (n, d))
        case "duplicates":
            return rng.integers(-50, 50, (3, d))[rng.integers(0, 3, n)]
        case "sorted":
            return np.sort(rng.normal(size=(n, d)), axis=0)
        case "offset":
            return 1e4 + rng.normal(size=(n, d))
    return rng.normal(size=(n, d))


@st.composite
def problems(draw, shapes=("normal", "lattice", "duplicates", "sorted", "offset"), metrics=METRICS):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([2, 3, 15, 33, 64, 65, 200, 1000, 2500]))
    d = draw(st.sampled_from([1, 2, 3, 5, 8, 17, 35]))
    shape, dtype = draw(st.sampled_from(shapes)), draw(st.sampled_from(DTYPES))
    rows = draw_rows(rng, shape, n + draw(st.sampled_from([1, 7, 90])), d).astype(dtype)
    metric, params = draw(st.sampled_from(metrics))
    if draw(st.booleans()):
        params = {**params, "w": np.append(rng.integers(0, 4, d - 1), 2)}
    k = min(draw(st.sampled_from([1, 2, 5, 16, 40, 300, 2500])), n - 1)
    leaf_size = draw(st.sampled_from([None, 1, 5, 32, 100]))
    indexes = [
        knn.KDTree(rows[:n], metric, leaf_size, **params),
        knn.BruteForce(rows[:n], metric, **params),
    ]
    return rows[:n], rows[n:], {"metric": metric, **params}, k, indexes


@pytest.mark.parametrize(
    ("metric", "first_row"),
    [
        ("manhattan", [0, 4, 4, 6]),
        ("euclidean", [0, 2.828, 3.162, 5.099]),
        ("chebyshev", [0, 2, 3, 5]),
    ],
)
def test_the_textbook_points(metric, first_row):
    matrix = knn.pairwise_distances([(0, 2), (2, 0), (3, 1), (5, 1)], metric=metric)
    np.testing.assert_allclose(matrix[0], first_row, atol=5e-4)


@quick
@given(problems())
def test_matrices_follow_the_formula(problem):
    X, Q, metric, _, _ = problem
    matrix = knn.pairwise_distances(Q, X, **metric)
    assert matrix.dtype == X.dtype
    np.testing.assert_allclose(matrix, distances(Q, X, **metric), rtol=40 * np.finfo(X.dtype).eps)


@quick
@given(problems())
def test_a_matrix_of_x_is_symmetric_with_the_bits_of_any_other(problem):
    X, _, metric, _, _ = problem
    matrix = knn.pairwise_distances(X[:500], **metric)
    assert_same([matrix, matrix], [matrix.T, knn.pairwise_distances(X[:500], X[:500], **metric)])
    assert not matrix.diagonal().any()


@quick
@given(problems())
def test_both_indexes_return_the_least_values_of_the_matrix(problem):
    X, Q, metric, k, (tree, brute) = problem
    matrix = knn.pairwise_distances(Q, X, **metric)
    found, rows = tree.query(Q, k)
    assert_same(brute.query(Q, k), (found, rows))
    assert_same([found, found], [nearest(matrix, k)[0], np.take_along_axis(matrix, rows, axis=1)])
    assert (np.diff(np.sort(rows)) > 0).all()
    assert_same(tree.query(Q[-1], k), (found[-1], rows[-1]))
    assert_same(brute.query(Q[-1], k), (found[-1], rows[-1]))


@quick
@given(problems(shapes=["lattice", "duplicates"], metrics=METRICS[:4]))
def test_ties_go_to_the_lowest_rows(problem):
    X, Q, metric, k, indexes = problem
    expected = nearest(distances(Q, X, **metric), k)[1]
    for index in indexes:
        np.testing.assert_array_equal(index.query(Q, k)[1], expected)


@settings(quick, max_examples=60)
@given(problems())
def test_own_neighbours_leave_out_only_the_row_itself(problem):
    X, _, _, k, indexes = problem
    k = min(k, 300)
    found, rows = indexes[0].query(X, k + 1)
    others = np.argsort(rows == np.arange(len(X))[:, None], axis=1, kind="stable")[:, :k]
    expected = [np.take_along_axis(array, others, axis=1) for array in (found, rows)]
    for index in indexes:
        assert_same(index.query(None, k), expected)


@quick
@given(problems())
def test_a_radius_keeps_exactly_the_returned_distances_within_it(problem):
    X, Q, _, k, indexes = problem
    found, rows = indexes[0].query(Q, len(X))
    for radii in (found[:, k], np.nextafter(found[:, k], X.dtype.type(0)), found[0, k]):
        inside = found <= np.reshape(radii, (-1, 1))
        offsets = np.append(0, inside.sum(axis=1).cumsum())
        limited = np.where(inside, found, np.inf)[:, : k + 1], np.where(inside, rows, len(X))
        for index in indexes:
            assert_same(index.query_radius(Q, radii), (found[inside], rows[inside], offsets))
            assert_same([index.count_radius(Q, radii)], [inside.sum(axis=1)])
            assert_same(
                index.query(Q, k + 1, max_distance=radii), (limited[0], limited[1][:, : k + 1])
            )


@settings(quick, max_examples=40)
@given(problems())
def test_a_radius_around_own_rows_leaves_each_out(problem):
    X, _, metric, k, indexes = problem
    matrix = knn.pairwise_distances(X, **metric)
    radii = np.sort(matrix)[:, min(k, 40)]
    inside = (matrix <= radii[:, None]) & ~np.eye(len(X), dtype=bool)
    for index in indexes:
        _, rows, offsets = index.query_radius(None, radii)
        listed = np.zeros_like(inside)
        listed[np.repeat(np.arange(len(X)), np.diff(offsets)), rows] = True
        assert_same([listed, index.count_radius(None, radii)], [inside, inside.sum(axis=1)])


@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
@pytest.mark.parametrize("d", [3, 12])
def test_threads_change_no_bit(kind, d):
    X = np.random.default_rng(0).integers(0, 30, (20_000, d)).astype(np.float32) / 7
    expected = kind(X, n_jobs=1).query(X[:3000], 9, n_jobs=1)
    for n_jobs in (2, 7):
        assert_same(kind(X, n_jobs=n_jobs).query(X[:3000], 9, n_jobs=n_jobs), expected)


@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float32, 83), (np.float32, -100), (np.float64, 660), (np.float64, -660)],
)
@pytest.mark.parametrize("p", [1, 2, 3, 2.5, np.inf])
def test_huge_and_tiny_data_keep_their_neighbours(dtype, exponent, p):
    X = np.random.default_rng(1).normal(size=(900, 7)).astype(dtype)
    found, rows = knn.BruteForce(X, "minkowski", p=p).query(None, 4)
    for kind in (knn.KDTree, knn.BruteForce):
        index = kind(np.ldexp(X, exponent), "minkowski", p=p)
        assert_same(index.query(None, 4), (np.ldexp(found, exponent), rows))


@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
def test_one_enormous_value_spoils_no_other_answer(kind):
    X = np.random.default_rng(2).normal(size=(900, 8)).astype(np.float32)
    Q = X[:20] + np.float32(0.1)
    expected = kind(X).query(Q, 3)
    assert_same(kind(np.vstack([X, np.full((1, 8), 1e30, np.float32)])).query(Q, 3), expected)
    found, rows = kind(X).query(np.vstack([Q, np.full((1, 8), 1e30)]), 3)
    assert_same((found[:-1], rows[:-1]), expected)
    np.testing.assert_allclose(found[-1], 1e30 * 8**0.5, rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
def test_a_large_p_neither_overflows_nor_underflows(kind, dtype):
    index = kind(np.array([[1e4, 1e4], [1e-4, 1e-4], [0, 0]], dtype), "minkowski", p=100)
    found, rows = index.query([0, 0], 3)
    np.testing.assert_allclose(found, np.array([0, 1e-4, 1e4]) * 2**0.01, rtol=1e-6)
    assert rows.tolist() == [2, 1, 0]
    assert [index.count_radius([0, 0], r) for r in (5e-5, 1, 1e4, 2e4)] == [1, 2, 2, 3]


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 5.4e6)])
@pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])
def test_map_coordinates_keep_their_neighbours(kind, dtype, offset):
    X = (offset + 0.01 * np.random.default_rng(3).integers(0, 60, (2000, 8))).astype(dtype)
    assert_same(kind(X).query(None, 5), kind(X - dtype(offset)).query(None, 5))


def test_huge_weights_do_not_make_the_tree_prune_a_near_duplicate():
    rng, origin = np.random.default_rng(0), np.zeros((1, 2))
    for _ in range(100):
        X = rng.uniform(0.5, 1, 2) * (1 + rng.integers(0, 200, (200, 2)) * 2.0**-52)
        metric = {"metric": "minkowski", "p": 1.1, "w": 10.0 ** rng.uniform(250, 260, 2)}
        found = knn.KDTree(X, leaf_size=2, **metric).query(origin, 3)
        assert_same(found, knn.BruteForce(X, **metric).query(origin, 3))
