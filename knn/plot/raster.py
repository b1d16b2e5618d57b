"""Sample a function of the unit square as pixels, and trace the borders between its values."""

from collections.abc import Callable

import numpy as np

from knn._runtime.types import Array, Floats

_COARSE = 193


def sample(function: Callable[[Floats, Floats], Array], doublings: int = 2) -> Array:
    """`function(x, y)` at the centre of each pixel, with a row for each y.

    Each doubling of a coarse grid asks only where the values around differ, so an island that is
    smaller than a coarse cell can be missed.
    """
    step = 1 << doublings
    size = (_COARSE - 1) * step + 1
    centres = (np.arange(size) + 0.5) / size
    x, y = np.meshgrid(centres[::step], centres[::step])
    values = function(x.ravel(), y.ravel()).reshape(x.shape)
    while step := step // 2:
        corner = values[:-1, :-1]
        mixed = (corner != values[1:, :-1]) | (corner != values[:-1, 1:])
        mixed |= corner != values[1:, 1:]
        values = values.repeat(2, axis=0).repeat(2, axis=1)[:-1, :-1]
        unsure = np.zeros(values.shape, bool)
        for row, column in ((0, 1), (1, 0), (1, 1), (1, 2), (2, 1)):
            unsure[row::2, column::2][: len(mixed), : len(mixed)] |= mixed
        rows, columns = np.nonzero(unsure)
        if len(rows):
            values[rows, columns] = function(centres[columns * step], centres[rows * step])
    return values


def borders(values: Array) -> Floats:
    """Segments (count, 2 ends, x and y) in the unit square, between pixels that differ.

    Each corner moves to the mean of the crossings around it, which smooths the staircase.
    """
    padded = np.pad(values, 1, mode="edge")
    upright = (padded[:, 1:] != padded[:, :-1]).astype(np.int8)
    level = (padded[1:] != padded[:-1]).astype(np.int8)
    below, above, left, right = upright[:-1], upright[1:], level[:, :-1], level[:, 1:]

    def corners(rows: Array, columns: Array) -> Floats:
        b, a, le, r = (side[rows, columns] for side in (below, above, left, right))
        twice = 2 * (b + a + le + r)
        return np.column_stack([columns + (r - le) / twice, rows + (a - b) / twice])

    segments = []
    for crossed, up, across in ((upright[1:-1], 1, 0), (level[:, 1:-1], 0, 1)):
        rows, columns = np.nonzero(crossed)
        ends = corners(rows, columns), corners(rows + up, columns + across)
        segments.append(np.stack(ends, axis=1))
    return np.concatenate(segments) / len(values)
