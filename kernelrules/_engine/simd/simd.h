/* All that depends on the CPU and the precision: a vector type and a few operations on it.
 *
 * `real` is float where KR_SINGLE is defined, and double otherwise. `vec` holds LANES of them and
 * takes + - * as a number does. A compiler without GCC's vector extension gets one lane.
 */
#ifndef KR_SIMD_H
#define KR_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef KR_SINGLE
typedef float kr_real;
typedef uint32_t kr_word;
#define KR_MANTISSA 23
#else
typedef double kr_real;
typedef uint64_t kr_word;
#define KR_MANTISSA 52
#endif

#if defined(__GNUC__) && !defined(KR_SCALAR)

#if defined(__AVX512F__)
#define KR_BYTES 64
#define KR_PREFIX(name) _mm512_##name
#elif defined(__AVX2__)
#define KR_BYTES 32
#define KR_PREFIX(name) _mm256_##name
#elif defined(__SSE2__)
#define KR_BYTES 16
#define KR_PREFIX(name) _mm_##name
#else
#define KR_BYTES 16
#endif

#define KR_LANES ((int)(KR_BYTES / sizeof(kr_real)))
#define KR_INLINE static inline __attribute__((always_inline))
typedef kr_real kr_vec __attribute__((vector_size(KR_BYTES), aligned(sizeof(kr_real)), may_alias));
typedef kr_word kr_bits __attribute__((vector_size(KR_BYTES)));

KR_INLINE kr_vec kr_splat(kr_real x) { return x - (kr_vec){0}; }

/* a <= b ? x : 0 */
KR_INLINE kr_vec kr_where_le(kr_vec a, kr_vec b, kr_vec x) {
    return (kr_vec)((kr_bits)(a <= b) & (kr_bits)x);
}

/* x times 2^n, where the integer n sits in the low bits of `counter`. */
KR_INLINE kr_vec kr_scale2(kr_vec x, kr_vec counter) {
    return (kr_vec)((kr_bits)x + ((kr_bits)counter << KR_MANTISSA));
}

#ifdef KR_PREFIX
#include <immintrin.h>
#ifdef KR_SINGLE
#define KR_X86(name) KR_PREFIX(name##_ps)
#else
#define KR_X86(name) KR_PREFIX(name##_pd)
#endif
KR_INLINE kr_vec kr_min(kr_vec a, kr_vec b) { return KR_X86(min)(a, b); }
KR_INLINE kr_vec kr_max(kr_vec a, kr_vec b) { return KR_X86(max)(a, b); }
KR_INLINE kr_vec kr_sqrt(kr_vec a) { return KR_X86(sqrt)(a); }
#if KR_BYTES == 64 && defined(KR_SINGLE)
KR_INLINE int kr_any_le(kr_vec a, kr_vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ) != 0; }
#elif KR_BYTES == 64
KR_INLINE int kr_any_le(kr_vec a, kr_vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ) != 0; }
#else
KR_INLINE int kr_any_le(kr_vec a, kr_vec b) { return KR_X86(movemask)((kr_vec)(a <= b)) != 0; }
#endif
#else
KR_INLINE int kr_any_le(kr_vec a, kr_vec b) {
    int found = 0;
    for (int lane = 0; lane < KR_LANES; lane++) found |= a[lane] <= b[lane];
    return found;
}
KR_INLINE kr_vec kr_pick(kr_bits mask, kr_vec a, kr_vec b) {
    return (kr_vec)((mask & (kr_bits)a) | (~mask & (kr_bits)b));
}
KR_INLINE kr_vec kr_min(kr_vec a, kr_vec b) { return kr_pick((kr_bits)(a < b), a, b); }
KR_INLINE kr_vec kr_max(kr_vec a, kr_vec b) { return kr_pick((kr_bits)(a > b), a, b); }
KR_INLINE kr_vec kr_sqrt(kr_vec a) {
    for (int lane = 0; lane < KR_LANES; lane++) a[lane] = (kr_real)sqrt(a[lane]);
    return a;
}
#endif

#else /* one lane */

#define KR_LANES 1
typedef kr_real kr_vec;
typedef kr_word kr_bits;

static inline kr_vec kr_splat(kr_real x) { return x; }
static inline kr_vec kr_where_le(kr_vec a, kr_vec b, kr_vec x) { return a <= b ? x : 0; }
static inline int kr_any_le(kr_vec a, kr_vec b) { return a <= b; }
static inline kr_vec kr_min(kr_vec a, kr_vec b) { return a < b ? a : b; }
static inline kr_vec kr_max(kr_vec a, kr_vec b) { return a > b ? a : b; }
static inline kr_vec kr_sqrt(kr_vec a) { return (kr_real)sqrt(a); }
static inline kr_vec kr_scale2(kr_vec x, kr_vec counter) {
    kr_word bits, n;
    memcpy(&bits, &x, sizeof x);
    memcpy(&n, &counter, sizeof n);
    bits += n << KR_MANTISSA;
    memcpy(&x, &bits, sizeof x);
    return x;
}

#endif

/* The number of bits in which a and b differ. */
static inline kr_vec kr_count_differences(kr_vec a, kr_vec b) {
    const kr_word all = ~(kr_word)0;
    kr_vec count, whole = kr_splat((kr_real)((kr_word)1 << KR_MANTISSA));
    kr_bits x, y;
    memcpy(&x, &a, sizeof x);
    memcpy(&y, &b, sizeof y);
    x ^= y;
    x -= (x >> 1) & (all / 3); /* counts in each two bits, then four, then eight */
    x = (x & (all / 5)) + ((x >> 2) & (all / 5));
    x = (x + (x >> 4)) & (all / 17);
    for (int shift = 8; shift < 8 * (int)sizeof(kr_word); shift *= 2) x += x >> shift;
    memcpy(&y, &whole, sizeof y);
    x = (x & 127) | y; /* the last bits of 2^KR_MANTISSA count in ones */
    memcpy(&count, &x, sizeof x);
    return count - whole;
}

#ifdef __GNUC__
#define kr_prefetch __builtin_prefetch
#else
#define kr_prefetch(address) ((void)(address))
#endif

/* Vectors across one row of a tile, which is 32 lanes wide. */
#define KR_ACROSS (32 / KR_LANES)

#endif
