"""Choose between the tree and brute force by trying a few searches on the data.

Real data often has fewer dimensions than columns, so its width says little. The trials count work
and not time, which makes the choice repeatable. `python -m benchmarks.choice` measures it.
"""

import contextlib
import math

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._metrics.missing_cost import find_missing
from knn._runtime.dispatch import INSTRUCTION_SET
from knn._runtime.errors import RowError
from knn._runtime.types import Floats
from knn._search.compiled import FEW_ROWS, Scan, Tree
from knn._search.means import suits_means
from knn._search.split import Split

ALGORITHMS = ("auto", "kd_tree", "brute", "ball_tree")
_K = 5
_MOST_TRIALS = 16
_ROWS_PER_QUERY = 4  # How many queries will come is unknown. This spreads the cost of building.
_CACHE_BYTES = 1 << 24
# Against the tree. AVX2 has no single instruction for a dot product of bytes.
_SCREEN_COST = {"avx512": 1, "avx2": 2}.get(INSTRUCTION_SET, 0)
# From rows of so many bytes, a tree takes longer to build than a sieve, and answers no faster.
_SIEVED_ROW = 768
_MOST_INCOMPLETE = 0.25  # of the rows, or thrice that in a wide table: benchmarks/missing_cells.py


def build_searcher(
    algorithm: str, fitted: FittedMetric, mapped: Floats, leaf_size: int | None, n_jobs: int | None
) -> Scan:
    """By "kd_tree", "brute" or the faster.

    `mapped` comes from `fitted.mapped`: if a map made it, a scan keeps it in place of a copy.
    """
    if algorithm == "kd_tree":
        fitted.metric.check_tree()
    elif len(mapped) <= FEW_ROWS or algorithm == "brute" or not fitted.metric.tree:
        return _build_scan(fitted, mapped, n_jobs)
    width = mapped.shape[1] // (2 if fitted.missing else 1)  # The rest are costs.
    if (is_tree := algorithm == "kd_tree" or _suits_a_tree(len(mapped), width)) is None:
        return _build_faster(fitted, mapped, leaf_size, n_jobs)
    if is_tree:
        return Tree(fitted, mapped, n_jobs, leaf_size)
    return _build_scan(fitted, mapped, n_jobs)


def _build_scan(fitted: FittedMetric, mapped: Floats, n_jobs: int | None) -> Scan:
    return Scan(fitted, mapped, n_jobs, fitted.row_map is not None)


def build_with_missing(
    algorithm: str, fitted: FittedMetric, mapped: Floats, leaf_size: int | None, n_jobs: int | None
) -> Scan | Split:
    """The same for rows of which some lack a cell. If those are few, they are kept apart."""
    is_incomplete = find_missing(mapped)[0]
    numbers, n = np.flatnonzero(is_incomplete), len(mapped)
    most = n * _MOST_INCOMPLETE * (3 if suits_means(fitted, mapped.shape[1]) else 1)
    if not fitted.metric.tree or n <= FEW_ROWS or len(numbers) > most:
        return build_searcher(algorithm, *fitted.with_missing(mapped), leaf_size, n_jobs)
    complete = np.compress(~is_incomplete, mapped, axis=0)
    searcher = build_searcher(algorithm, fitted, complete, leaf_size, n_jobs)
    return Split.of(searcher, complete, mapped[numbers], numbers, n_jobs)


def _suits_a_tree(n: int, d: int) -> bool | None:
    """The answer where the shape decides, or where a trial would cost more than a wrong choice."""
    if d <= 7:
        return n >= 40 * d * d
    return False if n < 2000 + 100 * d else None


