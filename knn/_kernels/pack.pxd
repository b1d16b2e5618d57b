"""From rows, as callers store them, to columns, as `measure` reads them."""

from .simd cimport (LANES, Vector, load, load_some, lowest_bit, real, splat, store, unrolled,
                    vectors_in, zip_high, zip_low)


cdef inline unrolled transpose(Vector* square) noexcept nogil:
    cdef Vector[LANES] zipped
    for _ in range(lowest_bit(LANES)):
        for i in range(LANES // 2):
            zipped[2 * i] = zip_low(square[i], square[i + LANES // 2])
            zipped[2 * i + 1] = zip_high(square[i], square[i + LANES // 2])
        for i in range(LANES):
            square[i] = zipped[i]


cdef inline void pack_vector(const real** rows, Py_ssize_t d, real* columns,
                             Py_ssize_t stride) noexcept nogil:
    """Write value j of each of LANES rows to the vector at columns + j * stride."""
    cdef Vector[LANES] square
    cdef Py_ssize_t whole = d - d % LANES
    for v in range(whole // LANES):
        for i in range(LANES):
            square[i] = load(rows[i] + v * LANES)
        transpose(square)
        for i in range(LANES):
            store(columns + (v * LANES + i) * stride, square[i])
    if whole < d:
        for i in range(LANES):
            square[i] = load_some(rows[i] + whole, d - whole, splat(0))
        transpose(square)
        for i in range(LANES):
            if whole + i < d:
                store(columns + (whole + i) * stride, square[i])


cdef inline void pack(const real* X, Py_ssize_t count, Py_ssize_t width, Py_ssize_t d,
                      real* columns, Py_ssize_t stride) noexcept nogil:
    """Pack `count` rows, and repeat the last to fill `width` places."""
    cdef const real* rows[LANES]
    for v in range(vectors_in(width)):
        for i in range(LANES):
            rows[i] = X + min(v * LANES + i, count - 1) * d
        pack_vector(rows, d, columns + v * LANES, stride)
