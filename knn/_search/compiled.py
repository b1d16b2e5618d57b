"""The two searchers that the kernels run: the scan and the k-d tree."""

import contextlib
import functools

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._runtime.checks import check_count
from knn._runtime.errors import RowError
from knn._runtime.native_index import NativeIndex
from knn._runtime.records import StoredRows, array, need, positions
from knn._runtime.types import Array, Floats, Integers, Record
from knn._search.searcher import Groups, Listing, Neighbors, OwnNeighbors, Queries, empty_neighbors
from knn._search.sieve import expect, query_order

FEW_ROWS = 128  # A tree of no more rows is slower than a scan.


class Scan:
    """Measures every one of some `mapped` rows. See `Searcher`.

    If it `adopts` the array it makes no copy, so nobody else may hold that array's memory.
    """

    def __init__(
        self, fitted: FittedMetric, mapped: Floats, n_jobs: int | None, adopts: bool = False
    ) -> None:
        self.fitted, self._size, self.dtype = fitted, len(mapped), mapped.dtype
        self.native = NativeIndex.of(False, mapped, fitted, 0, n_jobs, None, adopts)

    def __len__(self) -> int:
        return self._size

    def nearest(
        self, queries: Queries, k: int, n_jobs: int | None, name: str, r: Floats | None = None
    ) -> Neighbors:
        """With radii `r`, places that are left hold infinity and `len(self)`."""
        if r is None and (few := self.native.query_few(queries, k, n_jobs, None)):
            return few
        every = slice(0, len(self if queries is None else queries))
        return self.search(self.mapped(queries, name, n_jobs), every, k, n_jobs, name, radii=r)

    def nearest_own(self, own: slice, k: int, n_jobs: int | None, groups: Groups) -> OwnNeighbors:
        rows = np.empty(own.stop - own.start, np.int64)
        return *self.search(None, own, k, n_jobs, "X", own_rows=rows, groups=groups), rows

    def nearest_of(self, rows: Integers, k: int, n_jobs: int | None) -> Neighbors:
        return self.search(self.rows_at(rows), slice(0, len(rows)), k, n_jobs, "X")

    def only(self, rows: Integers, n_jobs: int | None) -> "Scan":
        """A searcher of these own rows, in this order, that measures every query as this does."""
        return self.alike(self.fitted, self.rows_at(rows), n_jobs)

    def alike(self, fitted: FittedMetric, mapped: Floats, n_jobs: int | None) -> "Scan":
        """A searcher of other rows, by the algorithm that was chosen for these."""
        is_tree = isinstance(self, Tree) and len(mapped) > FEW_ROWS
        return Tree(fitted, mapped, n_jobs, None) if is_tree else Scan(fitted, mapped, n_jobs)

    def within(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Listing:
        expect(self.native, len(self if queries is None else queries), 0, n_jobs)
        return self.native.list_within(self.mapped(queries, name, n_jobs), radii, n_jobs, name)

    def count(self, queries: Queries, radii: Floats, n_jobs: int | None, name: str) -> Integers:
        expect(self.native, len(self if queries is None else queries), 0, n_jobs)
        return self.native.count_within(self.mapped(queries, name, n_jobs), radii, n_jobs, name)

    def search(
        self, Q: Queries, some: slice, k: int, n_jobs: int | None, name: str, **more: Array | None
    ) -> Neighbors:
        """`Q` is mapped. `more` are the other arrays that `NativeIndex.nearest` takes or fills."""
        distances, indices = empty_neighbors(some.stop - some.start, k, self.dtype)

        def answer(**arrays: Array | None) -> Neighbors:
            self.native.nearest(Q, some.start, k, n_jobs, distances, indices, name, **arrays)
            return distances, indices

        expect(self.native, len(indices), k, n_jobs)
        if self.native.sieve is not None and len(indices) > 1:
            queries = (np.asarray(self.native) if Q is None else Q)[some]
            order = some.start + query_order(self.native, queries, n_jobs)
            with contextlib.suppress(RowError):  # In their own order, the first bad one is named.
                return answer(order=order, **more)
        return answer(**more)

    def rows(self) -> Floats:
        return self.native.rows()

    def rows_at(self, rows: Integers) -> Floats:
        """`rows()[rows]`, without copying the rest."""
        return self.native.rows_at(rows)

    def stored_at(self, positions: Integers) -> Floats:
        """The rows at these positions of the order in which they are stored."""
        return self.native.rows_at(positions)

    def order(self) -> Array:
        """The number of the row at each such position."""
        return np.arange(len(self), dtype=np.int32)

    def record(self) -> Record:
        return {"type": "BruteForce", "measure": self.fitted.record(), "rows": self.rows()}

    def mapped(self, queries: Queries, name: str, n_jobs: int | None) -> Floats | None:
        return None if queries is None else self.fitted.mapped(queries, name, n_jobs)


class Tree(Scan):
    """Skips the boxes that are too far. An `arrangement` from `layout` saves the splitting."""

    def __init__(
        self,
        fitted: FittedMetric,
        mapped: Floats | StoredRows,
        n_jobs: int | None,
        leaf_size: int | None,
        arrangement: tuple[Array | StoredRows, Array, Floats] | None = None,
    ) -> None:
        fitted.metric.check_tree()
        self.fitted, self._size, self.dtype = fitted, mapped.shape[0], mapped.dtype
        leaf_size = 0 if leaf_size is None else min(check_count(leaf_size, "leaf_size"), self._size)
        self.native = NativeIndex.of(True, mapped, fitted, leaf_size, n_jobs, arrangement, False)

    def layout(self) -> tuple[Floats, Array, Array, Floats]:
        """The rows in the tree's order, their numbers, and each node's cut: column and value."""
        nodes, order = _cut_count(len(self), self.native.leaf_size), np.empty(len(self), np.int32)
        arrangement = order, np.zeros(nodes, np.int32), np.zeros(nodes, self.dtype)
        rows, cuts = self.native.rows(arrangement), arrangement[2]
        cuts[cuts == 0] = 0  # Selection may have returned either zero.
        return rows, *arrangement

    def rows_at(self, rows: Integers) -> Floats:
        return self.native.rows_at(self._positions[rows].astype(np.int64))

    def order(self) -> Array:
        return self.native.order()

    def record(self) -> Record:
        layout = zip(("rows", "order", "cut_columns", "cut_values"), self.layout(), strict=True)
        record = {"type": "KDTree", "measure": self.fitted.record()}
        return record | dict(layout) | {"leaf_size": self.native.leaf_size}

    @functools.cached_property
    def _positions(self) -> Array:
        """Of each row in the tree's order."""
        positions = np.empty(len(self), np.int32)
        positions[self.native.order()] = np.arange(len(self), dtype=np.int32)
        return positions


def from_record(record: Record) -> tuple[Scan, int]:
    """The searcher, and the width of its queries."""
    is_stored = isinstance(rows := record["rows"], StoredRows)
    if not is_stored:
        rows = array(rows, None, (None, None), "the rows")
    elif record["type"] == "BruteForce" or record["measure"]["gaps"]:
        rows = rows.read(0, rows.shape[0], None)  # A tree of complete rows takes them in pieces.
    fitted, width = FittedMetric.from_record(record["measure"], rows)
    if record["type"] == "BruteForce":
        return Scan(fitted, rows, None, adopts=is_stored), width
    (n, d), leaf_size = rows.shape, check_count(record["leaf_size"], "leaf_size")
    need(record["type"] == "KDTree" and leaf_size <= n, "the tree")
    order = _checked_order(record["order"], n, isinstance(rows, StoredRows))
    # Cuts only say where a search starts. Its bounds come from boxes, which are measured anew.
    cuts = _cut_count(n, leaf_size)
    columns = positions(record["cut_columns"], np.int32, cuts, d, "the cuts")
    values = array(record["cut_values"], rows.dtype, (cuts,), "the cuts")
    return Tree(fitted, rows, None, leaf_size, (order, columns, values)), width


def _checked_order(order: Array | StoredRows, n: int, in_pieces: bool) -> Array | StoredRows:
    """Each row's number, once. Those that come in pieces are checked as the tree reads them."""
    if isinstance(order, StoredRows):
        need(order.shape == (n,) and order.dtype == np.int32, "the row numbers")
        if in_pieces:
            return order
        order = order.read(0, n, None)
    order, listed = positions(order, np.int32, n, n, "the row numbers"), np.zeros(n, bool)
    listed[order] = True
    need(listed.all(), "the row numbers")
    return order


def _cut_count(n_rows: int, leaf_size: int) -> int:
    """The length of a tree's arrays of cuts: its leaves, rounded up to a power of two."""
    return 1 << ((n_rows - 1) // leaf_size).bit_length()
