"""The one way from what a caller passes to the numeric rows that a searcher takes."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self, cast

import numpy as np

from knn._data.arrays import as_weights, is_sparse
from knn._data.column_reader import BOOLEAN, DATE, ZONED_DATE
from knn._data.rules import tame_ranges
from knn._data.scaling import SCALINGS, Moments, Scaling
from knn._data.schema import Ignoring, Schema
from knn._data.table import Table, check_aligned, has_columns
from knn._runtime.checks import check_choice, check_count
from knn._runtime.errors import Renumbered, RowError
from knn._runtime.native_index import plain_width
from knn._runtime.records import array, need, positions
from knn._runtime.types import (
    FLOAT64,
    Array,
    Columns,
    ColumnWeights,
    Data,
    DType,
    Floats,
    Integers,
    Label,
    Record,
)

_MISSING_RULES = ("auto", "allow", "error")
_FARTHEST = 1000  # A wild cell is held within so many tame ranges, so that nothing overflows.


class Demands(Protocol):
    """What this room needs to know of a metric."""

    @property
    def name(self) -> str: ...
    @property
    def tabular(self) -> bool: ...
    @property
    def takes_tables(self) -> bool: ...
    @property
    def scaling(self) -> str: ...
    @property
    def source(self) -> str: ...


class Options(NamedTuple):
    """The caller's parameters of these names, and what the rows are for."""

    scale: str | None
    columns: Columns | None
    missing: str
    n_jobs: int | None
    predicts: bool = False  # A plain search keeps its columns, and the distances' unit.
    by_position: bool = False  # Whether the metric counts on getting every column.


