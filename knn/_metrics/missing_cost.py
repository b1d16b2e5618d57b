"""What a missing cell counts as.

A missing cell counts as the column's average term between two training rows or, if larger, the
average term between the other row's value and the column. Skipping it would make a nearly empty
row everyone's neighbour.
"""

from typing import NamedTuple, Self

import numpy as np

from knn._data.scaling import unit_for
from knn._runtime.native_index import KINDS
from knn._runtime.records import finite, need
from knn._runtime.types import FLOAT64, Array, Floats, Record

_MOST_VALUES = 1024  # For a p other than 1, 2 and infinity, more are grouped into this many.
_BLOCK_CELLS = 1 << 18
_KEYS = ("values", "shares", "nominal", "p", "typical")


class Distribution(NamedTuple):
    """The known training values of one column, in order, with each one's share of the rows."""

    values: Floats
    shares: Floats
    nominal: bool
    p: float
    typical: float = 0.0  # the root of the average term between two of them

    @classmethod
    def of(cls, column: Floats, nominal: bool, p: float) -> Self:
        known = np.sort(column[~np.isnan(column)]).astype(FLOAT64)
        values, counts = np.unique(known, return_counts=True)
        if not nominal and p not in (1, 2) and len(values) > _MOST_VALUES:
            starts = np.arange(_MOST_VALUES) * len(known) // _MOST_VALUES
            counts = np.diff(starts, append=len(known))
            values = np.add.reduceat(known / np.repeat(counts, counts), starts)
        made = cls(values, counts / len(known), nominal, p)
        return made._replace(typical=float(made._power_mean(made.from_all(values))))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values, shares, nominal, p, typical = (record[key] for key in _KEYS)
        values = finite(values, FLOAT64, (None,), "a column's values")
        need(p > 0 and typical >= 0, "a missing cell's cost")
        return cls(values, finite(shares, FLOAT64, values.shape, "a share"), nominal, p, typical)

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

    def _power_mean(self, sizes: Floats) -> Floats:
        largest = np.maximum(sizes.max(axis=-1, keepdims=True), np.finfo(FLOAT64).tiny)
        unit = 1 / largest if self.p > 8 else unit_for(largest)
        total = (self.shares * (sizes * unit) ** self.p).sum(axis=-1)
        return total ** (1 / self.p) / unit[..., 0]


class MissingCosts(NamedTuple):
    """Appends to a row what each of its cells counts as against a missing one."""

    distributions: list[Distribution]

    @classmethod
    def of(cls, rows: Floats, nominal: Array, p: float) -> Self:
        columns = zip(rows.T, nominal.tolist(), strict=True)
        return cls([Distribution.of(cells, is_nominal, p) for cells, is_nominal in columns])

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        wide = np.empty((len(rows), 2 * rows.shape[1]), rows.dtype)
        wide[:, : rows.shape[1]] = rows
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for column, known in enumerate(self.distributions):
                cells = rows[:, column].astype(FLOAT64)
                costs = np.fmax(known.from_all(cells), known.typical)
                wide[:, rows.shape[1] + column] = np.where(np.isnan(cells), known.typical, costs)
        return wide

    def record(self) -> Record:
        spreads = [dict(zip(_KEYS, known, strict=True)) for known in self.distributions]
        return {"type": "fillers", "spreads": spreads}

    @classmethod
    def from_record(cls, record: Record, width: int) -> tuple[Self, int]:
        need(2 * len(record["spreads"]) == width, "the map's width")
        return cls(list(map(Distribution.from_record, record["spreads"]))), width // 2


def flag_missing(flags: Array | None, rows: Floats) -> Array:
    missing = np.isnan(rows).any(axis=0) * np.uint8(KINDS["has_missing"])
    return np.asarray(missing if flags is None else flags | missing)
