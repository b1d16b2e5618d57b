# fmt: off
from knn._runtime.native_index import _Metric
from knn._runtime.types import Floats

def fill(queries: Floats | None, rows: Floats, metric: _Metric, matrix: Floats, n_jobs: int | None,
         name: str, transform: str | None = None) -> None: ...
def pair(queries: Floats, rows: Floats, metric: _Metric, distances: Floats, n_jobs: int | None,
         name: str) -> None: ...
def few_distances(Q: object, X: object, metric: _Metric | None, n_jobs: object,
                  transform: str | None, points: bool) -> Floats | float | None: ...
