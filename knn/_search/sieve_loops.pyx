"""The loops that build a sieve, and the owner of its memory. `sieve.py` directs them."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from knn._kernels.code_products cimport Panel
from knn._kernels.memory cimport Arena, allocate, carve
from knn._kernels.platform cimport replace
from knn._kernels.scan_layout cimport grid_of, regions_of, row_at
from knn._kernels.screen_codes cimport (Grid, clamp, encode_rows, lay_out_grid, put_in_panel,
                                        steps_of)
from knn._kernels.sieve_layout cimport (BOX_COLUMNS, CELL_ROWS, FAN, GROUP_REALS, MOST_AXES,
                                        MOST_TIERS, Sieve, boxes_in, comparing_cost, home_cell,
                                        project, projecting_words, sifting_cost, starting_cost)
from knn._kernels.simd cimport (CODE_LEVELS, INFINITE, LANES, TILE_QUERIES, ceil_div, load, maximum,
                                minimum, real, round_up, splat, store, store_up_to, vectors_in)
from knn._kernels.structs cimport Arrangement, Index
from knn._runtime.native_index cimport NativeIndex, address

LEVELS, BOX_WIDTH, CELL = CODE_LEVELS, BOX_COLUMNS, CELL_ROWS


cdef void lay_out_sieve(Sieve* sieve, Py_ssize_t n, Py_ssize_t width, Arena* arena) noexcept:
    """The boxes start empty."""
    sieve.cells, sieve.slots = ceil_div(n, CELL_ROWS), 1
    while sieve.slots < sieve.cells:
        sieve.slots *= 2
    sieve.order = <int32_t*>carve(arena, 4 * n)
    sieve.cut_columns = <int32_t*>carve(arena, 4 * sieve.slots)
    sieve.cut_values = <real*>carve(arena, sieve.slots * sizeof(real))
    lay_out_grid(&sieve.grid, n, width, True, False, arena)
    for tier in range(MOST_TIERS):
        size = boxes_in(sieve, tier + 1) * GROUP_REALS
        sieve.top_tier, sieve.tiers[tier] = tier, <real*>carve(arena, size * sizeof(real))
        for i in range(size if arena.memory else 0):
            sieve.tiers[tier][i] = -INFINITE if i & FAN else INFINITE
        if size == GROUP_REALS:
            break


def describe_grid(NativeIndex native):
    """The distance of one step, or 0 if the index suits no sieve; and whether codes are by row."""
    cdef const Index* index = &native.handle.index
    if regions_of(index).count != 1 or not grid_of(index).squares:
        return 0, False
    return 1 / grid_of(index).scale, grid_of(index).by_row


def size_of(Py_ssize_t n, Py_ssize_t d, Py_ssize_t width):
    """A sieve's bytes, with its axes and centre."""
    cdef Sieve sieve
    cdef Arena arena = Arena(NULL, 0)
    lay_out_sieve(&sieve, n, width, &arena)
    return arena.used + round_up(d, 16) * (2 * (BOX_COLUMNS + width) + sizeof(real))


def work_per_row(Py_ssize_t n, Py_ssize_t d, Py_ssize_t width, bint compares_codes, double opened,
                 double passed):
    """Of one query, given the shares of the rows that are in open cells and that pass."""
    return (opened * sifting_cost(width) + passed * comparing_cost(d, compares_codes)
            + starting_cost(d, width, compares_codes) / n)


def place_on_grid(NativeIndex native, rows):
    """Replace rows by their places on the index's grid, clamped but not rounded."""
    cdef const Grid* grid = grid_of(&native.handle.index)
    cdef real* row = <real*>address(rows)
    for _ in range(len(rows)):
        for v in range(vectors_in(grid.d)):
            store_up_to(row + v * LANES, grid.d - v * LANES, clamp(steps_of(grid, row, v)))
        row += grid.d


