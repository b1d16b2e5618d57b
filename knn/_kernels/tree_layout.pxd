"""Where the k-d tree's nodes, rows and boxes lie in memory.

The tree is implicit: node i has children 2i and 2i + 1, from root 1. Rows are stored by column,
in leaf order. Only every fourth level keeps its tight boxes. The 16 boxes under one such node form
a group, stored by column, which a search measures at once. Tier 0 holds the leaves' boxes.
"""

from libc.stdint cimport int32_t

from .memory cimport Arena, carve
from .neighbor_ties cimport row_of, tag_of, tags_from
from .pack cimport pack
from .simd cimport (ALL_LANES, INFINITE, LANES, absolute, bits, less, load, prefetch, real,
                    round_up, splat, store, unrolled, vectors_in)
from .structs cimport NO_MISSING, Arrangement, Index


cdef enum:
    FAN_LEVELS = 4
    FAN = 1 << FAN_LEVELS  # boxes in a group
    STRIP = 32  # rows of a leaf that are measured at once
    STRIP_VECTORS = STRIP // LANES
    GROUP_VECTORS = FAN // LANES
    SCRATCH_PADDING = 64  # values between the tasks' scratch, for vectors that run over
    MOST_PREFETCHED_COLUMNS = 4  # With so few a search is short, and would mostly wait for memory.


cdef struct Split:
    real value
    int32_t column


cdef struct Tree:  # `StoreHead` in native_index.pyx reads the first two fields.
    real* columns  # d columns of coordinates, then one of row tags
    Py_ssize_t stride
    Py_ssize_t leaves  # that hold rows; they are spread over 2^depth slots
    int depth, tiers
    int shared_levels  # top levels that are split one at a time, before subtrees are dealt out
    Split* splits
    real* groups[16]  # by tier. A group is (lows, highs) for each column, then lowest row tags.


cdef inline Py_ssize_t group_size(const Index* index) noexcept nogil:
    return (2 * index.d + 1) * FAN


cdef inline Py_ssize_t boxes_in(const Tree* tree, int tier) noexcept nogil:
    return <Py_ssize_t>1 << (tree.depth - tier * FAN_LEVELS)


cdef inline real* box_of(const Index* index, int tier, Py_ssize_t box) noexcept nogil:
    return (<Tree*>index.store).groups[tier] + (box >> FAN_LEVELS) * group_size(index) + box % FAN


cdef inline Py_ssize_t slot_start(const Index* index, Py_ssize_t slot) noexcept nogil:
    """The position of the first row in this slot or after it."""
    cdef const Tree* tree = <Tree*>index.store
    return min(-(-slot * tree.leaves >> tree.depth) * index.leaf_size, index.n)


