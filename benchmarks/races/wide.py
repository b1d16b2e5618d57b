"""Wide data, real and awkward, against approximate search and faiss's exact indexes."""

from dataclasses import replace
from types import ModuleType

import numpy as np

from benchmarks import reference
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import (
    Source,
    clusters,
    embeddings,
    fashion,
    fashion50,
    gauss,
    huge_columns,
    minilm,
    shifted50,
)
from benchmarks.races import brute
from benchmarks.races.floors import COPYING_THE_ROWS
from benchmarks.races.search import CHOSEN_INDEX, indices_at, problem, read_ours

_ROUNDS = 2  # For the cases that take longest.


def _our_graph(knn: ModuleType, problem: Problem) -> Query:
    index = knn.build_index(problem.X, n_jobs=problem.threads)
    return lambda: index.query(None, problem.options["k"], n_jobs=problem.threads)


def _descent(pynndescent: ModuleType, problem: Problem) -> Query:
    X, k, threads = problem.X, problem.options["k"] + 1, problem.threads
    return lambda: pynndescent.NNDescent(X, n_neighbors=k, n_jobs=threads).neighbor_graph[0]


def _inverted_file(faiss: ModuleType, problem: Problem) -> Query:
    X, d = problem.X, problem.X.shape[1]

    def graph() -> np.ndarray:
        index = faiss.IndexIVFFlat(faiss.IndexFlatL2(d), d, 256)
        index.cp.min_points_per_centroid = 1  # Or it warns of the few rows that warm it up.
        index.train(X)
        index.add(X)
        index.nprobe = 4
        return index.search(X, problem.options["k"] + 1)[1]

    return graph


def _flat_graph(faiss: ModuleType, problem: Problem, batch: int, block: int) -> Query:
    options = {"k": problem.options["k"] + 1, "metric": "euclidean"}
    return _in_batches(faiss, replace(problem, Q=problem.X, options=options), batch, block)


def _others(graph: np.ndarray, row: int) -> reference.Neighbours:
    """Peers list a row among its own neighbours, so they are asked for one more."""
    found = graph[row]
    return found[(found != row) & (found >= 0)][: len(found) - 1], None


_OUR_GRAPH = Contestant(OURS, "knn", _our_graph, read_ours, lazy=True)
_DESCENT = Contestant("pynndescent", "pynndescent", _descent, _others, compiles=True)
_INVERTED_FILE = Contestant("faiss-ivf", "faiss", _inverted_file, _others)
_BATCHES = [{"batch": 1_000, "block": 1024}, {"batch": 2_000, "block": 8192}]
_FLAT_GRAPH = Contestant("faiss", "faiss", _flat_graph, _others, _BATCHES)


def _graph(name: str, source: Source, n: int, d: int, *peers: Contestant) -> Case:
    draw = problem(source, n, 1, d, "f32", k=15, checked=100)

    def generate(rng: np.random.Generator, scale: float) -> Problem:
        drawn = draw(rng, scale)
        return replace(drawn, Q=drawn.X)

    return Case(
        f"wide/graph-{name}-{d}d-f32",
        generate,
        [_OUR_GRAPH, *peers],
        reference.own_nearest,
        {"total": 2},
        pilot_share=0,
        rounds=_ROUNDS,
    )


def _our_singles(knn: ModuleType, problem: Problem) -> Query:
    index, k = knn.BruteForce(problem.X), problem.options["k"]
    return lambda: [index.query(row, k, n_jobs=problem.threads) for row in problem.rows]


def _panorama(faiss: ModuleType, problem: Problem, levels: int, batch: int) -> Query:
    rows = problem.X - problem.X.mean(axis=0)
    axes = np.ascontiguousarray(np.linalg.eigh(rows.T @ rows)[1][:, ::-1])
    origin, k = problem.X.mean(axis=0) @ axes, problem.options["k"]
    index = faiss.IndexFlatL2Panorama(len(axes), levels, batch)
    index.add(rows @ axes)
    return lambda: [index.search(row @ axes - origin, k) for row in problem.rows]


_SINGLES = Case(
    "wide/one-query-fashion-784d-f32",
    problem(fashion, 60_000, 1_000, 784, "f32", k=10),
    [
        Contestant(OURS, "knn", _our_singles, lambda calls, i: read_ours(calls[i], 0), lazy=True),
        Contestant(
            "panorama",
            "faiss",
            _panorama,
            lambda calls, i: indices_at(1)(calls[i], 0),
            [{"levels": levels, "batch": batch} for levels in (14, 28) for batch in (256, 1024)],
        ),
    ],
    reference.nearest,
    {"query": 2},
    pilot_share=0,
    per_call=True,
    rounds=_ROUNDS,
)


def _in_batches(faiss: ModuleType, problem: Problem, batch: int, block: int) -> Query:
    """faiss is faster on 10,000 queries if it gets a part of them at a time."""
    parts = np.split(problem.Q, range(batch, len(problem.Q), batch))
    searches = [brute.faiss_flat(faiss, replace(problem, Q=Q), block=block) for Q in parts]
    return lambda: np.vstack([search()[1] for search in searches])


_FLAT = Contestant(
    "faiss",
    "faiss",
    _in_batches,
    lambda indices, row: (indices[row], None),
    _BATCHES,
)


def _flat(name: str, source: Source, n: int, m: int, d: int, target: float = 2) -> Case:
    return Case(
        f"wide/{name}-{d}d-f32",
        problem(source, n, m, d, "f32", k=10, metric="euclidean"),
        [CHOSEN_INDEX, _FLAT],
        reference.nearest,
        {"total": target},
        pilot_share=min(1, 500 / m),
        floor=COPYING_THE_ROWS if m <= 200 else None,
    )


CASES = [
    _graph("fashion", fashion, 60_000, 784, _DESCENT),
    _graph("fashion", fashion50, 60_000, 50, _DESCENT, _INVERTED_FILE),
    _graph("shifted", shifted50, 240_000, 50, _DESCENT),
    _graph("minilm", minilm, 50_000, 384, _DESCENT),
    _graph("gauss", gauss, 20_000, 384, _FLAT_GRAPH),
    _SINGLES,
    _flat("fashion", fashion, 60_000, 10_000, 784, target=15),
    _flat("minilm", minilm, 50_000, 10_000, 384, target=10),
    _flat("clusters-200-queries", clusters, 200_000, 200, 384),
    _flat("clusters", clusters, 200_000, 2_000, 384),
    _flat("huge-columns", huge_columns, 50_000, 2_000, 64),
    _flat("huge-columns", huge_columns, 50_000, 2_000, 384),
    _flat("gauss", gauss, 3_000, 600, 10_000),
    _flat("embeddings", embeddings, 3_000, 600, 10_000),
]
