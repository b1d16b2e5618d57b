"""The O(nd) loops: a tile, the scan of every row, a matrix, and distances between paired rows.

Rows are packed by column, so that each lane of a vector holds one row. A tile is a few queries
against one such panel, with its sums in registers; the scan and the matrix are loops over tiles.
`measure`, in _kernels/formulas.pxd, adds up a tile's terms column by column, as it does for the
k-d tree.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport free

from knn._kernels.cancel cimport is_cancelled
from knn._kernels.collector cimport Best, offer
from knn._kernels.formulas cimport (Absolutes, ByColumn, Maxima, Rescaled, Squares, formula_t,
                                    measure, measure_vector, pair_cost)
from knn._kernels.memory cimport allocate
from knn._kernels.neighbor_ties cimport tag_of, tags_from
from knn._kernels.overflow cimport all_plain, cannot_overflow, formula_for, is_ordinary
from knn._kernels.pack cimport pack, pack_vector
from knn._kernels.packet cimport (Packet, assign_lane, begin_packet, insert_waiting, set_aside,
                                  take_nearest, write_packet)
from knn._kernels.root cimport root_of, take_root
from knn._kernels.scan_batch cimport can_pair, scan_batches, scan_packets, search_cost
from knn._kernels.scan_layout cimport (RowStore, build, copy_row, copy_rows, lay_out_owner,
                                       lay_out_view, stage_of)
from knn._kernels.screen_pairing cimport Pairing, PairKernels
from knn._kernels.screen_pairs cimport lay_out_lists, list_length, meet
from knn._kernels.simd cimport (INFINITE, LANES, TILE_QUERIES, TILE_VECTORS, Vector, bits, ceil_div,
                                choose, equal, lane, lanes_in, load, load_up_to, prefetch, real,
                                round_up, seldom, splat, square_root, store, store_up_to, unrolled,
                                vectors_in)
from knn._kernels.structs cimport (ABSOLUTES, BY_COLUMN, COMPLEMENT, CONDENSED, COSINE, DISTANCE,
                                   INVERSE, MAXIMA, NO_MEMORY, NO_ROOT, OK, OUT_OF_RANGE, RESCALED,
                                   SQUARES, SQUARE_ROOT, SYMMETRIC, Block, Formula, Index, Kernels,
                                   MatrixKernels, Metric, Output, Root, Search, Status)
from knn._kernels.tile cimport PAIRS, POINTS, TILE_ROWS, Tile


cdef enum:
    SLAB_BYTES = 1 << 17  # Packed rows stay in the second-level cache while queries pass over them.
    BATCH = 768  # queries for each packing
    MOST_STREAMED_COLUMNS = 8
    MOST_STREAMED_BYTES = 32  # of a row under ABSOLUTES, which has no roots to overlap
    CHECKED_CELLS = 1024  # Paired rows are checked a few at a time, and measured from the cache.
    INSERT_AT = 12  # rows that wait in a packet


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


cdef inline unrolled measure_queries(formula_t* formula, const Index* index, const real* panel,
                                     const real** queries, Py_ssize_t count,
                                     Vector* keys) noexcept nogil:
    if formula_t is not Rescaled:
        if count == TILE_QUERIES:
            measure(formula, &index.metric,
                    Tile(POINTS, panel, TILE_ROWS, TILE_VECTORS, queries, TILE_QUERIES), keys)
            return
    for q in range(count):
        tile = Tile(POINTS, panel, TILE_ROWS, TILE_VECTORS, queries + q, 1)
        measure(formula, &index.metric, tile, keys + q * TILE_VECTORS)


cdef void scan(const Index* index, const Search* search, Formula formula, const real** queries,
               Best** bests, Py_ssize_t n_queries, real* panel) noexcept nogil:
    """Offer every row to every query's collector. Each panel of rows is packed once for all."""
    cdef Vector[TILE_QUERIES * TILE_VECTORS] keys
    cdef Vector[TILE_VECTORS] rows
    for t in range(ceil_div(index.n if n_queries else 0, TILE_ROWS)):
        if is_cancelled(search, TILE_ROWS * n_queries * index.d):
            return
        row = t * TILE_ROWS
        pack((<RowStore*>index.store).rows + row * index.d, index.n - row, TILE_ROWS, index.d,
             panel, TILE_ROWS)
        for v in range(TILE_VECTORS):
            rows[v] = tags_from(row + v * LANES)
        for tile in range(ceil_div(n_queries, TILE_QUERIES)):
            first = tile * TILE_QUERIES
            count = min(n_queries - first, <Py_ssize_t>TILE_QUERIES)
            measure_tile(index, formula, panel, queries + first, count, keys)
            for q in range(count):
                offer(bests[first + q], keys + q * TILE_VECTORS, rows, TILE_VECTORS, index.n - row)


