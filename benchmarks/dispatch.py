"""Time short jobs on one thread and on two: back to back, and after a pause in which helpers sleep.

The medians show where a second thread begins to pay, which sets the pool's INLINE_TIME.
"""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter

import numpy as np

import knn
from benchmarks.timing import duration

_PAUSE = 5e-4  # seconds


def main() -> None:
    rng = np.random.default_rng(0)
    points, wide = rng.random((5000, 3), "f4"), rng.standard_normal((1000, 64), "f4")
    tree, brute = knn.KDTree(points), knn.BruteForce(wide)
    jobs: dict[str, Callable[..., object]] = {}
    for m in (50, 100, 200, 400, 800, 1600):
        jobs[f"tree, {m} queries"] = partial(tree.query, points[:m], 3)
    for m in (4, 8, 16, 32, 64, 128):
        jobs[f"brute force, {m} queries"] = partial(brute.query, wide[:m], 3)
    for m in (100, 150, 200, 300, 500, 1000):
        jobs[f"matrix, {m} rows"] = partial(knn.pairwise_distances, points[:m], points[:m])
    for m in (1000, 2000, 5000):
        jobs[f"build a tree, {m} rows"] = partial(knn.KDTree, points[:m])
    jobs["build brute force, 1000 rows"] = partial(knn.BruteForce, wide)
    print(f"{'':30}{'one':>10}{'two':>10}{'paused, one':>14}{'two':>10}")
    for name, job in jobs.items():
        times = [_time(partial(job, n_jobs=n), pause) for pause in (0, _PAUSE) for n in (1, 2)]
        print("{:30}{:>10}{:>10}{:>14}{:>10}".format(name, *map(duration, times)))


def _time(call: Callable[[], object], pause: float) -> float:
    times = []
    for _ in range(200):
        resume = perf_counter() + pause
        while (start := perf_counter()) < resume:  # To sleep would also cool this core.
            pass
        call()
        times.append(perf_counter() - start)
    return median(times)


if __name__ == "__main__":
    main()
