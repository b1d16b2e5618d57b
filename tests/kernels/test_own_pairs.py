"""Attempts to make the screen of own rows, which takes each pair once, lose a neighbour."""

import numpy as np
import pytest
from distortions import DISTORTIONS, HAS_SCREEN, some_weights
from probes import own_neighbors, paths_taken, with_sieve
from reference import assert_same

import knn

pytestmark = pytest.mark.skipif(not HAS_SCREEN, reason="Pairs belong to the screen.")

N, D = 715, 197  # no multiple of a panel, a tile or a word
metrics = pytest.mark.parametrize("metric", ["euclidean", "manhattan"])


def gauss(n=N, d=D, dtype=np.float32):
    return np.random.default_rng(n).standard_normal((n, d), dtype)


def paths_in_pairs(X, k, capacity, n_jobs=2, metric="euclidean", **params):
    """The paths, once the answer is found to be the tree's, which measures as a plain scan does."""
    found, paths = own_neighbors(knn.BruteForce(X, metric, **params), k, n_jobs, capacity)
    assert_same(found, knn.KDTree(X, metric, **params).query(None, k))
    return paths


@metrics
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("k", "weighted"), [(1, False), (7, True), (30, False)])
def test_lists_that_have_room_answer_every_row(k, weighted, dtype, metric):
    X = gauss(dtype=dtype)
    params = {"w": some_weights(np.random.default_rng(0), D)} if weighted else {}
    assert "pairs" in paths_in_pairs(X, k, 720, metric=metric, **params)


@pytest.mark.parametrize("n_jobs", [1, 2, 3, 16])
@pytest.mark.parametrize("n", [384, 385, 449, 2200])
def test_every_pair_meets_once_however_the_rows_are_divided(n, n_jobs):
    X = gauss(n, 4) @ gauss(4, 192)
    assert paths_in_pairs(X, 5, 128, n_jobs) == {"pairs"}


@metrics
@pytest.mark.parametrize("capacity", [16, 256])
@pytest.mark.parametrize("distort", DISTORTIONS)
def test_hard_rows(distort, capacity, metric):
    X, Q = distort(np.random.default_rng(1), gauss(N - 9), gauss(9))
    paths_in_pairs(np.vstack([X, Q], dtype=np.float32), 4, capacity, metric=metric)


def test_rows_whose_lists_overflow_are_screened_again():
    X = gauss(N, 4) @ gauss(4, D)
    X[::18] = X[0]  # more ties than a list holds
    assert paths_in_pairs(X, 3, 32) == {"pairs", "screen"}


def test_a_list_can_be_cut_through_a_tie_of_keys_too_large_to_be_exact():
    X = np.sign(gauss(2, 4096))[np.arange(400) % 2]
    X[7] = np.sign(gauss(1, 4096))  # Its nearest 200 tie, at a code key beyond 2²⁴.
    paths_in_pairs(X, 2, 16)


def test_wild_rows_and_radii():
    X = gauss()
    X[5, 0], X[700, 3] = 1e30, -3e30
    assert "pairs" in paths_in_pairs(X, 3, 128)
    X = gauss(6000, 8) @ gauss(8, 256)
    index, judge = knn.BruteForce(X, "manhattan"), knn.KDTree(X, "manhattan")
    radii = judge.query(None, 2)[0][:, 1]
    assert_same(index.query(None, 4, max_distance=radii), judge.query(None, 4, max_distance=radii))


def test_pairs_are_chosen_where_they_pay():
    X = gauss(5000, 256)
    index = knn.BruteForce(X)
    assert "pairs" in paths_taken(index, None, 3)
    assert_same(index.query(None, 3), own_neighbors(index, 3, None, 0)[0])
    assert "pairs" not in paths_taken(index, None, 100)
    assert "pairs" not in paths_taken(with_sieve(knn.BruteForce(X)), None, 3)
    assert "pairs" not in paths_taken(knn.BruteForce(X[:1000]), None, 3)
    assert "pairs" not in paths_taken(knn.BruteForce(X[:20].repeat(250, axis=0)), None, 3)
