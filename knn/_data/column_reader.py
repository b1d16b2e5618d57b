"""One column of a frame or an array, read as numbers or as distinct values."""

import datetime as dt
import numbers
from typing import Any

import numpy as np

from knn._data.arrays import as_numbers, is_missing
from knn._runtime.errors import Renumbered, RowError
from knn._runtime.types import FLOAT64, Array, Floats, Integers, Label

# What a column holds. Records store these words, so they never change.
NUMBER, DATE, ZONED_DATE, DURATION = "numbers", "dates", "dates with a time zone", "durations"
QUANTITIES = (NUMBER, DATE, ZONED_DATE, DURATION)
BOOLEAN, TEXT, CATEGORY, ORDERED, EMPTY = "booleans", "text", "categories", "levels", "nothing"

_LONG_COLUMN = 1000  # rows
_OF_NUMPY_KIND: dict[str, str | None] = dict.fromkeys("fiu", NUMBER)
_OF_NUMPY_KIND |= {"b": BOOLEAN, "M": DATE, "m": DURATION, "U": TEXT, "T": TEXT, "O": None}


class ColumnReader:
    """The column `label` of the argument `name`: a narwhals series or a 1-D array."""

    def __init__(self, column: Any, label: Label, name: str) -> None:
        self._column, self.label, self.name = column, label, name
        self._distinct: tuple[Integers, list[Label]] | None = None
        self._is_array = isinstance(column, np.ndarray)
        self.dtype = column.dtype
        try:
            declared = _OF_NUMPY_KIND[self.dtype.kind] if self._is_array else _of_series(self.dtype)
        except KeyError:
            raise self._unsupported(self.dtype) from None
        if declared == CATEGORY and getattr(self._arrow_type(), "ordered", False):
            declared = ORDERED
        self._by_value = declared is None
        self.holds: str = declared or self._values_hold()

    @property
    def is_float32(self) -> bool:
        return bool(self.dtype.char == "f" if self._is_array else str(self.dtype) == "Float32")

    def levels(self) -> list[Label]:
        """Of a column that holds `ORDERED`, lowest first."""
        if self._arrow_type() is None:
            return list(self.dtype.categories)
        cells = self._column.to_arrow()
        whole = cells.combine_chunks() if hasattr(cells, "chunks") else cells
        return list(whole.dictionary.to_pylist())

    def error_at_value(self, position: int, advice: str) -> RowError:
        """An error for the first cell with the distinct value at `position`."""
        codes, values = self.distinct()
        row = int(np.argmax(codes == position))
        return RowError(self.name, f"has {values[position]!r} at", row, self.label, f". {advice}")

    def distinct(self) -> tuple[Integers, list[Label]]:
        """Each cell's position in the list of distinct values, and that list."""
        if self._distinct is None and self._is_long_arrow_text():  # This makes no string a cell.
            codes, uniques = self._column.to_native().factorize(use_na_sentinel=False)
            self._distinct = codes.astype(np.int64, copy=False), uniques.tolist()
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
        # To make room for NaN, a library may have rounded large integers to floats.
        widened = array.dtype.kind == "f" and not self._is_array and self.dtype.is_integer()
        if array.dtype.kind == "O" or (widened and (np.abs(array) >= 2**53).any()):
            return self._from_values()
        return self._as_floats(array)

    def _is_long_arrow_text(self) -> bool:
        """Whether this is pandas' default text, in enough rows to repay a call to Arrow."""
        if self._is_array or len(self._column) < _LONG_COLUMN:
            return False
        dtype = getattr(self._column.to_native(), "dtype", None)
        return getattr(dtype, "storage", None) == "pyarrow" and str(dtype) in ("str", "string")

    def _arrow_type(self) -> object:
        """narwhals does not say whether an Arrow dictionary is ordered."""
        native = self._column.to_native()
        if type(native).__name__ == "ChunkedArray":
            return native.type
        return getattr(native.dtype, "pyarrow_dtype", None)

    def _from_values(self) -> Floats:
        codes, values = self.distinct()
        known = ~np.fromiter(map(is_missing, values), bool, len(values))
        objects = np.fromiter(values, object, len(values))
        if self.holds in (NUMBER, BOOLEAN, EMPTY):
            return self._as_floats(np.where(known, objects, np.nan)[codes])
        seconds = np.full(len(values), np.nan)
        moments = list(map(_without_zone, objects[known]))
        unit = "m8[us]" if self.holds == DURATION else "M8[us]"
        seconds[known] = _seconds(np.array(moments, unit))
        return seconds[codes]

    def _as_floats(self, array: Array) -> Floats:
        with Renumbered(columns=lambda _: self.label):
            return as_numbers(array[:, None], self.name, FLOAT64)[:, 0]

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


def _of_series(dtype: object) -> str | None:
    """What a narwhals type holds, or None if only the values can tell; or else KeyError."""
    import narwhals as nw

    if isinstance(dtype, nw.dtypes.NumericType):
        return NUMBER
    if isinstance(dtype, nw.Datetime):
        return ZONED_DATE if dtype.time_zone else DATE
    # A pandas column of objects is called text after a look at its first few.
    if isinstance(dtype, nw.String | nw.Object | nw.Unknown):
        return None
    kinds: dict[object, str] = {nw.Boolean: BOOLEAN, nw.Date: DATE, nw.Duration: DURATION}
    return (kinds | {nw.Categorical: CATEGORY, nw.Enum: ORDERED})[type(dtype)]


def _what_is(value: object) -> str:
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


def _without_zone(value: Label) -> Label:
    return value.astimezone(dt.UTC).replace(tzinfo=None) if getattr(value, "tzinfo", 0) else value


def _seconds(times: Array) -> Floats:
    """In two parts, so that the bits do not depend on the unit in which the times are held."""
    whole = times.astype(f"{times.dtype.char}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")
