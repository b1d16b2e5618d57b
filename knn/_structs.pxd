"""What passes between the core and the kernels. Every `void*` points at the index's precision."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport malloc
from posix.stdlib cimport posix_memalign


cdef extern from "_simd.h" nogil:
    int madvise(void* memory, size_t size, int advice)
    enum: MADV_HUGEPAGE


cdef enum:
    PAGE = 1 << 12
    HUGE_PAGE = 1 << 21


cdef enum Status:
    OK
    NOT_FINITE    # NaN or infinity in the input
    OUT_OF_RANGE  # a distance would overflow or underflow the precision
    NO_MEMORY
    TOO_SLOW      # see Search.patience


cdef enum Formula:
    SQUARES
    ABSOLUTES
    MAXIMA
    BY_COLUMN  # each column with its own Term: weights, a small whole p, a table's kinds
    RESCALED  # any p and magnitude: each pair is divided by its largest difference


cdef enum Term:
    NOTHING
    SQUARE
    MAXIMUM
    WEIGHTED_ABSOLUTE
    WEIGHTED_SQUARE
    WEIGHTED_CUBE
    CAPPED_ABSOLUTE
    MISMATCH
    KNOWN_WEIGHT
    ANY_CELL


cdef enum:
    # A column's kind, as bits.
    NOMINAL = 1  # differs by 0 or 1
    CAPPED = 2  # differs by 1 at most
    HAS_GAPS = 4  # in the index's rows


cdef enum Gaps:
    # What NaN means.
    NO_GAPS  # It is refused.
    SKIP_GAPS  # The column does not count for that pair.
    FILL_GAPS  # Rows are twice as wide. The second half has each cell's dissimilarity to a gap.


cdef enum Ending:
    # From a key, which is what searches compare, to the distance.
    AS_IS
    MEAN  # as it is, but the key is already divided by the weights
    SQUARE_ROOT
    WHOLE_ROOT
    COSINE  # from the squared chord between unit vectors
    ARC  # likewise


cdef struct Metric:
    Formula formula
    Ending ending
    Gaps gaps
    bint tabular  # whether any column has a kind, or may have gaps
    double p
    int whole_p  # p if it is small and whole, else 0
    Py_ssize_t n_terms
    Term* terms
    uint8_t* kinds
    void* weights
    double total_weight  # summed as the terms are, so that a mean is at most 1
    void* stretches  # weights^(1/p): what a unit of each column adds to a distance
    # A query's reach is its largest difference from the data's bounding box. Within the first
    # range `formula` is safe, within the second RESCALED is, and the rest is refused.
    double least_plain_reach, most_plain_reach
    double least_reach, most_reach


cdef struct Arrangement:
    # A tree's shape, which with its rows in that order is enough to build it without selecting.
    int32_t* order  # row numbers; NULL for no arrangement
    int32_t* cut_columns
    void* cut_values


cdef struct Index:
    Metric metric
    Py_ssize_t n, d
    Py_ssize_t leaf_size
    int build_threads
    Arrangement given  # read only while building
    Py_ssize_t bounded  # the first rows, which the box covers: all, except in a view's first try
    void* lows  # the bounding box
    void* highs
    void* store  # the kernel's own struct
    size_t scratch_size  # bytes that building needs


cdef struct Search:
    const void* queries  # NULL for the index's own rows, each without itself
    Py_ssize_t k  # with offsets, the most results of any query
    const void* radii  # or NULL for no limit
    Py_ssize_t radius_step  # 0 for one radius, 1 for one a query
    # Results go to counts if it is set, else to offsets[i] if that is set, else to i * k.
    int64_t* counts
    const int64_t* offsets
    void* distances
    int64_t* indices
    # If set, own rows are answered in the index's order from `first`, and listed here.
    int64_t* own_rows
    Py_ssize_t first
    const int64_t* groups  # If set, by row: own rows leave out their whole group. For k nearest.
    void* keys  # If set, gets the keys beside the distances.
    # Nanoseconds, or 0 for no limit. Several queries that turn out to need more stop as TOO_SLOW,
    # to be asked again in smaller groups: an estimate can be wrong, and Ctrl-C must still work.
    double patience
    int64_t* effort  # If set, gains the exact measuring done, counted in rows of a plain scan.


cdef struct Stage:
    Py_ssize_t count  # independent tasks; 0 after the last stage
    double cost  # nanoseconds a task, roughly


cdef struct Arena:
    char* memory  # NULL to measure only
    size_t used


cdef struct Kernels:
    void (*lay_out)(Index* index, Arena* arena) noexcept nogil
    Stage (*stage)(const Index* index, int stage) noexcept nogil
    Status (*build)(Index* index, const void* X, void* scratch, int stage,
                    Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    Status (*search)(const Index* index, const Search* search, Py_ssize_t start, Py_ssize_t stop,
                     Py_ssize_t* bad_query) noexcept nogil
    double (*search_cost)(const Index* index, Py_ssize_t k) noexcept nogil
    void (*copy_rows)(const Index* index, void* X, Arrangement wanted) noexcept nogil
    void (*copy_row)(const Index* index, Py_ssize_t position, void* row) noexcept nogil


cdef enum Layout:
    FULL
    SYMMETRIC  # the rows against themselves: the lower triangle is computed, and mirrored
    CONDENSED  # the upper triangle alone, row after row


cdef enum Turn:
    DISTANCE
    INVERSE  # 1 / (1 + distance)
    NEGATIVE
    COMPLEMENT  # 1 - distance


cdef struct Output:
    void* matrix
    Layout layout
    Turn turn


cdef struct Block:
    Py_ssize_t query_start, query_stop, row_start, row_stop


cdef struct MatrixKernels:
    Kernels view  # an index that borrows its rows and knows only their bounding box
    Status (*fill)(const Index* index, const void* queries, Block block, Output output,
                   Py_ssize_t* bad_query) noexcept nogil
    Status (*pair)(const Index* index, const void* queries, Py_ssize_t start, Py_ssize_t stop,
                   void* distances, Py_ssize_t* bad_query) noexcept nogil
    double (*pair_cost)(const Index* index) noexcept nogil


cdef inline void* allocate(size_t size) noexcept nogil:
    """Memory for `free`, or NULL. Huge pages spare faults and TLB misses."""
    if size < PAGE:
        return malloc(size)  # Aligning so little on a cache line costs more than it saves.
    cdef void* memory = NULL
    cdef bint huge = size >= 2 * HUGE_PAGE
    if posix_memalign(&memory, HUGE_PAGE if huge else 64, size) != 0:
        return NULL
    if huge:
        madvise(memory, size, MADV_HUGEPAGE)
    return memory


cdef inline void* carve(Arena* arena, size_t size) noexcept nogil:
    """The next `size` bytes, rounded up to 64, and 64 more for vectors that run over."""
    cdef void* piece = arena.memory + arena.used if arena.memory else NULL
    arena.used += (size + 127) // 64 * 64
    return piece
