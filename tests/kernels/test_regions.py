"""Attempts to make regions, one for each tight cluster, lose a neighbour. The tree is the judge."""

import pickle

import numpy as np
import pytest
from distortions import HAS_SCREEN, assert_same_searches, some_weights
from probes import effort, paths_taken, sieve_bytes, with_sieve
from reference import assert_same, distances, nearest

import knn

pytestmark = pytest.mark.skipif(not HAS_SCREEN, reason="Regions belong to the screen.")

N, D = 5147, 197  # just enough for regions, and no multiple of a word or a panel
metrics = pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def clusters(count, dtype=np.float32, gap=1000.0, n=N, d=D):
    """Rows, the cluster of each, and the clusters' centres."""
    rng = np.random.default_rng(count)
    centres, labels = (gap * rng.normal(size=(count, d))).astype(dtype), rng.integers(count, size=n)
    return rng.standard_normal((n, d), dtype) + centres[labels], labels, centres


def near(rows):
    return rows + np.random.default_rng(0).normal(size=rows.shape).astype(rows.dtype)


def is_screened_finely(index, Q):
    """One grid for all clusters would leave every row of a query's cluster to be measured."""
    return effort(index, Q, 1) < N / 16


@dtypes
@metrics
@pytest.mark.parametrize(
    ("count", "d", "weighted"), [(2, 192, False), (5, D, True), (16, D, False)]
)
def test_each_cluster_is_screened_on_its_own_grid(count, d, weighted, metric, dtype):
    X = clusters(count, dtype, d=d)[0]
    params = {"w": some_weights(np.random.default_rng(0), d)} if weighted else {}
    index, judge = knn.BruteForce(X, metric, **params), knn.KDTree(X, metric, **params)
    assert is_screened_finely(index, near(X[:9]))
    for n_queries, k in [(1, 1), (2, 30), (5, 4), (47, 7)]:
        Q = near(X[-n_queries:])
        assert_same_searches(index, judge, Q, k)
        assert paths_taken(index, Q, k) == {"screen"}


@pytest.mark.parametrize(
    "shape", [{"count": 1}, {"count": 40}, {"count": 4, "gap": 1}, {"count": 4, "n": 5119}]
)
def test_other_rows_have_one_grid_and_so_may_have_a_sieve(shape):
    assert sieve_bytes(with_sieve(knn.BruteForce(clusters(**shape)[0])))


@metrics
def test_queries_between_clusters_find_rows_in_both(metric):
    X, labels, centres = clusters(3, gap=30)
    shares = np.r_[np.linspace(0, 1, 21), np.linspace(0.499, 0.501, 21), -5, 1e4][:, None]
    Q = (1 - shares) * centres[0] + shares * centres[1]
    index, judge = knn.BruteForce(X, metric), knn.KDTree(X, metric)
    assert_same_searches(index, judge, Q, 9)
    assert set(labels[index.query(Q[10], 9)[1]]) == {0, 1}
    assert paths_taken(index, Q, 9) == {"screen", "scan"}


