"""The map that NCA and LMNN fit: linear in numbers, or in the embedding of a mixed table."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from knn._data import rules
from knn._data.scaling import Moments, Scaling
from knn._data.schema import Schema
from knn._learning.embedding import Embedding
from knn._learning.optimization import Task, learn, n_held_out, sample
from knn._learning.start import Start, sample_size, spread_out
from knn._learning.training_rows import TrainingRows
from knn._metrics.row_maps import Projection
from knn._metrics.whitening import check_divided
from knn._runtime.records import need
from knn._runtime.types import FLOAT32, FLOAT64, Floats, Integers, Label, Record

_COMMON = 10  # rows of a category, among which one label matters little


class LearnedMap(NamedTuple):
    """The rows that it takes are those that `schema` has encoded."""

    schema: Schema
    projection: Projection
    embedding: Embedding | None = None  # It comes first, if the training table was mixed.

    @classmethod
    def linear(
        cls,
        schema: Schema,
        rows: Floats,
        classes: Integers,
        task: Task,
        names: Sequence[Label] = (),
    ) -> Self:
        """`names` are those of the columns, if identifiers are still among them."""
        moments = Moments.measure(rows, task.n_jobs)
        if ranges := rules.tame_ranges(rows, moments.low, moments.high, range(rows.shape[1])):
            moments = moments.within(rows, ranges)
            rows = np.clip(rows, moments.low, moments.high).astype(rows.dtype)
        used, scaling = moments.varies, Scaling.standard(moments)
        for place, label in enumerate(names):
            others = (cells for other, cells in enumerate(rows.T) if other != place)
            if rules.is_saved_index(label) or rules.is_identifier(label, rows[:, place], others):
                used[place] = False
        standard = scaling.apply(rows, FLOAT32, task.n_jobs)
        standard[:, ~used] = 0
        # Rows are held out by their places, so they are put in an order of their own.
        order = np.lexsort((classes, standard.sum(axis=1, dtype=FLOAT64)))
        order = sample(order[np.random.default_rng(task.seed).permutation(len(rows))], classes)
        matrix = learn(standard[order], classes[order], task, "feature(s)")
        with np.errstate(all="ignore"):
            components = matrix * np.where(used, scaling.unit / scaling.spread, 0)
        check_divided(components, "X")
        return cls(schema, Projection.of(scaling.origin / scaling.unit, components.T))

    @classmethod
    def embedded(cls, schema: Schema, rows: Floats, classes: Integers, task: Task) -> Self:
        table = TrainingRows.of(rows, schema.kinds, classes.astype(float), task.seed, task.n_jobs)
        classes, n = classes[table.order], len(table.order)
        # The last rows are held out, and must not place the categories: they would judge a column
        # with many of those by their own labels.
        order = sample(np.arange(n)[::-1], classes)
        placing = classes[: sample_size(n - n_held_out(len(order)))]
        targets = spread_out(placing, np.ones(len(placing)), int(classes.max()) + 1)
        with np.errstate(under="ignore"):
            start = Start.fit(table.knots, table.positions, targets)
            scales = start.scales * math.sqrt(len(start.scales))  # for a mean variance near 1
            points = _training_points(start, order, task.n_jobs) * scales.astype(FLOAT32)
            embedding = start.embedding.scaled(scales)
        matrix = learn(points, classes[order], task, "coordinate(s) once its columns are placed")
        return cls(schema, Projection.of(np.zeros(len(scales)), matrix.T), embedding)

    def apply(self, rows: Floats, allow_missing: bool, n_jobs: int | None) -> Floats:
        if self.embedding is None:
            try:  # The kernel finds NaN as it goes, which spares complete rows a pass.
                return self.projection.apply(rows, "X", n_jobs)
            except ValueError:
                if not allow_missing:
                    raise
        self.schema.check(rows, "X", allow_missing=True)
        return self.projection.apply(self.coordinates(rows, True, n_jobs), "X", n_jobs)

    def coordinates(self, rows: Floats, has_missing: bool, n_jobs: int | None) -> Floats:
        """What the projection takes. Without an embedding, a missing cell counts as the mean."""
        if self.embedding is not None:
            located = self.embedding.knots.locate(rows, n_jobs)
            return self.embedding.points(located, n_jobs).astype(rows.dtype, copy=False)
        if not has_missing:
            return rows
        return np.where(np.isnan(rows), self.projection.origin.astype(rows.dtype), rows)

    def terms(self, queries: Floats, rows: Floats) -> Floats:
        """Each column's part of the squared distance between pairs, in a unit for each pair."""
        if self.embedding is None:
            return self.projection.terms(self.coordinates(queries, True, 1), rows)
        whole = self.embedding._replace(matrix=self.projection.matrix.astype(FLOAT32))
        terms, knots = np.zeros(rows.shape), whole.knots
        terms[:, knots.columns] = whole.terms(knots.locate(queries, 1), knots.locate(rows, 1))
        return terms

    def record(self) -> Record:
        record = {"features": self.schema.record(), "map": self.projection.record()}
        return record | {"embedding": self.embedding and self.embedding.record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        projection, width = Projection.from_record(record["map"], None)
        features, embedding, count = record["features"], None, width
        if record.get("embedding") is not None:  # Format 1 has none.
            count = len(features["used"] or range(features["width"]))
            embedding = Embedding.from_record(record["embedding"], count)
            need(embedding.width == width and embedding.matrix is None, "the embedding")
        return cls(Schema.from_record(features, count, mixed=True), projection, embedding)


def _training_points(start: Start, rows: Integers, n_jobs: int | None) -> Floats:
    """Each row without its own label's part, except in the place of a common category.

    There, leaving it out would set the category's classes a little apart. The rows are each other's
    neighbours, so the map would learn to magnify that.
    """
    additive, knots = start.additive, start.embedding.knots
    is_common = knots.by_slot(knots.nominal) & (additive.counts >= _COMMON)
    additive = additive._replace(leverages=np.where(is_common, 0, additive.leverages))
    return start._replace(additive=additive).unseen(rows, n_jobs)
