"""An index as both APIs hold it: one allocation for its metric, its rows and its structure."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from knn._recipe cimport Recipe, choose_formula, describe_columns, put
from knn._structs cimport *


cdef enum:
    MOST_ROWS = 2130706431  # as many as there are row tags in float32


cdef struct Handle:
    Index index
    const Kernels* kernels
    size_t itemsize, size


cdef inline Handle* new_handle(const Recipe* recipe) noexcept nogil:
    """An index that awaits its rows, for `free` to release. NULL if there is no memory."""
    cdef Handle draft
    cdef Arena arena = Arena(NULL, 0)
    choose_formula(&draft.index.metric, recipe)
    lay_out_handle(&draft, recipe, &arena)
    arena = Arena(<char*>allocate(arena.used), 0)
    if not arena.memory:
        return NULL
    cdef Handle* handle = <Handle*>arena.memory
    handle.index.metric = draft.index.metric
    lay_out_handle(handle, recipe, &arena)
    cdef const Metric* metric = &handle.index.metric
    # Padding is zero, so that vectors may run over it.
    memset(metric.weights, 0, <char*>handle.index.store - <char*>metric.weights)
    describe_columns(metric, recipe)
    return handle


cdef inline void lay_out_handle(Handle* handle, const Recipe* recipe, Arena* arena) noexcept nogil:
    cdef Index* index = &handle.index
    carve(arena, sizeof(Handle))
    handle.kernels, handle.itemsize = recipe.kernels, recipe.itemsize
    index.n, index.d, index.bounded = recipe.n, recipe.d, recipe.bounded
    index.leaf_size, index.build_threads = recipe.leaf_size, recipe.build_threads
    index.given = Arrangement(NULL, NULL, NULL)
    index.metric.weights = carve(arena, recipe.d * recipe.itemsize)
    index.metric.stretches = carve(arena, recipe.d * recipe.itemsize)
    index.metric.terms = <Term*>carve(arena, recipe.d * sizeof(Term))
    index.metric.kinds = <uint8_t*>carve(arena, recipe.d)
    index.lows = carve(arena, recipe.d * recipe.itemsize)
    index.highs = carve(arena, recipe.d * recipe.itemsize)
    recipe.kernels.lay_out(index, arena)
    handle.size = arena.used


cdef inline Status build_here(Handle* handle, const void* X) noexcept nogil:
    """Every stage of the build, on the calling thread."""
    cdef void* scratch = allocate(handle.index.scratch_size)
    cdef Status status = OK if scratch else NO_MEMORY
    cdef Py_ssize_t tasks
    cdef int stage = 0
    while status == OK:
        tasks = handle.kernels.stage(&handle.index, stage).count
        if tasks == 0:
            break
        status = handle.kernels.build(&handle.index, X, scratch, stage, 0, tasks)
        stage += 1
    free(scratch)
    return status


cdef inline double build_cost(const Handle* handle) noexcept nogil:
    cdef double cost = 0
    cdef int number = 0
    cdef Stage stage = handle.kernels.stage(&handle.index, number)
    while stage.count:
        cost += stage.count * stage.cost
        number += 1
        stage = handle.kernels.stage(&handle.index, number)
    return cost


cdef inline Search listing(Py_ssize_t k, void* distances, int64_t* indices) noexcept nogil:
    cdef Search search
    memset(&search, 0, sizeof(Search))
    search.k, search.distances, search.indices = k, distances, indices
    return search


cdef inline Status search_here(const Handle* handle, const void* queries, Py_ssize_t count,
                               double radius, Search* search) noexcept nogil:
    """Answer all queries on the calling thread, within one radius."""
    cdef double rounded_radius
    cdef Py_ssize_t bad_query
    put(&rounded_radius, 0, radius, handle.itemsize)
    search.queries, search.radii = queries, &rounded_radius if radius < INFINITY else NULL
    return handle.kernels.search(&handle.index, search, 0, count, &bad_query) if count else OK


cdef inline Py_ssize_t accumulate(int64_t* offsets, Py_ssize_t count) noexcept nogil:
    """Turn the counts that follow offsets[0] into offsets, and return the largest count."""
    cdef Py_ssize_t i, most = 0
    offsets[0] = 0
    for i in range(count):
        most = max(most, offsets[i + 1])
        offsets[i + 1] += offsets[i]
    return most
