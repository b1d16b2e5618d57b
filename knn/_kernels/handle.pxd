"""An index as both APIs hold it: one allocation for its metric, its rows and its structure."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from .memory cimport Arena, allocate, carve
from .metric_setup cimport IndexSpec, choose_formula, describe_columns, put
from .structs cimport (NO_MEMORY, NO_MISSING, OK, Arrangement, Block, Index, Kernels, MatrixKernels,
                       Metric, Output, Search, Status, Term)


cdef enum:
    MOST_ROWS = 2130706431  # as many as there are row tags in float32
    FIRST_BOUNDED = 32  # rows, from which a view first takes its box


cdef struct Handle:
    Index index
    const Kernels* kernels
    size_t itemsize, size


cdef inline Handle* new_handle(const IndexSpec* spec) noexcept nogil:
    """An index that awaits its rows, for `free` to release. NULL if there is no memory."""
    cdef Handle draft
    cdef Arena arena = Arena(NULL, 0)
    choose_formula(&draft.index.metric, spec)
    lay_out_handle(&draft, spec, &arena)
    arena = Arena(<char*>allocate(arena.used), 0)
    if not arena.memory:
        return NULL
    cdef Handle* handle = <Handle*>arena.memory
    handle.index.metric = draft.index.metric
    lay_out_handle(handle, spec, &arena)
    cdef const Metric* metric = &handle.index.metric
    # Padding is zero, so that vectors may run over it.
    memset(metric.weights, 0, <char*>handle.index.store - <char*>metric.weights)
    describe_columns(metric, spec)
    return handle


cdef inline void lay_out_handle(Handle* handle, const IndexSpec* spec, Arena* arena) noexcept nogil:
    cdef Index* index = &handle.index
    carve(arena, sizeof(Handle))
    handle.kernels, handle.itemsize = spec.kernels, spec.itemsize
    index.n, index.d, index.bounded = spec.n, spec.d, spec.bounded
    index.leaf_size, index.build_threads = spec.leaf_size, spec.build_threads
    index.given, index.adopts = Arrangement(NULL, NULL, NULL), spec.adopts
    index.sieve = NULL
    index.metric.weights = carve(arena, spec.d * spec.itemsize)
    index.metric.stretches = carve(arena, spec.d * spec.itemsize)
    index.metric.terms = <Term*>carve(arena, spec.d * sizeof(Term))
    index.metric.kinds = <uint8_t*>carve(arena, spec.d)
    index.lows = carve(arena, spec.d * spec.itemsize)
    index.highs = carve(arena, spec.d * spec.itemsize)
    spec.kernels.lay_out(index, arena)
    handle.size = arena.used


cdef inline Status build_serially(Handle* handle, const void* X) noexcept nogil:
    """Every stage of the build, on the calling thread."""
    cdef void* scratch = allocate(handle.index.scratch_size)
    cdef Status status = OK if scratch else NO_MEMORY
    cdef int stage = 0
    while status == OK and (tasks := handle.kernels.stage(&handle.index, stage).count):
        status = handle.kernels.build(&handle.index, X, scratch, stage, 0, tasks)
        stage += 1
    free(scratch)
    return status


cdef inline double build_cost(const Handle* handle) noexcept nogil:
    cdef double cost = 0
    cdef int number = 0
    while (stage := handle.kernels.stage(&handle.index, number)).count:
        cost += stage.count * stage.cost
        number += 1
    return cost


cdef inline double query_cost(const Handle* handle, Py_ssize_t k) noexcept nogil:
    return handle.kernels.search_cost(&handle.index, k)


cdef inline bint is_valid_k(const Handle* handle, int64_t k) noexcept nogil:
    return 0 < k <= handle.index.n


cdef inline void begin_search(Search* search, const Handle* handle, const void* queries,
                              double radius) noexcept nogil:
    """A search within one radius, perhaps infinite, that has nowhere to put its results yet."""
    # Not memset, whose slow start adds a twentieth to the shortest searches.
    cdef const void* radii = &search.only_radius if radius < INFINITY else NULL
    search[0] = Search(queries, 0, radii, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL,
                       NULL, NULL, NULL, NULL)
    put(&search.only_radius, 0, radius, handle.itemsize)


cdef inline Status search_serially(const Handle* handle, const Search* search,
                                   Py_ssize_t count) noexcept nogil:
    """Answer all the queries on the calling thread."""
    cdef Py_ssize_t bad_query
    return handle.kernels.search(&handle.index, search, 0, count, &bad_query) if count else OK


cdef inline Status fill_serially(IndexSpec* spec, const void* rows, const void* queries,
                                 Py_ssize_t count, Output output) noexcept nogil:
    """A whole matrix, on the calling thread."""
    cdef Py_ssize_t bad_query
    spec.bounded = first_bounded(spec, count)
    while True:
        view = new_handle(spec)
        status = build_serially(view, rows) if view else NO_MEMORY
        if status == OK:
            status = (<MatrixKernels*>view.kernels).fill(
                &view.index, queries, Block(0, count, 0, spec.n), output, &bad_query)
        free(view)
        if status == OK or spec.bounded == spec.n:
            return status
        spec.bounded = spec.n


cdef inline Py_ssize_t first_bounded(const IndexSpec* spec, Py_ssize_t queries) noexcept nogil:
    """Without queries no row would be checked, and a missing cell would fail the check."""
    return min(spec.n, FIRST_BOUNDED) if queries and spec.missing == NO_MISSING else spec.n
