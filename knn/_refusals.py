"""Name the cause of a kernel's refusal. The kernels check as they go, and report only a status."""

from __future__ import annotations

from knn._core import Refusal
from knn._validation import Floats, RowError, check_finite


def explained(refusal: Refusal, rows: Floats | None, name: str) -> ValueError:
    """The error for a refusal of `rows`, which are None for an index's own."""
    was_finite, row = refusal.args
    if rows is not None and not was_finite:
        try:
            check_finite(rows, name)
        except ValueError as error:
            return error
    advice = "overflow or underflow the precision. Rescale the data."
    if rows is None or row < 0:
        return ValueError(f"X has values whose distances {advice}")
    return RowError(name, "has, at", row, f", values whose distances to the data {advice}")
