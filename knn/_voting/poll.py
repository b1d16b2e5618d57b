"""List each query's neighbours, as many as it takes to see the whole tie for the last place."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from knn._runtime.errors import Renumbered, RowError
from knn._runtime.limits import check_memory
from knn._runtime.progress import Progress
from knn._runtime.threads import thread_count
from knn._runtime.types import Array, Floats, Integers, Places
from knn._search.searcher import Groups, Queries, Searcher
from knn._voting.copies import Copies, Sets, sets_of
from knn._voting.votes import NeighborLists

Decide = Callable[[NeighborLists], list[Array]]  # Each array has a row for each query.
CHUNK_CELLS = 1 << 20  # Neighbours and results held at once: up to 24 bytes each.
_MANY, _TRIAL = 4096, 192  # Of so many queries, a few go first to show whether ties are common.


class Poll:
    """Asks for one neighbour more than k, and for many more where that one ties and matters."""

    def __init__(
        self,
        searcher: Searcher,
        copies: Copies | None,
        queries: Queries,
        n_jobs: int | None,
        shares_places: bool,
        groups: Groups = None,
    ) -> None:
        self._searcher, self._copies, self._queries = searcher, copies, queries
        self._n_jobs, self._spare, self._groups = n_jobs, int(shares_places), groups

    def all(self, k: int, decide: Decide, width: int) -> list[Array]:
        """`decide`'s arrays for all queries, which hold `width` values a query between them."""
        count = len(self._searcher if (queries := self._queries) is None else queries)
        if queries is not None and count < _MANY and count * (k + width) <= CHUNK_CELLS:
            return self._answer(slice(0, count), k, decide)[1]
        check_memory(8 * count * width, "The predictions")
        results: list[Array] = []
        for places, parts in self.chunks(k, decide, width):
            results = results or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[places] = part
        return results

    def chunks(self, k: int, decide: Decide, width: int) -> Iterator[tuple[Places, list[Array]]]:
        """Some queries at a time, and their results."""
        count = len(self._searcher if self._queries is None else self._queries)
        size = max(CHUNK_CELLS // (k + width), thread_count(self._n_jobs))
        with Progress(count, "Searching") as progress:
            trial = min(_TRIAL, size) if self._spare and count >= _MANY else 0
            for start, stop in itertools.pairwise(sorted({0, *range(trial, count, size), count})):
                yield self._answer(slice(start, stop), k, decide)
                progress.reach(stop)

    def _answer(self, places: Places, k: int, decide: Decide) -> tuple[Places, list[Array]]:
        """A slice of own rows is in the searcher's order, so this returns their numbers too."""
        found = self._lists(places, k + self._spare)
        results, is_first_try, places = decide(found), isinstance(places, slice), found.places
        if found.unfinished is not None and 1 in found.unfinished:
            again, wider = np.flatnonzero(np.frombuffer(found.unfinished, bool)), 4 * k + 8
            if is_first_try and len(again) > len(found.indices) / 16:
                self._spare = k // 4 + 6  # A longer list costs less than a second search.
            numbers = again + places.start if isinstance(places, slice) else places[again]
            for start in range(0, len(again), size := CHUNK_CELLS // wider + 1):
                parts = self._answer(numbers[start : start + size], wider, decide)[1]
                for result, part in zip(results, parts, strict=True):
                    result[again[start : start + size]] = part
        return places, results

    def _lists(self, places: Places, width: int) -> NeighborLists:
        copies, n_jobs, counts, targets = self._copies, self._n_jobs, None, None
        searcher = self._searcher if copies is None else copies.searcher
        width = min(width, available := len(searcher))
        if self._queries is not None:
            try:
                distances, indices = searcher.nearest(self._queries[places], width, n_jobs, "X")
            except RowError:  # Entering the block first would add a twentieth to one prediction.
                with Renumbered(places):
                    raise
        elif copies is not None:
            distances, indices = _nearest_of(searcher, copies.set_of[places], width, n_jobs)
        elif isinstance(places, slice):
            width = min(width, available := available - 1)
            distances, indices, places = searcher.nearest_own(places, width, n_jobs, self._groups)
        else:
            distances, indices = searcher.nearest_of(places, width, n_jobs)
            groups = self._groups
            own, others = (places, indices) if groups is None else (groups[places], groups[indices])
            counts = (others != own[:, None]).astype(np.int64)
        if copies is not None:
            counts, targets, indices = self._as_rows(copies, indices, places)
        unfinished = bytearray(len(indices)) if self._spare and width < available else None
        return NeighborLists(distances, indices, counts, targets, places, unfinished)

    def _as_rows(
        self, copies: Copies, found: Integers, places: Places
    ) -> tuple[Integers, Floats | None, Integers]:
        """The counts of the sets that were found, and a table of their targets or rows of them."""
        counts, means = copies.sets.counts[found], copies.sets.means
        if self._queries is not None:
            return counts, means, copies.firsts[found] if means is None else found
        own = self._left_out(copies, found, places)
        counts -= own.counts
        if means is None or own.means is None:
            return counts, None, copies.firsts[found]
        means, ratios = means[found], (own.counts / np.maximum(counts, 1))[..., None]
        means += (means / 2 - own.means / 2) * ratios * 2 * (counts > 0)[..., None]
        return counts, means.reshape(found.size, -1), np.arange(found.size).reshape(found.shape)

    def _left_out(self, copies: Copies, found: Integers, places: Places) -> Sets:
        """The part of each set that is the query's own row, or in its group."""
        if self._groups is None:
            means = None if copies.targets is None else copies.targets[places, None]
            return Sets(found == copies.set_of[places, None], means)
        keys, (counts, means) = self._sets_by_group
        wanted = found * len(self._groups) + self._groups[places, None]
        at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return Sets(counts[at] * (keys[at] == wanted), None if means is None else means[at])

    @functools.cached_property
    def _sets_by_group(self) -> tuple[Integers, Sets]:
        assert self._copies is not None
        assert self._groups is not None
        pairs = self._copies.set_of * len(self._groups) + self._groups
        keys, firsts, set_of = np.unique(pairs, return_index=True, return_inverse=True)
        return keys, sets_of(set_of, firsts, self._copies.targets)


def _nearest_of(
    searcher: Searcher, rows: Integers, k: int, n_jobs: int | None
) -> tuple[Floats, Integers]:
    """Where `rows` repeat, each is searched once."""
    if len(rows) <= len(searcher):
        return searcher.nearest_of(rows, k, n_jobs)
    distances, indices = searcher.nearest_of(np.arange(len(searcher)), k, n_jobs)
    return distances[rows], indices[rows]
