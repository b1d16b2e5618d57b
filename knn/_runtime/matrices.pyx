"""Python's side of the matrix kernels. Arrays are as `native_index` takes them.

A view first takes its bounding box from a few of its rows, and the kernels check the rest as
they read them. Only if that leaves a doubt are all rows bounded, and the work done again.
"""

from knn._kernels.handle cimport fill_serially, first_bounded
from knn._kernels.metric_setup cimport IndexSpec
from knn._kernels.structs cimport (COMPLEMENT, CONDENSED, DISTANCE, FULL, INVERSE, NEGATIVE, OK,
                                   SYMMETRIC, Block, Index, MatrixKernels, Output)
from knn._runtime.native_index cimport (VIEW, NativeIndex, Rows, address, check, is_short,
                                        is_thread_count, plain_rows, spec_for)

import numpy

from knn._runtime.threads import run


cdef enum:
    SHARE = 192  # rows or queries: the least that is worth a task

ctypedef object (*Work)(NativeIndex view, queries, Output output, n_jobs)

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
    if not (queries.values and rows.values and queries.is_point == points == rows.is_point
            and queries.columns == rows.columns and queries.itemsize == rows.itemsize
            and is_thread_count(n_jobs) and metric is not None
            and is_short((queries.count + 8.0) * (rows.count + 8.0) * (rows.columns + 16) / 32)):
        return None
    cdef IndexSpec spec = spec_for(VIEW, rows, metric)
    cdef double value
    matrix = None if points else empty((queries.count, rows.count), Q.dtype)
    cdef void* target = <void*>&value if points else address(matrix)
    cdef Output output = Output(target, FULL, TRANSFORMS[transform])
    if fill_serially(&spec, rows.values, queries.values, queries.count, output) != OK:
        return None
    return matrix if not points else value if rows.itemsize == 8 else (<float*>&value)[0]


cdef with_view(Work work, queries, rows, metric, n_jobs, str name, Output output):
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


cdef share_blocks(NativeIndex view, queries, Output output, n_jobs):
    cdef const MatrixKernels* kernels = <MatrixKernels*>view.handle.kernels
    cdef const Index* index = &view.handle.index
    blamed = queries if output.layout == FULL else None  # Among own rows, no one row is at fault.
    cdef double cost = kernels.pair_cost(index) / 2 + 0.015 * view.handle.itemsize
    if output.layout == SYMMETRIC and cost <= 0.45:
        output.layout = FULL  # Mirroring a distance costs more than computing a short one.
    cdef Py_ssize_t m = len(queries)
    cdef bint by_rows = output.layout == FULL and m < min(index.n, <Py_ssize_t>SHARE * 2)
    cdef const void* source = address(queries)

    def task(Py_ssize_t start, Py_ssize_t stop):
        cdef Block block = Block(0, m, start, stop) if by_rows else Block(start, stop, 0, index.n)
        cdef Py_ssize_t bad_query = -1
        with nogil:
            status = kernels.fill(index, source, block, output, &bad_query)
        check(status, blamed, "X", bad_query)

    if by_rows:
        run(task, index.n, (m + 8) * cost, n_jobs, SHARE * 2)
    else:
        # Each chunk packs all the rows again. A triangle's chunks are too unequal to be large.
        run(task, m, (index.n + 8) * cost, n_jobs, SHARE * (4 if output.layout == FULL else 1))


cdef share_pairs(NativeIndex view, queries, Output output, n_jobs):
    cdef const MatrixKernels* kernels = <MatrixKernels*>view.handle.kernels
    cdef const Index* index = &view.handle.index
    cdef const void* source = address(queries)

    def task(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t bad_query = -1
        with nogil:
            status = kernels.pair(index, source, start, stop, output.matrix, &bad_query)
        check(status, queries, "X", bad_query)

    run(task, index.n, 12 * kernels.pair_cost(index), n_jobs)
