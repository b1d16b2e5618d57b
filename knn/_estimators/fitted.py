"""The one immutable object that the fit of a neighbour estimator leaves."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from knn._data.preprocessor import Preprocessor
from knn._data.schema import Schema
from knn._data.table import row_labels
from knn._estimators.learner import MetricLearner
from knn._estimators.protocol import state_of
from knn._learning.learned_map import LearnedMap
from knn._metrics.shares import column_shares, shares_of
from knn._metrics.table import FUNCTION, LEARNED, MATRIX
from knn._runtime.checks import check_count
from knn._runtime.records import array, finite, need
from knn._runtime.types import Data, Floats, Integers, Record
from knn._search import split
from knn._search.function import ByFunction
from knn._search.precomputed import Precomputed
from knn._search.searcher import Groups, Queries, Searcher
from knn._search.split import Compiled, Split, for_call
from knn._voting.copies import Copies
from knn._voting.outcomes import Classes, Values
from knn._voting.poll import Poll

Outcome = TypeVar("Outcome", bound=Classes | Values | None)


class Fitted(NamedTuple, Generic[Outcome]):
    preprocessor: Preprocessor
    searcher: Searcher
    given_metric: str | Callable[..., float] | MetricLearner  # A learner is a fitted copy.
    feature_weights: Floats | None
    unmapped_rows: Floats | None  # for `explain`, if the metric's map mixes the columns
    outcome: Outcome
    chosen_k: int | None = None
    copies: Copies | None = None  # Found anew when a record is read.
    row_labels: Any = None  # A pandas index. It may name people, so no record holds it.

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema

    @property
    def learned(self) -> LearnedMap | None:
        return _map_of(self.given_metric)

    def read(self, X: Data | None, n_jobs: int | None) -> tuple[Searcher, Floats | None]:
        """The searcher that can answer `X`, and the queries to ask it."""
        if X is None:
            self.preprocessor.check_no_empty_rows()
            return self._for_call(None), None
        queries, has_missing = self.preprocessor.transform(X, n_jobs)
        if isinstance(self.given_metric, MetricLearner):
            learned = state_of(self.given_metric)
            return self.searcher, learned.coordinates(queries, has_missing, n_jobs)
        return self._for_call(queries) if has_missing else self.searcher, queries

    def labelled_as(self, X: Data) -> Self:
        return self if (labels := row_labels(X)) is None else self._replace(row_labels=labels)

    def with_copies(self, n_jobs: int | None) -> Self:
        outcome, searcher = self.outcome, self.searcher
        if outcome is None or not outcome.ties.shares_places or not isinstance(searcher, Compiled):
            return self
        copies = outcome.copies_in(searcher, n_jobs)
        return self if copies is None else self._replace(copies=copies)

    def own_poll(self, n_jobs: int | None, groups: Groups) -> Poll:
        """`poll` for the kept training rows."""
        return self.poll(self._for_call(None), None, n_jobs, groups)

    def _for_call(self, queries: Queries) -> Searcher:
        searcher = self.searcher
        return for_call(searcher, queries) if isinstance(searcher, Compiled) else searcher

    def poll(
        self, searcher: Searcher, queries: Queries, n_jobs: int | None, groups: Groups = None
    ) -> Poll:
        """The means to ask for the votes of the neighbours of what `read` gave."""
        assert self.outcome is not None
        copies = self.copies
        if copies is not None and searcher is not self.searcher and isinstance(searcher, Split):
            copies = copies._replace(searcher=searcher.lend_to(copies.searcher))
        return Poll(searcher, copies, queries, n_jobs, self.outcome.ties.shares_places, groups)

    def shares(
        self, X: Data, searcher: Searcher, queries: Floats, indices: Integers
    ) -> Floats | None:
        """Each input column's share of the distance from each query to each of its neighbours."""
        if not isinstance(searcher, Compiled):
            return None
        if self.unmapped_rows is None:
            rows = searcher.rows_at(indices.ravel())
            queries = searcher.fitted.mapped(queries, "X", 1)
        else:
            rows = self.unmapped_rows[indices.ravel()]
        if learned := self.learned:  # Its coordinates no longer tell the columns apart.
            queries = self.preprocessor.transform(X, 1)[0]
        pairs = np.repeat(queries, indices.shape[1], axis=0), rows
        shares = np.zeros((indices.size, self.schema.width))
        shares[:, self.schema.positions] = (
            shares_of(learned.terms(*pairs)) if learned else column_shares(searcher.fitted, *pairs)
        )
        return shares.reshape(*indices.shape, self.schema.width)

    def record(self) -> Record:
        index = self.searcher.record()
        if isinstance(index, dict):
            learned = self.learned
            width = len(learned.projection.origin if learned else self.schema.positions)
            index["features"] = Schema(width, None, self.schema.owner).record()
        record: Record = {"space": self.preprocessor.record(), "index": index}
        record |= {"metric": self.given_metric, "feature_weights": self.feature_weights}
        record |= {"unmapped_rows": self.unmapped_rows}
        if self.outcome is not None:
            record |= {"chosen_k": self.chosen_k} | self.outcome.record()
        return record


def _map_of(metric: object) -> LearnedMap | None:
    return state_of(metric) if isinstance(metric, MetricLearner) else None


def from_record(record: Record, outcome_type: type[Classes | Values] | None) -> Fitted[Any]:
    index, given, unmapped = record["index"], record["metric"], record["unmapped_rows"]
    searcher: Searcher
    if isinstance(index, np.ndarray):
        searcher = Precomputed.of_square(array(index, None, (None, None), "X"), None)
        metric, width, dtype, has_missing = MATRIX, len(index), index.dtype, False
    elif index["type"] == "function":  # Only a pickle can hold one.
        need(callable(given), "the metric")
        takes_missing = record["space"]["missing"] == "allow"
        searcher = ByFunction(rows := index["rows"], given, index["params"], takes_missing)
        metric, width, dtype = FUNCTION, rows.shape[1], rows.dtype
        has_missing = bool(np.isnan(rows).any())
    else:
        searcher, width = split.from_record(index)
        metric = LEARNED if isinstance(given, MetricLearner) else searcher.fitted.metric
        dtype, has_missing = searcher.dtype, searcher.fitted.missing is not None
        need(metric.unmapped_terms is searcher.fitted.metric.unmapped_terms, "the metric")
    if learned := _map_of(given):
        need(metric is LEARNED and width == len(learned.projection.origin), "the learner")
        width = len(learned.schema.used or range(learned.schema.width))
    shape, space = (len(searcher), width), record["space"]
    if learned and learned.embedding:
        unmapped = array(unmapped, dtype, shape, "a row")
        has_missing = bool(np.isnan(unmapped).any())
    else:
        unmapped = finite(unmapped, dtype, shape, "a row") if metric.unmapped_terms else None
    need((space["metric"], space["has_gaps"]) == (metric.name, has_missing), "the metric")
    preprocessor = Preprocessor.from_record(space, metric, shape, dtype)
    outcome = outcome_type.from_record(record, len(searcher)) if outcome_type else None
    k = None if record.get("chosen_k") is None else check_count(record["chosen_k"], "chosen_k")
    if (
        isinstance(outcome, Classes)
        and outcome.ties.seed is not None
        and "draws" not in record["ties"]
    ):
        outcome = outcome.drawn(searcher.rows() if unmapped is None else unmapped)  # Format 1.
    weights = record["feature_weights"]
    return Fitted(preprocessor, searcher, given, weights, unmapped, outcome, k).with_copies(None)
