"""Search in the k-d tree for one query: from its own leaf outwards, 16 boxes at a time."""

from knn._metric cimport *
from knn._simd cimport *
from knn._structs cimport *
from knn._topk cimport *
from knn._tree cimport *


cdef enum:
    GROUP_VECTORS = FAN // LANES
    STRIP_VECTORS = STRIP // LANES


cdef inline unrolled scan_leaf(formula_t* tag, const Index* index, Py_ssize_t slot,
                               const real* query, Best* best) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t first = slot_start(index, slot), stop = slot_start(index, slot + 1)
    cdef Vector keys[STRIP_VECTORS]
    cdef Vector rows[STRIP_VECTORS]
    cdef int v
    while first < stop:
        measure(tag, &index.metric,
                Tile(POINTS, tree.columns + first, tree.stride, STRIP_VECTORS, &query, 1), keys)
        for v in range(STRIP_VECTORS):
            rows[v] = load(tree.columns + index.d * tree.stride + first + v * LANES)
        offer(best, keys, rows, STRIP_VECTORS, stop - first)
        first += STRIP
        best.effort += STRIP


cdef inline unrolled measure_boxes(formula_t* tag, const Index* index, const real* group,
                                   const real* query, Vector* bounds) noexcept nogil:
    """Keys that no row in each of a group's boxes can beat."""
    cdef int v
    measure(tag, &index.metric, Tile(NEAREST_IN_BOXES, group, 2 * FAN, GROUP_VECTORS, &query, 1),
            bounds)
    if formula_t is Rescaled:
        loosen(index, group, bounds)
    if formula_t is Rescaled or formula_t is ByColumn:
        # These may not see that an empty box is infinitely far.
        for v in range(GROUP_VECTORS):
            bounds[v] = choose(less(load(group + 2 * FAN * index.d + v * LANES), splat(INFINITE)),
                               bounds[v], splat(INFINITE))


cdef inline void loosen(const Index* index, const real* group, Vector* bounds) noexcept nogil:
    """Allow for rescaled distances being monotone only to within their rounding.

    A box that is one point is left exact, so that duplicates still prune by row.
    """
    cdef double error = 4 * EPSILON * (index.d + 64) / min(index.metric.p, 1.0)
    cdef Py_ssize_t column
    cdef const real* lows
    cdef Mask is_point
    cdef int v
    for v in range(GROUP_VECTORS):
        is_point = equal(splat(0), splat(0))
        for column in range(index.d):
            lows = group + column * 2 * FAN + v * LANES
            is_point = both(is_point, equal(load(lows), load(lows + FAN)))
        bounds[v] = choose(is_point, bounds[v], bounds[v] * splat(1 - error) - splat(SMALLEST))


cdef inline unsigned promising(const Best* best, const Vector* bounds,
                               const real* lowest_rows) noexcept nogil:
    cdef unsigned chosen = 0
    cdef int v
    for v in range(GROUP_VECTORS):
        chosen |= improving(best, bounds[v], load(lowest_rows + v * LANES)) << (v * LANES)
    return chosen


cdef inline int nearest_box(const Vector* bounds, unsigned pending) noexcept nogil:
    cdef int box, nearest = lowest_bit(pending)
    cdef real bound, least = (<real*>bounds)[nearest]
    pending &= pending - 1
    while pending:
        box = lowest_bit(pending)
        bound = (<real*>bounds)[box]
        nearest = box if bound < least else nearest
        least = min(bound, least)
        pending &= pending - 1
    return nearest


cdef inline unrolled visit(formula_t* tag, const Index* index, int tier, Py_ssize_t first_box,
                           unsigned pending, const real* query, Best* best) noexcept nogil:
    """Offer `best` every row in a group's pending boxes that could still beat its worst."""
    cdef Vector bounds[GROUP_VECTORS]
    cdef unsigned near = 0
    cdef int v
    measure_boxes(tag, index, box_of(index, tier, first_box), query, bounds)
    best.effort += 2 * FAN
    for v in range(GROUP_VECTORS):
        near |= bits(at_most(bounds[v], splat(best.worst))) << (v * LANES)
    if pending & near:
        open_boxes(tag, index, tier, first_box, pending & near, bounds, query, best)


cdef inline void open_boxes(formula_t* tag, const Index* index, int tier, Py_ssize_t first_box,
                            unsigned pending, const Vector* bounds, const real* query,
                            Best* best) noexcept nogil:
    cdef const real* lowest_rows = box_of(index, tier, first_box) + 2 * FAN * index.d
    cdef real worst, worst_row
    cdef int box
    if best.counting:
        pending &= ~count_enclosed(tag, index, tier, first_box, pending, query, best)
    if best.worst_row < INFINITE:
        pending &= promising(best, bounds, lowest_rows)
    while pending:
        # With few boxes, the order saves less than finding it costs.
        box = (nearest_box(bounds, pending) if best.shrinking and count_bits(pending) > 3
               else lowest_bit(pending))
        pending &= ~(1u << box)
        worst, worst_row = best.worst, best.worst_row
        if tier == 0:
            scan_leaf(tag, index, first_box + box, query, best)
        else:
            visit(tag, index, tier - 1, (first_box + box) * FAN, (1 << FAN) - 1, query, best)
        if best.worst != worst or best.worst_row != worst_row:
            pending &= promising(best, bounds, lowest_rows)


cdef inline unsigned count_enclosed(formula_t* tag, const Index* index, int tier,
                                    Py_ssize_t first_box, unsigned pending, const real* query,
                                    Best* best) noexcept nogil:
    """Count, without opening them, the boxes wholly within the radius, and return which."""
    cdef Vector farthest[GROUP_VECTORS]
    cdef unsigned enclosed = 0
    cdef int box, v, height = tier * FAN_LEVELS
    if formula_t is not Rescaled:
        measure(tag, &index.metric, Tile(FARTHEST_IN_BOXES, box_of(index, tier, first_box), 2 * FAN,
                                         GROUP_VECTORS, &query, 1), farthest)
        for v in range(GROUP_VECTORS):
            enclosed |= bits(at_most(farthest[v], splat(best.worst))) << (v * LANES)
    pending = enclosed = enclosed & pending
    while pending:
        box = lowest_bit(pending)
        best.count += (slot_start(index, (first_box + box + 1) << height)
                       - slot_start(index, (first_box + box) << height))
        pending &= pending - 1
    return enclosed


cdef inline void search_from(formula_t* tag, const Index* index, Py_ssize_t home, const real* query,
                             Best* best) noexcept nogil:
    """Scan the home leaf, then the other boxes of each group above it."""
    cdef int tier
    scan_leaf(tag, index, home, query, best)
    for tier in range((<Tree*>index.store).tiers):
        visit(tag, index, tier, home & -FAN, ~(1u << (home & (FAN - 1))), query, best)
        home >>= FAN_LEVELS


cdef inline void walk(const Index* index, Formula formula, Py_ssize_t home, const real* query,
                      Best* best) noexcept nogil:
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


cdef inline void answer(const Index* index, const Search* search, Formula formula,
                        Py_ssize_t position, Py_ssize_t row, Py_ssize_t home, const real* query,
                        Best* best, Guess* guess) noexcept nogil:
    begin(best, index, search, formula, position, row)
    cdef bint guessed = try_guess(best, guess)
    walk(index, formula, home, query, best)
    cdef bint missed = guessed and best.count < best.k
    if missed:
        begin(best, index, search, formula, position, row)
        walk(index, formula, home, query, best)
    finish(best, index, search)
    learn(guess, best, missed)
