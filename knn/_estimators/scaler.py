"""What the scalers share."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple, Self

from knn._data.scaling import Moments, Scaling
from knn._data.schema import Schema
from knn._estimators.protocol import Transformer
from knn._runtime.records import array
from knn._runtime.types import FLOAT64, Data, Floats, Record


class FittedScaling(NamedTuple):
    schema: Schema
    scaling: Scaling
    statistics: dict[str, Floats]  # by the names of their public attributes

    def record(self) -> Record:
        parts = {"features": self.schema.record(), "scaling": self.scaling.record()}
        return parts | self.statistics


class Scaler(Transformer[FittedScaling]):
    """A map of each column by itself, made from the training rows' moments."""

    _statistics: ClassVar[tuple[str, str]]

    def fit(self, X: Data, y: object = None) -> Self:
        """Measure the statistics of each column that the scaling needs.

        Parameters
        ----------
        {numeric_X}
        {ignored_y}

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> knn.StandardScaler().fit([[1, 10], [3, 30]]).mean_
        array([ 2., 20.])
        """
        self._fit(X)
        return self

    def transform(self, X: Data) -> Any:
        """Scale rows by the statistics of the training rows.

        Parameters
        ----------
        {transform_X}

        Returns
        -------
        scaled : ndarray or data frame of shape (n_rows, n_features)
            A scaled copy of the rows.
            {output}

        Examples
        --------
        >>> import knn
        >>> knn.StandardScaler().fit([[1, 10], [3, 30]]).transform([[4, 20]])
        array([[2., 0.]])
        """
        schema, scaling, _ = self._state
        return self._as_output(scaling.apply(rows := schema.read(X), rows.dtype), X)

    def fit_transform(self, X: Data, y: object = None) -> Any:
        """Measure the columns of `X`, and scale the same rows.

        Parameters
        ----------
        {numeric_X}
        {ignored_y}

        Returns
        -------
        scaled : ndarray or data frame of shape (n_rows, n_features)
            A scaled copy of the rows.
            {output}

        Examples
        --------
        >>> import knn
        >>> knn.MinMaxScaler().fit_transform([[10], [15], [30]]).tolist()
        [[0.0], [0.25], [1.0]]
        """
        rows = self._fit(X)
        return self._as_output(self._state.scaling.apply(rows, rows.dtype), X)

    def inverse_transform(self, X: Data) -> Floats:
        """Return scaled rows to their original units.

        Parameters
        ----------
        {transform_X}

        Returns
        -------
        rows : ndarray of shape (n_rows, n_features)
            The rows in the training rows' units: float32 if `X` is, and otherwise float64. It is
            an array whatever `set_output` asked for.

        Examples
        --------
        >>> import knn
        >>> knn.MinMaxScaler().fit([[10], [30]]).inverse_transform([[0.25]])
        array([[15.]])
        """
        schema, scaling, _ = self._state
        return scaling.apply(rows := schema.read(X), rows.dtype, backward=True)

    def _fit(self, X: Data) -> Floats:
        schema, rows = Schema.of_numbers(X, type(self).__name__)
        scaling, *statistics = self._learn(Moments.measure(rows))
        named = dict(zip(self._statistics, statistics, strict=True))
        self._fitted = FittedScaling(schema, scaling, named)
        return rows

    def _learn(self, moments: Moments) -> tuple[Scaling, Floats, Floats]:
        """The scaling, and the values of `_statistics`."""
        raise NotImplementedError

    def _from_record(self, record: Record) -> FittedScaling:
        shape = (scaling := Scaling.from_record(record["scaling"])).unit.shape
        statistics = {name: array(record[name], FLOAT64, shape, name) for name in self._statistics}
        return FittedScaling(Schema.from_record(record["features"], *shape), scaling, statistics)


def statistic(name: str, description: str) -> Any:
    """A scaler's public attribute."""
    return property(lambda scaler: scaler._state.statistics[name], doc=description)
