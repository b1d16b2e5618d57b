"""Exact search and prediction on rows that outgrow one machine, through Dask.

The answers are those of one machine, ties included. NumPy queries give NumPy results, and Dask
queries give lazy Dask results. Dask does all scheduling, transport and recovery.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np

try:
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError('knn.distributed needs Dask. In a clone: pip install ".[dask]"') from error

from knn import classifier, regressor
from knn._data.labels import Labels
from knn._data.preprocessor import Preprocessor
from knn._data.targets import as_labels, as_targets
from knn._estimators.fitted import Fitted
from knn._estimators.predictor import Known, NeighborPredictor
from knn._metrics.table import given, named
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.errors import Renumbered
from knn._runtime.records import pickled
from knn._runtime.types import Array, Data, Record
from knn._voting.outcomes import Classes, Values
from knn._voting.votes import TieBreak
from knn.distributed import voting
from knn.distributed.blocks import Lazy, changed_source, compute, delayed, is_lazy, read_together
from knn.distributed.sharded_index import Form, ShardedIndex, split
from knn.distributed.shards import Shard as Shard

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "build_index"]

_CHOOSE_K = "Give n_neighbors as a number, and compare numbers by score on held-out rows."


def build_index(
    X: Lazy, metric: str = "euclidean", leaf_size: int | None = None, **params: Data | None
) -> ShardedIndex:
    """Index each block of a Dask array on a worker, and keep it there.

    The indexes are built before this function returns. Without a cluster, Dask's local scheduler
    builds them in this process.

    Parameters
    ----------
    X : Dask array of shape (n_rows, n_features)
        The rows to search, which must be finite numbers. Blocks may be uneven, empty, split by
        columns or of unknown size.
    metric : str, default="euclidean"
        The distance between two rows, which is one of these:

        {local_metrics}
    {leaf_size}
    **params
        The metric's parameters. `p` is the power of "minkowski", which is above 0, may be
        infinite, and is 2 if omitted. `w` has a weight for each column, for the Minkowski family
        and "hamming".

    Returns
    -------
    index : ShardedIndex
        An index whose `query` gives the answers of one machine, ties included.

    Examples
    --------
    >>> import dask.array as da
    >>> import knn
    >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
    >>> knn.distributed.build_index(X).query([[49.75]], k=2)
    (array([[0.25, 0.75]]), array([[50, 49]]))
    """
    preprocessor, X, _ = split(X, None, given(metric) or named(metric), None, "the index")
    return ShardedIndex(preprocessor, X, [], params, ("auto", leaf_size))


def _refuse(what: str, advice: str) -> NoReturn:
    raise ValueError(f"{what} is not supported by knn.distributed. {advice}")


class _Sharded(NeighborPredictor[Known]):
    """A local estimator whose searcher is sharded. Its outcome has no rows: the shards hold y."""

    def kneighbors(
        self, X: Lazy = None, n_neighbors: int | str | None = None, return_distance: bool = True
    ) -> Lazy:
        """Find the nearest training rows of each query, among all the blocks.

        Parameters
        ----------
        X : Dask array or array-like of shape (n_queries, n_features), default=None
            The queries, which must be given: None is refused. A Dask array gives lazy Dask
            results, and anything else NumPy results.
        n_neighbors : int or None, default=None
            The number of neighbours to find for each query. None uses the model's own number.
        {return_distance}

        Returns
        -------
        distances : ndarray or Dask array of shape (n_queries, n_neighbors)
            The distances in rising order, in scaled units if the model scales. It is returned
            only if `return_distance` is true.
        indices : ndarray or Dask array of shape (n_queries, n_neighbors)
            The neighbours' positions in the whole training array. Of equally distant rows, the
            earlier comes first.

        Examples
        --------
        >>> import dask.array as da
        >>> import knn
        >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
        >>> knn.distributed.KNeighborsRegressor(2).fit(X, X[:, 0]).kneighbors([[49.75]])
        (array([[0.25, 0.75]]), array([[50, 49]]))
        """
        distances, indices = self._shards.neighbors(X, "X", self._k(n_neighbors, False))
        return (distances, indices) if return_distance else indices

    def score(self, X: Lazy, y: Lazy, sample_weight: Lazy = None) -> float:
        """Measure the accuracy of a classifier's predictions for `X`, or R² of a regressor's.

        The Dask arrays among the arguments are read once, together, and the workers hold them
        until the score is known. The predictions and `y` gather on the client.

        Parameters
        ----------
        X : Dask array or array-like of shape (n_queries, n_features)
            The queries.
        y : Dask array or array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true labels or values.
        {sample_weight}

        Returns
        -------
        score : float
            What the local estimator's `score` gives. It is 1 for exact predictions.

        Examples
        --------
        >>> import dask.array as da
        >>> import knn
        >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
        >>> knn.distributed.KNeighborsRegressor(1).fit(X, X[:, 0]).score(X, X[:, 0])
        1.0
        """
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        lazy = {name: value for name, value in given.items() if is_lazy(value, name) and value.ndim}
        return float(super().score(**given | read_together(**lazy)))  # type: ignore[misc]

    def kneighbors_graph(self, *_: object, **__: object) -> NoReturn:
        """Raise `ValueError`, because this is not supported here. Use `kneighbors`."""
        _refuse("kneighbors_graph", "Use kneighbors.")

    def explain(self, X: Data) -> NoReturn:
        """Raise `ValueError`, because this is not supported here. Use `kneighbors`."""
        _refuse("explain", "Use kneighbors.")

    def _score_ks(self, *_: object, **__: object) -> NoReturn:
        _refuse("select_k", _CHOOSE_K)

    @property
    def _shards(self) -> ShardedIndex:
        return cast(ShardedIndex, self._state.searcher)

    def _checked_count(self, n_neighbors: int | str) -> int | str:
        if isinstance(n_neighbors, str):
            _refuse(f"n_neighbors={n_neighbors!r}", _CHOOSE_K)
        return super()._checked_count(n_neighbors)

    def _answer(self, X: Lazy, decide: voting.Decide, form: Form) -> Lazy:
        tasks = voting.tasks_for(self._state.outcome.ties, self.weights, decide)
        return self._shards.answer(X, "X", self._k(None, False), tasks, [form])[0]

    def _split(
        self, X: Lazy, y: Lazy, convert: Callable[[Data, int], Array]
    ) -> tuple[Preprocessor, Lazy, list[tuple[Lazy, int]]]:
        """The preprocessor, `X` in blocks of rows, and the same blocks of `y`."""
        for name, supported, advice in (
            ("columns", self.columns is None, "Pass only the numeric columns to use."),
            ("missing", self.missing in ("auto", "error"), "Fill the missing cells in."),
            ("feature_weights", not isinstance(self.feature_weights, str), "Pass the weights."),
            ("n_jobs", self.n_jobs in (None, -1), "Leave it out, and set the workers' threads."),
        ):
            if not supported:
                _refuse(f"{name}={getattr(self, name)!r}", advice)
        return split(X, (y, convert), self._checked_metric(), self.scale, type(self).__name__)

    def _shard(
        self, preprocessor: Preprocessor, X: Lazy, targets: list[Lazy], outcome: Known
    ) -> Fitted[Known]:
        params, weights = self._metric_params(self._checked_metric(), preprocessor, X, None)
        how = self.algorithm, self.leaf_size
        index: Any = ShardedIndex(preprocessor, X, targets, params, how)
        return Fitted(preprocessor, index, self.metric, weights, None, outcome)

    def _from_record(self, record: Record) -> Fitted[Any]:
        index: Any = object.__new__(ShardedIndex)
        index.__setstate__(pickled(None, record["index"]))
        outcome = self._outcome_type and self._outcome_type.from_record(record, 0)
        metric, weights = record["metric"], record["feature_weights"]
        return Fitted(index.preprocessor, index, metric, weights, None, outcome)


class KNeighborsClassifier(_Sharded[Classes], classifier.KNeighborsClassifier):
    """Predict a class by the vote of the nearest rows of a Dask array.

    It is fitted on a numeric Dask array and one column of labels, which stay on the workers. Its
    answers are those of `knn.KNeighborsClassifier` on the same rows, ties included.

    Parameters
    ----------
    {sharded_options}
    {vote_options}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    {fitted_predictor}

    References
    ----------
    {cover_hart}

    Examples
    --------
    >>> import dask.array as da
    >>> import knn
    >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
    >>> model = knn.distributed.KNeighborsClassifier(3).fit(X, X[:, 0] >= 50)
    >>> model.score(X, X[:, 0] >= 50)
    1.0
    """

    def predict(self, X: Lazy) -> Lazy:
        """Predict each query's class by the vote of its neighbours.

        Parameters
        ----------
        {sharded_X}

        Returns
        -------
        labels : ndarray or Dask array of shape (n_queries,)
            The winning labels, in the type of the training labels.

        Examples
        --------
        >>> import dask.array as da
        >>> import knn
        >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
        >>> model = knn.distributed.KNeighborsClassifier(3).fit(X, X[:, 0] >= 50)
        >>> model.predict(X[48:52]).compute().tolist()
        [False, False, True, True]
        """
        return self._elect(X, False, ((), self.classes_.dtype))

    def predict_proba(self, X: Lazy) -> Lazy:
        """Give each class's share of the vote of each query's neighbours.

        Parameters
        ----------
        {sharded_X}

        Returns
        -------
        probabilities : ndarray or Dask array of shape (n_queries, n_classes)
            The shares, as float64, in the order of `classes_`. The largest is always that of the
            class which `predict` gives.

        Examples
        --------
        >>> import dask.array as da
        >>> import knn
        >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
        >>> model = knn.distributed.KNeighborsClassifier(4).fit(X, X[:, 0] >= 50)
        >>> model.predict_proba([[50.5]])
        array([[0.25, 0.75]])
        """
        return self._elect(X, True, (self.classes_.shape, np.float64))

    def _fit(self, X: Lazy, y: Lazy) -> Fitted[Classes]:
        ties = TieBreak.of(self.tie_break, self.random_state)
        preprocessor, X, blocks = self._split(X, y, as_labels)
        tallies = compute(*(delayed(_tally)(*block) for block in blocks))
        listed, counts = map(np.concatenate, zip(*tallies, strict=True))
        labels = Labels.of_tallies(listed, counts, self.class_weight)
        classes = delayed(labels.classes)
        codes = [delayed(_codes)(classes, block) for block, _ in blocks]
        return self._shard(preprocessor, X, codes, Classes([labels], ties))

    def _elect(self, X: Lazy, probabilities: bool, form: Form) -> Lazy:
        (labels,) = (outcome := self._state.outcome).outputs
        if not labels.sizes.any():  # A pickle of 0.1.0 has them only in its shards.
            count = functools.partial(_class_sizes, len(labels.classes))
            sizes = np.sum(self._shards.ask_shards(count), axis=0)
            outcome = outcome._replace(outputs=[labels._replace(sizes=sizes)])
        return self._answer(X, functools.partial(voting.elect, outcome, probabilities), form)


class KNeighborsRegressor(_Sharded[Values], regressor.KNeighborsRegressor):
    """Predict the weighted mean of the targets of the nearest rows of a Dask array.

    It is fitted on a numeric Dask array and its targets, which stay on the workers. Its answers
    are those of `knn.KNeighborsRegressor` on the same rows, ties included.

    Parameters
    ----------
    {sharded_options}
    {regressor_tie_break}

    Attributes
    ----------
    {fitted_predictor}

    Examples
    --------
    >>> import dask.array as da
    >>> import knn
    >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
    >>> knn.distributed.KNeighborsRegressor(2).fit(X, 2 * X[:, 0]).predict([[49.5]])
    array([99.])
    """

    def predict(self, X: Lazy) -> Lazy:
        """Predict each query's value as the weighted mean of its neighbours' targets.

        Parameters
        ----------
        {sharded_X}

        Returns
        -------
        values : ndarray or Dask array of shape (n_queries,) or (n_queries, n_outputs)
            The means, as float64. They are 2-D if the training `y` was.

        Examples
        --------
        >>> import dask.array as da
        >>> import knn
        >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
        >>> model = knn.distributed.KNeighborsRegressor(3).fit(X, 2 * X[:, 0])
        >>> model.predict(X[10:12]).compute()
        array([20., 22.])
        """
        form = self._state.outcome.targets.shape[1:], np.float64
        return self._answer(X, functools.partial(voting.mean, self._state.outcome), form)

    def _fit(self, X: Lazy, y: Lazy) -> Fitted[Values]:
        preprocessor, X, blocks = self._split(X, y, as_targets)
        targets = [delayed(_checked)(as_targets, *block) for block in blocks]
        outcome = Values.of(np.empty((0, *np.shape(y)[1:])), self.tie_break)
        return self._shard(preprocessor, X, targets, outcome)


def _checked(convert: Callable[[Array, int], Array], block: Array, first: int) -> Array:
    with Renumbered(first):
        return convert(block, len(block))


def _tally(block: Array, first: int) -> tuple[Array, Array]:
    if block.ndim != 1:
        _refuse("y with columns of labels", "Fit a model to each column, such as y[:, 0].")
    labels = Labels.encode(_checked(as_labels, block, first))
    return labels.classes, np.bincount(labels.codes)


def _codes(classes: Array, block: Array) -> Array:
    codes = np.minimum(np.searchsorted(classes, block), len(classes) - 1)
    if (classes[codes] != block).any():
        raise changed_source("a label that the fit did not see")
    return codes


def _class_sizes(n_classes: int, shard: Shard) -> Array:
    return np.bincount(shard.columns, minlength=n_classes)


fill_docstrings(globals())
