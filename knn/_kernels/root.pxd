"""From keys, which searches compare, to distances, and back."""

from libc.math cimport asin, frexp, ldexp, pow, sqrt

from .simd cimport (ALL_LANES, INFINITE, LANES, LARGEST, Mask, Vector, bit_pattern, bits, choose,
                    fused_multiply_add, integer, lane, less, load, maximum, minimum, real, splat,
                    square_root, store, with_bit_pattern)
from .structs cimport (ARC, COSINE, KEY_WINDOW, MEAN, NO_ROOT, RESCALED, SQUARE_ROOT, WHOLE_ROOT,
                       Formula, Metric, Root)


cdef inline Root root_of(const Metric* metric, Formula formula) noexcept nogil:
    return NO_ROOT if formula == RESCALED or metric.root == MEAN else metric.root


cdef inline Vector take_root(const Metric* metric, Root root, Vector keys) noexcept nogil:
    """Distances from keys. Never decreasing, so the keys' order is the distances' order."""
    cdef real[LANES] values
    if root == NO_ROOT:
        return keys
    if root == SQUARE_ROOT:
        return square_root(keys)
    if root == COSINE:
        return minimum(keys * splat(0.5), splat(2))
    if root == ARC:
        return arc(keys)
    store(values, keys)
    for i in range(LANES):
        values[i] = <real>whole_root(values[i], metric.whole_p)
    return load(values)


cdef inline Vector arc(Vector squared_chords) noexcept nogil:
    """2 asin(chord / 2): by its series up to a chord of 1/8, which is where neighbours are."""
    cdef real[LANES] values
    cdef Vector series = splat(1), seam = splat(2 * asin(1.0 / 16))
    cdef Mask is_short = less(squared_chords, splat(1.0 / 64))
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


cdef inline real largest_key_within(const Metric* metric, Root root, real radius) noexcept nogil:
    """The largest finite key whose distance, as returned, is at most `radius`.

    Under a p-th root, that key lies within KEY_WINDOW representable numbers of radius^p. With ε the
    machine epsilon, a computed root errs by under 1.5 ε: ε from `pow`, and (ln 2) ε / 2 from the
    rounding of 1 / p, as `whole_root` keeps its result under 2. A key must move by p times that
    to make up for it, which is 3 p steps, as a step is at least ε / 2. The guess itself errs by
    under ε, or 2 steps. So 3 p + 2 steps suffice, and 4 p is at least that.
    """
    if root == NO_ROOT:
        return min(radius + 0, LARGEST)  # Adding turns -0 into 0.
    # Bisect on bit patterns, which are ordered as the numbers are.
    cdef integer guess, middle, inside = 0, outside = bit_pattern(INFINITE)
    if root == SQUARE_ROOT or root == WHOLE_ROOT:
        guess = bit_pattern(<real>min(pow(radius, metric.p), <double>LARGEST))
        inside, outside = max(guess - KEY_WINDOW, inside), min(guess + KEY_WINDOW, outside)
    while outside - inside > 1:
        middle = inside + (outside - inside) // 2
        if lane(take_root(metric, root, splat(with_bit_pattern(middle))), 0) <= radius:
            inside = middle
        else:
            outside = middle
    return with_bit_pattern(inside)
