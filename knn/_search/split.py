"""A searcher that keeps the complete rows apart from the few that lack a cell.

A complete query gets the speed of a clean table among the complete rows, and goes on to the others
only if one of them could be near enough. A query that lacks a cell goes to `ForMissing`.
"""

import copy
import functools
import math
from typing import Self, TypeAlias

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._metrics.missing_cost import find_missing
from knn._runtime.errors import Renumbered
from knn._runtime.records import array, need, positions
from knn._runtime.types import DType, Floats, Integers, Record
from knn._search import compiled
from knn._search.compiled import Scan, Tree
from knn._search.means import ByMeans, suits_means, with_means
from knn._search.missing import ForMissing
from knn._search.parts import Found, Pairs, Part, Question, join
from knn._search.rows import Rows, slack
from knn._search.searcher import Groups, Listing, Neighbors, OwnNeighbors, Queries


class Split:
    """The complete rows are its first part. See `Searcher`, and `Scan` for the other methods."""

    def __init__(self, rows: Rows, fitted: FittedMetric, training: Rows | None = None) -> None:
        """`training` is what fixes the costs, if that is more than these rows."""
        self._rows, self._training = rows, training or rows
        self.fitted, self.dtype = fitted, rows.box.dtype
        self._reaches = [
            _reach(part.searcher.fitted, rows.width, self.dtype) for part in rows.parts
        ]
        self._by_means = ByMeans(rows, rows.filled[1:], fitted)  # for the incomplete rows
        self._for_missing: ForMissing | None = None  # only in a copy that serves one call

    @classmethod
    def of(
        cls, searcher: Scan, complete: Floats, others: Floats, numbers: Integers, n_jobs: int | None
    ) -> Self:
        """From a new searcher of the `complete` rows, and the `others` with their numbers."""
        n, lacking = len(complete) + len(others), find_missing(others)[1]
        columns = np.flatnonzero(lacking).tolist()
        cells = {i: np.concatenate([complete[:, i], others[:, i]]) for i in columns}
        fitted = searcher.fitted.taking_missing(lacking, cells)
        beside = searcher.alike(fitted, fitted.widened(others, ()), n_jobs)
        known = np.vstack([searcher.native.box(), others])
        parts = [
            Part(searcher, np.delete(np.arange(n + 1), numbers)),
            Part(beside, np.append(numbers, n)),
        ]
        filled = _as_filled(parts[0])
        if filled and (means := with_means(fitted, others)) is not None:
            filled.append(Part(Scan(searcher.fitted, means, n_jobs), parts[1].numbers))
        box = np.array([np.nanmin(known, axis=0), np.nanmax(known, axis=0)])
        rows = Rows(parts, box, filled if len(filled) == len(parts) else [])
        for part in parts + filled[1:]:
            rows.adopt(part.searcher)
        return cls(rows, fitted)

    def for_call(self, queries: Queries) -> Self:
        """A copy that keeps what it works out for these queries, for as long as it lasts."""
        asked = list(self.fitted.distributions)
        if queries is not None:
            asked = np.flatnonzero(find_missing(queries)[1]).tolist()
        columns = self._training.columns([i for i in asked if i not in self.fitted.distributions])
        ready = copy.copy(self)
        ready.fitted = self.fitted.taking_missing(np.zeros(self._rows.width, bool), columns)
        ready._for_missing = ForMissing(self._rows, ready.fitted, asked)
        return ready

    def lend_to(self, some: "Compiled") -> "Split":
        """Make what `only` gave serve the same call as this does."""
        ours = self._for_missing
        assert ours is not None
        lent = Split(_rows_of(some), self.fitted, self._training)
        lent._for_missing = ForMissing(lent._rows, self.fitted, ours.asked)
        return lent

    def __len__(self) -> int:
        return self._rows.size

    def nearest(self, queries: Queries, k: int, n_jobs: int | None, name: str) -> Neighbors:
        if queries is not None:
            return self._nearest(Question(queries, n_jobs, name), k)[1:3]
        distances, indices, rows = self.nearest_own(slice(0, len(self)), k, n_jobs, None)
        distances[rows], indices[rows] = distances.copy(), indices.copy()
        return distances, indices

    def nearest_own(self, own: slice, k: int, n_jobs: int | None, groups: Groups) -> OwnNeighbors:
        """In the order in which they are stored."""
        (complete, *_), count = self._rows.parts, own.stop - own.start
        n_complete, found = len(complete.searcher), Found.blank(count, k, self.dtype, len(self))
        has_own_search = n_complete > 1 and not complete.searcher.fitted.missing
        split = min(max(n_complete - own.start, 0), count) if has_own_search else 0
        queries, rows = self.stored_at(np.arange(own.start, own.stop)), np.empty(count, np.int64)
        question = Question(queries, n_jobs, "X", rows, groups)
        if split:
            some, width = slice(own.start, own.start + split), min(k, n_complete - 1)
            codes = None if groups is None else groups[complete.numbers[:-1]]
            first = complete.search(None, some, width, n_jobs, "X", own_rows=rows, groups=codes)
            found.put(slice(0, split), first)
            rows[:split] = complete.numbers[rows[:split]]
            self._take_in_others(found, question, np.arange(split))
        if split < count:
            rows[split:] = self._rows.order()[own.start + split : own.stop]
            found.put(rest := np.arange(split, count), self._nearest(question.only(rest), k))
        return found.distances, found.indices, rows

    def nearest_of(self, rows: Integers, k: int, n_jobs: int | None) -> Neighbors:
        return self.nearest(self._rows.at(rows), k, n_jobs, "X")

    def only(self, rows: Integers, n_jobs: int | None) -> "Split":
        parts = self._rows.only(self._rows.parts, rows, n_jobs)
        filled = parts[:1] + self._rows.only(self._rows.filled[1:], rows, n_jobs)
        some = Rows(parts, self._rows.box, filled if len(filled) == len(parts) == 2 else [])
        return Split(some, self.fitted, self._training)

    def within(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Listing:
        own = np.arange(len(self)) if queries is None else None
        question = Question(self.rows() if queries is None else queries, n_jobs, name, own)
        is_incomplete = find_missing(question.queries)[0]
        radii = np.broadcast_to(radii, is_incomplete.shape)
        found = [Pairs(*(np.empty(0, kind) for kind in (np.int64, *[self.dtype] * 2, np.int64)))]
        for i, (part, reach) in enumerate(zip(self._rows.parts, self._reaches, strict=True)):
            chosen = np.flatnonzero(~is_incomplete & (radii >= reach))
            if i:
                settled, rest = self._by_means.within(question.only(chosen), radii[chosen], chosen)
                found, chosen = found + settled, chosen[rest]
            if len(chosen):
                with Renumbered(chosen):
                    mapped = question.only(chosen).mapped(part.searcher.fitted)
                found.append(part.within(mapped, radii[chosen], chosen))
        if len(chosen := np.flatnonzero(is_incomplete)):
            some = question.only(chosen)
            found += self._ready(some.queries).within(some, radii[chosen], chosen)
        return join(found, len(radii))

    def count(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Integers:
        return np.diff(self.within(queries, radii, n_jobs, name)[2])

    def rows(self) -> Floats:
        """Without their costs."""
        return self._rows.whole()

    def stored_at(self, positions: Integers) -> Floats:
        """Without their costs. The positions rise."""
        return np.ascontiguousarray(self._rows.stored_at(positions))

    def rows_at(self, rows: Integers) -> Floats:
        """With their costs, as `fitted` measures them."""
        return self.fitted.widened(self._rows.at(rows), self.fitted.distributions)

    def record(self) -> Record:
        """The costs are worked out anew when it is read."""
        complete, (others, numbers) = self._rows.parts
        rows = {"rows": others.rows()[:, : self._rows.width].copy(), "numbers": numbers[:-1].copy()}
        return {"type": "Split", "complete": complete.searcher.record()} | rows

    def _nearest(self, question: Question, k: int) -> Found:
        is_incomplete = find_missing(question.queries)[0]
        if not is_incomplete.any():
            return self._nearest_to_complete(question, k)
        found = Found.blank(len(is_incomplete), k, self.dtype, len(self))
        ready = self._ready(question.queries)
        ways = (self._nearest_to_complete, ~is_incomplete), (ready.nearest, is_incomplete)
        for nearest, is_chosen in ways:
            if len(chosen := np.flatnonzero(is_chosen)):
                with Renumbered(chosen):
                    found.put(chosen, nearest(question.only(chosen), k))
        return found

    def _nearest_to_complete(self, question: Question, k: int) -> Found:
        part, every = self._rows.parts[0], np.arange(len(question.queries))
        found = first = _nearest_in(part, question, k)
        if first.keys.shape[1] < k:
            (found := Found.blank(len(every), k, self.dtype, len(self))).put(every, first)
        self._take_in_others(found, question, every)
        return found

    def _take_in_others(self, found: Found, question: Question, complete: Integers) -> None:
        """Improve on what the first part gave these complete queries."""
        for part, reach in zip(self._rows.parts[1:], self._reaches[1:], strict=True):
            if len(chosen := complete[found.distances[complete, -1] >= reach]):
                some, limits = question.only(chosen), found.distances[chosen, -1]
                k, slow = found.keys.shape[1], functools.partial(_nearest_in, part)
                with Renumbered(chosen):
                    found.take_in(chosen, self._by_means.nearest(some, k, limits, slow))

    def _ready(self, queries: Floats) -> ForMissing:
        ready = self._for_missing or self.for_call(queries)._for_missing
        assert ready is not None
        return ready


Compiled: TypeAlias = Scan | Split


def for_call(searcher: Compiled, queries: Queries) -> Compiled:
    """What answers the own rows, or queries of which some lack a cell. `searcher` is unchanged."""
    if isinstance(searcher, Split):
        return searcher.for_call(queries)
    if queries is None or searcher.fitted.missing:
        return searcher
    return Split(_rows_of(searcher), searcher.fitted).for_call(queries)


def from_record(record: Record) -> tuple[Compiled, int]:
    """The searcher, and the width of its queries."""
    if record["type"] != "Split":
        return compiled.from_record(record)
    searcher, width = compiled.from_record(record["complete"])
    metric, n = searcher.fitted.metric, len(searcher)
    need(metric.tabular and metric.tree and not searcher.fitted.missing, "the metric")
    others = array(record["rows"], searcher.dtype, (None, width), "the rows")
    need(find_missing(others)[0].all() and not np.isinf(others).any(), "a cell")
    numbers = positions(record["numbers"], np.int64, len(others), n + len(others), "a row's number")
    need((np.diff(numbers) > 0).all(), "a row's number")
    return Split.of(searcher, record["complete"]["rows"], others, numbers, None), width


def _rows_of(searcher: Compiled) -> Rows:
    if isinstance(searcher, Split):
        return searcher._rows
    part = Part(searcher, np.arange(len(searcher) + 1))
    return Rows([part], searcher.native.box(), _as_filled(part))


def _as_filled(complete: Part) -> list[Part]:
    """Complete rows need no means. A tree of them prunes better than the means would."""
    searcher = complete.searcher
    suits = suits_means(searcher.fitted, searcher.native.box().shape[1])
    return [complete] if suits and not isinstance(searcher, Tree) else []


def _nearest_in(part: Part, question: Question, k: int) -> Found:
    return part.nearest(question.mapped(part.searcher.fitted), k)


def _reach(fitted: FittedMetric, width: int, dtype: DType) -> float:
    """A distance under which no row of a part with this metric lies: one missing cell's least."""
    p, reaches = fitted.p, []
    for column, known in fitted.distributions.items():
        weight = np.float64(1 if fitted.weights is None else fitted.weights[column])
        with np.errstate(all="ignore"):
            size = np.float64(known.typical)
            if not min(weight, 1) * min(size, 1) ** min(p, 8) > np.finfo(dtype).tiny:
                return 0.0  # The term may underflow.
            size *= 1 if p == math.inf else weight ** (1 / p)
            reaches.append(min(size**p if fitted.root == "none" else size, np.finfo(dtype).max))
    return float(min(reaches, default=0)) / slack(fitted, width, dtype)
