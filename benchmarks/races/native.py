"""One query at a time from C, against nanoflann from C++. Needs Linux, c++ and libnanoflann-dev."""

import ctypes
import errno
import itertools
import subprocess
import sysconfig
import weakref
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks import reference
from benchmarks.case import OURS, Case, Contestant, Problem, Query
from benchmarks.datasets import ROOT, uniform
from benchmarks.races.search import indices_at, problem

LIBRARY = ROOT / "build" / "native.so"
_SOURCE = Path(__file__).with_suffix(".cpp")


@cache
def compile_library() -> None:
    includes = ["-I", ROOT / "knn" / "include", "-I", sysconfig.get_path("include")]
    flags = ["-std=c++17", "-O3", "-march=native", "-DNDEBUG", "-shared", "-fPIC"]
    LIBRARY.parent.mkdir(exist_ok=True)
    if subprocess.run(["c++", *flags, *includes, _SOURCE, "-o", LIBRARY]).returncode:
        raise FileNotFoundError(errno.ENOENT, "The compiler failed", LIBRARY)


@cache
def _library() -> ctypes.PyDLL:
    library, pointer, count = ctypes.PyDLL(str(LIBRARY)), ctypes.c_void_p, ctypes.c_int64
    library.build.argtypes = [ctypes.c_bool, ctypes.c_int, pointer, count, count]
    library.search.argtypes = [pointer, pointer, count, count, pointer]
    library.destroy.argtypes, library.build.restype = [pointer], pointer
    return library


def build(ours: bool, module: ModuleType, problem: Problem, leaf_size: int = 0) -> Query:
    """The query gives the allocations that were counted, and the rows found."""
    X, Q, k = problem.X, problem.Q, problem.options["k"]
    searcher = _library().build(ours, X.itemsize, X.ctypes.data, len(X), leaf_size)

    def query() -> tuple[int, np.ndarray]:
        found = np.empty((len(problem.Q), k), np.int64)
        return _library().search(searcher, Q.ctypes.data, len(Q), k, found.ctypes.data), found

    weakref.finalize(query, _library().destroy, searcher)
    return query


_OURS = Contestant(OURS, "ctypes", partial(build, True), indices_at(1))
_NANOFLANN = replace(
    _OURS,
    name="nanoflann",
    build=partial(build, False),
    settings=[{"leaf_size": size} for size in (10, 20, 40)],
)


def _case(name: str, n: int, k: int, precision: str) -> Case:
    def generate(rng: np.random.Generator, scale: float) -> Problem:
        compile_library()
        return problem(uniform, n, 50_000, 3, precision, k=k)(rng, scale)

    name = f"c/one-query-{name}-3d-k{k}-{precision}"
    return Case(name, generate, [_OURS, _NANOFLANN], reference.nearest, {"query": 1}, 1, True)


CASES = [
    _case(*size, k, precision)
    for size, k, precision in itertools.product(
        [("100k", 100_000), ("1M", 1_000_000)], (1, 10), ("f32", "f64")
    )
]
