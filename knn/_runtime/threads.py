"""Deal the ranges of a job to the pool's threads and to the caller's. The kernels release the GIL.

OpenMP is avoided: it hangs after `fork` and clashes with other packages' runtimes.
"""

import math
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns
from typing import TypeAlias, TypeVar

from knn._runtime.checks import check_count
from knn._runtime.limits import available_cores
from knn._runtime.pool import POOL, start_thread
from knn._runtime.progress import Progress

Task: TypeAlias = Callable[[int, int], object]
Result = TypeVar("Result")

# Nanoseconds. A dispatch costs about 40 µs, and a chunk's end is where Ctrl-C is seen.
INLINE_TIME = 120_000
_HEAD_START = 20_000  # More for the caller, so that it ends last and need not be woken.
_FIRST_CHUNK_TIME = 10_000_000
_CHUNK_TIME = 50_000_000
_RETRY_PARTS = 16
_MOST_THREADS = 1024


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return available_cores()
    n_jobs = check_count(n_jobs, "n_jobs", minimum=-_MOST_THREADS)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Pass 1 for one thread, or None for every core.")
    return min(n_jobs, _MOST_THREADS) if n_jobs > 0 else max(1, available_cores() + 1 + n_jobs)


def run(task: Task, count: int, cost: float, n_jobs: int | None, batch: int = 1) -> None:
    """Call `task(start, stop)` on ranges that cover `count` items of about `cost` ns each.

    `batch` is how many items the task needs at once to be efficient. A task that finds its range
    far slower than `cost` may return True, and is asked again in smaller ranges. Of several
    errors, the one from the lowest range is raised, so that it does not depend on timing.
    """
    if count * cost < INLINE_TIME or count == 1:
        if n_jobs is not None:
            thread_count(n_jobs)
        if task(0, count) is not True:
            return
        cost = _CHUNK_TIME / count * _RETRY_PARTS
    threads = min(thread_count(n_jobs), count, 1 + int(count * cost / INLINE_TIME))
    job = _Job(task, count, cost, threads, batch)
    helper = job.help
    try:
        if threads > 1:  # While Python shuts down, no other thread can run.
            job.threads = 1 if sys.is_finalizing() else 1 + POOL.lend(helper, threads - 1)
        with Progress(count, "Working") as progress:
            job.work(progress.reach)
    except BaseException:
        job.stop()
        raise
    finally:
        if threads > 1 and not sys.is_finalizing():
            _wait_for(helper, job)
    job.raise_error()


def interruptibly(function: Callable[..., Result], *arguments: object) -> Result:
    """Make one long NumPy call on a thread, so that Ctrl-C can leave it to finish unheeded."""
    results: list[Result] = []
    job = _Job(lambda *_: results.append(function(*arguments)), 1, 1, 1, 1)
    if thread := start_thread(job.help, daemon=False):
        thread.join()
    else:
        job.work()
    job.raise_error()
    return results[0]


def all_true(task: Task, count: int, cost: float, n_jobs: int | None) -> bool:
    """`run` a task that returns whether its range went well."""
    outcomes: list[object] = []
    run(lambda start, stop: outcomes.append(task(start, stop)), count, cost, n_jobs)
    return all(outcomes)


def _wait_for(helper: Callable[[], None], job: "_Job") -> None:
    """Even through Ctrl-C: the kernels are writing to arrays that unwinding would free."""
    while True:
        try:
            return POOL.recall(helper)
        except BaseException as interruption:
            job.errors[-1] = interruption
            job.stop()


class _Job:
    """Deals out ranges, sized by the measured pace and shrinking so that threads end together."""

    def __init__(self, task: Task, count: int, cost: float, threads: int, batch: int) -> None:
        self.threads = threads
        self.errors: dict[int, BaseException] = {}
        self._task, self._count, self._cost, self._batch = task, count, cost, batch
        self._next, self._stopped = 0, False
        self._retries: list[range] = []
        self._lock = threading.Lock()

    def work(self, report: Callable[[int], None] | None = None) -> None:
        cost, duration = self._cost, _FIRST_CHUNK_TIME
        while taken := self._take(cost, duration):
            began = perf_counter_ns()
            try:
                if self._task(taken.start, taken.stop) is True:
                    self._hand_back(taken)
            except Exception as error:
                self.errors[taken.start] = error
                with self._lock:  # Lower ranges go on, as they may have an earlier error.
                    self._next = self._count
            # Cheap items are no promise of more, so the estimate falls gradually.
            cost = max((perf_counter_ns() - began) / len(taken), cost / 4)
            duration = _CHUNK_TIME
            if report:
                report(taken.stop)

    def help(self) -> None:
        """`work` on a thread that no one listens to."""
        try:
            self.work()
        except BaseException as error:  # Its range is unfinished, so the call must fail.
            self.errors[-1] = error
            self.stop()

    def raise_error(self) -> None:
        try:
            if self.errors:
                raise self.errors[min(self.errors)]
        finally:
            self.errors.clear()  # The traceback refers to the job, and would keep its arrays.

    def stop(self) -> None:
        with self._lock:
            self._next, self._stopped = self._count, True

    def _hand_back(self, taken: range) -> None:
        size = math.ceil(len(taken) / _RETRY_PARTS)
        with self._lock:
            self._retries += [taken[i : i + size] for i in range(0, len(taken), size)]

    def _take(self, cost: float, duration: int) -> range:
        fair_share = math.ceil(self._count / self.threads)
        least = min(self._batch, fair_share, 3 * duration / cost)
        least = max(least, min(INLINE_TIME / cost, fair_share), 1)
        unit = math.ceil(fair_share / math.ceil(fair_share / least))  # Shares are whole units.
        with self._lock:
            if self._retries and not self._stopped:
                return self._retries.pop()
            start = self._next
            left = self._count - start
            units = int(min(duration / cost, left / (2 * self.threads - 1)) / unit)
            lead = int(_HEAD_START / cost) if start == 0 else 0
            self._next = start + min(left, max(units, 1) * unit + lead)
            return range(start, self._next)
