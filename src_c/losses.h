/* Turns a block of scores into its loss and its weighted residuals. Each lane is a sample. */
#ifndef FASTREG_LOSSES_H
#define FASTREG_LOSSES_H

#include "activations.h"
#include "elementary.h"
#include "kernels.h"
#include "pack.h"
#include "read_ahead.h"
#include "simd.h"

/* scores += intercept + offset, and 0 in the padding. A NaN or an infinity in X, coef or the
 * offset reaches the scores, so checking them here saves a pass over X. */
static bool shift_scores(fr_block *b) {
    const int64_t n = b->n_samples, n_whole = n - n % LANES;
    mask valid = first_lanes(LANES);
    for (int64_t k = 0; k < b->n_outputs; k++) {
        real *scores = line(b->scores, k);
        const real *offset = b->offset.data ? line(b->offset, k) : NULL;
        const real intercept = ((const real *)b->intercept)[k];
        for (int64_t i = 0; i < n; i += LANES) {
            const int64_t lanes = i < n_whole ? LANES : n - i;
            vec z = load(scores + i) + intercept;
            if (offset) z += load_first(offset + i, lanes);
            if (i == n_whole) z = choose(first_lanes(lanes), z, ZERO);
            valid &= is_finite(z);
            store(scores + i, z);
        }
    }
    return all(valid);
}

/* One vector of samples, from sample `at` on. */
typedef struct {
    fr_lines scores, y;
    int64_t n_outputs, at, lanes;
    bool weighted;
    vec weight;
    mask valid;
} samples;

INLINE vec score_of(const samples *s, int64_t k) { return load(line(s->scores, k) + s->at); }

INLINE vec y_of(const samples *s, int64_t k) { return load_first(line(s->y, k) + s->at, s->lanes); }

/* Selects as well as multiplies: a row of weight 0 may have overflowed, and 0 * inf is NaN. */
INLINE vec weigh(const samples *s, vec x) {
    return s->weighted ? choose(less(ZERO, s->weight), s->weight * x, ZERO) : x;
}

INLINE void set_residual(const samples *s, int64_t k, vec residual) {
    store(line(s->scores, k) + s->at, weigh(s, residual));
}

/* loss = (z - y)^2, residual = 2 (z - y) */
INLINE vec squared(samples *s) {
    vec y = y_of(s, 0), error = score_of(s, 0) - y;
    if (s->weighted) s->valid &= is_finite(y); /* otherwise the loss shows it */
    set_residual(s, 0, error + error);
    return error * error;
}

/* With e = exp(-|z|), and `miss` the label's share on the less likely side:
 * loss = log1p(e) + |z| miss, residual = sign(z) (miss - e / (1 + e)). Neither cancels. */
INLINE vec logistic(samples *s) {
    vec z = score_of(s, 0), y = y_of(s, 0), size = absolute(z), e = exp_nonpositive(-size);
    s->valid &= less_equal(ZERO, y * (1 - y));
    mask positive = less(ZERO, z);
    vec miss = choose(positive, 1 - y, y), residual = e / (1 + e) - miss;
    set_residual(s, 0, choose(positive, -residual, residual));
    return size * miss + log1p_fraction(e);
}

/* With e_k = exp(z_k - top) and sum(e) = 1 + excess:
 * loss = sum(y_k (top - z_k)) + sum(y) log1p(excess), residual = sum(y) e_k / sum(e) - y_k. */
INLINE vec softmax(samples *s, const bool y_has_rows) {
    real *scores = line(s->scores, 0) + s->at;
    const strip classes = {scores, scores, s->n_outputs, s->scores.stride};
    const vec top = top_score(classes, splat(-INFINITY)), label = y_of(s, 0);
#define Y_OF_CLASS (y_has_rows ? y_of(s, k) : choose(equal(label, class), splat(1), ZERO))

    vec gaps = ZERO, y_sum = ZERO;
    for (int64_t first = 0; first < s->n_outputs; first += FR_CHAIN) {
        vec gaps_chain = ZERO, y_chain = ZERO, class = splat((real)first);
        for (int64_t k = first; k < MIN(first + FR_CHAIN, s->n_outputs); k++, class += 1) {
            vec y = Y_OF_CLASS;
            if (y_has_rows) s->valid &= less_equal(ZERO, y);
            gaps_chain += y * (top - score_of(s, k));
            y_chain += y;
        }
        gaps += gaps_chain;
        y_sum += y_chain;
    }
    s->valid &= less_equal(absolute(y_sum - 1), splat((real)FR_ROW_SUM_TOLERANCE));

    const vec excess = excess_over_one(exponentiate(classes, top, (exp_sum){0}, true));
    const vec share = 1 / (1 + excess);
    vec class = ZERO;
    for (int64_t k = 0; k < s->n_outputs; k++, class += 1) {
        vec y = Y_OF_CLASS;
        set_residual(s, k, ((score_of(s, k) * y_sum - y) - y * excess) * share);
    }
    return y_sum * log1p_nonnegative(excess) + gaps;
}

INLINE vec softmax_indices(samples *s) { return softmax(s, false); }
INLINE vec softmax_rows(samples *s) { return softmax(s, true); }

INLINE void add_to(void *lanes, int64_t i, vec x) {
    store((real *)lanes + i * LANES, load((real *)lanes + i * LANES) + x);
}

static void add_intercept_gradient(fr_block *b) {
    for (int64_t k = 0; k < b->n_outputs; k++) {
        const real *residuals = line(b->scores, k);
        vec sum = ZERO;
        for (int64_t i = 0; i < b->n_samples; i += LANES) sum += load(residuals + i);
        add_to(b->intercept_lanes, k, sum);
    }
}

INLINE bool block_loss(fr_block *b, vec (*loss)(samples *), const int cost) {
    const real *weight = b->weight;
    const int64_t n = b->n_samples;
    samples s = {b->scores, b->y, b->n_outputs, 0, LANES, false, ZERO, first_lanes(LANES)};
    vec loss_sum = ZERO, weight_sum = ZERO;
    if (!weight) {
        for (; s.at + LANES <= n; s.at += LANES) {
            loss_sum += loss(&s);
            read_ahead(&b->ahead, cost * s.n_outputs);
        }
        weight_sum = splat((real)(s.at / LANES));
    }
    /* The padding of the last vector is samples of weight 0. */
    s.weighted = true;
    for (; s.at < n; s.at += LANES) {
        s.lanes = MIN(n - s.at, LANES);
        s.weight = weight ? load_first(weight + s.at, s.lanes)
                          : choose(first_lanes(s.lanes), splat(1), ZERO);
        const mask valid_before = s.valid;
        loss_sum += weigh(&s, loss(&s));
        weight_sum += s.weight;
        s.valid = (s.valid & less_equal(ZERO, s.weight)) | (valid_before & ~first_lanes(s.lanes));
        read_ahead(&b->ahead, cost * s.n_outputs);
    }
    add_to(b->loss_lanes, 0, loss_sum);
    add_to(b->weight_lanes, 0, weight_sum);
    add_intercept_gradient(b);
    return all(s.valid);
}

#define DEFINE_LOSS(f, cost) \
    static bool f##_loss(fr_block *b) { return block_loss(b, f, cost); }
DEFINE_LOSS(squared, FR_SQUARED_COST)
DEFINE_LOSS(logistic, FR_EXP_LOG_COST)
DEFINE_LOSS(softmax_indices, FR_EXP_LOG_COST)
DEFINE_LOSS(softmax_rows, FR_EXP_LOG_COST)

#endif
