"""How much each column says about the target."""

from __future__ import annotations

import numpy as np

from knn._data.preprocessor import Options, Preprocessor
from knn._data.schema import NoColumnError
from knn._data.table import Table, check_aligned
from knn._data.targets import read_target
from knn._learning.column_information import column_information
from knn._metrics.table import named
from knn._runtime.checks import check_choice
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Columns, Data, Floats

__all__ = ["mutual_info"]


def mutual_info(
    X: Data,
    y: Data,
    columns: Columns | None = None,
    *,
    target: str = "auto",
    n_jobs: int | None = None,
) -> Floats:
    """Estimate the mutual information of each column of `X` with `y`.

    A nominal or ordinal column is compared with classes by counting. Where either side is
    numeric, the estimate comes from each row's three nearest neighbours. It is deterministic.
    Where either side has more than ten categories, what chance alone would give is subtracted.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_features)
        The rows. Columns may be of mixed kinds, and a missing cell counts as one more value.
    y : array-like of shape (n_rows,)
        Each row's class or number.
    {columns}
    target : {"auto", "classes", "numbers"}, default="auto"
        What `y` holds. "auto" takes it for numbers if it has fractions, or more than 32 distinct
        numbers that average fewer than ten rows each, and otherwise for classes.
    {n_jobs}

    Returns
    -------
    information : ndarray of shape (n_features,)
        Each column's information about `y`, in nats. A constant, an identifier or an ignored
        column has 0.

    References
    ----------
    A. Kraskov, H. Stögbauer and P. Grassberger, "Estimating mutual information", Physical
    Review E 69(6), 066138, 2004.

    B. C. Ross, "Mutual information between discrete and continuous data sets", PLoS ONE 9(2),
    e87357, 2014.

    Examples
    --------
    >>> import knn
    >>> X, y = [[0, 7], [0, 7], [1, 7], [1, 7]], list("aabb")
    >>> knn.mutual_info(X, y, columns={0: "nominal"}).round(3)
    array([0.693, 0.   ])
    """
    check_choice(target, "target", ("auto", "classes", "numbers"))
    check_aligned(X=X, y=y)
    options = Options(None, columns, "allow", n_jobs, predicts=True)
    try:
        fitted, rows = Preprocessor.fit(X, named("euclidean"), options, "mutual_info")
    except NoColumnError:
        return np.zeros(Table(X, "X").width)
    values, are_classes = read_target(y, target, fitted.n_rows, fitted.kept)
    return column_information(fitted.schema, rows, values, are_classes, n_jobs)[0]


fill_docstrings(globals())
