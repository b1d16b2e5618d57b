"""Queries with missing cells, among training rows that have none."""

import numpy as np

from knn._runtime.errors import Renumbered
from knn._search.compiled import Scan
from knn._search.searcher import Neighbors, Queries, empty_neighbors


class ForMissing(Scan):
    """Takes missing cells on behalf of complete rows, whose own searcher is the faster."""

    def __init__(self, complete: Scan) -> None:
        self._complete = complete
        super().__init__(*complete.fitted.with_missing(complete.rows()), None)

    def nearest(
        self, queries: Queries, k: int, n_jobs: int | None, name: str, r: object = None
    ) -> Neighbors:
        assert queries is not None
        has_missing = np.isnan(queries).any(axis=1)
        distances, indices = empty_neighbors(len(queries), k, self.dtype)
        for ask, chosen in ((self._complete.nearest, ~has_missing), (super().nearest, has_missing)):
            with Renumbered(rows := np.flatnonzero(chosen)):
                distances[rows], indices[rows] = ask(queries[rows], k, n_jobs, name)
        return distances, indices
