"""A radius is listed in one search if its list is short, and else counted and searched again."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from subprocesses import output_of

import knn

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
both_indexes = pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])


def assert_lists(found, exact, radii):
    """`exact` has every distance. Those within the radii are exact in any precision."""
    queries, rows = np.nonzero(exact <= np.reshape(radii, (-1, 1)))
    order = np.lexsort((rows, exact[queries, rows], queries))
    np.testing.assert_array_equal(found[2], np.searchsorted(queries, np.arange(len(exact) + 1)))
    np.testing.assert_array_equal(found[1], rows[order])
    np.testing.assert_array_equal(found[0], exact[queries, rows][order])


def crowds(d, dtype):
    """Whole numbers: a few rows lie apart, and the others in crowds of up to 1,100."""
    rng = np.random.default_rng(d)
    sizes = [1100, 130, 129, 128, 127, 40, *[3] * 30, *[1] * 60]
    centres = np.repeat(rng.integers(0, 9000, (len(sizes), d)), sizes, axis=0)
    centres[:, 0] += rng.integers(0, 3, len(centres))
    return rng.permutation(centres).astype(dtype)


@both_precisions
@both_indexes
@pytest.mark.parametrize("d", [2, 9])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_short_and_long_lists_mix(n_jobs, d, kind, dtype):
    X = crowds(d, dtype)
    index, exact = kind(X, "sqeuclidean"), cdist(X, X, "sqeuclidean")
    assert_lists(index.query_radius(X, 4, n_jobs), exact, 4)
    assert_lists(index.query_radius(-X[:30] - 5, 4, n_jobs), exact[:30] + 5, 4)  # none
    np.fill_diagonal(exact, np.inf)
    assert_lists(index.query_radius(None, 4, n_jobs), exact, 4)


@both_indexes
def test_lists_of_every_length_are_whole(kind):
    """Each query has its own radius, and the lengths pass the longest that any index stashes."""
    X = np.random.default_rng(0).permutation(1300).astype(float)[:, None] * np.ones(64)
    Q, radii = np.full((1300, 64), -1.0), np.arange(1300.0)
    found = kind(X, "chebyshev").query_radius(Q, radii)
    assert_lists(found, np.tile(X[:, 0] + 1, (1300, 1)), radii)


def test_with_little_memory_a_result_that_fits_is_whole_and_a_larger_one_refused():
    """The stash then has room for only the first lists."""
    script = """
import os
os.sysconf = {"SC_PHYS_PAGES": 1600, "SC_PAGE_SIZE": 4096}.get
import numpy as np, knn
X = np.random.default_rng(1).random((3000, 2))
for kind in (knn.KDTree, knn.BruteForce):
    found = kind(X).query_radius(None, 0.09, 1)
    distances, rows = kind(X).query(None, 125, max_distance=0.09)
    print(np.array_equal(found[0], distances[rows < len(X)]))
    print(np.array_equal(found[1], rows[rows < len(X)]))
    try:
        kind(X).query_radius(None, 0.15)
    except MemoryError as error:
        print("neighbours would take" in str(error))"""
    assert output_of(script).split() == ["True"] * 6
