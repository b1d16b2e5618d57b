"""Distance matrices: contestants and cases."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import reference
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import gauss
from benchmarks.races.floors import WRITING_THE_MATRIX
from benchmarks.races.search import problem


def _ours(knn: ModuleType, problem: Problem) -> Query:
    metric = problem.options["metric"]
    return lambda: knn.pairwise_distances(problem.Q, problem.X, metric, problem.threads)


def _faiss(faiss: ModuleType, problem: Problem, threaded: bool) -> Query:
    """Its Euclidean distances are left squared, which is in its favour."""
    names = {"euclidean": "METRIC_L2", "manhattan": "METRIC_L1", "chebyshev": "METRIC_Linf"}
    metric = getattr(faiss, names[problem.options["metric"]])

    def query() -> tuple[np.ndarray, bool]:
        # Its threads sometimes stall for a whole race, and one alone is then faster.
        faiss.omp_set_num_threads(problem.threads if threaded else 1)
        matrix = faiss.pairwise_distances(problem.Q, problem.X, metric)
        faiss.omp_set_num_threads(problem.threads)
        return matrix, metric == faiss.METRIC_L2

    return query


def _numkong(numkong: ModuleType, problem: Problem, packed: bool = False) -> Query:
    Q, X = problem.Q, problem.X
    if not packed:
        return lambda: numkong.cdist(Q, X, "euclidean", out_dtype=X.dtype.name)
    pool = ThreadPoolExecutor(problem.threads)  # It has no threads, but releases the GIL.

    def query() -> Any:
        rows, out = numkong.dots_pack(X), numkong.empty((len(Q), len(X)), dtype="float64")
        bounds = np.linspace(0, len(Q), problem.threads + 1).astype(int).tolist()
        fill = partial(numkong.euclideans_packed, Q, rows, out=out)
        list(pool.map(lambda a, b: fill(start_row=a, end_row=b), bounds, bounds[1:]))
        return out

    return query


def _scipy(distance: ModuleType, problem: Problem) -> Query:
    metric = problem.options["metric"].replace("manhattan", "cityblock")
    return lambda: distance.cdist(problem.Q, problem.X, metric)


def _scikit(metrics: ModuleType, problem: Problem, threaded: bool) -> Query:
    metric, n_jobs = problem.options["metric"], problem.threads if threaded else None
    return lambda: metrics.pairwise_distances(problem.Q, problem.X, metric, n_jobs=n_jobs)


def _read(matrix: Any, row: int) -> np.ndarray:
    return np.array(np.asarray(matrix)[row])


def _read_faiss(result: tuple[np.ndarray, bool], row: int) -> np.ndarray:
    matrix, squared = result
    return np.sqrt(np.maximum(matrix[row], 0)) if squared else _read(matrix, row)


_OURS = Contestant(OURS, "knn", _ours, _read)
_SCIPY = Contestant("scipy", "scipy.spatial.distance", _scipy, _read)


def _case(metric: str, n: int, d: int, precision: str, target: float) -> Case:
    threading = [{"threaded": False}, {"threaded": True}]
    peers = [Contestant("sklearn", "sklearn.metrics", _scikit, _read, threading), _SCIPY]
    if metric == "euclidean":
        peers.insert(0, Contestant("numkong", "numkong", _numkong, _read, [{}, {"packed": True}]))
    if precision == "f32":
        peers.insert(0, Contestant("faiss", "faiss", _faiss, _read_faiss, threading))
    generate = problem(gauss, n, n, d, precision, metric=metric)
    name = f"matrix/{metric}-{n}-{d}d-{precision}"
    floor = WRITING_THE_MATRIX if metric == "euclidean" and d < 32 else None
    return Case(name, generate, [_OURS, *peers], reference.matrix, {"total": target}, floor=floor)


CASES = [
    *(
        _case(metric, n, d, precision, 1 if metric == "euclidean" and d >= 32 else 2)
        for metric, precisions in [
            ("euclidean", ["f32", "f64"]),
            ("manhattan", ["f32"]),
            ("chebyshev", ["f64"]),
        ]
        for precision in precisions
        for n, d in [(1000, 3), (3000, 4), (3000, 64), (1500, 784)]
    ),
    Case(
        "matrix/against-cdist-2000-32d-f64",
        problem(gauss, 2000, 2000, 32, "f64", metric="euclidean"),
        [_OURS, _SCIPY],
        reference.matrix,
        {"total": 5},
    ),
]
