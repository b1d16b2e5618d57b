/* Vector operations for one instruction set and one precision (KNN_BITS), under one set of names.
 * No algorithm lives here. simd.pxd says what each operation does. */
#ifndef KNN_SIMD_H
#define KNN_SIMD_H

#include <float.h>
#include <stdint.h>
#include <string.h>

#define KNN_INLINE static inline __attribute__((always_inline))
/* Cython makes every function of a .pxd inline, even one that is marked never to be inlined. */
#pragma GCC diagnostic ignored "-Wattributes"

#if defined(__AVX512VNNI__)
#include <immintrin.h>
#define KNN_BYTES 64
#define KNN_INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define KNN_BYTES 32
#define KNN_INTRINSIC(name) _mm256_##name
#elif defined(__x86_64__)
#include <emmintrin.h>
#define KNN_BYTES 16
#define KNN_INTRINSIC(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#define KNN_BYTES 16
#else
#error "knn supports x86-64 and ARM64"
#endif
#define KNN_LANES (KNN_BYTES * 8 / KNN_BITS)

#if KNN_BITS == 32
typedef float knn_real;
typedef int32_t knn_int;
#define KNN_LIMIT(name) FLT_##name
#define KNN_PICK(single, double_) single
#else
typedef double knn_real;
typedef int64_t knn_int;
#define KNN_LIMIT(name) DBL_##name
#define KNN_PICK(single, double_) double_
#endif
#define KNN_X86(name) KNN_PICK(KNN_INTRINSIC(name##_ps), KNN_INTRINSIC(name##_pd))
#define KNN_ARM(name) KNN_PICK(name##_f32, name##_f64)

typedef knn_real knn_vector __attribute__((vector_size(KNN_BYTES)));
typedef knn_real knn_unaligned __attribute__((vector_size(KNN_BYTES), aligned(1)));
typedef knn_int knn_ints __attribute__((vector_size(KNN_BYTES)));
typedef int32_t knn_words __attribute__((vector_size(KNN_BYTES)));
typedef long long knn_raw __attribute__((vector_size(KNN_BYTES)));

#if KNN_LANES == 2
#define KNN_EACH(f) f(0), f(1)
#elif KNN_LANES == 4
#define KNN_EACH(f) f(0), f(1), f(2), f(3)
#elif KNN_LANES == 8
#define KNN_EACH(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define KNN_EACH(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), \
    f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#endif
#ifdef __clang__
#define KNN_SHUFFLE(a, b, f) __builtin_shufflevector(a, b, KNN_EACH(f))
#else
#define KNN_SHUFFLE(a, b, f) __builtin_shuffle(a, b, (knn_ints){KNN_EACH(f)})
#endif
#define KNN_ZIP_LOW(i) (i / 2 + i % 2 * KNN_LANES)
#define KNN_ZIP_HIGH(i) (KNN_ZIP_LOW(i) + KNN_LANES / 2)
#define KNN_LANE(i) i

#define knn_zip_low(a, b) KNN_SHUFFLE(a, b, KNN_ZIP_LOW)
#define knn_zip_high(a, b) KNN_SHUFFLE(a, b, KNN_ZIP_HIGH)
#define knn_lane(vector, i) ((vector)[i])
#define knn_as_ints(vector) ((knn_ints)(vector))
#define knn_as_reals(ints) ((knn_vector)(ints))
KNN_INLINE knn_ints knn_count_from(knn_int x) { return (knn_ints){KNN_EACH(KNN_LANE)} + x; }
KNN_INLINE knn_vector knn_splat(knn_real x) { return x - (knn_vector){0}; }
KNN_INLINE knn_vector knn_load(const knn_real *from) { return *(const knn_unaligned *)from; }
KNN_INLINE void knn_store(knn_real *to, knn_vector v) { *(knn_unaligned *)to = v; }
KNN_INLINE knn_vector knn_abs(knn_vector v) {
    return (knn_vector)((knn_ints)v & KNN_PICK(INT32_MAX, INT64_MAX));
}

