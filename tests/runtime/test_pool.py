"""The pool by itself. `make sanitize` also runs this file under ThreadSanitizer."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from probes import run_in_ranges
from reference import assert_same

import knn

X = np.random.default_rng(0).random((3000, 3))
any_threads = pytest.mark.parametrize("n_jobs", [1, 2, 64])
both_indexes = pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce])


def visits_of(count, cost, n_jobs, batch=1):
    visits = np.zeros(count, int)
    run_in_ranges(
        lambda start, stop: np.add.at(visits, slice(start, stop), 1), count, cost, n_jobs, batch
    )
    return visits


@any_threads
@pytest.mark.parametrize("count", [0, 1, 2, 3, 257, 10_007])
def test_the_pool_covers_each_item_once(count, n_jobs):
    for cost in (0, 30, 1e5, 1e12):
        for batch in (1, 192, 10**9):
            assert (visits_of(count, cost, n_jobs, batch) == 1).all()


def test_a_call_waits_for_a_slow_helper():
    visits, helping, caller = np.zeros(64, int), threading.Event(), threading.get_ident()

    def task(start, stop):
        if threading.get_ident() == caller:
            assert helping.wait(30)
        elif not helping.is_set():
            helping.set()
            time.sleep(0.1)  # By now the caller has run out of ranges, and sleeps.
        visits[start:stop] += 1

    run_in_ranges(task, len(visits), 1e6, 2)
    assert (visits == 1).all()


def test_the_error_of_the_lowest_range_wins_though_it_comes_last():
    later_failed = threading.Event()

    def task(start, stop):
        if start == 0:
            assert later_failed.wait(30)
            time.sleep(0.02)
        later_failed.set()
        raise LookupError(start)

    with pytest.raises(LookupError, match=r"^0$"):
        run_in_ranges(task, 64, 1e6, 4)


@any_threads
@both_indexes
def test_a_search_names_its_first_bad_query(kind, n_jobs):
    index, Q = kind(X[:200]), X.copy()
    Q[1400::100] = 1.7e308
    for _ in range(10):
        with pytest.raises(ValueError, match="at row 1400,"):
            index.query(Q, 3, n_jobs)


@both_indexes
def test_threads_build_the_same_index_as_one_does(kind):
    rows = np.random.default_rng(1).random((20_000, 8))
    assert_same(kind(rows, n_jobs=4).query(rows[:5], 3), kind(rows, n_jobs=1).query(rows[:5], 3))


def test_threads_scale_as_one_does():
    rows = np.random.default_rng(2).random((40_000, 4))
    one, many = (knn.KNeighborsRegressor(scale="standard", n_jobs=n) for n in (1, 4))
    assert_same(*(model.fit(rows, rows[:, 0]).kneighbors(rows[:5]) for model in (one, many)))


def test_a_task_may_use_the_pool():
    index, found = knn.KDTree(X), {}

    def task(start, stop):
        for i in range(start, stop):
            found[i] = index.query(X[i:], 2, 3)[1][:, 0], visits_of(50, 1e6, 3)

    run_in_ranges(task, 16, 1e6, 4)
    for i in range(16):
        assert_same(found[i], [np.arange(i, len(X)), np.ones(50, int)])


@both_indexes
@pytest.mark.parametrize("callers", [1, 6])
def test_short_jobs_find_helpers_spinning_asleep_and_busy(kind, callers):
    rows, Q = X[:300], X[300:1000]
    distances, indices = kind(rows, n_jobs=1).query(Q, 3, 1)
    matrix = knn.pairwise_distances(Q, rows, n_jobs=1)

    def ask(seed):
        rng, index = np.random.default_rng(seed), kind(rows)
        draws = rng.integers([0, 400, 2, 0], [300, 700, 6, 8], (90 // callers, 4))
        for start, stop, n_jobs, pause in draws.tolist():
            some = slice(start, stop)
            assert_same([knn.pairwise_distances(Q[some], rows, n_jobs=n_jobs)], [matrix[some]])
            index.query(Q[some], 3, n_jobs)  # A job that follows another at once is shared.
            assert_same(index.query(Q[some], 3, n_jobs), [distances[some], indices[some]])
            time.sleep(pause * 5e-5)

    with ThreadPoolExecutor(callers) as executor:
        list(executor.map(ask, range(callers)))


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_signal_handler_may_search_and_then_end_a_search(n_jobs):
    slow, found = knn.BruteForce(np.tile(X, (100, 1)), "minkowski", p=2.5), []

    def handler(*_):
        found.append(knn.KDTree(X).query(X, 1, 2)[1].ravel())
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(TimeoutError):
            slow.query(None, 1, n_jobs)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert_same(found, [np.arange(len(X))])
