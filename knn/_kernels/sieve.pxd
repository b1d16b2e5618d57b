"""The screen's pass over the rows, for an index that has a sieve. See docs/screen.md.

A query skips the cells whose boxes are out of its reach, and then the rows whose short codes are.
Only the others are compared in every column, and offered to its shortlist.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t

from .cancel cimport is_cancelled
from .code_products cimport (BYTES, Panel, first_rows, multiply_pairs, panel_at, score_tile,
                             scores_above)
from .formulas cimport Squares, measure
from .memory cimport Arena, carve
from .neighbor_ties cimport row_of, tag_of, tags_from
from .rough_keys cimport rough_keys
from .scan_layout cimport grid_of, row_at
from .screen_codes cimport PANEL_ROWS, Grid, encode_query, placing_error, slack_of
from .select cimport append
from .shortlist cimport Shortlist, as_key, keep, make_room, threshold_for
from .sieve_layout cimport (BOX_COLUMNS, CELL_ROWS, FAN, FAN_BITS, GROUP_REALS, MOST_AXES,
                            MOST_COORDINATES, Sieve, comparing_cost, home_cell, project,
                            projecting_words, sifting_cost)
from .simd cimport (ALL_LANES, LANES, LARGEST, TILE_QUERIES, TILE_VECTORS, WORD_LANES, Vector,
                    Words, at_most, bits, ceil_div, first_lanes, load, load_words, lowest_bit,
                    minimum, prefetch, prefetch_all, real, splat, unrolled, vectors_in, words_above)
from .structs cimport Index, Metric, Search
from .tile cimport NEAREST_IN_BOXES, Tile


cdef enum:
    MOST_SIFTED = 256  # queries in a batch, which a byte numbers
    MOST_SHORT_WORDS = MOST_COORDINATES // 4
    GROUP_VECTORS = FAN // LANES
    MOST_PREFETCHED = 1024  # bytes of a row; the processor follows by itself from there


cdef struct Sifter:
    # One query. The first two follow its shortlist's limit.
    int32_t threshold
    real box_limit
    Py_ssize_t home  # a cell
    double norm, slack  # on the sieve's grid
    real coordinates[BOX_COLUMNS]
    int32_t words[MOST_SHORT_WORDS]


cdef struct Sifting:
    const Index* index
    const Search* search
    const Sieve* sieve
    Shortlist* shortlists
    Sifter* sifters
    Py_ssize_t focus  # a cell that is near all the queries
    real* pairs  # that have passed in one panel, as tags of query * PANEL_ROWS + row
    real* keys  # of those
    int32_t* spare_words
    real* spare  # a panel
    double saved  # against the screen, in products of codes


cdef struct Pair:
    size_t query, lane  # of a batch, and of a panel


cdef struct Chosen:
    # The queries that have a box within reach.
    Py_ssize_t count
    uint8_t queries[MOST_SIFTED]


cdef inline Pair pair_at(const Sifting* work, Py_ssize_t i) noexcept nogil:
    cdef size_t number = row_of(work.pairs[i])
    return Pair(number // PANEL_ROWS, number % PANEL_ROWS)


cdef inline void lay_out_sifting(Sifting* work, const Index* index, Py_ssize_t n_queries,
                                 Arena* arena) noexcept nogil:
    work.sifters = <Sifter*>carve(arena, n_queries * sizeof(Sifter))
    work.pairs = <real*>carve(arena, n_queries * PANEL_ROWS * sizeof(real))
    work.keys = <real*>carve(arena, n_queries * PANEL_ROWS * sizeof(real))
    work.spare_words = <int32_t*>carve(arena, 4 * projecting_words(index.d))


cdef inline void begin_sifting(Sifting* work, const Index* index, Shortlist* shortlists,
                               real* spare) noexcept nogil:
    work.index, work.shortlists, work.spare, work.saved = index, shortlists, spare, 0


cdef inline bint has_paid(const Sifting* work) noexcept nogil:
    """Queries unlike the rows, or a large k, can make the sieve slower than the screen."""
    return work.saved >= 0


cdef inline void begin_sifters(const Sifting* work, Py_ssize_t first, int count) noexcept nogil:
    """For up to a tile of queries."""
    cdef const Sieve* sieve = work.sieve
    cdef const real* tile[TILE_QUERIES]
    cdef real[TILE_QUERIES * MOST_AXES] coordinates
    cdef Py_ssize_t width = sieve.axes.panel.stride
    for i in range(count):
        tile[i] = work.shortlists[first + i].query
    project(grid_of(work.index), &sieve.axes, tile, count, width, work.spare_words, coordinates)
    for i in range(count):
        sifter = &work.sifters[first + i]
        for column in range(BOX_COLUMNS):
            sifter.coordinates[column] = coordinates[i * width + column]
        sifter.home = home_cell(sieve, sifter.coordinates)
        encoded = encode_query(&sieve.grid, coordinates + i * width + BOX_COLUMNS, sifter.words)
        sifter.norm, sifter.slack = encoded.norm, slack_of(&sieve.grid, encoded)
        follow_limit(work, first + i)


cdef inline void follow_limit(const Sifting* work, Py_ssize_t q) noexcept nogil:
    """If the shortlist's limit is proven in the end, every neighbour has passed both stages."""
    cdef const Shortlist* kept = &work.shortlists[q]
    cdef Sifter* sifter = &work.sifters[q]
    # The allowances of docs/screen.md, in its order.
    cdef double refining = sqrt(work.index.d) / work.sieve.axes.fineness
    cdef double placing = placing_error(grid_of(work.index)), storing = placing
    cdef double subtracting = 0.01, summing = 1.0001
    cdef double reach = summing * (sqrt(max(kept.limit, 0)) - kept.slack
                                   + refining + placing + storing + subtracting)
    cdef double steps = summing * (work.sieve.grid.scale * reach + sifter.slack)
    sifter.box_limit = as_key(reach * reach if kept.limit >= 0 else -1)
    sifter.threshold = threshold_for(sifter.norm, steps * steps if kept.limit >= 0 else -1)


