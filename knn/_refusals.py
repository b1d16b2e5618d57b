"""Name the cause of a kernel's refusal. The kernels check as they go, and report only a status."""

from __future__ import annotations

from typing import NoReturn

from knn._validation import Floats, RowError, check_finite


def refuse(rows: Floats | None, name: str, was_finite: bool, row: int) -> NoReturn:
    """`rows` are None for an index's own, and `row` is negative if it is not known."""
    if rows is not None and not was_finite:
        check_finite(rows, name)
    advice = "overflow or underflow the precision. Rescale the data."
    if rows is None or row < 0:
        raise ValueError(f"X has values whose distances {advice}")
    raise RowError(name, "has, at", row, f", values whose distances to the data {advice}")
