"""Classification by the votes of the nearest training rows."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from knn._data.labels import Labels
from knn._data.table import check_aligned
from knn._data.targets import as_labels, of_kept_rows, warn_of_column_vector
from knn._estimators.fitted import Fitted
from knn._estimators.predictor import NeighborPredictor
from knn._estimators.protocol import with_parameters
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Array, ClassWeight, Data, Seed, Tags
from knn._voting.outcomes import Classes
from knn._voting.scores import accuracy_of_labels
from knn._voting.votes import TieBreak

__all__ = ["KNeighborsClassifier"]


@with_parameters
class KNeighborsClassifier(NeighborPredictor[Classes]):
    """Predict the class that most of a row's nearest training rows have.

    It takes arrays, and pandas or polars frames with mixed columns and missing cells.
    `n_neighbors`, `weights` and `n_jobs` can be changed on a fitted model. The other parameters
    take effect at the next `fit`.

    Parameters
    ----------
    {predictor_options}
    {vote_options}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. It is a list of such arrays if `y` had several columns.
    {fitted_predictor}

    References
    ----------
    {cover_hart}

    S. A. Dudani, "The distance-weighted k-nearest-neighbor rule", IEEE Transactions on Systems,
    Man, and Cybernetics SMC-6(4), 325-327, 1976.

    Examples
    --------
    >>> import knn
    >>> X, y = [[0], [1], [4], [5]], ["low", "low", "high", "high"]
    >>> model = knn.KNeighborsClassifier(3).fit(X, y)
    >>> model.predict([[0.8], [4.2]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[0.8]]).round(2)
    array([[0.33, 0.67]])
    """

    _: KW_ONLY
    class_weight: ClassWeight = None
    tie_break: str = "nearest"
    random_state: Seed = None

    _outcome_type = Classes
    _estimator_type = "classifier"

    @property
    def classes_(self) -> Any:
        """The labels, sorted. A list of such arrays if `y` had several columns."""
        return _one_or_all([labels.classes for labels in self._state.outcome.outputs])

    def predict(self, X: Data | None) -> Array:
        """Predict each query's class by the vote of its neighbours.

        Parameters
        ----------
        {X_or_None}

        Returns
        -------
        labels : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The winning labels, in the type of the training labels. There is a column for each
            column of `y`, if it had several.

        Examples
        --------
        >>> import knn
        >>> model = knn.KNeighborsClassifier(1).fit([[0], [1], [5]], ["a", "a", "b"])
        >>> model.predict([[0.4], [4]]).tolist()
        ['a', 'b']
        >>> model.predict(None).tolist()
        ['a', 'a', 'a']
        """
        outputs = (outcome := self._state.outcome).outputs
        winners = self._predict(X, outcome.winners, len(outputs))
        if len(winners) == 1:
            return outputs[0].classes.take(winners[0].ravel())
        return np.column_stack(list(map(np.take, self.classes_, winners)))

    def predict_proba(self, X: Data | None) -> Any:
        """Give each class's share of the vote of each query's neighbours.

        The largest share is always that of the class which `predict` gives. Where a tie would
        hide this, the winner's share is raised to the next floating-point number.

        Parameters
        ----------
        {X_or_None}

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            The shares, as float64, in the order of `classes_`. If `y` had several columns, the
            result is a list with such an array for each.

        Examples
        --------
        >>> import knn
        >>> model = knn.KNeighborsClassifier(4).fit([[0], [1], [2], [5]], list("aaab"))
        >>> model.predict_proba([[1]])
        array([[0.75, 0.25]])
        """
        outcome = self._state.outcome
        width = sum(len(labels.classes) for labels in outcome.outputs)
        return _one_or_all(self._predict(X, outcome.shares, width))

    def score(self, X: Data | None, y: Data, sample_weight: Data | None = None) -> float:
        """Measure the accuracy of the predictions for `X`.

        Parameters
        ----------
        {X_or_None}
            That gives the leave-one-out accuracy. `knn.distributed` refuses None.
        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true labels.
        {sample_weight}

        Returns
        -------
        accuracy : float
            The share of queries whose every label is predicted correctly, from 0 to 1.

        Examples
        --------
        >>> import knn
        >>> X, y = [[0], [1], [2], [9]], ["a", "a", "a", "b"]
        >>> model = knn.KNeighborsClassifier(1).fit(X, y)
        >>> model.score(X, y), model.score(None, y)
        (1.0, 0.75)
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = np.asarray(self.predict(X))
        return accuracy_of_labels(y, predicted, self._state.outcome.outputs, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags

    def _fit(self, X: Data, y: Data) -> Fitted[Classes]:
        ties = TieBreak.of(self.tie_break, self.random_state)
        preprocessor, rows = self._preprocess(X)
        given, y = y, of_kept_rows(as_labels, y, preprocessor.n_rows, preprocessor.kept)
        preprocessor.check_pair(X, given, rows, y, self.columns)
        if y.shape[1:] == (1,):
            warn_of_column_vector(depth=2)
        outputs = [Labels.encode(column, self.class_weight) for column in y.reshape(len(y), -1).T]
        return self._index(preprocessor, rows, (y, True), Classes(outputs, ties).drawn(rows))


def _one_or_all(arrays: list[Array]) -> Array | list[Array]:
    return arrays[0] if len(arrays) == 1 else arrays


fill_docstrings(globals())
