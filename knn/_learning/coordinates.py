"""Where one column's knots lie. `shares` are the slots' shares of the rows."""

import numpy as np

from knn._learning.knots import Knots
from knn._runtime.types import Floats

TINY = 1e-12
_SOFT_LIMIT = 4  # standard deviations
_BY_RANK = 2  # times what a column's correlation with its ranks lacks of 1


def contrasts(places: Floats, shares: Floats, count: int) -> Floats:
    """Further coordinates, of variance 1, that keep apart categories whose means are alike."""
    slots = np.arange(len(shares))[:, None]
    waves = np.cos(np.square(slots + 1.0) * np.arange(1, count + 1))  # Any that differ will do.
    roots = np.sqrt(shares)[:, None]
    basis = np.linalg.qr(roots * np.hstack([np.ones_like(roots), places, waves]))[0]
    # A rare category would lie far out, so it is drawn in.
    return basis[:, 1 + places.shape[1] :] / np.maximum(roots, 0.3)


def unit_axes(values: Floats, shares: Floats, rank: int) -> Floats:
    """The directions of most spread, divided by the spread that they hold."""
    variances, axes = np.linalg.eigh(np.einsum("i,ij,ik", shares, values, values))
    total = variances[-rank:].sum()
    return axes[:, : -rank - 1 : -1] / np.sqrt(total) if total > TINY else 0 * axes[:, :rank]


def number_line(knots: Knots, effects: Floats, shares: Floats, by_effect: Floats) -> Floats:
    """Each knot's coordinate, of variance 1. A missing cell is at 0.

    It is the standard score, drawn in at the tails, moved towards the ranks if the column is
    skewed, and stretched where the column's effect changes.
    """
    shares = shares.copy()
    shares[knots.missing_slots] = 0
    shares /= knots.by_slot(knots.sums(shares) + TINY)

    def standard(values: Floats) -> Floats:
        values = values - knots.by_slot(values[knots.starts[:-1]])  # Exact for a constant.
        values[knots.missing_slots] = 0
        values /= knots.by_slot(np.maximum.reduceat(values, knots.starts[:-1]) + 1e-300)
        values -= knots.by_slot(knots.sums(shares * values))
        return values / knots.by_slot(np.sqrt(knots.sums(shares * values**2)) + TINY)

    line = standard(knots.values / 2)
    line = standard(line / np.hypot(1, line / _SOFT_LIMIT))
    ranks = standard(np.cumsum(shares) - shares / 2)
    by_rank = np.minimum(_BY_RANK * (1 - knots.sums(shares * line * ranks)), 1)
    line = standard(line + knots.by_slot(by_rank) * (ranks - line))
    steps = np.sqrt(np.square(np.diff(effects, axis=0, prepend=0)).sum(axis=1))
    line = standard(line + knots.by_slot(by_effect) * (standard(np.cumsum(steps)) - line))
    line[knots.missing_slots] = 0
    return line
