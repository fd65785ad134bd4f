/* Vector exp and log1p, on the domains that the losses need. Tests hold both to 4 ulp. */
#ifndef FASTREG_ELEMENTARY_H
#define FASTREG_ELEMENTARY_H

#include "simd.h"

/* EXP_TERMS: Chebyshev fit of (exp(r) - 1 - r) / r^2 on |r| <= log(2) / 2.
 * LOG_TERMS: minimax fit of (2 atanh(t / 2) / t - 1) / t^2 in t^2, on |t| <= 0.3432.
 * LN2_HIGH ends in enough zeros that its product with any exponent is exact. */
#if FR_REAL_BITS == 32
static const real EXP_TERMS[] = {
    0.5f, 0.16666576666f, 0.041666554213f, 0.0083632328837f, 0.0013926250831f};
static const real LOG_TERMS[] = {0.083333470896f, 0.012492967371f, 0.0023338338278f};
static const real LN2_HIGH = 0x1.62e4p-1f, LN2_LOW = 1.4286068203e-06f, EXP_IS_ZERO = -105;
#else
static const real EXP_TERMS[] = {
    0.5000000000000001,     0.16666666666666669,    0.041666666666623824,
    0.008333333333330039,   0.0013888888917367081,  0.00019841269863171557,
    2.4801521057868204e-05, 2.7557268276905696e-06, 2.7620201591031547e-07,
    2.5100472505694996e-08};
static const real LOG_TERMS[] = {
    0.08333333333333419,   0.012499999999815966,   0.0022321428705673967, 0.00043402731398425393,
    8.878696161687279e-05, 1.8693729576802823e-05, 4.515840892843721e-06};
static const real LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 1.9082149292705877e-10, EXP_IS_ZERO = -746;
#endif
static const real LN2 = (real)0.6931471805599453, LOG2_E = (real)1.4426950408889634;
static const real SQRT2 = (real)1.4142135623730951;

/* Horner's rule on the even and the odd terms apart, which halves the latency. */
INLINE vec polynomial(vec x, const real *terms, const int n_terms) {
    vec square = x * x, halves[2];
    UNROLLED for (int i = n_terms - 1; i >= 0; i--)
        halves[i % 2] = i >= n_terms - 2 ? splat(terms[i]) : halves[i % 2] * square + terms[i];
    return halves[1] * x + halves[0];
}

/* 2^shift exp(x) = 2^(shift + n) exp(r), where r = x - n log(2). NaN stays NaN. */
INLINE vec shifted_exp(vec x, const int shift) {
    x = maximum(splat(EXP_IS_ZERO), x);
    vec n = (x * LOG2_E + ROUNDER) - ROUNDER;
    vec r = (x - n * LN2_HIGH) - n * LN2_LOW;
    vec tail = polynomial(r, EXP_TERMS, sizeof EXP_TERMS / sizeof(real));
    return times_power_of_two((r * r) * tail + r + 1, shift ? n + (real)shift : n);
}

/* For x <= 0. On x86-64 the kernels run with subnormal results flushed to 0. */
INLINE vec exp_nonpositive(vec x) { return shifted_exp(x, 0); }

/* Where exp(x) is subnormal, `sign` times it, and elsewhere `others`. It is put together as an
 * integer, since making it by arithmetic takes some CPUs 25 times as long. */
INLINE vec with_subnormal_exp(vec x, const real sign, vec others) {
    const vec limit = splat(-(EXPONENT_BIAS - 1) * LN2 + (real)0.01);
    if (all(less_equal(limit, x))) return others;
    /* In units of the smallest normal number. */
    vec units = shifted_exp(minimum(limit, x), EXPONENT_BIAS - 1);
    vec_bits bits = to_bits(units + 1) - to_bits(splat(1));
    return choose(less(units, splat(1)), from_bits(bits | to_bits(splat(sign * 0))), others);
}

/* log(1 + x) = n log(2) + 2 atanh(t / 2), where t = 2 (1 + x - 2^n) / (1 + x + 2^n) and 2^n is
 * the power nearest 1 + x. The numerator never rounds 1 + x, so a tiny x keeps its digits. */
INLINE vec log1p_from_power(vec x, vec n, vec power) {
    vec t = (x - (power - 1)) / (x * (real)0.5 + (power * (real)0.5 + (real)0.5));
    vec square = t * t;
    vec tail = polynomial(square, LOG_TERMS, sizeof LOG_TERMS / sizeof(real));
    return n * LN2 + ((t * square) * tail + t);
}

/* For x in [0, 1] and not subnormal, where the power is 1 or 2. */
INLINE vec log1p_fraction(vec x) {
    vec n = choose(less(splat(SQRT2 - 1), x), splat(1), ZERO);
    return log1p_from_power(x, n, n + 1);
}

/* For finite x >= 0. */
INLINE vec log1p_nonnegative(vec x) {
    vec_bits exponent = to_bits(x * SQRT2 + SQRT2) >> MANTISSA_BITS;
    vec n = from_bits(exponent | to_bits(splat(ROUNDER))) - (ROUNDER + EXPONENT_BIAS);
    return log1p_from_power(x, n, from_bits(exponent << MANTISSA_BITS));
}

#endif
