"""Which index `build_index` picks for the data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import INSTRUCTION_SET, effort

import knn

needs_screen = pytest.mark.skipif(INSTRUCTION_SET == "baseline", reason="It has no screen.")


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


def clustered(n, d, clusters, spread):
    rng = np.random.default_rng(6)
    centres = rng.random((clusters, d), np.float32)
    return rng.choice(centres, n) + spread * rng.standard_normal((n, d), np.float32)


@needs_screen
@pytest.mark.parametrize(("n", "d"), [(50_000, 384), (200_000, 384), (200_000, 64)])
def test_a_few_tight_clusters_of_many_dimensions_get_brute_force(n, d):
    assert type(knn.build_index(clustered(n, d, 5, 0.01))) is knn.BruteForce


@needs_screen
def test_long_rows_of_few_dimensions_are_left_to_the_sieve_unless_they_are_copies():
    rng = np.random.default_rng(10)
    X = rng.random((60_000, 2), np.float32) @ rng.random((2, 256), np.float32)
    assert type(knn.build_index(X)) is knn.BruteForce
    assert type(knn.build_index(X, "manhattan")) is knn.KDTree
    assert type(knn.build_index(rng.choice(X[:20], len(X)))) is knn.KDTree


def test_clusters_too_tight_for_the_screen_get_the_tree_if_they_are_narrow():
    assert type(knn.build_index(clustered(30_000, 10, 5, 0.001))) is knn.KDTree


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
def test_clusters_too_small_to_show_in_a_sample_get_the_tree(metric):
    assert type(knn.build_index(clustered(60_000, 32, 1000, 0.01), metric)) is knn.KDTree


@needs_screen
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_copies_among_the_rows_do_not_hide_that_the_rest_are_noise(metric):
    rng = np.random.default_rng(7)
    X = rng.standard_normal((60_000, 32), np.float32)
    X[rng.choice(len(X), 30_000, replace=False)] = rng.choice(X[:40], 30_000)
    assert type(knn.build_index(X, metric)) is knn.BruteForce


def test_the_tree_is_chosen_sooner_where_brute_force_has_no_screen():
    X = np.random.default_rng(8).random((100_000, 12), np.float32)
    assert type(knn.build_index(X, "chebyshev")) is knn.KDTree
    assert type(knn.build_index(X, "minkowski", p=1.5)) is knn.KDTree


@pytest.mark.parametrize("scale", [0, 1e-300, 1e300])
def test_trials_whose_distances_vanish_or_overflow_still_give_an_index(scale):
    X = np.random.default_rng(9).random((8000, 12)) * scale
    assert_array_equal(knn.build_index(X).query(X[0], 1)[1], [0])
    assert len(knn.build_index(X, "sqeuclidean")) == len(X)


@pytest.mark.parametrize("points", [1, 2])
def test_a_million_copies_take_no_more_effort_than_distinct_points(points):
    distinct = np.random.default_rng(0).random((1_000_000, 3))
    copies, queries = np.tile(distinct[:points], (len(distinct) // points, 1)), distinct[:1000]
    index = knn.build_index(copies)
    assert effort(index, queries, 5) <= 2 * effort(knn.KDTree(distinct), queries, 5)
    assert_array_equal(index.query(copies[0], 5)[1], np.arange(5) * points)
