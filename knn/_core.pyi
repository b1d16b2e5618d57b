from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from knn._measure import Measure
from knn._validation import Array, Floats, Integers

__pyx_capi__: dict[str, object]
KINDS: dict[str, int]

def plain_width(X: object) -> int: ...

@disjoint_base
class Core:
    @staticmethod
    def of(
        is_tree: bool,
        X: Floats,
        measure: Measure,
        leaf_size: int,
        n_jobs: int | None,
        arrangement: Any,
    ) -> Core: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def leaf_size(self) -> int: ...
    def box(self) -> Floats: ...
    def rows(self, arrangement: Any = None) -> Floats: ...
    def order(self) -> Array: ...
    def rows_at(self, positions: Integers) -> Floats: ...
    def search(
        self,
        queries: Floats | None,
        first: int,
        count: int,
        k: int,
        n_jobs: int | None,
        *,
        radii: Floats | None = None,
        counts: Integers | None = None,
        offsets: Integers | None = None,
        distances: Floats | None = None,
        indices: Integers | None = None,
        own_rows: Integers | None = None,
        groups: Integers | None = None,
        keys: Floats | None = None,
        effort: Integers | None = None,
        box: Floats | None = None,
    ) -> None: ...
    def query_few(
        self, Q: object, k: object, n_jobs: object, max_distance: object
    ) -> tuple[Floats, Integers] | None: ...
    def count_few(self, Q: object, r: object, n_jobs: object) -> Integers | None: ...
    def list_few(
        self, Q: object, r: object, n_jobs: object
    ) -> tuple[Floats, Integers, Integers] | None: ...
