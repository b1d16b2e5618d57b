"""Turn what callers pass into what the kernels trust, or say why it cannot be."""

import numbers
import sys

import numpy as np

from knn._runtime.errors import FILL_IT_IN, cell_error, check_finite
from knn._runtime.types import FLOAT32, FLOAT64, Array, Data, DType, Floats

_EXACT_INTEGERS = 2**53


def as_numbers(value: Data, name: str, dtype: DType | None = None) -> Floats:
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


def as_matrix(X: Data, name: str) -> Floats:
    """`X` as one or more rows of numbers, like `as_numbers`."""
    matrix = as_numbers(X, name)
    check_shape(matrix.shape, name)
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


def as_weights(w: Data, name: str, d: int, dtype: DType) -> Floats:
    """A copy of `w` as one weight for each of `d` columns, whose sum `dtype` can hold."""
    weights = as_numbers(w, name, FLOAT64).copy()
    if weights.shape != (d,):
        wanted = f"one weight for each of the {d} columns"
        raise ValueError(f"{name} must hold {wanted}, but has shape {weights.shape}.")
    check_finite(weights, name)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must have no negative weight and at least one above 0.")
    limits = np.finfo(dtype)
    if weights[weights > 0].min() < float(limits.tiny) or weights.max() > float(limits.max) / d:
        raise ValueError(f"{name} has a weight too large or small for {dtype}. Rescale it.")
    return weights


def is_missing(value: object) -> bool:
    """Whether a cell is None, NaN, NaT, pandas' NA or blank text."""
    if isinstance(value, str | bytes):
        return not value.strip()
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return True


def has_columns(X: object) -> bool:
    """Whether `X` may be a data frame, judged without importing narwhals."""
    return hasattr(type(X), "columns")


def is_sparse(value: object) -> bool:
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(value)


def as_array(value: Data, name: str) -> Array:
    if is_sparse(value):
        raise TypeError(f"{name} is sparse, and dense data is required. Pass {name}.toarray().")
    masked = sys.modules.get("numpy.ma")
    if masked and masked.isMaskedArray(value) and (mask := masked.getmask(value)).any():
        raise cell_error(name, "a masked cell", mask, FILL_IT_IN)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: every row must have the same length.") from error
    # Beside a float, NumPy rounds a list's large integers without a word.
    is_list = isinstance(value, list | tuple)
    if is_list and array.dtype == FLOAT64 and (np.abs(array) >= _EXACT_INTEGERS).any():
        return np.array(value, dtype=object)
    # So does a frame, with a column of them.
    if has_columns(value) and array.dtype == FLOAT64 and (np.abs(array) >= _EXACT_INTEGERS).any():
        import narwhals

        frame: object = narwhals.from_native(value, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            return np.array(frame.rows(), object)
    return array


def _from_objects(array: Array, name: str) -> Floats:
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


def _check_integers(array: Array, name: str) -> None:
    if array.dtype.itemsize < 8 or array.size == 0:
        return
    if array.max() > _EXACT_INTEGERS or int(array.min()) < -_EXACT_INTEGERS:
        floats = array.astype(FLOAT64)
        beyond = floats >= float(np.iinfo(array.dtype).max)
        _refuse_rounded(np.where(beyond, 0, floats).astype(array.dtype) != array, name)


def _refuse_rounded(where: Array, name: str) -> None:
    if np.any(where):
        advice = "Subtract an offset, or convert to float to accept the rounding."
        raise cell_error(name, "an integer that float64 cannot hold", where, advice)


def _narrowed(array: Array, name: str, dtype: DType) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(dtype, order="C")
    overflowed = np.isinf(narrow)
    if overflowed.any() and (overflowed := overflowed & np.isfinite(array)).any():
        raise cell_error(name, f"a value too large for {dtype}", overflowed, "Rescale the data.")
    return narrow
