"""The order of neighbours: by key (the distance before its root), and in a tie by the lower row.

A row number travels as a tag: a positive real in the same order, so that it shares the keys'
vector operations.
"""

from .simd cimport (BITS, SMALLEST, Integers, Mask, Vector, as_integers, as_reals, bit_pattern,
                    both, count_from, either, equal, integer, integers_less, less, real,
                    with_bit_pattern)


cdef inline Mask precedes(Vector key, Vector row, Vector other_key,
                          Vector other_row) noexcept nogil:
    return either(less(key, other_key), both(equal(key, other_key), less(row, other_row)))


cdef inline Mask beats(Vector key, Vector row, Vector other_key, Vector other_row) noexcept nogil:
    """`precedes` in one comparison, for keys that are not negative: a lower row takes 1 off."""
    cdef Integers handicap = (as_integers(row) - as_integers(other_row)) >> (BITS - 1)
    return integers_less(as_integers(key) + handicap, as_integers(other_key))


cdef inline real tag_of(Py_ssize_t row) noexcept nogil:
    return with_bit_pattern(bit_pattern(SMALLEST) + <integer>row)


cdef inline Vector tags_from(Py_ssize_t row) noexcept nogil:
    return as_reals(count_from(bit_pattern(SMALLEST) + <integer>row))


cdef inline Py_ssize_t row_of(real tag) noexcept nogil:
    return bit_pattern(tag) - bit_pattern(SMALLEST)
