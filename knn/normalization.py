"""Put columns on a common scale, so that none outweighs the rest by its unit alone."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from knn._features import Features
from knn._protocol import Transformer
from knn._scaling import Moments, Scaling
from knn._validation import Floats

__all__ = ["MinMaxScaler", "StandardScaler"]


class _Scaler(Transformer):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure the columns of `X`. `y` is ignored."""
        self._fit(X)
        return self

    def transform(self, X: Any) -> Any:
        """A scaled copy of `X`: float32 if it is, or float64."""
        self._check_fitted()
        rows = self._features.read(X)
        return self._as_output(self._scaling.apply(rows, rows.dtype), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Measure the columns of `X` and return a scaled copy. `y` is ignored."""
        rows = self._fit(X)
        return self._as_output(self._scaling.apply(rows, rows.dtype), X)

    def inverse_transform(self, X: Any) -> Floats:
        """Scaled rows in their original units."""
        self._check_fitted()
        return self._scaling.undo(self._features.read(X))

    def _fit(self, X: Any) -> Floats:
        features, rows = Features.of_numbers(X, type(self).__name__)
        self._scaling = self._learn(Moments.measure(rows))
        self._features = features
        return rows

    def _learn(self, moments: Moments) -> Scaling:
        """Set the public attributes and return the scaling."""
        raise NotImplementedError


class StandardScaler(_Scaler):
    """Scale each column to mean 0 and population standard deviation 1.

    A constant column becomes exactly 0.

    Parameters
    ----------
    with_mean, with_std : bool
        Whether to subtract the mean, and whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, scale_ : ndarray
        Each column's mean and standard deviation. A constant column's `scale_` is 1.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 14.62], [3, 14.62]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    def _learn(self, moments: Moments) -> Scaling:
        for name in ("with_mean", "with_std"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {value!r}.")
        unit, origin, residual, spread = Scaling.standard(moments)
        self.mean_, self.scale_ = (origin + residual) / unit, spread / unit
        if not self.with_mean:
            origin = residual = np.zeros_like(unit)
        if not self.with_std:
            return Scaling(np.ones_like(unit), origin / unit, residual / unit, np.ones_like(unit))
        return Scaling(unit, origin, residual, spread)


class MinMaxScaler(_Scaler):
    """Scale each column so that its training values run from 0 to 1.

    A constant column becomes exactly 0. Later values outside the training range are not clipped.

    Attributes
    ----------
    data_min_, data_max_ : ndarray
        Each column's least and greatest training value.

    Examples
    --------
    >>> MinMaxScaler().fit([[10], [30]]).transform([[15], [50]])
    array([[0.25],
           [2.  ]])
    """

    def _learn(self, moments: Moments) -> Scaling:
        self.data_min_, self.data_max_ = moments.low, moments.high
        return Scaling.minmax(moments)
