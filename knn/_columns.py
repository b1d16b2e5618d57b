"""A column's kind, fixed at fit, and its encoding as one number a cell. A missing cell is NaN."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from knn._cells import BOOLEAN, EMPTY, NUMBER, ORDERED, QUANTITIES, TEXT, Cells
from knn._spelling import (
    are_short_twins,
    exact_number_in,
    is_padded_marker,
    key_of,
    looks_like_quantity,
    number_in,
    twins_in,
)
from knn._validation import Floats, is_missing

_DECLARABLE = ("numeric", "ordinal", "nominal", "exact", "ignore")
_UNSEEN = -1.0
_SHORT_LIST = 10  # So few distinct numbers in a text column are categories, like 2, 4, more.


class Column(NamedTuple):
    """`levels` maps the keys of a nominal column to codes, and of an ordinal one into [0, 1]."""

    kind: str
    holds: str = NUMBER
    levels: Mapping[str, float] = {}
    exact: bool = False

    def encode(self, cells: Cells) -> Floats:
        if self.kind == "numeric":
            return self._quantities(cells)
        codes, values = _categories(cells)
        by_number = functools.cache(self._levels_by_number)
        encoded = [self._level(value, by_number) for value in values]
        if self.kind == "ordinal" and _UNSEEN in encoded:
            advice = f"Its levels are: {', '.join(map(repr, self.levels))}."
            raise cells.error_at_value(encoded.index(_UNSEEN), advice)
        _refuse_markers(cells, ((i, v) for i, v in enumerate(values) if encoded[i] == _UNSEEN))
        return np.array(encoded, np.float64)[codes]

    def _level(self, value: Any, by_number: Callable[[], dict[Any, float]]) -> float:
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

    def _levels_by_number(self) -> dict[Any, float]:
        """A number that two levels spell, like 7 and 007, matches neither."""
        found: dict[Any, float] = {}
        for key, code in self.levels.items():
            number = exact_number_in(key)
            found[number] = _UNSEEN if number in found else code
        return found

    def _quantities(self, cells: Cells) -> Floats:
        if cells.holds in (self.holds, EMPTY) or (cells.holds, self.holds) == (BOOLEAN, NUMBER):
            return cells.quantities()
        codes, values = cells.distinct()
        parse = (
            number_in if self.holds == NUMBER and cells.holds not in QUANTITIES else lambda _: None
        )
        parsed = [math.nan if is_missing(value) else parse(value) for value in values]
        if None in parsed:
            advice = f"The column must hold {self.holds}, not {cells.holds}. Convert it first."
            raise cells.error_at_value(parsed.index(None), advice)
        return np.array(parsed, np.float64)[codes]


IGNORED, NUMERIC = Column("ignore"), Column("numeric")


def check_declaration(declared: Any, label: Any) -> None:
    is_list = isinstance(declared, Iterable) and not isinstance(declared, str | set | Mapping)
    if not is_list and not (isinstance(declared, str) and declared in _DECLARABLE):
        raise ValueError(
            f"columns[{label!r}] must be one of {', '.join(map(repr, _DECLARABLE))}, or a list of "
            f"levels in order; not {declared!r}."
        )


def fit_column(cells: Cells, declared: Any) -> Column:
    """The column that `declared` asks for, or with None the one that its cells suggest."""
    if declared is None:
        declared = _inferred(cells)
    if not isinstance(declared, str):
        return _ordinal(cells, list(declared))
    if declared == "numeric":
        return Column("numeric", cells.holds if cells.holds in QUANTITIES else NUMBER)
    if declared == "ordinal":
        return _ordinal(cells, _own_order(cells))
    exact = declared == "exact"
    keys = {key_of(value, exact) for value in _categories(cells)[1] if not is_missing(value)}
    levels = {key: float(code) for code, key in enumerate(sorted(keys))}
    return Column("nominal", cells.holds, levels, exact)


def _categories(cells: Cells) -> tuple[Any, list[Any]]:
    if cells.holds in QUANTITIES and cells.holds != NUMBER:
        # Equal times must match whatever their type and unit.
        seconds, codes = np.unique(cells.quantities(), return_inverse=True)
        return codes, seconds.tolist()
    return cells.distinct()


def _inferred(cells: Cells) -> str:
    if cells.holds in QUANTITIES:
        return "numeric"
    if cells.holds == ORDERED:
        return "ordinal"
    if cells.holds == TEXT:
        _refuse_unparsed(cells)
        _refuse_markers(cells, enumerate(cells.distinct()[1]))
    if twins := next((t for t in twins_in(cells.distinct()[1]) if are_short_twins(*t)), None):
        raise ValueError(
            f"Column {cells.label!r} of {cells.name} has {twins[0]!r} and {twins[1]!r}, which "
            f"differ only by case. Pass columns={{{cells.label!r}: 'nominal'}} if they are one "
            "category, or 'exact' to keep every spelling apart."
        )
    return "nominal"


def _refuse_unparsed(cells: Cells) -> None:
    """As categories, numbers and dates that a reader left as text would lose their order."""
    codes, values = cells.distinct()
    if len(values) <= _SHORT_LIST:
        return
    keys = ["" if is_missing(value) else key_of(value) for value in values]
    alike = np.fromiter(map(looks_like_quantity, keys), bool, len(keys))
    if len({keys[i] for i in np.flatnonzero(alike)}) <= _SHORT_LIST:
        return
    known = np.fromiter(map(bool, keys), bool, len(keys))
    if 2 * alike.sum() > known.sum() or 2 * alike[codes].sum() > known[codes].sum():
        unparsed = known & [number_in(key) is None for key in keys]
        raise cells.error_at_value(
            int(np.argmax(unparsed if unparsed.any() else known)),
            "The column is text, but mostly numbers or dates. Parse it when reading the file "
            "(missing-value markers, decimal comma, units, date format), or pass "
            f"columns={{{cells.label!r}: 'nominal'}} if they are codes.",
        )


def _refuse_markers(cells: Cells, values: Iterable[tuple[int, Any]]) -> None:
    for position, value in values:
        if is_padded_marker(value):
            advice = "If it marks a missing cell, tell the file's reader so. If not, strip it."
            raise cells.error_at_value(position, advice)


def _own_order(cells: Cells) -> list[Any]:
    if cells.holds == ORDERED:
        return list(cells.dtype.categories)
    if cells.holds not in (*QUANTITIES, BOOLEAN, EMPTY):
        raise ValueError(
            f"Column {cells.label!r} of {cells.name} holds {cells.holds} with no order. List its "
            f"levels, lowest first: columns={{{cells.label!r}: [...]}}."
        )
    return sorted(value for value in _categories(cells)[1] if not is_missing(value))


def _ordinal(cells: Cells, order: list[Any]) -> Column:
    exact = any(twins_in(order))
    levels = {key_of(level, exact): i / max(len(order) - 1, 1) for i, level in enumerate(order)}
    if len(levels) < len(order):
        raise ValueError(f"columns[{cells.label!r}] lists a level twice.")
    return Column("ordinal", cells.holds, levels, exact)
