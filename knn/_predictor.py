"""What the classifier and the regressor share: predicting a chunk of queries at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

import numpy as np

from knn._leave_out import KChoice, checked_ks, group_codes
from knn._parallel import thread_count
from knn._progress import Progress
from knn._protocol import Supervised
from knn._search import NeighborSearch, search
from knn._validation import Array, Floats, Integers, RowError, check_memory
from knn._voting import Weights, check_weights, weigh

# Takes a chunk's neighbours, their weights, its place among the queries, and the values of k.
# Returns arrays that have a row for each of the chunk's queries.
Decide: TypeAlias = "Callable[[Integers, Floats | None, Places, Integers], list[Array]]"
Places: TypeAlias = "slice | Integers"

_CHUNK_CELLS = 1 << 20  # Neighbours and results held at once: up to 24 bytes each.


class NeighborPredictor(Supervised, NeighborSearch):
    """An estimator that predicts from the weighted neighbours of each query."""

    weights: Weights
    _chosen_k: int | None

    _count_words = ("all", "auto")
    _scales_frames = True

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of `X`. `y` has a value for each, or several columns of them."""
        check_weights(self.weights)
        fitted = copy.copy(self)  # So that a failed fit changes nothing.
        fitted._fit(X, y)
        fitted._chosen_k = None
        if isinstance(self.n_neighbors, str) and self.n_neighbors == "auto":
            fitted._automatic_count()
        vars(self).update(vars(fitted))
        return self

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours in use: what "auto" chose, or what "all" comes to."""
        self._check_fitted()
        k = self._checked_count(self.n_neighbors)
        return self._neighbor_count(k, leave_self_out=False) if isinstance(k, str) else k

    def _fit(self, X: Any, y: Any) -> None:
        raise NotImplementedError

    def _leave_out_scoring(self) -> tuple[Decide, Callable[[Floats], Floats]]:
        """A `Decide` that marks each training row by k, and the scores from the mean marks."""
        raise NotImplementedError

    def _labels_at(self, indices: Integers) -> tuple[Array, Any]:
        """These training rows' values of y, and the factors on their votes."""
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        raise NotImplementedError

    def _explain_votes(self, X: Any, distances: Floats, indices: Integers) -> tuple[Any, Any, Any]:
        labels, factors = self._labels_at(indices)
        weights = weigh(distances, self.weights)
        votes = factors * (np.ones(indices.shape) if weights is None else weights)
        return labels, votes / votes.sum(axis=1, keepdims=True), self.predict(X)

    def _automatic_count(self) -> int:
        if self._chosen_k is None:
            self._chosen_k = self._choose_k().best_k if len(self._index) > 1 else 1
        return self._chosen_k

    def _choose_k(self, ks: Any = None, groups: Any = None) -> KChoice:
        n, (marks_of, scores_of) = len(self._index), self._leave_out_scoring()
        codes = None if groups is None else group_codes(groups, self._space)
        ks = checked_ks(ks, n, codes)
        # A function may weigh the same neighbour differently for each k.
        batches = ks[:, None] if callable(self.weights) else ks[None]
        totals: Any = 0
        for distances, indices, places in self._chunks(
            self._index, None, int(ks[-1]), len(ks), codes
        ):
            parts = []
            for some in batches:
                weights = self._weigh(distances[:, : some[-1]], places)
                parts += [marks_of(indices, weights, places, some)[0].sum(axis=0)]
            totals += np.concatenate(parts)
        return KChoice.of(ks, scores_of(totals / n))

    def _predict(
        self, index: Any, queries: Floats | None, decide: Decide, width: int
    ) -> list[Array]:
        """`decide`'s results for all queries, which hold `width` values a query between them."""
        k = self._neighbor_count(None, leave_self_out=queries is None)
        count, ks = len(index if queries is None else queries), np.array([k])
        if queries is not None and count * (k + width) <= _CHUNK_CELLS:
            distances, indices = search(index.query, queries, k, n_jobs=self.n_jobs)
            return decide(indices, weigh(distances, self.weights), slice(count), ks)
        check_memory(8 * count * width, "The predictions")
        results: list[Array] = []
        for distances, indices, places in self._chunks(index, queries, k, width):
            parts = decide(indices, self._weigh(distances, places), places, ks)
            results = results or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[places] = part
        return results

    def _chunks(
        self, index: Any, queries: Floats | None, k: int, width: int, groups: Integers | None = None
    ) -> Iterator[tuple[Floats, Integers, Places]]:
        """The neighbours of some queries at a time, and which queries those are."""
        count = len(index if queries is None else queries)
        size = max(_CHUNK_CELLS // (k + width), thread_count(self.n_jobs))
        with Progress(count, "Searching") as progress:
            for start in range(0, count, size):
                stop = min(start + size, count)
                if queries is None:
                    yield index._query_own(start, stop, k, self.n_jobs, groups)
                else:
                    some = queries[start:stop]
                    found = search(index.query, some, k, n_jobs=self.n_jobs, first_row=start)
                    yield found[0], found[1], slice(start, stop)
                progress.reach(stop)

    def _weigh(self, distances: Floats, places: Places) -> Floats | None:
        try:
            return weigh(distances, self.weights)
        except RowError as error:
            offset = places.start if isinstance(places, slice) else places[error.row] - error.row
            raise error.shifted(error.args[0], int(offset)) from None
