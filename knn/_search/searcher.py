"""What every searcher answers, and the rules that hold for them all."""

from typing import Protocol

import numpy as np

from knn._data.arrays import as_numbers
from knn._runtime.checks import check_count
from knn._runtime.limits import check_memory
from knn._runtime.types import FLOAT64, Data, DType, Floats, Integers, Record

Queries = Floats | None  # encoded and scaled but not mapped; None for the own rows, each left out
Groups = Integers | None  # a code for each row, which then leaves out all that have its code
Neighbors = tuple[Floats, Integers]  # distances and rows, sorted by distance and then by row
OwnNeighbors = tuple[Floats, Integers, Integers]  # the same, and the rows that they are of
Listing = tuple[Floats, Integers, Integers]  # the same, flat, and where each query's start


class Searcher(Protocol):
    """Some rows, which never change. Arguments come checked, and errors call the queries `name`.

    `radii` holds one value, or one for each query.
    """

    dtype: DType

    def __len__(self) -> int: ...

    def nearest(self, queries: Queries, k: int, n_jobs: int | None, name: str) -> Neighbors:
        """Each query's k nearest rows."""

    def nearest_own(self, own: slice, k: int, n_jobs: int | None, groups: Groups) -> OwnNeighbors:
        """The same for a slice of its own rows, in any fixed order."""

    def nearest_of(self, rows: Integers, k: int, n_jobs: int | None) -> Neighbors:
        """The same for these own rows, each of which may find itself."""

    def within(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Listing:
        """All rows within each query's radius."""

    def count(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Integers:
        """How many those are."""

    def rows(self) -> Floats:
        """The rows as they are searched."""

    def record(self) -> Record | Floats: ...


def check_k(k: object, n_rows: int, name: str, left_out: int = 0, why: str = "") -> int:
    """The rule for k: at least 1, and no more than the rows that a query may find."""
    if (count := check_count(k, name)) > n_rows - left_out:
        which = (why or " besides the row itself") if left_out else ""
        raise ValueError(f"{name} is {count}, but there are only {n_rows - left_out} rows{which}.")
    return count


def as_radii(r: Data, name: str, count: int, dtype: DType) -> Floats:
    """`r` as one radius, or one for each of `count` queries, rounded to `dtype`."""
    if type(r) is float and r >= 0 and dtype == FLOAT64:  # Checking an array takes longer.
        return np.array(r)
    radii = as_numbers(r, name)
    if radii.shape not in ((), (1,), (count,)):
        wanted = f"one value, or one for each of the {count} queries"
        raise ValueError(f"{name} must be {wanted}, but has shape {radii.shape}.")
    if not (radii >= 0).all():
        raise ValueError(f"{name} must not be negative or NaN.")
    with np.errstate(over="ignore", under="ignore"):
        return radii.astype(dtype, copy=False)


def empty_neighbors(count: int, k: int, dtype: DType) -> Neighbors:
    check_memory(count * k * (dtype.itemsize + 8), f"The {count * k:,} neighbours")
    return np.empty((count, k), dtype), np.empty((count, k), np.int64)
