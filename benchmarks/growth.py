"""Time and peak memory at one size and at ten times that, each in a process of its own."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import knn
from benchmarks.timing import fastest

Job = Callable[[], object]


def _points(n: int, d: int = 3) -> np.ndarray:
    return np.random.default_rng(0).random((n, d), np.float32)


def _ordered(order: str, n: int) -> Job:
    line = np.arange(n, dtype=np.float32)
    lines = {
        "sorted": line,
        "reversed": -line,
        "organ-pipe": np.minimum(line, n - line),
        "equal": 0 * line,
    }
    rows = np.repeat(lines[order][:, None], 3, axis=1)
    return lambda: knn.KDTree(rows)


def _build(n: int) -> Job:
    rows = _points(n)
    return lambda: knn.KDTree(rows)


def _query(n: int) -> Job:
    tree, queries = knn.KDTree(_points(n)), _points(n // 2) + np.float32(1e-3)
    return lambda: tree.query(queries, 5)


def _encode(n: int) -> Job:
    import pandas as pd

    rows = _points(n)
    words = np.array([f"town {i}" for i in range(1000)], object)[(rows[:, 2] * 1000).astype(int)]
    table = pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "town": words})
    return lambda: knn.NearestNeighbors(algorithm="brute").fit(table)


def _select_k(n: int) -> Job:
    rows = _points(n // 5)
    return lambda: knn.select_k(knn.KNeighborsClassifier(), rows, rows[:, 0] > 0.5, range(1, 31))


def _save(n: int) -> Job:
    tree, folder = knn.KDTree(_points(n)), tempfile.TemporaryDirectory()
    return lambda: knn.save(tree, Path(folder.name, "tree.knn"))


_JOBS: dict[str, Callable[[int], Job]] = {
    "build": _build,
    **{
        f"build-{order}": lambda n, order=order: _ordered(order, n)
        for order in ("sorted", "reversed", "organ-pipe", "equal")
    },
    "query": _query,
    "table": _encode,
    "select_k": _select_k,
    "save": _save,
}


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def peak_of(job: Job) -> float:
    """The most resident memory that a job adds, in megabytes."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _megabytes("VmRSS")
    job()
    return _megabytes("VmHWM") - before


def _measure(name: str, n: int) -> None:
    _JOBS[name](5000)()
    job, seconds = _JOBS[name](n), []
    peak = peak_of(lambda: seconds.append(fastest(job, 0, rounds=2)[0]))
    print(seconds[0], peak)


def main() -> None:
    for name in _JOBS:
        (time, peak), (long_time, long_peak) = (
            map(
                float,
                subprocess.check_output([sys.executable, "-m", __spec__.name, name, n]).split(),
            )
            for n in ("500000", "5000000")
        )
        times = f"{1e3 * time:6.0f} ms, then {long_time / time:4.1f}×"
        print(f"{name:<18}{times};{peak:6.0f} MB, then {long_peak:4.0f} MB")


if __name__ == "__main__":
    _measure(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
