"""Maps of the rows, after which a metric is a plainer one."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from knn._data.rules import rounding_of, tame_ranges
from knn._data.scaling import Moments, Scaling
from knn._metrics.whitening import whitening
from knn._runtime.dispatch import build_of
from knn._runtime.errors import RowError, cell_error, check_finite
from knn._runtime.records import finite, need
from knn._runtime.threads import all_true
from knn._runtime.types import FLOAT32, FLOAT64, Array, Floats, Parameters, Record

_SAMPLE = 128


@dataclasses.dataclass(eq=False, repr=False)
class Training:
    """What a metric is fitted on."""

    rows: Floats
    params: Parameters
    n_jobs: int | None
    name: str = "X"
    kinds: list[str] | None = None  # of the columns, if any is not numeric
    has_missing: bool = False
    robust: Sequence[int] = ()  # the columns that have wild cells

    @functools.cached_property
    def moments(self) -> Moments:
        return Moments.measure(self.rows, self.n_jobs, self.name, self.has_missing)

    def tame_ranges(self) -> dict[int, tuple[float, float]]:
        if not self.robust:
            return {}
        return tame_ranges(self.rows, self.moments.low, self.moments.high, self.robust)

    def are(self, kind: str) -> Array:
        return np.equal(self.kinds or ["numeric"] * self.rows.shape[1], kind)


class RowMap(Protocol):
    @classmethod
    def fit(cls, training: Training) -> Self: ...

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        """A new array in the same precision, which an index may keep. Errors call it `name`."""

    def record(self) -> Record: ...

    @classmethod
    def from_record(cls, record: Record, width: int) -> tuple[Self, int]:
        """The map, if it gives rows of this `width`; and the width of those that it takes."""


class Projection(NamedTuple):
    """`(row - origin) @ matrix`. Centring keeps the digits of rows with a large offset."""

    origin: Floats
    panels: Floats  # the matrix, in slices of its columns
    width: int

    @classmethod
    def of(cls, origin: Floats, matrix: Floats) -> Self:
        panel_width, width = build_of("row_map_loops").PANEL_WIDTH, matrix.shape[1]
        padded = np.pad(matrix, ((0, 0), (0, -width % panel_width)))
        panels = padded.reshape(len(matrix), -1, panel_width).transpose(1, 0, 2)
        return cls(origin, np.ascontiguousarray(panels), width)

    @classmethod
    def fit(cls, training: Training) -> Self:
        rows, moments, VI = training.rows, training.moments, training.params.get("VI")
        if ranges := training.tame_ranges():  # One wild cell would set its column's variance.
            tame = [(low <= rows[:, i]) & (rows[:, i] <= high) for i, (low, high) in ranges.items()]
            if (kept := np.all(tame, axis=0)).sum() > len(rows) / 2:
                moments = Moments.measure(rows := rows[kept], training.n_jobs)
        matrix = whitening(rows, moments, VI, training.name, training.n_jobs)
        return cls.of(moments.mean / moments.unit, matrix)

    @property
    def matrix(self) -> Floats:
        return np.hstack(list(self.panels))[:, : self.width].copy()

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        out = np.empty((len(rows), self.width), rows.dtype)
        cost = self.panels.size / 30 + rows.shape[1]
        if not _maps("project", (rows, self.origin, self.panels, out), cost, name, n_jobs):
            after = f", values that overflow {rows.dtype} under this metric. Rescale the data."
            raise RowError(name, "has, at", _first(~np.isfinite(out)), None, after)
        return out

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        """δᵀMδ is the sum of δⱼ (Mδ)ⱼ. A column that goes with the others can go below 0."""
        differences, root = queries.astype(FLOAT64) - rows, self.matrix
        return differences * (relative(differences @ root) @ root.T)

    def record(self) -> Record:
        return {"type": "projection", "origin": self.origin, "matrix": self.matrix}

    @classmethod
    def from_record(cls, record: Record, width: int | None) -> tuple[Self, int]:
        origin = finite(record["origin"], FLOAT64, (None,), "the origin")
        matrix = finite(record["matrix"], FLOAT64, (len(origin), width), "the map")
        return cls.of(origin, matrix), len(origin)


class Directions:
    """Rows scaled to length 1: half their squared distance is 1 − cos.

    In float32, those that are close together keep their digits only around an `origin`.
    """

    _stored_as = "directions"

    def __init__(self, origin: Floats) -> None:
        self.origin = origin

    @classmethod
    def fit(cls, training: Training) -> Self:
        return cls(np.zeros(training.rows.shape[1])).centred(training.rows)

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        out = np.empty_like(rows)
        if not _maps("normalize", (rows, self.origin, out), 10 + rows.shape[1], name, n_jobs):
            after = ", which has no direction and so no cosine distance. Leave it out."
            raise RowError(name, "has only zeros in", _first(np.isnan(out)), None, after)
        return out

    def centred(self, rows: Floats) -> Self:
        if rows.dtype == FLOAT32:
            with contextlib.suppress(ValueError):  # Mapping all the rows names the fault's own row.
                return type(self)(self.apply(sample_of(rows).astype(FLOAT64), "X", 1).mean(axis=0))
        return self

    def record(self) -> Record:
        return {"type": self._stored_as, "origin": self.origin}

    @classmethod
    def from_record(cls, record: Record, width: int) -> tuple[Self, int]:
        origin = finite(record["origin"], FLOAT64, (width,), "the origin")
        need(np.abs(origin).max() < 2 and (cls is not Sphere or width == 3), "the origin")
        return cls(origin), 2 if cls is Sphere else width


class Sphere(Directions):
    """(latitude, longitude) as a direction from the centre: the chord grows with the arc."""

    _stored_as = "sphere"

    @classmethod
    def fit(cls, training: Training) -> Self:
        if (d := training.rows.shape[1]) != 2:
            wanted = "haversine takes two columns, latitude and longitude"
            raise ValueError(f"{wanted}, but {training.name} has {d}.")
        return cls(np.zeros(3)).centred(training.rows)

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        out = np.empty((len(rows), 3), rows.dtype)
        if not _maps("place_on_sphere", (rows, self.origin, out), 30, name, n_jobs):
            advice = "haversine takes (latitude, longitude) in radians: see numpy.radians."
            beyond = np.abs(rows[:, :1]) > rows.dtype.type(math.pi / 2)
            raise cell_error(name, "a latitude past ±π/2", beyond, advice)
        return out

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        terms = np.sin((queries.astype(FLOAT64) - rows) / 2) ** 2
        terms[:, 1] *= np.cos(queries[:, 0]) * np.cos(rows[:, 0])
        return terms


class Ranges(NamedTuple):
    """Columns divided by their training range, for Gower's distance, which skips missing cells."""

    scaling: Scaling
    passes_missing: bool
    rounding: Floats | None = None  # In a constant column, a mapped cell this near 0 is 0.

    @classmethod
    def fit(cls, training: Training) -> Self:
        rows, moments = training.rows, training.moments
        if ranges := training.tame_ranges():
            moments = moments.within(rows, ranges)
        scaling = Scaling.minmax(moments).only(numeric := training.are("numeric"))
        if not (constant := numeric & ~moments.varies).any():
            return cls(scaling, training.has_missing)
        return cls(scaling, training.has_missing, rounding_of(moments.low, rows.dtype) * constant)

    def apply(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        mapped = self.scaling.apply(rows, rows.dtype, n_jobs, name, self.passes_missing)
        if self.rounding is not None:
            mapped[np.abs(mapped) <= self.rounding] = 0
        return mapped

    def record(self) -> Record:
        record = {"type": "ranges", "scaling": self.scaling.record(), "gaps": self.passes_missing}
        return record | {"rounding": self.rounding}

    @classmethod
    def from_record(cls, record: Record, width: int) -> tuple[Self, int]:
        if (rounding := record.get("rounding")) is not None:  # Format 1 has none.
            rounding = finite(rounding, FLOAT64, (width,), "a column's rounding")
        scaling = Scaling.from_record(record["scaling"], width)
        return cls(scaling, record["gaps"] is True, rounding), width


def sample_of(rows: Floats) -> Floats:
    """The rows that a map fitted on a sample looks at. A sample is its own sample."""
    return rows[:: -(-len(rows) // _SAMPLE)]


def relative(values: Floats) -> Floats:
    """Each row over its largest magnitude, so that no power of it overflows."""
    largest = np.abs(values).max(axis=1, keepdims=True)
    return values / np.where(largest > 0, largest, 1)


def _maps(loop: str, arrays: Sequence[Floats], cost: float, name: str, n_jobs: int | None) -> bool:
    """Map `arrays[0]`. NaN or infinity is refused here, other faults by the caller."""
    task = functools.partial(getattr(build_of("row_map_loops"), loop), *arrays)
    if not (went_well := all_true(task, len(arrays[0]), cost, n_jobs)):
        check_finite(arrays[0], name)
    return went_well


def _first(faults: Array) -> int:
    return int(np.argmax(faults.any(axis=1)))
