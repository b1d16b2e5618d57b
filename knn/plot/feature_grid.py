"""A plane through a table: two columns vary, and the others stay at a typical value."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from knn._data.column_reader import DATE, DURATION, NUMBER, ZONED_DATE
from knn._data.columns import NUMERIC
from knn._data.schema import Schema
from knn._data.table import Table
from knn._runtime.types import Array, Columns, Data, Floats, Integers, Label

_DAY = 86_400  # matplotlib counts dates in days.


class Scale(NamedTuple):
    """One axis of a picture, and where each row lies on it."""

    name: str
    places: Floats
    limits: tuple[float, float]
    levels: list[str] | None = None  # Categories lie at 0, 1, 2 and so on.
    is_date: bool = False

    @classmethod
    def around(cls, label: Label, values: Floats) -> Self:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        margin = 0.06 * ((high - low) or abs(high) or 1)
        name = f"column {label}" if isinstance(label, int) else str(label)
        return cls(name, values, (low - margin, high + margin))

    def at(self, fractions: Floats) -> Floats:
        return self.limits[0] + fractions * (self.limits[1] - self.limits[0])


class FeatureGrid:
    """The plane of the two `features` of `X`, whose kinds may be `declared` as in `columns`."""

    def __init__(self, X: Data, features: Sequence[Label], declared: Columns | None) -> None:
        self._table = Table(X, "X")
        found, rows = Schema.of_table(self._table, declared, "decision_boundary", False, True)
        found.check(rows, "X", allow_missing=True)
        self._schema, self._columns = found, list(map(found.column, range(found.width)))
        self._encoded = dict(zip(found.positions, rows.T.astype(np.float64), strict=True))
        listed = list(features) if np.iterable(features) and not isinstance(features, str) else []
        self._chosen = list(found.by_position(dict.fromkeys(listed), "features"))
        if len(listed) != 2 or len(self._chosen) != 2:
            raise ValueError(f"features must be two different columns of X, not {features!r}.")
        self.across, self.up = map(self._scale, self._chosen)

    def queries(self, x: Floats, y: Floats) -> Any:
        """A table like `X`, with a row for each point of the unit square."""
        varying = dict(zip(self._chosen, (self.across.at(x), self.up.at(y)), strict=True))
        columns = [
            self._varied(i, varying[i]) if i in varying else self._typical(i, len(x))
            for i in range(self._schema.width)
        ]
        if self._table.names is None:
            numeric = self._table.cells.dtype.kind in "fiub"
            return np.array(columns, np.float64 if numeric else object).T
        import narwhals as nw

        backend = self._table.cells.implementation
        named = {}
        for i, (label, column) in enumerate(zip(self._table.names, columns, strict=True)):
            if isinstance(column, np.ndarray):
                column = nw.new_series(label, column, backend=backend)
                if self._columns[i].holds == ZONED_DATE:
                    column = column.dt.replace_time_zone("UTC")
            named[label] = nw.maybe_reset_index(column).to_native()
        return nw.from_dict(named, backend=backend).to_native()

    def _scale(self, position: int) -> Scale:
        label, column = self._schema.label(position), self._columns[position]
        if position not in self._encoded:
            raise ValueError(f"features names {label!r}, which is empty or ignored.")
        values = self._encoded[position]
        if column.kind == "numeric":
            is_date = column.holds in (DATE, ZONED_DATE)
            return Scale.around(label, values / (_DAY if is_date else 1))._replace(is_date=is_date)
        rows = self._level_rows(position)
        codes, spellings = self._table.column(position).distinct()
        places = np.where(np.isnan(values), np.nan, np.searchsorted(values[rows], values))
        levels = [str(spellings[code]) for code in codes[rows]]
        return Scale.around(label, places)._replace(limits=(-0.5, len(rows) - 0.5), levels=levels)

    def _level_rows(self, position: int) -> Integers:
        """A row for each category, in order."""
        levels, rows = np.unique(self._encoded[position], return_index=True)
        return rows[~np.isnan(levels)]

    def _varied(self, position: int, places: Floats) -> Any:
        column = self._columns[position]
        if column.kind != "numeric":
            return self._take(position, self._level_rows(position)[np.rint(places).astype(int)])
        if column.holds == NUMBER:
            return places
        if column.holds == DURATION:
            return (places * 1e6).astype("m8[us]")
        return (places * _DAY * 1e6).astype("M8[us]")

    def _typical(self, position: int, count: int) -> Any:
        """The median, or the mode of a nominal column, `count` times."""
        column, row = self._columns[position], 0
        if position in self._encoded:
            values = self._encoded[position]
            known = values[~np.isnan(values)]
            if column == NUMERIC:
                return np.full(count, np.median(known))
            if column.kind == "nominal":
                typical = np.bincount(known.astype(int)).argmax()
            else:  # A level or a date that occurs, so that the column keeps its type.
                typical = np.quantile(known, 0.5, method="lower")
            row = int(np.argmax(values == typical))
        return self._take(position, np.full(count, row))

    def _take(self, position: int, rows: Array) -> Any:
        if self._table.names is None:
            return self._table.cells[rows, position]
        return self._table.cells.get_column(self._schema.label(position))[rows]
