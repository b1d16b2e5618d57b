"""An index whose shards live on Dask workers, and the task graph of a query."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np

from knn._features import Features
from knn._measure import canonical, measure_of
from knn._row_maps import sample_of
from knn._scaling import SCALINGS, Moments
from knn._shards import Found, Queries, Shard, at_rows, encode, merge
from knn._space import Space
from knn._validation import Array, as_array, as_matrix, check_count, check_memory, check_shape

# From a block's merged neighbours and its queries to arrays with a row for each query.
Finish: TypeAlias = "Callable[[Found, Queries], Sequence[Array]]"
# One array's shape after its first axis, and its type.
Form: TypeAlias = "tuple[tuple[int, ...], Any]"

delayed: Any = functools.partial(dask.delayed, traverse=False)

_FAN_IN = 8
_ROUND_BYTES = 1 << 23  # of NumPy queries in one graph: Dask warns of larger graphs
_TASKS_A_SHARD, _LEAST_QUERIES, _MOST_NEIGHBORS = 8, 384, 1 << 19


def in_row_blocks(array: Any) -> Any:
    """A Dask array of known chunk sizes, chunked only by rows."""
    if any(map(math.isnan, array.shape)):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if array.size else array


def blocks_of(array: Any) -> list[tuple[Any, int]]:
    """The blocks that have rows, and the number of each one's first row."""
    firsts = itertools.accumulate(array.chunks[0], initial=0)
    listed = zip(array.to_delayed().ravel(), firsts, array.chunks[0], strict=False)
    return [(block, first) for block, first, count in listed if count]


def fit_space(X: Any, metric: Any, scale: str | None, owner: str) -> tuple[Space, Any]:
    """The space of all the shards, and `X` in blocks of rows."""
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array, not {type(X).__name__}. See dask.array.from_array."
        )
    if not isinstance(metric, str) or metric in ("mahalanobis", "gower", "precomputed"):
        raise ValueError(f"metric={metric!r} is not supported by knn.distributed.")
    X = in_row_blocks(X)
    check_shape(X.shape, "X")
    dtype = as_matrix(np.zeros((1, 1), X.dtype), "X").dtype
    space = Space(Features(X.shape[1], None, owner), canonical(metric), "error", dtype, len(X))
    if scale is None:
        return space, X
    # In the spans that one machine uses, the statistics have its bits.
    spans = blocks_of(X.rechunk({0: Moments.span(X.shape[1])}))
    parts = [delayed(_moments)(block, first) for block, first in spans]
    scaling = SCALINGS[scale](delayed(Moments.merge)(parts).compute())
    return space._replace(scale=scale, scaling=scaling), X


def _moments(block: Any, first: int) -> Moments:
    return at_rows("X", first, lambda: Moments.measure(as_matrix(block, "X"), 1))


class ShardedIndex:
    """One exact index for each block of rows. Its answers are those of one machine."""

    def __init__(
        self,
        space: Space,
        X: Any,
        targets: Sequence[Any] | None,
        params: dict[str, Any],
        algorithm: str,
        leaf_size: int | None,
    ) -> None:
        self._space = space
        self._constant = delayed(space)
        # Only the maps of cosine and haversine look at the rows, and only at a sample.
        sample = (
            sample_of(X) if space.metric in ("cosine", "haversine") else np.zeros((1, X.shape[1]))
        )
        measure = delayed(delayed(_measure_for)(self._constant, delayed(params), sample).compute())
        blocks = [
            delayed(encode)(self._constant, block, "X", first) for block, first in blocks_of(X)
        ]
        shards = [
            delayed(Shard)(block, part, measure, algorithm, leaf_size)
            for block, part in zip(blocks, targets or [None] * len(blocks), strict=True)
        ]
        self._shards = dask.persist(*shards)
        boxes = np.array(dask.compute(*map(delayed(Shard.box), self._shards)))
        self._box = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])

    def __len__(self) -> int:
        return self._space.n_rows

    def query(self, Q: Any, k: int = 1, **unsupported: Any) -> tuple[Any, Any]:
        """Distances and row numbers, as from `KDTree.query`: lazy Dask arrays if `Q` is one."""
        if unsupported:
            raise TypeError(f"{min(unsupported)} is not supported by knn.distributed.")
        if (k := check_count(k, "k")) > len(self):
            raise ValueError(f"k is {k}, but the index has only {len(self)} rows.")
        if Q is not None and not isinstance(Q, da.Array) and (Q := as_array(Q, "Q")).ndim == 1:
            distances, indices = self.neighbors(Q[None], "Q", k)
            return distances[0], indices[0]
        return self.neighbors(Q, "Q", k)

    def neighbors(self, Q: Any, name: str, k: int) -> tuple[Any, Any]:
        forms: list[Form] = [((k,), self._space.dtype), ((k,), np.int64)]
        distances, indices = self.answer(Q, name, k, _neighbors, forms)
        return distances, indices

    def answer(self, Q: Any, name: str, k: int, finish: Finish, forms: list[Form]) -> list[Any]:
        """`finish`'s arrays for all the queries."""
        if Q is None:
            raise TypeError(f"{name}=None is not supported by knn.distributed. Pass the rows.")
        is_lazy = isinstance(Q, da.Array)
        Q = in_row_blocks(Q) if is_lazy else as_array(Q, name)
        check_shape(Q.shape, name, allow_empty=True)
        self._space.features.read(np.empty((0, Q.shape[1])), name=name)
        if len(Q) == 0:
            return [
                (da if is_lazy else np).empty((0, *shape), dtype=dtype) for shape, dtype in forms
            ]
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
        self, Q: Any, name: str, offset: int, k: int, finish: Finish, forms: list[Form]
    ) -> list[Any]:
        # Several tasks a shard fill a worker's threads, and bound each task's memory.
        size = min(max(len(Q) // _TASKS_A_SHARD + 1, _LEAST_QUERIES), _MOST_NEIGHBORS // k + 1)
        Q, box, finisher = Q.rechunk({0: size}), delayed(self._box), delayed(finish)
        pieces: list[list[Any]] = [[] for _ in forms]
        for block, first in blocks_of(Q):
            queries = delayed(encode)(self._constant, block, name, offset + first)
            found = [delayed(Shard.search)(shard, queries, k, box) for shard in self._shards]
            while len(found) > 1:
                found = [
                    delayed(merge)(found[i : i + _FAN_IN], k) for i in range(0, len(found), _FAN_IN)
                ]
            arrays, count = finisher(found[0], queries), min(size, len(Q) - first)
            for i, (shape, dtype) in enumerate(forms):
                pieces[i].append(da.from_delayed(arrays[i], (count, *shape), dtype))
        return list(map(da.concatenate, pieces))


def _measure_for(space: Space, params: dict[str, Any], sample: Any) -> Any:
    rows = space.transform(sample, 1)[0] if space.metric in ("cosine", "haversine") else sample
    return measure_of(space.metric, params, rows.astype(space.dtype), 1)


def _neighbors(found: Found, _: Queries) -> list[Array]:
    return [found.distances, found.indices]
