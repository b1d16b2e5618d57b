"""What a caller passed as rows, a data frame or an array, opened for reading by column."""

import datetime as dt
import itertools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from knn._data.arrays import as_array, as_numbers, check_shape, has_columns as has_columns
from knn._data.column_reader import ColumnReader
from knn._runtime.types import Array, Data, Floats, Label

if TYPE_CHECKING:
    from narwhals import DataFrame

_NO_NUMBERS = str, dt.date, dt.timedelta, np.datetime64, np.timedelta64, type(None)


class Table:
    """The argument `name`. `cells` is a narwhals frame if there are `names`, or else an array."""

    def __init__(self, X: Data, name: str, allow_empty: bool = False) -> None:
        frame = _as_frame(X, name) if has_columns(X) else None
        self.name = name
        self.names: list[Label] | None = None if frame is None else frame.columns
        self.cells: Any = _as_cells(X, name) if frame is None else frame
        check_shape(self.cells.shape, name, allow_empty)
        self.width: int = self.cells.shape[1]

    def column(self, position: int) -> ColumnReader:
        if self.names is None:
            return ColumnReader(self.cells[:, position], position, self.name)
        label = self.names[position]
        return ColumnReader(self.cells.get_column(label), label, self.name)

    @property
    def is_mixed_array(self) -> bool:
        """Whether it is an array with text, times, None or pandas' NA among its cells."""
        if self.names is not None or self.cells.dtype.kind != "O":
            return self.names is None and self.cells.dtype.kind in "UTMm"
        kinds = set(map(type, self.cells.flat))
        return any(issubclass(kind, _NO_NUMBERS) or kind.__name__ == "NAType" for kind in kinds)

    def floats(self, positions: list[int]) -> Floats | None:
        """These columns all at once, if they are floats of one type, or an array's numbers."""
        cells = self.cells if positions == list(range(self.width)) else self.cells[:, positions]
        if self.names is None:
            return as_numbers(cells, self.name)
        # narwhals takes long to translate each of pandas' types, so they are compared as they are.
        is_pandas = cells.implementation.is_pandas()
        first, *others = cells.to_native().dtypes.tolist() if is_pandas else cells.schema.values()
        if any(dtype != first for dtype in others):
            return None
        if not (first.kind == "f" if is_pandas else first.is_float()):
            return None
        rows = cells.to_numpy()
        return as_numbers(rows, self.name) if rows.dtype.kind == "f" else None


def row_labels(X: object) -> Any:
    """The index of a pandas frame, or None."""
    return getattr(X, "index", None) if has_columns(X) else None


def column_names(y: Any) -> list[Label]:
    """The names of a frame's columns, or the name of a series."""
    if has_columns(y):
        return list(y.column_names if hasattr(type(y), "column_names") else y.columns)
    return [getattr(y, "name", None)]


def check_aligned(**arguments: object) -> None:
    """Refuse pandas objects with the same row labels in different orders. Rows pair by position."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    kinds = pandas.DataFrame, pandas.Series
    indexes = {name: v.index for name, v in arguments.items() if isinstance(v, kinds)}
    for (first, a), (second, b) in itertools.combinations(indexes.items(), 2):
        if len(a) == len(b) and not a.equals(b) and set(a) == set(b) and list(a) != list(b):
            by_label = f"{second}.reindex({first}.index) to pair the rows by label, or "
            raise ValueError(
                f"{first} and {second} have the same index labels in different orders. Pass "
                f"{by_label if b.is_unique else ''}"
                f"{second}.to_numpy() to pair them by position."
            )


def pandas_numbers(X: Data, names: list[Label], most_rows: int | None) -> Array | None:
    """The rows of a pandas frame of ordinary numbers under these names, or None.

    For one row, asking pandas for each column's type takes many times longer than the search.
    """
    from narwhals.dependencies import is_pandas_dataframe

    if not is_pandas_dataframe(X) or X.columns.tolist() != names:
        return None
    if most_rows is not None and len(X) > most_rows:
        return None
    rows = X.to_numpy()
    # Beyond this, an integer may have been rounded. NaN fails the test too.
    is_exact = rows.dtype.kind in "fiu" and np.abs(rows, dtype=float).max(initial=0) < 2**53
    return rows if is_exact else None


def _as_frame(X: Data, name: str) -> "DataFrame[Any] | None":
    import narwhals

    if (arrow := sys.modules.get("pyarrow")) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    frame: object = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Collect or compute it first.")
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _as_cells(X: Data, name: str) -> Array:
    array = as_array(X, name)
    # Beside text, NumPy turns a list's numbers into text too.
    return np.array(X, object) if array.dtype.kind == "U" and array is not X else array
