"""The loops that measure and scale columns. Built for float64, whatever the rows hold.

The compiler vectorises across columns, and each column is summed in row order, so the bits do not
depend on the instruction set.
"""

from cython cimport floating
from libc.math cimport fabs, sqrt

from knn._kernels.platform cimport exchange
from knn._kernels.power cimport unit_for
from knn._kernels.structs cimport OK, Status
from knn._runtime.job cimport Range, Work
from knn._runtime.pool cimport share


ctypedef fused output_t:
    float
    double


cdef struct Measuring:
    const void* rows
    bint is_double
    Py_ssize_t n, d, block_rows
    double* moments


cdef struct Scaling:
    const void* rows
    void* out
    bint is_double, to_double, backward
    Py_ssize_t d
    const double* unit
    const double* origin
    const double* residual
    const double* spread
    Py_ssize_t has_faults  # atomic


cdef double cost_of(Py_ssize_t rows, Py_ssize_t d) noexcept:
    """Nanoseconds, roughly."""
    return rows * (d + 8) * 0.5


def measure(const floating[:, ::1] rows, Py_ssize_t block_rows, double[:, :, ::1] moments, n_jobs):
    """Fill moments[block] for each block of rows: the fields of `Moments`, and a spare row."""
    cdef Measuring job = Measuring(&rows[0, 0], floating is double, rows.shape[0], rows.shape[1],
                                   block_rows, &moments[0, 0, 0])
    share(Work(measure_blocks, &job, moments.shape[0], cost_of(min(block_rows, job.n), job.d), 1),
          n_jobs)


cdef Status measure_blocks(void* context, Range* blocks) noexcept nogil:
    cdef const Measuring* job = <Measuring*>context
    for block in range(blocks.start, blocks.stop):
        first, moments = block * job.block_rows, job.moments + block * 7 * job.d
        count = min(job.block_rows, job.n - first)
        if job.is_double:
            measure_block(<const double*>job.rows + first * job.d, count, job.d, moments)
        else:
            measure_block(<const float*>job.rows + first * job.d, count, job.d, moments)
    return OK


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
          output_t[:, ::1] out, n_jobs):
    """Fill `out`, and return whether it is finite."""
    cdef Scaling job = Scaling(&rows[0, 0], &out[0, 0], floating is double, output_t is double,
                               backward, rows.shape[1], &unit[0], &origin[0], &residual[0],
                               &spread[0], False)
    share(Work(scale_range, &job, rows.shape[0], cost_of(1, job.d), 1), n_jobs)
    return not job.has_faults


cdef Status scale_range(void* context, Range* items) noexcept nogil:
    cdef Scaling* job = <Scaling*>context
    if job.is_double and job.to_double:
        scale_rows(<const double*>job.rows, <double*>job.out, job, items)
    elif job.is_double:
        scale_rows(<const double*>job.rows, <float*>job.out, job, items)
    elif job.to_double:
        scale_rows(<const float*>job.rows, <double*>job.out, job, items)
    else:
        scale_rows(<const float*>job.rows, <float*>job.out, job, items)
    return OK  # A fault may be a missing cell, so the other rows are still wanted.


cdef void scale_rows(const floating* rows, output_t* out, Scaling* job,
                     const Range* items) noexcept nogil:
    unit, origin, residual, spread, d = job.unit, job.origin, job.residual, job.spread, job.d
    cdef long faults = 0
    for i in range(items.start, items.stop):
        row, scaled = rows + i * d, out + i * d
        if job.backward:
            for j in range(d):
                scaled[j] = <output_t>((row[j] * spread[j] + residual[j] + origin[j]) / unit[j])
        else:
            for j in range(d):
                scaled[j] = <output_t>((row[j] * unit[j] - origin[j] - residual[j]) / spread[j])
        for j in range(d):
            faults += scaled[j] - scaled[j] != 0
    if faults:
        exchange(&job.has_faults, True)
