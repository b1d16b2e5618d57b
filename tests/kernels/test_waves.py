"""A tree answers queries in few columns in waves. Each test holds them against the plain scan."""

import numpy as np
import pandas as pd
import pytest
from probes import paths_taken, searchers_of
from reference import assert_same

import knn

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def one_by_one(search, Q):
    """Single queries never go in a wave or a packet."""
    return [np.stack(column) for column in zip(*map(search, Q), strict=True)]


def assert_as_scan(tree, scan, Q, ks, radii):
    for queries in (Q, None):
        for k in ks:
            assert_same(tree.query(queries, k), scan.query(queries, k))
            assert "wave" in paths_taken(tree, queries, k)
        for r in radii:
            assert_same(tree.query_radius(queries, r), scan.query_radius(queries, r))
            assert_same([tree.count_radius(queries, r)], [scan.count_radius(queries, r)])
            assert_same(*(index.query(queries, 4, max_distance=r) for index in (tree, scan)))


@both_precisions
@pytest.mark.parametrize("d", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_waves_answer_as_the_scan_does(metric, d, dtype):
    rng = np.random.default_rng(d)
    X, Q = rng.standard_normal((2500, d)).astype(dtype), rng.standard_normal((301, d)).astype(dtype)
    tree, scan = knn.KDTree(X, metric), knn.BruteForce(X, metric)
    r = float(np.median(scan.query(Q, 12)[0][:, -1]))
    assert_as_scan(tree, scan, Q, (1, 2, 3, 10, 15, *[16, 20] * (d > 1)), (r / 3, r))


@both_precisions
@pytest.mark.parametrize("n", [33, 64, 65, 1025, 9000])
@pytest.mark.parametrize("leaf_size", [1, 5, 32, 33, 100])
def test_any_leaves_serve(leaf_size, n, dtype):
    """Short leaves, empty slots, and one to four tiers of boxes."""
    rng = np.random.default_rng(n)
    X, Q = rng.random((n, 3)).astype(dtype), rng.random((100, 3)).astype(dtype)
    assert_as_scan(knn.KDTree(X, leaf_size=leaf_size), knn.BruteForce(X), Q, (1, 5), (0.05,))


@both_precisions
@pytest.mark.parametrize("weights", [None, [1, 0, 2]])
def test_copies_share_a_list_and_each_leaves_out_only_itself(weights, dtype):
    rng = np.random.default_rng(0)
    points = rng.integers(-4, 5, (400, 3)).astype(dtype)
    X = rng.permutation(np.repeat(points, rng.zipf(2, 400).clip(max=300), axis=0))
    X *= rng.choice(np.array([1, -1], dtype), X.shape) ** (X == 0)  # -0 equals 0 in other bits.
    tree, scan = knn.KDTree(X, w=weights), knn.BruteForce(X, w=weights)
    assert_as_scan(tree, scan, X[::2], (1, 2, 9, 18), (0, 1, 1.5))


@both_precisions
def test_a_wave_that_runs_out_of_room_leaves_the_rest_to_the_walk(dtype):
    rng = np.random.default_rng(1)
    X = np.vstack([rng.random((3000, 2)), rng.normal(0.5, 1e-3, (9000, 2))]).astype(dtype)
    Q = np.vstack([rng.random((900, 2)), rng.normal(0, 1e4, (900, 2))]).astype(dtype)
    tree, scan = knn.KDTree(X), knn.BruteForce(X)
    assert_same(tree.query(Q, 7), one_by_one(lambda query: scan.query(query, 7), Q))
    assert {"wave", "walk"} <= paths_taken(tree, Q, 7)
    assert_same(tree.query_radius(Q, 0.05), scan.query_radius(Q, 0.05))


@both_precisions
def test_waves_whose_bounds_let_in_too_many_boxes_soon_give_way(dtype):
    """From the centre of a sphere, every leaf is nearer than the nearest row."""
    rng = np.random.default_rng(3)
    X = rng.standard_normal((40_000, 3))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(dtype)
    Q = np.vstack([rng.normal(0, 1e-4, (30, 3)), X[:2000] * 1.001]).astype(dtype)
    tree, scan = knn.KDTree(X), knn.BruteForce(X)
    assert_same(tree.query(Q, 3), scan.query(Q, 3))
    assert {"wave", "walk"} <= paths_taken(tree, Q, 3)


@both_precisions
def test_waves_in_a_tree_too_large_for_the_cache(dtype):
    rng = np.random.default_rng(4)
    X, Q = rng.random((400_000, 3)).astype(dtype), rng.random((200, 3)).astype(dtype)
    tree = knn.KDTree(X)
    assert_same(tree.query(Q, 12), one_by_one(lambda query: tree.query(query, 12), Q))
    assert "wave" in paths_taken(tree, Q, 12)


def test_a_nominal_column_does_not_lead_a_wave_into_empty_boxes():
    cells = np.random.default_rng(2).choice(list("abcdefghi"), (1100, 3))
    X = pd.DataFrame(cells, columns=["x", "y", "z"])
    tree, scan = (knn.NearestNeighbors(3, algorithm=way).fit(X) for way in ("kd_tree", "brute"))
    assert searchers_of(tree) == ["tree"]
    assert_same(tree.kneighbors(), scan.kneighbors())
    assert_same(tree.kneighbors(X.replace("a", "new")), scan.kneighbors(X.replace("a", "new")))
