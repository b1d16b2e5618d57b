"""The distance functions' other forms, and the searches' other forms."""

import math
from dataclasses import replace
from types import ModuleType

import numpy as np

from benchmarks.case import OURS, Case, Problem, Query
from benchmarks.datasets import Source, gauss, places
from benchmarks.races.floors import READING_THE_ROWS
from benchmarks.races.programs import Call, Program, agreeing, once
from benchmarks.races.search import problem

_PAIRWISE, _DISTANCE = "sklearn.metrics.pairwise", "scipy.spatial.distance"
_NEIGHBORS, _SPATIAL = "sklearn.neighbors", "scipy.spatial"


def _case(
    name: str,
    shape: tuple[int, int, int],
    ours: Call,
    source: Source = gauss,
    target: float = 2,
    **peers: tuple[str, Call],
) -> Case:
    calls = {OURS: ("knn", ours), **peers}
    programs = {who: (module, once(call)) for who, (module, call) in calls.items()}
    generate = problem(source, *shape, "f64")
    return agreeing(f"call/{name}-{shape[2]}d-f64", generate, programs, target)


def _paired(name: str, n: int, d: int, metric: str) -> Case:
    def rows(p: Problem) -> tuple[np.ndarray, np.ndarray]:
        return p.Q, p.X[: len(p.Q)]

    return _case(
        name,
        (n, n, d),
        lambda knn, p: knn.paired_distances(*rows(p), metric, p.threads),
        sklearn=(_PAIRWISE, lambda m, p: m.paired_distances(*rows(p), metric=metric)),
    )


def _matrix(name: str, shape: tuple[int, int, int], metric: str, **params: object) -> Case:
    return _case(
        name,
        shape,
        lambda knn, p: knn.pairwise_distances(p.Q, p.X, metric, **params),
        scipy=(_DISTANCE, lambda m, p: m.cdist(p.Q, p.X, metric, **params)),
    )


def _each_point(name: str, n: int, d: int, ours: Program, **peers: tuple[str, Program]) -> Case:
    programs = {OURS: ("knn", ours), **peers}
    generate = problem(gauss, n, 200, d, "f64")
    return agreeing(f"call/{name}-{d}d-f64", generate, programs, per_call=True)


def _two_points(function: str) -> Program:
    def program(module: ModuleType, p: Problem) -> Query:
        distance, point = getattr(module, function), p.X[0]
        return lambda: [distance(other, point) for other in p.points]

    return program


def _our_ball(knn: ModuleType, p: Problem) -> Query:
    index = knn.build_index(p.X)
    return lambda: [len(index.query_radius(point, 0.2)[1]) for point in p.points]


def _their_ball(spatial: ModuleType, p: Problem) -> Query:
    tree = spatial.cKDTree(p.X, balanced_tree=False)
    return lambda: [len(tree.query_ball_point(point, 0.2)) for point in p.points]


def _hamming(library: ModuleType, p: Problem) -> np.ndarray:
    model = library.NearestNeighbors(metric="hamming", algorithm="brute", n_jobs=p.threads)
    return model.fit(np.rint(p.X)).kneighbors(np.rint(p.Q))[0]


def _wide_radius(library: ModuleType, p: Problem) -> np.ndarray:
    model = library.NearestNeighbors(radius=4.5, n_jobs=p.threads).fit(p.X)
    return np.diff(model.radius_neighbors_graph(p.Q).indptr)


def _precomputed(library: ModuleType, p: Problem) -> np.ndarray:
    model = library.NearestNeighbors(metric="precomputed").fit(p.X[:, : len(p.X)])
    return model.kneighbors(p.Q[:, : len(p.X)])[0]


def _by_function(library: ModuleType, p: Problem) -> np.ndarray:
    model = library.NearestNeighbors(metric=math.dist, algorithm="brute")
    return model.fit(p.X).kneighbors(p.Q)[0]


