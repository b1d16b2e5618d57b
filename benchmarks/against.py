"""Time knn in this checkout against knn in another built one, on this checkout's races.

A ratio is the other checkout's time over this one's, so below 1 is a loss of speed.
"""

import pickle
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks import options
from benchmarks.case import OURS
from benchmarks.races import CASES
from benchmarks.worker import RetiredError, Worker

_ROUNDS = (2, 15)  # The least and the most. Between them, they go on while there is a doubt.
_NOISE = 0.97
_BUDGET = 4.0  # Seconds for a case in doubt.


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--other", type=Path, required=True, help="the other checkout")
    args = parser.parse_args()
    if not (args.other / "knn").is_dir():
        parser.error(f"there is no knn in {args.other}")
    workers = [Worker(args.threads, args.other), Worker(args.threads)]
    print(f"{'':44}{'build':>7}{'query':>7}{'total':>7}")
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name in options.select(CASES, args.patterns):
                try:
                    problem = CASES[name].generate(args.seed, args.scale, args.threads)
                    (path := Path(folder, "problem")).write_bytes(pickle.dumps(problem, 5))
                    ratios = _ratios(workers, name, path)
                    print(f"{name:44}", *(f"{ratio:6.2f}" for ratio in ratios), flush=True)
                except (FileNotFoundError, RetiredError) as error:
                    print(f"{name:44} skipped: {error}", flush=True)
    finally:
        for worker in workers:
            worker.close()


def _ratios(workers: list[Worker], name: str, path: Path) -> np.ndarray:
    setting = CASES[name].contestant(OURS).settings[0]
    for worker in workers:
        worker.call("load", name, OURS, path)
    best, deadline = np.full((2, 3), np.inf), perf_counter() + _BUDGET
    for done in range(1, _ROUNDS[1] + 1):
        for times, worker in zip(best, workers, strict=True):
            build, query, _ = worker.call("run", setting, 1)
            np.minimum(times, [build, query, build + query], out=times)
        ratios, matters = best[0] / best[1], best[1] > 0.01 * best[1, 2]
        is_clear = ratios[matters].min() >= _NOISE
        if done >= _ROUNDS[0] and (is_clear or perf_counter() > deadline):
            break
    return np.where(matters, ratios, np.nan)


if __name__ == "__main__":
    main()
