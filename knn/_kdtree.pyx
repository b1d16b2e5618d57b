"""The k-d tree: how it is built, and how one query walks it.

Build. Each node is split across its widest column at the median, rounded to a whole leaf, so all
leaves but the last are full and duplicates cannot unbalance the tree. Partitions are stable: a
node's rows stay in their first order. A missing cell sorts last. Threads share the steps of each
split at the top, and then take a subtree each. The tree is the same however many they are.

Walk. A query scans its own leaf, and then climbs to the root. On the way it opens each box that
could hold a row better than the worst that it has. Boxes are measured 16 at a time.

_kernels/tree_layout.pxd says where nodes, rows and boxes lie in memory. _kernels/tree_batch.pxd
finds each query's leaf, and calls `walk`.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memcpy

from knn._kernels.band cimport choose_band, select_sifted, sift
from knn._kernels.collector cimport Best, improving, offer
from knn._kernels.formulas cimport (Absolutes, ByColumn, Maxima, Rescaled, Squares, formula_t,
                                    measure)
from knn._kernels.missing_cells cimport bound_known_cells, with_missing_last
from knn._kernels.select cimport append, select
from knn._kernels.simd cimport (ALL_LANES, EPSILON, INFINITE, LANES, SMALLEST, Vector, absolute,
                                add_where, at_most, bits, both, choose, compress, count_bits, equal,
                                greatest_lane, lane, lane_sum, least_lane, less, load, load_nth,
                                load_some, lowest_bit, maximum, minimum, popcount, real, splat,
                                store_some, unrolled, vectors_in)
from knn._kernels.structs cimport (ABSOLUTES, BY_COLUMN, HAS_MISSING, LOAD_ROWS, MAXIMA, NOMINAL,
                                   NOT_FINITE, NO_MISSING, OK, SQUARES, Formula, Index, Kernels,
                                   Metric, Search, Stage, Status)
from knn._kernels.tile cimport FARTHEST_IN_BOXES, NEAREST_IN_BOXES, POINTS, Tile
from knn._kernels.tree_batch cimport search_cost, search_tree
from knn._kernels.tree_layout cimport (FAN, FAN_LEVELS, GROUP_VECTORS, STRIP, STRIP_VECTORS, Split,
                                       Tree, box_of, boxes_in, copy_row, copy_rows, lay_out,
                                       load_rows, parts_at, scratch_reals, scratch_start,
                                       slot_start)


cdef enum:
    MOST_EVEN_COLUMNS = 4  # Up to here the data is likely coordinates, best split by their range.
    RUNS = 32  # of RUN_ROWS rows, which stand for a large node
    RUN_ROWS = 128


cdef enum Step:
    # Of a split at the top. Each is a stage, with a task for each node or for each of its parts.
    CHOOSE, SIFT, CUT, MOVE
    STEPS


cdef struct Node:
    Split* split
    Py_ssize_t start, count, left  # its first position, its rows, and those of its left child
    bint moves  # False if a saved tree gives the split, or one child takes all the rows


cdef Stage stage_of(const Index* index, int stage) noexcept nogil:
    """Load the rows; split each shared level, in steps; build the subtrees; join their boxes."""
    cdef const Tree* tree = <Tree*>index.store
    cdef int level = (stage - 1) // STEPS, step = (stage - 1) % STEPS
    cdef double column_cost = index.n * sizeof(real) / 40.0
    cdef double level_cost = (index.d + 3) * column_cost
    if stage == 0:
        return Stage((index.n - 1) // LOAD_ROWS + 1, level_cost * LOAD_ROWS / index.n)
    if level < tree.shared_levels:
        tasks = (parts_at(index, level) if step in (SIFT, MOVE) else 1) << level
        return Stage(tasks, (index.d + 1 if step == MOVE else 0.5) * column_cost / tasks)
    if step == 0:
        return Stage(1 << level, level_cost * (tree.depth - level + 2) / (1 << level))
    return Stage(step == 1, 0)


cdef Status build(Index* index, const void* X, void* scratch, int stage, Py_ssize_t start,
                  Py_ssize_t stop) noexcept nogil:
    """Do tasks `start:stop` of one stage. The tasks of a stage may run on different threads."""
    cdef const Tree* tree = <Tree*>index.store
    cdef int level = (stage - 1) // STEPS, step = (stage - 1) % STEPS
    for task in range(start, stop):
        if stage == 0:
            first = task * LOAD_ROWS
            if not load_rows(index, <const real*>X, first, min(index.n - first, LOAD_ROWS)):
                return NOT_FINITE
        elif level < tree.shared_levels:
            share_split(index, level, <Step>step, task, <real*>scratch)
        elif step == 0:
            build_subtree(index, level, task, <real*>scratch + scratch_start(index, level, task))
        else:
            join_boxes(index)
    return OK


cdef inline void share_split(Index* index, int level, Step step, Py_ssize_t task,
                             real* scratch) noexcept nogil:
    """One task of `split`, as threads share it."""
    cdef int parts = parts_at(index, level), tasks = parts if step in (SIFT, MOVE) else 1
    cdef Node node = node_at(index, level, task // tasks)
    cdef Py_ssize_t rank = node.left - 1
    scratch += scratch_start(index, level, task // tasks)
    if step == CHOOSE:
        choose_column(index, node)
    if not node.moves:
        return
    if step == CHOOSE:
        choose_band(values_of(index, node), node.count, rank, not has_missing(index, node), parts,
                    scratch)
    elif step == SIFT:
        sift(values_of(index, node), node.count, task % tasks, parts, scratch)
    elif step == CUT:
        values = sortable_values(index, node, scratch)
        node.split.value = select_sifted(values, node.count, rank, parts, scratch)
        choose_sides(values, node, sides_in(scratch, node, parts))
    else:
        move_rows(index, node, task % tasks, parts, scratch)


cdef inline void build_subtree(Index* index, int level, Py_ssize_t number,
                               real* scratch) noexcept nogil:
    """Split node `number` of this level and all below it, and give each leaf its box."""
    cdef const Tree* tree = <Tree*>index.store
    if level < tree.depth:
        split(index, level, number, scratch)
        build_subtree(index, level + 1, 2 * number, scratch)
        build_subtree(index, level + 1, 2 * number + 1, scratch)
        return
    start, box = slot_start(index, number), box_of(index, 0, number)
    count = slot_start(index, number + 1) - start
    set_box(index, box, tree.columns + start, tree.stride, 0, count)
    if index.metric.missing != NO_MISSING:
        bound_known_cells(&index.metric, box, 2 * FAN, tree.columns + start, tree.stride, count)


cdef inline void split(Index* index, int level, Py_ssize_t number, real* scratch) noexcept nogil:
    """Split a node across its widest column at the median."""
    cdef Node node = node_at(index, level, number)
    choose_column(index, node)
    if node.moves:
        values = sortable_values(index, node, scratch)
        node.split.value = select(values, node.count, node.left - 1, scratch)
        choose_sides(values, node, sides_in(scratch, node, 1))
        move_rows(index, node, 0, 1, scratch)


cdef inline Node node_at(const Index* index, int level, Py_ssize_t number) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef int height = tree.depth - level
    cdef Py_ssize_t start = slot_start(index, number << height)
    cdef Py_ssize_t count = slot_start(index, (number + 1) << height) - start
    cdef Py_ssize_t left = slot_start(index, (2 * number + 1) << (height - 1)) - start
    return Node(&tree.splits[(<Py_ssize_t>1 << level) + number], start, count, left,
                0 < left < count and index.given.split_values == NULL)


cdef inline void choose_column(const Index* index, Node node) noexcept nogil:
    """A node whose rows do not move gets its whole split here."""
    cdef Py_ssize_t i = node.split - (<Tree*>index.store).splits
    if node.moves:
        node.split.column = <int32_t>widest_column(index, node.start, node.count)
    elif index.given.split_values:
        node.split[0] = Split((<real*>index.given.split_values)[i], index.given.split_columns[i])
    else:
        node.split[0] = Split(INFINITE if node.left else -INFINITE, 0)


cdef inline const real* values_of(const Index* index, Node node) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    return tree.columns + node.split.column * tree.stride + node.start


cdef inline bint has_missing(const Index* index, Node node) noexcept nogil:
    return (index.metric.missing != NO_MISSING
            and index.metric.kinds[node.split.column] & HAS_MISSING)


cdef inline const real* sortable_values(const Index* index, Node node,
                                        real* scratch) noexcept nogil:
    if not has_missing(index, node):
        return values_of(index, node)
    return with_missing_last(values_of(index, node), node.count,
                             scratch + scratch_reals(index, <Tree*>index.store))


cdef inline uint16_t* sides_in(real* scratch, Node node, int parts) noexcept nogil:
    """They follow the room in which each part holds the values that go right."""
    return <uint16_t*>(scratch + parts * (node.count - node.left + LANES))


cdef inline void move_rows(Index* index, Node node, int part, int parts,
                           real* scratch) noexcept nogil:
    """Partition this part's share of the columns, of which the rows' numbers are the last."""
    cdef const Tree* tree = <Tree*>index.store
    for column in range((index.d + 1) * part // parts, (index.d + 1) * (part + 1) // parts):
        partition(tree.columns + column * tree.stride + node.start, node.count,
                  sides_in(scratch, node, parts), scratch + part * (node.count - node.left + LANES))


cdef inline Py_ssize_t widest_column(const Index* index, Py_ssize_t start,
                                     Py_ssize_t count) noexcept nogil:
    """In a large node, judged by runs of rows spread over it."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t widest = 0, runs = RUNS if count > 4 * RUNS * RUN_ROWS else 1
    cdef Py_ssize_t step = count // (2 * RUNS), half = count // 2
    cdef real low, high, least, greatest, width, most = 0
    for column in range(index.metric.n_terms):
        least, greatest, width = INFINITE, -INFINITE, 0
        for run in range(runs):
            values = tree.columns + column * tree.stride + start
            if index.d > MOST_EVEN_COLUMNS or index.metric.tabular:
                width += spread(values + run * step, half, half if runs == 1 else RUN_ROWS,
                                index.metric.kinds[column] & NOMINAL)
            else:
                find_range(values + 2 * run * step, values + 2 * run * step,
                           count if runs == 1 else RUN_ROWS, &low, &high)
                least, greatest = min(least, low), max(greatest, high)
                width = greatest - least
        width *= (<real*>index.metric.stretches)[column]
        widest = column if width > most else widest
        most = max(width, most)
    return widest


