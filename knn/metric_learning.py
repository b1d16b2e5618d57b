"""Learn the matrix of a Mahalanobis distance from class labels."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from knn._features import Features
from knn._labels import Labels
from knn._learning import Loss, learn
from knn._protocol import Transformer
from knn._row_maps import Projection
from knn._scaling import Moments, Scaling
from knn._targets import as_labels
from knn._validation import FLOAT64, Floats, check_count, seed_from
from knn._whitening import check_divided

__all__ = ["LMNN", "NCA"]

_MOST_TARGETS = 100


class MetricLearner(Transformer):
    """A linear map after which Euclidean neighbours tend to share a class."""

    n_components: int | None
    random_state: Any
    n_jobs: int | None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the rows of `X`, whose columns need no scaling, and their classes `y`."""
        loss, seed = self._loss(), seed_from(0 if self.random_state is None else self.random_state)
        features, rows = Features.of_numbers(X, type(self).__name__)
        labels = as_labels(y, len(rows))
        if labels.size != len(rows):
            raise ValueError(f"y must have one class a row, but has shape {labels.shape}.")
        width = self._width(features.width)
        moments = Moments.measure(rows, self.n_jobs)
        scaling = Scaling.standard(moments)
        standard = scaling.apply(rows, np.dtype(np.float32), self.n_jobs)
        classes = Labels.encode(labels.ravel()).codes
        matrix = learn(standard, classes, loss, width, seed, self.n_jobs)
        with np.errstate(all="ignore"):
            components = matrix * ((moments.low < moments.high) * scaling.unit / scaling.spread)
        check_divided(components, "X")
        self._projection = Projection.of(scaling.origin / scaling.unit, components.T)
        self._features = features
        return self

    def transform(self, X: Any) -> Any:
        """`(X - mean_) @ components_.T`: float32 if `X` is, or float64."""
        self._check_fitted()
        return self._as_output(self._projection.apply(self._features.read(X), "X", self.n_jobs), X)

    def fit_transform(self, X: Any, y: Any) -> Any:
        """`fit`, then `transform` the same rows."""
        return self.fit(X, y).transform(X)

    @property
    def mean_(self) -> Floats:
        """The training rows' mean."""
        self._check_fitted()
        return self._projection.origin.copy()

    @property
    def components_(self) -> Floats:
        """The map L, of shape (n_components, columns), on the columns as they were given."""
        self._check_fitted()
        return np.array(self._projection.matrix.T, FLOAT64)

    @property
    def mahalanobis_matrix_(self) -> Floats:
        """M = LᵀL, which the `mahalanobis` metric takes as `VI`."""
        components = self.components_
        with np.errstate(all="ignore"):
            matrix = components.T @ components
        vanished = (matrix.diagonal() < np.finfo(FLOAT64).tiny) & components.any(axis=0)
        if vanished.any() or not np.isfinite(matrix).all():
            raise ValueError(
                "mahalanobis_matrix_ is beyond float64's range. Rescale X, or use components_."
            )
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        """nca0, nca1 and so on, or lmnn0 and so on."""
        super().get_feature_names_out(input_features)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(self._projection.width)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _width(self, d: int) -> int:
        width = d if self.n_components is None else check_count(self.n_components, "n_components")
        if width > d:
            raise ValueError(f"n_components is {width}, but X has only {d} feature(s).")
        return width

    def _loss(self) -> Loss:
        raise NotImplementedError


class NCA(MetricLearner):
    """Neighbourhood components analysis: a row's soft nearest neighbour should share its class.

    Use it as a transformer, or as an estimator's `metric`. It stops when held-out rows stop
    gaining, and if they gain nothing, it only standardises.

    Parameters
    ----------
    n_components : int or None
        The output's number of columns. None keeps the input's.
    random_state : int, Generator, RandomState or None
        Picks the held-out rows. None is the same as 0.
    n_jobs : int or None
        The number of threads.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 10))
    >>> weights = NCA().fit(X, X[:, 1] > 0).mahalanobis_matrix_.diagonal()
    >>> int(weights.argmax())
    1
    """

    def __init__(
        self, n_components: int | None = None, random_state: Any = None, n_jobs: int | None = None
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _loss(self) -> Loss:
        return Loss(targets=0, others=40)


class LMNN(MetricLearner):
    """Large-margin nearest neighbours: other classes should lie beyond a row's own neighbours.

    It is used, and stops, as `NCA` does.

    Parameters
    ----------
    n_neighbors : int
        How many rows of its own class each row pulls close.
    n_components, random_state, n_jobs
        As in `NCA`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> LMNN(n_components=2).fit_transform(X, X[:, 1] > 0).shape
    (400, 2)
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        n_components: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _loss(self) -> Loss:
        if (targets := check_count(self.n_neighbors, "n_neighbors")) > _MOST_TARGETS:
            raise ValueError(f"n_neighbors must be at most {_MOST_TARGETS}, not {targets}.")
        return Loss(targets, others=20)
