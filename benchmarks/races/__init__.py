"""Every case, by name. A kind of race is a module with a list of CASES, named below."""

from benchmarks.races import brute, prediction, tree

CASES = {case.name: case for module in (tree, brute, prediction) for case in module.CASES}
