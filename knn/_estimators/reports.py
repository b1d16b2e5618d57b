"""Neighbours as the caller gets to see them: a graph, and row labels."""

from typing import Any

import numpy as np

from knn._data.table import row_labels
from knn._runtime.types import Data, Floats, Integers
from knn._voting.explanation import Explanation


def neighbor_graph(
    distances: Floats, indices: Integers, offsets: Integers | None, mode: str, n_rows: int
) -> Any:
    """Without `offsets`, the arrays have a row for each query."""
    from scipy.sparse import csr_matrix

    if offsets is None:
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
    values = distances.ravel() if mode == "distance" else np.ones(indices.size)
    return csr_matrix((values, indices.ravel(), offsets), (len(offsets) - 1, n_rows))


def with_row_labels(explanation: Explanation, X: Data, known: Any) -> Explanation:
    """`known` is the training frame's pandas index, or None."""
    asked, rows = row_labels(X), explanation.indices
    names = None if known is None else known[rows.ravel()].to_numpy().reshape(rows.shape)
    return explanation._replace(queries=None if asked is None else list(asked), row_labels=names)
