"""Points that more rows share than a prediction has neighbours. There, all of those rows vote."""

from typing import NamedTuple, Self

import numpy as np

from knn._runtime.types import Array, Floats, Integers
from knn._voting.kriging import Targets
from knn._voting.row_hashes import number_rows

_SAMPLE = 4096  # of the rows, which are in a random order. A crowd that it misses is a small part.


class Crowds(NamedTuple):
    crowd_of: Integers  # by row, or -1
    sizes: Integers
    means: Floats  # of each crowd's targets

    @classmethod
    def find(cls, points: Floats, targets: Targets, k: int) -> Self | None:
        if len(number_rows(sample := points[:_SAMPLE])[1]) == len(sample):
            return None
        set_of = number_rows(points)[0]
        if not (is_crowd := (sizes := np.bincount(set_of)) > k).any():
            return None
        crowd_of, sizes = np.where(is_crowd, np.cumsum(is_crowd) - 1, -1)[set_of], sizes[is_crowd]
        codes, values, width = targets.at(rows := np.flatnonzero(crowd_of >= 0))
        cells, parts = crowd_of[rows] * width + codes, values / sizes[crowd_of[rows]]
        means = np.bincount(cells, parts, len(sizes) * width).astype(float, copy=False)
        return cls(crowd_of, sizes, means.reshape(-1, width))

    def filling(self, neighbors: Integers) -> tuple[Array, Integers]:
        """Which queries have all their neighbours in one crowd, and those crowds."""
        nearest = self.crowd_of[neighbors[:, 0]]
        is_filled = (nearest >= 0) & (self.crowd_of[neighbors] == nearest[:, None]).all(axis=1)
        return is_filled, nearest[is_filled]