class Preprocessor(NamedTuple):
    """The columns, precision and scaling that the training rows fixed."""

    schema: Schema
    metric: Demands
    missing: str
    dtype: DType
    n_rows: int
    kept: Integers | None = None  # the training rows with a known cell, if not all
    scale: str | None = None
    scaling: Scaling | None = None
    has_missing: bool = False
    bounds: Floats | None = None  # each column's least and greatest cell, if any has wild ones

    @classmethod
    def fit(
        cls, X: Data, metric: Demands, options: Options, owner: str, name: str = "X"
    ) -> tuple[Self, Floats]:
        """The preprocessor for `X`, and its kept rows as that leaves them."""
        scale, columns, missing, _, predicts, by_position = options
        check_scale(scale, metric)
        if metric.source == "matrix":
            _refuse_sparse_graph(X, name)
        check_choice(missing, "missing", _MISSING_RULES)
        allowed = _allows_missing(missing, X)
        scales_itself = metric.scaling == "its own" and not by_position
        is_bare = columns is None and scale not in SCALINGS and not scales_itself
        if is_bare and not allowed and (width := plain_width(X)):  # No rule applies to it.
            plain = cast(Floats, X)
            return cls(Schema(width, None, owner), metric, missing, plain.dtype, len(plain)), plain
        table = Table(X, name)
        if metric.source == "learner" and columns is None and table.is_mixed_array:
            columns = {}  # It is read by column, like a frame.
        in_frame = table.names is not None and metric.tabular
        drops_constants = scale is not None and (in_frame or scales_itself)
        ignoring = Ignoring(predicts and not by_position, predicts and drops_constants)
        schema, rows = Schema.of_table(table, columns, owner, metric.tabular, allowed, ignoring)
        fitted, kinds = cls(schema, metric, missing, rows.dtype, len(rows)), schema.kinds or ()
        if "nominal" in kinds and not metric.takes_tables:
            label = schema.label_in_rows(kinds.index("nominal"))
            raise ValueError(
                f"Column {label!r} of {name} is nominal, which a {metric.name} metric cannot take. "
                "Ignore it through `columns`, or use euclidean, manhattan or gower."
            )
        if allowed and not np.isfinite(rows).all():
            fitted, rows = fitted._without_empty_rows(rows, name)
        elif not allowed and (schema.names is not None or kinds):
            schema.check(rows, name, allow_missing=False)
        if metric.source == "learner" and fitted.is_mixed:  # Its embedding knows no units.
            return fitted._replace(schema=schema.by_column()), rows
        return fitted._scaled(rows, options, name)

    @property
    def is_mixed(self) -> bool:
        """Whether the training rows have missing cells, or categories other than true and false."""
        columns = self.schema.columns or ()
        return self.has_missing or any(c.kind == "nominal" and c.holds != BOOLEAN for c in columns)

    @property
    def robust(self) -> list[int]:
        """The places, in the rows, of the columns that are scaled without their wild cells."""
        return [] if self.bounds is None else np.flatnonzero(self.bounds[1] < np.inf).tolist()

    def column_kinds(self) -> dict[Label, str]:
        """What was decided of each column, in the words that `columns` takes."""
        schema = self.schema
        kinds = [schema.column(position).kind for position in range(schema.width)]
        for place in self.robust:
            kinds[schema.positions[place]] = "robust"
        if self.scaling is not None and not self.scaling.unit.all():
            for position in np.array(schema.positions)[self.scaling.unit == 0]:
                kinds[position] = "ignore"
        return dict(zip(schema.names or range(schema.width), kinds, strict=True))

    def transform(self, X: Data, n_jobs: int | None, name: str = "X") -> tuple[Floats, bool]:
        """The rows of `X`, encoded and scaled, and whether a cell is missing."""
        allowed = _allows_missing(self.missing, X)
        if self.metric.source == "matrix":
            _refuse_sparse_graph(X, name)
        # Rounded only after scaling, or an offset would take the digits.
        rows = self.schema.read(X, None if self.scaling else self.dtype, name, allowed)
        if self.bounds is not None:
            rows = self._bounded(rows)
        has_missing = allowed and not np.isfinite(rows).all()
        if has_missing:
            self._check_missing(rows, name)
            if (empty := np.isnan(rows).all(axis=1)).any():
                raise _empty_row_error(name, int(np.argmax(empty)))
        elif self.has_missing and not allowed:  # This searcher would take NaN for a missing cell.
            self.schema.check(rows, name, allow_missing=False)
        if self.scaling is not None:
            with Renumbered(columns=self.schema.label_in_rows):
                rows = self.scaling.apply(rows, self.dtype, n_jobs, name, has_missing)
        return rows, has_missing

    def check_pair(
        self, X: Data, y: Data | None, rows: Floats, read: Array, declared: Columns | None
    ) -> None:
        """Refuse a `y` that is out of step with `X`, or among its columns. `read` is its values."""
        if self.schema.names is not None:
            check_aligned(X=X, y=y)
            self.schema.check_no_label(X, rows, self.kept, read, y, declared)

    def weights(self, w: ColumnWeights, name: str) -> Floats:
        """A weight for every column of the input, from an array or a dict that lists some."""
        if isinstance(w, Mapping) or hasattr(w, "to_dict"):  # A pandas Series has names too.
            listed = self.schema.by_position(dict(w), name)  # type: ignore[arg-type]
            w = [listed.get(position, 1) for position in range(self.schema.width)]
        return as_weights(w, name, self.schema.width, self.dtype)

    def original(self, rows: Integers) -> Integers:
        """Numbers of kept rows as the caller counts them."""
        return rows if self.kept is None else self.kept[rows]

    def check_no_empty_rows(self, name: str = "X") -> None:
        """For where the training rows are the queries."""
        if self.kept is not None:
            raise _empty_row_error(name, int((self.kept == np.arange(len(self.kept))).sum()))

    def record(self) -> Record:
        return {
            "metric": self.metric.name,
            "missing": self.missing,
            "n_rows": self.n_rows,
            "kept": self.kept,
            "scale": self.scale,
            "has_gaps": self.has_missing,
            "features": self.schema.record(),
            "scaling": self.scaling and self.scaling.record(),
            "bounds": self.bounds,
        }

    @classmethod
    def from_record(
        cls, record: Record, metric: Demands, shape: tuple[int, int], dtype: DType
    ) -> Self:
        """`shape` is that of the kept rows, once encoded."""
        (count, width), n_rows, kept = shape, check_count(record["n_rows"], "n"), record["kept"]
        need(record["missing"] in _MISSING_RULES, "the rule for missing cells")
        if kept is not None:
            kept = positions(kept, np.int64, count, n_rows, "kept rows")
        need(n_rows == count if kept is None else (np.diff(kept) > 0).all(), "kept rows")
        scaling = None if (part := record["scaling"]) is None else Scaling.from_record(part, width)
        schema = Schema.from_record(record["features"], width, mixed=True)
        if (bounds := record.get("bounds")) is not None:  # Format 1 has none.
            bounds = array(bounds, FLOAT64, (2, width), "the bounds")
            need((bounds[0] < bounds[1]).all(), "the bounds")
        rest = n_rows, kept, record["scale"], scaling, record["has_gaps"], bounds
        return cls(schema, metric, record["missing"], dtype, *rest)

    def _scaled(self, rows: Floats, options: Options, name: str) -> tuple[Self, Floats]:
        schema, scale, n_jobs = self.schema, options.scale, options.n_jobs
        if is_auto := scale == "auto":
            scale = "standard" if self._wants_scaling(options.predicts) else None
        if scale is None and (self.metric.scaling != "its own" or options.by_position):
            return self, rows
        listed = schema.by_position(options.columns, "columns") if options.columns else {}
        declared = list(map(listed.get, schema.positions))
        numeric = [kind == "numeric" for kind in schema.kinds or ["numeric"] * len(declared)]
        tames = is_auto and (scale is not None or options.predicts)
        places = [
            place
            for place, kind in enumerate(declared)
            if numeric[place] and (kind == "robust" or (kind is None and tames))
        ]
        if scale is None and not places:
            return self, rows
        fitted, moments = self, Moments.measure(rows, n_jobs, name, self.has_missing)
        if places and (ranges := tame_ranges(rows, moments.low, moments.high, places)):
            fitted = self._replace(bounds=_bounds(ranges, rows))
            moments, rows = moments.within(rows, ranges), fitted._bounded(rows)
        if scale is None:
            return fitted, rows
        scaling = SCALINGS[scale](moments, np.array([kind is not None for kind in declared]))
        scaling = scaling.only(np.array(numeric))
        rows = scaling.apply(rows, rows.dtype, n_jobs, name, self.has_missing)
        return fitted._replace(scale=scale, scaling=scaling), rows

    def _wants_scaling(self, predicts: bool) -> bool:
        """Whether "auto" standardises: for a prediction from a frame, or if the units differ."""
        if self.metric.scaling != "auto":
            return False
        in_frame = predicts and self.schema.names is not None
        if self.schema.columns is None:
            return in_frame
        columns = list(map(self.schema.column, self.schema.positions))
        units = {c.holds.replace(ZONED_DATE, DATE) for c in columns if c.kind == "numeric"}
        mixed = len(units) > 1 or any(column.kind != "numeric" for column in columns)
        return bool(units) and (in_frame or mixed)

    def _bounded(self, rows: Floats) -> Floats:
        """Infinity stays, to be refused."""
        assert self.bounds is not None
        with np.errstate(over="ignore"):
            low, high = self.bounds.astype(rows.dtype)
        return np.where(np.isinf(rows), rows, np.minimum(np.maximum(rows, low), high))

    def _without_empty_rows(self, rows: Floats, name: str) -> tuple[Self, Floats]:
        missing = np.isnan(rows)
        empty = np.asarray(missing.all(axis=1))
        self._check_missing(np.where(empty[:, None], 0, rows), name)
        fitted = self._replace(has_missing=bool(missing[~empty].any()))
        if not empty.any():
            return fitted, rows
        return fitted._replace(kept=np.flatnonzero(~empty)), rows[~empty]

    def _check_missing(self, rows: Floats, name: str) -> None:
        advice = f"A {self.metric.name} metric cannot take missing cells. "
        # Only the caller knows whether a function takes NaN.
        is_vouched_for = self.metric.source == "function" and self.missing == "allow"
        self.schema.check(rows, name, self.metric.takes_tables or is_vouched_for, advice)


