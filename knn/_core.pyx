"""Python's side of the kernels: owns an index's memory, and runs its work without the GIL.

Callers pass aligned C-ordered arrays of the right type and size. Only `query_few`, `count_few`
and `list_few` take anything: they answer at the least overhead, or else return None.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from knn._engine cimport *
from knn._recipe cimport Recipe
from knn._structs cimport *

import numpy

from knn import _parallel
from knn._dispatch import build_of
from knn._parallel import run, thread_count
from knn._refusals import refuse


cdef enum:
    QUERY_BATCH = 192  # Brute force shares each pass over the rows among this many queries.
    PATIENCE = 200_000_000  # nanoseconds
    SMALL_BUILD = 4096  # rows
    FEW_RESULTS = 1 << 16
    BRIEF_TIME = 1000  # nanoseconds that are not worth releasing the GIL for

cdef double inline_time = _parallel.INLINE_TIME
cdef object empty = numpy.empty, ndarray = numpy.ndarray, int64 = numpy.dtype(numpy.int64)
cdef object float32 = numpy.dtype(numpy.float32), float64 = numpy.dtype(numpy.float64)

KINDS = {"nominal": NOMINAL, "capped": CAPPED, "has_gaps": HAS_GAPS}

cdef dict ENDINGS = {
    "root": WHOLE_ROOT, "none": AS_IS, "mean": MEAN, "cosine": COSINE, "arc": ARC}
cdef dict GAPS = {None: NO_GAPS, "skip": SKIP_GAPS, "fill": FILL_GAPS}
cdef const Kernels* tables[3][2]  # by kind, and by whether the precision is double


cdef const Kernels* find_kernels(Kind kind, size_t itemsize) except NULL:
    cdef const Kernels** table = &tables[<int>kind][itemsize == 8]
    if not table[0]:
        build = build_of("_kdtree" if kind == TREE else "_distances", 8 * itemsize)
        table[0] = <Kernels*>PyCapsule_GetPointer(
            build.matrix_kernels if kind == VIEW else build.kernels, NULL)
    return table[0]


cdef const Kernels* found_kernels(Kind kind, size_t itemsize) noexcept nogil:
    """What `find_kernels` returned before."""
    return tables[<int>kind][itemsize == 8]


cdef void* address(array) except? NULL:
    """The memory of an array, or NULL for None. The caller keeps the array alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* memory = view.buf
    PyBuffer_Release(&view)
    return memory


cdef Rows plain_rows(array) except *:
    """A point or a matrix, if the kernels can take it as it is and it is not empty."""
    cdef Rows rows = Rows(NULL, 0, 0, 0, False)
    cdef Py_buffer view
    if type(array) is not ndarray:
        return rows
    dtype = array.dtype
    if not (dtype is float64 or dtype is float32 or dtype == float64 or dtype == float32):
        return rows
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    if (1 <= view.ndim <= 2 and view.len and <size_t>view.buf % view.itemsize == 0
            and PyBuffer_IsContiguous(&view, b"C")):
        rows = Rows(view.buf, view.shape[0] if view.ndim == 2 else 1, view.shape[view.ndim - 1],
                    view.itemsize, view.ndim == 1)
    PyBuffer_Release(&view)
    return rows


def plain_width(X):
    """The columns of a matrix that the kernels can take as it is, or else 0."""
    cdef Rows rows = plain_rows(X)
    return 0 if rows.is_point else rows.columns


cdef bint is_thread_count(n_jobs) noexcept:
    return n_jobs is None or type(n_jobs) is int and (n_jobs > 0 or n_jobs == -1)


cdef bint is_radius(r) except -1:
    return r is None or (isinstance(r, float) or type(r) is int) and 0 <= r < 2.0 ** 53


cdef bint is_short(double nanoseconds) noexcept:
    return nanoseconds < inline_time


cdef Recipe recipe_for(Kind kind, Rows rows, measure) except *:
    if not rows.values:
        raise TypeError("The kernels take only aligned, C-ordered arrays of floats.")
    if rows.count > MOST_ROWS:
        raise ValueError(f"X has {rows.count:,} rows, and an index holds {MOST_ROWS:,} at most.")
    _, p, ending, weights, kinds, _, gaps = <tuple>measure
    return Recipe(find_kernels(kind, rows.itemsize), rows.itemsize, rows.count, rows.columns,
                  rows.count, p, <double*>address(weights), <uint8_t*>address(kinds), GAPS[gaps],
                  ENDINGS[ending], 0, 1)


cdef Arrangement as_arrangement(arrays) except *:
    order, columns, values = arrays or (None, None, None)
    return Arrangement(<int32_t*>address(order), <int32_t*>address(columns), address(values))


cdef int check(Status status, rows, str name, Py_ssize_t row) except -1:
    if status == NO_MEMORY:
        raise MemoryError("There is not enough memory for the search's working space.")
    if status != OK:
        refuse(rows, name, status != NOT_FINITE, row)
    return 0


