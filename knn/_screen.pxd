"""Skip most of a scan by comparing 8-bit codes. docs/screen.md derives the bound.

A sieve keeps the rows whose codes lie within a limit of the query's, and measures only those.
The limit is a guess while the scan runs. At the end it is checked against the proven one, and a
query whose guess was too tight, or that keeps too many rows, is left to the plain scan.
"""

from libc.math cimport floor, sqrt
from libc.stdint cimport INT32_MIN, int32_t, uint64_t

from knn._flat cimport Flat
from knn._grid cimport *
from knn._metric cimport POINTS
from knn._pack cimport pack_vector
from knn._select cimport append, select
from knn._simd cimport *
from knn._structs cimport *
from knn._tile cimport measure_vector
from knn._topk cimport *


cdef enum:
    MEASURE_COST = 10  # of a kept row, in rows of the plain scan
    KEEP_COST = 100  # of keeping a row, in cells of the plain scan


cdef struct Sieve:
    int32_t threshold  # Rows that score above this are within the limit.
    const int32_t* words
    const real* query
    Best* best
    real* keys  # between codes, of the rows that await measuring
    real* rows
    Py_ssize_t count, crowd, capacity, measured
    Py_ssize_t roughened  # how many keys `_recheck` has replaced
    bint squares  # whether keys are squared distances
    double norm
    double slack  # the most that rounding can add to a distance, in steps
    double window  # how far past the k-th code distance the guess reaches
    double limit  # negative once the sieve has given up


cdef inline Py_ssize_t sieve_capacity(Py_ssize_t k) noexcept nogil:
    return round_up(4 * k + 2048, 16)


cdef inline double rounding_factor(const Index* index) noexcept nogil:
    return 1 + 2 * EPSILON * (index.d + 16)


cdef inline double worst_before_underflow(const Index* index, const Sieve* sieve) noexcept nogil:
    return sieve.best.worst + 2.0 * index.d * SMALLEST


cdef inline double proven_limit(const Index* index, const Sieve* sieve) noexcept nogil:
    """No row whose code key is above this can have a true key at or under the worst."""
    cdef double distance = length(worst_before_underflow(index, sieve), sieve.squares)
    cdef double steps = (
        (<Flat*>index.store).grid.scale * distance + sieve.slack) * rounding_factor(index)
    return steps * steps if sieve.squares else steps


cdef inline void set_limit(Sieve* sieve, double limit) noexcept nogil:
    # A code key is norm - 2 * score, or 1 more.
    sieve.limit = min(sieve.limit, limit)
    sieve.threshold = <int32_t>max(floor((sieve.norm - sieve.limit) / 2) - 1, <double>INT32_MIN)
    if sieve.limit < 0:
        sieve.threshold = ~INT32_MIN


cdef inline void begin_sieve(Sieve* sieve, const Index* index, const real* query, Best* best,
                             int32_t* words) noexcept nogil:
    cdef const Grid* grid = &(<Flat*>index.store).grid
    cdef Encoded encoded = encode(grid, index, query, True, words)
    sieve.words, sieve.query, sieve.best, sieve.norm = words, query, best, encoded.norm
    sieve.squares = index.metric.whole_p == 2
    sieve.slack = (grid.residual + length(encoded.residual, sieve.squares)
                   + 8 * CODE_LEVELS * EPSILON * length(index.d, sieve.squares))
    # Rounding moves a distance far less than it could: 0.4 steps, or 0.4 √d for Manhattan.
    sieve.window = (1.2 * sieve.slack + length(encoded.clamped, sieve.squares)
                    + (3 if sieve.squares else 2 * sqrt(index.d)))
    sieve.count = sieve.measured = 0
    sieve.crowd = 2 * best.k + 16 if best.shrinking else sieve.capacity // 2
    sieve.limit = INFINITE
    set_limit(sieve, proven_limit(index, sieve))


cdef inline void measure_kept(const Index* index, Sieve* sieve, double limit,
                              real* panel) noexcept nogil:
    """Offer the waiting rows within `limit` at their true keys, and drop what that rules out."""
    cdef const real* X = (<Flat*>index.store).rows
    cdef const real* rows[LANES]
    cdef real* chosen_rows = sieve.best.spare + 2 * sieve.best.capacity
    cdef Vector keys, tags
    cdef unsigned within, beyond
    cdef Py_ssize_t i, j, chosen = 0, waiting = 0
    for i from 0 <= i < sieve.count by LANES:
        keys, tags = load(sieve.keys + i), load(sieve.rows + i)
        within = bits(at_most(keys, splat(as_key(limit)))) & first_lanes(sieve.count - i)
        beyond = first_lanes(sieve.count - i) & ~within
        chosen = append(chosen_rows, chosen, tags, within)
        append(sieve.keys, waiting, keys, beyond)
        waiting = append(sieve.rows, waiting, tags, beyond)
    for i from 0 <= i < chosen by LANES:
        for j in range(LANES):
            rows[j] = X + row_of(chosen_rows[min(i + j, chosen - 1)]) * index.d
        pack_vector(rows, index.d, panel, LANES)
        measure_vector(index, index.metric.formula, POINTS, panel, sieve.query, &keys)
        tags = load(chosen_rows + i)
        offer(sieve.best, &keys, &tags, 1, chosen - i)
    if sieve.best.shrinking and sieve.best.count > sieve.best.k:
        cut_back(sieve.best)
    sieve.best.effort += chosen * MEASURE_COST
    sieve.count, sieve.measured = waiting, sieve.measured + chosen
    narrow(sieve, proven_limit(index, sieve))


cdef inline real as_key(double limit) noexcept nogil:
    return <real>min(limit, <double>LARGEST)


