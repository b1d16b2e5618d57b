"""From a metric's name and parameters to what the kernels compute."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from knn._validation import FLOAT64, Floats, as_numbers, check_finite

_POWERS = {
    "euclidean": 2.0,
    "sqeuclidean": 2.0,
    "manhattan": 1.0,
    "chebyshev": math.inf,
    "minkowski": 2.0,
}
_SPELLINGS = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}


class Measure(NamedTuple):
    """(Σ weights |x − y|^p)^(1/p), or without the root if `squared`."""

    p: float
    weights: Floats | None
    squared: bool


def resolve(metric: str, params: dict[str, Any], X: Floats) -> Measure:
    """The measure that `metric` and its keywords name, for rows like those of `X`."""
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name, not {metric!r}.")
    name = _SPELLINGS.get(metric, metric)
    if name not in _POWERS:
        raise ValueError(f"metric must be one of {', '.join(_POWERS)}; not {metric!r}.")
    allowed = {"p", "w"} if name == "minkowski" else {"w"}
    if unknown := sorted(params.keys() - allowed):
        raise TypeError(
            f"metric={metric!r} has no parameter {unknown[0]!r}. It takes: "
            f"{', '.join(sorted(allowed))}."
        )
    p = _checked_power(params.get("p", _POWERS[name]))
    weights = None if params.get("w") is None else _checked_weights(params["w"], X)
    return Measure(p, weights, name == "sqeuclidean")


def _checked_power(p: Any) -> float:
    if type(p) is not float and (isinstance(p, bool) or not isinstance(p, numbers.Real)):
        raise TypeError(f"p must be a number, not {p!r}.")
    if not float(p) > 0:
        raise ValueError(f"p must be greater than 0, not {p}.")
    return float(p)


def _checked_weights(w: Any, X: Floats) -> Floats:
    weights = as_numbers(w, "w", FLOAT64).copy()
    if weights.shape != X.shape[1:]:
        raise ValueError(
            f"w must hold one weight for each of the {X.shape[1]} columns, but has shape "
            f"{weights.shape}."
        )
    check_finite(weights, "w")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("w must have no negative weight and at least one above 0.")
    limits = np.finfo(X.dtype)
    if weights[weights > 0].min() < float(limits.tiny) or weights.max() > float(limits.max) / len(
        w
    ):
        raise ValueError(f"w has a weight that is too large or small for {X.dtype}. Rescale it.")
    return weights
