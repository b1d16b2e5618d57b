"""Python's side of the matrix kernels. Arrays are as `native_index` takes them.

A view first takes its bounding box from a few of its rows, and the kernels check the rest as
they read them. Only if that leaves a doubt are all rows bounded, and the work done again.
"""

from knn._kernels.handle cimport fill_serially, first_bounded
from knn._kernels.metric_setup cimport IndexSpec
from knn._kernels.structs cimport (COMPLEMENT, CONDENSED, DISTANCE, FULL, INVERSE, NEGATIVE, OK,
                                   SYMMETRIC, Block, Index, MatrixKernels, Output, Status)
from knn._runtime.job cimport Range, Work
from knn._runtime.native_index cimport (VIEW, NativeIndex, Rows, address, check, is_thread_count,
                                        plain_rows, spec_for)
from knn._runtime.pool cimport is_short, share

import numpy


cdef enum:
    FEW_TIME = 1_000_000  # nanoseconds, beside which the general way's checks cost nothing
    SHARE = 192  # rows or queries: the least that is worth a task

cdef struct Filling:
    const MatrixKernels* kernels
    const Index* index
    const void* queries
    Py_ssize_t count  # of queries
    Output output

ctypedef object (*Sharing)(NativeIndex view, queries, Output output, n_jobs)

cdef object empty = numpy.empty
cdef dict TRANSFORMS = {None: DISTANCE, "inverse": INVERSE, "negative": NEGATIVE,
                        "complement": COMPLEMENT}


def fill(queries, rows, metric, matrix, n_jobs, str name, transform=None):
    """Write the distances from `queries`, or between the rows, in `matrix`'s layout."""
    cdef Output output = Output(address(matrix), FULL, TRANSFORMS[transform])
    if queries is None:
        output.layout = CONDENSED if matrix.ndim == 1 else SYMMETRIC
        queries = rows
    with_view(share_blocks, queries, rows, metric, n_jobs, name, output)


def pair(queries, rows, metric, distances, n_jobs, str name):
    """Write the distance from each query to the row of the same number."""
    output = Output(address(distances), FULL, DISTANCE)
    with_view(share_pairs, queries, rows, metric, n_jobs, name, output)


def few_distances(Q, X, metric, n_jobs, transform, bint points):
    """A small matrix or, with `points`, one float, if the arrays need no conversion; or None."""
    cdef Rows queries = plain_rows(Q), rows = queries if X is None else plain_rows(X)
    cdef double cost = (queries.count + 8.0) * (rows.count + 8.0) * (rows.columns + 16) / 32
    if not (queries.values and rows.values and queries.is_point == points == rows.is_point
            and queries.columns == rows.columns and queries.itemsize == rows.itemsize
            and is_thread_count(n_jobs) and metric is not None and cost < FEW_TIME):
        return None
    cdef IndexSpec spec = spec_for(VIEW, rows, metric)
    cdef double value
    matrix = None if points else empty((queries.count, rows.count), Q.dtype)
    cdef void* target = <void*>&value if points else address(matrix)
    cdef Output output = Output(target, FULL, TRANSFORMS[transform])
    if not (points or is_short(cost)):
        try:
            with_view(share_blocks, Q, Q if X is None else X, metric, n_jobs, "X", output)
        except ValueError:
            return None
    elif fill_serially(&spec, rows.values, queries.values, queries.count, output) != OK:
        return None
    return matrix if not points else value if rows.itemsize == 8 else (<float*>&value)[0]


cdef with_view(Sharing work, queries, rows, metric, n_jobs, str name, Output output):
    cdef IndexSpec spec = spec_for(VIEW, plain_rows(rows), metric)
    cdef NativeIndex view
    for spec.bounded in (first_bounded(&spec, len(queries)), spec.n):
        view = NativeIndex.__new__(NativeIndex)
        try:
            view.build(&spec, rows, name, n_jobs, None)
            return work(view, queries, output, n_jobs)
        except ValueError:
            if spec.bounded == spec.n:
                raise


cdef Filling filling_of(NativeIndex view, queries, Output output) except *:
    return Filling(<MatrixKernels*>view.handle.kernels, &view.handle.index, address(queries),
                   len(queries), output)


cdef share_blocks(NativeIndex view, queries, Output output, n_jobs):
    cdef Filling job = filling_of(view, queries, output)
    cdef Py_ssize_t m = job.count, n = job.index.n
    cdef double cost = job.kernels.pair_cost(job.index) / 2 + 0.015 * view.handle.itemsize
    if output.layout == SYMMETRIC and cost <= 0.45:
        job.output.layout = FULL  # Mirroring a distance costs more than computing a short one.
    cdef bint is_full = job.output.layout == FULL
    if is_full and m < min(n, <Py_ssize_t>SHARE * 2):
        work = Work(fill_for_rows, &job, n, (m + 8) * cost, SHARE * 2)
    else:
        # Each range packs all the rows again. A triangle's ranges are too unequal to be large.
        work = Work(fill_for_queries, &job, m, (n + 8) * cost, SHARE * (4 if is_full else 1))
    outcome = share(work, n_jobs)
    # Among own rows, no one row is at fault.
    check(outcome.status, queries if output.layout == FULL else None, "X", outcome.bad_item)


cdef share_pairs(NativeIndex view, queries, Output output, n_jobs):
    cdef Filling job = filling_of(view, queries, output)
    cdef double cost = 12 * job.kernels.pair_cost(job.index)
    outcome = share(Work(fill_pairs, &job, job.index.n, cost, 1), n_jobs)
    check(outcome.status, queries, "X", outcome.bad_item)


cdef Status fill_for_rows(void* context, Range* items) noexcept nogil:
    cdef const Filling* job = <Filling*>context
    return job.kernels.fill(job.index, job.queries, Block(0, job.count, items.start, items.stop),
                            job.output, &items.bad_item)


cdef Status fill_for_queries(void* context, Range* items) noexcept nogil:
    cdef const Filling* job = <Filling*>context
    return job.kernels.fill(job.index, job.queries, Block(items.start, items.stop, 0, job.index.n),
                            job.output, &items.bad_item)


cdef Status fill_pairs(void* context, Range* items) noexcept nogil:
    cdef const Filling* job = <Filling*>context
    return job.kernels.pair(job.index, job.queries, items.start, items.stop, job.output.matrix,
                            &items.bad_item)
