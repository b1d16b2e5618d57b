"""Data frames with mixed columns: contestants and cases."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from benchmarks import datasets
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.options import scaled


def _classify(knn: ModuleType, problem: Problem) -> Query:
    model = knn.KNeighborsClassifier(n_jobs=problem.threads).fit(problem.X, problem.y)
    return lambda: model.predict(problem.Q)


def _one_hot(neighbors: ModuleType, problem: Problem) -> Query:
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer(
        (StandardScaler(), list(problem.X.select_dtypes("number"))),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = make_pipeline(encoder, neighbors.KNeighborsClassifier(n_jobs=problem.threads))
    model.fit(problem.X, problem.y)
    return lambda: model.predict(problem.Q)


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


def read_row(result: np.ndarray, row: int) -> np.ndarray:
    return result[row]


CASES = [
    Case(
        "table/adult-fit-predict",
        _adult,
        [
            Contestant(OURS, "knn", _classify, read_row),
            Contestant("sklearn", "sklearn.neighbors", _one_hot, read_row),
            Contestant("intelex", "sklearnex.neighbors", _one_hot, read_row),
        ],
        _mostly_right,
        {"total": 3},
    ),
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
