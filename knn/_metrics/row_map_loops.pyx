"""Maps of rows after which Euclidean search gives another metric. Built for float64 only.

Each row is mapped by itself in a fixed order, so its bits do not depend on its batch, as they
would with BLAS. Every map fills rows `start:stop` of `out`, and returns whether they are finite.
"""

from cython cimport floating
from libc.math cimport M_PI_2, cos, fabs, sin, sqrt
from libc.stdlib cimport free

from knn._kernels.matrix_product cimport multiply_tile
from knn._kernels.memory cimport allocate
from knn._kernels.power cimport unit_for
from knn._kernels.simd cimport (INFINITE, LANES, TILE_QUERIES, TILE_VECTORS, Vector, bits, ceil_div,
                                first_lanes, load, load_nth, real, round_up, splat, store_up_to,
                                unequal, vectors_in)


cdef enum:
    BLOCK_ROWS = 8 * TILE_QUERIES
    PANEL_COLUMNS = 32  # `project` takes its matrix in panels this wide, on any instruction set.

PANEL_WIDTH = PANEL_COLUMNS


def project(const floating[:, ::1] rows, const double[::1] origin, const double[:, :, ::1] panels,
            floating[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
    """(row - origin) @ matrix, where panels[i] is its i-th PANEL_WIDTH columns."""
    cdef Py_ssize_t d = rows.shape[1], width = out.shape[1]
    cdef double* centred = <double*>allocate(BLOCK_ROWS * d * sizeof(double))
    cdef Vector products[TILE_QUERIES][TILE_VECTORS]
    cdef bint finite = True
    if not centred:
        raise MemoryError("There is no memory left to map rows in.")
    with nogil:
        for block in range(ceil_div(stop - start, BLOCK_ROWS)):
            first = start + block * BLOCK_ROWS
            count = min(stop - first, <Py_ssize_t>BLOCK_ROWS)
            for i in range(round_up(count, TILE_QUERIES)):
                centre(&rows[first + min(i, count - 1), 0], &origin[0], d, centred + i * d)
            for strip in range(ceil_div(width, TILE_VECTORS * LANES)):
                column = strip * TILE_VECTORS * LANES
                for tile in range(ceil_div(count, TILE_QUERIES)):
                    i = tile * TILE_QUERIES
                    multiply(centred + i * d, d,
                             &panels[column // PANEL_COLUMNS, 0, column % PANEL_COLUMNS], products)
                    for j in range(min(count - i, <Py_ssize_t>TILE_QUERIES)):
                        finite &= store_rounded(
                            <double*>products[j], &out[first + i + j, column],
                            min(width - column, <Py_ssize_t>(TILE_VECTORS * LANES)))
    free(centred)
    return finite


cdef inline void centre(const floating* row, const double* origin, Py_ssize_t d,
                        double* centred) noexcept nogil:
    if floating is float:
        for j in range(d):
            centred[j] = row[j] - origin[j]
    else:  # Explicit vectors, here and in `store_rounded`, save up to a fifth of a projection.
        for v in range(vectors_in(d)):
            store_up_to(centred + v * LANES, d - v * LANES,
                        load_nth(row, v, d, 0) - load_nth(origin, v, d, 0))


cdef void multiply(const double* rows, Py_ssize_t d, const double* panel,
                   Vector products[TILE_QUERIES][TILE_VECTORS]) noexcept nogil:
    cdef const real* each[TILE_QUERIES]
    for i in range(TILE_QUERIES):
        each[i] = rows + i * d
    multiply_tile(each, TILE_QUERIES, 1, panel, PANEL_COLUMNS, TILE_VECTORS, d, &products[0][0])


cdef inline bint store_rounded(const double* values, floating* out,
                               Py_ssize_t count) noexcept nogil:
    cdef int faults = 0
    if floating is float:
        for j in range(count):
            out[j] = <float>values[j]
            faults += out[j] - out[j] != 0
    else:
        for v in range(vectors_in(count)):
            j = v * LANES
            some = load(values + j)
            store_up_to(out + j, count - j, some)
            faults |= bits(unequal(some - some, splat(0))) & first_lanes(count - j)
    return not faults


def normalize(const floating[:, ::1] rows, const double[::1] origin, floating[:, ::1] out,
              Py_ssize_t start, Py_ssize_t stop):
    """row / |row| - origin. A zero row is not finite."""
    cdef Py_ssize_t d = rows.shape[1]
    cdef const double* middle = &origin[0]
    cdef double unit, scale, squares
    cdef bint finite = True
    with nogil:
        for i in range(start, stop):
            row, mapped, unit = &rows[i, 0], &out[i, 0], 1
            squares = sum_of_squares(row, d, unit)
            if not 1e-200 < squares < 1e200:
                unit = unit_of(row, d)
                squares = sum_of_squares(row, d, unit)
            finite &= 0 < squares < INFINITE
            scale = 1 / sqrt(squares)
            for j in range(d):
                mapped[j] = <floating>(row[j] * unit * scale - middle[j])
    return finite


cdef inline double sum_of_squares(const floating* row, Py_ssize_t d, double unit) noexcept nogil:
    # Sixteen sums on any instruction set, so that the bits are the same on all.
    cdef double[16] sums
    cdef double total = 0
    cdef Py_ssize_t whole = d - d % 16
    for k in range(16):
        sums[k] = 0
    for j in range(0, whole, 16):
        for k in range(16):
            sums[k] += (row[j + k] * unit) * (row[j + k] * unit)
    for j in range(whole, d):
        total += (row[j] * unit) * (row[j] * unit)
    for k in range(8 if whole else 0):
        total += sums[k] + sums[k + 8]
    return total


cdef double unit_of(const floating* row, Py_ssize_t d) noexcept nogil:
    cdef double largest = 0
    for j in range(d):
        largest = max(largest, fabs(row[j]))
    return unit_for(largest)


def place_on_sphere(const floating[:, ::1] rows, const double[::1] origin, floating[:, ::1] out,
                    Py_ssize_t start, Py_ssize_t stop):
    """The unit vector at (latitude, longitude), less origin. Past a pole counts as not finite."""
    cdef double latitude, longitude
    cdef bint finite = True
    with nogil:
        for i in range(start, stop):
            latitude, longitude = rows[i, 0], rows[i, 1]
            finite &= fabs(latitude) <= <floating>M_PI_2 and fabs(longitude) < INFINITE
            out[i, 0] = <floating>(cos(latitude) * cos(longitude) - origin[0])
            out[i, 1] = <floating>(cos(latitude) * sin(longitude) - origin[1])
            out[i, 2] = <floating>(sin(latitude) - origin[2])
    return finite
