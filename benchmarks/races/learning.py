"""Choosing k, mutual information and metric learning: contestants and cases."""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.options import scaled

_KS = list(range(1, 31))


def _whole(result: Any, row: int) -> Any:
    return result


def _case(
    name: str,
    generate: Callable[[np.random.Generator, float], Problem],
    ours: Callable[..., Query],
    module: str,
    theirs: Callable[..., Query],
    is_right: Callable[[Problem, Any], bool],
    target: float,
    settings: tuple[dict[str, Any], ...] = ({},),
) -> Case:
    contestants = [
        Contestant(OURS, "knn", ours, _whole),
        Contestant(module.partition(".")[0], module, theirs, _whole, settings),
    ]

    def check(problem: Problem) -> Callable[[list[Any]], bool]:
        return lambda answers: is_right(problem, answers[0])

    return Case(f"learn/{name}", generate, contestants, check, {"total": target}, pilot_share=1)


def _real(name: str, n: int) -> Callable[[np.random.Generator, float], Problem]:
    def generate(rng: np.random.Generator, scale: float) -> Problem:
        X, y = (part[: scaled(n, scale)] for part in datasets.labelled(name))
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        return Problem(X, X[:1], y)

    return generate


def _signal(n: int, d: int, classes: bool) -> Callable[[np.random.Generator, float], Problem]:
    """The first column tells much of y, and the others nothing."""

    def generate(rng: np.random.Generator, scale: float) -> Problem:
        X = rng.standard_normal((scaled(n, scale), d))
        y = X[:, 0] + rng.standard_normal(len(X)) / 2
        return Problem(X, X[:1], np.digitize(y, [-0.5, 0.5]) if classes else y)

    return generate


def _select_k(knn: ModuleType, problem: Problem) -> Query:
    model = knn.KNeighborsClassifier(n_jobs=problem.threads)
    return lambda: knn.select_k(model, problem.X, problem.y, _KS).scores


def _grid_search(selection: ModuleType, problem: Problem, algorithm: str) -> Query:
    from sklearn.neighbors import KNeighborsClassifier

    model = KNeighborsClassifier(algorithm=algorithm, n_jobs=problem.threads)
    search = selection.GridSearchCV(model, {"n_neighbors": _KS}, cv=5, refit=False)
    return lambda: search.fit(problem.X, problem.y).cv_results_["mean_test_score"]


def _our_information(knn: ModuleType, problem: Problem) -> Query:
    return lambda: knn.mutual_info(problem.X, problem.y, n_jobs=problem.threads)


def _their_information(selection: ModuleType, problem: Problem, threaded: bool) -> Query:
    kind = "regression" if problem.y.dtype.kind == "f" else "classif"
    measure = getattr(selection, f"mutual_info_{kind}")
    return lambda: measure(problem.X, problem.y, n_jobs=problem.threads if threaded else None)


def _our_nca(knn: ModuleType, problem: Problem) -> Query:
    return lambda: knn.NCA(n_jobs=problem.threads).fit(problem.X, problem.y).components_


def _their_nca(neighbors: ModuleType, problem: Problem) -> Query:
    return lambda: neighbors.NeighborhoodComponentsAnalysis().fit(problem.X, problem.y).components_


def _credit(rng: np.random.Generator, scale: float) -> Problem:
    X = datasets.table("german_credit")
    y, n = X.pop("class").to_numpy(), min(max(scaled(700, scale), 100), 700)
    return Problem(X[:n], X[700:], y[:n], {"truth": y[700:]})


def _our_mixed_nca(knn: ModuleType, problem: Problem) -> Query:
    model = knn.KNeighborsClassifier(metric=knn.NCA(), n_jobs=problem.threads)
    return lambda: model.fit(problem.X, problem.y).predict(problem.Q)


def _their_mixed_nca(neighbors: ModuleType, problem: Problem) -> Query:
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler, TargetEncoder

    numeric = list(problem.X.select_dtypes("number"))
    model = make_pipeline(
        make_column_transformer(("passthrough", numeric), remainder=TargetEncoder()),
        StandardScaler(),
        neighbors.NeighborhoodComponentsAnalysis(),
        neighbors.KNeighborsClassifier(),
    )
    return lambda: model.fit(problem.X, problem.y).predict(problem.Q)


