"""The k-d tree's shape, and how it is built.

The tree is implicit: node i has children 2i and 2i + 1, from root 1. Each node is split across
its widest column at the median, rounded to a whole leaf, so all leaves but the last are full and
duplicates cannot unbalance it. Partitions are stable: a node's rows stay in their first order.

Only every fourth level keeps its tight boxes. The 16 boxes under one such node form a group,
stored by column, which a search measures at once. Tier 0 holds the leaves' boxes.
"""

from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memcpy

from knn._pack cimport pack
from knn._select cimport append, select
from knn._simd cimport *
from knn._structs cimport *
from knn._topk cimport row_of, tag_of, tags_from


cdef enum:
    FAN_LEVELS = 4
    FAN = 1 << FAN_LEVELS
    STRIP = 32  # rows of a leaf that are measured at once
    LOAD_ROWS = 1024  # rows in one task of the first stage
    SCRATCH_GAP = 64
    MOST_EVEN_COLUMNS = 4  # Up to here the data is likely coordinates, best split by their range.
    RUNS = 32
    RUN_ROWS = 128


cdef struct Split:
    real value
    int32_t column


cdef struct Tree:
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


cdef inline void copy_row(const Index* index, Py_ssize_t position, void* row) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t column
    for column in range(index.d):
        (<real*>row)[column] = tree.columns[column * tree.stride + position]


