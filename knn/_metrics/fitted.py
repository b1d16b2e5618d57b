"""A metric with its parameters and its map, as the kernels take it."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from knn._data.arrays import as_weights
from knn._data.preprocessor import Preprocessor
from knn._metrics.missing_cost import Distribution, MissingCosts, find_missing, flag_missing
from knn._metrics.row_maps import Ranges, RowMap, Training
from knn._metrics.table import PLAIN, Metric, named
from knn._runtime.checks import suggestion
from knn._runtime.errors import Renumbered
from knn._runtime.native_index import KINDS
from knn._runtime.records import array, need
from knn._runtime.types import Array, Floats, Parameters, Record

# A misspelling of one of these arrives among a metric's parameters.
_KEYWORDS = ("metric", "leaf_size", "n_jobs", "condensed", "columns", "scale", "missing")


class FittedMetric(NamedTuple):
    """The bindings unpack these fields in this order."""

    metric: Metric
    p: float
    root: str
    weights: Floats | None = None
    flags: Array | None = None
    row_map: RowMap | MissingCosts | None = None
    missing: str | None = None  # "fill" or "skip", if it takes missing cells

    @classmethod
    def fit(cls, metric: Metric, training: Training) -> Self:
        params, rows = training.params, training.rows
        if unknown := params.keys() - metric.parameters:
            takes = ", ".join(metric.parameters) or "none"
            fault = f"metric={metric.name!r} has no parameter {min(unknown)!r}. It takes: {takes}."
            raise TypeError(fault + suggestion(min(unknown), (*metric.parameters, *_KEYWORDS)))
        w = params.get("w")
        weights = None if w is None else as_weights(w, "w", rows.shape[1], rows.dtype)
        p = _checked_power(params.get("p", metric.p))
        flags = metric.column_flags(training) if metric.column_flags else None
        row_map = metric.row_map.fit(training) if metric.row_map else None
        return cls(metric, p, metric.root, weights, flags, row_map)

    def mapped(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        return rows if self.row_map is None else self.row_map.apply(rows, name, n_jobs)

    def with_missing(self, mapped: Floats, queries: Floats | None = None) -> tuple[Self, Floats]:
        """The form that takes missing cells, and the mapped training rows in that form.

        It is for these `queries`, which may be cheaper, or without them for any.
        """
        lacking = find_missing(mapped)[1]
        asked = np.ones_like(lacking) if queries is None else find_missing(queries)[1]
        columns = {column: mapped[:, column] for column in np.flatnonzero(lacking | asked).tolist()}
        form = self.taking_missing(lacking, columns)
        return form, form.widened(mapped, np.flatnonzero(asked).tolist())

    def taking_missing(self, lacking: Array, columns: Mapping[int, Floats]) -> Self:
        """The form that takes missing cells in these training `columns`, and wherever it did.

        `lacking` marks the columns in which training rows have such cells.
        """
        flags = flag_missing(self.flags, lacking)
        if isinstance(self.row_map, Ranges):
            ranges = self.row_map._replace(passes_missing=True)
            return self._replace(flags=flags, missing="skip", row_map=ranges)
        p, nominal = 1.0 if self.p == math.inf else self.p, flags & KINDS["nominal"]
        more = {i: Distribution.of(cells, bool(nominal[i]), p) for i, cells in columns.items()}
        costs = MissingCosts(self.distributions | more)
        return self._replace(flags=flags, missing="fill", row_map=costs)

    @property
    def distributions(self) -> dict[int, Distribution]:
        return self.row_map.distributions if isinstance(self.row_map, MissingCosts) else {}

    def widened(self, mapped: Floats, asked: Iterable[int]) -> Floats:
        """Training rows in this form, for queries that lack cells only in the `asked` columns.

        From any other query, their distances may come out too short, but never too long.
        """
        costs = self.row_map
        return costs.widen(mapped, asked) if isinstance(costs, MissingCosts) else mapped

    def record(self) -> Record:
        formula = {"name": self.metric.name, "p": self.p, "ending": self.root}
        columns = {"weights": self.weights, "kinds": self.flags, "gaps": self.missing}
        return formula | columns | {"map": self.row_map and self.row_map.record()}

    @classmethod
    def from_record(cls, record: Record, rows: Floats) -> tuple[Self, int]:
        """The metric of these mapped `rows`, and their width before the map."""
        metric, p, missing = named(record["name"]), record["p"], record["gaps"]
        weights, flags, width = record["weights"], record["kinds"], rows.shape[1]
        need(type(p) is float and (p > 0 if "p" in metric.parameters else p == metric.p), "p")
        need(record["ending"] == metric.root, "the metric's root")
        kind = metric.row_map or (MissingCosts if missing else None)
        row_map, width = kind.from_record(record["map"], width) if kind else (None, width)
        skips = isinstance(row_map, Ranges) and row_map.passes_missing
        rule = "fill" if kind is MissingCosts else "skip" if skips else None
        need(missing == rule, "the rule for missing cells")
        terms = width if missing else rows.shape[1]
        if weights is not None:
            weights = as_weights(weights, "w", terms, rows.dtype)
        if flags is not None or missing or metric.root == "mean":
            flags = array(flags, np.uint8, (terms,), "the kinds")
            need(metric.tabular and flags.max() < 8, "the kinds")
        if missing:
            need(not np.isinf(rows).any() and np.isfinite(rows[:, terms:]).all(), "a cell")
            lacking = find_missing(rows[:, :terms])[1]
            need((flag_missing(flags, lacking) == flags).all(), "the kinds")
        return cls(metric, p, metric.root, weights, flags, row_map, missing), width


PLAIN_FITS = {word: FittedMetric(metric, metric.p, metric.root) for word, metric in PLAIN.items()}


def fit_to_table(
    preprocessor: Preprocessor, rows: Floats, params: Parameters, n_jobs: int | None, name: str
) -> tuple[FittedMetric, Floats]:
    """The metric for the rows that `preprocessor` was fitted on, and those rows, mapped.

    It does not yet take missing cells.
    """
    schema, has_missing = preprocessor.schema, preprocessor.has_missing
    if params.get("w") is not None:
        params = params | {"w": preprocessor.weights(params["w"], "w")[schema.positions]}
    with Renumbered(preprocessor.kept):
        training = Training(
            rows, params, n_jobs, name, schema.kinds, has_missing, preprocessor.robust
        )
        fitted = FittedMetric.fit(named(preprocessor.metric.name), training)
        return fitted, fitted.mapped(rows, name, n_jobs)


def _checked_power(p: object) -> float:
    if type(p) is not float and (isinstance(p, bool) or not isinstance(p, numbers.Real)):
        raise TypeError(f"p must be a number, not {p!r}.")
    if not float(p) > 0:
        raise ValueError(f"p must be greater than 0, not {p}.")
    return float(p)
