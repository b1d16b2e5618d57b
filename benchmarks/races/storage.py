"""Saving an index or a model, and loading it to answer a few queries.

The peers pickle. Their files are flushed to the disk as ours are, but carry no checksums.
"""

import os
import pickle
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import FLOOR, OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import gauss
from benchmarks.races.programs import Call, Program, agreeing, read_row
from benchmarks.races.search import problem

_folder = cache(tempfile.TemporaryDirectory)


def _dump(thing: Any, path: str) -> None:
    with open(path, "wb") as file:
        pickle.dump(thing, file, protocol=5)
        file.flush()
        os.fsync(file.fileno())


def _unpickle(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)


def _round_trip(make: Call, ask: Callable[[Any, np.ndarray], np.ndarray]) -> Program:
    """Saving counts as the build, and loading as the query."""
    made: dict[tuple[str, int], Any] = {}

    def program(module: ModuleType, problem: Problem) -> Query:
        if (key := (module.__name__, len(problem.X))) not in made:
            made[key] = make(module, problem)
        save, load = (module.save, module.load) if module.__name__ == "knn" else (_dump, _unpickle)
        path = os.path.join(_folder().name, "saved")
        save(made[key], path)
        return lambda: ask(load(path), problem.Q)

    return program


def _case(name: str, n: int, d: int, program: Program, **modules: str) -> Case:
    programs = {who: (module, program) for who, module in {OURS: "knn", **modules}.items()}
    case = agreeing(f"saved/{name}-{d}d-f64", problem(gauss, n, 8, d, "f64"), programs)
    return replace(case, floor=Contestant(FLOOR, "numpy", _ROWS_ALONE, read_row))


_ROWS_ALONE = _round_trip(lambda numpy, p: p.X, lambda X, Q: Q)
_TREE = _round_trip(lambda library, p: library.KDTree(p.X), lambda tree, Q: tree.query(Q, 3)[0])
_MODEL = _round_trip(
    lambda library, p: library.KNeighborsClassifier().fit(p.X, p.X[:, 0] > 0),
    lambda model, Q: model.predict(Q),
)

CASES = [
    _case("tree-1M", 1_000_000, 3, _TREE, scipy="scipy.spatial", sklearn="sklearn.neighbors"),
    _case("classifier-500", 500, 8, _MODEL, sklearn="sklearn.neighbors"),
    _case("classifier-50k", 50_000, 100, _MODEL, sklearn="sklearn.neighbors"),
]
