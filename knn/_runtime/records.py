"""A record is a dict of plain values and arrays, which is all that `save` and pickle store.

Each part writes its own record with literal keys, so that a rename cannot change the format. Its
`from_record` checks every type, shape and range that a kernel would trust. See docs/saving.md.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from knn._runtime.types import FLOAT32, FLOAT64, Array, DType, Record

FORMAT = 2
_Shape = tuple[int | None, ...]


class DamagedError(ValueError):
    """What a file holds is not what `save` writes."""


class NewerFormatError(ValueError):
    """A later release wrote the file."""


@dataclasses.dataclass(eq=False, repr=False)
class StoredRows:
    """An index's rows or their numbers, still in the file, so that they need not be held twice."""

    shape: tuple[int, ...]
    dtype: DType
    read: Callable[[int, int, int | None], Array]  # (first, stop, n_jobs), into a new array

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def need(condition: object, what: str) -> None:
    if not condition:
        raise DamagedError(f"{what} is wrong")


def check_format(number: int) -> None:
    if number > FORMAT:
        message = f"it has format {number}, and this knn reads up to {FORMAT}. Upgrade knn"
        raise NewerFormatError(message)
    need(number > 0, "its format number")


def pickled(owner: object, record: Record | None, *parts: str) -> Record:
    """A pickle's state: `record` in place of the attributes named in `parts`."""
    held: Any = object.__getstate__(owner) or {}  # A pair, if a subclass has slots.
    held = (held[0] or {}) | held[1] if isinstance(held, tuple) else held
    others = {name: value for name, value in held.items() if name not in parts}
    return {"format": FORMAT, "record": record, "attributes": others}


def unpickled(owner: object, state: Record) -> Record:
    """Give `owner` its other attributes back, and return the record."""
    check_format(state["format"])
    for name, value in state["attributes"].items():
        object.__setattr__(owner, name, value)
    return state["record"]


def array(value: Array, dtype: DType | type | None, shape: _Shape, what: str) -> Array:
    """`value`, if it is such an array. None in `shape` is any size but 0; as `dtype`, any float."""
    need(isinstance(value, np.ndarray) and value.ndim == len(shape), what)
    need(value.dtype in ((FLOAT32, FLOAT64) if dtype is None else (dtype,)), what)
    for n, wanted in zip(value.shape, shape, strict=True):
        need(n > 0 if wanted is None else n == wanted, what)
    if type(value) is np.ndarray and value.flags.aligned and value.flags.c_contiguous:
        return value
    return np.require(value, None, ["A", "C", "E"])  # joblib and Dask may leave it unaligned.


def finite(value: Array, dtype: DType | type | None, shape: _Shape, what: str) -> Array:
    need(np.isfinite(value := array(value, dtype, shape, what)).all(), what)
    return value


def positions(value: Array, dtype: type, count: int, limit: int, what: str) -> Array:
    value = array(value, dtype, (count,), what)
    need(value.min(initial=0) >= 0 and value.max(initial=0) < limit, what)
    return value
