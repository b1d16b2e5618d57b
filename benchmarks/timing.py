"""Reading the clock, and printing what it said."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any


def fastest(call: Callable[[], Any], budget: float, rounds: int = 1) -> tuple[float, Any]:
    """The least time of at least `rounds` calls that fill `budget` seconds, and the last result."""
    best, deadline = math.inf, perf_counter() + budget
    while True:
        start = perf_counter()
        result = call()
        end = perf_counter()
        best, rounds = min(best, end - start), rounds - 1
        if rounds <= 0 and end >= deadline:
            return best, result
        del result  # Freeing it is not part of the next call.


def duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "-"
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"
