"""A table of few distinct rows must predict itself no more slowly than one of distinct rows."""

import numpy as np

import knn
from benchmarks.timing import fastest

ROWS, DISTINCT = 300_000, 20


def main() -> None:
    rng = np.random.default_rng(0)
    distinct = rng.random((ROWS, 3))
    tables = distinct[rng.integers(0, DISTINCT, ROWS)], distinct
    for kind, y in (
        (knn.KNeighborsClassifier, rng.integers(0, 3, ROWS)),
        (knn.KNeighborsRegressor, rng.random(ROWS)),
    ):
        for name, is_left_out in (("predict(X)", False), ("predict(None)", True)):
            few, many = (_time(kind(), X, y, None if is_left_out else X) for X in tables)
            print(f"{kind.__name__} fit and {name}: {few / many:.2f}× the time; target 1×")


def _time(model, X, y, Q) -> float:
    return fastest(lambda: model.fit(X, y).predict(Q), 1.0)[0]


if __name__ == "__main__":
    main()
