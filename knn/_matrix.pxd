"""Distance matrices, a block at a time, and distances between paired rows."""

from libc.stdlib cimport free

from knn._ending cimport end, ending_of
from knn._flat cimport Flat
from knn._metric cimport PAIRS, POINTS, Squares, Tile, measure
from knn._pack cimport pack, pack_vector
from knn._reach cimport all_plain, are_moderate, formula_for
from knn._simd cimport *
from knn._structs cimport *
from knn._tile cimport *


cdef enum:
    SLAB_BYTES = 1 << 17  # Packed rows stay in the second-level cache while queries pass over them.
    BATCH = 768  # queries for each packing
    MOST_STREAMED_COLUMNS = 8
    CHECKED_CELLS = 1024  # Paired rows are checked a few at a time, and measured from the cache.


cdef inline Status choose_formulas(const Index* index, const real* queries, Py_ssize_t start,
                                   Py_ssize_t stop, Formula* formulas,
                                   Py_ssize_t* bad_query) noexcept nogil:
    cdef bint plain = all_plain(index, queries + start * index.d, stop - start)
    cdef Status status = OK
    cdef Py_ssize_t query
    if not plain and index.bounded < index.n:
        return OUT_OF_RANGE
    for query in range(start, stop):
        formulas[query - start] = index.metric.formula if plain else formula_for(
            index, queries + query * index.d, &status)
        if status != OK:
            bad_query[0] = query
            break
    return status


cdef inline bint are_safe(const Index* index, const real* rows, Py_ssize_t count) noexcept nogil:
    """Whether the formulas that the box led to hold for these rows of the view."""
    return index.bounded == index.n or are_moderate(index, rows, count)


