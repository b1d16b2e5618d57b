"""Learn the matrix of a Mahalanobis distance from class labels."""

from __future__ import annotations

from knn._estimators.learner import MetricLearner
from knn._estimators.protocol import with_parameters
from knn._learning.optimization import Loss
from knn._runtime.checks import check_count
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Columns, Seed

__all__ = ["LMNN", "NCA"]

_MOST_TARGETS = 100


@with_parameters
class NCA(MetricLearner):
    """Learn a distance by neighbourhood components analysis.

    It finds a linear map under which a neighbour that is picked at random, with nearer rows more
    likely, tends to share a row's class. Each row's 40 nearest rows are considered. Use it as a
    transformer, or as the `metric` of an estimator. It takes numbers, and tables
    with categories, dates and missing cells.

    Parameters
    ----------
    {learner_options}

    Attributes
    ----------
    {fitted_learner}

    Notes
    -----
    {learner_notes}

    References
    ----------
    J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov, "Neighbourhood components
    analysis", Advances in Neural Information Processing Systems 17, 2004.

    Examples
    --------
    >>> import numpy as np
    >>> import knn
    >>> X = np.random.default_rng(0).normal(size=(1000, 10))
    >>> y = X[:, 1] > 0  # Only column 1 matters.
    >>> int(knn.NCA().fit(X, y).mahalanobis_matrix_.diagonal().argmax())
    1
    """

    n_components: int | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    columns: Columns | None = None

    def _loss(self) -> Loss:
        return Loss(targets=0, others=40)


@with_parameters
class LMNN(MetricLearner):
    """Learn a distance by the large-margin nearest neighbour method.

    It finds a linear map that pulls each row's nearest rows of the same class close, and pushes
    rows of other classes a margin beyond them. Each row's 20 nearest rows of other classes are
    considered. Use it as a transformer, or as the `metric` of an estimator. It takes numbers, and
    tables with categories, dates and missing cells.

    Parameters
    ----------
    n_neighbors : int, default=3
        How many rows of its own class each row pulls close, from 1 to 100.
    {learner_options}

    Attributes
    ----------
    {fitted_learner}

    Notes
    -----
    {learner_notes}

    References
    ----------
    K. Q. Weinberger and L. K. Saul, "Distance metric learning for large margin nearest neighbor
    classification", Journal of Machine Learning Research 10, 207-244, 2009.

    Examples
    --------
    >>> import numpy as np
    >>> import knn
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> model = knn.KNeighborsClassifier(3, metric=knn.LMNN(n_components=2)).fit(X, X[:, 1] > 0)
    >>> model.metric_.components_.shape
    (2, 3)
    """

    n_neighbors: int = 3
    n_components: int | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    columns: Columns | None = None

    def _loss(self) -> Loss:
        if (targets := check_count(self.n_neighbors, "n_neighbors")) > _MOST_TARGETS:
            raise ValueError(f"n_neighbors must be at most {_MOST_TARGETS}, not {targets}.")
        return Loss(targets, others=20)


fill_docstrings(globals())
