"""scikit-learn's estimator protocol, without importing scikit-learn until it calls us."""

from __future__ import annotations

import copy
import dataclasses
import importlib
import inspect
import sys
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, dataclass_transform

import numpy as np

from knn._data.schema import Schema
from knn._runtime.checks import check_choice
from knn._runtime.errors import not_fitted
from knn._runtime.records import pickled, unpickled
from knn._runtime.types import Array, Data, Floats, Record, Tags


class FittedState(Protocol):
    @property
    def schema(self) -> Schema: ...

    def record(self) -> Record: ...


State = TypeVar("State", bound=FittedState)
AnyEstimator = TypeVar("AnyEstimator", bound="Estimator[Any]")


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
def with_parameters(cls: type[AnyEstimator]) -> type[AnyEstimator]:
    """Give an estimator a constructor that only stores its annotated attributes."""
    return dataclasses.dataclass(cls, eq=False, repr=False, match_args=False)


class Estimator(Generic[State]):
    """Parameters and tags. `fit` sets one immutable `_fitted`, once nothing more can fail."""

    _fitted: State | None = None
    _estimator_type: ClassVar[str | None] = None  # Before 1.6, scikit-learn reads only this.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments by name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of a learner that was given as `metric`, under
            names such as ``metric__n_components``.

        Returns
        -------
        params : dict
            The current value of each parameter.

        Examples
        --------
        >>> import knn
        >>> knn.StandardScaler(with_mean=False).get_params()
        {'with_mean': False, 'with_std': True}
        """
        params = {name: getattr(self, name) for name in _defaults(type(self))}
        for name, inner in list(params.items()):
            if deep and isinstance(inner, Estimator):
                params |= {f"{name}__{key}": value for key, value in inner.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments.

        On a fitted neighbour model, `n_neighbors`, `radius`, `weights` and `n_jobs` take effect
        at once, and the others at the next `fit`.

        Parameters
        ----------
        **params
            The new values by name. A name such as ``metric__n_components`` reaches a learner
            that was given as `metric`. An unknown name raises `ValueError`.

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> knn.KNeighborsClassifier().set_params(n_neighbors=3)
        KNeighborsClassifier(n_neighbors=3)
        """
        own = {name: value for name, value in params.items() if name in _defaults(type(self))}
        changed = copy.copy(self)
        vars(changed).update(own)
        if unknown := params.keys() - (known := changed.get_params()):
            raise ValueError(
                f"Invalid parameter {min(unknown)!r} for {type(self).__name__}, "
                f"which takes: {', '.join(known) or 'none'}."
            )
        vars(self).update(own)
        for path in params.keys() - own.keys():
            name, _, key = path.partition("__")
            getattr(self, name).set_params(**{key: params[path]})
        return self

    def __getstate__(self) -> Record:
        return pickled(self, self._fitted.record() if self._fitted else None, "_fitted")

    def __setstate__(self, state: Record) -> None:
        if (record := unpickled(self, state)) is not None:
            self._fitted = self._from_record(record)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))  # It can share the state, which never changes.
        unpickled(twin, pickled(self, None))
        return twin

    def __repr__(self) -> str:
        defaults = _defaults(type(self))
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return self._state.schema.width

    @property
    def feature_names_in_(self) -> Array:
        """The training columns' names, if they had names and all are text."""
        names = self._state.schema.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError(f"This {type(self).__name__} was not fitted on named columns.")
        return np.array(names, dtype=object)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn what to pass to each method beside `X` and `y`.

        scikit-learn calls this method, which needs it to be installed.

        Returns
        -------
        request : sklearn.utils.metadata_routing.MetadataRequest
            An empty request, because this estimator takes nothing else.

        Examples
        --------
        >>> import knn
        >>> knn.StandardScaler().get_metadata_routing().fit.requests
        {}
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        return MetadataRequest(owner=type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=self._estimator_type, target_tags=TargetTags(required=False))

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    @property
    def _state(self) -> State:
        if self._fitted is None:
            raise not_fitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def _from_record(self, record: Record) -> State:
        raise NotImplementedError


def state_of(estimator: Estimator[State]) -> State:
    return estimator._state


def unfitted(estimator: AnyEstimator) -> AnyEstimator:
    return type(estimator)(**estimator.get_params(deep=False))