def with_strays(places, dtype):
    """Two small regions whose border is at 0 in the first column, with rows from 81 on along it.

    Every 40th row is tried as a centre, so the centres are rows 0 and 40, at -500 and 500.
    """
    X = np.random.default_rng(0).normal(size=(N, D)).astype(dtype) / 10
    X[:120] = 0
    X[:, 0] = np.r_[-500 - np.arange(40), 500 + np.arange(40), np.full(N - 80, 5000)]
    X[N // 2 :, 0] = -5000
    X[81 : 81 + len(places), 0] = places
    return X


@dtypes
@metrics
@pytest.mark.parametrize("side", [1, -1])
def test_a_row_just_across_the_border_is_found(side, metric, dtype):
    """Along one line the bound is tight."""
    index = knn.BruteForce(with_strays([-200.02 * side, 0.01 * side], dtype), metric)
    Q = np.eye(1, D) * [[-100], [-100.1]] * side
    assert index.query(Q)[1].tolist() == [[82], [81]]
    assert index.count_radius(Q, 100.015).tolist() == [1, 1]
    assert [paths_taken(index, query, 1) for query in Q] == [{"scan"}, {"screen"}]


@dtypes
def test_a_centre_whose_key_overflows_is_not_infinitely_far(dtype):
    size = float(np.sqrt(np.finfo(dtype).max)) / 550  # The query is 400 and 600 from the centres.
    query = np.r_[-100 * size, np.ones(D - 1)]
    assert knn.BruteForce(with_strays([-201, 0.5], dtype) * size).query(query)[1] == 82


@dtypes
@metrics
def test_rounding_hides_no_row_on_the_border(metric, dtype):
    """The rows are nearer to each other than a distance to a centre can show."""
    spacing = 40 * np.finfo(dtype).eps
    places = np.arange(-19, 20) * spacing
    index = knn.BruteForce(with_strays(places, dtype), metric)
    for row, place in enumerate(places, 81):
        for side in (-0.4, 0.4):
            assert index.query(np.eye(1, D) * (place + side * spacing))[1] == row


@metrics
def test_k_may_exceed_a_cluster(metric):
    X, labels, centres = clusters(3)
    small = np.flatnonzero(labels == 2)
    X[small[200:]] += centres[0] - centres[2]
    index, judge, Q = knn.BruteForce(X, metric), knn.KDTree(X, metric), near(X[small[:8]])
    for k, path in [(199, "screen"), (200, "screen"), (201, "scan")]:
        assert_same_searches(index, judge, Q, k)
        assert paths_taken(index, Q, k) == {path}
    assert_same(index.query(Q, 201, max_distance=500), judge.query(Q, 201, max_distance=500))


@metrics
def test_a_region_of_identical_rows_leaves_the_others_their_screen(metric):
    X, labels, centres = clusters(4)
    X[labels == 1] = centres[1]
    index, Q = knn.BruteForce(X, metric), np.vstack([centres, near(X[:20])])
    assert_same_searches(index, knn.KDTree(X, metric), Q, 3)
    assert [paths_taken(index, centre, 3) for centre in centres[:2]] == [{"screen"}, {"scan"}]


@metrics
def test_clusters_of_unlike_sizes_and_stray_rows(metric):
    X, labels, centres = clusters(4, np.float64)
    X = centres[labels] + (X - centres[labels]) * np.array([1e-6, 1e-2, 1, 30])[labels, None]
    X[1:4] *= [[0.5], [3], [1e12]]
    index = knn.BruteForce(X, metric)
    assert is_screened_finely(index, X[-9:])
    assert_same_searches(index, knn.KDTree(X, metric), X[:30] * (1 + 1e-9), 4)


@metrics
@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float32, 10.0**e) for e in (-30, -24, -21, -12, 14, 15, 17, 30)]
    + [(np.float64, 10.0**e) for e in (-164, -155, 149, 152)],
)
def test_distances_to_centres_may_underflow_or_overflow(dtype, size, metric):
    X = clusters(3, dtype)[0] * size
    Q = np.vstack([X[:6] * 1.0001, (X[:6] + X[6:12]) / 2])
    assert_same_searches(knn.BruteForce(X, metric), knn.KDTree(X, metric), Q, 3)


def test_own_rows_leave_out_themselves():
    X = clusters(16)[0]
    X[100:110] = X[:10]
    index = knn.BruteForce(X)
    found = index.query(None, 2)[1]
    matrix = np.vstack([distances(X[[row]], X) for row in range(20)])
    np.fill_diagonal(matrix, np.inf)
    assert_same([found[:20]], [nearest(matrix, 2)[1]])
    assert found[100:110, 0].tolist() == list(range(10))


def test_regions_come_out_the_same_on_any_threads_and_from_a_pickle():
    X = clusters(7)[0]
    index, Q = knn.BruteForce(X, n_jobs=1), near(X[:30])
    for other in (knn.BruteForce(X, n_jobs=3), pickle.loads(pickle.dumps(index))):
        assert effort(other, Q, 5) == effort(index, Q, 5)
        assert_same(other.query(Q, 5), index.query(Q, 5))
    assert index.nbytes <= 1.5 * X.nbytes


def test_regions_get_no_sieve():
    assert not sieve_bytes(with_sieve(knn.BruteForce(clusters(3)[0])))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 1, N - 1])  # The first is a centre.
def test_a_bad_cell_is_named(row, bad):
    X = clusters(3)[0]
    X[row, 5] = bad
    with pytest.raises(ValueError, match=rf"row {row}\b"):
        knn.BruteForce(X)
