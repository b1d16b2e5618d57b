"""The 8-bit grid on which the screen compares rows. docs/screen.md derives its bound.

Every column has the same step, in units of distance. Values off the grid are clamped to its
edge, which can only bring two rows closer, so any grid is right and a good one is merely faster.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t

from .memory cimport Arena, carve
from .power cimport rounder
from .simd cimport (CODE_LEVELS, INFINITE, LANES, LARGEST, SMALLEST, TILE_VECTORS, WORD_LANES,
                    Integers, Vector, absolute, as_integers, choose, fused_multiply_add,
                    greatest_lane, integer, integer_lane, lane, lane_sum, less, load, load_nth,
                    maximum, minimum, real, round_up, splat, store, store_low_bytes, vectors_in)
from .structs cimport Index


cdef enum:
    LEAST_SCREENED_COLUMNS = 6
    MOST_SCREENED_COLUMNS = 8192  # Squared distances between codes fit 31 bits with room.
    MOST_WORDS = MOST_SCREENED_COLUMNS // 4 + 4
    LEAST_SCREENED_ROWS = 384
    MIDDLE_CODE = CODE_LEVELS // 2
    PANEL_ROWS = TILE_VECTORS * WORD_LANES
    SAMPLES = 5
    SAMPLE_ROWS = 128
    SAMPLED = SAMPLES * SAMPLE_ROWS
    GAUGES = 15  # pairs of rows, whose median extent is the usual one
    WILD_EXTENT = 16  # usual extents from a usual row; a smaller one would cut heavy tails


cdef struct Grid:
    real* origins
    real* scales  # steps to a unit of each column
    double scale  # steps to a unit of distance; 0 if there is no screen
    double residual  # the farthest that rounding moved a row, in steps
    # For each PANEL_ROWS rows: a word of bias for each, then a word of 4 codes for each, and so on.
    int32_t* panels
    Py_ssize_t words  # of codes in a row


cdef struct Encoded:
    double residual  # how far rounding moved the row, as a key in steps
    double clamped  # how far clamping did
    long long norm  # its own part of a distance between codes: see `encode`


cdef inline bint can_screen(const Index* index) noexcept nogil:
    return (CODE_LEVELS > 0 and index.metric.whole_p in (1, 2) and not index.metric.tabular
            and index.n >= LEAST_SCREENED_ROWS
            and LEAST_SCREENED_COLUMNS <= index.d <= MOST_SCREENED_COLUMNS)


cdef inline int32_t* panel_of(const Grid* grid, Py_ssize_t row) noexcept nogil:
    return grid.panels + row // PANEL_ROWS * PANEL_ROWS * (grid.words + 1)


cdef inline void lay_out_grid(Grid* grid, const Index* index, Arena* arena) noexcept nogil:
    grid.words = (index.d + 3) // 4
    grid.origins = <real*>carve(arena, index.d * sizeof(real))
    grid.scales = <real*>carve(arena, index.d * sizeof(real))
    grid.panels = <int32_t*>carve(arena, round_up(index.n, PANEL_ROWS) * (grid.words + 1) * 4)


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


cdef inline void choose_grid(Grid* grid, const Index* index, const real* X) noexcept nogil:
    """Span a sample of the rows. If wild ones stretch the grid, span it again without them."""
    cdef const real* rows[SAMPLED]
    cdef real[GAUGES] extents
    cdef Py_ssize_t middle = 0, step = SAMPLED // (2 * GAUGES)
    for i in range(SAMPLED):
        rows[i] = X + i * index.n // SAMPLED * index.d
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
        if not scale < LARGEST:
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


cdef inline Encoded encode(const Grid* grid, const Index* index, const real* row, bint is_query,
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
    cdef bint squares = index.metric.whole_p == 2
    cdef Py_ssize_t d = index.d
    for v in range(vectors_in(d)):
        i = v * LANES
        steps = (load_nth(row, v, d, 0) - load(grid.origins + i)) * load(grid.scales + i)
        inside = minimum(maximum(steps, splat(0)), splat(CODE_LEVELS - 1))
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


cdef inline double encode_rows(const Grid* grid, const Index* index, const real* X,
                               Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Put rows in their panels, and return the largest residual."""
    cdef int32_t[MOST_WORDS] words
    cdef double residual = 0
    for row in range(start, stop):
        encoded = encode(grid, index, X + row * index.d, False, words)
        residual = max(residual, encoded.residual)
        target = panel_of(grid, row) + row % PANEL_ROWS
        target[0] = <int32_t>-(encoded.norm >> 1)
        for word in range(grid.words):
            target[(word + 1) * PANEL_ROWS] = words[word]
    return length(residual, index.metric.whole_p == 2)
