"""Metrics that are a map of the rows followed by a plainer search."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from knn._dispatch import build_of
from knn._parallel import all_true
from knn._scaling import Scaling
from knn._validation import FLOAT32, FLOAT64, Floats, RowError, cell_error, check_finite

_SAMPLE = 128


class RowMap(Protocol):
    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        """The mapped rows, in the same precision. Errors call them `name`."""


class Projection(NamedTuple):
    """`(row - origin) @ matrix`. Centring keeps the digits of rows with a large offset."""

    origin: Floats
    panels: Floats  # the matrix, in slices of its columns
    width: int

    @classmethod
    def of(cls, origin: Floats, matrix: Floats) -> Projection:
        panel_width, width = build_of("_maps").PANEL_WIDTH, matrix.shape[1]
        padded = np.pad(matrix, ((0, 0), (0, -width % panel_width)))
        panels = padded.reshape(len(matrix), -1, panel_width).transpose(1, 0, 2)
        return cls(origin, np.ascontiguousarray(panels), width)

    @property
    def matrix(self) -> Floats:
        return np.hstack(list(self.panels))[:, : self.width].copy()

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        out = np.empty((len(rows), self.width), rows.dtype)
        task = functools.partial(build_of("_maps").project, rows, self.origin, self.panels, out)
        if not _all_finite(task, rows, self.panels.size / 30 + rows.shape[1], name, n_jobs):
            advice = f"that overflow {rows.dtype} under this metric. Rescale the data."
            raise RowError(name, "has, at", _first(~np.isfinite(out)), f", values {advice}")
        return out


class Directions(NamedTuple):
    """Rows scaled to length 1: half their squared distance is 1 − cos."""

    origin: Floats

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        out = np.empty_like(rows)
        task = functools.partial(build_of("_maps").normalize, rows, self.origin, out)
        if not _all_finite(task, rows, 10 + rows.shape[1], name, n_jobs):
            after = ", which has no direction and so no cosine distance. Leave it out."
            raise RowError(name, "has only zeros in", _first(np.isnan(out)), after)
        return out


class Sphere(NamedTuple):
    """(latitude, longitude) as a unit vector: the chord grows with the arc."""

    origin: Floats

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        out = np.empty((len(rows), 3), rows.dtype)
        task = functools.partial(build_of("_maps").place_on_sphere, rows, self.origin, out)
        if not _all_finite(task, rows, 30, name, n_jobs):
            advice = "haversine takes (latitude, longitude) in radians: see numpy.radians."
            beyond = np.abs(rows[:, :1]) > rows.dtype.type(math.pi / 2)
            raise cell_error(name, "a latitude past ±π/2", beyond, advice)
        return out


class Ranges(NamedTuple):
    """Columns divided by their training range, for Gower's distance."""

    scaling: Scaling
    gaps: bool

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        return self.scaling.apply(rows, rows.dtype, n_jobs, name, self.gaps)


def sample_of(rows: Any) -> Any:
    """The rows that `centred` looks at. A sample is its own sample."""
    return rows[:: -(-len(rows) // _SAMPLE)]


def centred(kind: type[Directions | Sphere], width: int, rows: Floats) -> RowMap:
    """In float32, unit vectors that are close together keep their digits only around a centre."""
    plain = kind(np.zeros(width))
    if rows.dtype != FLOAT32:
        return plain
    try:
        sample = plain.apply(sample_of(rows).astype(FLOAT64), "X", 1)
    except ValueError:  # Mapping all the rows names the fault by its own row.
        return plain
    return kind(sample.mean(axis=0))


def _all_finite(task: Any, rows: Floats, cost: float, name: str, n_jobs: int | None) -> bool:
    """Map all rows. NaN or infinity among them is refused here, other faults by the caller."""
    if not (finite := all_true(task, len(rows), cost, n_jobs)):
        check_finite(rows, name)
    return finite


def _first(faults: Any) -> int:
    return int(np.argmax(faults.any(axis=1)))
