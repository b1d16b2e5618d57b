"""Decide when brute force would gain from a sieve, and build it then. See docs/screen.md.

Nothing here can change an answer. Lengths are in steps of the index's 8-bit grid, and work is in
products of two 8-bit codes.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._metrics.table import named
from knn._runtime.dispatch import build_of
from knn._runtime.errors import RowError
from knn._runtime.native_index import NativeIndex
from knn._runtime.threads import run, thread_count
from knn._runtime.types import Floats, Integers
from knn._search.axes import as_integers, mixing, principal_axes, times

_USUAL_K = 10  # stands for a radius
_SAMPLE_ROWS = 1536
_TRIALS = 12  # of those rows, which act as queries
_WIDTHS = (16, 32, 48, 80, 112)  # With the boxes' 16, they fill whole tiles.
_MOST_MEMORY = 1.5  # times the rows, for the whole index
_MOST_WORK = 0.7  # of the screen's
_LOOSENESS = 1.12  # of a search's limit on average, against the true k-th distance
_EUCLIDEAN = FittedMetric(named("euclidean"), 2.0, "root")


class _Sample(NamedTuple):
    centre: Floats
    rows: Floats  # from the centre; the trials come first
    squares: Floats  # their squared lengths
    reaches: Floats  # the trials' k-th distances among all rows
    screen_work: float  # for one query and one row


def expect(native: NativeIndex, count: int, k: int, n_jobs: int | None) -> None:
    """Count a call's queries, and try a sieve once all so far are enough to repay it."""
    if not native.count_queries(count, k):
        return
    try:
        if native.queries < (enough := _queries_to_repay(native, n_jobs)):
            native.review_at = enough
            return
        with np.errstate(under="ignore"):
            build_sieve(native, k or _USUAL_K, n_jobs)
    except (MemoryError, RowError):
        pass  # The search can do without a sieve, and will itself name a bad row.
    except BaseException:
        native.review_at = 0
        raise


def query_order(native: NativeIndex, queries: Floats, n_jobs: int | None) -> Integers:
    """By the cells of the index's sieve, so that a batch shares the rows that it fetches."""
    cells = np.empty(len(queries), np.int32)
    find_cells = functools.partial(native.sieve.find_cells, queries, cells)
    run(find_cells, len(queries), 50 + queries.shape[1] / 4, n_jobs)
    return np.argsort(cells, kind="stable")


def _queries_to_repay(native: NativeIndex, n_jobs: int | None) -> int:
    """So many take twice the work of building a sieve."""
    n, d = np.asarray(native).shape
    width = min(d, _WIDTHS[-1])
    on_one_thread = 5e8 + 4 * _SAMPLE_ROWS * width * d
    building = n * (80_000 + 3 * width * d) + on_one_thread * thread_count(n_jobs)
    return int(2 * building / (n * d))


def build_sieve(native: NativeIndex, k: int, n_jobs: int | None) -> None:
    """Give `native` a sieve, unless that would not pay."""
    loops, (n, d) = build_of("sieve_loops", 8 * native.dtype.itemsize), np.asarray(native).shape
    step, by_row = loops.describe_grid(native)
    room = _MOST_MEMORY * n * d * native.dtype.itemsize - native.nbytes
    widths = [w for w in _WIDTHS if w < d + 16 and loops.size_of(n, d, w) <= room]
    if not step or not widths or k >= n:
        return
    sample = _draw_sample(native, k, step)
    if _is_noise(sample):
        return
    axes, projected = principal_axes(sample.rows, widths[-1] - 1, n_jobs)
    # Rounding to 8 bits can move a distance by 0.6 √d steps.
    compares_codes = bool(by_row and np.median(sample.reaches) > 8 * math.sqrt(d))
    passed = {w: _share_passed(projected[:, : w - 1], sample) for w in widths}
    opened = min(1, math.sqrt(passed[widths[0]]))
    work, width = min(
        (loops.work_per_row(n, d, w, compares_codes, opened, passed[w]), w) for w in widths
    )
    if work > _MOST_WORK * sample.screen_work:
        return
    rotation = mixing(width - 1)
    sets = [axes[: loops.BOX_WIDTH - 1], times(rotation, axes[: width - 1])]
    coordinates = _with_rest(times(projected[:, : width - 1], rotation.T), sample.squares)
    lows, highs = coordinates.min(axis=0), coordinates.max(axis=0)
    scale = loops.LEVELS / max(float(np.median(highs - lows)), 1)
    origins = (lows + highs - loops.LEVELS / scale) / 2
    sieve = loops.NativeSieve(
        native, as_integers(sets, sample.centre, loops.LEVELS), origins, scale
    )

    boxed = np.empty((n, loops.BOX_WIDTH), native.dtype)
    run(functools.partial(sieve.project_rows, boxed), n, 50 + d * width / 150, n_jobs)
    sieve.set_cells(NativeIndex.of(True, boxed, _EUCLIDEAN, loops.CELL, n_jobs, None, False))
    cells = -(-n // loops.CELL)
    run(functools.partial(sieve.fill_cells, boxed), cells, loops.CELL * (20 + width / 2), n_jobs)
    sieve.attach(native, compares_codes, work, sample.screen_work)


def _draw_sample(native: NativeIndex, k: int, step: float) -> _Sample:
    n, d = np.asarray(native).shape
    rows = native.rows_at(np.random.default_rng(0).choice(n, min(n, _SAMPLE_ROWS), replace=False))
    distances, keys = np.empty((2, _TRIALS, k + 1), native.dtype)
    found, effort = np.empty(keys.shape, np.int64), np.zeros(1, np.int64)
    native.nearest(rows, 0, k + 1, 1, distances, found, "X", keys=keys, effort=effort)
    reaches = np.minimum(np.sqrt(keys[:, -1], dtype=float), 256 * math.sqrt(d) * step) / step
    build_of("sieve_loops", 8 * rows.itemsize).place_on_grid(native, rows)
    rows -= (centre := rows.mean(axis=0))
    rows = rows.astype(np.float32, copy=False)
    # A byte of a scattered row costs about six products, and of a plain scan under two.
    screen_work = d * (1 + native.dtype.itemsize * min(6 * int(effort[0]) / (_TRIALS * n), 2))
    return _Sample(centre, rows, np.einsum("ij,ij->i", rows, rows), reaches, screen_work)


def _is_noise(sample: _Sample) -> bool:
    """A quick refusal: the rows spread in many directions, and no neighbour is very near."""
    spread = float(sample.squares.mean())
    overlap = float(np.mean(np.einsum("ij,ij->i", sample.rows[1:], sample.rows[:-1]) ** 2))
    has_many_directions = spread**2 >= overlap * min(sample.rows.shape[1], _WIDTHS[-1]) / 2
    return has_many_directions and bool(np.median(sample.reaches) ** 2 >= spread)


def _with_rest(projected: Floats, squares: Floats) -> Floats:
    """Add the length of what the axes miss."""
    rest = squares - np.einsum("ij,ij->i", projected, projected)
    return np.column_stack([projected, np.sqrt(np.maximum(rest, 0))])


def _share_passed(projected: Floats, sample: _Sample) -> float:
    trials, others = np.split(_with_rest(projected, sample.squares), [_TRIALS])
    keys = sample.squares[:_TRIALS, None] + sample.squares[_TRIALS:] - 2 * times(others, trials.T).T
    return float(np.mean(keys <= (_LOOSENESS * sample.reaches[:, None]) ** 2))
