"""The vector operations that every kernel is written in.

The C compiler fixes `real` and the width of `Vector` for each build. Cython is told that
vectors are numbers, so that `a - b` and `a * b` pass through to the compiler's vector operators.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t
from libc.string cimport memcpy


cdef extern from "simd.h" nogil:
    ctypedef double real "knn_real"
    ctypedef long long integer "knn_int"  # as wide as real
    ctypedef double Vector "knn_vector"
    ctypedef long long Integers "knn_ints"
    ctypedef int Words "knn_words"
    ctypedef unsigned Mask "knn_mask"

    # A return type that forces inlining, so that constant arguments unroll loops into registers.
    ctypedef void unrolled "__attribute__((always_inline)) void"
    # One that forbids it, so that a rare case takes no registers from the usual one.
    ctypedef void seldom "__attribute__((noinline)) void"

    enum:
        BITS "KNN_BITS"
        LANES "KNN_LANES"
        WORD_LANES "(KNN_BYTES / 4)"
        MANTISSA_BITS "(KNN_LIMIT(MANT_DIG) - 1)"
        EXPONENT_BIAS "(KNN_LIMIT(MAX_EXP) - 1)"
        CODE_LEVELS "KNN_CODE_LEVELS"
        # A tile of sums that fills the registers: 32 with AVX-512, else 16.
        TILE_QUERIES "(KNN_BYTES == 64 ? 6 : 4)"
        TILE_VECTORS "(KNN_BYTES == 64 ? 4 : 2)"

    const integer DOUBLING "((knn_int)1 << (KNN_LIMIT(MANT_DIG) - 1))"  # in a bit pattern
    const real EPSILON "KNN_LIMIT(EPSILON)"
    const real SMALLEST "KNN_LIMIT(MIN)"  # normal number
    const real LARGEST "KNN_LIMIT(MAX)"
    const real INFINITE "((knn_real)__builtin_inf())"

    Vector splat "knn_splat"(real x)
    Vector load "knn_load"(const real* source)
    Vector load_some "knn_load_some"(const real* source, int count, Vector fill)
    void store "knn_store"(real* target, Vector values)
    void store_some "knn_store_some"(real* target, int count, Vector values)
    real lane "knn_lane"(Vector values, int i)

    Vector fused_multiply_add "knn_fma"(Vector a, Vector b, Vector addend)
    Vector minimum "knn_min"(Vector a, Vector b)  # unspecified for NaN
    Vector maximum "knn_max"(Vector a, Vector b)
    Vector absolute "knn_abs"(Vector a)
    Vector square_root "knn_sqrt"(Vector a)
    Vector zip_low "knn_zip_low"(Vector a, Vector b)  # a0 b0 a1 b1 ...
    Vector zip_high "knn_zip_high"(Vector a, Vector b)

    Mask less "knn_less"(Vector a, Vector b)  # All three are false for NaN.
    Mask at_most "knn_at_most"(Vector a, Vector b)
    Mask equal "knn_equal"(Vector a, Vector b)
    Mask unequal "knn_unequal"(Vector a, Vector b)
    Vector add_where "knn_add_where"(Mask mask, Vector total, Vector addend)
    Mask both "knn_both"(Mask a, Mask b)
    Mask either "knn_either"(Mask a, Mask b)
    Vector choose "knn_choose"(Mask mask, Vector if_true, Vector if_false)
    unsigned bits "knn_bits"(Mask mask)
    Vector compress "knn_compress"(Vector values, unsigned chosen)  # to the front, in order
    int popcount "knn_popcount"(unsigned lane_bits)
    int count_bits "__builtin_popcount"(unsigned any_bits)
    int highest_bit "knn_highest_bit"(unsigned nonzero)
    int lowest_bit "__builtin_ctzll"(unsigned long long nonzero)

    Integers as_integers "knn_as_ints"(Vector same_bits)
    Vector as_reals "knn_as_reals"(Integers same_bits)
    Integers count_from "knn_count_from"(integer first)
    Integers count_where "knn_count_where"(Integers counts, Mask mask)  # adds 1 where true
    Mask integers_less "knn_ints_less"(Integers a, Integers b)
    integer integer_lane "knn_lane"(Integers values, int i)

    Words load_words "knn_load_words"(const int32_t* source)
    void store_words "knn_store_words"(int32_t* target, Words values)
    Words zip_low_words "knn_zip_low_words"(Words a, Words b)
    Words zip_high_words "knn_zip_high_words"(Words a, Words b)
    Words splat_word "knn_splat_word"(int32_t x)
    Words maximum_words "knn_max_words"(Words a, Words b)
    Words minimum_bytes "knn_min_bytes"(Words a, Words b)  # unsigned
    unsigned words_above "knn_words_above"(Words a, Words b)
    Words dot_bytes "knn_dot_bytes"(Words sums, Words unsigned_bytes, Words signed_bytes)
    Words dot_shorts "knn_dot_shorts"(Words sums, Words shorts, Words other_shorts)
    void store_low_shorts "knn_store_shorts"(int16_t* target, Integers values)
    void store_low_bytes "knn_store_bytes"(uint8_t* target, Integers values)

    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    ALL_LANES = (1 << LANES) - 1


cdef inline int lanes_in(Py_ssize_t remaining) noexcept nogil:
    return <int>max(0, min(remaining, <Py_ssize_t>LANES))


cdef inline unsigned first_lanes(Py_ssize_t remaining) noexcept nogil:
    return (1u << lanes_in(remaining)) - 1


cdef inline Vector load_up_to(const real* source, Py_ssize_t remaining, real fill) noexcept nogil:
    """Read no further than `remaining` values."""
    if remaining >= LANES:
        return load(source)
    return load_some(source, lanes_in(remaining), splat(fill))


cdef inline Vector load_nth(const real* values, Py_ssize_t v, Py_ssize_t count,
                            real fill) noexcept nogil:
    """Vector `v` of `count` values, with `fill` past their end."""
    return load_up_to(values + v * LANES, count - v * LANES, fill)


cdef inline void store_up_to(real* target, Py_ssize_t remaining, Vector values) noexcept nogil:
    if remaining >= LANES:
        store(target, values)
    else:
        store_some(target, lanes_in(remaining), values)


cdef inline unrolled prefetch_all(const void* start, Py_ssize_t size) noexcept nogil:
    for byte in range(0, size, 64):
        prefetch(<char*>start + byte)
    prefetch(<char*>start + size - 1)


cdef inline Py_ssize_t ceil_div(Py_ssize_t size, Py_ssize_t step) noexcept nogil:
    """Loops count their steps with this: Cython makes a C loop only of a literal step."""
    return (size + step - 1) // step


cdef inline Py_ssize_t vectors_in(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) >> lowest_bit(LANES)


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(size, multiple) * multiple


cdef inline Vector least_lane(Vector values) noexcept nogil:
    """The least lane, in every lane."""
    for _ in range(lowest_bit(LANES)):
        values = minimum(zip_low(values, values), zip_high(values, values))
    return values


cdef inline Vector greatest_lane(Vector values) noexcept nogil:
    for _ in range(lowest_bit(LANES)):
        values = maximum(zip_low(values, values), zip_high(values, values))
    return values


cdef inline real lane_sum(Vector values) noexcept nogil:
    """The order of this sum depends on the instruction set, so it is never part of a distance."""
    for _ in range(lowest_bit(LANES)):
        values = zip_low(values, values) + zip_high(values, values)
    return lane(values, 0)


cdef inline integer bit_pattern(real x) noexcept nogil:
    cdef integer pattern
    memcpy(&pattern, &x, sizeof(real))
    return pattern


cdef inline real with_bit_pattern(integer pattern) noexcept nogil:
    cdef real x
    memcpy(&x, &pattern, sizeof(real))
    return x
