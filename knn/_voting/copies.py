"""Equal training rows, searched as one row with a count, so that a tie among many costs nothing."""

import functools
import math
from typing import NamedTuple

import numpy as np

from knn._runtime.types import Array, Floats, Integers
from knn._search.split import Compiled
from knn._voting.row_hashes import hash_rows, number_rows

_LEAST_ROWS = 256
_REPEATS = 48  # in the sample: what a row with six copies, on average, would give
_LEAST_SHARE = 0.05
_TELLING_COLUMNS = 4  # More would overstate the variety of columns that go together.


class Sets(NamedTuple):
    """How many training rows each of some sets has, and their mean targets if y is numbers."""

    counts: Integers
    means: Floats | None


class Copies(NamedTuple):
    """The sets of rows that are equal, and in a classifier have the same labels."""

    searcher: Compiled  # of one row from each set
    firsts: Integers  # that row's number
    set_of: Integers  # by training row
    sets: Sets
    targets: Floats | None  # by training row


def find_copies(
    searcher: Compiled, codes: list[Integers], targets: Floats | None, n_jobs: int | None
) -> Copies | None:
    """None if a sample shows too few. That changes the speed, and the answers only by rounding."""
    if len(searcher) < _LEAST_ROWS:
        return None
    sample = searcher.stored_at(_sample(len(searcher)))
    if len(sample) - len(number_rows(sample)[1]) < min(_REPEATS, len(sample) // 3):
        return None
    set_of, firsts = number_rows(searcher.rows())
    if codes:
        set_of, firsts = _refined(set_of, codes)
    sets = sets_of(set_of, firsts, targets)
    return Copies(searcher.only(firsts, n_jobs), firsts, set_of, sets, targets)


def sets_of(
    set_of: Integers, firsts: Integers, targets: Floats | None, sizes: Integers | None = None
) -> Sets:
    """With `sizes`, each member stands for so many rows."""
    counts = np.bincount(set_of, sizes).astype(np.int64, copy=False)
    if targets is None:
        return Sets(counts, None)
    # Halves cannot overflow, and offsets from the first row keep a mean of equal values exact.
    halves = targets[firsts] / 2
    offsets = (targets / 2 - halves[set_of]) / counts[set_of, None]
    if sizes is not None:
        offsets *= sizes[:, None]
    return Sets(counts, 2 * (halves + np.column_stack([np.bincount(set_of, c) for c in offsets.T])))


def accidental_copies(rows: Floats, y: list[Array]) -> Integers | None:
    """Each row's set of equal rows, if those look like one record given several times.

    Such a copy would give away the answer in leave-one-out. But where the columns could match by
    chance, or equal rows often disagree, they are different cases, and new rows will match too.
    """
    set_of, firsts = number_rows(np.ascontiguousarray(rows))
    repeats = len(rows) - len(firsts)
    if len(firsts) < 2 or repeats < _LEAST_SHARE * len(rows):
        return None
    if _chance_matches(rows[firsts]) > _LEAST_SHARE * repeats:
        return None
    kinds = np.bincount(set_of[_refined(set_of, y)[1]])
    return set_of if (kinds > 1).sum() <= _LEAST_SHARE * (np.bincount(set_of) > 1).sum() else None


def _chance_matches(distinct: Floats) -> float:
    """How many pairs of these rows would match by chance in their few most varied columns."""
    ordered = np.sort(distinct, axis=0)
    values = np.sort(1 + (ordered[1:] > ordered[:-1]).sum(axis=0))[-_TELLING_COLUMNS:]
    return len(distinct) ** 2 / 2 / float(np.prod(values, dtype=float))


def _refined(set_of: Integers, columns: list[Array]) -> tuple[Integers, Integers]:
    return number_rows(np.column_stack([set_of, *columns]).astype(float, order="C"))


@functools.lru_cache(16)
def _sample(n: int) -> Integers:
    """4√n random positions: among them, rows with c copies each give 8c repeats."""
    draws = hash_rows(np.arange(4.0 * math.isqrt(n))[:, None], 0)
    return np.unique(draws % n).astype(np.int64)
