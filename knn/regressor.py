"""Regression by the mean of the nearest training rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from knn._predictor import Decide, NeighborPredictor, Places
from knn._scores import Fit, r_squared
from knn._targets import as_targets, of_kept_rows
from knn._validation import Array, Floats, Integers
from knn._voting import Weights, average

__all__ = ["KNeighborsRegressor"]


class KNeighborsRegressor(NeighborPredictor):
    """Predict the weighted mean of the targets of a row's nearest training rows.

    Parameters
    ----------
    n_neighbors, weights, scale
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, feature_weights, columns, missing
        As in `NearestNeighbors`.

    Attributes
    ----------
    scale_ : "standard", "minmax" or None
        The scaling in use.
    columns_ : dict
        Each column's kind.

    Examples
    --------
    >>> model = KNeighborsRegressor(2, weights="distance").fit([[0], [4], [9]], [10, 50, 70])
    >>> model.predict([[1], [4]])
    array([20., 50.])
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Weights = "uniform",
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
        self.weights = weights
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

    def predict(self, X: Any) -> Floats:
        """Each row's value. With `X=None`, each training row's, from its other neighbours."""
        index, queries = self._queries(X)
        (means,) = self._predict(index, queries, self._average, self._targets[0].size)
        return means[:, 0, 0] if self._targets.ndim == 1 else means[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict(X)`, averaged over the columns of `y`. `X=None` is leave-one-out."""
        predicted = np.asarray(self.predict(X))
        return r_squared(as_targets(y, len(predicted)), predicted, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _fit(self, X: Any, y: Any) -> None:
        space, rows = self._fit_space(X)
        self._targets = of_kept_rows(as_targets, y, space.n_rows, space.kept).copy()
        self._fit_index(space, rows, self._targets, classes=False)

    def _average(
        self, indices: Integers, weights: Floats | None, places: Places, ks: Integers
    ) -> list[Array]:
        columns = self._targets.reshape(len(self._targets), -1)
        return [average(indices, weights, columns, ks, self.n_jobs)]

    def _labels_at(self, indices: Integers) -> tuple[Array, Any]:
        return self._targets[indices], 1

    def _leave_out_scoring(self) -> tuple[Decide, Callable[[Floats], Floats]]:
        truth = self._targets.reshape(len(self._targets), -1)
        fit = Fit.of(truth)

        def errors(
            indices: Integers, weights: Floats | None, places: Places, ks: Integers
        ) -> list[Array]:
            (means,) = self._average(indices, weights, places, ks)
            return [fit.squared_errors(truth[places, None], means)]

        return errors, fit.r_squared
