"""Batches of queries in the k-d tree: sorted by leaf, then answered in packets or one by one."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .cancel cimport is_cancelled
from .collector cimport (Best, Guess, begin_query, can_reuse_answer, capacity_for, finish_query,
                         init_best, note_path, prefetch_result, reuse_answer, try_guess,
                         update_guess)
from .far_rows cimport begin_far_search, finish_far_search, wants_far_rows
from .memory cimport PAGE
from .neighbor_ties cimport row_of
from .overflow cimport all_plain, formula_for, is_ordinary
from .pack cimport pack_vector
from .packet cimport assign_lane, begin_packet, packet_limit
from .packet_walk cimport MOST_PACKET_COLUMNS, PacketWalk, walk_packet
from .simd cimport BITS, DOUBLING, LANES, lanes_in, load, prefetch, real, round_up, unrolled
from .structs cimport (BY_WALK, CANCELLED, NO_MEMORY, NO_MISSING, OK, OUT_OF_RANGE, RESCALED,
                       Formula, Index, Search, Status)
from .tree_layout cimport FAN, STRIP, Tree, box_of, copy_row, group_size, slot_of, slot_start


cdef enum:
    ROUTED_TOGETHER = 8  # independent descents hide each other's latency
    MOST_SORTED = 1 << 18
    LEAST_SORTED = 64
    LOOK_AHEAD = 8
    STACK_REALS = 2048  # A search with a small k allocates nothing.
    PAGE_REALS = PAGE * 8 // BITS
    MOST_PACKED_K = 12
    LEAST_PACKED = LANES // 2 + 1
    PAUSE = 256  # queries that are answered one by one after a packet gave up


ctypedef void (*Walk)(const Index* index, Formula formula, Py_ssize_t home, const real* query,
                      Best* best) noexcept nogil


cdef struct RoutedQuery:
    int32_t query  # from the start of the batch
    int32_t home  # the slot of its leaf
    Formula formula


cdef inline void add_far_rows(Walk walk, const Index* index, const Search* search,
                              Py_ssize_t position, Py_ssize_t row, Py_ssize_t home,
                              const real* query, Best* best) noexcept nogil:
    """Apart from `answer`, whose every call is inlined, so that this rare case need not be."""
    begin_far_search(best, index, search, position, row)
    walk(index, RESCALED, home, query, best)
    finish_far_search(best, index, search)


cdef inline unrolled answer(Walk walk, const Index* index, const Search* search, Formula formula,
                            Py_ssize_t position, Py_ssize_t row, Py_ssize_t home, const real* query,
                            Best* best, Guess* guess, bint* reusable) noexcept nogil:
    """Set `reusable` if `best` is left with the whole answer, for a copy of the query to take."""
    cdef bint has_far_rows = formula == RESCALED and is_ordinary(index, query, 1)
    if has_far_rows:
        formula = index.metric.formula
    begin_query(best, index, search, formula, position, row)
    cdef bint guessed = try_guess(best, guess)
    walk(index, formula, home, query, best)
    cdef bint missed = guessed and best.count < best.k
    if missed:
        begin_query(best, index, search, formula, position, row)
        walk(index, formula, home, query, best)
    reusable[0] = not (has_far_rows and wants_far_rows(best, search))
    if not reusable[0]:
        add_far_rows(walk, index, search, position, row, home, query, best)
        return
    finish_query(best, index, search)
    note_path(search, best.place, BY_WALK)
    update_guess(guess, best, missed)


cdef inline bint same_point(const real* a, const real* b, Py_ssize_t stride,
                            Py_ssize_t d) noexcept nogil:
    cdef bint same = True
    for column in range(d):
        same &= a[column * stride] == b[column * stride]
    return same


cdef inline void prefetch_leaf(const Index* index, Py_ssize_t slot) noexcept nogil:
    """With few columns a search is short, and would mostly wait for memory."""
    cdef const Tree* tree = <Tree*>index.store
    cdef const char* values = <char*>(tree.columns + slot_start(index, slot))
    cdef const char* boxes = <char*>box_of(index, 0, slot & -FAN)
    if index.d <= 4:
        for _ in range(index.d + 1):
            for byte in range(0, STRIP * sizeof(real), 64):
                prefetch(values + byte)
            values += tree.stride * sizeof(real)
        for byte in range(0, group_size(index) * sizeof(real), 64):
            prefetch(boxes + byte)


cdef inline unrolled route(const Index* index, const real* queries, int count,
                           RoutedQuery* routed) noexcept nogil:
    """Find each query's home. A tie goes left, where the lower rows are."""
    cdef const Tree* tree = <Tree*>index.store
    cdef Py_ssize_t[ROUTED_TOGETHER] nodes
    for i in range(count):
        nodes[i] = 1
    for _ in range(tree.depth):
        for i in range(count):
            split = &tree.splits[nodes[i]]
            nodes[i] = 2 * nodes[i] + (queries[i * index.d + split.column] > split.value)
    for i in range(count):
        routed[i].home = <int32_t>(nodes[i] - (<Py_ssize_t>1 << tree.depth))


