"""What a missing cell (NaN) adds to a distance."""

from .simd cimport Vector, add_where, equal, maximum, real, splat, unrolled
from .structs cimport SKIP_MISSING, Metric
from .tile cimport Tile, difference, query_cell, row_cell


cdef inline Vector missing_cost(const Metric* metric, Tile tile, int q, int v,
                                Py_ssize_t column) noexcept nogil:
    """What stands in for |difference| where the query's cell or the row's is missing.

    Under FILL_MISSING, every cell brings its cost against a missing one, in the second half of its
    row, and the pair pays the larger. Under SKIP_MISSING, the column adds nothing.
    """
    if metric.missing == SKIP_MISSING:
        return splat(0)
    return maximum(row_cell(tile, q, v, metric.n_terms + column, 0),
                   query_cell(tile, q, metric.n_terms + column))


cdef inline unrolled add_known_weight(const Metric* metric, Tile tile, Py_ssize_t column,
                                      Vector* totals) noexcept nogil:
    """Under SKIP_MISSING a mean is over the columns that both rows have. Sum their weights."""
    cdef Vector weight = splat((<real*>metric.weights)[column])
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            i, diff = q * tile.n_vectors + v, difference(tile, q, v, column)
            totals[i] = add_where(equal(diff, diff), totals[i], weight)
