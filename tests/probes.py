"""Every private name of knn that the tests use, so that moving one changes only this file."""

import contextlib
import gc
import math
import sys
import types
import weakref
from unittest import mock

import numpy as np

import knn
from knn._data import scaling
from knn._estimators import kriged
from knn._learning import curve_loops, optimization
from knn._runtime import dispatch, limits, native_index, pool, progress, records, threads
from knn._search import choice, compiled, rows as held_rows, sieve, split
from knn._voting import kriging, poll
from knn.indexes import parts_of
from knn.storage import container, json_values

FORMAT = records.FORMAT
INSTRUCTION_SET = dispatch.INSTRUCTION_SET
SUPPORTED_SETS = dispatch.SUPPORTED

run_in_ranges = threads.run
helper_count = pool.helper_count
HELPER_COUNT = "knn._runtime.pool.helper_count()"  # for a script


def paths_taken(index, Q, k):
    """The paths that gave the answers of `index.query(Q, k, n_jobs=1)`.

    They are among "packet", "sieve", "pairs", "screen", "scan", "walk", "wave" and "far". A query
    that one path gave up counts for the path that then answered it.
    """
    searcher, count = parts_of(index)[1], len(index if Q is None else np.atleast_2d(Q))
    queries = None if Q is None else np.ascontiguousarray(np.atleast_2d(Q), index.dtype)
    paths = np.zeros(count, np.int64)
    searcher.search(searcher.mapped(queries, "Q", 1), slice(0, count), k, 1, "Q", paths=paths)
    return {name for name, path in native_index.PATHS.items() if path in paths}


def own_neighbors(index, k, n_jobs, capacity):
    """`index.query(None, k)` and its paths, in pairs with lists of this capacity unless it is 0."""
    every, paths = slice(0, len(index)), np.zeros(len(index), np.int64)
    with mock.patch.object(compiled, "expect"):
        found = parts_of(index)[1].search(
            None, every, k, n_jobs, "X", paths=paths, capacity=capacity
        )
    return found, {name for name, path in native_index.PATHS.items() if path in paths}


def effort(index, Q, k):
    """The exact measuring that a query takes on average, in rows of a plain scan."""
    return _effort(parts_of(index)[1], Q, k)


def _effort(searcher, mapped, k):
    total = np.zeros(1, np.int64)
    searcher.search(mapped, slice(0, len(mapped)), k, 1, "X", effort=total)
    return int(total[0]) / len(mapped)


@contextlib.contextmanager
def forced_sieves(width=None, compares_codes=None, axes=None, persists=True, limits_memory=False):
    """Make brute force build a sieve at its first counted query, however little it would gain.

    `axes(rows, count)` stands in for the principal axes. Codes can be compared only where they are
    stored by row. A sieve that `persists` is not given up in a search that it slows.
    Yields a list that gets each sieve's number of rows.
    """
    built = []

    def build_of(name, bits):
        loops = dispatch.build_of(name, bits)

        class Forced(loops.NativeSieve):
            def __init__(self, native, *arguments):
                super().__init__(native, *arguments)
                self.by_row = loops.describe_grid(native)[1]
                built.append(len(np.asarray(native)))

            def attach(self, native, judged, work, screen_work):
                codes = judged if compares_codes is None else compares_codes and self.by_row
                super().attach(native, codes, work, math.inf if persists else screen_work)

        return types.SimpleNamespace(**vars(loops) | {"NativeSieve": Forced})

    def expect(native, *arguments):
        if native.review_at < sys.maxsize:
            native.review_at = 0
        sieve.expect(native, *arguments)

    def given_axes(rows, count, n_jobs):
        chosen = axes(rows, count).astype(np.float32)
        return chosen, rows @ chosen.T

    with (
        mock.patch.object(compiled, "expect", expect),
        mock.patch.multiple(
            sieve,
            build_of=build_of,
            _is_noise=lambda _: False,
            _queries_to_repay=lambda *_: 0,
            principal_axes=given_axes if axes else sieve.principal_axes,
            _WIDTHS=(width,) if width else sieve._WIDTHS,
            _MOST_MEMORY=sieve._MOST_MEMORY if limits_memory else math.inf,
            _MOST_WORK=math.inf,
        ),
    ):
        yield built


def with_sieve(index, **options):
    """The index, with a sieve if its grid allows one. The options are those of `forced_sieves`."""
    with forced_sieves(**options):
        parts_of(index)[1].nearest_of(np.zeros(1, np.int64), 1, None)
    return index


def sieve_bytes(index):
    """The memory of the index's sieve, or 0 if it has none."""
    held = parts_of(index)[1].native.sieve
    return held.nbytes if held else 0


def watch_sieve(index):
    """A weak reference to a forced sieve."""
    return weakref.ref(parts_of(index)[1].native.sieve)


def fail_sieves(monkeypatch, error):
    """Make every sieve's build raise this error once its memory is allocated."""
    monkeypatch.setattr(sieve, "run", mock.Mock(side_effect=error))


