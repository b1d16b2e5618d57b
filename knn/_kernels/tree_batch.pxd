"""Batches of queries in the k-d tree: sorted by leaf, then answered in waves or one by one."""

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
from .simd cimport BITS, DOUBLING, prefetch, real, round_up, unrolled
from .structs cimport (BY_WALK, CANCELLED, NO_MEMORY, NO_MISSING, OK, OUT_OF_RANGE, RESCALED,
                       Formula, Index, Search, Status)
from .tree_layout cimport (FAN, MOST_PREFETCHED_COLUMNS, Tree, box_of, copy_row, group_size,
                           prefetch_rows, slot_of, slot_start)
from .wave cimport WAVE, Wave, join_wave, same_point
from .wave_answers cimport answer_wave, begin_wave, new_wave


cdef enum:
    ROUTED_TOGETHER = 16  # independent descents hide each other's latency
    MOST_SORTED = 1 << 18
    LEAST_SORTED = 64
    LOOK_AHEAD = 16  # queries
    STACK_REALS = 2048  # A search with a small k allocates nothing.
    PAGE_REALS = PAGE * 8 // BITS
    WAVE_CELLS = 1 << 16  # the work of a wave, roughly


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


cdef inline void prefetch_leaf(const Index* index, Py_ssize_t slot) noexcept nogil:
    cdef const char* boxes = <char*>box_of(index, 0, slot & -FAN)
    if index.d <= MOST_PREFETCHED_COLUMNS:
        prefetch_rows(index, slot)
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


cdef inline Py_ssize_t send_queries(const Index* index, const Search* search, Py_ssize_t start,
                                    const RoutedQuery* routed, Py_ssize_t left, Wave* wave,
                                    Best* best) noexcept nogil:
    """Answer the first of the queries that are left in a wave, and return how many, perhaps 0."""
    cdef const real* queries = <const real*>search.queries + start * index.d
    cdef Py_ssize_t count = begin_wave(
        wave, left, queries + routed[0].query * index.d,
        queries + routed[min(left - 1, <Py_ssize_t>LOOK_AHEAD)].query * index.d, 1, index.d)
    for i in range(count):
        query = queries + routed[i].query * index.d
        if routed[i].formula == RESCALED and not is_ordinary(index, query, 1):
            break
        coming = queries + routed[min(i + WAVE, left - 1)].query * index.d
        prefetch(coming)
        prefetch(coming + index.d - 1)
        prefetch_result(search, start + routed[i].query)
        join_wave(wave, query, 1, index.d, start + routed[i].query, 0, routed[i].home)
    return answer_wave(index, search, wave, best) if count else 0


cdef inline Py_ssize_t send_own_rows(const Index* index, const Search* search, Formula formula,
                                     Py_ssize_t start, Py_ssize_t left, Py_ssize_t home, Wave* wave,
                                     Best* best) noexcept nogil:
    """Likewise for the rows from position `start`, which is in leaf `home`."""
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef Py_ssize_t next_leaf = slot_start(index, home + 1), count = begin_wave(
        wave, left, tree.columns + start,
        tree.columns + start + min(left - 1, <Py_ssize_t>LOOK_AHEAD), tree.stride, index.d)
    for position in range(start, start + count):
        query = tree.columns + position
        if formula == RESCALED and not is_ordinary(index, query, tree.stride):
            break
        while position >= next_leaf:
            home, next_leaf = home + 1, slot_start(index, home + 2)
        if not search.own_rows:
            prefetch_result(search, row_of(rows[position]))
        join_wave(wave, query, tree.stride, index.d, position, rows[position], home)
    return answer_wave(index, search, wave, best) if count else 0


cdef inline Status search_batch(Walk walk, const Index* index, const Search* search,
                                Py_ssize_t start, Py_ssize_t count, RoutedQuery* routed,
                                Wave* wave, Best* best, Py_ssize_t* bad_query) noexcept nogil:
    cdef const real* queries = <const real*>search.queries + start * index.d
    cdef const real* query = NULL
    cdef bint is_copy, reusable = False
    cdef Status status = OK
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    cdef bint plain = count > 2 and all_plain(index, queries, count)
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
        previous, query = query, queries + routed[i].query * index.d
        is_copy = reusable and not search.radius_step and same_point(query, previous, 1, index.d)
        if wave != NULL and not is_copy and (sent := send_queries(index, search, start, routed + i,
                                                                  count - i, wave, best)):
            if is_cancelled(search, WAVE_CELLS):
                return CANCELLED
            i, ahead, reusable = i + sent, max(ahead, i + sent), False
            continue
        while ahead < min(i + LOOK_AHEAD, count):
            prefetch(queries + routed[ahead].query * index.d)
            prefetch_result(search, start + routed[ahead].query)
            if ahead and routed[ahead].home != routed[ahead - 1].home:
                prefetch_leaf(index, routed[ahead].home)
            ahead += 1
        if is_copy:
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
                                  Py_ssize_t start, Py_ssize_t stop, Wave* wave, Best* best,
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
        status = search_batch(walk, index, search, start, min(batch, stop - start), routed, wave,
                              best, bad_query)
        start += batch
    if routed != few:
        free(routed)
    return status


cdef inline Status search_own_rows(Walk walk, const Index* index, const Search* search,
                                   Py_ssize_t start, Py_ssize_t stop, real* query, Wave* wave,
                                   Best* best) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* rows = tree.columns + index.d * tree.stride
    cdef Status status = OK
    cdef Formula formula = formula_for(index, <real*>index.lows, &status)
    cdef Py_ssize_t position = start, home = slot_of(index, start)
    cdef Guess guess = Guess(-1, DOUBLING // 2)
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
        if wave and (sent := send_own_rows(index, search, formula, position, stop - position, home,
                                           wave, best)):
            if is_cancelled(search, WAVE_CELLS):
                return CANCELLED
            position += sent
            continue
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
    cdef Wave* wave = new_wave(index, search, stop - start)
    if search.queries:
        status = search_queries(walk, index, search, start, stop, wave, &best, bad_query)
    else:
        status = search_own_rows(walk, index, search, start, stop, memory + 4 * capacity, wave,
                                 &best)
    free(wave)
    if search.effort:
        search.effort[0] += best.effort
    if size > STACK_REALS:
        free(memory)
    return OUT_OF_RANGE if status == OK and best.underfilled else status


cdef inline double search_cost(const Index* index, Py_ssize_t k) noexcept nogil:
    cdef double scanned = min((16 + k) << min(index.d * 2 // 3, 24), index.n)
    return 40 + 15 * k + scanned * index.d * (1 if index.metric.formula == RESCALED else 0.1)
