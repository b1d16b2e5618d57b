from typing import Any

from knn._measure import Measure
from knn._validation import Floats

__pyx_capi__: dict[str, object]

def fill(
    queries: Floats | None,
    rows: Floats,
    measure: Measure,
    matrix: Floats,
    n_jobs: int | None,
    name: str,
    turn: str | None = None,
) -> None: ...
def pair(
    queries: Floats,
    rows: Floats,
    measure: Measure,
    distances: Floats,
    n_jobs: int | None,
    name: str,
) -> None: ...
def few_distances(
    Q: object, X: object, measure: Measure | None, n_jobs: object, turn: str | None, points: bool
) -> Any: ...