def takes_shortcut(function, *arguments, **options):
    """Whether a search or a distance function answers without the general reading of its input."""
    with (
        _spy(knn.Index, "_read") as read_queries,
        _spy(knn.metrics, "_prepare") as read_tables,
    ):
        function(*arguments, **options)
    return not (read_queries.called or read_tables.called)


def _spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def set_chunk_cells(monkeypatch, cells):
    """Make the estimators predict from about so many neighbours at a time."""
    monkeypatch.setattr(poll, "CHUNK_CELLS", cells)


def set_fit_memory(monkeypatch, n_bytes):
    """Make an automatic fit believe that the process may use so much."""
    monkeypatch.setattr(kriged, "available_memory", lambda: n_bytes)


def set_progress_delay(monkeypatch, seconds):
    monkeypatch.setattr(progress, "DELAY", seconds)


def leaves_of(tree):
    """The rows in the tree's order, and the leaf of each."""
    searcher = parts_of(tree)[1]
    return searcher.layout()[0], np.arange(len(tree)) // searcher.native.leaf_size


def shard_keys(index):
    """Dask's keys for the shards of a distributed index."""
    return {shard.key for shard in index._shards}


def standardised_in_parts(parts):
    """The parts' rows, scaled by statistics that are measured on each part and then merged."""
    moments = scaling.Moments.merge([scaling.Moments.measure(part) for part in parts])
    rows = np.vstack(parts)
    return scaling.Scaling.standard(moments).apply(rows, rows.dtype)


def objective_of(learner, rows, classes, width, diagonal):
    """The function from a map's entries to the learner's loss and its gradient."""
    trainer = optimization._Trainer(rows.astype(np.float32), classes, learner._loss(), 1)
    return trainer.objective(trainer.neighbors(trainer.rows), width, diagonal)


def kriging_weights(points, queries, neighbors, signal, n_jobs=1):
    return kriging.Neighborhoods(points, queries, neighbors).weights(signal, n_jobs)


def kriging_errors(points, queries, neighbors, scales, signal, targets, own_rows, is_full):
    """Each query's squared error, and the gradient of their sum. `targets` is (codes, values)."""
    lists, targets = (
        kriging.Neighborhoods(points, queries, neighbors),
        kriging.Targets(*targets, int(targets[0].max()) + 1),
    )
    errors, gradients = lists.errors(scales, signal, targets, own_rows, 1, is_full)
    return errors, gradients.sum(axis=0)


def smoothed(slots, residuals, effects, links, diagonal):
    """One column's step of backfitting: the fitted values by slot, and their sum of squares."""
    counts, fitted = np.bincount(slots, minlength=len(links)).astype(float), np.empty_like(effects)
    pivots = curve_loops.eliminate(diagonal, links)
    return fitted, curve_loops.smooth(slots, residuals, counts, links, pivots, effects, fitted)


def saved_content(path):
    """The record in a saved file."""
    return json_values.decode(*container.read(path))


def searches_copies(model):
    """Whether the model searches its equal training rows as one."""
    return model._state.copies is not None


def limits_under(monkeypatch, cgroups, membership):
    """The core quota and the memory that the process would have, given these cgroup files."""
    monkeypatch.setattr(limits, "_CGROUPS", str(cgroups))
    monkeypatch.setattr(limits, "_MEMBERSHIP", str(membership))
    return limits._core_quota.__wrapped__(), limits.available_memory.__wrapped__()


def searchers_of(model):
    """The kinds of searcher that hold the model's rows: one, or two if the incomplete are apart."""
    searcher = model._state.searcher
    is_split = isinstance(searcher, split.Split)
    held = [part.searcher for part in searcher._rows.parts] if is_split else [searcher]
    return ["tree" if isinstance(one, compiled.Tree) else "scan" for one in held]


def set_missing_limits(monkeypatch, incomplete=None, block_cells=None):
    """Set the share of incomplete rows up to which they are apart, or the size of a block."""
    if incomplete is not None:
        monkeypatch.setattr(choice, "_MOST_INCOMPLETE", incomplete)
    if block_cells is not None:
        monkeypatch.setattr(held_rows, "BLOCK_CELLS", block_cells)


def sizes_indexed(function, *arguments):
    """The number of rows in each index that a call builds."""
    with _spy(compiled.Scan, "__init__") as scans, _spy(compiled.Tree, "__init__") as trees:
        function(*arguments)
    return [len(call.args[2]) for call in scans.call_args_list + trees.call_args_list]


def model_effort(model, Q, k):
    """`effort` for a model with one searcher."""
    searcher = model._state.searcher
    return _effort(searcher, searcher.mapped(Q, "Q", 1), k)


def adopts_rows(index):
    """Whether the index keeps an array of its rows that was made before it, and no copy."""
    return any(isinstance(held, np.ndarray) for held in gc.get_referents(parts_of(index)[1].native))


def largest_read(function, *arguments):
    """The most bytes that a call reads from a saved file into one array."""
    with _spy(container.StoredArray, "_fill") as read:
        function(*arguments)
    return max(call.args[1].nbytes for call in read.call_args_list)


def rewrite_saved(path, change):
    """Change the arrays of a saved file in place, and give it new checksums."""
    content, arrays = container.read(path)
    change(arrays)
    container.write(path, content, arrays)
