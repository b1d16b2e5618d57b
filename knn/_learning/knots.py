"""Cut each column at a few of its values, so that a function of the column is a short table."""

import functools
from typing import NamedTuple, Self

import numpy as np

from knn._data.rules import tame_ranges
from knn._learning import curve_loops
from knn._runtime.records import array, finite, need, positions
from knn._runtime.threads import run
from knn._runtime.types import FLOAT64, Array, Floats, Integers, Record

# Knots follow the rows, and also the distinct values, which a common one would crowd out.
_BY_ROWS, _BY_VALUES = np.linspace(0, 1, 25), np.linspace(0, 1, 9)
_FREQUENT = 5  # rows, or a fiftieth of a small table. Rarer categories are pooled.
_POOLED = -1.0  # the code of a category that training did not have


class Knots(NamedTuple):
    """Column `columns[i]` owns the slots `starts[i]:starts[i + 1]` of every table.

    Those are its knots in rising order, and last a slot for a missing cell. A nominal column's
    knots are the pool of rare and unseen categories, and then the frequent ones.
    """

    columns: Integers
    nominal: Array
    starts: Integers
    values: Floats  # by slot

    @classmethod
    def fit(cls, sample: Floats, columns: Integers, nominal: Array) -> Self:
        """`sample` holds those columns of the rows."""
        cells = np.sort(sample.T)  # NaN comes last.
        known = len(sample) - np.isnan(cells).sum(axis=1)
        low, high = cells[:, 0], cells[np.arange(len(cells)), known - 1]
        ranges = tame_ranges(sample, low, high, np.flatnonzero(~nominal & (known > 0)).tolist())
        knots = []
        for i, column in enumerate(cells):
            column = column[: known[i]].clip(*ranges[i]) if i in ranges else column[: known[i]]
            knots.append(_categories(column) if nominal[i] else _cuts(column))
        starts = np.cumsum([0, *(len(some) + 1 for some in knots)])
        values = np.zeros(starts[-1])
        for start, some in zip(starts.tolist(), knots, strict=False):
            values[start : start + len(some)] = some
        return cls(columns, nominal, starts, values)

    @property
    def sizes(self) -> Integers:
        return np.diff(self.starts)

    @property
    def missing_slots(self) -> Integers:
        return self.starts[1:] - 1

    def by_slot(self, by_column: Array) -> Array:
        return np.repeat(by_column, self.sizes, axis=0)

    def sums(self, by_slot: Array) -> Floats:
        return np.add.reduceat(by_slot, self.starts[:-1])

    def locate(self, rows: Floats, n_jobs: int | None, order: Integers | None = None) -> Floats:
        """Each cell's position among its column's slots: 2.5 is midway between two knots.

        A cell beyond the knots counts as the outermost, so no wild query can overflow.
        """
        order = np.arange(len(rows)) if order is None else order
        found = np.empty((len(order), len(self.columns)), np.float32)
        given = self.columns, self.nominal.view(np.uint8), self.starts, self.values
        task = functools.partial(curve_loops.locate, rows, order, *given, found)
        run(task, len(found), 6 * found.shape[1], n_jobs)
        return found

    def record(self) -> Record:
        return dict(zip(("columns", "nominal", "starts", "values"), self, strict=True))

    @classmethod
    def from_record(cls, record: Record, width: int) -> Self:
        nominal = array(record["nominal"], bool, (None,), "the knots")
        columns = positions(record["columns"], np.int64, len(nominal), width, "the knots")
        values = finite(record["values"], FLOAT64, (None,), "the knots")
        starts = positions(record["starts"], np.int64, len(nominal) + 1, len(values) + 1, "a knot")
        need(starts[0] == 0 and starts[-1] == len(values) and np.diff(starts).min() > 1, "a knot")
        knots, rises = cls(columns, nominal, starts, values), values[1:] > values[:-1]
        rises[np.append(starts[1:] - 2, starts[1:-1] - 1)] = True
        need(rises.all(), "the order of the knots")
        return knots


def _cuts(cells: Floats) -> Floats:
    distinct = cells[_run_starts(cells)]
    if len(distinct) <= len(_BY_ROWS) + len(_BY_VALUES):
        return distinct if len(distinct) else np.zeros(1)
    picks = _quantiles(cells, _BY_ROWS), _quantiles(distinct, _BY_VALUES)
    picked = np.sort(np.concatenate(picks))
    return picked[_run_starts(picked)]


def _categories(codes: Floats) -> Floats:
    starts = _run_starts(codes)
    is_frequent = np.diff(starts, append=len(codes)) >= min(_FREQUENT, 1 + len(codes) // 50)
    return np.append(_POOLED, codes[starts[is_frequent]])


def _quantiles(cells: Floats, shares: Floats) -> Floats:
    return cells[(shares * (len(cells) - 1) + 0.5).astype(int)]


def _run_starts(cells: Floats) -> Integers:
    is_new = np.ones(len(cells), bool)
    np.not_equal(cells[1:], cells[:-1], out=is_new[1:])
    return is_new.nonzero()[0]
