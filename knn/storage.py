"""Keep an index or a fitted model in one file of arrays and JSON. See docs/saving.md."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from knn import _container, _values
from knn import _records as records
from knn._container import DamagedError, need
from knn._given import GivenDistances
from knn._labels import Labels
from knn._records import Record, fields, finite, positions
from knn._search import NeighborSearch
from knn._validation import FLOAT64, Array, check_count
from knn._voting import TieBreak
from knn.classifier import KNeighborsClassifier
from knn.indexes import BruteForce, Index, KDTree
from knn.metric_learning import LMNN, NCA, MetricLearner
from knn.neighbors import NearestNeighbors
from knn.normalization import MinMaxScaler, StandardScaler
from knn.regressor import KNeighborsRegressor

__all__ = ["load", "save"]

_STATISTICS = {StandardScaler: ("mean_", "scale_"), MinMaxScaler: ("data_min_", "data_max_")}
_MODELS = {
    kind.__name__: kind
    for kind in (
        KNeighborsClassifier,
        KNeighborsRegressor,
        NearestNeighbors,
        NCA,
        LMNN,
        *_STATISTICS,
    )
}
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model_or_index: Any, path: str | os.PathLike[str]) -> None:
    """Write an index, or a fitted estimator, scaler or learner. A failure spares the old file.

    The file holds only data, so a parameter that is a function is refused.
    """
    path, kind = os.fspath(path), type(model_or_index)
    if kind in (KDTree, BruteForce):
        record = records.write_index(model_or_index)
    else:
        record = _write_model(model_or_index)
    arrays: list[Array] = []
    _container.write(path, _values.encode(record, arrays, kind.__name__), arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote. No code from the file is run, and a damaged file raises `ValueError`."""
    path = os.fspath(path)
    try:
        record = _values.decode(*_container.read(path))
        return _read_model(record) if record["type"] in _MODELS else records.read_index(record)
    except DamagedError as error:
        raise ValueError(f"Cannot load {path!r}, which is damaged or not ours: {error}.") from None
    except _container.NewerFormatError as error:
        raise ValueError(f"Cannot load {path!r}: {error}.") from None
    except _MALFORMED as error:
        raise ValueError(f"Cannot load {path!r}, which is damaged: {error!r}.") from error


def _write_unfitted(model: Any) -> Record:
    if type(model) not in _MODELS.values():
        raise TypeError(f"Only knn's own indexes and models can be saved, not {type(model)}.")
    params = model.get_params(deep=False)
    learner = params.pop("metric") if isinstance(params.get("metric"), MetricLearner) else None
    metric = learner and _write_unfitted(learner)
    return {"type": type(model).__name__, "params": params, "learner": metric}


def _read_unfitted(record: Record) -> Any:
    learner = {} if record["learner"] is None else {"metric": _read_unfitted(record["learner"])}
    return _MODELS[record["type"]](**record["params"], **learner)


def _write_model(model: Any) -> Record:
    record = _write_unfitted(model)
    model._check_fitted()
    if isinstance(model, NeighborSearch):
        return record | _write_search(model) | _write_targets(model)
    record["features"] = records.write_features(model._features)
    record["output"] = getattr(model, "_sklearn_output_config", {}).get("transform")
    if isinstance(model, MetricLearner):
        return record | {"map": records.write_map(model._projection)}
    scaling = records.write_scaling(model._scaling)
    return record | {"scaling": scaling} | fields(model, _STATISTICS[type(model)])


def _read_model(record: Record) -> Any:
    model = _read_unfitted(record)
    if isinstance(model, NeighborSearch):
        _read_search(model, record)
        _read_targets(model, record)
        return model
    if isinstance(model, MetricLearner):
        model._projection = records.read_projection(record["map"])
        width = len(model._projection.origin)
    else:
        model._scaling = records.read_scaling(record["scaling"])
        width = len(model._scaling.unit)
        for name in _STATISTICS[type(model)]:
            setattr(model, name, records.array(record[name], FLOAT64, (width,), name))
    model._features = records.read_features(record["features"], width)
    need(model._features.columns is None, "a transformer's columns")
    return model.set_output(transform=record["output"])


def _write_search(model: NeighborSearch) -> Record:
    index, metric = model._index, model.metric_
    is_learned = isinstance(metric, MetricLearner)
    return {
        "space": records.write_space(model._space),
        "index": records.write_index(index) if isinstance(index, Index) else index.data,
        "metric": _write_model(metric) if is_learned else metric,
        "feature_weights": model.feature_weights_,
        "unmapped_rows": model._unmapped_rows,
    }


def _read_search(model: NeighborSearch, record: Record) -> None:
    index: Index | GivenDistances
    unmapped, metric = record["unmapped_rows"], record["metric"]
    if isinstance(record["index"], dict):
        index = records.read_index(record["index"])
        width, has_gaps = index.n_features, index._measure.gaps is not None
        name = "learned" if isinstance(metric, dict) else index._measure.name
        if index._measure.name in ("mahalanobis", "haversine"):
            finite(unmapped, index.dtype, (len(index), width), "the unmapped rows")
        else:
            need(unmapped is None, "the unmapped rows")
    else:
        index = GivenDistances(records.array(record["index"], None, (None, None), "X"), None, {})
        width, has_gaps, name = len(index), False, "precomputed"
    space = records.read_space(record["space"], len(index), width, index.dtype)
    need((space.metric, space.has_gaps) == (name, has_gaps), "the metric")
    metric = _read_model(metric) if isinstance(metric, dict) else metric
    model._keep(space, index, unmapped, record["feature_weights"], metric)


def _write_targets(model: Any) -> Record:
    if isinstance(model, KNeighborsRegressor):
        return {"chosen_k": model._chosen_k, "targets": model._targets}
    if not isinstance(model, KNeighborsClassifier):
        return {}
    return {
        "chosen_k": model._chosen_k,
        "ties": fields(model._ties, ("rule", "seed")),
        "labels": [fields(labels, ("classes", "codes", "weights")) for labels in model._outputs],
    }


def _read_targets(model: Any, record: Record) -> None:
    if isinstance(model, NearestNeighbors):
        return
    n, k = len(model._index), record["chosen_k"]
    model._chosen_k = None if k is None else check_count(k, "chosen_k")
    if isinstance(model, KNeighborsRegressor):
        shape = (n,) if np.ndim(record["targets"]) == 1 else (n, None)
        model._targets = finite(record["targets"], FLOAT64, shape, "the targets")
        return
    outputs = [Labels(**labels) for labels in record["labels"]]
    need(outputs, "the labels")
    for classes, codes, weights in outputs:
        need(isinstance(classes, np.ndarray) and classes.ndim == 1, "the classes")
        positions(codes, np.int64, n, len(classes), "the labels")
        need(finite(weights, FLOAT64, classes.shape, "a class weight").min() > 0, "a class weight")
    model._keep_labels(outputs, TieBreak(record["ties"]["rule"], record["ties"]["seed"]))
