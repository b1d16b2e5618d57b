"""Distances between the rows of two tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from knn._core import Core, Refusal
from knn._measure import resolve
from knn._refusals import explained
from knn._validation import Floats, as_matrix, check_memory


def pairwise_distances(
    X: Any, Y: Any = None, metric: str = "euclidean", n_jobs: int | None = None, **params: Any
) -> Floats:
    """The distance from each row of `X` to each row of `Y`, or of `X` itself.

    The result has the precision of `Y`, and the values that an index on `Y` returns.

    >>> pairwise_distances([[0, 2], [2, 0], [3, 1], [5, 1]], metric="manhattan")[0]
    array([0., 4., 4., 6.])
    """
    name = "X" if Y is None else "Y"
    rows = as_matrix(X if Y is None else Y, name)
    queries = None if Y is None else as_matrix(X, "X", rows.dtype, allow_empty=True)
    if queries is not None and queries.shape[1] != rows.shape[1]:
        raise ValueError(f"X has {queries.shape[1]} columns, but Y has {rows.shape[1]}.")
    shape = (len(rows if queries is None else queries), len(rows))
    check_memory(shape[0] * shape[1] * rows.itemsize, f"A {shape[0]:,} × {shape[1]:,} matrix")
    try:
        view = Core("view", rows, *resolve(metric, params, rows), 0, n_jobs)
    except Refusal as refusal:
        raise explained(refusal, rows, name) from None
    matrix = np.empty(shape, rows.dtype)
    try:
        view.fill(queries, matrix, n_jobs)
    except Refusal as refusal:
        raise explained(refusal, queries, "X") from None
    return matrix
