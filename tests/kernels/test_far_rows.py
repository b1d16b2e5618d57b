"""Wild cells, whose rows are so far that their keys overflow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import INSTRUCTION_SET, effort, paths_taken
from reference import assert_same, distances, nearest

import knn

FILL = 9.969209968386869e36  # netCDF's
WILD = [(np.float32, 1e20), (np.float32, -FILL), (np.float64, 1e300)]
KINDS = [knn.BruteForce, knn.KDTree]
METRICS = [{}, {"metric": "minkowski", "p": 3}, {"w": [0.5, 3, 0]}]


def rows_with(value, dtype, n, d, wild=(7, 100, 101, 250)):
    """The rows, with a wild cell of its own size in each of some, and queries."""
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(600, d)).astype(dtype)
    X[wild, np.arange(len(wild)) % 2] = value * np.linspace(1, 0.5, len(wild))
    return X, Q


def textbook(Q, X, metric="euclidean", p=2, w=None):
    """In units of each pair's largest difference, so that float64 does not overflow."""
    gaps = np.abs(Q.astype(float)[:, None] - X) * (1 if w is None else np.power(w, 1 / p))
    unit = np.maximum(gaps.max(axis=2), 1e-300)
    return unit * ((gaps / unit[..., None]) ** p).sum(axis=2) ** (1 / p)


@pytest.mark.parametrize(("dtype", "value"), WILD)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d"), [(300, 2), (300, 3), (5000, 16), (3000, 64)])
def test_wild_rows_change_neither_the_others_answers_nor_their_path(kind, n, d, dtype, value):
    X, Q = rows_with(value, dtype, n, d, range(n - 4, n))
    wild, clean = kind(X), kind(X[:-4])
    for k in (1, 5):
        assert_same(wild.query(Q, k), clean.query(Q, k))
        assert "far" not in paths_taken(wild, Q, k)
    radii = clean.query(Q, 5)[0][:, -1]
    assert_same(wild.query_radius(Q, radii), clean.query_radius(Q, radii))
    assert_array_equal(wild.count_radius(Q, radii), clean.count_radius(Q, radii))
    assert_same([part[:-4] for part in wild.query(None, 5)], clean.query(None, 5))
    assert paths_taken(wild, Q, 5) >= paths_taken(clean, Q, 5) - {"walk", "scan"}
    assert paths_taken(wild, None, 5) >= {"far"}


@pytest.mark.parametrize(("dtype", "value"), WILD)
@pytest.mark.parametrize("params", METRICS)
def test_far_rows_come_last_at_their_true_distances(params, dtype, value):
    X, Q = rows_with(value, dtype, 300, 3)
    Q = np.vstack([Q[:40], X[[7, 7, 100]], np.zeros((2, 3), dtype)])
    matrix = knn.pairwise_distances(Q, X, **params)
    assert_allclose(matrix, textbook(Q, X, **params), rtol=1e-6)
    assert_array_equal(knn.paired_distances(Q, X[:45], **params), matrix.diagonal())
    whole = knn.BruteForce(X, **params).query(Q, 300)
    assert_array_equal(np.sort(whole[1]), np.tile(np.arange(300), (len(Q), 1)))
    assert_array_equal(whole[0], np.sort(matrix))
    assert_array_equal(whole[0], np.take_along_axis(matrix, whole[1], axis=1))
    for index in (kind(X, **params) for kind in KINDS):
        assert "far" in paths_taken(index, Q[:40], 298)
        for k in (1, 2, 296, 297, 300):
            assert_same(index.query(Q, k), [part[:, :k] for part in whole])
            assert_same(index.query(Q[40], k), [part[40, :k] for part in whole])


@pytest.mark.parametrize(("dtype", "value"), WILD)
@pytest.mark.parametrize("kind", KINDS)
def test_a_radius_reaches_far_rows(kind, dtype, value):
    X, Q = rows_with(value, dtype, 300, 3)
    Q[:100, 0] = -value / 8  # Whole packets then have no near row.
    index, matrix = kind(X), knn.pairwise_distances(Q, X)
    for radius in (abs(value) / 100, abs(value) * 0.7, np.inf):
        inside = matrix <= dtype(radius)
        assert_array_equal(index.count_radius(Q, radius), inside.sum(axis=1))
        listed, rows, offsets = index.query_radius(Q, radius)
        assert_array_equal(listed, np.sort(matrix)[np.sort(matrix) <= dtype(radius)])
        assert_array_equal(listed, matrix[np.repeat(np.arange(len(Q)), np.diff(offsets)), rows])
        for k in (3, 299):
            expected = np.sort(np.where(inside, matrix, np.inf))[:, :k]
            assert_array_equal(index.query(Q, k, max_distance=radius)[0], expected)


@pytest.mark.parametrize(("dtype", "value"), WILD)
@pytest.mark.parametrize("kind", KINDS)
def test_a_wild_row_finds_its_own_neighbours(kind, dtype, value):
    X = rows_with(value, dtype, 300, 3)[0]
    X[8] = X[9] = X[7]
    matrix = knn.pairwise_distances(X)
    assert_array_equal(matrix, matrix.T)
    np.fill_diagonal(matrix, np.inf)
    assert_same(kind(X).query(None, 4), nearest(matrix, 4))


@pytest.mark.parametrize("kind", KINDS)
def test_a_wild_cell_does_not_hide_that_the_other_rows_would_underflow(kind):
    X, Q = (rows * np.float32(1e-30) for rows in rows_with(1, np.float32, 300, 3))
    X[7, 0], X[:, 2], Q[:, 2] = 1e20, 1, 1
    found, expected = kind(X).query(Q, 3), nearest(distances(Q, X), 3)
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], rtol=1e-6)
    assert kind(X).query(None, 1)[0].min() > 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("p", [2, 3, 4])
def test_no_row_is_lost_or_repeated_where_keys_begin_to_overflow(kind, p):
    edge = float(np.finfo(np.float32).max) ** (1 / p)
    X = np.random.default_rng(0).normal(size=(500, 2))
    X = (X / np.linalg.norm(X, p, axis=1, keepdims=True) * edge).astype(np.float32)
    found, rows = kind(X, "minkowski", p=p).query([1, 1], 500)
    assert sorted(rows) == list(range(500))
    assert_array_equal(found, np.sort(knn.pairwise_distances([[1, 1]], X, "minkowski", p=p)[0]))


@pytest.mark.skipif(INSTRUCTION_SET == "baseline", reason="It has no screen.")
@pytest.mark.parametrize("value", [1e6, FILL])
def test_wild_cells_in_many_rows_leave_the_grid_fine(value):
    X, Q = rows_with(value, np.float32, 5000, 16, range(0, 5000, 25))
    index = knn.BruteForce(X)
    assert_same(index.query(Q, 5), knn.KDTree(X).query(Q, 5))
    assert effort(index, Q, 5) < len(X) / 5


def test_shards_order_near_and_far_rows_as_one_index_does():
    da = pytest.importorskip("dask.array")
    import knn.distributed

    # Many of these keys differ where their roots do not.
    X = np.random.default_rng(0).normal(size=(60, 3))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True) * 1.01).astype(np.float32)
    X[[3, 4, 25, 59], 0] = 4e20, 1e20, 3e20, 2e20
    Q = np.full((2, 3), 1e-8, np.float32)
    index = knn.distributed.build_index(da.from_array(X, 20))
    for k in (19, 30, 58):
        assert_same(index.query(Q, k), knn.KDTree(X).query(Q, k))
