"""Time build_index against both indexes: build plus query, over the faster one's.

The choice cannot know how many queries will come, so each set is timed with three numbers of them.
"bound" is the worst of the three ratios for the index that keeps it least: no choice can do better.
A search that would take over about half a second is timed on its first queries, and scaled up.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import knn
from benchmarks import datasets, options
from benchmarks.datasets import Source, manifold
from benchmarks.races.search import DTYPES
from benchmarks.timing import duration, fastest

_K = 5
_TARGET = 1.25
_LOADS = ("n/100", "n/10", "own")
_LONGEST = 0.3  # seconds
_BUILDERS = (knn.KDTree, knn.BruteForce, knn.build_index)


def _blobs(count: int) -> Source:
    """Many small clusters, which a sample of the rows hardly shows."""

    def source(rng: np.random.Generator, n: int, m: int, d: int) -> datasets.Split:
        rows = rng.choice(rng.random((count, d)), n + m) + rng.normal(0, 0.02, (n + m, d))
        return rows[:n], rows[n:]

    return source


def _real(name: str) -> Source:
    return lambda rng, n, m, d: datasets.split(name, rng)


_SIZES = (1_000, 10_000, 100_000, 1_000_000)
_FAMILIES: dict[str, tuple[Source, tuple[int, ...]]] = {
    "random": (datasets.uniform, (3, 6, 8, 12, 32)),
    "heavy-tails": (datasets.student, (7, 14)),
    "correlated": (datasets.correlated, (10,)),
    "duplicates": (datasets.duplicates, (20,)),
    "clusters": (datasets.clusters, (16, 64)),
    "blobs": (_blobs(300), (24,)),
    "huge-columns": (datasets.huge_columns, (16, 64, 384)),
    "manifold-2": (manifold(2), (32, 384)),
    "manifold-5": (manifold(5), (24, 128)),
}
_CASES: dict[str, tuple[Source, int, int]] = {
    **{path.stem: (_real(path.stem), 0, 0) for path in sorted(datasets.SHARED.glob("*.npz"))},
    "fashion-50d": (datasets.fashion50, 60_000, 50),
    "fashion-784d": (datasets.fashion, 60_000, 784),
    "shifted-50d": (datasets.shifted50, 200_000, 50),
    "minilm-384d": (datasets.minilm, 50_000, 384),
    "clusters-200000x384": (datasets.clusters, 200_000, 384),
    **{
        f"{name}-{n}x{d}": (source, n, d)
        for name, (source, widths) in _FAMILIES.items()
        for d in widths
        for n in _SIZES
        if n * d <= 40_000_000
    },
}


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--metric", default="euclidean")
    parser.add_argument("--precision", choices=DTYPES, default="f32")
    args = parser.parse_args()
    if not any(datasets.SHARED.glob("*.npz")):
        print(f"Skipped the real sets: there are none in {datasets.SHARED}.")
    heads = "".join(f"{f'{load}: tree':>13}{'brute':>10}{'ratio':>6}" for load in _LOADS)
    print(f"{'data':<26}{'rows':>8}{'d':>5}  {'chose':<11}{heads}{'bound':>7}")
    ratios = []
    for name in options.select(_CASES, args.patterns):
        try:
            ratios.append(_report(name, *_load(name, args), args))
        except FileNotFoundError as error:
            print(f"Skipped {name}: there is no {error.filename}.")
    for load, column in zip([*_LOADS, "bound"], np.transpose(ratios), strict=False):
        print(
            f"{load:<6} {np.sum(column <= _TARGET)} of {len(column)} within {_TARGET}×, "
            f"geometric mean {np.exp(np.log(column).mean()):.2f}, worst {column.max():.2f}"
        )


def _load(name: str, args: argparse.Namespace) -> datasets.Split:
    source, n, d = _CASES[name]
    rows = max(2, options.scaled(n, args.scale))
    X, Q = source(np.random.default_rng(args.seed), rows, rows // 10 + 1, d)
    X = X if n else X[: max(2, options.scaled(len(X), args.scale))]
    return X.astype(DTYPES[args.precision]), Q.astype(DTYPES[args.precision])


def _report(name: str, X: np.ndarray, Q: np.ndarray, args: argparse.Namespace) -> list[float]:
    """Print a line, and return its ratios and their bound."""
    builders = [partial(build, X, args.metric, n_jobs=args.threads) for build in _BUILDERS]
    loads = [np.resize(Q, (len(X) // share + 1, X.shape[1])) for share in (100, 10)]
    times = np.array(
        [[_time(build, X, Q, args.threads) for build in builders] for Q in (*loads, None)]
    )
    regrets = times / times[:, :2].min(axis=1, keepdims=True)
    ratios, bound = regrets[:, 2], regrets[:, :2].max(axis=0).min()
    line = f"{name:<26}{len(X):>8}{X.shape[1]:>5}  {type(builders[2]()).__name__:<11}"
    for (tree, brute, _), ratio in zip(times, ratios, strict=True):
        line += f"{duration(tree):>13}{duration(brute):>10}{ratio:>6.2f}"
    print(f"{line}{bound:>7.2f}{'  MISS' if ratios.max() > _TARGET else ''}", flush=True)
    return [*ratios, bound]


def _time(build: Callable[[], Any], X: np.ndarray, Q: np.ndarray | None, threads: int) -> float:
    """Of building and searching. With `Q` None, the rows are their own queries."""
    k, queries = min(_K, len(X) - 1), X if Q is None else Q
    (total, index), done, rates = fastest(build, 0), 0, []
    deadline = total + _LONGEST
    while done < len(queries) and total < deadline:
        some = queries[done : 2 * done + 64]
        seconds = fastest(partial(index.query, some, k, n_jobs=threads), 0)[0]
        total, done, rates = total + seconds, done + len(some), [*rates, seconds / len(some)]
    del index
    # One batch may have included the building of a sieve.
    rest = (len(queries) - done) * min(rates[-2:])
    if rest > _LONGEST:
        return total + rest
    rounds = 3 if total < _LONGEST / 4 else 1
    return fastest(lambda: build().query(Q, k, n_jobs=threads), 0.01, rounds)[0]


if __name__ == "__main__":
    main()
