"""The types that several rooms name."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.floating[Any]]]
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Places: TypeAlias = slice | Integers  # of some rows among them all
DType: TypeAlias = np.dtype[Any]
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

Label: TypeAlias = Any  # A column's name or position, or a class: any hashable value.
Parameters: TypeAlias = dict[str, Any]  # A metric's keywords, which a function may define.
Record: TypeAlias = dict[str, Any]  # See records.py.

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from sklearn.utils import Tags as Tags

    Data: TypeAlias = ArrayLike | Sequence[object]  # Frames count, as they have `__array__`.
    Columns: TypeAlias = Mapping[Label, str | Sequence[Label]]
    ColumnWeights: TypeAlias = ArrayLike | Mapping[Label, float]
    ClassWeight: TypeAlias = str | Mapping[Label, float] | None
    VoteWeights: TypeAlias = str | Callable[[Floats], ArrayLike] | None
    Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
else:  # Spelling these out would import their packages.
    Data = Columns = ColumnWeights = ClassWeight = VoteWeights = Seed = Tags = object
