"""x^p for vectors. The C library's pow is scalar, and its last bit varies between systems."""

from libc.math cimport M_LN2, M_SQRT1_2, frexp, ldexp

from .simd cimport (BITS, EXPONENT_BIAS, INFINITE, MANTISSA_BITS, SMALLEST, Integers, Vector,
                    as_integers, as_reals, choose, fused_multiply_add, integer, less, maximum, real,
                    splat)


cdef inline Vector rounder() noexcept nogil:
    """Adding this rounds a small number to a whole one, which lands in the sum's low bits."""
    return splat(1.5 * (1LL << MANTISSA_BITS))


cdef inline Vector power_of_two_below(Vector x) noexcept nogil:
    return as_reals(as_integers(x) & as_integers(splat(INFINITE)))


cdef inline double unit_for(double magnitude) noexcept nogil:
    """A power of two that brings `magnitude` near 1."""
    cdef int exponent = 0
    frexp(magnitude, &exponent)
    return ldexp(1, -max(exponent, -1000))


cdef inline Vector logarithm(Vector x) noexcept nogil:
    """Base 2, for normal x > 0: the series of 2 atanh(z), with the mantissa in [√½, √2)."""
    cdef Integers exponent = (as_integers(x) - as_integers(splat(M_SQRT1_2))) >> MANTISSA_BITS
    cdef Vector mantissa = as_reals(as_integers(x) - (exponent << MANTISSA_BITS))
    cdef Vector z = (mantissa - splat(1)) / (mantissa + splat(1))
    cdef Vector series = splat(0)
    for term in range(4 if BITS == 32 else 10, -1, -1):
        series = fused_multiply_add(series, z * z, splat(2 / M_LN2 / (2 * term + 1)))
    return fused_multiply_add(series, z, as_reals(as_integers(rounder()) + exponent) - rounder())


cdef inline Vector exponential(Vector y) noexcept nogil:
    """2^y, and 0 where that is below the normal numbers."""
    y = maximum(y, splat(-EXPONENT_BIAS))
    cdef Vector shifted = y + rounder()
    cdef Vector rest = (y - (shifted - rounder())) * splat(M_LN2)
    cdef Vector series = splat(0)
    cdef double coefficient = 1.0 / 5040 if BITS == 32 else 1.0 / 6227020800.0
    for term in range(7 if BITS == 32 else 13, 0, -1):
        series = fused_multiply_add(series, rest, splat(coefficient))
        coefficient *= term
    series = fused_multiply_add(series, rest, splat(1))
    return series * as_reals((as_integers(shifted) + <integer>EXPONENT_BIAS) << MANTISSA_BITS)


cdef inline Vector power(Vector x, real p) noexcept nogil:
    """For x >= 0 and p > 0. A subnormal x counts as 0."""
    return choose(less(x, splat(SMALLEST)), splat(0), exponential(logarithm(x) * splat(p)))
