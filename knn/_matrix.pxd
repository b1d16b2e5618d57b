"""Distance matrices, a block at a time, and distances between paired rows."""

from libc.stdlib cimport free

from knn._ending cimport end, ending_of
from knn._flat cimport Flat
from knn._metric cimport PAIRS
from knn._pack cimport pack, pack_vector
from knn._reach cimport formula_for
from knn._simd cimport *
from knn._structs cimport *
from knn._tile cimport *


cdef enum:
    SLAB_BYTES = 1 << 17  # Packed rows stay in the second-level cache while queries pass over them.
    BATCH = 768  # queries for each packing


cdef inline Status fill(const Index* index, const void* queries, Block block, Layout layout,
                        void* matrix, Py_ssize_t* bad_query) noexcept nogil:
    cdef Py_ssize_t slab_rows = round_up(
        min(<Py_ssize_t>(SLAB_BYTES // sizeof(real)) // index.d + 1, index.n), TILE_ROWS)
    cdef real* slab = <real*>allocate(slab_rows * index.d * sizeof(real))
    cdef Formula formulas[BATCH]
    cdef Status status = OK if slab else NO_MEMORY
    cdef Block piece = block
    cdef Py_ssize_t query, row_stop
    while piece.query_start < block.query_stop and status == OK:
        piece.query_stop = min(piece.query_start + BATCH, block.query_stop)
        for query in range(piece.query_start, piece.query_stop):
            formulas[query - piece.query_start] = formula_for(
                index, <const real*>queries + query * index.d, &status)
            if status != OK:
                bad_query[0] = query
                break
        piece.row_start = piece.query_start if layout == CONDENSED else block.row_start
        row_stop = piece.query_stop if layout == SYMMETRIC else block.row_stop
        while piece.row_start < row_stop and status == OK:
            piece.row_stop = min(piece.row_start + slab_rows, row_stop)
            fill_piece(index, <const real*>queries, formulas, piece, layout, slab, <real*>matrix)
            if layout == SYMMETRIC:
                mirror(<real*>matrix, index.n, piece)
            piece.row_start = piece.row_stop
        piece.query_start = piece.query_stop
    free(slab)
    return status


cdef inline void fill_piece(const Index* index, const real* queries, const Formula* formulas,
                            Block piece, Layout layout, real* slab, real* matrix) noexcept nogil:
    cdef const real* tile[TILE_QUERIES]
    cdef Vector keys[TILE_QUERIES * TILE_VECTORS]
    cdef Py_ssize_t row, count, q, query = piece.query_start, d = index.d
    cdef Formula formula
    for row from piece.row_start <= row < piece.row_stop by TILE_ROWS:
        pack((<Flat*>index.store).rows + row * d, piece.row_stop - row, TILE_ROWS, d,
             slab + (row - piece.row_start) * d, TILE_ROWS)
    while query < piece.query_stop:
        formula, count = formulas[query - piece.query_start], 0
        while (count < min(<Py_ssize_t>TILE_QUERIES, piece.query_stop - query)
               and formulas[query + count - piece.query_start] == formula):
            tile[count] = queries + (query + count) * d
            count += 1
        for row from piece.row_start <= row < piece.row_stop by TILE_ROWS:
            if layout == CONDENSED and row + TILE_ROWS <= query:
                continue
            measure_tile(index, formula, slab + (row - piece.row_start) * d, tile, count, keys)
            for q in range(count):
                write(index, ending_of(&index.metric, formula), keys + q * TILE_VECTORS,
                      query + q, row, piece.row_stop, layout, matrix)
        query += count


cdef inline unrolled write(const Index* index, Ending ending, Vector* keys, Py_ssize_t query,
                           Py_ssize_t row, Py_ssize_t row_stop, Layout layout,
                           real* matrix) noexcept nogil:
    cdef Py_ssize_t v, i, skipped = 0, count = row_stop - row
    cdef real* target = matrix + query * index.n + row
    if layout == CONDENSED:
        target -= (query + 1) * (query + 2) // 2
        skipped = max(query + 1 - row, 0)
    if skipped == 0 and count >= TILE_ROWS:
        for v in range(TILE_VECTORS):
            store(target + v * LANES, end(&index.metric, ending, keys[v]))
        return
    for i from skipped <= i < min(count, <Py_ssize_t>TILE_ROWS) by LANES:
        v = min(count, <Py_ssize_t>TILE_ROWS) - i
        store_up_to(target + i, v, end(&index.metric, ending, load_up_to(<real*>keys + i, v, 0)))


cdef inline void mirror(real* matrix, Py_ssize_t n, Block piece) noexcept nogil:
    """Copy the part of a piece that lies left of the diagonal's square to above it.

    Copying down instead would make the first piece touch every page of the matrix at once.
    """
    cdef const real* rows[LANES]
    cdef Py_ssize_t i, row, query = piece.query_start, first = piece.row_start
    cdef Py_ssize_t stop = min(piece.row_stop, piece.query_start)
    if first >= stop:
        return
    while query + LANES <= piece.query_stop:
        for i in range(LANES):
            rows[i] = matrix + (query + i) * n + first
        pack_vector(rows, stop - first, matrix + first * n + query, n)
        query += LANES
    for row in range(first, stop):
        for i in range(query, piece.query_stop):
            matrix[row * n + i] = matrix[i * n + row]


cdef inline Status pair(const Index* index, const void* queries, Py_ssize_t start, Py_ssize_t stop,
                        void* distances, Py_ssize_t* bad_query) noexcept nogil:
    """From query i to row i, for each i."""
    cdef Py_ssize_t first, i, count, d = index.d
    cdef real* panel = <real*>allocate(2 * d * sizeof(Vector))
    cdef real rescaling[LANES]
    cdef Vector plain, rescaled
    cdef Mask needs_rescaling
    cdef Status status = OK
    if not panel:
        return NO_MEMORY
    for first from start <= first < stop by LANES:
        count = lanes_in(stop - first)
        for i in range(count):
            rescaling[i] = formula_for(index, <real*>queries + (first + i) * d, &status) == RESCALED
            if status != OK:
                bad_query[0] = first + i
                free(panel)
                return status
        pack((<Flat*>index.store).rows + first * d, count, LANES, d, panel, LANES)
        pack(<real*>queries + first * d, count, LANES, d, panel + d * LANES, LANES)
        needs_rescaling = equal(load_up_to(rescaling, count, 0), splat(1))
        plain = rescaled = splat(0)
        if index.metric.formula != RESCALED:
            measure_vector(index, index.metric.formula, PAIRS, panel, panel + d * LANES, &plain)
            plain = end(&index.metric, ending_of(&index.metric, index.metric.formula), plain)
        if bits(needs_rescaling):
            measure_vector(index, RESCALED, PAIRS, panel, panel + d * LANES, &rescaled)
        store_up_to(<real*>distances + first, count, choose(needs_rescaling, rescaled, plain))
    free(panel)
    return OK
