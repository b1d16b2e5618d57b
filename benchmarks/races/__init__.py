"""Every case, by name. A kind of race is a module with a list of CASES, named below."""

from benchmarks.races import (
    brute,
    calls,
    estimators,
    learning,
    matrices,
    metrics,
    prediction,
    shapes,
    tables,
    tree,
)

_MODULES = (tree, brute, metrics, matrices, prediction, tables, learning, shapes, estimators, calls)
CASES = {case.name: case for module in _MODULES for case in module.CASES}
