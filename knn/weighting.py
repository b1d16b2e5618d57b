"""How much each column says about the target."""

from __future__ import annotations

from typing import Any

import numpy as np

from knn._features import Features
from knn._information import Variable, information
from knn._parallel import run
from knn._space import Space
from knn._targets import read_target
from knn._validation import Array, Floats, check_choice


def mutual_info(
    X: Any, y: Any, columns: Any = None, *, target: str = "auto", n_jobs: int | None = None
) -> Floats:
    """The mutual information of each column of `X` with `y`, in nats.

    `columns` overrides kinds as in the estimators, and an ignored column gets 0. A missing cell
    counts as one more value. `target` says whether `y` holds "classes" or "numbers"; "auto" takes
    fractions, and whole numbers that are many and seldom repeated, for numbers.

    >>> mutual_info([[0, 7], [0, 7], [1, 7], [1, 7]], list("aabb"), {0: "nominal"}).round(3)
    array([0.693, 0.   ])
    """
    check_choice(target, "target", ("auto", "classes", "numbers"))
    space, rows = Space.fit(X, "euclidean", None, columns, "allow", "mutual_info", n_jobs)
    return _measure(
        space.features, rows, *read_target(y, target, space.n_rows, space.kept), n_jobs
    )[0]


def information_weights(
    features: Features, rows: Floats, y: Array, discrete: bool, n_jobs: int | None
) -> Floats:
    """Each column's mutual information, or all 1 if none has more than chance would give."""
    estimates, chance = _measure(features, rows, y, discrete, n_jobs)
    return estimates if (estimates > chance).any() else np.ones(features.width)


def _measure(
    features: Features, rows: Floats, y: Array, discrete: bool, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Each column's information, and the most that chance would give, averaged over y's columns."""
    features.check(rows, "X", gaps=True)
    targets = [Variable.of(column, discrete) for column in y.reshape(len(y), -1).T]
    positions, kinds = features.positions, features.kinds
    results = np.zeros((features.width, 2))
    threads = n_jobs if len(positions) == 1 else 1

    def measure_columns(start: int, stop: int) -> None:
        for i in range(start, stop):
            counted = kinds is not None and kinds[i] != "numeric"
            each = [_with_gaps(rows[:, i], counted, target, threads) for target in targets]
            results[positions[i]] = np.mean(each, axis=0)

    # NumPy holds the GIL on short columns, so threads would only take turns.
    cost = 100 * len(rows) * len(targets) if len(rows) > 2000 else 0
    run(measure_columns, len(positions), cost, n_jobs)
    return results[:, 0].copy(), results[:, 1]


def _with_gaps(cells: Array, counted: bool, target: Variable, n_jobs: int | None) -> Floats:
    """By the chain rule: what being missing tells, plus what the known cells do."""
    known = ~np.isnan(cells)
    if counted:
        cells = np.unique(cells, return_inverse=True)[1]
    if known.all():
        return information(Variable.of(cells, counted), target, n_jobs)
    of_known = (
        Variable.of(cells[known], counted),
        Variable.of(target.values[known], target.discrete),
    )
    presence = information(Variable.of(known, True), target, n_jobs)
    return presence + known.mean() * information(*of_known, n_jobs)
