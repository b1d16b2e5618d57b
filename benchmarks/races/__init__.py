"""Every case, by name. A kind of race is a module with a list of CASES, named below."""

from benchmarks.races import (
    brute,
    calls,
    estimators,
    learning,
    matrices,
    metrics,
    native,
    plots,
    prediction,
    shapes,
    storage,
    tables,
    tree,
    wide,
)

_SEARCHES = (tree, brute, metrics, shapes, wide, native)
_MODULES = (*_SEARCHES, matrices, calls, prediction, estimators, tables, learning, plots, storage)
CASES = {case.name: case for module in _MODULES for case in module.CASES}
