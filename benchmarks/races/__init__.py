"""Every case, by name. A kind of race is a module with a list of CASES, named below."""

from benchmarks.races import brute, learning, matrices, metrics, prediction, tables, tree

_MODULES = (tree, brute, metrics, matrices, prediction, tables, learning)
CASES = {case.name: case for module in _MODULES for case in module.CASES}
