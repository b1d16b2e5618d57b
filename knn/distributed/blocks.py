"""Dask arrays as blocks of rows. A source may give its rows in another order at each read.

So no graph is optimised alone, which would give it a read of its own. And no task takes a list of
lazy values: Dask copies the graph of each, without the futures that keep the shards alive.
"""

import functools
import itertools
import math
import pickle
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.distributed import futures_of

from knn._runtime.types import Array

Lazy: TypeAlias = Any  # A Dask array or a delayed value. Dask has few annotations.

delayed: Any = functools.partial(dask.delayed, traverse=False)
compute: Any = dask.compute
persist: Any = dask.persist

_ROUND_BYTES = 7_000_000  # of a NumPy array in one graph: Dask warns of graphs over 10 MB
_FROM_FRAME = "set frame = frame.persist(), and then call to_dask_array() on its columns."


def is_lazy(value: object, name: str) -> bool:
    """Whether it is a Dask array. A Dask frame is refused: each column would be read apart."""
    if hasattr(value, "to_dask_array"):
        kind = type(value).__name__
        raise TypeError(f"{name} is a Dask {kind}, not an array. To convert it, {_FROM_FRAME}")
    return isinstance(value, da.Array)


def read_together(**given: Lazy) -> dict[str, Lazy]:
    """The arrays in blocks of rows, from one read of their sources, which the workers then hold."""
    arrays = list(map(_whole_rows, given.values()))
    listed = list(map(_row_blocks, arrays))
    # Blocks that are held as one are also lost, and read again, as one.
    bundles = persist(*itertools.starmap(delayed(_bundle), itertools.zip_longest(*listed)))
    held = [[bundle[i] for bundle in bundles[: len(blocks)]] for i, blocks in enumerate(listed)]
    results = dict(zip(given, map(_stacked, held, arrays), strict=True))
    for i, name in list(enumerate(given))[1:]:
        # Dask may give the columns of a frame a read each. That shows only by reading again.
        if (
            arrays[i].dask.layers.keys().isdisjoint(arrays[0].dask.layers)
            and _differ(_checksum, [held[i]], [listed[i]])
            and _differ(_pairs_checksum, [held[0], held[i]], [listed[0], listed[i]])
        ):
            raise ValueError(
                f"{name} changes each time it is read, and is read apart from {next(iter(given))}, "
                f"so their rows do not match. Cut them from one Dask array. Or, {_FROM_FRAME}"
            )
    return results


def release(array: Lazy) -> None:
    """Let each block from `read_together` go as soon as the tasks that need it have run."""
    for future in futures_of(array):
        future.release()


def in_row_blocks(array: Lazy) -> Lazy:
    """A Dask array of known chunk sizes, chunked only by rows, and as lazy as it was."""
    array = _whole_rows(array)
    return _stacked(_row_blocks(array), array) if math.isnan(array.shape[0]) else array


def blocks_of(array: Lazy) -> list[tuple[Lazy, int]]:
    """The blocks that have rows, and the number of each one's first row."""
    firsts = itertools.accumulate(array.chunks[0], initial=0)
    listed = zip(_row_blocks(array), firsts, array.chunks[0], strict=False)
    return [(block, first) for block, first, count in listed if count]


def in_rounds(array: Array) -> Iterator[tuple[Lazy, int]]:
    """Parts of a NumPy array that each fit in a graph, and the number of each one's first row."""
    row_bytes = array[:1].nbytes
    if array.dtype.hasobject:
        row_bytes += len(pickle.dumps(sample := array[:: len(array) // 256 + 1])) // len(sample)
    for first in range(0, len(array), step := _ROUND_BYTES // row_bytes + 1):
        yield da.from_array(array[first : first + step], chunks=-1, name=False), first


def sent(array: Array) -> Lazy:
    """A NumPy array on the workers. Unlike a scattered one, it outlives a worker that dies."""
    return da.concatenate([part.persist() for part, _ in in_rounds(array)])


def _whole_rows(array: Lazy) -> Lazy:
    if any(map(math.isnan, array.shape[1:])):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if array.size else array


def _row_blocks(array: Lazy) -> list[Lazy]:
    return list(array.to_delayed(optimize_graph=False).ravel())


def _stacked(blocks: list[Lazy], like: Lazy) -> Lazy:
    """The array of the blocks that prove to have rows."""
    sizes, shape = compute(*map(delayed(len), blocks)), like.shape[1:]
    parts = [
        da.from_delayed(delayed(_of_size)(block, size), (size, *shape), like.dtype)
        for block, size in zip(blocks, sizes, strict=True)
        if size
    ]
    return da.concatenate(parts or [np.empty((0, *shape), like.dtype)])


def _differ(checksum: Callable[..., int], *reads: list[list[Lazy]]) -> bool:
    """Whether two reads of some arrays' blocks have different sums of `checksum`."""
    first, second = (sum(compute(*map(delayed(checksum), *read))) for read in reads)
    return bool(first != second)


def _checksum(block: Array) -> int:
    return int(tokenize(block), 16)


def _pairs_checksum(rows: Array, values: Array) -> int:
    """The same in any order of the rows, as long as each keeps its value."""
    pairs = zip(np.asarray(rows, float), values.tolist(), strict=False)
    return sum(zlib.crc32(row.tobytes() + repr(value).encode()) for row, value in pairs)


def _bundle(*blocks: Array | None) -> tuple[Array | None, ...]:
    return blocks


def _of_size(block: Array, size: int) -> Array:
    if len(block) != size:
        raise changed_source(f"{len(block)} rows in place of {size}")
    return block


def changed_source(what: str) -> ValueError:
    return ValueError(
        f"A block of a Dask array was read again, and has {what}. "
        "Write its source to files, and read the array from those."
    )
