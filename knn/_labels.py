"""Check the `y` that callers pass, and encode class labels as small integers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from knn._protocol import check_choice
from knn._scaling import unit_for
from knn._spelling import are_short_twins, key_of, twins_in
from knn._validation import (
    FLOAT64,
    Array,
    Floats,
    Integers,
    RowError,
    as_array,
    as_numbers,
    is_missing,
)

_MOST_CLASSES = 32  # unless they have ten rows each
_MOST_CASED_CLASSES = 10  # With more, "a" beside "A" is taken for an alphabet.


class Labels(NamedTuple):
    """One column of class labels: row i has the label `classes[codes[i]]`."""

    classes: Array  # Sorted.
    codes: Integers
    weights: Floats  # Of each class, in (0, 1].

    @classmethod
    def encode(cls, column: Array, class_weight: Any = None) -> Labels:
        classes, codes = _factorize(column)
        _refuse_twins(classes)
        return cls(classes, codes, _class_weights(class_weight, classes, codes))

    @classmethod
    def of_tallies(cls, labels: Array, counts: Array, class_weight: Any) -> Labels:
        """The classes and weights of a column that has each of `labels` so many times."""
        classes, codes, _ = cls.encode(labels)
        return cls(classes, codes[:0], _class_weights(class_weight, classes, codes, counts))

    def respelled(self, column: Array) -> Array:
        """`column`, with other cases and spacings of a class's name as that class."""
        if column.dtype.kind not in "OUT" or not isinstance(self.classes[0], str):
            return column
        labels, codes = _factorize(column)
        spellings = {key_of(name): name for name in self.classes}
        known = set(self.classes)
        tidy = [x if x in known else spellings.get(key_of(x), x) for x in labels.tolist()]
        return np.array(tidy, object)[codes]


def of_kept_rows(
    convert: Callable[[Any, int], Array], y: Any, n_rows: int, kept: Integers | None
) -> Array:
    """`convert(y)` for the kept rows. The others are empty, and need no label."""
    if kept is None:
        return convert(y, n_rows)
    _require(y)
    given = np.array(y, object) if isinstance(y, list | tuple) else as_array(y, "y")
    _check_shape(given, n_rows)
    if given.dtype.kind == "f" and hasattr(y, "to_list"):
        given = np.array(y.to_list(), object)  # A series rounds its integers to make room for NaN.
    chosen = given[kept]
    try:
        return convert(chosen.tolist() if chosen.dtype == object else chosen, len(kept))
    except RowError as error:
        raise error.shifted("y", int(kept[error.row]) - error.row) from None


def read_target(y: Any, target: str, n_rows: int, kept: Integers | None) -> tuple[Array, bool]:
    """`y` for the kept rows, and whether it holds classes."""
    discrete = target == "classes" or (target == "auto" and _holds_classes(y))
    convert = as_labels if discrete else as_targets
    return of_kept_rows(convert, y, n_rows, kept), discrete


def _holds_classes(y: Any) -> bool:
    values = as_array(y, "y")
    if values.dtype.kind not in "fiu":
        return True
    distinct = np.unique(values[values == values])
    few = len(distinct) <= max(_MOST_CLASSES, values.size // 10)
    return few and bool((distinct == np.rint(distinct)).all())


def as_targets(y: Any, n_rows: int) -> Floats:
    """`y` as finite float64 numbers, in one column or several."""
    _require(y)
    targets = as_numbers(y, "y", FLOAT64)
    _check_shape(targets, n_rows)
    _refuse(~np.isfinite(targets), "NaN or infinity")
    return targets


def as_labels(y: Any, n_rows: int) -> Array:
    """`y` as class labels of their own type, in one column or several."""
    _require(y)
    labels = as_array(y, "y")
    _check_shape(labels, n_rows)
    if labels.dtype.kind in "SU" and isinstance(y, list | tuple):
        # Beside text, NumPy turns a list's numbers and NaN into text too.
        cells = np.array(y, dtype=object)
        if not all(issubclass(kind, str | bytes) for kind in set(map(type, cells.flat))):
            labels = cells
    kind = labels.dtype.kind
    if kind == "f":
        _refuse(~np.isfinite(labels), "a missing label (NaN or infinity)")
        _refuse_fractions(labels != np.rint(labels))
    elif kind in "mM":
        _refuse(np.isnat(labels), "a missing label")
    elif kind in "OT":
        _check_objects(labels.astype(object, copy=False))
    elif kind in "SU":
        _refuse((labels == labels.dtype.type()) | np.char.isspace(labels), "a missing label")
    elif kind not in "biu":
        raise ValueError(f"Unknown label type: y holds values of type {labels.dtype}.")
    return labels


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _check_shape(y: Array, n_rows: int) -> None:
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have one value a row, or several, but has shape {y.shape}.")
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y)} rows, but X has {n_rows}.")


