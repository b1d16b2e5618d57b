"""The 8-bit grid on which the screen compares rows. docs/screen.md derives its bound.

Every column has the same step, in units of distance. Values off the grid are clamped to its
edge, which can only bring two rows closer, so any grid is right and a good one is merely faster.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from .memory cimport Arena, carve
from .power cimport rounder
from .simd cimport (CODE_LEVELS, EPSILON, INFINITE, LANES, LARGEST, SMALLEST, TILE_VECTORS,
                    WORD_LANES, Integers, Vector, absolute, as_integers, choose, fused_multiply_add,
                    greatest_lane, integer, integer_lane, lane, lane_sum, less, load, load_nth,
                    maximum, minimum, real, round_up, splat, store, store_low_bytes, vectors_in)
from .structs cimport Index


cdef enum:
    LEAST_SCREENED_COLUMNS = 6
    MOST_SCREENED_COLUMNS = 1 << 15  # Up to here a score fits 31 bits with room.
    MOST_WORDS = MOST_SCREENED_COLUMNS // 4 + 4
    LEAST_SCREENED_ROWS = 384
    LEAST_WIDE_COLUMNS = 192  # From here one row's codes fill enough vectors to be stored together.
    MIDDLE_CODE = CODE_LEVELS // 2
    PANEL_ROWS = TILE_VECTORS * WORD_LANES
    SAMPLES = 5
    SAMPLE_ROWS = 128
    SAMPLED = SAMPLES * SAMPLE_ROWS
    GAUGES = 15  # pairs of rows, whose median extent is the usual one
    WILD_EXTENT = 16  # usual extents from a usual row; a smaller one would cut heavy tails


cdef struct Grid:
    Py_ssize_t d
    bint squares  # whether keys are squared distances
    real* origins
    real* scales  # steps to a unit of each column
    double scale  # steps to a unit of distance; 0 if the grid is of no use
    double residual  # the farthest that rounding moved a row, in steps
    Py_ssize_t words  # of 4 codes each, in a row
    bint by_row  # Else in panels: the first word of PANEL_ROWS rows, then their second, and so on.
    int32_t* codes
    int32_t* biases  # where each row's score starts


cdef struct Encoded:
    double residual  # how far rounding moved the row, as a key in steps
    double clamped  # how far clamping did
    long long norm  # its own part of a distance between codes: see `encode`


cdef inline bint can_screen(const Index* index) noexcept nogil:
    return (CODE_LEVELS > 0 and index.metric.whole_p in (1, 2) and not index.metric.tabular
            and index.n >= LEAST_SCREENED_ROWS
            and LEAST_SCREENED_COLUMNS <= index.d <= MOST_SCREENED_COLUMNS)


cdef inline void lay_out_columns(Grid* grid, Arena* arena) noexcept nogil:
    grid.origins = <real*>carve(arena, grid.d * sizeof(real))
    grid.scales = <real*>carve(arena, grid.d * sizeof(real))


cdef inline void lay_out_grid(Grid* grid, Py_ssize_t n, Py_ssize_t d, bint squares, bint by_row,
                              Arena* arena) noexcept nogil:
    grid.d, grid.squares, grid.words, grid.by_row = d, squares, (d + 3) // 4, by_row
    lay_out_columns(grid, arena)
    grid.codes = <int32_t*>carve(arena, round_up(n, PANEL_ROWS) * grid.words * 4)
    grid.biases = <int32_t*>carve(arena, round_up(n, PANEL_ROWS) * 4)
    if grid.biases:  # The rows that pad the last panel are scored too, and must not overflow.
        memset(grid.biases + n, 0, (round_up(n, PANEL_ROWS) - n) * 4)


cdef inline Vector median_of_five(const Vector* v) noexcept nogil:
    cdef Vector a = maximum(minimum(v[0], v[1]), minimum(v[2], v[3]))
    cdef Vector b = minimum(maximum(v[0], v[1]), maximum(v[2], v[3]))
    return maximum(minimum(a, b), minimum(maximum(a, b), v[4]))


cdef inline real extent(const Index* index, const real* a, const real* b) noexcept nogil:
    """The width of a grid that spans two rows."""
    cdef Vector widths = splat(0)
    for v in range(vectors_in(index.d)):
        widths = maximum(widths, absolute(load_nth(a, v, index.d, 0) - load_nth(b, v, index.d, 0))
                         * load(<real*>index.metric.stretches + v * LANES))
    return lane(greatest_lane(widths), 0)


cdef inline void choose_grid(Grid* grid, const Index* index, const real** rows) noexcept nogil:
    """Span SAMPLED rows. If wild ones stretch the grid, span it again without them."""
    cdef real[GAUGES] extents
    cdef Py_ssize_t middle = 0, step = SAMPLED // (2 * GAUGES)
    cdef double reach = 0, width = span_rows(grid, index, rows)
    for i in range(GAUGES):
        extents[i] = extent(index, rows[i * step], rows[i * step + SAMPLED // 2])
    for _ in range(GAUGES // 2 + 1):  # Take out the least, up to the median.
        for i in range(GAUGES):
            middle = i if extents[i] < extents[middle] else middle
        reach, extents[middle] = WILD_EXTENT * <double>extents[middle], INFINITE
    cdef const real* usual_row = rows[middle * step]
    if 0 < 2 * reach < width:
        for i in range(SAMPLED):
            if extent(index, rows[i], usual_row) > reach:
                rows[i] = usual_row
        span_rows(grid, index, rows)


cdef inline double span_rows(Grid* grid, const Index* index, const real** rows) noexcept nogil:
    """Span the widest column, and return its width: the median of five samples of the rows."""
    cdef Vector[SAMPLES] lows, highs, means, widths
    cdef const real* stretches = <real*>index.metric.stretches
    cdef double scale, below
    for sample in range(SAMPLES):
        widths[sample] = splat(0)
    for v in range(vectors_in(index.d)):
        for sample in range(SAMPLES):
            lows[sample], highs[sample], means[sample] = splat(INFINITE), splat(-INFINITE), splat(0)
        for i in range(SAMPLE_ROWS):
            for sample in range(SAMPLES):  # Side by side, they hide each other's latency.
                values = load_nth(rows[i * SAMPLES + sample], v, index.d, 0)
                lows[sample] = minimum(lows[sample], values)
                highs[sample] = maximum(highs[sample], values)
                means[sample] = fused_multiply_add(values, splat(1.0 / SAMPLE_ROWS), means[sample])
        for sample in range(SAMPLES):
            low, high = lows[sample], highs[sample]
            widths[sample] = maximum(widths[sample], (high - low) * load(stretches + v * LANES))
        # For now: each column's mean, and the share of its range that lies below the mean.
        low, high, mean = median_of_five(lows), median_of_five(highs), median_of_five(means)
        store(grid.origins + v * LANES, mean)
        store(grid.scales + v * LANES,
              choose(less(low, high), (mean - low) / (high - low), splat(0.5)))
    for sample in range(SAMPLES):
        widths[sample] = greatest_lane(widths[sample])
    cdef double width = lane(median_of_five(widths), 0)
    grid.scale = (CODE_LEVELS - 1) / width
    for column in range(round_up(index.d, LANES)):
        scale = grid.scale * stretches[column]
        below = min(max(grid.scales[column], 0), 1) * (CODE_LEVELS - 1)
        if not max(scale, grid.scale) < LARGEST:
            grid.scale = 0
        elif scale > sqrt(SMALLEST):
            grid.origins[column] -= below / scale
            grid.scales[column] = <real>scale
        else:
            grid.origins[column] = grid.scales[column] = 0
    return width


cdef inline Vector add_size(Vector total, Vector diff, bint squares) noexcept nogil:
    return fused_multiply_add(diff, diff, total) if squares else total + absolute(diff)


cdef inline double length(double key, bint squares) noexcept nogil:
    return sqrt(key) if squares else key


cdef inline Vector steps_of(const Grid* grid, const real* row, Py_ssize_t v) noexcept nogil:
    return ((load_nth(row, v, grid.d, 0) - load(grid.origins + v * LANES))
            * load(grid.scales + v * LANES))


cdef inline Vector clamp(Vector steps) noexcept nogil:
    return minimum(maximum(steps, splat(0)), splat(CODE_LEVELS - 1))


cdef inline Encoded encode(const Grid* grid, const real* row, bint is_query,
                           int32_t* words) noexcept nogil:
    """Write a row's codes, perhaps a vector past their end.

    The key between codes x and q is norm(x) + norm(q) - 2 Σ product(x, q):
      Σ |x - q|  = Σ x           + Σ q  - 2 Σ min(x, q)
      Σ (x - q)² = Σ x (x - 2 M) + Σ q² - 2 Σ x (q - M)
    M is MIDDLE_CODE. A query stores q - M, as the instruction needs one side signed.
    """
    cdef Vector residual = splat(0), clamped = splat(0)
    cdef Integers norms = as_integers(splat(0))
    cdef Encoded encoded = Encoded(0, 0, 0)
    cdef bint squares = grid.squares
    cdef Py_ssize_t d = grid.d
    for v in range(vectors_in(d)):
        i = v * LANES
        steps = steps_of(grid, row, v)
        inside = clamp(steps)
        shifted = inside + rounder()
        code = shifted - rounder()
        residual = add_size(residual, inside - code, squares)
        if is_query:
            clamped = add_size(clamped, steps - inside, squares)
        store_low_bytes(<uint8_t*>words + i,
                        as_integers(shifted) - <integer>(MIDDLE_CODE * (is_query and squares)))
        if squares:
            shifted = fused_multiply_add(code, code - splat(0 if is_query else 2 * MIDDLE_CODE),
                                         rounder())
        norms = norms + (as_integers(shifted) - as_integers(rounder()))
    for j in range(LANES):
        encoded.norm += integer_lane(norms, j)
    encoded.residual = lane_sum(residual)
    if is_query:
        encoded.clamped = lane_sum(clamped)
    return encoded


cdef inline void put_in_panel(const Grid* grid, Py_ssize_t row,
                              const int32_t* words) noexcept nogil:
    cdef int32_t* target = grid.codes + (row - row % PANEL_ROWS) * grid.words + row % PANEL_ROWS
    for word in range(grid.words):
        target[word * PANEL_ROWS] = words[word]


cdef inline void recall_as_query(const Grid* grid, Py_ssize_t row, int32_t* words) noexcept nogil:
    """Codes that are stored by row, as `encode` writes them for a query."""
    cdef const uint8_t* codes = <uint8_t*>(grid.codes + row * grid.words)
    cdef uint8_t shift = MIDDLE_CODE * grid.squares
    for i in range(4 * grid.words):
        (<uint8_t*>words)[i] = codes[i] - shift


cdef inline double encode_rows(const Grid* grid, const real* rows, Py_ssize_t start,
                               Py_ssize_t stop) noexcept nogil:
    """Store `rows` as the grid's rows from `start`, and return the largest residual."""
    cdef int32_t[MOST_WORDS] words
    cdef double residual = 0
    for row in range(start, stop):
        encoded = encode(grid, rows + (row - start) * grid.d, False, words)
        residual = max(residual, encoded.residual)
        grid.biases[row] = <int32_t>-(encoded.norm >> 1)
        if grid.by_row:
            memcpy(grid.codes + row * grid.words, words, 4 * grid.words)
        else:
            put_in_panel(grid, row, words)
    return length(residual, grid.squares)


cdef inline double placing_error(const Grid* grid) noexcept nogil:
    """The most that floating point can add to the distance between two places on the grid."""
    return 8 * CODE_LEVELS * EPSILON * length(grid.d, grid.squares)


cdef inline double slack_of(const Grid* grid, Encoded query) noexcept nogil:
    """The most that rounding can add to a distance from this query, in steps."""
    return grid.residual + length(query.residual, grid.squares) + placing_error(grid)


cdef inline Encoded encode_query(const Grid* grid, const real* query,
                                 int32_t* words) noexcept nogil:
    """Its codes, and then zeros to the end of a vector, which `multiply_pairs` needs."""
    cdef Encoded encoded = encode(grid, query, True, words)
    memset(<char*>words + grid.d, 0, 4 * query_words(grid) - grid.d)
    return encoded


cdef inline Py_ssize_t query_words(const Grid* grid) noexcept nogil:
    return round_up(grid.words, WORD_LANES)
