"""Search in the k-d tree: from the query's own leaf outwards, 16 boxes at a time."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from knn._metric cimport *
from knn._reach cimport formula_for
from knn._simd cimport *
from knn._structs cimport *
from knn._topk cimport *
from knn._tree cimport *


cdef enum:
    GROUP_VECTORS = FAN // LANES
    STRIP_VECTORS = STRIP // LANES
    ROUTED_TOGETHER = 8  # independent descents hide each other's latency
    MOST_SORTED = 1 << 18
    LEAST_SORTED = 64
    LOOK_AHEAD = 8
    READING_EFFORT = 1 << 15
    STACK_REALS = 2048  # A search with a small k allocates nothing.
    STACK_VECTORS = STACK_REALS // LANES


cdef struct Ticket:
    int32_t query  # from the start of the batch
    int32_t home  # the slot of its leaf
    Formula formula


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


cdef void loosen(const Index* index, const real* group, Vector* bounds) noexcept nogil:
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


cdef void open_boxes(formula_t* tag, const Index* index, int tier, Py_ssize_t first_box,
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


cdef unsigned count_enclosed(formula_t* tag, const Index* index, int tier, Py_ssize_t first_box,
                             unsigned pending, const real* query, Best* best) noexcept nogil:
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


cdef void search_from(formula_t* tag, const Index* index, Py_ssize_t home, const real* query,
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


cdef void answer(const Index* index, const Search* search, Formula formula, Py_ssize_t position,
                 Py_ssize_t row, Py_ssize_t home, const real* query, Best* best,
                 Guess* guess) noexcept nogil:
    begin(best, index, search, formula, position, row)
    cdef bint guessed = try_guess(best, guess)
    walk(index, formula, home, query, best)
    cdef bint missed = guessed and best.count < best.k
    if missed:
        begin(best, index, search, formula, position, row)
        walk(index, formula, home, query, best)
    finish(best, index, search)
    learn(guess, best, missed)


cdef inline bint is_too_slow(const Search* search, Best* best) noexcept nogil:
    """The clock is read only after much work, and starts at its first reading."""
    cdef timespec now
    if best.effort < best.next_reading or search.patience == 0:
        return False
    clock_gettime(CLOCK_MONOTONIC, &now)
    best.next_reading = best.effort + READING_EFFORT
    if best.deadline == 0:
        best.deadline = now.tv_sec * 1e9 + now.tv_nsec + search.patience
    return now.tv_sec * 1e9 + now.tv_nsec > best.deadline


cdef inline bint same_point(const real* a, const real* b, Py_ssize_t stride,
                            Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t column
    cdef bint same = True
    for column in range(d):
        same &= a[column * stride] == b[column * stride]
    return same


cdef inline void prefetch_leaf(const Index* index, Py_ssize_t slot) noexcept nogil:
    """With few columns a search is short, and would mostly wait for memory."""
    cdef const Tree* tree = <Tree*>index.store
    cdef const char* values = <char*>(tree.columns + slot_start(index, slot))
    cdef const char* boxes = <char*>box_of(index, 0, slot & -FAN)
    cdef size_t byte
    if index.d <= 4:
        for _ in range(index.d + 1):
            for byte in range(0, STRIP * sizeof(real), 64):
                prefetch(values + byte)
            values += tree.stride * sizeof(real)
        for byte in range(0, group_size(index) * sizeof(real), 64):
            prefetch(boxes + byte)


cdef inline unrolled route(const Index* index, const real* queries, int count,
                           Ticket* tickets) noexcept nogil:
    """Find each query's home. A tie goes left, where the lower rows are."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t nodes[ROUTED_TOGETHER]
    cdef const Split* cut
    cdef int i
    for i in range(count):
        nodes[i] = 1
    for _ in range(tree.depth):
        for i in range(count):
            cut = &tree.splits[nodes[i]]
            nodes[i] = 2 * nodes[i] + (queries[i * index.d + cut.column] > cut.value)
    for i in range(count):
        tickets[i].home = <int32_t>(nodes[i] - (<Py_ssize_t>1 << tree.depth))


cdef void sort_tickets(const Tree* tree, const Ticket* tickets, Py_ssize_t count,
                       int32_t* starts, Ticket* ordered) noexcept nogil:
    """Counting sort by home, so that consecutive queries find their leaves in the cache."""
    cdef int shift = 0
    cdef Py_ssize_t i, buckets
    while <Py_ssize_t>1 << (tree.depth - shift) >= count:
        shift += 1
    buckets = <Py_ssize_t>1 << (tree.depth - shift)
    memset(starts, 0, (buckets + 1) * sizeof(int32_t))
    for i in range(count):
        starts[(tickets[i].home >> shift) + 1] += 1
    for i in range(buckets):
        starts[i + 1] += starts[i]
    for i in range(count):
        ordered[starts[tickets[i].home >> shift]] = tickets[i]
        starts[tickets[i].home >> shift] += 1


