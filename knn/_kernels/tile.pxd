"""A tile is a few queries against a few vectors of rows or boxes. This file reads its cells."""

from .simd cimport LANES, TILE_VECTORS, Vector, load, maximum, real, splat, unrolled


cdef enum Target:
    POINTS
    PAIRS  # Each lane has a query of its own, packed like the rows.
    NEAREST_IN_BOXES  # In each column, the boxes' highs lie half a stride after their lows.
    FARTHEST_IN_BOXES
    BETWEEN_BOXES  # and one more, whose lows are the query and whose highs are the next


cdef enum:
    MOST_KEYS = 24  # vectors in a tile
    TILE_ROWS = TILE_VECTORS * LANES  # in a panel of the scan


cdef struct Tile:
    # Some queries against some vectors of column-major rows. Callers fix the counts and the
    # target at compile time, so that the loops below unroll and the sums stay in registers.
    Target target
    const real* columns
    Py_ssize_t stride
    int n_vectors
    const real** queries
    int n_queries


cdef inline Vector row_cell(Tile tile, int q, int v, Py_ssize_t column,
                            Py_ssize_t offset) noexcept nogil:
    return load(tile.columns + column * tile.stride + v * LANES + offset)


cdef inline Vector query_cell(Tile tile, int q, Py_ssize_t column) noexcept nogil:
    if tile.target == PAIRS:
        return load(tile.queries[q] + column * tile.stride)
    return splat(tile.queries[q][column])


cdef inline Vector difference(Tile tile, int q, int v, Py_ssize_t column) noexcept nogil:
    cdef Vector low = row_cell(tile, q, v, column, 0), query = query_cell(tile, q, column)
    if tile.target in (POINTS, PAIRS):
        return low - query
    high = row_cell(tile, q, v, column, tile.stride // 2)
    if tile.target == FARTHEST_IN_BOXES:
        return maximum(query - low, high - query)
    query_high = query_cell(tile, q + 1, column) if tile.target == BETWEEN_BOXES else query
    return maximum(maximum(low - query_high, query - high), splat(0))


cdef inline unrolled copy_keys(Tile tile, const Vector* source, Vector* target) noexcept nogil:
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            target[q * tile.n_vectors + v] = source[q * tile.n_vectors + v]


cdef inline unrolled clear_keys(Tile tile, Vector* totals) noexcept nogil:
    for q in range(tile.n_queries):
        for v in range(tile.n_vectors):
            totals[q * tile.n_vectors + v] = splat(0)
