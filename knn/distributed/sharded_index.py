"""An index whose shards live on Dask workers, and the task graph of a query."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import dask.array as da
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
from knn._runtime.types import Array, Data, Floats, Parameters, Record
from knn._search.parts import Found, merge
from knn._search.searcher import check_k
from knn.distributed import blocks
from knn.distributed.blocks import Lazy, blocks_of, compute, delayed, is_lazy
from knn.distributed.shards import Block, How, Shard, encode

Given: TypeAlias = tuple[Lazy, Callable[[Data, int], Array]]  # y, and its check if it is not lazy
# One array's shape after its first axis, and its type.
Form: TypeAlias = tuple[tuple[int, ...], DTypeLike]

_FAN_IN = 8
_TASKS_A_SHARD, _LEAST_QUERIES, _MOST_NEIGHBORS = 8, 384, 1 << 19


def _merge(k: int, *parts: Found) -> Found:
    return merge(list(parts), k)


class Tasks(NamedTuple):
    """What is done for a block of queries: on each shard, to several results, and to the last."""

    finish: Callable[[Any, Block], Sequence[Array]]  # Each array has a row for each query.
    search: Callable[[Shard, Block, int, Floats], Any] = Shard.search
    merge: Callable[..., Any] = _merge


def split(
    X: Lazy, y: Given | None, metric: Metric, scale: str | None, owner: str
) -> tuple[Preprocessor, Lazy, list[tuple[Lazy, int]]]:
    """The preprocessor of all the shards, `X` in blocks of rows, and the same blocks of `y`."""
    if not is_lazy(X, "X"):
        advice = "Pass dask.array.from_array(numpy.asarray(X))."
        raise TypeError(f"X must be a Dask array, not {type(X).__name__}. {advice}")
    if metric.fitted_on == "all":
        others = ", ".join(name for name, other in METRICS.items() if other.fitted_on != "all")
        fault = f"metric={metric.name!r} is not supported by knn.distributed."
        raise ValueError(f"{fault} Use one of: {others}.")
    check_scale(scale, metric)
    check_shape(X.shape, "X")
    dtype = as_matrix(np.zeros((1, 1), X.dtype), "X").dtype
    X, targets = _read(X, y)
    preprocessor = Preprocessor(Schema(X.shape[1], None, owner), metric, "error", dtype, len(X))
    if scale not in SCALINGS:
        return preprocessor, X, targets
    # In the spans that one machine uses, the statistics have its bits.
    spans = blocks_of(X.rechunk({0: Moments.span(X.shape[1])}))
    parts = [delayed(_moments)(block, first) for block, first in spans]
    scaling = SCALINGS[scale](delayed(_merged_moments)(*parts).compute())
    return preprocessor._replace(scale=scale, scaling=scaling), X, targets


def _read(X: Lazy, given: Given | None) -> tuple[Lazy, list[tuple[Lazy, int]]]:
    """Every later pass over `X` or y sees the rows of this one read."""
    y: Lazy = given and given[0]
    lazy = {"y": y} if is_lazy(y, "y") and y.ndim else {}
    X = (held := blocks.read_together(X=X, **lazy))["X"]
    check_shape(X.shape, "X")
    if given is None:
        return X, []
    y = held["y"] if lazy else blocks.sent(given[1](y, len(X)))
    if len(y) != len(X):
        raise ValueError(f"y has {len(y)} rows, but X has {len(X)}.")
    return X, blocks_of(y.rechunk({0: X.chunks[0]}))


def _merged_moments(*parts: Moments) -> Moments:
    return Moments.merge(parts)


def _moments(block: Array, first: int) -> Moments:
    with Renumbered(first):
        return Moments.measure(as_matrix(block, "X"), 1)


class _Shared(tuple[Lazy, ...]):
    """Shards never change, and a deep copy of a future would not keep its shard alive."""

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type, tuple[list[Lazy]]]:
        return tuple, (list(self),)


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
        """`X` comes from `split`, and is used up. `y` has a block for each of X's, or none."""
        self.preprocessor, self._shared = preprocessor, delayed(preprocessor)
        looks = METRICS[preprocessor.metric.name].fitted_on == "sample"
        sample = sample_of(X) if looks else np.zeros((1, X.shape[1]))
        fitted = delayed(delayed(_fit_metric)(self._shared, delayed(params), sample).compute())
        rows = [delayed(encode)(self._shared, block, "X", first) for block, first in blocks_of(X)]
        pairs = itertools.zip_longest(rows, y)
        self._shards = blocks.persist(*(delayed(Shard)(*pair, fitted, how) for pair in pairs))
        blocks.release(X)
        boxes = np.array(self.ask_shards(Shard.box))
        self._box = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])

    def __len__(self) -> int:
        return self.preprocessor.n_rows

    def ask_shards(self, task: Callable[[Shard], Array]) -> Sequence[Array]:
        return list(compute(*map(delayed(task), self._shards)))

    def record(self) -> Record:
        """The shards stay as Dask holds them: in this process, or as futures on a cluster."""
        shards = _Shared(self._shards)
        return {"space": self.preprocessor.record(), "shards": shards, "box": self._box}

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
        if Q is not None and not is_lazy(Q, "Q") and (Q := as_array(Q, "Q")).ndim == 1:
            distances, indices = self.neighbors(Q[None], "Q", k)
            return distances[0], indices[0]
        return self.neighbors(Q, "Q", k)

    def neighbors(self, Q: Lazy, name: str, k: int) -> tuple[Lazy, Lazy]:
        forms: list[Form] = [((k,), self.preprocessor.dtype), ((k,), np.int64)]
        distances, indices = self.answer(Q, name, k, Tasks(_neighbors), forms)
        return distances, indices

    def answer(self, Q: Lazy, name: str, k: int, tasks: Tasks, forms: list[Form]) -> list[Lazy]:
        """The finished arrays for all the queries."""
        if Q is None:
            raise TypeError(f"{name}=None is not supported by knn.distributed. Pass the rows.")
        Q = Q if (lazy := is_lazy(Q, name)) else as_array(Q, name)
        check_shape(Q.shape, name, allow_empty=True)
        Q = blocks.in_row_blocks(Q) if lazy else Q
        self.preprocessor.schema.read(np.empty((0, Q.shape[1])), name=name)
        if len(Q) == 0:
            empty = da.empty if lazy else np.empty
            return [empty((0, *shape), dtype=dtype) for shape, dtype in forms]
        if lazy:
            return self._graph(Q, name, 0, k, tasks, forms)
        check_memory(8 * len(Q) * sum(math.prod(shape) for shape, _ in forms), "The results")
        results = [np.empty((len(Q), *shape), dtype) for shape, dtype in forms]
        for some, first in blocks.in_rounds(Q):
            parts = compute(*self._graph(some, name, first, k, tasks, forms))
            for result, part in zip(results, parts, strict=True):
                result[first : first + len(part)] = part
        return results

    def _graph(
        self, Q: Lazy, name: str, offset: int, k: int, tasks: Tasks, forms: list[Form]
    ) -> list[Lazy]:
        # Several tasks a shard fill a worker's threads, and bound each task's memory.
        size = min(max(len(Q) // _TASKS_A_SHARD + 1, _LEAST_QUERIES), _MOST_NEIGHBORS // k + 1)
        Q, box = Q.rechunk({0: size}), delayed(self._box)
        finish, search, combine = map(delayed, tasks)
        pieces: list[list[Lazy]] = [[] for _ in forms]
        for block, first in blocks_of(Q):
            queries = delayed(encode)(self._shared, block, name, offset + first)
            found = [search(shard, queries, k, box) for shard in self._shards]
            while len(found) > 1:
                starts = range(0, len(found), _FAN_IN)
                found = [combine(k, *found[i : i + _FAN_IN]) for i in starts]
            arrays, count = finish(found[0], queries), min(size, len(Q) - first)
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
