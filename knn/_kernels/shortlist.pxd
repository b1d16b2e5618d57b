"""The rows that a query's codes cannot rule out. docs/screen.md derives the bound.

A shortlist keeps the rows whose codes lie within a limit of the query's. Only those are measured.
The limit is a guess while the scan runs. At the end it is checked against the proven one, and a
query whose guess was too tight, or that keeps too many rows, is left to the plain scan.
"""

from libc.math cimport floor, sqrt
from libc.stdint cimport INT32_MIN, int32_t

from .collector cimport Best, is_left_out, keep_before, offer, trim_to_k
from .formulas cimport measure_vector
from .neighbor_ties cimport row_of
from .pack cimport pack_vector
from .rough_keys cimport LEAST_ROUGH_COLUMNS, rough_keys
from .scan_layout cimport row_at
from .screen_codes cimport Encoded, Grid, encode_query, length, slack_of
from .select cimport append, select
from .simd cimport (EPSILON, INFINITE, LANES, LARGEST, SMALLEST, Vector, at_most, bits, first_lanes,
                    lanes_in, load, real, round_up, splat, store, vectors_in)
from .structs cimport Index
from .tile cimport POINTS


cdef enum:
    MEASURE_COST = 10  # of a kept row, in rows of the plain scan
    ROUGH_COST = 3  # of a rough key, likewise
    KEEP_COST = 100  # of keeping a row, in cells of the plain scan


cdef struct Shortlist:
    int32_t threshold
    const int32_t* words  # the query's codes; NULL if the keys are rough ones, scaled to the grid
    const real* query
    Best* best
    real* keys  # between codes, of the rows that await measuring
    real* rows
    Py_ssize_t count, trim_at, capacity
    Py_ssize_t spent  # on making room, in rows of the plain scan
    Py_ssize_t n_rough  # how many keys have been replaced by rough ones
    bint squares  # whether keys are squared distances
    double scale  # of its grid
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
    cdef double steps = kept.scale * distance + kept.slack
    return (steps * steps if kept.squares else steps) * rounding_factor(index)


cdef inline int32_t threshold_for(double norm, double limit) noexcept nogil:
    """A code key is norm - 2 * score, or 1 more. Rows within the limit score above this."""
    if limit < 0:
        return ~INT32_MIN
    return <int32_t>max(floor((norm - limit) / 2) - 1, <double>INT32_MIN)


cdef inline void set_limit(Shortlist* kept, double limit) noexcept nogil:
    kept.limit = min(kept.limit, limit)
    kept.threshold = threshold_for(kept.norm, kept.limit)


cdef inline double window_of(const Grid* grid, Encoded query) noexcept nogil:
    """Rounding moves a distance far less than it could: 0.4 steps, or 0.4 √d for Manhattan."""
    return (1.2 * slack_of(grid, query) + length(query.clamped, grid.squares)
            + (3 if grid.squares else 2 * sqrt(grid.d)))


cdef inline void begin_shortlist(Shortlist* kept, const Index* index, const Grid* grid,
                                 const real* query, Best* best, int32_t* words) noexcept nogil:
    kept.words, kept.query, kept.best, kept.squares = words, query, best, grid.squares
    # Even for rough keys the slack is not 0, or a limit could underflow.
    kept.scale, kept.norm, kept.slack, kept.window = grid.scale, 0, 1e-12, 1e-6
    if words:
        encoded = encode_query(grid, query, words)
        kept.norm, kept.slack = encoded.norm, slack_of(grid, encoded)
        kept.window = window_of(grid, encoded)
    kept.count = kept.spent = 0
    kept.trim_at = 2 * best.k + 16 if best.shrinking else kept.capacity // 2
    kept.limit = INFINITE
    set_limit(kept, proven_limit(index, kept))


cdef inline void measure_kept(const Index* index, Shortlist* kept, double limit,
                              real* panel) noexcept nogil:
    """Offer the waiting rows within `limit` at their true keys, and drop what that rules out."""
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
            rows[j] = row_at(index, row_of(chosen_rows[min(v * LANES + j, chosen - 1)]))
        pack_vector(rows, index.d, panel, LANES)
        measure_vector(index, index.metric.formula, POINTS, panel, kept.query, &keys)
        tags = load(chosen_rows + v * LANES)
        offer(kept.best, &keys, &tags, 1, chosen - v * LANES)
    if kept.best.shrinking and kept.best.count > kept.best.k:
        trim_to_k(kept.best)
    kept.best.effort += chosen * MEASURE_COST
    kept.count = waiting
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


cdef inline bint filters(const Index* index, const Shortlist* kept) noexcept nogil:
    """Whether rough keys should go before true ones."""
    return index.d >= LEAST_ROUGH_COLUMNS and kept.best.shrinking


cdef inline void take_rough_keys(const Index* index, Shortlist* kept,
                                 Py_ssize_t stop) noexcept nogil:
    """Go on replacing code keys by rough ones, a vector at a time, as far as row `stop`."""
    cdef const real* rows[LANES]
    cdef const real* query[LANES]
    while kept.n_rough < kept.count and row_of(kept.rows[kept.n_rough]) < stop:
        count = lanes_in(kept.count - kept.n_rough)
        for i in range(LANES):
            rows[i] = row_at(index, row_of(kept.rows[kept.n_rough + min(i, count - 1)]))
            query[i] = kept.query
        store(kept.keys + kept.n_rough, rough_keys(index, rows, query, count))
        kept.n_rough += count


cdef inline void drop_roughly(const Index* index, Shortlist* kept) noexcept nogil:
    """Drop the rows whose rough keys are beyond the worst."""
    cdef double limit = worst_before_underflow(index, kept) * rounding_factor(index)
    kept.best.effort += kept.count * ROUGH_COST
    kept.count = keep_before(kept.keys, kept.rows, kept.count, as_key(limit), INFINITE)


cdef inline void make_room(const Index* index, Shortlist* kept, Py_ssize_t seen,
                           real* panel) noexcept nogil:
    """Make room in a full shortlist: by a tighter guess, else by measuring, else by giving up."""
    cdef double distance = length(kth_code_key(kept), kept.squares) + kept.window
    cdef double factor = rounding_factor(index)
    tighten(kept, (distance * distance if kept.squares else distance)
            * (factor if kept.words else factor * factor))
    if kept.count >= kept.capacity // 3 and kept.best.shrinking:
        measure_kept(index, kept, kth_code_key(kept), panel)
    if kept.count >= kept.capacity // 3:
        kept.spent += kept.count * (ROUGH_COST if filters(index, kept) else MEASURE_COST)
        if kept.spent > max(seen, index.n // 3):
            give_up(kept)
        else:
            if filters(index, kept):
                kept.n_rough = 0
                take_rough_keys(index, kept, index.n)
                drop_roughly(index, kept)
            measure_kept(index, kept, INFINITE, panel)
    if kept.best.shrinking:
        kept.trim_at = 2 * max(kept.count, kept.best.k) + 16


cdef inline void keep(Shortlist* kept, double key, real row) noexcept nogil:
    """Add a row. `make_room` must follow once `trim_at` is reached, within a panel's rows."""
    kept.keys[kept.count], kept.rows[kept.count] = <real>key, row
    kept.count += not is_left_out(kept.best, row)
