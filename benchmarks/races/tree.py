"""The k-d tree's cases."""

import numpy as np

from benchmarks import datasets, reference
from benchmarks.case import Case, Problem
from benchmarks.datasets import Source, duplicates, far, uniform
from benchmarks.options import scaled
from benchmarks.races.floors import LISTING_THE_NEIGHBOURS
from benchmarks.races.search import DTYPES, problem
from benchmarks.races.tree_contestants import NEAREST, OWN, RADIUS, SINGLE

_TWICE = {"total": 2}
_HEADLINE = {"build": 2, "query": 2, "total": 8}
_CLOUD = {"total": 4}
_PILOT = 1 / 16


def _nearest(
    name: str,
    source: Source,
    n: int,
    m: int,
    d: int,
    k: int,
    precision: str,
    targets: dict[str, float] = _TWICE,
) -> Case:
    generate = problem(source, n, m, d, precision, k=k)
    name = f"tree/{name}-{d}d-k{k}-{precision}"
    floor = LISTING_THE_NEIGHBOURS if targets is _HEADLINE else None
    return Case(name, generate, NEAREST, reference.nearest, targets, _PILOT, floor=floor)


def _points(name: str, precision: str, scale: float) -> np.ndarray:
    X = datasets.cloud(name)
    return X[: scaled(len(X), scale)].astype(DTYPES[precision])


def _cloud(name: str, k: int, precision: str) -> Case:
    def generate(rng: np.random.Generator, scale: float) -> Problem:
        X = _points(name, precision, scale)
        return Problem(X, X, options={"k": k + 1, "own": True})

    case_name = f"tree/{name}-own-k{k}-{precision}"
    return Case(case_name, generate, OWN, reference.nearest, _CLOUD, _PILOT)


def _cloud_radius(name: str, r: float, step: int, precision: str) -> Case:
    """Every `step`-th point of the cloud is a query."""

    def generate(rng: np.random.Generator, scale: float) -> Problem:
        from scipy.spatial import cKDTree

        X = _points(name, precision, scale)
        Q = X[::step].copy()
        counts = cKDTree(X, balanced_tree=False).query_ball_point(Q[::16], r, return_length=True)
        return Problem(X, Q, options={"r": r, "found": counts.mean()})

    case_name = f"tree/{name}-radius-{precision}"
    floor = LISTING_THE_NEIGHBOURS
    return Case(case_name, generate, RADIUS, reference.within_radius, _TWICE, _PILOT, floor=floor)


CASES = [
    _nearest("random-1M", uniform, 1_000_000, 500_000, 3, 1, "f32", _HEADLINE),
    _nearest("random-1M", uniform, 1_000_000, 500_000, 3, 10, "f32", _HEADLINE),
    _nearest("random-1M", uniform, 1_000_000, 500_000, 3, 1, "f64", _HEADLINE),
    _nearest("random-1M", uniform, 1_000_000, 500_000, 3, 16, "f64", _HEADLINE),
    _cloud("lidar", 1, "f64"),
    _cloud("lidar", 10, "f64"),
    _cloud("room_scan", 1, "f32"),
    _cloud("room_scan", 10, "f32"),
    _cloud("skin", 10, "f32"),
    _cloud_radius("lidar", 2, 1, "f64"),  # About 24 neighbours.
    _cloud_radius("room_scan", 0.01, 1, "f32"),  # Most have 2, and some thousands.
    _cloud_radius("skin", 1.2, 8, "f32"),  # About 230, most of them copies.
    _nearest("random-10k", uniform, 10_000, 10_000, 2, 1, "f32"),
    _nearest("random-10k", uniform, 10_000, 10_000, 3, 10, "f64"),
    _nearest("random-200k", uniform, 200_000, 100_000, 2, 10, "f64"),
    _nearest("random-200k", uniform, 200_000, 30_000, 5, 10, "f64"),
    _nearest("random-200k", uniform, 200_000, 10_000, 8, 10, "f32"),
    _nearest("random-100k", uniform, 100_000, 4_000, 10, 10, "f64"),
    _nearest("duplicates-200k", duplicates, 200_000, 100_000, 3, 10, "f32"),
    _nearest("far-200k", far, 200_000, 5_000, 3, 10, "f32"),
    _nearest("random-200k", uniform, 200_000, 5_000, 3, 300, "f32"),
    Case(
        "tree/radius-200k-3d-f32",
        problem(uniform, 200_000, 50_000, 3, "f32", r=0.033),  # About 30 neighbours.
        RADIUS,
        reference.within_radius,
        _TWICE,
    ),
    Case(
        "tree/one-query-100k-3d-k1-f64",
        problem(uniform, 100_000, 1_000, 3, "f64", k=1, single=True),
        SINGLE,
        reference.nearest,
        {"query": 1},
        pilot_share=1,
        per_call=True,
    ),
]
