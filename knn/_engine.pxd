"""An index's memory: one allocation that holds its metric, its rows and its structure."""

from libc.stdint cimport uint8_t
from libc.string cimport memset

from knn._recipe cimport Recipe, choose_formula, describe_columns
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
    index.n, index.d = recipe.n, recipe.d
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
