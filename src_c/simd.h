/* `real`, `vec` and their operations, for the build's FR_REAL_BITS and FR_VECTOR_BITS.
 *
 * FR_VECTOR_BITS 0 is the one-lane mode: a `vec` is a plain scalar, and the kernels are ISO C. */
#ifndef FASTREG_SIMD_H
#define FASTREG_SIMD_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__) || defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
/* For loops of constant length over arrays of vectors, which must end up in registers. */
#define UNROLLED _Pragma("GCC unroll 32")
#define PARTLY_UNROLLED _Pragma("GCC unroll 4")
/* Hides how a value was computed, so that the compiler neither vectorises it nor keeps a copy of
 * a pointer, in memory, for each unrolled step. */
#define OPAQUE(value) __asm__("" : "+r"(value))
/* Data that came over a socket can lie at any address. */
#define ANYWHERE __attribute__((aligned(1)))
#else
#define INLINE static inline
#define UNROLLED
#define PARTLY_UNROLLED
#define OPAQUE(value) (void)0
#define ANYWHERE
#define __builtin_expect(value, likely) (value)
#define __builtin_prefetch(address) (void)(address)
#define __builtin_unreachable() return 0
#endif
#define PASTE_(a, b, c) a##b##c
#define PASTE(a, b, c) PASTE_(a, b, c)
#define MIN(a, b) ((a) < (b) ? (a) : (b))

#if FR_REAL_BITS == 32
typedef float aligned_real;
typedef uint32_t real_bits;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define X86_TYPE _ps
#else
typedef double aligned_real;
typedef uint64_t real_bits;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define X86_TYPE _pd
#endif

typedef aligned_real real ANYWHERE;

/* A group is the lanes of 128 bits, and a quad is four lanes. Both are views of reals in memory. */
#if FR_VECTOR_BITS
#define LANES (FR_VECTOR_BITS / FR_REAL_BITS)
#define DOUBLE_LANES (FR_VECTOR_BITS / 64)
#define GROUP (128 / FR_REAL_BITS)
#define QUAD 4
#define VECTOR_OF(type, lanes) type __attribute__((vector_size(lanes * sizeof(type))))
#define VIEW_OF(lanes) \
    aligned_real __attribute__((vector_size(lanes * sizeof(real)), aligned(1), may_alias))
#define LANE(v, t) (v)[t]
#define CONVERT(v, type) __builtin_convertvector(v, type)
#define REINTERPRET(v, from, to) (to)(v)
#else
#define LANES 1
#define DOUBLE_LANES 1
#define GROUP 1
#define QUAD 1
#define VECTOR_OF(type, lanes) type
#define VIEW_OF(lanes) real
#define LANE(v, t) (v)
#define CONVERT(v, type) (type)(v)
#define REINTERPRET(v, from, to) (union { from given; to wanted; }){v}.wanted
#endif
typedef VECTOR_OF(aligned_real, LANES) vec;
typedef VECTOR_OF(real_bits, LANES) vec_bits;
typedef VECTOR_OF(double, DOUBLE_LANES) double_vec;
typedef VIEW_OF(GROUP) group;
typedef VIEW_OF(QUAD) quad;

#if defined(__x86_64__) && LANES > 1
#include <immintrin.h>
#if FR_VECTOR_BITS == 512
#define AVX512
#define X86(op) PASTE(_mm512_, op, X86_TYPE)
#elif FR_VECTOR_BITS == 256
#define AVX2
#define X86(op) PASTE(_mm256_, op, X86_TYPE)
#else
#define X86(op) PASTE(_mm_, op, X86_TYPE)
#endif
#endif

#if defined(AVX512) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define LANES_2(f, h, t) f(t, h), f(t + 1, h)
#define LANES_4(f, h, t) LANES_2(f, h, t), LANES_2(f, h, t + 2)
#define LANES_8(f, h, t) LANES_4(f, h, t), LANES_4(f, h, t + 4)
#if LANES == 16
#define EACH_LANE(f, h) LANES_8(f, h, 0), LANES_8(f, h, 8)
#elif LANES == 8
#define EACH_LANE(f, h) LANES_8(f, h, 0)
#elif LANES == 4
#define EACH_LANE(f, h) LANES_4(f, h, 0)
#else
#define EACH_LANE(f, h) LANES_2(f, h, 0)
#endif

static const vec ZERO = {0};

INLINE vec splat(real x) { return x - ZERO; }

INLINE vec_bits to_bits(vec v) { return REINTERPRET(v, vec, vec_bits); }
INLINE vec from_bits(vec_bits bits) { return REINTERPRET(bits, vec_bits, vec); }