cdef inline void narrow(Sieve* sieve, double limit) noexcept nogil:
    set_limit(sieve, limit)
    sieve.count = keep_before(sieve.keys, sieve.rows, sieve.count, as_key(sieve.limit), INFINITE)


cdef inline void give_up(Sieve* sieve) noexcept nogil:
    set_limit(sieve, -2)
    sieve.count = 0


cdef inline double kth_code_key(const Sieve* sieve) noexcept nogil:
    if not sieve.best.shrinking or sieve.count < sieve.best.k:
        return INFINITE
    return max(select(sieve.keys, sieve.count, sieve.best.k - 1, sieve.best.spare), 0)


cdef inline void relieve(const Index* index, Sieve* sieve, Py_ssize_t seen,
                         real* panel) noexcept nogil:
    """Make room in a crowded sieve: by a tighter guess, else by measuring, else by giving up."""
    cdef double reach = length(kth_code_key(sieve), sieve.squares) + sieve.window
    narrow(sieve, reach * reach if sieve.squares else reach)
    if sieve.count >= sieve.capacity // 3 and sieve.best.shrinking:
        measure_kept(index, sieve, kth_code_key(sieve), panel)
    if sieve.count >= sieve.capacity // 3:
        if (sieve.measured + sieve.count) * MEASURE_COST > max(seen, index.n // 3):
            give_up(sieve)
        else:
            measure_kept(index, sieve, INFINITE, panel)
    if sieve.best.shrinking:
        sieve.crowd = 2 * max(sieve.count, sieve.best.k) + 16


cdef inline void keep_passing(const Index* index, Sieve* sieve, const Words* scores,
                              Py_ssize_t first_row, real* panel) noexcept nogil:
    cdef uint64_t passing = 0
    cdef Py_ssize_t count = sieve.count
    cdef int v, i
    for v in range(TILE_VECTORS):
        passing |= <uint64_t>words_above(scores[v], splat_word(sieve.threshold)) << (v * WORD_LANES)
    if index.n - first_row < PANEL_ROWS:
        passing &= (1ULL << (index.n - first_row)) - 1
    while passing:
        i = lowest_bit(passing)
        passing &= passing - 1
        sieve.keys[count] = <real>(sieve.norm - 2.0 * (<int32_t*>scores)[i])
        sieve.rows[count] = tag_of(first_row + i)
        count += not is_left_out(sieve.best, tag_of(first_row + i))
    sieve.best.effort += (count - sieve.count) * KEEP_COST // (index.d + 2)
    sieve.count = count
    if count >= sieve.crowd:
        relieve(index, sieve, first_row + PANEL_ROWS, panel)


cdef inline Words add_products(Words scores, Words rows, Words query, bint squares) noexcept nogil:
    if squares:
        return dot_bytes(scores, rows, query)
    return dot_bytes(scores, minimum_bytes(rows, query), splat_word(0x01010101))


cdef inline unrolled screen_panel(const Index* index, bint squares, Sieve* sieves, Py_ssize_t count,
                                  Py_ssize_t first_row, real* panel) noexcept nogil:
    cdef Py_ssize_t q, tiled = count - count % TILE_QUERIES
    for q from 0 <= q < tiled by TILE_QUERIES:
        screen_tile(index, squares, sieves + q, TILE_QUERIES, first_row, panel)
    for q in range(tiled, count):
        screen_tile(index, squares, sieves + q, 1, first_row, panel)


cdef inline unrolled screen_tile(const Index* index, bint squares, Sieve* sieves, int n_sieves,
                                 Py_ssize_t first_row, real* panel) noexcept nogil:
    cdef const Grid* grid = &(<Flat*>index.store).grid
    cdef const int32_t* codes = panel_of(grid, first_row)
    cdef Words scores[TILE_QUERIES][TILE_VECTORS]
    cdef Words spilled[TILE_QUERIES][TILE_VECTORS]
    cdef Words most
    cdef Py_ssize_t word
    cdef unsigned passing = 0
    cdef int q, v
    for q in range(n_sieves):
        for v in range(TILE_VECTORS):
            scores[q][v] = load_words(codes + v * WORD_LANES)
    for word in range(grid.words):
        codes += PANEL_ROWS
        for q in range(n_sieves):
            for v in range(TILE_VECTORS):
                scores[q][v] = add_products(scores[q][v], load_words(codes + v * WORD_LANES),
                                            splat_word(sieves[q].words[word]), squares)
    for q in range(n_sieves):
        most = scores[q][0]
        for v in range(1, TILE_VECTORS):
            most = maximum_words(most, scores[q][v])
        passing |= <unsigned>(words_above(most, splat_word(sieves[q].threshold)) != 0) << q
    if not passing:
        return
    for q in range(n_sieves):
        for v in range(TILE_VECTORS):
            spilled[q][v] = scores[q][v]
    while passing:
        q = lowest_bit(passing)
        passing &= passing - 1
        keep_passing(index, &sieves[q], spilled[q], first_row, panel)


cdef inline void screen(const Index* index, Sieve* sieves, Py_ssize_t count,
                        real* panel) noexcept nogil:
    """Pass every row through every sieve."""
    cdef Py_ssize_t first_row, q
    cdef bint sifting = count > 0
    for first_row from 0 <= first_row < index.n by PANEL_ROWS:
        if first_row % 1024 == 0:
            sifting = False
            for q in range(count):
                sifting |= sieves[q].limit >= 0
        if not sifting:
            return
        if index.metric.whole_p == 2:
            screen_panel(index, True, sieves, count, first_row, panel)
        else:
            screen_panel(index, False, sieves, count, first_row, panel)
