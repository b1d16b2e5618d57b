"""Check the `y` that callers pass: class labels, or numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from knn._validation import (
    FLOAT64,
    Array,
    Floats,
    Integers,
    RowError,
    as_array,
    as_numbers,
    is_missing,
)

_MOST_CLASSES = 32  # unless they have ten rows each


def of_kept_rows(
    convert: Callable[[Any, int], Array], y: Any, n_rows: int, kept: Integers | None
) -> Array:
    """`convert(y)` for the kept rows. The others are empty, and need no label."""
    if kept is None:
        return convert(y, n_rows)
    _require(y)
    given = np.array(y, object) if isinstance(y, list | tuple) else as_array(y, "y")
    _check_shape(given, n_rows)
    if given.dtype.kind == "f" and hasattr(y, "to_list"):
        given = np.array(y.to_list(), object)  # A series rounds its integers to make room for NaN.
    chosen = given[kept]
    try:
        return convert(chosen.tolist() if chosen.dtype == object else chosen, len(kept))
    except RowError as error:
        raise error.shifted("y", int(kept[error.row]) - error.row) from None


def read_target(y: Any, target: str, n_rows: int, kept: Integers | None) -> tuple[Array, bool]:
    """`y` for the kept rows, and whether it holds classes."""
    discrete = target == "classes" or (target == "auto" and _holds_classes(y))
    convert = as_labels if discrete else as_targets
    return of_kept_rows(convert, y, n_rows, kept), discrete


def _holds_classes(y: Any) -> bool:
    values = as_array(y, "y")
    if values.dtype.kind not in "fiu":
        return True
    distinct = np.unique(values[values == values])
    few = len(distinct) <= max(_MOST_CLASSES, values.size // 10)
    return few and bool((distinct == np.rint(distinct)).all())


def as_targets(y: Any, n_rows: int) -> Floats:
    """`y` as finite float64 numbers, in one column or several."""
    _require(y)
    targets = as_numbers(y, "y", FLOAT64)
    _check_shape(targets, n_rows)
    _refuse(~np.isfinite(targets), "NaN or infinity")
    return targets


def as_labels(y: Any, n_rows: int) -> Array:
    """`y` as class labels of their own type, in one column or several."""
    _require(y)
    labels = as_array(y, "y")
    _check_shape(labels, n_rows)
    if labels.dtype.kind in "SU" and isinstance(y, list | tuple):
        # Beside text, NumPy turns a list's numbers and NaN into text too.
        cells = np.array(y, dtype=object)
        if not all(issubclass(kind, str | bytes) for kind in set(map(type, cells.flat))):
            labels = cells
    kind = labels.dtype.kind
    if kind == "f":
        _refuse(~np.isfinite(labels), "a missing label (NaN or infinity)")
        _refuse_fractions(labels != np.rint(labels))
    elif kind in "mM":
        _refuse(np.isnat(labels), "a missing label")
    elif kind in "OT":
        _check_objects(labels.astype(object, copy=False))
    elif kind in "SU":
        _refuse((labels == labels.dtype.type()) | np.char.isspace(labels), "a missing label")
    elif kind not in "biu":
        raise ValueError(f"Unknown label type: y holds values of type {labels.dtype}.")
    return labels


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _check_shape(y: Array, n_rows: int) -> None:
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have one value a row, or several, but has shape {y.shape}.")
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y)} rows, but X has {n_rows}.")


def _check_objects(labels: Array) -> None:
    try:
        distinct = set(labels.ravel().tolist())
    except TypeError as error:
        raise TypeError(f"Unknown label type: y holds an {error}.") from error
    if any(map(is_missing, distinct)):
        _refuse(np.frompyfunc(is_missing, 1, 1)(labels), "a missing label")
    if any(map(_is_fraction, distinct)):
        _refuse_fractions(np.frompyfunc(_is_fraction, 1, 1)(labels))


def _is_fraction(label: Any) -> bool:
    return isinstance(label, float | np.floating) and not float(label).is_integer()


def _refuse_fractions(where: Array) -> None:
    advice = "Unknown label type: continuous. Use KNeighborsRegressor, or pass the labels as text."
    _refuse(where, "a fraction", advice)


def _refuse(where: Array, what: str, advice: str = "Fill it in or leave the row out.") -> None:
    if where.any():
        row, *column = np.unravel_index(np.argmax(where), where.shape)
        place = f", column {column[0]}" if column else ""
        raise RowError("y", f"has {what} at", int(row), f"{place}. {advice}")
