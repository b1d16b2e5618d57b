"""From neighbours to predictions. Nothing here knows how the neighbours were found."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from knn import _votes
from knn._labels import Labels
from knn._parallel import run
from knn._validation import (
    FLOAT64,
    Floats,
    Integers,
    as_numbers,
    cell_error,
    check_choice,
    seed_from,
)

Weights: TypeAlias = "str | Callable[[Any], Any] | None"
Draws: TypeAlias = "np.ndarray[Any, np.dtype[np.uint64]]"

_VOTE_COST = 4  # Nanoseconds.


def check_weights(weights: Weights) -> None:
    if weights is not None and not callable(weights):
        check_choice(weights, "weights", ("uniform", "distance"), "a function of the distances")


def weigh(distances: Floats, weights: Weights) -> Floats | None:
    """Each neighbour's weight, at most 1, or None if all count alike."""
    if callable(weights):
        return _checked_weights(weights(distances), distances.shape)
    check_weights(weights)
    if weights != "distance":
        return None
    inverses = np.empty(distances.shape)
    _votes.invert(distances, inverses)
    return inverses


def _checked_weights(returned: Any, shape: tuple[int, ...]) -> Floats:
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


class TieBreak:
    """The rule that settles an even vote, with its seed if it draws lots."""

    def __init__(self, rule: str, random_state: Any) -> None:
        check_choice(rule, "tie_break", tuple(_votes.TIE_RULES))
        self.rule = rule
        self.seed = seed_from(random_state) if rule == "random" else None

    def draw(self, get_queries: Callable[[], Floats]) -> Draws | None:
        """Each query's lot, from its values and not its place. Only "random" needs the queries."""
        if self.seed is None:
            return None
        queries = get_queries()
        draws = np.empty(len(queries), np.uint64)
        _votes.hash_rows(queries, self.seed, draws)
        return draws


def vote(
    indices: Integers,
    weights: Floats | None,
    labels: Labels,
    rule: str,
    draws: Draws | None,
    ks: Integers,
    n_jobs: int | None,
    shares: Floats | None = None,
) -> Integers:
    """The code of each row's winning class, by its first k neighbours for each of `ks`.

    Fills the zeroed `shares` with every class's share.
    """
    count, k = indices.shape
    winners = np.empty((count, len(ks)), np.int64)
    ballots = indices, weights, labels.codes, labels.weights, _votes.TIE_RULES[rule], draws, ks
    run(functools.partial(_votes.tally, *ballots, winners, shares), count, k * _VOTE_COST, n_jobs)
    return winners


def average(
    indices: Integers, weights: Floats | None, targets: Floats, ks: Integers, n_jobs: int | None
) -> Floats:
    """The weighted mean of each row's first k neighbours, by row, k and column of `targets`."""
    count, k = indices.shape
    means = np.empty((count, len(ks), targets.shape[1]))
    task = functools.partial(_votes.average, indices, weights, targets, ks, means)
    run(task, count, k * targets.shape[1] * _VOTE_COST, n_jobs)
    return means
