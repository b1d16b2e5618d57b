"""Inputs that could cost far more than their neighbours do, each figure beside its target.

Times are process times on one thread, over those of the same job on clean rows. A peak is the
resident memory that a job adds, in a process of its own, over the size of its rows.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

import knn
from benchmarks.growth import peak_of

Job = Callable[[], object]
Figure = tuple[str, float, float]  # what, as measured, and the target

_FILL = 9.969209968386869e36  # netCDF's
_ROUNDS = 5


def _normal(n: int, d: int, dtype: str = "f4", seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((n, d), np.dtype(dtype))


def _slowdown(job: Job, clean: Job) -> float:
    best = [math.inf, math.inf]
    for turn in range(2 * _ROUNDS):
        start = process_time()
        (job, clean)[turn % 2]()
        best[turn % 2] = min(best[turn % 2], process_time() - start)
    return best[0] / best[1]


def _search(make: Callable[..., knn.Index], X: np.ndarray, Q: np.ndarray | None) -> Job:
    return partial(make(X, n_jobs=1).query, Q, 5, 1)


def _count(X: np.ndarray, Q: np.ndarray) -> Job:
    return partial(knn.BruteForce(X, n_jobs=1).count_radius, Q, 12.0, 1)


def _predict(X: np.ndarray, Q: np.ndarray) -> Job:
    return partial(knn.KNeighborsClassifier(n_jobs=1).fit(X, np.arange(len(X)) % 3).predict, Q)


def _matrix(X: np.ndarray, Q: np.ndarray) -> Job:
    return partial(knn.pairwise_distances, Q, X, n_jobs=1)


def _scattered(n: int) -> np.ndarray:
    """A cell for every hundredth row."""
    return np.random.default_rng(0).integers((n, 128), size=(n // 100, 2)).T


def wild_cells() -> Iterator[Figure]:
    brute, tree, auto = (
        partial(_search, make) for make in (knn.BruteForce, knn.KDTree, knn.build_index)
    )
    one, few = ([777], [3]), (np.arange(0, 50_000, 10_000), [0, 1, 2, 3, 4])
    small = 10_000, 128, "f4", 0  # rows, columns, type and queries; with 0, its own rows
    wide, narrow = (50_000, 128, "f4", 1000), (200_000, 3, "f4", 200_000)
    cases = [
        ("1e20, BruteForce", brute, wide, one, 1e20),
        ("1e20, build_index", auto, wide, one, 1e20),
        ("1e20, classifier", _predict, wide, one, 1e20),
        ("1e20, count_radius", _count, wide, one, 1e20),
        ("1e20, pairwise_distances", _matrix, (50_000, 128, "f4", 200), one, 1e20),
        ("fill value", brute, wide, one, _FILL),
        ("fill value in five rows and columns", brute, wide, few, _FILL),
        ("fill value in 1% of the rows", brute, wide, _scattered(50_000), _FILL),
        ("1e6", brute, wide, one, 1e6),
        ("1e6 in five rows and columns", brute, wide, few, 1e6),
        ("1e300 in float64", brute, (50_000, 128, "f8", 1000), one, 1e300),
        ("fill value, query(None)", brute, small, one, _FILL),
        ("fill value in 1%, query(None)", brute, small, _scattered(10_000), _FILL),
        ("fill value, 500 rows", brute, (500, 4, "f4", 100_000), ([7], [3]), _FILL),
        ("fill value, tree on 3 columns", tree, narrow, ([777], [1]), _FILL),
        ("fill values, tree on 3 columns", tree, narrow, (few[0], [0, 1, 2, 0, 1]), _FILL),
        ("fill value, tree, query(None)", tree, (200_000, 3, "f4", 0), ([777], [1]), _FILL),
        ("1e300, tree on 8 columns", tree, (50_000, 8, "f8", 5000), one, 1e300),
    ]
    for name, job, (n, d, dtype, queries), cells, value in cases:
        X, Q = _normal(n, d, dtype), _normal(queries, d, dtype, 1) if queries else None
        wild = X.copy()
        wild[tuple(cells)] = value
        yield f"time with a wild cell: {name}", _slowdown(job(wild, Q), job(X, Q)), 2


def _load(make: Callable[[np.ndarray], object], X: np.ndarray, folder: str) -> Job:
    knn.save(make(X), path := Path(folder, "saved.knn"))
    return partial(knn.load, path)


def _build(make: Callable[..., object], metric: str, X: np.ndarray, folder: str) -> Job:
    return partial(make, X, metric)


def _classifier(X: np.ndarray, metric: str = "euclidean") -> object:
    return knn.KNeighborsClassifier(metric=metric).fit(X, X[:, 0] > 0)


_WIDE = 400_000, 128, "f4"
_PEAKS = {
    "load a scan": (partial(_load, knn.BruteForce), _WIDE),
    "load a classifier": (partial(_load, _classifier), _WIDE),
    "load a tree on 128 columns": (partial(_load, knn.KDTree), _WIDE),
    "load a tree on 16 columns": (partial(_load, knn.KDTree), (3_000_000, 16, "f4")),
    "load a tree on 3 columns of float64": (partial(_load, knn.KDTree), (8_000_000, 3, "f8")),
    "cosine, BruteForce": (partial(_build, knn.BruteForce, "cosine"), _WIDE),
    "cosine, build_index": (partial(_build, knn.build_index, "cosine"), _WIDE),
    "cosine, classifier": (partial(_build, _classifier, "cosine"), _WIDE),
    "mahalanobis, BruteForce": (partial(_build, knn.BruteForce, "mahalanobis"), _WIDE),
    "gower, BruteForce": (partial(_build, knn.BruteForce, "gower"), _WIDE),
}


def _peak(name: str) -> float:
    prepare, (n, d, dtype) = _PEAKS[name]
    with tempfile.TemporaryDirectory() as folder:
        prepare(_normal(2000, d, dtype), folder)()  # Imports are no part of the peak.
        X = _normal(n, d, dtype)
        return peak_of(prepare(X, folder)) * 2**20 / X.nbytes


def peaks() -> Iterator[Figure]:
    for name in _PEAKS:
        peak = subprocess.check_output([sys.executable, "-m", __spec__.name, "--peak", name])
        yield f"peak memory: {name}", float(peak), 1.5


def main(names: list[str]) -> None:
    for group in (wild_cells, peaks):
        for what, figure, target in group() if group.__name__ in names or not names else ():
            verdict = "" if figure <= target else "  MISSED"
            print(f"{what:<62}{figure:6.2f}×, at most {target}×{verdict}", flush=True)


if __name__ == "__main__":
    print(_peak(sys.argv[2])) if sys.argv[1:2] == ["--peak"] else main(sys.argv[1:])
