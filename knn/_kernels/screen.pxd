"""Skip most of a scan by comparing 8-bit codes. docs/screen.md derives the bound.

A shortlist keeps the rows whose codes lie within a limit of the query's. Only those are measured.
The limit is a guess while the scan runs. At the end it is checked against the proven one, and a
query whose guess was too tight, or that keeps too many rows, is left to the plain scan.
"""

from libc.math cimport floor, sqrt
from libc.stdint cimport INT32_MIN, int32_t, uint64_t

from .cancel cimport is_cancelled
from .collector cimport Best, is_left_out, keep_before, offer, trim_to_k
from .formulas cimport measure_vector
from .neighbor_ties cimport row_of, tag_of
from .pack cimport pack_vector
from .scan_layout cimport RowStore
from .screen_codes cimport PANEL_ROWS, Encoded, Grid, encode, length, panel_of
from .select cimport append, select
from .simd cimport (CODE_LEVELS, EPSILON, INFINITE, LANES, LARGEST, SMALLEST, TILE_QUERIES,
                    TILE_VECTORS, WORD_LANES, Vector, Words, at_most, bits, ceil_div, dot_bytes,
                    first_lanes, load, load_words, lowest_bit, maximum_words, minimum_bytes, real,
                    round_up, splat, splat_word, unrolled, vectors_in, words_above)
from .structs cimport Index, Search
from .tile cimport POINTS


cdef enum:
    MEASURE_COST = 10  # of a kept row, in rows of the plain scan
    KEEP_COST = 100  # of keeping a row, in cells of the plain scan


cdef struct Shortlist:
    int32_t threshold  # Rows that score above this are within the limit.
    const int32_t* words
    const real* query
    Best* best
    real* keys  # between codes, of the rows that await measuring
    real* rows
    Py_ssize_t count, trim_at, capacity, measured
    Py_ssize_t n_rough  # how many keys have been replaced by rough ones
    bint squares  # whether keys are squared distances
    double norm
    double slack  # the most that rounding can add to a distance, in steps
    double window  # how far past the k-th code distance the guess reaches
    double limit  # negative once the shortlist has given up


cdef inline Py_ssize_t shortlist_capacity(Py_ssize_t k) noexcept nogil:
    return round_up(4 * k + 2048, 16)


cdef inline double rounding_factor(const Index* index) noexcept nogil:
    return 1 + 2 * EPSILON * (index.d + 16)


cdef inline double worst_before_underflow(const Index* index, const Shortlist* kept) noexcept nogil:
    return kept.best.worst + 2.0 * index.d * SMALLEST


cdef inline double proven_limit(const Index* index, const Shortlist* kept) noexcept nogil:
    """No row whose code key is above this can have a true key at or under the worst."""
    cdef double distance = length(worst_before_underflow(index, kept), kept.squares)
    cdef double scale = (<RowStore*>index.store).grid.scale
    cdef double steps = (scale * distance + kept.slack) * rounding_factor(index)
    return steps * steps if kept.squares else steps


cdef inline void set_limit(Shortlist* kept, double limit) noexcept nogil:
    # A code key is norm - 2 * score, or 1 more.
    kept.limit = min(kept.limit, limit)
    kept.threshold = <int32_t>max(floor((kept.norm - kept.limit) / 2) - 1, <double>INT32_MIN)
    if kept.limit < 0:
        kept.threshold = ~INT32_MIN


cdef inline void begin_shortlist(Shortlist* kept, const Index* index, const real* query, Best* best,
                                 int32_t* words) noexcept nogil:
    cdef const Grid* grid = &(<RowStore*>index.store).grid
    cdef Encoded encoded = encode(grid, index, query, True, words)
    kept.words, kept.query, kept.best, kept.norm = words, query, best, encoded.norm
    kept.squares = index.metric.whole_p == 2
    kept.slack = (grid.residual + length(encoded.residual, kept.squares)
                  + 8 * CODE_LEVELS * EPSILON * length(index.d, kept.squares))
    # Rounding moves a distance far less than it could: 0.4 steps, or 0.4 √d for Manhattan.
    kept.window = (1.2 * kept.slack + length(encoded.clamped, kept.squares)
                   + (3 if kept.squares else 2 * sqrt(index.d)))
    kept.count = kept.measured = 0
    kept.trim_at = 2 * best.k + 16 if best.shrinking else kept.capacity // 2
    kept.limit = INFINITE
    set_limit(kept, proven_limit(index, kept))


cdef inline void measure_kept(const Index* index, Shortlist* kept, double limit,
                              real* panel) noexcept nogil:
    """Offer the waiting rows within `limit` at their true keys, and drop what that rules out."""
    cdef const real* X = (<RowStore*>index.store).rows
    cdef const real* rows[LANES]
    cdef real* chosen_rows = kept.best.spare + 2 * kept.best.capacity
    cdef Vector keys, tags
    cdef Py_ssize_t chosen = 0, waiting = 0
    for v in range(vectors_in(kept.count)):
        i = v * LANES
        keys, tags = load(kept.keys + i), load(kept.rows + i)
        within = bits(at_most(keys, splat(as_key(limit)))) & first_lanes(kept.count - i)
        beyond = first_lanes(kept.count - i) & ~within
        chosen = append(chosen_rows, chosen, tags, within)
        append(kept.keys, waiting, keys, beyond)
        waiting = append(kept.rows, waiting, tags, beyond)
    for v in range(vectors_in(chosen)):
        for j in range(LANES):
            rows[j] = X + row_of(chosen_rows[min(v * LANES + j, chosen - 1)]) * index.d
        pack_vector(rows, index.d, panel, LANES)
        measure_vector(index, index.metric.formula, POINTS, panel, kept.query, &keys)
        tags = load(chosen_rows + v * LANES)
        offer(kept.best, &keys, &tags, 1, chosen - v * LANES)
    if kept.best.shrinking and kept.best.count > kept.best.k:
        trim_to_k(kept.best)
    kept.best.effort += chosen * MEASURE_COST
    kept.count, kept.measured = waiting, kept.measured + chosen
    tighten(kept, proven_limit(index, kept))


