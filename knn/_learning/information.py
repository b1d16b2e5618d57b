"""Mutual information between two variables.

Categories are counted. Numbers take a nearest-neighbour estimate: Ross (2014) against classes,
and Kraskov, Stögbauer and Grassberger (2004) against numbers. Those assume that no two values
are equal. Here a point that has k copies is counted, and rarer ties are broken by a fixed pattern.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from knn._data import rules
from knn._data.labels import Labels
from knn._data.scaling import unit_for
from knn._learning.sorted_counts import count_nearer
from knn._runtime.types import FLOAT32, FLOAT64, Array, Floats
from knn.indexes import KDTree

_K = 3
_LEAST_NUDGE = 1e-13
_SAMPLE = 1024
_FEW_CATEGORIES = 10  # With more, counting alone overstates the information.
_FAR = 100  # interquartile ranges
_DEVIATION = 0.75  # of a neighbour estimate for an unrelated column, times √n, as measured
_SIGNIFICANT = 4  # such deviations


class Variable(NamedTuple):
    """Class codes from 0, or numbers of standard deviation 1 (or 0)."""

    values: Array
    discrete: bool

    @classmethod
    def of(cls, values: Array, discrete: bool) -> Self:
        if discrete:
            return cls(Labels.encode(values).codes, True)
        dtype, values = FLOAT32 if values.dtype == FLOAT32 else FLOAT64, values.astype(float)
        ranked = np.sort(values)  # Statistics of these have the same bits in any order of the rows.
        if not rules.varies(ranked[0], ranked[-1], dtype):
            return cls(np.zeros(len(values)), False)
        unit = unit_for(max(-ranked[0], ranked[-1]))
        values, ranked = _drawn_in(values * unit, ranked * unit)
        return cls((values - ranked[0]) / ((ranked - ranked[0]).std() or 1), False)


def _drawn_in(values: Floats, ranked: Floats) -> tuple[Floats, Floats]:
    """Far outliers brought near by a rising map, which keeps the information.

    Otherwise they would set the scale, and all the other values would pass for equal.
    """
    distinct = np.unique(ranked[:: -(-len(values) // _SAMPLE)])
    low, middle, high = distinct[np.arange(1, 4) * len(distinct) // 4]
    if not 0 < _FAR * (high - low) < ranked[-1] - ranked[0]:
        return values, ranked
    offsets, spread = np.array([values, ranked]) - middle, high - low
    logs = np.log(np.abs(offsets) + spread) - np.log(spread)
    values, ranked = np.sign(offsets) * np.log1p(logs)  # One logarithm leaves 1e300 too far.
    return values, ranked


def information(x: Variable, y: Variable, n_jobs: int | None) -> Floats:
    """The estimate, and the most that it would be by chance."""
    if not x.values.any() or not y.values.any():  # A constant tells nothing.
        return np.zeros(2)
    if x.discrete and y.discrete:
        return _by_counts(x.values, y.values)
    share = 1.0
    if x.discrete or y.discrete:
        classes = x.values if x.discrete else y.values
        shared = np.bincount(classes)[classes] > 1  # A class of one has no neighbour.
        share = shared.mean() if x.discrete else 1.0  # Nor does it tell anything of a new row.
        x, y = (v._replace(values=v.values[shared]) for v in (x, y))
    if (n := len(x.values)) < 2:
        return np.zeros(2)
    chance = _SIGNIFICANT * _DEVIATION / math.sqrt(n)
    return share * np.array([max(_by_neighbours(x, y, n_jobs), 0), chance])


def _by_counts(x: Array, y: Array) -> Floats:
    n, x_counts, y_counts = len(x), np.bincount(x), np.bincount(y)
    cells, counts = np.unique(x * len(y_counts) + y, return_counts=True)
    independent = x_counts[cells // len(y_counts)] * y_counts[cells % len(y_counts)]
    estimate = max((counts * np.log(counts * n / independent)).sum() / n, 0)
    # By chance, 2 n I is chi-squared.
    freedom = (len(x_counts) - 1) * (len(y_counts) - 1)
    margin = _SIGNIFICANT * math.sqrt(2 * freedom) + 2 * _SIGNIFICANT
    if max(len(x_counts), len(y_counts)) <= _FEW_CATEGORIES:
        return np.array([estimate, (freedom + margin) / (2 * n)])
    excess = estimate - _expected(x_counts, y_counts)
    return np.array([excess if excess > 1e-9 else 0, margin / (2 * n)])  # The rest is rounding.


def _expected(x_counts: Array, y_counts: Array) -> float:
    """The mean estimate over all shuffles of y, under which a cell's count is hypergeometric."""
    from scipy.special import gammaln

    def log_choices(n: Array, k: Array) -> Floats:
        return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

    n, total = x_counts.sum(), 0.0
    sizes, repeats = np.unique(x_counts, return_counts=True)
    a = sizes[:, None]
    for b, times in zip(*np.unique(y_counts, return_counts=True), strict=True):
        mean = a * b / n
        reach = int(8 * math.sqrt(mean.max())) + 12  # Counts farther from the mean have no weight.
        counts = np.rint(mean) + np.arange(-reach, reach + 1)
        possible = np.clip(counts, np.maximum(a + b - n, 0), np.minimum(a, b))
        logs = log_choices(a, possible) + log_choices(n - a, b - possible) - log_choices(n, b)
        odds = np.exp(logs) * (counts == possible)
        terms = odds * possible * np.log(np.maximum(possible, 1) / mean)
        total += times * repeats @ (terms.sum(axis=1) / odds.sum(axis=1))
    return float(total / n)


