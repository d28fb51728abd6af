/* A profile from its table: the bits of a squared distance choose a polynomial, and its argument.
 *
 *     | sign | exponent | KR_PIECE_BITS |   the rest   |
 *            '------- the piece --------' t, in [-1, 1)
 */
#ifndef KR_LOOKUP_H
#define KR_LOOKUP_H

#include "simd.h"

#define KR_PIECE_BITS 6
#define KR_TERMS ((int)sizeof(kr_real)) /* a cubic in float32, and degree 7 in float64 */
#define KR_GROUP 8
#define KR_BATCH (32 * KR_GROUP)

#ifdef __AVX2__

/* Gather instructions are several times slower than loading rows and transposing them. */
#ifdef KR_SINGLE
KR_INLINE int kr_polynomials(const float *grid, const kr_word *at, const float *t, float *out) {
    __m256 row[4], x = _mm256_loadu_ps(t);
    for (int i = 0; i < 4; i++) row[i] = _mm256_loadu2_m128(grid + at[i + 4], grid + at[i]);
    __m256 low01 = _mm256_unpacklo_ps(row[0], row[1]), low23 = _mm256_unpacklo_ps(row[2], row[3]);
    __m256 top01 = _mm256_unpackhi_ps(row[0], row[1]), top23 = _mm256_unpackhi_ps(row[2], row[3]);
    __m256 sum = _mm256_shuffle_ps(top01, top23, 0xEE);
    sum = _mm256_fmadd_ps(sum, x, _mm256_shuffle_ps(top01, top23, 0x44));
    sum = _mm256_fmadd_ps(sum, x, _mm256_shuffle_ps(low01, low23, 0xEE));
    sum = _mm256_fmadd_ps(sum, x, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(out, sum);
    return _mm256_movemask_ps(_mm256_cmp_ps(sum, sum, _CMP_UNORD_Q));
}
#else
KR_INLINE int kr_polynomials(const double *grid, const kr_word *at, const double *t, double *out) {
    __m256d sum[2];
    for (int half = 0; half < 2; half++, at += 4) {
        __m256d x = _mm256_loadu_pd(t + 4 * half), square = _mm256_mul_pd(x, x);
        for (int k = KR_TERMS - 2; k >= 0; k -= 2) {
            __m256d a = _mm256_loadu2_m128d(grid + at[2] + k, grid + at[0] + k);
            __m256d b = _mm256_loadu2_m128d(grid + at[3] + k, grid + at[1] + k);
            __m256d pair = _mm256_fmadd_pd(_mm256_unpackhi_pd(a, b), x, _mm256_unpacklo_pd(a, b));
            sum[half] = k == KR_TERMS - 2 ? pair : _mm256_fmadd_pd(sum[half], square, pair);
        }
        _mm256_storeu_pd(out + 4 * half, sum[half]);
    }
    return _mm256_movemask_pd(_mm256_cmp_pd(sum[0], sum[1], _CMP_UNORD_Q));
}
#endif

#else

static inline int kr_polynomials(
    const kr_real *grid, const kr_word *at, const kr_real *t, kr_real *out
) {
    int missing = 0;
    for (int i = 0; i < KR_GROUP; i++) {
        kr_real sum = grid[at[i] + KR_TERMS - 1];
        for (int k = KR_TERMS - 2; k >= 0; k--) sum = sum * t[i] + grid[at[i] + k];
        out[i] = sum;
        missing |= sum != sum;
    }
    return missing;
}

#endif

/* out = K(s), where s = r2 * factor, for whole rows of a tile and up to KR_BATCH values.
 *
 * The grid's first piece is for all s below `low`, and its last for all from `high` on. Bit g of
 * the result is set if the g-th group of values has a NaN. `out` may be `r2`.
 */
static inline uint32_t kr_look_up(
    const kr_real *grid, kr_real low, kr_real high, const kr_real *r2, int n, kr_real factor,
    kr_real *s, kr_real *out
) {
    const int rest = KR_MANTISSA - KR_PIECE_BITS;
    const kr_real below = low * (kr_real)0.999, two = 2;
    kr_word at[KR_BATCH], first, exponent;
    kr_real t[KR_BATCH];
    uint32_t missing = 0;
    memcpy(&first, &below, sizeof first);
    memcpy(&exponent, &two, sizeof exponent);
    for (int i = 0; i < n; i += KR_LANES) {
        kr_vec value = *(const kr_vec *)(r2 + i) * kr_splat(factor);
        kr_bits bits;
        *(kr_vec *)(s + i) = value;
        value = kr_min(kr_max(value, kr_splat(below)), kr_splat(high));
        memcpy(&bits, &value, sizeof bits);
        kr_bits piece = ((bits >> rest) - (first >> rest)) * KR_TERMS;
        memcpy(at + i, &piece, sizeof piece);
        bits = ((bits << KR_PIECE_BITS) & (((kr_word)1 << KR_MANTISSA) - 1)) | exponent;
        memcpy(&value, &bits, sizeof value);
        *(kr_vec *)(t + i) = value - kr_splat(3);
    }
    for (int g = 0, i = 0; i < n; g++, i += KR_GROUP)
        if (kr_polynomials(grid, at + i, t + i, out + i)) missing |= (uint32_t)1 << g;
    return missing;
}

#endif
