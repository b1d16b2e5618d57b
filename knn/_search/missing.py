"""Queries with missing cells, among rows that are stored without their costs against those.

A wide table is first searched by its means, and a tree of complete rows by the known cells alone.
Otherwise a few queries pass over the rows a block at a time. Each block is measured with every cost
at its least, and only the rows that could then be neighbours get their real costs. Many queries
share an index of all the rows with their costs, which lasts for the call.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from knn._metrics.column_loops import find_marked
from knn._metrics.fitted import FittedMetric
from knn._runtime.errors import Renumbered, RowError
from knn._runtime.types import Floats, Integers
from knn._search.compiled import Scan, Tree
from knn._search.means import ByMeans
from knn._search.parts import Found, Pairs, Part, Question
from knn._search.rows import Rows, slack

# In scans for one query: what it costs to index the rows, and to pass over them in blocks.
_INDEX_COST, _PASS_COST = 48, 8
_SAMPLE = 512  # rows, which give a first limit on the distances
_ROWS_PER_LISTED = 1024, 64  # in a tree's first shortlist, and in its second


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
            index = self._index_for(question) or self._shortlist(question, 0, radii)
        parts = [index] if index else self._candidates(question, radii, self.rows.order(), chosen)
        return found + [part.within(question, radii, chosen) for part in parts]

    def _nearest(self, question: Question, k: int) -> Found:
        question, rows = question.mapped(self.fitted), self.rows
        if index := self._index_for(question) or self._shortlist(question, k, None):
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

    def _shortlist(self, question: Question, k: int, radii: Floats | None) -> Part | None:
        """Rows among which are all the neighbours, if a tree of complete rows can name a few.

        It lists the rows that are nearest by a query's known cells. With its costs at their least,
        the last of them is as near as any row that is not listed.
        """
        (queries, n_jobs, name, *_), rows = question, self.rows
        tree, every = rows.parts[0].searcher, np.arange(len(queries))
        if len(rows.parts) > 1 or not isinstance(tree, Tree) or tree.fitted.missing:
            return None
        for length in (4 * k + 12 + rows.size // each for each in _ROWS_PER_LISTED):
            if 8 * length * len(queries) > rows.size:
                break
            lists = [_nearest_by_known(tree, query[: rows.width], length) for query in queries]
            if min(map(len, lists)) < length:
                break
            cells, numbers = _look_up(tree, np.unique(lists))
            part = rows.part_of(cells, numbers, self.fitted, self.asked)
            lasts = cells[[np.argmax(numbers == listed[-1]) for listed in lists]]
            edges, which = self._at_least_cost(lasts).search(
                queries, slice(0, len(every)), len(every), n_jobs, name
            )
            limits = part.nearest(question, k).distances[:, -1] if radii is None else radii
            if (edges[which == every[:, None]] > self._widened(limits)).all():
                return part
        return None

    def _candidates(
        self, question: Question, limits: Floats, order: Integers, chosen: Integers
    ) -> Iterator[Part]:
        """The rows of each block that may lie within `limits`, which the caller may lower."""
        (queries, n_jobs, name, *_), rows = question, self.rows
        for positions in rows.blocks():
            cells = rows.stored_at(positions)
            rough, radii = self._at_least_cost(cells), self._widened(limits)
            with Renumbered(chosen):
                near = np.unique(rough.native.list_within(queries, radii, n_jobs, name)[1])
            if len(near):
                yield rows.part_of(cells[near], order[positions[near]], self.fitted, self.asked)

    def _at_least_cost(self, cells: Floats) -> Scan:
        return self.rows.adopt(Scan(self.fitted, self.fitted.widened(cells, ()), 1))

    def _widened(self, limits: Floats) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            return limits * slack(self.fitted, self.rows.width, limits.dtype)


def _nearest_by_known(tree: Tree, query: Floats, k: int) -> Integers:
    """The k nearest rows over the query's known cells, or none if underflow may decide that."""
    fitted, found = tree.fitted, Found.blank(1, k, tree.dtype, len(tree))
    weights = np.where(np.isnan(query), 0.0, 1.0 if fitted.weights is None else fitted.weights)
    limits = np.finfo(tree.dtype)
    if weights.any():
        native = tree.native.reweighted(fitted._replace(weights=weights))
        point = np.where(np.isnan(query), native.box()[:1], query)
        with contextlib.suppress(RowError):  # The whole row may be in range, or else is refused.
            native.nearest(point, 0, k, 1, found.distances, found.indices, "X", keys=found.keys)
            if found.keys[0, -1] > limits.tiny / limits.eps:
                return found.indices.ravel()
    return np.empty(0, np.int64)


def _look_up(tree: Tree, rows: Integers) -> tuple[Floats, Integers]:
    """These distinct rows' cells and numbers. `rows_at` would leave a table in the tree."""
    marks, positions = np.zeros(len(tree) // 8 + 1, np.uint8), np.empty_like(rows)
    np.bitwise_or.at(marks, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
    find_marked(order := tree.order(), marks, positions)
    return tree.stored_at(positions), order[positions].astype(np.int64)
