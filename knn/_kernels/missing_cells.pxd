"""What a missing cell (NaN) adds to a distance, and to the bound that a box gives."""

from .simd cimport (INFINITE, LARGEST, Vector, add_where, choose, equal, maximum, minimum, real,
                    splat, unrolled)
from .structs cimport HAS_MISSING, SKIP_MISSING, Metric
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


cdef inline Vector least_in_boxes(const Metric* metric, Tile tile, int q, int v, Py_ssize_t column,
                                  Vector to_known) noexcept nogil:
    """The least that a column counts as for any row of each box, given that for its known cells.

    A box's low in a column of costs is its rows' least cost, so `missing_cost` bounds every pair
    with a missing cell. That is all pairs if the query lacks the cell, and else those of the boxes
    that `bound_known_cells` has marked. Nothing is assumed of the costs, so this holds at any p.
    """
    cdef Vector cost = missing_cost(metric, tile, q, v, column), query = query_cell(tile, q, column)
    cdef Vector marks = row_cell(tile, q, v, metric.n_terms + column, tile.stride // 2)
    return choose(equal(query, query),
                  choose(equal(marks, splat(INFINITE)), minimum(to_known, cost), to_known), cost)


cdef inline void bound_known_cells(const Metric* metric, real* box, Py_ssize_t box_stride,
                                   const real* columns, Py_ssize_t stride,
                                   Py_ssize_t count) noexcept nogil:
    """Fit a box to its rows' known cells. Where one is missing, make the highest cost infinite."""
    cdef real low, high, cell
    for column in range(metric.n_terms):
        if metric.kinds[column] & HAS_MISSING:
            low, high = INFINITE, -INFINITE
            for row in range(count):
                cell = columns[column * stride + row]
                low, high = cell if cell < low else low, cell if cell > high else high
                if cell != cell:
                    box[(metric.n_terms + column) * box_stride + box_stride // 2] = INFINITE
            box[column * box_stride], box[column * box_stride + box_stride // 2] = low, high


cdef inline const real* with_missing_last(const real* cells, Py_ssize_t count,
                                          real* copy) noexcept nogil:
    """A copy that can be ordered."""
    for i in range(count):
        copy[i] = cells[i] if cells[i] == cells[i] else LARGEST
    return copy


cdef inline unrolled add_known_weight(const Metric* metric, Tile tile, Py_ssize_t column,
                                      Vector* totals) noexcept nogil:
    """Under SKIP_MISSING a mean is over the columns that both rows have. Sum their weights."""
    cdef Vector weight = splat((<real*>metric.weights)[column])
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            i, diff = q * tile.n_vectors + v, difference(tile, q, v, column)
            totals[i] = add_where(equal(diff, diff), totals[i], weight)
