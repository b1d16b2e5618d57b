"""Neighbour search with scikit-learn's interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from knn._search import NeighborSearch, check_mode, search
from knn._targets import read_target
from knn._validation import FLOAT64, Array, Floats, Integers, as_numbers

__all__ = ["NearestNeighbors"]


class NearestNeighbors(NeighborSearch):
    """Find the nearest training rows, or all those within a radius.

    Parameters
    ----------
    n_neighbors : int or "all"
        The default of `kneighbors` and `kneighbors_graph`.
    radius : float
        The default of `radius_neighbors` and `radius_neighbors_graph`.
    algorithm : "auto", "kd_tree" or "brute"
        The kind of index, which changes the speed and never the answer. "ball_tree" means "auto".
    leaf_size : int or None
        The most rows in a leaf of a tree. None suits it to the data.
    metric : str or callable
        "minkowski", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "mahalanobis", "cosine",
        "haversine", "hamming", "gower", "precomputed", a function of two rows, or an `NCA` or
        `LMNN`, a copy of which is fitted into `metric_`.
    p : float
        The power of "minkowski", above 0. Other metrics ignore it.
    metric_params : dict or None
        The metric's keywords, such as the column weights `w`. A `p` here overrides the other.
    n_jobs : int or None
        The number of threads. None uses every core that the process may use.
    scale : "auto", "standard", "minmax" or None
        How columns are scaled. "auto" standardises numeric columns only beside other kinds, so
        that otherwise distances keep their unit.
    feature_weights : array, dict, "mutual_info" or None
        A weight on each column's term. A dict names some columns, and the rest have weight 1.
        `feature_weights_` holds those in use.
    columns : dict or None
        Overrides kinds, by name or position: "numeric", "ordinal", "nominal", "exact" (nominal,
        keeping every spelling apart), "ignore", or a list of levels in order.
    missing : "auto", "allow" or "error"
        "auto" allows missing cells in data frames, and refuses NaN in arrays.

    Attributes
    ----------
    scale_ : "standard", "minmax" or None
        The scaling in use.
    columns_ : dict
        Each column's kind.

    Examples
    --------
    >>> model = NearestNeighbors(2).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    >>> model.radius_neighbors([[0, 0]], radius=5, return_distance=False)[0]
    array([0, 1])
    """

    _scales_frames = False

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: Any = None,
        columns: Mapping[Any, Any] | None = None,
        missing: str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.columns = columns
        self.missing = missing

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of `X`. `y` is only for a learned metric or learned weights."""
        if self.radius is not None:
            _check_radius(self.radius)
        space, rows = self._fit_space(X)
        if space.metric == "learned":
            self._fit_index(space, rows, *read_target(y, "classes", space.n_rows, space.kept))
        elif isinstance(self.feature_weights, str):
            self._fit_index(space, rows, *read_target(y, "auto", space.n_rows, space.kept))
        else:
            self._fit_index(space, rows, None)
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """`(distances, indices)` of the training rows within `radius`, or only the indices.

        Each is an object array that holds an array for each row of `X`, nearest first whatever
        `sort_results` says. `radius` is one value or one for each row, and includes the boundary.
        Without `X`, the queries are the training rows, each leaving itself out.
        """
        distances, indices, offsets = self._within(X, radius)
        neighbors = _split(indices, offsets)
        return (_split(distances, offsets), neighbors) if return_distance else neighbors

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a SciPy CSR matrix of ones, or with `mode="distance"` distances."""
        check_mode(mode)
        return self._graph(*self._within(X, radius), mode)

    def _within(self, X: Any, radius: Any) -> tuple[Floats, Integers, Integers]:
        index, queries = self._queries(X)
        radii = _check_radius(self.radius if radius is None else radius)
        count = self.n_samples_fit_ if queries is None else len(queries)
        if radii.shape not in ((), (count,)):
            raise ValueError(f"radius must be one value or {count}, but has shape {radii.shape}.")
        distances, indices, offsets = search(index.query_radius, queries, radii, n_jobs=self.n_jobs)
        return distances, self._space.original(indices), offsets


def _check_radius(radius: Any) -> Floats:
    radii = as_numbers(radius, "radius", FLOAT64)
    if not (radii >= 0).all():
        raise ValueError(f"radius must be at least 0, not {radii.min()}.")
    return radii


def _split(flat: Array, offsets: Integers) -> Array:
    bounds = offsets.tolist()
    return np.fromiter(map(flat.__getitem__, map(slice, bounds, bounds[1:])), object)
