"""Search under the other metrics. Peers also get the rows mapped by hand, as an expert would."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import reference
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import Source, correlated, embeddings, gauss, places
from benchmarks.races import brute, tree_contestants
from benchmarks.races.search import indices_at, problem, query_ours, read_ours


def _ours(knn: ModuleType, problem: Problem) -> Query:
    metric, params = problem.options["metric"], problem.options.get("params", {})
    return query_ours(knn.build_index(problem.X, metric, **params), problem)


def _scikit(neighbors: ModuleType, problem: Problem, algorithm: str) -> Query:
    metric, params = problem.options["metric"], problem.options.get("params", {})
    if metric == "mahalanobis":
        params = {"metric_params": {"VI": np.linalg.inv(np.cov(problem.X.T))}}
    model = neighbors.NearestNeighbors(
        algorithm=algorithm, metric=metric, n_jobs=problem.threads, **params
    ).fit(problem.X)
    return lambda: model.kneighbors(problem.Q, problem.options["k"])


def _scipy(spatial: ModuleType, problem: Problem) -> Query:
    tree, options = spatial.cKDTree(problem.X, balanced_tree=False), problem.options
    return lambda: tree.query(problem.Q, options["k"], workers=problem.threads, **options["params"])


def _faiss_lp(faiss: ModuleType, problem: Problem) -> Query:
    k, p = problem.options["k"], problem.options["params"]["p"]
    return lambda: faiss.knn(problem.Q, problem.X, k, faiss.METRIC_Lp, p)


def _to_euclidean(problem: Problem) -> Problem:
    match problem.options["metric"]:
        case "mahalanobis":
            root = np.linalg.cholesky(np.linalg.inv(np.cov(problem.X.T))).astype(problem.X.dtype)
            X, Q = problem.X @ root, problem.Q @ root
        case "cosine":
            X, Q = (
                A / np.sqrt(np.einsum("ij,ij->i", A, A))[:, None] for A in (problem.X, problem.Q)
            )
        case _:
            X, Q = map(_on_sphere, (problem.X, problem.Q))
    return replace(problem, X=X, Q=Q, options={**problem.options, "metric": "euclidean"})


def _on_sphere(places: np.ndarray) -> np.ndarray:
    (cos_lat, cos_lon), (sin_lat, sin_lon) = np.cos(places.T), np.sin(places.T)
    return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


def _mapped(peers: list[Contestant]) -> list[Contestant]:
    def on_mapped_rows(peer: Contestant) -> Contestant:
        def build(module: ModuleType, problem: Problem, **setting: Any) -> Query:
            return peer.build(module, _to_euclidean(problem), **setting)

        return replace(peer, name=f"{peer.name}+map", build=build)

    return [on_mapped_rows(peer) for peer in peers if peer.name != OURS]


def _native(*algorithms: str) -> Contestant:
    settings = [{"algorithm": algorithm} for algorithm in algorithms]
    return Contestant("sklearn", "sklearn.neighbors", _scikit, indices_at(1), settings)


def _case(
    metric: str, source: Source, n: int, m: int, d: int, precision: str, peers: list[Contestant]
) -> Case:
    options = {"params": {"p": 3}} if metric == "minkowski" else {"tolerance": 1e-4}
    return Case(
        f"metric/{metric}-{d}d-{precision}",
        problem(source, n, m, d, precision, k=10, metric=metric, **options),
        [Contestant(OURS, "knn", _ours, read_ours, lazy=True), *peers],
        reference.nearest,
        {"total": 3},
        pilot_share=1 / 8,
    )


_TREES = _mapped(tree_contestants.NEAREST[:3])
_SCANS = _mapped(brute.contestants("euclidean", "f32")[:3])
_SCIPY = Contestant("scipy", "scipy.spatial", _scipy, indices_at(1))
_FAISS = Contestant("faiss", "faiss", _faiss_lp, indices_at(1))

CASES = [
    _case("mahalanobis", correlated, 100_000, 30_000, 4, "f64", [*_TREES, _native("ball_tree")]),
    _case("mahalanobis", correlated, 50_000, 2_000, 32, "f32", _SCANS),
    _case("cosine", embeddings, 50_000, 2_000, 384, "f32", [*_SCANS, _native("brute")]),
    _case("haversine", places, 200_000, 100_000, 2, "f64", [*_TREES, _native("ball_tree")]),
    _case("minkowski", gauss, 100_000, 30_000, 3, "f64", [_SCIPY, _native("kd_tree")]),
    _case("minkowski", gauss, 10_000, 200, 32, "f32", [_FAISS, _native("brute")]),
]