INLINE vec load(const real *p) {
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store(real *p, vec v) { memcpy(p, &v, sizeof v); }

/* For a loaded vector with several uses: GCC would load it anew for each. */
INLINE vec in_register(vec v) {
#ifdef X86
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE double_vec load_doubles(const real *p) {
    VECTOR_OF(aligned_real, DOUBLE_LANES) v;
    memcpy(&v, p, sizeof v);
    return CONVERT(v, double_vec);
}

/* Comparisons are false on NaN. `first_lanes` takes 0 to LANES, and `lanes_below` any number. */
#ifdef AVX512
typedef __typeof__(PASTE(_mm512_cmp, X86_TYPE, _mask)(ZERO, ZERO, 0)) mask;
#define COMPARE(a, op, b, code) PASTE(_mm512_cmp, X86_TYPE, _mask)(a, b, code)
INLINE mask first_lanes(int64_t n) { return (mask)((1u << n) - 1); }
INLINE mask lanes_below(int64_t n) { return first_lanes(n < 0 ? 0 : MIN(n, LANES)); }
INLINE vec choose(mask m, vec a, vec b) { return X86(mask_blend)(m, b, a); }
INLINE bool all(mask m) { return m == first_lanes(LANES); }
#elif LANES == 1
typedef bool mask;
#define COMPARE(a, op, b, code) (a op b)
INLINE mask first_lanes(int64_t n) { return n > 0; }
INLINE mask lanes_below(int64_t n) { return first_lanes(n); }
INLINE vec choose(mask m, vec a, vec b) { return m ? a : b; }
INLINE bool all(mask m) { return m; }
#else
typedef vec_bits mask;
#define COMPARE(a, op, b, code) (mask)(a op b)
#define LANE_NUMBER(t, h) t
INLINE mask first_lanes(int64_t n) { return (mask)((vec){EACH_LANE(LANE_NUMBER, 0)} < (real)n); }
INLINE mask lanes_below(int64_t n) { return first_lanes(n); }
INLINE vec choose(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE bool all(mask m) {
    real_bits every = m[0];
    for (int t = 1; t < LANES; t++) every &= m[t];
    return every != 0;
}
#endif
INLINE mask less(vec a, vec b) { return COMPARE(a, <, b, _CMP_LT_OQ); }
INLINE mask less_equal(vec a, vec b) { return COMPARE(a, <=, b, _CMP_LE_OQ); }
INLINE mask equal(vec a, vec b) { return COMPARE(a, ==, b, _CMP_EQ_OQ); }

/* The first n lanes, 0 <= n <= LANES. No other memory is touched; other lanes load as 0. */
INLINE vec load_first(const real *p, int64_t n) {
#ifdef AVX512
    if (__builtin_constant_p(n) && n == LANES) return load(p);
    return X86(maskz_loadu)(first_lanes(n), p);
#elif defined(AVX2)
    const void *anywhere = p; /* the instruction needs no alignment, whatever its C type says */
    return n == LANES ? load(p) : (vec)X86(maskload)(anywhere, (__m256i)first_lanes(n));
#else
    if (n == LANES) return load(p);
    vec v = ZERO;
    UNROLLED for (int t = 0; t < LANES - 1; t++) LANE(v, t) = t < n ? p[t] : 0;
    return v;
#endif
}

INLINE void store_first(real *p, vec v, int64_t n) {
    if (n == LANES) {
        store(p, v);
        return;
    }
#ifdef AVX512
    X86(mask_storeu)(p, first_lanes(n), v);
#else
    UNROLLED for (int t = 0; t < LANES - 1; t++) if (t < n) p[t] = LANE(v, t);
#endif
}

/* Both give b if either is NaN. */
INLINE vec maximum(vec a, vec b) {
#ifdef X86
    return X86(max)(a, b);
#else
    return choose(less(b, a), a, b);
#endif
}

INLINE vec minimum(vec a, vec b) {
#ifdef X86
    return X86(min)(a, b);
#else
    return choose(less(a, b), a, b);
#endif
}

INLINE vec absolute(vec x) { return from_bits(to_bits(x) & ~to_bits(splat((real)-0.0))); }

/* Kahan's sum: `lost` carries what each addition rounded away into the next. */
INLINE void add_compensated(vec *total, vec *lost, vec term) {
    const vec before = *total;
    term += *lost;
    *total += term;
    *lost = term - (*total - before);
}

/* Adding this rounds a small real to a whole number, which lands in the low bits. */
#define ROUNDER ((real)(3ull << (MANTISSA_BITS - 1)))

/* x * 2^n for whole n <= 1, however small the result. */
INLINE vec times_power_of_two(vec x, vec n) {
#ifdef AVX512
    return X86(scalef)(x, n);
#else
    vec power_raised = from_bits(to_bits(n + (ROUNDER + EXPONENT_BIAS + 64)) << MANTISSA_BITS);
    return x * power_raised * (real)0x1p-64;
#endif
}

#endif
