"""What the three estimators share: building the index, and asking it for neighbours."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from knn._columns import NUMERIC
from knn._features import Features
from knn._gaps import with_gaps
from knn._given import GivenDistances
from knn._measure import TABULAR, Measure, canonical
from knn._parallel import thread_count
from knn._protocol import Estimator
from knn._shares import column_shares
from knn._space import Space
from knn._split_search import SplitSearch
from knn._validation import Floats, Integers, RowError, check_choice, check_count, check_memory
from knn.explanation import Explanation
from knn.indexes import ALGORITHMS, Index, index_rows
from knn.metric_learning import MetricLearner
from knn.weighting import information_weights

Result = TypeVar("Result")

_GIVEN = ("callable", "precomputed")


def search(
    query: Callable[..., Result], *args: Any, n_jobs: int | None, first_row: int = 0
) -> Result:
    """Call an index's query method, with errors in the terms of an estimator's caller."""
    try:
        return query(*args, n_jobs=n_jobs)
    except RowError as error:
        raise error.shifted("X", first_row) from None


def check_mode(mode: str) -> None:
    check_choice(mode, "mode", ("connectivity", "distance"))


class NeighborSearch(Estimator):
    """An estimator that holds an index of its training rows."""

    n_neighbors: int | str
    algorithm: str
    leaf_size: int | None
    metric: Any
    p: float
    metric_params: Mapping[str, Any] | None
    n_jobs: int | None
    scale: str | None
    feature_weights: Any
    columns: Mapping[Any, Any] | None
    missing: str

    _count_words: ClassVar[tuple[str, ...]] = ("all",)
    _scales_frames: ClassVar[bool]  # Whether scale="auto" standardises a frame of numbers.

    @property
    def columns_(self) -> dict[Any, str]:
        """Each training column's kind: "numeric", "ordinal", "nominal" or "ignore"."""
        self._check_fitted()
        features = self._features
        kinds = [column.kind for column in features.columns or [NUMERIC] * features.width]
        return {features.label(position): kind for position, kind in enumerate(kinds)}

    def kneighbors(
        self, X: Any = None, n_neighbors: int | str | None = None, return_distance: bool = True
    ) -> Any:
        """`(distances, indices)` of each row's nearest training rows, or only the indices.

        Both have shape (rows, n_neighbors), nearest first. Distances are between scaled rows, if
        the model scales. Without `X`, the queries are the training rows, each leaving itself out.
        """
        index, queries = self._queries(X)
        k = self._neighbor_count(n_neighbors, leave_self_out=X is None)
        distances, indices = search(index.query, queries, k, n_jobs=self.n_jobs)
        indices = self._space.original(indices)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | str | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a SciPy CSR matrix of ones, or with `mode="distance"` of distances."""
        check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.ravel(), indices.ravel(), offsets, mode)

    def explain(self, X: Any) -> Explanation:
        """Each row's neighbours, their votes, and each column's share of the distance to them."""
        if X is None:
            raise TypeError("X must hold the rows to explain, not None.")
        index, queries = self._queries(X)
        k = self._neighbor_count(None, leave_self_out=False)
        check_memory(32 * len(X) * k * self._features.width, "The explanation")
        distances, indices = search(index.query, queries, k, n_jobs=self.n_jobs)
        labels, weights, predictions = self._explain_votes(X, distances, indices)
        shares = None if self._space.metric in _GIVEN else self._shares(index, queries, indices)
        rows, columns = self._space.original(indices), list(self.columns_)
        return Explanation(rows, distances, labels, weights, columns, shares, predictions)

    def _explain_votes(self, X: Any, distances: Floats, indices: Integers) -> tuple[Any, Any, Any]:
        """The neighbours' labels and votes, and the predictions."""
        return None, None, None

    def _shares(self, index: Any, queries: Any, indices: Integers) -> Floats:
        index = index.gappy if isinstance(index, SplitSearch) else index
        if self._unmapped_rows is None:
            rows = index._rows_at(indices.ravel())
            queries = index._measure.mapped(queries, "X", self.n_jobs)
        else:
            rows = self._unmapped_rows[indices.ravel()]
        pairs = np.repeat(queries, indices.shape[1], axis=0), rows
        shares = np.zeros((indices.size, self._features.width))
        shares[:, self._features.positions] = column_shares(index._measure, *pairs)
        return shares.reshape(*indices.shape, self._features.width)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = (
            self._metric_name() == "precomputed"
        )
        tags.input_tags.allow_nan = self.missing == "allow"
        return tags

    def _metric_name(self) -> Any:
        if isinstance(self.metric, MetricLearner):
            return "learned"
        return "callable" if callable(self.metric) else self.metric

    def _fit_space(self, X: Any) -> tuple[Space, Floats]:
        self._checked_count(self.n_neighbors)
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        thread_count(self.n_jobs)
        metric = self._metric_name()
        if metric is self.metric and metric != "precomputed":
            metric = canonical(metric)
        options = self.scale, self.columns, self.missing, type(self).__name__, self.n_jobs
        return Space.fit(X, metric, *options, self._scales_frames)

    def _fit_index(self, space: Space, rows: Floats, y: Any, classes: bool = True) -> None:
        """Index `rows` and keep them. `y` is for the kept rows, and serves what is learned."""
        params, weights, learner = self._metric_params(space), None, None
        if self.feature_weights is not None:
            params["w"] = weights = self._column_weights(space, rows, y, classes)
        if space.metric == "learned":
            if not classes:
                raise ValueError(f"{self.metric!r} learns from classes, and y holds numbers.")
            learner = self.metric._unfitted()
            learner.set_params(n_jobs=learner.n_jobs or self.n_jobs).fit(rows, y)
        index = self._build_index(space, rows, params, learner)
        # These maps mix the columns, so `explain` needs the rows from before.
        unmapped = rows.copy() if space.metric in ("learned", "mahalanobis", "haversine") else None
        self._keep(space, index, unmapped, weights, learner or self.metric)

    def _keep(
        self, space: Space, index: Any, unmapped: Floats | None, weights: Floats | None, metric: Any
    ) -> None:
        self._index, self._unmapped_rows = index, unmapped
        self._gappy_index: Index | None = None
        self._space, self._features = space, space.features
        self.scale_, self.n_samples_fit_ = space.scale, space.n_rows
        self.feature_weights_, self.metric_ = weights, metric

    def _build_index(
        self, space: Space, rows: Floats, params: dict[str, Any], learner: MetricLearner | None
    ) -> Index | GivenDistances:
        if space.metric in _GIVEN:
            if self.algorithm == "kd_tree":
                raise ValueError(f"A k-d tree cannot search by a {space.metric} metric.")
            function = self.metric if callable(self.metric) else None
            return GivenDistances(rows, function, params, self.n_jobs)
        if learner is None:
            measure, mapped = space.measure(params, rows, self.n_jobs)
        else:
            measure = Measure("mahalanobis", row_map=learner._projection)
            mapped = measure.mapped(rows, "X", self.n_jobs)
        encoded = Features(rows.shape[1], None, type(self).__name__)
        return index_rows(self.algorithm, encoded, measure, mapped, self.leaf_size, self.n_jobs)

    def _metric_params(self, space: Space) -> dict[str, Any]:
        if not (self.metric_params is None or isinstance(self.metric_params, Mapping)):
            raise TypeError(f"metric_params must be a dict or None, not {self.metric_params!r}.")
        params = dict(self.metric_params or {})
        if space.metric == "minkowski":
            params.setdefault("p", self.p)
        if params and space.metric in ("learned", "precomputed"):
            raise ValueError(f"metric_params do not apply to a {space.metric} metric.")
        return params

    def _column_weights(self, space: Space, rows: Floats, y: Any, classes: bool) -> Floats:
        weights = self.feature_weights
        if space.metric not in TABULAR:
            raise ValueError(f"feature_weights do not apply to a {space.metric} metric.")
        if (self.metric_params or {}).get("w") is not None:
            raise ValueError("Pass weights as feature_weights or in metric_params, not both.")
        if isinstance(weights, str):
            check_choice(weights, "feature_weights", ("mutual_info", None), "an array or a dict")
            weights = information_weights(space.features, rows, y, classes, self.n_jobs)
        return space.weights(weights, "feature_weights")

    def _queries(self, X: Any) -> tuple[Any, Floats | None]:
        """The index that can answer `X`, and the rows to ask it."""
        self._check_fitted()
        if X is None:
            self._space.check_no_empty_rows()
            return self._index, None
        queries, has_gaps = self._space.transform(X, self.n_jobs)
        if not has_gaps or self._space.has_gaps:
            return self._index, queries
        if self._gappy_index is None:
            rows = with_gaps(self._index._measure, self._index.data)
            self._gappy_index = index_rows("brute", self._index._features, *rows, None, self.n_jobs)
        return SplitSearch(self._index, self._gappy_index), queries

    def _neighbor_count(self, n_neighbors: int | str | None, leave_self_out: bool) -> int:
        available = len(self._index) - leave_self_out
        k = self._checked_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        if isinstance(k, str):
            k = max(available, 1) if k == "all" else self._automatic_count()
        if k > available:
            rows = "other training row(s)" if leave_self_out else "training row(s)"
            raise ValueError(f"n_neighbors is {k}, but there are only {available} {rows}.")
        return k

    def _checked_count(self, n_neighbors: Any) -> int | str:
        if isinstance(n_neighbors, str):
            check_choice(n_neighbors, "n_neighbors", self._count_words, "an integer")
            return n_neighbors
        return check_count(n_neighbors, "n_neighbors")

    def _automatic_count(self) -> int:
        raise NotImplementedError

    def _graph(self, distances: Floats, indices: Integers, offsets: Integers, mode: str) -> Any:
        from scipy.sparse import csr_matrix

        values = distances if mode == "distance" else np.ones(len(indices))
        return csr_matrix((values, indices, offsets), (len(offsets) - 1, self.n_samples_fit_))
