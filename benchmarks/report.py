"""The race's table."""

import math
from dataclasses import dataclass

from benchmarks.case import FLOOR, OURS, PHASES, Case
from benchmarks.referee import Entry
from benchmarks.timing import duration

_NO_BUILD = 2e-5  # Seconds. A peer this quick has no build step to compare with.
_WORST = 5
_COLUMNS = [
    ("case", "<38"),
    *[
        column
        for phase in PHASES
        for column in ((phase, ">8"), ("fastest peer", "<26"), ("ratio", ">6"))
    ],
    ("target", "<"),
]


@dataclass
class Result:
    case: Case
    entries: list[Entry]
    queries: int

    @property
    def ours(self) -> Entry:
        return next(entry for entry in self.entries if entry.name == OURS)

    @property
    def failure(self) -> str:
        return self.ours.failure or ("" if self.ours.exact else "wrong answers")

    def best_peer(self, phase: str) -> Entry | None:
        timed = [e for e in self.entries if e.is_peer and math.isfinite(getattr(e, phase))]
        return min(timed, key=lambda entry: getattr(entry, phase), default=None)

    def ratio(self, phase: str) -> float | None:
        peer = self.best_peer(phase)
        if peer is None or self.failure:
            return None
        return getattr(peer, phase) / getattr(self.ours, phase)

    @property
    def phase(self) -> str:
        """The one that sums the case up."""
        return "query" if self.case.per_call else "total"

    @property
    def floor(self) -> float:
        return min((entry.total for entry in self.entries if entry.name == FLOOR), default=0)

    def missed(self) -> list[str]:
        return [
            phase
            for phase, target in self.case.targets.items()
            if (ratio := self.ratio(phase)) is not None and ratio < target
        ]

    def limit(self) -> str:
        """Why the ratio may be under 2×, where it is."""
        if (self.ratio(self.phase) or math.inf) >= 2:
            return ""
        if self.case.targets[self.phase] < 2 and not self.missed():
            return "level is the target"
        if self.floor:
            best = getattr(self.best_peer(self.phase), self.phase) / self.floor
            return f"floor {duration(self.floor)}, {best:.2f}×"
        return ""

    def show(self, seconds: float, phase: str) -> str:
        calls = self.queries if self.case.per_call and phase == "query" else 1
        return duration(seconds / calls)


def header() -> str:
    return _line([title for title, _ in _COLUMNS])


def table(results: list[Result]) -> str:
    """The manual's table, from the worst ratio to the best."""
    rows = [
        [result.case.name, *_cells(result, result.phase), result.limit()]
        for result in _worst_first(results)
    ]
    head = ["case", "knn", "fastest peer", "ratio", "limit"], ["---", "--:", "--:", "--:", "---"]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [*head, *rows])


def _worst_first(results: list[Result]) -> list[Result]:
    return sorted(results, key=lambda result: result.ratio(result.phase) or math.inf)


def row(result: Result) -> str:
    verdict = ", ".join(f"{phase} {target:g}×" for phase, target in result.case.targets.items())
    if result.failure:
        verdict += f"  FAILED: {result.failure}"
    elif missed := result.missed():
        verdict += f"  MISS: {', '.join(missed)}  {result.limit()}"
    cells = [cell for phase in PHASES for cell in _cells(result, phase)]
    return _line([result.case.name, *cells, verdict])


def _cells(result: Result, phase: str) -> list[str]:
    if result.case.per_call and phase == "total":
        return ["-"] * 3
    ours, peer = result.show(getattr(result.ours, phase), phase), result.best_peer(phase)
    ratio = result.ratio(phase)
    if peer is None or ratio is None or (phase == "build" and peer.build < _NO_BUILD):
        return [ours, "-", "-"]
    theirs = f"{result.show(getattr(peer, phase), phase)} {_name(peer)}"
    return [ours, theirs, f"{ratio:.{2 if ratio < 10 else 1}f}×"]


def details(result: Result) -> str:
    """Every contestant at every setting; ~ marks an estimate from the pilot."""
    lines = []
    for entry in result.entries:
        setting = " ".join(f"{name}={value}" for name, value in entry.setting.items())
        estimated = math.isinf(entry.query) and math.isfinite(entry.estimate)
        query = "~" * estimated + result.show(entry.expected("query"), "query")
        times = f"{duration(entry.build):>9} {query:>10}"
        lines.append(f"    {_name(entry):<19}{setting:<44}{times}  {entry.failure}".rstrip())
    return "\n".join(lines)


def summary(results: list[Result]) -> str:
    notes: dict[str, list[str]] = {}
    for result in results:
        for note in dict.fromkeys(map(_note, result.entries)):
            notes.setdefault(note, []).append(result.case.name)
    notes.pop("", None)
    lines = [
        f"{note}: {', '.join(names) if len(names) <= 3 else f'{len(names)} cases'}"
        for note, names in notes.items()
    ]
    missed = sum(bool(result.missed()) for result in results)
    failed = sum(bool(result.failure) for result in results)
    worst = [f"{r.case.name} {_cells(r, r.phase)[2]}" for r in _worst_first(results)[:_WORST]]
    lines.append(f"The worst ratios: {', '.join(worst)}.")
    return "\n".join([*lines, f"{len(results)} cases: {missed} missed, {failed} failed."])


def _note(entry: Entry) -> str:
    if not entry.is_peer:
        return ""
    if entry.failure:
        return f"{entry.name} {entry.failure}"
    return "" if entry.exact else f"* {entry.name} gave inexact answers"


def _name(entry: Entry) -> str:
    if entry.exact:
        return entry.name
    return f"{entry.name}* {entry.recall:.3f}" if entry.recall else f"{entry.name}*"


def _line(cells: list[str]) -> str:
    return "  ".join(format(cell, spec) for cell, (_, spec) in zip(cells, _COLUMNS, strict=True))
