"""The screen for an index's own rows, in which a pair's code key serves both rows.

Each row has a small list, which becomes its shortlist once every block of rows has met every other.
A block is in one meeting of each round, so threads need no locks. See docs/screen.md.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .code_products cimport (BYTES, LESSER_BYTES, Panel, Product, first_rows, pack_words, panel_at,
                             score_tile, scores_above)
from .collector cimport keep_before
from .memory cimport Arena, allocate, carve
from .neighbor_ties cimport tag_of
from .scan_layout cimport grid_of, row_at
from .screen_codes cimport (MOST_WORDS, PANEL_ROWS, Grid, encode, length, query_words,
                            recall_as_query)
from .screen_pairing cimport LONGEST_LIST, Pairing
from .select cimport select
from .shortlist cimport Shortlist, as_key, set_limit, threshold_for, window_of
from .simd cimport (EPSILON, INFINITE, TILE_QUERIES, TILE_VECTORS, WORD_LANES, Words, ceil_div,
                    load_words, lowest_bit, real, round_up, seldom, splat_word, unrolled,
                    words_above)
from .structs cimport NO_MEMORY, OK, Index, Status


cdef enum:
    BLOCK_ROWS = 1024  # at most; they share each packing, and their codes stay in the cache


cdef struct List:
    int32_t count, trim_at
    int32_t bias  # Added to its scores as a query, it leaves minus half the code key.
    real window
    double limit


cdef struct Rows:
    Py_ssize_t start, stop


cdef struct Passing:
    # Of a tile. For each query: the rows that its own list takes, and those whose lists take it.
    Words scores[TILE_QUERIES][TILE_VECTORS]
    uint64_t rows[2 * TILE_QUERIES]


cdef inline Py_ssize_t list_length(const Index* index, const void* row, const void* keys,
                                   Py_ssize_t k, Py_ssize_t count) noexcept nogil:
    """Roughly how long a row's list would be, from the keys of its nearest rows, itself first."""
    cdef const Grid* grid = grid_of(index)
    cdef int32_t[MOST_WORDS] words
    cdef double reach = (length((<real*>keys)[k], grid.squares)
                         + window_of(grid, encode(grid, <real*>row, True, words)) / grid.scale)
    while count > k and length((<real*>keys)[count - 1], grid.squares) > reach:
        count -= 1
    return count


