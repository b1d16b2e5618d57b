"""The race's table."""

import math
from dataclasses import dataclass

from benchmarks.case import OURS, PHASES, Case
from benchmarks.referee import Entry
from benchmarks.timing import duration

_COLUMNS = [
    ("case", "<34"),
    *[
        column
        for phase in PHASES
        for column in ((phase, ">8"), ("fastest peer", "<19"), ("ratio", ">6"))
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
        timed = [e for e in self.entries if e.name != OURS and math.isfinite(getattr(e, phase))]
        return min(timed, key=lambda entry: getattr(entry, phase), default=None)

    def ratio(self, phase: str) -> float | None:
        peer = self.best_peer(phase)
        if peer is None or self.failure:
            return None
        return getattr(peer, phase) / getattr(self.ours, phase)

    def missed(self) -> list[str]:
        return [
            phase
            for phase, target in self.case.targets.items()
            if (ratio := self.ratio(phase)) is not None and ratio < target
        ]

    def show(self, seconds: float, phase: str) -> str:
        calls = self.queries if self.case.per_call and phase == "query" else 1
        return duration(seconds / calls)


def header(markdown: bool) -> str:
    titles = _line([title for title, _ in _COLUMNS], markdown)
    return titles + "\n" + "|---" * len(_COLUMNS) + "|" if markdown else titles


def row(result: Result, markdown: bool) -> str:
    cells = [result.case.name]
    for phase in PHASES:
        if result.case.per_call and phase == "total":
            cells += ["-"] * 3
            continue
        peer, ratio = result.best_peer(phase), result.ratio(phase)
        cells += [
            result.show(getattr(result.ours, phase), phase),
            f"{result.show(getattr(peer, phase), phase)} {_name(peer)}" if peer else "-",
            "-" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1}f}×",
        ]
    verdict = ", ".join(f"{phase} {target:g}×" for phase, target in result.case.targets.items())
    if result.failure:
        verdict += f"  FAILED: {result.failure}"
    elif missed := result.missed():
        verdict += f"  MISS: {', '.join(missed)}"
    return _line([*cells, verdict], markdown)


def details(result: Result) -> str:
    """Every contestant at every setting; ~ marks an estimate from the pilot."""
    lines = []
    for entry in result.entries:
        setting = " ".join(f"{name}={value}" for name, value in entry.setting.items())
        estimated = math.isinf(entry.query) and math.isfinite(entry.estimate)
        query = "~" * estimated + result.show(entry.expected("query"), "query")
        times = f"{duration(entry.build):>9} {query:>10}"
        lines.append(f"    {_name(entry):<11}{setting:<44}{times}  {entry.failure}".rstrip())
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
    return "\n".join([*lines, f"{len(results)} cases: {missed} missed, {failed} failed."])


def _note(entry: Entry) -> str:
    if entry.name == OURS:
        return ""
    if entry.failure:
        return f"{entry.name} {entry.failure}"
    return "" if entry.exact else f"* {entry.name} gave inexact answers"


def _name(entry: Entry) -> str:
    return entry.name if entry.exact else f"{entry.name}*"


def _line(cells: list[str], markdown: bool) -> str:
    if markdown:
        return f"| {' | '.join(cells)} |"
    return "  ".join(format(cell, spec) for cell, (_, spec) in zip(cells, _COLUMNS, strict=True))
