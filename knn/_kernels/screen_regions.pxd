"""Tight clusters that lie far apart, for which one grid would be too coarse. Each gets its own.

A row belongs to the region of its nearest centre. A query is screened in its own region alone, and
the answer stands if no other region can be as near. docs/screen.md derives that bound.
"""

from libc.stdint cimport int32_t, uint8_t

from .memory cimport Arena, carve
from .rough_keys cimport rough_keys
from .screen_codes cimport (LEAST_WIDE_COLUMNS, SAMPLED, Grid, choose_grid, lay_out_columns,
                            lay_out_grid, length)
from .simd cimport INFINITE, LANES, real, store, vectors_in
from .structs cimport Index


cdef enum:
    MOST_REGIONS = 16  # In more clusters, each has so few rows that a coarse grid is enough.
    LEAST_DIVIDED_ROWS = 8 * SAMPLED
    TRIED_ROWS = 128  # of the sample, as centres
    MOST_IN_ONE = 112  # of those; else the rest are wild rows, which one grid leaves out
    LEAST_NOISY_COLUMNS = 8192  # In fewer, the screen gains even on noise: shape/wide-4096d.
    NOISE_PAIRS = 32
    LEAST_SEPARATION = 5  # of the centres, in radii of the clusters


cdef struct Regions:
    int count  # 0 if there is no screen, and usually 1
    Grid* grids  # They share their codes, which are stored by row if there are several.
    Py_ssize_t centres[MOST_REGIONS]  # rows
    int32_t* members  # the rows by region, if there are several
    Py_ssize_t starts[MOST_REGIONS + 1]


cdef struct Nearest:
    int region
    double distance, next_distance  # to its centre, and to the second nearest


cdef inline bint may_divide(const Index* index) noexcept nogil:
    return index.d >= LEAST_WIDE_COLUMNS and index.n >= LEAST_DIVIDED_ROWS


cdef inline void lay_out_regions(Regions* regions, const Index* index, Arena* arena) noexcept nogil:
    cdef int most = MOST_REGIONS if may_divide(index) else 1
    cdef Grid grid
    regions.count, regions.grids = 1, <Grid*>carve(arena, most * sizeof(Grid))
    regions.members = <int32_t*>carve(arena, index.n * 4) if most > 1 else NULL
    lay_out_grid(&grid, index.n, index.d, index.metric.whole_p == 2, index.d >= LEAST_WIDE_COLUMNS,
                 arena)
    for region in range(most):
        if region:
            lay_out_columns(&grid, arena)
        if regions.grids:
            regions.grids[region] = grid


