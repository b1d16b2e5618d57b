"""From the classes' weighted votes to probabilities."""

import functools
import itertools
from typing import NamedTuple, Self

import numpy as np

from knn._runtime.types import Floats, Integers

_POWERS, _FLOORS = 1.17 ** np.arange(9), 0.005 * 2.2 ** np.arange(12)
_START = 2, 3  # of the walk downhill on that grid
_DOUBT = 0.25  # of log loss, for each step away from the votes as they are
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

        @functools.cache
        def loss(place: tuple[int, int]) -> float:
            odds = cls(*_at(place)).odds(votes, sizes)
            logs = np.log(odds / np.einsum("ij->i", odds)[:, None] + _SURPRISE)
            # One more row, of any class, keeps a few right answers from passing for certainty.
            return -float(logs[rows, codes].sum() + logs.mean()) + _DOUBT * sum(place)

        place = _START
        while (best := min(_around(place), key=loss)) != place:
            place = best
        return cls(*_at(place))

    def odds(self, votes: Floats, sizes: Integers) -> Floats:
        floors = (self.floor * sizes / sizes.sum()).astype(votes.dtype)
        return (np.maximum(votes, 0) + floors) ** self.power


def _at(place: tuple[int, int]) -> tuple[float, float]:
    return float(_POWERS[place[0]]), float(_FLOORS[place[1]])


def _around(place: tuple[int, int]) -> list[tuple[int, int]]:
    """It comes first, so that a tie ends the walk."""
    near = itertools.product(*((i, i - 1, i + 1) for i in place))
    return [(i, j) for i, j in near if 0 <= i < len(_POWERS) and 0 <= j < len(_FLOORS)]
