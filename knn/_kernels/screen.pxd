"""Skip most of a scan by comparing 8-bit codes: offer every row's to each query's shortlist."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from .cancel cimport is_cancelled
from .code_products cimport (BYTES, CROSSED_QUERIES, CROSSED_ROWS, LESSER_BYTES, PAIRS_AT_ONCE,
                             Panel, Product, first_rows, multiply_crosswise, multiply_pairs,
                             pack_words, panel_at, score_tile, scores_above)
from .neighbor_ties cimport tag_of
from .screen_codes cimport PANEL_ROWS, Grid
from .screen_regions cimport Members, member
from .shortlist cimport KEEP_COST, Shortlist, keep, make_room
from .simd cimport (TILE_QUERIES, TILE_VECTORS, WORD_LANES, Words, ceil_div, load_words, lowest_bit,
                    maximum_words, prefetch_all, real, round_up, seldom, splat_word, unrolled,
                    words_above)
from .structs cimport Index, Search


cdef enum:
    READ_AHEAD = 3072  # words
    MOST_UNPACKED_QUERIES = 32
    PACKING_COLUMNS = 16  # Packing so many costs as much as adding up one query's lanes.


cdef struct Screening:
    const Index* index
    const Grid* grid
    Members members  # of the grid's region
    Shortlist* shortlists
    Py_ssize_t count
    real* spare  # a panel of rows
    int32_t* spare_codes  # a panel of codes


cdef inline void keep_passing(const Screening* work, Shortlist* kept, const Words* scores,
                              Py_ssize_t first) noexcept nogil:
    cdef uint64_t passing = scores_above(scores, kept.threshold)
    cdef Py_ssize_t before = kept.count
    cdef Members members = work.members
    passing &= first_rows(members.count - first)
    while passing:
        i = lowest_bit(passing)
        passing &= passing - 1
        keep(kept, kept.norm - 2.0 * (<int32_t*>scores)[i], tag_of(member(members, first + i)))
    kept.best.effort += (kept.count - before) * KEEP_COST // (work.index.d + 2)
    if kept.count >= kept.trim_at:
        make_room(work.index, kept, first + PANEL_ROWS, work.spare)


cdef inline unrolled screen_tile(const Screening* work, Product product, Panel panel,
                                 Shortlist* shortlists, int n_queries,
                                 Py_ssize_t first) noexcept nogil:
    cdef const int32_t* queries[TILE_QUERIES]
    cdef Words[TILE_QUERIES][TILE_VECTORS] scores, spilled
    cdef unsigned passing = 0
    for q in range(n_queries):
        queries[q] = shortlists[q].words
    score_tile(product, panel, TILE_VECTORS, queries, n_queries, scores[0])
    for q in range(n_queries):
        most = scores[q][0]
        for v in range(1, TILE_VECTORS):
            most = maximum_words(most, scores[q][v])
        passing |= <unsigned>(words_above(most, splat_word(shortlists[q].threshold)) != 0) << q
    if not passing:
        return
    for q in range(n_queries):
        for v in range(TILE_VECTORS):
            spilled[q][v] = scores[q][v]
    while passing:
        q = lowest_bit(passing)
        passing &= passing - 1
        keep_passing(work, &shortlists[q], spilled[q], first)


cdef inline unrolled prefetch_codes(const Screening* work, Py_ssize_t first,
                                    Py_ssize_t count) noexcept nogil:
    for i in range(first, first + count):
        prefetch_all(work.grid.codes + member(work.members, i) * work.grid.words, work.grid.d)


cdef inline unrolled screen_rows(const Screening* work, Product product, const int32_t** rows,
                                 const int32_t* biases, Py_ssize_t first) noexcept nogil:
    """A panel's rows where they are stored, for queries too few to pack them."""
    cdef const int32_t* queries[MOST_UNPACKED_QUERIES]
    cdef Words[MOST_UNPACKED_QUERIES][TILE_VECTORS] scores
    cdef Py_ssize_t words = work.grid.words, count = work.count
    cdef Py_ssize_t ahead = 0 if work.members.rows else READ_AHEAD + PAIRS_AT_ONCE * words
    cdef Py_ssize_t rows_ahead = READ_AHEAD // words + CROSSED_ROWS
    cdef Words products
    for q in range(round_up(count, CROSSED_QUERIES)):
        queries[q] = work.shortlists[min(q, count - 1)].words
    if count == 1:
        for v in range(TILE_VECTORS):
            multiply_pairs(product, words, rows + v * WORD_LANES, queries, 0, WORD_LANES, ahead,
                           &scores[0][v])
    for some in range(PANEL_ROWS // CROSSED_ROWS if count > 1 else 0):
        row = some * CROSSED_ROWS
        prefetch_codes(work, first + row + rows_ahead, CROSSED_ROWS)
        for t in range(ceil_div(count, CROSSED_QUERIES)):
            multiply_crosswise(product, words, rows + row, queries + t * CROSSED_QUERIES, &products)
            for q in range(CROSSED_QUERIES):
                memcpy(<int32_t*>scores[t * CROSSED_QUERIES + q] + row,
                       <int32_t*>&products + q * CROSSED_ROWS, 4 * CROSSED_ROWS)
    for q in range(count):
        for v in range(TILE_VECTORS):
            scores[q][v] = scores[q][v] + load_words(biases + v * WORD_LANES)
        if scores_above(scores[q], work.shortlists[q].threshold):
            keep_passing(work, &work.shortlists[q], scores[q], first)


cdef inline bint packs(const Screening* work) noexcept nogil:
    return work.count > min(work.grid.d // PACKING_COLUMNS, <Py_ssize_t>MOST_UNPACKED_QUERIES)


cdef inline seldom gather_panel(const Screening* work, Py_ssize_t first, int32_t* biases,
                                Panel* panel) noexcept nogil:
    """Pack a panel of codes that are stored by row, or for few queries screen it as it is.

    It is not inlined, as its constants would take the registers that a tile needs.
    """
    cdef const Grid* grid = work.grid
    cdef const int32_t* rows[PANEL_ROWS]
    if work.members.rows:
        for i in range(PANEL_ROWS):
            row = member(work.members, first + i)
            rows[i], biases[i] = grid.codes + row * grid.words, grid.biases[row]
        panel.biases = biases
    else:
        for i in range(PANEL_ROWS):
            rows[i] = panel.codes + i * panel.words
    if packs(work):
        for v in range(TILE_VECTORS):
            pack_words(rows + v * WORD_LANES, grid.words, work.spare_codes + v * WORD_LANES)
        panel.codes = work.spare_codes
    elif grid.squares:
        screen_rows(work, BYTES, rows, panel.biases, first)
    else:
        screen_rows(work, LESSER_BYTES, rows, panel.biases, first)


cdef inline unrolled screen_panel(const Screening* work, Product product,
                                  Py_ssize_t first) noexcept nogil:
    cdef const Grid* grid = work.grid
    cdef int32_t[PANEL_ROWS] biases
    cdef Panel panel = panel_at(grid, first)
    cdef Py_ssize_t count = work.count, ahead = 0  # rows to prefetch for each tile
    if grid.by_row:
        gather_panel(work, first, biases, &panel)
        if not packs(work):
            return
        ahead = ceil_div(PANEL_ROWS, count // TILE_QUERIES)
    for t in range(count // TILE_QUERIES):
        # Packing reads in an order that the processor cannot foresee.
        prefetch_codes(work, first + PANEL_ROWS + t * ahead, min(ahead, PANEL_ROWS - t * ahead))
        screen_tile(work, product, panel, work.shortlists + t * TILE_QUERIES, TILE_QUERIES, first)
    for q in range(count - count % TILE_QUERIES, count):
        screen_tile(work, product, panel, work.shortlists + q, 1, first)


cdef inline void screen(const Screening* work, const Search* search) noexcept nogil:
    """Offer every member's codes to every shortlist."""
    for t in range(ceil_div(work.members.count, PANEL_ROWS)):
        first = t * PANEL_ROWS
        if first % 1024 == 0 and (not any_active(work)
                                  or is_cancelled(search, 1024 * work.count * work.grid.d)):
            return
        if work.grid.squares:
            screen_panel(work, BYTES, first)
        else:
            screen_panel(work, LESSER_BYTES, first)


cdef inline bint any_active(const Screening* work) noexcept nogil:
    for q in range(work.count):
        if work.shortlists[q].limit >= 0:
            return True
    return False
