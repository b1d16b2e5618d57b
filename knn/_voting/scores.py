"""How good predictions are: accuracy and R²."""

import warnings
from typing import NamedTuple, Self

import numpy as np

from knn._data.arrays import as_numbers
from knn._data.labels import Labels
from knn._data.scaling import unit_for
from knn._data.targets import as_labels
from knn._runtime.errors import sklearn_exception
from knn._runtime.types import FLOAT64, Array, Data, Floats


def accuracy(truth: Array, predicted: Array, sample_weight: Data | None = None) -> float:
    """The share of rows whose every label is right."""
    truth, predicted, weights = _aligned(truth, predicted, sample_weight)
    if isinstance(truth.flat[0], str) != isinstance(predicted.flat[0], str):
        raise ValueError(
            f"y has labels like {truth.item(0)!r}, but the model was fitted on labels like "
            f"{predicted.item(0)!r}. Text equals only text."
        )
    return float(np.average((truth == predicted).all(axis=1), weights=weights))


def accuracy_of_labels(
    y: Data, predicted: Array, outputs: list[Labels], sample_weight: Data | None
) -> float:
    """The same for the caller's `y`, which may spell the classes of `outputs` in another way."""
    truth = as_labels(y, len(predicted))
    if truth.size == predicted.size > 0:
        truth = np.column_stack(
            list(map(Labels.respelled, outputs, truth.reshape(len(truth), -1).T))
        )
    return accuracy(truth, predicted, sample_weight)


def r_squared(truth: Floats, predicted: Floats, sample_weight: Data | None = None) -> float:
    """R², averaged over the columns. A constant column scores 1 if it is matched exactly, or 0."""
    truth, predicted, weights = _aligned(truth, predicted, sample_weight)
    if len(truth) == 1:
        category = sklearn_exception("UndefinedMetricWarning", UserWarning)
        warnings.warn("R² is undefined for one row.", category, stacklevel=3)
        return np.nan
    variance = Variance.of(truth, weights)
    errors = np.average(variance.squared_errors(truth, predicted), 0, weights)
    return float(variance.r_squared(errors))


class Variance(NamedTuple):
    """What R² needs of the true columns: their variance, in units where no square overflows."""

    unit: Floats
    variance: Floats

    @classmethod
    def of(cls, truth: Floats, weights: Floats | None = None) -> Self:
        unit = unit_for(np.abs(truth).max(axis=0))
        with np.errstate(all="ignore"):
            # Measured from a row that counts, a constant column has a variance of exactly 0.
            shifted = truth * unit - truth[0 if weights is None else np.argmax(weights)] * unit
            squares = (shifted - np.average(shifted, 0, weights)) ** 2
            return cls(unit, np.average(squares, 0, weights))

    def squared_errors(self, truth: Floats, predicted: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return (truth * self.unit - predicted * self.unit) ** 2

    def r_squared(self, errors: Floats) -> Floats:
        """From mean squared errors, whose last axis is the columns."""
        with np.errstate(all="ignore"):
            return np.where(self.variance > 0, 1 - errors / self.variance, errors == 0).mean(-1)


def _aligned(
    truth: Array, predicted: Array, sample_weight: Data | None
) -> tuple[Array, Array, Floats | None]:
    count = len(truth)
    if count == 0:
        raise ValueError("X has no rows to score.")
    truth, predicted = truth.reshape(count, -1), predicted.reshape(count, -1)
    if truth.shape != predicted.shape:
        raise ValueError(
            f"y has {truth.shape[1]} column(s), but the model predicts {predicted.shape[1]}."
        )
    if sample_weight is None:
        return truth, predicted, None
    weights = as_numbers(sample_weight, "sample_weight", FLOAT64)
    if weights.shape != (count,):
        raise ValueError(f"sample_weight must have shape ({count},), not {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite, not negative, and not all zero.")
    return truth, predicted, weights * unit_for(weights.max())
