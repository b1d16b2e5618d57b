"""The linear map under which the Mahalanobis distance is Euclidean."""

import functools
import math
from collections.abc import Callable

import numpy as np

from knn._data.arrays import as_numbers
from knn._data.scaling import SCALINGS, Moments, Scaling
from knn._runtime.errors import check_finite
from knn._runtime.threads import Result, interruptibly
from knn._runtime.types import FLOAT64, Data, Floats

_QUICK_SIZE = 500  # A larger decomposition may outlast the patience of someone at Ctrl-C.
_EPSILON = float(np.finfo(FLOAT64).eps)


def whitening(
    rows: Floats, moments: Moments, VI: Data | None, name: str, n_jobs: int | None
) -> Floats:
    """A root of `VI`, or of the rows' inverse covariance."""
    root = _inverse_root_covariance(rows, moments, name, n_jobs) if VI is None else _root(VI, rows)
    return root if root.shape[1] else np.zeros((rows.shape[1], 1))


def _root(VI: Data, rows: Floats) -> Floats:
    matrix, d = as_numbers(VI, "VI"), rows.shape[1]
    if matrix.shape != (d, d):
        raise ValueError(f"VI must have shape ({d}, {d}), not {matrix.shape}.")
    check_finite(matrix, "VI")
    epsilon = float(np.finfo(matrix.dtype).eps)
    diagonal = np.sqrt(np.abs(matrix.diagonal()), dtype=FLOAT64)
    # Dividing out the diagonal keeps columns of any unit. But where a pseudo-inverse has only
    # rounding on its diagonal, that would magnify it, so the matrix also gets a try as it is.
    for scales, rounding in ((diagonal, epsilon**0.5), (np.ones(d), 8 * d * epsilon)):
        divisors = np.where(scales > 0, scales, 1)
        balanced = matrix / divisors / divisors[:, None]
        values, vectors = decomposed(np.linalg.eigh, (balanced + balanced.T) / 2)
        if values[-1] > 0 and values[0] >= -rounding * values[-1]:
            kept = values > d * _EPSILON * values[-1]
            return scales[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    raise ValueError("VI must be positive semi-definite and not zero, like an inverse covariance.")


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The leading part of `eigh(rows.T @ rows)`, for few wide rows: that would cost d³."""
    _, singular, axes = decomposed(functools.partial(np.linalg.svd, full_matrices=False), rows)
    return singular[::-1] ** 2, axes[::-1].T


def check_divided(matrix: Floats, name: str) -> None:
    """Refuse a map that overflowed when it was divided by the columns' spreads."""
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} has a column whose spread is too small to divide by. Rescale it.")


def _inverse_root_covariance(
    rows: Floats, moments: Moments, name: str, n_jobs: int | None
) -> Floats:
    n, d = rows.shape
    if n < 2:
        raise ValueError("mahalanobis needs VI, or at least two rows to take a covariance from.")
    # The rank is judged on correlations, so that a column's unit cannot make it vanish.
    scaling, muted = Scaling.standard(moments), SCALINGS["standard"](moments)
    if n < d:
        values, vectors = principal_axes(muted.apply(rows, FLOAT64, n_jobs) / math.sqrt(n - 1))
    else:
        correlations = np.zeros((d, d))
        for start in range(0, n, step := max(2**21 // d, d)):
            block = muted.apply(rows[start : start + step], FLOAT64, n_jobs)
            correlations += block.T @ block
        values, vectors = decomposed(np.linalg.eigh, correlations / (n - 1))
    noise = max(8 * _EPSILON, (8 * float(np.finfo(rows.dtype).eps)) ** 2)
    kept = values > d * noise * values[-1]
    deviations = (scaling.spread / scaling.unit)[:, None]
    vectors = vectors[:, kept] * moments.varies[:, None]
    with np.errstate(all="ignore"):
        root = vectors / np.sqrt(values[kept]) / deviations
    check_divided(root, name)
    if kept.sum() == moments.varies.sum():
        return root
    # The pseudo-inverse ignores the part of a difference that is orthogonal to the data's span.
    span = decomposed(np.linalg.qr, deviations * vectors)[0]
    return span @ (span.T @ root)


def decomposed(decompose: Callable[[Floats], Result], matrix: Floats) -> Result:
    is_slow = min(matrix.shape) > _QUICK_SIZE
    return interruptibly(decompose, matrix) if is_slow else decompose(matrix)
