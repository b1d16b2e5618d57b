"""The tasks that turn the shards' neighbours into predictions.

Each shard gives its k nearest rows and, where more rows tie with the last of those, a tally of that
whole tie. No shard's k-th is nearer than the k-th of all, so a shard's part of the tie for that
place is either listed or tallied. Merging keeps this true, so one pass over the shards is enough.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from knn._runtime.errors import Renumbered
from knn._runtime.types import Array, Floats, Integers, VoteWeights
from knn._search.parts import Found
from knn._voting.copies import sets_of
from knn._voting.outcomes import Classes, Values
from knn._voting.poll import CHUNK_CELLS
from knn._voting.votes import Ballots, NeighborLists, TieBreak, weigh
from knn.distributed.sharded_index import Tasks
from knn.distributed.shards import Block, Shard

# From ballots, and the codes or columns of numbers that they point into, to a row for each query.
Decide = Callable[[Ballots, Array], Array]


class Tally(NamedTuple):
    """Counts of rows, by query and class code, or by query with their mean targets."""

    queries: Integers
    counts: Integers
    targets: Array

    def only(self, entries: Array | slice) -> Self:
        return type(self)(*(field[entries] for field in self))

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        """Sorted by query."""
        queries, counts, targets = map(np.concatenate, zip(*parts, strict=True))
        has_codes = targets.ndim == 1
        keys = queries * (targets.max(initial=0) + 1) + targets if has_codes else queries
        _, firsts, set_of = np.unique(keys, return_index=True, return_inverse=True)
        counts, means = sets_of(set_of, firsts, None if has_codes else targets, counts)
        return cls(queries[firsts], counts, targets[firsts] if means is None else means)


class Voters(NamedTuple):
    """Each query's nearest rows among some shards, and its last tie if that is not all listed."""

    distances: Floats
    targets: Array
    last_tie: Tally


def tasks_for(ties: TieBreak, weights: VoteWeights, decide: Decide) -> Tasks:
    finish = functools.partial(_vote, ties, weights, decide)
    return Tasks(finish, _search, _merge) if ties.shares_places else Tasks(finish)


def elect(outcome: Classes, probabilities: bool, ballots: Ballots, codes: Integers) -> Array:
    outcome = outcome._replace(outputs=[labels := outcome.outputs[0]._replace(codes=codes)])
    if probabilities:
        return outcome.shares(ballots)[0]
    return labels.classes[outcome.winners(ballots)[0][:, 0]]


def mean(outcome: Values, ballots: Ballots, targets: Floats) -> Array:
    means = outcome._replace(targets=targets).means(ballots)[0]
    return means.reshape(-1, *outcome.targets.shape[1:])


def _search(shard: Shard, queries: Block, k: int, box: Floats) -> Voters:
    k, numbers, tallies = min(k, len(shard.searcher)), np.arange(len(queries.rows)), []

    def note(lists: NeighborLists) -> list[Array]:
        table = shard.columns if lists.targets is None else lists.targets
        distances, indices, counts = lists.at_places(k), lists.indices, lists.counts
        tied = lists.tied_with(distances[:, -1])
        spills = tied[:, k : k + 1].any(axis=1) | (counts is not None)
        if lists.unfinished is not None:
            lists.unfinished[:] = tied[:, -1].tobytes()
            spills &= ~tied[:, -1]  # Those are asked again.
        rows, entries = _cells(tied[spills], np.flatnonzero(spills))
        sizes = np.ones_like(rows) if counts is None else counts[rows, entries]
        tally = Tally(numbers[lists.places][rows], sizes, table[indices[rows, entries]])
        tallies.append(Tally.total([tally]))
        if counts is not None:
            places = np.diff(np.minimum(counts.cumsum(axis=1), k), prepend=0)
            indices = np.repeat(indices, places.ravel()).reshape(-1, k)
        return [distances, table[indices[:, :k]]]

    with Renumbered(queries.first):
        distances, targets = shard.poll(queries, box).all(k, note, k * shard.columns[0].size)
    return Voters(distances, targets, Tally.total(tallies))


def _merge(k: int, *parts: Voters) -> Voters:
    distances = np.hstack([part.distances for part in parts])
    every, order = np.arange(len(distances))[:, None], np.argsort(distances, axis=1, kind="stable")
    distances, following = distances[every, order[:, :k]], distances[every, order[:, k : k + 1]]
    last = distances[:, -1]
    tallies = [
        tally.only(_tied(listed[tally.queries, -1:], last[tally.queries])[:, 0])
        for listed, _, tally in parts
    ]
    spills = np.asarray(_tied(following, last).any(axis=1))
    spills[np.concatenate([tally.queries for tally in tallies])] = True
    for part, tally in zip(parts, tallies.copy(), strict=True):
        untallied = spills.copy()
        untallied[tally.queries] = False
        some = np.flatnonzero(untallied)
        rows, entries = _cells(_tied(part.distances[some], last[some]), some)
        tallies.append(Tally(rows, np.ones_like(rows), part.targets[rows, entries]))
    targets = np.concatenate([part.targets for part in parts], axis=1)[every, order[:, :k]]
    return Voters(distances, targets, Tally.total(tallies))


def _vote(
    ties: TieBreak, weights: VoteWeights, decide: Decide, found: Found | Voters, queries: Block
) -> list[Array]:
    with Renumbered(queries.first):
        weighed = weigh(found.distances, weights)
    draws, ks, results = ties.draw(queries.rows), np.array(found.distances.shape[1:]), []
    for some, distances, counts, targets in _entries(found):
        lists = NeighborLists(distances, np.arange(distances.size).reshape(distances.shape), counts)
        own_weights = None if weighed is None else weighed[some]
        own_draws = None if draws is None else draws[some]
        table = targets.reshape(distances.size, *targets.shape[2:])
        results.append(decide(Ballots(lists, own_weights, own_draws, ks, 1), table))
    return [np.concatenate(results)]


def _entries(found: Found | Voters) -> Iterator[tuple[slice, Floats, Integers | None, Array]]:
    """Some queries at a time, with their entries' distances, counts and targets."""
    if isinstance(found, Found):
        assert found.targets is not None
        yield slice(None), found.distances, None, found.targets
        return
    (count, k), tally = found.distances.shape, found.last_tie
    starts = np.searchsorted(tally.queries, np.arange(count + 1))
    more = int(np.diff(starts).max())
    for first in range(0, count, step := CHUNK_CELLS // (k + more) + 1):
        some = slice(first, stop := min(first + step, count))
        # The tally's entries follow the listed ones, and count in place of those that tie.
        distances, targets = (_widened(a[some], more) for a in (found.distances, found.targets))
        is_tallied = np.diff(starts[first : stop + 1])[:, None] > 0
        counts = (~(_tied(distances, distances[:, -1]) & is_tallied)).astype(np.int64)
        counts[:, k:] = 0
        own = tally.only(entries := np.arange(starts[first], starts[stop]))
        at = own.queries - first, k + entries - starts[own.queries]
        counts[at], targets[at] = own.counts, own.targets
        yield some, distances, counts, targets


def _cells(chosen: Array, queries: Integers) -> tuple[Integers, Integers]:
    """The query and the entry of each true cell. `chosen` has a row for each of `queries`."""
    rows, entries = np.nonzero(chosen)
    return queries[rows], entries


def _tied(distances: Floats, last: Floats) -> Array:
    return NeighborLists(distances, np.empty(0, np.int64)).tied_with(last)


def _widened(entries: Array, more: int) -> Array:
    return np.concatenate([entries, np.repeat(entries[:, -1:], more, axis=1)], axis=1)
