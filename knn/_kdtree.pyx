"""Batches of queries in the k-d tree: sorted by leaf, then answered in packets or one by one."""

from cpython.pycapsule cimport PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from knn._pack cimport pack_vector
from knn._packet cimport *
from knn._packet_walk cimport *
from knn._reach cimport all_plain, formula_for
from knn._simd cimport *
from knn._structs cimport *
from knn._topk cimport *
from knn._tree cimport *
from knn._walk cimport answer


cdef enum:
    ROUTED_TOGETHER = 8  # independent descents hide each other's latency
    MOST_SORTED = 1 << 18
    LEAST_SORTED = 64
    LOOK_AHEAD = 8
    READING_EFFORT = 1 << 15
    STACK_REALS = 2048  # A search with a small k allocates nothing.
    PAGE_REALS = PAGE * 8 // BITS
    MOST_TOURING_K = 12
    LEAST_PACKED = LANES // 2 + 1
    PAUSE = 256  # queries that are answered one by one after a packet gave up


cdef struct Packing:
    real limit
    Py_ssize_t resume  # the first query that may start a packet


cdef struct Ticket:
    int32_t query  # from the start of the batch
    int32_t home  # the slot of its leaf
    Formula formula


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


cdef inline Packing packing_for(const Index* index, const Search* search, bint plain,
                                Py_ssize_t start) noexcept nogil:
    # For k = 1, a query by itself selects quickly too, and only the widest packets gain.
    cdef bint suits = (plain and index.d <= MOST_PACKET_COLUMNS and search.k <= MOST_TOURING_K
                       and (search.k > 1 or LANES == 16) and index.leaf_size <= 4 * STRIP)
    cdef real limit = packet_limit(index, search) if suits else -1
    return Packing(limit, start if limit >= 0 else PY_SSIZE_T_MAX)


cdef inline Py_ssize_t neighbouring(const Ticket* tickets, Py_ssize_t count) noexcept nogil:
    """How many of the first tickets share a home, up to a packet."""
    cdef Py_ssize_t i
    for i in range(1, lanes_in(count)):
        if tickets[i].home != tickets[0].home:
            return i
    return lanes_in(count)


cdef bint answer_tickets(const Index* index, const Search* search, Py_ssize_t start,
                         const Ticket* tickets, Py_ssize_t count, real limit) noexcept nogil:
    cdef Tour tour
    cdef const real* queries[LANES]
    cdef Py_ssize_t i
    begin_packet(&tour.packet, count, search.k, limit)
    for i in range(count):
        seat(&tour.packet, i, search, start + tickets[i].query, 0)
    for i in range(LANES):
        queries[i] = <real*>search.queries + (start + tickets[min(i, count - 1)].query) * index.d
    pack_vector(queries, index.d, <real*>tour.queries, LANES)
    return tour_from(index, search, tickets[0].home, &tour)


cdef bint answer_own_rows(const Index* index, const Search* search, Py_ssize_t start,
                          Py_ssize_t count, Py_ssize_t home, real limit) noexcept nogil:
    cdef const Tree* tree = <Tree*>index.store
    cdef const real* rows = tree.columns + index.d * tree.stride + start
    cdef Tour tour
    cdef Py_ssize_t i
    begin_packet(&tour.packet, count, search.k, limit)
    for i in range(count):
        seat(&tour.packet, i, search, start + i, row_of(rows[i]))
        prefetch_result(search, tour.packet.places[i])
    for i in range(index.d):
        tour.queries[i] = load(tree.columns + i * tree.stride + start)
    return tour_from(index, search, home, &tour)


