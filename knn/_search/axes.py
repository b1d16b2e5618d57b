"""A sieve's axes: the principal ones of a sample, and then the same as 16-bit integers.

Any orthonormal axes are right, and good ones are merely faster. Each axis is a row.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from knn._runtime.dispatch import build_of
from knn._runtime.threads import run
from knn._runtime.types import Array, Floats

_SORTING_ROUNDS = 3


class WholeAxes(NamedTuple):
    """As `Axes` in _kernels/sieve_layout.pxd."""

    pairs: Array  # by pair of columns, then by axis
    shrinks: list[float]
    fineness: float
    centre: Floats


def times(left: Floats, right: Floats, n_jobs: int | None = 1) -> Floats:
    """left @ right, without BLAS."""
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right, left.dtype)
    product = np.empty((len(left), right.shape[1]), left.dtype)
    multiply = build_of("axes_loops", 8 * left.itemsize).multiply
    task = functools.partial(multiply, left, right, product)
    run(task, len(left), right.size / 100, n_jobs, len(left))
    return product


def principal_axes(rows: Floats, count: int, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Roughly, the leading axes of centred float32 rows, and the rows' projections on them.

    One round of subspace iteration finds their span. More rounds within that span sort them.
    """
    orthonormalize = build_of("axes_loops", 32).orthonormalize
    axes = orthonormalize(times(times(rows, rows[-count:].T, n_jobs).T, rows, n_jobs))
    projected = times(rows, axes.T, n_jobs)
    covariance, turn = times(projected.T, projected), np.eye(count, dtype=np.float32)
    for _ in range(_SORTING_ROUNDS):
        turn = orthonormalize(times(turn, covariance))
    return times(turn, axes), times(projected, turn.T)


def mixing(size: int) -> Floats:
    """A Hartley matrix: a rotation that spreads each axis over all, so that one grid suits them."""
    angles = np.arange(size) * (2 * np.pi / size)
    values = ((np.cos(angles) + np.sin(angles)) / math.sqrt(size)).astype(np.float32)
    return values[np.outer(np.arange(size), np.arange(size)) % size]


def as_integers(sets: list[Floats], centre: Floats, levels: int) -> WholeAxes:
    """From sets of axes that lengthen no vector, for rows on a grid of so many levels."""
    d = len(centre)
    fineness = float(min(128, 4096 // math.sqrt(d)))
    # A row's products must fit 31 bits, and it lies within levels × √d steps of the centre.
    length = min(30_000, 0.9 * 2**31 / (levels * fineness * math.sqrt(d)))
    wholes = [np.zeros((len(axes) + 1, d + d % 2)) for axes in sets]
    for whole, axes in zip(wholes, sets, strict=True):
        whole[:-1, :d] = np.rint(axes * length)
    pairs = np.vstack(wholes, dtype=np.int16, casting="unsafe").view(np.int32).T.copy()
    padded = np.zeros(d + -d % 16, centre.dtype)
    padded[:d] = np.rint(np.clip(centre, 0, levels - 1) * fineness)
    return WholeAxes(pairs, [1 / _norm_at_most(whole) for whole in wholes], fineness, padded)


def _norm_at_most(whole: Floats) -> float:
    """A close upper bound on the largest singular value of nearly orthogonal integer rows."""
    gram = times(whole, whole.T)  # exact
    diagonal = max(float(gram.diagonal().max()), 1)
    np.fill_diagonal(gram, 0)
    for _ in range(2):
        gram = times(gram, gram)
    # The rest's eigenvalues, each to the eighth power, sum to these squares.
    return math.sqrt(diagonal + float(np.square(gram).sum()) ** (1 / 8)) * (1 + 1e-9)
