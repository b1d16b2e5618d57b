"""Column statistics, and the scalings made from them, at any offset and magnitude.

Sums run on each column times a power of two (its `unit`), so that no square overflows or
vanishes. A mean is held in two parts, because at a large offset its rounding alone can be a good
part of the standard deviation.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from knn._dispatch import build_of
from knn._parallel import all_true, run
from knn._validation import Floats, cell_error, check_finite

_BLOCK_CELLS = 1 << 16  # A block stays in cache through several passes.
_SPAN_CELLS = 1 << 22
_CELL_COST = 0.5  # Nanoseconds.


def unit_for(magnitude: Any) -> Floats:
    """A power of two that brings `magnitude` near 1."""
    return np.ldexp(1.0, -np.maximum(np.frexp(magnitude)[1], -1000))


class Moments(NamedTuple):
    """What scaling needs to know of each column. The last three are of the column times `unit`."""

    n_rows: int
    low: Floats
    high: Floats
    unit: Floats
    mean: Floats
    residual: Floats  # What rounding left out of `mean`.
    deviation: Floats

    @classmethod
    def measure(
        cls, rows: Floats, n_jobs: int | None = None, name: str = "X", gaps: bool = False
    ) -> Moments:
        """With `gaps`, of each column's known cells."""
        if gaps:
            columns = [cls.measure(cells[~np.isnan(cells), None], n_jobs, name) for cells in rows.T]
            return cls(len(rows), *map(np.hstack, list(zip(*columns, strict=True))[1:]))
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
    def _of_span(cls, rows: Floats, n_jobs: int | None) -> Moments:
        (n, d), measure = rows.shape, build_of("_scalers").measure
        size = max(_BLOCK_CELLS // d, 128)  # A block of few rows is no larger than its moments.
        blocks = np.empty((-(-n // size), 7, d))
        task = functools.partial(measure, np.ascontiguousarray(rows), size, blocks)
        run(task, len(blocks), min(size, n) * (d + 8) * _CELL_COST, n_jobs)
        return cls.merge(
            [cls(min(size, n - i * size), *block[:6]) for i, block in enumerate(blocks)]
        )

    @classmethod
    def merge(cls, parts: Sequence[Moments]) -> Moments:
        """The moments of all the parts' rows together."""
        if len(parts) == 1:
            return parts[0]
        counts, lows, highs, units, means, residuals, deviations = map(
            np.array, zip(*parts, strict=True)
        )
        low, high = lows.min(axis=0), highs.max(axis=0)
        unit = unit_for(np.maximum(-low, high))
        shares = (counts / counts.sum())[:, None]
        with np.errstate(all="ignore"):
            ratios = unit / units
            mean = (shares * (means * ratios)).sum(axis=0)
            gaps = (means * ratios - mean) + residuals * ratios
            residual = (shares * gaps).sum(axis=0)
            variance = (shares * ((deviations * ratios) ** 2 + (gaps - residual) ** 2)).sum(axis=0)
        return cls(int(counts.sum()), low, high, unit, mean, residual, np.sqrt(variance))


class Scaling(NamedTuple):
    """The map `(x * unit - origin - residual) / spread` of each column, computed in float64."""

    unit: Floats
    origin: Floats
    residual: Floats
    spread: Floats

    @classmethod
    def standard(cls, moments: Moments) -> Scaling:
        return cls._unless_constant(moments, moments.mean, moments.residual, moments.deviation)

    @classmethod
    def minmax(cls, moments: Moments) -> Scaling:
        low, high = moments.low * moments.unit, moments.high * moments.unit
        return cls._unless_constant(moments, low, 0.0, high - low)

    @classmethod
    def _unless_constant(cls, moments: Moments, origin: Any, residual: Any, spread: Any) -> Scaling:
        """A constant column is only shifted, to exactly 0."""
        varies = moments.low < moments.high
        return cls(
            np.where(varies, moments.unit, 1.0),
            np.where(varies, origin, moments.low),
            np.where(varies, residual, 0.0),
            np.where(varies, spread, 1.0),
        )

    def only(self, columns: Any) -> Scaling:
        """Leaves the columns where `columns` is false as they are."""
        identity = (1.0, 0.0, 0.0, 1.0)
        return Scaling(*(np.where(columns, a, b) for a, b in zip(self, identity, strict=True)))

    def apply(
        self,
        rows: Floats,
        dtype: np.dtype[Any],
        n_jobs: int | None = None,
        name: str = "X",
        gaps: bool = False,
    ) -> Floats:
        return self._map(rows, dtype, False, n_jobs, name, gaps)

    def undo(self, rows: Floats) -> Floats:
        return self._map(rows, rows.dtype, True, None, "X", False)

    def _map(
        self,
        rows: Floats,
        dtype: np.dtype[Any],
        backward: bool,
        n_jobs: int | None,
        name: str,
        gaps: bool,
    ) -> Floats:
        result = np.empty(rows.shape, dtype)
        task = functools.partial(build_of("_scalers").scale, rows, *self, backward, result)
        if not all_true(task, len(rows), (rows.shape[1] + 8) * _CELL_COST, n_jobs):
            if not gaps:
                check_finite(rows, name)
            if np.isinf(result).any():
                advice = f"It is so far from the training rows that scaling it overflows {dtype}."
                raise cell_error(name, "an extreme value", np.isinf(result), advice)
        return result


SCALINGS = {"standard": Scaling.standard, "minmax": Scaling.minmax}