cdef Status search_batch(const Index* index, const Search* search, Py_ssize_t start,
                         Py_ssize_t count, Ticket* tickets, Best* best,
                         Py_ssize_t* bad_query) noexcept nogil:
    cdef const real* queries = <const real*>search.queries + start * index.d
    cdef const real* query = NULL
    cdef const real* previous
    cdef Py_ssize_t i, ahead, run, together = count - count % ROUTED_TOGETHER
    cdef Status status = OK
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    cdef bint plain = count > 2 and all_plain(index, queries, count)
    cdef Packing packing = packing_for(index, search, plain, 0)
    for i in range(count):
        tickets[i].query = <int32_t>i
        tickets[i].formula = index.metric.formula if plain else formula_for(
            index, queries + i * index.d, &status)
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
    i = ahead = 0
    while i < count:
        while ahead < min(i + LOOK_AHEAD + LANES, count):
            prefetch(queries + tickets[ahead].query * index.d)
            prefetch_result(search, start + tickets[ahead].query)
            if ahead and tickets[ahead].home != tickets[ahead - 1].home:
                prefetch_leaf(index, tickets[ahead].home)
            ahead += 1
        if is_too_slow(search, best):
            return TOO_SLOW
        if i >= packing.resume:
            run = neighbouring(tickets + i, count - i)
            packing.resume = i + run
            if run >= LEAST_PACKED and not same_point(
                    queries + tickets[i].query * index.d, queries + tickets[i + 1].query * index.d,
                    1, index.d):
                if answer_tickets(index, search, start, tickets + i, run, packing.limit):
                    i, query = i + run, NULL
                    continue
                packing.resume += PAUSE
        previous, query = query, queries + tickets[i].query * index.d
        if previous and not search.radius_step and same_point(query, previous, 1, index.d):
            repeat(best, index, search, start + tickets[i].query, 0)
        else:
            answer(index, search, tickets[i].formula, start + tickets[i].query, 0,
                   tickets[i].home, query, best, &guess)
        i += 1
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
    cdef Py_ssize_t run, position = start, home = slot_of(index, start)
    cdef Guess guess = Guess(-1, DOUBLING // 2)
    cdef Packing packing = packing_for(index, search, all_plain(index, <real*>index.lows, 1),
                                       start)
    cdef Py_ssize_t answered = -2  # the position whose answer `best` holds
    if status != OK:
        return status
    while position < stop:
        while position >= slot_start(index, home + 1):
            home += 1
        if is_too_slow(search, best):
            return TOO_SLOW
        point = tree.columns + position
        if (answered == position - 1 and not search.radius_step and not search.groups
                and same_point(point, point - 1, tree.stride, index.d)
                and can_trade_places(best, rows[position])):
            repeat(best, index, search, position, row_of(rows[position]))
            answered, position = position, position + 1
            continue
        if position >= packing.resume:
            run = lanes_in(min(stop, slot_start(index, home + 1)) - position)
            packing.resume = position + run
            if run >= LEAST_PACKED and not same_point(point, point + run - 1, tree.stride, index.d):
                if answer_own_rows(index, search, position, run, home, packing.limit):
                    position += run
                    continue
                packing.resume += PAUSE
        if position + LOOK_AHEAD < stop and not search.own_rows:
            prefetch_result(search, row_of(rows[position + LOOK_AHEAD]))
        copy_row(index, position, query)
        answer(index, search, formula, position, row_of(rows[position]), home, query, best, &guess)
        answered, position = position, position + 1
    return OK


cdef Status search(const Index* index, const Search* search, Py_ssize_t start, Py_ssize_t stop,
                   Py_ssize_t* bad_query) noexcept nogil:
    cdef real stack[STACK_REALS + PAGE_REALS]
    cdef Py_ssize_t capacity = capacity_for(index, search), size = 4 * capacity + index.d
    # Appending across the end of a page is slow enough to add half to a short search.
    cdef real* memory = (<real*>round_up(<Py_ssize_t>&stack[0], PAGE) if size <= STACK_REALS
                         else <real*>malloc(size * sizeof(real)))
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


cdef Kernels table = Kernels(lay_out, stage_of, build, search, search_cost, copy_rows, copy_row)
kernels = PyCapsule_New(&table, NULL, NULL)
