"""Shapes that find slow paths, through `build_index`, against every peer that could win."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks import reference
from benchmarks.case import Case, Problem
from benchmarks.datasets import gauss, uniform
from benchmarks.races import brute, tree_contestants
from benchmarks.races.floors import COPYING_THE_ROWS
from benchmarks.races.search import CHOSEN_INDEX, problem


def _case(
    name: str,
    n: int,
    m: int,
    d: int,
    k: int,
    precision: str,
    store: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Case:
    draw = problem(uniform if d <= 8 else gauss, n, m, d, precision, k=k, metric="euclidean")

    def generate(rng: np.random.Generator, scale: float) -> Problem:
        drawn = draw(rng, scale)
        return replace(drawn, X=store(drawn.X), Q=store(drawn.Q))

    peers = (
        tree_contestants.NEAREST[1:] if d <= 8 else brute.contestants("euclidean", precision)[1:]
    )
    contestants = [replace(CHOSEN_INDEX, lazy=d > 8), *peers]
    share = 1 if m < 100 else 1 / 8
    return Case(
        f"shape/{name}-{d}d-{precision}",
        generate,
        contestants,
        reference.nearest,
        {"total": 2},
        share,
        floor=COPYING_THE_ROWS if d > 8 and m < 100 else None,
    )


def _sorted(rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(rows[:, 0])]


def _bytes(rows: np.ndarray) -> np.ndarray:
    return np.clip(128 + 40 * rows, 0, 255).astype(np.uint8)


CASES = [
    _case("100-rows", 100, 100, 3, 5, "f64"),
    _case("100-rows", 100, 100, 30, 5, "f32"),
    _case("1000-rows", 1_000, 300, 2, 1, "f32"),
    _case("1000-rows", 1_000, 300, 64, 10, "f32"),
    _case("10M-rows", 10_000_000, 100_000, 3, 4, "f32"),
    _case("1M-queries", 1_000, 1_000_000, 2, 3, "f64"),
    _case("1M-queries", 256, 1_000_000, 16, 1, "f32"),
    _case("10-queries", 300_000, 10, 3, 5, "f64"),
    _case("10-queries", 100_000, 10, 96, 5, "f32"),
    _case("line", 300_000, 100_000, 1, 7, "f64"),
    _case("wide", 3_000, 600, 4096, 5, "f32"),
    _case("k10000", 60_000, 64, 4, 10_000, "f64"),
    _case("k5000", 30_000, 128, 48, 5_000, "f32"),
    _case("sorted", 300_000, 100_000, 3, 6, "f64", _sorted),
    _case("fortran", 30_000, 1_500, 40, 6, "f32", np.asfortranarray),
    _case("uint8", 30_000, 1_500, 100, 6, "f32", _bytes),
]
