"""The embedding from which the learning of a metric starts, as an additive model suggests it.

A number gets one coordinate, and another for being missing if it ever was. A category lies at its
shrunken mean target.
"""

from typing import NamedTuple, Self

import numpy as np

from knn._learning.additive import Additive
from knn._learning.coordinates import TINY, contrasts, number_line, unit_axes
from knn._learning.embedding import Embedding
from knn._learning.knots import Knots
from knn._runtime.types import Floats, Integers
from knn._search.axes import times

_MOST_COORDINATES = 3  # of a category, and of the score
_MOST_TARGETS = 16  # More classes are mixed down to so many numbers.
_MOST_ROWS = 200_000
# These were set on the tables of benchmarks/accuracy.py that are not set aside.
_BY_EFFECT = 0.35  # of a number's coordinate follows its effect's rises and falls, at most
_DOUBT = 30  # rows' worth of variance
_LEAST_WEIGHT = 0.05  # of a column's square, against the mean: it may matter beside another
_MOST_DOUBT = 0.2  # of the targets' variance
_MOST_LEVERAGE = 0.5
_FEW_CATEGORIES = 8


class Start(NamedTuple):
    """Where the learning of a metric starts. Each column's coordinates have a variance near 1."""

    embedding: Embedding
    scales: Floats  # by coordinate
    positions: Floats
    targets: Floats  # of the first rows, as the additive model saw them
    additive: Additive
    axes: Floats  # from targets to the coordinates of the categories and of the score

    @classmethod
    def fit(cls, knots: Knots, positions: Floats, targets: Floats) -> Self:
        """`targets` are as `spread_out` gives them, for the first rows."""
        additive = Additive.fit(knots, positions[: len(targets)], targets)
        shares, rank = additive.counts / len(targets), min(targets.shape[1], _MOST_COORDINATES)
        strengths = knots.sums(shares * np.square(additive.effects).sum(axis=1))
        by_effect = _BY_EFFECT * strengths / (strengths + _DOUBT / len(targets))
        places = np.zeros((len(shares), _MOST_COORDINATES), np.float32)
        places[:, 0] = number_line(knots, additive.effects, shares, by_effect)
        places[knots.missing_slots, 1] = 1
        widths = 1 + (shares[knots.missing_slots] > 0)
        telling = widths.copy()  # Any further coordinates say nothing of the target by themselves.
        axes = np.zeros((len(widths) + 1, targets.shape[1], _MOST_COORDINATES))
        for i in np.flatnonzero(knots.nominal):
            means = additive.marginals[part := slice(*knots.starts[i : i + 2])]
            axes[i, :, :rank] = unit_axes(means, shares[part], rank)
            places[part] = means @ axes[i]
            seen = int(np.count_nonzero(shares[part]))
            widths[i] = telling[i] = min(rank, seen - 1)
            if rank < min(seen - 1, _MOST_COORDINATES) and seen <= _FEW_CATEGORIES:
                widths[i] = min(seen - 1, _MOST_COORDINATES)
                apart = contrasts(places[part, :rank], shares[part], widths[i] - rank)
                places[part, rank : widths[i]] = apart

        unturned = Embedding(knots, 0 * widths, places, additive.effects.astype(np.float32))
        scores = unturned.points(positions[:2000], 1)
        axes[-1, :, :rank] = turn = unit_axes(scores, np.full(len(scores), 1 / len(scores)), rank)
        embedding = Embedding(knots, widths, places, (additive.effects @ turn).astype(np.float32))

        coordinates = np.arange(_MOST_COORDINATES)
        in_use, is_telling = (coordinates < np.append(w, rank)[:, None] for w in (widths, telling))
        alone = knots.sums(shares * np.square(additive.marginals).sum(axis=1))
        squares = _first_squares(alone, strengths, additive.freedoms / len(targets))
        least = _LEAST_WEIGHT / len(widths)
        scales = np.sqrt((squares[:, None] * is_telling + least)[in_use] / (squares + least).sum())
        return cls(embedding, scales, positions, targets, additive, axes.swapaxes(0, 1)[:, in_use])

    def unseen(self, rows: Integers, n_jobs: int | None) -> Floats:
        """The points that these rows would get if their own targets had not shaped the tables.

        Without this, a rare category or an overfitted score would look like a fine predictor.
        """
        embedding, additive, knots = self.embedding, self.additive, self.embedding.knots
        points = embedding.points(located := self.positions[rows], n_jobs)
        by_slot = np.maximum(additive.leverages - 1 / len(self.targets), 0).astype(np.float32)
        leverages = by_slot[knots.starts[:-1] + (located + 0.5).astype(int)]
        leverages[rows >= len(self.targets)] = 0
        of_score = np.einsum("ij,j", leverages, additive.kept.astype(np.float32))
        leverages = np.minimum(
            np.column_stack([leverages * knots.nominal, of_score]), _MOST_LEVERAGE
        )
        widths = np.append(embedding.widths, embedding.scores.shape[1])
        own = times(self.targets[rows % len(self.targets)], self.axes, n_jobs)
        return points - np.repeat(leverages / (1 - leverages), widths, axis=1) * (own - points)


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
    targets /= np.sqrt(np.einsum("ij,ij->", targets, targets, dtype=float) / len(codes)) + TINY
    return targets


def _first_squares(alone: Floats, strengths: Floats, chances: Floats) -> Floats:
    """Each column's squared scale at the start, and last the score's.

    They follow the variance that a column explains, alone and given the others. Where all of that
    is little beside chance they are near 0, so that a target made of interactions starts level.
    """
    alone, doubt = np.maximum(alone - chances, 0), min(chances.sum(), _MOST_DOUBT)
    squares = (alone / (alone.sum() + doubt) + strengths / (strengths.sum() + doubt)) / 2
    return np.append(squares, squares.sum())
