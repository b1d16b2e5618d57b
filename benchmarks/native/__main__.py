"""One query at a time from C, against nanoflann from C++. Needs Linux, c++ and libnanoflann-dev."""

import ctypes as c
import itertools
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import knn
from benchmarks.timing import duration

_SOURCE = Path(__file__).with_name("single_queries.cpp")
_ROWS = [("data", c.c_void_p), ("count", c.c_int64), ("columns", c.c_int64), ("size", c.c_int32)]
_Rows = type("Rows", (c.Structure,), {"_fields_": _ROWS})


class _Job(c.Structure):
    _fields_ = (
        ("rows", _Rows),
        ("queries", _Rows),
        ("k", c.c_int64),
        ("leaf_size", c.c_int64),
        ("farthest", c.c_void_p),
        ("seconds", c.c_double),
        ("allocations", c.c_long),
    )


def main() -> int:
    if len(sys.argv) > 1:
        return _race(c.PyDLL(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/single_queries.so"
        includes = ["-I", knn.get_include(), "-I", sysconfig.get_path("include")]
        flags = ["-std=c++17", "-O3", "-march=native", "-DNDEBUG", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, *includes, str(_SOURCE), "-o", library], check=True)
        command = [sys.executable, "-m", "benchmarks.native", library]
        return subprocess.run(command, env=os.environ | {"LD_PRELOAD": library}).returncode


def _race(library: c.PyDLL) -> int:
    def run(name: str, X: np.ndarray, Q: np.ndarray, k: int, leaf: int) -> tuple[_Job, np.ndarray]:
        farthest = np.empty(len(Q), np.int64)
        rows = (_Rows(array.ctypes.data, *array.shape, array.itemsize) for array in (X, Q))
        job = _Job(*rows, k, leaf, farthest.ctypes.data)
        getattr(library, name)(c.byref(job))
        return job, farthest

    rng = np.random.default_rng(0)
    if not run("ours", rng.random((2000, 3)), rng.random((1, 3)), 1000, 0)[0].allocations:
        raise RuntimeError("A search with k=1000 allocates, but the counter did not see it.")
    print("| case | knn | nanoflann | ratio | our allocations |\n|---|--:|--:|--:|--:|")
    wrong = False
    for n, k, bits in itertools.product((100_000, 1_000_000), (1, 10), (32, 64)):
        X, Q = (rng.random((count, 3)).astype(f"float{bits}") for count in (n, 50_000))
        ours, answers = run("ours", X, Q, k, 0)
        rivals = [run("theirs", X, Q, k, leaf) for leaf in (10, 20, 40)]
        best = min(job.seconds for job, _ in rivals)
        wrong |= np.mean(answers == rivals[0][1]) < 0.999  # Near-ties may round either way.
        times = f"{duration(ours.seconds)} | {duration(best)} | {best / ours.seconds:.2f}×"
        print(f"| c/one-query-{n}-3d-k{k}-f{bits} | {times} | {ours.allocations} |", flush=True)
    return int(wrong)


if __name__ == "__main__":
    raise SystemExit(main())
