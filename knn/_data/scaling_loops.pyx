"""The loops that measure and scale columns. Built for float64, whatever the rows hold.

The compiler vectorises across columns, and each column is summed in row order, so the bits do not
depend on the instruction set.
"""

from cython cimport floating
from libc.math cimport fabs, sqrt

from knn._kernels.power cimport unit_for


ctypedef fused output_t:
    float
    double


def measure(const floating[:, ::1] rows, Py_ssize_t block_rows, double[:, :, ::1] moments,
            Py_ssize_t start, Py_ssize_t stop):
    """Fill moments[block], for blocks `start:stop`: the fields of `Moments`, and a spare row."""
    with nogil:
        for block in range(start, stop):
            first = block * block_rows
            measure_block(&rows[first, 0], min(block_rows, rows.shape[0] - first), rows.shape[1],
                          &moments[block, 0, 0])


cdef void measure_block(const floating* rows, Py_ssize_t n, Py_ssize_t d,
                        double* low) noexcept nogil:
    cdef double* high = low + d
    cdef double* unit = low + 2 * d
    cdef double* mean = low + 3 * d
    cdef double* residual = low + 4 * d
    cdef double* deviation = low + 5 * d
    cdef double* lost = low + 6 * d
    cdef double value, total
    for j in range(d):
        low[j] = high[j] = rows[j]
        mean[j] = residual[j] = deviation[j] = lost[j] = 0
    for i in range(n):
        for j in range(d):
            value = rows[i * d + j]
            low[j], high[j] = min(low[j], value), max(high[j], value)
    for j in range(d):
        unit[j] = unit_for(max(fabs(low[j]), fabs(high[j])))
    for i in range(n):
        for j in range(d):
            mean[j] += rows[i * d + j] * unit[j]
    for j in range(d):
        mean[j] /= n
    for i in range(n):
        for j in range(d):
            value = rows[i * d + j] * unit[j] - mean[j]
            residual[j] += value
            # Kahan's sum, so that the order of the rows seldom changes a bit.
            value = value * value - lost[j]
            total = deviation[j] + value
            lost[j], deviation[j] = (total - deviation[j]) - value, total
    for j in range(d):
        residual[j] /= n
        deviation[j] = sqrt(max(deviation[j] / n - residual[j] * residual[j], 0.0))


def scale(const floating[:, ::1] rows, const double[::1] unit, const double[::1] origin,
          const double[::1] residual, const double[::1] spread, bint backward,
          output_t[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
    """Fill rows `start:stop` of `out`, and return whether they are finite."""
    cdef Py_ssize_t d = rows.shape[1]
    cdef long faults = 0
    with nogil:
        for i in range(start, stop):
            row, scaled = &rows[i, 0], &out[i, 0]
            if backward:
                for j in range(d):
                    scaled[j] = <output_t>((row[j] * spread[j] + residual[j] + origin[j]) / unit[j])
            else:
                for j in range(d):
                    scaled[j] = <output_t>((row[j] * unit[j] - origin[j] - residual[j]) / spread[j])
            for j in range(d):
                faults += scaled[j] - scaled[j] != 0
    return faults == 0
