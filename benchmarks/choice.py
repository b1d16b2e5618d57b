"""Time build_index against both indexes: build plus query, over the faster one's."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

import knn
from benchmarks import datasets, options
from benchmarks.races.search import problem
from benchmarks.timing import duration, fastest

_K = 5
_TARGET = 1.25
_GENERATED = {
    **{
        f"random-{d}d": problem(datasets.uniform, 50_000, 5_000, d, "f64")
        for d in (2, 3, 4, 6, 8, 10, 12, 16, 24, 32, 64)
    },
    "clusters-384d": problem(datasets.clusters, 50_000, 500, 384, "f32"),
    **{
        f"huge-columns-{d}d": problem(datasets.huge_columns, 50_000, 2_000, d, "f32")
        for d in (16, 64, 384)
    },
    "fashion-50d": problem(datasets.fashion50, 60_000, 5_000, 50, "f32"),
    **{
        f"manifold-{inner}-in-{d}d": problem(datasets.manifold(inner), 50_000, 5_000, d, "f32")
        for inner, d in ((2, 32), (2, 384), (4, 128), (8, 64))
    },
}


def main() -> None:
    args = options.parser(__doc__).parse_args()
    real = sorted(path.stem for path in datasets.SHARED.glob("*.npz"))
    if not real:
        print(f"Skipped the real sets: there are none in {datasets.SHARED}.")
    print(
        f"{'data':<20}{'rows':>8}{'queries':>8}{'d':>5}"
        f"{'KDTree':>11}{'BruteForce':>12}{'build_index':>13}  {'chose':<11}ratio"
    )
    for name in options.select([*real, *_GENERATED], args.patterns):
        try:
            X, Q = _load(name, args)
        except FileNotFoundError as error:
            print(f"Skipped {name}: there is no {error.filename}.")
            continue
        (tree, _), (brute, _), (auto, index) = (
            _time(build, X, Q, args.threads)
            for build in (knn.KDTree, knn.BruteForce, knn.build_index)
        )
        ratio = auto / min(tree, brute)
        print(
            f"{name:<20}{len(X):>8}{len(Q):>8}{X.shape[1]:>5}"
            f"{duration(tree):>11}{duration(brute):>12}{duration(auto):>13}  "
            f"{type(index).__name__:<11}{ratio:.2f}{'  MISS' * (ratio > _TARGET)}",
            flush=True,
        )


def _load(name: str, args: argparse.Namespace) -> datasets.Split:
    rng = np.random.default_rng(args.seed)
    if name in _GENERATED:
        generated = _GENERATED[name](rng, args.scale)
        return generated.X, generated.Q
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
