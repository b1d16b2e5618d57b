"""Exact k-nearest-neighbour search and prediction."""

from knn._config import __version__, show_config
from knn.classifier import KNeighborsClassifier
from knn.indexes import BruteForce, Index, KDTree, build_index
from knn.metrics import paired_distances, pairwise_distances, pairwise_similarities
from knn.neighbors import NearestNeighbors
from knn.normalization import MinMaxScaler, StandardScaler
from knn.regressor import KNeighborsRegressor

__all__ = [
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
    "paired_distances",
    "pairwise_distances",
    "pairwise_similarities",
    "show_config",
]
