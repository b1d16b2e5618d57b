"""The two exact indexes."""

from __future__ import annotations

import functools
from typing import Any, Self

from knn._data.schema import Schema
from knn._metrics.fitted import PLAIN_FITS, FittedMetric
from knn._metrics.row_maps import Training
from knn._metrics.table import named
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.native_index import NativeIndex, plain_width
from knn._runtime.records import pickled, unpickled
from knn._runtime.types import Data, DType, Floats, Integers, Parameters, Record
from knn._search import compiled
from knn._search.choice import build_searcher
from knn._search.compiled import Scan, Tree
from knn._search.searcher import as_radii, check_k

__all__ = ["BruteForce", "Index", "KDTree", "build_index"]


class Index:
    """An immutable copy of some rows, which any number of threads may search.

    This is the base class of `KDTree` and `BruteForce`. Make an index with one of those, or with
    `build_index`. Every search is exact. Neighbours come sorted by distance, and equally distant
    ones by row number. ``len(index)`` is the number of rows.

    Examples
    --------
    >>> import knn
    >>> index = knn.build_index([[0, 0], [3, 4], [6, 8]])
    >>> isinstance(index, knn.Index), len(index), index.n_features
    (True, 3, 2)
    """

    def _hold(self, schema: Schema, searcher: Scan) -> Self:
        if "_native" in self.__dict__:  # Other threads, or C code, may be searching it.
            raise TypeError("An index is immutable. Build a new one.")
        self._schema, self._searcher, self._native = schema, searcher, searcher.native
        return self

    def __len__(self) -> int:
        return len(self._searcher)

    def __repr__(self) -> str:
        size = f"{len(self):,} × {self.n_features:,} {self.dtype}"
        return f"<{type(self).__name__} of {size}, {self._searcher.fitted.metric.name}>"

    def __getstate__(self) -> Record:
        record = self._searcher.record() | {"features": self._schema.record()}
        return pickled(self, record, "_schema", "_searcher", "_native")

    def __setstate__(self, state: Record) -> None:
        searcher, width = compiled.from_record(record := unpickled(self, state))
        self._hold(Schema.from_record(record["features"], width), searcher)

    @property
    def n_features(self) -> int:
        """The number of columns that the rows were given with, and that a query must have."""
        return self._schema.width

    @property
    def dtype(self) -> DType:
        """The precision of the rows, of queries once they are rounded, and of distances."""
        return self._native.dtype

    @property
    def data(self) -> Floats:
        """A copy of the rows as they are searched: mapped, if the metric maps them."""
        return self._searcher.rows()

    @property
    def nbytes(self) -> int:
        """The memory that the index holds, in bytes."""
        return self._native.nbytes

    def query(
        self,
        Q: Data | None,
        k: int = 1,
        n_jobs: int | None = None,
        max_distance: Data | None = None,
    ) -> tuple[Floats, Integers]:
        """Find the `k` nearest rows of each query.

        Parameters
        ----------
        {Q}
        k : int, default=1
            The number of neighbours, from 1 to the number of rows that a query can find.
        {n_jobs}
        max_distance : float, array-like of shape (n_queries,) or None, default=None
            The greatest distance of a neighbour, for all queries or for each. A row at exactly
            this distance is included. Places that stay unfilled hold the distance infinity and
            the row number ``len(index)``. With None there is no limit.

        Returns
        -------
        distances : ndarray of shape (n_queries, k), or (k,) for a single query
            The distances in rising order, in the index's precision.
        rows : ndarray of shape (n_queries, k), or (k,) for a single query
            The neighbours' row numbers, as int64. Of equally distant rows, the earlier is first.

        Examples
        --------
        >>> import knn
        >>> index = knn.KDTree([[0, 0], [3, 4], [6, 8]])
        >>> index.query([[6, 8]], k=2)
        (array([[0., 5.]]), array([[2, 1]]))
        >>> index.query([6, 8], k=2, max_distance=1)
        (array([ 0., inf]), array([2, 3]))
        """
        if found := self._native.query_few(Q, k, n_jobs, max_distance):
            return found
        queries, count, is_point = self._read(Q)
        radii = None
        if max_distance is not None:
            radii = as_radii(max_distance, "max_distance", count, self.dtype)
        k = check_k(k, len(self), "k", left_out=Q is None)
        distances, indices = self._searcher.nearest(queries, k, n_jobs, "Q", radii)
        return (distances[0], indices[0]) if is_point else (distances, indices)

    def query_radius(
        self, Q: Data | None, r: Data, n_jobs: int | None = None
    ) -> tuple[Floats, Integers, Integers]:
        """Find all the rows within a radius of each query.

        Parameters
        ----------
        {Q}
        {r}
        {n_jobs}

        Returns
        -------
        distances : ndarray of shape (n_found,)
            The distances, query after query, and in rising order for each.
        rows : ndarray of shape (n_found,)
            The neighbours' row numbers, as int64, in the same order.
        offsets : ndarray of shape (n_queries + 1,)
            The neighbours of query i are at ``offsets[i]:offsets[i + 1]`` in the other two.

        Examples
        --------
        >>> import knn
        >>> index = knn.KDTree([[0], [1], [5]])
        >>> distances, rows, offsets = index.query_radius([[2], [6]], 2)
        >>> distances, rows, offsets
        (array([1., 2., 1.]), array([1, 0, 2]), array([0, 2, 3]))
        >>> rows[offsets[0] : offsets[1]]
        array([1, 0])
        """
        if found := self._native.list_few(Q, r, n_jobs):
            return found
        queries, count, _ = self._read(Q)
        return self._searcher.within(queries, as_radii(r, "r", count, self.dtype), n_jobs, "Q")

    def count_radius(self, Q: Data | None, r: Data, n_jobs: int | None = None) -> Integers:
        """Count the rows within a radius of each query, without listing them.

        Parameters
        ----------
        {Q}
        {r}
        {n_jobs}

        Returns
        -------
        counts : ndarray of shape (n_queries,), or a scalar for a single query
            The number of rows within the radius, as int64.

        Examples
        --------
        >>> import knn
        >>> knn.KDTree([[0], [1], [5]]).count_radius([[2], [6]], 2)
        array([2, 1])
        """
        if (counts := self._native.count_few(Q, r, n_jobs)) is not None:
            return counts
        queries, count, is_point = self._read(Q)
        counts = self._searcher.count(queries, as_radii(r, "r", count, self.dtype), n_jobs, "Q")
        return counts[0] if is_point else counts

    def _read(self, Q: Data | None) -> tuple[Floats | None, int, bool]:
        """The queries, their number, and whether they came as one point."""
        if Q is None:
            return None, len(self), False
        queries, is_point = self._schema.read_points(Q, self.dtype, "Q")
        return queries, len(queries), is_point


