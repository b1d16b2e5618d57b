"""Check the `y` that callers pass: class labels, or numbers."""

import warnings
from collections.abc import Callable

import numpy as np

from knn._data.arrays import as_array, as_numbers, is_missing
from knn._runtime.errors import FILL_IT_IN, Renumbered, RowError, sklearn_exception
from knn._runtime.types import FLOAT64, Array, Data, Floats, Integers

_MOST_CLASSES = 32  # unless they have ten rows each
_REGRESS = "Unknown label type: continuous. Use a regressor, or pass the labels as text."


def of_kept_rows(
    convert: Callable[[Data | None, int], Array], y: Data | None, n_rows: int, kept: Integers | None
) -> Array:
    """`convert(y)` for the kept rows. The others are empty, and need no label."""
    if kept is None:
        return convert(y, n_rows)
    y = _required(y)
    given = np.array(y, object) if isinstance(y, list | tuple) else as_array(y, "y")
    _check_shape(given, n_rows)
    if given.dtype.kind == "f" and hasattr(y, "to_list"):
        given = np.array(y.to_list(), object)  # A series rounds its integers to make room for NaN.
    chosen = given[kept]
    with Renumbered(kept):
        return convert(chosen.tolist() if chosen.dtype == object else chosen, len(kept))


def read_target(y: Data | None, kind: str, n: int, kept: Integers | None) -> tuple[Array, bool]:
    """`y` for the kept rows, and whether it holds classes."""
    discrete = kind == "classes" or (kind == "auto" and _holds_classes(y))
    return of_kept_rows(as_labels if discrete else as_targets, y, n, kept), discrete


def _holds_classes(y: Data | None) -> bool:
    values = as_array(_required(y), "y")
    if values.dtype.kind not in "fiu":
        return True
    distinct = np.unique(values[values == values])
    few = len(distinct) <= max(_MOST_CLASSES, values.size // 10)
    return few and bool((distinct == np.rint(distinct)).all())


def as_targets(y: Data | None, n_rows: int) -> Floats:
    """`y` as finite float64 numbers, in one column or several."""
    targets = as_numbers(_required(y), "y", FLOAT64)
    _check_shape(targets, n_rows)
    _refuse(~np.isfinite(targets), "NaN or infinity")
    return targets


def as_labels(y: Data | None, n_rows: int) -> Array:
    """`y` as class labels of their own type, in one column or several."""
    labels = as_array(_required(y), "y")
    _check_shape(labels, n_rows)
    if labels.dtype.kind in "SU" and isinstance(y, list | tuple):
        # Beside text, NumPy turns a list's numbers and NaN into text too.
        cells = np.array(y, dtype=object)
        if not all(issubclass(kind, str | bytes) for kind in set(map(type, cells.flat))):
            labels = cells
    kind = labels.dtype.kind
    if kind == "f":
        _refuse(~np.isfinite(labels), "a missing label (NaN or infinity)")
        _refuse(labels != np.rint(labels), "a fraction", _REGRESS)
    elif kind in "mM":
        _refuse(np.isnat(labels), "a missing label")
    elif kind in "OT":
        _check_objects(labels.astype(object, copy=False))
    elif kind in "SU":
        _refuse((labels == labels.dtype.type()) | np.char.isspace(labels), "a missing label")
    elif kind not in "biu":
        raise ValueError(f"Unknown label type: y holds values of type {labels.dtype}.")
    return labels


def warn_of_column_vector(depth: int) -> None:
    """`depth` counts our own calls between the user and this one."""
    message = "A column-vector y was passed when a 1d array was expected. Use np.ravel(y)."
    warnings.warn(message, sklearn_exception("DataConversionWarning", UserWarning), depth + 2)


def _required(y: Data | None) -> Data:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return y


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
        _refuse(np.vectorize(is_missing)(labels), "a missing label")
    if any(map(_is_fraction, distinct)):
        _refuse(np.vectorize(_is_fraction)(labels), "a fraction", _REGRESS)


def _is_fraction(label: object) -> bool:
    return isinstance(label, float | np.floating) and not float(label).is_integer()


def _refuse(where: Array, what: str, advice: str = FILL_IT_IN) -> None:
    if where.any():
        row, *column = map(int, np.unravel_index(np.argmax(where), where.shape))
        raise RowError("y", f"has {what} at", row, column[0] if column else None, f". {advice}")
