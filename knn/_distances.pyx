"""Brute-force search: groups of queries pass over the rows, through the screen where it helps."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from knn._flat cimport *
from knn._matrix cimport fill, pair
from knn._pack cimport pack
from knn._packet_scan cimport scan_packets
from knn._reach cimport formula_for
from knn._recheck cimport conclude
from knn._screen cimport *
from knn._simd cimport *
from knn._structs cimport *
from knn._tile cimport *
from knn._topk cimport *


cdef enum:
    MOST_GROUPED = 192
    LEAST_JUDGED = 24
    GROUP_BYTES = 1 << 23  # of candidates


cdef struct Waiting:
    # Queries that await the plain scan.
    const real* queries[MOST_GROUPED]
    Best* bests[MOST_GROUPED]
    Py_ssize_t count


cdef struct Workspace:
    Py_ssize_t size  # queries in a group
    bint screened
    Py_ssize_t scanned  # queries that took the plain scan
    double spent  # nanoseconds on those
    Best* bests
    Sieve* sieves
    int32_t* words
    real* panel


cdef inline void enqueue(Waiting* waiting, const real* query, Best* best) noexcept nogil:
    waiting.queries[waiting.count], waiting.bests[waiting.count] = query, best
    waiting.count += 1


cdef void scan(const Index* index, Formula formula, Waiting* waiting, real* panel) noexcept nogil:
    """Offer every row to every waiting query."""
    cdef Vector keys[TILE_QUERIES * TILE_VECTORS]
    cdef Vector rows[TILE_VECTORS]
    cdef Py_ssize_t row, first, count, q
    cdef int v
    for row from 0 <= row < (index.n if waiting.count else 0) by TILE_ROWS:
        pack((<Flat*>index.store).rows + row * index.d, index.n - row, TILE_ROWS, index.d,
             panel, TILE_ROWS)
        for v in range(TILE_VECTORS):
            rows[v] = tags_from(row + v * LANES)
        for first from 0 <= first < waiting.count by TILE_QUERIES:
            count = min(waiting.count - first, <Py_ssize_t>TILE_QUERIES)
            measure_tile(index, formula, panel, waiting.queries + first, count, keys)
            for q in range(count):
                offer(waiting.bests[first + q], keys + q * TILE_VECTORS, rows, TILE_VECTORS,
                      index.n - row)


cdef Status search_group(const Index* index, const Search* search, Py_ssize_t start,
                         Py_ssize_t count, Workspace* space, Py_ssize_t* bad_query) noexcept nogil:
    cdef const Flat* flat = <Flat*>index.store
    cdef const real* queries = queries_of(index, search)
    cdef const real* query
    cdef Waiting plain, rescaled
    cdef Py_ssize_t i, position, screened = 0
    cdef Status status = OK
    cdef Formula formula
    cdef Best* best
    plain.count = rescaled.count = 0
    for i in range(count):
        query, best = queries + (start + i) * index.d, &space.bests[i]
        formula = formula_for(index, query, &status)
        if status != OK:
            bad_query[0] = start + i
            return status
        begin(best, index, search, formula, start + i, start + i)
        if formula == RESCALED:
            enqueue(&rescaled, query, best)
        elif space.screened:
            begin_sieve(&space.sieves[screened], index, query, best,
                        space.words + screened * (flat.grid.words + 4))
            screened += 1
        else:
            enqueue(&plain, query, best)
    screen(index, space.sieves, screened, space.panel)
    conclude(index, space.sieves, screened, space.panel)
    for i in range(screened):
        if space.sieves[i].limit < 0:
            best = space.sieves[i].best
            position = start + (best - space.bests)
            begin(best, index, search, index.metric.formula, position, position)
            enqueue(&plain, space.sieves[i].query, best)
    space.spent += index.n * (plain.count * cost_of(index, index.metric.formula)
                              + rescaled.count * cost_of(index, RESCALED))
    if 0 < search.patience < space.spent and space.size > 1:
        return TOO_SLOW
    scan(index, index.metric.formula, &plain, space.panel)
    scan(index, RESCALED, &rescaled, space.panel)
    for i in range(count):
        finish(&space.bests[i], index, search)
        if space.bests[i].starved:
            bad_query[0] = start + i
            return OUT_OF_RANGE
    if 2 * plain.count > count >= LEAST_JUDGED:
        space.screened = False  # On this data the screen only adds to the scan.
    space.scanned += plain.count + rescaled.count
    return OK


cdef void lay_out_workspace(Workspace* space, const Index* index, const Search* search,
                            Arena* arena) noexcept nogil:
    cdef Py_ssize_t i, capacity = capacity_for(index, search)
    cdef Py_ssize_t kept = sieve_capacity(0 if search.offsets else search.k) * space.screened
    cdef Py_ssize_t words = (<Flat*>index.store).grid.words + 4
    cdef real* spare = <real*>carve(arena, (2 * capacity + kept) * sizeof(real))
    cdef real* memory
    space.panel = <real*>carve(arena, index.d * TILE_ROWS * sizeof(real))
    space.bests = <Best*>carve(arena, space.size * sizeof(Best))
    space.sieves = <Sieve*>carve(arena, space.size * sizeof(Sieve))
    space.words = <int32_t*>carve(arena, space.size * words * sizeof(int32_t))
    for i in range(space.size):
        memory = <real*>carve(arena, 2 * (capacity + kept) * sizeof(real))
        if memory:
            equip(&space.bests[i], memory, spare, capacity)
            space.sieves[i].keys = memory + 2 * capacity
            space.sieves[i].rows = memory + 2 * capacity + kept
            space.sieves[i].capacity = kept


cdef bint is_screened(const Index* index, Py_ssize_t k) noexcept nogil:
    return (<Flat*>index.store).grid.scale > 0 and 2 * MEASURE_COST * k < index.n


cdef Status search(const Index* index, const Search* search, Py_ssize_t start, Py_ssize_t stop,
                   Py_ssize_t* bad_query) noexcept nogil:
    start = scan_packets(index, search, start, stop)
    if start == stop:
        return OK
    cdef Workspace space
    cdef Arena arena = Arena(NULL, 0)
    cdef Status status = OK
    cdef Py_ssize_t i, fitting = GROUP_BYTES // ((12 * search.k + 2 * index.d + 1) * sizeof(real))
    space.size = min(round_up(fitting + 1, TILE_QUERIES), <Py_ssize_t>MOST_GROUPED, stop - start)
    space.screened, space.scanned, space.spent = is_screened(index, search.k), 0, 0
    lay_out_workspace(&space, index, search, &arena)
    arena = Arena(<char*>allocate(arena.used), 0)
    if not arena.memory:
        return NO_MEMORY
    lay_out_workspace(&space, index, search, &arena)
    while start < stop and status == OK:
        status = search_group(index, search, start, min(space.size, stop - start), &space,
                              bad_query)
        start += space.size
    if search.effort:
        search.effort[0] += space.scanned * index.n
        for i in range(space.size):
            search.effort[0] += space.bests[i].effort
    free(arena.memory)
    return status


cdef double search_cost(const Index* index, Py_ssize_t k) noexcept nogil:
    return 500 + 50 * k + index.n * pair_cost(index) / (3 if is_screened(index, k) else 1)


cdef Kernels table = Kernels(lay_out_owner, stage_of, build, search, search_cost, copy_rows,
                             copy_row)
cdef MatrixKernels matrix_table = MatrixKernels(
    Kernels(lay_out_view, stage_of, build, search, search_cost, copy_rows, copy_row), fill, pair,
    pair_cost)
kernels = PyCapsule_New(&table, NULL, NULL)
matrix_kernels = PyCapsule_New(&matrix_table, NULL, NULL)
