"""Queries with missing cells, among rows that are stored without their costs against those.

A few queries pass over the rows a block at a time. Each block is first measured with every cost at
its least, and only the rows that could then be neighbours get their real costs. Many queries share
an index of all the rows with their costs, which lasts for the call.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._runtime.errors import Renumbered
from knn._runtime.types import DType, Floats, Integers
from knn._search.compiled import Scan
from knn._search.parts import Found, Pairs, Part, Question

FEW_QUERIES = 48  # Beyond that, an index costs less than the passes.
BLOCK_CELLS = 1 << 17
_SAMPLE = 512  # rows, which give a first limit on the distances


class Rows(NamedTuple):
    """The training rows, in parts, without any costs."""

    parts: list[Part]
    box: Floats  # the lows and highs of the known cells

    @property
    def size(self) -> int:
        return int(self.parts[0].numbers[-1])

    @property
    def width(self) -> int:
        return int(self.box.shape[1])

    def at(self, rows: Integers) -> Floats:
        cells = np.empty((len(rows), self.width), self.box.dtype)
        for part, here, places in self.find(rows):
            cells[here] = part.searcher.rows_at(places)[:, : self.width]
        return cells

    def find(self, rows: Integers) -> Iterator[tuple[Part, Integers, Integers]]:
        """Each part that holds some of `rows`, which those are, and their numbers in the part."""
        for part in self.parts:
            places = np.searchsorted(part.numbers, rows)
            if len(here := np.flatnonzero(part.numbers[places] == rows)):
                yield part, here, places[here]

    def stored_at(self, positions: Integers) -> Floats:
        """By rising positions in the order in which they are stored, part after part."""
        cells = []
        for searcher, _ in self.parts:
            start, stop = np.searchsorted(positions, (0, len(searcher)))
            if start < stop:
                cells.append(searcher.stored_at(positions[start:stop])[:, : self.width])
            positions = positions[stop:] - len(searcher)
        return cells[0] if len(cells) == 1 else np.concatenate(cells)

    def order(self) -> Integers:
        """The number of the row at each such position."""
        return np.concatenate([numbers[searcher.order()] for searcher, numbers in self.parts])

    def blocks(self) -> Iterator[Integers]:
        """All positions. The blocks come scattered, so that near rows turn up early in a tree."""
        step = BLOCK_CELLS // self.width + 1
        starts = np.arange(0, self.size, step)
        for start in starts[np.argsort(np.arange(len(starts)) * (math.sqrt(5) - 1) / 2 % 1)]:
            yield np.arange(start, min(start + step, self.size))

    def columns(self, wanted: list[int]) -> dict[int, Floats]:
        """In no particular order of the rows."""
        columns = np.empty((len(wanted), self.size), self.box.dtype)
        for positions in self.blocks() if wanted else ():
            columns[:, positions[0] : positions[-1] + 1] = self.stored_at(positions)[:, wanted].T
        return dict(zip(wanted, columns, strict=True))

    def whole(self) -> Floats:
        if len(self.parts) == 1:
            return self.parts[0].searcher.rows()[:, : self.width]
        cells = np.empty((self.size, self.width), self.box.dtype)
        for searcher, numbers in self.parts:
            cells[numbers[:-1]] = searcher.rows()[:, : self.width]
        return cells

    def adopt(self, searcher: Scan) -> Scan:
        """Give a new searcher of some of these rows the box, and so the formulas, of them all."""
        box = searcher.native.box()
        box[:, : self.width] = self.box
        searcher.native.set_box(box)
        return searcher


class ForMissing:
    """Serves one call, in which `count` queries lack cells, all in the `asked` columns."""

    def __init__(self, rows: Rows, fitted: FittedMetric, asked: list[int], count: int) -> None:
        self.rows, self.fitted, self.asked, self.count = rows, fitted, asked, count
        self._index: Part | None = None

    def nearest(self, question: Question, k: int) -> Found:
        question, rows = self._mapped(question), self.rows
        if self.count > FEW_QUERIES:
            return self._indexed(question.n_jobs).nearest(question, k)
        every, order = np.arange(len(question.queries)), rows.order()
        found, first = (Found.blank(len(every), k, rows.box.dtype, rows.size) for _ in range(2))
        sample = np.arange(0, rows.size, max(1, rows.size // (_SAMPLE + k)))
        first.put(every, self._exact(rows.stored_at(sample), order[sample]).nearest(question, k))
        limits = first.distances[:, -1].copy()
        for part in self._candidates(question, limits, order, every):
            found.take_in(every, part.nearest(question, k))
            np.minimum(limits, found.distances[:, -1], out=limits)
        return found

    def within(self, question: Question, radii: Floats, chosen: Integers) -> list[Pairs]:
        """See `Part.within`."""
        with Renumbered(chosen):
            question = self._mapped(question)
        if self.count > FEW_QUERIES:
            return [self._indexed(question.n_jobs).within(question, radii, chosen)]
        parts = self._candidates(question, radii, self.rows.order(), chosen)
        return [part.within(question, radii, chosen) for part in parts]

    def _mapped(self, question: Question) -> Question:
        mapped = self.fitted.mapped(question.queries, question.name, question.n_jobs)
        return question._replace(queries=mapped)

    def _indexed(self, n_jobs: int | None) -> Part:
        if self._index is None:
            rows, like = self.rows, self.rows.parts[0].searcher
            searcher = like.alike(
                self.fitted, self.fitted.widened(rows.whole(), self.asked), n_jobs
            )
            self._index = Part(rows.adopt(searcher), np.arange(rows.size + 1))
        return self._index

    def _candidates(
        self, question: Question, limits: Floats, order: Integers, chosen: Integers
    ) -> Iterator[Part]:
        """The rows of each block that may lie within `limits`, which the caller may lower."""
        queries, n_jobs, name = question[:3]
        for positions in self.rows.blocks():
            cells = self.rows.stored_at(positions)
            rough = self.rows.adopt(Scan(self.fitted, self.fitted.widened(cells, ()), 1))
            with np.errstate(over="ignore", under="ignore"), Renumbered(chosen):
                radii = limits * slack(self.fitted, self.rows.width, limits.dtype)
                near = np.unique(rough.native.list_within(queries, radii, n_jobs, name)[1])
            if len(near):
                yield self._exact(cells[near], order[positions[near]])

    def _exact(self, cells: Floats, numbers: Integers) -> Part:
        rising = np.argsort(numbers)
        searcher = Scan(self.fitted, self.fitted.widened(cells[rising], self.asked), 1)
        return Part(self.rows.adopt(searcher), np.append(numbers[rising], self.rows.size))


def slack(fitted: FittedMetric, width: int, dtype: DType) -> float:
    """A factor by which rounding cannot make a distance exceed a longer one.

    It covers the error in `allow_for_rounding`, in _kdtree.pyx, at the widest range of weights.
    """
    return 1 + 8 * float(np.finfo(dtype).eps) * (width + 2200) / min(fitted.p, 1)
