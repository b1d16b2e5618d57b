"""The command-line options that the benchmarks share."""

import argparse
import fnmatch
from collections.abc import Iterable

from benchmarks import environment


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    add = result.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="part of a case's name; * is a wildcard")
    add("--seed", type=int, default=0, help="for the synthetic data")
    add("--scale", type=float, default=1.0, help="multiplies the numbers of rows and queries")
    add("--threads", type=int, default=environment.cores())
    return result


def select(names: Iterable[str], patterns: list[str]) -> list[str]:
    """The names that match any pattern; all of them if there is none."""
    names = list(names)
    chosen = [
        name
        for name in names
        if any(fnmatch.fnmatchcase(name, f"*{pattern}*") for pattern in patterns or [""])
    ]
    if not chosen:
        raise SystemExit("\n  ".join(["No case matches. The cases are:", *names]))
    return chosen


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))
