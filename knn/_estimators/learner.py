"""What NCA and LMNN share. The estimators take any such learner as their metric."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from knn._data import rules
from knn._data.labels import Labels
from knn._data.scaling import Moments, Scaling
from knn._data.schema import Schema
from knn._data.table import check_aligned
from knn._data.targets import as_labels
from knn._estimators.protocol import Transformer
from knn._learning.optimization import Loss, learn
from knn._metrics.row_maps import Projection
from knn._metrics.whitening import check_divided
from knn._runtime.checks import check_count, seed_from
from knn._runtime.types import FLOAT32, FLOAT64, Array, Data, Floats, Record, Seed, Tags


class FittedMap(NamedTuple):
    schema: Schema
    projection: Projection

    def record(self) -> Record:
        return {"features": self.schema.record(), "map": self.projection.record()}


class MetricLearner(Transformer[FittedMap]):
    """A linear map after which Euclidean neighbours tend to share a class."""

    n_components: int | None
    random_state: Seed
    n_jobs: int | None

    def fit(self, X: Data, y: Data) -> Self:
        """Learn the map from rows and their classes. The columns need no scaling first.

        Parameters
        ----------
        {numeric_X}
        {class_y}

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> X, y = [[0, 5], [1, 3], [8, 4], [9, 6]], ["a", "a", "b", "b"]
        >>> knn.NCA().fit(X, y).components_.shape
        (2, 2)
        """
        loss, seed = self._loss(), seed_from(0 if self.random_state is None else self.random_state)
        schema, rows = Schema.of_numbers(X, type(self).__name__)
        labels = as_labels(y, len(rows))
        if labels.size != len(rows):
            raise ValueError(f"y must have one class a row, but has shape {labels.shape}.")
        check_aligned(X=X, y=y)
        schema.check_no_label(X, rows, None, labels, y, None)
        width = self._width(schema.width)
        moments = Moments.measure(rows, self.n_jobs)
        if ranges := rules.tame_ranges(rows, moments.low, moments.high, range(schema.width)):
            moments = moments.within(rows, ranges)
            rows = np.clip(rows, moments.low, moments.high).astype(rows.dtype)
        used, scaling = moments.varies, Scaling.standard(moments)
        for place, label in enumerate(schema.names or ()):
            others = (cells for other, cells in enumerate(rows.T) if other != place)
            if rules.is_saved_index(label) or rules.is_identifier(label, rows[:, place], others):
                used[place] = False
        standard = scaling.apply(rows, FLOAT32, self.n_jobs)
        standard[:, ~used] = 0
        classes = Labels.encode(labels.ravel()).codes
        # Rows are held out by their places, so they are put in an order of their own.
        order = np.lexsort((classes, standard.sum(axis=1, dtype=FLOAT64)))
        matrix = learn(standard[order], classes[order], loss, width, seed, self.n_jobs)
        with np.errstate(all="ignore"):
            components = matrix * np.where(used, scaling.unit / scaling.spread, 0)
        check_divided(components, "X")
        self._fitted = FittedMap(schema, Projection.of(scaling.origin / scaling.unit, components.T))
        return self

    def transform(self, X: Data) -> Any:
        """Map rows to the space in which the learned distance is the Euclidean one.

        Parameters
        ----------
        {transform_X}

        Returns
        -------
        mapped : ndarray or data frame of shape (n_rows, n_components)
            The rows ``(X - mean_) @ components_.T``.
            {output}

        Examples
        --------
        >>> import knn
        >>> X, y = [[0, 5], [1, 3], [8, 4], [9, 6]], ["a", "a", "b", "b"]
        >>> knn.NCA(n_components=1).fit(X, y).transform([[2, 2], [7, 7]]).shape
        (2, 1)
        """
        schema, projection = self._state
        return self._as_output(projection.apply(schema.read(X), "X", self.n_jobs), X)

    def fit_transform(self, X: Data, y: Data) -> Any:
        """Learn the map from rows and their classes, and apply it to the same rows.

        Parameters
        ----------
        {numeric_X}
        {class_y}

        Returns
        -------
        mapped : ndarray or data frame of shape (n_rows, n_components)
            The rows ``(X - mean_) @ components_.T``.
            {output}

        Examples
        --------
        >>> import knn
        >>> X, y = [[0, 5], [1, 3], [8, 4], [9, 6]], ["a", "a", "b", "b"]
        >>> knn.NCA(n_components=1).fit_transform(X, y).shape
        (4, 1)
        """
        return self.fit(X, y).transform(X)

    @property
    def mean_(self) -> Floats:
        """The training rows' mean, without any wild cells."""
        return self._state.projection.origin.copy()

    @property
    def components_(self) -> Floats:
        """The map L, of shape (n_components, columns), on the columns as they were given."""
        return np.array(self._state.projection.matrix.T, FLOAT64)

    @property
    def mahalanobis_matrix_(self) -> Floats:
        """M = LᵀL, which the `mahalanobis` metric takes as `VI`."""
        components = self.components_
        with np.errstate(all="ignore"):
            matrix = components.T @ components
        vanished = (matrix.diagonal() < np.finfo(FLOAT64).tiny) & components.any(axis=0)
        if vanished.any() or not np.isfinite(matrix).all():
            advice = "Rescale X, or use components_."
            raise ValueError(f"mahalanobis_matrix_ is beyond float64's range. {advice}")
        return matrix

    def get_feature_names_out(self, input_features: Data | None = None) -> Array:
        """Give the names of the output columns.

        Parameters
        ----------
        {input_features}
            They are only checked, and do not change the result.

        Returns
        -------
        names : object ndarray of shape (n_components,)
            The class's name in lower case with a number, such as "nca0" or "lmnn1".

        Examples
        --------
        >>> import knn
        >>> X, y = [[0, 5], [1, 3], [8, 4], [9, 6]], ["a", "a", "b", "b"]
        >>> knn.NCA().fit(X, y).get_feature_names_out().tolist()
        ['nca0', 'nca1']
        """
        super().get_feature_names_out(input_features)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(self._state.projection.width)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _from_record(self, record: Record) -> FittedMap:
        projection, width = Projection.from_record(record["map"], None)
        return FittedMap(Schema.from_record(record["features"], width), projection)

    def _width(self, d: int) -> int:
        width = d if self.n_components is None else check_count(self.n_components, "n_components")
        if width > d:
            raise ValueError(f"n_components is {width}, but X has only {d} feature(s).")
        return width

    def _loss(self) -> Loss:
        raise NotImplementedError
