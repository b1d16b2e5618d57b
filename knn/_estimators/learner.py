"""What NCA and LMNN share. The estimators take any such learner as their metric."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from knn._data.labels import Labels
from knn._data.preprocessor import Options, Preprocessor
from knn._data.schema import Schema
from knn._data.table import check_aligned, has_columns
from knn._data.targets import as_labels, of_kept_rows
from knn._estimators.protocol import Transformer, unfitted
from knn._learning.learned_map import LearnedMap
from knn._learning.optimization import Loss, Task
from knn._metrics.table import LEARNED
from knn._runtime.checks import check_count, seed_from
from knn._runtime.types import Array, Columns, Data, Floats, Integers, Record, Seed, Tags


class MetricLearner(Transformer[LearnedMap]):
    """A map after which Euclidean neighbours tend to share a class."""

    n_components: int | None
    random_state: Seed
    n_jobs: int | None
    columns: Columns | None

    def fit(self, X: Data, y: Data) -> Self:
        """Learn the map from rows and their classes. The columns need no scaling first.

        Parameters
        ----------
        {learner_X}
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
        task, owner = self._task(), type(self).__name__
        if self.columns is None and (plain := Schema.if_complete_numbers(X, owner)):
            schema, rows = plain
            classes = _classes(labels := as_labels(y, len(rows)))
            check_aligned(X=X, y=y)
            schema.check_no_label(X, rows, None, labels, y, None)
            self._fitted = LearnedMap.linear(schema, rows, classes, task, schema.names or ())
            return self
        options = Options(None, self.columns, "allow", self.n_jobs, predicts=True)
        preprocessor, rows = Preprocessor.fit(X, LEARNED, options, owner)
        labels = of_kept_rows(as_labels, y, preprocessor.n_rows, preprocessor.kept)
        preprocessor.check_pair(X, y, rows, labels, self.columns)
        self._fitted = _of_table(preprocessor, rows, _classes(labels), task, owner)
        return self

    def transform(self, X: Data) -> Any:
        """Map rows to the space in which the learned distance is the Euclidean one.

        Parameters
        ----------
        {learned_X}

        Returns
        -------
        mapped : ndarray or data frame of shape (n_rows, n_components)
            The mapped rows. For numbers, they are ``(X - mean_) @ components_.T``.
            {output}

        Examples
        --------
        >>> import knn
        >>> X, y = [[0, 5], [1, 3], [8, 4], [9, 6]], ["a", "a", "b", "b"]
        >>> knn.NCA(n_components=1).fit(X, y).transform([[2, 2], [7, 7]]).shape
        (2, 1)
        """
        schema = (learned := self._state).schema
        is_table = schema.columns is not None or has_columns(X)
        rows = schema.read(X, allow_missing=is_table)
        return self._as_output(learned.apply(rows, is_table, self.n_jobs), X)

    def fit_transform(self, X: Data, y: Data) -> Any:
        """Learn the map from rows and their classes, and apply it to the same rows.

        Parameters
        ----------
        {learner_X}
        {class_y}

        Returns
        -------
        mapped : ndarray or data frame of shape (n_rows, n_components)
            The mapped rows. For numbers, they are ``(X - mean_) @ components_.T``.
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
        return self._by_column(self._state.projection.origin, "mean_")

    @property
    def components_(self) -> Floats:
        """The map L, of shape (n_components, columns), on the columns as they were given."""
        return self._by_column(self._state.projection.matrix, "components_").T

    @property
    def mahalanobis_matrix_(self) -> Floats:
        """M = LᵀL, which the `mahalanobis` metric takes as `VI`."""
        components = self._by_column(self._state.projection.matrix, "mahalanobis_matrix_").T
        with np.errstate(all="ignore"):
            matrix = components.T @ components
        vanished = (matrix.diagonal() < np.finfo(float).tiny) & components.any(axis=0)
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

    def _from_record(self, record: Record) -> LearnedMap:
        return LearnedMap.from_record(record)

    def _by_column(self, values: Floats, attribute: str) -> Floats:
        """`values` of the columns in use, with 0 for the ignored ones."""
        schema, _, embedding = self._state
        if embedding is not None:
            raise AttributeError(
                f"This {type(self).__name__} has no {attribute}: it was fitted on categories or "
                "missing cells, so its map is not linear in the columns. Use transform, or the "
                "explain of an estimator that has it as its metric."
            )
        widened = np.zeros((schema.width, *values.shape[1:]))
        widened[schema.positions] = values
        return widened

    def _task(self) -> Task:
        width = (
            None if self.n_components is None else check_count(self.n_components, "n_components")
        )
        seed = seed_from(0 if self.random_state is None else self.random_state)
        return Task(self._loss(), width, seed, self.n_jobs)

    def _loss(self) -> Loss:
        raise NotImplementedError


def fitted_copy(
    learner: MetricLearner, preprocessor: Preprocessor, rows: Floats, y: Array, n_jobs: int | None
) -> MetricLearner:
    """For the rows that an estimator has read. If they are encoded, the copy reads as it does."""
    twin = unfitted(learner).set_params(n_jobs=learner.n_jobs or n_jobs)
    is_encoded = preprocessor.schema.encodes and preprocessor.scaling is None
    if not (is_encoded or preprocessor.is_mixed):
        return twin.fit(rows, y)
    twin._fitted = _of_table(preprocessor, rows, _classes(y), twin._task(), type(twin).__name__)
    return twin


def _of_table(
    preprocessor: Preprocessor, rows: Floats, classes: Integers, task: Task, owner: str
) -> LearnedMap:
    fit = LearnedMap.embedded if preprocessor.is_mixed else LearnedMap.linear
    return fit(preprocessor.schema.by_column()._replace(owner=owner), rows, classes, task)


def _classes(labels: Array) -> Integers:
    if labels.size != len(labels):
        raise ValueError(f"y must have one class a row, but has shape {labels.shape}.")
    return Labels.encode(labels.ravel()).codes
