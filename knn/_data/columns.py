"""A column's kind, fixed at fit, and its encoding as one number a cell. A missing cell is NaN."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from knn._data import spelling
from knn._data.arrays import is_missing
from knn._data.column_reader import BOOLEAN, EMPTY, NUMBER, ORDERED, QUANTITIES, TEXT, ColumnReader
from knn._data.spelling import exact_number_in, key_of, number_in, twins_in
from knn._runtime.records import need
from knn._runtime.types import Floats, Integers, Label, Record

_DECLARABLE = ("numeric", "ordinal", "nominal", "exact", "ignore")
_UNSEEN = -1.0
_SHORT_LIST = 10  # So few distinct numbers in a text column are categories, like 2, 4, more.


class Column(NamedTuple):
    """`levels` maps the keys of a nominal column to codes, and of an ordinal one into [0, 1]."""

    kind: str
    holds: str = NUMBER
    levels: Mapping[str, float] = {}
    exact: bool = False

    def encode(self, reader: ColumnReader) -> Floats:
        if self.kind == "numeric":
            return self._quantities(reader)
        codes, values = _categories(reader)
        by_number = functools.cache(self._levels_by_number)
        encoded = [self._level(value, by_number) for value in values]
        if self.kind == "ordinal" and _UNSEEN in encoded:
            advice = f"Its levels are: {', '.join(map(repr, self.levels))}."
            raise reader.error_at_value(encoded.index(_UNSEEN), advice)
        _refuse_markers(reader, ((i, v) for i, v in enumerate(values) if encoded[i] == _UNSEEN))
        return np.array(encoded, np.float64)[codes]

    def record(self) -> Record:
        return {"kind": self.kind, "holds": self.holds, "levels": self.levels, "exact": self.exact}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        kind, levels = record["kind"], record["levels"]
        need(kind in ("numeric", "ordinal", "nominal", "ignore"), "a column's kind")
        need(all(type(k) is str and type(v) is float for k, v in levels.items()), "a level")
        return cls(kind, record["holds"], levels, record["exact"])

    def _level(self, value: Label, by_number: Callable[[], dict[Label, float]]) -> float:
        if is_missing(value):
            return math.nan
        key = key_of(value, self.exact)
        if key in self.levels:
            return self.levels[key]
        # A reader may have made 02134 a number in one file and left it text in another.
        retyped = not isinstance(value, str) or self.holds in (NUMBER, BOOLEAN)
        if retyped and (number := exact_number_in(key)) is not None:
            return by_number().get(number, _UNSEEN)
        return _UNSEEN

    def _levels_by_number(self) -> dict[Label, float]:
        """A number that two levels spell, like 7 and 007, matches neither."""
        found: dict[Label, float] = {}
        for key, code in self.levels.items():
            number = exact_number_in(key)
            found[number] = _UNSEEN if number in found else code
        return found

    def _quantities(self, reader: ColumnReader) -> Floats:
        if reader.holds in (self.holds, EMPTY) or (reader.holds, self.holds) == (BOOLEAN, NUMBER):
            return reader.quantities()
        codes, values = reader.distinct()
        is_spelled = self.holds == NUMBER and reader.holds not in QUANTITIES
        parse = number_in if is_spelled else lambda _: None
        parsed = [math.nan if is_missing(value) else parse(value) for value in values]
        if None in parsed:
            advice = f"The column must hold {self.holds}, not {reader.holds}. Convert it first."
            raise reader.error_at_value(parsed.index(None), advice)
        return np.array(parsed, np.float64)[codes]


IGNORED, NUMERIC = Column("ignore"), Column("numeric")


def check_declaration(declared: object, label: Label) -> None:
    is_list = isinstance(declared, Iterable) and not isinstance(declared, str | set | Mapping)
    if not is_list and not (isinstance(declared, str) and declared in _DECLARABLE):
        raise ValueError(
            f"columns[{label!r}] must be one of {', '.join(map(repr, _DECLARABLE))}, or a list of "
            f"levels in order; not {declared!r}."
        )


def fit_column(reader: ColumnReader, declared: str | Iterable[Label] | None) -> Column:
    """The column that `declared` asks for, or with None the one that its cells suggest."""
    if declared is None:
        declared = _inferred(reader)
    if not isinstance(declared, str):
        return _ordinal(reader, list(declared))
    if declared == "numeric":
        return Column("numeric", reader.holds if reader.holds in QUANTITIES else NUMBER)
    if declared == "ordinal":
        return _ordinal(reader, _own_order(reader))
    exact = declared == "exact"
    keys = {key_of(value, exact) for value in _categories(reader)[1] if not is_missing(value)}
    levels = {key: float(code) for code, key in enumerate(sorted(keys))}
    return Column("nominal", reader.holds, levels, exact)


def _categories(reader: ColumnReader) -> tuple[Integers, list[Label]]:
    if reader.holds in QUANTITIES and reader.holds != NUMBER:
        # Equal times must match whatever their type and unit.
        seconds, codes = np.unique(reader.quantities(), return_inverse=True)
        return codes, seconds.tolist()
    return reader.distinct()


def _inferred(reader: ColumnReader) -> str:
    if reader.holds in QUANTITIES:
        return "numeric"
    if reader.holds == ORDERED:
        return "ordinal"
    if reader.holds == TEXT:
        _refuse_unparsed(reader)
        _refuse_markers(reader, enumerate(reader.distinct()[1]))
    pairs = twins_in(reader.distinct()[1])
    if twins := next((pair for pair in pairs if spelling.are_short_twins(*pair)), None):
        raise ValueError(
            f"Column {reader.label!r} of {reader.name} has {twins[0]!r} and {twins[1]!r}, which "
            f"differ only by case. Pass columns={{{reader.label!r}: 'nominal'}} if they are one "
            "category, or 'exact' to keep every spelling apart."
        )
    return "nominal"


def _refuse_unparsed(reader: ColumnReader) -> None:
    """As categories, numbers and dates that a reader left as text would lose their order."""
    codes, values = reader.distinct()
    if len(values) <= _SHORT_LIST:
        return
    keys = ["" if is_missing(value) else key_of(value) for value in values]
    alike = np.fromiter(map(spelling.looks_like_quantity, keys), bool, len(keys))
    if len({keys[i] for i in np.flatnonzero(alike)}) <= _SHORT_LIST:
        return
    known = np.fromiter(map(bool, keys), bool, len(keys))
    if 2 * alike.sum() > known.sum() or 2 * alike[codes].sum() > known[codes].sum():
        unparsed = known & [number_in(key) is None for key in keys]
        raise reader.error_at_value(
            int(np.argmax(unparsed if unparsed.any() else known)),
            "The column is text, but mostly numbers or dates. Parse it when reading the file "
            "(missing-value markers, decimal comma, units, date format), or pass "
            f"columns={{{reader.label!r}: 'nominal'}} if they are codes.",
        )


def _refuse_markers(reader: ColumnReader, values: Iterable[tuple[int, Label]]) -> None:
    for position, value in values:
        if spelling.is_padded_marker(value):
            advice = "If it marks a missing cell, tell the file's reader so. If not, strip it."
            raise reader.error_at_value(position, advice)


def _own_order(reader: ColumnReader) -> list[Label]:
    if reader.holds == ORDERED:
        return list(reader.dtype.categories)
    if reader.holds not in (*QUANTITIES, BOOLEAN, EMPTY):
        raise ValueError(
            f"Column {reader.label!r} of {reader.name} holds {reader.holds} with no order. List "
            f"its levels, lowest first: columns={{{reader.label!r}: [...]}}."
        )
    return sorted(value for value in _categories(reader)[1] if not is_missing(value))


def _ordinal(reader: ColumnReader, order: list[Label]) -> Column:
    exact = any(twins_in(order))
    levels = {key_of(level, exact): i / max(len(order) - 1, 1) for i, level in enumerate(order)}
    if len(levels) < len(order):
        raise ValueError(f"columns[{reader.label!r}] lists a level twice.")
    return Column("ordinal", reader.holds, levels, exact)
