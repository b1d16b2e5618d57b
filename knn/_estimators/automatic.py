"""What the automatic classifier and regressor share: reading a table, and showing their work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from knn._data.arrays import as_array, is_missing
from knn._data.labels import Labels
from knn._data.preprocessor import Options, Preprocessor
from knn._data.table import Table, has_columns, row_labels
from knn._data.targets import warn_of_column_vector
from knn._estimators.kriged import METRIC, Kriged
from knn._estimators.protocol import Supervised
from knn._estimators.reports import neighbor_graph, with_row_labels
from knn._estimators.summary import summarize
from knn._metrics.shares import shares_of
from knn._runtime.checks import check_choice, seed_from
from knn._runtime.limits import check_memory
from knn._runtime.threads import thread_count
from knn._runtime.types import Array, Columns, Data, Floats, Record, Seed, Tags
from knn._search.searcher import check_k
from knn._voting.explanation import Explanation


class Automatic(Supervised[Kriged]):
    """An estimator that learns its own distance, k and weighting of the neighbours."""

    columns: Columns | None
    random_state: Seed
    n_jobs: int | None
    _has_classes: ClassVar[bool]

    def fit(self, X: Data, y: Data) -> Self:
        """Learn a distance and a weighting of the neighbours, and index the rows under it.

        A fit that fails leaves the model as it was.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The training rows. Columns may be of mixed kinds and units, and cells may be missing.
        y : array-like of shape (n_rows,)
            Each row's label for a classifier, or its finite number for a regressor. Several
            columns are refused, as each would need a distance of its own.

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoClassifier().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
        >>> model.classes_.tolist()
        ['high', 'low']
        """
        seed = seed_from(0 if self.random_state is None else self.random_state)
        thread_count(self.n_jobs)
        self._refuse_dask(X)
        columns = self.columns
        if is_mixed := not has_columns(X) and (table := Table(X, "X")).is_mixed_array:
            # An imputer or bagging leaves a frame so. Each column's kind is judged by its cells.
            X, columns = table.cells, {} if columns is None else columns
        options = Options(None, columns, "allow", self.n_jobs, predicts=True)
        preprocessor, rows = Preprocessor.fit(X, METRIC, options, type(self).__name__)
        if is_mixed:
            preprocessor = preprocessor._replace(schema=preprocessor.schema.by_column())
        preprocessor, rows = _with_labelled_rows(preprocessor, rows, y)
        read = self._read_y(y, preprocessor)
        preprocessor.check_pair(X, y, rows, read, self.columns)
        if read.size != len(read):
            raise ValueError(
                f"y has {read.shape[1]} columns, but {type(self).__name__} learns a distance for "
                "one. Fit a model for each, or use scikit-learn's multioutput wrappers."
            )
        if read.ndim == 2:
            warn_of_column_vector(depth=1)
        fitted = Kriged.fit(preprocessor, rows, self._encode(read.ravel()), seed, self.n_jobs)
        self._fitted = fitted._replace(row_labels=row_labels(X))
        return self

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours that a prediction weighs."""
        return self._state.k

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return self._state.preprocessor.n_rows

    @property
    def columns_(self) -> dict[Any, str]:
        """Each training column's kind: "numeric", "ordinal", "nominal" or "ignore"."""
        kinds, used = self._state.preprocessor.column_kinds(), set(self._state.used.tolist())
        return {name: kinds[name] if i in used else "ignore" for i, name in enumerate(kinds)}

    @property
    def feature_weights_(self) -> Floats:
        """Each training column's share of the squared distance between rows picked at random."""
        return self._state.column_weights()

    def summary(self) -> str:
        """Say in words what the fit has learned.

        Returns
        -------
        text : str
            A few lines for `print`: the number of neighbours and how they are weighed, the kind
            of distance, and how much each column counts in it.

        Examples
        --------
        >>> import knn
        >>> X = [[row, 7] for row in range(40)]
        >>> print(knn.AutoRegressor().fit(X, range(40)).summary().splitlines()[-1])
        Ignored: column 1.
        """
        return summarize(type(self).__name__, self._state, self.columns_)

    def kneighbors(
        self, X: Data | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows of each query, by the learned distance.

        Parameters
        ----------
        {auto_optional_X}
        {auto_n_neighbors}
        {return_distance}

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances in rising order. It is returned only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' positions among the training rows. Equally distant rows come in a
            random order that the fit has fixed. Of a record's copies, only the first is listed.

        Examples
        --------
        >>> import knn
        >>> model = knn.AutoRegressor().fit([[0], [1], [5]], [0, 1, 5])
        >>> model.kneighbors([[4]], 1, return_distance=False).tolist()
        [[2]]
        """
        fitted, n = self._state, len(self._state.searcher)
        k = min(fitted.k, max(n - (X is None), 1)) if n_neighbors is None else n_neighbors
        k = check_k(k, n, "n_neighbors", X is None)
        if X is None:
            fitted.preprocessor.check_no_empty_rows()
            distances, places = fitted.searcher.nearest(None, k, self.n_jobs, "X")
            distances, places = distances[fitted.places], places[fitted.places]
        else:
            queries = fitted.embedding.points(self._locate(X), self.n_jobs)
            distances, places = fitted.searcher.nearest(queries, k, self.n_jobs, "X")
        indices = fitted.originals[places]
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Data | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give each query's nearest training rows by the learned distance, as a sparse matrix.

        Parameters
        ----------
        {auto_optional_X}
        {auto_n_neighbors}
        {mode}

        Returns
        -------
        {graph}

        Examples
        --------
        >>> import knn
        >>> knn.AutoRegressor().fit([[0], [1], [5]], [0, 1, 5]).kneighbors_graph([[4]], 1).toarray()
        array([[0., 0., 1.]])
        """
        check_choice(mode, "mode", ("connectivity", "distance"))
        distances, indices = self.kneighbors(X, n_neighbors)
        return neighbor_graph(distances, indices, None, mode, self.n_samples_fit_)

    def explain(self, X: Data) -> Explanation:
        """Show each query's neighbours, their weights, and which columns make up each distance.

        A regressor predicts the sum of the neighbours' targets times their weights. A
        classifier's probabilities rise with the sum of the weights of each class.

        Parameters
        ----------
        {auto_X}

        Returns
        -------
        explanation : knn.explanation.Explanation
            A named tuple that prints as a table, and as HTML in a notebook. Each query's
            `weights` leave out `class_weight`, and may be negative, as may its `shares`. They sum
            to 1, unless more rows are `tied` with all the neighbours, and share the weight.

        Examples
        --------
        >>> import numpy as np
        >>> import knn
        >>> model = knn.AutoRegressor().fit([[0], [1], [2], [5]], [0, 10, 20, 50])
        >>> why = model.explain([[3]])
        >>> np.allclose((why.weights * why.labels).sum(axis=1), why.predictions)
        True
        """
        fitted, located = self._state, self._locate(X)
        width = fitted.schema.width
        each = 100 * fitted.k * width + 32 * fitted.targets.width
        check_memory(each * len(located), "The explanation")
        distances, places, weights, unlisted, sums = fitted.weigh(located, self.n_jobs)
        terms = fitted.terms(np.repeat(located, fitted.k, axis=0), fitted.positions[places.ravel()])
        y = fitted.y
        explanation = Explanation(
            fitted.originals[places],
            distances,
            y.classes[y.codes[places]] if isinstance(y, Labels) else y[places],
            weights / (weights.sum(axis=1, dtype=float) + unlisted)[:, None],
            list(fitted.schema.names or range(width)),
            shares_of(terms).reshape(*places.shape, width),
            self._decide(sums),
            unlisted,
        )
        return with_row_labels(explanation, X, fitted.row_labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.multi_output = True, False
        return tags

    def _locate(self, X: Data) -> Floats:
        fitted = self._state
        if X is None:
            raise TypeError(
                f"X must hold rows, not None. {type(self).__name__} has learned its distance from "
                "every training row, so leaving one out would flatter it. Use held-out rows."
            )
        self._refuse_dask(X)
        return fitted.locate(X, self.n_jobs)

    def _refuse_dask(self, X: Data) -> None:
        if type(X).__module__.startswith("dask.array"):
            raise TypeError(
                f"X is a Dask array, but {type(self).__name__} works in one process's memory. "
                "Pass X.compute(), or use the estimators of knn.distributed."
            )

    def _answers(self, X: Data, finish: Callable[[Floats], Array]) -> Array:
        return self._state.answers(self._locate(X), finish, self.n_jobs)

    def _from_record(self, record: Record) -> Kriged:
        return Kriged.from_record(record, self._has_classes)

    def _read_y(self, y: Data, preprocessor: Preprocessor) -> Array:
        raise NotImplementedError

    def _encode(self, y: Array) -> Labels | Floats:
        raise NotImplementedError

    def _decide(self, sums: Floats) -> Array:
        raise NotImplementedError


def _with_labelled_rows(
    preprocessor: Preprocessor, rows: Floats, y: Data
) -> tuple[Preprocessor, Floats]:
    """Put back the rows that have a y but no known cell. That all is missing may itself tell."""
    n, kept = preprocessor.n_rows, preprocessor.kept
    if kept is None or y is None or (labels := as_array(y, "y")).shape not in ((n,), (n, 1)):
        return preprocessor, rows
    every = np.full((n, rows.shape[1]), np.nan, rows.dtype)
    every[kept], is_kept = rows, np.ones(n, bool)
    empty = np.delete(np.arange(n), kept)
    is_kept[empty] = [not is_missing(label) for label in labels.ravel()[empty].tolist()]
    kept = None if is_kept.all() else np.flatnonzero(is_kept)
    return preprocessor._replace(kept=kept), every[is_kept]
