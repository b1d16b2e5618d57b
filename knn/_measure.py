"""From a metric's name and parameters to what the kernels compute."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from knn._core import KINDS
from knn._row_maps import Directions, Ranges, RowMap, Sphere, centred
from knn._scaling import Moments, Scaling
from knn._validation import FLOAT64, Array, Floats, as_numbers, check_finite
from knn._whitening import whitening

MINKOWSKI = {
    "euclidean": 2.0,
    "sqeuclidean": 2.0,
    "manhattan": 1.0,
    "chebyshev": math.inf,
    "minkowski": 2.0,
}
TABULAR = (*MINKOWSKI, "hamming", "gower")  # These take weights, nominal columns and gaps.
_PARAMETERS = {name: {"w"} for name in TABULAR} | {
    "minkowski": {"p", "w"},
    "mahalanobis": {"VI"},
    "cosine": set(),
    "haversine": set(),
}
_SPELLINGS = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}


class Measure(NamedTuple):
    """Σ weights · dissimilarity^p between mapped rows, then the ending. See _structs.pxd."""

    name: str
    p: float = 2.0
    ending: str = "root"
    weights: Floats | None = None
    kinds: Array | None = None
    row_map: RowMap | None = None
    gaps: str | None = None

    def mapped(self, rows: Floats, name: str, n_jobs: int | None) -> Floats:
        return rows if self.row_map is None else self.row_map.apply(rows, name, n_jobs)


# The measures of the names that need neither parameters nor the rows.
PLAIN = {
    name: Measure(name, p, "none" if name == "sqeuclidean" else "root")
    for name, p in MINKOWSKI.items()
}
PLAIN |= {spelling: PLAIN[name] for spelling, name in _SPELLINGS.items()}


def canonical(metric: Any) -> str:
    if callable(metric) or (isinstance(metric, str) and metric == "precomputed"):
        raise TypeError("A callable or precomputed metric works only in the estimators.")
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name, not {metric!r}.")
    name = _SPELLINGS.get(metric, metric)
    if name not in _PARAMETERS:
        raise ValueError(f"metric must be one of {', '.join(_PARAMETERS)}; not {metric!r}.")
    return name


def measure_of(
    metric: Any,
    params: dict[str, Any],
    rows: Floats,
    n_jobs: int | None,
    name: str = "X",
    kinds: list[str] | None = None,
    gaps: bool = False,
) -> Measure:
    """The measure that `metric` names for these training rows.

    `kinds` are the columns', if any is not numeric. With `gaps`, NaN marks a missing cell.
    """
    metric = canonical(metric)
    if unknown := params.keys() - _PARAMETERS[metric]:
        takes = ", ".join(sorted(_PARAMETERS[metric])) or "none"
        raise TypeError(f"metric={metric!r} has no parameter {min(unknown)!r}. It takes: {takes}.")
    d = rows.shape[1]
    weights = None if params.get("w") is None else checked_weights(params["w"], "w", d, rows.dtype)
    if metric in MINKOWSKI:
        p = _checked_power(params.get("p", MINKOWSKI[metric]))
        nominal = (
            _flags("nominal", np.array(kinds) == "nominal")
            if kinds and "nominal" in kinds
            else None
        )
        measure = Measure(metric, p, PLAIN[metric].ending, weights, nominal)
    elif metric == "hamming":
        measure = Measure(metric, 1.0, "mean", weights, _flags("nominal", np.ones(d, bool)))
    elif metric == "gower":
        measure = _gower(Moments.measure(rows, n_jobs, name, gaps), weights, kinds, gaps)
    elif metric == "mahalanobis":
        measure = Measure(metric, row_map=whitening(rows, params.get("VI"), name, n_jobs))
    elif metric == "cosine":
        measure = Measure(metric, ending="cosine", row_map=centred(Directions, d, rows))
    elif d == 2:
        measure = Measure(metric, ending="arc", row_map=centred(Sphere, 3, rows))
    else:
        raise ValueError(
            f"haversine takes two columns, latitude and longitude, but {name} has {d}."
        )
    return measure


def _gower(moments: Moments, weights: Floats | None, kinds: Any, gaps: bool) -> Measure:
    kinds = np.array(kinds or ["numeric"] * len(moments.low))
    # With no range to divide by, any other value is wholly unlike.
    nominal = (kinds == "nominal") | ((kinds == "numeric") & (moments.low == moments.high))
    ranges = Ranges(Scaling.minmax(moments).only(kinds == "numeric"), gaps)
    flags = _flags("nominal", nominal) | _flags("capped", ~nominal)
    return Measure("gower", 1.0, "mean", weights, flags, ranges)


def _flags(kind: str, where: Array) -> Array:
    return where * np.uint8(KINDS[kind])


def _checked_power(p: Any) -> float:
    if type(p) is not float and (isinstance(p, bool) or not isinstance(p, numbers.Real)):
        raise TypeError(f"p must be a number, not {p!r}.")
    if not float(p) > 0:
        raise ValueError(f"p must be greater than 0, not {p}.")
    return float(p)


def checked_weights(w: Any, name: str, d: int, dtype: np.dtype[Any]) -> Floats:
    weights = as_numbers(w, name, FLOAT64).copy()
    if weights.shape != (d,):
        raise ValueError(
            f"{name} must hold one weight for each of the {d} columns, but has shape "
            f"{weights.shape}."
        )
    check_finite(weights, name)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must have no negative weight and at least one above 0.")
    limits = np.finfo(dtype)
    if weights[weights > 0].min() < float(limits.tiny) or weights.max() > float(limits.max) / d:
        raise ValueError(f"{name} has a weight too large or small for {dtype}. Rescale it.")
    return weights
