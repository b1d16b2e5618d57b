"""Search on behalf of a complete table when some queries have gaps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from knn._validation import Floats


class SplitSearch(NamedTuple):
    """Sends queries with gaps to an index that takes them, and the rest to a faster one."""

    complete: Any
    gappy: Any

    def query(self, Q: Floats, k: int, n_jobs: int | None) -> Any:
        has_gaps = np.isnan(Q).any(axis=1)
        try:
            results = self.complete._results((len(Q), k))
            for index, chosen in ((self.complete, ~has_gaps), (self.gappy, has_gaps)):
                for result, part in zip(results, index.query(Q[chosen], k, n_jobs), strict=True):
                    result[chosen] = part
        except ValueError:  # Asked together, the faulty row keeps its number.
            return self.gappy.query(Q, k, n_jobs)
        return results

    def query_radius(self, Q: Floats, r: Any, n_jobs: int | None) -> Any:
        return self.gappy.query_radius(Q, r, n_jobs)