def _build_faster(
    fitted: FittedMetric, rows: Floats, leaf_size: int | None, n_jobs: int | None
) -> Scan:
    """Judge the tree by a sample. If that leaves doubt, build brute force and try it too."""
    n = len(rows)
    step, count = max(32, math.isqrt(n) // 4), min(_MOST_TRIALS, n // 400)
    # These lie between the sampled rows, as new queries would.
    trials = rows[np.arange(count) * (n // step) // count * step + step // 2]
    try:
        sample = Tree(fitted, rows[::step].copy(), n_jobs, leaf_size)
        effort, nearest, kth = _try(sample, trials, _K)
    except RowError:  # The real build names the fault by its own row.
        return _build_scan(fitted, rows, n_jobs)
    is_sieved = _is_screened(fitted) and fitted.p == 2 and rows[0].nbytes >= _SIEVED_ROW
    if is_sieved and nearest.all():  # Only the tree skips the copies of a row.
        return _build_scan(fitted, rows, n_jobs)
    # Near 1 in many dimensions. A power of each is a cautious guess at how `kth` will shrink.
    ratios = _ratios(fitted, nearest, kth)
    effort = _grown(effort, len(sample), step, [ratio**5 for ratio in ratios])
    if not _scan_wins(fitted, rows, effort, 0):
        return Tree(fitted, rows, n_jobs, leaf_size)

    scan = _build_scan(fitted, rows, n_jobs)
    if _scan_wins(fitted, rows, effort, n) and sum(ratios) / count > 0.7:
        return scan
    # A sample misses small clusters, so it is searched again within the true distances.
    with contextlib.suppress(RowError):
        measured, _, radii = _try(scan, trials, _K + 1)
        effort = _try(sample, trials, _K, radii)[0]
        effort = _grown(effort, len(sample), step, _ratios(fitted, radii, kth))
        if not _scan_wins(fitted, rows, effort, measured):
            del scan
            return Tree(fitted, rows, n_jobs, leaf_size)
    return scan


def _try(
    searcher: Scan, trials: Floats, k: int, radii: Floats | None = None
) -> tuple[float, Floats, Floats]:
    """The mean effort, in rows of a plain scan, and each trial's first and k-th distances."""
    total, every = np.zeros(1, np.int64), slice(0, len(trials))
    distances = searcher.search(trials, every, k, 1, "X", radii=radii, effort=total)[0]
    return int(total[0]) / len(trials), distances[:, 0], distances[:, -1].copy()


def _ratios(fitted: FittedMetric, near: Floats, far: Floats) -> list[float]:
    """Of lengths, even if the metric gives their squares."""
    power = 1 / fitted.p if fitted.root in ("none", "cosine") else 1
    pairs = zip(near.tolist(), far.tolist(), strict=True)
    return [(a / b) ** power if a < b else float(b > 0) for a, b in pairs]


def _grown(effort: float, size: int, growth: int, shrinkages: list[float]) -> float:
    """The effort in a tree of `growth` times as many rows, where each trial's radius so shrinks.

    It grows as fast as the rows if the radius stays, and hardly at all if that falls to nothing.
    It grows faster if the search already opens much of the tree.
    """
    opened = effort / size
    factors = [math.pow(growth, min(1, shrinkage + opened / 4)) for shrinkage in shrinkages]
    return effort * sum(factors) / len(factors)


def _is_screened(fitted: FittedMetric) -> bool:
    return _SCREEN_COST > 0 and fitted.p in (1, 2) and fitted.flags is None


def _scan_wins(fitted: FittedMetric, rows: Floats, tree_effort: float, scan_effort: float) -> bool:
    """Compare the costs of a query, in which a byte that the plain scan measures costs 1."""
    n, d = rows.shape
    row = d * rows.itemsize
    powers = 25 * row if fitted.p % 1 > 0 else 0  # These take logarithms.
    # The tree fetches rows for one query at a time. A short search shares them with the next.
    is_cached = rows.nbytes <= _CACHE_BYTES or tree_effort * row <= _CACHE_BYTES / 16
    tree = tree_effort * (row * (3 if is_cached else 6) + powers)
    tree += 100 * row * _ROWS_PER_QUERY  # Its build, beyond that of brute force.
    if not _is_screened(fitted):
        return n * (row + powers) < tree
    # The screen reads all the codes, and then fetches rows. Even at best it keeps some for a while.
    measuring = max(42_000 * math.log2(n / 200), min(2 * scan_effort, n) * row)
    return _SCREEN_COST * n * (d + 10) / 3 + measuring < tree