def _our_lmnn(knn: ModuleType, problem: Problem) -> Query:
    return lambda: knn.LMNN(n_jobs=problem.threads).fit(problem.X, problem.y).components_


def _their_lmnn(metric_learn: ModuleType, problem: Problem) -> Query:
    from sklearn.utils import check_X_y

    # Its last release passes a keyword that scikit-learn has since renamed.
    metric_learn._util.check_X_y = lambda X, y, **options: check_X_y(X, y)
    metric_learn._util.check_array = lambda X, **options: X
    return lambda: metric_learn.LMNN(n_neighbors=3).fit(problem.X, problem.y).components_


@cache
def _fitted_nca(library: ModuleType, d: int) -> Any:
    X = np.random.default_rng(0).standard_normal((100, d))
    kind = library.NCA if library.__name__ == "knn" else library.NeighborhoodComponentsAnalysis
    return kind().fit(X, X[:, 0] > 0)


def _transform(library: ModuleType, problem: Problem) -> Query:
    learner = _fitted_nca(library, problem.X.shape[1])
    return lambda: (learner.transform(problem.X), learner.components_)


def _is_mapped(problem: Problem, answer: tuple[np.ndarray, np.ndarray]) -> bool:
    return np.allclose(np.diff(answer[0], axis=0), np.diff(problem.X, axis=0) @ answer[1].T)


def _scores_well(problem: Problem, scores: np.ndarray) -> bool:
    return len(scores) == len(_KS) and scores.max() > np.bincount(problem.y).max() / len(problem.y)


def _finds_the_signal(problem: Problem, information: np.ndarray) -> bool:
    return bool(information[0] > 0.3 and information[1:].max() < 0.05)


def _mostly_right(problem: Problem, labels: np.ndarray) -> bool:
    """The contestants' distances differ, so they are held only to a sane accuracy."""
    return bool(np.mean(labels == problem.options["truth"]) > 0.6)


def _beats_no_learning(problem: Problem, components: np.ndarray) -> bool:
    from scipy.spatial import KDTree

    def hits(rows: np.ndarray) -> int:
        return np.count_nonzero(problem.y[KDTree(rows).query(rows, 2)[1][:, 1]] == problem.y)

    return hits(problem.X @ components.T) > hits(problem.X)


_GRID = "sklearn.model_selection", _grid_search, _scores_well, 50
_INFORMATION = "sklearn.feature_selection", _their_information, _finds_the_signal, 10
_THREADING = ({"threaded": False}, {"threaded": True})

CASES = [
    _case(
        "select-k-pendigits", _real("pendigits", 7494), _select_k, *_GRID, ({"algorithm": "brute"},)
    ),
    _case(
        "select-k-20k-3d", _signal(20_000, 3, True), _select_k, *_GRID, ({"algorithm": "kd_tree"},)
    ),
    _case(
        "information-classes-20k-20d",
        _signal(20_000, 20, True),
        _our_information,
        *_INFORMATION,
        _THREADING,
    ),
    _case(
        "information-numbers-20k-20d",
        _signal(20_000, 20, False),
        _our_information,
        *_INFORMATION,
        _THREADING,
    ),
    _case(
        "nca-letter-3000",
        _real("letter", 3000),
        _our_nca,
        "sklearn.neighbors",
        _their_nca,
        _beats_no_learning,
        20,
    ),
    _case(
        "nca-mixed-credit",
        _credit,
        _our_mixed_nca,
        "sklearn.neighbors",
        _their_mixed_nca,
        _mostly_right,
        5,
    ),
    _case(
        "transform-30k-24d",
        _signal(30_000, 24, True),
        _transform,
        "sklearn.neighbors",
        _transform,
        _is_mapped,
        2,
    ),
    _case(
        "lmnn-letter-1000",
        _real("letter", 1000),
        _our_lmnn,
        "metric_learn",
        _their_lmnn,
        _beats_no_learning,
        2,
    ),
]
