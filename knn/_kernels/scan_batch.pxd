"""Batches of queries in brute force, and which way each goes: packets, the screen or the scan."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free

from .cancel cimport is_cancelled
from .collector cimport Best, begin_query, capacity_for, finish_query, init_best, note_path
from .far_rows cimport begin_far_search, finish_far_search, wants_far_rows
from .formulas cimport pair_cost
from .memory cimport Arena, allocate, carve
from .overflow cimport all_start_plain, formula_for, is_ordinary
from .pack cimport pack
from .packet cimport packet_limit
from .scan_layout cimport grid_of, queries_of, regions_of, row_at
from .screen cimport Screening, screen
from .screen_codes cimport PANEL_ROWS, query_words
from .screen_pairing cimport Pairing
from .screen_pairs cimport take_list
from .screen_recheck cimport recheck, rules_out_others
from .screen_regions cimport Nearest, Regions, members_of, nearest_centre
from .shortlist cimport MEASURE_COST, Shortlist, begin_shortlist, shortlist_capacity
from .sieve cimport Sifting, begin_sifting, has_paid, lay_out_sifting, sift
from .sieve_layout cimport Sieve
from .simd cimport LANES, TILE_QUERIES, real, round_up
from .structs cimport (BY_PAIRS, BY_SCAN, BY_SCREEN, BY_SIEVE, CANCELLED, NO_MEMORY, OK,
                       OUT_OF_RANGE, RESCALED, Formula, Index, Path, Search, Status)
from .tile cimport TILE_ROWS


cdef enum:
    MOST_BATCHED = 192
    LEAST_JUDGED = 24
    BATCH_BYTES = 1 << 23  # of candidates
    MOST_SCANNED_ROWS = 2048  # by packets
    LEAST_SCANNED_QUERIES = TILE_ROWS // 4
    FEW_CELLS = 2048  # A nearly empty panel then costs less than setting up the other scan.


ctypedef void (*Scan)(const Index* index, const Search* search, Formula formula,
                      const real** queries, Best** bests, Py_ssize_t n_queries,
                      real* panel) noexcept nogil
ctypedef bint (*ScanPanel)(const Index* index, const Search* search, const real* panel,
                           Py_ssize_t start, Py_ssize_t count, real limit) noexcept nogil


cdef struct Queue:
    # Queries that await the plain scan.
    const real* queries[MOST_BATCHED]
    Best* bests[MOST_BATCHED]
    Py_ssize_t count


cdef struct Workspace:
    Py_ssize_t size, query_words  # queries in a batch, and room for the codes of each
    bint screened
    Py_ssize_t scanned  # queries that took the plain scan
    Best* bests
    Shortlist* shortlists
    int32_t* words
    real* panel
    int32_t* code_panel
    Sifting sifting  # Its sieve is NULL if there is none, or it does not pay.
    const Pairing* pairing  # NULL unless own rows have been screened in pairs


cdef inline Py_ssize_t scan_packets(ScanPanel scan_panel, const Index* index, const Search* search,
                                    Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Answer the first queries if they suit packets, and return the first that is left."""
    if stop - start < LEAST_SCANNED_QUERIES or index.n > MOST_SCANNED_ROWS or search.order:
        return start
    if regions_of(index).count and index.n * index.d > (4096 + 512 * search.k) * LANES:
        return start  # The screen saves more than it costs.
    cdef const real* queries = queries_of(index, search)
    cdef real limit = packet_limit(index, search)
    cdef real* panel = <real*>allocate(index.d * TILE_ROWS * sizeof(real)) if limit >= 0 else NULL
    cdef Py_ssize_t least = 1 if index.n * index.d <= FEW_CELLS else LEAST_SCANNED_QUERIES
    if regions_of(index).count:  # The screen takes the last few for less than a whole panel.
        least = TILE_ROWS // 2
    while panel and stop - start >= least:
        count = min(stop - start, <Py_ssize_t>TILE_ROWS)
        if not all_start_plain(index, queries + start * index.d, count):
            break
        pack(queries + start * index.d, count, TILE_ROWS, index.d, panel, TILE_ROWS)
        if not scan_panel(index, search, panel, start, count, limit):
            break
        start += count
    free(panel)
    return start