def _check_objects(labels: Array) -> None:
    try:
        distinct = set(labels.ravel().tolist())
    except TypeError as error:
        raise TypeError(f"Unknown label type: y holds an {error}.") from error
    if any(map(is_missing, distinct)):
        _refuse(np.frompyfunc(is_missing, 1, 1)(labels), "a missing label")
    if any(map(_is_fraction, distinct)):
        _refuse_fractions(np.frompyfunc(_is_fraction, 1, 1)(labels))


def _is_fraction(label: Any) -> bool:
    return isinstance(label, float | np.floating) and not float(label).is_integer()


def _refuse_fractions(where: Array) -> None:
    advice = "Unknown label type: continuous. Use KNeighborsRegressor, or pass the labels as text."
    _refuse(where, "a fraction", advice)


def _refuse(where: Array, what: str, advice: str = "Fill it in or leave the row out.") -> None:
    if where.any():
        row, *column = np.unravel_index(np.argmax(where), where.shape)
        place = f", column {column[0]}" if column else ""
        raise RowError("y", f"has {what} at", int(row), f"{place}. {advice}")


def _refuse_twins(classes: Array) -> None:
    """Merging two spellings of a label, or keeping them apart, could each be silently wrong."""
    for twins in twins_in(classes.tolist() if classes.dtype.kind in "OUT" else ()):
        if are_short_twins(*twins) and len(classes) > _MOST_CASED_CLASSES:
            continue
        raise ValueError(
            f"y has the labels {twins[0]!r} and {twins[1]!r}, which differ only by case, spaces "
            "or Unicode form. Spell them alike if they are one class, or else number the classes."
        )


def _factorize(column: Array) -> tuple[Array, Integers]:
    """`np.unique` with its inverse, but without sorting the rows where that can be avoided."""
    if column.dtype.kind in "OSUT":
        cells = column.tolist()
        try:
            distinct = sorted(set(cells))
        except TypeError as error:
            raise TypeError(f"y mixes labels that cannot be put in order: {error}.") from error
        code_of = dict(zip(distinct, range(len(distinct)), strict=True))
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells))
        classes = np.empty(len(distinct), column.dtype)
        classes[:] = np.fromiter(distinct, object, len(distinct))
        return classes, codes
    if column.dtype.kind in "biuf":
        low, high = int(column.min()), int(column.max())
        if high - low < len(column) + 256 and max(-low, high) < 2**62:
            offsets = column.astype(np.int64) - low
            present = np.bincount(offsets) > 0
            classes = (np.flatnonzero(present) + low).astype(column.dtype)
            return classes, (np.cumsum(present) - 1)[offsets]
    classes, codes = np.unique(column, return_inverse=True)
    return classes, codes


def _class_weights(
    class_weight: Any, classes: Array, codes: Integers, counts: Any = None
) -> Floats:
    if isinstance(class_weight, Mapping):
        weights = _listed_weights(class_weight, classes)
    else:
        check_choice(class_weight, "class_weight", (None, "balanced"), "a dict of label: weight")
        if class_weight is None:
            return np.ones(len(classes))
        weights = 1 / np.bincount(codes, counts)
    weights *= unit_for(weights.max())
    if weights.min() < np.finfo(FLOAT64).tiny:
        raise ValueError("class_weight spans more orders of magnitude than float64 can hold.")
    return weights


def _listed_weights(class_weight: Mapping[Any, Any], classes: Array) -> Floats:
    for label, weight in class_weight.items():
        if not (isinstance(weight, numbers.Real) and 0 < float(weight) < math.inf):
            raise ValueError(
                f"class_weight of {label!r} must be a positive finite number, not {weight!r}."
            )
    if classes.dtype.kind in "mM":  # Equal dates of different types hash differently.
        class_weight = {np.array(key, classes.dtype)[()]: w for key, w in class_weight.items()}
    known = set(classes)
    # A fold may lack a listed class. With another class unlisted, a misspelling is likelier.
    if (unknown := class_weight.keys() - known) and known - class_weight.keys():
        raise ValueError(f"class_weight names {min(map(repr, unknown))}, which is no label in y.")
    return np.array([class_weight.get(label, 1) for label in classes], FLOAT64)
