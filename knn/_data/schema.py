"""The columns of the training data, and reading later rows by them."""

import numbers
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeVar

import numpy as np

from knn._data import rules
from knn._data.arrays import as_matrix, as_numbers, check_shape
from knn._data.column_reader import BOOLEAN, CATEGORY, EMPTY, NUMBER, TEXT, ColumnReader
from knn._data.columns import IGNORED, NUMERIC, Column, check_declaration, fit_column
from knn._data.spelling import key_of
from knn._data.table import Table, column_names, has_columns, pandas_numbers
from knn._runtime.checks import check_count
from knn._runtime.errors import FILL_IT_IN, Renumbered, RowError, check_finite
from knn._runtime.records import need
from knn._runtime.types import (
    FLOAT32,
    FLOAT64,
    Array,
    Columns,
    Data,
    DType,
    Floats,
    Integers,
    Label,
    Record,
)

Value = TypeVar("Value")
_FEW_ROWS = 100  # With more, converting the ignored columns may cost more than it saves.


class NoColumnError(ValueError):
    """Every column of a table is left out."""


class Ignoring(NamedTuple):
    """Which undeclared columns are left out."""

    identifiers: bool = False
    constants: bool = False


_NOTHING = Ignoring()


class Schema(NamedTuple):
    """The training columns. Encoded rows hold those at the positions `used`, in that order."""

    width: int
    names: list[Label] | None  # if they came in a frame
    owner: str  # for messages
    columns: list[Column] | None = None  # None if all are used, as plain numbers
    used: list[int] | None = None

    @classmethod
    def of_numbers(cls, X: Data, owner: str, name: str = "X") -> tuple[Self, Floats]:
        """The columns of `X`, which must hold numbers, and its rows."""
        if not has_columns(X):
            matrix = as_matrix(X, name)
            return cls(matrix.shape[1], None, owner), matrix
        table = Table(X, name)
        schema = cls(table.width, table.names, owner)
        if isinstance(rows := schema._numbers(table), ColumnReader):
            raise ValueError(
                f"Column {rows.label!r} of {name} holds {rows.holds}, but {owner} takes "
                "only numbers. Convert it, or use an estimator such as NearestNeighbors."
            )
        schema.check(rows, name, allow_missing=False)
        return schema, rows

    @classmethod
    def if_complete_numbers(cls, X: Data, owner: str) -> tuple[Self, Floats] | None:
        """Like `of_numbers`, but None for a table that `of_table` must read."""
        table = Table(X, "X")
        schema = cls(table.width, table.names, owner)
        if table.is_mixed_array or isinstance(rows := schema._numbers(table), ColumnReader):
            return None
        takes_missing = table.names is not None or table.cells.dtype == object
        return None if takes_missing and not np.isfinite(rows).all() else (schema, rows)

    @classmethod
    def of_table(
        cls,
        table: Table,
        declared: Columns | None,
        owner: str,
        by_name: bool,
        allow_missing: bool,
        ignoring: Ignoring = _NOTHING,
    ) -> tuple[Self, Floats]:
        """The columns of `table`, of any kind, and its rows, unchecked and with NaN if missing.

        With `by_name`, mixed columns are put in the order of their names, so that not even the
        rounding of a sum depends on the order in which they came. With `allow_missing`, a wholly
        empty column is ignored: it says nothing of any row. `ignoring` names what else is.
        """
        schema = cls(table.width, table.names, owner)
        rows = table.floats(schema.positions) if declared is None else None
        if rows is not None and not (
            (allow_missing and _has_empty_column(rows))
            or (ignoring.identifiers and rules.may_name_rows(table.names or ()))
            or (ignoring.constants and _has_constant_column(rows))
        ):
            return schema, rows
        declarations = schema.by_position({} if declared is None else declared, "columns")
        for position, declaration in declarations.items():
            check_declaration(declaration, schema.label(position))
        columns, encoded, singles = [IGNORED] * table.width, {}, set()
        for position in range(table.width):
            if isinstance(kind := declarations.get(position), str) and kind == "ignore":
                continue
            may_identify = ignoring.identifiers and kind is None
            if may_identify and rules.is_saved_index(schema.label(position)):
                continue
            reader = table.column(position)
            if may_identify and rules.is_unique_text(reader):
                continue
            column = fit_column(reader, kind)
            values = column.encode(reader)
            if not (allow_missing and np.isnan(values).all()):
                columns[position], encoded[position] = column, values
                if column.kind == "numeric" and reader.is_float32:
                    encoded[position] = _levelled(values) if kind is None else values
                    singles.add(position)
        undeclared = [position for position in encoded if position not in declarations]
        for position in schema._accidents(columns, encoded, undeclared, ignoring):
            columns[position] = IGNORED
            del encoded[position]
        if not encoded:
            raise NoColumnError(
                f"{table.name} has no column to search by: all are empty, ignored or identifiers. "
                "To search by an identifier, give it a kind in `columns`."
            )
        used = list(encoded)
        if by_name and schema.names and any(columns[i].kind != "numeric" for i in used):
            used.sort(key=lambda position: key_of(schema.label(position)))
        if any(column != NUMERIC for column in columns):
            schema = schema._replace(columns=columns, used=used)
        numeric = {i for i in used if columns[i].kind == "numeric"}
        return schema, _stacked([encoded[i] for i in used], bool(numeric) and numeric <= singles)

    @property
    def positions(self) -> list[int]:
        return list(range(self.width)) if self.used is None else self.used

    @property
    def kinds(self) -> list[str] | None:
        """Of the columns in use, or None if all are plain numbers."""
        return None if self.columns is None else [self.columns[i].kind for i in self.positions]

    @property
    def encodes(self) -> bool:
        """Whether any column in use holds something other than plain numbers."""
        return any(column not in (NUMERIC, IGNORED) for column in self.columns or ())

    def by_column(self) -> Self:
        """The same columns, which read an object array like a frame even if all are numbers."""
        return self._replace(columns=self.columns or [NUMERIC] * self.width, used=self.positions)

    def column(self, position: int) -> Column:
        return NUMERIC if self.columns is None else self.columns[position]

    def label(self, position: int) -> Label:
        return position if self.names is None else self.names[position]

    def label_in_rows(self, place: int) -> Label:
        return self.label(self.positions[place])

    def by_position(self, mapping: Mapping[Label, Value], name: str) -> dict[int, Value]:
        """A dict whose keys are column names or positions, with positions for keys."""
        if not isinstance(mapping, Mapping):
            raise TypeError(f"{name} must be a dict of columns or None, not {mapping!r}.")
        result = {}
        positions = _find(list(mapping), self.names or [])
        for (label, value), position in zip(mapping.items(), positions, strict=True):
            is_position = isinstance(label, numbers.Integral) and 0 <= int(label) < self.width
            if position is None and not is_position:
                raise ValueError(f"{name} names {label!r}, which is not a column of the data.")
            result[int(label) if position is None else position] = value
        return result

    def read(
        self, X: Data, dtype: DType | None = None, name: str = "X", allow_missing: bool = False
    ) -> Floats:
        """The rows of `X`. Columns are matched by name if both sides have names.

        A plain array is not checked for NaN, which the kernels do as they go. Anything else is.
        """
        if self.columns is None and not has_columns(X):
            return self._fitting(as_numbers(X, name, dtype), name, allow_missing)
        are_numbers = not self.encodes
        if self.names and are_numbers:
            plain = pandas_numbers(X, self.names, None if self.used is None else _FEW_ROWS)
            if plain is not None:
                return as_numbers(plain if self.used is None else plain[:, self.used], name, dtype)
        table = Table(X, name, allow_empty=True)
        sources = self._sources(table)
        if table.names is None and self.columns is not None:
            are_numbers &= table.cells.dtype.kind == "f"
        if not are_numbers or (rows := table.floats(sources)) is None:
            rows = self._encode(list(map(table.column, sources)))
        self.check(rows, name, allow_missing)
        with Renumbered(columns=self.label_in_rows):
            return as_numbers(rows, name, dtype)

    def read_points(self, Q: Data, dtype: DType, name: str) -> tuple[Floats, bool]:
        """Like `read` for numbers, which may be one 1-D point; and whether they are."""
        if has_columns(Q):
            return self.read(Q, dtype, name), False
        array = as_numbers(Q, name, dtype)
        return self._fitting(array[None] if array.ndim == 1 else array, name), array.ndim == 1

    def check(self, rows: Floats, name: str, allow_missing: bool, advice: str = "") -> None:
        """Refuse infinity, and NaN unless it is allowed, naming the column."""
        faults = np.isinf(rows) if allow_missing else ~np.isfinite(rows)
        if faults.any():
            row, place = divmod(int(np.argmax(faults)), rows.shape[1])
            is_missing = np.isnan(rows[row, place])
            what, advice = ("a missing value (NaN)", advice) if is_missing else ("infinity", "")
            label = self.label_in_rows(place)
            raise RowError(name, f"has {what} at", row, label, f". {advice}{FILL_IT_IN}")

    def check_no_label(
        self,
        X: Data,
        rows: Floats,
        kept: Integers | None,
        y: Array,
        given: object,
        declared: Columns | None,
    ) -> None:
        """Refuse a frame that holds `y`, as read from `given`. `rows` are its kept ones."""
        if self.names is None:
            return
        unordered = np.array([kind != "numeric" for kind in self.kinds or ["numeric"]])
        names = column_names(given)
        for target in y.reshape(len(y), -1).T:
            places = rules.moving_with(rows, target, unordered)
            for place, position in enumerate(self.positions):
                is_named = isinstance(label := self.names[position], str) and label in names
                if not (is_named or place in places) or position in self.by_position(
                    declared or {}, "columns"
                ):
                    continue
                reader = Table(X, "X").column(position)
                if rules.is_label(reader, slice(None) if kept is None else kept, target, is_named):
                    raise ValueError(
                        f"X holds the label column: {label!r} gives y away, so every score would "
                        "be too good. Drop it from X. If it is known before y is, give it a kind "
                        "in `columns`, or pass an array."
                    )

    def record(self) -> Record:
        columns = [column.record() for column in self.columns or ()] or None
        record = {"width": self.width, "names": self.names, "owner": self.owner}
        return record | {"used": self.used, "columns": columns}

    @classmethod
    def from_record(cls, record: Record, encoded_width: int, mixed: bool = False) -> Self:
        width, names, used = check_count(record["width"], "width"), record["names"], record["used"]
        need(names is None or (isinstance(names, list) and len(set(names)) == width), "the names")
        if record["columns"] is None:
            need(used is None and width == encoded_width, "the number of columns")
            return cls(width, names, record["owner"])
        columns = list(map(Column.from_record, record["columns"]))
        in_use = [position for position, column in enumerate(columns) if column.kind != "ignore"]
        need(mixed and len(columns) == width and len(in_use) == encoded_width, "the columns")
        need(all(type(i) is int for i in used) and sorted(used) == in_use, "the columns in use")
        return cls(width, names, record["owner"], columns, used)

    def _numbers(self, table: Table) -> Floats | ColumnReader:
        """The rows, unchecked; or else the first column that holds no numbers."""
        if (rows := table.floats(self.positions)) is not None:
            return rows
        readers = list(map(table.column, self.positions))
        if other := next((r for r in readers if r.holds not in (NUMBER, BOOLEAN, EMPTY)), None):
            return other
        rows = self._encode(readers)
        for position in (i for i, reader in enumerate(readers) if reader.is_float32):
            rows[:, position] = _levelled(rows[:, position])
        return rows

    def _accidents(
        self,
        columns: list[Column],
        encoded: dict[int, Floats],
        among: list[int],
        ignoring: Ignoring,
    ) -> list[int]:
        """The positions of the identifiers, and of the constants unless nothing else is left."""
        found = []
        for i in among if ignoring.identifiers else ():
            others = (cells for position, cells in encoded.items() if position != i)
            may_be = columns[i].holds in (NUMBER, TEXT, CATEGORY)
            if may_be and rules.is_identifier(
                self.label(i), encoded[i], others, len(columns[i].levels)
            ):
                found.append(i)
        constants = [
            i for i in among if ignoring.constants and rules.is_constant(encoded[i], FLOAT64)
        ]
        return found + constants if len(found + constants) < len(encoded) else found

    def _fitting(self, rows: Floats, name: str, allow_missing: bool = False) -> Floats:
        if rows.ndim != 2 or rows.shape[1] != self.width:
            check_shape(rows.shape, name, allow_empty=True)
            if not allow_missing:
                check_finite(rows, name)  # scikit-learn's checks expect this error first.
            raise self._width_error(rows.shape[1], name)
        return rows

    def _encode(self, readers: list[ColumnReader]) -> Floats:
        values = [self.column(i).encode(r) for i, r in zip(self.positions, readers, strict=True)]
        # Ordinal levels in float32 would not equal those of training rows in float64.
        return _stacked(values, self.columns is None and all(r.is_float32 for r in readers))

    def _sources(self, table: Table) -> list[int]:
        """Where each column in use is, in `table`."""
        if table.names is None or self.names is None or table.names == self.names:
            if table.width != self.width:
                raise self._width_error(table.width, table.name)
            return self.positions
        found = _find(self.names, table.names)
        if absent := [repr(self.label(i)) for i in self.positions if found[i] is None]:
            raise ValueError(
                f"{table.name} lacks {len(absent)} of the columns that {self.owner} was fitted on: "
                f"{', '.join(absent[:10])}{', ...' if len(absent) > 10 else '.'}"
            )
        return [source for i in self.positions if (source := found[i]) is not None]

    def _width_error(self, width: int, name: str) -> ValueError:
        expected = f"{self.owner} is expecting {self.width} features as input"
        return ValueError(f"{name} has {width} features, but {expected}.")