cdef bint scan_panel(const Index* index, const Search* search, const real* panel, Py_ssize_t start,
                     Py_ssize_t count, real limit) noexcept nogil:
    """The scan with the roles swapped: packets of queries fill the panel, and rows pass over it."""
    cdef Packet[TILE_VECTORS] packets
    cdef Vector[TILE_QUERIES * TILE_VECTORS] keys
    cdef const real* rows[TILE_QUERIES]
    cdef real[TILE_QUERIES] tags
    cdef const real* row = (<RowStore*>index.store).rows
    cdef bint is_nearest = search.k == 1 and search.queries != NULL and search.radii == NULL
    for v in range(vectors_in(count)):
        begin_packet(&packets[v], lanes_in(count - v * LANES), search.k, limit)
    for i in range(count):
        assign_lane(&packets[i // LANES], i % LANES, search, start + i, start + i)
    for t in range(ceil_div(index.n, TILE_QUERIES)):
        first = t * TILE_QUERIES
        for i in range(TILE_QUERIES):  # Stepping, as GCC would vectorise products here, and stall.
            rows[i], tags[i] = row, tag_of(first + i)
            row += index.d if first + i + 1 < index.n else 0
        measure_tile(index, index.metric.formula, panel, rows, TILE_QUERIES, keys)
        for i in range((index.n - first) * TILE_VECTORS, TILE_QUERIES * TILE_VECTORS):
            keys[i] = splat(INFINITE)
        for v in range(vectors_in(count)):
            if is_nearest:
                take_nearest(&packets[v], keys + v, TILE_VECTORS, tags, TILE_QUERIES)
                continue
            set_aside(&packets[v], keys + v, TILE_VECTORS, tags, TILE_QUERIES)
            if packets[v].waiting >= INSERT_AT or first + TILE_QUERIES >= index.n:
                if search.radii:
                    insert_waiting(&packets[v], False)
                else:
                    insert_waiting(&packets[v], True)
    for v in range(vectors_in(count)):
        if not write_packet(&packets[v], index, search):
            return False
    return True


cdef Status search(const Index* index, const Search* search, Py_ssize_t start, Py_ssize_t stop,
                   Py_ssize_t* bad_query) noexcept nogil:
    """Brute force: in packets while they suit, then by the screen where it helps, or the scan."""
    start = scan_packets(scan_panel, index, search, start, stop)
    return scan_batches(scan, index, search, NULL, start, stop, bad_query) if start < stop else OK


cdef Status search_paired(const Pairing* pairing, const Index* index, const Search* search,
                          Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* bad_query) noexcept nogil:
    return scan_batches(scan, index, search, pairing, start, stop, bad_query)


cdef Status fill(const Index* index, const void* queries, Block block, Output output,
                 Py_ssize_t* bad_query) noexcept nogil:
    """One block of a matrix, in pieces: a batch of queries against a slab of packed rows."""
    cdef Py_ssize_t slab_rows = TILE_ROWS if block.query_stop < TILE_QUERIES else round_up(
        min(<Py_ssize_t>(SLAB_BYTES // sizeof(real)) // index.d + 1, index.n), TILE_ROWS)
    cdef real* slab = <real*>allocate(slab_rows * index.d * sizeof(real))
    cdef Formula[BATCH] formulas
    cdef Status status = OK if slab else NO_MEMORY
    cdef Block piece = block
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
    cdef Py_ssize_t d = index.d, count = piece.row_stop - piece.row_start
    cdef const real* rows = (<RowStore*>index.store).rows + piece.row_start * d
    for v in range(vectors_in(round_up(count, TILE_ROWS))):
        row = v * LANES
        some = rows + min(row, count - 1) * d
        if not are_safe(index, some, lanes_in(count - row)):
            return OUT_OF_RANGE
        pack(some, max(count - row, 1), LANES, d,
             slab + (row - row % TILE_ROWS) * d + row % TILE_ROWS, TILE_ROWS)
    return OK


cdef inline void fill_piece(const Index* index, const real* queries, const Formula* formulas,
                            Block piece, const real* slab, const Output* output) noexcept nogil:
    """A piece of a matrix, tile by tile. The queries of a tile share a formula."""
    cdef const real* tile[TILE_QUERIES]
    cdef Vector[TILE_QUERIES * TILE_VECTORS] keys
    cdef Py_ssize_t query = piece.query_start, d = index.d
    cdef bint has_far_rows, is_narrow = d * sizeof(real) <= MOST_STREAMED_BYTES
    cdef bint streams = (
        (d <= MOST_STREAMED_COLUMNS or index.n <= TILE_ROWS // 2 or piece.query_stop < TILE_QUERIES)
        and output.transform == DISTANCE and output.layout != CONDENSED
        and index.metric.root in (SQUARE_ROOT, NO_ROOT))
    while query < piece.query_stop:
        formula, count = formulas[query - piece.query_start], 0
        root = root_of(&index.metric, formula)
        if streams and (formula == SQUARES or formula == ABSOLUTES and is_narrow):
            target = cell_of(index, output[0], query, piece.row_start)
            count = piece.row_stop - piece.row_start
            if formula == SQUARES:
                stream(<Squares*>NULL, index, queries + query * d, slab, count, target)
            else:
                stream(<Absolutes*>NULL, index, queries + query * d, slab, count, target)
            query += 1
            continue
        has_far_rows = formula == RESCALED and is_ordinary(index, queries + query * d, 1)
        while (count < min(<Py_ssize_t>TILE_QUERIES, piece.query_stop - query)
               and formulas[query + count - piece.query_start] == formula
               and (formula != RESCALED
                    or is_ordinary(index, queries + (query + count) * d, 1) == has_far_rows)):
            tile[count] = queries + (query + count) * d
            count += 1
        for t in range(ceil_div(piece.row_stop - piece.row_start, TILE_ROWS)):
            row = piece.row_start + t * TILE_ROWS
            if output.layout == CONDENSED and row + TILE_ROWS <= query:
                continue
            cells = Block(query, query + count, row, piece.row_stop)
            prefetch_tile(index, cells, output[0])
            panel = slab + (row - piece.row_start) * d
            measure_tile(index, index.metric.formula if has_far_rows else formula, panel, tile,
                         count, keys)
            if has_far_rows:
                root_or_rescale(index, panel, tile, count, keys)
            write_tile(index, root, keys, cells, output[0])
        query += count


cdef seldom root_or_rescale(const Index* index, const real* panel, const real** queries,
                            Py_ssize_t count, Vector* keys) noexcept nogil:
    """From a tile's keys to its distances. Far rows, whose keys overflowed, are measured again."""
    cdef Vector rescaled
    for i in range(count * TILE_VECTORS):
        far = equal(keys[i], splat(INFINITE))
        keys[i] = take_root(&index.metric, index.metric.root, keys[i])
        if bits(far):
            measure(<Rescaled*>NULL, &index.metric,
                    Tile(POINTS, panel + i % TILE_VECTORS * LANES, TILE_ROWS, 1,
                         queries + i // TILE_VECTORS, 1), &rescaled)
            keys[i] = choose(far, rescaled, keys[i])


cdef inline unrolled stream(formula_t* formula, const Index* index, const real* query,
                            const real* slab, Py_ssize_t count, real* target) noexcept nogil:
    """One query's distances. In a loop this short, the roots and stores overlap the next sums."""
    cdef Vector[TILE_VECTORS] keys
    cdef bint rooted = index.metric.root == SQUARE_ROOT
    cdef Py_ssize_t whole = count - count % TILE_ROWS, d = index.d
    for t in range(whole // TILE_ROWS):
        row = t * TILE_ROWS
        measure(formula, &index.metric,
                Tile(POINTS, slab + row * d, TILE_ROWS, TILE_VECTORS, &query, 1), keys)
        for v in range(TILE_VECTORS):
            store(target + row + v * LANES, square_root(keys[v]) if rooted else keys[v])
    for vector in range(vectors_in(count - whole)):
        row = whole + vector * LANES
        measure(formula, &index.metric,
                Tile(POINTS, slab + whole * d + (row - whole), TILE_ROWS, 1, &query, 1), keys)
        store_up_to(target + row, count - row, square_root(keys[0]) if rooted else keys[0])


cdef inline real* cell_of(const Index* index, Output output, Py_ssize_t query,
                          Py_ssize_t row) noexcept nogil:
    return <real*>output.matrix + (query * index.n + row - (
        (query + 1) * (query + 2) // 2 if output.layout == CONDENSED else 0))


cdef inline unrolled prefetch_tile(const Index* index, Block tile, Output output) noexcept nogil:
    for query in range(tile.query_start, tile.query_stop):
        for byte in range(0, TILE_ROWS * sizeof(real), 64):
            prefetch(<char*>cell_of(index, output, query, tile.row_start) + byte + 63)


cdef inline unrolled write_tile(const Index* index, Root root, Vector* keys, Block tile,
                                Output output) noexcept nogil:
    cdef Py_ssize_t size = (tile.query_stop - tile.query_start) * TILE_VECTORS
    cdef Py_ssize_t count = min(tile.row_stop - tile.row_start, <Py_ssize_t>TILE_ROWS)
    # A loop for each step, so that none branches for a vector.
    if root == SQUARE_ROOT:
        for i in range(size):
            keys[i] = square_root(keys[i])
    elif root == COSINE:
        for i in range(size):
            keys[i] = take_root(&index.metric, COSINE, keys[i])
    elif root != NO_ROOT:
        for i in range(size):
            keys[i] = take_root(&index.metric, root, keys[i])
    if output.transform == INVERSE:
        for i in range(size):
            keys[i] = splat(1) / (splat(1) + keys[i])
    elif output.transform != DISTANCE:
        for i in range(size):
            keys[i] = splat(output.transform == COMPLEMENT) - keys[i]
    for query in range(tile.query_start, tile.query_stop):
        target = cell_of(index, output, query, tile.row_start)
        skipped = max(query + 1 - tile.row_start, 0) if output.layout == CONDENSED else 0
        if skipped == 0 and count == TILE_ROWS:
            for i in range(TILE_VECTORS):
                store(target + i * LANES, keys[i])
        else:
            for v in range(vectors_in(count - skipped)):
                i = skipped + v * LANES
                store_up_to(target + i, count - i, load_up_to(<real*>keys + i, count - i, 0))
        keys += TILE_VECTORS


cdef inline void mirror(real* matrix, Py_ssize_t n, Block piece) noexcept nogil:
    """Copy the part of a piece that lies left of the diagonal's square to above it.

    Copying down instead would make the first piece touch every page of the matrix at once.
    """
    cdef const real* rows[LANES]
    cdef Py_ssize_t query = piece.query_start, first = piece.row_start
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


cdef Status pair(const Index* index, const void* queries, Py_ssize_t start, Py_ssize_t stop,
                 void* distances, Py_ssize_t* bad_query) noexcept nogil:
    """From query i to row i, for each i."""
    cdef Py_ssize_t d = index.d
    cdef Py_ssize_t step = round_up(min(CHECKED_CELLS // d + 1, <Py_ssize_t>BATCH), LANES)
    cdef const real* rows = (<RowStore*>index.store).rows
    cdef real* panel = <real*>allocate(2 * d * sizeof(Vector))
    cdef Formula[BATCH] formulas
    cdef Status status = OK if panel else NO_MEMORY
    while start < stop and status == OK:
        last = min(start + step, stop)
        status = choose_formulas(index, <const real*>queries, start, last, formulas, bad_query)
        if not are_safe(index, rows + start * d, last - start):
            status = OUT_OF_RANGE
        for v in range(vectors_in(last - start) if status == OK else 0):
            first = start + v * LANES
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
    cdef real[LANES] distances
    cdef Vector plain, rescaled
    cdef int exceptions = 0
    measure_vector(index, metric.formula, PAIRS, panel, queries, &plain)
    plain = take_root(metric, root_of(metric, metric.formula), plain)
    for i in range(count):
        exceptions += formulas[i] != metric.formula
    if not exceptions:
        return plain
    measure_vector(index, RESCALED, PAIRS, panel, queries, &rescaled)
    store(distances, plain)
    for i in range(count):
        if formulas[i] == RESCALED and not (distances[i] < INFINITE
                                            and is_ordinary(index, queries + i, LANES)):
            distances[i] = lane(rescaled, i)
    return load(distances)


cdef inline Status choose_formulas(const Index* index, const real* queries, Py_ssize_t start,
                                   Py_ssize_t stop, Formula* formulas,
                                   Py_ssize_t* bad_query) noexcept nogil:
    cdef bint plain = all_plain(index, queries + start * index.d, stop - start)
    cdef Status status = OK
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
    return index.bounded == index.n or cannot_overflow(index, rows, count)


cdef Kernels table = Kernels(lay_out_owner, stage_of, build, search, search_cost, copy_rows,
                             copy_row)
cdef MatrixKernels matrix_table = MatrixKernels(
    Kernels(lay_out_view, stage_of, build, search, search_cost, copy_rows, copy_row), fill, pair,
    pair_cost)
cdef PairKernels pair_table = PairKernels(can_pair, list_length, lay_out_lists, meet, search_paired)
kernels = PyCapsule_New(&table, NULL, NULL)
pair_kernels = PyCapsule_New(&pair_table, NULL, NULL)
matrix_kernels = PyCapsule_New(&matrix_table, NULL, NULL)
