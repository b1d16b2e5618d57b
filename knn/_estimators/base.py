"""What the three neighbour estimators share: indexing the rows, and asking for neighbours."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar, TypeAlias

from knn._data.preprocessor import Options, Preprocessor
from knn._estimators.fitted import Fitted, Outcome, from_record
from knn._estimators.learner import MetricLearner, fitted_copy
from knn._estimators.protocol import Estimator, state_of, with_parameters
from knn._estimators.reports import neighbor_graph, with_row_labels
from knn._learning.column_information import information_weights
from knn._metrics.fitted import FittedMetric, fit_to_table
from knn._metrics.table import LEARNED, MAHALANOBIS, MATRIX, METRICS, Metric, given, named
from knn._runtime.checks import check_choice, check_count
from knn._runtime.limits import check_memory
from knn._runtime.threads import thread_count
from knn._runtime.types import Array, Columns, ColumnWeights, Data, Floats, Integers, Record, Tags
from knn._search.choice import ALGORITHMS, build_searcher, build_with_missing
from knn._search.function import ByFunction
from knn._search.precomputed import Precomputed
from knn._search.searcher import Neighbors, Searcher, check_k
from knn._voting.explanation import Explanation
from knn._voting.outcomes import Classes, Values

MetricChoice: TypeAlias = str | Callable[..., float] | MetricLearner
# The neighbours' labels and votes, the predictions, and how many more rows tie with the last.
Votes: TypeAlias = tuple[Array | None, Floats | None, Array | None, Integers | None]
Target: TypeAlias = tuple[Array, bool] | None  # y for the kept rows, and whether it holds classes


@with_parameters
class NeighborSearch(Estimator[Fitted[Outcome]]):
    """An estimator that holds an index of its training rows."""

    n_neighbors: int | str = 5
    _: KW_ONLY
    algorithm: str = "auto"
    leaf_size: int | None = None
    metric: MetricChoice = "minkowski"
    p: float = 2
    metric_params: Mapping[str, Any] | None = None
    n_jobs: int | None = None
    scale: str | None = "auto"
    feature_weights: ColumnWeights | None = None
    columns: Columns | None = None
    missing: str = "auto"

    _outcome_type: ClassVar[type[Classes | Values] | None] = None

    @property
    def columns_(self) -> dict[Any, str]:
        """Each training column's kind: "numeric", "robust", "ordinal", "nominal" or "ignore"."""
        return self._state.preprocessor.column_kinds()

    @property
    def scale_(self) -> str | None:
        """The scaling in use: "standard", "minmax" or None."""
        return self._state.preprocessor.scale

    @property
    def metric_(self) -> Any:
        """The metric as it was given, or the fitted copy of a learner."""
        return self._state.given_metric

    @property
    def feature_weights_(self) -> Floats | None:
        """The weight on each training column, if `feature_weights` was given."""
        return self._state.feature_weights

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return self._state.preprocessor.n_rows

    def kneighbors(
        self,
        X: Data | None = None,
        n_neighbors: int | str | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find the nearest training rows of each query.

        Parameters
        ----------
        {optional_X}
        {n_neighbors}
        {return_distance}

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances in rising order, in scaled units if the model scales. It is returned
            only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' positions among the training rows. Of equally distant rows, the
            earlier comes first.

        Examples
        --------
        >>> import knn
        >>> model = knn.NearestNeighbors(2).fit([[0], [1], [5]])
        >>> model.kneighbors([[4]])
        (array([[1., 3.]]), array([[2, 1]]))
        >>> model.kneighbors(n_neighbors=1, return_distance=False).tolist()
        [[1], [0], [1]]
        """
        fitted = self._state
        searcher, queries = fitted.read(X, self.n_jobs)
        k = self._k(n_neighbors, leave_self_out=X is None)
        distances, indices = searcher.nearest(queries, k, self.n_jobs, "X")
        indices = fitted.preprocessor.original(indices)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Data | None = None,
        n_neighbors: int | str | None = None,
        mode: str = "connectivity",
    ) -> Any:
        """Give the nearest training rows of each query as a sparse matrix.

        Parameters
        ----------
        {optional_X}
        {n_neighbors}
        {mode}

        Returns
        -------
        {graph}

        Examples
        --------
        >>> import knn
        >>> model = knn.NearestNeighbors(1).fit([[0], [1], [5]])
        >>> model.kneighbors_graph(mode="distance").toarray()
        array([[0., 1., 0.],
               [1., 0., 0.],
               [0., 4., 0.]])
        """
        check_choice(mode, "mode", ("connectivity", "distance"))
        distances, indices = self.kneighbors(X, n_neighbors)
        return neighbor_graph(distances, indices, None, mode, self.n_samples_fit_)

    def explain(self, X: Data) -> Explanation:
        """Show each query's neighbours, their votes, and which columns make up each distance.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            {queries}

        Returns
        -------
        explanation : knn.explanation.Explanation
            A named tuple of `indices`, `distances`, `labels`, `weights`, `columns`, `shares` and
            `predictions`. It prints as a table, and as HTML in a notebook.

        Examples
        --------
        >>> import knn
        >>> model = knn.KNeighborsClassifier(1).fit([[3, 4], [9, 9]], ["near", "far"])
        >>> explanation = model.explain([[0, 0]])
        >>> explanation.labels.tolist(), explanation.distances.tolist()
        ([['near']], [[5.0]])
        >>> explanation.shares.round(2)
        array([[[0.36, 0.64]]])
        """
        if X is None:
            raise TypeError("X must hold the rows to explain, not None.")
        searcher, queries = (fitted := self._state).read(X, self.n_jobs)
        assert queries is not None
        k = self._k(None, leave_self_out=False)
        check_memory(32 * len(queries) * k * fitted.schema.width, "The explanation")
        distances, indices = found = searcher.nearest(queries, k, self.n_jobs, "X")
        labels, weights, predictions, tied = self._explain_votes(X, searcher, queries, found)
        shares = fitted.shares(X, searcher, queries, indices)
        rows = fitted.preprocessor.original(indices)
        columns = list(fitted.schema.names or range(fitted.schema.width))
        why = Explanation(rows, distances, labels, weights, columns, shares, predictions, tied)
        return with_row_labels(why, X, fitted.row_labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = given(self.metric) is MATRIX
        tags.input_tags.allow_nan = self.missing == "allow"
        return tags

    def _from_record(self, record: Record) -> Fitted[Outcome]:
        return from_record(record, self._outcome_type)

    def _explain_votes(
        self, X: Data, searcher: Searcher, queries: Floats, found: Neighbors
    ) -> Votes:
        return None, None, None, None

    def _checked_metric(self) -> Metric:
        """Check the parameters that need no data, and return the metric's record."""
        self._checked_count(self.n_neighbors)
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        thread_count(self.n_jobs)
        if isinstance(self.metric, MetricLearner):
            if self.metric.columns is not None:
                name = type(self).__name__
                raise ValueError(f"Give `columns` to {name}, which reads X, and not to its metric.")
            return LEARNED
        return given(self.metric) or named(self.metric)

    def _preprocess(self, X: Data) -> tuple[Preprocessor, Floats]:
        metric, predicts = self._checked_metric(), self._outcome_type is not None
        has_VI = isinstance(self.metric_params, Mapping) and "VI" in self.metric_params
        by_position = has_VI or metric.source in ("function", "matrix")
        options = Options(
            self.scale, self.columns, self.missing, self.n_jobs, predicts, by_position
        )
        return Preprocessor.fit(X, metric, options, type(self).__name__)

    def _index(
        self, preprocessor: Preprocessor, rows: Floats, y: Target, outcome: Outcome
    ) -> Fitted[Outcome]:
        """`y` serves what is learned."""
        metric, choice, n_jobs = METRICS[preprocessor.metric.name], self.metric, self.n_jobs
        params, weights = self._metric_params(metric, preprocessor, rows, y)
        if self.algorithm == "kd_tree":
            metric.check_tree()
        searcher: Searcher
        if metric is MATRIX:
            searcher = Precomputed.of_square(rows, n_jobs)
        elif callable(choice):
            searcher = ByFunction(rows, choice, params, self.missing == "allow")
        elif isinstance(choice, MetricLearner):
            if y is None or not y[1]:
                advice = "Use knn.AutoRegressor, which learns its distance from numbers."
                raise ValueError(f"{choice!r} learns from classes, and y holds numbers. {advice}")
            learned = state_of(choice := fitted_copy(choice, preprocessor, rows, y[0], n_jobs))
            fitted = FittedMetric(MAHALANOBIS, 2.0, "root", row_map=learned.projection)
            mapped = fitted.mapped(learned.coordinates(rows, False, n_jobs), "X", n_jobs)
            searcher = build_searcher(self.algorithm, fitted, mapped, self.leaf_size, n_jobs)
        else:
            fitted, mapped = fit_to_table(preprocessor, rows, params, n_jobs, "X")
            build = build_with_missing if preprocessor.has_missing else build_searcher
            searcher = build(self.algorithm, fitted, mapped, self.leaf_size, n_jobs)
        unmapped = rows.copy() if metric.unmapped_terms else None
        return Fitted(preprocessor, searcher, choice, weights, unmapped, outcome)

    def _metric_params(
        self, metric: Metric, preprocessor: Preprocessor, rows: Floats, y: Target
    ) -> tuple[dict[str, Any], Floats | None]:
        """The metric's keywords, and the weights among them that `feature_weights` gave."""
        if not (self.metric_params is None or isinstance(self.metric_params, Mapping)):
            raise TypeError(f"metric_params must be a dict or None, not {self.metric_params!r}.")
        params, weights = dict(self.metric_params or {}), self.feature_weights
        if "p" in metric.parameters:
            params.setdefault("p", self.p)
        if params and metric.source in ("learner", "matrix"):
            raise ValueError(f"metric_params do not apply to a {metric.name} metric.")
        if weights is None:
            return params, None
        if not metric.tabular:
            raise ValueError(f"feature_weights do not apply to a {metric.name} metric.")
        if params.get("w") is not None:
            raise ValueError("Pass weights as feature_weights or in metric_params, not both.")
        if isinstance(weights, str) and y is not None:
            check_choice(weights, "feature_weights", ("mutual_info", None), "an array or a dict")
            weights = information_weights(preprocessor.schema, rows, *y, self.n_jobs)
        params["w"] = preprocessor.weights(weights, "feature_weights")
        return params, params["w"]

    def _k(self, n_neighbors: int | str | None, leave_self_out: bool) -> int:
        n_rows = len(self._state.searcher)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if isinstance(k, str):
            is_all = self._checked_count(k) == "all"
            k = max(n_rows - leave_self_out, 1) if is_all else self._automatic_k()
        return check_k(k, n_rows, "n_neighbors", leave_self_out)

    def _checked_count(self, n_neighbors: int | str) -> int | str:
        if not isinstance(n_neighbors, str):
            return check_count(n_neighbors, "n_neighbors")
        words = ("all", "auto") if self._outcome_type else ("all",)
        check_choice(n_neighbors, "n_neighbors", words, "an integer")
        return n_neighbors

    def _automatic_k(self) -> int:
        raise NotImplementedError
