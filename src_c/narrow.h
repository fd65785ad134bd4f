/* Loads of 8 and 16 bits a number, which widen them in registers. */
#ifndef FASTREG_NARROW_H
#define FASTREG_NARROW_H

#include "kernels.h"
#include "simd.h"

#define OWN_TYPE PASTE(FR_, FLOAT, FR_REAL_BITS)

INLINE int64_t size_of(const fr_type type) {
    return type == OWN_TYPE ? (int64_t)sizeof(real) : type == FR_UINT8 ? 1 : 2;
}

#if FR_REAL_BITS == 32 && (defined(AVX512) || defined(AVX2))
#define READS_NARROW 1

/* As `load_first`, from numbers of that type. */
INLINE vec load_first_as(const char *p, int64_t n, const fr_type type) {
    if (type == OWN_TYPE) return load_first((const real *)p, n);
#ifdef AVX512
    const bool is_whole = __builtin_constant_p(n) && n == LANES;
    if (type == FR_UINT8)
        return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(
            is_whole ? _mm_loadu_si128((const void *)p) : _mm_maskz_loadu_epi8(first_lanes(n), p)));
    const __m256i pairs = is_whole ? _mm256_loadu_si256((const void *)p)
                                   : _mm256_maskz_loadu_epi16(first_lanes(n), p);
    if (type == FR_FLOAT16) return _mm512_cvtph_ps(pairs);
    return from_bits((vec_bits)_mm512_cvtepu16_epi32(pairs) << 16);
#else
    __m128i bytes = _mm_setzero_si128();
    if (n == LANES) memcpy(&bytes, p, LANES * size_of(type));
    else memcpy(&bytes, p, n * size_of(type));
    if (type == FR_UINT8) return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
    if (type == FR_FLOAT16) return _mm256_cvtph_ps(bytes);
    return from_bits((vec_bits)_mm256_cvtepu16_epi32(bytes) << 16);
#endif
}
#else
#define READS_NARROW 0

INLINE vec load_first_as(const char *p, int64_t n, const fr_type type) {
    (void)type;
    return load_first((const real *)p, n);
}
#endif

INLINE bool is_narrow(fr_type type) {
    return READS_NARROW && (type == FR_UINT8 || type == FR_FLOAT16 || type == FR_BFLOAT16);
}

#endif
