"""Choose between the tree and brute force by trying a few searches on the data.

Real data often has fewer dimensions than columns, so its width says little. The trials count work
and not time, which makes the choice repeatable. The costs are nanoseconds a query, fitted to
`python -m benchmarks.choice`; only their ratios matter.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from knn._validation import Floats, RowError

if TYPE_CHECKING:
    from knn.indexes import Index

_FEW_ROWS = 128
_K = 5
_TRIALS = 24
_LEAST_STEP = 8
_SAMPLE_CELLS = 1 << 16
_ROWS_PER_QUERY = 4  # How many queries will come is unknown. This spreads the cost of building.
_CACHE_BYTES = 1 << 24


def suits_a_tree(n: int, d: int) -> bool | None:
    """The answer where the shape decides, or where a trial would cost more than a wrong choice."""
    if n <= _FEW_ROWS:
        return False
    if d <= 5:
        return True
    return d <= 8 if n < 1000 or n < 64 * d else None


def build_faster(
    rows: Floats, tree: Callable[[Floats], Index], brute: Callable[[Floats], Index]
) -> Index:
    n, d = rows.shape
    screen_cost = 170 * math.log2(n / 200) + n * (0.015 + 0.0014 * d)
    row_cost = (d + 2) * rows.itemsize * 0.0045
    step = max(_LEAST_STEP, n // max(_SAMPLE_CELLS // d, 1024))
    while True:
        # These lie between the sampled rows, as new queries would.
        trials = rows[(np.arange(_TRIALS) * (n // step) // _TRIALS) * step + step // 2]
        try:
            tree_cost = _tree_cost(rows, tree(rows[::step].copy()), trials)
        except RowError:  # The real build names the fault by its own row.
            return brute(rows)
        # A small sample flatters the tree, so only a loss is taken on its word.
        if step <= 2 * _LEAST_STEP or tree_cost > screen_cost + n * row_cost:
            break
        step = max(_LEAST_STEP, step // 8)
    if tree_cost < min(screen_cost, n * row_cost):
        return tree(rows)
    scan = brute(rows)
    if tree_cost > screen_cost + n * row_cost:
        return scan
    # In between, it depends on how well the screen does on this data.
    if tree_cost > screen_cost + scan._effort(trials, _K + 1) * row_cost:
        return scan
    del scan
    return tree(rows)


def _tree_cost(rows: Floats, sample: Index, trials: Floats) -> float:
    n, d = rows.shape
    effort, size = sample._effort(trials, _K), float(len(sample))
    while size < n:
        # The larger the share of a tree that a search opens, the faster that grows with the rows.
        growth = min(2, n / size)
        effort *= growth ** (1 if effort > size else 0.1 + 0.6 * effort / size)
        size *= growth
    search = effort * (d * rows.itemsize * 0.0105 + 0.25) * (1 + (rows.nbytes > _CACHE_BYTES))
    build = math.log2(n / 32) * (d + 3) * rows.itemsize * 0.04
    return 100 + search + _ROWS_PER_QUERY * build
