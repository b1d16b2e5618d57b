"""Exact k-nearest-neighbour search and prediction."""

from importlib import import_module
from typing import TYPE_CHECKING

from knn import _migration as _migration
from knn._runtime.errors import NotFittedError
from knn.config import __version__, get_include, show_config
from knn.indexes import BruteForce, Index, KDTree, build_index
from knn.metrics import paired_distances, pairwise_distances, pairwise_similarities

__all__ = [
    "LMNN",
    "NCA",
    "AutoClassifier",
    "AutoRegressor",
    "BruteForce",
    "Index",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "MinMaxScaler",
    "NearestNeighbors",
    "NotFittedError",
    "StandardScaler",
    "__version__",
    "build_index",
    "get_include",
    "load",
    "mutual_info",
    "paired_distances",
    "pairwise_distances",
    "pairwise_similarities",
    "save",
    "select_k",
    "show_config",
]

if TYPE_CHECKING:
    from knn import distributed as distributed, plot as plot
    from knn.auto import AutoClassifier, AutoRegressor
    from knn.classifier import KNeighborsClassifier
    from knn.metric_learning import LMNN, NCA
    from knn.neighbors import NearestNeighbors
    from knn.normalization import MinMaxScaler, StandardScaler
    from knn.regressor import KNeighborsRegressor
    from knn.selection import select_k
    from knn.storage import load, save
    from knn.weighting import mutual_info
else:
    # These load on first use, so that a program that only searches does not wait for them.
    _HOMES = "classifier", "regressor", "neighbors", "normalization", "metric_learning"
    _HOMES += "selection", "weighting", "auto", "storage"

    def __getattr__(name):
        if name in (*_HOMES, "explanation", "distributed", "plot"):
            return import_module(f"knn.{name}")
        for home in _HOMES if name in __all__ else ():
            if name in (module := import_module(f"knn.{home}")).__all__:
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'knn' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
