"""Count the allocations of single queries from C."""

import ctypes
import os
import subprocess
import sys

import numpy as np

from benchmarks.case import Problem
from benchmarks.races import native


def main() -> int:
    if os.environ.get("LD_PRELOAD") != str(native.LIBRARY):
        native.compile_library()
        variables = os.environ | {"LD_PRELOAD": str(native.LIBRARY)}
        return subprocess.run([sys.executable, "-m", __spec__.name], env=variables).returncode
    X, Q = np.split(np.random.default_rng(0).random((101_000, 3)), [100_000])
    counts = {
        k: native.build(True, ctypes, Problem(X, Q, options={"k": k}))()[0]
        for k in (1, 10, 100, 1000)
    }
    for k, count in counts.items():
        print(f"k={k}: {count / len(Q):g} allocations a query")
    # The largest k does allocate, which shows that the counter works.
    return int(counts[1] + counts[10] + counts[100] > 0 or counts[1000] == 0)


if __name__ == "__main__":
    raise SystemExit(main())
