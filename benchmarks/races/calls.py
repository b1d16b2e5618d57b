"""The remaining public calls, each against its nearest equivalents. The first is the reference."""

import importlib
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import gauss
from benchmarks.races.search import problem

Call = Callable[[ModuleType, Problem], Any]


def _timed(call: Call, module: ModuleType, problem: Problem) -> Query:
    return partial(call, module, problem)


def _read(result: np.ndarray, row: int) -> np.ndarray:
    return np.array(result[row])


def _case(name: str, n: int, m: int, d: int, ours: Call, **peers: tuple[str, Call]) -> Case:
    def check(problem: Problem) -> Callable[[list[Any]], bool]:
        module, call = next(iter(peers.values()))
        wanted = call(importlib.import_module(module), problem)[problem.checked_rows()]
        return lambda answers: np.allclose(answers, wanted)

    contestants = [
        Contestant(who, module, partial(_timed, call), _read)
        for who, (module, call) in {OURS: ("knn", ours), **peers}.items()
    ]
    return Case(
        f"call/{name}-{d}d-f64", problem(gauss, n, m, d, "f64"), contestants, check, {"total": 2}, 1
    )


def _hamming(library: ModuleType, p: Problem) -> np.ndarray:
    model = library.NearestNeighbors(metric="hamming", algorithm="brute", n_jobs=p.threads)
    return model.fit(np.rint(p.X)).kneighbors(np.rint(p.Q))[0]


def _wide_radius(library: ModuleType, p: Problem) -> np.ndarray:
    model = library.NearestNeighbors(radius=4.5, n_jobs=p.threads).fit(p.X)
    return np.diff(model.radius_neighbors_graph(p.Q).indptr)


def _count(spatial: ModuleType, p: Problem) -> np.ndarray:
    tree = spatial.cKDTree(p.X, balanced_tree=False)
    return tree.query_ball_point(p.Q, 0.25, workers=p.threads, return_length=True)


CASES = [
    *(
        _case(
            "paired",
            n,
            n,
            d,
            lambda knn, p: knn.paired_distances(p.Q, p.X[: len(p.Q)], n_jobs=p.threads),
            sklearn=(
                "sklearn.metrics.pairwise",
                lambda m, p: m.paired_distances(p.Q, p.X[: len(p.Q)]),
            ),
        )
        for n, d in ((500_000, 3), (20_000, 200))
    ),
    _case(
        "condensed",
        3_000,
        64,
        20,
        lambda knn, p: knn.pairwise_distances(p.X, n_jobs=p.threads, condensed=True),
        scipy=("scipy.spatial.distance", lambda m, p: m.pdist(p.X)),
    ),
    _case(
        "cosine-similarity",
        2_500,
        2_000,
        50,
        lambda knn, p: knn.pairwise_similarities(p.Q, p.X, "cosine", "complement", p.threads),
        sklearn=("sklearn.metrics.pairwise", lambda m, p: m.cosine_similarity(p.Q, p.X)),
    ),
    _case("hamming-search", 20_000, 500, 30, _hamming, sklearn=("sklearn.neighbors", _hamming)),
    _case(
        "radius-graph", 30_000, 2_000, 30, _wide_radius, sklearn=("sklearn.neighbors", _wide_radius)
    ),
    _case(
        "count-radius",
        200_000,
        20_000,
        3,
        lambda knn, p: knn.build_index(p.X, n_jobs=p.threads).count_radius(p.Q, 0.25, p.threads),
        scipy=("scipy.spatial", _count),
    ),
]
