"""What the three estimators share: building the index, and asking it for neighbours."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from knn._parallel import thread_count
from knn._protocol import Estimator, check_choice
from knn._space import Space
from knn._validation import Floats, Integers, RowError, check_count
from knn.indexes import BruteForce, Index, KDTree, build_index

Result = TypeVar("Result")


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
    metric: str
    p: float
    metric_params: Mapping[str, Any] | None
    n_jobs: int | None
    scale: str | None

    _frame_scale: ClassVar[str | None]  # What scale="auto" does to a data frame.

    def kneighbors(
        self, X: Any = None, n_neighbors: int | str | None = None, return_distance: bool = True
    ) -> Any:
        """`(distances, indices)` of each row's nearest training rows, or only the indices.

        Both have shape (rows, n_neighbors), nearest first. Distances are between scaled rows, if
        the model scales. Without `X`, the queries are the training rows, each leaving itself out.
        """
        queries = self._queries(X)
        k = self._neighbor_count(n_neighbors, leave_self_out=X is None)
        distances, indices = search(self._index.query, queries, k, n_jobs=self.n_jobs)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | str | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a SciPy CSR matrix of ones, or with `mode="distance"` of distances."""
        check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.ravel(), indices.ravel(), offsets, mode)

    def _fit_space(self, X: Any) -> tuple[Space, Floats]:
        _check_n_neighbors(self.n_neighbors)
        thread_count(self.n_jobs)
        return Space.fit(X, self.scale, self._frame_scale, type(self).__name__, self.n_jobs)

    def _fit_index(self, space: Space, rows: Floats) -> None:
        """Index `rows` and keep them. This is the last step of a fit that can fail."""
        self._index = self._build_index(rows)
        self._space, self._features = space, space.features
        self.scale_, self.n_samples_fit_ = space.scale, len(rows)

    def _build_index(self, rows: Floats) -> Index:
        check_choice(self.algorithm, "algorithm", ("auto", "kd_tree", "brute", "ball_tree"))
        if not (self.metric_params is None or isinstance(self.metric_params, Mapping)):
            raise TypeError(f"metric_params must be a dict or None, not {self.metric_params!r}.")
        params = dict(self.metric_params or {})
        if self.metric == "minkowski":
            params.setdefault("p", self.p)
        if self.algorithm == "brute":
            return BruteForce(rows, self.metric, n_jobs=self.n_jobs, **params)
        build = KDTree if self.algorithm == "kd_tree" else build_index
        return build(rows, self.metric, leaf_size=self.leaf_size, n_jobs=self.n_jobs, **params)

    def _queries(self, X: Any) -> Floats | None:
        self._check_fitted()
        return None if X is None else self._space.transform(X, self.n_jobs)

    def _neighbor_count(self, n_neighbors: int | str | None, leave_self_out: bool) -> int:
        available = self.n_samples_fit_ - leave_self_out
        k = _check_n_neighbors(self.n_neighbors if n_neighbors is None else n_neighbors)
        if k is None:
            k = max(available, 1)
        if k > available:
            rows = "other training row(s)" if leave_self_out else "training row(s)"
            raise ValueError(f"n_neighbors is {k}, but there are only {available} {rows}.")
        return k

    def _graph(self, distances: Floats, indices: Integers, offsets: Integers, mode: str) -> Any:
        from scipy.sparse import csr_matrix

        values = distances if mode == "distance" else np.ones(len(indices))
        return csr_matrix((values, indices, offsets), (len(offsets) - 1, self.n_samples_fit_))


def _check_n_neighbors(n_neighbors: Any) -> int | None:
    """The count, or None for "all"."""
    if isinstance(n_neighbors, str):
        check_choice(n_neighbors, "n_neighbors", ("all",), "an integer")
        return None
    return check_count(n_neighbors, "n_neighbors")
