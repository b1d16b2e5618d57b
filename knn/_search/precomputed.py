"""Search among distances that the caller gives as a matrix."""

from collections.abc import Callable
from typing import Self

import numpy as np

from knn._runtime.errors import Renumbered, cell_error, check_finite
from knn._runtime.threads import run
from knn._runtime.types import Floats, Integers, Record
from knn._search.searcher import Groups, Listing, Neighbors, OwnNeighbors, Queries, empty_neighbors

Work = Callable[[slice, Floats], None]

_BLOCK_CELLS = 1 << 18
_ROUNDING = 4e-6  # Of a row's largest distance: how far below 0 float32 may leave 1 − x·x.
_LEAST_GROUPS = 128
_CELL_COST = 4  # Nanoseconds, if some cells are to be sorted.


class Precomputed:
    """A query is its distances to the training rows. See `Searcher`."""

    def __init__(self, rows: Floats, n_jobs: int | None) -> None:
        self._rows, self.dtype = np.empty_like(rows), rows.dtype
        self._each_block(rows, rows.shape[1], n_jobs, self._rows.__setitem__)
        self._rows.flags.writeable = False

    @classmethod
    def of_square(cls, rows: Floats, n_jobs: int | None) -> Self:
        searcher = cls(rows, n_jobs)  # scikit-learn's checks expect a cell's fault first.
        if rows.shape[0] != rows.shape[1]:
            raise ValueError(f"A precomputed X must be square, but has shape {rows.shape}.")
        return searcher

    def __len__(self) -> int:
        return len(self._rows)

    def nearest(self, queries: Queries, k: int, n_jobs: int | None, name: str) -> Neighbors:
        every = slice(0, len(self if queries is None else queries))
        return self._nearest(queries, every, k, n_jobs, None)

    def nearest_own(self, own: slice, k: int, n_jobs: int | None, groups: Groups) -> OwnNeighbors:
        return *self._nearest(None, own, k, n_jobs, groups), np.arange(own.start, own.stop)

    def nearest_of(self, rows: Integers, k: int, n_jobs: int | None) -> Neighbors:
        return self.nearest(self._rows[rows], k, n_jobs, "X")

    def within(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Listing:
        count = len(self if queries is None else queries)
        radii = np.broadcast_to(np.minimum(radii, np.finfo(self.dtype).max), count)
        parts = {-1: (np.empty(0, self.dtype), np.empty(0, np.int64), np.zeros(1, np.int64))}

        def collect(places: slice, block: Floats) -> None:
            parts[places.start] = _within(block, radii[places, None])

        self._each_query(queries, slice(0, count), n_jobs, collect)
        ordered = (parts[start] for start in sorted(parts))
        distances, indices, counts = map(np.concatenate, zip(*ordered, strict=True))
        return distances, indices, np.cumsum(counts)

    def count(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Integers:
        return np.diff(self.within(queries, radii, n_jobs, name)[2])

    def rows(self) -> Floats:
        return self._rows

    def record(self) -> Record | Floats:
        return self._rows

    def _nearest(
        self, queries: Queries, some: slice, k: int, n_jobs: int | None, groups: Groups
    ) -> Neighbors:
        distances, indices = empty_neighbors(some.stop - some.start, k, self.dtype)

        def collect(places: slice, block: Floats) -> None:
            if groups is not None:
                block[groups[some][places, None] == groups] = np.inf
            near, rows, counts = _within(block, _kth_bound(block, k))
            firsts = (np.cumsum(counts) - counts)[:, None] + np.arange(k)
            distances[places], indices[places] = near[firsts], rows[firsts]

        self._each_query(queries, some, n_jobs, collect)
        return distances, indices

    def _each_query(self, queries: Queries, some: slice, n_jobs: int | None, work: Work) -> None:
        """Pass on some queries' places in `some`, and their distances. Own rows are far."""

        def measure(places: slice, part: Floats) -> None:
            block = self._distances(part, some.start + places.start)
            if queries is None:
                block = block.copy()
                np.fill_diagonal(block[:, some.start + places.start :], np.inf)
            work(places, block)

        chosen = (self._rows if queries is None else queries)[some]
        self._each_block(chosen, len(self), n_jobs, measure)

    def _each_block(self, rows: Floats, width: int, n_jobs: int | None, work: Work) -> None:
        """Check a few rows at a time, and work on them while they are in the cache."""
        step = _BLOCK_CELLS // width + 1

        def task(start: int, stop: int) -> None:
            for first in range(start * step, stop * step, step):
                with Renumbered(first):
                    block = self._checked(rows[first : first + step])
                work(slice(first, first + len(block)), block)

        run(task, -(-len(rows) // step), min(step, len(rows)) * width * _CELL_COST, n_jobs)

    def _checked(self, block: Floats) -> Floats:
        if block.min() >= 0 and block.max() < np.inf:
            return block
        check_finite(block, "X")
        if (negative := block < -_ROUNDING * block.max(axis=1, keepdims=True)).any():
            advice = "Negative values in data are not distances."
            raise cell_error("X", "a negative value", negative, advice)
        return np.maximum(block, 0)

    def _distances(self, queries: Floats, first: int) -> Floats:
        return queries


def _within(block: Floats, limits: Floats) -> Listing:
    """The distances within each query's limit, in order and flat; their rows; and their counts."""
    queries, rows = np.divmod(np.flatnonzero(block <= limits), block.shape[1])
    near = block[queries, rows]
    order = np.lexsort((near, queries))
    return near[order], rows[order], np.bincount(queries, minlength=len(block))


def _kth_bound(block: Floats, k: int) -> Floats:
    """For each query, a distance that at least k rows are within: the k-th of groups' minima.

    The groups are interleaved, as rows that are near each other often come together.
    """
    groups = max(_LEAST_GROUPS, 16 * k)
    if (size := block.shape[1] // groups) >= 4:
        block = block[:, : size * groups].reshape(len(block), size, groups).min(axis=1)
    return np.partition(block, k - 1)[:, k - 1 : k]