cdef inline real spread(const real* values, Py_ssize_t offset, Py_ssize_t count,
                        bint nominal) noexcept nogil:
    """The summed differences between rows `offset` apart, where both are known.

    The range would be fooled by a column that is mostly one value: split at its median, it stays
    as wide as it was.
    """
    cdef Vector total = splat(0)
    for v in range(vectors_in(count)):
        size = absolute(load_nth(values, v, count, 0) - load_nth(values + offset, v, count, 0))
        total = add_where(equal(size, size), total,
                          minimum(size, splat(1 if nominal else INFINITE)))
    return lane_sum(total)


cdef inline void choose_sides(const real* values, Node node, uint16_t* sides) noexcept nogil:
    """Set a bit for each row that goes left: those under the median, and the first equal to it."""
    cdef Py_ssize_t count = node.count, left = node.left, last = vectors_in(count) - 1
    cdef real median = node.split.value
    for v in range(last + 1):
        sides[v] = bits(at_most(load_nth(values, v, count, INFINITE), splat(median)))
        left -= popcount(sides[v])
    while left < 0:  # Too many go left, so the last of the tied go right.
        tied = bits(equal(load_nth(values, last, count, INFINITE), splat(median)))
        while popcount(tied) > -left:
            tied &= tied - 1u
        sides[last] ^= tied
        left, last = left + popcount(tied), last - 1


