"""The same lines of a user's program, on knn and on scikit-learn. Its answers are the reference."""

import importlib
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import OURS, Case, Problem, Query
from benchmarks.options import scaled
from benchmarks.races.programs import Generate, Program, agreeing

_NEIGHBORS, _SCALERS = "sklearn.neighbors", "sklearn.preprocessing"


def _data(
    n: int, m: int, d: int, classes: int = 2, text: bool = False, framed: bool = False
) -> Generate:
    def generate(rng: np.random.Generator, scale: float) -> Problem:
        X, Q = (rng.standard_normal((scaled(count, scale), d)) for count in (n, m))
        y = np.argsort(np.argsort(X[:, 0] + X[:, 1] / 2)) * classes // len(X)
        if framed:
            import pandas as pd

            X, Q = (pd.DataFrame(rows).add_prefix("column ") for rows in (X, Q))
        return Problem(X, Q, np.char.add("class ", y.astype(str)).astype(object) if text else y)

    return generate


def _classifier(library: ModuleType, problem: Problem, k: int | str = 5, **params: Any) -> Any:
    if library.__name__ == "knn":  # With scikit-learn's rules, so that the answers compare.
        return library.KNeighborsClassifier(k, tie_break="first", scale=None, **params)
    threads = problem.threads if len(problem.Q) > 500 else None  # Its threads cost milliseconds.
    return library.KNeighborsClassifier(
        len(problem.X) if k == "all" else k, n_jobs=threads, **params
    )


def _predict(library: ModuleType, problem: Problem, **params: Any) -> Query:
    model = _classifier(library, problem, **params).fit(problem.X, problem.y)
    return lambda: model.predict(problem.Q)


def _all_vote(library: ModuleType, problem: Problem) -> Query:
    return _predict(library, problem, k="all", weights="distance")


def _each_row(library: ModuleType, problem: Problem) -> Query:
    model = _classifier(library, problem).fit(problem.X, problem.y)
    return lambda: [model.predict(row) for row in problem.rows]


def _probabilities(library: ModuleType, problem: Problem) -> Query:
    model = _classifier(library, problem, weights="distance").fit(problem.X, problem.y)
    return lambda: model.predict_proba(problem.Q)


def _regress(library: ModuleType, problem: Problem) -> Query:
    model = library.KNeighborsRegressor(n_jobs=problem.threads).fit(problem.X, problem.X[:, 0])
    return lambda: model.predict(problem.Q)


def _graph(library: ModuleType, problem: Problem) -> Query:
    model = library.NearestNeighbors(n_neighbors=15, n_jobs=problem.threads).fit(problem.X)
    return lambda: model.kneighbors_graph(mode="distance").data


def _radius(library: ModuleType, problem: Problem) -> Query:
    model = library.NearestNeighbors(radius=0.2, n_jobs=problem.threads).fit(problem.X)
    return lambda: [*map(len, model.radius_neighbors(problem.Q)[1])]


def _scaler(name: str) -> Program:
    return lambda library, problem: lambda: getattr(library, name)().fit_transform(problem.X)


def _scale_each_row(library: ModuleType, problem: Problem) -> Query:
    scaler = library.StandardScaler().fit(problem.X)
    return lambda: [scaler.transform(row) for row in problem.rows]


def _unscale(library: ModuleType, problem: Problem) -> Query:
    scaler = library.StandardScaler().fit(problem.X)
    return lambda: scaler.inverse_transform(problem.Q)


def _grid(library: ModuleType, problem: Problem) -> Query:
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline

    scalers = library if library.__name__ == "knn" else importlib.import_module(_SCALERS)
    steps = [("scale", scalers.StandardScaler()), ("vote", _classifier(library, problem))]
    grid = {"vote__n_neighbors": [1, 5, 15], "vote__weights": ["uniform", "distance"]}
    search = GridSearchCV(Pipeline(steps), grid)
    return lambda: [search.fit(problem.X, problem.y).cv_results_["mean_test_score"]]


def _our_shares(knn: ModuleType, problem: Problem) -> Query:
    model = _classifier(knn, problem).fit(problem.X, problem.y)
    return lambda: model.explain(problem.Q).shares


def _shares_by_hand(library: ModuleType, problem: Problem) -> Query:
    model = _classifier(library, problem).fit(problem.X, problem.y)

    def explain() -> np.ndarray:
        squares = (problem.Q[:, None] - problem.X[model.kneighbors(problem.Q)[1]]) ** 2
        model.predict(problem.Q)
        return squares / squares.sum(axis=2, keepdims=True)

    return explain


def _explain(library: ModuleType, problem: Problem) -> Query:
    return (_our_shares if library.__name__ == "knn" else _shares_by_hand)(library, problem)


def _explain_each_row(library: ModuleType, problem: Problem) -> Query:
    explain = _explain(library, replace(problem, Q=problem.rows[0]))
    return lambda: [explain() for _ in problem.rows]


def _score(library: ModuleType, problem: Problem) -> Query:
    model = _classifier(library, problem).fit(problem.X, problem.y)
    return lambda: np.full(len(problem.Q), model.score(problem.X, problem.y))


def _case(
    name: str, data: Generate, program: Program, target: float = 2, module: str = _NEIGHBORS
) -> Case:
    modules = {OURS: "knn", "sklearn": module}
    if module == _NEIGHBORS:
        modules["intelex"] = "sklearnex.neighbors"
    programs = {who: (path, program) for who, path in modules.items()}
    per_call = program in (_each_row, _explain_each_row, _scale_each_row)
    return agreeing(f"estimator/{name}", data, programs, target, per_call)


CASES = [
    _case("200-rows", _data(200, 200, 8), _predict, 5),
    _case("one-row-frame", _data(2_000, 32, 8, framed=True), _each_row, 5),
    _case("million-row-frame", _data(1_000_000, 20_000, 4, framed=True), _predict),
    _case("1000-text-classes", _data(100_000, 20_000, 3, 1000, text=True), _predict),
    _case("probabilities", _data(20_000, 5_000, 24, 50), _probabilities),
    _case("all-neighbours", _data(4_000, 1_000, 20, 5), _all_vote),
    _case("regressor", _data(50_000, 20_000, 5), _regress),
    _case("kneighbors-graph", _data(50_000, 64, 3), _graph),
    _case("radius-neighbors", _data(50_000, 20_000, 3), _radius),
    _case("score", _data(30_000, 1_000, 6, 10, text=True), _score),
    _case("explain", _data(50_000, 5_000, 20, 3), _explain),
    _case("explain-one-row", _data(300_000, 8, 4, 3), _explain_each_row),
    _case("scale-one-row", _data(1_000, 32, 10), _scale_each_row, module=_SCALERS),
    _case("inverse-transform", _data(50_000, 100_000, 20), _unscale, module=_SCALERS),
    _case("grid-search", _data(5_000, 1, 12, 4), _grid),
    *(
        _case(f"{name}-{n}x{d}", _data(n, 32, d), _scaler(name), module=_SCALERS)
        for name in ("StandardScaler", "MinMaxScaler")
        for n, d in ((150, 4), (500_000, 3), (8_000, 500))
    ),
]
