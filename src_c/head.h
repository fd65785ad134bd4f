/* The losses of a network's last layer, on one block of classes at a time. Each lane is a sample.
 *
 * With t_k the weighted and smoothed target, e_k = exp(z_k - top) and sum(e) = 1 + excess, softmax
 * has loss = sum(t_k (top - z_k)) + sum(t) log1p(excess), residual = sum(t) e_k / sum(e) - t_k.
 * Each block works with a top score of its own, and is rescaled once all are known: the online
 * softmax. Unlike in losses.h, a NaN score is no error: it reaches the results, as in PyTorch. */
#ifndef FASTREG_HEAD_H
#define FASTREG_HEAD_H

#include "activations.h"
#include "elementary.h"
#include "kernels.h"
#include "losses.h"
#include "pack.h"
#include "shuffles.h"
#include "simd.h"

/* The lines of a block's sums. `softmax_losses` replaces TOP by exp(top - the sample's top). */
enum { TOP, EXCESS, MASS, GAP };
/* The sample's totals have the same lines, and its loss in place of GAP. */
enum { LOSS = FR_HEAD_SUMS - 1 };

typedef enum { NO_LABELS, LABELS, PROBABILITIES } target_kind;

INLINE vec cell(fr_cells cells, int64_t k, int64_t i, int64_t lanes) {
    if (!cells.data) return splat(1);
    const real *of_class = (const real *)cells.data + k * cells.stride;
    return cells.by_sample ? load_first(of_class + i, lanes) : splat(*of_class);
}

/* Counts the labels from the block's first class. Of many classes, most blocks hold no label. */
INLINE target_kind read_labels(const fr_head *h, real *labels) {
    if (!h->labels) return PROBABILITIES;
    int64_t n_inside = 0;
    memset(labels, 0, FR_STRIP * sizeof(real));
    for (int64_t i = 0; i < h->n_samples; i++) {
        const int64_t label = h->labels[i] - h->first_class;
        const bool is_inside = (uint64_t)label < (uint64_t)h->n_classes;
        labels[i] = (real)(is_inside ? (int32_t)label : -1);
        n_inside += is_inside;
    }
    return n_inside || h->spread ? LABELS : NO_LABELS;
}

INLINE vec target_at(const fr_head *h, const real *labels, int64_t k, int64_t i, int64_t lanes,
                     const target_kind kind) {
    if (kind == PROBABILITIES) return cell(h->target, k, i, lanes);
    return choose(equal(load(labels + i), splat((real)k)), splat(1), ZERO);
}

INLINE vec mass_of(const fr_head *h, vec target, int64_t k) {
    return (target * (real)h->kept + (real)h->spread) * cell(h->weight, k, 0, 1);
}

/* A class without mass may have a score of -inf. */
INLINE vec mass_times(vec mass, vec x) { return choose(equal(mass, ZERO), ZERO, mass * x); }

INLINE bool exponentiate_as(const fr_head h, const real *labels, const target_kind kind) {
    tally t = {0};
    for (int64_t i = 0; i < h.n_samples; i += LANES) {
        const int64_t lanes = MIN(h.n_samples - i, LANES);
        real *scores = line(h.scores, 0) + i;
        const strip z = {scores, scores, h.n_classes, h.scores.stride};
        /* Finite, so that a block of -inf has terms of 0. */
        const vec top = top_score(z, splat(FR_REAL_BITS == 32 ? -FLT_MAX : (real)-DBL_MAX));
        vec mass = ZERO, gap = ZERO;
        for (int64_t first = 0; kind != NO_LABELS && first < z.count; first += FR_CHAIN) {
            vec mass_chain = ZERO, gap_chain = ZERO;
            for (int64_t k = first; k < MIN(first + FR_CHAIN, z.count); k++) {
                const vec y = target_at(&h, labels, k, i, lanes, kind), mass_k = mass_of(&h, y, k);
                if (kind == PROBABILITIES) {
                    require_nonnegative(&t, y + (real)FR_ROW_SUM_TOLERANCE);
                    t.poison += y * 0;
                }
                mass_chain += mass_k;
                gap_chain += mass_times(mass_k, top - load(z.scores + k * z.stride));
            }
            mass += mass_chain;
            gap += gap_chain;
        }
        store(line(h.sums, TOP) + i, top);
        store(line(h.sums, EXCESS) + i, excess_over_one(exponentiate(z, top, (exp_sum){0}, true)));
        store(line(h.sums, MASS) + i, mass);
        store(line(h.sums, GAP) + i, gap);
    }
    return all(less_equal(t.poison, t.lowest));
}

/* Turns the scores into e, and fills in the block's sums. */
static bool softmax_block(fr_head *h) {
    real labels[FR_STRIP];
    const target_kind kind = read_labels(h, labels);
    return kind == NO_LABELS ? exponentiate_as(*h, labels, NO_LABELS)
           : kind == LABELS  ? exponentiate_as(*h, labels, LABELS)
                             : exponentiate_as(*h, labels, PROBABILITIES);
}

