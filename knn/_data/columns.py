"""A column's kind, fixed at fit, and its encoding as one number a cell. A missing cell is NaN."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from knn._data import spelling
from knn._data.arrays import is_missing
from knn._data.column_reader import (
    BOOLEAN,
    DATE,
    DURATION,
    EMPTY,
    NUMBER,
    ORDERED,
    QUANTITIES,
    TEXT,
    ZONED_DATE,
    ColumnReader,
)
from knn._data.spelling import exact_number_in, key_of, number_in, twins_in
from knn._runtime.records import need
from knn._runtime.types import Floats, Integers, Label, Record

_DECLARABLE = ("numeric", "robust", "ordinal", "nominal", "exact", "ignore")
_UNSEEN = -1.0
_FLAGS = {"yes", "no", "y", "n", "true", "false", "1", "0"}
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
        if _UNSEEN in encoded:
            unseen = [(i, value) for i, value in enumerate(values) if encoded[i] == _UNSEEN]
            _refuse_markers(reader, unseen)
            self._refuse_other_type(reader, unseen)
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
            found = by_number()
            return found[number] if number in found else _in_other_precision(_float(key), found)
        return _UNSEEN

    def _refuse_other_type(self, reader: ColumnReader, unseen: list[tuple[int, Label]]) -> None:
        """True where training had "yes" is no new category: no row of its column would match."""
        is_flag = len(self.levels) > 1 and self.levels.keys() <= _FLAGS
        is_time = self.holds in (DATE, ZONED_DATE, DURATION)
        has_numbers = functools.cache(lambda: any(number_in(k) is not None for k in self.levels))
        for position, value in unseen if self.levels else ():
            is_text = isinstance(value, str)
            if (
                (is_text and (is_time or self.holds == BOOLEAN))
                or (not is_text and not has_numbers())
                or (is_flag and not self.exact and key_of(value) in _FLAGS)
            ):
                held = self.holds if is_time else f"values such as {min(self.levels)!r}"
                advice = f"In training the column held {held}. Convert it to those."
                raise reader.error_at_value(position, advice)

    def _levels_by_number(self) -> dict[Label, float]:
        """A number that two levels spell, like 7 and 007, matches neither."""
        found: dict[Label, float] = {}
        for key, code in self.levels.items():
            number = exact_number_in(key)
            found[number] = _UNSEEN if number in found else code
            if number is not None and (single := _single(exact := _float(key))) is not None:
                rounded = "from float32" if exact == single else "from float64", single
                found[rounded] = _UNSEEN if rounded in found else code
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


def _float(key: str) -> float:
    return number_in(key) or 0.0


def _single(number: float) -> float | None:
    """A fraction as float32 holds it. Whole numbers are codes, and must match exactly."""
    return float(np.float32(number)) if abs(number) < 2**24 and number % 1 else None


def _in_other_precision(number: float, by_number: dict[Label, float]) -> float:
    """The level that is this number in float32, or of which this number is the float32."""
    single = _single(number)
    return by_number.get(("from float64" if number == single else "from float32", single), _UNSEEN)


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
    if declared in ("numeric", "robust"):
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
            f"columns={{{reader.label!r}: 'nominal'}} if they are codes, or 'ignore'.",
        )


def _refuse_markers(reader: ColumnReader, values: Iterable[tuple[int, Label]]) -> None:
    for position, value in values:
        if spelling.is_padded_marker(value):
            advice = "If it marks a missing cell, tell the file's reader so. If not, strip it."
            raise reader.error_at_value(position, advice)


def _own_order(reader: ColumnReader) -> list[Label]:
    if reader.holds == ORDERED:
        return reader.levels()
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
