"""Search among distances that the caller gives: a precomputed matrix, or a function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from knn._validation import FLOAT64, Floats, Integers, RowError, check_finite, check_memory

_BLOCK_CELLS = 1 << 18


class GivenDistances:
    """Answers like an `Index`. Without `function`, a row already holds its distances."""

    def __init__(
        self, rows: Floats, function: Callable[..., Any] | None, params: dict[str, Any]
    ) -> None:
        self._function = function and functools.partial(function, **params)
        self.data = self._checked(rows).copy()
        if function is None and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"A precomputed X must be square, but has shape {rows.shape}.")
        self.data.flags.writeable = False
        self.dtype = rows.dtype if function is None else FLOAT64

    def __len__(self) -> int:
        return len(self.data)

    def query(self, Q: Floats | None, k: int, n_jobs: int | None) -> tuple[Floats, Integers]:
        return self._nearest(Q, 0, len(self if Q is None else Q), k)

    def _query_own(
        self, start: int, stop: int, k: int, n_jobs: int | None, groups: Integers | None = None
    ) -> tuple[Floats, Integers, Integers]:
        return *self._nearest(None, start, stop, k, groups), np.arange(start, stop)

    def query_radius(
        self, Q: Floats | None, r: Any, n_jobs: int | None
    ) -> tuple[Floats, Integers, Integers]:
        count = len(self if Q is None else Q)
        with np.errstate(over="ignore"):
            radii = np.minimum(np.asarray(r, self.dtype), np.finfo(self.dtype).max)
        radii = np.broadcast_to(radii, count)
        parts = [(np.empty(0, self.dtype), np.empty(0, np.int64), np.zeros(1, np.int64))]
        for places, block in self._blocks(Q, 0, count):
            inside = block <= radii[places, None]
            queries, rows = np.nonzero(inside)
            order = np.lexsort((block[inside], queries))
            parts.append((block[inside][order], rows[order], inside.sum(axis=1)))
        distances, indices, counts = map(np.concatenate, zip(*parts, strict=True))
        return distances, indices, np.cumsum(counts)

    def _nearest(
        self, Q: Floats | None, start: int, stop: int, k: int, groups: Integers | None = None
    ) -> tuple[Floats, Integers]:
        check_memory((stop - start) * k * 16, "The neighbours")
        distances = np.empty((stop - start, k), self.dtype)
        indices = np.empty((stop - start, k), np.int64)
        for places, block in self._blocks(Q, start, stop):
            if groups is not None:
                block[groups[start:][places, None] == groups] = np.inf
            worst = np.partition(block, k - 1)[:, k - 1 : k]
            queries, rows = np.nonzero(block <= worst)
            order = np.lexsort((block[queries, rows], queries))
            firsts = np.searchsorted(queries, np.arange(len(block)))
            indices[places] = rows[order[firsts[:, None] + np.arange(k)]]
            distances[places] = np.take_along_axis(block, indices[places], axis=1)
        return distances, indices

    def _blocks(self, Q: Floats | None, start: int, stop: int) -> Iterator[tuple[slice, Floats]]:
        """Some queries' places after `start`, and their distances. Own rows are infinitely far."""
        queries = self.data if Q is None else self._checked(Q)
        for first in range(start, stop, step := _BLOCK_CELLS // len(self) + 1):
            last = min(first + step, stop)
            block = self._distances(queries[first:last].copy(), first)
            if Q is None:
                block[np.arange(last - first), np.arange(first, last)] = np.inf
            yield slice(first - start, last - start), block

    def _distances(self, queries: Floats, first: int) -> Floats:
        if self._function is None:
            return queries
        values = itertools.starmap(self._function, itertools.product(queries, self.data))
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

    def _checked(self, rows: Floats) -> Floats:
        check_finite(rows, "X")
        if self._function is None and rows.size and rows.min() < 0:
            row, column = divmod(int(np.argmax(rows < 0)), rows.shape[1])
            after = f", column {column}. Negative values in data are not distances."
            raise RowError("X", "has a negative value at", row, after)
        return rows
