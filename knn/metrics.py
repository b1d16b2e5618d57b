"""Distances and similarities between the rows of two tables.

Each function takes a metric's parameters as keywords, and `columns`, `scale` and `missing` as the
estimators do. Statistics and precision come from `Y`, or from `X` if there is no `Y`, so the values
are those that an index on `Y` returns.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from knn._data.arrays import as_array
from knn._data.preprocessor import Options, Preprocessor
from knn._data.table import has_columns
from knn._metrics.fitted import PLAIN_FITS, FittedMetric, fit_to_table
from knn._metrics.table import FORMULAS, Metric, named
from knn._runtime.checks import check_choice
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.limits import check_memory
from knn._runtime.matrices import few_distances, fill, pair
from knn._runtime.types import Columns, ColumnWeights, Data, Floats, Parameters

__all__ = ["paired_distances", "pairwise_distances", "pairwise_similarities"]

_AUTO = "auto"


def pairwise_distances(
    X: Data,
    Y: Data | None = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    *,
    condensed: bool = False,
    columns: Columns | None = None,
    scale: str | None = "auto",
    missing: str = "auto",
    **params: ColumnWeights | None,
) -> Floats:
    """Compute the distance from each row of `X` to each row of `Y`, or of `X` itself.

    Parameters
    ----------
    {matrix_X_Y}
    {metric}
    {n_jobs}
    condensed : bool, default=False
        Whether to return only the distances above the diagonal, row after row in a flat array,
        which is the form that SciPy's `linkage` takes. `Y` must then be None.
    {table_options}
    {table_params}

    Returns
    -------
    distances : ndarray of shape (n_rows_X, n_rows_Y)
        The distances: float32 if the rows that are searched are, and otherwise float64. If
        `condensed` is true, the shape is (n_rows_X * (n_rows_X - 1) / 2,).

    References
    ----------
    {gower}

    Examples
    --------
    >>> import knn
    >>> X = [[0, 0], [3, 4], [6, 8]]
    >>> knn.pairwise_distances([[0, 0]], X, metric="manhattan")
    array([[ 0.,  7., 14.]])
    >>> knn.pairwise_distances(X, condensed=True)
    array([ 5., 10.,  5.])
    """
    is_plain = columns is None and scale is missing is _AUTO and not (params or condensed)
    if is_plain and type(metric) is str:
        matrix: Any = few_distances(X, Y, PLAIN_FITS.get(metric), n_jobs, None, False)
        if matrix is not None:
            return matrix
    options = Options(scale, columns, missing, n_jobs)
    return _matrix(None, X, Y, named(metric), options, condensed, **params)


def paired_distances(
    X: Data,
    Y: Data,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    *,
    columns: Columns | None = None,
    scale: str | None = "auto",
    missing: str = "auto",
    **params: ColumnWeights | None,
) -> Any:
    """Compute the distance from each row of `X` to the same row of `Y`.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_features) or (n_features,)
        The rows to measure from, or a single point. A pandas or polars frame may have columns of
        mixed kinds.
    Y : array-like or data frame of shape (n_rows, n_features) or (n_features,)
        The rows to measure to, or a single point. They are the rows that are searched: the
        precision, scaling, ranges and covariance come from them.
    {metric}
    {n_jobs}
    {table_options}
    {table_params}

    Returns
    -------
    distances : ndarray of shape (n_rows,), or float
        The distance within each pair of rows. Two single points give a float.

    Examples
    --------
    >>> import knn
    >>> knn.paired_distances([[0, 0], [1, 1]], [[3, 4], [1, 2]])
    array([5., 1.])
    >>> knn.paired_distances([0, 0], [3, 4])
    5.0
    """
    if Y is None:
        raise TypeError("Y must hold a row for each row of X, not None.")
    if type(metric) is str and columns is None and scale is missing is _AUTO and not params:
        distance = few_distances(X, Y, PLAIN_FITS.get(metric), n_jobs, None, True)
        if distance is not None:
            return distance
    points = _is_point(X, "X") and _is_point(Y, "Y")
    if points:
        X, Y = (np.asarray(point)[None] if hasattr(point, "ndim") else [point] for point in (X, Y))
    options = Options(scale, columns, missing, n_jobs)
    preprocessor, fitted, rows, queries = _prepare(X, Y, named(metric), options, params)
    preprocessor.check_no_empty_rows("Y")
    assert queries is not None
    if len(queries) != len(rows):
        raise ValueError(f"X has {len(queries)} rows, but Y has {len(rows)}.")
    distances = np.empty(len(rows), preprocessor.dtype)
    pair(queries, rows, fitted, distances, n_jobs, "Y")
    return float(distances[0]) if points else distances


def pairwise_similarities(
    X: Data,
    Y: Data | None = None,
    metric: str = "euclidean",
    kind: str = "inverse",
    n_jobs: int | None = None,
    **options: Any,
) -> Floats:
    """Compute how similar each row of `X` is to each row of `Y`, or of `X` itself.

    Parameters
    ----------
    {matrix_X_Y}
    {metric}
    kind : {"inverse", "negative", "complement"}, default="inverse"
        How a distance d becomes a similarity. "inverse" gives 1 / (1 + d), "negative" gives −d,
        and "complement" gives 1 − d. The last is only for "hamming" and "gower", which lie
        between 0 and 1, and for "cosine", where it gives the cosine itself.
    {n_jobs}
    **options
        The keywords under Other Parameters, and the metric's parameters.
        {metric_keywords}

    Returns
    -------
    similarities : ndarray of shape (n_rows_X, n_rows_Y)
        A matrix in which larger means closer. It is float32 if the rows that are searched are,
        and otherwise float64.

    Other Parameters
    ----------------
    condensed : bool, default=False
        Whether to return only the values above the diagonal, row after row in a flat array. `Y`
        must then be None.
    {table_options}

    Examples
    --------
    >>> import knn
    >>> knn.pairwise_similarities([[0]], [[0], [1], [3]])
    array([[1.  , 0.5 , 0.25]])
    """
    check_choice(kind, "kind", ("inverse", "negative", "complement"))
    if kind == "complement" and not named(metric).bounded:
        bounded = ", ".join(other.name for other in FORMULAS if other.bounded)
        wanted = f"a bounded metric ({bounded}), not {metric!r}"
        raise ValueError(f"kind='complement' needs {wanted}. Use 'inverse'.")
    if type(metric) is str and not options:
        matrix: Any = few_distances(X, Y, PLAIN_FITS.get(metric), n_jobs, kind, False)
        if matrix is not None:
            return matrix
    known = options.pop("scale", _AUTO), options.pop("columns", None), options.pop("missing", _AUTO)
    return _matrix(kind, X, Y, named(metric), Options(*known, n_jobs), **options)


def _matrix(
    similarity: str | None,
    X: Data,
    Y: Data | None,
    metric: Metric,
    options: Options,
    /,
    condensed: bool = False,
    **params: object,
) -> Floats:
    if condensed and Y is not None:
        raise ValueError("condensed=True is for the rows of X among themselves. Pass no Y.")
    preprocessor, fitted, rows, queries = _prepare(X, Y, metric, options, params)
    n, dtype = preprocessor.n_rows, preprocessor.dtype
    m = n if queries is None else len(queries)
    size = n * (n - 1) // 2 if condensed else m * n
    check_memory(size * dtype.itemsize, f"The distances of {m:,} × {n:,} rows")
    matrix = np.empty(size if condensed else (m, len(rows)), dtype)
    fill(queries, rows, fitted, matrix, options.n_jobs, "X" if Y is None else "Y", similarity)
    if preprocessor.kept is None:
        return matrix
    d = metric.farthest  # An empty row of Y is never a neighbour.
    far = {None: d, "inverse": 1 / (1 + d), "negative": -d, "complement": 1 - d}[similarity]
    whole = np.full((m, n), far, dtype)
    whole[:, preprocessor.kept] = matrix
    return whole


def _prepare(
    X: Data, Y: Data | None, metric: Metric, options: Options, params: Parameters
) -> tuple[Preprocessor, FittedMetric, Floats, Floats | None]:
    """What `Y` fixes, then the mapped rows of `Y` and of `X`. Without `Y`, `X` takes its place."""
    (name, training), n_jobs = ("X", X) if Y is None else ("Y", Y), options.n_jobs
    preprocessor, rows = Preprocessor.fit(training, metric, options, "the distance to Y", name)
    fitted, rows = fit_to_table(preprocessor, rows, params, n_jobs, name)
    if Y is None:
        preprocessor.check_no_empty_rows()
        if preprocessor.has_missing:
            fitted, rows = fitted.with_missing(rows, rows)
        return preprocessor, fitted, rows, None
    queries, has_missing = preprocessor.transform(X, n_jobs)
    if has_missing or preprocessor.has_missing:
        fitted, rows = fitted.with_missing(rows, queries)
    return preprocessor, fitted, rows, fitted.mapped(queries, "X", n_jobs)


def _is_point(value: Data, name: str) -> bool:
    return not has_columns(value) and as_array(value, name).ndim == 1


fill_docstrings(globals())
