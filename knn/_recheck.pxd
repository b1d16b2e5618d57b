"""Finish a group's sieves: measure the rows that the screen kept, and prove the result.

Where rows are wide and many were kept, a rough key first thins them out. It sums along the row,
in another order than the formula's, so it needs no packing but may only discard.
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
    BLOCK_BYTES = 1 << 19  # Rows stay in the cache while every sieve takes its keys from them.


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


cdef inline double loosened(const Index* index, double key) noexcept nogil:
    """The most that a row's key can be, if it is `key` when summed in another order."""
    return (key + 2.0 * index.d * SMALLEST) * rounding_factor(index)


cdef inline void narrow_roughly(const Index* index, Sieve* sieve) noexcept nogil:
    """The k rows with the nearest codes bound the k-th key, and so the codes that matter."""
    cdef double kth = kth_key(sieve)
    cdef real worst = 0
    cdef Py_ssize_t i
    if kth == INFINITE:
        return
    for i in range(sieve.count):
        if sieve.keys[i] <= kth:
            worst = max(worst, rough_key(index, sieve, sieve.rows[i]))
    narrow(sieve, proven_limit(index, sieve, loosened(index, worst)))


cdef inline void take_rough_keys(const Index* index, Sieve** sieves,
                                 Py_ssize_t count) noexcept nogil:
    """Put them in place of the code keys. Each sieve's rows are in order."""
    cdef Py_ssize_t first, q, kept = 0, step = BLOCK_BYTES // (index.d * sizeof(real)) + 1
    cdef Sieve* sieve
    for q in range(count):
        sieves[q].roughened = 0
        kept += sieves[q].count
    if kept < index.n:  # Too few rows are wanted twice.
        step = index.n
    for first from 0 <= first < index.n by step:
        for q in range(count):
            sieve = sieves[q]
            while (sieve.roughened < sieve.count
                   and row_of(sieve.rows[sieve.roughened]) < first + step):
                sieve.keys[sieve.roughened] = rough_key(index, sieve, sieve.rows[sieve.roughened])
                sieve.roughened += 1


cdef inline void thin(const Index* index, Sieve* sieve) noexcept nogil:
    cdef double worst = min(loosened(index, kth_key(sieve)), <double>sieve.best.worst)
    sieve.best.effort += sieve.count * ROUGH_COST
    sieve.count = keep_before(sieve.keys, sieve.rows, sieve.count, as_key(loosened(index, worst)),
                              INFINITE)


cdef inline void conclude(const Index* index, Sieve* sieves, Py_ssize_t count, Sieve** thinned,
                          real* panel) noexcept nogil:
    """Leave each sieve either with its proven result, or given up. `thinned` is working space."""
    cdef Py_ssize_t q, cost, n_thinned = 0
    cdef Sieve* sieve
    for q in range(count):
        sieve = &sieves[q]
        if sieve.limit < 0:
            continue
        if (index.d >= LEAST_THINNED_COLUMNS and sieve.best.shrinking
                and sieve.count > max(2 * sieve.best.k, <Py_ssize_t>LANES)):
            narrow_roughly(index, sieve)
            thinned[n_thinned], cost = sieve, ROUGH_COST
            n_thinned += 1
        else:
            measure_kept(index, sieve, kth_key(sieve), panel)
            # Rows that are far apart in a large index come from memory, which costs more still.
            cost = MEASURE_COST * (3 if index.n * index.d > CACHE_CELLS else 1)
        if sieve.count * cost > index.n:
            give_up(sieve)
    if n_thinned:
        take_rough_keys(index, thinned, n_thinned)
    for q in range(n_thinned):
        thin(index, thinned[q])
    for q in range(count):
        sieve = &sieves[q]
        if sieve.limit >= 0:
            measure_kept(index, sieve, INFINITE, panel)
            if proven_limit(index, sieve, sieve.best.worst) > sieve.limit:
                give_up(sieve)
