"""One column of a frame or an array, read as numbers or as distinct values."""

from __future__ import annotations

import datetime as dt
import numbers
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from knn._validation import FLOAT64, Array, Floats, Integers, RowError, as_numbers, is_missing

NUMBER, DATE, ZONED_DATE, DURATION = "numbers", "dates", "dates with a time zone", "durations"
QUANTITIES = (NUMBER, DATE, ZONED_DATE, DURATION)
BOOLEAN, TEXT, CATEGORY, ORDERED, EMPTY = "booleans", "text", "categories", "levels", "nothing"

_OF_NUMPY_KIND: dict[str, str | None] = dict.fromkeys("fiu", NUMBER)
_OF_NUMPY_KIND |= {"b": BOOLEAN, "M": DATE, "m": DURATION, "U": TEXT, "T": TEXT, "O": None}


def has_columns(X: Any) -> bool:
    """Whether `X` may be a data frame, judged without importing narwhals."""
    return hasattr(type(X), "columns")


def as_frame(X: Any, name: str) -> Any:
    """`X` as a narwhals frame, or None if it is not a frame."""
    if not has_columns(X):
        return None
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Collect or compute it first.")
    return frame if isinstance(frame, narwhals.DataFrame) else None


@contextmanager
def naming_columns(label_at: Callable[[int], Any]) -> Iterator[None]:
    """An error that numbers a column of encoded rows names the caller's column instead."""
    try:
        yield
    except RowError as error:
        name, before, row, after = error.args
        after = re.sub(r"^, column (\d+)", lambda m: f", column {label_at(int(m[1]))!r}", after)
        raise RowError(name, before, row, after) from None


class Cells:
    """The column `label` of the argument `name`: a narwhals series or a 1-D array."""

    def __init__(self, column: Any, label: Any, name: str) -> None:
        self._column, self.label, self.name = column, label, name
        self._distinct: tuple[Integers, list[Any]] | None = None
        self._is_array = isinstance(column, np.ndarray)
        self.dtype = column.dtype
        declared = self._array_holds() if self._is_array else self._series_holds()
        self._by_value = declared is None
        self.holds: str = declared or self._values_hold()

    def __len__(self) -> int:
        return len(self._column)

    @property
    def is_float32(self) -> bool:
        return bool(self.dtype.char == "f" if self._is_array else str(self.dtype) == "Float32")

    def error(self, before: str, row: int, advice: str) -> RowError:
        return RowError(self.name, f"has {before} at", row, f", column {self.label!r}. {advice}")

    def error_at_value(self, position: int, advice: str) -> RowError:
        """An error for the first cell with the distinct value at `position`."""
        codes, values = self.distinct()
        return self.error(repr(values[position]), int(np.argmax(codes == position)), advice)

    def distinct(self) -> tuple[Integers, list[Any]]:
        """Each cell's position in the list of distinct values, and that list."""
        if self._distinct is None:
            cells = self._column.tolist() if self._is_array else self._column.to_list()
            try:
                positions = dict.fromkeys(cells, 0)
            except TypeError as error:
                raise self._unsupported(f"an {error}") from None
            values = list(positions)
            positions.update(zip(values, range(len(values)), strict=True))
            codes = np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))
            self._distinct = codes, values
        return self._distinct

    def quantities(self) -> Floats:
        """Numbers as they are, and dates and durations in seconds. A missing cell is NaN."""
        if self._by_value or self.holds == BOOLEAN:
            return self._from_values()
        column = self._column
        if self.holds == ZONED_DATE:
            column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        array = column if self._is_array else column.to_numpy()
        if array.dtype.kind in "mM":
            return _seconds(array)
        # To make room for a gap, a library may have rounded large integers to floats.
        widened = array.dtype.kind == "f" and not self._is_array and self.dtype.is_integer()
        if array.dtype.kind == "O" or (widened and (np.abs(array) >= 2**53).any()):
            return self._from_values()
        return self._as_floats(array)

    def _from_values(self) -> Floats:
        codes, values = self.distinct()
        known = ~np.fromiter(map(is_missing, values), bool, len(values))
        objects = np.fromiter(values, object, len(values))
        if self.holds in (NUMBER, BOOLEAN, EMPTY):
            return self._as_floats(np.where(known, objects, np.nan)[codes])
        seconds = np.full(len(values), np.nan)
        moments = list(map(_without_zone, objects[known]))
        seconds[known] = _seconds(
            np.array(moments, "m8[us]" if self.holds == DURATION else "M8[us]")
        )
        return seconds[codes]

    def _as_floats(self, array: Array) -> Floats:
        with naming_columns(lambda _: self.label):
            return as_numbers(array[:, None], self.name, FLOAT64)[:, 0]

    def _array_holds(self) -> str | None:
        if self.dtype.kind not in _OF_NUMPY_KIND:
            raise self._unsupported(self.dtype)
        return _OF_NUMPY_KIND[self.dtype.kind]

    def _series_holds(self) -> str | None:
        import narwhals as nw

        if self.dtype.is_numeric():
            return NUMBER
        if isinstance(self.dtype, nw.Datetime):
            return ZONED_DATE if self.dtype.time_zone else DATE
        kinds: dict[Any, str | None] = {
            nw.Boolean: BOOLEAN,
            nw.Categorical: CATEGORY,
            nw.Enum: ORDERED,
            nw.Date: DATE,
            nw.Duration: DURATION,
            # A pandas column of objects is called text after a look at its first few.
            nw.String: None,
            nw.Object: None,
            nw.Unknown: None,
        }
        if type(self.dtype) not in kinds:
            raise self._unsupported(self.dtype)
        return kinds[type(self.dtype)]

    def _values_hold(self) -> str:
        found = {_what_is(value) for value in self.distinct()[1] if not is_missing(value)}
        if unsupported := found - {*QUANTITIES, BOOLEAN, TEXT}:
            raise self._unsupported(min(unsupported))
        if len(found) > 1 and TEXT not in found and found != {NUMBER, BOOLEAN}:
            raise self._unsupported(f"both {' and '.join(sorted(found))}")
        return TEXT if TEXT in found else max(found, default=EMPTY)

    def _unsupported(self, held: object) -> TypeError:
        return TypeError(
            f"Column {self.label!r} of {self.name} holds {held}, which has no distance. "
            f"Convert it, or pass columns={{{self.label!r}: 'ignore'}}."
        )


def _what_is(value: Any) -> str:
    if isinstance(value, str):
        return TEXT
    if isinstance(value, bool | np.bool_):
        return BOOLEAN
    if isinstance(value, dt.date | np.datetime64):
        return ZONED_DATE if getattr(value, "tzinfo", None) else DATE
    if isinstance(value, dt.timedelta | np.timedelta64):
        return DURATION
    if isinstance(value, numbers.Number) and not isinstance(value, complex | np.complexfloating):
        return NUMBER
    return f"values of type {type(value).__name__}"


def _without_zone(value: Any) -> Any:
    return value.astimezone(dt.UTC).replace(tzinfo=None) if getattr(value, "tzinfo", 0) else value


def _seconds(times: Array) -> Floats:
    """In two parts, so that the bits do not depend on the unit in which the times are held."""
    whole = times.astype(f"{times.dtype.char}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")