/* From the sums of all blocks, which follow each other, to the totals and the losses. */
static void softmax_losses(fr_head *h, int64_t n_blocks) {
    vec loss_sum = ZERO;
    for (int64_t i = 0; i < h->n_samples; i += LANES) {
        const strip tops = {line(h->sums, TOP) + i, NULL, n_blocks, FR_HEAD_SUMS * h->sums.stride};
        const vec top = top_score(tops, load(tops.scores));
        exp_sum sum = {0};
        vec rest_lost = ZERO, mass = ZERO, mass_lost = ZERO, gap = ZERO;
        for (int64_t block = 0; block < n_blocks; block++) {
            const fr_lines sums = lines_from(h->sums, block * FR_HEAD_SUMS, i);
            const vec below = top - load(line(sums, TOP)), factor = exp_nonpositive(-below);
            const vec excess = load(line(sums, EXCESS)), block_mass = load(line(sums, MASS));
            const mask is_top = equal(below, ZERO);
            sum.ones = choose(is_top, sum.ones + 1, sum.ones);
            const vec rest = choose(is_top, excess, excess * factor + factor);
            add_compensated(&sum.rest, &rest_lost, rest);
            add_compensated(&mass, &mass_lost, block_mass);
            gap += load(line(sums, GAP)) + mass_times(block_mass, below);
            store(line(sums, TOP), factor);
        }
        const vec excess = excess_over_one(sum), loss = gap + mass * log1p_nonnegative(excess);
        store(line(h->totals, EXCESS) + i, excess);
        store(line(h->totals, MASS) + i, mass);
        store(line(h->totals, LOSS) + i, loss);
        loss_sum += choose(lanes_below(h->n_samples - i), loss, ZERO);
    }
    h->loss += LANE(sum_of_lanes(loss_sum), 0);
}

INLINE void add_to_bias_gradient(const fr_head *h, int64_t k, vec residuals) {
    ((real *)h->bias_gradient)[k] += LANE(sum_of_lanes(residuals), 0);
}

INLINE void residuals_as(const fr_head h, const real *labels, const target_kind kind) {
    vec factors[FR_STRIP / LANES], masses[FR_STRIP / LANES];
    for (int64_t v = 0, i = 0; i < h.n_samples; v++, i += LANES) {
        const vec upstream = cell(h.upstream, 0, i, MIN(h.n_samples - i, LANES));
        factors[v] = upstream * (real)h.scale / (1 + load(line(h.totals, EXCESS) + i));
        masses[v] = load(line(h.totals, MASS) + i) * load(line(h.sums, TOP) + i);
    }
    for (int64_t k = 0; k < h.n_classes; k++) {
        real *e = line(h.scores, k);
        vec sum = ZERO;
        for (int64_t v = 0, i = 0; i < h.n_samples; v++, i += LANES) {
            const int64_t lanes = MIN(h.n_samples - i, LANES);
            vec miss = load(e + i) * masses[v];
            if (kind != NO_LABELS) {
                const vec mass = mass_of(&h, target_at(&h, labels, k, i, lanes, kind), k);
                miss = (miss - mass) - mass * load(line(h.totals, EXCESS) + i);
            }
            const vec residual = choose(first_lanes(lanes), miss * factors[v], ZERO);
            store(e + i, residual);
            sum += residual;
        }
        if (h.bias_gradient) add_to_bias_gradient(&h, k, sum);
    }
}

/* Turns e into the residuals. */
static void softmax_residuals(fr_head *h) {
    real labels[FR_STRIP];
    const target_kind kind = read_labels(h, labels);
    if (kind == NO_LABELS) residuals_as(*h, labels, NO_LABELS);
    else if (kind == LABELS) residuals_as(*h, labels, LABELS);
    else residuals_as(*h, labels, PROBABILITIES);
}

/* Each cell is a positive sample of weight pos_weight y, and a negative one of weight 1 - y.
 * Turns the scores into residuals, or with `keeps_losses` into losses. */
static bool sigmoid_block(fr_head *head, bool keeps_losses) {
    const fr_head h = *head;
    tally t = {0};
    double loss_total = 0;
    for (int64_t k = 0; k < h.n_classes; k++) {
        real *scores = line(h.scores, k);
        vec loss_sum = ZERO, residual_sum = ZERO;
        for (int64_t i = 0; i < h.n_samples; i += LANES) {
            const int64_t lanes = MIN(h.n_samples - i, LANES);
            const vec z = load(scores + i), y = cell(h.target, k, i, lanes);
            require_nonnegative(&t, y - y * y + (real)FR_ROW_SUM_TOLERANCE);
            t.poison += y * 0;
            const terms one = logistic(z, splat(1), &t), zero = logistic(z, ZERO, &t);
            const vec weight = cell(h.weight, k, i, lanes);
            const vec of_one = weight * cell(h.pos_weight, k, i, lanes) * y;
            const vec of_zero = weight * (1 - y);
            const vec loss = of_one * one.linear + of_zero * zero.linear +
                             (of_one + of_zero) * log1p_fraction(one.excess);
            const vec residual = (of_one * one.residual + of_zero * zero.residual) *
                                 (cell(h.upstream, k, i, lanes) * (real)h.scale);
            store(scores + i, keeps_losses ? loss : residual);
            loss_sum += choose(first_lanes(lanes), loss, ZERO);
            residual_sum += choose(first_lanes(lanes), residual, ZERO);
        }
        loss_total += LANE(sum_of_lanes(loss_sum), 0);
        if (h.bias_gradient) add_to_bias_gradient(&h, k, residual_sum);
    }
    head->loss += loss_total;
    return all(less_equal(t.poison, t.lowest));
}

#endif
