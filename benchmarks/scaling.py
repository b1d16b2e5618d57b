"""Time large jobs on several threads against one, and weigh the indexes against their data."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import knn
from benchmarks import datasets, options
from benchmarks.timing import duration, fastest

_EFFICIENCY = 0.9  # Two threads should give 1.8 times one.
_MEMORY = 1.5  # Times the data, not counting the row numbers.

Rows = Callable[[int, int], np.ndarray]

# Each gives a call that takes n_jobs.
_JOBS: dict[str, Callable[[Rows], Callable[..., Any]]] = {
    "tree-build": lambda rows: functools.partial(knn.KDTree, rows(4_000_000, 3)),
    "tree-query": lambda rows: functools.partial(
        knn.KDTree(rows(1_000_000, 3)).query, rows(1_000_000, 3), 10
    ),
    "brute-force": lambda rows: functools.partial(
        knn.BruteForce(rows(100_000, 128)).query, rows(4_000, 128), 10
    ),
    "matrix": lambda rows: functools.partial(
        knn.pairwise_distances, rows(6_000, 128), rows(6_000, 128)
    ),
}
_INDEXES = {
    f"memory-{index.__name__}-{d}d-{dtype}": (index, d, dtype)
    for index, widths in ((knn.KDTree, (1, 3, 10)), (knn.BruteForce, (3, 16, 128)))
    for d in widths
    for dtype in ("float32", "float64")
}


def main() -> None:
    args = options.parser(__doc__).parse_args()
    rng = np.random.default_rng(args.seed)

    def rows(n: int, d: int, dtype: str = "float32") -> np.ndarray:
        return datasets.uniform(rng, options.scaled(n, args.scale), 0, d)[0].astype(dtype)

    for name in options.select([*_JOBS, *_INDEXES], args.patterns):
        if name in _JOBS:
            line = _speedup(_JOBS[name](rows), args.threads)
        else:
            index, d, dtype = _INDEXES[name]
            line = _memory(index, rows(200_000, d, dtype))
        print(f"{name:<32}{line}", flush=True)


def _speedup(job: Callable[..., Any], threads: int) -> str:
    one, many = (fastest(functools.partial(job, n_jobs=n), 1, rounds=3)[0] for n in (1, threads))
    verdict = "  MISS" * (one / many < _EFFICIENCY * threads)
    return f"{one / many:.2f}×  {duration(one)} on 1 thread, {duration(many)} on {threads}{verdict}"


def _memory(build: Callable[..., Any], X: np.ndarray) -> str:
    index = build(X)
    index.query(X[:1000], 1)  # Anything built on first use counts too.
    allowed = _MEMORY + np.dtype(np.int64).itemsize * len(X) / X.nbytes
    ratio = index.nbytes / X.nbytes
    verdict = "  MISS" * (ratio > allowed)
    return f"{ratio:.2f}×  the data; up to {allowed:.2f}× with int64 row numbers{verdict}"


if __name__ == "__main__":
    main()