def _by_neighbours(x: Variable, y: Variable, n_jobs: int | None) -> float:
    """ψ(n) + mean of ψ(near in both) − ψ(near in x) − ψ(near in y), up to each k-th neighbour."""
    from scipy.special import digamma

    if x.discrete:
        x, y = y, x
    x, y, nudge = _untied(x, y)
    order = np.argsort(x.values)
    xs, ys = x.values[order], y.values[order]
    if y.discrete:
        radii, in_both = _within_classes(xs, ys, nudge)
        in_y = np.bincount(ys)[ys]
    else:
        radii, in_both = _within_plane(np.column_stack([xs, ys]), nudge, n_jobs)
        order = np.argsort(ys)
        in_y = _nearer(ys[order], radii[order])
    psi = digamma(np.arange(len(xs) + 1))
    return float(psi[-1] + (psi[in_both] - psi[_nearer(xs, radii)] - psi[in_y]).mean())


def _within_plane(points: Floats, nudge: float, n_jobs: int | None) -> tuple[Floats, Array]:
    """Each point's distance to its k-th neighbour, and how many are nearer, itself included."""
    k, tree = min(_K, len(points) - 1), KDTree(points, "chebyshev", n_jobs=n_jobs)
    radii, counts = tree.query(None, k, n_jobs)[0][:, -1], np.full(len(points), k)
    if (repeated := radii <= nudge).any():
        counts[repeated] = tree.count_radius(points[repeated], nudge, n_jobs)
    return np.maximum(radii, nudge), counts


def _within_classes(values: Floats, classes: Array, nudge: float) -> tuple[Floats, Array]:
    """The same among the rows of one class, for sorted values."""
    n, sizes = len(values), np.bincount(classes)
    # The classes lie on one line, each in order, with k empty places between them.
    places = np.empty(n, np.int64)
    places[np.argsort(classes.astype(np.min_scalar_type(len(sizes))), kind="stable")] = np.arange(n)
    places += _K * classes
    line = np.full(n + _K * (len(sizes) + 1), np.nan)
    line[_K + places] = values
    shifted = [line[shift : len(line) - 2 * _K + shift] for shift in range(2 * _K + 1)]
    steps = [np.abs(other - shifted[_K]) for other in shifted]
    # A row and its k nearest are consecutive: take the tightest such window.
    radii = np.fmin.reduce([np.maximum(steps[i], steps[i + _K]) for i in range(_K + 1)])
    if sizes.min(where=sizes > 0, initial=n) <= _K:
        radii = np.where(np.isnan(radii), np.fmax.reduce(steps), radii)
    radii, counts = radii[places], np.minimum(sizes - 1, _K)[classes]
    if (repeated := radii <= nudge).any():
        runs = np.cumsum(~(steps[_K - 1] <= nudge))
        counts = np.where(repeated, np.bincount(runs)[runs[places]], counts)
    return np.maximum(radii, nudge), counts


def _untied(x: Variable, y: Variable) -> tuple[Variable, Variable, float]:
    """Equal numbers moved apart by a fixed pattern, and a distance that spans only those."""
    steps = [np.ones(1) if v.discrete else np.diff(np.sort(v.values)) for v in (x, y)]
    least = min(step.min(where=step > 0, initial=1) for step in steps)
    nudge, rng = max(least / 1000, _LEAST_NUDGE), np.random.default_rng(0)
    if not all(step.all() for step in steps):  # The pattern follows the pairs, not their places.
        order = np.argsort(x.values * math.e + y.values)
        x, y = (v._replace(values=v.values[order]) for v in (x, y))
    x, y = (
        v if step.all() else Variable(v.values + rng.random(len(v.values)) * nudge / 2, False)
        for v, step in zip((x, y), steps, strict=True)
    )
    return x, y, nudge


def _nearer(values: Floats, radii: Floats) -> Array:
    """For sorted values: how many are strictly within each one's radius, itself included."""
    counts = np.empty(len(values), np.int64)
    count_nearer(values, radii, counts)
    return counts
