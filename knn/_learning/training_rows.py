"""Put a table in an order of its own, so that the order in which it came decides nothing."""

from typing import NamedTuple, Self

import numpy as np

from knn._data.rules import is_constant
from knn._learning.knots import Knots
from knn._learning.start import sample_size
from knn._runtime.types import Floats, Integers
from knn._voting.copies import accidental_copies
from knn._voting.row_hashes import content_keys

_MOSTLY_DISTINCT = 0.96  # With fewer repeats, `accidental_copies` need not be asked.


class TrainingRows(NamedTuple):
    """The rows in a random order that their contents and a seed fix, among their knots."""

    knots: Knots
    positions: Floats
    order: Integers  # each one's number in the table
    places: Integers  # the reverse. A record's copies have one place.

    @classmethod
    def of(
        cls, rows: Floats, kinds: list[str] | None, y: Floats, seed: int, n_jobs: int | None
    ) -> Self:
        nominal = np.equal(kinds or ["numeric"] * rows.shape[1], "nominal")
        varying = [i for i, cells in enumerate(rows.T) if not _says_nothing(cells)]
        columns = np.array(varying or [0])
        by_column, by_row = content_keys(rows, columns, y)
        columns, order = columns[np.argsort(by_column)], np.argsort(by_row)
        keys, places = by_row[order], np.empty(len(rows), np.int64)
        is_first = np.append(True, keys[1:] != keys[:-1])
        # Left out of its own neighbours, a row would still find its copy, and learn to trust it.
        if is_first.mean() > _MOSTLY_DISTINCT or accidental_copies(rows[:, columns], [y]) is None:
            is_first[:] = True
        firsts = np.minimum.reduceat(order, np.flatnonzero(is_first))
        shuffle = np.random.default_rng(seed).permutation(len(firsts))
        places[order] = shuffle[np.cumsum(is_first) - 1]
        order = np.empty_like(firsts)
        order[shuffle] = firsts
        sample = rows.take(order[: sample_size(len(order))], axis=0).take(columns, axis=1)
        knots = Knots.fit(sample, columns, nominal[columns])
        return cls(knots, knots.locate(rows, n_jobs, order), order, places)


def _says_nothing(cells: Floats) -> bool:
    return is_constant(cells, cells.dtype) and not np.isnan(cells).any()