cdef inline void lay_out_lists(Pairing* pairing, const Index* index, int threads,
                               Arena* arena) noexcept nogil:
    """A round has as many meetings for each thread, if there are enough panels."""
    cdef Py_ssize_t padded = round_up(index.n, PANEL_ROWS)
    pairing.blocks = min(round_up(index.n // BLOCK_ROWS + 2, 2 * threads) - 1,
                         (padded // PANEL_ROWS - 1) | 1)
    pairing.thresholds = <int32_t*>carve(arena, padded * sizeof(int32_t))
    pairing.lists = carve(arena, index.n * sizeof(List))
    pairing.entries = carve(arena, index.n * 2 * pairing.capacity * sizeof(real))
    if arena.memory:
        memset(pairing.thresholds + index.n, 0, (padded - index.n) * sizeof(int32_t))


cdef inline List* list_of(const Pairing* pairing, Py_ssize_t row) noexcept nogil:
    return <List*>pairing.lists + row


cdef inline real* keys_of(const Pairing* pairing, Py_ssize_t row) noexcept nogil:
    """Their rows follow, `capacity` later."""
    return <real*>pairing.entries + row * 2 * pairing.capacity


cdef inline void begin_lists(const Pairing* pairing, const Index* index, Rows rows) noexcept nogil:
    cdef int32_t[MOST_WORDS] words
    for row in range(rows.start, rows.stop):
        encoded = encode(grid_of(index), row_at(index, row), True, words)
        list_of(pairing, row)[0] = List(
            0, <int32_t>min(2 * pairing.k + 16, pairing.capacity), <int32_t>-(encoded.norm >> 1),
            <real>window_of(grid_of(index), encoded), INFINITE)
        pairing.thresholds[row] = threshold_for(0, INFINITE)


cdef inline void cut(const Pairing* pairing, Py_ssize_t row, double limit) noexcept nogil:
    cdef List* kept = list_of(pairing, row)
    cdef real* keys = keys_of(pairing, row)
    kept.limit = min(kept.limit, limit)
    kept.count = <int32_t>keep_before(keys, keys + pairing.capacity, kept.count, as_key(kept.limit),
                                      INFINITE)
    kept.trim_at = <int32_t>min(2 * max(<Py_ssize_t>kept.count, pairing.k) + 16, pairing.capacity)
    pairing.thresholds[row] = threshold_for(0, kept.limit)


cdef inline seldom trim(const Pairing* pairing, bint squares, Py_ssize_t row) noexcept nogil:
    """Make room by the usual guess, or else by whatever limit does, even through a tie."""
    cdef const List* kept = list_of(pairing, row)
    cdef const real* keys = keys_of(pairing, row)
    cdef Py_ssize_t most = pairing.capacity * 7 // 8
    cdef real[LONGEST_LIST] spare
    cdef double reach = kept.window + length(max(select(keys, kept.count, pairing.k - 1, spare), 0),
                                             squares)
    cut(pairing, row, reach * reach if squares else reach)
    if kept.count > most:
        cut(pairing, row, select(keys, kept.count, most, spare) * (1 - 2.0 * EPSILON) - 1)


cdef inline seldom add_passing(const Pairing* pairing, bint squares, Py_ssize_t first_query,
                               Py_ssize_t first_row, const Passing* passing,
                               unsigned pending) noexcept nogil:
    """In one loop for both directions, which has the fewest branches to guess."""
    cdef Pairing now = pairing[0]
    while pending:
        j = lowest_bit(pending)
        pending &= pending - 1
        q, rows = j >> 1, passing.rows[j]
        while rows:
            i = lowest_bit(rows)
            rows &= rows - 1
            owner = first_row + i if j & 1 else first_query + q
            kept = list_of(&now, owner)
            entry = keys_of(&now, owner) + kept.count
            kept.count += 1
            entry[0] = -2 * <real>(<int32_t*>passing.scores[q])[i]
            entry[now.capacity] = tag_of(first_row + i + first_query + q - owner)
            if kept.count == kept.trim_at:
                trim(pairing, squares, owner)


cdef inline unrolled meet_tile(const Pairing* pairing, Product product, Rows queries,
                               const int32_t* words, Rows rows, Panel panel) noexcept nogil:
    cdef const int32_t* tile[TILE_QUERIES]
    cdef Words[TILE_QUERIES][TILE_VECTORS] scores
    cdef Passing passing
    cdef uint64_t wanted, for_query, for_rows
    cdef unsigned pending = 0
    for q in range(TILE_QUERIES):
        tile[q] = words + q * panel.words
    score_tile(product, panel, TILE_VECTORS, tile, TILE_QUERIES, scores[0])
    for q in range(TILE_QUERIES):
        query = min(queries.start + q, queries.stop - 1)
        wanted = first_rows(rows.stop - rows.start) if queries.start + q == query else 0
        for_rows = 0
        if query >= rows.start:  # Where a block meets itself, a query takes only later rows.
            wanted &= ~first_rows(query + 1 - rows.start)
        for v in range(TILE_VECTORS):
            scores[q][v] = scores[q][v] + splat_word(list_of(pairing, query).bias)
            for_rows |= <uint64_t>words_above(scores[q][v], load_words(
                pairing.thresholds + rows.start + v * WORD_LANES)) << (v * WORD_LANES)
            passing.scores[q][v] = scores[q][v]
        for_query = wanted & scores_above(scores[q], pairing.thresholds[query])
        for_rows &= wanted
        passing.rows[2 * q], passing.rows[2 * q + 1] = for_query, for_rows
        pending |= <unsigned>((for_query != 0) + 2 * (for_rows != 0)) << (2 * q)
    if pending:
        add_passing(pairing, product == BYTES, queries.start, rows.start, &passing, pending)


cdef inline void meet_blocks(const Pairing* pairing, const Grid* grid, Rows queries, Rows rows,
                             int32_t* packed, int32_t* words) noexcept nogil:
    """`queries` is `rows`, or a block before it."""
    cdef const int32_t* unpacked[WORD_LANES]
    for i in range(round_up(queries.stop - queries.start, TILE_QUERIES)):
        recall_as_query(grid, min(queries.start + i, queries.stop - 1), words + i * grid.words)
    for t in range(ceil_div(rows.stop - rows.start, PANEL_ROWS)):
        first = rows.start + t * PANEL_ROWS
        some, panel = Rows(first, min(first + PANEL_ROWS, rows.stop)), panel_at(grid, first)
        for v in range(TILE_VECTORS):
            for i in range(WORD_LANES):
                unpacked[i] = panel.codes + (v * WORD_LANES + i) * grid.words
            pack_words(unpacked, grid.words, packed + v * WORD_LANES)
        panel.codes = packed
        stop = min(queries.stop, some.stop)
        for tile in range(ceil_div(stop - queries.start, TILE_QUERIES)):
            few = Rows(queries.start + tile * TILE_QUERIES, stop)
            codes = words + tile * TILE_QUERIES * grid.words
            if grid.squares:
                meet_tile(pairing, BYTES, few, codes, some, panel)
            else:
                meet_tile(pairing, LESSER_BYTES, few, codes, some, panel)


cdef inline Rows block_at(const Pairing* pairing, Py_ssize_t n, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t panels = ceil_div(n, PANEL_ROWS)
    return Rows(block * panels // pairing.blocks * PANEL_ROWS,
                min((block + 1) * panels // pairing.blocks * PANEL_ROWS, n))


cdef inline Status meet(const Pairing* pairing, const Index* index, Py_ssize_t start,
                        Py_ssize_t stop) noexcept nogil:
    """Meeting m of round r is of the blocks r + m and r - m, in a circle."""
    cdef const Grid* grid = grid_of(index)
    cdef Py_ssize_t blocks = pairing.blocks, panel_words = query_words(grid) * PANEL_ROWS
    cdef int32_t* packed = <int32_t*>allocate(
        (panel_words + (index.n // blocks + 3 * PANEL_ROWS) * grid.words) * sizeof(int32_t))
    if not packed:
        return NO_MEMORY
    for meeting in range(start, stop):
        one, other = (pairing.round + meeting) % blocks, (pairing.round + blocks - meeting) % blocks
        queries = block_at(pairing, index.n, min(one, other))
        rows = block_at(pairing, index.n, max(one, other))
        if pairing.round == 0:
            begin_lists(pairing, index, queries)
            begin_lists(pairing, index, rows)
        meet_blocks(pairing, grid, queries, rows, packed, packed + panel_words)
    free(packed)
    return OK


cdef inline void take_list(const Pairing* pairing, Shortlist* kept) noexcept nogil:
    cdef Py_ssize_t row = kept.best.position
    kept.count = list_of(pairing, row).count
    memcpy(kept.keys, keys_of(pairing, row), kept.count * sizeof(real))
    memcpy(kept.rows, keys_of(pairing, row) + pairing.capacity, kept.count * sizeof(real))
    set_limit(kept, list_of(pairing, row).limit)
