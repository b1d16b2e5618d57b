"""Profile our side of race cases with py-spy, down to the Cython function."""

import importlib
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import environment, options
from benchmarks.case import OURS, Problem
from benchmarks.datasets import ROOT
from benchmarks.races import CASES
from benchmarks.timing import fastest

_DEFAULT = ["tree/random-1M-3d-k10-f32", "brute/gauss-128d-f32"]
_SHOWN = 15


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of sampling for each phase")
    parser.add_argument("--phase", choices=["build", "query"], help="default: both in turn")
    parser.add_argument("--contestant", default=OURS)
    args = parser.parse_args()
    for name in options.select(CASES, args.patterns or _DEFAULT):
        try:
            problem = CASES[name].generate(args.seed, args.scale, args.threads)
        except FileNotFoundError as error:
            print(f"Skipped {name}: there is no {error.filename}.")
            continue
        for phase in [args.phase] if args.phase else ["build", "query"]:
            samples = _record(problem, name, args.contestant, phase, args.seconds)
            print(f"\n{name}, {phase}: {samples.total()} samples")
            for function, count in samples.most_common(_SHOWN):
                print(f"{count / samples.total():7.1%}  {function}")


def readable(symbol: str) -> str:
    """Undo Cython's mangling, keeping the numbers that tell fused variants apart.

    >>> readable("__pyx_fuse_0_1__pyx_f_3knn_7_kdtree_visit.constprop.0")
    '_kdtree.visit[0,1]'
    """
    match = re.fullmatch(r"(?:__pyx_fuse_([\d_]+?))?__pyx_[a-z]+_(\d\w+)(\..*)?", symbol)
    if not match:
        return symbol
    variant, rest, scope = match[1], match[2], ""
    while length := re.match(r"\d+", rest):  # Each scope is its length, its name and "_".
        end = length.end() + int(length[0])
        if rest[end : end + 1] != "_":
            rest = rest[length.end() :]  # A def function's serial number.
            break
        scope, rest = rest[length.end() : end], rest[end + 1 :]
    return f"{scope}.{rest}" + (f"[{variant.replace('_', ',')}]" if variant else "")


def replay(path: str) -> None:
    """The profiled process."""
    problem, case, name, phase, seconds = pickle.loads(Path(path).read_bytes())
    contestant = CASES[case].contestant(name)
    module = importlib.import_module(contestant.module)

    def build() -> object:
        return contestant.build(module, problem, **contestant.settings[0])

    fastest(build if phase == "build" else build(), seconds)


def _record(problem: Problem, *task: str | float) -> Counter[str]:
    """Samples by the function that was running."""
    py_spy = shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")
    if not py_spy:
        raise SystemExit('py-spy is missing: pip install ".[bench]"')
    with tempfile.TemporaryDirectory() as folder:
        job, output = Path(folder, "job"), Path(folder, "stacks")
        job.write_bytes(pickle.dumps((problem, *task)))
        record = [py_spy, "record", "--native", "--nolineno", "--format=raw", f"--output={output}"]
        program = f"from benchmarks.hotspots import replay; replay({str(job)!r})"
        # The status says little: py-spy can fail to reap a child that it profiled well.
        process = subprocess.run(
            [*record, "--", sys.executable, "-c", program],
            cwd=ROOT,
            env=environment.variables(problem.threads),
            capture_output=True,
            text=True,
        )
        if not output.exists() or "Traceback" in process.stderr:
            raise SystemExit(process.stderr)
        return _count(output.read_text().splitlines())


def _count(lines: list[str]) -> Counter[str]:
    samples: Counter[str] = Counter()
    for line in lines:
        stack, _, count = line.rpartition(" ")
        # The timed loop and the pool's threads count; imports and loading do not.
        if "fastest (" in stack or "_bootstrap_inner (" in stack:
            samples[_running(stack.split(";"))] += int(count)
    return samples


def _running(frames: list[str]) -> str:
    symbol, _, place = frames[-1].rpartition(" (")
    if symbol.startswith("0x") and len(frames) > 1:  # A stripped library: its caller says more.
        caller = next((frame for frame in reversed(frames) if not frame.startswith("0x")), "?")
        return f"({place} under {readable(caller.partition(' (')[0])}"
    return f"{readable(symbol)} ({place}"


if __name__ == "__main__":
    main()