cdef Status search_batch(const Index* index, const Search* search, Py_ssize_t start,
                         Py_ssize_t count, Ticket* tickets, Best* best,
                         Py_ssize_t* bad_query) noexcept nogil:
    cdef const real* queries = <const real*>search.queries + start * index.d
    cdef const real* query = NULL
    cdef const real* previous
    cdef Py_ssize_t i, ahead, together = count - count % ROUTED_TOGETHER
    cdef Status status = OK
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    for i in range(count):
        tickets[i].query = <int32_t>i
        tickets[i].formula = formula_for(index, queries + i * index.d, &status)
        if status != OK:
            bad_query[0] = start + i
            return status
    for i from 0 <= i < together by ROUTED_TOGETHER:
        route(index, queries + i * index.d, ROUTED_TOGETHER, tickets + i)
    for i in range(together, count):
        route(index, queries + i * index.d, 1, tickets + i)
    if count > LEAST_SORTED:
        sort_tickets(<Tree*>index.store, tickets, count, <int32_t*>(tickets + 2 * count),
                     tickets + count)
        tickets += count
    prefetch_leaf(index, tickets[0].home)
    for i in range(count):
        if i + LOOK_AHEAD < count:
            ahead = tickets[i + LOOK_AHEAD].query
            prefetch(queries + ahead * index.d)
            prefetch_result(search, start + ahead)
            if tickets[i + LOOK_AHEAD].home != tickets[i + LOOK_AHEAD - 1].home:
                prefetch_leaf(index, tickets[i + LOOK_AHEAD].home)
        if is_too_slow(search, best):
            return TOO_SLOW
        previous, query = query, queries + tickets[i].query * index.d
        if i and not search.radius_step and same_point(query, previous, 1, index.d):
            repeat(best, index, search, start + tickets[i].query, 0)
        else:
            answer(index, search, tickets[i].formula, start + tickets[i].query, 0,
                   tickets[i].home, query, best, &guess)
    return OK


cdef Status search_queries(const Index* index, const Search* search, Py_ssize_t start,
                           Py_ssize_t stop, Best* best, Py_ssize_t* bad_query) noexcept nogil:
    cdef Ticket few[LEAST_SORTED]
    cdef Ticket* tickets = few
    cdef Status status = OK
    # Sorting scatters the results, so a small tree takes batches whose results stay in the cache.
    cdef Py_ssize_t batch = min(stop - start, <Py_ssize_t>MOST_SORTED, 2048 + index.n // 2)
    if batch > LEAST_SORTED:
        tickets = <Ticket*>malloc(batch * (2 * sizeof(Ticket) + sizeof(int32_t)))
        if not tickets:
            return NO_MEMORY
    while start < stop and status == OK:
        status = search_batch(index, search, start, min(batch, stop - start), tickets, best,
                              bad_query)
        start += batch
    if tickets != few:
        free(tickets)
    return status


cdef Status search_own_rows(const Index* index, const Search* search, Py_ssize_t start,
                            Py_ssize_t stop, real* query, Best* best) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef const real* point
    cdef Status status = OK
    cdef Formula formula = formula_for(index, <real*>index.lows, &status)
    cdef Py_ssize_t position, column, home = slot_of(index, start)
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    if status != OK:
        return status
    for position in range(start, stop):
        while position >= slot_start(index, home + 1):
            home += 1
        if position + LOOK_AHEAD < stop and not search.own_rows:
            prefetch_result(search, row_of(rows[position + LOOK_AHEAD]))
        if is_too_slow(search, best):
            return TOO_SLOW
        point = tree.columns + position
        if (position > start and not search.radius_step and not search.groups
                and same_point(point, point - 1, tree.stride, index.d)):
            repeat(best, index, search, position, row_of(rows[position]))
            continue
        for column in range(index.d):
            query[column] = point[column * tree.stride]
        answer(index, search, formula, position, row_of(rows[position]), home, query, best, &guess)
    return OK


cdef Status search(const Index* index, const Search* search, Py_ssize_t start, Py_ssize_t stop,
                   Py_ssize_t* bad_query) noexcept nogil:
    cdef Vector stack[STACK_VECTORS]
    cdef Py_ssize_t capacity = capacity_for(index, search), size = 4 * capacity + index.d
    cdef real* memory = <real*>stack if size <= STACK_REALS else <real*>malloc(size * sizeof(real))
    cdef Best best
    cdef Status status
    if not memory:
        return NO_MEMORY
    equip(&best, memory, memory + 2 * capacity, capacity)
    best.next_reading, best.deadline = READING_EFFORT, 0
    if search.queries:
        status = search_queries(index, search, start, stop, &best, bad_query)
    else:
        status = search_own_rows(index, search, start, stop, memory + 4 * capacity, &best)
    if search.effort:
        search.effort[0] += best.effort
    if size > STACK_REALS:
        free(memory)
    return OUT_OF_RANGE if status == OK and best.starved else status


cdef double search_cost(const Index* index, Py_ssize_t k) noexcept nogil:
    cdef double scanned = min((16 + k) << min(index.d * 2 // 3, 24), index.n)
    return 40 + 15 * k + scanned * index.d * (1 if index.metric.formula == RESCALED else 0.1)


cdef void copy_rows(const Index* index, void* X, Arrangement wanted) noexcept nogil:
    """In their first order, or if the arrangement is wanted, in the tree's."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t position, column, row, node
    for position in range(index.n):
        row = row_of(tree.columns[index.d * tree.stride + position])
        if wanted.order:
            wanted.order[position], row = <int32_t>row, position
        for column in range(index.d):
            (<real*>X)[row * index.d + column] = tree.columns[column * tree.stride + position]
    for node in range(1, <Py_ssize_t>1 << tree.depth if wanted.order else 0):
        wanted.cut_columns[node] = tree.splits[node].column
        (<real*>wanted.cut_values)[node] = tree.splits[node].value


cdef Kernels table = Kernels(lay_out, stage_of, build, search, search_cost, copy_rows)
kernels = PyCapsule_New(&table, NULL, NULL)
