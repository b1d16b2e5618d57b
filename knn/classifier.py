"""Classification by the votes of the nearest training rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from knn._labels import Labels
from knn._predictor import Decide, NeighborPredictor, Places
from knn._protocol import sklearn_exception
from knn._scores import accuracy
from knn._targets import as_labels, of_kept_rows
from knn._validation import Array, Floats, Integers
from knn._voting import TieBreak, Weights, vote

__all__ = ["KNeighborsClassifier"]


class KNeighborsClassifier(NeighborPredictor):
    """Predict the class that most of a row's nearest training rows have.

    Parameters
    ----------
    n_neighbors : int, "all" or "auto"
        How many neighbours vote. "auto" chooses as `select_k` does, into `n_neighbors_`.
    weights : "uniform", "distance" or callable
        With "distance" a vote counts 1/d, and neighbours at distance 0 share the whole vote.
        A callable takes a 2-D array of distances and returns weights of the same shape.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, feature_weights, columns, missing
        As in `NearestNeighbors`.
    scale : "auto", "standard", "minmax" or None
        How columns are scaled. "auto" standardises a data frame and leaves an array as it is.
    class_weight : None, "balanced" or dict
        A positive factor on each class's votes. "balanced" divides them by the class's size.
    tie_break : "nearest", "first" or "random"
        An even vote goes to the tied class with the nearest neighbour, to the smallest label
        (scikit-learn's rule), or to one drawn by `random_state` and the query's values.
    random_state : int, Generator, RandomState or None
        Seeds `tie_break="random"`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted. A list of such arrays if `y` has several columns.
    scale_ : "standard", "minmax" or None
        The scaling in use.
    columns_ : dict
        Each column's kind.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.8], [4.2]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[0.8]]).round(2)
    array([[0.33, 0.67]])
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        feature_weights: Any = None,
        columns: Mapping[Any, Any] | None = None,
        missing: str = "auto",
        class_weight: str | Mapping[Any, float] | None = None,
        tie_break: str = "nearest",
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.feature_weights = feature_weights
        self.columns = columns
        self.missing = missing
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.random_state = random_state

    def _fit(self, X: Any, y: Any) -> None:
        ties = TieBreak(self.tie_break, self.random_state)
        space, rows = self._fit_space(X)
        y = of_kept_rows(as_labels, y, space.n_rows, space.kept)
        if y.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
                sklearn_exception("DataConversionWarning", UserWarning),
                stacklevel=3,
            )
        outputs = [Labels.encode(column, self.class_weight) for column in y.reshape(len(y), -1).T]
        self._fit_index(space, rows, y)
        self._keep_labels(outputs, ties)

    def _keep_labels(self, outputs: list[Labels], ties: TieBreak) -> None:
        self._outputs, self._ties = outputs, ties
        self.classes_ = _one_or_all([labels.classes for labels in outputs])

    def predict(self, X: Any) -> Array:
        """Each row's class. With `X=None`, each training row's, from its other neighbours."""
        winners = self._vote(X, probabilities=False)
        if len(winners) == 1:
            return self.classes_[winners[0][:, 0]]
        return np.column_stack(list(map(np.take, self.classes_, winners)))

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`. Its argmax is `predict`.

        If `y` had several columns, a list with an array for each.
        """
        return _one_or_all(self._vote(X, probabilities=True))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict(X)`. With `X=None`, the leave-one-out accuracy."""
        predicted = np.asarray(self.predict(X))
        truth = as_labels(y, len(predicted))
        if truth.size == predicted.size > 0:
            columns = truth.reshape(len(truth), -1).T
            truth = np.column_stack(list(map(Labels.respelled, self._outputs, columns)))
        return accuracy(truth, predicted, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags

    def _vote(self, X: Any, probabilities: bool) -> list[Array]:
        """For each column of y, the winners' codes or every class's probability."""
        index, queries = self._queries(X)
        width = sum(len(labels.classes) if probabilities else 1 for labels in self._outputs)
        return self._predict(index, queries, self._voter(queries, probabilities), width)

    def _voter(self, queries: Floats | None, probabilities: bool) -> Decide:
        draws = self._ties.draw(lambda: self._index.data if queries is None else queries)

        def decide(
            indices: Integers, weights: Floats | None, places: Places, ks: Integers
        ) -> list[Array]:
            lots = None if draws is None else draws[places]
            results: list[Array] = []
            for labels in self._outputs:
                shares = np.zeros((len(indices), len(labels.classes))) if probabilities else None
                winners = vote(
                    indices, weights, labels, self._ties.rule, lots, ks, self.n_jobs, shares
                )
                results.append(winners if shares is None else shares)
            return results

        return decide

    def _labels_at(self, indices: Integers) -> tuple[Array, Any]:
        labels = [classes[codes[indices]] for classes, codes, _ in self._outputs]
        if len(labels) > 1:
            return np.stack(labels, axis=-1), 1
        return labels[0], self._outputs[0].weights[self._outputs[0].codes[indices]]

    def _leave_out_scoring(self) -> tuple[Decide, Callable[[Floats], Floats]]:
        voter = self._voter(None, probabilities=False)

        def hits(
            indices: Integers, weights: Floats | None, places: Places, ks: Integers
        ) -> list[Array]:
            outputs = zip(voter(indices, weights, places, ks), self._outputs, strict=True)
            return [np.all([won == labels.codes[places, None] for won, labels in outputs], axis=0)]

        return hits, lambda accuracies: accuracies


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays
