"""Keep an index or a fitted model in one file of arrays and JSON. See docs/saving.md."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from knn._estimators.learner import MetricLearner
from knn._estimators.protocol import Estimator, Transformer, output_of, state_of
from knn._runtime.records import DamagedError, NewerFormatError, StoredRows, pickled
from knn._runtime.types import FLOAT32, FLOAT64, Array, Record
from knn.auto import AutoClassifier, AutoRegressor
from knn.classifier import KNeighborsClassifier
from knn.indexes import BruteForce, Index, KDTree
from knn.metric_learning import LMNN, NCA
from knn.neighbors import NearestNeighbors
from knn.normalization import MinMaxScaler, StandardScaler
from knn.regressor import KNeighborsRegressor
from knn.storage import container, json_values

__all__ = ["load", "save"]

_INDEXES = {kind.__name__: kind for kind in (KDTree, BruteForce)}
_ESTIMATORS = KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
_AUTOMATIC = AutoClassifier, AutoRegressor
_TRANSFORMERS = NCA, LMNN, StandardScaler, MinMaxScaler
_MODELS = {kind.__name__: kind for kind in (*_ESTIMATORS, *_AUTOMATIC, *_TRANSFORMERS)}
_LARGE_BYTES = 1 << 22  # Fewer rows than this are quicker to read at once, and copy.
_NARROW_BYTES = 32  # Beside rows no wider than this, a tree's row numbers are worth not holding.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model_or_index: Index | Estimator[Any], path: str | os.PathLike[str]) -> None:
    """Write an index or a fitted model to a file that holds only data.

    The file is replaced in one step, so a save that fails leaves the old file whole.

    Parameters
    ----------
    model_or_index : index, estimator, scaler or learner
        A `KDTree`, a `BruteForce` or a fitted model of this package. A model with a function as
        a parameter is refused, and so are subclasses and the objects of `knn.distributed`.
    path : str or os.PathLike
        The file to write. No extension is added to its name.

    Raises
    ------
    ValueError
        If `path` is a pipe, a socket or a device, which a file would replace.

    Examples
    --------
    >>> import os
    >>> import tempfile
    >>> import knn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     knn.save(knn.KDTree([[0], [5]]), os.path.join(folder, "tree.knn"))
    ...     os.listdir(folder)
    ['tree.knn']
    """
    path, kind = os.fspath(path), type(model_or_index)
    is_index = kind in _INDEXES.values()
    record = model_or_index.__getstate__()["record"] if is_index else _record(model_or_index)
    arrays: list[Array] = []
    container.write(path, json_values.encode(record, arrays, kind.__name__), arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an index or a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or os.PathLike
        The file to read.

    Returns
    -------
    model_or_index : index, estimator, scaler or learner
        An object of the class that was saved, ready to use.

    Raises
    ------
    ValueError
        If the file is cut short, altered, of a newer format, or was not written by `save`.

    Examples
    --------
    >>> import os
    >>> import tempfile
    >>> import knn
    >>> model = knn.KNeighborsClassifier(1).fit([[0], [5]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "model.knn")
    ...     knn.save(model, path)
    ...     loaded = knn.load(path)
    >>> loaded.predict([[4]]).tolist()
    ['high']
    """
    path = os.fspath(path)
    try:
        with open(path, "rb") as file:
            content, stored = container.read_header(file)
            return _restored(json_values.decode(content, _read_but_rows(content, stored)))
    except DamagedError as error:
        raise ValueError(f"Cannot load {path!r}, which is damaged or not ours: {error}.") from None
    except NewerFormatError as error:
        raise ValueError(f"Cannot load {path!r}: {error}.") from None
    except _MALFORMED as error:
        raise ValueError(f"Cannot load {path!r}, which is damaged: {error!r}.") from error


def _read_but_rows(content: Any, stored: list[container.StoredArray]) -> list[Any]:
    """The arrays. A large index reads its rows itself, so that they are never held twice."""
    fields = dict(content["dict"])
    fields = dict(fields["index"].get("dict", ())) if "index" in fields else fields
    rows = stored[fields["rows"]["array"]] if fields.get("type") in _INDEXES else None
    if rows is None or not _is_large_matrix(rows):
        return [array.read() for array in stored]
    is_narrow = fields["type"] == "KDTree" and rows.nbytes <= _NARROW_BYTES * rows.shape[0]
    order = stored[fields["order"]["array"]] if is_narrow else None
    return [
        StoredRows(array.shape, array.dtype, array.read_rows)
        if array is rows or (array is order and array.dtype == np.int32)
        else array.read()
        for array in stored
    ]


def _is_large_matrix(array: container.StoredArray) -> bool:
    is_matrix = len(array.shape) == 2 and array.dtype in (FLOAT32, FLOAT64)
    return is_matrix and array.nbytes >= _LARGE_BYTES


def _unfitted_record(model: Any) -> Record:
    if type(model) not in _MODELS.values():
        raise TypeError(f"Only knn's own indexes and models can be saved, not {type(model)}.")
    params = model.get_params(deep=False)
    learner = params.pop("metric") if isinstance(params.get("metric"), MetricLearner) else None
    metric = learner and _unfitted_record(learner)
    return {"type": type(model).__name__, "params": params, "learner": metric}


def _record(model: Any) -> Record:
    """A pickle leaves a model's class, parameters and learner to pickle. A file spells them out."""
    record = _unfitted_record(model) | state_of(model).record()
    if isinstance(model, Transformer):
        record["output"] = output_of(model)
    elif isinstance(record.get("metric"), MetricLearner):
        record["metric"] = _record(record["metric"])
    return record


def _unfitted(record: Record) -> Any:
    learner = {} if record["learner"] is None else {"metric": _unfitted(record["learner"])}
    return _MODELS[record["type"]](**record["params"], **learner)


def _restored(record: Record) -> Any:
    kind = _INDEXES.get(record["type"])
    thing = object.__new__(kind) if kind else _unfitted(record)
    if isinstance(thing, Transformer):
        thing.set_output(transform=record["output"])
    elif not kind and isinstance(record.get("metric"), dict):
        record["metric"] = _restored(record["metric"])
    thing.__setstate__(pickled(None, record))
    return thing
