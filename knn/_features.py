"""Read arrays and numeric data frames as rows whose columns are those of the training data."""

from __future__ import annotations

from typing import Any

import numpy as np

from knn._validation import FLOAT32, FLOAT64, Floats, RowError, as_matrix, as_numbers, check_shape


class Features:
    """The training columns: how many, and their names if they came in a frame."""

    def __init__(self, count: int, names: list[Any] | None, owner: str) -> None:
        self.count, self.names, self.owner = count, names, owner

    @classmethod
    def fit(cls, X: Any, owner: str) -> tuple[Features, Floats]:
        """The columns of `X` and its rows. `owner` names the estimator in messages."""
        frame = _as_frame(X)
        if frame is None:
            names, rows = None, as_matrix(X, "X")
        else:
            check_shape(frame.shape, "X")
            names, rows = frame.columns, _frame_rows(frame)
        return cls(rows.shape[1], names, owner), rows

    def read(self, X: Any, dtype: np.dtype[Any] | None = None) -> Floats:
        """The rows of `X`. Columns are matched by name if both sides have names."""
        if (frame := _as_frame(X)) is not None:
            X = _frame_rows(self._select(frame))
        rows = as_matrix(X, "X", dtype, allow_empty=True)
        if rows.shape[1] != self.count:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {self.owner} is expecting "
                f"{self.count} features as input."
            )
        return rows

    def _select(self, frame: Any) -> Any:
        if self.names is None or frame.columns == self.names:
            return frame
        positions = {name: position for position, name in enumerate(frame.columns)}
        if absent := [name for name in self.names if name not in positions]:
            raise ValueError(
                f"X lacks {len(absent)} of the columns that {self.owner} was fitted on: "
                f"{', '.join(map(repr, absent[:10]))}{', ...' if len(absent) > 10 else '.'}"
            )
        return frame[:, [positions[name] for name in self.names]]


def _as_frame(X: Any) -> Any:
    """`X` as a narwhals frame, or None if it is not a frame."""
    if not hasattr(type(X), "columns"):
        return None
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError("X is a lazy frame. Collect or compute it first.")
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _frame_rows(frame: Any) -> Floats:
    import narwhals

    schema = frame.schema
    for name, kind in schema.items():
        if not (kind.is_numeric() or kind in (narwhals.Boolean, narwhals.Object)):
            raise ValueError(
                f"X must hold numbers, but its column {name!r} holds {kind}. "
                "Encode it as numbers or leave it out."
            )
    dtype = FLOAT32 if all(kind == narwhals.Float32 for kind in schema.values()) else FLOAT64
    if all(kind.is_float() for kind in schema.values()):
        rows = as_numbers(frame.to_numpy(), "X", dtype)
    else:
        # Converted together, large integers would be rounded without a word.
        rows = np.empty(frame.shape, dtype)
        for position, column in enumerate(frame.iter_columns()):
            if schema[column.name] == narwhals.Boolean:
                column = column.cast(narwhals.Float64)  # So that a null becomes NaN.
            rows[:, position] = as_numbers(column.to_numpy(), f"X[{column.name!r}]", dtype)
    if not (finite := np.isfinite(rows)).all():
        row, position = divmod(int(np.argmin(finite)), rows.shape[1])
        what = "a missing value (NaN)" if np.isnan(rows[row, position]) else "infinity"
        place = f", column {frame.columns[position]!r}. Fill it in or leave the row out."
        raise RowError("X", f"has {what} at", row, place)
    return rows
