"""What the classifier and the regressor share: predicting a chunk of queries at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Self, TypeVar

import numpy as np

from knn._estimators.base import NeighborSearch, Votes
from knn._estimators.fitted import Fitted
from knn._estimators.protocol import Supervised, unfitted, with_parameters
from knn._runtime.types import Array, Data, Floats, Integers, VoteWeights
from knn._search.searcher import Groups, Neighbors, Searcher
from knn._voting.copies import accidental_copies
from knn._voting.leave_out import best_of, checked_ks, group_codes
from knn._voting.outcomes import Classes, Values
from knn._voting.votes import Ballots, NeighborLists, check_weights, weigh

Known = TypeVar("Known", bound=Classes | Values)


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
        fitted = self._fit(X, y).with_copies(self.n_jobs).labelled_as(X)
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
        self, X: Data, searcher: Searcher, queries: Floats, found: Neighbors
    ) -> Votes:
        fitted, (distances, indices) = self._state, found

        def last_tie(lists: NeighborLists) -> list[Array]:
            tied = lists.tied_with(distances[lists.places, -1])
            if lists.unfinished is not None:
                lists.unfinished[:] = tied[:, -1].tobytes()
            counts = tied if lists.counts is None else tied * lists.counts
            return [
                counts.sum(axis=1),
                (counts * fitted.outcome.factors(lists.indices)).sum(axis=1),
            ]

        weights, factors = weigh(distances, self.weights), fitted.outcome.factors(indices)
        weights = np.ones(indices.shape) if weights is None else weights
        votes, unlisted = weights * factors, np.zeros(len(indices), np.int64)
        total = votes.sum(axis=1)
        if fitted.outcome.ties.shares_places:
            poll = fitted.poll(searcher, queries, self.n_jobs)
            rows, all_factors = poll.all(indices.shape[1], last_tie, 2)
            tied = NeighborLists(*found).tied_with(distances[:, -1])
            each, unlisted = (weights * tied).sum(axis=1) / rows, rows - tied.sum(axis=1)
            votes = np.where(tied, each[:, None] * factors, votes)
            total = (votes * ~tied).sum(axis=1) + each * all_factors
        return fitted.outcome.at(indices), votes / total[:, None], self.predict(X), unlisted

    def _automatic_k(self) -> int:
        if self._state.chosen_k is None:  # "auto" was asked for only after the fit.
            self._fitted = self._with_chosen_k(self._state)
        return self._state.chosen_k or 1

    def _with_chosen_k(self, fitted: Fitted[Known]) -> Fitted[Known]:
        if len(fitted.searcher) == 1:
            return fitted._replace(chosen_k=1)
        return fitted._replace(chosen_k=best_of(*self._score_ks(fitted, None, None)))

    def _score_ks(
        self, fitted: Fitted[Known], wanted: Iterable[int] | None, groups: Groups
    ) -> tuple[Integers, Floats]:
        if groups is None:
            groups = accidental_copies(fitted.searcher.rows(), fitted.outcome.as_columns())
        n, (marks_of, scores_of) = len(fitted.searcher), fitted.outcome.marking()
        ks, draws = checked_ks(wanted, n, groups), fitted.outcome.ties.draw(None)
        # A function may weigh the same neighbour differently for each k.
        batches = ks[:, None] if callable(self.weights) else ks[None]

        def marks(lists: NeighborLists) -> list[Array]:
            return [
                marks_of(Ballots.of(lists, self.weights, draws, b, self.n_jobs)) for b in batches
            ]

        totals: Floats | int = 0
        for _, parts in fitted.own_poll(self.n_jobs, groups).chunks(int(ks[-1]), marks, len(ks)):
            totals += np.concatenate([part.sum(axis=0) for part in parts])
        return ks, scores_of(np.divide(totals, n))

    def _predict(
        self, X: Data | None, decide: Callable[[Ballots], list[Array]], width: int
    ) -> list[Array]:
        """`decide`'s arrays for all queries, which hold `width` values a query between them."""
        fitted, weights, n_jobs = self._state, self.weights, self.n_jobs
        searcher, queries = fitted.read(X, n_jobs)
        poll = fitted.poll(searcher, queries, n_jobs)
        ks, draws = _only(k := self._k(None, X is None)), fitted.outcome.ties.draw(queries)
        return poll.all(
            k, lambda lists: decide(Ballots.of(lists, weights, draws, ks, n_jobs)), width
        )


@functools.lru_cache(64)
def _only(k: int) -> Integers:
    return np.array([k], np.int64)


def leave_out_scores(
    model: NeighborPredictor[Known], X: Data, y: Data, ks: Iterable[int] | None, groups: Data | None
) -> tuple[Integers, Floats]:
    """The values of k that a fresh copy of `model` tried, and their scores."""
    model = unfitted(model).set_params(n_neighbors=1).fit(X, y)
    codes = None if groups is None else group_codes(groups, model._state.preprocessor)
    return model._score_ks(model._state, ks, codes)
