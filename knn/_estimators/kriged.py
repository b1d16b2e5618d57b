"""The one immutable object that the fit of an automatic estimator leaves."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from knn._data.labels import Labels
from knn._data.preprocessor import Preprocessor
from knn._data.rules import tame_ranges
from knn._data.scaling import unit_for
from knn._data.schema import Schema
from knn._learning.calibration import Calibration
from knn._learning.embedding import Embedding
from knn._learning.kriging_metric import STAGES, index_of, learn
from knn._learning.start import Start, sample_size, spread_out
from knn._learning.training_rows import TrainingRows
from knn._metrics.table import named
from knn._runtime.checks import check_count
from knn._runtime.limits import available_memory, check_memory
from knn._runtime.progress import Progress
from knn._runtime.records import array, finite, need, positions
from knn._runtime.types import FLOAT32, FLOAT64, Array, Data, Floats, Integers, Record
from knn._search.compiled import Scan
from knn._voting import poll
from knn._voting.crowds import Crowds
from knn._voting.kriging import Neighborhoods, Targets, weighted_sums

METRIC = named("euclidean")
_MOST_K = 1024  # that a file may ask for
_CLASS_BYTES = 32_000  # that a fit holds for each class: the votes of the rows that judge k
_PAIRS = 1000  # of rows, which show how much each column counts


class Weighed(NamedTuple):
    """By query."""

    distances: Floats
    neighbors: Integers
    weights: Floats  # up to a factor
    unlisted: Integers  # how many more rows equal the neighbours, and have a weight of 1 each
    sums: Floats


class Kriged(NamedTuple):
    """Arrays by row are in the order that `TrainingRows` gave, and hold a record's copies once."""

    preprocessor: Preprocessor
    embedding: Embedding
    positions: Floats
    places: Integers  # of each kept training row
    y: Labels | Floats
    calibration: Calibration | None
    signal: float
    k: int
    # No record holds the rest.
    points: Floats
    searcher: Scan
    originals: Integers  # each row's number as the caller counts
    targets: Targets
    crowds: Crowds | None
    row_labels: object = None

    @classmethod
    def fit(
        cls,
        preprocessor: Preprocessor,
        rows: Floats,
        y: Labels | Floats,
        seed: int,
        n_jobs: int | None,
    ) -> Self:
        if isinstance(y, Labels) and _CLASS_BYTES * len(y.classes) > available_memory():
            raise MemoryError(
                f"y has {len(y.classes):,} classes, which are too many to learn in this process's "
                "memory. If it holds amounts, use AutoRegressor; otherwise KNeighborsClassifier."
            )
        kinds = preprocessor.schema.kinds
        with Progress(STAGES, "Learning") as progress, np.errstate(under="ignore"):
            numbers = y.codes.astype(float) if isinstance(y, Labels) else y
            knots, located, order, places = TrainingRows.of(rows, kinds, numbers, seed, n_jobs)
            y = y._replace(codes=y.codes[order]) if isinstance(y, Labels) else y[order]
            targets = _targets(y if isinstance(y, Labels) else _standard(y))
            sample = targets.at(slice(sample_size(len(order))))
            start = Start.fit(knots, located, spread_out(*sample))
            embedding, signal, k, points, searcher, tried, votes = learn(
                start, targets, progress, n_jobs
            )
            calibration = None
            if isinstance(y, Labels):
                calibration = Calibration.fit(votes, y.codes[tried], y.sizes)
        derived = points, searcher, preprocessor.original(order), *_voters(y, points, k)
        return cls(preprocessor, embedding, located, places, y, calibration, signal, k, *derived)

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema

    @property
    def has_copies(self) -> bool:
        return len(self.places) > len(self.positions)

    def locate(self, X: Data, n_jobs: int | None) -> Floats:
        """Unlike in a plain search, a row with no known cell has a place."""
        rows = self.schema.read(X, None, "X", allow_missing=True)
        self.schema.check(rows, "X", allow_missing=True)
        return self.embedding.knots.locate(rows, n_jobs)

    def weigh(self, located: Floats, n_jobs: int | None) -> Weighed:
        queries = self.embedding.points(located, n_jobs)
        distances, neighbors = self.searcher.nearest(queries, self.k, n_jobs, "X")
        weights = Neighborhoods(self.points, queries, neighbors).weights(self.signal, n_jobs)
        if self.has_copies:  # Records recur in this table, so an equal row is the same record.
            matched = distances[:, 0] == 0
            is_equal = distances[matched] == 0
            weights[matched] = is_equal / is_equal.sum(axis=1, keepdims=True)
        sums = weighted_sums(weights, neighbors, self.targets, n_jobs)
        unlisted = np.zeros(len(sums), np.int64)
        if self.crowds is not None:
            filled, crowds = self.crowds.filling(neighbors)
            sums[filled], weights[filled] = self.crowds.means[crowds], 1
            unlisted[filled] = self.crowds.sizes[crowds] - self.k
        return Weighed(distances, neighbors, weights, unlisted, sums)

    def answers(
        self, located: Floats, finish: Callable[[Floats], Array], n_jobs: int | None
    ) -> Array:
        """What `finish` makes of each query's weighted mean target, or its vote for each class."""
        n, form = len(located), finish(np.empty((0, self.targets.width)))
        check_memory(n * form.itemsize * math.prod(form.shape[1:]), "The predictions")
        answers = np.empty((n, *form.shape[1:]), form.dtype)
        size = max(poll.CHUNK_CELLS // max(self.k, self.targets.width), 1)
        with Progress(n, "Searching") as progress:
            for start in range(0, n, size):
                sums = self.weigh(located[start : start + size], n_jobs).sums
                answers[start : start + size] = finish(sums)
                progress.reach(min(start + size, n))
        return answers

    def terms(self, first: Floats, second: Floats) -> Floats:
        """By column of the input: its part of the squared distance between pairs of positions."""
        terms = np.zeros((len(first), self.schema.width))
        terms[:, self.used] = self.embedding.terms(first, second)
        return terms

    @property
    def used(self) -> Integers:
        """The positions of the input columns that the embedding reads."""
        return np.array(self.schema.positions)[self.embedding.knots.columns]

    def column_weights(self) -> Floats:
        """Each column's share of the squared distance between rows picked at random."""
        some = self.positions[:_PAIRS]
        totals = np.maximum(self.terms(some, np.roll(some, 1, axis=0)).sum(axis=0), 0)
        return totals / (totals.sum() or 1)

    def record(self) -> Record:
        record: Record = {"space": self.preprocessor.record(), "embedding": self.embedding.record()}
        record |= {"positions": self.positions}
        record |= {"places": self.places, "signal": self.signal, "k": self.k}
        if not isinstance(self.y, Labels):
            return record | {"targets": self.y}
        assert self.calibration is not None
        power, floor = map(float, self.calibration)
        return record | {"labels": self.y.record(), "power": power, "floor": floor}

    @classmethod
    def from_record(cls, record: Record, has_classes: bool) -> Self:
        space, places = record["space"], array(record["places"], np.int64, (None,), "the places")
        width = len(space["features"]["used"] or range(space["features"]["width"]))
        need(space["scaling"] is None and space["bounds"] is None, "the scaling")
        need(space["metric"] == METRIC.name, "the metric")
        preprocessor = Preprocessor.from_record(space, METRIC, (len(places), width), FLOAT64)
        embedding = Embedding.from_record(record["embedding"], width)
        sizes = embedding.knots.sizes
        located = array(record["positions"], FLOAT32, (None, len(sizes)), "the rows")
        need((located >= 0).all() and (located.max(axis=0) <= sizes - 1).all(), "the rows")
        positions(places, np.int64, len(places), n := len(located), "the places")
        distinct, order = np.unique(places, return_index=True)
        signal, k = record["signal"], check_count(record["k"], "k")
        need(len(distinct) == n, "the places")
        need(k <= min(n, _MOST_K) and isinstance(signal, float) and 0 < signal < 1e9, "a weight")
        y: Labels | Floats
        if has_classes:
            y = Labels.from_record(record["labels"], n)
            calibration = Calibration(record["power"], record["floor"])
            need(all(isinstance(v, float) and 0 < v < 100 for v in calibration), "the calibration")
            need(y.sizes.min() > 0 and y.sizes.max() <= len(places), "a class size")
        else:
            y, calibration = finite(record["targets"], FLOAT64, (n,), "the targets"), None
        points = embedding.points(located, None)
        derived = (
            points,
            index_of(points, None),
            preprocessor.original(order),
            *_voters(y, points, k),
        )
        return cls(preprocessor, embedding, located, places, y, calibration, signal, k, *derived)


def _voters(y: Labels | Floats, points: Floats, k: int) -> tuple[Targets, Crowds | None]:
    return (targets := _targets(y)), Crowds.find(points, targets, k)


def _targets(y: Labels | Floats) -> Targets:
    if isinstance(y, Labels):
        return Targets(y.codes, np.ones(len(y.codes)), len(y.classes))
    return Targets(np.zeros(len(y), np.int64), y, 1)


def _standard(y: Floats) -> Floats:
    """For learning only. One wild target must not steer the metric."""
    column = y[:, None]
    for extremes in tame_ranges(column, column.min(axis=0), column.max(axis=0), [0]).values():
        y = y.clip(*extremes)
    y = y * (unit := unit_for(np.abs(y).max())) - y[0] * unit
    return (y - y.mean()) / (y.std() or 1)
