"""A contestant's own process: long-lived, to import once, and stopped whenever it is not timed."""

import gc
import importlib
import math
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks import environment
from benchmarks.case import Problem, Query
from benchmarks.datasets import ROOT
from benchmarks.races import CASES
from benchmarks.timing import fastest

# Seconds. A process wakes with cold caches, so a call is repeated until the burst is over. And in
# a virtual machine, memory that lay free may be slow to touch, so a brief call runs at least twice.
_BURST, _BRIEF = 0.015, 0.15


class RetiredError(Exception):
    """The contestant raised, crashed or ran out of time."""


class Worker:
    """Calls the methods of a `Runner` in another process, which takes knn from `checkout`."""

    def __init__(self, threads: int, checkout: Path = ROOT) -> None:
        self._connection, theirs = Pipe()
        # In a group of its own, a stopped process is hung up on if this one is killed.
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", str(theirs.fileno()), checkout.resolve()],
            cwd=ROOT,
            env=environment.variables(threads),
            pass_fds=[theirs.fileno()],
            process_group=0,
        )
        theirs.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: Any, limit: float = 300) -> Any:
        self._process.send_signal(signal.SIGCONT)
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(limit):
                self.close()
                raise RetiredError(f"cut off after {limit:.1f} s")
            result = self._connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise RetiredError(f"crashed with status {self._process.returncode}") from None
        self._process.send_signal(signal.SIGSTOP)  # Idle OpenMP and BLAS threads spin.
        if isinstance(result, str):
            raise RetiredError(result)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()


class Runner:
    """Times one contestant, on one case at a time."""

    verified = False

    def load(self, case: str, contestant: str, path: Path) -> None:
        self.contestant = CASES[case].contestant(contestant)
        self.module = importlib.import_module(self.contestant.module)
        self.problem: Problem = pickle.loads(path.read_bytes())
        warm_up = self.problem if self.contestant.compiles else self.problem.miniature()
        self.contestant.build(self.module, warm_up, **self.contestant.settings[0])()
        if not self.verified:
            environment.verify(self.problem.threads)
            self.verified = True
            gc.freeze()  # Or collections walk all that was imported, on the contestant's time.

    def run(self, setting: dict[str, Any], share: float) -> tuple[float, float, list[Any] | None]:
        """The build time, the time for all queries judged by a share of them, and the answers."""
        problem = self.problem.pilot(share) if 0 < share < 1 else self.problem
        build = partial(self.contestant.build, self.module, problem, **setting)
        build_time, query = _warm(build)
        if share == 0:
            return build_time, math.inf, None
        query_time, result = _first_use(query, build) if self.contestant.lazy else _warm(query)
        if share < 1:
            return build_time, query_time * len(self.problem.Q) / len(problem.Q), None
        answers = [self.contestant.read(result, int(row)) for row in problem.checked_rows()]
        return build_time, query_time, answers


def _warm(call: Callable[[], Any]) -> tuple[float, Any]:
    first, result = fastest(call, 0)
    if first > _BRIEF:
        return first, result
    del result
    later, result = fastest(call, _BURST)
    return min(first, later), result


def _first_use(query: Query, build: Callable[[], Query]) -> tuple[float, Any]:
    """As `_warm`, with a new build for each repeat of the query."""
    best, result = fastest(query, 0)
    deadline, again = perf_counter() + _BURST, best <= _BRIEF
    while again:
        del result
        later, result = fastest(build(), 0)
        best, again = min(best, later), perf_counter() < deadline
    return best, result


def _serve(connection: Connection) -> None:
    runner = Runner()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(runner, method)(*arguments))
        except Exception as error:
            connection.send(traceback.format_exception_only(error)[-1].strip())


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[2])  # The cases are imported by now, and knn is not.
    _serve(Connection(int(sys.argv[1])))
