"""Check a query, and choose a formula under which its distances neither overflow nor vanish."""

from knn._simd cimport *
from knn._structs cimport *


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


cdef inline bint within(Vector reach, Vector weighted_reach, real least, real most) noexcept nogil:
    return not bits(less(splat(most), reach)) and (
        bits(at_most(splat(least), weighted_reach)) or not bits(less(splat(0), weighted_reach)))
