"""Check a query, and choose a formula under which its distances neither overflow nor vanish."""

from knn._simd cimport *
from knn._structs cimport *


cdef enum:
    READ_AHEAD = 8192  # bytes, which arrive while the caller works on the rows just checked


cdef inline Formula formula_for(const Index* index, const real* query,
                                Status* status) noexcept nogil:
    """The metric's own formula if it is safe for this query, else RESCALED, or set `status`."""
    cdef const Metric* metric = &index.metric
    cdef Vector values, lows, highs, spans, reach = splat(0), weighted_reach = splat(0)
    cdef unsigned finite = ALL_LANES
    cdef Py_ssize_t column
    for column from 0 <= column < index.d by LANES:
        values = load_up_to(query + column, index.d - column, 0)
        lows = load_up_to(<real*>index.lows + column, index.d - column, 0)
        highs = load_up_to(<real*>index.highs + column, index.d - column, 0)
        if metric.gaps != NO_GAPS:
            values = choose(equal(values, values), values, lows)
        finite &= bits(less(absolute(values), splat(INFINITE)))
        spans = maximum(highs, values) - minimum(lows, values)
        reach = maximum(reach, spans)
        spans = choose(less(splat(0), load(<real*>metric.weights + column)), spans, splat(0))
        weighted_reach = maximum(weighted_reach, spans)
    if finite != ALL_LANES:
        status[0] = NOT_FINITE
    elif within(reach, weighted_reach, metric.least_plain_reach, metric.most_plain_reach):
        return metric.formula
    elif not within(reach, weighted_reach, metric.least_reach, metric.most_reach):
        status[0] = OUT_OF_RANGE
    return RESCALED


cdef inline bint all_plain(const Index* index, const real* rows, Py_ssize_t count) noexcept nogil:
    """A quick test that `formula_for` would give all these rows the metric's own formula.

    It would still do so if the index's box grew to take in rows that `are_moderate`.
    """
    cdef const Metric* metric = &index.metric
    cdef Vector spans
    cdef Py_ssize_t column
    cdef unsigned wide = 0
    for column from 0 <= column < index.d by LANES:
        spans = (load_up_to(<real*>index.highs + column, index.d - column, 0)
                 - load_up_to(<real*>index.lows + column, index.d - column, 0))
        wide |= bits(both(less(splat(0), load(<real*>metric.weights + column)),
                          at_most(splat(metric.least_plain_reach), spans)))
    return (wide and are_moderate(index, <real*>index.lows, 1)
            and are_moderate(index, <real*>index.highs, 1) and are_moderate(index, rows, count))


cdef inline bint are_moderate(const Index* index, const real* values,
                              Py_ssize_t rows) noexcept nogil:
    """Whether no distance among such rows overflows. Sums carry NaN, and outrun comparisons."""
    cdef Vector most = splat(min(index.metric.most_plain_reach, <double>LARGEST) / 4)
    cdef Py_ssize_t count = rows * index.d
    cdef Py_ssize_t i, whole = count - count % (2 * LANES)
    cdef Vector even = absolute(load_up_to(values + whole, count - whole, 0))
    cdef Vector odd = absolute(load_up_to(values + whole + LANES, count - whole - LANES, 0))
    for i from 0 <= i < whole by 2 * LANES:
        prefetch(<char*>(values + i) + READ_AHEAD)
        prefetch(<char*>(values + i + LANES) + READ_AHEAD)
        even, odd = even + absolute(load(values + i)), odd + absolute(load(values + i + LANES))
    return bits(at_most(even + odd, most)) == ALL_LANES


cdef inline bint within(Vector reach, Vector weighted_reach, real least, real most) noexcept nogil:
    return not bits(less(splat(most), reach)) and (
        bits(at_most(splat(least), weighted_reach)) or not bits(less(splat(0), weighted_reach)))
