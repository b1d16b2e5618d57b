"""Races between a few lines of a user's program on each library, which must agree."""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import OURS, Case, Contestant, Problem, Query

Call = Callable[[ModuleType, Problem], Any]
Program = Callable[[ModuleType, Problem], Query]
Generate = Callable[[np.random.Generator, float], Problem]


def once(call: Call) -> Program:
    """A program that builds nothing."""
    return lambda module, problem: partial(call, module, problem)


def read_row(result: Any, row: int) -> np.ndarray:
    return np.array(result[row])


def agreeing(
    name: str,
    generate: Generate,
    programs: Mapping[str, tuple[str, Program]],
    target: float = 2,
    per_call: bool = False,
) -> Case:
    """`programs` gives each contestant's module and program. The first peer's is the reference."""

    def check(problem: Problem) -> Callable[[list[Any]], bool]:
        module, program = next(entry for who, entry in programs.items() if who != OURS)
        result = program(importlib.import_module(module), problem)()
        wanted = np.array([read_row(result, row) for row in problem.checked_rows()])
        same = np.allclose if wanted.dtype.kind == "f" else np.array_equal
        return lambda answers: bool(same(answers, wanted))

    contestants = [Contestant(who, *entry, read_row) for who, entry in programs.items()]
    targets = {"query" if per_call else "total": target}
    return Case(name, generate, contestants, check, targets, 1, per_call)
