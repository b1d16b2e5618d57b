"""The one plot that a peer also draws, at the same resolution and rendered."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import gauss
from benchmarks.races.search import problem

_RESOLUTION = 769


def _drawing(draw: Callable[[Any], np.ndarray]) -> Query:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def query() -> np.ndarray:
        canvas = FigureCanvasAgg(Figure())
        classes = draw(canvas.figure.subplots())
        canvas.draw()
        return classes

    return query


def _ours(knn: ModuleType, problem: Problem) -> Query:
    X, y = problem.X, problem.X[:, 0] > 0
    model = knn.KNeighborsClassifier().fit(X, y)
    return _drawing(lambda ax: knn.plot.decision_boundary(model, X, y, ax=ax).images[0].get_array())


def _theirs(neighbors: ModuleType, problem: Problem) -> Query:
    from sklearn.inspection import DecisionBoundaryDisplay

    X, y = problem.X, problem.X[:, 0] > 0
    model = neighbors.KNeighborsClassifier(n_jobs=problem.threads).fit(X, y)

    def draw(ax: Any) -> np.ndarray:
        options = {"grid_resolution": _RESOLUTION, "response_method": "predict", "ax": ax}
        display = DecisionBoundaryDisplay.from_estimator(model, X, **options)
        ax.scatter(*X.T, c=y)
        return display.response

    return _drawing(draw)


def _left_and_right(classes: np.ndarray, row: int) -> list[int]:
    return [len(classes), *classes[len(classes) // 2, [0, -1]]]


CASES = [
    Case(
        "plot/decision-boundary-1000",
        problem(gauss, 1_000, 1, 2, "f64"),
        [
            Contestant(OURS, "knn", _ours, _left_and_right),
            Contestant("sklearn", "sklearn.neighbors", _theirs, _left_and_right),
        ],
        lambda _: lambda answers: answers[0] == [_RESOLUTION, 0, 1],
        {"total": 2},
        pilot_share=1,
    )
]
