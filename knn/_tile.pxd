"""The O(nd) loop itself: a few queries against one packed panel of rows, in registers."""

from knn._metric cimport *
from knn._simd cimport *
from knn._structs cimport *


cdef enum:
    TILE_ROWS = TILE_VECTORS * LANES


cdef inline unrolled measure_queries(formula_t* tag, const Index* index, const real* panel,
                                     const real** queries, Py_ssize_t count,
                                     Vector* keys) noexcept nogil:
    cdef Py_ssize_t q
    if formula_t is not Rescaled:
        if count == TILE_QUERIES:
            measure(tag, index, POINTS, panel, TILE_ROWS, TILE_VECTORS, queries, TILE_QUERIES, keys)
            return
    for q in range(count):
        measure(tag, index, POINTS, panel, TILE_ROWS, TILE_VECTORS, queries + q, 1,
                keys + q * TILE_VECTORS)


cdef inline void measure_tile(const Index* index, Formula formula, const real* panel,
                              const real** queries, Py_ssize_t count, Vector* keys) noexcept nogil:
    """The keys of up to TILE_QUERIES queries, TILE_VECTORS each."""
    if formula == SQUARES:
        measure_queries(<Squares*>NULL, index, panel, queries, count, keys)
    elif formula == ABSOLUTES:
        measure_queries(<Absolutes*>NULL, index, panel, queries, count, keys)
    elif formula == MAXIMA:
        measure_queries(<Maxima*>NULL, index, panel, queries, count, keys)
    elif formula == POWERS:
        measure_queries(<Powers*>NULL, index, panel, queries, count, keys)
    else:
        measure_queries(<Rescaled*>NULL, index, panel, queries, count, keys)


cdef inline double pair_cost(const Index* index) noexcept nogil:
    """Nanoseconds for one distance, roughly."""
    return (index.d + 4) * (4 if index.metric.formula == RESCALED else 0.25) / LANES
