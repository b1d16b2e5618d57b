"""Text as people type it: which spellings are one value, and which text is really a number."""

import numbers
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_NUMBER = r"\(?[-+−]?[$€£¥]? ?[-+−]?[.,]?\d[\d.,'’_ ]*(e[-+]?\d+)?-? ?[%$€£¥]?\)?"  # noqa: RUF001
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)? ?(z|utc|[-+]\d\d:?(\d\d)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}([-/.]\d{{1,4}}){{1,2}}|(\d\d?[-/. ]+)?{_MONTH}([-/., ]+\d{{1,4}}){{1,2}}"
# Without a space, only the commonest units: 12b is as likely a seat or a flat.
_UNIT = r" [^\W\d][\w/]{0,6}\.?| ?°[cf]?|[kcm][gml]|lbs?"
_QUANTITY = rf"{_NUMBER}({_UNIT})?|({_DAY})([t, ]+{_TIME})?|{_TIME}"
_SHORT = 2
_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_TRUTHS = {"true": "1", "false": "0"}


def key_of(value: object, exact: bool = False) -> str:
    """What a value is matched by. A number matches its text: readers guess a column's type."""
    if isinstance(value, str):
        return value if exact else _tidy(value).casefold()
    if isinstance(value, bool | np.bool_):
        return key_of(str(value), exact)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Number) and (number := number_in(value)) is not None:
        return str(int(number)) if number.is_integer() else str(value)
    return key_of(str(value), exact)


def number_in(value: Any) -> float | None:
    """The number that a value plainly is or spells. A boolean counts."""
    try:
        return float(_TRUTHS.get(value, value))
    except (ValueError, TypeError, OverflowError):
        return None


def exact_number_in(key: str) -> numbers.Number | None:
    """Like `number_in`, but long codes that would round to one float stay apart."""
    from decimal import Decimal, InvalidOperation

    try:
        number: Any = Decimal(_TRUTHS.get(key, key))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def looks_like_quantity(key: str) -> bool:
    """Whether this is a number or a date in some notation."""
    return len(key) < 64 and re.fullmatch(_QUANTITY, key) is not None


def is_padded_marker(value: object) -> bool:
    """Like " NA", which a reader would have taken for a missing cell but for the space."""
    return isinstance(value, str) and value != value.strip() and value.strip() in _MARKERS


def twins_in(values: Iterable[object]) -> Iterator[tuple[str, str]]:
    """The pairs of texts that are two spellings of one key."""
    seen: dict[str, list[str]] = {}
    for value in values:
        if isinstance(value, str):
            spellings = seen.setdefault(key_of(value), [])
            yield from ((twin, value) for twin in spellings if twin != value)
            spellings.append(value)


def are_short_twins(a: str, b: str) -> bool:
    """Like mW and MW: too short for case to be mere spelling."""
    return len(_tidy(a)) <= _SHORT and _tidy(a) != _tidy(b)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())
