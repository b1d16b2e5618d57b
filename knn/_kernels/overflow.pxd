"""Check a query, and choose a formula under which its distances neither overflow nor vanish."""

from libc.math cimport fabs

from .simd cimport (ALL_LANES, INFINITE, LANES, LARGEST, Vector, absolute, at_most, bits, both,
                    choose, equal, less, load, load_nth, load_up_to, maximum, minimum, prefetch,
                    real, splat, vectors_in)
from .structs cimport (NOT_FINITE, NO_MISSING, OK, OUT_OF_RANGE, RESCALED, Formula, Index, Metric,
                       Status)


cdef enum:
    READ_AHEAD = 8192  # bytes, which arrive while the caller works on the rows just checked


cdef inline Formula formula_for(const Index* index, const real* query,
                                Status* status) noexcept nogil:
    """The metric's own formula if it is safe for this query, else RESCALED, or set `status`."""
    cdef const Metric* metric = &index.metric
    cdef Vector span = splat(0), weighted_span = splat(0)
    cdef unsigned finite = ALL_LANES
    for v in range(vectors_in(index.d)):
        values = load_nth(query, v, index.d, 0)
        lows = load_nth(<real*>index.lows, v, index.d, 0)
        highs = load_nth(<real*>index.highs, v, index.d, 0)
        if metric.missing != NO_MISSING:
            values = choose(equal(values, values), values, lows)
        finite &= bits(less(absolute(values), splat(INFINITE)))
        spans = maximum(highs, values) - minimum(lows, values)
        span = maximum(span, spans)
        spans = choose(less(splat(0), load(<real*>metric.weights + v * LANES)), spans, splat(0))
        weighted_span = maximum(weighted_span, spans)
    if finite != ALL_LANES:
        status[0] = NOT_FINITE
    elif is_in_range(span, weighted_span, metric.least_plain_span, metric.most_plain_span):
        return metric.formula
    elif not is_in_range(span, weighted_span, metric.least_span, metric.most_span):
        status[0] = OUT_OF_RANGE
    return RESCALED


cdef inline bint is_ordinary(const Index* index, const real* query,
                             Py_ssize_t stride) noexcept nogil:
    """Whether a query that `formula_for` gives RESCALED should first try the metric's own formula.

    A wild cell widens the span, which then no longer shows whether the other rows are small enough
    to underflow. So one of the query's own cells, in a column that counts and varies, must be of a
    size that is a safe span. What underflows is negligible beside that cell.
    """
    cdef const Metric* metric = &index.metric
    for column in range(0 if metric.formula == RESCALED else metric.n_terms):
        if (metric.least_plain_span <= fabs(query[column * stride]) <= metric.most_plain_span
                and (<real*>metric.weights)[column] > 0
                and (<real*>index.highs)[column] - (<real*>index.lows)[column]
                >= metric.least_plain_span):
            return True
    return False


cdef inline bint all_start_plain(const Index* index, const real* rows,
                                 Py_ssize_t count) noexcept nogil:
    """Whether each row is finite, and takes the metric's own formula, at least at first."""
    cdef Status status = OK
    if all_plain(index, rows, count):
        return True
    if index.metric.missing != NO_MISSING:  # `formula_for` would let NaN pass.
        return False
    for i in range(count):
        row = rows + i * index.d
        if formula_for(index, row, &status) == RESCALED and not is_ordinary(index, row, 1):
            return False
    return status == OK


cdef inline bint all_plain(const Index* index, const real* rows, Py_ssize_t count) noexcept nogil:
    """A quick test that `formula_for` would give all these rows the metric's own formula.

    It would still do so if the index's box grew to take in rows that `cannot_overflow`.
    """
    cdef const Metric* metric = &index.metric
    cdef unsigned wide = 0
    for v in range(vectors_in(index.d)):
        lows = load_nth(<real*>index.lows, v, index.d, 0)
        spans = load_nth(<real*>index.highs, v, index.d, 0) - lows
        wide |= bits(both(less(splat(0), load(<real*>metric.weights + v * LANES)),
                          at_most(splat(metric.least_plain_span), spans)))
    return (wide and cannot_overflow(index, <real*>index.lows, 1)
            and cannot_overflow(index, <real*>index.highs, 1)
            and cannot_overflow(index, rows, count))


cdef inline bint cannot_overflow(const Index* index, const real* values,
                                 Py_ssize_t rows) noexcept nogil:
    """Whether no distance among such rows overflows. Sums carry NaN, and outrun comparisons."""
    cdef Vector most = splat(min(index.metric.most_plain_span, <double>LARGEST) / 4)
    cdef Py_ssize_t count = rows * index.d
    cdef Py_ssize_t whole = count - count % (2 * LANES)
    cdef Vector even = absolute(load_up_to(values + whole, count - whole, 0))
    cdef Vector odd = absolute(load_up_to(values + whole + LANES, count - whole - LANES, 0))
    for block in range(whole // (2 * LANES)):
        i = block * 2 * LANES
        prefetch(<char*>(values + i) + READ_AHEAD)
        prefetch(<char*>(values + i + LANES) + READ_AHEAD)
        even, odd = even + absolute(load(values + i)), odd + absolute(load(values + i + LANES))
    return bits(at_most(even + odd, most)) == ALL_LANES


cdef inline bint is_in_range(Vector span, Vector weighted_span, real least,
                             real most) noexcept nogil:
    return not bits(less(splat(most), span)) and (bits(at_most(splat(least), weighted_span))
                                                  or not bits(less(splat(0), weighted_span)))
