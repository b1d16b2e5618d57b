"""What the classifier and the regressor share: predicting a chunk of queries at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field
from typing import Self, TypeVar

import numpy as np

from knn._estimators.base import NeighborSearch
from knn._estimators.fitted import Fitted
from knn._estimators.protocol import Supervised, unfitted, with_parameters
from knn._runtime.errors import Renumbered
from knn._runtime.limits import check_memory
from knn._runtime.progress import Progress
from knn._runtime.threads import thread_count
from knn._runtime.types import Array, Data, Floats, Integers, VoteWeights
from knn._search.searcher import Searcher
from knn._voting.leave_out import best_of, checked_ks, group_codes
from knn._voting.outcomes import Classes, Places, Values
from knn._voting.votes import Ballots, Draws, check_weights, weigh

Known = TypeVar("Known", bound=Classes | Values)
Chunk = tuple[Floats, Integers, Places]  # Some queries' neighbours, and which queries those are.
_CHUNK_CELLS = 1 << 20  # Neighbours and results held at once: up to 24 bytes each.


@with_parameters
class _Weighted(Supervised[Fitted[Known]]):  # As the last base, it gives the first keyword.
    weights: VoteWeights = field(default="uniform", kw_only=True)


@with_parameters
class NeighborPredictor(NeighborSearch[Known], _Weighted[Known]):
    """An estimator that predicts from the weighted neighbours of each query."""

    def fit(self, X: Data, y: Data) -> Self:
        """Index the training rows and keep their targets.

        A fit that fails leaves the model as it was.

        Parameters
        ----------
        {training_X}
            The models of `knn.distributed` take only a numeric Dask array.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Each row's label for a classifier, or its finite number for a regressor. Labels may
            be whole numbers, text, booleans or dates. Several columns are each predicted from the
            same neighbours. In `knn.distributed`, `y` may be a Dask array, and labels must be 1-D.

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> model = knn.KNeighborsClassifier(1).fit([[0], [5]], ["low", "high"])
        >>> model.classes_.tolist()
        ['high', 'low']
        """
        check_weights(self.weights)
        fitted = self._fit(X, y)
        is_auto = isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"
        self._fitted = self._with_chosen_k(fitted) if is_auto else fitted
        return self

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours in use: what "auto" chose, or what "all" comes to."""
        _, k = self._state, self._checked_count(self.n_neighbors)
        return self._k(k, leave_self_out=False) if isinstance(k, str) else k

    def predict(self, X: Data | None) -> Array:
        raise NotImplementedError

    def _fit(self, X: Data, y: Data) -> Fitted[Known]:
        raise NotImplementedError

    def _explain_votes(
        self, X: Data, distances: Floats, indices: Integers
    ) -> tuple[Array, Floats, Array]:
        labels, factors = self._state.outcome.at(indices)
        weights = weigh(distances, self.weights)
        votes = factors * (np.ones(indices.shape) if weights is None else weights)
        return labels, votes / votes.sum(axis=1, keepdims=True), self.predict(X)

    def _automatic_k(self) -> int:
        if self._state.chosen_k is None:  # "auto" was asked for only after the fit.
            self._fitted = self._with_chosen_k(self._state)
        return self._state.chosen_k or 1

    def _with_chosen_k(self, fitted: Fitted[Known]) -> Fitted[Known]:
        k = best_of(*self._score_ks(fitted, None, None)) if len(fitted.searcher) > 1 else 1
        return fitted._replace(chosen_k=k)

    def _score_ks(
        self, fitted: Fitted[Known], wanted: Iterable[int] | None, groups: Data | None
    ) -> tuple[Integers, Floats]:
        searcher, (marks_of, scores_of) = fitted.searcher, fitted.outcome.marking()
        codes = None if groups is None else group_codes(groups, fitted.preprocessor)
        ks = checked_ks(wanted, len(searcher), codes)
        draws = fitted.outcome.ties.draw(searcher.rows)
        # A function may weigh the same neighbour differently for each k.
        batches = ks[:, None] if callable(self.weights) else ks[None]
        totals: Floats | int = 0
        for chunk in self._chunks(searcher, None, int(ks[-1]), len(ks), codes):
            each = (self._ballots(chunk, draws, batch) for batch in batches)
            totals += np.concatenate([marks_of(ballots, chunk[2]).sum(axis=0) for ballots in each])
        return ks, scores_of(np.divide(totals, len(searcher)))

    def _predict(
        self, X: Data | None, decide: Callable[[Ballots], list[Array]], width: int
    ) -> list[Array]:
        """`decide`'s arrays for all queries, which hold `width` values a query between them."""
        fitted, n_jobs = self._state, self.n_jobs
        searcher, queries = fitted.read(X, n_jobs)
        k = self._k(None, leave_self_out=queries is None)
        count, ks = len(searcher if queries is None else queries), np.array([k])
        draws = fitted.outcome.ties.draw(lambda: searcher.rows() if queries is None else queries)
        if queries is not None and count * (k + width) <= _CHUNK_CELLS:
            distances, indices = searcher.nearest(queries, k, n_jobs, "X")
            return decide(Ballots(indices, weigh(distances, self.weights), draws, ks, n_jobs))
        check_memory(8 * count * width, "The predictions")
        results: list[Array] = []
        for chunk in self._chunks(searcher, queries, k, width, None):
            parts = decide(self._ballots(chunk, draws, ks))
            results = results or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[chunk[2]] = part
        return results

    def _chunks(
        self, searcher: Searcher, Q: Floats | None, k: int, width: int, groups: Integers | None
    ) -> Iterator[Chunk]:
        count = len(searcher if Q is None else Q)
        size = max(_CHUNK_CELLS // (k + width), thread_count(self.n_jobs))
        with Progress(count, "Searching") as progress:
            for start in range(0, count, size):
                places = slice(start, min(start + size, count))
                if Q is None:
                    yield searcher.nearest_own(places, k, self.n_jobs, groups)
                else:
                    with Renumbered(start):
                        found = searcher.nearest(Q[places], k, self.n_jobs, "X")
                    yield *found, places
                progress.reach(places.stop)

    def _ballots(self, chunk: Chunk, draws: Draws | None, ks: Integers) -> Ballots:
        distances, indices, places = chunk
        with Renumbered(places.start if isinstance(places, slice) else places):
            weights = weigh(distances[:, : ks[-1]], self.weights)
        return Ballots(indices, weights, None if draws is None else draws[places], ks, self.n_jobs)


def leave_out_scores(
    model: NeighborPredictor[Known], X: Data, y: Data, ks: Iterable[int] | None, groups: Data | None
) -> tuple[Integers, Floats]:
    """The values of k that a fresh copy of `model` tried, and their scores."""
    model = unfitted(model).set_params(n_neighbors=1).fit(X, y)
    return model._score_ks(model._state, ks, groups)
