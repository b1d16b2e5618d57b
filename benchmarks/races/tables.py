"""Data frames with mixed columns: contestants and cases."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.options import scaled
from benchmarks.races.programs import Call, Generate, Program, read_row


def _classifier(knn: ModuleType, problem: Problem) -> Any:
    return knn.KNeighborsClassifier(n_jobs=problem.threads).fit(problem.X, problem.y)


def _one_hot(neighbors: ModuleType, problem: Problem) -> Any:
    import narwhals
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    schema = narwhals.from_native(problem.X).schema
    encoder = make_column_transformer(
        (StandardScaler(), [name for name, dtype in schema.items() if dtype.is_numeric()]),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    threads = problem.threads if len(problem.Q) > 500 else None  # Its threads cost milliseconds.
    model = make_pipeline(encoder, neighbors.KNeighborsClassifier(n_jobs=threads))
    return model.fit(problem.X, problem.y)


def _adult(rng: np.random.Generator, scale: float) -> Problem:
    X = datasets.table("adult")
    y, split = X.pop("income").to_numpy(), 32_561
    train, test = (
        slice(min(scaled(split, scale), split)),
        slice(split, split + scaled(16_281, scale)),
    )
    return Problem(X[train], X[test], y[train], {"truth": y[test]})


def _mostly_right(problem: Problem) -> Callable[[list[str]], bool]:
    """The contestants' distances differ, so they are held only to a sane accuracy."""
    truth = problem.options["truth"][problem.checked_rows()]
    return lambda labels: bool(np.mean(truth == labels) > 0.65)


def _our_gower(knn: ModuleType, problem: Problem) -> Query:
    return lambda: knn.pairwise_distances(problem.Q, problem.X, "gower", problem.threads)


def _their_gower(gower: ModuleType, problem: Problem) -> Query:
    nominal = np.array([dtype.kind not in "if" for dtype in problem.X.dtypes])
    return lambda: gower.gower_matrix(problem.Q, problem.X, cat_features=nominal)


def _adult_sample(rng: np.random.Generator, scale: float) -> Problem:
    X = datasets.table("adult").sample(scaled(1500, scale), random_state=rng)
    return Problem(X, X[: len(X) // 2])


def _gower(problem: Problem) -> Callable[[list[np.ndarray]], bool]:
    Q, X = problem.Q.iloc[problem.checked_rows()], problem.X
    terms = [
        np.abs(Q[name].to_numpy()[:, None] - column.to_numpy()) / np.ptp(column)
        if column.dtype.kind in "if"
        else Q[name].to_numpy()[:, None] != column.to_numpy()
        for name, column in X.items()
    ]
    return lambda rows: np.allclose(rows, np.mean(terms, axis=0), atol=1e-6)


def _customers(library: str, n: int, m: int) -> Generate:
    """Three numbers, two columns of text and a flag. The class follows a number and a text."""

    def generate(rng: np.random.Generator, scale: float) -> Problem:
        rows, count = scaled(n, scale), scaled(n, scale) + scaled(m, scale)
        plans, towns = rng.integers(4, size=count), rng.integers(12, size=count)
        columns = {
            "age": rng.integers(18, 90, count),
            "income": rng.lognormal(10, size=count),
            "balance": rng.standard_normal(count),
            "plan": np.array(["free", "basic", "family", "business"])[plans],
            "town": np.char.add("town ", towns.astype(str)),
            "member": rng.random(count) < 0.3,
        }
        frame = importlib.import_module(library).DataFrame(columns)
        y = np.array(["stays", "leaves"], object)[(columns["balance"] + plans > 1.5).astype(int)]
        return Problem(frame[:rows], frame[rows:], y[:rows], {"truth": y[rows:]})

    return generate


def _classifying(name: str, generate: Generate, target: float, per_call: bool = False) -> Case:
    def program(fit: Call) -> Program:
        def fit_and_predict(module: ModuleType, problem: Problem) -> Query:
            model = fit(module, problem)
            if per_call:
                return lambda: [model.predict(row)[0] for row in problem.rows]
            return lambda: model.predict(problem.Q)

        return fit_and_predict

    contestants = [
        Contestant(OURS, "knn", program(_classifier), read_row),
        Contestant("sklearn", "sklearn.neighbors", program(_one_hot), read_row),
        Contestant("intelex", "sklearnex.neighbors", program(_one_hot), read_row),
    ]
    targets = {"query" if per_call else "total": target}
    return Case(f"table/{name}", generate, contestants, _mostly_right, targets, 1, per_call)


CASES = [
    _classifying("adult", _adult, 3),
    _classifying("200-rows", _customers("pandas", 200, 50), 5),
    _classifying("one-row", _customers("pandas", 5_000, 16), 5, per_call=True),
    _classifying("one-row-polars", _customers("polars", 5_000, 16), 5, per_call=True),
    _classifying("million-rows", _customers("pandas", 1_000_000, 1_000), 2),
    _classifying("million-rows-polars", _customers("polars", 1_000_000, 1_000), 2),
    Case(
        "table/gower-1500",
        _adult_sample,
        [
            Contestant(OURS, "knn", _our_gower, read_row),
            Contestant("gower", "gower", _their_gower, read_row),
        ],
        _gower,
        {"total": 20},
    ),
]
