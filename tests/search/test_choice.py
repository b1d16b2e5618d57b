"""Which index `build_index` picks for the data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import effort

import knn


@pytest.mark.parametrize(("rank", "kind"), [(2, knn.KDTree), (32, knn.BruteForce)])
def test_the_index_is_chosen_by_the_data_and_not_its_width(rank, kind):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(20_000, rank)) @ rng.normal(size=(rank, 32))
    assert type(knn.build_index(X)) is kind
    X[12_344, 5] = np.nan
    with pytest.raises(ValueError, match="row 12344, column 5"):
        knn.build_index(X)


def test_many_rows_of_many_dimensions_get_brute_force():
    X = np.random.default_rng(5).random((600_000, 48), np.float32)
    assert type(knn.build_index(X)) is knn.BruteForce


@pytest.mark.parametrize("points", [1, 2])
def test_a_million_copies_take_no_more_effort_than_distinct_points(points):
    distinct = np.random.default_rng(0).random((1_000_000, 3))
    copies, queries = np.tile(distinct[:points], (len(distinct) // points, 1)), distinct[:1000]
    index = knn.build_index(copies)
    assert effort(index, queries, 5) <= 2 * effort(knn.KDTree(distinct), queries, 5)
    assert_array_equal(index.query(copies[0], 5)[1], np.arange(5) * points)
