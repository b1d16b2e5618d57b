"""Sums of products of 8-bit codes: a tile of them, or one. They are exact integers."""

from libc.stdint cimport int32_t, uint64_t

from .screen_codes cimport PANEL_ROWS, Grid
from .simd cimport (TILE_QUERIES, TILE_VECTORS, WORD_LANES, Words, ceil_div, dot_bytes, dot_shorts,
                    highest_bit, load_words, lowest_bit, minimum_bytes, prefetch, splat_word,
                    store_words, unrolled, words_above, zip_high_words, zip_low_words)


cdef enum:
    PAIRS_AT_ONCE = 4  # which hide each other's latency
    CROSSED_QUERIES = 4
    CROSSED_ROWS = WORD_LANES // CROSSED_QUERIES


cdef enum Product:
    BYTES  # The query's are signed.
    LESSER_BYTES  # no product but the lesser of the two, for Manhattan distance
    SHORTS  # of 16 bits, and with no biases


cdef inline Words add_products(Product product, Words sums, Words panel,
                               Words query) noexcept nogil:
    if product == LESSER_BYTES:
        return dot_bytes(sums, minimum_bytes(panel, query), splat_word(0x01010101))
    return dot_bytes(sums, panel, query) if product == BYTES else dot_shorts(sums, panel, query)


cdef struct Panel:
    const int32_t* codes
    Py_ssize_t words, stride  # from one word of a row to its next
    const int32_t* biases


cdef inline unrolled score_tile(Product product, Panel panel, int n_vectors,
                                const int32_t** queries, int n_queries,
                                Words* scores) noexcept nogil:
    """scores[q * n_vectors + v] gets vector v's biases, plus its products with query q."""
    cdef Words[TILE_QUERIES][TILE_VECTORS] sums
    cdef const int32_t* codes = panel.codes
    for q in range(n_queries):
        for v in range(n_vectors):
            sums[q][v] = (splat_word(0) if product == SHORTS
                          else load_words(panel.biases + v * WORD_LANES))
    for word in range(panel.words):
        for q in range(n_queries):
            for v in range(n_vectors):
                sums[q][v] = add_products(product, sums[q][v], load_words(codes + v * WORD_LANES),
                                          splat_word(queries[q][word]))
        codes += panel.stride
    for q in range(n_queries):
        for v in range(n_vectors):
            scores[q * n_vectors + v] = sums[q][v]


cdef inline uint64_t scores_above(const Words* scores, int32_t threshold) noexcept nogil:
    """A bit for each row of a panel."""
    cdef uint64_t passing = 0
    for v in range(TILE_VECTORS):
        passing |= <uint64_t>words_above(scores[v], splat_word(threshold)) << (v * WORD_LANES)
    return passing


cdef inline uint64_t first_rows(Py_ssize_t remaining) noexcept nogil:
    return ~0ULL >> (64 - min(remaining, <Py_ssize_t>PANEL_ROWS))


cdef inline unrolled multiply_pairs(Product product, Py_ssize_t words, const int32_t** rows,
                                    const int32_t** queries, int step, Py_ssize_t count,
                                    Py_ssize_t ahead, Words* products) noexcept nogil:
    """Lane i gets the products of rows[i] and queries[i * step], for up to a vector of pairs.

    The pointers are padded to a whole vector. Past a row's end, the query's zeros cancel the next.
    What lies `ahead` words past adjacent rows is prefetched, in the order of memory.
    """
    cdef Words[WORD_LANES] sums
    cdef Words[PAIRS_AT_ONCE] some
    cdef Py_ssize_t vectors = (words + WORD_LANES - 1) >> lowest_bit(WORD_LANES)
    for group in range(WORD_LANES // PAIRS_AT_ONCE):
        first = group * PAIRS_AT_ONCE
        for i in range(PAIRS_AT_ONCE):
            some[i] = splat_word(0)
        for v in range(vectors if first < count else 0):
            for i in range(PAIRS_AT_ONCE):
                if ahead:
                    prefetch(rows[first] + ahead + (v * PAIRS_AT_ONCE + i) * WORD_LANES)
                some[i] = add_products(product, some[i],
                                       load_words(rows[first + i] + v * WORD_LANES),
                                       load_words(queries[(first + i) * step] + v * WORD_LANES))
        for i in range(PAIRS_AT_ONCE):
            sums[first + i] = some[i]
    add_across(sums, products)


cdef inline unrolled multiply_crosswise(Product product, Py_ssize_t words, const int32_t** rows,
                                        const int32_t** queries, Words* products) noexcept nogil:
    """Likewise for a few rows with each of a few queries. The lanes go query by query."""
    cdef Words[WORD_LANES] sums
    for i in range(WORD_LANES):
        sums[i] = splat_word(0)
    for v in range((words + WORD_LANES - 1) >> lowest_bit(WORD_LANES)):
        for i in range(WORD_LANES):
            sums[i] = add_products(product, sums[i],
                                   load_words(rows[i % CROSSED_ROWS] + v * WORD_LANES),
                                   load_words(queries[i // CROSSED_ROWS] + v * WORD_LANES))
    add_across(sums, products)


cdef inline unrolled add_across(Words* sums, Words* totals) noexcept nogil:
    for i in range(WORD_LANES - 1, 0, -1):  # Fold the halves, until lane i has vector i's sum.
        half = 1 << highest_bit(i)
        sums[i - half] = (zip_low_words(sums[i - half], sums[i])
                          + zip_high_words(sums[i - half], sums[i]))
    totals[0] = sums[0]


cdef inline Panel panel_at(const Grid* grid, Py_ssize_t first_row) noexcept nogil:
    """Of a grid that is stored in panels."""
    return Panel(grid.codes + first_row * grid.words, grid.words, PANEL_ROWS,
                 grid.biases + first_row)


cdef inline void pack_words(const int32_t** rows, Py_ssize_t words, int32_t* panel) noexcept nogil:
    """A vector of rows into a panel, which gets whole vectors of words."""
    cdef Words[WORD_LANES] square, zipped
    for block in range(ceil_div(words, WORD_LANES)):
        for i in range(WORD_LANES):
            square[i] = load_words(rows[i] + block * WORD_LANES)
        for _ in range(lowest_bit(WORD_LANES)):
            for i in range(WORD_LANES // 2):
                zipped[2 * i] = zip_low_words(square[i], square[i + WORD_LANES // 2])
                zipped[2 * i + 1] = zip_high_words(square[i], square[i + WORD_LANES // 2])
            for i in range(WORD_LANES):
                square[i] = zipped[i]
        for i in range(WORD_LANES):
            store_words(panel + (block * WORD_LANES + i) * PANEL_ROWS, square[i])