cdef inline Status fill(const Index* index, const void* queries, Block block, Output output,
                        Py_ssize_t* bad_query) noexcept nogil:
    cdef Py_ssize_t slab_rows = TILE_ROWS if block.query_stop < TILE_QUERIES else round_up(
        min(<Py_ssize_t>(SLAB_BYTES // sizeof(real)) // index.d + 1, index.n), TILE_ROWS)
    cdef real* slab = <real*>allocate(slab_rows * index.d * sizeof(real))
    cdef Formula formulas[BATCH]
    cdef Status status = OK if slab else NO_MEMORY
    cdef Block piece = block
    cdef Py_ssize_t row_stop
    while piece.query_start < block.query_stop and status == OK:
        piece.query_stop = min(piece.query_start + BATCH, block.query_stop)
        status = choose_formulas(index, <const real*>queries, piece.query_start, piece.query_stop,
                                 formulas, bad_query)
        piece.row_start = piece.query_start if output.layout == CONDENSED else block.row_start
        row_stop = piece.query_stop if output.layout == SYMMETRIC else block.row_stop
        while piece.row_start < row_stop and status == OK:
            piece.row_stop = min(piece.row_start + slab_rows, row_stop)
            status = pack_slab(index, piece, slab)
            if status == OK:
                fill_piece(index, <const real*>queries, formulas, piece, slab, &output)
            if status == OK and output.layout == SYMMETRIC:
                mirror(<real*>output.matrix, index.n, piece)
            piece.row_start = piece.row_stop
        piece.query_start = piece.query_stop
    free(slab)
    return status


cdef inline Status pack_slab(const Index* index, Block piece, real* slab) noexcept nogil:
    cdef Py_ssize_t row, d = index.d, count = piece.row_stop - piece.row_start
    cdef const real* rows = (<Flat*>index.store).rows + piece.row_start * d
    cdef const real* some
    for row from 0 <= row < round_up(count, TILE_ROWS) by LANES:
        some = rows + min(row, count - 1) * d
        if not are_safe(index, some, lanes_in(count - row)):
            return OUT_OF_RANGE
        pack(some, max(count - row, 1), LANES, d,
             slab + (row - row % TILE_ROWS) * d + row % TILE_ROWS, TILE_ROWS)
    return OK


cdef inline void fill_piece(const Index* index, const real* queries, const Formula* formulas,
                            Block piece, const real* slab, const Output* output) noexcept nogil:
    cdef const real* tile[TILE_QUERIES]
    cdef Vector keys[TILE_QUERIES * TILE_VECTORS]
    cdef Py_ssize_t row, count, query = piece.query_start, d = index.d
    cdef Formula formula
    cdef Ending ending
    cdef bint streams = (
        (d <= MOST_STREAMED_COLUMNS or index.n <= TILE_ROWS // 2 or piece.query_stop < TILE_QUERIES)
        and output.turn == DISTANCE and output.layout != CONDENSED
        and index.metric.ending in (SQUARE_ROOT, AS_IS))
    while query < piece.query_stop:
        formula, count = formulas[query - piece.query_start], 0
        ending = ending_of(&index.metric, formula)
        if streams and formula == SQUARES:
            stream(index, queries + query * d, slab, piece.row_stop - piece.row_start,
                   cell_of(index, output[0], query, piece.row_start))
            query += 1
            continue
        while (count < min(<Py_ssize_t>TILE_QUERIES, piece.query_stop - query)
               and formulas[query + count - piece.query_start] == formula):
            tile[count] = queries + (query + count) * d
            count += 1
        for row from piece.row_start <= row < piece.row_stop by TILE_ROWS:
            if output.layout == CONDENSED and row + TILE_ROWS <= query:
                continue
            prefetch_tile(index, Block(query, query + count, row, piece.row_stop), output[0])
            measure_tile(index, formula, slab + (row - piece.row_start) * d, tile, count, keys)
            write(index, ending, keys, Block(query, query + count, row, piece.row_stop), output[0])
        query += count


cdef inline unrolled stream(const Index* index, const real* query, const real* slab,
                            Py_ssize_t count, real* target) noexcept nogil:
    """One query's Euclidean distances. In a loop this short, the roots overlap the next sums."""
    cdef Vector keys[TILE_VECTORS]
    cdef bint rooted = index.metric.ending == SQUARE_ROOT
    cdef Py_ssize_t v, row, whole = count - count % TILE_ROWS, d = index.d
    for row from 0 <= row < whole by TILE_ROWS:
        measure(<Squares*>NULL, &index.metric,
                Tile(POINTS, slab + row * d, TILE_ROWS, TILE_VECTORS, &query, 1), keys)
        for v in range(TILE_VECTORS):
            store(target + row + v * LANES, square_root(keys[v]) if rooted else keys[v])
    for row from whole <= row < count by LANES:
        measure(<Squares*>NULL, &index.metric,
                Tile(POINTS, slab + whole * d + (row - whole), TILE_ROWS, 1, &query, 1), keys)
        store_up_to(target + row, count - row, square_root(keys[0]) if rooted else keys[0])


cdef inline real* cell_of(const Index* index, Output output, Py_ssize_t query,
                          Py_ssize_t row) noexcept nogil:
    return <real*>output.matrix + (query * index.n + row - (
        (query + 1) * (query + 2) // 2 if output.layout == CONDENSED else 0))


cdef inline unrolled prefetch_tile(const Index* index, Block tile, Output output) noexcept nogil:
    cdef Py_ssize_t query, byte
    for query in range(tile.query_start, tile.query_stop):
        for byte from 0 <= byte < <Py_ssize_t>(TILE_ROWS * sizeof(real)) by 64:
            prefetch(<char*>cell_of(index, output, query, tile.row_start) + byte + 63)


cdef inline unrolled write(const Index* index, Ending ending, Vector* keys, Block tile,
                           Output output) noexcept nogil:
    cdef Py_ssize_t query, i, skipped, size = (tile.query_stop - tile.query_start) * TILE_VECTORS
    cdef Py_ssize_t count = min(tile.row_stop - tile.row_start, <Py_ssize_t>TILE_ROWS)
    cdef real* target
    # A loop for each step, so that none branches for a vector.
    if ending == SQUARE_ROOT:
        for i in range(size):
            keys[i] = square_root(keys[i])
    elif ending == COSINE:
        for i in range(size):
            keys[i] = end(&index.metric, COSINE, keys[i])
    elif ending != AS_IS:
        for i in range(size):
            keys[i] = end(&index.metric, ending, keys[i])
    if output.turn == INVERSE:
        for i in range(size):
            keys[i] = splat(1) / (splat(1) + keys[i])
    elif output.turn != DISTANCE:
        for i in range(size):
            keys[i] = splat(output.turn == COMPLEMENT) - keys[i]
    for query in range(tile.query_start, tile.query_stop):
        target = cell_of(index, output, query, tile.row_start)
        skipped = max(query + 1 - tile.row_start, 0) if output.layout == CONDENSED else 0
        if skipped == 0 and count == TILE_ROWS:
            for i in range(TILE_VECTORS):
                store(target + i * LANES, keys[i])
        else:
            for i from skipped <= i < count by LANES:
                store_up_to(target + i, count - i, load_up_to(<real*>keys + i, count - i, 0))
        keys += TILE_VECTORS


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
    cdef Py_ssize_t last, first, d = index.d
    cdef Py_ssize_t step = round_up(min(CHECKED_CELLS // d + 1, <Py_ssize_t>BATCH), LANES)
    cdef const real* rows = (<Flat*>index.store).rows
    cdef real* panel = <real*>allocate(2 * d * sizeof(Vector))
    cdef Formula formulas[BATCH]
    cdef Status status = OK if panel else NO_MEMORY
    while start < stop and status == OK:
        last = min(start + step, stop)
        status = choose_formulas(index, <const real*>queries, start, last, formulas, bad_query)
        if not are_safe(index, rows + start * d, last - start):
            status = OUT_OF_RANGE
        for first from start <= first < (last if status == OK else start) by LANES:
            pack(rows + first * d, last - first, LANES, d, panel, LANES)
            pack(<real*>queries + first * d, last - first, LANES, d, panel + d * LANES, LANES)
            store_up_to(<real*>distances + first, last - first, measure_pairs(
                index, panel, formulas + (first - start), lanes_in(last - first)))
        start = last
    free(panel)
    return status


cdef inline Vector measure_pairs(const Index* index, const real* panel, const Formula* formulas,
                                 int count) noexcept nogil:
    """The distances from a packed vector of rows to the one after it."""
    cdef const Metric* metric = &index.metric
    cdef const real* queries = panel + index.d * LANES
    cdef real distances[LANES]
    cdef Vector plain, rescaled
    cdef int i, exceptions = 0
    measure_vector(index, metric.formula, PAIRS, panel, queries, &plain)
    plain = end(metric, ending_of(metric, metric.formula), plain)
    for i in range(count):
        exceptions += formulas[i] != metric.formula
    if not exceptions:
        return plain
    measure_vector(index, RESCALED, PAIRS, panel, queries, &rescaled)
    for i in range(LANES):
        distances[i] = lane(rescaled if i < count and formulas[i] == RESCALED else plain, i)
    return load(distances)