cdef inline void enqueue(Queue* queue, const real* query, Best* best) noexcept nogil:
    queue.queries[queue.count], queue.bests[queue.count] = query, best
    queue.count += 1


cdef inline bint scan_queue(Scan scan, const Index* index, const Search* search, Formula formula,
                            Queue* queue, Workspace* space) noexcept nogil:
    """Scan for a queue's queries. False if the search is cancelled."""
    scan(index, search, formula, queue.queries, queue.bests, queue.count, space.panel)
    space.scanned += queue.count
    return not is_cancelled(search, 0)


cdef inline bint screen_queue(const Index* index, const Search* search, Path path,
                              const Queue* queue, Queue* left, Workspace* space) noexcept nogil:
    """Answer a queue's queries by region, or begin them anew in `left`. False if cancelled."""
    cdef const Regions* regions = regions_of(index)
    cdef const Sieve* sieve = space.sifting.sieve
    cdef Nearest[MOST_BATCHED] nearest  # by collector
    cdef Screening work
    for i in range(queue.count):
        nearest[queue.bests[i] - space.bests] = nearest_centre(regions, index, row_at(index, 0),
                                                               queue.queries[i])
    for region in range(regions.count):
        work = Screening(index, &regions.grids[region], members_of(regions, region, index.n),
                         space.shortlists, 0, space.panel, space.code_panel)
        for i in range(queue.count):
            if nearest[queue.bests[i] - space.bests].region != region:
                continue
            if not work.grid.scale:
                enqueue(left, queue.queries[i], queue.bests[i])
                continue
            words = space.words + work.count * space.query_words
            begin_shortlist(&space.shortlists[work.count], index, work.grid, queue.queries[i],
                            queue.bests[i], NULL if sieve and not sieve.compares_codes else words)
            work.count += 1
        if path == BY_PAIRS:
            for i in range(work.count):
                take_list(space.pairing, &space.shortlists[i])
        elif sieve:
            sift(&space.sifting, search, work.count)
        else:
            screen(&work, search)
        if is_cancelled(search, 0):
            return False
        recheck(index, space.shortlists, work.count, space.panel)
        for i in range(work.count):
            kept = &space.shortlists[i]
            if kept.limit >= 0 and rules_out_others(index, kept, nearest[kept.best - space.bests]):
                note_path(search, kept.best.place, path)
            else:
                begin_query(kept.best, index, search, index.metric.formula, kept.best.position,
                            kept.best.position)
                enqueue(left, kept.query, kept.best)
    return True


cdef inline Status scan_batch(Scan scan, const Index* index, const Search* search, Py_ssize_t start,
                              Py_ssize_t count, Workspace* space,
                              Py_ssize_t* bad_query) noexcept nogil:
    cdef const real* queries = queries_of(index, search)
    cdef Queue paired, screened, plain, rescaled
    cdef bint[MOST_BATCHED] has_far_rows  # that it may want, and later that it does
    cdef Status status = OK
    cdef Queue* usual = &paired if space.pairing else &screened if space.screened else &plain
    paired.count = screened.count = plain.count = rescaled.count = 0
    for i in range(count):
        position = search.order[start + i - search.first] if search.order else start + i
        query, best = queries + position * index.d, &space.bests[i]
        formula = formula_for(index, query, &status)
        if status != OK:
            bad_query[0] = position
            return status
        has_far_rows[i] = formula == RESCALED and is_ordinary(index, query, 1)
        if has_far_rows[i]:
            formula = index.metric.formula
        begin_query(best, index, search, formula, position, position)
        note_path(search, best.place, BY_SCAN)
        enqueue(&rescaled if formula == RESCALED else usual, query, best)
    if paired.count and not screen_queue(index, search, BY_PAIRS, &paired, &screened, space):
        return CANCELLED
    cdef Path path = BY_SIEVE if space.sifting.sieve else BY_SCREEN
    if screened.count and not screen_queue(index, search, path, &screened, &plain, space):
        return CANCELLED
    if not scan_queue(scan, index, search, index.metric.formula, &plain, space):
        return CANCELLED
    for i in range(count):
        has_far_rows[i] = has_far_rows[i] and wants_far_rows(&space.bests[i], search)
        if has_far_rows[i]:
            position = space.bests[i].position
            begin_far_search(&space.bests[i], index, search, position, position)
            enqueue(&rescaled, queries + position * index.d, &space.bests[i])
    if not scan_queue(scan, index, search, RESCALED, &rescaled, space):
        return CANCELLED
    for i in range(count):
        if has_far_rows[i]:
            finish_far_search(&space.bests[i], index, search)
        else:
            finish_query(&space.bests[i], index, search)
        if space.bests[i].underfilled:
            bad_query[0] = space.bests[i].position
            return OUT_OF_RANGE
    if space.sifting.sieve:
        space.sifting.sieve = space.sifting.sieve if has_paid(&space.sifting) else NULL
    elif 2 * plain.count > count >= LEAST_JUDGED:
        space.screened = False  # On this data the screen only adds to the scan.
    return OK


