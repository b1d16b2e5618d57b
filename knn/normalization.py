"""Put columns on a common scale, so that none outweighs the rest by its unit alone."""

from __future__ import annotations

from dataclasses import KW_ONLY

import numpy as np

from knn._data.scaling import Moments, Scaling
from knn._estimators.protocol import with_parameters
from knn._estimators.scaler import Scaler, statistic
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Floats

__all__ = ["MinMaxScaler", "StandardScaler"]


@with_parameters
class StandardScaler(Scaler):
    """Scale each column to mean 0 and population standard deviation 1.

    A column that is constant, or constant but for rounding, is only shifted to 0.

    Parameters
    ----------
    with_mean : bool, default=True
        Whether to subtract each column's mean.
    with_std : bool, default=True
        Whether to divide by each column's standard deviation.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Each column's mean.
    scale_ : ndarray of shape (n_features,)
        Each column's standard deviation, or 1 if the column is constant.
    {fitted_columns}

    Examples
    --------
    >>> import knn
    >>> knn.StandardScaler().fit_transform([[1, 14.62], [3, 14.62]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _: KW_ONLY
    with_mean: bool = True
    with_std: bool = True

    _statistics = "mean_", "scale_"
    mean_ = statistic("mean_", "Each column's mean.")
    scale_ = statistic("scale_", "Each column's standard deviation, or 1 if it is constant.")

    def _learn(self, moments: Moments) -> tuple[Scaling, Floats, Floats]:
        for name in ("with_mean", "with_std"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {value!r}.")
        unit, origin, residual, spread = Scaling.standard(moments)
        mean, scale = (origin + residual) / unit, spread / unit
        if not self.with_mean:
            origin = residual = np.zeros_like(unit)
        if not self.with_std:
            origin, residual = origin / unit, residual / unit
            unit = spread = np.ones_like(unit)
        return Scaling(unit, origin, residual, spread), mean, scale


class MinMaxScaler(Scaler):
    """Scale each column so that its training values run from 0 to 1.

    A column that is constant, or constant but for rounding, is only shifted to 0. Later values
    outside the training range are not clipped.

    Attributes
    ----------
    data_min_ : ndarray of shape (n_features,)
        Each column's least training value.
    data_max_ : ndarray of shape (n_features,)
        Each column's greatest training value.
    {fitted_columns}

    Examples
    --------
    >>> import knn
    >>> knn.MinMaxScaler().fit([[10], [30]]).transform([[15], [50]])
    array([[0.25],
           [2.  ]])
    """

    _statistics = "data_min_", "data_max_"
    data_min_ = statistic("data_min_", "Each column's least training value.")
    data_max_ = statistic("data_max_", "Each column's greatest training value.")

    def _learn(self, moments: Moments) -> tuple[Scaling, Floats, Floats]:
        return Scaling.minmax(moments), moments.low, moments.high


fill_docstrings(globals())
