"""What a missing cell counts as.

A missing cell counts as the column's average term between two training rows or, if larger, the
average term between the other row's value and the column. Skipping it would make a nearly empty
row everyone's neighbour.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from knn._data.scaling import unit_for
from knn._metrics.column_loops import grid_sums
from knn._runtime.native_index import KINDS
from knn._runtime.records import finite, need
from knn._runtime.types import FLOAT64, Array, Floats, Record

_MOST_VALUES = 1024  # For a p other than 1, 2 and infinity, more are grouped into this many.
_BLOCK_CELLS = 1 << 16
_KEYS = ("values", "shares", "nominal", "p", "typical")


class Distribution:
    """The known training values of one column, in order, with each one's share of the rows.

    `typical` is the root of the average term between two of them. At p = 2 one value near the mean
    is enough, with `moments`: the mean's offset from that value, and the deviation.
    """

    def __init__(
        self,
        values: Floats,
        shares: Floats,
        nominal: bool,
        p: float,
        typical: float | None = None,
        moments: Floats | None = None,
    ) -> None:
        self.values, self.shares, self.nominal, self.p = values, shares, nominal, p
        self._middle, self._moments = values[len(values) // 2], moments
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            if moments is None:
                self._sum_up()
            else:
                self._mean, self._deviation = moments
            if typical is None:
                typical = float(self._power_mean(self.from_all(values)))
        self.typical = typical

    @classmethod
    def of(cls, column: Floats, nominal: bool, p: float) -> Self:
        if nominal or p != 2:
            return cls(*_histogram(column, grouped=not nominal and p != 1), nominal, p)
        origin, exponent, n, total, squares = grid_sums(column)
        step = Fraction(2) ** exponent
        mean = Fraction(origin) + step * total / n
        deviation = float(step * math.isqrt((n * squares - total**2) << 128) / (n << 64))
        moments = np.array([float(mean - Fraction(float(mean))), deviation])
        typical = math.hypot(deviation, deviation)
        return cls(np.array([float(mean)]), np.ones(1), nominal, p, typical, moments)

    @property
    def mean(self) -> float:
        return float(self._middle) + float(self._mean)

    def record(self) -> Record:
        parts = self.values, np.ascontiguousarray(self.shares), self.nominal, self.p, self.typical
        moments = {} if self._moments is None else {"moments": self._moments}
        return dict(zip(_KEYS, parts, strict=True)) | moments

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values, shares, nominal, p, typical = (record[key] for key in _KEYS)
        values = finite(values, FLOAT64, (None,), "a column's values")
        need(p > 0 and typical >= 0, "a missing cell's cost")
        shares, moments = finite(shares, FLOAT64, values.shape, "a share"), record.get("moments")
        if moments is not None:
            need(p == 2, "a missing cell's cost")
            moments = finite(moments, FLOAT64, (2,), "a column's moments")
        return cls(values, shares, nominal, p, typical, moments)

    def from_all(self, cells: Floats) -> Floats:
        """The root of the average term between each cell and the column."""
        if self.nominal:
            places = np.minimum(np.searchsorted(self.values, cells), len(self.values) - 1)
            return (1 - self.shares[places] * (self.values[places] == cells)) ** (1 / self.p)
        cells = cells - self._middle
        if self.p == 2:
            cells -= self._mean
            return np.hypot(cells, self._deviation, out=cells)
        if self.p == 1:
            places = np.searchsorted(self._centred, cells)
            share_below, sum_below = self._share_below[places], self._sum_below[places]
            return np.abs(cells * (2 * share_below - 1) + (self._mean - 2 * sum_below))
        distinct, places = np.unique(cells, return_inverse=True)
        blocks = np.array_split(distinct, len(distinct) * len(self.values) // _BLOCK_CELLS + 1)
        means = [self._power_mean(np.abs(block[:, None] - self._centred)) for block in blocks]
        return np.hstack(means)[places]

    def _sum_up(self) -> None:
        """Do once what `from_all` needs of the whole column."""
        if self.nominal:
            return
        centred = self.values - self._middle
        self._mean = np.multiply(centred, self.shares, out=centred).sum()
        np.subtract(self.values, self._middle, out=centred)  # One array serves twice.
        if self.p == 2:  # Only in a file of 0.1.0.
            centred -= self._mean
            self._deviation = self._power_mean(np.abs(centred, out=centred))
            return
        self._centred = centred
        if self.p == 1:
            self._share_below = np.append(0, np.cumsum(self.shares))
            self._sum_below = np.append(0, np.cumsum(self.shares * centred))

    def _power_mean(self, sizes: Floats) -> Floats:
        """This overwrites `sizes`."""
        largest = np.maximum(sizes.max(axis=-1, keepdims=True), np.finfo(FLOAT64).tiny)
        unit = 1 / largest if self.p > 8 else unit_for(largest)
        sizes *= unit
        sizes **= self.p
        sizes *= self.shares
        return sizes.sum(axis=-1) ** (1 / self.p) / unit[..., 0]


def _histogram(column: Floats, grouped: bool) -> tuple[Floats, Floats]:
    known = np.sort(column).astype(FLOAT64, copy=False)
    known = known[: np.searchsorted(known, math.nan)]
    is_first = np.append(True, known[1:] != known[:-1])
    if grouped and is_first.sum() > _MOST_VALUES:
        starts = np.arange(_MOST_VALUES) * len(known) // _MOST_VALUES
        counts = np.diff(starts, append=len(known))
        return np.add.reduceat(known / np.repeat(counts, counts), starts), counts / len(known)
    if is_first.all():
        return known, np.broadcast_to(1 / len(known), len(known))
    return known[is_first], np.diff(np.flatnonzero(is_first), append=len(known)) / len(known)


class MissingCosts(NamedTuple):
    """Appends to a row what each of its cells counts as against a missing one.

    Only the columns in which some row or query lacks a cell need a distribution.
    """

    distributions: dict[int, Distribution]

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        return self.widen(rows, self.distributions)

    def widen(self, rows: Floats, exact: Iterable[int]) -> Floats:
        """Outside the `exact` columns, every cell gets the least cost: that of a missing one."""
        width = rows.shape[1]
        wide = np.zeros((len(rows), 2 * width), rows.dtype)
        wide[:, :width] = rows
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for column, known in self.distributions.items():
                wide[:, width + column] = known.typical
            for column in exact:
                known, cells = self.distributions[column], rows[:, column].astype(FLOAT64)
                costs = np.fmax(known.from_all(cells), known.typical)
                wide[:, width + column] = np.where(np.isnan(cells), known.typical, costs)
        return wide

    def record(self) -> Record:
        """For one that has every column."""
        spreads = [self.distributions[column].record() for column in range(len(self.distributions))]
        return {"type": "fillers", "spreads": spreads}

    @classmethod
    def from_record(cls, record: Record, width: int) -> tuple[Self, int]:
        need(2 * len(record["spreads"]) == width, "the map's width")
        return cls(dict(enumerate(map(Distribution.from_record, record["spreads"])))), width // 2


def find_missing(rows: Floats) -> tuple[Array, Array]:
    """Whether each row, and each column, lacks a cell."""
    if 16 * np.count_nonzero(missing := np.isnan(rows)) > rows.size:
        return np.asarray(missing.any(axis=1)), np.asarray(missing.any(axis=0))
    # NumPy is slow to reduce along short rows.
    in_row, in_column = np.zeros(len(rows), bool), np.zeros(rows.shape[1], bool)
    row, column = np.divmod(np.flatnonzero(missing), rows.shape[1])
    in_row[row] = in_column[column] = True
    return in_row, in_column


def flag_missing(flags: Array | None, lacking: Array) -> Array:
    """`lacking` says of each column whether a training row lacks its cell."""
    missing = lacking * np.uint8(KINDS["has_missing"])
    return np.asarray(missing if flags is None else flags | missing)
