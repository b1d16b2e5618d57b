"""Which values of k to score, on which groups, and the outcome."""

import math
from collections.abc import Iterable

import numpy as np

from knn._data.labels import Labels
from knn._data.preprocessor import Preprocessor
from knn._data.targets import as_labels, of_kept_rows
from knn._runtime.checks import check_count
from knn._runtime.types import Data, Floats, Integers
from knn._search.searcher import check_k

_EVERY_K_UP_TO, _STEP, _MOST_K = 30, 1.15, 200
_ROUNDING = 1e-9  # The order of the rows can move a score by less.


def best_of(ks: Integers, scores: Floats) -> int:
    """The largest k with the best score."""
    return int(ks[len(ks) - 1 - np.argmax(scores[::-1] >= scores.max() - _ROUNDING)])


def checked_ks(ks: Iterable[int] | None, n: int, groups: Integers | None) -> Integers:
    left_out = 1 if groups is None else int(np.bincount(groups).max())
    available, why = n - left_out, " to find" if groups is None else " outside the largest group"
    if available < 1:
        raise ValueError(f"Choosing k needs neighbours, but {n} sample(s) have 0 rows{why}.")
    if ks is None:
        most = min(available, max(15, round(2 * math.sqrt(n))), _MOST_K)
        sparse = np.rint(_EVERY_K_UP_TO * _STEP ** np.arange(1, 20)).astype(np.int64)
        return np.unique(np.minimum(np.append(np.arange(1, _EVERY_K_UP_TO + 1), sparse), most))
    if not hasattr(ks, "__iter__"):
        raise TypeError(f"ks must be a list of integers, not {ks!r}.")
    listed = sorted({check_count(k, "Each of ks") for k in ks})
    if not listed:
        raise ValueError("ks is empty.")
    check_k(listed[-1], n, "The largest of ks", left_out, why)
    return np.array(listed, np.int64)


def group_codes(groups: Data, preprocessor: Preprocessor) -> Integers:
    try:
        labels = of_kept_rows(as_labels, groups, preprocessor.n_rows, preprocessor.kept)
        if labels.ndim != 1:
            raise ValueError(f"y must have one label a row, but has shape {labels.shape}.")
        return Labels.encode(labels).codes
    except (ValueError, TypeError) as error:
        raise ValueError(f"groups{str(error).removeprefix('y')}") from None
