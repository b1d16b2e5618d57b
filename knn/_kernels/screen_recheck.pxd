"""Finish a batch's shortlists: measure the rows that the screen kept, and prove the result.

Where rows are wide, a rough key filters them first. It sums along the row, in another order than
the formula's, so it needs no packing but may only discard.
"""

from .collector cimport keep_before
from .neighbor_ties cimport row_of
from .scan_layout cimport RowStore
from .screen cimport (MEASURE_COST, Shortlist, give_up, kth_code_key, measure_kept, proven_limit,
                      rounding_factor, worst_before_underflow)
from .screen_codes cimport add_size
from .simd cimport (INFINITE, LANES, LARGEST, Vector, absolute, ceil_div, fused_multiply_add,
                    lane_sum, load, load_up_to, real, splat, unrolled, vectors_in)
from .structs cimport BY_COLUMN, Index


cdef enum:
    LEAST_ROUGH_COLUMNS = 48
    ROUGH_COST = 3  # of a rough key, in rows of the plain scan
    ROUGH_SUMS = 4
    CACHE_CELLS = 1 << 22
    BLOCK_BYTES = 1 << 21  # Rows stay in the cache while every query takes its keys from them.


cdef inline unrolled sum_roughly(const Index* index, bint squares, const real* row,
                                 const real* query, real* key) noexcept nogil:
    cdef const real* weights = <real*>index.metric.weights
    cdef Py_ssize_t d = index.d
    cdef Py_ssize_t whole = 0 if index.metric.formula == BY_COLUMN else d - d % (ROUGH_SUMS * LANES)
    cdef Vector[ROUGH_SUMS] sums
    for i in range(ROUGH_SUMS):
        sums[i] = splat(0)
    for block in range(whole // (ROUGH_SUMS * LANES)):
        column = block * ROUGH_SUMS * LANES
        for i in range(ROUGH_SUMS):
            diff = load(row + column + i * LANES) - load(query + column + i * LANES)
            sums[i] = add_size(sums[i], diff, squares)
    for v in range(vectors_in(d - whole)):
        column = whole + v * LANES
        diff = absolute(
            load_up_to(row + column, d - column, 0) - load_up_to(query + column, d - column, 0))
        sums[0] = fused_multiply_add(load(weights + column) * (diff if squares else splat(1)), diff,
                                     sums[0])
    key[0] = lane_sum(sums[0] + sums[1] + (sums[2] + sums[3]))


cdef inline real rough_key(const Index* index, const Shortlist* kept, real tag) noexcept nogil:
    cdef const real* row = (<RowStore*>index.store).rows + row_of(tag) * index.d
    cdef real key
    if kept.squares:
        sum_roughly(index, True, row, kept.query, &key)
    else:
        sum_roughly(index, False, row, kept.query, &key)
    return key


cdef inline void filter_roughly(const Index* index, Shortlist* shortlists,
                                Py_ssize_t count) noexcept nogil:
    """Drop the kept rows whose rough keys are beyond the worst. The rows are in order."""
    cdef Py_ssize_t total = 0, step = BLOCK_BYTES // (index.d * sizeof(real)) + 1
    cdef double limit
    for q in range(count):
        shortlists[q].n_rough = 0
        total += shortlists[q].count
    if total < index.n:  # Too few rows are wanted twice.
        step = index.n
    for block in range(ceil_div(index.n, step)):
        first = block * step
        for q in range(count):
            kept = &shortlists[q]
            while (kept.n_rough < kept.count and row_of(kept.rows[kept.n_rough]) < first + step):
                kept.keys[kept.n_rough] = rough_key(index, kept, kept.rows[kept.n_rough])
                kept.n_rough += 1
    for q in range(count):
        kept = &shortlists[q]
        kept.best.effort += kept.count * ROUGH_COST
        limit = worst_before_underflow(index, kept) * rounding_factor(index)
        if limit < LARGEST:  # Else a rough key may overflow where the true one does not.
            kept.count = keep_before(kept.keys, kept.rows, kept.count, <real>limit, INFINITE)


cdef inline void recheck(const Index* index, Shortlist* shortlists, Py_ssize_t count,
                         real* panel) noexcept nogil:
    """Leave each shortlist either with its proven result, or given up."""
    cdef bint filters = index.d >= LEAST_ROUGH_COLUMNS and count and shortlists[0].best.shrinking
    # Rows that are far apart in a large index come from memory, which costs more still.
    cdef Py_ssize_t cost = (ROUGH_COST if filters
                            else MEASURE_COST * (3 if index.n * index.d > CACHE_CELLS else 1))
    for q in range(count):
        kept = &shortlists[q]
        measure_kept(index, kept, kth_code_key(kept), panel)
        if kept.count * cost > index.n:
            give_up(kept)
    if filters:
        filter_roughly(index, shortlists, count)
    for q in range(count):
        kept = &shortlists[q]
        measure_kept(index, kept, INFINITE, panel)
        if proven_limit(index, kept) > kept.limit:
            give_up(kept)
