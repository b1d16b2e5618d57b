"""The training rows of a table that is held in parts, and searchers made of some of them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._runtime.types import DType, Floats, Integers
from knn._search.compiled import Scan
from knn._search.parts import Part

BLOCK_CELLS = 1 << 17


class Rows(NamedTuple):
    """Its methods give the cells alone, without any costs."""

    parts: list[Part]
    box: Floats  # the lows and highs of the known cells
    filled: list[Part]  # the same parts with means for the missing cells, or none: see means.py

    @property
    def size(self) -> int:
        return int(self.parts[0].numbers[-1])

    @property
    def width(self) -> int:
        return int(self.box.shape[1])

    def at(self, rows: Integers) -> Floats:
        cells = np.empty((len(rows), self.width), self.box.dtype)
        for part, here, places in _find(self.parts, rows):
            cells[here] = part.searcher.rows_at(places)[:, : self.width]
        return cells

    def only(self, parts: list[Part], rows: Integers, n_jobs: int | None) -> list[Part]:
        """What these parts hold of `rows`, as parts of a whole made of those in this order."""
        return [
            Part(self.adopt(part.searcher.only(places, n_jobs)), np.append(here, len(rows)))
            for part, here, places in _find(parts, rows)
        ]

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
        if len(self.parts) == 1:
            return self.parts[0].searcher.order()
        return np.concatenate([numbers[searcher.order()] for searcher, numbers in self.parts])

    def blocks(self) -> Iterator[Integers]:
        """All positions. The blocks come scattered, so that near rows turn up early in a tree."""
        step = BLOCK_CELLS // self.width + 1
        starts = np.arange(0, self.size, step)
        for start in starts[np.argsort(np.arange(len(starts)) * (math.sqrt(5) - 1) / 2 % 1)]:
            yield np.arange(start, min(start + step, self.size))

    def columns(self, wanted: list[int]) -> dict[int, Floats]:
        """In no particular order of the rows."""
        first, *others = (np.asarray(searcher.native).T for searcher, _ in self.parts)
        return {i: np.append(first[i], others[0][i]) if others else first[i] for i in wanted}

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

    def part_of(
        self, cells: Floats, numbers: Integers, fitted: FittedMetric, asked: list[int]
    ) -> Part:
        """A scan of these rows, for queries that lack cells only in the `asked` columns."""
        rising = np.argsort(numbers)
        searcher = Scan(fitted, fitted.widened(cells[rising], asked), 1)
        return Part(self.adopt(searcher), np.append(numbers[rising], self.size))


def _find(parts: list[Part], rows: Integers) -> Iterator[tuple[Part, Integers, Integers]]:
    """Each part that holds some of `rows`, which those are, and their numbers in the part."""
    for part in parts:
        places = np.searchsorted(part.numbers, rows)
        if len(here := np.flatnonzero(part.numbers[places] == rows)):
            yield part, here, places[here]


def slack(fitted: FittedMetric, width: int, dtype: DType) -> float:
    """A factor by which rounding cannot make a distance exceed a longer one.

    It covers the error in `allow_for_rounding`, in _kdtree.pyx, at the widest range of weights.
    """
    return 1 + 8 * float(np.finfo(dtype).eps) * (width + 2200) / min(fitted.p, 1)