cdef inline unsigned open_boxes(const real* group, const Metric* metric,
                                const Sifter* sifter) noexcept nogil:
    """A bit for each box that is within reach."""
    cdef const real* query = &sifter.coordinates[0]
    cdef Vector[GROUP_VECTORS] keys
    cdef unsigned boxes = 0
    measure(<Squares*>NULL, metric,
            Tile(NEAREST_IN_BOXES, group, 2 * FAN, GROUP_VECTORS, &query, 1), keys)
    for v in range(GROUP_VECTORS):
        boxes |= bits(at_most(keys[v], splat(sifter.box_limit))) << (v * LANES)
    return boxes


cdef inline unrolled sift_tile(const Sifter* sifters, Panel panel, const uint8_t* chosen,
                               int n_queries, uint64_t* passing) noexcept nogil:
    cdef const int32_t* queries[TILE_QUERIES]
    cdef Words[TILE_QUERIES][TILE_VECTORS] scores
    for q in range(n_queries):
        queries[q] = &sifters[chosen[q]].words[0]
    score_tile(BYTES, panel, TILE_VECTORS, queries, n_queries, scores[0])
    for q in range(n_queries):
        passing[q] = scores_above(scores[q], sifters[chosen[q]].threshold)


cdef inline Py_ssize_t sift_panel(const Sifting* work, Py_ssize_t position,
                                  const Chosen* chosen) noexcept nogil:
    """List the pairs of a chosen query and a row that the short codes cannot rule out."""
    cdef Panel panel = panel_at(&work.sieve.grid, position)
    cdef uint64_t[MOST_SIFTED] passing
    cdef uint8_t[MOST_SIFTED] passers
    cdef uint64_t wanted = 0, present = first_rows(work.index.n - position)
    cdef Py_ssize_t done = 0, n_passers = 0, n_pairs = 0
    while done + TILE_QUERIES <= chosen.count:
        sift_tile(work.sifters, panel, chosen.queries + done, TILE_QUERIES, passing + done)
        done += TILE_QUERIES
    for i in range(done, chosen.count):
        sift_tile(work.sifters, panel, chosen.queries + i, 1, passing + i)
    for i in range(chosen.count):  # No branch depends on a pair, as it could not be predicted.
        rows = passing[i] & present
        passing[n_passers], passers[n_passers] = rows, chosen.queries[i]
        n_passers += rows != 0
        wanted |= rows
    while wanted:
        prefetch_row(work, work.sieve.order[position + lowest_bit(wanted)])
        wanted &= wanted - 1
    for i in range(n_passers):
        for v in range(PANEL_ROWS // LANES):
            n_pairs = append(work.pairs, n_pairs, tags_from(passers[i] * PANEL_ROWS + v * LANES),
                             <unsigned>(passing[i] >> (v * LANES)) & ALL_LANES)
    return n_pairs


cdef inline unrolled prefetch_row(const Sifting* work, Py_ssize_t row) noexcept nogil:
    cdef const Grid* grid = grid_of(work.index)
    cdef const char* cells = <char*>row_at(work.index, row)
    cdef Py_ssize_t size = grid.d * sizeof(real)
    if work.sieve.compares_codes:
        cells, size = <char*>(grid.codes + row * grid.words), grid.d
        prefetch(grid.biases + row)
    prefetch_all(cells, min(size, <Py_ssize_t>MOST_PREFETCHED))


cdef inline Py_ssize_t compare_codes(const Sifting* work, const int32_t* rows,
                                     Py_ssize_t count) noexcept nogil:
    """Leave the pairs that are within their limits, with their keys, and return how many."""
    cdef const Grid* grid = grid_of(work.index)
    cdef const int32_t* codes[WORD_LANES]
    cdef const int32_t* queries[WORD_LANES]
    cdef int32_t[WORD_LANES] thresholds, biases
    cdef Words products
    cdef Py_ssize_t within = 0
    for v in range(ceil_div(count, WORD_LANES)):
        first = v * WORD_LANES
        for i in range(WORD_LANES):
            pair = pair_at(work, min(first + i, count - 1))
            kept, row = &work.shortlists[pair.query], rows[pair.lane]
            codes[i], queries[i] = grid.codes + row * grid.words, kept.words
            thresholds[i], biases[i] = kept.threshold, grid.biases[row]
        multiply_pairs(BYTES, grid.words, codes, queries, 1, count - first, 0, &products)
        products = products + load_words(biases)
        passing = words_above(products, load_words(thresholds)) & first_rows(count - first)
        while passing:
            i = lowest_bit(passing)
            passing &= passing - 1
            work.pairs[within] = work.pairs[first + i]
            kept = &work.shortlists[pair_at(work, within).query]
            work.keys[within] = <real>(kept.norm - 2.0 * (<int32_t*>&products)[i])
            within += 1
    return within


cdef inline Py_ssize_t compare_roughly(const Sifting* work, const int32_t* rows,
                                       Py_ssize_t count) noexcept nogil:
    """The same by rough keys, which are scaled to the grid."""
    cdef const real* cells[LANES]
    cdef const real* queries[LANES]
    cdef real[LANES] limits
    cdef Vector scale = splat(<real>grid_of(work.index).scale)
    cdef Py_ssize_t within = 0
    for v in range(vectors_in(count)):
        first = v * LANES
        for i in range(LANES):
            pair = pair_at(work, min(first + i, count - 1))
            kept = &work.shortlists[pair.query]
            cells[i], queries[i] = row_at(work.index, rows[pair.lane]), kept.query
            limits[i] = as_key(kept.limit)
        keys = rough_keys(work.index, cells, queries, count - first)
        keys = minimum(keys * scale * scale, splat(LARGEST))
        passing = bits(at_most(keys, load(limits))) & first_lanes(count - first)
        append(work.keys, within, keys, passing)
        within = append(work.pairs, within, load(work.pairs + first), passing)
    return within


cdef inline void compare_pairs(const Sifting* work, const int32_t* rows,
                               Py_ssize_t count) noexcept nogil:
    """Offer the listed pairs to their shortlists."""
    cdef const Index* index = work.index
    cdef Py_ssize_t within = (compare_codes(work, rows, count) if work.sieve.compares_codes
                              else compare_roughly(work, rows, count))
    for i in range(within):
        pair = pair_at(work, i)
        keep(&work.shortlists[pair.query], work.keys[i], tag_of(rows[pair.lane]))
    for i in range(within):
        pair = pair_at(work, i)
        kept = &work.shortlists[pair.query]
        if kept.count >= kept.trim_at:
            make_room(index, kept, index.n, work.spare)
            follow_limit(work, pair.query)
            if kept.best.shrinking:  # Here a loose limit costs more than tightening it.
                kept.trim_at = max(kept.count, kept.best.k) + kept.best.k // 4 + 2


cdef inline void sift_cell(Sifting* work, Py_ssize_t cell, const Chosen* chosen) noexcept nogil:
    cdef const Sieve* sieve = work.sieve
    cdef double cost = 0
    for t in range(ceil_div(min(work.index.n - cell * CELL_ROWS, <Py_ssize_t>CELL_ROWS),
                            PANEL_ROWS)):
        position = cell * CELL_ROWS + t * PANEL_ROWS
        n_pairs = sift_panel(work, position, chosen)
        compare_pairs(work, sieve.order + position, n_pairs)
        cost += (chosen.count * PANEL_ROWS * sifting_cost(sieve.grid.d)
                 + n_pairs * comparing_cost(work.index.d, sieve.compares_codes))
    work.saved -= cost


cdef inline void sift_group(Sifting* work, int tier, Py_ssize_t group, const Chosen* chosen,
                            bint is_first) noexcept nogil:
    """Every row under a group of boxes. A query's own group of cells is left to its first visit."""
    cdef Chosen near, inside
    cdef unsigned[MOST_SIFTED] opened  # by each of `near`
    cdef unsigned any_opened = 0
    cdef Py_ssize_t count = 0
    cdef Metric metric = work.index.metric
    if is_cancelled(work.search, FAN * CELL_ROWS * chosen.count * work.index.d):
        return
    metric.n_terms = BOX_COLUMNS
    for i in range(chosen.count):
        sifter = &work.sifters[chosen.queries[i]]
        opened[i] = open_boxes(work.sieve.tiers[tier] + group * GROUP_REALS, &metric, sifter)
        if tier == 0 and sifter.home >> FAN_BITS == group:
            opened[i] = opened[i] & ~(1u << (sifter.home & (FAN - 1))) if is_first else 0
    for i in range(chosen.count):
        boxes = opened[i]
        opened[count], near.queries[count] = boxes, chosen.queries[i]
        count += boxes != 0
        any_opened |= boxes
    near.count = count
    for step in range(FAN):  # In a k-d tree's order, this goes from near to far.
        box = step ^ (work.focus >> (tier * FAN_BITS) & (FAN - 1))
        if not any_opened >> box & 1:  # A place that holds no box is infinitely far.
            continue
        count = 0
        for i in range(near.count):
            inside.queries[count] = near.queries[i]
            count += opened[i] >> box & 1
        inside.count = count
        if tier:
            sift_group(work, tier - 1, group * FAN + box, &inside, False)
        else:
            sift_cell(work, group * FAN + box, &inside)


cdef inline void sift_homes(Sifting* work, Py_ssize_t count, bint whole_groups) noexcept nogil:
    """Each query's own cell, or else the others of that cell's group."""
    cdef Chosen chosen
    cdef int shift = FAN_BITS if whole_groups else 0
    chosen.count = 0
    for q in range(count):
        chosen.queries[chosen.count] = <uint8_t>q
        chosen.count += 1
        home = work.sifters[q].home >> shift
        if q + 1 < count and work.sifters[q + 1].home >> shift == home:
            continue
        work.focus = work.sifters[q - chosen.count // 2].home
        if whole_groups:
            sift_group(work, 0, home, &chosen, True)
        else:
            sift_cell(work, home, &chosen)
        chosen.count = 0


cdef inline void sift(Sifting* work, const Search* search, Py_ssize_t count) noexcept nogil:
    """Offer every shortlist the rows that it may want: the nearest first, to tighten its limit."""
    cdef Chosen every
    work.search = search
    work.saved += <double>count * work.index.n * work.sieve.screen_work
    for t in range(ceil_div(count, TILE_QUERIES)):
        first = t * TILE_QUERIES
        begin_sifters(work, first, min(count - first, <Py_ssize_t>TILE_QUERIES))
    sift_homes(work, count, False)
    sift_homes(work, count, True)
    for q in range(count):
        every.queries[q] = <uint8_t>q
    every.count, work.focus = count, work.sifters[count // 2].home
    sift_group(work, work.sieve.top_tier, 0, &every, False)
