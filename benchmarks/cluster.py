"""Search rows from disk on two one-thread Dask workers, each too small to hold them all."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import knn

_BLOCKS, _BLOCK_ROWS, _COLUMNS, _K = 32, 200_000, 128, 10
_WORKER_BYTES = 3_100_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=12_000)
    rng = np.random.default_rng(0)
    Q = rng.random((parser.parse_args().queries, _COLUMNS), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.npy") for i in range(_BLOCKS)]
        for path in paths:
            np.save(path, rng.random((_BLOCK_ROWS, _COLUMNS), np.float32))
        size = sum(path.stat().st_size for path in paths)
        print(f"{size / 1e9:.2f} GB of rows; each worker may use {_WORKER_BYTES / 1e9:.2f} GB.")
        local = _timed(
            "one process", lambda: knn.build_index(np.vstack(list(map(np.load, paths)))), Q
        )
        shape = _BLOCK_ROWS, _COLUMNS
        X = da.concatenate(
            [da.from_delayed(dask.delayed(np.load)(p), shape, np.float32) for p in paths]
        )
        # The shards fill most of each worker, and spilling one means building it again.
        limits = {"target": False, "spill": 0.9, "pause": 0.92}
        dask.config.set({f"distributed.worker.memory.{name}": v for name, v in limits.items()})
        options = {"memory_limit": _WORKER_BYTES, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
            shared = _timed("two workers", lambda: knn.distributed.build_index(X), Q)
    if not all(map(np.array_equal, local[1], shared[1])):
        raise SystemExit("The answers differ.")
    print(f"Same answers. The workers' search took {shared[0] / local[0]:.2f}× the time.")


def _timed(
    name: str, build: Callable[[], Any], Q: np.ndarray
) -> tuple[float, tuple[np.ndarray, np.ndarray]]:
    start = perf_counter()
    index = build()
    built = perf_counter()
    found = index.query(Q, _K)
    seconds = perf_counter() - built
    print(
        f"{name}: read and built in {built - start:.1f} s, searched in {seconds:.1f} s", flush=True
    )
    return seconds, found


if __name__ == "__main__":
    main()
