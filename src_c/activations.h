/* Sigmoid, softmax and their logarithms. */
#ifndef FASTREG_ACTIVATIONS_H
#define FASTREG_ACTIVATIONS_H

#include "elementary.h"
#include "kernels.h"
#include "pack.h"
#include "shuffles.h"
#include "simd.h"

INLINE vec sigmoid(vec z) {
    vec e = exp_nonpositive(-absolute(z));
    return with_subnormal_exp(z, 1, choose(less(z, ZERO), e, splat(1)) / (1 + e));
}

INLINE vec log_sigmoid(vec z) {
    vec log_sum = log1p_fraction(exp_nonpositive(-absolute(z)));
    return with_subnormal_exp(-z, -1, choose(less(z, ZERO), z, ZERO) - log_sum);
}

INLINE vec exp_to_zero(vec x) { return with_subnormal_exp(x, 1, exp_nonpositive(x)); }

INLINE void apply(vec (*function)(vec), const real *x, real *out, int64_t n) {
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES) store(out + i, function(load(x + i)));
    if (i < n) store_first(out + i, function(load_first(x + i, n - i)), n - i);
}

#define DEFINE_APPLY(f) \
    static void apply_##f(const void *x, void *out, int64_t n) { apply(f, x, out, n); }
DEFINE_APPLY(sigmoid)
DEFINE_APPLY(log_sigmoid)
DEFINE_APPLY(exp_to_zero)
DEFINE_APPLY(log1p_nonnegative)

/* `count` vectors of scores, `stride` apart, and the place for their results. */
typedef struct {
    const real *scores;
    real *out;
    int64_t count, stride;
} strip;

/* The sum of exp(score - top). Terms equal to 1 stay apart, so that the excess of the sum over 1
 * keeps its digits when it is tiny. */
typedef struct {
    vec ones, rest;
} exp_sum;

INLINE vec excess_over_one(exp_sum sum) { return (sum.ones - 1) + sum.rest; }

INLINE vec top_score(strip s, vec top) {
    vec other = top;
    int64_t k = 0;
    for (; k + 2 <= s.count; k += 2) {
        top = maximum(top, load(s.scores + k * s.stride));
        other = maximum(other, load(s.scores + (k + 1) * s.stride));
    }
    if (k < s.count) top = maximum(top, load(s.scores + k * s.stride));
    return maximum(top, other);
}

/* Adds the strip's terms to `sum`, and with `keep` stores them. */
INLINE exp_sum exponentiate(strip s, vec top, exp_sum sum, const bool keep) {
    vec lost = ZERO;
    for (int64_t first = 0; first < s.count; first += FR_CHAIN) {
        vec chain = ZERO;
        for (int64_t k = first; k < MIN(first + FR_CHAIN, s.count); k++) {
            vec gap = load(s.scores + k * s.stride) - top, e = exp_nonpositive(gap);
            mask is_top = equal(gap, ZERO);
            sum.ones = choose(is_top, sum.ones + 1, sum.ones);
            chain = choose(is_top, chain, chain + e);
            if (keep) store(s.out + k * s.stride, e);
        }
        add_compensated(&sum.rest, &lost, chain);
    }
    return sum;
}

INLINE void normalise(strip s, vec top, vec excess, const bool log) {
    vec factor = log ? log1p_nonnegative(excess) : 1 / (1 + excess);
    for (int64_t k = 0, at = 0; k < s.count; k++, at += s.stride)
        store(s.out + at, log ? (load(s.scores + at) - top) - factor : load(s.out + at) * factor);
}

INLINE void softmax_of_lanes(strip s, const bool log) {
    vec top = top_score(s, splat(-INFINITY));
    normalise(s, top, excess_over_one(exponentiate(s, top, (exp_sum){0}, !log)), log);
}

/* In place, on one padded line per class: each lane is a sample. */
static void softmax_across(fr_lines scores, int64_t n_classes, int64_t n_samples, bool log) {
    for (int64_t i = 0; i < n_samples; i += LANES) {
        strip s = {line(scores, 0) + i, line(scores, 0) + i, n_classes, scores.stride};
        log ? softmax_of_lanes(s, true) : softmax_of_lanes(s, false);
    }
}

INLINE void softmax_of_line(const real *scores, real *out, int64_t n_classes, const bool log) {
    const int64_t n_left = n_classes % LANES, n_whole = n_classes - n_left;
    real padded[LANES];
    store(padded,
          choose(first_lanes(n_left), load_first(scores + n_whole, n_left), splat(-INFINITY)));
    strip whole = {scores, out, n_whole / LANES, LANES}, left = {padded, padded, n_left > 0, 0};

    vec top = maximum_of_lanes(top_score(whole, load(padded)));
    /* Padding with the top score and not -inf spares exp an underflow; the sum drops it. */
    store(padded, choose(first_lanes(n_left), load(padded), top));
    exp_sum sum = exponentiate(left, top, (exp_sum){0}, !log);
    sum.ones = choose(first_lanes(n_left), sum.ones, ZERO);
    sum = exponentiate(whole, top, sum, !log);
    vec excess = excess_over_one((exp_sum){sum_of_lanes(sum.ones), sum_of_lanes(sum.rest)});
    normalise(whole, top, excess, log);
    normalise(left, top, excess, log);
    store_first(out + n_whole, load(padded), n_left);
}

/* On one sample's contiguous scores: each lane is a class. */
static void softmax_along(const void *scores, void *out, int64_t n_classes, bool log) {
    log ? softmax_of_line(scores, out, n_classes, true)
        : softmax_of_line(scores, out, n_classes, false);
}

#endif