def _distances(rng: np.random.Generator, n: int, m: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    return rng.random((n, n)), rng.random((m, n))


def _count(spatial: ModuleType, p: Problem) -> np.ndarray:
    tree = spatial.cKDTree(p.X, balanced_tree=False)
    return tree.query_ball_point(p.Q, 0.25, workers=p.threads, return_length=True)


def _our_limited(knn: ModuleType, p: Problem) -> np.ndarray:
    return knn.KDTree(p.X).query(p.Q, 4, max_distance=0.05)[0]


def _scipy_limited(spatial: ModuleType, p: Problem) -> np.ndarray:
    tree = spatial.cKDTree(p.X, balanced_tree=False)
    return tree.query(p.Q, 4, distance_upper_bound=0.05, workers=p.threads)[0]


def _pykdtree_limited(kdtree: ModuleType, p: Problem) -> np.ndarray:
    return kdtree.KDTree(p.X).query(p.Q, 4, distance_upper_bound=0.05)[0]


CASES = [
    _paired("paired", 500_000, 3, "euclidean"),
    _paired("paired", 20_000, 200, "euclidean"),
    _paired("paired-50-rows", 50, 10, "manhattan"),
    _paired("paired-cosine", 30_000, 100, "cosine"),
    _each_point(
        "two-points",
        1,
        8,
        _two_points("paired_distances"),
        scipy=(_DISTANCE, _two_points("euclidean")),
    ),
    _matrix("matrix-10-rows", (10, 10, 3), "euclidean"),
    _matrix("matrix-100-rows", (100, 100, 10), "euclidean"),
    replace(_matrix("matrix-one-row", (200_000, 1, 20), "euclidean"), floor=READING_THE_ROWS),
    _matrix("matrix-three-columns", (3, 200_000, 20), "sqeuclidean"),
    _matrix("matrix-weighted", (1_500, 1_000, 12), "minkowski", p=1.5, w=np.arange(12.0)),
    _matrix("matrix-mahalanobis", (1_000, 500, 12), "mahalanobis", VI=np.eye(12) + 0.5),
    _matrix("matrix-hamming", (2_000, 1_000, 40), "hamming"),
    _case(
        "matrix-haversine",
        (2_000, 1_000, 2),
        lambda knn, p: knn.pairwise_distances(p.Q, p.X, "haversine"),
        places,
        sklearn=(_PAIRWISE, lambda m, p: m.haversine_distances(p.Q, p.X)),
    ),
    _case(
        "matrix-own",
        (2_000, 64, 20),
        lambda knn, p: knn.pairwise_distances(p.X),
        scipy=(_DISTANCE, lambda m, p: m.squareform(m.pdist(p.X))),
        sklearn=(_PAIRWISE, lambda m, p: m.euclidean_distances(p.X)),
    ),
    _case(
        "condensed",
        (3_000, 64, 20),
        lambda knn, p: knn.pairwise_distances(p.X, n_jobs=p.threads, condensed=True),
        scipy=(_DISTANCE, lambda m, p: m.pdist(p.X)),
    ),
    _case(
        "cosine-similarity",
        (2_500, 2_000, 50),
        lambda knn, p: knn.pairwise_similarities(p.Q, p.X, "cosine", "complement", p.threads),
        target=1,  # It is a Euclidean matrix of many columns.
        sklearn=(_PAIRWISE, lambda m, p: m.cosine_similarity(p.Q, p.X)),
    ),
    _case(
        "inverse-similarity",
        (2_500, 2_000, 10),
        lambda knn, p: knn.pairwise_similarities(p.Q, p.X),
        scipy=(_DISTANCE, lambda m, p: 1 / (1 + m.cdist(p.Q, p.X))),
    ),
    _case("hamming-search", (20_000, 500, 30), _hamming, sklearn=(_NEIGHBORS, _hamming)),
    _case("radius-graph", (30_000, 2_000, 30), _wide_radius, sklearn=(_NEIGHBORS, _wide_radius)),
    _case("callable", (1_000, 50, 4), _by_function, sklearn=(_NEIGHBORS, _by_function)),
    _case(
        "precomputed",
        (2_000, 2_000, 2_000),
        _precomputed,
        _distances,
        sklearn=(_NEIGHBORS, _precomputed),
    ),
    _case(
        "count-radius",
        (200_000, 20_000, 3),
        lambda knn, p: knn.build_index(p.X, n_jobs=p.threads).count_radius(p.Q, 0.25, p.threads),
        scipy=(_SPATIAL, _count),
    ),
    _case(
        "max-distance",
        (150_000, 100_000, 3),
        _our_limited,
        scipy=(_SPATIAL, _scipy_limited),
        pykdtree=("pykdtree.kdtree", _pykdtree_limited),
    ),
    _each_point("one-radius-query", 50_000, 3, _our_ball, scipy=(_SPATIAL, _their_ball)),
]
