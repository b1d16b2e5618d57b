"""Weigh a query's neighbours by ordinary kriging: the best weighted mean for a noisy smooth target.

The model is that the targets of two points at distance r differ, in half their mean square, by
`signal * (√(1 + r²) − 1)`, plus a noise of 1. A small signal gives every neighbour the same weight.
A large one gives a local linear fit where r is small, and interpolation where it is not. Unlike a
kernel of the distance, it counts a clump of neighbours about once, and corrects for a query that
lies to one side of them. Some weights are then negative.
"""

import functools
from typing import NamedTuple

import numpy as np

from knn._runtime.dispatch import build_of
from knn._runtime.threads import run, thread_count
from knn._runtime.types import Floats, Integers

_PART_TIME = 2e7  # nanoseconds, after which Ctrl-C is heard


class Targets(NamedTuple):
    """Row i stands for `width` numbers, all 0 but for `values[i]` in place `codes[i]`."""

    codes: Integers
    values: Floats
    width: int

    def at(self, rows: Integers | slice) -> "Targets":
        return Targets(self.codes[rows], self.values[rows], self.width)


class Neighborhoods(NamedTuple):
    """Float32 queries, and the numbers of their neighbours among the points."""

    points: Floats
    queries: Floats
    neighbors: Integers

    def weights(self, signal: float, n_jobs: int | None) -> Floats:
        """Each query's sum to 1."""
        weights = np.empty(self.neighbors.shape, np.float32)
        given = *self, np.ones(self.points.shape[1], np.float32), signal
        self._run(functools.partial(_loops().weigh, given, weights), 1, n_jobs)
        return weights

    def errors(
        self,
        scales: Floats,
        signal: float,
        targets: Targets,
        own_rows: Integers,
        n_jobs: int | None,
        is_full: bool = False,
    ) -> tuple[Floats, Floats]:
        """As `differentiate` in kriging_loops.pyx, with the columns multiplied by `scales`."""
        errors, d = np.empty(len(self.queries)), len(scales)
        gradients = np.empty((self._blocks(), 1 + (d * d if is_full else d)))
        given = (*self, scales.astype(np.float32), signal), own_rows, *targets, errors, gradients
        self._run(functools.partial(_loops().differentiate, *given), 3, n_jobs)
        return errors, gradients

    def _blocks(self) -> int:
        return -(-len(self.queries) // _loops().BLOCK)

    def _run(self, task: functools.partial[None], passes: int, n_jobs: int | None) -> None:
        k, d = self.neighbors.shape[1], self.points.shape[1]
        if blocks := self._blocks():
            cost = blocks * k * (100 + k * (passes * (d + 20) + k / 3) / 10)
            # Each part takes its own working memory, so there are few.
            parts = min(blocks, 2 * thread_count(n_jobs) + int(cost / _PART_TIME))
            ends = [blocks * part // parts for part in range(parts + 1)]
            run(lambda start, stop: task(ends[start], ends[stop]), parts, cost / parts, n_jobs)


def weighted_sums(
    weights: Floats, neighbors: Integers, targets: Targets, n_jobs: int | None
) -> Floats:
    """Of each query's neighbours' targets, as float64."""
    sums = np.zeros((len(weights), targets.width))
    task = functools.partial(_loops().add_up, weights, neighbors, *targets[:2], sums)
    run(task, len(sums), 3 * weights.shape[1], n_jobs)
    return sums


_loops = functools.partial(build_of, "kriging_loops", 32)
