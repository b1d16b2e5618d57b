"""Python's side of the kernels: picks the instruction set, owns the memory, releases the GIL.

Callers pass aligned C-ordered arrays of the right type and size; knn/indexes.py sees to that.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from knn._engine cimport *
from knn._recipe cimport Recipe
from knn._structs cimport *

import os
from importlib import import_module

import numpy

from knn import _parallel
from knn._parallel import run, thread_count


cdef extern from "_simd.h":
    bint knn_has_avx2()
    bint knn_has_avx512()


cdef enum:
    QUERY_BATCH = 96  # Brute force shares each pass over the rows among this many queries.
    PATIENCE = 200_000_000  # nanoseconds
    SMALL_BUILD = 4096  # rows
    BRIEF_TIME = 1000  # nanoseconds that are not worth releasing the GIL for

cdef double inline_time = _parallel.INLINE_TIME
cdef object empty = numpy.empty, ndarray = numpy.ndarray, int64 = numpy.dtype(numpy.int64)

SUPPORTED = ("baseline",) + ("avx2",) * bool(knn_has_avx2()) + ("avx512",) * bool(knn_has_avx512())
INSTRUCTION_SET = os.environ.get("KNN_SIMD") or SUPPORTED[len(SUPPORTED) - 1]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(
        f"KNN_SIMD is {INSTRUCTION_SET!r}, but this processor runs only: {', '.join(SUPPORTED)}.")

ENDINGS = {"root": WHOLE_ROOT, "none": AS_IS, "mean": MEAN, "cosine": COSINE, "arc": ARC}
GAPS = {None: NO_GAPS, "skip": SKIP_GAPS, "fill": FILL_GAPS}
KINDS = {"nominal": NOMINAL, "capped": CAPPED, "has_gaps": HAS_GAPS}

cdef dict builds = {}


class Refusal(Exception):
    """Raised with (whether the input was finite, the query's row or -1)."""


def build_of(str module, int bits=64):
    """A kernel module, as compiled for the instruction set in use."""
    if (module, bits) not in builds:
        builds[module, bits] = import_module(f"knn._builds.{module}_{INSTRUCTION_SET}_{bits}")
    return builds[module, bits]


cdef const Kernels* find_kernels(str kind, size_t itemsize) except NULL:
    build = build_of("_kdtree" if kind == "tree" else "_distances", 8 * itemsize)
    return <Kernels*>PyCapsule_GetPointer(
        build.matrix_kernels if kind == "view" else build.kernels, NULL)


cdef void* address(array) except? NULL:
    """The memory of an array, or NULL for None. The caller keeps the array alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* memory = view.buf
    PyBuffer_Release(&view)
    return memory


cdef Arrangement as_arrangement(arrays) except *:
    order, columns, values = arrays or (None, None, None)
    return Arrangement(<int32_t*>address(order), <int32_t*>address(columns), address(values))


cdef int check(Status status, Py_ssize_t query) except -1:
    if status == NO_MEMORY:
        raise MemoryError("There is not enough memory for the search's working space.")
    if status != OK:
        raise Refusal(status != NOT_FINITE, query)
    return 0


@cython.auto_pickle(False)
cdef class Core:
    """A built index. `kind` is "tree", "brute", or "view", which borrows X to fill matrices."""

    def __cinit__(self, str kind, X, measure, Py_ssize_t leaf_size, n_jobs, arrangement=None):
        cdef Recipe recipe
        recipe.n, recipe.d = X.shape
        if recipe.n > MOST_ROWS:
            raise ValueError(f"X has {recipe.n:,} rows, and an index holds {MOST_ROWS:,} at most.")
        recipe.itemsize = X.itemsize
        recipe.kernels = find_kernels(kind, recipe.itemsize)
        recipe.p, recipe.weights = measure.p, <double*>address(measure.weights)
        recipe.kinds = <uint8_t*>address(measure.kinds)
        recipe.gaps, recipe.ending = GAPS[measure.gaps], ENDINGS[measure.ending]
        recipe.leaf_size = leaf_size
        # A small build is not worth sharing, or asking the system about.
        threads = thread_count(n_jobs) if n_jobs is not None or recipe.n > SMALL_BUILD else 1
        recipe.build_threads = threads if recipe.n > SMALL_BUILD else 1
        self.dtype = X.dtype
        self.direct_dtype = X.dtype if measure.row_map is None else None
        self.borrowed = X if kind == "view" else None
        # Sorted queries share what they fetch once there are a few for each leaf.
        self.batch = recipe.n // 8 if kind == "tree" else 0
        self.handle = new_handle(&recipe)
        if not self.handle:
            raise MemoryError(f"There is not enough memory to index {X.nbytes:,} bytes of rows.")
        self.handle.index.given = as_arrangement(arrangement)
        self.build(X, n_jobs)

    def __dealloc__(self):
        free(self.handle)

    cdef build(self, X, n_jobs):
        scratch = empty(self.handle.index.scratch_size // 8 + 8)
        cdef const void* rows = address(X)
        cdef void* spare = address(scratch)
        cdef int number = 0

        def task(Py_ssize_t start, Py_ssize_t stop):
            cdef Status status
            with nogil:
                status = self.handle.kernels.build(
                    &self.handle.index, rows, spare, number, start, stop)
            check(status, -1)

        cdef Stage stage = self.handle.kernels.stage(&self.handle.index, number)
        while stage.count:
            if stage.count == 1:
                task(0, 1)
            else:
                run(task, stage.count, stage.cost, n_jobs)
            number += 1
            stage = self.handle.kernels.stage(&self.handle.index, number)

    @property
    def nbytes(self):
        return self.handle.size

    @property
    def leaf_size(self):
        return self.handle.index.leaf_size

    def box(self):
        """The rows' lows and highs."""
        box = empty((2, self.handle.index.d), self.dtype)
        memcpy(address(box[0]), self.handle.index.lows, box[0].nbytes)
        memcpy(address(box[1]), self.handle.index.highs, box[1].nbytes)
        return box

    def rows(self, arrangement=None):
        """A copy. With the arrays of an `Arrangement` to fill, in the tree's order."""
        cdef Arrangement wanted = as_arrangement(arrangement)
        X = empty((self.handle.index.n, self.handle.index.d), self.dtype)
        cdef void* target = address(X)
        with nogil:
            self.handle.kernels.copy_rows(&self.handle.index, target, wanted)
        return X

    def search(self, queries, Py_ssize_t first, Py_ssize_t count, Py_ssize_t k, n_jobs, *,
               radii=None, counts=None, offsets=None, distances=None, indices=None, own_rows=None,
               groups=None, keys=None, effort=None, box=None):
        """Answer `count` queries from `first` into the arrays that `Search` describes.

        `box` stands in for the rows' own bounding box.
        """
        cdef Search search = Search(
            address(queries), k, address(radii), radii is not None and radii.size > 1,
            <int64_t*>address(counts), <int64_t*>address(offsets), address(distances),
            <int64_t*>address(indices), <int64_t*>address(own_rows), first,
            <int64_t*>address(groups), address(keys),
            0 if effort is not None else PATIENCE, <int64_t*>address(effort))
        cdef Index index = self.handle.index
        if box is not None:
            index.lows = address(box)
            index.highs = <char*>index.lows + index.d * self.handle.itemsize

        def task(Py_ssize_t start, Py_ssize_t stop):
            cdef Py_ssize_t bad_query = -1
            cdef Status status
            with nogil:
                status = self.handle.kernels.search(
                    &index, &search, first + start, first + stop, &bad_query)
            if status == TOO_SLOW:
                return True
            check(status, bad_query)

        if count:
            run(task, count, self.handle.kernels.search_cost(&self.handle.index, k), n_jobs,
                max(self.batch, QUERY_BATCH) if queries is not None else QUERY_BATCH)

    def query_few(self, Q, k, n_jobs):
        """The answer to a small query that needs no conversion, at the least overhead; or None."""
        if type(Q) is not ndarray or type(k) is not int or Q.dtype is not self.direct_dtype:
            return None
        if n_jobs is not None and (type(n_jobs) is not int or n_jobs < -1 or n_jobs == 0):
            return None
        cdef const Index* index = &self.handle.index
        cdef Py_buffer view
        PyObject_GetBuffer(Q, &view, PyBUF_STRIDES)
        cdef int axes = view.ndim
        cdef Py_ssize_t count = view.shape[0] if axes == 2 else 1
        cdef bint plain = (
            (axes == 1 or axes == 2) and view.shape[axes - 1] == index.d
            and <size_t>view.buf % view.itemsize == 0 and PyBuffer_IsContiguous(&view, b"C"))
        cdef Search search
        memset(&search, 0, sizeof(Search))
        search.queries = view.buf
        PyBuffer_Release(&view)
        if not plain or not 0 < k <= index.n:
            return None
        search.k, search.patience = k, PATIENCE
        cdef double cost = count * self.handle.kernels.search_cost(index, search.k)
        if not 0 < cost < inline_time:
            return None
        shape = (count, k) if axes == 2 else k
        distances, indices = empty(shape, self.dtype), empty(shape, int64)
        search.distances, search.indices = address(distances), <int64_t*>address(indices)
        cdef Py_ssize_t bad_query
        cdef Status status
        if cost < BRIEF_TIME:
            status = self.handle.kernels.search(index, &search, 0, count, &bad_query)
        else:
            with nogil:
                status = self.handle.kernels.search(index, &search, 0, count, &bad_query)
        return (distances, indices) if status == OK else None

    def fill(self, queries, matrix, n_jobs):
        """Write a view's distances from `queries`, or between its rows, in `matrix`'s layout."""
        cdef const MatrixKernels* kernels = <MatrixKernels*>self.handle.kernels
        cdef const Index* index = &self.handle.index
        cdef double cost = kernels.pair_cost(index) + 0.05 * self.handle.itemsize
        cdef Layout layout = FULL
        if queries is None:
            # Mirroring a distance costs more than computing a short one.
            layout = CONDENSED if matrix.ndim == 1 else SYMMETRIC if cost > 1 else FULL
            queries = self.borrowed
        cdef Py_ssize_t m = len(queries)
        cdef bint by_rows = layout == FULL and m < min(index.n, <Py_ssize_t>QUERY_BATCH * 4)
        cdef const void* source = address(queries)
        cdef void* target = address(matrix)

        def task(Py_ssize_t start, Py_ssize_t stop):
            cdef Block block = Block(0, m, start, stop) if by_rows else Block(
                start, stop, 0, index.n)
            cdef Py_ssize_t bad_query = -1
            cdef Status status
            with nogil:
                status = kernels.fill(index, source, block, layout, target, &bad_query)
            check(status, bad_query)

        if by_rows:
            run(task, index.n, (m + 8) * cost, n_jobs, QUERY_BATCH * 4)
        else:
            # Each chunk packs all the rows again. A triangle's chunks are too unequal to be large.
            run(task, m, index.n * cost, n_jobs, QUERY_BATCH * (8 if layout == FULL else 2))

    def pair(self, queries, distances, n_jobs):
        """Write a view's distance from each query to the row of the same number."""
        cdef const MatrixKernels* kernels = <MatrixKernels*>self.handle.kernels
        cdef const Index* index = &self.handle.index
        cdef const void* source = address(queries)
        cdef void* target = address(distances)

        def task(Py_ssize_t start, Py_ssize_t stop):
            cdef Py_ssize_t bad_query = -1
            cdef Status status
            with nogil:
                status = kernels.pair(index, source, start, stop, target, &bad_query)
            check(status, bad_query)

        run(task, index.n, 4 + 12 * kernels.pair_cost(index), n_jobs)
