"""The classifier: its contestants and cases."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import datasets, reference
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.options import scaled


def _predict_each_row(library: ModuleType, problem: Problem, **setting: Any) -> Query:
    model = library.KNeighborsClassifier(problem.options["k"], **setting).fit(problem.X, problem.y)
    return lambda: [model.predict(row) for row in problem.rows]


def _read(results: list[np.ndarray], row: int) -> int:
    return int(results[row][0])


_CONTESTANTS = [
    Contestant(OURS, "knn", _predict_each_row, _read),
    Contestant(
        "sklearn",
        "sklearn.neighbors",
        _predict_each_row,
        _read,
        [{"algorithm": "kd_tree"}, {"algorithm": "brute"}],
    ),
]


def _one_row(name: str, n: int, d: int) -> Case:
    def generate(rng: np.random.Generator, scale: float) -> Problem:
        X, Q = datasets.gauss(rng, scaled(n, scale), 64, d)
        return Problem(X, Q, y=X[:, :3].argmax(axis=1), options={"k": 5})

    name = f"predict/one-row-{name}-{d}d-f64"
    targets = {"query": 20}
    return Case(name, generate, _CONTESTANTS, reference.majority, targets, 1, per_call=True)


CASES = [_one_row("10k", 10_000, 4), _one_row("2k", 2_000, 16)]
