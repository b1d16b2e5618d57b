"""From a row's positions among the knots to a point, such that near points have like targets.

Each column has a few coordinates of its own. The last are the additive model's score, which lets
rows be near that differ in many columns, if their differences cancel. start.py fills the tables.
"""

import functools
from typing import NamedTuple, Self

import numpy as np

from knn._learning import curve_loops
from knn._learning.knots import Knots
from knn._runtime.records import finite, need, positions
from knn._runtime.threads import run
from knn._runtime.types import FLOAT32, Array, Floats, Integers, Record
from knn._search.axes import times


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
        places[:, ~in_use] = 0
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
