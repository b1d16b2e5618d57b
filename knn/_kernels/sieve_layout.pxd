"""The sieve: a few coordinates for each row, in cells of near rows. docs/screen.md has its proof.

A row's coordinates are its projections on some axes, and last the length of what the axes miss.
Two rows are no farther apart in those than they really are. `_search/sieve.py` chooses the axes.
"""

from libc.math cimport sqrt
from libc.stdint cimport int16_t, int32_t

from .code_products cimport SHORTS, Panel, score_tile
from .power cimport rounder
from .screen_codes cimport PANEL_ROWS, Grid, clamp, steps_of
from .simd cimport (LANES, TILE_QUERIES, TILE_VECTORS, WORD_LANES, Words, as_integers,
                    fused_multiply_add, load, prefetch, real, round_up, splat, store_low_shorts,
                    store_words, unrolled, vectors_in)


cdef enum:
    BOX_COLUMNS = 16
    MOST_COORDINATES = 112  # on the sieve's grid
    MOST_AXES = BOX_COLUMNS + MOST_COORDINATES
    CELL_ROWS = 64
    FAN_BITS = 4
    FAN = 1 << FAN_BITS  # boxes in a group, which are stored by column: lows, then highs
    GROUP_REALS = 2 * BOX_COLUMNS * FAN
    MOST_TIERS = 7


cdef struct Axes:
    # Two sets of 16-bit axes side by side: BOX_COLUMNS for the boxes, and the others for the grid.
    # The last of each set is zero.
    Panel panel
    double shrinks[2]  # times which each set lengthens no vector
    double fineness  # 16-bit units to a step of the index's grid
    const real* centre  # in those units; padded with zeros


cdef struct Sieve:
    Axes axes
    int32_t* order  # the row at each position
    Grid grid  # of the coordinates, by position
    # Tier 0 has the cells' boxes. A box of the next tier holds a group, and the last has one group.
    real* tiers[MOST_TIERS]
    int top_tier
    # The k-d tree that made the cells. It only says where a query should start.
    int32_t* cut_columns
    real* cut_values
    Py_ssize_t slots, cells
    bint compares_codes  # of the rows that pass; else their rough keys
    double work, screen_work  # for a query and a row, with and without it, judged from a sample


cdef inline Py_ssize_t boxes_in(const Sieve* sieve, int tier) noexcept nogil:
    return ((sieve.cells - 1) >> (tier * FAN_BITS)) + 1


cdef inline double sifting_cost(Py_ssize_t width) noexcept nogil:
    """Of one row in an open cell. The unit is one product of codes in the screen's pass."""
    return 1.5 * width + 32


cdef inline double comparing_cost(Py_ssize_t d, bint compares_codes) noexcept nogil:
    """Of one row that passes, likewise. All are set by the races in benchmarks/races/wide.py."""
    return 2500 + d * (7 if compares_codes else 6 * sizeof(real))


cdef inline double starting_cost(Py_ssize_t d, Py_ssize_t width,
                                 bint compares_codes) noexcept nogil:
    """Of one query: projecting it, and comparing the rows that pass before its limit is tight."""
    return 3 * d * (BOX_COLUMNS + width) + 3 * CELL_ROWS * comparing_cost(d, compares_codes)


cdef inline Py_ssize_t projecting_words(Py_ssize_t d) noexcept nogil:
    return TILE_QUERIES * round_up(d, 16) // 2


cdef inline double refine(const Grid* grid, const Axes* axes, const real* row,
                          int16_t* fine) noexcept nogil:
    """Write a row's place on the grid, from the centre, in 16 bits. Return its squared length."""
    cdef long long total = 0
    for v in range(vectors_in(grid.d)):
        prefetch(row + TILE_QUERIES * grid.d + v * LANES)  # likely in the next tile
        units = fused_multiply_add(clamp(steps_of(grid, row, v)), splat(<real>axes.fineness),
                                   -load(axes.centre + v * LANES))
        store_low_shorts(fine + v * LANES, as_integers(units + rounder()))
    for pair in range((grid.d + 1) >> 1):
        total += <unsigned>(fine[2 * pair] * fine[2 * pair]
                            + fine[2 * pair + 1] * fine[2 * pair + 1])
    return total


cdef inline unrolled multiply_axes(Panel panel, Py_ssize_t first, int n_vectors,
                                   const int32_t** rows, int32_t* products) noexcept nogil:
    cdef Words[TILE_QUERIES * TILE_VECTORS] sums
    panel.codes += first
    score_tile(SHORTS, panel, n_vectors, rows, TILE_QUERIES, sums)
    for i in range(TILE_QUERIES):
        for v in range(n_vectors):
            store_words(products + i * MOST_AXES + first + v * WORD_LANES, sums[i * n_vectors + v])


cdef inline void project(const Grid* grid, const Axes* axes, const real** rows, int count,
                         Py_ssize_t width, int32_t* spare, real* coordinates) noexcept nogil:
    """Write `width` coordinates for each of up to a tile of rows: BOX_COLUMNS, or all there are."""
    cdef const int32_t* fine[TILE_QUERIES]
    cdef double[TILE_QUERIES] squares
    cdef int32_t[TILE_QUERIES * MOST_AXES] products
    cdef Py_ssize_t done = 0
    for i in range(TILE_QUERIES):
        fine[i] = spare + min(i, count - 1) * (projecting_words(grid.d) // TILE_QUERIES)
    for i in range(count):
        squares[i] = refine(grid, axes, rows[i], <int16_t*>fine[i])
    while done + PANEL_ROWS <= width:
        multiply_axes(axes.panel, done, TILE_VECTORS, fine, products)
        done += PANEL_ROWS
    if done + 2 * WORD_LANES <= width:
        multiply_axes(axes.panel, done, 2, fine, products)
        done += 2 * WORD_LANES
    if done < width:
        multiply_axes(axes.panel, done, 1, fine, products)
    for i in range(count):
        complete(axes, 0, products + i * MOST_AXES, BOX_COLUMNS, squares[i],
                 coordinates + i * width)
        if width > BOX_COLUMNS:
            complete(axes, 1, products + i * MOST_AXES + BOX_COLUMNS, width - BOX_COLUMNS,
                     squares[i], coordinates + i * width + BOX_COLUMNS)


cdef inline void complete(const Axes* axes, int which, const int32_t* products, Py_ssize_t count,
                          double squared_length, real* coordinates) noexcept nogil:
    """From a row's products with one set of axes to its coordinates, in steps."""
    cdef double shrink = axes.shrinks[which]
    cdef real unit = <real>(shrink / axes.fineness)
    cdef long long captured = 0
    for j in range(count):
        captured += <long long>products[j] * products[j]
        coordinates[j] = <real>products[j] * unit
    coordinates[count - 1] = <real>(sqrt(max(squared_length - captured * shrink * shrink, 0))
                                    / axes.fineness)


cdef inline Py_ssize_t home_cell(const Sieve* sieve, const real* coordinates) noexcept nogil:
    cdef Py_ssize_t node = 1
    while node < sieve.slots:
        node = 2 * node + (coordinates[sieve.cut_columns[node]] >= sieve.cut_values[node])
    return (node - sieve.slots) * sieve.cells // sieve.slots
