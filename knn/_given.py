"""Search among distances that the caller gives: a precomputed matrix, or a function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from knn._parallel import run
from knn._validation import FLOAT64, Floats, Integers, RowError, check_finite, check_memory

_Work: TypeAlias = "Callable[[slice, Floats], None]"

_BLOCK_CELLS = 1 << 18
_LEAST_GROUPS = 128
_CELL_COST = 4  # Nanoseconds, if some cells are to be sorted.


class GivenDistances:
    """Answers like an `Index`. Without `function`, a row already holds its distances."""

    def __init__(
        self,
        rows: Floats,
        function: Callable[..., Any] | None,
        params: dict[str, Any],
        n_jobs: int | None = None,
    ) -> None:
        self._function = function and functools.partial(function, **params)
        self.data = np.empty_like(rows)
        self._each_block(rows, rows.shape[1], n_jobs, self.data.__setitem__)
        if function is None and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"A precomputed X must be square, but has shape {rows.shape}.")
        self.data.flags.writeable = False
        self.dtype = rows.dtype if function is None else FLOAT64

    def __len__(self) -> int:
        return len(self.data)

    def query(self, Q: Floats | None, k: int, n_jobs: int | None) -> tuple[Floats, Integers]:
        return self._nearest(Q, 0, len(self if Q is None else Q), k, n_jobs)

    def _query_own(
        self, start: int, stop: int, k: int, n_jobs: int | None, groups: Integers | None = None
    ) -> tuple[Floats, Integers, Integers]:
        return *self._nearest(None, start, stop, k, n_jobs, groups), np.arange(start, stop)

    def query_radius(
        self, Q: Floats | None, r: Any, n_jobs: int | None
    ) -> tuple[Floats, Integers, Integers]:
        count = len(self if Q is None else Q)
        with np.errstate(over="ignore"):
            radii = np.minimum(np.asarray(r, self.dtype), np.finfo(self.dtype).max)
        radii = np.broadcast_to(radii, count)
        parts = {-1: (np.empty(0, self.dtype), np.empty(0, np.int64), np.zeros(1, np.int64))}

        def collect(places: slice, block: Floats) -> None:
            parts[places.start] = _within(block, radii[places, None])

        self._each_query(Q, 0, count, n_jobs, collect)
        ordered = (parts[start] for start in sorted(parts))
        distances, indices, counts = map(np.concatenate, zip(*ordered, strict=True))
        return distances, indices, np.cumsum(counts)

    def _nearest(
        self,
        Q: Floats | None,
        start: int,
        stop: int,
        k: int,
        n_jobs: int | None,
        groups: Integers | None = None,
    ) -> tuple[Floats, Integers]:
        check_memory((stop - start) * k * 16, "The neighbours")
        distances = np.empty((stop - start, k), self.dtype)
        indices = np.empty((stop - start, k), np.int64)

        def collect(places: slice, block: Floats) -> None:
            if groups is not None:
                block[groups[start:][places, None] == groups] = np.inf
            near, rows, counts = _within(block, _kth_bound(block, k))
            firsts = (np.cumsum(counts) - counts)[:, None] + np.arange(k)
            distances[places], indices[places] = near[firsts], rows[firsts]

        self._each_query(Q, start, stop, n_jobs, collect)
        return distances, indices

    def _each_query(
        self, Q: Floats | None, start: int, stop: int, n_jobs: int | None, collect: _Work
    ) -> None:
        """Pass on some queries' places after `start`, and their distances. Own rows are far."""

        def measure(places: slice, queries: Floats) -> None:
            block = self._distances(queries, start + places.start)
            if Q is None:
                block = block.copy()
                np.fill_diagonal(block[:, start + places.start :], np.inf)
            collect(places, block)

        queries = (self.data if Q is None else Q)[start:stop]
        # A caller's function need not be safe for threads.
        self._each_block(queries, len(self), 1 if self._function else n_jobs, measure)

    def _each_block(self, rows: Floats, width: int, n_jobs: int | None, work: _Work) -> None:
        """Check a few rows at a time, and work on them while they are in the cache."""
        step, least = _BLOCK_CELLS // width + 1, 0 if self._function is None else -np.inf

        def task(start: int, stop: int) -> None:
            for first in range(start * step, stop * step, step):
                block = rows[first : first + step]
                if not (np.isfinite(low := block.min()) and least <= low and block.max() < np.inf):
                    _refuse(rows)
                work(slice(first, first + len(block)), block)

        run(task, -(-len(rows) // step), min(step, len(rows)) * width * _CELL_COST, n_jobs)

    def _distances(self, queries: Floats, first: int) -> Floats:
        if self._function is None:
            return queries
        values = itertools.starmap(self._function, itertools.product(queries.copy(), self.data))
        block = np.fromiter(values, FLOAT64).reshape(len(queries), len(self))
        if not (valid := (block >= 0) & np.isfinite(block)).all():
            query, row = divmod(int(np.argmin(valid)), len(self))
            raise RowError(
                "X",
                "has, at",
                first + query,
                f", the distance {block[query, row]} to training row {row}. "
                "The metric must return a finite number that is not negative.",
            )
        return block


def _refuse(rows: Floats) -> None:
    check_finite(rows, "X")
    row, column = divmod(int(np.argmax(rows < 0)), rows.shape[1])
    after = f", column {column}. Negative values in data are not distances."
    raise RowError("X", "has a negative value at", row, after)


def _within(block: Floats, limits: Floats) -> tuple[Floats, Integers, Integers]:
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
