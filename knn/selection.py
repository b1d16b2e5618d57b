"""Choose the number of neighbours."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from knn._data.table import check_aligned
from knn._estimators.automatic import Automatic
from knn._estimators.predictor import NeighborPredictor, leave_out_scores
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Data, Floats, Integers
from knn._voting.leave_out import best_of

__all__ = ["KChoice", "select_k"]


class KChoice(NamedTuple):
    """The result of `select_k`: the score of each number of neighbours, and the best one.

    Attributes
    ----------
    best_k : int
        The largest k that has the best score.
    ks : ndarray of shape (n_ks,)
        The values of k that were tried, in rising order.
    scores : ndarray of shape (n_ks,)
        The leave-one-out score of each: accuracy for a classifier, and R² for a regressor.

    Examples
    --------
    >>> import knn
    >>> X, y = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> knn.select_k(knn.KNeighborsClassifier(), X, y, ks=[1, 3, 5])
    KChoice(best_k=3, ks=array([1, 3, 5]), scores=array([1., 1., 0.]))
    """

    best_k: int
    ks: Integers
    scores: Floats


def select_k(
    estimator: NeighborPredictor[Any],
    X: Data,
    y: Data,
    ks: Iterable[int] | None = None,
    groups: Data | None = None,
) -> KChoice:
    """Choose the number of neighbours by scoring each k by leave-one-out, from one search.

    Scaling, class weights, column weights and a learned metric are fitted once, on all rows. With
    the last two, the scores pick k well but overstate the accuracy, so measure that on other rows.

    Parameters
    ----------
    estimator : KNeighborsClassifier or KNeighborsRegressor
        The model whose other parameters are used. A copy is fitted, and this one is unchanged.
    {training_X}
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        Each row's label for a classifier, or its number for a regressor.
    ks : iterable of int or None, default=None
        The values of k to try. None tries every k up to 30 and then steps of 15%. It stops at
        twice the square root of the number of rows, held between 15 and 200, or sooner if there
        are too few rows.
    groups : array-like of shape (n_rows,) or None, default=None
        A label for each row, such as its patient. Rows of one group do not vote for each other.
        With None, each row leaves out only itself.

    Returns
    -------
    choice : knn.selection.KChoice
        A named tuple of `best_k`, `ks` and `scores`. The score is accuracy for a classifier and
        R² for a regressor. Of equal scores, the larger k wins.

    Examples
    --------
    >>> import knn
    >>> X, y = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> choice = knn.select_k(knn.KNeighborsClassifier(), X, y)
    >>> choice.best_k, choice.scores.tolist()
    (4, [1.0, 1.0, 1.0, 1.0, 0.0])
    """
    if isinstance(estimator, Automatic):
        raise TypeError(
            f"{type(estimator).__name__} chooses its own k. Fit it, and read n_neighbors_."
        )
    if not isinstance(estimator, NeighborPredictor):
        raise TypeError(
            "estimator must be knn's KNeighborsClassifier or KNeighborsRegressor, "
            f"not {type(estimator).__name__}."
        )
    check_aligned(X=X, y=y, groups=groups)
    tried, scores = leave_out_scores(estimator, X, y, ks, groups)
    return KChoice(best_of(tried, scores), tried, scores)


fill_docstrings(globals())
