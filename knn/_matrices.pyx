"""Python's side of the matrix kernels. Arrays are as `_core` takes them.

A view first takes its bounding box from a glance at its rows, and the kernels check the rest as
they read them. Only if that leaves a doubt are all rows bounded, and the work done again.
"""

from libc.stdlib cimport free

from knn._core cimport *
from knn._engine cimport Handle, build_here, new_handle
from knn._recipe cimport Recipe
from knn._structs cimport *

import numpy

from knn._parallel import run


cdef enum:
    GLANCE = 32  # rows
    SHARE = 192  # rows or queries: the least that is worth a task

cdef object empty = numpy.empty
cdef dict TURNS = {
    None: DISTANCE, "inverse": INVERSE, "negative": NEGATIVE, "complement": COMPLEMENT}


def fill(queries, rows, measure, matrix, n_jobs, str name, turn=None):
    """Write the distances from `queries`, or between the rows, in `matrix`'s layout."""
    cdef Output output = Output(address(matrix), FULL, TURNS[turn])
    if queries is None:
        output.layout = CONDENSED if matrix.ndim == 1 else SYMMETRIC
        queries = rows
    with_view(lambda view: share_blocks(view, queries, output, n_jobs), queries, rows, measure,
              n_jobs, name)


def pair(queries, rows, measure, distances, n_jobs, str name):
    """Write the distance from each query to the row of the same number."""
    with_view(lambda view: share_pairs(view, queries, distances, n_jobs), queries, rows, measure,
              n_jobs, name)


def few_distances(Q, X, measure, n_jobs, turn, bint points):
    """A small matrix or, with `points`, one float, if the arrays need no conversion; or None."""
    cdef Rows queries = plain_rows(Q), rows = queries if X is None else plain_rows(X)
    if not (queries.values and rows.values and queries.is_point == points == rows.is_point
            and queries.columns == rows.columns and queries.itemsize == rows.itemsize
            and is_thread_count(n_jobs) and measure is not None
            and is_short((queries.count + 8.0) * (rows.count + 8.0) * (rows.columns + 16) / 32)):
        return None
    cdef Recipe recipe = recipe_for(VIEW, rows, measure)
    cdef double value
    matrix = None if points else empty((queries.count, rows.count), Q.dtype)
    cdef void* target = <void*>&value if points else address(matrix)
    cdef Output output = Output(target, FULL, TURNS[turn])
    if fill_here(&recipe, rows.values, queries.values, queries.count, output) != OK:
        return None
    return matrix if not points else value if rows.itemsize == 8 else (<float*>&value)[0]


cdef Status fill_here(Recipe* recipe, const void* rows, const void* queries, Py_ssize_t count,
                      Output output) noexcept nogil:
    """A whole matrix, on the calling thread."""
    cdef Handle* view
    cdef Py_ssize_t bad_query
    cdef Status status
    recipe.bounded = first_bounded(recipe, count)
    while True:
        view = new_handle(recipe)
        status = build_here(view, rows) if view else NO_MEMORY
        if status == OK:
            status = (<MatrixKernels*>view.kernels).fill(
                &view.index, queries, Block(0, count, 0, recipe.n), output, &bad_query)
        free(view)
        if status == OK or recipe.bounded == recipe.n:
            return status
        recipe.bounded = recipe.n


cdef Py_ssize_t first_bounded(const Recipe* recipe, Py_ssize_t queries) noexcept nogil:
    """Without queries no row would be checked, and a gap would fail the check."""
    return min(recipe.n, <Py_ssize_t>GLANCE) if queries and recipe.gaps == NO_GAPS else recipe.n


cdef with_view(work, queries, rows, measure, n_jobs, str name):
    cdef Recipe recipe = recipe_for(VIEW, plain_rows(rows), measure)
    cdef Core view
    for recipe.bounded in (first_bounded(&recipe, len(queries)), recipe.n):
        view = Core.__new__(Core)
        try:
            view.build(&recipe, rows, name, n_jobs, None)
            return work(view)
        except ValueError:
            if recipe.bounded == recipe.n:
                raise


cdef share_blocks(Core view, queries, Output output, n_jobs):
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
        cdef Status status
        with nogil:
            status = kernels.fill(index, source, block, output, &bad_query)
        check(status, blamed, "X", bad_query)

    if by_rows:
        run(task, index.n, (m + 8) * cost, n_jobs, SHARE * 2)
    else:
        # Each chunk packs all the rows again. A triangle's chunks are too unequal to be large.
        run(task, m, (index.n + 8) * cost, n_jobs, SHARE * (4 if output.layout == FULL else 1))


cdef share_pairs(Core view, queries, distances, n_jobs):
    cdef const MatrixKernels* kernels = <MatrixKernels*>view.handle.kernels
    cdef const Index* index = &view.handle.index
    cdef const void* source = address(queries)
    cdef void* target = address(distances)

    def task(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t bad_query = -1
        cdef Status status
        with nogil:
            status = kernels.pair(index, source, start, stop, target, &bad_query)
        check(status, queries, "X", bad_query)

    run(task, index.n, 12 * kernels.pair_cost(index), n_jobs)