cdef inline void lay_out_workspace(Workspace* space, const Index* index, const Search* search,
                                   Arena* arena) noexcept nogil:
    cdef Py_ssize_t capacity = capacity_for(index, search)
    cdef Py_ssize_t kept = shortlist_capacity(0 if search.offsets else search.k) * space.screened
    space.query_words = query_words(grid_of(index)) if space.screened else 0
    space.code_panel = <int32_t*>carve(arena, space.query_words * PANEL_ROWS * 4)
    cdef real* spare = <real*>carve(arena, (2 * capacity + kept) * sizeof(real))
    space.panel = <real*>carve(arena, index.d * TILE_ROWS * sizeof(real))
    space.bests = <Best*>carve(arena, space.size * sizeof(Best))
    space.shortlists = <Shortlist*>carve(arena, space.size * sizeof(Shortlist))
    space.words = <int32_t*>carve(arena, space.size * space.query_words * sizeof(int32_t))
    if space.sifting.sieve:
        lay_out_sifting(&space.sifting, index, space.size, arena)
    for i in range(space.size):
        memory = <real*>carve(arena, 2 * (capacity + kept) * sizeof(real))
        if memory:
            init_best(&space.bests[i], memory, spare, capacity)
            space.shortlists[i].keys = memory + 2 * capacity
            space.shortlists[i].rows = memory + 2 * capacity + kept
            space.shortlists[i].capacity = kept


cdef inline bint is_screened(const Index* index, Py_ssize_t k) noexcept nogil:
    return regions_of(index).count and 2 * MEASURE_COST * k < index.n


cdef inline bint can_pair(const Index* index, Py_ssize_t k) noexcept nogil:
    """Only in wide rows do the products cost more than keeping a list for every row."""
    return (is_screened(index, k) and regions_of(index).count == 1 and grid_of(index).by_row
            and not index.sieve)


cdef inline Status scan_batches(Scan scan, const Index* index, const Search* search,
                                const Pairing* pairing, Py_ssize_t start, Py_ssize_t stop,
                                Py_ssize_t* bad_query) noexcept nogil:
    cdef Workspace space
    cdef Arena arena = Arena(NULL, 0)
    cdef Status status = OK
    cdef Py_ssize_t fitting = BATCH_BYTES // ((12 * search.k + 1) * sizeof(real) + index.d)
    space.size = min(round_up(fitting + 1, TILE_QUERIES), <Py_ssize_t>MOST_BATCHED, stop - start)
    space.screened, space.scanned, space.pairing = is_screened(index, search.k), 0, pairing
    space.sifting.sieve = <Sieve*>index.sieve if space.screened and not pairing else NULL
    lay_out_workspace(&space, index, search, &arena)
    arena = Arena(<char*>allocate(arena.used), 0)
    if not arena.memory:
        return NO_MEMORY
    lay_out_workspace(&space, index, search, &arena)
    begin_sifting(&space.sifting, index, space.shortlists, space.panel)
    while start < stop and status == OK:
        status = scan_batch(scan, index, search, start, min(space.size, stop - start), &space,
                            bad_query)
        start += space.size
    if search.effort:
        search.effort[0] += space.scanned * index.n
        for i in range(space.size):
            search.effort[0] += space.bests[i].effort
    free(arena.memory)
    return status


cdef inline double search_cost(const Index* index, Py_ssize_t k) noexcept nogil:
    cdef double share = 1
    if is_screened(index, k):
        share = ((<Sieve*>index.sieve).work / index.d if index.sieve else 1) / 3
    return 500 + 50 * k + index.n * pair_cost(index) * share