cdef inline Py_ssize_t slot_of(const Index* index, Py_ssize_t position) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    return (position // index.leaf_size << tree.depth) // tree.leaves


cdef inline unrolled prefetch_rows(const Index* index, Py_ssize_t slot) noexcept nogil:
    """The first strip of a leaf."""
    cdef const Tree* tree = <Tree*>index.store
    cdef const char* values = <char*>(tree.columns + slot_start(index, slot))
    for _ in range(index.d + 1):
        for byte in range(0, STRIP * sizeof(real), 64):
            prefetch(values + byte)
        values += tree.stride * sizeof(real)


cdef inline void copy_row(const Index* index, Py_ssize_t position, void* row) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    for column in range(index.d):
        (<real*>row)[column] = tree.columns[column * tree.stride + position]


cdef inline void copy_rows(const Index* index, void* X, Arrangement wanted) noexcept nogil:
    """In their first order, or if the arrangement is wanted, in the tree's. Any may be NULL."""
    cdef const Tree* tree = <Tree*>index.store
    for position in range(index.n):
        row = row_of(tree.columns[index.d * tree.stride + position])
        if wanted.order:
            wanted.order[position], row = <int32_t>row, position
        if X:
            copy_row(index, position, <real*>X + row * index.d)
    for node in range(1, <Py_ssize_t>1 << tree.depth if wanted.split_columns else 0):
        wanted.split_columns[node] = tree.splits[node].column
        (<real*>wanted.split_values)[node] = tree.splits[node].value


cdef inline int parts_at(const Index* index, int level) noexcept nogil:
    """The threads that share a node's split. Each takes whole columns."""
    return <int>min(((index.build_threads - 1) >> level) + 1, index.d + 1)


cdef inline Py_ssize_t scratch_start(const Index* index, int level,
                                     Py_ssize_t number) noexcept nogil:
    """Each part of a node has a value for each row, and the padding."""
    cdef Py_ssize_t rows_before = slot_start(index, number << ((<Tree*>index.store).depth - level))
    return parts_at(index, level) * (rows_before + number * SCRATCH_PADDING)


cdef inline Py_ssize_t scratch_reals(const Index* index, const Tree* tree) noexcept nogil:
    """What the splits need. With missing cells, as much again follows, for copies of columns."""
    return parts_at(index, 0) * (index.n + (<Py_ssize_t>SCRATCH_PADDING << tree.shared_levels))


cdef inline void lay_out(Index* index, Arena* arena) noexcept nogil:
    cdef Tree tree
    if index.leaf_size == 0:
        index.leaf_size = STRIP
    index.leaf_size = min(index.leaf_size, index.n)
    index.store = carve(arena, sizeof(Tree))
    tree.leaves = (index.n - 1) // index.leaf_size + 1
    tree.depth = tree.shared_levels = 0
    while <Py_ssize_t>1 << tree.depth < tree.leaves:
        tree.depth += 1
    # Enough subtrees for the threads, and more if they are large, for a thread that falls behind.
    # Each is short enough to let Ctrl-C through.
    while tree.shared_levels < tree.depth and (
            1 << tree.shared_levels < index.build_threads
            or 1 << tree.shared_levels < 4 * (index.build_threads - 1) < index.n >> 14
            or index.n * index.d >> tree.shared_levels > 1 << 21):
        tree.shared_levels += 1
    tree.tiers = max(tree.depth - 1, 0) // FAN_LEVELS + 1
    # An odd number of cache lines keeps the columns out of each other's cache sets.
    tree.stride = round_up(index.n + STRIP, 128 // sizeof(real)) + 64 // sizeof(real)
    tree.columns = <real*>carve(arena, (index.d + 1) * tree.stride * sizeof(real))
    tree.splits = <Split*>carve(arena, sizeof(Split) << tree.depth)
    for tier in range(tree.tiers):
        tree.groups[tier] = <real*>carve(
            arena, max(boxes_in(&tree, tier) // FAN, 1) * group_size(index) * sizeof(real))
    index.scratch_size = (scratch_reals(index, &tree) * sizeof(real)
                          * (1 if index.metric.missing == NO_MISSING else 2))
    if index.store:
        (<Tree*>index.store)[0] = tree


cdef inline unrolled unzip(const real* X, Py_ssize_t count, int d, real* columns,
                           Py_ssize_t stride) noexcept nogil:
    """`pack` for narrow rows of a constant width, for which it would transpose mostly padding."""
    for i in range(count):
        for column in range(d):
            columns[column * stride + i] = X[i * d + column]


cdef inline bint load_rows(Index* index, const real* X, Py_ssize_t first,
                           Py_ssize_t count) noexcept nogil:
    """Copy rows into the columns, and tell whether the copies are acceptable."""
    cdef const Tree* tree = <Tree*>index.store
    cdef real* columns = tree.columns + first
    cdef Py_ssize_t done = (count - 1) & -LANES, width = count + STRIP * (first + count == index.n)
    cdef unsigned finite = ALL_LANES
    if index.d < LANES:  # The processor does not foresee the partial loads of narrow rows.
        for line in range(count * index.d * sizeof(real) // 64):
            prefetch(<char*>(X + first * index.d) + 64 * line)
    if index.d == 2:
        unzip(X + first * 2, done, 2, columns, tree.stride)
    elif index.d == 3:
        unzip(X + first * 3, done, 3, columns, tree.stride)
    else:
        done = 0
    pack(X + (first + done) * index.d, count - done, width - done, index.d, columns + done,
         tree.stride)
    for column in range(index.d):
        for v in range(vectors_in(count)):
            values = load(columns + column * tree.stride + v * LANES)
            finite &= bits(less(absolute(values), splat(INFINITE)))
    for v in range(vectors_in(width)):
        store(columns + index.d * tree.stride + v * LANES, tags_from(first + v * LANES))
    for i in range(count if index.given.order else 0):
        columns[index.d * tree.stride + i] = tag_of(index.given.order[first + i])
    return finite == ALL_LANES or index.metric.missing != NO_MISSING
