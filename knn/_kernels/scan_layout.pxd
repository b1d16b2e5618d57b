"""The brute-force index: the rows as they came, their bounding box and their 8-bit codes.

Rows stay row-major, since the screen's survivors are fetched one by one.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from .memory cimport Arena, carve
from .screen_codes cimport Grid, can_screen, encode_rows
from .screen_regions cimport (Regions, choose_grids, lay_out_regions, list_members, may_divide,
                              nearest_centre)
from .simd cimport (ALL_LANES, INFINITE, LANES, absolute, bits, choose, less, load, load_up_to,
                    maximum, minimum, real, round_up, splat, store, vectors_in)
from .structs cimport NOT_FINITE, NO_MISSING, OK, Arrangement, Index, Search, Stage, Status


cdef struct RowStore:  # `StoreHead` in native_index.pyx reads the first field.
    const real* rows
    real* copy  # NULL if the rows are borrowed or adopted
    Py_ssize_t part_rows, parts  # A part is one task of the build.
    Regions regions


cdef inline const real* queries_of(const Index* index, const Search* search) noexcept nogil:
    return <const real*>search.queries if search.queries else (<RowStore*>index.store).rows


cdef inline const real* row_at(const Index* index, Py_ssize_t row) noexcept nogil:
    return (<RowStore*>index.store).rows + row * index.d


cdef inline const Regions* regions_of(const Index* index) noexcept nogil:
    return &(<RowStore*>index.store).regions


cdef inline const Grid* grid_of(const Index* index) noexcept nogil:
    """The first, and usually the only one."""
    return regions_of(index).grids


cdef inline Py_ssize_t summary_size(const Index* index) noexcept nogil:
    """A part's summary: its lows, its highs and its largest residual."""
    return 2 * round_up(index.d, LANES) + LANES


cdef inline void lay_out_rows(Index* index, Arena* arena, bint owning) noexcept nogil:
    cdef RowStore stored
    index.store = carve(arena, sizeof(RowStore))
    stored.copy = NULL
    if owning and not index.adopts:
        stored.copy = <real*>carve(arena, index.n * index.d * sizeof(real))
    stored.part_rows = round_up(max(256, 32768 // index.d), 64)
    stored.parts = (index.bounded - 1) // stored.part_rows + 1
    stored.regions.count = 0
    if owning and can_screen(index):
        lay_out_regions(&stored.regions, index, arena)
    index.scratch_size = (stored.parts * summary_size(index) * sizeof(real)
                          + index.n * (owning and may_divide(index)))
    if index.store:
        (<RowStore*>index.store)[0] = stored


cdef inline void lay_out_owner(Index* index, Arena* arena) noexcept nogil:
    lay_out_rows(index, arena, True)


cdef inline void lay_out_view(Index* index, Arena* arena) noexcept nogil:
    lay_out_rows(index, arena, False)


cdef inline Stage stage_of(const Index* index, int stage) noexcept nogil:
    """Choose the grids; load the parts; join their summaries."""
    cdef const RowStore* stored = <RowStore*>index.store
    if stage == 1:
        return Stage(stored.parts, min(stored.part_rows, index.bounded) * (index.d + 8)
                     * (0.3 if stored.copy or stored.regions.count else 0.1))
    return Stage(stage <= 2, 0)


cdef inline Status build(Index* index, const void* X, void* scratch, int stage, Py_ssize_t start,
                         Py_ssize_t stop) noexcept nogil:
    cdef RowStore* stored = <RowStore*>index.store
    cdef uint8_t* region_of = <uint8_t*>(<real*>scratch + stored.parts * summary_size(index))
    if stage == 0:
        stored.rows = stored.copy if stored.copy else <real*>X
        if stored.regions.count:
            choose_grids(&stored.regions, index, <const real*>X)
    elif stage == 1:
        for part in range(start, stop):
            if not load_part(index, <const real*>X, part,
                             <real*>scratch + part * summary_size(index), region_of):
                return NOT_FINITE
    else:
        join_summaries(index, <real*>scratch)
        if stored.regions.count > 1:
            list_members(&stored.regions, region_of, index.n)
    return OK


cdef inline bint load_part(const Index* index, const real* X, Py_ssize_t part, real* summary,
                           uint8_t* region_of) noexcept nogil:
    """Copy, bound and encode a few rows at a time, while they are in the cache."""
    cdef const RowStore* stored = <RowStore*>index.store
    cdef const Regions* regions = &stored.regions
    cdef Py_ssize_t d = index.d, padded = round_up(d, LANES), step = max(1, 1024 // d)
    cdef Py_ssize_t first = part * stored.part_rows
    cdef Py_ssize_t stop = min(first + stored.part_rows, index.bounded)
    cdef double residual = 0
    for column in range(padded):
        summary[column], summary[padded + column] = INFINITE, -INFINITE
    while first < stop:
        last = min(first + step, stop)
        if stored.copy:
            memcpy(stored.copy + first * d, X + first * d, (last - first) * d * sizeof(real))
        if not widen(index, stored.rows + first * d, last - first, d, summary, summary + padded):
            return False
        if regions.count == 1:
            residual = max(residual, encode_rows(regions.grids, X + first * d, first, last))
        for row in range(first, last if regions.count > 1 else 0):
            region_of[row] = nearest_centre(regions, index, X, stored.rows + row * d).region
            grid = &regions.grids[region_of[row]]
            if grid.scale:
                residual = max(residual, encode_rows(grid, stored.rows + row * d, row, row + 1))
        first = last
    summary[2 * padded] = <real>residual
    return True


cdef inline bint widen(const Index* index, const real* rows, Py_ssize_t count, Py_ssize_t stride,
                       real* lows, real* highs) noexcept nogil:
    """Stretch a box over these rows' known cells, and tell whether the rows are acceptable."""
    cdef Py_ssize_t d = index.d
    cdef unsigned finite = ALL_LANES
    for v in range(vectors_in(d)):
        column = v * LANES
        low, high = load(lows + column), load(highs + column)
        for row in range(count):
            values = load_up_to(rows + row * stride + column, d - column, 0)
            known = less(absolute(values), splat(INFINITE))
            low = choose(known, minimum(low, values), low)
            high = choose(known, maximum(high, values), high)
            finite &= bits(known)
        store(lows + column, low)
        store(highs + column, high)
    return finite == ALL_LANES or index.metric.missing != NO_MISSING


cdef inline void join_summaries(Index* index, real* summaries) noexcept nogil:
    cdef RowStore* stored = <RowStore*>index.store
    cdef Py_ssize_t padded = round_up(index.d, LANES), size = summary_size(index)
    memcpy(index.lows, summaries, padded * sizeof(real))
    memcpy(index.highs, summaries + padded, padded * sizeof(real))
    cdef double residual = 0
    for part in range(stored.parts):
        widen(index, summaries + part * size, 2, padded, <real*>index.lows, <real*>index.highs)
        residual = max(residual, summaries[part * size + 2 * padded])
    for region in range(stored.regions.count):
        stored.regions.grids[region].residual = residual


cdef inline void copy_rows(const Index* index, void* X, Arrangement wanted) noexcept nogil:
    memcpy(X, (<RowStore*>index.store).rows, index.n * index.d * sizeof(real))


cdef inline void copy_row(const Index* index, Py_ssize_t position, void* row) noexcept nogil:
    memcpy(row, (<RowStore*>index.store).rows + position * index.d, index.d * sizeof(real))
