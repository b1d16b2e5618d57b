"""The one definition of each distance, for every search and matrix.

Each vector lane holds one row, and sums its terms in column order, so the bits do not depend on
the vector's width. Every step is monotone in |difference|: the same code, given the gap to a
box, yields a bound that no row in the box can beat.
"""

from libc.math cimport frexp, ldexp, pow

from knn._power cimport power, power_of_two_below
from knn._simd cimport *
from knn._structs cimport *


# Tags that pick the formula at compile time. Only their types matter.
ctypedef struct Squares:
    char unused
ctypedef struct Absolutes:
    char unused
ctypedef struct Maxima:
    char unused
ctypedef struct Powers:
    char unused
ctypedef struct Rescaled:
    char unused

ctypedef fused formula_t:
    Squares
    Absolutes
    Maxima
    Powers
    Rescaled


cdef enum Target:
    POINTS
    NEAREST_IN_BOXES  # In each column, the boxes' highs lie half a stride after their lows.
    FARTHEST_IN_BOXES


cdef enum:
    MOST_KEYS = 24  # vectors in one call of `measure`


cdef inline Vector difference(Target target, const real* column, Py_ssize_t stride,
                              Vector query) noexcept nogil:
    if target == POINTS:
        return load(column) - query
    if target == NEAREST_IN_BOXES:
        return maximum(maximum(load(column) - query, query - load(column + stride // 2)), splat(0))
    return maximum(query - load(column), load(column + stride // 2) - query)


cdef inline Vector add_whole_power(Vector total, Vector size, int p, real weight) noexcept nogil:
    cdef Vector factor = splat(weight)
    for _ in range(p - 1):
        factor = factor * size
    return fused_multiply_add(factor, size, total)


cdef inline Vector add_term(formula_t* tag, const Metric* metric, Py_ssize_t column,
                            Vector total, Vector gap) noexcept nogil:
    if formula_t is Squares:
        return fused_multiply_add(gap, gap, total)
    elif formula_t is Absolutes:
        return total + absolute(gap)
    elif formula_t is Powers:
        return add_whole_power(total, absolute(gap), metric.whole_p,
                               (<real*>metric.weights)[column])
    else:
        return maximum(total, absolute(gap))


cdef inline unrolled measure(formula_t* tag, const Index* index, Target target,
                             const real* columns, Py_ssize_t stride, int n_vectors,
                             const real** queries, int n_queries, Vector* keys) noexcept nogil:
    """Set keys[q * n_vectors + v] to the keys from query q to vector v of column-major rows."""
    cdef Vector totals[MOST_KEYS]
    cdef Py_ssize_t column
    cdef int q, v
    if formula_t is Rescaled:
        for q in range(n_queries):
            for v in range(n_vectors):
                keys[q * n_vectors + v] = rescaled_distances(
                    index, target, columns + v * LANES, stride, queries[q])
    else:
        for q in range(n_queries):
            for v in range(n_vectors):
                totals[q * n_vectors + v] = splat(0)
        for column in range(index.d):
            for q in range(n_queries):
                for v in range(n_vectors):
                    totals[q * n_vectors + v] = add_term(
                        tag, &index.metric, column, totals[q * n_vectors + v],
                        difference(target, columns + column * stride + v * LANES, stride,
                                   splat(queries[q][column])))
        for q in range(n_queries):
            for v in range(n_vectors):
                keys[q * n_vectors + v] = totals[q * n_vectors + v]


cdef inline Vector rescaled_distances(const Index* index, Target target, const real* columns,
                                      Py_ssize_t stride, const real* query) noexcept nogil:
    """Distances, root included, in units of each pair's largest difference: no power overflows."""
    cdef const Metric* metric = &index.metric
    cdef const real* weights = <real*>metric.weights
    cdef Vector unit = splat(0), total = splat(0), size
    cdef Py_ssize_t column
    for column in range(index.d):
        if weights[column] > 0:
            size = difference(target, columns + column * stride, stride, splat(query[column]))
            unit = maximum(unit, absolute(size))
    if metric.p == INFINITE:
        return unit
    if metric.whole_p:
        # Dividing by a power of two is exact, so the bits are those of the plain formula.
        unit = choose(less(unit, splat(SMALLEST)), unit, power_of_two_below(unit))
    unit = choose(equal(unit, splat(0)), splat(1), unit)
    for column in range(index.d):
        if weights[column] > 0:
            size = difference(target, columns + column * stride, stride, splat(query[column]))
            size = absolute(size) / unit
            if metric.whole_p:
                total = add_whole_power(total, size, metric.whole_p, weights[column])
            else:
                total = fused_multiply_add(splat(weights[column]), power(size, metric.p), total)
    if metric.whole_p:
        return unit * end(metric, metric.ending, total)
    return unit * power(total, 1 / metric.p)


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


cdef inline Ending ending_of(const Metric* metric, Formula formula) noexcept nogil:
    return AS_IS if formula == RESCALED else metric.ending


cdef inline Vector end(const Metric* metric, Ending ending, Vector keys) noexcept nogil:
    """Distances from keys. Never decreasing, so the keys' order is the distances' order."""
    cdef real values[LANES]
    cdef int i
    if ending == AS_IS:
        return keys
    if ending == SQUARE_ROOT:
        return square_root(keys)
    store(values, keys)
    for i in range(LANES):
        values[i] = <real>whole_root(values[i], metric.whole_p)
    return load(values)


cdef inline double whole_root(double total, int p) noexcept nogil:
    # Taking the exponent out keeps the rounding of 1 / p from growing with the magnitude.
    cdef int exponent
    cdef double mantissa = frexp(total, &exponent)
    cdef int remainder = ((exponent - 1) % p + p) % p
    return ldexp(pow(ldexp(mantissa, remainder + 1), 1.0 / p), (exponent - 1 - remainder) // p)


cdef inline real largest_key_within(const Metric* metric, Ending ending,
                                    real radius) noexcept nogil:
    """The largest finite key whose distance, as returned, is at most `radius`."""
    if ending == AS_IS:
        return min(radius, LARGEST)
    # Bisect on bit patterns, which are ordered as the numbers are, close around radius^p.
    cdef integer guess = bit_pattern(<real>min(pow(radius, metric.p), <double>LARGEST))
    cdef integer inside = max(guess - 32, 0), outside = min(guess + 32, bit_pattern(INFINITE))
    cdef integer middle
    while outside - inside > 1:
        middle = inside + (outside - inside) // 2
        if lane(end(metric, ending, splat(with_bit_pattern(middle))), 0) <= radius:
            inside = middle
        else:
            outside = middle
    return with_bit_pattern(inside)
