"""From neighbours to predictions. Nothing here knows how the neighbours were found."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from knn._data.arrays import as_numbers
from knn._data.labels import Labels
from knn._runtime.checks import check_choice, seed_from
from knn._runtime.errors import cell_error
from knn._runtime.threads import run
from knn._runtime.types import FLOAT64, Data, Floats, Integers, Seed, VoteWeights
from knn._voting import tally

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
    """The rule that settles an even vote, with its seed if it draws lots. See tie_break.pxd."""

    rule: str
    seed: int | None

    @classmethod
    def of(cls, rule: str, random_state: Seed) -> Self:
        check_choice(rule, "tie_break", tuple(tally.TIE_RULES))
        return cls(rule, seed_from(random_state) if rule == "random" else None)

    def draw(self, get_queries: Callable[[], Floats]) -> Draws | None:
        """Each query's lot, from its values and not its place. Only "random" needs the queries."""
        if self.seed is None:
            return None
        queries = get_queries()
        draws = np.empty(len(queries), np.uint64)
        tally.hash_rows(queries, self.seed, draws)
        return draws


class Ballots(NamedTuple):
    """Each query's neighbours, whose first k vote once for each of `ks`."""

    indices: Integers
    weights: Floats | None
    draws: Draws | None
    ks: Integers
    n_jobs: int | None


def vote(ballots: Ballots, labels: Labels, rule: str, shares: Floats | None = None) -> Integers:
    """The code of the winning class, by query and k. Fills the zeroed `shares`, by class."""
    indices, weights, draws, ks, n_jobs = ballots
    winners = np.empty((len(indices), len(ks)), np.int64)
    given = indices, weights, labels.codes, labels.weights, tally.TIE_RULES[rule], draws, ks
    task = functools.partial(tally.tally, *given, winners, shares)
    run(task, len(indices), indices.shape[1] * _VOTE_COST, n_jobs)
    return winners


def average(ballots: Ballots, targets: Floats) -> Floats:
    """The weighted mean of the neighbours' targets, by query, k and column."""
    indices, weights, _, ks, n_jobs = ballots
    targets = targets[:, None] if targets.ndim == 1 else targets
    means = np.empty((len(indices), len(ks), targets.shape[1]))
    task = functools.partial(tally.average, indices, weights, targets, ks, means)
    run(task, len(indices), indices.shape[1] * targets.shape[1] * _VOTE_COST, n_jobs)
    return means
