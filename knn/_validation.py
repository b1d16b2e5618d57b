"""Turn what callers pass into what the kernels trust, or say why it cannot be."""

from __future__ import annotations

import numbers
import os
import sys
from typing import Any, TypeAlias

import numpy as np

from knn._machine import available_memory

Array: TypeAlias = "np.ndarray[Any, Any]"
Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.floating[Any]]]"
Integers: TypeAlias = "np.ndarray[Any, np.dtype[np.int64]]"

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_EXACT_INTEGERS = 2**53


class RowError(ValueError):
    """A fault in one row of an argument. The message reads `name before row after`."""

    def __init__(self, name: str, before: str, row: int, after: str) -> None:
        super().__init__(name, before, row, after)

    def __str__(self) -> str:
        return "{} {} row {}{}".format(*self.args)

    @property
    def row(self) -> int:
        return int(self.args[2])

    def shifted(self, name: str, offset: int = 0) -> RowError:
        """The same fault, for a caller whose argument `name` holds these rows from `offset`."""
        _, before, row, after = self.args
        return RowError(name, before, row + offset, after)


def cell_error(name: str, what: str, where: Any, advice: str) -> ValueError:
    """An error for the first true cell of `where`."""
    cell = np.unravel_index(np.argmax(where), np.shape(where))
    if len(cell) == 2:
        return RowError(name, f"has {what} at", int(cell[0]), f", column {cell[1]}. {advice}")
    place = f" at position {', '.join(map(str, cell))}" if cell else ""
    return ValueError(f"{name} has {what}{place}. {advice}")


def as_numbers(value: Any, name: str, dtype: np.dtype[Any] | None = None) -> Floats:
    """`value` as an aligned C-ordered array of `dtype`: by default float32 if it is, or float64."""
    array = value if type(value) is np.ndarray else as_array(value, name)
    if dtype is None:
        dtype = FLOAT32 if array.dtype.char == "f" else FLOAT64
    if array.dtype == dtype:
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy()
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    elif array.dtype.kind in "iu":
        _check_integers(array, name)
    elif array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    elif array.dtype.kind not in "fb":
        held = "text" if array.dtype.kind in "SUT" else f"values of type {array.dtype}"
        raise ValueError(f"{name} must hold numbers, but holds {held}.")
    if array.dtype.itemsize <= dtype.itemsize:
        return array.astype(dtype, order="C")
    return _narrowed(array, name, dtype)


def as_matrix(
    X: Any, name: str, dtype: np.dtype[Any] | None = None, allow_empty: bool = False
) -> Floats:
    """`X` as rows of numbers, like `as_numbers`. Only with `allow_empty` may it have no rows."""
    matrix = as_numbers(X, name, dtype)
    check_shape(matrix.shape, name, allow_empty)
    return matrix


def check_shape(shape: tuple[int, ...], name: str, allow_empty: bool = False) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, one row a point, but has shape {shape}. Reshape your data: "
            "reshape(-1, 1) makes one column, and reshape(1, -1) one row."
        )
    if shape[1] == 0:
        raise ValueError(
            f"{name} has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if shape[0] == 0 and not allow_empty:
        raise ValueError(f"{name} has no rows (shape={shape}); at least one is required.")


def check_finite(X: Floats, name: str) -> None:
    finite = np.isfinite(X)
    if not finite.all():
        what = "NaN" if np.isnan(X.flat[np.argmin(finite)]) else "infinity"
        raise cell_error(name, what, ~finite, "Fill it in or leave the row out.")


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, NaT, pandas' NA or blank text."""
    if isinstance(value, str | bytes):
        return not value.strip()
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return True


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, not {value!r}.")
        value = int(value)
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    return value


def check_choice(value: Any, name: str, choices: tuple[str | None, ...], other: str = "") -> None:
    """Refuse a `value` outside `choices`. `other` describes what else the caller accepts."""
    if not ((value is None or isinstance(value, str)) and value in choices):
        *most, last = [*map(repr, choices), *([other] if other else [])]
        raise ValueError(f"{name} must be {', '.join(most)} or {last}, not {value!r}.")


def seed_from(random_state: Any) -> int:
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if hasattr(random_state, "bytes"):  # A Generator or a RandomState.
        return int.from_bytes(random_state.bytes(8))
    return check_count(random_state, "random_state", minimum=0) % 2**64


def check_memory(n_bytes: int, what: str) -> None:
    """Refuse a result that the system would promise, then kill the process for filling."""
    if n_bytes > available_memory():
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and this process may use "
            f"{available_memory() / 2**30:,.1f} GiB. Ask for fewer rows at a time."
        )


def as_array(value: Any, name: str) -> np.ndarray[Any, Any]:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(value):
        raise TypeError(f"{name} is sparse, and dense data is required. Pass {name}.toarray().")
    masked = sys.modules.get("numpy.ma")
    if masked and masked.isMaskedArray(value) and value.mask.any():
        raise cell_error(name, "a masked cell", value.mask, "Fill it in or leave the row out.")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: every row must have the same length.") from error
    # Beside a float, NumPy rounds a list's large integers without a word.
    is_list = isinstance(value, list | tuple)
    if is_list and array.dtype == FLOAT64 and (np.abs(array) >= _EXACT_INTEGERS).any():
        return np.array(value, dtype=object)
    return array


def _from_objects(array: np.ndarray[Any, Any], name: str) -> Floats:
    types = set(map(type, array.flat))
    if any(issubclass(kind, str | bytes) for kind in types):
        is_text = np.frompyfunc(lambda cell: isinstance(cell, str | bytes), 1, 1)(array)
        raise cell_error(name, "text", is_text, "Only numbers are allowed here.")
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    try:
        floats = array.astype(FLOAT64)
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers: {error}") from error
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers in rows of one length: {error}") from error
    if (np.abs(floats) >= _EXACT_INTEGERS).any():
        is_rounded = np.frompyfunc(
            lambda cell: isinstance(cell, numbers.Integral) and int(cell) != float(cell), 1, 1
        )
        _refuse_rounded(is_rounded(array), name)
    return floats


def _check_integers(array: np.ndarray[Any, Any], name: str) -> None:
    if array.dtype.itemsize < 8 or array.size == 0:
        return
    if array.max() > _EXACT_INTEGERS or int(array.min()) < -_EXACT_INTEGERS:
        floats = array.astype(FLOAT64)
        beyond = floats >= float(np.iinfo(array.dtype).max)
        _refuse_rounded(np.where(beyond, 0, floats).astype(array.dtype) != array, name)


def _refuse_rounded(where: Any, name: str) -> None:
    if np.any(where):
        raise cell_error(
            name,
            "an integer that float64 cannot hold",
            where,
            "Subtract an offset, or convert to float to accept the rounding.",
        )


def _narrowed(array: np.ndarray[Any, Any], name: str, dtype: np.dtype[Any]) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(dtype, order="C")
    overflowed = np.isinf(narrow)
    if overflowed.any() and (overflowed := overflowed & np.isfinite(array)).any():
        raise cell_error(name, f"a value too large for {dtype}", overflowed, "Rescale the data.")
    return narrow