cdef inline void partition(real* values, Py_ssize_t count, const uint16_t* sides,
                           real* scratch) noexcept nogil:
    """Move the values that go left to the front, in place: writing never overtakes reading."""
    cdef Py_ssize_t left = 0, whole = count - count % LANES
    for v in range(count // LANES):
        chunk, side = load(values + v * LANES), <unsigned>sides[v]
        append(scratch, v * LANES - left, chunk, side ^ ALL_LANES)
        left = append(values, left, chunk, side)
    if whole < count:
        chunk, side = load_some(values + whole, count - whole, splat(0)), sides[whole // LANES]
        append(scratch, whole - left, chunk, side ^ ALL_LANES)
        store_some(values + left, popcount(side), compress(chunk, side))
        left += popcount(side)
    memcpy(values + left, scratch, (count - left) * sizeof(real))


cdef inline void set_box(const Index* index, real* box, const real* columns, Py_ssize_t stride,
                         Py_ssize_t to_highs, Py_ssize_t count) noexcept nogil:
    """Enclose `count` rows or boxes. With none the box is inside out, and infinitely far."""
    cdef real unused
    for _ in range(index.d):
        find_range(columns, columns + to_highs, count, box, box + FAN)
        columns, box = columns + stride, box + 2 * FAN
    find_range(columns, columns, count, box, &unused)


cdef inline void join_boxes(Index* index) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef int top = tree.tiers - 1
    for tier in range(1, tree.tiers):
        for box in range(boxes_in(tree, tier)):
            set_box(index, box_of(index, tier, box), box_of(index, tier - 1, box * FAN),
                    2 * FAN, FAN, FAN)
    for box in range(boxes_in(tree, top), FAN):
        set_box(index, box_of(index, top, box), tree.columns, 0, 0, 0)
    for column in range(index.d):
        lows = tree.groups[top] + column * 2 * FAN
        find_range(lows, lows + FAN, FAN, <real*>index.lows + column, <real*>index.highs + column)
    for column in range(index.metric.n_terms, index.d):  # The boxes' highs are only marks here.
        costs = tree.columns + column * tree.stride
        find_range(costs, costs, index.n, <real*>index.lows + column, <real*>index.highs + column)


cdef inline unrolled find_range(const real* lows, const real* highs, Py_ssize_t count, real* low,
                                real* high) noexcept nogil:
    cdef Vector least = splat(INFINITE), greatest = splat(-INFINITE)
    cdef Py_ssize_t whole = count - count % STRIP
    for strip in range(count // STRIP):  # A strip by itself, as each step waits for the last.
        some_least, some_greatest = load(lows + strip * STRIP), load(highs + strip * STRIP)
        for v in range(1, STRIP_VECTORS):
            some_least = minimum(some_least, load(lows + strip * STRIP + v * LANES))
            some_greatest = maximum(some_greatest, load(highs + strip * STRIP + v * LANES))
        least, greatest = minimum(least, some_least), maximum(greatest, some_greatest)
    for v in range(whole // LANES, vectors_in(count)):
        least = minimum(least, load_nth(lows, v, count, INFINITE))
        greatest = maximum(greatest, load_nth(highs, v, count, -INFINITE))
    low[0], high[0] = lane(least_lane(least), 0), lane(greatest_lane(greatest), 0)


cdef inline void walk(const Index* index, Formula formula, Py_ssize_t home, const real* query,
                      Best* best) noexcept nogil:
    """Search for one query, whose own leaf is `home`, in code compiled for its formula."""
    if formula == SQUARES:
        search_from(<Squares*>NULL, index, home, query, best)
    elif formula == ABSOLUTES:
        search_from(<Absolutes*>NULL, index, home, query, best)
    elif formula == MAXIMA:
        search_from(<Maxima*>NULL, index, home, query, best)
    elif formula == BY_COLUMN:
        search_from(<ByColumn*>NULL, index, home, query, best)
    else:
        search_from(<Rescaled*>NULL, index, home, query, best)


cdef inline void search_from(formula_t* formula, const Index* index, Py_ssize_t home,
                             const real* query, Best* best) noexcept nogil:
    """Scan the home leaf, then the other boxes of each group above it."""
    scan_leaf(formula, index, home, query, best)
    for tier in range((<Tree*>index.store).tiers):
        visit(formula, index, tier, home & -FAN, ~(1u << (home & (FAN - 1))), query, best)
        home >>= FAN_LEVELS


cdef inline unrolled scan_leaf(formula_t* formula, const Index* index, Py_ssize_t slot,
                               const real* query, Best* best) noexcept nogil:
    """Offer `best` every row of a leaf."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t first = slot_start(index, slot), stop = slot_start(index, slot + 1)
    cdef Vector[STRIP_VECTORS] keys, rows
    while first < stop:
        measure(formula, &index.metric,
                Tile(POINTS, tree.columns + first, tree.stride, STRIP_VECTORS, &query, 1), keys)
        for v in range(STRIP_VECTORS):
            rows[v] = load(tree.columns + index.d * tree.stride + first + v * LANES)
        offer(best, keys, rows, STRIP_VECTORS, stop - first)
        first += STRIP
        best.effort += STRIP


cdef inline unrolled visit(formula_t* formula, const Index* index, int tier, Py_ssize_t first_box,
                           unsigned pending, const real* query, Best* best) noexcept nogil:
    """Offer `best` every row in a group's pending boxes that could still beat its worst."""
    cdef Vector[GROUP_VECTORS] bounds
    cdef unsigned near = 0
    measure_boxes(formula, index, box_of(index, tier, first_box), query, bounds)
    best.effort += 2 * FAN
    for v in range(GROUP_VECTORS):
        near |= bits(at_most(bounds[v], splat(best.worst))) << (v * LANES)
    if pending & near:
        open_boxes(formula, index, tier, first_box, pending & near, bounds, query, best)


cdef inline void open_boxes(formula_t* formula, const Index* index, int tier, Py_ssize_t first_box,
                            unsigned pending, const Vector* bounds, const real* query,
                            Best* best) noexcept nogil:
    """Descend into the pending boxes, nearest first, and drop the others as `best` improves."""
    cdef const real* lowest_rows = box_of(index, tier, first_box) + 2 * FAN * index.d
    cdef real worst, worst_row
    if best.counting and index.metric.missing == NO_MISSING:
        pending &= ~count_enclosed(formula, index, tier, first_box, pending, query, best)
    if best.worst_row < INFINITE:
        pending &= promising(best, bounds, lowest_rows)
    while pending:
        # With few boxes, the order saves less than finding it costs.
        box = (nearest_box(bounds, pending) if best.shrinking and count_bits(pending) > 3
               else lowest_bit(pending))
        pending &= ~(1u << box)
        worst, worst_row = best.worst, best.worst_row
        if tier == 0:
            scan_leaf(formula, index, first_box + box, query, best)
        else:
            visit(formula, index, tier - 1, (first_box + box) * FAN, (1 << FAN) - 1, query, best)
        if best.worst != worst or best.worst_row != worst_row:
            pending &= promising(best, bounds, lowest_rows)


cdef inline unrolled measure_boxes(formula_t* formula, const Index* index, const real* group,
                                   const real* query, Vector* bounds) noexcept nogil:
    """Keys that no row in each of a group's boxes can beat."""
    measure(formula, &index.metric,
            Tile(NEAREST_IN_BOXES, group, 2 * FAN, GROUP_VECTORS, &query, 1), bounds)
    if formula_t is Rescaled:
        allow_for_rounding(index, group, bounds)
    if formula_t is Rescaled or formula_t is ByColumn:
        # These may not see that an empty box is infinitely far.
        for v in range(GROUP_VECTORS):
            bounds[v] = choose(less(load(group + 2 * FAN * index.d + v * LANES), splat(INFINITE)),
                               bounds[v], splat(INFINITE))


cdef inline void allow_for_rounding(const Index* index, const real* group,
                                    Vector* bounds) noexcept nogil:
    """Allow for rescaled distances being monotone only to within their rounding.

    With ε the machine epsilon and W the metric's `weight_octaves`, a distance u (Σ w (δ/u)^p)^(1/p)
    has these relative errors. `power` errs by (|y| + 4) ε in a result of 2^y.

      the terms   (W + log2 d + 4 + p / 2) ε, as |y| averages at most W + log2 d when each term
                  counts by its share of the sum; p / 2 is from rounding δ / u
      their sum   d ε / 2
      the root    divides both by p, and adds ((W + log2 d) / p + 5) ε

    In all that is under (2 d + 2 W + 12) ε / min(p, 1). A box's bound may be too high by as much
    as a row's distance is too low, and `error` exceeds twice the total. SMALLEST covers a result
    that underflows. A box that is one point is left exact, so that duplicates still prune by row.
    """
    cdef const Metric* metric = &index.metric
    cdef double error = 4 * EPSILON * (index.d + 64 + metric.weight_octaves) / min(metric.p, 1.0)
    for v in range(GROUP_VECTORS):
        is_point = equal(splat(0), splat(0))
        for column in range(index.d):
            lows = group + column * 2 * FAN + v * LANES
            is_point = both(is_point, equal(load(lows), load(lows + FAN)))
        bounds[v] = choose(is_point, bounds[v], bounds[v] * splat(1 - error) - splat(SMALLEST))


cdef inline unsigned promising(const Best* best, const Vector* bounds,
                               const real* lowest_rows) noexcept nogil:
    """The boxes that could hold a nearer row than the worst, or one as near and lower."""
    cdef unsigned chosen = 0
    for v in range(GROUP_VECTORS):
        chosen |= improving(best, bounds[v], load(lowest_rows + v * LANES)) << (v * LANES)
    return chosen


cdef inline int nearest_box(const Vector* bounds, unsigned pending) noexcept nogil:
    cdef int nearest = lowest_bit(pending)
    cdef real bound, least = (<real*>bounds)[nearest]
    pending &= pending - 1
    while pending:
        box = lowest_bit(pending)
        bound = (<real*>bounds)[box]
        nearest = box if bound < least else nearest
        least = min(bound, least)
        pending &= pending - 1
    return nearest


cdef inline unsigned count_enclosed(formula_t* formula, const Index* index, int tier,
                                    Py_ssize_t first_box, unsigned pending, const real* query,
                                    Best* best) noexcept nogil:
    """Count, without opening them, the boxes wholly within the radius, and return which."""
    cdef Vector[GROUP_VECTORS] farthest
    cdef unsigned enclosed = 0
    cdef int height = tier * FAN_LEVELS
    if formula_t is not Rescaled:
        measure(formula, &index.metric, Tile(FARTHEST_IN_BOXES, box_of(index, tier, first_box),
                                             2 * FAN, GROUP_VECTORS, &query, 1), farthest)
        for v in range(GROUP_VECTORS):
            enclosed |= bits(at_most(farthest[v], splat(best.worst))) << (v * LANES)
    pending = enclosed = enclosed & pending
    while pending:
        box = lowest_bit(pending)
        best.count += (slot_start(index, (first_box + box + 1) << height)
                       - slot_start(index, (first_box + box) << height))
        pending &= pending - 1
    return enclosed


cdef Status search(const Index* index, const Search* search, Py_ssize_t start, Py_ssize_t stop,
                   Py_ssize_t* bad_query) noexcept nogil:
    return search_tree(walk, index, search, start, stop, bad_query)


cdef Kernels table = Kernels(lay_out, stage_of, build, search, search_cost, copy_rows, copy_row)
kernels = PyCapsule_New(&table, NULL, NULL)
