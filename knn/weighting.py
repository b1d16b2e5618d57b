"""How much each column says about the target.

Categories are counted. Numbers take a nearest-neighbour estimate: Ross (2014) against classes,
and Kraskov, Stögbauer and Grassberger (2004) against numbers. Where those assume that no two values
are equal, equal ones are counted here, so that no noise has to be added.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from knn._features import Features
from knn._labels import Labels, as_labels, as_targets, of_kept_rows
from knn._measure import Measure
from knn._parallel import run
from knn._protocol import check_choice
from knn._scaling import unit_for
from knn._space import Space
from knn._validation import Array, Floats, as_array
from knn.indexes import KDTree

_K = 3
_CHEBYSHEV = Measure("chebyshev", math.inf)
_TIED = 1e-9  # Distances this close are equal: rounding must not split the steps of a grid.
_MOST_CLASSES = 32  # unless they have ten rows each
_SIGNIFICANT = 4  # standard deviations of an estimate for an unrelated column


class Variable(NamedTuple):
    """Class codes from 0, or numbers of standard deviation 1 (or 0)."""

    values: Array
    discrete: bool

    @classmethod
    def of(cls, values: Array, discrete: bool) -> Variable:
        if discrete:
            return cls(Labels.encode(values).codes, True)
        values = values * unit_for(np.abs(values).max().astype(float))
        values -= values[0]
        return cls(values / (values.std() or 1), False)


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
    return _measure(space.features, rows, *read_target(y, target, space), n_jobs)[0]


def read_target(y: Any, target: str, space: Space) -> tuple[Array, bool]:
    """`y` for the kept rows, and whether it holds classes."""
    discrete = target == "classes" or (target == "auto" and _holds_classes(y))
    convert = as_labels if discrete else as_targets
    return of_kept_rows(convert, y, space.n_rows, space.kept), discrete


def information_weights(
    features: Features, rows: Floats, y: Array, discrete: bool, n_jobs: int | None
) -> Floats:
    """Each column's mutual information, or all 1 if none has more than chance would give."""
    information, chance = _measure(features, rows, y, discrete, n_jobs)
    return information if (information > chance).any() else np.ones(features.width)


def _holds_classes(y: Any) -> bool:
    values = as_array(y, "y")
    if values.dtype.kind not in "fiu":
        return True
    distinct = np.unique(values[values == values])
    few = len(distinct) <= max(_MOST_CLASSES, values.size // 10)
    return few and bool((distinct == np.rint(distinct)).all())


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
    cost = 300 * len(rows) * len(targets) if len(rows) > 2000 else 0
    run(measure_columns, len(positions), cost, n_jobs)
    return results[:, 0].copy(), results[:, 1]


def _with_gaps(cells: Array, counted: bool, target: Variable, n_jobs: int | None) -> Floats:
    """By the chain rule: what being missing tells, plus what the known cells do."""
    known = ~np.isnan(cells)
    if counted:
        cells = np.unique(cells, return_inverse=True)[1]
    if known.all():
        return _information(Variable.of(cells, counted), target, n_jobs)
    of_known = (
        Variable.of(cells[known], counted),
        Variable.of(target.values[known], target.discrete),
    )
    presence = _information(Variable.of(known, True), target, n_jobs)
    return presence + known.mean() * _information(*of_known, n_jobs)


def _information(x: Variable, y: Variable, n_jobs: int | None) -> Floats:
    """The estimate, and the most that it would be by chance."""
    if not x.values.any() or not y.values.any():  # A constant tells nothing.
        return np.zeros(2)
    if x.discrete and y.discrete:
        return _by_counts(x.values, y.values)
    if x.discrete or y.discrete:
        classes = x.values if x.discrete else y.values
        shared = np.bincount(classes)[classes] > 1  # A class of one has no neighbour.
        x, y = (v._replace(values=v.values[shared]) for v in (x, y))
    if (n := len(x.values)) < 2:
        return np.zeros(2)
    return np.array([max(_by_neighbours(x, y, n_jobs), 0), _SIGNIFICANT * 0.65 / math.sqrt(n)])


def _by_counts(x: Array, y: Array) -> Floats:
    n, x_counts, y_counts = len(x), np.bincount(x), np.bincount(y)
    cells, counts = np.unique(x * len(y_counts) + y, return_counts=True)
    independent = x_counts[cells // len(y_counts)] * y_counts[cells % len(y_counts)]
    information = max((counts * np.log(counts * n / independent)).sum() / n, 0)
    # By chance, 2 n I is chi-squared.
    freedom = (len(x_counts) - 1) * (len(y_counts) - 1)
    chance = freedom + _SIGNIFICANT * math.sqrt(2 * freedom) + 2 * _SIGNIFICANT
    return np.array([information, chance / (2 * n)])


def _by_neighbours(x: Variable, y: Variable, n_jobs: int | None) -> float:
    """ψ(n) + mean of ψ(joint) − ψ(near in x) − ψ(near in y), within each row's k-th neighbour.

    With classes set farther apart than any numbers, Kraskov's estimate is Ross's.
    """
    from scipy.special import digamma

    n = len(x.values)
    apart = 4 * math.sqrt(n) + max(0 if v.discrete else 2 * np.ptp(v.values) for v in (x, y))
    joint = _tree(
        np.column_stack([v.values * (apart if v.discrete else 1) for v in (x, y)]), n_jobs
    )
    distances = joint.query(None, min(_K, n - 1), n_jobs)[0].T
    distances = np.where(distances < 0.75 * apart, distances, np.nan)
    # Each count takes in the row itself and what is strictly nearer, or at 0 what is equal.
    radii = np.fmax.reduce(distances.copy()) * (1 - _TIED)
    inside = 1 + (distances <= radii).sum(axis=0)
    if (radii == 0).any():
        inside = np.where(radii == 0, 1 + joint.count_radius(None, 0, n_jobs), inside)
    psi = digamma(np.arange(1, n + 1))
    total = psi[-1] + psi[inside - 1].mean()
    for variable in (x, y):
        if variable.discrete:
            others = np.bincount(variable.values)[variable.values] - 1
        else:
            others = _tree(variable.values[:, None], n_jobs).count_radius(None, radii, n_jobs)
        total -= psi[others].mean()
    return float(total)


def _tree(rows: Floats, n_jobs: int | None) -> KDTree:
    return KDTree._of(Features(rows.shape[1], None, ""), _CHEBYSHEV, rows, None, n_jobs)
