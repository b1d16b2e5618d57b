"""Finish a group's sieves: measure the rows that the screen kept, and prove the result.

Where rows are wide, a rough key thins them out first. It sums along the row, in another order than
the formula's, so it needs no packing but may only discard.
"""

from knn._flat cimport Flat
from knn._grid cimport add_size
from knn._screen cimport *
from knn._simd cimport *
from knn._structs cimport *
from knn._topk cimport keep_before, row_of


cdef enum:
    LEAST_THINNED_COLUMNS = 48
    ROUGH_COST = 3  # of a rough key, in rows of the plain scan
    ROUGH_SUMS = 4
    CACHE_CELLS = 1 << 22
    BLOCK_BYTES = 1 << 21  # Rows stay in the cache while every sieve takes its keys from them.


cdef inline unrolled sum_roughly(const Index* index, bint squares, const real* row,
                                 const real* query, real* key) noexcept nogil:
    cdef const real* weights = <real*>index.metric.weights
    cdef Py_ssize_t column, d = index.d
    cdef Py_ssize_t whole = 0 if index.metric.formula == BY_COLUMN else d - d % (ROUGH_SUMS * LANES)
    cdef Vector sums[ROUGH_SUMS]
    cdef Vector gap
    cdef int i
    for i in range(ROUGH_SUMS):
        sums[i] = splat(0)
    for column from 0 <= column < whole by ROUGH_SUMS * LANES:
        for i in range(ROUGH_SUMS):
            gap = load(row + column + i * LANES) - load(query + column + i * LANES)
            sums[i] = add_size(sums[i], gap, squares)
    for column from whole <= column < d by LANES:
        gap = absolute(load_up_to(row + column, d - column, 0)
                       - load_up_to(query + column, d - column, 0))
        sums[0] = fused_multiply_add(load(weights + column) * (gap if squares else splat(1)), gap,
                                     sums[0])
    key[0] = lane_sum(sums[0] + sums[1] + (sums[2] + sums[3]))


cdef inline real rough_key(const Index* index, const Sieve* sieve, real tag) noexcept nogil:
    cdef const real* row = (<Flat*>index.store).rows + row_of(tag) * index.d
    cdef real key
    if sieve.squares:
        sum_roughly(index, True, row, sieve.query, &key)
    else:
        sum_roughly(index, False, row, sieve.query, &key)
    return key


cdef inline void thin(const Index* index, Sieve* sieves, Py_ssize_t count) noexcept nogil:
    """Drop the kept rows whose rough keys are beyond the worst. A sieve's rows are in order."""
    cdef Py_ssize_t first, q, kept = 0, step = BLOCK_BYTES // (index.d * sizeof(real)) + 1
    cdef Sieve* sieve
    for q in range(count):
        sieves[q].roughened = 0
        kept += sieves[q].count
    if kept < index.n:  # Too few rows are wanted twice.
        step = index.n
    for first from 0 <= first < index.n by step:
        for q in range(count):
            sieve = &sieves[q]
            while (sieve.roughened < sieve.count
                   and row_of(sieve.rows[sieve.roughened]) < first + step):
                sieve.keys[sieve.roughened] = rough_key(index, sieve, sieve.rows[sieve.roughened])
                sieve.roughened += 1
    for q in range(count):
        sieve = &sieves[q]
        sieve.best.effort += sieve.count * ROUGH_COST
        sieve.count = keep_before(
            sieve.keys, sieve.rows, sieve.count,
            as_key(worst_before_underflow(index, sieve) * rounding_factor(index)), INFINITE)


cdef inline void conclude(const Index* index, Sieve* sieves, Py_ssize_t count,
                          real* panel) noexcept nogil:
    """Leave each sieve either with its proven result, or given up."""
    cdef bint thins = index.d >= LEAST_THINNED_COLUMNS and count and sieves[0].best.shrinking
    # Rows that are far apart in a large index come from memory, which costs more still.
    cdef Py_ssize_t q, cost = (
        ROUGH_COST if thins else MEASURE_COST * (3 if index.n * index.d > CACHE_CELLS else 1))
    cdef Sieve* sieve
    for q in range(count):
        sieve = &sieves[q]
        measure_kept(index, sieve, kth_code_key(sieve), panel)
        if sieve.count * cost > index.n:
            give_up(sieve)
    if thins:
        thin(index, sieves, count)
    for q in range(count):
        sieve = &sieves[q]
        measure_kept(index, sieve, INFINITE, panel)
        if proven_limit(index, sieve) > sieve.limit:
            give_up(sieve)
