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
            measure(tag, &index.metric,
                    Tile(POINTS, panel, TILE_ROWS, TILE_VECTORS, queries, TILE_QUERIES), keys)
            return
    for q in range(count):
        measure(tag, &index.metric, Tile(POINTS, panel, TILE_ROWS, TILE_VECTORS, queries + q, 1),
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
    elif formula == BY_COLUMN:
        measure_queries(<ByColumn*>NULL, index, panel, queries, count, keys)
    else:
        measure_queries(<Rescaled*>NULL, index, panel, queries, count, keys)


cdef inline unrolled measure_vector(const Index* index, Formula formula, Target target,
                                    const real* panel, const real* query,
                                    Vector* keys) noexcept nogil:
    """The keys of one packed vector of rows."""
    cdef Tile tile = Tile(target, panel, LANES, 1, &query, 1)
    if formula == RESCALED:
        measure(<Rescaled*>NULL, &index.metric, tile, keys)
    elif formula == SQUARES:
        measure(<Squares*>NULL, &index.metric, tile, keys)
    else:
        measure(<ByColumn*>NULL, &index.metric, tile, keys)


cdef inline double cost_of(const Index* index, Formula formula) noexcept nogil:
    """Nanoseconds for one distance, roughly."""
    return (index.metric.n_terms + 4) * (4 if formula == RESCALED else 0.25) / LANES


cdef inline double pair_cost(const Index* index) noexcept nogil:
    return cost_of(index, index.metric.formula)
