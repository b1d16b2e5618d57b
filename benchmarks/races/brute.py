"""Brute force: its contestants and cases."""

from types import ModuleType

from benchmarks import environment, reference
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import Source, embeddings, fashion, gauss, lognormal, student, usps
from benchmarks.races.programs import agreeing
from benchmarks.races.search import indices_at, problem, query_ours, read_ours


def _ours(knn: ModuleType, problem: Problem) -> Query:
    return query_ours(knn.BruteForce(problem.X, metric=problem.options["metric"]), problem)


def faiss_flat(faiss: ModuleType, problem: Problem, blas: bool = True, block: int = 1024) -> Query:
    faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1
    faiss.cvar.distance_compute_blas_database_bs = block
    metric = {
        "euclidean": faiss.METRIC_L2,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
    }[problem.options["metric"]]
    return lambda: faiss.knn(problem.Q, problem.X, problem.options["k"], metric)


def _our_singles(knn: ModuleType, problem: Problem) -> Query:
    index = knn.BruteForce(problem.X)
    return lambda: [index.query(row, 10)[1][0] for row in problem.rows]


def _faiss_singles(faiss: ModuleType, problem: Problem) -> Query:
    faiss.cvar.distance_compute_blas_threshold = 2**31 - 1  # BLAS is slower for one query.
    index = faiss.IndexFlatL2(problem.X.shape[1])
    index.add(problem.X)
    return lambda: [index.search(row, 10)[1][0] for row in problem.rows]


def _singles(name: str, source: Source, n: int, d: int) -> Case:
    programs = {OURS: ("knn", _our_singles), "faiss": ("faiss", _faiss_singles)}
    generate = problem(source, n, 32, d, "f32")
    return agreeing(f"brute/one-query-{name}-{d}d-f32", generate, programs, per_call=True)


def _scikit(neighbors: ModuleType, problem: Problem) -> Query:
    model = neighbors.NearestNeighbors(
        algorithm="brute", metric=problem.options["metric"], n_jobs=problem.threads
    ).fit(problem.X)
    return lambda: model.kneighbors(problem.Q, problem.options["k"])


def contestants(metric: str, precision: str) -> list[Contestant]:
    settings = [{}, {"block": 8192}, {"blas": False}] if metric == "euclidean" else [{}]
    faiss = Contestant("faiss", "faiss", faiss_flat, indices_at(1), settings)
    return [
        Contestant(OURS, "knn", _ours, read_ours, lazy=True),
        *([faiss] if precision == "f32" else []),
        Contestant("intelex", "sklearnex.neighbors", _scikit, indices_at(1)),
        Contestant("sklearn", "sklearn.neighbors", _scikit, indices_at(1)),
    ]


def _case(
    name: str,
    source: Source,
    n: int,
    m: int,
    d: int,
    precision: str,
    target: float,
    k: int = 10,
    metric: str = "euclidean",
) -> Case:
    return Case(
        f"brute/{name}-{d}d-{precision}",
        problem(source, n, m, d, precision, k=k, metric=metric),
        contestants(metric, precision),
        reference.nearest,
        {"total": 1 if environment.held_to_avx2() else target},
    )


_SIZES = [(50_000, 4_000, 16), (50_000, 2_000, 128), (20_000, 1_000, 784)]  # n, m, d

CASES = [
    *(
        _case("gauss", gauss, n, m, d, precision, 3 if d <= 128 else 2)
        for precision in ("f32", "f64")
        for n, m, d in _SIZES
    ),
    _case("usps", usps, 7_291, 2_007, 256, "f32", 2),
    _case("usps", usps, 7_291, 2_007, 256, "f64", 2),
    _case("fashion", fashion, 60_000, 1_000, 784, "f32", 2),
    _case("embeddings", embeddings, 50_000, 1_000, 384, "f32", 2),
    _case("embeddings", embeddings, 20_000, 1_000, 1024, "f32", 2),
    _case("embeddings", embeddings, 5_000, 1_000, 4096, "f32", 2),
    _case("lognormal", lognormal, 50_000, 2_000, 64, "f32", 2),
    _case("student", student, 50_000, 2_000, 64, "f32", 2),
    _case("gauss-k300", gauss, 50_000, 1_000, 64, "f32", 2, k=300),
    *(_case("manhattan", gauss, *size, "f32", 3, metric="manhattan") for size in _SIZES),
    _case("manhattan", gauss, 50_000, 1_000, 64, "f64", 3, metric="manhattan"),
    _case("chebyshev", gauss, 50_000, 2_000, 16, "f32", 3, metric="chebyshev"),
    _case("chebyshev", gauss, 50_000, 500, 128, "f32", 3, metric="chebyshev"),
    _singles("500", gauss, 500, 32),
    _singles("5k", gauss, 5_000, 64),
    _singles("100k", embeddings, 100_000, 384),
]
