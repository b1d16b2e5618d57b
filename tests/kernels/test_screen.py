"""Attempts to make the 8-bit screen lose a neighbour. The tree, which has none, is the judge."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal
from probes import INSTRUCTION_SET, paths_taken
from reference import assert_same, distances, nearest

import knn

HAS_SCREEN = INSTRUCTION_SET != "baseline"  # It needs products of bytes.
SCREEN = "screen" if HAS_SCREEN else "scan"
TOP_CODE = 255 if INSTRUCTION_SET == "avx512" else 180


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
    """Values at the rounding boundaries of the grid: the worst residuals."""
    X, Q = (np.rint(12 * rows) + 90.5 + rng.choice([-1e-3, 1e-3], rows.shape) for rows in (X, Q))
    X[: len(X) // 3] = rng.choice([0, TOP_CODE], (len(X) // 3, X.shape[1]))  # Each column spans it.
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
def test_the_screen_loses_no_neighbour(distort):
    paths = Counter()

    @settings(max_examples=25, deadline=None, derandomize=True, database=None)
    @given(
        seed=st.integers(0, 2**32),
        n=st.sampled_from([3001, 400, 800, 20_000]),
        d=st.sampled_from([6, 9, 16, 50]),
        k=st.sampled_from([1, 4, 30]),
        dtype=st.sampled_from([np.float32, np.float64]),
        weighted=st.booleans(),
        metric=st.sampled_from(["euclidean", "manhattan"]),
    )
    def compare(seed, n, d, k, dtype, weighted, metric):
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
        paths.update(paths_taken(screened, Q, k))

    compare()
    # Equal rows leave the screen nothing to rule out.
    assert paths["screen" if HAS_SCREEN and distort is not all_equal else "scan"] > 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_ordinary_rows_are_all_screened(metric, dtype):
    X, Q = np.split(np.random.default_rng(0).normal(size=(5040, 16)).astype(dtype), [5000])
    index = knn.BruteForce(X, metric)
    assert paths_taken(index, Q, 5) == {SCREEN}
    assert_array_equal(index.query(Q, 5)[1], nearest(distances(Q, X, metric), 5)[1])


@pytest.mark.parametrize("d", [6, 16, 50])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_nearest_row_survives_the_worst_rounding_in_every_column(metric, d):
    """Rounding adds nearly a step a column to the distance of row 0, and none to that of row 1."""
    X = np.random.default_rng(0).choice([0.0, TOP_CODE], (3000, d))  # A step is then 1.
    query = np.full(d, 90.49)
    X[0], X[1] = query + 5.02, query - 5.03
    index = knn.BruteForce(X, metric)
    assert paths_taken(index, query, 1) == {SCREEN}
    assert index.query(query, 1)[1].tolist() == [0]


@pytest.mark.parametrize("d", [4096, 32768, 32769])
def test_the_largest_codes_in_the_widest_rows_do_not_overflow(d):
    rng = np.random.default_rng(d)
    X = (rng.random((800, d), np.float32) < rng.random((800, 1))).astype(np.float32)
    Q = np.vstack([np.zeros(d), np.ones(d), X[:5]])
    index = knn.BruteForce(X)
    assert_same(index.query(Q, 3), knn.KDTree(X).query(Q, 3))
    # One at a time, as many would fill a packet. Wider rows than 32,768 have no codes.
    for query in Q[:2]:
        assert paths_taken(index, query, 3) == {SCREEN if d <= 32768 else "scan"}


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
        assert paths_taken(knn.BruteForce(X, metric), np.zeros(150), k) == {SCREEN}
