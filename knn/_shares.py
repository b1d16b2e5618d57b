"""Each column's part of a distance."""

from __future__ import annotations

import math

import numpy as np

from knn._matrices import pair
from knn._measure import Measure
from knn._row_maps import Projection
from knn._validation import FLOAT64, Floats


def column_shares(measure: Measure, queries: Floats, rows: Floats) -> Floats:
    """For each pair of a query and a row, shares that sum to 1, or all 0 at distance 0.

    The pairs come mapped, except for mahalanobis and haversine, whose maps mix the columns.
    """
    if isinstance(measure.row_map, Projection):
        # δᵀMδ is the sum of δⱼ (Mδ)ⱼ. A column that goes with the others can take a share below 0.
        gaps, root = queries.astype(FLOAT64) - rows, measure.row_map.matrix
        mapped = gaps @ root
        terms = gaps * (mapped / _largest(np.abs(mapped)) @ root.T)
    elif measure.name == "haversine":
        terms = np.sin((queries.astype(FLOAT64) - rows) / 2) ** 2
        terms[:, 1] *= np.cos(queries[:, 0]) * np.cos(rows[:, 0])
    else:
        sizes = _dissimilarities(measure, queries, rows)
        weights = np.ones(sizes.shape[1]) if measure.weights is None else measure.weights
        sizes *= weights > 0
        with np.errstate(under="ignore"):
            terms = (sizes / _largest(sizes)) ** measure.p * (
                1 if measure.p == math.inf else weights
            )
    totals = terms.sum(axis=1, keepdims=True)
    return np.divide(terms, totals, out=np.zeros_like(terms), where=totals > 0)


def _largest(sizes: Floats) -> Floats:
    largest = sizes.max(axis=1, keepdims=True)
    return np.where(largest > 0, largest, 1)


def _dissimilarities(measure: Measure, queries: Floats, rows: Floats) -> Floats:
    """Each column by itself goes through the kernels, which alone know what a cell counts as."""
    count = rows.shape[1] // (2 if measure.gaps == "fill" else 1)
    sizes = np.empty((count, len(rows)), rows.dtype)
    for column in range(count if len(rows) else 0):
        kinds = None if measure.kinds is None else measure.kinds[column : column + 1]
        alone = Measure("manhattan", 1.0, kinds=kinds, gaps=measure.gaps)
        cells = queries[:, column::count].copy(), rows[:, column::count].copy()
        pair(*cells, alone, sizes[column], 1, "X")
    return sizes.T.astype(FLOAT64)
