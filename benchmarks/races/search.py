"""What the races of both indexes share: problems, our contestant, and reading answers."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import OURS, Contestant, Problem, Query
from benchmarks.datasets import Source
from benchmarks.options import scaled
from benchmarks.reference import Neighbours

DTYPES = {"f32": np.float32, "f64": np.float64}


def problem(
    source: Source, n: int, m: int, d: int, precision: str, **options: Any
) -> Callable[[np.random.Generator, float], Problem]:
    def generate(rng: np.random.Generator, scale: float) -> Problem:
        rows = max(scaled(n, scale), options.get("k", 1))
        X, Q = source(rng, rows, scaled(m, scale), d)
        return Problem(X.astype(DTYPES[precision]), Q.astype(DTYPES[precision]), options=options)

    return generate


def query_ours(index: Any, problem: Problem) -> Query:
    return lambda: index.query(problem.Q, problem.options["k"], n_jobs=problem.threads)


def read_ours(result: tuple[np.ndarray, np.ndarray], row: int) -> Neighbours:
    return result[1][row], result[0][row]


def indices_at(position: int) -> Callable[[Any, int], Neighbours]:
    """Peers answer for their rows only, since some give squared distances."""
    return lambda result, row: (np.array(result[position][row], np.int64, ndmin=1), None)


def _chosen_index(knn: ModuleType, problem: Problem) -> Query:
    return query_ours(knn.build_index(problem.X, n_jobs=problem.threads), problem)


CHOSEN_INDEX = Contestant(OURS, "knn", _chosen_index, read_ours, lazy=True)