cdef inline void sort_by_leaf(const Tree* tree, const RoutedQuery* routed, Py_ssize_t count,
                              int32_t* starts, RoutedQuery* ordered) noexcept nogil:
    """Counting sort by home, so that consecutive queries find their leaves in the cache."""
    cdef int shift = 0
    while <Py_ssize_t>1 << (tree.depth - shift) >= count:
        shift += 1
    buckets = <Py_ssize_t>1 << (tree.depth - shift)
    memset(starts, 0, (buckets + 1) * sizeof(int32_t))
    for i in range(count):
        starts[(routed[i].home >> shift) + 1] += 1
    for i in range(buckets):
        starts[i + 1] += starts[i]
    for i in range(count):
        ordered[starts[routed[i].home >> shift]] = routed[i]
        starts[routed[i].home >> shift] += 1


cdef inline real limit_for(const Index* index, const Search* search) noexcept nogil:
    """The largest key that a packet may keep, or -1 if packets do not suit."""
    # For k = 1, a query by itself selects quickly too, and only the widest packets gain.
    cdef bint suits = (index.d <= MOST_PACKET_COLUMNS and search.k <= MOST_PACKED_K
                       and (search.k > 1 or LANES == 16) and index.leaf_size <= 4 * STRIP
                       and index.metric.missing == NO_MISSING)
    return packet_limit(index, search) if suits else -1


cdef inline Py_ssize_t same_leaf_run(const RoutedQuery* routed, Py_ssize_t count) noexcept nogil:
    """How many of the first queries share a home, up to a packet."""
    for i in range(1, lanes_in(count)):
        if routed[i].home != routed[0].home:
            return i
    return lanes_in(count)


cdef inline bint answer_packet(const Index* index, const Search* search, Py_ssize_t start,
                               const RoutedQuery* routed, Py_ssize_t count, bint plain,
                               real limit) noexcept nogil:
    cdef PacketWalk state
    cdef const real* queries[LANES]
    begin_packet(&state.packet, count, search.k, limit)
    for i in range(count):
        assign_lane(&state.packet, i, search, start + routed[i].query, 0)
    for i in range(LANES):
        queries[i] = <real*>search.queries + (start + routed[min(i, count - 1)].query) * index.d
    for i in range(0 if plain else count):
        if routed[i].formula == RESCALED and not is_ordinary(index, queries[i], 1):
            return False
    pack_vector(queries, index.d, <real*>state.queries, LANES)
    return walk_packet(index, search, routed[0].home, &state)


cdef inline bint answer_own_rows(const Index* index, const Search* search, Formula formula,
                                 Py_ssize_t start, Py_ssize_t count, Py_ssize_t home,
                                 real limit) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* rows = tree.columns + index.d * tree.stride + start
    cdef PacketWalk state
    begin_packet(&state.packet, count, search.k, limit)
    for i in range(count):
        if formula == RESCALED and not is_ordinary(index, tree.columns + start + i, tree.stride):
            return False
        assign_lane(&state.packet, i, search, start + i, row_of(rows[i]))
        prefetch_result(search, state.packet.places[i])
    for i in range(index.d):
        state.queries[i] = load(tree.columns + i * tree.stride + start)
    return walk_packet(index, search, home, &state)