@cython.auto_pickle(False)
cdef class Core:
    """A built index. Only `of` makes one that can be searched."""

    @staticmethod
    def of(bint is_tree, X, measure, Py_ssize_t leaf_size, n_jobs, arrangement):
        cdef Core core = Core.__new__(Core)
        cdef Recipe recipe = recipe_for(TREE if is_tree else BRUTE, plain_rows(X), measure)
        recipe.leaf_size = leaf_size
        if recipe.n > SMALL_BUILD:
            recipe.build_threads = thread_count(n_jobs)
        core.dtype, core.maps_rows = X.dtype, measure.row_map is not None
        # Sorted queries share what they fetch once there are a few for each leaf.
        core.batch = recipe.n // 8 if is_tree else 0
        core.build(&recipe, X, "X", n_jobs, arrangement)
        return core

    def __dealloc__(self):
        free(self.handle)

    cdef build(self, Recipe* recipe, X, str name, n_jobs, arrangement):
        self.handle = new_handle(recipe)
        if not self.handle:
            raise MemoryError(f"There is not enough memory to index {X.nbytes:,} bytes of rows.")
        if arrangement is not None:
            self.handle.index.given = as_arrangement(arrangement)
        if is_thread_count(n_jobs) and is_short(build_cost(self.handle)):
            check(build_here(self.handle, address(X)), X, name, -1)
        else:
            self.share_stages(X, name, n_jobs)

    cdef share_stages(self, X, str name, n_jobs):
        scratch = empty(self.handle.index.scratch_size // 8 + 8)
        cdef const void* rows = address(X)
        cdef void* spare = address(scratch)
        cdef int number = 0

        def task(Py_ssize_t start, Py_ssize_t stop):
            cdef Status status
            with nogil:
                status = self.handle.kernels.build(
                    &self.handle.index, rows, spare, number, start, stop)
            check(status, X, name, -1)

        cdef Stage stage = self.handle.kernels.stage(&self.handle.index, number)
        while stage.count:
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

    def order(self):
        """A tree's row numbers, in its own order."""
        order = empty(self.handle.index.n, numpy.int32)
        cdef Arrangement wanted = as_arrangement((order, None, None))
        with nogil:
            self.handle.kernels.copy_rows(&self.handle.index, NULL, wanted)
        return order

    def rows_at(self, positions):
        """A copy of the rows at these int64 positions in the index's own order."""
        cdef const int64_t* wanted = <int64_t*>address(positions)
        cdef Py_ssize_t i, count = len(positions), size = self.handle.index.d * self.handle.itemsize
        X = empty((count, self.handle.index.d), self.dtype)
        cdef char* target = <char*>address(X)
        with nogil:
            for i in range(count):
                self.handle.kernels.copy_row(&self.handle.index, wanted[i], target + i * size)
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
            check(status, queries, "Q", bad_query)

        if count:
            run(task, count, self.handle.kernels.search_cost(&self.handle.index, k), n_jobs,
                max(self.batch, QUERY_BATCH) if queries is not None else QUERY_BATCH)

    def query_few(self, Q, k, n_jobs, max_distance):
        if type(k) is not int or not 0 < k <= self.handle.index.n:
            return None
        cdef Rows queries = self.few_rows(Q, k, max_distance, n_jobs)
        if not queries.values:
            return None
        shape = k if queries.is_point else (queries.count, k)
        distances, indices = empty(shape, self.dtype), empty(shape, int64)
        cdef Search search = listing(k, address(distances), <int64_t*>address(indices))
        return (distances, indices) if self.search_few(queries, max_distance, &search) else None

    def count_few(self, Q, r, n_jobs):
        cdef Rows queries = self.few_rows(Q, 0, r, n_jobs)
        if not queries.values or r is None:
            return None
        counts = empty(queries.count, int64)
        cdef Search search = listing(0, NULL, NULL)
        search.counts = <int64_t*>address(counts)
        if self.search_few(queries, r, &search):
            return counts[0] if queries.is_point else counts

    def list_few(self, Q, r, n_jobs):
        cdef Rows queries = self.few_rows(Q, 0, r, n_jobs)
        if not queries.values or r is None:
            return None
        offsets = empty(queries.count + 1, int64)
        cdef int64_t* starts = <int64_t*>address(offsets)
        cdef Search search = listing(0, NULL, NULL)
        search.counts = starts + 1
        if not self.search_few(queries, r, &search):
            return None
        cdef Py_ssize_t most = accumulate(starts, queries.count), total = starts[queries.count]
        if total > FEW_RESULTS:
            return None
        distances, indices = empty(total, self.dtype), empty(total, int64)
        search = listing(most, address(distances), <int64_t*>address(indices))
        search.offsets = starts
        if most == 0 or self.search_few(queries, r, &search):
            return distances, indices, offsets

    cdef Rows few_rows(self, Q, Py_ssize_t k, radius, n_jobs) except *:
        """The queries, if they and the other arguments are plain and the search is short."""
        cdef Rows queries = plain_rows(Q)
        if not (queries.columns == self.handle.index.d and queries.itemsize == self.handle.itemsize
                and not self.maps_rows and is_thread_count(n_jobs) and is_radius(radius)
                and is_short(
                    queries.count * self.handle.kernels.search_cost(&self.handle.index, k))):
            queries.values = NULL
        return queries

    cdef bint search_few(self, Rows queries, radius, Search* search) except -1:
        cdef double limit = INFINITY if radius is None else radius
        search.patience = PATIENCE
        if radius is None and queries.count * self.handle.kernels.search_cost(
                &self.handle.index, search.k) < BRIEF_TIME:
            return search_here(self.handle, queries.values, queries.count, limit, search) == OK
        with nogil:
            return search_here(self.handle, queries.values, queries.count, limit, search) == OK
