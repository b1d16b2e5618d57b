"""Wide tables with missing cells, at the speed of a clean one.

At p ≥ 1 a missing cell's term is at least the term against its column's mean, as |q − x|^p is
convex in x. So with means in place of the missing cells, a clean index, screen included, gives
distances that are never too long. The rows that it puts first are measured exactly. A query is
settled if all other rows are too far even so, and else takes the slow way.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._runtime.errors import Renumbered
from knn._runtime.types import Array, Floats, Integers
from knn._search.parts import Found, Pairs, Part, Question
from knn._search.rows import Rows, slack

_LEAST_COLUMNS = 16  # With fewer, one cell is too much of a distance.
_LEAST_SAVING = 8  # rows for each that is listed
_LISTED_WITHIN = 96  # rows for a query with a radius
_BATCH = 768  # queries
_MEASURED_TOGETHER = 512  # listed rows, each against all the queries that listed them
_ROUNDING = 2.0**-10  # the most by which a mean may be off, beside its column's least cost


def suits_means(fitted: FittedMetric, width: int) -> bool:
    """For the metric of the complete rows. A nominal column has no mean."""
    return fitted.metric.tree and fitted.flags is None and fitted.p >= 1 and width >= _LEAST_COLUMNS


def with_means(fitted: FittedMetric, cells: Floats) -> Floats | None:
    """None if the precision cannot hold a mean closely enough."""
    means, limits = np.zeros(cells.shape[1], cells.dtype), np.finfo(cells.dtype)
    for column, known in fitted.distributions.items():
        error = 2 * float(limits.eps) * abs(known.mean) + float(limits.tiny)
        if known.typical and not error <= _ROUNDING * known.typical:
            return None
        means[column] = known.mean
    return np.where(np.isnan(cells), means, cells)


class ByMeans(NamedTuple):
    """Searches those of `rows` that are in the `filled` parts, which hold them with means."""

    rows: Rows
    filled: list[Part]
    fitted: FittedMetric

    def nearest(
        self, question: Question, k: int, limits: Floats, slow: Callable[[Question, int], Found]
    ) -> Found:
        """A row beyond a query's limit may be left out."""
        found = Found.blank(len(limits), k, limits.dtype, self.rows.size)
        edges = np.zeros_like(limits)
        for some, part, mapped in self._shortlists(question, 4 * k + 12, limits, edges):
            with Renumbered(some):
                found.put(some, part.nearest(mapped, k))
        if len(rest := np.flatnonzero(self._is_open(edges, limits, found.distances[:, -1]))):
            with Renumbered(rest):
                found.put(rest, slow(question.only(rest), k))
        return found

    def within(
        self, question: Question, radii: Floats, chosen: Integers
    ) -> tuple[list[Pairs], Integers]:
        """See `Part.within`. It also returns the queries that are left for the slow way."""
        edges, found = np.zeros_like(radii), []
        with Renumbered(chosen):
            for some, part, mapped in self._shortlists(question, _LISTED_WITHIN, radii, edges):
                pairs = part.within(mapped, radii[some], some)
                settled = ~self._is_open(edges[pairs.queries], radii[pairs.queries])
                pairs = pairs._replace(queries=chosen[pairs.queries])
                found.append(Pairs._make(array[settled] for array in pairs))
        return found, np.flatnonzero(self._is_open(edges, radii))

    def _shortlists(
        self, question: Question, length: int, limits: Floats, edges: Floats
    ) -> Iterator[tuple[Integers, Part, Question]]:
        """Some queries, the rows that they list, and those queries mapped.

        `edges` gets a distance, by the means, under which no row within the limit is unlisted.
        """
        queries, n_jobs, name = question[:3]
        if length * _LEAST_SAVING > sum(len(part.searcher) for part in self.filled):
            return
        for start in range(0, len(queries), _BATCH):
            batch = np.arange(start, min(start + _BATCH, len(queries)))
            if (filled := with_means(self.fitted, queries[batch])) is None:
                return
            edges[batch], radii, lists = np.inf, self._widened(limits[batch]), []
            with Renumbered(start):
                for searcher, numbers in self.filled:
                    k, every = min(length, len(searcher)), slice(0, len(batch))
                    distances, rows = searcher.search(filled, every, k, n_jobs, name, radii=radii)
                    lists.append(numbers[rows])
                    if k < len(searcher):
                        edges[batch] = np.minimum(edges[batch], distances[:, -1])
                mapped = question.only(batch).mapped(self.fitted)
            listed = np.hstack(lists)
            work = np.cumsum((listed < self.rows.size).sum(axis=1) + 4) // _MEASURED_TOGETHER
            for some in np.split(batch - start, np.flatnonzero(np.diff(work)) + 1):
                if len(near := np.setdiff1d(listed[some], self.rows.size)):
                    asked = np.flatnonzero(np.isnan(queries[batch[some]]).any(axis=0)).tolist()
                    part = self.rows.part_of(self.rows.at(near), near, self.fitted, asked)
                    yield batch[some], part, mapped.only(some)

    def _is_open(self, edges: Floats, limits: Floats, found: Floats | float = np.inf) -> Array:
        return (edges <= self._widened(np.minimum(limits, found))) & (edges < np.inf)

    def _widened(self, limits: Floats) -> Floats:
        factor = slack(self.fitted, self.rows.width, limits.dtype) * (1 + _ROUNDING) ** 2
        with np.errstate(over="ignore", under="ignore"):
            return limits * factor
