"""Hashes of rows' values, and which rows are equal. −0 equals 0, and NaN equals NaN."""

from cython cimport floating
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy

from knn._voting.tie_break cimport mix


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    value += 0
    memcpy(&bits, &value, sizeof(bits))
    return bits if value == value else 1ULL << 63


cdef inline uint64_t hash_of(const floating* row, Py_ssize_t d, uint64_t seed) noexcept nogil:
    cdef uint64_t state = mix(seed + 0x9E3779B97F4A7C15ULL)
    for column in range(d):
        state = mix(state + bits_of(row[column]))
    return state


cdef inline bint are_equal(const floating* a, const floating* b, Py_ssize_t d) noexcept nogil:
    for column in range(d):
        if bits_of(a[column]) != bits_of(b[column]):
            return False
    return True


def hash_rows(const floating[:, ::1] rows, uint64_t seed):
    """Random bits that depend only on the seed and each row's values."""
    result = numpy.empty(rows.shape[0], numpy.uint64)
    cdef uint64_t[::1] hashes = result
    with nogil:
        for row in range(rows.shape[0]):
            hashes[row] = hash_of(&rows[row, 0], rows.shape[1], seed)
    return result


def number_rows(const floating[:, ::1] rows):
    """A number for each row, the same for equal rows; and the first row of each number."""
    cdef Py_ssize_t n = rows.shape[0], d = rows.shape[1], count = 0
    cdef const floating* cells
    cdef uint64_t slot, mask = (2 << int(n).bit_length()) - 1
    codes, starts = numpy.empty(n, numpy.int64), numpy.empty(n, numpy.int64)
    cdef int64_t[::1] numbers = codes, firsts = starts
    cdef int[::1] table = numpy.zeros(mask + 1, numpy.intc)  # Each holds a number plus 1, or 0.
    with nogil:
        for row in range(n):
            cells = &rows[row, 0]
            slot = hash_of(cells, d, 0) & mask
            while table[slot] and not are_equal(cells, &rows[firsts[table[slot] - 1], 0], d):
                slot = (slot + 1) & mask
            if not table[slot]:
                firsts[count] = row
                count += 1
                table[slot] = count
            numbers[row] = table[slot] - 1
    return codes, starts[:count].copy()


def content_keys(const floating[:, ::1] rows, const int64_t[::1] columns, const double[::1] y):
    """Random bits for each of `columns`, and for each row of those with its y.

    All are sums, so they depend on the order of neither the rows nor the columns.
    """
    keys = numpy.zeros(columns.shape[0], numpy.uint64), numpy.empty(rows.shape[0], numpy.uint64)
    cdef uint64_t[::1] by_column = keys[0], by_row = keys[1]
    cdef uint64_t key
    with nogil:
        for row in range(rows.shape[0]):
            key = by_row[row] = hash_of(&y[row], 1, 0)
            for i in range(columns.shape[0]):
                by_column[i] += mix(bits_of(rows[row, columns[i]]) + key)
        for row in range(rows.shape[0]):
            key = 0
            for i in range(columns.shape[0]):
                key += mix(bits_of(rows[row, columns[i]]) + by_column[i])
            by_row[row] += key
    return keys