cdef void* allocated(size_t size) except NULL:
    cdef void* memory = allocate(size)
    if not memory:
        raise MemoryError("There is not enough memory for a sieve.")
    return memory


cdef class NativeSieve:
    """Call its methods in order, up to `attach`, after which the index owns it."""

    cdef Sieve sieve
    cdef Grid unsorted  # the short codes, until they are put in cells
    cdef const Grid* grid  # These three are the index's.
    cdef const real* rows
    cdef Py_ssize_t n
    cdef object axes  # whose arrays `sieve` points into
    cdef void* memory
    cdef void* scratch
    cdef readonly size_t nbytes

    def __init__(self, NativeIndex native, axes, origins, double scale):
        """`axes` are `WholeAxes`. The coordinates' grid has these origins and this scale."""
        cdef const int32_t[:, ::1] pairs = axes.pairs
        cdef Arena lasting = Arena(NULL, 0), passing = Arena(NULL, 0)
        cdef const Index* index = &native.handle.index
        self.grid, self.rows, self.n, self.axes = grid_of(index), row_at(index, 0), index.n, axes
        self.sieve.axes.panel = Panel(&pairs[0, 0], pairs.shape[0], pairs.shape[1], NULL)
        self.sieve.axes.shrinks, self.sieve.axes.fineness = axes.shrinks, axes.fineness
        self.sieve.axes.centre = <real*>address(axes.centre)
        self.lay_out(&lasting, &passing)
        self.nbytes = lasting.used + axes.pairs.nbytes + axes.centre.nbytes
        self.memory, self.scratch = allocated(lasting.used), NULL
        self.scratch = allocated(passing.used)
        lasting, passing = Arena(<char*>self.memory, 0), Arena(<char*>self.scratch, 0)
        self.lay_out(&lasting, &passing)
        cdef Grid* grid = &self.sieve.grid
        grid.scale, self.unsorted.origins, self.unsorted.scales = scale, grid.origins, grid.scales
        for column in range(grid.d):
            grid.origins[column], grid.scales[column] = origins[column], scale

    cdef void lay_out(self, Arena* lasting, Arena* passing) noexcept:
        cdef Py_ssize_t width = self.sieve.axes.panel.stride - BOX_COLUMNS
        lay_out_sieve(&self.sieve, self.n, width, lasting)
        lay_out_grid(&self.unsorted, self.n, width, True, True, passing)

    def project_rows(self, in_boxes, Py_ssize_t start, Py_ssize_t stop):
        """Encode these rows, and write their coordinates for the boxes."""
        cdef real[TILE_QUERIES * MOST_AXES] coordinates
        cdef real* boxed = <real*>address(in_boxes)
        cdef Py_ssize_t width = self.sieve.axes.panel.stride
        cdef double residual = 0
        cdef int32_t* spare = <int32_t*>allocated(4 * projecting_words(self.grid.d))
        with nogil:
            for t in range(ceil_div(stop - start, TILE_QUERIES)):
                first = start + t * TILE_QUERIES
                count = self.project_tile(self.rows, first, stop, width, spare, coordinates)
                for row in range(first, first + count):
                    some = coordinates + (row - first) * width
                    memcpy(boxed + row * BOX_COLUMNS, some, BOX_COLUMNS * sizeof(real))
                    residual = max(residual,
                                   encode_rows(&self.unsorted, some + BOX_COLUMNS, row, row + 1))
        free(spare)
        self.sieve.grid.residual = max(self.sieve.grid.residual, residual)

    def set_cells(self, NativeIndex tree):
        """From a k-d tree of the boxes' coordinates, whose leaves are the cells."""
        cdef Sieve* sieve = &self.sieve
        tree.handle.kernels.copy_rows(&tree.handle.index, NULL,
                                      Arrangement(sieve.order, sieve.cut_columns, sieve.cut_values))

    def fill_cells(self, in_boxes, Py_ssize_t start, Py_ssize_t stop):
        cdef const Sieve* sieve = &self.sieve
        cdef const real* boxed = <real*>address(in_boxes)
        cdef Py_ssize_t row, n = self.n
        with nogil:
            for position in range(start * CELL_ROWS, min(stop * CELL_ROWS, n)):
                row = sieve.order[position]
                sieve.grid.biases[position] = self.unsorted.biases[row]
                put_in_panel(&sieve.grid, position, self.unsorted.codes + row * self.unsorted.words)
            for cell in range(start, stop):
                fill_box(boxed, sieve.order + cell * CELL_ROWS,
                         min(n - cell * CELL_ROWS, <Py_ssize_t>CELL_ROWS), box_of(sieve, 0, cell))

    def attach(self, NativeIndex native, bint compares_codes, double work, double screen_work):
        cdef Sieve* sieve = &self.sieve
        for tier in range(sieve.top_tier):
            for box in range(boxes_in(sieve, tier)):
                inner, outer = box_of(sieve, tier, box), box_of(sieve, tier + 1, box // FAN)
                for column in range(BOX_COLUMNS):
                    low, high = 2 * column * FAN, (2 * column + 1) * FAN
                    outer[low] = min(outer[low], inner[low])
                    outer[high] = max(outer[high], inner[high])
        free(self.scratch)
        self.scratch, sieve.compares_codes = NULL, compares_codes
        sieve.work, sieve.screen_work = work, screen_work
        if native.sieve is None:  # Other threads may be searching, and must see a whole sieve.
            native.sieve = self
            replace(<Py_ssize_t*>&native.handle.index.sieve, 0, <Py_ssize_t>sieve)

    def find_cells(self, queries, int32_t[::1] cells, Py_ssize_t start, Py_ssize_t stop):
        """The cell in which each of these queries lies."""
        cdef const real* rows = <real*>address(queries)
        cdef real[TILE_QUERIES * BOX_COLUMNS] coordinates
        cdef int32_t* spare = <int32_t*>allocated(4 * projecting_words(self.grid.d))
        with nogil:
            for t in range(ceil_div(stop - start, TILE_QUERIES)):
                first = start + t * TILE_QUERIES
                count = self.project_tile(rows, first, stop, BOX_COLUMNS, spare, coordinates)
                for i in range(count):
                    cells[first + i] = home_cell(&self.sieve, coordinates + i * BOX_COLUMNS)
        free(spare)

    cdef int project_tile(self, const real* rows, Py_ssize_t first, Py_ssize_t stop,
                          Py_ssize_t width, int32_t* spare, real* coordinates) noexcept nogil:
        cdef const real* tile[TILE_QUERIES]
        cdef int count = min(stop - first, <Py_ssize_t>TILE_QUERIES)
        for i in range(count):
            tile[i] = rows + (first + i) * self.grid.d
        project(self.grid, &self.sieve.axes, tile, count, width, spare, coordinates)
        return count

    def __dealloc__(self):
        free(self.memory)
        free(self.scratch)


cdef inline real* box_of(const Sieve* sieve, int tier, Py_ssize_t box) noexcept nogil:
    return sieve.tiers[tier] + box // FAN * GROUP_REALS + box % FAN


cdef inline void fill_box(const real* coordinates, const int32_t* rows, Py_ssize_t count,
                          real* box) noexcept nogil:
    cdef real[BOX_COLUMNS] lows, highs
    for v in range(BOX_COLUMNS // LANES):
        low, high = splat(INFINITE), splat(-INFINITE)
        for i in range(count):
            values = load(coordinates + <Py_ssize_t>rows[i] * BOX_COLUMNS + v * LANES)
            low, high = minimum(low, values), maximum(high, values)
        store(lows + v * LANES, low)
        store(highs + v * LANES, high)
    for column in range(BOX_COLUMNS):
        box[2 * column * FAN], box[(2 * column + 1) * FAN] = lows[column], highs[column]
