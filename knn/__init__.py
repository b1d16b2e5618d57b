"""Exact k-nearest-neighbour search and prediction."""

from importlib import import_module
from typing import TYPE_CHECKING

from knn._config import __version__, get_include, show_config
from knn.classifier import KNeighborsClassifier
from knn.indexes import BruteForce, Index, KDTree, build_index
from knn.metric_learning import LMNN, NCA
from knn.metrics import paired_distances, pairwise_distances, pairwise_similarities
from knn.neighbors import NearestNeighbors
from knn.normalization import MinMaxScaler, StandardScaler
from knn.regressor import KNeighborsRegressor
from knn.selection import select_k
from knn.storage import load, save
from knn.weighting import mutual_info

__all__ = [
    "LMNN",
    "NCA",
    "BruteForce",
    "Index",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "MinMaxScaler",
    "NearestNeighbors",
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
    from knn import distributed as distributed
    from knn import plot as plot
else:

    def __getattr__(name):
        if name in ("distributed", "plot"):  # On first use, so that `import knn` stays light.
            return import_module(f"knn.{name}")
        raise AttributeError(f"module 'knn' has no attribute {name!r}")
