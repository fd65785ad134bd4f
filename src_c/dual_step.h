/* The Hessian times a step, and what moving the residuals by it costs the dual objective.
 *
 * A row's residuals move by c = (its curvature at an anchor) x (the step's change of its scores).
 * That costs the Bregman divergence of the loss's conjugate: c^2 / 4 for squared error, and
 * KL(p + c, p) for probabilities p. */
#ifndef FASTREG_DUAL_STEP_H
#define FASTREG_DUAL_STEP_H

#include "activations.h"
#include "curvature.h"
#include "kernels.h"
#include "losses.h"
#include "simd.h"

typedef struct {
    vec cost;
    vec is_too_far; /* 1 where a probability would change by more than half of itself */
} divergence;

/* Adds a bound on p ((1 + x) log(1 + x) - x), x = c / p, that is exact to third order. */
INLINE void add_move(divergence *d, vec p, vec c) {
    const mask is_near = less_equal(absolute(c + c), p);
    const vec x = choose(is_near, c, ZERO) / choose(less(ZERO, p), p, splat(1));
    d->cost += choose(is_near, c, ZERO) * x * ((real)0.5 - x * (1 / (real)6 - x * (real)0.125));
    d->is_too_far = choose(is_near, d->is_too_far, splat(1));
}

INLINE divergence logistic_move(real *change, vec anchor, vec z) {
    divergence d = {0};
    const vec c = logistic_curvature(anchor) * load(change), e = exp_nonpositive(-absolute(z));
    const vec of_likely = choose(less(ZERO, z), c, -c);
    add_move(&d, 1 / (1 + e), of_likely);
    add_move(&d, e / (1 + e), -of_likely);
    store(change, c);
    return d;
}

/* `anchor` and `now` hold probabilities. */
INLINE divergence softmax_move(fr_lines change, fr_lines anchor, fr_lines now, int64_t n_classes) {
    divergence d = {0};
    softmax_curve(change, anchor, n_classes);
    for (int64_t k = 0; k < n_classes; k++)
        add_move(&d, load(line(now, k)), load(line(change, k)));
    return d;
}

/* The scores are stacks of `n` lines, `spacing` apart: the step's changes, the anchor's scores, and
 * the current ones if those differ. The first becomes weight * c. The block's loss counts the cost,
 * and its weight the rows that move too far. */
static void dual_step(fr_block *b, fr_loss loss, int64_t n, int64_t spacing) {
    const fr_lines anchor = lines_from(b->scores, spacing, 0);
    const fr_lines now = lines_from(b->scores, b->n_outputs - spacing, 0);
    for (int64_t first = spacing; loss == FR_SOFTMAX && first < b->n_outputs; first += spacing)
        softmax_across(lines_from(b->scores, first, 0), n, b->n_samples, false);
    for (int64_t i = 0; i < b->n_samples; i += LANES) {
        const vec weight = weights_at(b->weight, i, MIN(b->n_samples - i, LANES));
        const fr_lines change = lines_from(b->scores, 0, i);
        divergence d = {0};
        if (loss == FR_SOFTMAX) {
            d = softmax_move(change, lines_from(anchor, 0, i), lines_from(now, 0, i), n);
        } else if (loss == FR_LOGISTIC) {
            d = logistic_move(change.data, load(line(anchor, 0) + i), load(line(now, 0) + i));
        } else {
            for (int64_t k = 0; k < n; k++) {
                d.cost += load(line(change, k)) * load(line(change, k));
                store(line(change, k), 2 * load(line(change, k)));
            }
        }
        add_to(b->loss_lanes, 0, weigh(weight, d.cost));
        add_to(b->weight_lanes, 0, choose(less(ZERO, weight), d.is_too_far, ZERO));
        for (int64_t k = 0; k < n; k++) {
            store(line(change, k), weigh(weight, load(line(change, k))));
            add_to(b->intercept_lanes, k, load(line(change, k)));
        }
    }
}

#endif