cdef inline real as_key(double limit) noexcept nogil:
    return <real>min(limit, <double>LARGEST)


cdef inline void tighten(Shortlist* kept, double limit) noexcept nogil:
    set_limit(kept, limit)
    kept.count = keep_before(kept.keys, kept.rows, kept.count, as_key(kept.limit), INFINITE)


cdef inline void give_up(Shortlist* kept) noexcept nogil:
    set_limit(kept, -2)
    kept.count = 0


cdef inline double kth_code_key(const Shortlist* kept) noexcept nogil:
    if not kept.best.shrinking or kept.count < kept.best.k:
        return INFINITE
    return max(select(kept.keys, kept.count, kept.best.k - 1, kept.best.spare), 0)


cdef inline void make_room(const Index* index, Shortlist* kept, Py_ssize_t seen,
                           real* panel) noexcept nogil:
    """Make room in a full shortlist: by a tighter guess, else by measuring, else by giving up."""
    cdef double distance = length(kth_code_key(kept), kept.squares) + kept.window
    tighten(kept, distance * distance if kept.squares else distance)
    if kept.count >= kept.capacity // 3 and kept.best.shrinking:
        measure_kept(index, kept, kth_code_key(kept), panel)
    if kept.count >= kept.capacity // 3:
        if (kept.measured + kept.count) * MEASURE_COST > max(seen, index.n // 3):
            give_up(kept)
        else:
            measure_kept(index, kept, INFINITE, panel)
    if kept.best.shrinking:
        kept.trim_at = 2 * max(kept.count, kept.best.k) + 16


cdef inline void keep_passing(const Index* index, Shortlist* kept, const Words* scores,
                              Py_ssize_t first_row, real* panel) noexcept nogil:
    cdef uint64_t passing = 0
    cdef Py_ssize_t count = kept.count
    for v in range(TILE_VECTORS):
        passing |= <uint64_t>words_above(scores[v], splat_word(kept.threshold)) << (v * WORD_LANES)
    if index.n - first_row < PANEL_ROWS:
        passing &= (1ULL << (index.n - first_row)) - 1
    while passing:
        i = lowest_bit(passing)
        passing &= passing - 1
        kept.keys[count] = <real>(kept.norm - 2.0 * (<int32_t*>scores)[i])
        kept.rows[count] = tag_of(first_row + i)
        count += not is_left_out(kept.best, tag_of(first_row + i))
    kept.best.effort += (count - kept.count) * KEEP_COST // (index.d + 2)
    kept.count = count
    if count >= kept.trim_at:
        make_room(index, kept, first_row + PANEL_ROWS, panel)


cdef inline Words add_products(Words scores, Words rows, Words query, bint squares) noexcept nogil:
    if squares:
        return dot_bytes(scores, rows, query)
    return dot_bytes(scores, minimum_bytes(rows, query), splat_word(0x01010101))


cdef inline unrolled screen_panel(const Index* index, bint squares, Shortlist* shortlists,
                                  Py_ssize_t count, Py_ssize_t first_row,
                                  real* panel) noexcept nogil:
    for t in range(count // TILE_QUERIES):
        screen_tile(index, squares, shortlists + t * TILE_QUERIES, TILE_QUERIES, first_row, panel)
    for q in range(count - count % TILE_QUERIES, count):
        screen_tile(index, squares, shortlists + q, 1, first_row, panel)


cdef inline unrolled screen_tile(const Index* index, bint squares, Shortlist* shortlists,
                                 int n_queries, Py_ssize_t first_row, real* panel) noexcept nogil:
    cdef const Grid* grid = &(<RowStore*>index.store).grid
    cdef const int32_t* codes = panel_of(grid, first_row)
    cdef Words[TILE_QUERIES][TILE_VECTORS] scores, spilled
    cdef unsigned passing = 0
    for q in range(n_queries):
        for v in range(TILE_VECTORS):
            scores[q][v] = load_words(codes + v * WORD_LANES)
    for word in range(grid.words):
        codes += PANEL_ROWS
        for q in range(n_queries):
            for v in range(TILE_VECTORS):
                scores[q][v] = add_products(scores[q][v], load_words(codes + v * WORD_LANES),
                                            splat_word(shortlists[q].words[word]), squares)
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
        keep_passing(index, &shortlists[q], spilled[q], first_row, panel)


cdef inline void screen(const Index* index, const Search* search, Shortlist* shortlists,
                        Py_ssize_t count, real* panel) noexcept nogil:
    """Offer every row's codes to every shortlist."""
    cdef bint active = count > 0
    for t in range(ceil_div(index.n, PANEL_ROWS)):
        first_row = t * PANEL_ROWS
        if first_row % 1024 == 0:
            active = False
            for q in range(count):
                active |= shortlists[q].limit >= 0
            active = active and not is_cancelled(search, 1024 * count * index.d)
        if not active:
            return
        if index.metric.whole_p == 2:
            screen_panel(index, True, shortlists, count, first_row, panel)
        else:
            screen_panel(index, False, shortlists, count, first_row, panel)