cdef inline Status search_batch(Walk walk, const Index* index, const Search* search,
                                Py_ssize_t start, Py_ssize_t count, RoutedQuery* routed, Best* best,
                                Py_ssize_t* bad_query) noexcept nogil:
    cdef const real* queries = <const real*>search.queries + start * index.d
    cdef const real* query = NULL
    cdef bint reusable = False
    cdef Status status = OK
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    cdef bint plain = count > 2 and all_plain(index, queries, count)
    cdef bint complete = plain or count > 2 and index.metric.missing == NO_MISSING
    cdef real limit = limit_for(index, search) if complete else -1  # A packet takes no NaN.
    cdef Py_ssize_t resume = 0 if limit >= 0 else count  # the first that may start a packet
    for i in range(count):
        routed[i].query = <int32_t>i
        routed[i].formula = index.metric.formula if plain else formula_for(
            index, queries + i * index.d, &status)
        if status != OK:
            bad_query[0] = start + i
            return status
    for block in range(count // ROUTED_TOGETHER):
        i = block * ROUTED_TOGETHER
        route(index, queries + i * index.d, ROUTED_TOGETHER, routed + i)
    for i in range(count - count % ROUTED_TOGETHER, count):
        route(index, queries + i * index.d, 1, routed + i)
    if count > LEAST_SORTED:
        sort_by_leaf(<Tree*>index.store, routed, count, <int32_t*>(routed + 2 * count),
                     routed + count)
        routed += count
    prefetch_leaf(index, routed[0].home)
    i = ahead = 0
    while i < count:
        while ahead < min(i + LOOK_AHEAD + LANES, count):
            prefetch(queries + routed[ahead].query * index.d)
            prefetch_result(search, start + routed[ahead].query)
            if ahead and routed[ahead].home != routed[ahead - 1].home:
                prefetch_leaf(index, routed[ahead].home)
            ahead += 1
        if i >= resume:
            run = same_leaf_run(routed + i, count - i)
            resume = i + run
            if run >= LEAST_PACKED and not same_point(
                    queries + routed[i].query * index.d, queries + routed[i + 1].query * index.d,
                    1, index.d):
                if answer_packet(index, search, start, routed + i, run, plain, limit):
                    i, reusable = i + run, False
                    continue
                resume += PAUSE
        previous, query = query, queries + routed[i].query * index.d
        if reusable and not search.radius_step and same_point(query, previous, 1, index.d):
            reuse_answer(best, index, search, start + routed[i].query, 0)
        else:
            effort = best.effort
            answer(walk, index, search, routed[i].formula, start + routed[i].query, 0,
                   routed[i].home, query, best, &guess, &reusable)
            if is_cancelled(search, (best.effort - effort) * index.d):
                return CANCELLED
        i += 1
    return OK


cdef inline Status search_queries(Walk walk, const Index* index, const Search* search,
                                  Py_ssize_t start, Py_ssize_t stop, Best* best,
                                  Py_ssize_t* bad_query) noexcept nogil:
    cdef RoutedQuery[LEAST_SORTED] few
    cdef RoutedQuery* routed = few
    cdef Status status = OK
    # Sorting scatters the results, so a small tree takes batches whose results stay in the cache.
    cdef Py_ssize_t batch = min(stop - start, <Py_ssize_t>MOST_SORTED, 2048 + index.n // 2)
    if batch > LEAST_SORTED:
        routed = <RoutedQuery*>malloc(batch * (2 * sizeof(RoutedQuery) + sizeof(int32_t)))
        if not routed:
            return NO_MEMORY
    while start < stop and status == OK:
        status = search_batch(walk, index, search, start, min(batch, stop - start), routed, best,
                              bad_query)
        start += batch
    if routed != few:
        free(routed)
    return status


cdef inline Status search_own_rows(Walk walk, const Index* index, const Search* search,
                                   Py_ssize_t start, Py_ssize_t stop, real* query,
                                   Best* best) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef Status status = OK
    cdef Formula formula = formula_for(index, <real*>index.lows, &status)
    cdef Py_ssize_t run, position = start, home = slot_of(index, start)
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    cdef real limit = limit_for(index, search)
    cdef Py_ssize_t resume = start if limit >= 0 else stop  # the first that may start a packet
    cdef Py_ssize_t answered = -2  # the position whose answer `best` holds
    cdef bint reusable = False
    if status != OK:
        return status
    while position < stop:
        while position >= slot_start(index, home + 1):
            home += 1
        point = tree.columns + position
        if (answered == position - 1 and not search.radius_step and not search.groups
                and same_point(point, point - 1, tree.stride, index.d)
                and can_reuse_answer(best, rows[position])):
            reuse_answer(best, index, search, position, row_of(rows[position]))
            answered, position = position, position + 1
            continue
        if position >= resume:
            run = lanes_in(min(stop, slot_start(index, home + 1)) - position)
            resume = position + run
            if run >= LEAST_PACKED and not same_point(point, point + run - 1, tree.stride, index.d):
                if answer_own_rows(index, search, formula, position, run, home, limit):
                    position += run
                    continue
                resume += PAUSE
        if position + LOOK_AHEAD < stop and not search.own_rows:
            prefetch_result(search, row_of(rows[position + LOOK_AHEAD]))
        copy_row(index, position, query)
        effort = best.effort
        answer(walk, index, search, formula, position, row_of(rows[position]), home, query, best,
               &guess, &reusable)
        if is_cancelled(search, (best.effort - effort) * index.d):
            return CANCELLED
        if reusable:
            answered = position
        position += 1
    return OK


cdef inline Status search_tree(Walk walk, const Index* index, const Search* search,
                               Py_ssize_t start, Py_ssize_t stop,
                               Py_ssize_t* bad_query) noexcept nogil:
    cdef real[STACK_REALS + PAGE_REALS] stack
    cdef Py_ssize_t capacity = capacity_for(index, search), size = 4 * capacity + index.d
    # Appending across the end of a page is slow enough to add half to a short search.
    cdef real* memory = (<real*>round_up(<Py_ssize_t>&stack[0], PAGE) if size <= STACK_REALS
                         else <real*>malloc(size * sizeof(real)))
    cdef Best best
    if not memory:
        return NO_MEMORY
    init_best(&best, memory, memory + 2 * capacity, capacity)
    if search.queries:
        status = search_queries(walk, index, search, start, stop, &best, bad_query)
    else:
        status = search_own_rows(walk, index, search, start, stop, memory + 4 * capacity, &best)
    if search.effort:
        search.effort[0] += best.effort
    if size > STACK_REALS:
        free(memory)
    return OUT_OF_RANGE if status == OK and best.underfilled else status


cdef inline double search_cost(const Index* index, Py_ssize_t k) noexcept nogil:
    cdef double scanned = min((16 + k) << min(index.d * 2 // 3, 24), index.n)
    return 40 + 15 * k + scanned * index.d * (1 if index.metric.formula == RESCALED else 0.1)