#ifdef __x86_64__
#define knn_min KNN_X86(min)
#define knn_max KNN_X86(max)
#define knn_sqrt KNN_X86(sqrt)
#ifdef __FMA__
#define knn_fma KNN_X86(fmadd)
#else
#define knn_fma(a, b, c) ((a) * (b) + (c))
#endif
#else
#define knn_min KNN_ARM(vminq)
#define knn_max KNN_ARM(vmaxq)
#define knn_sqrt KNN_ARM(vsqrtq)
#define knn_fma(a, b, c) KNN_ARM(vfmaq)(c, a, b)
#endif

#if KNN_BYTES == 64
typedef KNN_PICK(__mmask16, __mmask8) knn_mask;
#define KNN_COMPARE KNN_PICK(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
#define knn_less(a, b) KNN_COMPARE(a, b, _CMP_LT_OQ)
#define knn_at_most(a, b) KNN_COMPARE(a, b, _CMP_LE_OQ)
#define knn_equal(a, b) KNN_COMPARE(a, b, _CMP_EQ_OQ)
#define knn_unequal(a, b) KNN_COMPARE(a, b, _CMP_NEQ_UQ)
#define knn_add_where(mask, a, b) KNN_X86(mask_add)(a, mask, a, b)
#define knn_both KNN_PICK(_kand_mask16, _kand_mask8)
#define knn_either KNN_PICK(_kor_mask16, _kor_mask8)
#define knn_bits(mask) ((unsigned)(mask))
#define knn_choose(mask, a, b) KNN_X86(mask_blend)(mask, b, a)
#define knn_compress(v, bits) KNN_X86(mask_compress)(v, bits, v)
#define knn_load_some(from, count, fill) KNN_X86(mask_loadu)(fill, _bzhi_u32(~0u, count), from)
#define knn_store_some(to, count, v) KNN_X86(mask_storeu)(to, _bzhi_u32(~0u, count), v)
KNN_INLINE knn_ints knn_count_where(knn_ints counts, knn_mask mask) {
    return (knn_ints)KNN_PICK(_mm512_mask_add_epi32, _mm512_mask_add_epi64)(
        (knn_raw)counts, mask, (knn_raw)counts, (knn_raw)((knn_ints){0} + 1));
}
#define knn_ints_less(a, b) \
    KNN_PICK(_mm512_cmplt_epi32_mask, _mm512_cmplt_epi64_mask)((knn_raw)(a), (knn_raw)(b))
#else
typedef knn_ints knn_mask;
#define knn_less(a, b) ((knn_mask)((a) < (b)))
#define knn_at_most(a, b) ((knn_mask)((a) <= (b)))
#define knn_equal(a, b) ((knn_mask)((a) == (b)))
#define knn_unequal(a, b) ((knn_mask)((a) != (b)))
#define knn_add_where(mask, a, b) ((a) + (knn_vector)((mask) & (knn_ints)(b)))
#define knn_both(a, b) ((a) & (b))
#define knn_either(a, b) ((a) | (b))
#define knn_count_where(counts, mask) ((counts) - (mask))
#define knn_ints_less knn_less
KNN_INLINE knn_vector knn_choose(knn_mask mask, knn_vector a, knn_vector b) {
    return (knn_vector)((mask & (knn_ints)a) | (~mask & (knn_ints)b));
}
#ifdef __x86_64__
#define knn_bits(mask) ((unsigned)KNN_X86(movemask)((knn_vector)(mask)))
#else
KNN_INLINE unsigned knn_bits(knn_mask mask) {
    return KNN_PICK(vaddvq_s32, vaddvq_s64)(mask & (1 << knn_count_from(0)));
}
#endif
KNN_INLINE void knn_store_some(knn_real *to, int count, knn_vector v) {
    for (int i = 0; i < KNN_LANES; i++) if (i < count) to[i] = v[i];
}
#endif

