"""Choose the number of neighbours."""

from __future__ import annotations

from typing import Any

from knn._leave_out import KChoice
from knn._predictor import NeighborPredictor

__all__ = ["KChoice", "select_k"]


def select_k(estimator: Any, X: Any, y: Any, ks: Any = None, groups: Any = None) -> KChoice:
    """Score each k in `ks` by leave-one-out, from one search. `estimator` is left as it is.

    The score is the estimator's own: accuracy, or R². `groups` has a label for each row, such as
    its patient, and rows of one group do not vote for each other. `ks` defaults to a range that
    grows with the data.

    Scaling, column weights and a learned metric are fitted once, on all rows. With the last two,
    the scores pick k well but flatter the accuracy.

    >>> from knn import KNeighborsClassifier
    >>> choice = select_k(KNeighborsClassifier(), [[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> choice.best_k, choice.scores.tolist()
    (4, [1.0, 1.0, 1.0, 1.0, 0.0])
    """
    if not isinstance(estimator, NeighborPredictor):
        raise TypeError(
            "estimator must be knn's KNeighborsClassifier or KNeighborsRegressor, "
            f"not {type(estimator).__name__}."
        )
    model = estimator._unfitted().set_params(n_neighbors=1).fit(X, y)
    return model._choose_k(ks, groups)
