"""Queries with missing cells, among rows that are stored without their costs against those.

A wide table is first searched by its means. Otherwise a few queries pass over the rows a block at a
time. Each block is measured with every cost at its least, and only the rows that could then be
neighbours get their real costs. Many queries share an index of all the rows with their costs, which
lasts for the call.
"""

from collections.abc import Iterator

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._runtime.errors import Renumbered
from knn._runtime.types import Floats, Integers
from knn._search.compiled import Scan
from knn._search.means import ByMeans
from knn._search.parts import Found, Pairs, Part, Question
from knn._search.rows import Rows, slack

# In scans for one query: what it costs to index the rows, and to pass over them in blocks.
_INDEX_COST, _PASS_COST = 48, 8
_SAMPLE = 512  # rows, which give a first limit on the distances


class ForMissing:
    """Serves one call, whose queries lack cells only in the `asked` columns."""

    def __init__(self, rows: Rows, fitted: FittedMetric, asked: list[int]) -> None:
        self.rows, self.fitted, self.asked = rows, fitted, asked
        self._by_means, self._spent = ByMeans(rows, rows.filled, fitted), 0
        self._index: Part | None = None

    def nearest(self, question: Question, k: int) -> Found:
        if not self.rows.filled:
            return self._nearest(question, k)
        limits = np.full(len(question.queries), np.inf, question.queries.dtype)
        return self._by_means.nearest(question, k, limits, self._nearest)

    def within(self, question: Question, radii: Floats, chosen: Integers) -> list[Pairs]:
        """See `Part.within`."""
        found, rest = self._by_means.within(question, radii, chosen)
        if not len(rest):
            return found
        with Renumbered(chosen := chosen[rest]):
            question, radii = question.only(rest).mapped(self.fitted), radii[rest]
        index = self._index_for(question)
        parts = [index] if index else self._candidates(question, radii, self.rows.order(), chosen)
        return found + [part.within(question, radii, chosen) for part in parts]

    def _nearest(self, question: Question, k: int) -> Found:
        question, rows = question.mapped(self.fitted), self.rows
        if index := self._index_for(question):
            return index.nearest(question, k)
        every, order = np.arange(len(question.queries)), rows.order()
        sample = np.arange(0, rows.size, max(1, rows.size // (_SAMPLE + k)))
        first = rows.part_of(rows.stored_at(sample), order[sample], self.fitted, self.asked)
        limits = first.nearest(question, k).distances[:, -1].copy()
        found = Found.blank(len(every), k, limits.dtype, rows.size)
        for part in self._candidates(question, limits, order, every):
            found.take_in(every, part.nearest(question, k))
            np.minimum(limits, found.distances[:, -1], out=limits)
        return found

    def _index_for(self, question: Question) -> Part | None:
        """The index of all the rows, once the call's passes would cost more."""
        self._spent += _PASS_COST + len(question.queries)
        if self._index is None and self._spent > _INDEX_COST:
            rows, like = self.rows, self.rows.parts[0].searcher
            wide = self.fitted.widened(rows.whole(), self.asked)
            searcher = rows.adopt(like.alike(self.fitted, wide, question.n_jobs))
            self._index = Part(searcher, np.arange(rows.size + 1))
        return self._index

    def _candidates(
        self, question: Question, limits: Floats, order: Integers, chosen: Integers
    ) -> Iterator[Part]:
        """The rows of each block that may lie within `limits`, which the caller may lower."""
        (queries, n_jobs, name, *_), rows = question, self.rows
        for positions in rows.blocks():
            cells = rows.stored_at(positions)
            rough = rows.adopt(Scan(self.fitted, self.fitted.widened(cells, ()), 1))
            with np.errstate(over="ignore", under="ignore"), Renumbered(chosen):
                radii = limits * slack(self.fitted, rows.width, limits.dtype)
                near = np.unique(rough.native.list_within(queries, radii, n_jobs, name)[1])
            if len(near):
                yield rows.part_of(cells[near], order[positions[near]], self.fitted, self.asked)
