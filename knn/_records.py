"""Indexes and their parts as the records of a saved file, and back.

A record's keys are part of the format, so they are written out here and not taken from classes.
Reading checks every type, shape and range that a kernel would trust.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from knn._columns import Column
from knn._container import need
from knn._features import Features
from knn._gaps import Fillers, Spread, flag_gaps
from knn._measure import Measure, canonical, checked_weights
from knn._row_maps import Directions, Projection, Ranges, RowMap, Sphere
from knn._scaling import Scaling
from knn._space import Space
from knn._validation import FLOAT32, FLOAT64, Array, check_count
from knn.indexes import Index, KDTree, cut_count, index_rows

Record: TypeAlias = dict[str, Any]

_FEATURES = ("width", "names", "owner", "used")
_COLUMN = ("kind", "holds", "levels", "exact")
_SCALING = ("unit", "origin", "residual", "spread")
_SPREAD = ("values", "shares", "nominal", "p", "typical")
_MEASURE = ("name", "p", "ending", "weights", "kinds", "gaps")
_SPACE = ("metric", "missing", "n_rows", "kept", "scale", "has_gaps")
_ENDINGS = {
    "sqeuclidean": "none",
    "hamming": "mean",
    "gower": "mean",
    "cosine": "cosine",
    "haversine": "arc",
}


def fields(source: Any, names: tuple[str, ...]) -> Record:
    return {name: getattr(source, name) for name in names}


def _picked(record: Record, names: tuple[str, ...]) -> Record:
    return {name: record[name] for name in names}


def array(value: Any, dtype: Any, shape: tuple[int | None, ...], what: str) -> Array:
    """`value`, if it is such an array. None in `shape` is any size but 0; as `dtype`, any float."""
    need(isinstance(value, np.ndarray) and value.ndim == len(shape), what)
    need(value.dtype in ((FLOAT32, FLOAT64) if dtype is None else (dtype,)), what)
    need(
        all(n > 0 and wanted in (None, n) for n, wanted in zip(value.shape, shape, strict=True)),
        what,
    )
    return value


def finite(value: Any, dtype: Any, shape: tuple[int | None, ...], what: str) -> Array:
    need(np.isfinite(array(value, dtype, shape, what)).all(), what)
    return value


def positions(value: Any, dtype: Any, count: int | None, limit: int, what: str) -> Array:
    need(array(value, dtype, (count,), what).min() >= 0 and value.max() < limit, what)
    return value


def write_features(features: Features) -> Record:
    columns = [fields(column, _COLUMN) for column in features.columns or ()] or None
    return fields(features, _FEATURES) | {"columns": columns}


def read_features(record: Record, encoded_width: int) -> Features:
    features = Features(**_picked(record, _FEATURES))
    width, names, used = check_count(features.width, "width"), features.names, record["used"]
    need(names is None or (isinstance(names, list) and len(set(names)) == width), "the names")
    if record["columns"] is None:
        need(used is None and width == encoded_width, "the number of columns")
        return features
    columns = [Column(**_picked(column, _COLUMN)) for column in record["columns"]]
    for column in columns:
        need(column.kind in ("numeric", "ordinal", "nominal", "ignore"), "a column's kind")
        need(all(type(k) is str and type(v) is float for k, v in column.levels.items()), "a level")
    in_use = [position for position, column in enumerate(columns) if column.kind != "ignore"]
    need(len(columns) == width and len(in_use) == encoded_width, "the number of columns")
    need(all(type(i) is int for i in used) and sorted(used) == in_use, "the columns in use")
    return features._replace(columns=columns)


def write_scaling(scaling: Scaling) -> Record:
    return fields(scaling, _SCALING)


def read_scaling(record: Record, width: int | None = None) -> Scaling:
    width = width or len(record["unit"])
    scaling = Scaling(*(finite(record[name], FLOAT64, (width,), name) for name in _SCALING))
    need(scaling.unit.min() > 0 and scaling.spread.min() > 0, "a scale")
    return scaling


def write_map(row_map: RowMap | None) -> Record | None:
    match row_map:
        case Projection():
            return {"type": "projection", "origin": row_map.origin, "matrix": row_map.matrix}
        case Directions(origin):
            return {"type": "directions", "origin": origin}
        case Sphere(origin):
            return {"type": "sphere", "origin": origin}
        case Ranges(scaling, gaps):
            return {"type": "ranges", "scaling": write_scaling(scaling), "gaps": gaps}
        case Fillers(spreads):
            return {"type": "fillers", "spreads": [fields(spread, _SPREAD) for spread in spreads]}
    return None


def read_projection(record: Record) -> Projection:
    origin = finite(record["origin"], FLOAT64, (None,), "the origin")
    return Projection.of(origin, finite(record["matrix"], FLOAT64, (len(origin), None), "the map"))


def _read_map(record: Record | None, mapped_width: int) -> tuple[RowMap | None, int]:
    """The map, and the width of the rows that it takes."""
    match record:
        case None:
            return None, mapped_width
        case {"type": "projection"}:
            projection = read_projection(record)
            need(projection.width == mapped_width, "the map's width")
            return projection, len(projection.origin)
        case {"type": "directions", "origin": origin}:
            return Directions(finite(origin, FLOAT64, (mapped_width,), "the origin")), mapped_width
        case {"type": "sphere", "origin": origin} if mapped_width == 3:
            return Sphere(finite(origin, FLOAT64, (3,), "the origin")), 2
        case {"type": "ranges", "scaling": scaling, "gaps": bool(gaps)}:
            return Ranges(read_scaling(scaling, mapped_width), gaps), mapped_width
        case {"type": "fillers", "spreads": spreads} if 2 * len(spreads) == mapped_width:
            return Fillers(list(map(_read_spread, spreads))), len(spreads)
    raise ValueError("the map is of no known kind")


def _read_spread(record: Record) -> Spread:
    spread = Spread(**_picked(record, _SPREAD))
    finite(
        spread.shares,
        FLOAT64,
        finite(spread.values, FLOAT64, (None,), "a spread").shape,
        "a spread",
    )
    need(spread.p > 0 and spread.typical >= 0, "a spread")
    return spread


def write_index(index: Index) -> Record:
    measure = index._measure
    record = {
        "type": type(index).__name__,
        "features": write_features(index._features),
        "measure": fields(measure, _MEASURE) | {"map": write_map(measure.row_map)},
    }
    if not isinstance(index, KDTree):
        return record | {"rows": index.data}
    layout = dict(zip(("rows", "order", "cut_columns", "cut_values"), index._layout(), strict=True))
    return record | layout | {"leaf_size": index._core.leaf_size}


def read_index(record: Record) -> Index:
    rows = array(record["rows"], None, (None, None), "the rows")
    measure, width = _read_measure(record["measure"], rows)
    features = read_features(record["features"], width)
    need(features.columns is None, "an index's columns")
    if record["type"] == "BruteForce":
        return index_rows("brute", features, measure, rows, None, None)
    (n, d), leaf_size = rows.shape, check_count(record["leaf_size"], "leaf_size")
    need(record["type"] == "KDTree" and measure.gaps is None and leaf_size <= n, "the tree")
    order, listed = positions(record["order"], np.int32, n, n, "the row numbers"), np.zeros(n, bool)
    listed[order] = True
    need(listed.all(), "the row numbers")
    # Cuts only say where a search starts. Its bounds come from boxes, which are measured anew.
    cuts = cut_count(n, leaf_size)
    columns = positions(record["cut_columns"], np.int32, cuts, d, "the cuts")
    values = array(record["cut_values"], rows.dtype, (cuts,), "the cuts")
    return index_rows("kd_tree", features, measure, rows, leaf_size, None, (order, columns, values))


def _read_measure(record: Record, rows: Array) -> tuple[Measure, int]:
    row_map, width = _read_map(record["map"], rows.shape[1])
    name, p, ending, weights, kinds, gaps = (record[key] for key in _MEASURE)
    need(name == canonical(name) and type(p) is float and p > 0, "the metric")
    need(ending == _ENDINGS.get(name, "root"), "the metric's ending")
    need(ending == "root" or p == (1 if ending == "mean" else 2), "the metric's power")
    skips = isinstance(row_map, Ranges) and row_map.gaps
    need(
        gaps == ("fill" if isinstance(row_map, Fillers) else "skip" if skips else None), "the gaps"
    )
    if isinstance(row_map, Directions | Sphere):
        need(np.abs(row_map.origin).max() < 2, "the origin")
    terms = width if gaps else rows.shape[1]
    if weights is not None:
        weights = checked_weights(weights, "w", terms, rows.dtype)
    if kinds is not None or gaps or ending == "mean":
        need(array(kinds, np.uint8, (terms,), "the kinds").max() < 8, "the kinds")
    if gaps:
        need(not np.isinf(rows).any() and np.isfinite(rows[:, terms:]).all(), "a cell")
        need((flag_gaps(kinds, rows[:, :terms]) == kinds).all(), "the kinds")
    return Measure(name, p, ending, weights, kinds, row_map, gaps), width


def write_space(space: Space) -> Record:
    scaling = space.scaling and write_scaling(space.scaling)
    return fields(space, _SPACE) | {"features": write_features(space.features), "scaling": scaling}


def read_space(record: Record, count: int, width: int, dtype: np.dtype[Any]) -> Space:
    """The space of `count` rows, `width` wide once encoded."""
    scaling = None if record["scaling"] is None else read_scaling(record["scaling"], width)
    features = read_features(record["features"], width)
    space = Space(features, dtype=dtype, scaling=scaling, **_picked(record, _SPACE))
    need(space.missing in ("auto", "allow", "error"), "the rule for missing cells")
    if space.kept is None:
        need(check_count(space.n_rows, "n_rows") == count, "the number of rows")
    else:
        kept = positions(
            space.kept, np.int64, count, check_count(space.n_rows, "n_rows"), "kept rows"
        )
        need((np.diff(kept) > 0).all(), "kept rows")
    return space
