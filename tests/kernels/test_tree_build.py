"""Threads share the splits at the top of a tree, and build the tree that one would."""

import pickle

import numpy as np
import pandas as pd
import pytest
from probes import leaves_of, searchers_of
from reference import assert_same

import knn

N = 70_001


def uniform(rng, d):
    return rng.random((N, d))


def ordered(rng, d):
    return np.sort(rng.random((N, d)), axis=0)[::-1]


def three_values(rng, d):
    return rng.integers(1, 4, (N, d))


def signed_zeros(rng, d):
    return np.rint(rng.normal(size=(N, d)))


def misleading(rng, d):
    """The rows that an even sample of 1,024 takes are all far above the median."""
    X = rng.random((N, d))
    X[np.arange(1024) * N // 1024] += 5
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 3, 7])
@pytest.mark.parametrize("draw", [uniform, ordered, three_values, signed_zeros, misleading])
def test_the_tree_does_not_depend_on_the_threads(draw, d, dtype):
    X = draw(np.random.default_rng(d), d).astype(dtype)
    alone = pickle.dumps(knn.KDTree(X, n_jobs=1))
    for n_jobs in (2, 3, 16):
        assert pickle.dumps(knn.KDTree(X, n_jobs=n_jobs)) == alone


@pytest.mark.parametrize("draw", [uniform, ordered, three_values, misleading])
@pytest.mark.parametrize("leaf_size", [32, N // 3])
def test_in_one_column_the_leaves_are_in_order(leaf_size, draw):
    X = draw(np.random.default_rng(0), 1).astype(float)
    rows, leaves = leaves_of(knn.KDTree(X, leaf_size=leaf_size, n_jobs=5))
    assert_same([rows[np.lexsort((rows[:, 0], leaves))]], [np.sort(X, axis=0)])


def test_threads_share_the_split_of_a_column_with_missing_cells():
    rng = np.random.default_rng(0)
    X = rng.random((N, 2))
    X[rng.random(N) < 0.6, 0] = X[rng.random(N) < 0.1, 1] = np.nan
    X = pd.DataFrame(X[~np.isnan(X).all(axis=1)], columns=["x", "y"])
    tree = knn.NearestNeighbors(3, algorithm="kd_tree", n_jobs=4).fit(X)
    scan = knn.NearestNeighbors(3, algorithm="brute").fit(X)
    assert searchers_of(tree) == ["tree"]
    assert_same(tree.kneighbors(X[:50]), scan.kneighbors(X[:50]))
