"""From a row's positions among the knots to a point, such that near points have like targets.

A number gets one coordinate, and another for being missing if it ever was. A category gets up to
three, at its shrunken mean target. The last coordinates are the additive model's score, which lets
rows be near that differ in many columns, if their differences cancel.
"""

import functools
from typing import NamedTuple, Self

import numpy as np

from knn._learning import curve_loops
from knn._learning.additive import Additive
from knn._learning.knots import Knots
from knn._learning.products import times
from knn._runtime.records import finite, need, positions
from knn._runtime.threads import run
from knn._runtime.types import FLOAT32, Array, Floats, Integers, Record

_MOST_COORDINATES = 3  # of a category, and of the score
_MOST_TARGETS = 16  # More classes are mixed down to so many numbers.
_MOST_ROWS = 200_000
# These were set on the tables of benchmarks/accuracy.py that are not set aside.
_SOFT_LIMIT = 4  # standard deviations
_BY_EFFECT = 0.35  # of a number's coordinate follows its effect's rises and falls, at most
_DOUBT = 30  # rows' worth of variance
_LEAST_WEIGHT = 0.05  # of a column's square, against the mean: it may matter beside another
_MOST_LEVERAGE = 0.5
_TINY = 1e-12


class Embedding(NamedTuple):
    """`places` and `scores` are float32 tables by slot, read between the knots along a line."""

    knots: Knots
    widths: Integers  # how many of the coordinates in `places` each column has
    places: Floats
    scores: Floats  # These add up over the columns.
    matrix: Floats | None = None  # then mixes the coordinates

    @property
    def width(self) -> int:
        return int(self.widths.sum()) + self.scores.shape[1]

    def points(self, positions: Floats, n_jobs: int | None) -> Floats:
        points = np.empty((len(positions), self.width), np.float32)
        given = positions, self.knots.starts, self.widths, self.places, self.scores, points
        run(functools.partial(curve_loops.interpolate, *given), len(points), 4 * self.width, n_jobs)
        return points if self.matrix is None else times(points, self.matrix, n_jobs)

    def scaled(self, scales: Floats) -> Self:
        """With each coordinate multiplied."""
        own, factors = int(self.widths.sum()), np.zeros((len(self.widths), self.places.shape[1]))
        factors[self._in_use()] = scales[:own]
        places, scores = self.places * self.knots.by_slot(factors), self.scores * scales[own:]
        return self._replace(places=places.astype(np.float32), scores=scores.astype(np.float32))

    def terms(self, first: Floats, second: Floats) -> Floats:
        """Each column's part of the squared distance between pairs of positions.

        It is negative where the column makes up for the differences in others.
        """
        places, scores = (self._at(t, first) - self._at(t, second) for t in self[2:4])
        pulls = np.hstack([places[:, (in_use := self._in_use())], scores.sum(axis=1)])
        if self.matrix is not None:
            pulls = times(times(pulls, self.matrix, 1), self.matrix.T, 1)
        own, score = np.split(pulls, [in_use.sum()], axis=1)
        places[:, in_use] *= own
        return places.sum(axis=2, dtype=float) + np.einsum("pcj,pj->pc", scores, score)

    def record(self) -> Record:
        tables = {"widths": self.widths, "places": self.places, "scores": self.scores}
        return {"knots": self.knots.record(), "matrix": self.matrix} | tables

    @classmethod
    def from_record(cls, record: Record, width: int) -> Self:
        knots = Knots.from_record(record["knots"], width)
        shape = len(knots.values), None
        places, scores = (finite(record[key], FLOAT32, shape, key) for key in ("places", "scores"))
        widths = positions(
            record["widths"], np.int64, len(knots.columns), places.shape[1] + 1, "a width"
        )
        read = cls(knots, widths, places, scores)
        if (matrix := record["matrix"]) is not None:
            matrix = finite(matrix, FLOAT32, (read.width, read.width), "the matrix")
        need(all(abs(t).max() < 1e9 for t in (places, scores, matrix) if t is not None), "a place")
        return read._replace(matrix=matrix)

    def _in_use(self) -> Array:
        return np.arange(self.places.shape[1]) < self.widths[:, None]

    def _at(self, table: Floats, positions: Floats) -> Floats:
        below, above = (
            self.knots.starts[:-1] + r(positions).astype(int) for r in (np.floor, np.ceil)
        )
        return table[below] + (positions % 1)[..., None] * (table[above] - table[below])


