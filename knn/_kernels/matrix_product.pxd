"""A tile of a matrix product, summed in a fixed order."""

from .simd cimport LANES, Vector, fused_multiply_add, load, real, splat, unrolled


cdef inline unrolled multiply_tile(const real** rows, int n_rows, Py_ssize_t step,
                                   const real* right, Py_ssize_t stride, int n_vectors,
                                   Py_ssize_t depth, Vector* products) noexcept nogil:
    """products[i * n_vectors + v] sums rows[i][j * step] times vector v at right + j * stride."""
    cdef Vector[24] sums
    for i in range(n_rows):
        for v in range(n_vectors):
            sums[i * n_vectors + v] = splat(0)
    for j in range(depth):
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i * n_vectors + v] = fused_multiply_add(
                    splat(rows[i][j * step]), load(right + j * stride + v * LANES),
                    sums[i * n_vectors + v])
    for i in range(n_rows):
        for v in range(n_vectors):
            products[i * n_vectors + v] = sums[i * n_vectors + v]
