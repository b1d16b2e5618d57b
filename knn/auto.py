"""Classification and regression that learn their own distance, k and weighting from a table."""

from __future__ import annotations

import numpy as np

from knn._data.labels import Labels
from knn._data.preprocessor import Preprocessor
from knn._data.table import check_aligned
from knn._data.targets import as_labels, as_targets, of_kept_rows
from knn._estimators.automatic import Automatic
from knn._estimators.protocol import with_parameters
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Array, ClassWeight, Columns, Data, Floats, Seed, Tags
from knn._voting.scores import accuracy_of_labels, r_squared

__all__ = ["AutoClassifier", "AutoRegressor"]


@with_parameters
class AutoClassifier(Automatic):
    """Predict a row's class from its neighbours, with nothing to tune.

    It takes arrays, and pandas or polars frames with mixed columns, missing cells and columns that
    do not matter. `fit` learns how much each column counts, where each category lies, how many
    neighbours to ask and how to weigh them. `summary` says what it chose, and `explain` shows the
    training rows behind any prediction.

    Parameters
    ----------
    {columns}
    class_weight : dict, "balanced" or None, default=None
        A factor on each class's probability, which then no longer matches how often the class
        occurs. A dict maps labels to positive factors, and unlisted classes have 1. "balanced"
        divides by the class's number of training rows.
    {auto_options}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    {fitted_auto}

    References
    ----------
    {kriging}

    Examples
    --------
    >>> import numpy as np
    >>> import knn
    >>> X = np.random.default_rng(0).normal(size=(600, 8))
    >>> y = X[:, 2] * X[:, 5] > 0  # Only two columns matter, and only together.
    >>> model = knn.AutoClassifier().fit(X[:500], y[:500])
    >>> model.score(X[500:], y[500:]) > 0.9
    True
    >>> sorted(np.argsort(model.feature_weights_)[-2:].tolist())
    [2, 5]
    """

    columns: Columns | None = None
    class_weight: ClassWeight = None
    random_state: Seed = None
    n_jobs: int | None = None

    _has_classes = True
    _estimator_type = "classifier"

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return self._labels.classes

    def predict(self, X: Data) -> Array:
        """Predict each query's most probable class.

        Parameters
        ----------
        {auto_X}

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The labels, in the type of the training labels.

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoClassifier().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
        >>> model.predict([[0.4], [7]]).tolist()
        ['a', 'b']
        """
        return self._answers(X, self._decide)

    def predict_proba(self, X: Data) -> Floats:
        """Give the probability of each class for each query.

        They come from the neighbours' weighted votes, and are calibrated on training rows that
        did not vote for themselves.

        Parameters
        ----------
        {auto_X}

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            As float64, in the order of `classes_`. Each is above 0, and a query's sum to 1.

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoClassifier().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
        >>> model.predict_proba([[0.4]]).round(1)
        array([[1., 0.]])
        """
        return self._answers(X, self._probabilities)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Measure how often the class that is predicted for a row of `X` is right.

        Parameters
        ----------
        {auto_X}
        y : array-like of shape (n_queries,)
            The true labels.
        {sample_weight}

        Returns
        -------
        accuracy : float
            The share of right predictions, from 0 to 1.

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoClassifier().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
        >>> model.score([[2], [7]], ["a", "a"])
        0.5
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return accuracy_of_labels(y, self.predict(X), [self._labels], sample_weight)

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()
        return tags

    @property
    def _labels(self) -> Labels:
        labels = self._state.y
        assert isinstance(labels, Labels)
        return labels

    def _read_y(self, y: Data, preprocessor: Preprocessor) -> Array:
        return of_kept_rows(as_labels, y, preprocessor.n_rows, preprocessor.kept)

    def _encode(self, y: Array) -> Labels:
        return Labels.encode(y, self.class_weight)

    def _probabilities(self, votes: Floats) -> Floats:
        calibration = self._state.calibration
        assert calibration is not None
        with np.errstate(under="ignore"):
            odds = calibration.odds(votes, self._labels.sizes) * self._labels.weights
            return odds / np.einsum("ij->i", odds)[:, None]

    def _decide(self, sums: Floats) -> Array:
        return self.classes_.take(self._probabilities(sums).argmax(axis=1))


@with_parameters
class AutoRegressor(Automatic):
    """Predict a row's number from its neighbours, with nothing to tune.

    It is `AutoClassifier` for a numeric target. A prediction is a weighted sum of the targets of
    some training rows, which `explain` lists. The weights follow the local slope, so a prediction
    may lie a little beyond all of those targets.

    Parameters
    ----------
    {columns}
    {auto_options}

    Attributes
    ----------
    {fitted_auto}

    References
    ----------
    {kriging}

    Examples
    --------
    >>> import numpy as np
    >>> import knn
    >>> X = np.random.default_rng(0).uniform(size=(600, 8))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1]
    >>> knn.AutoRegressor().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.99
    True
    """

    columns: Columns | None = None
    random_state: Seed = None
    n_jobs: int | None = None

    _has_classes = False
    _estimator_type = "regressor"

    def predict(self, X: Data) -> Floats:
        """Predict each query's value as a weighted sum of its neighbours' targets.

        Parameters
        ----------
        {auto_X}

        Returns
        -------
        values : ndarray of shape (n_queries,)
            The predictions, as float64.

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoRegressor().fit([[x] for x in range(30)], range(0, 300, 10))
        >>> model.predict([[12.4]]).round()
        array([124.])
        """
        return self._answers(X, self._decide)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Measure R² of the predictions for `X`.

        Parameters
        ----------
        {auto_X}
        y : array-like of shape (n_queries,)
            The true values.
        {sample_weight}

        Returns
        -------
        r_squared : float
            It is 1 for exact predictions, 0 for ones as good as the mean of `y`, and negative for
            worse.

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoRegressor().fit([[x] for x in range(30)], range(0, 300, 10))
        >>> round(model.score([[2.5], [20.5]], [25, 205]), 2)
        1.0
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        return r_squared(as_targets(y, len(predicted)), predicted, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.regressor_tags = RegressorTags()
        return tags

    def _read_y(self, y: Data, preprocessor: Preprocessor) -> Array:
        return of_kept_rows(as_targets, y, preprocessor.n_rows, preprocessor.kept)

    def _encode(self, y: Array) -> Floats:
        return np.ascontiguousarray(y)

    def _decide(self, sums: Floats) -> Floats:
        return sums[:, 0]


fill_docstrings(globals())
