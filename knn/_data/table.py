"""What a caller passed as rows, a data frame or an array, opened for reading by column."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knn._data.arrays import as_array, as_numbers, check_shape
from knn._data.column_reader import ColumnReader
from knn._runtime.types import Array, Data, Floats, Label

if TYPE_CHECKING:
    from narwhals import DataFrame


def has_columns(X: object) -> bool:
    """Whether `X` may be a data frame, judged without importing narwhals."""
    return hasattr(type(X), "columns")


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

    def floats(self, positions: list[int]) -> Floats | None:
        """These columns all at once, if they are plain floats, or an array's numbers."""
        cells = self.cells if positions == list(range(self.width)) else self.cells[:, positions]
        if self.names is None:
            return as_numbers(cells, self.name)
        if not all(dtype.is_float() for dtype in cells.schema.values()):
            return None
        rows = cells.to_numpy()
        return as_numbers(rows, self.name) if rows.dtype.kind == "f" else None


def row_labels(X: object) -> list[Label] | None:
    """The index of a pandas frame."""
    index = getattr(X, "index", None) if has_columns(X) else None
    return None if index is None else list(index)


def pandas_numbers(X: Data, names: list[Label]) -> Array | None:
    """The rows of a pandas frame of ordinary numbers under these names, or None.

    For one row, asking pandas for each column's type takes many times longer than the search.
    """
    from narwhals.dependencies import is_pandas_dataframe

    if not is_pandas_dataframe(X) or X.columns.tolist() != names:
        return None
    rows = X.to_numpy()
    # Beyond this, an integer may have been rounded. NaN fails the test too.
    is_exact = rows.dtype.kind in "fiu" and np.abs(rows, dtype=float).max(initial=0) < 2**53
    return rows if is_exact else None


def _as_frame(X: Data, name: str) -> "DataFrame[Any] | None":
    import narwhals

    frame: object = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Collect or compute it first.")
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _as_cells(X: Data, name: str) -> Array:
    array = as_array(X, name)
    # Beside text, NumPy turns a list's numbers into text too.
    return np.array(X, object) if array.dtype.kind == "U" and array is not X else array