def _find(labels: list[Label], names: list[Label]) -> list[int | None]:
    """Where each label is among `names`. Another spelling will do, if the match is the only one."""
    places = {name: position for position, name in enumerate(names)}
    lost, spare = set(labels) - places.keys(), places.keys() - set(labels)
    if lost:
        keys = {name: key_of(name) for name in lost | spare if isinstance(name, str)}
        counts = Counter(keys.values())
        respelled = {keys[name]: places[name] for name in spare & keys.keys()}
        for label in lost & keys.keys():
            if counts[keys[label]] == 2 and keys[label] in respelled:
                places[label] = respelled[keys[label]]
    return list(map(places.get, labels))


def _has_empty_column(rows: Floats) -> bool:
    return bool(np.isnan(rows[:, np.isnan(rows[0])]).all(axis=0).any())


def _has_constant_column(rows: Floats) -> bool:
    if not rules.may_be_constant(rows, rows.dtype):
        return False
    return any(rules.is_constant(cells, rows.dtype) for cells in rows.T)


def _levelled(cells: Floats) -> Floats:
    """Cells that came as float32. Once widened, their rounding would pass for a difference."""
    if not rules.is_constant(cells, FLOAT32):
        return cells
    return np.where(np.isnan(cells), cells, np.fmin.reduce(cells))


def _stacked(columns: list[Floats], single: bool) -> Floats:
    return np.array(columns).T.astype(np.float32 if single else np.float64, order="C")
