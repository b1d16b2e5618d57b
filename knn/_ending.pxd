"""From keys, which searches compare, to distances, and back."""

from libc.math cimport asin, frexp, ldexp, pow, sqrt

from knn._simd cimport *
from knn._structs cimport *


cdef inline Ending ending_of(const Metric* metric, Formula formula) noexcept nogil:
    return AS_IS if formula == RESCALED or metric.ending == MEAN else metric.ending


cdef inline Vector end(const Metric* metric, Ending ending, Vector keys) noexcept nogil:
    """Distances from keys. Never decreasing, so the keys' order is the distances' order."""
    cdef real values[LANES]
    cdef int i
    if ending == AS_IS:
        return keys
    if ending == SQUARE_ROOT:
        return square_root(keys)
    if ending == COSINE:
        return minimum(keys * splat(0.5), splat(2))
    if ending == ARC:
        return arc(keys)
    store(values, keys)
    for i in range(LANES):
        values[i] = <real>whole_root(values[i], metric.whole_p)
    return load(values)


cdef inline Vector arc(Vector squared_chords) noexcept nogil:
    """2 asin(chord / 2): by its series up to a chord of 1/8, which is where neighbours are."""
    cdef real values[LANES]
    cdef Vector series = splat(1), seam = splat(2 * asin(1.0 / 16))
    cdef Mask is_short = less(squared_chords, splat(1.0 / 64))
    cdef int i
    for i in range(6, 0, -1):
        series = fused_multiply_add(
            series * squared_chords, splat((2 * i - 1.0) * (2 * i - 1) / (8 * i * (2 * i + 1))),
            splat(1))
    series = minimum(series * square_root(squared_chords), seam)
    if bits(is_short) == ALL_LANES:
        return series
    store(values, squared_chords)
    for i in range(LANES):
        values[i] = <real>(2 * asin(min(sqrt(values[i]) / 2, 1.0)))
    return choose(is_short, series, maximum(load(values), seam))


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
        return min(radius + 0, LARGEST)  # Adding turns -0 into 0.
    # Bisect on bit patterns, which are ordered as the numbers are.
    cdef integer guess, middle, inside = 0, outside = bit_pattern(INFINITE)
    if ending == SQUARE_ROOT or ending == WHOLE_ROOT:
        guess = bit_pattern(<real>min(pow(radius, metric.p), <double>LARGEST))
        inside, outside = max(guess - 32, inside), min(guess + 32, outside)
    while outside - inside > 1:
        middle = inside + (outside - inside) // 2
        if lane(end(metric, ending, splat(with_bit_pattern(middle))), 0) <= radius:
            inside = middle
        else:
            outside = middle
    return with_bit_pattern(inside)
