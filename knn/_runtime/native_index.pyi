# fmt: off
from typing import Any, Final, SupportsIndex, TypeAlias

import numpy as np
from typing_extensions import disjoint_base

from knn._runtime.records import StoredRows
from knn._runtime.types import Array, Floats, Integers

# Its name, p, root, weights, kinds, row map, and the rule for missing cells.
_Metric: TypeAlias = tuple[object, float, str, Floats | None, Array | None, object, str | None]
_Arrangement: TypeAlias = tuple[Array, Array, Floats]  # row numbers, split columns, split values
_Listed: TypeAlias = tuple[Floats, Integers, Integers]

__pyx_capi__: dict[str, object]
KINDS: dict[str, int]
PATHS: dict[str, int]

def plain_width(X: object) -> int: ...

@disjoint_base
class NativeIndex:
    dtype: Final[np.dtype[np.floating[Any]]]
    nbytes: Final[int]
    sieve: Final[Any]
    queries: int
    review_at: int
    leaf_size: Final[int]
    __array_interface__: Final[dict[str, object]]
    @staticmethod
    def of(is_tree: bool, X: Floats | StoredRows, metric: _Metric, leaf_size: int,
           n_jobs: int | None, arrangement: tuple[Array | StoredRows, Array, Floats] | None,
           adopts: bool) -> NativeIndex: ...
    def count_queries(self, count: int, k: int) -> bool: ...
    def reweighted(self, metric: _Metric) -> NativeIndex: ...
    def box(self) -> Floats: ...
    def set_box(self, box: Floats) -> None: ...
    def rows(self, arrangement: _Arrangement | None = None) -> Floats: ...
    def order(self) -> Array: ...
    def rows_at(self, positions: Integers) -> Floats: ...
    def nearest(self, queries: Floats | None, first: int, k: int, n_jobs: int | None,
                distances: Floats, indices: Integers, name: str, *, radii: Floats | None = None,
                own_rows: Integers | None = None, groups: Integers | None = None,
                keys: Floats | None = None, effort: Integers | None = None,
                box: Floats | None = None, paths: Integers | None = None,
                order: Integers | None = None, capacity: SupportsIndex | None = None) -> None: ...
    def list_counted(self, queries: Floats, radii: Floats, offsets: Integers, n_jobs: int | None,
                     name: str, keys: Floats, distances: Floats, indices: Integers) -> None: ...
    def count_within(self, queries: Floats | None, radii: Floats, n_jobs: int | None,
                     name: str) -> Integers: ...
    def list_within(self, queries: Floats | None, radii: Floats, n_jobs: int | None,
                    name: str) -> _Listed: ...
    def query_few(self, Q: object, k: object, n_jobs: object,
                  max_distance: object) -> tuple[Floats, Integers] | None: ...
    def count_few(self, Q: object, r: object, n_jobs: object) -> Integers | None: ...
    def list_few(self, Q: object, r: object, n_jobs: object) -> _Listed | None: ...
