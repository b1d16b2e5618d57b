"""Each library's k-d tree, for a batch, one point at a time, and within a radius."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import OURS, Contestant, Problem, Query
from benchmarks.races.search import indices_at, query_ours, read_ours
from benchmarks.reference import Neighbours


def _ours(knn: ModuleType, problem: Problem) -> Query:
    tree = knn.KDTree(problem.X, n_jobs=problem.threads)
    match problem.options:
        case {"r": r}:
            return lambda: tree.query_radius(problem.Q, r, n_jobs=problem.threads)
        case {"k": k, "single": True}:
            return lambda: [tree.query(point, k) for point in problem.points]
        case {"k": k, "own": True}:
            # The peers' k counts the point itself.
            return lambda: tree.query(None, k - 1, n_jobs=problem.threads)
    return query_ours(tree, problem)


def _pykdtree(kdtree: ModuleType, problem: Problem, **setting: Any) -> Query:
    tree, k = kdtree.KDTree(problem.X, **setting), problem.options["k"]
    if problem.options.get("single"):
        return lambda: [tree.query(row, k, sqr_dists=True) for row in problem.rows]
    return lambda: tree.query(problem.Q, k, sqr_dists=True)


def _flannrust(flannrust: ModuleType, problem: Problem, **setting: Any) -> Query:
    tree = flannrust.KDTree(problem.X, threads=problem.threads, **setting)
    match problem.options:
        case {"r": r}:
            return lambda: tree.query_radius(problem.Q, r * r, workers=problem.threads)
        case {"k": k, "single": True}:
            return lambda: [tree.query(point, k) for point in problem.points]
    return lambda: tree.query(problem.Q, problem.options["k"], workers=problem.threads)


def _napf(napf: ModuleType, problem: Problem, **setting: Any) -> Query:
    tree = napf.KDT(problem.X, nthread=problem.threads, **setting)
    match problem.options:
        case {"r": r}:
            return lambda: tree.radius_search(problem.Q, r * r, return_sorted=True)
        case {"k": k, "single": True}:
            return lambda: [tree.knn_search(row, k, 1) for row in problem.rows]
    return lambda: tree.knn_search(problem.Q, problem.options["k"])


def _scipy(spatial: ModuleType, problem: Problem, **setting: Any) -> Query:
    tree = spatial.cKDTree(problem.X, balanced_tree=False, **setting)
    match problem.options:
        case {"r": r}:
            # Its fastest form, which neither sorts nor gives distances.
            return lambda: tree.query_ball_point(
                problem.Q, r, workers=problem.threads, return_sorted=False
            )
        case {"k": k, "single": True}:
            return lambda: [tree.query(point, k) for point in problem.points]
    return lambda: tree.query(problem.Q, problem.options["k"], workers=problem.threads)


def _read_own(result: tuple[np.ndarray, np.ndarray], row: int) -> Neighbours:
    """Puts the point itself back, so that a second copy of it fails the check."""
    indices, distances = read_ours(result, row)
    return np.append(row, indices), np.append(0, distances)


def _read_radius(result: tuple[np.ndarray, ...], row: int) -> Neighbours:
    distances, indices, offsets = result
    found = slice(offsets[row], offsets[row + 1])
    return indices[found], distances[found]


_OURS = Contestant(OURS, "knn", _ours, read_ours)
_PYKDTREE = Contestant(
    "pykdtree", "pykdtree.kdtree", _pykdtree, indices_at(1), [{"leafsize": n} for n in (16, 32, 64)]
)
_FLANNRUST = Contestant(
    "flannrust",
    "flannrust",
    _flannrust,
    indices_at(1),
    [
        {"leaf_size": 10},
        {"leaf_size": 32},
        {"leaf_size": 20, "metric": "l2_simple"},
        {"leaf_size": 64, "metric": "l2_simple"},
    ],
)
_NAPF = Contestant("napf", "napf", _napf, indices_at(1), [{"leaf_size": n} for n in (10, 32)])
_SCIPY = Contestant(
    "scipy",
    "scipy.spatial",
    _scipy,
    indices_at(1),
    [{"leafsize": 16}, {"leafsize": 32, "compact_nodes": False}],
)
_PEERS = [_FLANNRUST, _PYKDTREE, _NAPF, _SCIPY]  # The likely winners first: they set the pace.

NEAREST = [_OURS, *_PEERS]
OWN = [replace(_OURS, read=_read_own), *_PEERS]
SINGLE = [
    replace(_OURS, read=lambda results, row: results[row][::-1]),
    *(
        replace(peer, read=lambda results, row: (np.ravel(results[row][1]), None))
        for peer in _PEERS
    ),
]
RADIUS = [
    replace(_OURS, read=_read_radius),
    replace(_FLANNRUST, read=indices_at(0)),
    replace(_NAPF, read=indices_at(0)),
    replace(_SCIPY, read=lambda lists, row: (np.array(lists[row], np.int64), None)),
]