def _defaults(cls: type) -> dict[str, object]:
    """Where a subclass takes `**kwargs`, its parents' parameters count too: a clone needs them."""
    defaults: dict[str, object] = {}
    for base in (base for base in cls.__mro__[:-1] if "__init__" in vars(base)):
        _, *params = inspect.signature(vars(base)["__init__"]).parameters.values()
        for param in params:
            if param.kind not in (param.VAR_POSITIONAL, param.VAR_KEYWORD):
                defaults.setdefault(param.name, param.default)
        if not params or params[-1].kind != params[-1].VAR_KEYWORD:
            break
    return defaults


class Supervised(Estimator[State]):
    """An estimator that needs `y`, and whose `score` takes `sample_weight`."""

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn should route `sample_weight` to `score`.

        This needs scikit-learn, and matters only where its metadata routing is turned on.

        Parameters
        ----------
        sample_weight : bool, str or None
            True asks for the weights and False declines them. A string asks for the metadata
            of that name. With None, it is an error to give weights to the routing estimator.

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> model = knn.KNeighborsClassifier().set_score_request(sample_weight=True)
        >>> model.get_metadata_routing().score.requests
        {'sample_weight': True}
        """
        request = super().get_metadata_routing()
        request.score.add_request(param="sample_weight", alias=sample_weight)
        self._metadata_request = request  # The name that `clone` copies.
        return self

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn what to pass to each method beside `X` and `y`.

        scikit-learn calls this method, which needs it to be installed.

        Returns
        -------
        request : sklearn.utils.metadata_routing.MetadataRequest
            The request for the `sample_weight` of `score`, which `set_score_request` changes.

        Examples
        --------
        >>> import knn
        >>> knn.KNeighborsClassifier().get_metadata_routing().score.requests
        {'sample_weight': None}
        """
        request = super().get_metadata_routing()
        asked = getattr(self, "_metadata_request", request).score.requests
        request.score.add_request(param="sample_weight", alias=asked.get("sample_weight"))
        return request

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class Transformer(Estimator[State]):
    """An estimator whose output has its input's columns, as an array or a data frame."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose whether `transform` and `fit_transform` return an array or a data frame.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            "default" gives a NumPy array, and the others a frame of that library. None leaves
            the choice as it is.

        Returns
        -------
        {self}

        Examples
        --------
        >>> import knn
        >>> scaler = knn.MinMaxScaler().set_output(transform="pandas")
        >>> scaler.fit_transform([[10], [30]])
            x0
        0  0.0
        1  1.0
        """
        check_choice(transform, "transform", ("default", "pandas", "polars", None))
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # The name that `clone` copies.
        return self

    def get_feature_names_out(self, input_features: Data | None = None) -> Array:
        """Give the names of the output columns, which are those of the input columns.

        Parameters
        ----------
        {input_features}

        Returns
        -------
        names : object ndarray of shape (n_features,)
            `input_features` if it is given, or else `feature_names_in_`, or else "x0", "x1" and
            so on.

        Examples
        --------
        >>> import knn
        >>> knn.StandardScaler().fit([[1, 2], [3, 5]]).get_feature_names_out().tolist()
        ['x0', 'x1']
        """
        count, fitted = self.n_features_in_, getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = [f"x{i}" for i in range(count)] if fitted is None else fitted
        names = np.array(input_features, dtype=object)
        if fitted is not None and not np.array_equal(names, fitted):
            raise ValueError(f"input_features is not equal to feature_names_in_, {list(fitted)}.")
        if len(names) != count:
            wanted = f"length equal to the number of columns, {count}"
            raise ValueError(f"input_features should have {wanted}, not {len(names)}.")
        return names

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags

    def _as_output(self, rows: Floats, X: Data) -> Any:
        """`rows`, computed from `X`, in the container that was asked for."""
        library = output_of(self)
        if library is None and (sklearn := sys.modules.get("sklearn")):
            library = sklearn.get_config()["transform_output"]
        if library in (None, "default"):
            return rows
        frame = importlib.import_module(library).DataFrame
        names = self.get_feature_names_out().tolist()
        if library == "polars":
            return frame(rows, schema=names, orient="row")
        return frame(rows, X.index if isinstance(X, frame) else None, names, copy=False)


def output_of(transformer: Transformer[Any]) -> str | None:
    """What `set_output` asked for."""
    return getattr(transformer, "_sklearn_output_config", {}).get("transform")
