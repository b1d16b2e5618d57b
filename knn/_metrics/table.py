"""Every metric, as one record. No other file compares a metric's name."""

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from knn._metrics.row_maps import Directions, Projection, Ranges, RowMap, Sphere, Training
from knn._runtime.native_index import KINDS
from knn._runtime.types import Array

_NOMINAL, _CAPPED = np.uint8(KINDS["nominal"]), np.uint8(KINDS["capped"])


class Metric(NamedTuple):
    """A distance is `root` of Σ weight · difference^p, between rows that `row_map` has mapped."""

    name: str
    spellings: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    source: Literal["formula", "learner", "function", "matrix"] = "formula"
    p: float = 2.0
    root: Literal["root", "none", "mean", "cosine", "arc"] = "root"  # Records store these words.
    row_map: type[RowMap] | None = None
    # Each column's flags for the kernels. With this, it takes weights, categories and NaN.
    column_flags: Callable[[Training], Array | None] | None = None
    # The training rows that the map or the flags are fitted on. Dask cannot supply "all".
    fitted_on: Literal["none", "sample", "all"] = "all"
    scaling: Literal["auto", "its own", "on request", "never"] = "on request"
    tree: bool = True  # Whether a box bounds the distance to its rows.
    # For `explain`: each column's term, from rows not yet mapped, if the map mixes the columns.
    unmapped_terms: Callable[..., Array] | None = None
    bounded: bool = False  # Whether 1 − d is a similarity.
    farthest: float = math.inf  # The distance to a row that has no known cell.
    first_column_limit: float = math.inf  # Its largest valid magnitude.

    @property
    def tabular(self) -> bool:
        return self.column_flags is not None

    @property
    def takes_tables(self) -> bool:
        """Whether it takes categories and missing cells. A learner first turns them to numbers."""
        return self.tabular or self.source == "learner"

    def check_tree(self) -> None:
        if not self.tree:
            raise ValueError(f"A k-d tree cannot search by {self.name} distances. Use brute force.")


def _as_declared(training: Training) -> Array | None:
    kinds = training.kinds or ()
    return np.equal(kinds, "nominal") * _NOMINAL if "nominal" in kinds else None


def _all_nominal(training: Training) -> Array:
    return np.full(training.rows.shape[1], _NOMINAL)


def _gower_flags(training: Training) -> Array:
    # With no range to divide by, any other value is wholly unlike.
    constant = training.are("numeric") & ~training.moments.varies
    return np.where(training.are("nominal") | constant, _NOMINAL, _CAPPED)


_minkowski = functools.partial(
    Metric, parameters=("w",), column_flags=_as_declared, fitted_on="none", scaling="auto"
)
_mean = functools.partial(Metric, parameters=("w",), p=1.0, root="mean", tree=False, bounded=True)
_projected = functools.partial(Metric, row_map=Projection, unmapped_terms=Projection.terms)

_TABLE = (
    _minkowski("euclidean", ("l2",)),
    _minkowski("sqeuclidean", root="none"),
    _minkowski("manhattan", ("l1", "cityblock"), p=1.0),
    _minkowski("chebyshev", ("infinity",), p=math.inf),
    _minkowski("minkowski", ("p",), parameters=("p", "w")),
    _mean("hamming", column_flags=_all_nominal, fitted_on="none"),
    _mean("gower", column_flags=_gower_flags, row_map=Ranges, scaling="its own", farthest=1),
    MAHALANOBIS := _projected("mahalanobis", parameters=("VI",), scaling="its own"),
    Metric("cosine", root="cosine", row_map=Directions, fitted_on="sample", bounded=True),
    Metric(
        "haversine",
        root="arc",
        row_map=Sphere,
        fitted_on="sample",
        scaling="never",
        unmapped_terms=Sphere.terms,
        first_column_limit=math.pi / 2,
    ),
    LEARNED := _projected("learned", source="learner"),
    FUNCTION := Metric("callable", source="function", tree=False),
    MATRIX := Metric("precomputed", source="matrix", scaling="never", tree=False),
)
METRICS = {metric.name: metric for metric in _TABLE}
FORMULAS = [metric for metric in _TABLE if metric.source == "formula"]
_SPELLED = {word: metric for metric in FORMULAS for word in (metric.name, *metric.spellings)}
# Those that are whole without parameters or a look at plain rows.
PLAIN = {w: m for w, m in _SPELLED.items() if m.column_flags is _as_declared and not m.row_map}


def named(name: object) -> Metric:
    """The metric that a caller names, among those that the kernels compute."""
    if given(name) is not None:
        raise TypeError("A callable or precomputed metric works only in the estimators.")
    if not isinstance(name, str):
        raise TypeError(f"metric must be a name, not {name!r}.")
    if name not in _SPELLED:
        names = ", ".join(metric.name for metric in FORMULAS)
        raise ValueError(f"metric must be one of {names}; not {name!r}.")
    return _SPELLED[name]


def given(metric: object) -> Metric | None:
    """The record for distances that the caller supplies, if `metric` asks for those."""
    if isinstance(metric, str):
        return MATRIX if metric == MATRIX.name else None
    return FUNCTION if callable(metric) else None
