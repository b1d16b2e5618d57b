"""Exact search and prediction on rows that outgrow one machine, through Dask.

The answers are those of one machine, ties included. NumPy queries give NumPy results, and Dask
queries give lazy Dask results. Dask does all scheduling, transport and recovery.
"""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numpy as np

import knn
from knn._labels import Labels
from knn._predictor import NeighborPredictor
from knn._scaling import SCALINGS
from knn._shards import Found, Queries, at_rows
from knn._targets import as_labels, as_targets
from knn._validation import Array, as_array, check_choice, check_count
from knn._voting import TieBreak, Weights, average, vote, weigh
from knn.indexes import ALGORITHMS

try:
    import dask
    import dask.array as da

    from knn._sharded_index import ShardedIndex, blocks_of, delayed, fit_space, in_row_blocks
except ModuleNotFoundError as error:
    raise ImportError('knn.distributed needs Dask. In a clone: pip install ".[dask]"') from error

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "build_index"]


def build_index(
    X: Any, metric: str = "euclidean", leaf_size: int | None = None, **params: Any
) -> ShardedIndex:
    """Index each block of the Dask array `X` on a worker, and keep it there."""
    return ShardedIndex(*fit_space(X, metric, None, "the index"), None, params, "auto", leaf_size)


def _refuse(what: str) -> NoReturn:
    raise ValueError(f"{what} is not supported by knn.distributed.")


class _Sharded(NeighborPredictor):
    """Replaces a local estimator's index and labels with shards. Scaling and votes are its own."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | str | None = None, return_distance: bool = True
    ) -> Any:
        distances, indices = self._index.neighbors(X, "X", self._count(n_neighbors))
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("kneighbors_graph")

    def explain(self, X: Any) -> NoReturn:
        _refuse("explain")

    def _choose_k(self, ks: Any = None, groups: Any = None) -> NoReturn:
        _refuse("select_k")

    def _count(self, n_neighbors: int | str | None = None) -> int:
        self._check_fitted()
        self._check_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        return self._neighbor_count(n_neighbors, leave_self_out=False)

    def _check_count(self, n_neighbors: Any) -> None:
        if isinstance(n_neighbors, str):
            _refuse(f"n_neighbors={n_neighbors!r}")
        check_count(n_neighbors, "n_neighbors")

    def _split(self, X: Any, y: Any) -> tuple[Any, Any, list[tuple[Any, int]]]:
        """The space, `X` in blocks of rows, and the same blocks of `y`."""
        self._check_count(self.n_neighbors)
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_choice(self.scale, "scale", ("auto", *SCALINGS, None))
        for name, supported in (
            ("columns", self.columns is None),
            ("missing", self.missing in ("auto", "error")),
            ("feature_weights", not isinstance(self.feature_weights, str)),
            ("n_jobs", self.n_jobs in (None, -1)),
            ("scale", self.metric != "haversine" or self.scale not in SCALINGS),
        ):
            if not supported:
                _refuse(f"{name}={getattr(self, name)!r}")
        scale = None if self.scale == "auto" else self.scale
        space, X = fit_space(X, self.metric, scale, type(self).__name__)
        y = in_row_blocks(y if isinstance(y, da.Array) else da.from_array(as_array(y, "y"), -1))
        if y.shape[:1] != X.shape[:1]:
            raise ValueError(f"y has shape {y.shape}, but X has {len(X)} rows.")
        return space, X, blocks_of(y.rechunk({0: tuple(filter(None, X.chunks[0]))}))

    def _shard(self, space: Any, X: Any, targets: list[Any]) -> None:
        params, weights = self._metric_params(space), None
        if self.feature_weights is not None:
            params["w"] = weights = self._column_weights(space, X, None, False)
        index = ShardedIndex(space, X, targets, params, self.algorithm, self.leaf_size)
        self._keep(space, index, None, weights, self.metric)


class KNeighborsClassifier(_Sharded, knn.KNeighborsClassifier):
    """`knn.KNeighborsClassifier` for a numeric Dask array `X`, and one column of labels."""

    def predict(self, X: Any) -> Any:
        return self._answer(X, probabilities=False)

    def predict_proba(self, X: Any) -> Any:
        return self._answer(X, probabilities=True)

    def _fit(self, X: Any, y: Any) -> None:
        ties = TieBreak(self.tie_break, self.random_state)
        space, X, blocks = self._split(X, y)
        tallies = dask.compute(*(delayed(_tally)(block, first) for block, first in blocks))
        listed, counts = map(np.concatenate, zip(*tallies, strict=True))
        labels = Labels.of_tallies(listed, counts, self.class_weight)
        classes = delayed(labels.classes)
        self._shard(space, X, [delayed(np.searchsorted)(classes, block) for block, _ in blocks])
        self._keep_labels([labels], ties)

    def _answer(self, X: Any, probabilities: bool) -> Any:
        k, (labels,) = self._count(), self._outputs
        finish = functools.partial(_elect, labels, self._ties, self.weights, probabilities)
        form = (labels.classes.shape, np.float64) if probabilities else ((), labels.classes.dtype)
        return self._index.answer(X, "X", k, finish, [form])[0]


class KNeighborsRegressor(_Sharded, knn.KNeighborsRegressor):
    """`knn.KNeighborsRegressor` for a numeric Dask array `X`."""

    def predict(self, X: Any) -> Any:
        k, finish = self._count(), functools.partial(_mean, self.weights)
        return self._index.answer(X, "X", k, finish, [(self._target_shape, np.float64)])[0]

    def _fit(self, X: Any, y: Any) -> None:
        space, X, blocks = self._split(X, y)
        self._shard(space, X, [delayed(_checked)(as_targets, *block) for block in blocks])
        self._target_shape = np.shape(y)[1:]


def _checked(convert: Any, block: Array, first: int) -> Array:
    return at_rows("y", first, convert, block, len(block))


def _tally(block: Array, first: int) -> tuple[Array, Array]:
    if block.ndim != 1:
        _refuse("y with several columns of labels")
    labels = Labels.encode(_checked(as_labels, block, first))
    return labels.classes, np.bincount(labels.codes)


def _ballots(weights: Weights, found: Found, queries: Queries) -> tuple[Array, Any, Array, Array]:
    """The neighbours as places among their own targets, their weights, the targets, and k."""
    assert found.targets is not None
    places = np.arange(found.indices.size).reshape(found.indices.shape)
    weighed = at_rows("The result of weights", queries.first, weigh, found.distances, weights)
    return places, weighed, found.targets.reshape(places.size, -1), np.array(places.shape[1:])


def _elect(
    labels: Labels,
    ties: TieBreak,
    weights: Weights,
    probabilities: bool,
    found: Found,
    queries: Queries,
) -> list[Array]:
    places, weighed, codes, ks = _ballots(weights, found, queries)
    shares = np.zeros((len(places), len(labels.classes))) if probabilities else None
    draws = ties.draw(lambda: queries.rows)
    winners = vote(
        places, weighed, labels._replace(codes=codes.ravel()), ties.rule, draws, ks, 1, shares
    )
    return [labels.classes[winners[:, 0]] if shares is None else shares]


def _mean(weights: Weights, found: Found, queries: Queries) -> list[Array]:
    means = average(*_ballots(weights, found, queries), 1)
    return [means.reshape(len(means), *np.asarray(found.targets).shape[2:])]
