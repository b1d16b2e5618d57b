"""An index whose shards live on Dask workers, and the task graph of a query."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from knn._data.arrays import as_array, as_matrix, check_shape
from knn._data.preprocessor import Preprocessor, check_scale
from knn._data.scaling import SCALINGS, Moments
from knn._data.schema import Schema
from knn._metrics.fitted import FittedMetric
from knn._metrics.row_maps import Training, sample_of
from knn._metrics.table import METRICS, Metric
from knn._runtime.errors import Renumbered
from knn._runtime.limits import check_memory
from knn._runtime.records import pickled, unpickled
from knn._runtime.types import Array, Parameters, Record
from knn._search.parts import Found, merge
from knn._search.searcher import check_k
from knn.distributed.shards import Block, How, Shard, encode

try:
    import dask
    import dask.array as da
except ModuleNotFoundError as error:
    raise ImportError('knn.distributed needs Dask. In a clone: pip install ".[dask]"') from error

Lazy: TypeAlias = Any  # A Dask array or a delayed value. Dask has few annotations.
# From a block's merged neighbours and its queries to arrays with a row for each query.
Finish: TypeAlias = Callable[[Found, Block], Sequence[Array]]
# One array's shape after its first axis, and its type.
Form: TypeAlias = tuple[tuple[int, ...], DTypeLike]

delayed: Any = functools.partial(dask.delayed, traverse=False)
compute: Any = dask.compute

_FAN_IN = 8
_ROUND_BYTES = 1 << 23  # of NumPy queries in one graph: Dask warns of larger graphs
_TASKS_A_SHARD, _LEAST_QUERIES, _MOST_NEIGHBORS = 8, 384, 1 << 19


def in_row_blocks(array: Lazy) -> Lazy:
    """A Dask array of known chunk sizes, chunked only by rows."""
    if any(map(math.isnan, array.shape)):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if array.size else array


def blocks_of(array: Lazy) -> list[tuple[Lazy, int]]:
    """The blocks that have rows, and the number of each one's first row."""
    firsts = itertools.accumulate(array.chunks[0], initial=0)
    listed = zip(array.to_delayed().ravel(), firsts, array.chunks[0], strict=False)
    return [(block, first) for block, first, count in listed if count]


def split(
    X: Lazy, y: Lazy, metric: Metric, scale: str | None, owner: str
) -> tuple[Preprocessor, Lazy, list[tuple[Lazy, int]]]:
    """The preprocessor of all the shards, `X` in blocks of rows, and the same blocks of `y`."""
    if not isinstance(X, da.Array):
        advice = "See dask.array.from_array."
        raise TypeError(f"X must be a Dask array, not {type(X).__name__}. {advice}")
    if metric.fitted_on == "all":
        raise ValueError(f"metric={metric.name!r} is not supported by knn.distributed.")
    check_scale(scale, metric)
    X = in_row_blocks(X)
    check_shape(X.shape, "X")
    dtype = as_matrix(np.zeros((1, 1), X.dtype), "X").dtype
    preprocessor = Preprocessor(Schema(X.shape[1], None, owner), metric, "error", dtype, len(X))
    blocks = [] if y is ... else _blocks_like(X, y)
    if scale not in SCALINGS:
        return preprocessor, X, blocks
    # In the spans that one machine uses, the statistics have its bits.
    spans = blocks_of(X.rechunk({0: Moments.span(X.shape[1])}))
    parts = [delayed(_moments)(block, first) for block, first in spans]
    scaling = SCALINGS[scale](delayed(Moments.merge)(parts).compute())
    return preprocessor._replace(scale=scale, scaling=scaling), X, blocks


def _blocks_like(X: Lazy, y: Lazy) -> list[tuple[Lazy, int]]:
    y = in_row_blocks(y if isinstance(y, da.Array) else da.from_array(as_array(y, "y"), -1))
    if y.shape[:1] != X.shape[:1]:
        raise ValueError(f"y has shape {y.shape}, but X has {len(X)} rows.")
    return blocks_of(y.rechunk({0: tuple(filter(None, X.chunks[0]))}))


def _moments(block: Array, first: int) -> Moments:
    with Renumbered(first):
        return Moments.measure(as_matrix(block, "X"), 1)


