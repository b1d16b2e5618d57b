"""Runs one case, spending rounds only on the peers that could turn out fastest."""

import importlib.util
import math
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.case import FLOOR, OURS, Case, Problem
from benchmarks.worker import RetiredError, Worker

_QUALIFYING = 1.8  # A pilot within this factor of the best earns a full round.
_CONTENDING = 1.2  # Any setting within this factor of the best runs in every round.
_CHEAP = 0.06  # Seconds. So short a pilot is too noisy to choose among a peer's settings.
_MOST_ROUNDS = 12  # Between a case's least and this, _BUDGET decides.
_BUDGET = 1.0  # Seconds for a case's full rounds.
_LIMIT = 30.0  # Seconds for a call, while no peer has set the pace.


@dataclass
class Entry:
    """The best times of one contestant at one setting."""

    name: str
    setting: Mapping[str, Any]
    build: float = math.inf
    query: float = math.inf
    estimate: float = math.inf  # Of the query time, from the pilot. Never reported as a result.
    exact: bool = True
    recall: float = 0  # In the latest round, where the judge measures it.
    failure: str = ""

    @property
    def is_peer(self) -> bool:
        return self.name not in (OURS, FLOOR)

    @property
    def total(self) -> float:
        return self.build + self.query

    def expected(self, phase: str) -> float:
        query = self.estimate if math.isinf(self.query) else self.query
        return {"build": self.build, "query": query, "total": self.build + query}[phase]


class Referee:
    def __init__(self, case: Case, problem: Problem, path: Path, workers: dict[str, Worker]):
        self._case, self._path, self._workers = case, path, workers
        self._threads = problem.threads
        self._judge = case.check(problem)
        self._loaded: set[str] = set()
        path.write_bytes(pickle.dumps(problem, protocol=5))

    def race(self, names: Iterable[str]) -> list[Entry]:
        entries = []
        for contestant in map(self._case.contestant, names):
            if importlib.util.find_spec(contestant.module.partition(".")[0]):
                entries += [Entry(contestant.name, setting) for setting in contestant.settings]
            else:
                entries.append(Entry(contestant.name, {}, failure="not installed"))
        ours = [entry for entry in entries if not entry.is_peer]
        peers = [entry for entry in entries if entry.is_peer]

        for entry in peers if self._case.pilot_share else []:
            self._run(entry, self._case.pilot_share, peers)
        peers.sort(key=lambda entry: entry.expected("total"))
        qualified = [entry for entry in peers if _qualifies(entry, peers)]

        deadline = perf_counter() + _BUDGET
        for done in range(_MOST_ROUNDS):
            if done >= self._case.rounds and perf_counter() > deadline:
                break
            # Taking turns spreads the machine's slow spells over everyone.
            for entry in ours:
                self._run(entry, 1, [])
            for entry in peers:
                # A short call may stall for a round, and take 15 times as long.
                is_quick = entry.expected("total") < (2 * _CHEAP if done < 2 else _CHEAP / 2)
                untried = (done == 0 and entry in qualified) or is_quick
                if untried or _is_close(entry, peers, _CONTENDING, "query", "total"):
                    self._run(entry, 1, peers)
                elif _is_close(entry, peers, _CONTENDING, "build"):
                    self._run(entry, 0, peers)
        return entries

    def _run(self, entry: Entry, share: float, rivals: list[Entry]) -> None:
        if entry.failure:
            return
        pace = min(
            (rival.build + share * rival.expected("query") for rival in rivals if share),
            default=math.inf,
        )
        limit = _LIMIT if math.isinf(pace) else 1.5 + 4 * pace
        try:
            worker = self._worker(entry.name)
            build, query, answers = worker.call("run", entry.setting, share, limit=limit)
        except RetiredError as error:
            entry.failure = str(error)
            return
        entry.build = min(entry.build, build)
        if answers is None:
            entry.estimate = min(entry.estimate, query)
        else:
            entry.query = min(entry.query, query)
            verdict = entry.name == FLOOR or self._judge(answers)
            entry.exact &= bool(verdict == 1)
            if isinstance(verdict, float):
                entry.recall = verdict

    def _worker(self, name: str) -> Worker:
        if name not in self._workers or not self._workers[name].alive:
            self._workers[name] = Worker(self._threads)
            self._loaded.discard(name)
        if name not in self._loaded:
            self._workers[name].call("load", self._case.name, name, self._path)
            self._loaded.add(name)
        return self._workers[name]


def _qualifies(entry: Entry, peers: list[Entry]) -> bool:
    """Pilots are noisy and run cold, so even a peer that looks well behind gets one full round."""
    own_settings = [other for other in peers if other.name == entry.name]
    return _is_close(entry, peers, _QUALIFYING, "query", "total") and (
        entry.expected("total") < _CHEAP or _is_close(entry, own_settings, 1, "query", "total")
    )


def _is_close(entry: Entry, rivals: list[Entry], factor: float, *phases: str) -> bool:
    running = [rival for rival in rivals if not rival.failure]
    return not entry.failure and any(
        entry.expected(phase) <= factor * min(rival.expected(phase) for rival in running)
        for phase in phases
    )
