"""What passes between the bindings and the kernels. A `void*` points at the index's precision."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from .memory cimport Arena


cdef enum Status:
    OK
    NOT_FINITE    # NaN or infinity in the input
    OUT_OF_RANGE  # a distance would overflow or underflow the precision
    NO_MEMORY
    CANCELLED     # see cancel.pxd


cdef enum Path:
    # Which code answered a query.
    BY_WALK = 1, BY_SCAN, BY_SCREEN, BY_PACKET, BY_WAVE
    BY_REUSE  # of the answer to the query before, which was the same point
    BY_FAR_SEARCH  # a second search, for rows whose keys overflow
    BY_SIEVE, BY_PAIRS


cdef enum Formula:
    SQUARES, ABSOLUTES, MAXIMA
    BY_COLUMN  # each column with its own Term: weights, a small whole p, a table's kinds
    RESCALED  # any p and magnitude: each pair is divided by its largest difference


cdef enum Term:
    NOTHING, SQUARE, MAXIMUM
    WEIGHTED_ABSOLUTE, WEIGHTED_SQUARE, WEIGHTED_CUBE
    CAPPED_ABSOLUTE, MISMATCH, ANY_CELL


cdef enum:
    MOST_WHOLE_P = 8  # Up to here a whole power is taken by multiplying.
    KEY_WINDOW = 4 * MOST_WHOLE_P  # derived in `largest_key_within`
    # A column's kind, as bits.
    NOMINAL = 1  # differs by 0 or 1
    CAPPED = 2  # differs by 1 at most
    HAS_MISSING = 4  # in the index's rows


cdef enum Missing:
    # What NaN means.
    NO_MISSING  # It is refused.
    SKIP_MISSING  # The column does not count for that pair.
    FILL_MISSING  # Rows are twice as wide: the second half has each cell's cost against NaN.


cdef enum Root:
    # From a key, which is what searches compare, to the distance.
    NO_ROOT
    MEAN  # as it is, but the key is already divided by the weights
    SQUARE_ROOT
    WHOLE_ROOT
    COSINE  # from the squared chord between unit vectors
    ARC  # likewise


cdef struct Metric:
    Formula formula
    Root root
    Missing missing
    bint tabular  # whether any column has a kind, or may have missing cells
    double p
    int whole_p  # p if it is small and whole, else 0
    Py_ssize_t n_terms
    Term* terms
    uint8_t* kinds
    void* weights
    double total_weight  # summed as the terms are, so that a mean is at most 1
    double weight_octaves  # log2 of the ratio between the extremes of the positive weights and 1
    void* stretches  # weights^(1/p): what a unit of each column adds to a distance
    # A query's span is the longest side of the box around it and the data. Within the first
    # range `formula` is safe, within the second RESCALED is, and the rest is refused.
    double least_plain_span, most_plain_span
    double least_span, most_span


cdef struct Arrangement:
    # A tree's shape, which with its rows in that order is enough to build it without selecting.
    int32_t* order  # row numbers; NULL for no arrangement
    int32_t* split_columns
    void* split_values


cdef struct Index:
    Metric metric
    Py_ssize_t n, d, leaf_size
    int build_threads
    Arrangement given  # read only while building
    Py_ssize_t bounded  # the first rows, which the box covers: all, except in a view's first try
    bint adopts  # whether a scan keeps the rows where they are, and does not copy them
    void* lows  # the bounding box
    void* highs
    void* store  # the kernel's own struct
    size_t scratch_size  # bytes that building needs
    const void* sieve  # brute force's, once it has one; see sieve_layout.pxd


cdef struct Watch:
    # One thread's link to the job that it works on. Kernels use it through `is_cancelled`.
    Py_ssize_t cells_left  # of work before the next look
    bint (*look)(Watch* watch) noexcept nogil  # True if cancelled; otherwise renews `cells_left`.


cdef struct Stash:
    # See stash.pxd.
    Py_ssize_t longest  # list that it takes
    void** lists  # by the query's position; NULL for one that was only counted
    Py_ssize_t room  # atomic: bytes that it may still allocate
    Py_ssize_t last_block  # atomic: an address. Each block begins with that of the one before.


cdef struct Shelf:
    # One thread's place in a stash.
    Stash* stash
    char* next
    Py_ssize_t left, block_size  # bytes in this block, and for the next


cdef struct Search:
    const void* queries  # NULL for the index's own rows, each without itself
    Py_ssize_t k  # with offsets, the most results of any query
    const void* radii  # or NULL for no limit
    Py_ssize_t radius_step  # 0 for one radius, 1 for one a query
    double only_radius  # where `radii` may point
    # Results go to counts if it is set, else to offsets[i] if that is set, else to i * k.
    int64_t* counts
    const int64_t* offsets
    void* distances
    int64_t* indices
    # If set, own rows are answered in the index's order from `first`, and listed here.
    int64_t* own_rows
    Py_ssize_t first
    const int64_t* order  # If set, the positions from `first` as brute force should take them.
    const int64_t* groups  # If set, by row: own rows leave out their whole group. For k nearest.
    void* keys  # If set, gets the keys beside the distances.
    Watch* watch  # NULL if nothing can cancel the search
    int64_t* effort  # If set, gains the exact measuring done, counted in rows of a plain scan.
    int64_t* paths  # If set, gets each result's Path.
    Shelf* shelf  # If set beside counts, gets the short lists too.


cdef enum:
    LOAD_ROWS = 1024  # rows in one task of a tree's first stage, the only one that reads them


cdef struct Stage:
    Py_ssize_t count  # independent tasks; 0 after the last stage
    double cost  # nanoseconds a task, roughly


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


cdef enum Transform:
    DISTANCE
    INVERSE  # 1 / (1 + distance)
    NEGATIVE
    COMPLEMENT  # 1 - distance


cdef struct Output:
    void* matrix
    Layout layout
    Transform transform


cdef struct Block:
    Py_ssize_t query_start, query_stop, row_start, row_stop


cdef struct MatrixKernels:
    Kernels view  # an index that borrows its rows and knows only their bounding box
    Status (*fill)(const Index* index, const void* queries, Block block, Output output,
                   Py_ssize_t* bad_query) noexcept nogil
    Status (*pair)(const Index* index, const void* queries, Py_ssize_t start, Py_ssize_t stop,
                   void* distances, Py_ssize_t* bad_query) noexcept nogil
    double (*pair_cost)(const Index* index) noexcept nogil
