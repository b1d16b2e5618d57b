"""The loops behind knots.py, additive.py and embedding.py. Callers vouch for shapes and ranges."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy


def locate(const floating[:, ::1] rows, const int64_t[::1] order, const int64_t[::1] columns,
           const uint8_t[::1] nominal, const int64_t[::1] starts, const double[::1] knots,
           float[:, ::1] positions, Py_ssize_t start, Py_ssize_t stop):
    """Fill rows `start:stop` of `positions`, from the rows that `order` lists there."""
    with nogil:
        for row in range(start, stop):
            for i in range(columns.shape[0]):
                positions[row, i] = position_of(rows[order[row], columns[i]], &knots[starts[i]],
                                                starts[i + 1] - starts[i] - 1, nominal[i])


cdef inline double position_of(double cell, const double* knots, Py_ssize_t count,
                               bint is_nominal) noexcept nogil:
    cdef Py_ssize_t low = 0, left = count, half
    if cell != cell:
        return count
    while left > 1:  # This form of the binary search has no branch to mispredict.
        half = left >> 1
        low += half if knots[low + half] <= cell else 0
        left -= half
    if is_nominal:
        return low if knots[low] == cell else 0
    if low == count - 1 or cell <= knots[low]:
        return low
    cdef double gap = knots[low + 1] / 2 - knots[low] / 2  # Halves cannot overflow.
    return low + (cell / 2 - knots[low] / 2) / gap if gap > 0 else low


def interpolate(const float[:, ::1] positions, const int64_t[::1] starts,
                const int64_t[::1] widths, const float[:, ::1] places, const float[:, ::1] scores,
                float[:, ::1] points, Py_ssize_t start, Py_ssize_t stop):
    """Fill rows `start:stop` of `points`: each column's own coordinates, then the summed scores."""
    cdef Py_ssize_t d = positions.shape[1], own = points.shape[1] - scores.shape[1], slot, above, at
    cdef float part, total
    with nogil:
        for row in range(start, stop):
            at = 0
            for i in range(d):
                slot, above, part = between(positions[row, i], starts[i])
                for j in range(widths[i]):
                    points[row, at + j] = places[slot, j] + part * (
                        places[above, j] - places[slot, j])
                at += widths[i]
            for j in range(scores.shape[1]):
                total = 0
                for i in range(d):
                    slot, above, part = between(positions[row, i], starts[i])
                    total += scores[slot, j] + part * (scores[above, j] - scores[slot, j])
                points[row, own + j] = total


cdef inline (Py_ssize_t, Py_ssize_t, float) between(float position, int64_t start) noexcept nogil:
    cdef Py_ssize_t whole = <Py_ssize_t>position
    return start + whole, start + whole + (position > whole), position - whole


def eliminate(const double[::1] diagonal, const double[::1] links):
    """The pivots of a tridiagonal matrix, in which `-links[i]` joins i to i + 1."""
    result = numpy.array(diagonal)
    cdef double[::1] pivots = result
    for i in range(1, pivots.shape[0]):
        pivots[i] -= links[i - 1] * links[i - 1] / pivots[i - 1]
    return result


def smooth(const int32_t[::1] slots, const float[:, ::1] residuals, const double[::1] counts,
           const double[::1] links, const double[::1] pivots, const double[:, ::1] effects,
           double[:, ::1] fitted):
    """Fit one column's slots to the residuals with its `effects` put back. Returns Σ fitted²."""
    cdef Py_ssize_t size = fitted.shape[0], width = fitted.shape[1]
    cdef double energy = 0
    with nogil:
        for slot in range(size):
            for j in range(width):
                fitted[slot, j] = counts[slot] * effects[slot, j]
        for row in range(slots.shape[0]):
            sums, residual = &fitted[slots[row], 0], &residuals[row, 0]
            for j in range(width):
                sums[j] += residual[j]
        for slot in range(1, size):
            for j in range(width):
                fitted[slot, j] += links[slot - 1] / pivots[slot - 1] * fitted[slot - 1, j]
        for slot in range(size - 1, -1, -1):
            for j in range(width):
                if slot + 1 < size:
                    fitted[slot, j] += links[slot] * fitted[slot + 1, j]
                fitted[slot, j] /= pivots[slot]
                energy += counts[slot] * fitted[slot, j] * fitted[slot, j]
    return energy


def advance(const int32_t[::1] slots, float[:, ::1] residuals, double[:, ::1] effects,
            const double[:, ::1] fitted, double kept, double step):
    """Move one column's `effects` by `step` of the way to `kept * fitted`, and the residuals."""
    cdef float[:, ::1] moves = numpy.empty((fitted.shape[0], fitted.shape[1]), numpy.float32)
    cdef Py_ssize_t width = fitted.shape[1]
    with nogil:
        for slot in range(fitted.shape[0]):
            for j in range(width):
                moves[slot, j] = step * (kept * fitted[slot, j] - effects[slot, j])
                effects[slot, j] += moves[slot, j]
        for row in range(slots.shape[0]):
            move, residual = &moves[slots[row], 0], &residuals[row, 0]
            for j in range(width):
                residual[j] -= move[j]
