"""What the classifier and the regressor share: predicting a chunk of queries at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from knn._parallel import thread_count
from knn._protocol import Supervised
from knn._search import NeighborSearch, search
from knn._validation import Array, Floats, Integers, RowError, check_memory
from knn._voting import Weights, weigh

# Takes a chunk's neighbours, their weights and its place among the queries. Returns arrays that
# have a row for each of the chunk's queries.
Decide: TypeAlias = "Callable[[Integers, Floats | None, slice | Integers], list[Array]]"

_CHUNK_CELLS = 1 << 20  # Neighbours and results held at once: up to 24 bytes each.


class NeighborPredictor(Supervised, NeighborSearch):
    """An estimator that predicts from the weighted neighbours of each query."""

    weights: Weights

    _scales_frames = True

    def _predict(
        self, index: Any, queries: Floats | None, decide: Decide, width: int
    ) -> list[Array]:
        """`decide`'s results for all queries, which hold `width` values a query between them."""
        k = self._neighbor_count(None, leave_self_out=queries is None)
        count = len(index) if queries is None else len(queries)
        size = _CHUNK_CELLS // (k + width)
        if queries is not None and count <= size:
            return decide(*self._find(index, queries, 0, count, k))
        check_memory(8 * count * width, "The predictions")
        size = max(size, thread_count(self.n_jobs))
        results: list[Array] = []
        for start in range(0, count, size):
            indices, weights, places = self._find(
                index, queries, start, min(start + size, count), k
            )
            parts = decide(indices, weights, places)
            results = results or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[places] = part
        return results or decide(*self._find(index, queries, 0, 0, k))

    def _find(
        self, index: Any, queries: Floats | None, start: int, stop: int, k: int
    ) -> tuple[Integers, Floats | None, slice | Integers]:
        places: slice | Integers
        if queries is None:
            distances, indices, places = index._query_own(start, stop, k, self.n_jobs)
        else:
            places = slice(start, stop)
            distances, indices = search(
                index.query, queries[places], k, n_jobs=self.n_jobs, first_row=start
            )
        try:
            return indices, weigh(distances, self.weights), places
        except RowError as error:
            name, _, row, _ = error.args
            offset: Any = start if isinstance(places, slice) else places[row] - row
            raise error.shifted(name, int(offset)) from None