class KDTree(Index):
    """A median-split k-d tree, which is the faster index where the data has few dimensions.

    It holds an immutable copy of the rows, which any number of threads may search. Its answers
    are exact, and the same as those of `BruteForce`.

    Parameters
    ----------
    {index_X}
    {metric}
    {leaf_size}
    {n_jobs}
    {params}

    References
    ----------
    J. L. Bentley, "Multidimensional binary search trees used for associative searching",
    Communications of the ACM 18(9), 509-517, 1975.

    J. H. Friedman, J. L. Bentley and R. A. Finkel, "An algorithm for finding best matches in
    logarithmic expected time", ACM Transactions on Mathematical Software 3(3), 209-226, 1977.

    Examples
    --------
    >>> import knn
    >>> tree = knn.KDTree([[0, 2], [2, 0], [3, 1], [5, 1]], metric="manhattan")
    >>> tree.query([3, 0], k=2)
    (array([1., 1.]), array([1, 2]))
    """

    def __init__(
        self,
        X: Data,
        metric: str = "euclidean",
        leaf_size: int | None = None,
        n_jobs: int | None = None,
        **params: Data | None,
    ) -> None:
        schema, fitted, mapped = _read_rows(X, metric, params, n_jobs)
        self._hold(schema, Tree(fitted, mapped, n_jobs, leaf_size))


class BruteForce(Index):
    """A scan of every row, which is the faster index where the data has many dimensions.

    It holds an immutable copy of the rows, which any number of threads may search. Its answers
    are exact, and the same as those of `KDTree`.

    Parameters
    ----------
    {index_X}
    {metric}
    {n_jobs}
    {params}

    Examples
    --------
    >>> import knn
    >>> index = knn.BruteForce([[0, 2], [2, 0], [3, 1], [5, 1]])
    >>> index.count_radius(None, 2.0)
    array([0, 1, 2, 1])
    """

    def __init__(
        self, X: Data, metric: str = "euclidean", n_jobs: int | None = None, **params: Data | None
    ) -> None:
        schema, fitted, mapped = _read_rows(X, metric, params, n_jobs)
        self._hold(schema, Scan(fitted, mapped, n_jobs, fitted.row_map is not None))


def build_index(
    X: Data,
    metric: str = "euclidean",
    leaf_size: int | None = None,
    n_jobs: int | None = None,
    **params: Data | None,
) -> Index:
    """Build a `KDTree` or a `BruteForce`, whichever suits the data.

    The choice comes from the metric and the shape of `X`, and where those do not settle it, from a
    few trial searches. It is repeatable, and changes the speed but never the answers.

    Parameters
    ----------
    {index_X}
    {metric}
    {leaf_size}
    {n_jobs}
    {params}

    Returns
    -------
    index : KDTree or BruteForce
        An index of the rows of `X`.

    Examples
    --------
    >>> import numpy as np
    >>> import knn
    >>> X = np.random.default_rng(0).random((1000, 3))
    >>> knn.build_index(X)
    <KDTree of 1,000 × 3 float64, euclidean>
    >>> knn.build_index(X, metric="hamming")
    <BruteForce of 1,000 × 3 float64, hamming>
    """
    schema, fitted, mapped = _read_rows(X, metric, params, n_jobs)
    searcher = build_searcher("auto", fitted, mapped, leaf_size, n_jobs)
    kind: type[Index] = KDTree if isinstance(searcher, Tree) else BruteForce
    return object.__new__(kind)._hold(schema, searcher)


def parts_of(index: Index) -> tuple[Schema, Scan]:
    """For the levels above, which draw an index."""
    return index._schema, index._searcher


def native_index_of(index: object) -> NativeIndex | None:
    """For the C API, which borrows an index."""
    return getattr(index, "_native", None) if isinstance(index, Index) else None


def _read_rows(
    X: Any, metric: str, params: Parameters, n_jobs: int | None
) -> tuple[Schema, FittedMetric, Floats]:
    if type(metric) is str and metric in PLAIN_FITS and not params and (width := plain_width(X)):
        return _unnamed(width), PLAIN_FITS[metric], X
    schema, rows = Schema.of_numbers(X, "the index")
    fitted = FittedMetric.fit(named(metric), Training(rows, params, n_jobs))
    return schema, fitted, fitted.mapped(rows, "X", n_jobs)


@functools.lru_cache(64)
def _unnamed(width: int) -> Schema:
    return Schema(width, None, "the index")


fill_docstrings(globals())
