"""Attempts to make the 8-bit screen lose a neighbour. The tree, which has none, is the judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_same

import knn


def outlier(rng, X, Q):
    X[rng.integers(len(X), size=3)] *= 1e7
    Q[0] = X[np.abs(X).max(axis=1).argmax()] + 1
    return X, Q


def one_huge_column(rng, X, Q):
    scales = np.append(1e6, np.ones(X.shape[1] - 1))
    return X * scales, Q * scales


def queries_outside(rng, X, Q):
    return X, Q * 10 ** rng.uniform(0, 6, (len(Q), 1))


def near_equal_distances(rng, X, Q):
    return X / np.linalg.norm(X, axis=1, keepdims=True), Q * 10 ** rng.uniform(-9, -1, (len(Q), 1))


def all_equal(rng, X, Q):
    return np.broadcast_to(Q[0], X.shape), Q


def heavy_tails(rng, X, Q):
    return np.exp(2 * X), np.exp(2 * Q)


def tight_clusters(rng, X, Q):
    centres = X[: rng.choice([3, 30, 300])] * 10 ** rng.uniform(1, 5)
    return (rows + centres[rng.integers(len(centres), size=len(rows))] for rows in (X, Q))


def between_codes(rng, X, Q):
    """Values at the rounding boundaries of the 256-step or 181-step grid: the worst residuals."""
    top = rng.choice([255, 180])
    X, Q = (np.rint(rows) + 90.5 + 1e-3 * np.sign(rng.normal(size=rows.shape)) for rows in (X, Q))
    X[: len(X) // 3, 0] = rng.choice([0, top], len(X) // 3)
    return X, Q


def approaching(rng, X, Q):
    return X[np.argsort(-np.linalg.norm(X, axis=1))], Q / 100


def offset(rng, X, Q):
    return X / 100 + 1e4, Q / 100 + 1e4


@pytest.mark.parametrize(
    "distort",
    [
        outlier,
        one_huge_column,
        queries_outside,
        near_equal_distances,
        all_equal,
        heavy_tails,
        tight_clusters,
        between_codes,
        approaching,
        offset,
    ],
)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([400, 800, 3001, 20_000]),
    d=st.sampled_from([6, 9, 16, 50]),
    k=st.sampled_from([1, 4, 30]),
    dtype=st.sampled_from([np.float32, np.float64]),
    weighted=st.booleans(),
    metric=st.sampled_from(["euclidean", "manhattan"]),
)
def test_the_screen_loses_no_neighbour(distort, seed, n, d, k, dtype, weighted, metric):
    rng = np.random.default_rng(seed)
    X, Q = distort(rng, rng.normal(size=(n, d)), rng.normal(size=(40, d)))
    X = X.astype(dtype)
    params = {"w": rng.choice([0, 0.01, 1, 7], d) + np.eye(d)[0]} if weighted else {}
    screened, judge = knn.BruteForce(X, metric, **params), knn.KDTree(X, metric, **params)
    expected = judge.query(Q, k)
    assert_same(screened.query(Q, k), expected)
    radii = expected[0][:, -1]
    assert_same(screened.query(Q, k, max_distance=radii), expected)
    assert_same(screened.query_radius(Q, radii), judge.query_radius(Q, radii))


@pytest.mark.parametrize("d", [4096, 8192, 8193])
def test_the_largest_codes_in_the_widest_rows_do_not_overflow(d):
    rng = np.random.default_rng(d)
    X = (rng.random((800, d), np.float32) < rng.random((800, 1))).astype(np.float32)
    Q = np.vstack([np.zeros(d), np.ones(d), X[:5]])
    assert_same(knn.BruteForce(X).query(Q, 3), knn.KDTree(X).query(Q, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_rough_keys_lose_no_neighbour_to_the_order_of_a_sum(metric, dtype):
    """Rows that are permutations of each other differ from the origin only by rounding."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 150)).astype(dtype)
    X[::20] = rng.permuted(np.tile(X[0] / 2, (150, 1)), axis=1)
    for k in (1, 10, 60):
        found = (kind(X, metric).query(np.zeros(150), k) for kind in (knn.BruteForce, knn.KDTree))
        assert_same(*found)