class ShardedIndex:
    """One exact index for each block of a Dask array, kept on the workers.

    Make one with `knn.distributed.build_index`, and search it with `query`. Its answers are those
    of one machine, ties included. ``len(index)`` is the number of rows.

    Examples
    --------
    >>> import dask.array as da
    >>> import knn
    >>> len(knn.distributed.build_index(da.ones((100, 3), chunks=(25, 3))))
    100
    """

    __module__ = "knn.distributed"  # Pickles name the class by this.

    def __init__(
        self, preprocessor: Preprocessor, X: Lazy, y: list[Lazy], params: Parameters, how: How
    ) -> None:
        """`y` has a block for each of X's, or none."""
        self.preprocessor, self._shared = preprocessor, delayed(preprocessor)
        looks = METRICS[preprocessor.metric.name].fitted_on == "sample"
        sample = sample_of(X) if looks else np.zeros((1, X.shape[1]))
        fitted = delayed(delayed(_fit_metric)(self._shared, delayed(params), sample).compute())
        blocks = [delayed(encode)(self._shared, block, "X", first) for block, first in blocks_of(X)]
        pairs = itertools.zip_longest(blocks, y)
        self._shards = dask.persist(*(delayed(Shard)(*pair, fitted, how) for pair in pairs))
        boxes = np.array(dask.compute(*map(delayed(Shard.box), self._shards)))
        self._box = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])

    def __len__(self) -> int:
        return self.preprocessor.n_rows

    def record(self) -> Record:
        """The shards stay as Dask holds them: in this process, or as futures on a cluster."""
        return {"space": self.preprocessor.record(), "shards": self._shards, "box": self._box}

    def __getstate__(self) -> Record:
        return pickled(self, self.record(), *vars(self))

    def __setstate__(self, state: Record) -> None:
        space = (record := unpickled(self, state))["space"]
        self._shards, self._box = record["shards"], record["box"]
        metric, shape = METRICS[space["metric"]], (space["n_rows"], space["features"]["width"])
        self.preprocessor = Preprocessor.from_record(space, metric, shape, self._box.dtype)
        self._shared = delayed(self.preprocessor)

    def query(self, Q: Lazy, k: int = 1, **unsupported: object) -> tuple[Lazy, Lazy]:
        """Find the `k` nearest rows of each query, among all the blocks.

        Parameters
        ----------
        Q : Dask array or array-like of shape (n_queries, n_features)
            The queries. A Dask array gives lazy Dask results. Anything else gives NumPy results,
            and may also be a single 1-D query. None is refused.
        k : int, default=1
            The number of neighbours, from 1 to the number of rows.
        **unsupported
            Any other keyword, such as `max_distance` or `n_jobs`, raises `TypeError`.

        Returns
        -------
        distances : ndarray or Dask array of shape (n_queries, k), or (k,) for a single query
            The distances in rising order: float32 if the rows are, and otherwise float64.
        rows : ndarray or Dask array of shape (n_queries, k), or (k,) for a single query
            The neighbours' row numbers in the whole array, as int64. Of equally distant rows,
            the earlier comes first.

        Examples
        --------
        >>> import dask.array as da
        >>> import knn
        >>> X = da.arange(100.0, chunks=25).reshape(100, 1)
        >>> distances, rows = knn.distributed.build_index(X).query(X[50:52], k=2)
        >>> rows.compute().tolist()
        [[50, 49], [51, 50]]
        """
        if unsupported:
            raise TypeError(f"{min(unsupported)} is not supported by knn.distributed.")
        k = check_k(k, len(self), "k")
        if Q is not None and not isinstance(Q, da.Array) and (Q := as_array(Q, "Q")).ndim == 1:
            distances, indices = self.neighbors(Q[None], "Q", k)
            return distances[0], indices[0]
        return self.neighbors(Q, "Q", k)

    def neighbors(self, Q: Lazy, name: str, k: int) -> tuple[Lazy, Lazy]:
        forms: list[Form] = [((k,), self.preprocessor.dtype), ((k,), np.int64)]
        distances, indices = self.answer(Q, name, k, _neighbors, forms)
        return distances, indices

    def answer(self, Q: Lazy, name: str, k: int, finish: Finish, forms: list[Form]) -> list[Lazy]:
        """`finish`'s arrays for all the queries."""
        if Q is None:
            raise TypeError(f"{name}=None is not supported by knn.distributed. Pass the rows.")
        is_lazy = isinstance(Q, da.Array)
        Q = in_row_blocks(Q) if is_lazy else as_array(Q, name)
        check_shape(Q.shape, name, allow_empty=True)
        self.preprocessor.schema.read(np.empty((0, Q.shape[1])), name=name)
        if len(Q) == 0:
            empty = da.empty if is_lazy else np.empty
            return [empty((0, *shape), dtype=dtype) for shape, dtype in forms]
        if is_lazy:
            return self._graph(Q, name, 0, k, finish, forms)
        check_memory(8 * len(Q) * sum(math.prod(shape) for shape, _ in forms), "The results")
        results = [np.empty((len(Q), *shape), dtype) for shape, dtype in forms]
        for first in range(0, len(Q), step := _ROUND_BYTES // Q[0].nbytes + 1):
            some = da.from_array(Q[first : first + step], chunks=-1, name=False)
            parts = dask.compute(*self._graph(some, name, first, k, finish, forms))
            for result, part in zip(results, parts, strict=True):
                result[first : first + step] = part
        return results

    def _graph(
        self, Q: Lazy, name: str, offset: int, k: int, finish: Finish, forms: list[Form]
    ) -> list[Lazy]:
        # Several tasks a shard fill a worker's threads, and bound each task's memory.
        size = min(max(len(Q) // _TASKS_A_SHARD + 1, _LEAST_QUERIES), _MOST_NEIGHBORS // k + 1)
        Q, box, finisher = Q.rechunk({0: size}), delayed(self._box), delayed(finish)
        pieces: list[list[Lazy]] = [[] for _ in forms]
        for block, first in blocks_of(Q):
            queries = delayed(encode)(self._shared, block, name, offset + first)
            found = [delayed(Shard.search)(shard, queries, k, box) for shard in self._shards]
            while len(found) > 1:
                starts = range(0, len(found), _FAN_IN)
                found = [delayed(merge)(found[i : i + _FAN_IN], k) for i in starts]
            arrays, count = finisher(found[0], queries), min(size, len(Q) - first)
            for i, (shape, dtype) in enumerate(forms):
                pieces[i].append(da.from_delayed(arrays[i], (count, *shape), dtype))
        return list(map(da.concatenate, pieces))


def _fit_metric(preprocessor: Preprocessor, params: Parameters, sample: Array) -> FittedMetric:
    metric = METRICS[preprocessor.metric.name]
    rows = preprocessor.transform(sample, 1)[0] if metric.fitted_on == "sample" else sample
    return FittedMetric.fit(metric, Training(rows.astype(preprocessor.dtype), params, 1))


def _neighbors(found: Found, _: Block) -> list[Array]:
    return [found.distances, found.indices]


__test__ = {"query": ShardedIndex.query}  # doctest skips a class that names another module.