#if KNN_BYTES == 32
/* Entry m holds, a byte each, the 32-bit lanes that bring the lanes of m's bits to the front. */
#define KNN_MOVE(m, i) (((m) >> i & 1) * KNN_PICK(i##ULL, (0x202ULL * i + 0x100)) \
    << (KNN_BITS / 4 * __builtin_popcount((m) & ((1 << i) - 1)) & 63))
#define KNN_MOVES(m) (KNN_MOVE(m, 0) | KNN_MOVE(m, 1) | KNN_MOVE(m, 2) | KNN_MOVE(m, 3) \
    | KNN_MOVE(m, 4) | KNN_MOVE(m, 5) | KNN_MOVE(m, 6) | KNN_MOVE(m, 7))
#define KNN_FOUR(f, m, step) f(m), f(m + step), f(m + 2 * step), f(m + 3 * step)
#define KNN_MOVES_4(m) KNN_MOVES(m), KNN_MOVES(m + 1), KNN_MOVES(m + 2), KNN_MOVES(m + 3)
#define KNN_MOVES_16(m) KNN_FOUR(KNN_MOVES_4, m, 4)
#define KNN_MOVES_64(m) KNN_MOVES_16(m), KNN_MOVES_16(m + 16), KNN_MOVES_16(m + 32), \
    KNN_MOVES_16(m + 48)
static const uint64_t knn_moves[] = {
    KNN_MOVES_64(0), KNN_MOVES_64(64), KNN_MOVES_64(128), KNN_MOVES_64(192)};
KNN_INLINE knn_vector knn_compress(knn_vector v, unsigned bits) {
    __m256i moves = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(knn_moves[bits]));
    return (knn_vector)_mm256_permutevar8x32_ps((__m256)v, moves);
}
KNN_INLINE knn_vector knn_load_some(const knn_real *from, int count, knn_vector fill) {
    knn_mask mask = (knn_mask)(knn_count_from(0) < count);
    return knn_choose(mask, KNN_X86(maskload)(from, (knn_raw)mask), fill);
}
#elif KNN_BYTES == 16
KNN_INLINE knn_vector knn_compress(knn_vector v, unsigned bits) {
    knn_real kept[KNN_LANES] = {0};
    for (int i = 0, count = 0; i < KNN_LANES; count += bits >> i++ & 1) kept[count] = v[i];
    return knn_load(kept);
}
KNN_INLINE knn_vector knn_load_some(const knn_real *from, int count, knn_vector fill) {
    for (int i = 0; i < KNN_LANES; i++) if (i < count) fill[i] = from[i];
    return fill;
}
#endif
#if defined(__x86_64__) && !defined(__POPCNT__)
#define knn_popcount(bits) ((int)(0x4332322132212110ULL >> 4 * (bits) & 15))
#else
#define knn_popcount __builtin_popcount
#endif
#define knn_highest_bit(bits) (31 - __builtin_clz(bits))

/* Byte codes for the screen: four to a 32-bit word. */
#define knn_load_words(from) ((knn_words)knn_load((const knn_real *)(from)))
#define knn_store_words(to, words) knn_store((knn_real *)(to), (knn_vector)(words))
#define knn_splat_word(x) ((knn_words){0} + (int32_t)(x))
#if KNN_BYTES == 64
#define KNN_CODE_LEVELS 256
#define knn_max_words(a, b) ((knn_words)_mm512_max_epi32((knn_raw)(a), (knn_raw)(b)))
#define knn_min_bytes(a, b) ((knn_words)_mm512_min_epu8((knn_raw)(a), (knn_raw)(b)))
#define knn_words_above(a, b) _mm512_cmpgt_epi32_mask((knn_raw)(a), (knn_raw)(b))
#define knn_dot_bytes(sums, a, b) \
    ((knn_words)_mm512_dpbusd_epi32((knn_raw)(sums), (knn_raw)(a), (knn_raw)(b)))
