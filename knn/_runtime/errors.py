"""Errors that point at a cell, in the terms of the caller who passed it."""

import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from knn._runtime.types import Array, Floats, Label, Places

FILL_IT_IN = "Fill it in or leave the row out."
_Kind = TypeVar("_Kind", bound=Exception)


class RowError(ValueError):
    """A fault in one row of an argument. It reads `name before row, column after`."""

    def __init__(self, name: str, before: str, row: int, column: Label, after: str) -> None:
        super().__init__(name, before, row, column, after)

    def __str__(self) -> str:
        name, before, row, column, after = self.args
        return f"{name} {before} row {row}{'' if column is None else f', column {column!r}'}{after}"


class NotFittedError(ValueError, AttributeError):
    """Raised when a model is used before `fit`.

    Where scikit-learn is loaded, the error is also an instance of its `NotFittedError`.

    Examples
    --------
    >>> import knn
    >>> try:
    ...     knn.KNeighborsClassifier().predict([[0]])
    ... except knn.NotFittedError as error:
    ...     print(error)
    This KNeighborsClassifier is not fitted yet. Call fit first.
    """

    def __reduce__(self) -> tuple[object, ...]:
        return not_fitted, self.args


def not_fitted(message: str) -> NotFittedError:
    theirs = sklearn_exception("NotFittedError", ValueError)
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": "knn"})(message)


class Renumbered:
    """Inside this, work on a part of an argument reports faults by their place in the whole.

    `rows` is the number of the part's first row, or of each. `columns` gives a column's label.
    """

    def __init__(
        self, rows: Places | int | None = None, columns: Callable[[int], Label] | None = None
    ) -> None:
        self._rows, self._columns = rows, columns

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, RowError):
            name, before, row, column, after = error.args
            rows = self._rows.start if isinstance(self._rows, slice) else self._rows
            if rows is not None:
                row = row + rows if isinstance(rows, int) else int(rows[row])
            if self._columns is not None and column is not None:
                column = self._columns(column)
            error.args = name, before, row, column, after


def sklearn_exception(name: str, fallback: type[_Kind]) -> type[_Kind]:
    """scikit-learn's own class where it is loaded, so that callers can catch that one."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, fallback)


def cell_error(name: str, what: str, where: Array, advice: str) -> ValueError:
    """An error for the first true cell of `where`."""
    cell = [int(i) for i in np.unravel_index(np.argmax(where), np.shape(where))]
    if len(cell) == 2:
        return RowError(name, f"has {what} at", cell[0], cell[1], f". {advice}")
    place = f" at position {', '.join(map(str, cell))}" if cell else ""
    return ValueError(f"{name} has {what}{place}. {advice}")


def check_finite(X: Floats, name: str) -> None:
    finite = np.isfinite(X)
    if not finite.all():
        what = "NaN" if np.isnan(X.flat[np.argmin(finite)]) else "infinity"
        raise cell_error(name, what, ~finite, FILL_IT_IN)
