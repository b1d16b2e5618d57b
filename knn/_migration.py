"""Opens the pickles of 0.1.0, which name private classes, by turning them into format 1 records.

Importing this is enough, and nothing depends on it. The names below are 0.1.0's, and never change.
"""

import collections
import functools
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from knn import _voting
from knn._estimators.protocol import Estimator
from knn._metrics.fitted import FittedMetric
from knn._runtime.records import array
from knn._runtime.types import Record
from knn._search.compiled import Tree
from knn.indexes import Index

_TUPLES = {
    "_columns.Column": "kind holds levels exact",
    "_features.Features": "width names owner columns used",
    "_gaps.Fillers": "spreads",
    "_gaps.Spread": "values shares nominal p typical",
    "_labels.Labels": "classes codes weights",
    "_measure.Measure": "name p ending weights kinds map gaps",
    "_row_maps.Directions": "origin",
    "_row_maps.Projection": "origin panels width",
    "_row_maps.Ranges": "scaling gaps",
    "_row_maps.Sphere": "origin",
    "_scaling.Scaling": "unit origin residual spread",
    "_space.Space": "features metric missing dtype n_rows kept scale scaling has_gaps",
}
_OTHERS = "_given", "_leave_out", "_sharded_index", "_shards"
_STATISTICS = "mean_", "scale_", "data_min_", "data_max_"


def _plain(value: Any) -> Any:
    """An old named tuple as its record, whose keys were the fields' names."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if type(value).__module__ != __name__:
        return value
    record = {key: _plain(item) for key, item in value._asdict().items()}
    if "panels" in record:
        record["matrix"] = np.hstack(list(value.panels))[:, : value.width]
    return record


def _index(old: Record) -> Record:
    (rows, leaf_size), measure = old.pop("_core"), _plain(old.pop("_measure"))
    record = {"type": "BruteForce", "measure": measure, "rows": rows}
    if leaf_size:
        rows = array(rows, None, (None, None), "the rows")
        record = Tree(FittedMetric.from_record(measure, rows)[0], rows, None, leaf_size).record()
    del old["_size"]
    return record | {"features": _plain(old.pop("_features"))}


def _searcher(index: Any) -> Any:
    if not isinstance(index, SimpleNamespace):
        return index.__getstate__()["record"]
    if (function := vars(index)["_function"]) is None:
        return index.data
    return {"type": "function", "rows": index.data, "params": function.keywords}


def _estimator(old: Record) -> Record | None:
    if "_features" not in old:
        return None
    record = {"features": _plain(old.pop("_features"))}
    if "_projection" in old:
        return record | {"map": _plain(old.pop("_projection"))}
    if "_scaling" in old:
        record["scaling"] = _plain(old.pop("_scaling"))
        return record | {name: old.pop(name) for name in _STATISTICS if name in old}
    record = {"space": _plain(old.pop("_space")), "index": _searcher(old.pop("_index"))}
    for name in ("metric_", "feature_weights_", "_unmapped_rows", "_chosen_k", "_targets"):
        record[name.strip("_")] = old.pop(name, None)
    if "_target_shape" in old:
        record["targets"] = np.empty((0, *old.pop("_target_shape")))
    if "_outputs" in old:
        record |= {"labels": _plain(old.pop("_outputs")), "ties": vars(old.pop("_ties"))}
    for name in ("_gappy_index", "scale_", "n_samples_fit_", "classes_"):
        old.pop(name, None)
    return record


def _sharded_index(old: Record) -> Record:
    del old["_constant"]
    return {
        "space": _plain(old.pop("_space")),
        "shards": old.pop("_shards"),
        "box": old.pop("_box"),
    }


def _shard(old: Record) -> Record:
    return {key: old.pop(key) for key in ("first", "targets")} | {
        "index": _searcher(old.pop("index"))
    }


def _accept_old_states(kind: Any, to_record: Callable[[Record], Record | None]) -> type:
    """`to_record` takes from an old state what it uses. The rest are the owner's attributes."""
    restore = kind.__setstate__

    def __setstate__(self: object, state: Record) -> None:
        if state.keys() != {"format", "record", "attributes"}:
            state = {"format": 1, "record": to_record(old := dict(state)), "attributes": old}
        restore(self, state)

    kind.__setstate__ = __setstate__
    return kind


@functools.cache
def _old_class(module: str, name: str) -> type:
    """Made on first use, so that `import knn` pays for none of them."""
    if fields := _TUPLES.get(path := f"{module}.{name}"):
        return collections.namedtuple(name, fields, module=__name__)
    if path in ("_given.GivenDistances", "_voting.TieBreak"):
        return type(name, (SimpleNamespace,), {})
    if path == "_leave_out.KChoice":
        return import_module("knn.selection").KChoice
    if upgrade := {"_sharded_index.ShardedIndex": _sharded_index, "_shards.Shard": _shard}.get(
        path
    ):
        return _accept_old_states(getattr(import_module("knn.distributed"), name), upgrade)
    raise AttributeError(f"module 'knn.{module}' has no attribute {name!r}")


for _name in {*_OTHERS, *(path.partition(".")[0] for path in _TUPLES)}:
    sys.modules[f"knn.{_name}"] = ModuleType(f"knn.{_name}")
    vars(sys.modules[f"knn.{_name}"])["__getattr__"] = functools.partial(_old_class, _name)
vars(_voting)["__getattr__"] = functools.partial(_old_class, "_voting")  # Now a room.
_accept_old_states(Index, _index)
_accept_old_states(Estimator, _estimator)
