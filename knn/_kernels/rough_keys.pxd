"""Quick keys for scattered pairs of a row and a query. They sum along the row, and need no packing.

That is another order than the formula's, so a rough key may only discard.
"""

from .screen_codes cimport add_size
from .simd cimport (LANES, LARGEST, Vector, absolute, fused_multiply_add, highest_bit, load,
                    load_nth, minimum, real, splat, unrolled, vectors_in, zip_high, zip_low)
from .structs cimport BY_COLUMN, Index


cdef enum:
    LEAST_ROUGH_COLUMNS = 48
    AT_ONCE = 4 - 2 * (2 // LANES)  # pairs, which hide each other's latency


cdef inline unrolled sum_roughly(const Index* index, bint squares, const real** rows,
                                 const real** queries, Vector* found) noexcept nogil:
    cdef const real* weights = <real*>index.metric.weights
    cdef Py_ssize_t d = index.d, whole = 0 if index.metric.formula == BY_COLUMN else d // LANES
    cdef Vector[AT_ONCE] sums
    for i in range(AT_ONCE):
        sums[i] = splat(0)
    for v in range(whole):
        for i in range(AT_ONCE):
            diff = load(rows[i] + v * LANES) - load(queries[i] + v * LANES)
            sums[i] = add_size(sums[i], diff, squares)
    for v in range(whole, vectors_in(d)):
        for i in range(AT_ONCE):
            diff = absolute(load_nth(rows[i], v, d, 0) - load_nth(queries[i], v, d, 0))
            sums[i] = fused_multiply_add(
                load(weights + v * LANES) * (diff if squares else splat(1)), diff, sums[i])
    for i in range(AT_ONCE):
        found[i] = sums[i]


cdef inline Vector rough_keys(const Index* index, const real** rows, const real** queries,
                              Py_ssize_t count) noexcept nogil:
    """Of up to a vector of pairs. The pointers are padded to a whole vector."""
    cdef Vector[LANES] sums
    for some in range(LANES // AT_ONCE):
        first = some * AT_ONCE
        if first >= count:
            for i in range(AT_ONCE):
                sums[first + i] = splat(0)
        elif index.metric.whole_p == 2:
            sum_roughly(index, True, rows + first, queries + first, sums + first)
        else:
            sum_roughly(index, False, rows + first, queries + first, sums + first)
    for i in range(LANES - 1, 0, -1):  # Fold the halves, until lane i has vector i's sum.
        half = 1 << highest_bit(i)
        sums[i - half] = zip_low(sums[i - half], sums[i]) + zip_high(sums[i - half], sums[i])
    return minimum(sums[0], splat(LARGEST))  # It may overflow where the true key does not.
