"""Plain Python values as JSON. Whatever JSON lacks becomes `{tag: payload}`."""

import copy
import datetime as dt
import math
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from knn._runtime.checks import seed_from
from knn._runtime.records import need
from knn._runtime.types import Array


def encode(value: Any, arrays: list[Array], where: str) -> Any:
    """`value` as JSON, with its arrays appended to `arrays`. Errors call it `where`."""

    def each(values: Iterable[object]) -> list[Any]:
        return [encode(item, arrays, where) for item in values]

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "OT":
            return {"objects": [each(value.flat), value.shape, value.dtype.kind]}
        arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": len(arrays) - 1}
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        items = [(k, v, k if isinstance(k, str) else where) for k, v in dict(value).items()]
        return {"dict": [[*each([key]), encode(item, arrays, name)] for key, item, name in items]}
    if isinstance(value, dt.datetime | dt.timedelta) and hasattr(value, "asm8"):
        return {"pandas_time": each([value.asm8, _zone_of(value)])}  # It has nanoseconds.
    if isinstance(value, dt.datetime) and isinstance(zone := _zone_of(value), str):
        return {"zoned_datetime": [value.isoformat(), zone]}
    if isinstance(value, dt.date):
        return {"datetime" if isinstance(value, dt.datetime) else "date": value.isoformat()}
    if isinstance(value, dt.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return seed_from(copy.deepcopy(value))
    if hasattr(value, "__array__"):
        return encode(np.asarray(value), arrays, where)
    held = "a function" if callable(value) else f"a value of type {type(value).__name__}"
    raise TypeError(f"{where} is {held}, and a saved file holds only data. Use pickle instead.")


def decode(data: Any, arrays: list[Array]) -> Any:
    def value(data: Any) -> Any:
        if not isinstance(data, dict):
            return each(data) if isinstance(data, list) else data
        ((tag, payload),) = data.items()
        return readers[tag](payload)

    def each(items: Any) -> list[Any]:
        need(isinstance(items, list), "a list")
        return [value(item) if type(item) in (list, dict) else item for item in items]

    def objects(payload: Any) -> Array:
        items, shape, kind = payload
        cells = np.fromiter(each(items), object).reshape(shape)
        need(cells.size or max(cells.shape) == 0, "a shape")
        return cells.astype("T") if kind == "T" else cells

    readers: dict[str, Callable[[Any], Any]] = {
        "array": arrays.__getitem__,
        "scalar": lambda position: arrays[position].reshape(())[()],
        "objects": objects,
        "float": float,
        "tuple": lambda items: tuple(each(items)),
        "dict": lambda pairs: dict(each(pairs)),
        "date": dt.date.fromisoformat,
        "datetime": dt.datetime.fromisoformat,
        "zoned_datetime": lambda pair: dt.datetime.fromisoformat(pair[0]).astimezone(
            _zone(pair[1])
        ),
        "pandas_time": lambda pair: _pandas_time(*each(pair)),
        "timedelta": lambda parts: dt.timedelta(*parts),
        "bytes": bytes.fromhex,
        "decimal": Decimal,
    }
    try:
        return value(data)
    finally:
        readers.clear()  # The functions here form a cycle, which must not keep the arrays.
        arrays = []


def _zone_of(time: Any) -> str | dt.timedelta | None:
    """The name of a time's zone or, if it has none, its offset."""
    zone = getattr(time, "tzinfo", None)
    return zone and (getattr(zone, "key", None) or getattr(zone, "zone", None) or time.utcoffset())


def _zone(zone: str | dt.timedelta) -> dt.tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)


def _pandas_time(time: np.datetime64 | np.timedelta64, zone: str | dt.timedelta | None) -> object:
    import pandas as pd

    if isinstance(time, np.timedelta64):
        return pd.Timedelta(time)
    stamp = pd.Timestamp(time)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_zone(zone))
