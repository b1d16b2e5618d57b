"""Distances and similarities between the rows of two tables.

Each function takes a metric's parameters as keywords, and `columns`, `scale` and `missing` as the
estimators do. Statistics and precision come from `Y`, or from `X` if there is no `Y`, so the values
are those that an index on `Y` returns.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from knn._cells import has_columns
from knn._gaps import with_gaps
from knn._matrices import few_distances, fill, pair
from knn._measure import PLAIN, Measure, canonical
from knn._space import Space
from knn._validation import Floats, as_array, check_choice, check_memory

_AUTO = "auto"
_COMPLEMENTED = ("hamming", "gower", "cosine")
# For an empty row of Y, which is never a neighbour: in general, and under gower.
_FARTHEST = {
    None: (math.inf, 1),
    "inverse": (0, 0.5),
    "negative": (-math.inf, -1),
    "complement": (-math.inf, 0),
}


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    *,
    condensed: bool = False,
    columns: Any = None,
    scale: str | None = "auto",
    missing: str = "auto",
    **params: Any,
) -> Floats:
    """The distance from each row of `X` to each row of `Y`, or of `X` itself.

    With `condensed`, only those above the diagonal, flat, as SciPy's `pdist` gives them.

    >>> pairwise_distances([[0, 2], [2, 0], [3, 1], [5, 1]], metric="manhattan")[0]
    array([0., 4., 4., 6.])
    """
    if (
        type(metric) is str
        and columns is None
        and scale is missing is _AUTO
        and not (params or condensed)
    ):
        matrix = few_distances(X, Y, PLAIN.get(metric), n_jobs, None, False)
        if matrix is not None:
            return matrix
    return _matrix(None, X, Y, metric, n_jobs, condensed, columns, scale, missing, **params)


def paired_distances(
    X: Any,
    Y: Any,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    *,
    columns: Any = None,
    scale: str | None = "auto",
    missing: str = "auto",
    **params: Any,
) -> Any:
    """The distance from each row of `X` to the same row of `Y`. Two 1-D points give a float.

    >>> paired_distances([0, 0], [3, 4])
    5.0
    """
    if Y is None:
        raise TypeError("Y must hold a row for each row of X, not None.")
    if type(metric) is str and columns is None and scale is missing is _AUTO and not params:
        distance = few_distances(X, Y, PLAIN.get(metric), n_jobs, None, True)
        if distance is not None:
            return distance
    points = _is_point(X, "X") and _is_point(Y, "Y")
    if points:
        X, Y = (np.asarray(point)[None] if hasattr(point, "ndim") else [point] for point in (X, Y))
    space, measure, rows, queries = _prepare(X, Y, metric, n_jobs, columns, scale, missing, params)
    space.check_no_empty_rows("Y")
    if queries is None or len(queries) != space.n_rows:
        raise ValueError(f"X has {len(X)} rows, but Y has {space.n_rows}.")
    distances = np.empty(space.n_rows, space.dtype)
    pair(queries, rows, measure, distances, n_jobs, "Y")
    return float(distances[0]) if points else distances


def pairwise_similarities(
    X: Any,
    Y: Any = None,
    metric: str = "euclidean",
    kind: str = "inverse",
    n_jobs: int | None = None,
    **options: Any,
) -> Floats:
    """`pairwise_distances` turned round, so that larger means closer.

    `kind` is "inverse" for 1 / (1 + d), "negative" for −d, or "complement" for 1 − d. The last is
    for hamming and gower, which lie within [0, 1], and for cosine, where it gives the cosine.

    >>> pairwise_similarities([[0], [1], [3]])[0]
    array([1.  , 0.5 , 0.25])
    """
    check_choice(kind, "kind", ("inverse", "negative", "complement"))
    if kind == "complement" and canonical(metric) not in _COMPLEMENTED:
        raise ValueError(
            f"kind='complement' needs a bounded metric ({', '.join(_COMPLEMENTED)}), "
            f"not {metric!r}. Use 'inverse'."
        )
    if type(metric) is str and not options:
        matrix = few_distances(X, Y, PLAIN.get(metric), n_jobs, kind, False)
        if matrix is not None:
            return matrix
    return _matrix(kind, X, Y, metric, n_jobs, **options)


def _matrix(
    turn: str | None,
    X: Any,
    Y: Any,
    metric: str,
    n_jobs: int | None,
    /,
    condensed: bool = False,
    columns: Any = None,
    scale: str | None = "auto",
    missing: str = "auto",
    **params: Any,
) -> Floats:
    if condensed and Y is not None:
        raise ValueError("condensed=True is for the rows of X among themselves. Pass no Y.")
    space, measure, rows, queries = _prepare(X, Y, metric, n_jobs, columns, scale, missing, params)
    n = space.n_rows
    m = n if queries is None else len(queries)
    size = n * (n - 1) // 2 if condensed else m * n
    check_memory(size * space.dtype.itemsize, f"The distances of {m:,} × {n:,} rows")
    matrix = np.empty(size if condensed else (m, len(rows)), space.dtype)
    fill(queries, rows, measure, matrix, n_jobs, "X" if Y is None else "Y", turn)
    if space.kept is None:
        return matrix
    whole = np.full((m, n), _FARTHEST[turn][space.metric == "gower"], space.dtype)
    whole[:, space.kept] = matrix
    return whole


class _Prepared(NamedTuple):
    space: Space
    measure: Measure
    rows: Floats
    queries: Floats | None


def _prepare(
    X: Any,
    Y: Any,
    metric: str,
    n_jobs: int | None,
    columns: Any,
    scale: str | None,
    missing: str,
    params: dict[str, Any],
) -> _Prepared:
    name, training = ("X", X) if Y is None else ("Y", Y)
    space, rows = Space.fit(
        training, canonical(metric), scale, columns, missing, "the distance to Y", n_jobs, name=name
    )
    measure, rows = space.measure(params, rows, n_jobs, name)
    queries = None
    if Y is None:
        space.check_no_empty_rows()
    else:
        queries, has_gaps = space.transform(X, n_jobs)
        if has_gaps and not space.has_gaps:
            measure, rows = with_gaps(measure, rows)
        queries = measure.mapped(queries, "X", n_jobs)
    return _Prepared(space, measure, rows, queries)


def _is_point(value: Any, name: str) -> bool:
    return not has_columns(value) and as_array(value, name).ndim == 1
