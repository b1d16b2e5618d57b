"""The tasks that Dask runs on one block of rows: encode it, index it and search it.

Each task uses one thread, so a worker runs as many at once as it has threads, and no more.
"""

from typing import NamedTuple, cast

import numpy as np

from knn._data.arrays import as_numbers
from knn._data.preprocessor import Preprocessor
from knn._metrics.fitted import FittedMetric
from knn._runtime.errors import Renumbered
from knn._runtime.records import pickled, unpickled
from knn._runtime.types import Array, Floats, Record
from knn._search import compiled
from knn._search.choice import build_searcher
from knn._search.compiled import Scan
from knn._search.parts import Found
from knn._search.searcher import Neighbors, Searcher
from knn._voting.copies import Copies, find_copies
from knn._voting.poll import Poll

How = tuple[str, int | None]  # The algorithm and the leaf size.


class Block(NamedTuple):
    """Some encoded rows of the argument `name`, from its row `first`."""

    rows: Floats
    name: str
    first: int


def encode(preprocessor: Preprocessor, cells: Array, name: str, first: int) -> Block:
    with Renumbered(first):
        return Block(preprocessor.transform(cells, 1, name)[0], name, first)


class Shard:
    __module__ = "knn.distributed"  # Pickles name the class by this.

    def __init__(self, block: Block, y: Array | None, fitted: FittedMetric, how: How) -> None:
        with Renumbered(block.first):
            # Rows that came from another worker may be unaligned.
            mapped = fitted.mapped(as_numbers(block.rows, "X"), "X", 1)
            self.searcher = build_searcher(how[0], fitted, mapped, how[1], 1)
        self.first, self.targets = block.first, y
        self._copies = self._find_copies()

    def __sizeof__(self) -> int:
        # Dask moves the smaller of a task's inputs, so this keeps the shard where it is.
        size = self.searcher.native.nbytes + (0 if self.targets is None else self.targets.nbytes)
        if (copies := self._copies) is not None:
            size += cast(Scan, copies.searcher).native.nbytes + copies.set_of.nbytes
        return size

    def __getstate__(self) -> Record:
        record = {"index": self.searcher.record(), "first": self.first, "targets": self.targets}
        return pickled(self, record, *vars(self))

    def __setstate__(self, state: Record) -> None:
        self.searcher = compiled.from_record((record := unpickled(self, state))["index"])[0]
        self.first, self.targets = record["first"], record["targets"]
        self._copies = self._find_copies()

    @property
    def columns(self) -> Array:
        """The rows' class codes, or their targets as columns."""
        y = cast(Array, self.targets)
        return y.reshape(len(y), -1) if y.dtype.kind == "f" else y

    def box(self) -> Floats:
        return self.searcher.native.box()

    def search(self, queries: Block, k: int, box: Floats) -> Found:
        """`box` bounds all shards, so that each picks the formula that one machine would."""
        (cells, name, first), searcher = queries, self.searcher
        keys = np.empty((len(cells), k := min(k, len(searcher))), searcher.dtype)
        with Renumbered(first):
            mapped, every = searcher.mapped(as_numbers(cells, name), name, 1), slice(0, len(cells))
            distances, rows = searcher.search(mapped, every, k, 1, name, keys=keys, box=box)
        targets = None if self.targets is None else self.targets[rows]
        return Found(keys, distances, rows + self.first, targets)

    def poll(self, queries: Block, box: Floats) -> Poll:
        """The means to list the queries' neighbours, with all that tie for the last place."""
        copies = self._copies
        if copies is not None:
            distinct = _InBox(cast(Scan, copies.searcher), box)
            copies = copies._replace(searcher=cast(Scan, distinct))
        searcher = cast(Searcher, _InBox(self.searcher, box))
        return Poll(searcher, copies, as_numbers(queries.rows, queries.name), 1, True)

    def _find_copies(self) -> Copies | None:
        if self.targets is None:
            return None
        if (y := self.columns).ndim == 1:
            return find_copies(self.searcher, [y], None, 1)
        return find_copies(self.searcher, [], y, 1)


class _InBox:
    """As much of a searcher as a poll of new queries uses, with the `box` of `Shard.search`."""

    def __init__(self, searcher: Scan, box: Floats) -> None:
        self._searcher, self._box = searcher, box

    def __len__(self) -> int:
        return len(self._searcher)

    def nearest(self, queries: Floats, k: int, n_jobs: int | None, name: str) -> Neighbors:
        mapped, every = self._searcher.mapped(queries, name, n_jobs), slice(0, len(queries))
        return self._searcher.search(mapped, every, k, n_jobs, name, box=self._box)
