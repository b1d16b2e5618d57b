"""Which values of k to score, on which groups, and the outcome."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from knn._labels import Labels
from knn._space import Space
from knn._targets import as_labels, of_kept_rows
from knn._validation import Floats, Integers, check_count

_EVERY_K_UP_TO, _STEP, _MOST_K = 30, 1.15, 200


class KChoice(NamedTuple):
    """The score of each of `ks`, in rising order, and the largest k with the best score."""

    best_k: int
    ks: Integers
    scores: Floats

    @classmethod
    def of(cls, ks: Integers, scores: Floats) -> KChoice:
        return cls(int(ks[len(ks) - 1 - np.argmax(scores[::-1])]), ks, scores)


def checked_ks(ks: Any, n: int, groups: Integers | None) -> Integers:
    available = n - (1 if groups is None else int(np.bincount(groups).max()))
    others = "other row(s)" if groups is None else "row(s) outside the largest group"
    if available < 1:
        raise ValueError(f"Choosing k needs neighbours, but of {n} sample(s) there are 0 {others}.")
    if ks is None:
        most = min(available, max(15, round(2 * math.sqrt(n))), _MOST_K)
        sparse = np.rint(_EVERY_K_UP_TO * _STEP ** np.arange(1, 20)).astype(np.int64)
        return np.unique(np.minimum(np.append(np.arange(1, _EVERY_K_UP_TO + 1), sparse), most))
    if not hasattr(ks, "__iter__"):
        raise TypeError(f"ks must be a list of integers, not {ks!r}.")
    listed = sorted({check_count(k, "Each of ks") for k in ks})
    if not listed:
        raise ValueError("ks is empty.")
    if listed[-1] > available:
        raise ValueError(f"ks has {listed[-1]}, but there are only {available} {others}.")
    return np.array(listed, np.int64)


def group_codes(groups: Any, space: Space) -> Integers:
    try:
        labels = of_kept_rows(as_labels, groups, space.n_rows, space.kept)
        if labels.ndim != 1:
            raise ValueError(f"y must have one label a row, but has shape {labels.shape}.")
        return Labels.encode(labels).codes
    except (ValueError, TypeError) as error:
        raise ValueError(f"groups{str(error).removeprefix('y')}") from None