cdef inline void choose_grids(Regions* regions, const Index* index, const real* X) noexcept nogil:
    """From evenly spaced rows. A region without any gets its centre's, and so no screen."""
    cdef const real* sample[SAMPLED]
    cdef const real* own[SAMPLED]
    cdef uint8_t[SAMPLED] region_of
    if may_divide(index):
        find_centres(regions, index, X)
    for i in range(SAMPLED):
        sample[i] = X + i * index.n // SAMPLED * index.d
    if regions.count == 1:
        choose_grid(regions.grids, index, sample)
        if not regions.grids.scale or is_wide_noise(regions.grids, index, sample):
            regions.count = 0
        return
    for i in range(SAMPLED):
        region_of[i] = nearest_centre(regions, index, X, sample[i]).region
    for region in range(regions.count):
        count, own[0] = 0, X + regions.centres[region] * index.d
        for i in range(SAMPLED):
            if region_of[i] == region:
                own[count] = sample[i]
                count += 1
        for i in range(SAMPLED - 1, 0, -1):
            own[i] = own[i * count // SAMPLED]
        choose_grid(&regions.grids[region], index, own)


cdef inline bint is_wide_noise(const Grid* grid, const Index* index,
                               const real** sample) noexcept nogil:
    """Whether distances vary by less than rounding may add to them, so that few can be ruled out.

    Rounding may add 0.6 √d steps. Among independent columns they vary by about 35, whatever d is.
    """
    cdef real[NOISE_PAIRS] keys
    cdef double distance, total = 0, squares = 0
    if index.d < LEAST_NOISY_COLUMNS or not grid.squares:
        return False
    for v in range(NOISE_PAIRS // LANES):
        pairs = sample + v * SAMPLED // (2 * NOISE_PAIRS) * LANES
        store(keys + v * LANES, rough_keys(index, pairs, pairs + SAMPLED // 2, LANES))
    for i in range(NOISE_PAIRS):
        distance = length(keys[i], True) * grid.scale
        total, squares = total + distance, squares + distance * distance
    return squares - total * total / NOISE_PAIRS < NOISE_PAIRS * 0.36 * index.d


cdef inline void find_centres(Regions* regions, const Index* index, const real* X) noexcept nogil:
    """Add the farthest row again and again, and stop if that suddenly brings all rows near."""
    cdef const real* rows[TRIED_ROWS]
    cdef const real* centre[LANES]
    cdef real[TRIED_ROWS] keys, least
    cdef int[TRIED_ROWS] owners
    cdef int[MOST_REGIONS] sizes
    cdef Py_ssize_t farthest = 0
    cdef double separation = 0
    for i in range(TRIED_ROWS):
        rows[i], least[i], owners[i] = X + i * index.n // TRIED_ROWS * index.d, INFINITE, 0
    for region in range(MOST_REGIONS):
        regions.centres[region] = farthest * index.n // TRIED_ROWS
        for i in range(LANES):
            centre[i] = rows[farthest]
        for v in range(vectors_in(TRIED_ROWS)):
            store(keys + v * LANES, rough_keys(index, rows + v * LANES, centre, LANES))
        for i in range(TRIED_ROWS):
            if keys[i] < least[i]:
                least[i], owners[i] = keys[i], region
        for i in range(MOST_REGIONS):
            sizes[i] = 0
        largest = 0
        for i in range(TRIED_ROWS):
            farthest = i if least[i] > least[farthest] else farthest
            sizes[owners[i]] += 1
            largest = max(largest, sizes[owners[i]])
        radius = length(least[farthest], regions.grids.squares)
        if 0 < LEAST_SEPARATION * radius < separation and largest <= MOST_IN_ONE:
            regions.count = region + 1
        separation = radius


cdef inline Nearest nearest_centre(const Regions* regions, const Index* index, const real* X,
                                   const real* row) noexcept nogil:
    cdef const real* centres[MOST_REGIONS]
    cdef const real* repeated[LANES]
    cdef real[MOST_REGIONS] keys
    cdef real second = INFINITE
    cdef int first = 0
    if regions.count <= 1:
        return Nearest(0, 0, INFINITE)
    for i in range(MOST_REGIONS):
        centres[i] = X + regions.centres[min(i, regions.count - 1)] * index.d
    for i in range(LANES):
        repeated[i] = row
    for v in range(vectors_in(regions.count)):
        store(keys + v * LANES,
              rough_keys(index, centres + v * LANES, repeated, regions.count - v * LANES))
    for i in range(1, regions.count):
        second = min(second, max(keys[i], keys[first]))
        first = i if keys[i] < keys[first] else first
    return Nearest(first, length(keys[first], regions.grids.squares),
                   length(second, regions.grids.squares))


cdef inline void list_members(Regions* regions, const uint8_t* region_of,
                              Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t[MOST_REGIONS] ends
    for region in range(MOST_REGIONS + 1):
        regions.starts[region] = 0
    for row in range(n):
        regions.starts[region_of[row] + 1] += 1
    for region in range(regions.count):
        ends[region] = regions.starts[region]
        regions.starts[region + 1] += ends[region]
    for row in range(n):
        regions.members[ends[region_of[row]]] = <int32_t>row
        ends[region_of[row]] += 1


cdef struct Members:
    const int32_t* rows  # NULL for all, in order
    Py_ssize_t count


cdef inline Members members_of(const Regions* regions, int region, Py_ssize_t n) noexcept nogil:
    if regions.count == 1:
        return Members(NULL, n)
    return Members(regions.members + regions.starts[region],
                   regions.starts[region + 1] - regions.starts[region])


cdef inline Py_ssize_t member(Members members, Py_ssize_t position) noexcept nogil:
    """The last one stands in for those past the end."""
    position = min(position, members.count - 1)
    return members.rows[position] if members.rows else position
