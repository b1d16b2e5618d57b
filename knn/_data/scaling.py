"""Column statistics, and the scalings made from them, at any offset and magnitude.

Sums run on each column times a power of two (its `unit`), so that no square overflows or
vanishes. A mean is held in two parts, because at a large offset its rounding alone can be a good
part of the standard deviation.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from knn._data import rules
from knn._runtime.dispatch import build_of
from knn._runtime.errors import cell_error, check_finite
from knn._runtime.records import finite, need
from knn._runtime.types import FLOAT64, Array, DType, Floats, Record

_BLOCK_CELLS = 1 << 16  # A block stays in cache through several passes.
_SPAN_CELLS = 1 << 22
_KEYS = ("unit", "origin", "residual", "spread")


def unit_for(magnitude: Floats | float) -> Floats:
    """A power of two that brings `magnitude` near 1."""
    return np.ldexp(1.0, -np.maximum(np.frexp(magnitude)[1], -1000))


class Moments(NamedTuple):
    """What scaling needs to know of each column. The last three are of the column times `unit`."""

    n_rows: int
    dtype: DType
    low: Floats
    high: Floats
    unit: Floats
    mean: Floats
    residual: Floats  # What rounding left out of `mean`.
    deviation: Floats

    @property
    def varies(self) -> Array:
        """Which columns are not constant, even but for rounding."""
        return rules.varies(self.low, self.high, self.dtype)

    def within(self, rows: Floats, ranges: Mapping[int, tuple[float, float]]) -> Self:
        """For the columns of `rows` that have a range, the moments of the cells inside it."""
        fields = np.array(self[2:])
        for place, (low, high) in ranges.items():
            cells = rows[:, place]
            inside = self.measure(cells[(low <= cells) & (cells <= high), None])
            fields[:, place] = np.ravel(inside[2:])
        return type(self)(self.n_rows, self.dtype, *fields)

    @classmethod
    def measure(
        cls, rows: Floats, n_jobs: int | None = None, name: str = "X", missing: bool = False
    ) -> Self:
        """With `missing`, of each column's known cells."""
        if missing:
            columns = [cls.measure(cells[~np.isnan(cells), None], n_jobs, name) for cells in rows.T]
            return cls(len(rows), rows.dtype, *map(np.hstack, list(zip(*columns, strict=True))[2:]))
        if len(rows) > (span := cls.span(rows.shape[1])):
            spans = [rows[start : start + span] for start in range(0, len(rows), span)]
            moments = cls.merge([cls._of_span(part, n_jobs) for part in spans])
        else:
            moments = cls._of_span(rows, n_jobs)
        if not np.isfinite(moments.mean).all():
            check_finite(rows, name)
        return moments

    @staticmethod
    def span(width: int) -> int:
        """Rows are measured this many at a time, and then merged, on one machine or on many."""
        return max(_SPAN_CELLS // width, 1024)

    @classmethod
    def _of_span(cls, rows: Floats, n_jobs: int | None) -> Self:
        (n, d), measure = rows.shape, build_of("scaling_loops").measure
        size = max(_BLOCK_CELLS // d, 128)  # A block of few rows is no larger than its moments.
        blocks = np.empty((-(-n // size), 7, d))
        measure(np.ascontiguousarray(rows), size, blocks, n_jobs)
        parts = [cls(min(size, n - i * size), rows.dtype, *b[:6]) for i, b in enumerate(blocks)]
        return cls.merge(parts)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """The moments of all the parts' rows together."""
        if len(parts) == 1:
            return parts[0]
        fields = map(np.array, zip(*parts, strict=True))
        counts, _, lows, highs, units, means, residuals, deviations = fields
        low, high = lows.min(axis=0), highs.max(axis=0)
        unit = unit_for(np.maximum(-low, high))
        shares = (counts / counts.sum())[:, None]
        with np.errstate(all="ignore"):
            ratios = unit / units
            mean = (shares * (means * ratios)).sum(axis=0)
            offsets = (means * ratios - mean) + residuals * ratios
            residual = (shares * offsets).sum(axis=0)
            squares = (deviations * ratios) ** 2 + (offsets - residual) ** 2
            variance = (shares * squares).sum(axis=0)
        n_rows, dtype = int(counts.sum()), parts[0].dtype
        return cls(n_rows, dtype, low, high, unit, mean, residual, np.sqrt(variance))


class Scaling(NamedTuple):
    """The map `(x * unit - origin - residual) / spread` of each column, computed in float64."""

    unit: Floats
    origin: Floats
    residual: Floats
    spread: Floats

    @classmethod
    def standard(cls, moments: Moments) -> Self:
        """A constant column is only shifted, to 0, here and in `minmax`."""
        scaling = cls(moments.unit, moments.mean, moments.residual, moments.deviation)
        return scaling.only(moments.varies, moments.low)

    @classmethod
    def minmax(cls, moments: Moments) -> Self:
        low, high = moments.low * moments.unit, moments.high * moments.unit
        scaling = cls(moments.unit, low, np.zeros(len(low)), high - low)
        return scaling.only(moments.varies, moments.low)

    def without_constants(self, moments: Moments, spared: Array | bool = False) -> Self:
        """A constant column gets a `unit` of 0, so that whatever a query holds there becomes 0.

        If no column varies, as in a single row, they stay: they are all there is to measure.
        """
        if (varies := moments.varies).all() or not varies.any():
            return self
        kept = varies | spared
        return self._replace(unit=self.unit * kept, origin=np.where(kept, self.origin, 0.0))

    def only(self, columns: Array, shift: Floats | float = 0.0) -> Self:
        """Where `columns` is false, it only subtracts `shift`."""
        if np.count_nonzero(columns) == len(columns):
            return self
        others = (1.0, shift, 0.0, 1.0)
        return type(self)(*(np.where(columns, a, b) for a, b in zip(self, others, strict=True)))

    def apply(
        self,
        rows: Floats,
        dtype: DType,
        n_jobs: int | None = None,
        name: str = "X",
        missing: bool = False,
        backward: bool = False,
    ) -> Floats:
        """With `missing`, NaN passes through. `backward` undoes the map."""
        result = np.empty(rows.shape, dtype)
        if not build_of("scaling_loops").scale(rows, *self, backward, result, n_jobs):
            if not missing:
                check_finite(rows, name)
            if np.isinf(result).any():
                advice = f"It is so far from the training rows that scaling it overflows {dtype}."
                raise cell_error(name, "an extreme value", np.isinf(result), advice)
        return result

    def record(self) -> Record:
        return dict(zip(_KEYS, self, strict=True))

    @classmethod
    def from_record(cls, record: Record, width: int | None = None) -> Self:
        shape = (width or len(record["unit"]),)
        scaling = cls(*(finite(record[key], FLOAT64, shape, key) for key in _KEYS))
        need(scaling.unit.min() >= 0 and scaling.spread.min() > 0, "a scale")
        return scaling


def _for_distances(
    scaling: Callable[[Moments], Scaling], moments: Moments, spared: Array | bool = False
) -> Scaling:
    return scaling(moments).without_constants(moments, spared)


SCALINGS = {
    "standard": functools.partial(_for_distances, Scaling.standard),
    "minmax": functools.partial(_for_distances, Scaling.minmax),
}