#define knn_dot_shorts(sums, a, b) \
    ((knn_words)_mm512_dpwssd_epi32((knn_raw)(sums), (knn_raw)(a), (knn_raw)(b)))
#define knn_store_shorts(to, ints) \
    KNN_PICK(_mm256_storeu_si256((__m256i *)(to), _mm512_cvtepi32_epi16((knn_raw)(ints))), \
             _mm_storeu_si128((__m128i *)(to), _mm512_cvtepi64_epi16((knn_raw)(ints))))
#define KNN_ZIP_WORDS(a, b, i) ((knn_words)_mm512_permutex2var_epi32((knn_raw)(a), (knn_raw)( \
    (knn_words){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23} + 8 * i), (knn_raw)(b)))
#define knn_store_bytes(to, ints) \
    KNN_PICK(_mm_storeu_si128((__m128i *)(to), _mm512_cvtepi32_epi8((knn_raw)(ints))), \
             _mm_storel_epi64((__m128i *)(to), _mm512_cvtepi64_epi8((knn_raw)(ints))))
#elif KNN_BYTES == 32
#define KNN_CODE_LEVELS 181 /* Two products, each up to 180 * 90, must fit in 16 bits. */
#define knn_max_words(a, b) ((knn_words)_mm256_max_epi32((knn_raw)(a), (knn_raw)(b)))
#define knn_min_bytes(a, b) ((knn_words)_mm256_min_epu8((knn_raw)(a), (knn_raw)(b)))
#define knn_words_above(a, b) _mm256_movemask_ps((__m256)((a) > (b)))
#define knn_dot_bytes(sums, a, b) ((sums) + (knn_words)_mm256_madd_epi16( \
    _mm256_maddubs_epi16((knn_raw)(a), (knn_raw)(b)), _mm256_set1_epi16(1)))
#define knn_dot_shorts(sums, a, b) \
    ((sums) + (knn_words)_mm256_madd_epi16((knn_raw)(a), (knn_raw)(b)))
KNN_INLINE void knn_store_shorts(int16_t *to, knn_ints ints) {
    typedef int16_t shorts __attribute__((vector_size(2 * KNN_LANES), aligned(1)));
    *(shorts *)to = __builtin_convertvector(ints, shorts);
}
#define KNN_ZIP_WORDS(a, b, i) ((knn_words)_mm256_permute2x128_si256( \
    _mm256_unpacklo_epi32((knn_raw)(a), (knn_raw)(b)), \
    _mm256_unpackhi_epi32((knn_raw)(a), (knn_raw)(b)), 0x20 + 0x11 * i))
KNN_INLINE void knn_store_bytes(uint8_t *to, knn_ints ints) {
    __m256i bytes = _mm256_shuffle_epi8(
        (knn_raw)ints, _mm256_set1_epi32(KNN_PICK(0x0c080400, 0x0800)));
    __m128i joined = KNN_PICK(_mm_unpacklo_epi32, _mm_unpacklo_epi16)(
        _mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1));
    memcpy(to, &joined, KNN_LANES);
}
#else
#define KNN_CODE_LEVELS 0 /* No byte products, so no screen: the rest is never reached. */
#define knn_max_words(a, b) (__builtin_trap(), (a) | (b))
#define knn_min_bytes knn_max_words
#define knn_words_above(a, b) knn_max_words(a, b)[0]
#define knn_dot_bytes(sums, a, b) knn_max_words(sums, (a) | (b))
#define knn_store_bytes(to, ints) (*(to) = knn_max_words(ints, 0)[0])
#define knn_dot_shorts knn_dot_bytes
#define knn_store_shorts knn_store_bytes
#define KNN_ZIP_WORDS(a, b, i) knn_max_words(a, b)
#endif
#define knn_zip_low_words(a, b) KNN_ZIP_WORDS(a, b, 0)
#define knn_zip_high_words(a, b) KNN_ZIP_WORDS(a, b, 1)

#endif
