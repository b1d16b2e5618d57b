"""The linear algebra behind a sieve's axes.

BLAS would do, but it ignores `n_jobs`, its threads spin against the pool's, and on a busy machine
its small factorisations take a hundred times as long.
"""

from libc.math cimport sqrt
from libc.stdlib cimport free

from knn._kernels.matrix_product cimport multiply_tile
from knn._kernels.memory cimport allocate
from knn._kernels.simd cimport (LANES, SMALLEST, TILE_QUERIES, TILE_VECTORS, Vector, ceil_div,
                                fused_multiply_add, lane_sum, load_nth, real, splat, store,
                                store_up_to, vectors_in)
from knn._kernels.tile cimport TILE_ROWS
from knn._runtime.native_index cimport address


def multiply(left, right, product, Py_ssize_t start, Py_ssize_t stop):
    """These rows of left @ right. All three are C-ordered, in this build's precision."""
    cdef const real* a = <real*>address(left)
    cdef const real* b = <real*>address(right)
    cdef real* target = <real*>address(product)
    cdef Py_ssize_t depth = right.shape[0], width = right.shape[1]
    cdef const real* rows[TILE_QUERIES]
    cdef Vector[TILE_QUERIES][TILE_VECTORS] sums
    cdef real* strip = <real*>allocate(depth * TILE_ROWS * sizeof(real))
    if not strip:
        raise MemoryError("There is not enough memory for a sieve.")
    with nogil:
        for s in range(ceil_div(width, TILE_ROWS)):
            column = s * TILE_ROWS
            for j in range(depth):
                for v in range(TILE_VECTORS):
                    store(strip + j * TILE_ROWS + v * LANES,
                          load_nth(b + j * width + column, v, width - column, 0))
            for t in range(ceil_div(stop - start, TILE_QUERIES)):
                first = start + t * TILE_QUERIES
                for i in range(TILE_QUERIES):
                    rows[i] = a + min(first + i, stop - 1) * depth
                multiply_tile(rows, TILE_QUERIES, 1, strip, TILE_ROWS, TILE_VECTORS, depth, sums[0])
                for i in range(min(stop - first, <Py_ssize_t>TILE_QUERIES)):
                    for v in range(TILE_VECTORS):
                        store_up_to(target + (first + i) * width + column + v * LANES,
                                    width - column - v * LANES, sums[i][v])
    free(strip)


def orthonormalize(matrix):
    """Gram-Schmidt on the rows, in place. A row that the earlier ones span becomes zero."""
    cdef real* rows = <real*>address(matrix)
    cdef Py_ssize_t count = matrix.shape[0], d = matrix.shape[1]
    cdef real square
    with nogil:
        for i in range(count):
            row = rows + i * d
            for again in range(2):  # The second pass removes the first one's rounding.
                for j in range(i):
                    scale_and_add(row, 1, rows + j * d, -dot(row, rows + j * d, d), d)
                square = dot(row, row, d)
                scale_and_add(row, 1 / sqrt(square) if square > (0.5 if again else SMALLEST) else 0,
                              row, 0, d)
    return matrix


cdef inline real dot(const real* a, const real* b, Py_ssize_t d) noexcept nogil:
    cdef Vector sums = splat(0)
    for v in range(vectors_in(d)):
        sums = fused_multiply_add(load_nth(a, v, d, 0), load_nth(b, v, d, 0), sums)
    return lane_sum(sums)


cdef inline void scale_and_add(real* row, real scale, const real* other, real weight,
                               Py_ssize_t d) noexcept nogil:
    for v in range(vectors_in(d)):
        store_up_to(row + v * LANES, d - v * LANES,
                    fused_multiply_add(load_nth(other, v, d, 0), splat(weight),
                                       load_nth(row, v, d, 0) * splat(scale)))
