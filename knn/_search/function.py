"""Search by the caller's own function of two rows."""

import functools
from collections.abc import Callable

import numpy as np

from knn._runtime.errors import RowError, check_finite
from knn._runtime.types import FLOAT64, Floats, Parameters, Record
from knn._search.precomputed import Precomputed, Work


class ByFunction(Precomputed):
    """Fills the matrix a block at a time, as it is searched. See `Searcher`."""

    def __init__(
        self, rows: Floats, function: Callable[..., float], params: Parameters, takes_missing: bool
    ) -> None:
        self._function, self._params, self._takes_missing = function, params, takes_missing
        super().__init__(rows, 1)
        self.dtype = FLOAT64

    def record(self) -> Record:
        return {"type": "function", "rows": self._rows, "params": self._params}

    def _each_block(self, rows: Floats, width: int, n_jobs: int | None, work: Work) -> None:
        super()._each_block(rows, width, 1, work)  # The function need not be safe for threads.

    def _checked(self, block: Floats) -> Floats:
        if not self._takes_missing:
            check_finite(block, "X")
        return block

    def _distances(self, queries: Floats, first: int) -> Floats:
        function = functools.partial(self._function, **self._params)
        block = np.empty((len(queries), len(self)))
        # Each call gets rows of its own, which it may write to.
        left, right = np.empty((2, *self._rows.shape), self._rows.dtype)
        pairs = list(left), list(right)
        for distances, query in zip(block, queries, strict=True):
            left[:], right[:] = query, self._rows
            distances[:] = np.fromiter(map(function, *pairs), FLOAT64)
        if not (valid := (block >= 0) & np.isfinite(block)).all():
            query, row = divmod(int(np.argmin(valid)), len(self))
            fault = f", the distance {block[query, row]} to training row {row}. "
            advice = "The metric must return a finite number that is not negative."
            raise RowError("X", "has, at", first + query, None, fault + advice)
        return block
