"""What a race is made of: a problem, its contestants, and a check of their answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

OURS, FLOOR = "knn", "floor"
PHASES = ("build", "query", "total")

Query = Callable[[], Any]


@dataclass(frozen=True)
class Problem:
    """The input that every contestant gets."""

    X: Any  # An array or a pandas frame, and Q likewise.
    Q: Any
    y: np.ndarray | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    threads: int = 1

    @cached_property
    def points(self) -> list[np.ndarray]:
        """The queries as 1-D arrays, sliced once so that a loop of single calls times only them."""
        return list(self.Q)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """The same as arrays of one row."""
        return [self.Q[i : i + 1] for i in range(len(self.Q))]

    def pilot(self, share: float) -> Self:
        """A share of the queries, in runs: scans owe much of their speed to their order."""
        runs = np.array_split(np.arange(len(self.Q)), 8)
        chosen = np.concatenate([run[: max(1, round(share * len(run)))] for run in runs])
        return replace(self, Q=self.Q.take(chosen, axis=0))

    def miniature(self) -> Self:
        """Enough to trigger lazy imports and start thread pools before the clock runs."""
        n = max(512, self.options.get("k", 0))
        return replace(self, X=self.X[:n], Q=self.Q[:64], y=None if self.y is None else self.y[:n])

    def checked_rows(self) -> np.ndarray:
        count = self.options.get("checked", 32)
        return np.unique(np.linspace(0, len(self.Q) - 1, count).astype(int))


@dataclass(frozen=True)
class Contestant:
    """One library's way to solve a kind of problem."""

    name: str
    module: str
    # build(module, problem, **setting) is the timed build, and returns the timed query.
    build: Callable[..., Query]
    # read(result, row) is one query's answer, in the form that the case's check takes. Not timed.
    read: Callable[[Any, int], Any]
    settings: Sequence[Mapping[str, Any]] = ({},)
    # A query may prepare the index for later ones, so no build is timed on two of them.
    lazy: bool = False
    # It compiles code that a small problem does not reach, so it warms up on the whole one.
    compiles: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    # problem(rng, scale) raises FileNotFoundError where its data is absent.
    problem: Callable[[np.random.Generator, float], Problem]
    contestants: Sequence[Contestant]
    # check(problem) returns a judge of the answers to problem.checked_rows(). Where peers are
    # approximate, its verdict is their recall, and 1 means exact.
    check: Callable[[Problem], Callable[[list[Any]], bool | float]]
    # The least ratio wanted, by phase.
    targets: Mapping[str, float]
    # The share of the queries on which peers qualify. It must be enough to dwarf fixed costs.
    # At 0, every peer gets a full round.
    pilot_share: float = 0.25
    # The query is a loop of single calls, and its time is given for one of them.
    per_call: bool = False
    # Only moves the bytes that any answer must. Timed where that may rule the target out.
    floor: Contestant | None = None
    # The least number of rounds.
    rounds: int = 3

    def contestant(self, name: str) -> Contestant:
        return next(entry for entry in (*self.contestants, self.floor) if entry.name == name)

    def generate(self, seed: int, scale: float, threads: int) -> Problem:
        return replace(self.problem(np.random.default_rng(seed), scale), threads=threads)
