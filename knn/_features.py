"""Read arrays and data frames as rows of numbers, with the columns of the training data."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from knn._cells import BOOLEAN, EMPTY, NUMBER, Cells, as_frame, naming_columns
from knn._columns import IGNORED, NUMERIC, Column, check_declaration, fit_column
from knn._spelling import key_of
from knn._validation import Floats, RowError, as_array, as_matrix, check_finite, check_shape


class Features(NamedTuple):
    """The training columns. Rows hold those at the positions `used`, in that order."""

    width: int
    names: list[Any] | None  # if they came in a frame
    owner: str  # for messages
    columns: list[Column] | None = None  # None if all are used, as plain numbers
    used: list[int] | None = None

    @classmethod
    def of_numbers(cls, X: Any, owner: str, name: str = "X") -> tuple[Features, Floats]:
        """The columns of `X`, which must hold numbers, and its rows."""
        frame = as_frame(X, name)
        rows: Floats | None
        if frame is None:
            rows = as_matrix(X, name)
            return cls(rows.shape[1], None, owner), rows
        check_shape(frame.shape, name)
        features = cls(frame.shape[1], frame.columns, owner)
        if (rows := _plain_rows(frame)) is None:
            table = [_cells(frame, position, name) for position in features.positions]
            for cells in table:
                if cells.holds not in (NUMBER, BOOLEAN, EMPTY):
                    raise ValueError(
                        f"Column {cells.label!r} of {name} holds {cells.holds}, but {owner} takes "
                        "only numbers. Convert it, or use an estimator such as NearestNeighbors."
                    )
            rows = features._encode(table)
        features.check(rows, name, gaps=False)
        return features, rows

    @classmethod
    def of_table(
        cls, X: Any, declared: Any, owner: str, name: str, by_name: bool, gaps: bool
    ) -> tuple[Features, Floats]:
        """The columns of `X`, of any kind, and its rows, unchecked and with NaN for gaps.

        With `by_name`, mixed columns are put in the order of their names, so that not even the
        rounding of a sum depends on the order in which they came. With `gaps`, a wholly empty
        column is ignored: it says nothing of any row.
        """
        frame = as_frame(X, name)
        if frame is None and declared is None:
            features, matrix = cls.of_numbers(X, owner, name)
            if not (gaps and np.isnan(matrix).all(axis=0).any()):
                return features, matrix
        table = _as_table(X, name) if frame is None else frame
        check_shape(table.shape, name)
        features = cls(table.shape[1], None if frame is None else frame.columns, owner)
        if declared is None and frame is not None and (rows := _plain_rows(frame)) is not None:
            return features, rows
        declarations = features.by_position({} if declared is None else declared, "columns")
        for position, declaration in declarations.items():
            check_declaration(declaration, features.label(position))
        columns, encoded, singles = [IGNORED] * features.width, {}, set()
        for position in range(features.width):
            declaration = declarations.get(position)
            if isinstance(declaration, str) and declaration == "ignore":
                continue
            cells = _cells(table, position, name)
            column = fit_column(cells, declaration)
            values = column.encode(cells)
            if not (gaps and np.isnan(values).all()):
                columns[position], encoded[position] = column, values
                singles |= {cells.is_float32} if column.kind == "numeric" else set()
        if not encoded:
            raise ValueError(f"{name} has no column to search by: all are empty or ignored.")
        used = list(encoded)
        if by_name and features.names and any(columns[i].kind != "numeric" for i in used):
            used.sort(key=lambda position: key_of(features.label(position)))
        if any(column != NUMERIC for column in columns):
            features = features._replace(columns=columns, used=used)
        return features, _stacked([encoded[i] for i in used], singles == {True})

    @property
    def positions(self) -> list[int]:
        return list(range(self.width)) if self.used is None else self.used

    @property
    def kinds(self) -> list[str] | None:
        """Of the columns in use, or None if all are plain numbers."""
        return None if self.columns is None else [self.columns[i].kind for i in self.positions]

    def label(self, position: int) -> Any:
        return position if self.names is None else self.names[position]

    def label_in_rows(self, place: int) -> Any:
        return self.label(self.positions[place])

    def by_position(self, mapping: Any, name: str) -> dict[int, Any]:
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
        self, X: Any, dtype: np.dtype[Any] | None = None, name: str = "X", gaps: bool = False
    ) -> Floats:
        """The rows of `X`. Columns are matched by name if both sides have names.

        A plain array is not checked for NaN, which the kernels do as they go. Anything else is,
        unless it may have `gaps`.
        """
        if self.names and not self.columns and (rows := _pandas_numbers(X, self.names)) is not None:
            return as_matrix(rows, name, dtype, allow_empty=True)
        frame = as_frame(X, name)
        if frame is None and self.columns is None:
            rows = as_matrix(X, name, dtype, allow_empty=True)
            if rows.shape[1] != self.width and not gaps:
                check_finite(rows, name)  # scikit-learn's checks expect this error first.
            self._check_width(rows.shape[1], name)
            return rows
        table = _as_table(X, name) if frame is None else frame
        check_shape(table.shape, name, allow_empty=True)
        if frame is not None and self.names is not None and frame.columns != self.names:
            sources = self._sources(frame.columns, name)
        else:
            self._check_width(table.shape[1], name)
            sources = self.positions
        encoded = None
        if self.columns is None:
            in_place = sources == self.positions and frame.shape[1] == self.width
            encoded = _plain_rows(frame if in_place else frame[:, sources])
        if encoded is None:
            encoded = self._encode([_cells(table, source, name) for source in sources])
        self.check(encoded, name, gaps)
        with naming_columns(self.label_in_rows):
            return as_matrix(encoded, name, dtype, allow_empty=True)

    def check(self, rows: Floats, name: str, gaps: bool, advice: str = "") -> None:
        """Refuse infinity, and NaN unless there may be `gaps`, naming the column."""
        faults = np.isinf(rows) if gaps else ~np.isfinite(rows)
        if faults.any():
            row, place = divmod(int(np.argmax(faults)), rows.shape[1])
            is_gap = np.isnan(rows[row, place])
            raise RowError(
                name,
                f"has {'a missing value (NaN)' if is_gap else 'infinity'} at",
                row,
                f", column {self.label_in_rows(place)!r}. "
                f"{advice if is_gap else ''}Fill it in or leave the row out.",
            )

    def _encode(self, table: list[Cells]) -> Floats:
        columns = [NUMERIC if self.columns is None else self.columns[i] for i in self.positions]
        values = [column.encode(cells) for column, cells in zip(columns, table, strict=True)]
        # Ordinal levels in float32 would not equal those of training rows in float64.
        return _stacked(values, self.columns is None and all(cells.is_float32 for cells in table))

    def _sources(self, names: list[Any], name: str) -> list[int]:
        """Where each column in use is, among `names`."""
        everywhere = _find(self.names or [], names)
        wanted = [self.label(position) for position in self.positions]
        sources = [everywhere[position] for position in self.positions]
        if absent := [w for w, source in zip(wanted, sources, strict=True) if source is None]:
            raise ValueError(
                f"{name} lacks {len(absent)} of the columns that {self.owner} was fitted on: "
                f"{', '.join(map(repr, absent[:10]))}{', ...' if len(absent) > 10 else '.'}"
            )
        return [source for source in sources if source is not None]

    def _check_width(self, width: int, name: str) -> None:
        if width != self.width:
            raise ValueError(
                f"{name} has {width} features, but {self.owner} is expecting {self.width} "
                "features as input."
            )


def _find(labels: list[Any], names: list[Any]) -> list[int | None]:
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


def _as_table(X: Any, name: str) -> Any:
    array = as_array(X, name)
    # Beside text, NumPy turns a list's numbers into text too.
    return np.array(X, object) if array.dtype.kind == "U" and array is not X else array


def _cells(table: Any, position: int, name: str) -> Cells:
    if isinstance(table, np.ndarray):
        return Cells(table[:, position], position, name)
    label = table.columns[position]
    return Cells(table.get_column(label), label, name)


def _pandas_numbers(X: Any, names: list[Any]) -> Any:
    """The rows of a pandas frame of ordinary numbers under these names, or None.

    For one row, asking pandas for each column's type takes many times longer than the search.
    """
    from narwhals.dependencies import is_pandas_dataframe

    if not is_pandas_dataframe(X) or X.columns.tolist() != names:
        return None
    rows = X.to_numpy()
    # Beyond this, an integer may have been rounded. NaN fails the test too.
    return (
        rows
        if rows.dtype.kind in "fiu" and np.abs(rows, dtype=float).max(initial=0) < 2**53
        else None
    )


def _plain_rows(frame: Any) -> Floats | None:
    """The rows of a frame of floats, all at once. None if that would not do."""
    schema = frame.schema
    if not all(dtype.is_float() for dtype in schema.values()):
        return None
    rows = frame.to_numpy()
    if rows.dtype.kind != "f" or np.isnan(rows[:1]).any():  # A column may be wholly empty.
        return None
    return as_matrix(rows, "X", allow_empty=True)


def _stacked(columns: list[Floats], single: bool) -> Floats:
    return np.array(columns).T.astype(np.float32 if single else np.float64, order="C")