class Start(NamedTuple):
    """Where the learning of a metric starts. Each column's coordinates have a variance near 1."""

    embedding: Embedding
    scales: Floats  # by coordinate
    positions: Floats
    targets: Floats  # of the first rows, as the additive model saw them
    additive: Additive
    # From targets to coordinates: each column's own, if it is nominal, and last the score's.
    axes: Floats

    @classmethod
    def fit(cls, knots: Knots, positions: Floats, targets: Floats) -> Self:
        """`targets` are as `spread_out` gives them, for the first rows."""
        additive = Additive.fit(knots, positions[: len(targets)], targets)
        shares = additive.counts / len(targets)
        strengths = knots.sums(shares * np.square(additive.effects).sum(axis=1))
        rank = min(targets.shape[1], _MOST_COORDINATES)
        places = np.zeros((len(shares), max(rank, 2)), np.float32)
        axes = np.zeros((len(knots.columns) + 1, targets.shape[1], rank))
        widths = np.where(knots.nominal, np.minimum(rank, knots.sums(shares > 0) - 1), 1)

        by_effect = _BY_EFFECT * strengths / (strengths + _DOUBT / len(targets))
        places[:, 0] = _number_line(knots, additive.effects, shares, by_effect)
        places[knots.missing_slots, 1] = 1
        widths += ~knots.nominal & (shares[knots.missing_slots] > 0)
        for i in np.flatnonzero(knots.nominal):
            part = slice(*knots.starts[i : i + 2])
            means = additive.marginals[part]
            axes[i] = _unit_axes(means, shares[part], rank)
            places[part, :rank] = means @ axes[i]

        unturned = Embedding(knots, 0 * widths, places, additive.effects.astype(np.float32))
        scores = unturned.points(positions[:2000], 1)
        axes[-1] = _unit_axes(scores, np.full(len(scores), 1 / len(scores)), rank)
        embedding = Embedding(knots, widths, places, (additive.effects @ axes[-1]).astype("f4"))
        alone = knots.sums(shares * np.square(additive.marginals).sum(axis=1))
        alone = np.maximum(alone - additive.freedoms / len(targets), 0)
        squares = alone / (alone.sum() + _TINY) + strengths / (strengths.sum() + _TINY) + _TINY
        squares += _LEAST_WEIGHT * squares.mean()
        squares = np.append(np.repeat(squares / squares.sum(), widths), np.ones(rank))
        return cls(embedding, np.sqrt(squares / 2), positions, targets, additive, axes)

    def unseen(self, rows: Integers, n_jobs: int | None) -> Floats:
        """The points that these rows would get if their own targets had not shaped the tables.

        Without this, a rare category or an overfitted score would look like a fine predictor.
        """
        embedding, additive, knots = self.embedding, self.additive, self.embedding.knots
        points = embedding.points(self.positions[rows], n_jobs)
        seen = np.flatnonzero(rows < len(self.targets))
        slots = knots.starts[:-1] + (self.positions[rows[seen]] + 0.5).astype(int)
        leverages = np.maximum(additive.leverages - 1 / len(self.targets), 0)[slots]

        def correct(first: int, width: int, leverage: Floats, axes: Floats) -> None:
            leverage, part = np.minimum(leverage, _MOST_LEVERAGE), slice(first, first + width)
            misses = np.einsum("ij,jk", self.targets[rows[seen]], axes) - points[seen, part]
            points[seen, part] -= (leverage / (1 - leverage))[:, None] * misses

        firsts = np.cumsum(embedding.widths) - embedding.widths
        for i in np.flatnonzero(knots.nominal):
            width = embedding.widths[i]
            correct(firsts[i], width, leverages[:, i], self.axes[i, :, :width])
        rank, leverage = embedding.scores.shape[1], np.einsum("ij,j", leverages, additive.kept)
        correct(embedding.width - rank, rank, leverage, self.axes[-1])
        return points


def sample_size(n_rows: int) -> int:
    """How many of the first rows the knots and the additive model need."""
    return min(n_rows, _MOST_ROWS)


def spread_out(codes: Integers, values: Floats, width: int) -> Floats:
    """Targets that are 0 but for one value, as a few centred columns of total variance 1."""
    if width <= 2:
        basis = np.array([[1.0], [0.0]])
    elif width <= _MOST_TARGETS:
        basis = np.eye(width)
    else:
        basis = np.random.default_rng(0).standard_normal((width, _MOST_TARGETS))
    targets = basis.astype(np.float32)[codes] * values.astype(np.float32)[:, None]
    targets -= targets.mean(axis=0, dtype=float)
    targets /= np.sqrt(np.einsum("ij,ij->", targets, targets, dtype=float) / len(codes)) + _TINY
    return targets


def _unit_axes(values: Floats, shares: Floats, rank: int) -> Floats:
    """The directions of most spread, divided by the spread that they hold."""
    variances, axes = np.linalg.eigh(np.einsum("i,ij,ik", shares, values, values))
    total = variances[-rank:].sum()
    return axes[:, : -rank - 1 : -1] / np.sqrt(total) if total > _TINY else 0 * axes[:, :rank]


def _number_line(knots: Knots, effects: Floats, shares: Floats, by_effect: Floats) -> Floats:
    """Each knot's coordinate: its standard score, drawn in at the tails, and stretched where the
    column's effect changes. A missing cell is at 0."""
    shares = shares.copy()
    shares[knots.missing_slots] = 0
    shares /= knots.by_slot(knots.sums(shares) + _TINY)

    def standard(values: Floats) -> Floats:
        values = values - knots.by_slot(values[knots.starts[:-1]])  # Exact for a constant.
        values[knots.missing_slots] = 0
        values /= knots.by_slot(np.maximum.reduceat(values, knots.starts[:-1]) + 1e-300)
        values -= knots.by_slot(knots.sums(shares * values))
        return values / knots.by_slot(np.sqrt(knots.sums(shares * values**2)) + _TINY)

    line = standard(knots.values / 2)
    line = standard(line / np.hypot(1, line / _SOFT_LIMIT))
    steps = np.sqrt(np.square(np.diff(effects, axis=0, prepend=0)).sum(axis=1))
    line = standard(line + knots.by_slot(by_effect) * (standard(np.cumsum(steps)) - line))
    line[knots.missing_slots] = 0
    return line
