"""One answer from several searchers."""

from typing import NamedTuple

import numpy as np

from knn._runtime.types import Array, Floats, Integers


class Found(NamedTuple):
    """The best neighbours among some of the rows, with their values of y if there are any."""

    keys: Floats  # Distances before the root, which can differ where the distances do not.
    distances: Floats
    indices: Integers
    targets: Array | None


def merge(parts: list[Found], k: int) -> Found:
    """The k best of consecutive parts. A stable sort leaves ties in the order of their rows."""
    order = [np.hstack([part.keys for part in parts])]
    if np.isinf(order[0]).any():  # Keys that overflowed leave the order to the distances.
        order.insert(0, np.hstack([part.distances for part in parts]))
    best = np.lexsort(order)[:, :k]
    queries = np.arange(len(best))[:, None]
    return Found._make(
        None if arrays[0] is None else np.concatenate(arrays, axis=1)[queries, best]
        for arrays in zip(*parts, strict=True)
    )
