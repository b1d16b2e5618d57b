"""Every private name of knn that the tests use, so that moving one changes only this file."""

from unittest import mock

import numpy as np

import knn
from knn import _dispatch, _learning, _parallel, _predictor, _progress, _scaling

INSTRUCTION_SET = _dispatch.INSTRUCTION_SET
SUPPORTED_SETS = _dispatch.SUPPORTED

run_in_ranges = _parallel.run


def paths_taken(index, Q, k):
    """The paths that gave the answers of `index.query(Q, k, n_jobs=1)`.

    They are among "packet", "screen", "scan" and "walk". A query that a packet or the screen gave
    up counts for the path that then answered it.
    """
    # The kernels do not report their paths. The screen shows in the work that they count, but
    # counting turns packets off, so those are inferred from the shape of the search.
    queries = index.data if Q is None else np.atleast_2d(np.asarray(Q, index.dtype))
    (m, d), n = queries.shape, len(index)
    lanes = {"avx512": 64, "avx2": 32, "baseline": 16}[INSTRUCTION_SET] // index.dtype.itemsize
    if isinstance(index, knn.KDTree):
        packed = d <= 3 and k <= 12 and (k > 1 or lanes == 16) and m >= lanes
        return {"packet", "walk"} if packed else {"walk"}
    efforts = np.array([effort(index, query[None], k) for query in queries])
    screen_pays = (efforts != n).any() and n * d > (4096 + 512 * k) * lanes
    if k <= 16 and n <= 2048 and m >= lanes and not screen_pays:
        return {"packet"}
    return {"screen" if work < n else "scan" for work in efforts}


def effort(index, Q, k):
    """The exact measuring that a query takes on average, in rows of a plain scan."""
    return index._effort(Q, k)


def takes_shortcut(function, *arguments, **options):
    """Whether a search or a distance function answers without the general reading of its input."""
    with (
        _spy(knn.Index, "_queries") as read_queries,
        _spy(knn.metrics, "_prepare") as read_tables,
    ):
        function(*arguments, **options)
    return not (read_queries.called or read_tables.called)


def _spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def set_chunk_cells(monkeypatch, cells):
    """Make the estimators predict from about so many neighbours at a time."""
    monkeypatch.setattr(_predictor, "_CHUNK_CELLS", cells)


def set_progress_delay(monkeypatch, seconds):
    monkeypatch.setattr(_progress, "DELAY", seconds)


def leaves_of(tree):
    """The rows in the tree's order, and the leaf of each."""
    return tree._layout()[0], np.arange(len(tree)) // tree._core.leaf_size


def shard_keys(index):
    """Dask's keys for the shards of a distributed index."""
    return {shard.key for shard in index._shards}


def standardised_in_parts(parts):
    """The parts' rows, scaled by statistics that are measured on each part and then merged."""
    moments = _scaling.Moments.merge([_scaling.Moments.measure(part) for part in parts])
    rows = np.vstack(parts)
    return _scaling.Scaling.standard(moments).apply(rows, rows.dtype)


def objective_of(learner, rows, classes, width, diagonal):
    """The function from a map's entries to the learner's loss and its gradient."""
    trainer = _learning._Trainer(rows.astype(np.float32), classes, learner._loss(), 1)
    return _learning._Objective(trainer, trainer._neighbors(trainer.rows), width, diagonal)
