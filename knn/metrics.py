"""Distances and similarities between the rows of two tables.

Each function takes a metric's parameters as keywords, and `columns`, `scale` and `missing` as the
estimators do. Statistics and precision come from `Y`, or from `X` if there is no `Y`, so the values
are those that an index on `Y` returns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knn._cells import has_columns
from knn._core import Core, Refusal
from knn._gaps import with_gaps
from knn._measure import canonical
from knn._parallel import run
from knn._protocol import check_choice
from knn._refusals import explained
from knn._space import Space
from knn._validation import Floats, as_array, check_memory

_COMPLEMENTED = ("hamming", "gower", "cosine")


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
    if condensed and Y is not None:
        raise ValueError("condensed=True is for the rows of X among themselves. Pass no Y.")
    space, view, queries = _prepare(X, Y, metric, n_jobs, columns, scale, missing, params)
    n = space.n_rows
    m = n if queries is None else len(queries)
    size = n * (n - 1) // 2 if condensed else m * n
    check_memory(size * space.dtype.itemsize, f"The distances of {m:,} × {n:,} rows")
    shape = size if condensed else (m, n if space.kept is None else len(space.kept))
    matrix = _filled(view.fill, queries, np.empty(shape, space.dtype), n_jobs)
    if space.kept is None:
        return matrix
    # An empty row of Y is never a neighbour.
    whole = np.full((m, n), 1 if space.metric == "gower" else np.inf, space.dtype)
    whole[:, space.kept] = matrix
    return whole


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
    points = _is_point(X, "X") and _is_point(Y, "Y")
    if points:
        X, Y = (np.asarray(point)[None] if hasattr(point, "ndim") else [point] for point in (X, Y))
    space, view, queries = _prepare(X, Y, metric, n_jobs, columns, scale, missing, params)
    space.check_no_empty_rows("Y")
    if queries is None or len(queries) != space.n_rows:
        raise ValueError(f"X has {len(X)} rows, but Y has {space.n_rows}.")
    distances = _filled(view.pair, queries, np.empty(space.n_rows, space.dtype), n_jobs)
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
    matrix = pairwise_distances(X, Y, metric, n_jobs, **options)

    def turn(start: int, stop: int) -> None:
        part = matrix.reshape(-1)[start:stop]
        if kind == "inverse":
            np.reciprocal(np.add(part, 1, out=part), out=part)
        else:
            np.subtract(int(kind == "complement"), part, out=part)

    run(turn, matrix.size, 0.3, n_jobs)
    return matrix


class _Prepared(NamedTuple):
    space: Space
    view: Core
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
    try:
        return _Prepared(space, Core("view", rows, measure, 0, n_jobs), queries)
    except Refusal as refusal:
        raise explained(refusal, rows, name) from None


def _filled(
    fill: Callable[[Any, Floats, int | None], None],
    queries: Floats | None,
    result: Floats,
    n_jobs: int | None,
) -> Floats:
    try:
        fill(queries, result, n_jobs)
    except Refusal as refusal:
        raise explained(refusal, queries, "X") from None
    return result


def _is_point(value: Any, name: str) -> bool:
    return not has_columns(value) and as_array(value, name).ndim == 1
