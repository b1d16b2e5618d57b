"""The two exact indexes."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, Self

import numpy as np

from knn._cells import has_columns
from knn._choice import build_faster, suits_a_tree
from knn._core import Core, plain_width
from knn._features import Features
from knn._measure import PLAIN, Measure, measure_of
from knn._validation import (
    Array,
    Floats,
    Integers,
    as_matrix,
    as_numbers,
    check_count,
    check_memory,
)

ALGORITHMS = ("auto", "kd_tree", "brute", "ball_tree")
_RESULT_BYTES = 8  # for a row number, beside its distance


class Index:
    """An immutable copy of some rows, which any number of threads may search.

    Neighbours come sorted by distance, and equal ones by row. `Q` is a matrix of queries, one
    1-D point, or None for the index's own rows, each without itself.
    """

    _is_tree: ClassVar[bool]

    def _fit(
        self,
        features: Features,
        measure: Measure,
        mapped: Floats,
        leaf_size: int | None,
        n_jobs: int | None,
        arrangement: Any = None,
    ) -> Self:
        if "_core" in self.__dict__:  # Other threads, or C code, may be searching it.
            raise TypeError("An index is immutable. Build a new one.")
        if self._is_tree and measure.ending == "mean":
            raise ValueError(f"A k-d tree cannot search by {measure.name}. Use brute force.")
        self._features, self._measure, self._size = features, measure, len(mapped)
        leaf_size = 0 if leaf_size is None else min(check_count(leaf_size, "leaf_size"), self._size)
        self._core = Core.of(self._is_tree, mapped, measure, leaf_size, n_jobs, arrangement)
        return self

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        size = f"{len(self):,} × {self.n_features:,} {self.dtype}"
        return f"<{type(self).__name__} of {size}, {self._measure.name}>"

    def __getstate__(self) -> dict[str, Any]:
        # The layout depends on the instruction set, so the rows are kept and indexed again.
        state = self.__dict__ | {"_core": (self.data, self._core.leaf_size or None)}
        state.pop("_positions", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows, leaf_size = state["_core"]
        self._fit(state["_features"], state["_measure"], as_matrix(rows, "X"), leaf_size, None)
        self.__dict__.update(state, _core=self._core)

    @property
    def n_features(self) -> int:
        return self._features.width

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the rows, of queries once they are rounded, and of distances."""
        return self._core.dtype

    @property
    def data(self) -> Floats:
        """A copy of the rows as they are searched: mapped, if the metric maps them."""
        return self._core.rows()

    @property
    def nbytes(self) -> int:
        """The memory that the index holds."""
        return self._core.nbytes

    def query(
        self, Q: Any, k: int = 1, n_jobs: int | None = None, max_distance: Any = None
    ) -> tuple[Floats, Integers]:
        """The distances and row numbers of each query's `k` nearest rows, (m, k) each.

        Rows farther than `max_distance` are left out: their places hold distance infinity and
        row `len(index)`.
        """
        if found := self._core.query_few(Q, k, n_jobs, max_distance):
            return found
        queries, shape = self._queries(Q, n_jobs)
        limits = None if max_distance is None else self._radii(max_distance, "max_distance", shape)
        k = self._checked_k(k, own_rows=Q is None)
        distances, indices = self._results((*shape, k))
        count = distances.size // k
        self._core.search(
            queries, 0, count, k, n_jobs, radii=limits, distances=distances, indices=indices
        )
        return distances, indices

    def query_radius(
        self, Q: Any, r: Any, n_jobs: int | None = None
    ) -> tuple[Floats, Integers, Integers]:
        """The distances and row numbers of all rows within `r`, flat, and their offsets.

        Those of query i are at `offsets[i]:offsets[i + 1]`. `r` is one value or one a query.
        """
        if found := self._core.list_few(Q, r, n_jobs):
            return found
        queries, shape = self._queries(Q, n_jobs)
        radii = self._radii(r, "r", shape)
        counts = self._count(queries, shape, radii, n_jobs, to_be_listed=True)
        offsets = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=offsets[1:])
        distances, indices = self._results((int(offsets[-1]),))
        if most := int(counts.max(initial=0)):
            results: Any = {"offsets": offsets, "distances": distances, "indices": indices}
            self._core.search(queries, 0, len(counts), most, n_jobs, radii=radii, **results)
        return distances, indices, offsets

    def count_radius(self, Q: Any, r: Any, n_jobs: int | None = None) -> Integers:
        """How many rows lie within `r` of each query."""
        if (counts := self._core.count_few(Q, r, n_jobs)) is not None:
            return counts
        queries, shape = self._queries(Q, n_jobs)
        return self._count(queries, shape, self._radii(r, "r", shape), n_jobs).reshape(shape)[()]

    def _rows_at(self, rows: Integers) -> Floats:
        """`data[rows]`, without copying the rest."""
        return self._core.rows_at(rows)

    def _query_own(
        self, start: int, stop: int, k: int, n_jobs: int | None, groups: Integers | None = None
    ) -> tuple[Floats, Integers, Integers]:
        """`query(None, k)` for a slice of the rows in the index's order, and their numbers.

        With `groups`, each row leaves out all that have its code.
        """
        count, k = min(stop, len(self)) - start, self._checked_k(k, own_rows=True)
        distances, indices = self._results((count, k))
        rows = np.empty(count, np.int64)
        arrays: Any = {
            "distances": distances,
            "indices": indices,
            "own_rows": rows,
            "groups": groups,
        }
        self._core.search(None, start, count, k, n_jobs, **arrays)
        return distances, indices, rows

    def _query_keys(self, Q: Floats, k: int, box: Floats) -> tuple[Floats, Floats, Integers]:
        """`query` on one thread, after the keys, as a part of an index whose rows span `box`."""
        queries = self._measure.mapped(Q, "Q", 1)
        distances, indices = self._results((len(Q), k))
        keys = np.empty_like(distances)
        arrays: Any = {"keys": keys, "distances": distances, "indices": indices, "box": box}
        self._core.search(queries, 0, len(Q), k, 1, **arrays)
        return keys, distances, indices

    def _effort(self, queries: Floats, k: int) -> float:
        """The exact measuring that a query takes on average, in rows of a plain scan."""
        distances, indices = self._results((len(queries), k))
        effort = np.zeros(1, np.int64)
        self._core.search(
            queries, 0, len(queries), k, 1, distances=distances, indices=indices, effort=effort
        )
        return int(effort[0]) / len(queries)

    def _count(
        self,
        queries: Floats | None,
        shape: tuple[int, ...],
        radii: Floats,
        n_jobs: int | None,
        to_be_listed: bool = False,
    ) -> Integers:
        counts = np.zeros(shape or 1, np.int64)
        # A result that cannot fit shows in the first queries, long before all are counted.
        start, step = 0, max(2**31 // len(self), 1) if to_be_listed else len(counts)
        while start < len(counts):
            step = min(step, len(counts) - start)
            self._core.search(queries, start, step, 0, n_jobs, radii=radii, counts=counts)
            start, step = start + step, 2 * step
            if to_be_listed:
                self._check_fits(int(counts.sum()), at_least=start < len(counts))
        return counts

    def _queries(self, Q: Any, n_jobs: int | None) -> tuple[Floats | None, tuple[int, ...]]:
        """The queries as the kernels take them, and the shape of one value for each."""
        if Q is None:
            return None, (len(self),)
        is_point = False
        if not has_columns(Q):
            Q = as_numbers(Q, "Q", self.dtype)
            is_point = Q.ndim == 1
        queries = self._features.read(Q[None] if is_point else Q, self.dtype, "Q")
        return self._measure.mapped(queries, "Q", n_jobs), () if is_point else (len(queries),)

    def _radii(self, r: Any, name: str, shape: tuple[int, ...]) -> Floats:
        radii = as_numbers(r, name)
        if radii.shape not in ((), (1,), shape):
            raise ValueError(
                f"{name} must be one value, or one for each query, but has shape {radii.shape}."
            )
        if not (radii >= 0).all():
            raise ValueError(f"{name} must not be negative or NaN.")
        with np.errstate(over="ignore", under="ignore"):
            return radii.astype(self.dtype, copy=False)

    def _checked_k(self, k: Any, own_rows: bool) -> int:
        if (k := check_count(k, "k")) > len(self) - own_rows:
            others = " besides the row itself" if own_rows else ""
            raise ValueError(
                f"k is {k}, but the index has only {len(self) - own_rows} rows{others}."
            )
        return k

    def _results(self, shape: tuple[int, ...]) -> tuple[Floats, Integers]:
        self._check_fits(shape[0] * shape[-1] if len(shape) == 2 else shape[0])
        return np.empty(shape, self.dtype), np.empty(shape, np.int64)

    def _check_fits(self, neighbours: int, at_least: bool = False) -> None:
        what = f"{'The first' if at_least else 'The'} {neighbours:,} neighbours"
        check_memory(neighbours * (self.dtype.itemsize + _RESULT_BYTES), what)


class KDTree(Index):
    """A median-split k-d tree: the faster index where the data has few dimensions.

    `leaf_size` is the rows in a leaf. It changes the speed, and never the answers.

    >>> tree = KDTree([[0, 2], [2, 0], [3, 1], [5, 1]], metric="manhattan")
    >>> tree.query([3, 0], k=2)
    (array([1., 1.]), array([1, 2]))
    """

    _is_tree = True
    _positions: Array | None = None  # of each row in the tree's order, once `_rows_at` needs them

    def __init__(
        self,
        X: Any,
        metric: str = "euclidean",
        leaf_size: int | None = None,
        n_jobs: int | None = None,
        **params: Any,
    ) -> None:
        self._fit(*_read(X, metric, params, n_jobs), leaf_size, n_jobs)

    def _layout(self) -> tuple[Floats, Array, Array, Floats]:
        """The rows in the tree's order, their numbers, and each node's cut: column and value."""
        nodes = cut_count(len(self), self._core.leaf_size)
        arrays = (
            np.empty(len(self), np.int32),
            np.zeros(nodes, np.int32),
            np.zeros(nodes, self.dtype),
        )
        return self._core.rows(arrays), *arrays

    def _rows_at(self, rows: Integers) -> Floats:
        if self._positions is None:
            positions = np.empty(len(self), np.int32)
            positions[self._core.order()] = np.arange(len(self), dtype=np.int32)
            self._positions = positions
        return super()._rows_at(self._positions[rows].astype(np.int64))


class BruteForce(Index):
    """A scan of every row: the faster index where the data has many dimensions.

    >>> index = BruteForce([[0, 2], [2, 0], [3, 1], [5, 1]])
    >>> index.count_radius(None, 2.0)
    array([0, 1, 2, 1])
    """

    _is_tree = False

    def __init__(
        self, X: Any, metric: str = "euclidean", n_jobs: int | None = None, **params: Any
    ) -> None:
        self._fit(*_read(X, metric, params, n_jobs), None, n_jobs)


def build_index(
    X: Any,
    metric: str = "euclidean",
    leaf_size: int | None = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Index:
    """A `KDTree` or a `BruteForce`, whichever suits this data. Their answers are the same."""
    features, measure, mapped = _read(X, metric, params, n_jobs)
    return index_rows("auto", features, measure, mapped, leaf_size, n_jobs)


def index_rows(
    algorithm: str,
    features: Features,
    measure: Measure,
    mapped: Floats,
    leaf_size: int | None,
    n_jobs: int | None,
    arrangement: Any = None,
) -> Index:
    """An index of rows that are ready for the kernels, by "kd_tree", "brute" or the faster."""
    is_tree: bool | None
    if algorithm == "kd_tree" and measure.ending == "mean":
        is_tree = True  # It refuses the metric by name.
    elif algorithm == "brute" or measure.ending == "mean" or measure.gaps:
        is_tree = False  # A missing cell has no place in a tree.
    elif algorithm == "kd_tree":
        is_tree = True
    elif (is_tree := suits_a_tree(*mapped.shape)) is None:
        return _build_faster(features, measure, mapped, leaf_size, n_jobs)
    index: Index = object.__new__(KDTree if is_tree else BruteForce)
    return index._fit(features, measure, mapped, leaf_size, n_jobs, arrangement)


def _build_faster(
    features: Features, measure: Measure, mapped: Floats, leaf_size: int | None, n_jobs: int | None
) -> Index:
    def build(algorithm: str, rows: Floats) -> Index:
        return index_rows(algorithm, features, measure, rows, leaf_size, n_jobs)

    return build_faster(
        mapped, functools.partial(build, "kd_tree"), functools.partial(build, "brute")
    )


def cut_count(n_rows: int, leaf_size: int) -> int:
    """The length of a tree's arrays of cuts: its leaves, rounded up to a power of two."""
    return 1 << ((n_rows - 1) // leaf_size).bit_length()


def _read(
    X: Any, metric: str, params: dict[str, Any], n_jobs: int | None
) -> tuple[Features, Measure, Floats]:
    if type(metric) is str and metric in PLAIN and not params and (width := plain_width(X)):
        return _unnamed(width), PLAIN[metric], X
    features, rows = Features.of_numbers(X, "the index")
    measure = measure_of(metric, params, rows, n_jobs)
    return features, measure, measure.mapped(rows, "X", n_jobs)


@functools.lru_cache(64)
def _unnamed(width: int) -> Features:
    return Features(width, None, "the index")
