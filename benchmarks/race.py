"""Race knn against the fastest peers. A ratio is the fastest peer's time over ours."""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path
from time import perf_counter

from benchmarks import environment, options, report
from benchmarks.case import OURS, Case, Problem
from benchmarks.datasets import ROOT
from benchmarks.races import CASES
from benchmarks.referee import Entry, Referee
from benchmarks.worker import Worker


def main() -> int:
    parser = options.parser(__doc__)
    parser.add_argument("--quick", action="store_true", help="reuse the peers' cached times")
    parser.add_argument("--markdown", action="store_true", help="end with the manual's table")
    parser.add_argument("--verbose", action="store_true", help="show every peer and setting")
    args = parser.parse_args()
    names = options.select(CASES, args.patterns)

    print(
        f"{args.threads} threads, peers up to {environment.instruction_set()}, "
        f"seed {args.seed}, scale {args.scale:g}."
    )
    if args.quick:
        print(
            "Quick run, for tuning only: peers' times come from earlier runs where there are any."
        )
    print("\n" + report.header(), flush=True)

    start = perf_counter()
    results: list[report.Result] = []
    skipped: list[str] = []
    workers: dict[str, Worker] = {}
    try:
        for name in names:
            try:
                problem = CASES[name].generate(args.seed, args.scale, args.threads)
            except FileNotFoundError as error:
                skipped.append(f"Skipped {name}: there is no {error.filename}.")
                continue
            results.append(_race(CASES[name], problem, workers, args))
            print(report.row(results[-1]), flush=True)
            if args.verbose:
                print(report.details(results[-1]), flush=True)
    finally:
        for worker in workers.values():
            worker.close()
    if args.markdown:
        print("\n" + report.table(results))
    print("", *skipped, f"{report.summary(results)} Took {perf_counter() - start:.0f} s.", sep="\n")
    return int(any(result.failure for result in results))


def _race(
    case: Case, problem: Problem, workers: dict[str, Worker], args: argparse.Namespace
) -> report.Result:
    conditions = f"{environment.instruction_set()}-t{args.threads}-s{args.seed}-x{args.scale:g}"
    cache = ROOT / ".benchmarks" / "peers" / conditions / f"{case.name}.json"
    with tempfile.TemporaryDirectory() as folder:
        referee = Referee(case, problem, Path(folder, "problem"), workers)
        if args.quick and cache.exists():
            entries = referee.race([OURS]) + [Entry(**row) for row in json.loads(cache.read_text())]
        else:
            entries = referee.race(who.name for who in (*case.contestants, case.floor) if who)
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.write_text(json.dumps([dataclasses.asdict(e) for e in entries if e.name != OURS]))
    return report.Result(case, entries, len(problem.Q))


if __name__ == "__main__":
    raise SystemExit(main())
