"""The tasks that Dask runs: index one block of rows, search it, and merge results.

Each task uses one thread, so a worker runs as many at once as it has threads, and no more.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knn._features import Features
from knn._measure import Measure
from knn._space import Space
from knn._validation import Array, Floats, Integers, RowError, as_numbers
from knn.indexes import index_rows


class Found(NamedTuple):
    """The best neighbours so far, with their values of y if there are any."""

    keys: Floats  # Distances before the root, which can differ where the distances do not.
    distances: Floats
    indices: Integers
    targets: Array | None


class Queries(NamedTuple):
    rows: Floats
    name: str
    first: int


def at_rows(name: str, first: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` on a block, with errors that count rows from the start of the whole array."""
    try:
        return function(*arguments)
    except RowError as error:
        raise error.shifted(name, first) from None


def encode(space: Space, block: Any, name: str, first: int) -> Queries:
    return Queries(at_rows(name, first, space.transform, block, 1, name)[0], name, first)


class Shard:
    def __init__(
        self,
        block: Queries,
        targets: Array | None,
        measure: Measure,
        algorithm: str,
        leaf_size: int | None,
    ) -> None:
        def build() -> Any:
            features = Features(block.rows.shape[1], None, "the index")
            # Rows that came from another worker may be unaligned.
            mapped = measure.mapped(as_numbers(block.rows, "X"), "X", 1)
            return index_rows(algorithm, features, measure, mapped, leaf_size, 1)

        self.index = at_rows("X", block.first, build)
        self.first, self.targets = block.first, targets

    def __sizeof__(self) -> int:
        # Dask moves the smaller of a task's inputs, so this keeps the shard where it is.
        return int(self.index.nbytes) + (0 if self.targets is None else self.targets.nbytes)

    def box(self) -> Floats:
        return self.index._core.box()

    def search(self, queries: Queries, k: int, box: Floats) -> Found:
        """`box` bounds all shards, so that each picks the formula that one machine would."""
        arguments = as_numbers(queries.rows, "Q"), min(k, len(self.index)), box
        keys, distances, rows = at_rows(
            queries.name, queries.first, self.index._query_keys, *arguments
        )
        return Found(
            keys, distances, rows + self.first, None if self.targets is None else self.targets[rows]
        )


def merge(parts: list[Found], k: int) -> Found:
    """The k best of consecutive shards. A stable sort leaves ties in the order of their rows."""
    best = np.argsort(np.hstack([part.keys for part in parts]), axis=1, kind="stable")[:, :k]
    queries = np.arange(len(best))[:, None]
    merged: list[Any] = [
        None if arrays[0] is None else np.concatenate(arrays, axis=1)[queries, best]
        for arrays in zip(*parts, strict=True)
    ]
    return Found(*merged)
