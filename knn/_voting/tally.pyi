# fmt: off
import numpy as np
from numpy.typing import NDArray

from knn._runtime.types import Floats, Integers

TIE_RULES: dict[str, int]

def tally(indices: Integers, weights: Floats | None, codes: Integers, class_weights: Floats,
          rule: int, draws: NDArray[np.uint64] | None, ks: Integers, winners: Integers,
          shares: Floats | None, start: int, stop: int) -> None: ...
def average(indices: Integers, weights: Floats | None, targets: Floats, ks: Integers, means: Floats,
            start: int, stop: int) -> None: ...
def invert(distances: Floats, weights: Floats) -> None: ...
def hash_rows(rows: Floats, seed: int, draws: NDArray[np.uint64]) -> None: ...
