"""Each column's part of a distance."""

import math

import numpy as np

from knn._metrics.fitted import PLAIN_FITS, FittedMetric
from knn._metrics.row_maps import relative
from knn._runtime.matrices import pair
from knn._runtime.types import FLOAT64, Floats


def column_shares(fitted: FittedMetric, queries: Floats, rows: Floats) -> Floats:
    """For each pair of a query and a row, shares that sum to 1, or all 0 at distance 0.

    The pairs come mapped, unless the metric has `unmapped_terms`.
    """
    if fitted.metric.unmapped_terms:
        terms = fitted.metric.unmapped_terms(fitted.row_map, queries, rows)
    else:
        sizes = _differences(fitted, queries, rows)
        weights = np.ones(sizes.shape[1]) if fitted.weights is None else fitted.weights
        with np.errstate(under="ignore"):
            terms = relative(sizes * (weights > 0)) ** fitted.p
            terms *= 1 if fitted.p == math.inf else weights
    return shares_of(terms)


def shares_of(terms: Floats) -> Floats:
    totals = terms.sum(axis=1, keepdims=True)
    return np.divide(terms, totals, out=np.zeros_like(terms), where=totals > 0)


def _differences(fitted: FittedMetric, queries: Floats, rows: Floats) -> Floats:
    """Each column by itself goes through the kernels, which alone know what a cell counts as."""
    count = rows.shape[1] // (2 if fitted.missing == "fill" else 1)
    sizes = np.empty((count, len(rows) + 1), rows.dtype)
    for column in range(count if len(rows) else 0):
        flags = None if fitted.flags is None else fitted.flags[column : column + 1]
        alone = PLAIN_FITS["l1"]._replace(flags=flags, missing=fitted.missing)
        # The kernels need one known cell in a column, so a last pair of zeros is added.
        cells = np.zeros((2, len(rows) + 1, rows.shape[1] // count), rows.dtype)
        cells[0, :-1], cells[1, :-1] = queries[:, column::count], rows[:, column::count]
        pair(cells[0], cells[1], alone, sizes[column], 1, "X")
    return sizes[:, :-1].T.astype(FLOAT64)
