"""Attempts to make the sieve lose a neighbour. The tree, which has none, is the judge."""

import gc
import pickle
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distortions import (
    DISTORTIONS,
    HAS_SCREEN,
    TOP_CODE,
    all_equal,
    assert_same_searches,
    some_weights,
)
from probes import (
    fail_sieves,
    forced_sieves,
    paths_taken,
    set_chunk_cells,
    sieve_bytes,
    watch_sieve,
    with_sieve,
)
from reference import assert_same, distances, nearest

import knn

WIDTHS = (16, 32, 48, 80, 112)
pytestmark = pytest.mark.skipif(not HAS_SCREEN, reason="The sieve belongs to the screen.")
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
comparisons = pytest.mark.parametrize("compares_codes", [True, False], ids=["codes", "rough"])


def low_rank(n, d, dtype=np.float32, rank=4, queries=40, seed=0):
    """Rows and queries that vary in `rank` directions, by about 1 in each column."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n + queries, rank)) @ (rng.normal(size=(rank, d)) / np.sqrt(rank))
    return np.split(rows.astype(dtype, copy=False), [n])


def first_columns(rows, count):
    return np.eye(count, rows.shape[1], dtype=np.float32)


def no_axes(rows, count):
    return np.zeros((count, rows.shape[1]), np.float32)


def random_axes(rows, count):
    """Not orthogonal, so that only their largest singular value keeps the bound."""
    axes = np.random.default_rng(0).normal(1, 1, (count, rows.shape[1]))
    return (axes / np.linalg.norm(axes, 2)).astype(np.float32)


def one_axis_repeated(rows, count):
    return np.tile(rows[0] / (np.linalg.norm(rows[0]) + 1) / count**0.5, (count, 1))


def diagonal(rows, count):
    """One axis, along which the roundings of all columns can add up."""
    return no_axes(rows, count) + np.eye(count, 1, dtype=np.float32) / rows.shape[1] ** 0.5


def duplicates(rng, X, Q):
    X = X[rng.integers(rng.choice([5, 200]), size=len(X))]
    return X, np.vstack([Q[1:], X[:1]])


def ties(rng, X, Q):
    return np.rint(X), np.rint(Q)


def wild_cells(rng, X, Q):
    count = rng.choice([1, 30, 300])
    X[rng.integers(len(X), size=count), rng.integers(X.shape[1], size=count)] = rng.choice(
        [1e9, -1e19, 1e30]
    )
    return X, np.vstack([Q, X[np.abs(X).max(axis=1).argmax()]])


@pytest.mark.parametrize("distort", [*DISTORTIONS, duplicates, ties, wild_cells])
def test_the_sieve_loses_no_neighbour(distort):
    rng, paths = np.random.default_rng(list(distort.__name__.encode())), Counter()
    for n, d in [(2113, 7), (2500, 33), (2049, 130), (700, 192), (1025, 203), (3001, 195)] * 2:
        rows = low_rank(n, d, float, rng.choice([2, 6, d]), rng.choice([1, 2, 5, 29]), rng)
        X, Q = distort(rng, *rows)
        X, k = X.astype(rng.choice(["f4", "f8"])), int(rng.choice([1, 4, 30]))
        params = {"w": some_weights(rng, d)} if rng.random() < 0.3 else {}
        index = with_sieve(
            knn.BruteForce(X, **params),
            width=int(rng.choice([width for width in WIDTHS if width < d + 16])),
            compares_codes=rng.random() < 0.6,
            axes=rng.choice([None, None, None, first_columns, random_axes]),
        )
        assert_same_searches(index, knn.KDTree(X, **params), Q, k)
        paths.update(paths_taken(index, Q, k))
    # Equal rows have no grid.
    assert paths["scan" if distort is all_equal else "sieve"] > 0


@dtypes
@comparisons
@pytest.mark.parametrize("width", WIDTHS)
def test_ordinary_rows_are_all_sifted(width, compares_codes, dtype):
    X, Q = low_rank(1500, 201, dtype, rank=20, queries=13)
    index = with_sieve(knn.BruteForce(X), width=width, compares_codes=compares_codes)
    assert paths_taken(index, Q, 5) == {"sieve"}
    assert_same([index.query(Q, 5)[1]], [nearest(distances(Q, X), 5)[1]])


@comparisons
@pytest.mark.parametrize("axes", [no_axes, first_columns, random_axes, one_axis_repeated, diagonal])
def test_any_axes_are_right(axes, compares_codes):
    X, Q = low_rank(1500, 201, rank=2)
    index = with_sieve(knn.BruteForce(X), width=32, compares_codes=compares_codes, axes=axes)
    assert_same_searches(index, knn.KDTree(X), Q, 3)
    assert paths_taken(index, Q, 3) == {"sieve"}


@dtypes
@pytest.mark.parametrize("n", [384, 385, 1023, 1024, 1025, 16_384, 16_385, 17_500])
def test_every_row_is_in_one_cell_under_any_tiers_of_boxes(n, dtype):
    """Up to 1,024 rows have one tier, and up to 16,384 two."""
    X, Q = low_rank(n, 9 if n > 2048 else 300, dtype, rank=2)
    index, judge = with_sieve(knn.BruteForce(X), width=16), knn.KDTree(X)
    assert_same_searches(index, judge, np.vstack([Q, 3 * Q]), 12)
    assert_same(index.query(None, 2), judge.query(None, 2))
    assert_same([index.count_radius(Q[:2], 1e3)], [[n, n]])
    assert paths_taken(index, Q[:3], 12) == {"sieve"}


@comparisons
def test_any_k_and_any_radius(compares_codes):
    X, Q = low_rank(4000, 193, queries=7)
    index, judge = with_sieve(knn.BruteForce(X), compares_codes=compares_codes), knn.KDTree(X)
    for k in (1, 2, 63, 64, 65, 199, 200, 1100, 4000):
        assert_same_searches(index, judge, Q, k)
    assert paths_taken(index, Q, 199) == {"sieve"}
    for limit in (0, 1e-30, 3, 1e30):
        assert_same(index.query(Q, 9, max_distance=limit), judge.query(Q, 9, max_distance=limit))
        assert_same(index.query_radius(X[:7], limit), judge.query_radius(X[:7], limit))


def test_more_queries_than_are_sorted_at_once():
    X, Q = low_rank(2100, 6, rank=2, queries=70_000)
    assert_same(with_sieve(knn.BruteForce(X)).query(Q, n_jobs=1), knn.KDTree(X).query(Q))


def test_a_search_leaves_a_sieve_that_slows_it():
    X, Q = low_rank(2100, 40, rank=40, queries=1000)
    index = with_sieve(knn.BruteForce(X), width=16, persists=False)
    assert paths_taken(index, Q, 5) == {"sieve", "screen"}
    assert_same(index.query(Q, 5, n_jobs=1), knn.KDTree(X).query(Q, 5))


@dtypes
@comparisons
@pytest.mark.parametrize(("rank", "width"), [(1, 16), (15, 16), (3, 64), (63, 64)])
def test_rows_in_the_span_of_the_axes_are_found_at_exactly_their_distance(
    rank, width, compares_codes, dtype
):
    """The coordinates then keep every distance whole, and only the allowances are to spare."""
    rng = np.random.default_rng(0)
    X, Q = np.zeros((2, 1100, 192), dtype)
    X[:, :rank] = rng.uniform(-1, 1, (1100, rank))
    Q[:, :rank] = rng.normal(size=(1100, rank)) * 10 ** rng.uniform(-4, -1.5, (1100, 1))
    Q += X
    options = {"width": width, "compares_codes": compares_codes, "axes": first_columns}
    index, radii = with_sieve(knn.BruteForce(X), **options), knn.paired_distances(Q, X)
    assert_same([index.count_radius(Q, radii)], [knn.KDTree(X).count_radius(Q, radii)])
    assert paths_taken(index, Q[:3], 1) == {"sieve"}


@dtypes
@comparisons
@pytest.mark.parametrize("d", [200, 1024])
def test_a_cell_survives_the_worst_rounding_in_every_column(d, compares_codes, dtype):
    """Rounding to 1/128 of a step moves the query one way, and cells of equal rows the other."""
    X = np.random.default_rng(0).choice([0, TOP_CODE], (1200, d)).astype(dtype)  # A step is then 1.
    X[:256] = 95 + 0.52 / 128
    Q = np.full((1, d), 90 + 0.48 / 128, dtype)
    index = with_sieve(knn.BruteForce(X), width=16, compares_codes=compares_codes, axes=diagonal)
    assert index.count_radius(Q, knn.paired_distances(Q, X[:1])).tolist() == [256]
    assert paths_taken(index, Q, 1) == {"sieve"}


@comparisons
@pytest.mark.parametrize("d", [1024, 1025, 8191])
def test_the_largest_products_do_not_overflow(d, compares_codes):
    """Most rows are near one corner of the grid, and the axis points to the opposite one."""
    rng = np.random.default_rng(d)
    X = np.zeros((400, d), np.float32)
    X[::16] = 1
    X[:, :3] = rng.random((400, 3))
    Q = np.vstack([X[:2], np.full(d, 2), np.full(d, 0.9), np.full(d, -1)])
    index = with_sieve(knn.BruteForce(X), width=16, compares_codes=compares_codes, axes=diagonal)
    assert_same_searches(index, knn.KDTree(X), Q, 19)
    assert "sieve" in paths_taken(index, Q, 3)


@dtypes
def test_rough_keys_lose_no_neighbour_to_the_order_of_a_sum(dtype):
    """Rows that are permutations of each other differ from the origin only by rounding."""
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(3000, 150)).astype(dtype), np.zeros((1, 150))
    X[::20] = rng.permuted(np.tile(X[0] / 2, (150, 1)), axis=1)
    index, judge = with_sieve(knn.BruteForce(X)), knn.KDTree(X)
    for k in (1, 10, 60):
        assert_same_searches(index, judge, Q, k)
        assert paths_taken(index, Q, k) == {"sieve"}


@comparisons
@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float32, 10.0**e) for e in (-36, -22, -18, -9, 16, 18, 20, 33)]
    + [(np.float64, 10.0**e) for e in (-300, -160, -130, 150, 153, 300)],
)
def test_tiny_and_huge_rows(dtype, size, compares_codes):
    X, Q = (rows * size for rows in low_rank(800, 192, dtype, queries=8))
    X[:20] *= 1e-6
    Q *= np.array([1e-6, 1e-6, 1, 1, 1, 1, 10, 100], dtype)[:, None]
    index = with_sieve(knn.BruteForce(X), width=16, compares_codes=compares_codes)
    assert_same_searches(index, knn.KDTree(X), Q, 3)


@comparisons
@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e-23), (np.float64, 1e-162)])
def test_keys_that_underflow_tie_although_their_codes_differ(dtype, size, compares_codes):
    X, Q = (rows * size for rows in low_rank(800, 192, dtype, queries=8))
    X[1] = 1  # or all would take the rescaled formula
    index, judge = knn.BruteForce(X), knn.KDTree(X)
    assert_same_searches(index, judge, Q, 3)
    assert_same_searches(with_sieve(index, compares_codes=compares_codes), judge, Q, 3)


@dtypes
@comparisons
@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "mahalanobis"])
def test_metrics_that_are_euclidean_after_a_map(metric, compares_codes, dtype):
    X, Q = low_rank(1000, 194, dtype, rank=5)
    params = {"VI": np.eye(194) + 0.01} if metric == "mahalanobis" else {}
    index = with_sieve(knn.BruteForce(X, metric, **params), compares_codes=compares_codes)
    assert_same_searches(index, knn.KDTree(X, metric, **params), Q, 5)
    assert paths_taken(index, Q[:3], 5) == {"sieve"}


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_other_metrics_get_no_sieve(metric):
    assert not sieve_bytes(with_sieve(knn.BruteForce(low_rank(1000, 50)[0], metric)))


@comparisons
def test_own_rows_leave_out_themselves_and_not_their_copies(compares_codes):
    X = low_rank(1300, 193)[0]
    X[1000:] = X[np.arange(300) % 70]
    index, judge = with_sieve(knn.BruteForce(X), compares_codes=compares_codes), knn.KDTree(X)
    for k in (1, 6):
        assert_same_searches(index, judge, None, k)
    assert paths_taken(index, None, 6) == {"sieve"}


def answers(model, X, y, Q):
    model.fit(X, y)
    groups = np.arange(len(X)) // 50
    scores = [knn.select_k(model, X, y, [1, 4], groups=given).scores for given in (None, groups)]
    scores = np.round(scores, 12)  # They are summed in the index's order.
    return *model.kneighbors(Q), *model.kneighbors(), model.predict(Q), model.predict(None), *scores


@pytest.mark.parametrize("kind", [knn.KNeighborsClassifier, knn.KNeighborsRegressor])
@pytest.mark.parametrize("has_missing", [False, True])
def test_models_answer_alike_in_chunks_with_groups_and_missing_cells(
    kind, has_missing, monkeypatch
):
    set_chunk_cells(monkeypatch, 3000)
    X, Q = low_rank(2300, 20, float, rank=3)
    X = X[np.argsort(X[:, 0])]  # A row's group then holds some of its neighbours.
    y = np.digitize(X[:, 1], [-0.5, 0, 0.5])
    if has_missing:
        X[::40, 3] = Q[::4, 5] = np.nan
        X, Q = pd.DataFrame(X), pd.DataFrame(Q)
    with forced_sieves() as built:
        found = answers(kind(algorithm="brute", weights="distance"), X, y, Q)
    assert max(built) > 2200
    assert_same(found, answers(kind(algorithm="kd_tree", weights="distance"), X, y, Q))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e38])
def test_the_first_bad_query_is_named(bad, n_jobs):
    X, Q = low_rank(2100, 20, queries=900)
    index, good = with_sieve(knn.BruteForce(X)), Q.copy()
    Q[317::7, 2] = bad
    for search in (index.query, index.query_radius, index.count_radius):
        with pytest.raises(ValueError, match=r"row 317\b"):
            search(Q, 1, n_jobs)
    assert_same(index.query(good, 2), knn.KDTree(X).query(good, 2))


@pytest.fixture(scope="module")
def repaying():
    """Rows that repay a sieve, enough queries for that, and their nearest rows."""
    X, Q = low_rank(20_000, 128, rank=3, queries=4000)
    return X, Q, knn.KDTree(X).query(Q, 3)


def test_a_sieve_is_built_once_the_queries_add_up(repaying):
    X, Q, expected = repaying
    index = knn.BruteForce(X)
    assert paths_taken(index, Q[:600], 3) == {"screen"}
    assert not sieve_bytes(index)
    found = [index.query(some, 3, n_jobs=1) for some in np.split(Q, 4)]
    assert_same(map(np.vstack, zip(*found, strict=True)), expected)
    assert paths_taken(index, Q[:600], 3) == {"sieve"}
    assert X.nbytes + sieve_bytes(index) < index.nbytes <= 1.5 * X.nbytes


def test_few_rows_get_no_sieve_after_any_queries():
    index = knn.BruteForce(X := low_rank(500, 256)[0])
    for _ in range(10):
        index.count_radius(np.tile(X, (6, 1)), 1, n_jobs=1)
    assert not sieve_bytes(index)


def test_noise_gets_no_sieve(repaying):
    X = np.random.default_rng(0).standard_normal(repaying[0].shape, np.float32)
    index = knn.BruteForce(X)
    index.count_radius(X[: len(repaying[1])], 1, n_jobs=1)
    assert not sieve_bytes(index)


@pytest.mark.parametrize(("d", "dtype", "fits"), [(24, "f4", False), (24, "f8", True)])
def test_a_sieve_keeps_the_index_within_half_as_much_again_as_its_rows(d, dtype, fits):
    X = low_rank(30_000, d, dtype, rank=2)[0]
    index = with_sieve(knn.BruteForce(X), limits_memory=True)
    assert bool(sieve_bytes(index)) == fits
    assert index.nbytes <= 1.5 * X.nbytes


def test_threads_go_on_searching_while_one_builds_the_sieve(repaying):
    X, Q, expected = repaying
    index, barrier = knn.BruteForce(X), threading.Barrier(6)

    def search(size):
        barrier.wait()
        for start in range(0, 20 * size, size):
            some = slice(start, start + size)
            assert_same(index.query(Q[some], 3), [array[some] for array in expected])

    with forced_sieves() as built, ThreadPoolExecutor(6) as pool:
        list(pool.map(search, [1, 3, 20, 100, 200, 200]))
    assert built == [len(X)]
    assert paths_taken(index, Q[:50], 3) == {"sieve"}


def test_a_search_goes_on_without_memory_for_a_sieve(monkeypatch):
    X, Q = low_rank(2100, 20)
    fail_sieves(monkeypatch, MemoryError)
    index = with_sieve(knn.BruteForce(X))
    assert paths_taken(index, Q, 3) == {"screen"}
    assert_same_searches(index, knn.KDTree(X), Q, 3)


def test_an_index_outlasts_an_interrupted_sieve(monkeypatch):
    X, Q = low_rank(2100, 20)
    index = knn.BruteForce(X)
    fail_sieves(monkeypatch, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        with_sieve(index)
    assert_same_searches(index, knn.KDTree(X), Q, 3)


def test_a_sieve_goes_with_its_index():
    index = with_sieve(knn.BruteForce(low_rank(2100, 20)[0]))
    watched = watch_sieve(index)
    gc.collect()
    assert watched() is not None
    del index
    assert watched() is None


def test_a_sieve_is_neither_saved_nor_pickled(tmp_path):
    X, Q = low_rank(2100, 20)
    index = with_sieve(knn.BruteForce(X))
    knn.save(index, tmp_path / "sieved")
    knn.save(knn.BruteForce(X), tmp_path / "fresh")
    assert (tmp_path / "sieved").read_bytes() == (tmp_path / "fresh").read_bytes()
    for copy in (knn.load(tmp_path / "sieved"), pickle.loads(pickle.dumps(index))):
        assert not sieve_bytes(copy)
        assert paths_taken(with_sieve(copy), Q, 3) == {"sieve"}
        assert_same_searches(copy, index, Q, 3)


def test_c_code_may_borrow_an_index_before_it_gets_a_sieve(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "capi")
    from test_capi import FIRST_HEADER, Api, compile_client, rows

    X, Q = low_rank(2100, 20, queries=300)
    api, index, judge = (
        Api(compile_client(FIRST_HEADER, tmp_path)),
        knn.BruteForce(X),
        knn.KDTree(X),
    )
    handle = api.borrowed(index)
    assert paths_taken(with_sieve(index), Q, 4) == {"sieve"}
    found = np.empty((300, 4), np.float32), np.empty((300, 4), np.int64)
    assert api.query(handle, rows(Q), 4, np.inf, *found) == "OK"
    assert_same(found, judge.query(Q, 4))
    expected = judge.query_radius(Q, 1.0)
    *found, offsets = map(np.empty_like, expected)
    assert api.query_radius(handle, rows(Q), 1.0, offsets, len(found[0]), *found) == "OK"
    assert_same([*found, offsets], expected)


def test_a_rough_key_that_underflows_on_the_grid_stays_within_its_radius():
    X, Q = low_rank(2100, 16, float, queries=20_000)
    X *= np.where(np.arange(len(X)) < 50, 1e-7, 1e150)[:, None]
    Q *= 1e-7
    radii = knn.KDTree(X).query(Q)[0][:, 0]
    assert with_sieve(knn.BruteForce(X)).count_radius(Q, radii).min() == 1


def test_building_a_sieve_raises_no_floating_point_error():
    X, Q = low_rank(2100, 16, float)
    X[:, 0] = 1e200 * np.random.default_rng(0).integers(-3, 4, len(X))
    index = knn.BruteForce(X)
    with np.errstate(all="raise"):
        with_sieve(index)
    assert_same_searches(index, knn.KDTree(X), Q, 3)


def test_single_queries_count_towards_a_sieve():
    X, Q = low_rank(20_000, 256, np.float32, queries=1500)
    index, judge = knn.BruteForce(X), knn.BruteForce(X)
    assert_same(map(np.array, zip(*[index.query(q, 5) for q in Q], strict=True)), judge.query(Q, 5))
    assert sieve_bytes(index)
    assert not sieve_bytes(judge)


def test_a_large_k_does_not_refuse_the_sieve_for_later_queries():
    X, Q = low_rank(20_000, 256, np.float32, queries=8000)
    index = knn.BruteForce(X)
    index.query(Q[:6000], 300, n_jobs=2)
    assert not sieve_bytes(index)
    index.query(Q, 1, n_jobs=2)
    assert sieve_bytes(index)


def test_the_first_query_that_overflows_is_named():
    X, Q = low_rank(2100, 16, queries=400)
    Q[7:] = np.sign(Q[7:]) * np.float32(3e38)
    with pytest.raises(ValueError, match=r"at row 7\b"):
        with_sieve(knn.BruteForce(X)).query(Q, 3)
