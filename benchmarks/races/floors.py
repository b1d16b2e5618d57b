"""Contestants that compute nothing, and only move the bytes that an answer must move."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import ModuleType

import numpy as np

from benchmarks.case import FLOOR, Contestant, Problem, Query

_pool = cache(partial(ThreadPoolExecutor, os.cpu_count()))


def _in_parts(move: Callable[[slice], None], count: int, threads: int) -> None:
    own, *others = (slice(count * i // threads, count * (i + 1) // threads) for i in range(threads))
    helpers = [_pool().submit(move, part) for part in others]
    move(own)
    for helper in helpers:
        helper.result()


def _write(problem: Problem, threads: int) -> np.ndarray:
    matrix = np.empty((len(problem.Q), problem.X[:, 0].nbytes), np.uint8)
    _in_parts(lambda rows: matrix[rows].fill(1), len(matrix), threads)
    return matrix


def _copy(problem: Problem, threads: int) -> np.ndarray:
    copy = np.empty_like(problem.X)
    _in_parts(lambda rows: np.copyto(copy[rows], problem.X[rows]), len(copy), threads)
    return copy


def _read(problem: Problem, threads: int) -> np.ndarray:
    _in_parts(lambda rows: problem.X[rows].max(), len(problem.X), threads)
    return problem.X


def _copy_and_list(problem: Problem, threads: int) -> list[np.ndarray]:
    """An index's own rows, and a distance and a row number for each neighbour."""
    options = problem.options
    each = options["found"] if "r" in options else options["k"] - options.get("own", False)
    count = round(each * len(problem.Q))
    distances, indices = np.empty(count, problem.X.dtype), np.empty(count, np.int64)

    def fill(some: slice) -> None:
        distances[some], indices[some] = 1, 1

    _in_parts(fill, count, threads)
    return [_copy(problem, threads), distances, indices]


def _floor(move: Callable[[Problem, int], object]) -> Contestant:
    def build(numpy: ModuleType, problem: Problem, threaded: bool) -> Query:
        return partial(move, problem, problem.threads if threaded else 1)

    settings = [{"threaded": False}, {"threaded": True}]
    return Contestant(FLOOR, "numpy", build, lambda result, row: None, settings)


WRITING_THE_MATRIX, COPYING_THE_ROWS, READING_THE_ROWS = map(_floor, (_write, _copy, _read))
LISTING_THE_NEIGHBOURS = _floor(_copy_and_list)
