"""Time build_index against both indexes: build plus query, over the faster one's."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

import knn
from benchmarks import datasets, options
from benchmarks.timing import duration, fastest

_K = 5
_TARGET = 1.25
_RANDOM = {f"random-{d}d": d for d in (2, 3, 4, 6, 8, 10, 12, 16, 24, 32, 64)}


def main() -> None:
    args = options.parser(__doc__).parse_args()
    real = sorted(path.stem for path in datasets.SHARED.glob("*.npz"))
    if not real:
        print(f"Skipped the real sets: there are none in {datasets.SHARED}.")
    print(
        f"{'data':<14}{'rows':>8}{'queries':>8}{'d':>5}"
        f"{'KDTree':>11}{'BruteForce':>12}{'build_index':>13}  {'chose':<11}ratio"
    )
    for name in options.select([*real, *_RANDOM], args.patterns):
        X, Q = _load(name, args)
        (tree, _), (brute, _), (auto, index) = (
            _time(build, X, Q, args.threads)
            for build in (knn.KDTree, knn.BruteForce, knn.build_index)
        )
        ratio = auto / min(tree, brute)
        print(
            f"{name:<14}{len(X):>8}{len(Q):>8}{X.shape[1]:>5}"
            f"{duration(tree):>11}{duration(brute):>12}{duration(auto):>13}  "
            f"{type(index).__name__:<11}{ratio:.2f}{'  MISS' * (ratio > _TARGET)}",
            flush=True,
        )


def _load(name: str, args: argparse.Namespace) -> datasets.Split:
    rng = np.random.default_rng(args.seed)
    if name in _RANDOM:
        n, m = options.scaled(50_000, args.scale), options.scaled(5_000, args.scale)
        return datasets.uniform(rng, n, m, _RANDOM[name])
    X, Q = datasets.split(name, rng)
    return X[: options.scaled(len(X), args.scale)], Q[: options.scaled(len(Q), args.scale)]


def _time(
    build: Callable[..., Any], X: np.ndarray, Q: np.ndarray, threads: int
) -> tuple[float, Any]:
    def build_and_query() -> Any:
        index = build(X)
        index.query(Q, _K, n_jobs=threads)
        return index

    return fastest(build_and_query, budget=0.3)


if __name__ == "__main__":
    main()