def check_scale(scale: str | None, metric: Demands) -> None:
    check_choice(scale, "scale", ("auto", *SCALINGS, None))
    if scale in SCALINGS and metric.scaling == "never":
        raise ValueError(f"scale={scale!r} does not apply to the {metric.name} metric. Pass None.")


def _bounds(ranges: dict[int, tuple[float, float]], rows: Floats) -> Floats:
    bounds, most = (
        np.full((2, rows.shape[1]), [[-np.inf], [np.inf]]),
        float(np.finfo(rows.dtype).max),
    )
    for place, (low, high) in ranges.items():
        reach = _FARTHEST * (high - low)
        bounds[:, place] = np.array([max(low - reach, -most), min(high + reach, most)], rows.dtype)
    return bounds


def _refuse_sparse_graph(X: Data, name: str) -> None:
    if is_sparse(X):
        raise TypeError(
            f"{name} is a sparse graph, and metric='precomputed' needs the distance of every pair. "
            "Pass those, or the rows themselves with their metric. Do not make the graph dense: "
            "the pairs that it leaves out would be at distance 0."
        )


def _allows_missing(missing: str, X: Data) -> bool:
    return missing == "allow" or (missing == "auto" and has_columns(X))


def _empty_row_error(name: str, row: int) -> RowError:
    after = ", apart from ignored columns, so it has no neighbours. Leave the row out."
    return RowError(name, "has no known cell in", row, None, after)
