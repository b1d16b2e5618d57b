"""Regression by the mean of the nearest training rows."""

from __future__ import annotations

from dataclasses import KW_ONLY

import numpy as np

from knn._data.table import check_aligned
from knn._data.targets import as_targets, of_kept_rows
from knn._estimators.fitted import Fitted
from knn._estimators.predictor import NeighborPredictor
from knn._estimators.protocol import with_parameters
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Data, Floats, Tags
from knn._voting.outcomes import Values
from knn._voting.scores import r_squared

__all__ = ["KNeighborsRegressor"]


@with_parameters
class KNeighborsRegressor(NeighborPredictor[Values]):
    """Predict the weighted mean of the targets of a row's nearest training rows.

    It takes arrays, and pandas or polars frames with mixed columns and missing cells.
    `n_neighbors`, `weights` and `n_jobs` can be changed on a fitted model. The other parameters
    take effect at the next `fit`. A learned metric needs classes, so `NCA` and `LMNN` are refused:
    `AutoRegressor` learns a distance from numbers.

    Parameters
    ----------
    {predictor_options}
    {regressor_tie_break}

    Attributes
    ----------
    {fitted_predictor}

    Examples
    --------
    >>> import knn
    >>> model = knn.KNeighborsRegressor(2, weights="distance").fit([[0], [4], [9]], [10, 50, 70])
    >>> model.predict([[1], [4]])
    array([20., 50.])
    """

    _: KW_ONLY
    tie_break: str = "nearest"

    _outcome_type = Values
    _estimator_type = "regressor"

    def predict(self, X: Data | None) -> Floats:
        """Predict each query's value as the weighted mean of its neighbours' targets.

        Parameters
        ----------
        {X_or_None}

        Returns
        -------
        values : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The means, as float64. They are 2-D if the training `y` was.

        Examples
        --------
        >>> import knn
        >>> model = knn.KNeighborsRegressor(2).fit([[0], [4], [9]], [10, 50, 70])
        >>> model.predict([[1], [8]])
        array([30., 60.])
        """
        outcome = self._state.outcome
        (means,) = self._predict(X, outcome.means, outcome.targets[0].size)
        return means[:, 0, 0] if outcome.targets.ndim == 1 else means[:, 0]

    def score(self, X: Data | None, y: Data, sample_weight: Data | None = None) -> float:
        """Measure R², the share of the variance of `y` that the predictions account for.

        Parameters
        ----------
        {X_or_None}
            That gives the leave-one-out score. `knn.distributed` refuses None.
        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true values.
        {sample_weight}

        Returns
        -------
        r_squared : float
            The score, averaged over the columns of `y`. It is 1 for exact predictions, 0 for
            ones as good as the mean of `y`, and negative for worse. A constant column scores 1
            if it is matched exactly, and otherwise 0. A single query gives NaN and a warning.

        Examples
        --------
        >>> import knn
        >>> X, y = [[0], [1], [2], [3]], [0, 10, 20, 30]
        >>> model = knn.KNeighborsRegressor(1).fit(X, y)
        >>> model.score(X, y), round(model.score(None, y), 2)
        (1.0, 0.6)
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = np.asarray(self.predict(X))
        return r_squared(as_targets(y, len(predicted)), predicted, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.regressor_tags = RegressorTags()
        return tags

    def _fit(self, X: Data, y: Data) -> Fitted[Values]:
        preprocessor, rows = self._preprocess(X)
        targets = of_kept_rows(as_targets, y, preprocessor.n_rows, preprocessor.kept).copy()
        preprocessor.check_pair(X, y, rows, targets, self.columns)
        return self._index(preprocessor, rows, (targets, False), Values.of(targets, self.tie_break))


fill_docstrings(globals())
