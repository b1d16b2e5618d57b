"""A rough additive model: the target as a sum of one smooth curve for each column.

It never predicts. It only tells the embedding where categories lie, which stretches of a column
matter, and in which direction the target rises. Its curves come from backfitting, with a penalty
on the steps between neighbouring knots.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from knn._learning import curve_loops
from knn._learning.knots import Knots
from knn._runtime.types import Array, Floats

# These were set on the tables of benchmarks/accuracy.py that are not set aside.
_STEPS = (0.4, 0.4, 0.8, 0.8, 0.8)  # Short at first, or a column would take its twin's part.
_PRIOR_ROWS = 10  # shrink the effect of a category, or of a missing cell
_LEAST_FREEDOM, _CURVE_FREEDOM = 1.5, 0.7  # of a curve; and the share of its smoother's trace
_MANY_COLUMNS = 40


class Additive(NamedTuple):
    """By slot of the knots, and the first two by column of the targets."""

    marginals: Floats  # the mean target, smoothed or shrunken
    effects: Floats  # the same, given the other columns; 0 where chance would explain a curve
    counts: Floats
    leverages: Floats  # how much a row's own target moves its marginal
    kept: Floats  # by column: the share of its curve that chance does not explain
    freedoms: Floats  # by column: how many rows' worth of variance chance alone would give it

    @classmethod
    def fit(cls, knots: Knots, positions: Floats, targets: Floats) -> Self:
        """`targets` are centred, with a mean square of 1 or 0 between their columns."""
        n, bounds = len(positions), knots.starts.tolist()
        slots = np.add(positions.T, 0.5, np.empty(positions.shape[::-1], "i4"), casting="unsafe")
        counts = np.concatenate(list(map(_counts, slots, knots.sizes)), dtype=float)
        links, diagonal = _penalty(knots, counts, n)
        pivots = curve_loops.eliminate(diagonal, links)
        backward = curve_loops.eliminate(diagonal[::-1].copy(), links[-2::-1].copy())[::-1]
        leverages = 1 / (pivots + backward - diagonal)
        freedoms = _freedoms(knots, counts, leverages)

        residuals, kept = targets.astype(np.float32), np.zeros(len(slots))
        marginals, effects, fitted = np.zeros((3, len(counts), targets.shape[1]))
        parts = list(map(slice, bounds, bounds[1:]))
        given = [(counts[part], links[part], pivots[part], effects[part]) for part in parts]
        for i, part in enumerate(parts):
            curve_loops.smooth(slots[i], residuals, *given[i], marginals[part])
        for step in _STEPS:
            chance = (freedoms * np.einsum("ij,ij->", residuals, residuals) / n).tolist()
            for i, part in enumerate(parts):
                energy = curve_loops.smooth(slots[i], residuals, *given[i], fitted[part])
                kept[i] = share = 1 - chance[i] / energy if energy > chance[i] else 0
                if share or effects[part].any():
                    curve_loops.advance(
                        slots[i], residuals, effects[part], fitted[part], share, step
                    )
        return cls(marginals, effects, counts, leverages, kept, freedoms)


def _counts(slots: Array, size: int) -> Array:
    return np.bincount(slots, minlength=size)


def _freedoms(knots: Knots, counts: Floats, leverages: Floats) -> Floats:
    of_categories = np.maximum(knots.sums(counts > 0) - 1, 1)
    of_curves = np.maximum(_LEAST_FREEDOM, _CURVE_FREEDOM * (knots.sums(counts * leverages) - 1))
    # The more columns there are, the better the luckiest of the useless ones looks.
    luck = 2 * math.log(max(len(knots.columns) / _MANY_COLUMNS, 1))
    return np.where(knots.nominal, of_categories, of_curves) + luck


def _penalty(knots: Knots, counts: Floats, n: int) -> tuple[Floats, Floats]:
    """What ties each slot to the next, and the diagonal of the penalised normal equations."""
    links = knots.by_slot(np.where(knots.nominal, 0, 1 + (knots.sizes - 1) * math.sqrt(n) / 4))
    links[knots.missing_slots] = links[knots.missing_slots - 1] = 0
    ridges = np.where(knots.by_slot(knots.nominal), _PRIOR_ROWS, 1e-3)
    ridges[knots.missing_slots] = _PRIOR_ROWS
    return links, counts + ridges + links + np.roll(links, 1)
