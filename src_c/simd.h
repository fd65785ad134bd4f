/* `real`, `vec` and their operations, for the build's FR_REAL_BITS and FR_VECTOR_BITS. */
#ifndef FASTREG_SIMD_H
#define FASTREG_SIMD_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
/* For loops of constant length over arrays of vectors, which must end up in registers. */
#define UNROLLED _Pragma("GCC unroll 32")
/* Hides how a value was computed, so that the compiler neither vectorises it nor keeps a copy of
 * a pointer, in memory, for each unrolled step. */
#define OPAQUE(value) __asm__("" : "+r"(value))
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

/* Data that came over a socket can lie at any address. */
typedef aligned_real real __attribute__((aligned(1)));

#define LANES (FR_VECTOR_BITS / FR_REAL_BITS)
#define DOUBLE_LANES (FR_VECTOR_BITS / 64)
#define VECTOR_OF(type) type __attribute__((vector_size(FR_VECTOR_BITS / 8)))
typedef VECTOR_OF(aligned_real) vec;
typedef VECTOR_OF(real_bits) vec_bits;
typedef VECTOR_OF(double) double_vec;

#ifdef __x86_64__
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
    aligned_real __attribute__((vector_size(DOUBLE_LANES * sizeof(real)))) v;
    memcpy(&v, p, sizeof v);
    return __builtin_convertvector(v, double_vec);
}

/* Comparisons are false on NaN. `first_lanes` takes 0 to LANES, and `lanes_below` any number. */
#ifdef AVX512
typedef __typeof__(PASTE(_mm512_cmp, X86_TYPE, _mask)(ZERO, ZERO, 0)) mask;
#define COMPARE(a, op, b, code) PASTE(_mm512_cmp, X86_TYPE, _mask)(a, b, code)
INLINE mask first_lanes(int64_t n) { return (mask)((1u << n) - 1); }
INLINE mask lanes_below(int64_t n) { return first_lanes(n < 0 ? 0 : MIN(n, LANES)); }
INLINE vec choose(mask m, vec a, vec b) { return X86(mask_blend)(m, b, a); }
INLINE bool all(mask m) { return m == first_lanes(LANES); }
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
    return n == LANES ? load(p) : (vec)X86(maskload)(p, (__m256i)first_lanes(n));
#else
    if (n == LANES) return load(p);
    vec v = ZERO;
    UNROLLED for (int t = 0; t < LANES - 1; t++) v[t] = t < n ? p[t] : 0;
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
    UNROLLED for (int t = 0; t < LANES - 1; t++) if (t < n) p[t] = v[t];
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

INLINE vec absolute(vec x) { return (vec)((vec_bits)x & ~(vec_bits)splat((real)-0.0)); }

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
    vec power_raised = (vec)((vec_bits)(n + (ROUNDER + EXPONENT_BIAS + 64)) << MANTISSA_BITS);
    return x * power_raised * (real)0x1p-64;
#endif
}

/* Shuffles of a pair of vectors, each a rule for where lane t comes from. A group is the lanes
 * of 128 bits: shuffles within groups, or of whole groups, take one instruction everywhere. */
#define GROUP (128 / FR_REAL_BITS)
typedef aligned_real group __attribute__((vector_size(16), aligned(1), may_alias));
#define HALF (LANES / 2)
#define INTERLEAVED(t, h) \
    ((t) % 2 * LANES + (t) / GROUP * GROUP + (t) % GROUP / 2 + (h) * GROUP / 2)
#define HALVES(t, h) ((t) / HALF * LANES + (t) % HALF + (h) * HALF)
#define ALTERNATE_GROUPS(t, h) (((t) / GROUP * 2 + (h)) * GROUP + (t) % GROUP)
/* With the pair as 2 x 2 runs of h lanes: */
#define DIAGONAL(t, h) (((t) & (h) % LANES) ? LANES + (t) : (t))
#define OTHER_DIAGONAL(t, h) (((t) & (h) % LANES) ? LANES + (t) - (h) : (t) + (h) % LANES)
#ifdef __clang__
#define SHUFFLE(a, b, f, h) __builtin_shufflevector(a, b, EACH_LANE(f, h))
#else
#define SHUFFLE(a, b, f, h) __builtin_shuffle(a, b, (vec_bits){EACH_LANE(f, h)})
#endif
#define PICK(a, b, f, h) \
    (h == 1 ? SHUFFLE(a, b, f, 1) : h == 2 ? SHUFFLE(a, b, f, 2) \
     : h == 4 ? SHUFFLE(a, b, f, 4) : SHUFFLE(a, b, f, 8))

enum { LOG2_LANES = (LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8) };

/* Among each `n` vectors that lie `step` apart, shuffles neighbours into places n / 2 apart; or,
 * with `inverse`, the other way round. */
#define SHUFFLE_STAGE(v, f, n, step, inverse) \
    do { \
        vec old[LANES]; \
        UNROLLED for (int i = 0; i < LANES; i++) old[i] = v[i]; \
        UNROLLED for (int i = 0; i < LANES; i++) { \
            const int place = i / step % n, base = i - place * step; \
            if (place % 2) continue; \
            const int near[2] = {i, i + step}; \
            const int far[2] = {base + place / 2 * step, base + (place + n) / 2 * step}; \
            const int *from = inverse ? far : near, *to = inverse ? near : far; \
            v[to[0]] = SHUFFLE(old[from[0]], old[from[1]], f, 0); \
            v[to[1]] = SHUFFLE(old[from[0]], old[from[1]], f, 1); \
        } \
    } while (0)

/* Whole groups first: if only the first vectors are used, most shuffles then fall away. */
INLINE void transpose_vectors(vec v[LANES]) {
    enum { N_GROUPS = LANES / GROUP };
    if (N_GROUPS > 1) SHUFFLE_STAGE(v, HALVES, N_GROUPS, GROUP, false);
    if (N_GROUPS > 2) SHUFFLE_STAGE(v, ALTERNATE_GROUPS, 2, GROUP, false);
    UNROLLED for (int n = 1; n < GROUP; n *= 2) SHUFFLE_STAGE(v, INTERLEAVED, GROUP, 1, true);
}

/* Sums the lanes of each of n vectors, in about 3n operations for all of them.
 * The sum of v[i] ends in v[i / LANES][i % LANES]. */
INLINE void sum_lanes_of_each(vec *v, const int n) {
    UNROLLED for (int stage = 0; stage < LOG2_LANES; stage++) {
        const int h = 1 << stage, count = (n + h - 1) / h;
        UNROLLED for (int i = 0; i < count; i += 2) {
            vec a = v[i], b = v[MIN(i + 1, count - 1)];
            v[i / 2] = PICK(a, b, DIAGONAL, h) + PICK(a, b, OTHER_DIAGONAL, h);
        }
    }
}

/* These two leave their answer in every lane. */
INLINE vec sum_of_lanes(vec v) {
    sum_lanes_of_each(&v, 1);
    return v;
}

INLINE vec maximum_of_lanes(vec v) {
    UNROLLED for (int stage = 0; stage < LOG2_LANES; stage++)
        v = maximum(v, PICK(v, v, OTHER_DIAGONAL, (1 << stage)));
    return v;
}

#endif
