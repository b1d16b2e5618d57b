"""Class labels as small integers, with a weight for each class."""

import math
import numbers
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from knn._data.scaling import unit_for
from knn._data.spelling import are_short_twins, key_of, twins_in
from knn._runtime.checks import check_choice
from knn._runtime.records import array, finite, need, positions
from knn._runtime.types import FLOAT64, Array, ClassWeight, Floats, Integers, Label, Record

_MOST_CASED_CLASSES = 10  # With more, "a" beside "A" is taken for an alphabet.


class Labels(NamedTuple):
    """One column of class labels: row i has the label `classes[codes[i]]`."""

    classes: Array  # Sorted.
    codes: Integers
    weights: Floats  # Of each class, in (0, 1].
    sizes: Integers  # Of each class, in rows.

    @classmethod
    def encode(cls, column: Array, class_weight: ClassWeight = None) -> Self:
        classes, codes = factorize(column)
        _refuse_twins(classes)
        sizes = np.bincount(codes)
        return cls(classes, codes, _class_weights(class_weight, classes, sizes), sizes)

    @classmethod
    def of_tallies(cls, labels: Array, counts: Array, class_weight: ClassWeight) -> Self:
        """The classes and weights of a column that has each of `labels` so many times."""
        classes, codes, *_ = cls.encode(labels)
        sizes = np.bincount(codes, counts).astype(np.int64)
        return cls(classes, codes[:0], _class_weights(class_weight, classes, sizes), sizes)

    def respelled(self, column: Array) -> Array:
        """`column`, with other cases and spacings of a class's name as that class."""
        if column.dtype.kind not in "OUT" or not isinstance(self.classes[0], str):
            return column
        labels, codes = factorize(column)
        spellings = {key_of(name): name for name in self.classes}
        known = set(self.classes)
        tidy = [x if x in known else spellings.get(key_of(x), x) for x in labels.tolist()]
        return np.array(tidy, object)[codes]

    def record(self) -> Record:
        return dict(zip(("classes", "codes", "weights", "sizes"), self, strict=True))

    @classmethod
    def from_record(cls, record: Record, n_rows: int) -> Self:
        need(isinstance(classes := record["classes"], np.ndarray) and classes.ndim == 1, "a class")
        weights = finite(record["weights"], FLOAT64, classes.shape, "a class weight")
        need(weights.min() > 0, "a class weight")
        codes = positions(record["codes"], np.int64, n_rows, len(classes), "the labels")
        sizes = record.get("sizes", np.bincount(codes, minlength=len(classes)))
        return cls(classes, codes, weights, array(sizes, np.int64, classes.shape, "a class size"))


def _refuse_twins(classes: Array) -> None:
    """Merging two spellings of a label, or keeping them apart, could each be silently wrong."""
    for twins in twins_in(classes.tolist() if classes.dtype.kind in "OUT" else ()):
        if are_short_twins(*twins) and len(classes) > _MOST_CASED_CLASSES:
            continue
        raise ValueError(
            f"y has the labels {twins[0]!r} and {twins[1]!r}, which differ only by case, spaces "
            "or Unicode form. Spell them alike if they are one class, or else number the classes."
        )


def factorize(column: Array) -> tuple[Array, Integers]:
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
    if column.dtype.kind in "biu" or (column.dtype.kind == "f" and _are_whole(column)):
        low, high = int(column.min()), int(column.max())
        if high - low < len(column) + 256 and max(-low, high) < 2**62:
            offsets = column.astype(np.int64) - low
            present = np.bincount(offsets) > 0
            classes = (np.flatnonzero(present) + low).astype(column.dtype)
            return classes, offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    classes, codes = np.unique(column, return_inverse=True)
    return classes, codes


def _are_whole(column: Floats) -> bool:
    return bool(np.isfinite(column).all() and (column == np.rint(column)).all())


def _class_weights(class_weight: ClassWeight, classes: Array, sizes: Integers) -> Floats:
    if isinstance(class_weight, Mapping):
        weights = _listed_weights(class_weight, classes)
    else:
        check_choice(class_weight, "class_weight", (None, "balanced"), "a dict of label: weight")
        if class_weight is None:
            return np.ones(len(classes))
        weights = 1 / sizes
    weights *= unit_for(weights.max())
    if weights.min() < np.finfo(FLOAT64).tiny:
        raise ValueError("class_weight spans more orders of magnitude than float64 can hold.")
    return weights


def _listed_weights(class_weight: Mapping[Label, float], classes: Array) -> Floats:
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
