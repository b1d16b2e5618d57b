"""Neighbour search with scikit-learn's interface."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from knn._data.targets import read_target
from knn._estimators.base import NeighborSearch
from knn._estimators.learner import MetricLearner
from knn._estimators.protocol import with_parameters
from knn._estimators.reports import neighbor_graph
from knn._runtime.checks import check_choice
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import FLOAT64, Array, Data, Integers
from knn._search.searcher import Listing, as_radii

__all__ = ["NearestNeighbors"]


@with_parameters
class NearestNeighbors(NeighborSearch[None]):
    """Find the nearest training rows, or all those within a radius.

    It takes arrays, and pandas or polars frames with mixed columns and missing cells.
    `n_neighbors`, `radius` and `n_jobs` can be changed on a fitted model. The other parameters
    take effect at the next `fit`.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
        The number of neighbours that `kneighbors` and `kneighbors_graph` find unless they are
        given another, and that `explain` shows. "all" means every training row.
    {search_options}
    {search_scale}
    {column_options}
    radius : float, default=1.0
        The radius of `radius_neighbors` and `radius_neighbors_graph`, unless they are given one.

    Attributes
    ----------
    {fitted_search}

    Examples
    --------
    >>> import knn
    >>> model = knn.NearestNeighbors(2).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    >>> model.radius_neighbors([[0, 0]], radius=5, return_distance=False)[0]
    array([0, 1])
    """

    _: KW_ONLY
    radius: float = 1.0

    def fit(self, X: Data, y: Data | None = None) -> Self:
        """Index the training rows. A fit that fails leaves the model as it was.

        Parameters
        ----------
        {training_X}
        y : array-like of shape (n_rows,) or None, default=None
            Each row's class for a learned metric, or its class or value for
            ``feature_weights="mutual_info"``. Otherwise it is ignored.

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> knn.NearestNeighbors().fit([[0, 0], [3, 4], [6, 8]]).n_samples_fit_
        3
        """
        if self.radius is not None:
            as_radii(self.radius, "radius", np.size(self.radius), FLOAT64)
        preprocessor, rows = self._preprocess(X)
        is_learned, target = isinstance(self.metric, MetricLearner), None
        if is_learned or isinstance(self.feature_weights, str):
            kind = "classes" if is_learned else "auto"
            target = read_target(y, kind, preprocessor.n_rows, preprocessor.kept)
            preprocessor.check_pair(X, y, rows, target[0], self.columns)
        self._fitted = self._index(preprocessor, rows, target, None).labelled_as(X)
        return self

    def radius_neighbors(
        self,
        X: Data | None = None,
        radius: Data | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find all the training rows within a radius of each query.

        Parameters
        ----------
        {optional_X}
        {radius}
        {return_distance}
        {sort_results}

        Returns
        -------
        distances : object ndarray of shape (n_queries,)
            For each query, an array of the distances in rising order. It is returned only if
            `return_distance` is true.
        indices : object ndarray of shape (n_queries,)
            For each query, an array of the neighbours' positions among the training rows.

        Examples
        --------
        >>> import knn
        >>> model = knn.NearestNeighbors().fit([[0], [1], [5]])
        >>> distances, indices = model.radius_neighbors([[2], [9]], radius=2)
        >>> distances[0], indices[0]
        (array([1., 2.]), array([1, 0]))
        >>> len(indices[1])
        0
        """
        distances, indices, offsets = self._within(X, radius)
        neighbors = _split(indices, offsets)
        return (_split(distances, offsets), neighbors) if return_distance else neighbors

    def radius_neighbors_graph(
        self,
        X: Data | None = None,
        radius: Data | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Give the training rows within a radius of each query as a sparse matrix.

        Parameters
        ----------
        {optional_X}
        {radius}
        {mode}
        {sort_results}

        Returns
        -------
        {graph}

        Examples
        --------
        >>> import knn
        >>> model = knn.NearestNeighbors(radius=2).fit([[0], [1], [5]])
        >>> model.radius_neighbors_graph().toarray()
        array([[0., 1., 0.],
               [1., 0., 0.],
               [0., 0., 0.]])
        """
        check_choice(mode, "mode", ("connectivity", "distance"))
        return neighbor_graph(*self._within(X, radius), mode, self.n_samples_fit_)

    def _within(self, X: Data | None, radius: Data | None) -> Listing:
        searcher, queries = self._state.read(X, self.n_jobs)
        count = len(searcher if queries is None else queries)
        radii = as_radii(self.radius if radius is None else radius, "radius", count, searcher.dtype)
        distances, indices, offsets = searcher.within(queries, radii, self.n_jobs, "X")
        return distances, self._state.preprocessor.original(indices), offsets


def _split(flat: Array, offsets: Integers) -> Array:
    bounds = offsets.tolist()
    return np.fromiter(map(flat.__getitem__, map(slice, bounds, bounds[1:])), object)


fill_docstrings(globals())
