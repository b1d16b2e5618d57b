"""scikit-learn's estimator protocol, without importing scikit-learn until it calls us."""

from __future__ import annotations

import copy
import importlib
import inspect
import sys
from typing import Any, Self

import numpy as np

from knn._features import Features
from knn._validation import Floats, check_choice


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


def sklearn_exception(name: str, fallback: type[Exception]) -> Any:
    """scikit-learn's own class where it is loaded, so that callers can catch that one."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, fallback)


def _defaults(cls: type) -> dict[str, Any]:
    return {name: param.default for name, param in inspect.signature(cls).parameters.items()}


class Estimator:
    """Parameters, tags and fitted state. `fit` sets `_features`, once nothing more can fail."""

    _features: Features

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments by name, and if `deep` a learner's as `metric__name`."""
        params = {name: getattr(self, name) for name in _defaults(type(self))}
        for name, inner in list(params.items()):
            if deep and isinstance(inner, Estimator):
                params |= {f"{name}__{key}": value for key, value in inner.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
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

    def _unfitted(self) -> Self:
        return type(self)(**self.get_params(deep=False))

    def __repr__(self) -> str:
        defaults = _defaults(type(self))
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        self._check_fitted()
        return self._features.width

    @property
    def feature_names_in_(self) -> np.ndarray[Any, Any]:
        """The training columns' names, if they had names and all are text."""
        self._check_fitted()
        names = self._features.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError(f"This {type(self).__name__} was not fitted on named columns.")
        return np.array(names, dtype=object)

    def get_metadata_routing(self) -> Any:
        """What scikit-learn should pass to each method beside X and y."""
        from sklearn.utils.metadata_routing import MetadataRequest

        return MetadataRequest(owner=type(self).__name__)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_features")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            error = sklearn_exception("NotFittedError", NotFittedError)
            raise error(f"This {type(self).__name__} is not fitted yet. Call fit first.")


class Supervised(Estimator):
    """An estimator that needs `y`, and whose `score` takes `sample_weight`."""

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under which name, scikit-learn routes `sample_weight` to `score`."""
        request = super().get_metadata_routing()
        request.score.add_request(param="sample_weight", alias=sample_weight)
        self._metadata_request = request  # The name that `clone` copies.
        return self

    def get_metadata_routing(self) -> Any:
        request = super().get_metadata_routing()
        asked = getattr(self, "_metadata_request", request).score.requests
        request.score.add_request(param="sample_weight", alias=asked.get("sample_weight"))
        return request

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class Transformer(Estimator):
    """An estimator whose output has its input's columns, as an array or a data frame."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or "polars" frame, or by "default" an array."""
        check_choice(transform, "transform", ("default", "pandas", "polars", None))
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # The name that `clone` copies.
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        """The output columns' names: those of the input, or x0, x1 and so on."""
        count, fitted = self.n_features_in_, getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = [f"x{i}" for i in range(count)] if fitted is None else fitted
        names = np.array(input_features, dtype=object)
        if fitted is not None and not np.array_equal(names, fitted):
            raise ValueError(f"input_features is not equal to feature_names_in_, {list(fitted)}.")
        if len(names) != count:
            raise ValueError(
                f"input_features should have length equal to the number of columns, {count}, "
                f"not {len(names)}."
            )
        return names

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags

    def _as_output(self, rows: Floats, X: Any) -> Any:
        """`rows`, computed from `X`, in the container that was asked for."""
        library = getattr(self, "_sklearn_output_config", {}).get("transform")
        if library is None and (sklearn := sys.modules.get("sklearn")):
            library = sklearn.get_config()["transform_output"]
        if library in (None, "default"):
            return rows
        frame = importlib.import_module(library).DataFrame
        names = self.get_feature_names_out().tolist()
        if library == "polars":
            return frame(rows, schema=names, orient="row")
        return frame(rows, X.index if isinstance(X, frame) else None, names, copy=False)
