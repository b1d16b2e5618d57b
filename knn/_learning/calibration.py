"""From the classes' weighted votes to probabilities."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from knn._runtime.types import Floats, Integers

_POWERS, _FLOORS = (1, 1.4, 2, 3), (0.01, 0.04, 0.15, 0.5, 2, 20)
_SURPRISE = 1e-4  # A mislabelled row costs no more than this probability does.


class Calibration(NamedTuple):
    """A class's probability goes as (its vote, or 0, plus `floor` times its frequency) ** `power`.

    The floor leaves a chance to classes that no neighbour has. The power undoes the caution of
    least squares, which blurs a sharp boundary.
    """

    power: float
    floor: float

    @classmethod
    def fit(cls, votes: Floats, codes: Integers, sizes: Integers) -> Self:
        """The pair with the least log loss, for rows that did not vote for themselves."""
        votes, rows = votes.astype(np.float32), np.arange(len(codes))

        def loss(candidate: Self) -> float:
            odds = candidate.odds(votes, sizes)
            return -float(np.log(odds[rows, codes] / np.einsum("ij->i", odds) + _SURPRISE).sum())

        return min(itertools.starmap(cls, itertools.product(_POWERS, _FLOORS)), key=loss)

    def odds(self, votes: Floats, sizes: Integers) -> Floats:
        floors = (self.floor * sizes / sizes.sum()).astype(votes.dtype)
        return (np.maximum(votes, 0) + floors) ** self.power
