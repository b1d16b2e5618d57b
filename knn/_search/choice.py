"""Choose between the tree and brute force by trying a few searches on the data.

Real data often has fewer dimensions than columns, so its width says little. The trials count work
and not time, which makes the choice repeatable. The costs are nanoseconds a query, fitted to
`python -m benchmarks.choice`; only their ratios matter.
"""

import math

import numpy as np

from knn._metrics.fitted import FittedMetric
from knn._metrics.missing_cost import find_missing
from knn._runtime.errors import RowError
from knn._runtime.types import Floats
from knn._search.compiled import FEW_ROWS, Scan, Tree
from knn._search.means import suits_means
from knn._search.split import Split

ALGORITHMS = ("auto", "kd_tree", "brute", "ball_tree")
_K = 5
_TRIALS = 24
_LEAST_STEP = 8
_SAMPLE_CELLS = 1 << 16
_ROWS_PER_QUERY = 4  # How many queries will come is unknown. This spreads the cost of building.
_CACHE_BYTES = 1 << 24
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
    if d <= 5:
        return True
    return d <= 8 if n < 1000 or n < 64 * d else None


def _build_faster(
    fitted: FittedMetric, rows: Floats, leaf_size: int | None, n_jobs: int | None
) -> Scan:
    n, d = rows.shape
    screen_cost = 170 * math.log2(n / 200) + n * (0.015 + 0.0014 * d)
    row_cost = (d + 2) * rows.itemsize * 0.0045
    step = max(_LEAST_STEP, n // max(_SAMPLE_CELLS // d, 1024))
    while True:
        # These lie between the sampled rows, as new queries would.
        trials = rows[(np.arange(_TRIALS) * (n // step) // _TRIALS) * step + step // 2]
        try:
            sample = Tree(fitted, rows[::step].copy(), n_jobs, leaf_size)
            tree_cost = _tree_cost(rows, sample, trials)
            del sample
        except RowError:  # The real build names the fault by its own row.
            return _build_scan(fitted, rows, n_jobs)
        # A small sample flatters the tree, so only a loss is taken on its word.
        if step <= 2 * _LEAST_STEP or tree_cost > screen_cost + n * row_cost:
            break
        step = max(_LEAST_STEP, step // 8)
    if tree_cost >= min(screen_cost, n * row_cost):
        scan = _build_scan(fitted, rows, n_jobs)
        # Short of a sure loss, it depends on how well the screen does on this data.
        is_lost = tree_cost > screen_cost + n * row_cost
        if is_lost or tree_cost > screen_cost + scan.effort(trials, _K + 1) * row_cost:
            return scan
        del scan
    return Tree(fitted, rows, n_jobs, leaf_size)


def _tree_cost(rows: Floats, sample: Scan, trials: Floats) -> float:
    n, d = rows.shape
    effort, size = sample.effort(trials, _K), float(len(sample))
    while size < n:
        # The larger the share of a tree that a search opens, the faster that grows with the rows.
        growth = min(2, n / size)
        effort *= growth ** (1 if effort > size else 0.1 + 0.6 * effort / size)
        size *= growth
    search = effort * (d * rows.itemsize * 0.0105 + 0.25) * (1 + (rows.nbytes > _CACHE_BYTES))
    build = math.log2(n / 32) * (d + 3) * rows.itemsize * 0.04
    return 100 + search + _ROWS_PER_QUERY * build
