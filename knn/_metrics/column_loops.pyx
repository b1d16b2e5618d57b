"""Single passes over a column of an index, where it lies."""

from cython cimport floating
from libc.math cimport INFINITY, frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from *:
    ctypedef long long int128 "__int128"


cdef object as_int(int128 value):
    return (int(<int64_t>(value >> 64)) << 64) + int(<uint64_t>value)


def grid_sums(const floating[:] cells):
    """The known cells as whole steps of 2^e from an origin: origin, e, count, Σ steps, Σ steps².

    The farthest cell has 62 bits. The sums are exact, so the order of the cells does not matter.
    """
    cdef double low = INFINITY, high = -INFINITY
    cdef int128 total = 0, upper = 0, lower = 0, square
    cdef int64_t count = 0, steps
    cdef int exponent
    with nogil:
        for i in range(cells.shape[0]):
            low, high = cells[i] if cells[i] < low else low, cells[i] if cells[i] > high else high
        origin = min(max(low, 0.0), high) + 0.0
        frexp(max(high - origin, origin - low), &exponent)
        exponent -= 62
        # One factor could overflow.
        first, second = ldexp(1, -(exponent // 2)), ldexp(1, exponent // 2 - exponent)
        for i in range(cells.shape[0]):
            if cells[i] == cells[i]:
                steps = <int64_t>((cells[i] - origin) * first * second)
                square = <int128>steps * steps
                count += 1
                total += steps
                upper += square >> 64
                lower += <uint64_t>square
    return origin, exponent, count, as_int(total), (as_int(upper) << 64) + as_int(lower)


def find_marked(const int32_t[::1] rows, const uint8_t[::1] marks, int64_t[::1] positions):
    """Fill `positions` with those of the rows that are marked, by little-endian bits."""
    cdef Py_ssize_t count = 0
    with nogil:
        for i in range(rows.shape[0]):
            if marks[rows[i] >> 3] >> (rows[i] & 7) & 1:
                positions[count] = i
                count += 1
