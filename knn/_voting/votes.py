"""From neighbours to predictions. Nothing here knows how the neighbours were found."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from knn._data.arrays import as_numbers
from knn._data.labels import Labels
from knn._runtime.checks import check_choice, seed_from
from knn._runtime.errors import Renumbered, cell_error
from knn._runtime.threads import run
from knn._runtime.types import FLOAT64, Array, Data, Floats, Integers, Places, Seed, VoteWeights
from knn._voting import tally
from knn._voting.row_hashes import hash_rows

Draws = np.ndarray[Any, np.dtype[np.uint64]]

_VOTE_COST = 4  # Nanoseconds.


def check_weights(weights: VoteWeights) -> None:
    if weights is not None and not callable(weights):
        check_choice(weights, "weights", ("uniform", "distance"), "a function of the distances")


def weigh(distances: Floats, weights: VoteWeights) -> Floats | None:
    """Each neighbour's weight, at most 1, or None if all count alike."""
    if callable(weights):
        return _checked_weights(weights(distances), distances.shape)
    check_weights(weights)
    if weights != "distance":
        return None
    inverses = np.empty(distances.shape)
    tally.invert(distances, inverses)
    return inverses


def _checked_weights(returned: Data, shape: tuple[int, ...]) -> Floats:
    name = "The result of weights"
    weights = as_numbers(returned, name, FLOAT64)
    if weights.shape != shape:
        raise ValueError(f"{name} must have the distances' shape {shape}, not {weights.shape}.")
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        fault = f"the value {weights.flat[np.argmin(valid)]}"
        raise cell_error(name, fault, ~valid, "Weights must be finite and not negative.")
    largest = weights.max(axis=1, keepdims=True)
    if not largest.all():
        raise cell_error(name, "only zeros, starting", largest == 0, "Some neighbour must count.")
    return np.ldexp(weights, -np.frexp(largest)[1])  # A power of two keeps ties tied.


class TieBreak(NamedTuple):
    """The rule for ties, among rows and among classes. See shared_places.pxd and tie_break.pxd."""

    rule: str
    seed: int | None = None  # if it draws lots
    own_draws: Draws | None = None  # the training rows' lots

    @classmethod
    def of(cls, rule: str, random_state: Seed) -> Self:
        check_choice(rule, "tie_break", tuple(tally.TIE_RULES))
        return cls(rule, seed_from(random_state) if rule == "random" else None)

    @property
    def shares_places(self) -> bool:
        return self.rule != "first"

    def draw(self, queries: Floats | None) -> Draws | None:
        """Each query's lot, from its values and not its place. None is the training rows."""
        if self.seed is None or queries is None:
            return self.own_draws
        return hash_rows(np.ascontiguousarray(queries), self.seed)


class NeighborLists(NamedTuple):
    """Some queries' neighbours, nearest first, with room for those that tie with the k-th."""

    distances: Floats
    indices: Integers
    counts: Integers | None = None  # how many rows each entry stands for, if not always one
    targets: Floats | None = None  # what `indices` point into, if not the training rows' targets
    places: Places = slice(0, None)  # which queries they are
    unfinished: bytearray | None = None  # gets 1 where a list proves too short, if any can

    def at_places(self, k: int) -> Floats:
        """The distances of the k nearest rows."""
        if self.counts is None:
            return self.distances[:, :k]
        distances = np.empty((len(self.distances), k), self.distances.dtype)
        tally.spread(self.distances, self.counts, distances)
        return distances

    def tied_with(self, distances: Floats) -> Array:
        """Which entries tie with their query's value in `distances`."""
        tied = np.empty(self.distances.shape, np.uint8)
        tally.mark_ties(self.distances, distances, tied)
        return tied.view(bool)


class Ballots(NamedTuple):
    """The first k places vote, once for each of `ks`."""

    lists: NeighborLists
    weights: Floats | None  # of each place
    draws: Draws | None
    ks: Integers
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        lists: NeighborLists,
        weights: VoteWeights,
        draws: Draws | None,
        ks: Integers,
        n_jobs: int | None,
    ) -> Self:
        """`draws` are those of all the queries."""
        weighed = None
        if not (type(weights) is str and weights == "uniform"):
            with Renumbered(lists.places):
                weighed = weigh(lists.at_places(ks[-1]), weights)
        return cls(lists, weighed, None if draws is None else draws[lists.places], ks, n_jobs)


def vote(ballots: Ballots, labels: Labels, rule: str, shares: Floats | None = None) -> Integers:
    """The code of the winning class, by query and k. Fills the zeroed `shares`, by class."""
    count, width = ballots.lists.indices.shape
    winners = np.zeros((count, len(ballots.ks)), np.int64)
    if count == 1:  # Going through the pool would add a twentieth to one prediction.
        tally.tally(ballots, labels, rule, winners, shares, 0, 1)
    else:
        task = functools.partial(tally.tally, ballots, labels, rule, winners, shares)
        run(task, count, width * _VOTE_COST, ballots.n_jobs)
    return winners


def average(ballots: Ballots, targets: Floats, rule: str) -> Floats:
    """The weighted mean of the neighbours' targets, by query, k and column."""
    count, width = ballots.lists.indices.shape
    targets = targets if ballots.lists.targets is None else ballots.lists.targets
    means = np.zeros((count, len(ballots.ks), targets.shape[1]))
    task = functools.partial(tally.average, ballots, targets, rule, means)
    run(task, count, width * targets.shape[1] * _VOTE_COST, ballots.n_jobs)
    return means
