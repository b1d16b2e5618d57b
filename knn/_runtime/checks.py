"""Checks of arguments that are not data."""

import numbers
import os
from collections.abc import Iterable

from knn._runtime.types import Seed


def check_count(value: object, name: str, minimum: int = 1) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, not {value!r}.")
        value = int(value)
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    return value


def check_choice(
    value: object, name: str, choices: tuple[str | None, ...], other: str = ""
) -> None:
    """Refuse a `value` outside `choices`. `other` describes what else the caller accepts."""
    if not ((value is None or isinstance(value, str)) and value in choices):
        *most, last = [*map(repr, choices), *([other] if other else [])]
        raise ValueError(f"{name} must be {', '.join(most)} or {last}, not {value!r}.")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of the `known` words, if one is close."""
    from difflib import get_close_matches

    close = [match for match in get_close_matches(word, known, 1) if match != word]
    return f" Did you mean {close[0]!r}?" if close else ""


def seed_from(random_state: Seed) -> int:
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if hasattr(random_state, "bytes"):  # A Generator or a RandomState.
        return int.from_bytes(random_state.bytes(8))
    return check_count(random_state, "random_state", minimum=0) % 2**64