cdef inline void copy_rows(const Index* index, void* X, Arrangement wanted) noexcept nogil:
    """In their first order, or if the arrangement is wanted, in the tree's. Any may be NULL."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t position, row, node
    for position in range(index.n):
        row = row_of(tree.columns[index.d * tree.stride + position])
        if wanted.order:
            wanted.order[position], row = <int32_t>row, position
        if X:
            copy_row(index, position, <real*>X + row * index.d)
    for node in range(1, <Py_ssize_t>1 << tree.depth if wanted.cut_columns else 0):
        wanted.cut_columns[node] = tree.splits[node].column
        (<real*>wanted.cut_values)[node] = tree.splits[node].value


cdef inline void lay_out(Index* index, Arena* arena) noexcept nogil:
    cdef Tree tree
    cdef int tier
    if index.leaf_size == 0:
        index.leaf_size = STRIP
    index.leaf_size = min(index.leaf_size, index.n)
    index.store = carve(arena, sizeof(Tree))
    tree.leaves = (index.n - 1) // index.leaf_size + 1
    tree.depth = tree.shared_levels = 0
    while <Py_ssize_t>1 << tree.depth < tree.leaves:
        tree.depth += 1
    # Enough subtrees for the threads, each short enough to let Ctrl-C through.
    while tree.shared_levels < tree.depth and (
            1 << tree.shared_levels < index.build_threads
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
    index.scratch_size = (index.n + (<Py_ssize_t>SCRATCH_GAP << tree.shared_levels)) * sizeof(real)
    if index.store:
        (<Tree*>index.store)[0] = tree


cdef inline Stage stage_of(const Index* index, int stage) noexcept nogil:
    """Load the rows; split each shared level; build the subtrees; join their boxes."""
    cdef const Tree* tree = <Tree*>index.store
    cdef int level = stage - 1
    cdef double level_cost = index.n * (index.d + 3.0) * sizeof(real) / 40
    if stage == 0:
        return Stage((index.n - 1) // LOAD_ROWS + 1, level_cost * LOAD_ROWS / index.n)
    if level < tree.shared_levels:
        return Stage(1 << level, level_cost / (1 << level))
    if level == tree.shared_levels:
        return Stage(1 << level, level_cost * (tree.depth - level + 2) / (1 << level))
    return Stage(level == tree.shared_levels + 1, 0)


cdef inline Status build(Index* index, const void* X, void* scratch, int stage, Py_ssize_t start,
                         Py_ssize_t stop) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef int level = stage - 1
    cdef Py_ssize_t task, first
    cdef real* own_scratch
    if stage == 0:
        for first from start * LOAD_ROWS <= first < stop * LOAD_ROWS by LOAD_ROWS:
            if not load_rows(index, <const real*>X, first, min(index.n - first, LOAD_ROWS)):
                return NOT_FINITE
    elif level > tree.shared_levels:
        join_boxes(index)
    else:
        for task in range(start, stop):
            own_scratch = (<real*>scratch + slot_start(index, task << (tree.depth - level))
                           + task * SCRATCH_GAP)
            if level < tree.shared_levels:
                split(index, level, task, own_scratch)
            else:
                build_subtree(index, level, task, own_scratch)
    return OK


cdef inline bint load_rows(Index* index, const real* X, Py_ssize_t first,
                           Py_ssize_t count) noexcept nogil:
    """Copy rows into the columns, and tell whether the copies are finite."""
    cdef const Tree* tree = <Tree*>index.store
    cdef real* columns = tree.columns + first
    cdef Py_ssize_t i, column, width = count + STRIP * (first + count == index.n)
    cdef unsigned finite = ALL_LANES
    pack(X + first * index.d, count, width, index.d, columns, tree.stride)
    for column in range(index.d):
        for i from 0 <= i < count by LANES:
            finite &= bits(less(absolute(load(columns + column * tree.stride + i)),
                                splat(INFINITE)))
    for i from 0 <= i < width by LANES:
        store(columns + index.d * tree.stride + i, tags_from(first + i))
    for i in range(count if index.given.order else 0):
        columns[index.d * tree.stride + i] = tag_of(index.given.order[first + i])
    return finite == ALL_LANES


cdef inline void build_subtree(Index* index, int level, Py_ssize_t number,
                               real* scratch) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t start
    if level < tree.depth:
        split(index, level, number, scratch)
        build_subtree(index, level + 1, 2 * number, scratch)
        build_subtree(index, level + 1, 2 * number + 1, scratch)
        return
    start = slot_start(index, number)
    set_box(index, box_of(index, 0, number), tree.columns + start, tree.stride, 0,
            slot_start(index, number + 1) - start)


cdef inline unrolled bounds(const real* lows, const real* highs, Py_ssize_t count, real* low,
                            real* high) noexcept nogil:
    cdef Vector least = splat(INFINITE), greatest = splat(-INFINITE)
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        least = minimum(least, load_up_to(lows + i, count - i, INFINITE))
        greatest = maximum(greatest, load_up_to(highs + i, count - i, -INFINITE))
    low[0], high[0] = lane(least_lane(least), 0), lane(greatest_lane(greatest), 0)


cdef inline void set_box(const Index* index, real* box, const real* columns, Py_ssize_t stride,
                         Py_ssize_t to_highs, Py_ssize_t count) noexcept nogil:
    """Enclose `count` rows or boxes. With none the box is inside out, and infinitely far."""
    cdef real unused
    for _ in range(index.d):
        bounds(columns, columns + to_highs, count, box, box + FAN)
        columns, box = columns + stride, box + 2 * FAN
    bounds(columns, columns, count, box, &unused)


cdef inline void join_boxes(Index* index) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef int tier, top = tree.tiers - 1
    cdef Py_ssize_t box, column
    cdef const real* lows
    for tier in range(1, tree.tiers):
        for box in range(boxes_in(tree, tier)):
            set_box(index, box_of(index, tier, box), box_of(index, tier - 1, box * FAN),
                    2 * FAN, FAN, FAN)
    for box in range(boxes_in(tree, top), FAN):
        set_box(index, box_of(index, top, box), tree.columns, 0, 0, 0)
    for column in range(index.d):
        lows = tree.groups[top] + column * 2 * FAN
        bounds(lows, lows + FAN, FAN, <real*>index.lows + column, <real*>index.highs + column)


cdef inline void split(Index* index, int level, Py_ssize_t number, real* scratch) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef int height = tree.depth - level
    cdef Py_ssize_t column, start = slot_start(index, number << height)
    cdef Py_ssize_t count = slot_start(index, (number + 1) << height) - start
    cdef Py_ssize_t left = slot_start(index, (2 * number + 1) << (height - 1)) - start
    cdef Py_ssize_t node = (<Py_ssize_t>1 << level) + number
    cdef Split* chosen = &tree.splits[node]
    if index.given.order:
        chosen[0] = Split((<real*>index.given.cut_values)[node], index.given.cut_columns[node])
        return
    if left == 0 or left == count:
        chosen[0] = Split(INFINITE if left else -INFINITE, 0)
        return
    chosen.column = <int32_t>widest_column(index, start, count)
    cdef const real* values = tree.columns + chosen.column * tree.stride + start
    cdef uint16_t* sides = <uint16_t*>(scratch + count - left + LANES)
    chosen.value = select(values, count, left - 1, scratch)
    choose_sides(values, count, left, chosen.value, sides)
    for column in range(index.d + 1):
        partition(tree.columns + column * tree.stride + start, count, sides, scratch)


cdef inline Py_ssize_t widest_column(const Index* index, Py_ssize_t start,
                                     Py_ssize_t count) noexcept nogil:
    """In a large node, judged by runs of rows spread over it."""
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* values
    cdef Py_ssize_t column, run, widest = 0, runs = RUNS if count > 4 * RUNS * RUN_ROWS else 1
    cdef Py_ssize_t step = count // (2 * RUNS), half = count // 2
    cdef real low, high, least, greatest, width, most = 0
    for column in range(index.d):
        least, greatest, width = INFINITE, -INFINITE, 0
        for run in range(runs):
            values = tree.columns + column * tree.stride + start
            if index.d > MOST_EVEN_COLUMNS or index.metric.tabular:
                width += spread(values + run * step, half, half if runs == 1 else RUN_ROWS,
                                index.metric.kinds[column] & NOMINAL)
            else:
                bounds(values + 2 * run * step, values + 2 * run * step,
                       count if runs == 1 else RUN_ROWS, &low, &high)
                least, greatest = min(least, low), max(greatest, high)
                width = greatest - least
        width *= (<real*>index.metric.stretches)[column]
        widest = column if width > most else widest
        most = max(width, most)
    return widest


cdef inline real spread(const real* values, Py_ssize_t offset, Py_ssize_t count,
                        bint nominal) noexcept nogil:
    """The summed differences between rows `offset` apart.

    The range would be fooled by a column that is mostly one value: split at its median, it stays
    as wide as it was.
    """
    cdef Vector size, total = splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        size = absolute(load_up_to(values + i, count - i, 0)
                        - load_up_to(values + offset + i, count - i, 0))
        total = total + minimum(size, splat(1 if nominal else INFINITE))
    return lane_sum(total)


cdef inline void choose_sides(const real* values, Py_ssize_t count, Py_ssize_t left, real median,
                              uint16_t* sides) noexcept nogil:
    """Set a bit for each row that goes left: those under the median, and the first equal to it."""
    cdef Py_ssize_t i
    cdef unsigned tied
    for i from 0 <= i < count by LANES:
        sides[i // LANES] = bits(at_most(load_up_to(values + i, count - i, INFINITE),
                                         splat(median)))
        left -= popcount(sides[i // LANES])
    while left < 0:
        i = (count - 1) // LANES * LANES
        tied = bits(equal(load_up_to(values + i, count - i, INFINITE), splat(median)))
        while popcount(tied) > -left:
            tied &= tied - 1
        sides[i // LANES] ^= tied
        left += popcount(tied)
        count = i


cdef inline void partition(real* values, Py_ssize_t count, const uint16_t* sides,
                           real* scratch) noexcept nogil:
    # The left side is written in place, where it never overtakes the reading.
    cdef Py_ssize_t i, left = 0, whole = count - count % LANES
    cdef Vector chunk
    cdef unsigned side
    for i from 0 <= i < whole by LANES:
        chunk, side = load(values + i), sides[i // LANES]
        append(scratch, i - left, chunk, side ^ ALL_LANES)
        left = append(values, left, chunk, side)
    if whole < count:
        chunk, side = load_some(values + whole, count - whole, splat(0)), sides[whole // LANES]
        append(scratch, whole - left, chunk, side ^ ALL_LANES)
        store_some(values + left, popcount(side), compress(chunk, side))
        left += popcount(side)
    memcpy(values + left, scratch, (count - left) * sizeof(real))
