"""One answer from several searchers."""

from typing import NamedTuple

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._runtime.errors import Renumbered
from knn._runtime.limits import check_memory
from knn._runtime.types import Array, DType, Floats, Integers
from knn._search.compiled import Scan
from knn._search.searcher import Groups, Listing, empty_neighbors

_MOST_LISTED = 1 << 18  # neighbours that are held while some are left out


class Found(NamedTuple):
    """The best neighbours among some of the rows, with their values of y if there are any."""

    keys: Floats  # Distances before the root, which can differ where the distances do not.
    distances: Floats
    indices: Integers
    targets: Array | None = None

    @classmethod
    def blank(cls, count: int, k: int, dtype: DType, n_rows: int) -> "Found":
        """Every place unfilled, as the kernels leave one."""
        distances, indices = empty_neighbors(count, k, dtype)
        distances[:], indices[:] = np.inf, n_rows
        return cls(distances.copy(), distances, indices)

    def put(self, chosen: Integers | slice, other: "Found") -> None:
        """Make `other` the first neighbours of the chosen queries."""
        for ours, theirs in zip(self[:3], other[:3], strict=True):
            ours[chosen, : theirs.shape[1]] = theirs

    def take_in(self, chosen: Integers, other: "Found") -> None:
        """Let the neighbours of the chosen queries among other rows compete.

        They come by key, then by distance, which differs where keys overflowed, then by row.
        """
        close = np.flatnonzero(other.keys[:, 0] <= self.keys[chosen, -1])
        pairs = zip(self[:3], other[:3], strict=True)
        keys, distances, rows = (np.hstack([a[chosen[close]], b[close]]) for a, b in pairs)
        best = np.lexsort((rows, distances, keys))[:, : self.keys.shape[1]]
        self.put(chosen[close], Found(keys, distances, rows).at(best))

    def at(self, places: Integers) -> "Found":
        queries = np.arange(len(places))[:, None]
        return Found._make(None if part is None else part[queries, places] for part in self)


class Pairs(NamedTuple):
    """Queries and rows within their radii, sorted by query, key and row."""

    queries: Integers
    keys: Floats
    distances: Floats
    indices: Integers


class Question(NamedTuple):
    """Queries, with what a search of them needs."""

    queries: Floats
    n_jobs: int | None
    name: str
    own: Integers | None = None  # each query's row, if that is left out
    groups: Groups = None  # If given, so is its group.

    def only(self, chosen: Integers) -> "Question":
        own = None if self.own is None else self.own[chosen]
        return self._replace(queries=self.queries[chosen], own=own)

    def mapped(self, fitted: FittedMetric) -> "Question":
        return self._replace(queries=fitted.mapped(self.queries, self.name, self.n_jobs))


class Part(NamedTuple):
    """Some of the rows of a whole. It takes mapped queries, and answers in the whole's numbers."""

    searcher: Scan
    numbers: Integers  # of its rows, rising, and last the whole's length, for an unfilled place

    def nearest(self, question: Question, k: int) -> Found:
        """Fewer than k if it has fewer rows."""
        queries, n_jobs, name, own, groups = question
        k = min(k, len(self.searcher))
        if own is None:
            return self.search(queries, slice(0, len(queries)), k, n_jobs, name)
        found = Found.blank(len(queries), k, queries.dtype, self.numbers[-1])
        pending, width = np.arange(len(queries)), k + 1
        while len(pending):
            width = min(width, len(self.searcher))
            for some in np.array_split(pending, -(-len(pending) // (_MOST_LISTED // width + 1))):
                wide = self.search(queries[some], slice(0, len(some)), width, n_jobs, name)
                mine, rows = own[some, None], wide.indices
                out = mine == rows if groups is None else groups[mine] == groups[rows]
                wide.keys[out], wide.distances[out], rows[out] = np.inf, np.inf, self.numbers[-1]
                found.put(some, wide.at(np.argsort(out, axis=1, kind="stable")[:, :k]))
            is_short = found.indices[pending, -1] == self.numbers[-1]
            pending, width = pending[is_short & (width < len(self.searcher))], 4 * width
        return found

    def search(
        self, Q: Floats | None, some: slice, k: int, n_jobs: int | None, name: str, **more: Groups
    ) -> Found:
        """See `Scan.search`."""
        keys = np.full((some.stop - some.start, k), np.inf, self.searcher.dtype)
        distances, rows = self.searcher.search(Q, some, k, n_jobs, name, keys=keys, **more)
        return Found(keys, distances, self.numbers[rows])

    def within(self, question: Question, radii: Floats, chosen: Integers) -> Pairs:
        """`question` and `radii` are those of the `chosen` queries."""
        (queries, n_jobs, name, own, _), native = question, self.searcher.native
        with Renumbered(chosen):
            counts = native.count_within(queries, radii, n_jobs, name)
        offsets = np.append(0, np.cumsum(counts))
        check_memory(64 * int(total := offsets[-1]), f"The {total:,} neighbours")
        (keys, distances), rows = np.empty((2, total), queries.dtype), np.empty(total, np.int64)
        if total:
            native.list_counted(queries, radii, offsets, n_jobs, name, keys, distances, rows)
        pairs = Pairs(np.repeat(chosen, counts), keys, distances, self.numbers[rows])
        if own is None:
            return pairs
        kept = pairs.indices != np.repeat(own, counts)
        return Pairs._make(part[kept] for part in pairs)


def join(parts: list[Pairs], count: int) -> Listing:
    """The listing of `count` queries. Only those with rows in several parts are sorted anew."""
    sizes, sources = np.zeros((2, count), np.int64)
    for part in parts:
        found = np.bincount(part.queries, minlength=count)
        sizes, sources = sizes + found, sources + (found > 0)
    offsets, filled = np.append(0, np.cumsum(sizes)), [part for part in parts if len(part.queries)]
    if len(filled) < 2:
        return *(filled or parts)[0][2:], offsets
    queries, keys, distances, rows = map(np.concatenate, zip(*filled, strict=True))
    order = np.argsort(queries, kind="stable")
    mixed = order[places := np.repeat(sources > 1, sizes)]
    order[places] = mixed[np.lexsort((rows[mixed], distances[mixed], keys[mixed], queries[mixed]))]
    return distances[order], rows[order], offsets


def merge(parts: list[Found], k: int) -> Found:
    """The k best of consecutive parts. A stable sort leaves ties in the order of their rows."""
    order = [np.hstack([part.keys for part in parts])]
    if np.isinf(order[0]).any():  # Keys that overflowed leave the order to the distances.
        order.insert(0, np.hstack([part.distances for part in parts]))
    best = np.lexsort(order)[:, :k]
    queries = np.arange(len(best))[:, None]
    return Found._make(
        None if arrays[0] is None else np.concatenate(arrays, axis=1)[queries, best]
        for arrays in zip(*parts, strict=True)
    )
