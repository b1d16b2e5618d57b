"""Attempts to make the 8-bit screen lose a neighbour. The tree, which has none, is the judge."""

from collections import Counter

import numpy as np
import pytest
from distortions import (
    DISTORTIONS,
    HAS_SCREEN,
    SCREEN,
    TOP_CODE,
    all_equal,
    assert_same_searches,
    some_weights,
)
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal
from probes import paths_taken, with_sieve
from reference import assert_same, distances, nearest

import knn


@pytest.mark.parametrize("distort", DISTORTIONS)
@pytest.mark.parametrize(
    ("sizes", "widths", "counts", "examples"),
    [
        ([3001, 400, 800, 20_000], [6, 9, 16, 50], [40], 25),
        # From 192 columns, codes are stored by row, and only enough queries have them packed.
        ([1001, 400, 2113], [193, 191, 192, 198, 211, 256, 303], [41, 1, 2, 3, 4, 5, 7], 12),
    ],
    ids=["narrow", "wide"],
)
def test_the_screen_loses_no_neighbour(distort, sizes, widths, counts, examples):
    paths = Counter()

    @settings(max_examples=examples, deadline=None, derandomize=True, database=None)
    @given(
        seed=st.integers(0, 2**32),
        n=st.sampled_from(sizes),
        d=st.sampled_from(widths),
        count=st.sampled_from(counts),
        k=st.sampled_from([1, 4, 30]),
        dtype=st.sampled_from([np.float32, np.float64]),
        weighted=st.booleans(),
        metric=st.sampled_from(["euclidean", "manhattan"]),
    )
    def compare(seed, n, d, count, k, dtype, weighted, metric):
        rng = np.random.default_rng(seed)
        X, Q = distort(rng, rng.normal(size=(n, d)), rng.normal(size=(count, d)))
        X = X.astype(dtype)
        params = {"w": some_weights(rng, d)} if weighted else {}
        screened, judge = knn.BruteForce(X, metric, **params), knn.KDTree(X, metric, **params)
        assert_same_searches(screened, judge, Q, k)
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


@pytest.mark.parametrize("d", [6, 16, 50, 203])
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


def test_a_sieve_is_built_only_where_there_is_a_screen():
    X = np.random.default_rng(0).normal(size=(3000, 16))
    index = with_sieve(knn.BruteForce(X))
    assert paths_taken(index, X[:5], 3) == {"sieve" if HAS_SCREEN else "scan"}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("d", [197, 530])
def test_wide_codes_are_read_in_place_or_packed_for_any_number_of_queries(d, metric):
    X, Q = np.split(np.random.default_rng(d).standard_normal((1035, d), np.float32), [1000])
    index, (distances, rows) = knn.BruteForce(X, metric), knn.KDTree(X, metric).query(Q, 3)
    for count in range(1, len(Q) + 1):
        assert_same(index.query(Q[:count], 3, n_jobs=1), (distances[:count], rows[:count]))
