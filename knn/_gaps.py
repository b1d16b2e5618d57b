"""What a missing cell counts as.

A missing cell counts as the column's average term between two training rows or, if larger, the
average term between the other row's value and the column. Skipping it would make a nearly empty
row everyone's neighbour.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from knn._core import KINDS
from knn._measure import Measure
from knn._row_maps import Ranges
from knn._scaling import unit_for
from knn._validation import FLOAT64, Array, Floats

_MOST_VALUES = 1024  # For a p other than 1, 2 and infinity, more are grouped into this many.
_BLOCK_CELLS = 1 << 18


class Spread(NamedTuple):
    """The known training values of one column, in order, with each one's share of the rows."""

    values: Floats
    shares: Floats
    nominal: bool
    p: float
    typical: float = 0.0  # the root of the average term between two of them

    @classmethod
    def of(cls, column: Floats, nominal: bool, p: float) -> Spread:
        known = np.sort(column[~np.isnan(column)]).astype(FLOAT64)
        values, counts = np.unique(known, return_counts=True)
        if not nominal and p not in (1, 2) and len(values) > _MOST_VALUES:
            starts = np.arange(_MOST_VALUES) * len(known) // _MOST_VALUES
            counts = np.diff(starts, append=len(known))
            values = np.add.reduceat(known / np.repeat(counts, counts), starts)
        spread = cls(values, counts / len(known), nominal, p)
        return spread._replace(typical=float(spread._power_mean(spread.from_all(values))))

    def from_all(self, cells: Floats) -> Floats:
        """The root of the average term between each cell and the column."""
        if self.nominal:
            places = np.minimum(np.searchsorted(self.values, cells), len(self.values) - 1)
            return (1 - self.shares[places] * (self.values[places] == cells)) ** (1 / self.p)
        middle = self.values[len(self.values) // 2]
        values, cells = self.values - middle, cells - middle
        mean = (self.shares * values).sum()
        if self.p == 2:
            return np.hypot(cells - mean, self._power_mean(np.abs(values - mean)))
        if self.p == 1:
            places = np.searchsorted(values, cells)
            share_below = np.append(0, np.cumsum(self.shares))[places]
            sum_below = np.append(0, np.cumsum(self.shares * values))[places]
            return np.abs(cells * (2 * share_below - 1) + (mean - 2 * sum_below))
        distinct, places = np.unique(cells, return_inverse=True)
        blocks = np.array_split(distinct, len(distinct) * len(values) // _BLOCK_CELLS + 1)
        return np.hstack([self._power_mean(np.abs(b[:, None] - values)) for b in blocks])[places]

    def _power_mean(self, sizes: Floats) -> Any:
        largest = np.maximum(sizes.max(axis=-1, keepdims=True), np.finfo(FLOAT64).tiny)
        unit = 1 / largest if self.p > 8 else unit_for(largest)
        total = (self.shares * (sizes * unit) ** self.p).sum(axis=-1)
        return total ** (1 / self.p) / unit[..., 0]


class Fillers(NamedTuple):
    """Appends to a row what each of its cells counts as against a missing one."""

    spreads: list[Spread]

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        wide = np.empty((len(rows), 2 * rows.shape[1]), rows.dtype)
        wide[:, : rows.shape[1]] = rows
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for column, spread in enumerate(self.spreads):
                cells = rows[:, column].astype(FLOAT64)
                fillers = np.fmax(spread.from_all(cells), spread.typical)
                wide[:, rows.shape[1] + column] = np.where(np.isnan(cells), spread.typical, fillers)
        return wide


def flag_gaps(kinds: Array | None, rows: Floats) -> Array:
    flags = np.isnan(rows).any(axis=0) * np.uint8(KINDS["has_gaps"])
    return np.asarray(flags if kinds is None else kinds | flags)


def with_gaps(measure: Measure, mapped: Floats) -> tuple[Measure, Floats]:
    """The form of `measure` that takes missing cells, and its mapped training rows in that form."""
    kinds = flag_gaps(measure.kinds, mapped)
    if isinstance(ranges := measure.row_map, Ranges):
        return measure._replace(
            kinds=kinds, gaps="skip", row_map=ranges._replace(gaps=True)
        ), mapped
    p = 1.0 if measure.p == math.inf else measure.p
    nominal = (kinds & KINDS["nominal"]).astype(bool).tolist()
    fillers = Fillers([Spread.of(*both, p) for both in zip(mapped.T, nominal, strict=True)])
    wide = fillers.apply(mapped, "X", None)
    return measure._replace(kinds=kinds, gaps="fill", row_map=fillers), wide
