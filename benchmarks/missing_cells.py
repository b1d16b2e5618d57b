"""What missing cells cost beside a clean table: `python -m benchmarks.missing_cells`."""

import functools
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import knn
from benchmarks.timing import duration

_THREADS = 8
_KINDS: dict[str, dict[str, Any]] = {
    "p = 2": {},
    "p = 1": {"p": 1},
    "p = 3": {"p": 3},
    "weights": {"feature_weights": [1, 2, 3, 4]},
}


def _time(call: Callable[[], object], rounds: int = 5) -> float:
    """The least processor time, of fewer rounds if they are long."""
    times: list[float] = []
    while len(times) < rounds and sum(times) < 3:
        start = process_time()
        call()
        times.append(process_time() - start)
    return min(times)


def _frame(seed: int, n: int, d: int = 4, lacking: int = 0, nominal: bool = False) -> pd.DataFrame:
    """With about `lacking` missing cells, and no empty row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    X.flat[rng.choice(X.size, lacking, replace=False)] = np.nan
    X[np.isnan(X).all(axis=1), 0] = 0
    frame = pd.DataFrame(X)
    return frame.assign(**{"kind": pd.Categorical(rng.integers(0, 5, n))}) if nominal else frame


def _fit(X: pd.DataFrame, **options: Any) -> knn.KNeighborsClassifier:
    return knn.KNeighborsClassifier(n_jobs=1, **options).fit(X, np.arange(len(X)) % 2)


def _show(what: str, base: float, time: float, target: str = "") -> None:
    print(f"{what:<52}{duration(base):>10}{duration(time):>10}{time / base:7.1f}×  {target}")


def _compare(what: str, call: Callable[[Any], object], base: Any, other: Any, target: str) -> None:
    _show(what, *(_time(functools.partial(call, each)) for each in (base, other)), target)


def one_missing_cell() -> None:
    print("\n200,000 × 4 and 20,000 queries: clean, and with one missing cell")
    tables, Q = (_frame(0, 200_000), _frame(0, 200_000, lacking=1)), _frame(1, 20_000)
    for name, options in _KINDS.items():
        models = (_fit(X, **options) for X in tables)
        _compare(f"predict, {name}", lambda model: model.predict(Q), *models, "at most 1.5×")
    _compare("fit and predict", lambda X: _fit(X).predict(Q), *tables, "at most 1.5×")
    _compare("leave-one-out", lambda model: model.predict(None), *map(_fit, tables), "")
    plain = (knn.NearestNeighbors(radius=0.2, n_jobs=1).fit(X) for X in tables)
    _compare("within a radius", lambda model: model.radius_neighbors_graph(Q), *plain, "")
    mixed = (_fit(_frame(0, 200_000, 3, lacking, nominal=True)) for lacking in (0, 1))
    queries = _frame(1, 20_000, 3, nominal=True)
    _compare("predict, a nominal column", lambda m: m.predict(queries), *mixed, "at most 1.5×")


def wide_table() -> None:
    print("\n50,000 × 64 and 2,000 queries: clean, and with missing cells")
    clean, Q = _fit(_frame(0, 50_000, 64)), _frame(1, 2000, 64)
    for lacking in (1, 100, 10_000, 20_000):
        model = _fit(_frame(0, 50_000, 64, lacking))
        target = "at most 1.5×" if lacking <= 100 else ""
        _compare(f"predict, {lacking:,} missing", lambda m: m.predict(Q), clean, model, target)
    model, lacking = _fit(_frame(0, 50_000, 64, 10_000)), _frame(1, 2000, 64, 400)
    pairs = (clean, Q), (model, lacking)
    _compare("10,000 missing, and 400 in the queries", lambda j: j[0].predict(j[1]), *pairs, "")


def growth() -> None:
    print("\n20,000 × 4 and 2,000 queries, and ten times both, with a tenth of the cells missing")
    jobs = [
        (_frame(0, n, 4, n * 4 // 10), _frame(1, n // 10, 4, n // 25)) for n in (20_000, 200_000)
    ]
    target = "at most 25×"
    for name, options in _KINDS.items():
        fitted = ((_fit(X, **options), Q) for X, Q in jobs)
        _compare(f"predict, {name}", lambda job: job[0].predict(job[1]), *fitted, target)
    _compare("fit and predict", lambda job: _fit(job[0]).predict(job[1]), *jobs, target)
    _compare("leave-one-out", lambda m: m.predict(None), *(_fit(X) for X, _ in jobs), target)
    clean = ((_fit(_frame(0, len(X))), Q) for X, Q in jobs)
    _compare("predict, only the queries lack cells", lambda j: j[0].predict(j[1]), *clean, target)
    rounded = ((_fit(_frame(0, len(X)) > 0), (Q > 0).mask(Q.isna()) * 1.0) for X, Q in jobs)
    _compare("the same, among 16 distinct rows", lambda j: j[0].predict(j[1]), *rounded, target)


def one_query(n: int, d: int) -> None:
    print(f"\n{n:,} × {d}, clean: one exact scan, and one query with a missing cell")
    X = _frame(0, n, d)
    model, query, rows = _fit(X), _frame(1, 1, d, lacking=1), np.ascontiguousarray(X)
    scan = _time(lambda: knn.pairwise_distances(rows[:1], rows, n_jobs=1))
    _show("alone", scan, _time(lambda: model.predict(query)), "about one scan")
    with ThreadPoolExecutor(_THREADS) as pool:
        together = _time(lambda: list(pool.map(model.predict, [query] * _THREADS)), 2)
        _show(f"each of {_THREADS} threads", scan, together / _THREADS, "about one scan")
    for p in (1, 3):
        _show(f"alone, p = {p}", scan, _time(functools.partial(_fit(X, p=p).predict, query)))
    tracemalloc.start()
    model.predict(query)
    print(f"its arrays peak at {tracemalloc.get_traced_memory()[1] / rows.nbytes:.2f}× the rows")
    tracemalloc.stop()


if __name__ == "__main__":
    one_missing_cell()
    wide_table()
    growth()
    one_query(200_000, 64)
    one_query(3_000_000, 4)
