/* Second derivatives on a block: each sample's curvature, its products with changes of the
 * scores, and Gram matrices weighted by it. */
#ifndef FASTREG_CURVATURE_H
#define FASTREG_CURVATURE_H

#include "activations.h"
#include "dense.h"
#include "factors.h"
#include "kernels.h"
#include "losses.h"
#include "pack.h"
#include "read_ahead.h"
#include "shuffles.h"
#include "simd.h"
#include "sparse.h"

enum { PAIRED_VALUES = 4 };

INLINE vec logistic_curvature(vec z) {
    const vec e = exp_nonpositive(-absolute(z));
    return e / ((1 + e) * (1 + e));
}

/* A softmax's curvature grows with the sum of its row of probabilities, which rounding may have
 * moved off 1. A block that has no such rows has no y. */
INLINE vec label_sums(const fr_block *b, int64_t n_classes, int64_t i, int64_t lanes) {
    if (!b->y.data) return splat(1);
    vec total = ZERO, lost = ZERO;
    for (int64_t k = 0; k < n_classes; k++)
        add_compensated(&total, &lost, load_first(line(b->y, k) + i, lanes));
    return total;
}

/* Turns the scores into weight * (the loss's second derivative in that score); with `by_pairs`,
 * softmax keeps its probabilities. */
static void curvature(fr_block *b, fr_loss loss, bool by_pairs) {
    if (loss == FR_SOFTMAX) softmax_across(b->scores, b->n_outputs, b->n_samples, false);
    for (int64_t k = 0; k < b->n_outputs; k++) {
        real *scores = line(b->scores, k);
        vec weight_sum = ZERO, curvature_sum = ZERO;
        for (int64_t i = 0; i < b->n_samples; i += LANES) {
            const vec weight = weights_at(b->weight, i, MIN(b->n_samples - i, LANES));
            const vec z = load(scores + i);
            vec second = splat(2);
            if (loss == FR_LOGISTIC) {
                second = logistic_curvature(z);
            } else if (loss == FR_SOFTMAX) {
                second = z * (1 - z);
            }
            store(scores + i,
                  by_pairs ? choose(less(ZERO, weight), z, ZERO) : weigh(weight, second));
            weight_sum += weight;
            curvature_sum += weigh(weight, second);
        }
        if (k == 0) add_to(b->weight_lanes, 0, weight_sum);
        add_to(b->intercept_lanes, k, curvature_sum);
    }
}

/* change_k = p_k (change_k - sum(p change)), for one vector of samples. Changes count from the
 * likeliest class's, or their mean would cancel in a saturated row. */
INLINE void softmax_curve(fr_lines change, fr_lines proba, int64_t n_classes) {
    vec top = ZERO, origin = ZERO, mean = ZERO;
    for (int64_t k = 0; k < n_classes; k++) {
        origin = choose(less(top, load(line(proba, k))), load(line(change, k)), origin);
        top = maximum(top, load(line(proba, k)));
    }
    for (int64_t first = 0; first < n_classes; first += FR_CHAIN) {
        vec chain = ZERO;
        for (int64_t k = first; k < MIN(first + FR_CHAIN, n_classes); k++)
            chain += load(line(proba, k)) * (load(line(change, k)) - origin);
        mean += chain;
    }
    for (int64_t k = 0; k < n_classes; k++)
        store(line(change, k), load(line(proba, k)) * ((load(line(change, k)) - origin) - mean));
}

/* Gives each sample of a piece its factor: weight * curvature. For softmax that is the weight
 * alone, and the scores become probabilities. The block's loss turns NaN if a score overflowed. */
INLINE void curve_at(fr_block *b, fr_loss loss, fr_lines scores, int64_t n_outputs, int64_t n,
                     const vec *weights, vec *factors) {
    pacer pace = start_pacer(&b->ahead, FR_EXP_LOG_COST * n_outputs);
    vec poison = ZERO;
    for (int64_t v = 0, i = 0; i < n; v++, i += LANES) {
        for (int64_t k = 0; k < n_outputs; k++)
            poison += choose(less(ZERO, weights[v]), load(line(scores, k) + i), ZERO) * 0;
        poison += weights[v] * 0;
        factors[v] = weights[v];
        if (loss == FR_LOGISTIC) factors[v] *= logistic_curvature(load(line(scores, 0) + i));
        else softmax_across(lines_from(scores, 0, i), n_outputs, LANES, false);
        keep_pace(&pace, 1);
    }
    stop_pacer(&pace);
    add_to(b->loss_lanes, 0, poison);
}

/* Multiplies one vector's lines, from `first` on, by the Hessian that `curve_at` prepared. */
INLINE void curve_changes(fr_block *b, fr_loss loss, int64_t first, int64_t n_outputs,
                          int64_t start, int64_t n, fr_lines model, const vec *factors) {
    for (int64_t i = 0; loss == FR_SOFTMAX && i < n; i += LANES) {
        softmax_curve(lines_from(b->scores, first, start + i), lines_from(model, 0, i), n_outputs);
        read_ahead(&b->ahead, FR_SQUARED_COST * n_outputs);
    }
    for (int64_t k = first; k < first + n_outputs; k++) {
        real *change = line(b->scores, k) + start;
        vec sum = ZERO;
        for (int64_t v = 0, i = 0; i < n; v++, i += LANES) {
            const vec curved = weigh(factors[v], load(change + i));
            store(change + i, curved);
            sum += curved;
        }
        add_to(b->intercept_lanes, k, sum);
        read_ahead(&b->ahead, FR_SQUARED_COST * (n / LANES));
    }
}

/* The scores are stacks of `n_outputs` lines, which is one line unless the loss is softmax. First
 * come the changes that `n_vectors` vectors make to the scores. Then come the scores of models,
 * which take the vectors in turn; squared error needs none.
 * Each change becomes weight * (the loss's Hessian in the scores) * change. */
static void hessian_product(fr_block *b, fr_loss loss, int64_t n_outputs, int64_t n_vectors) {
    const int64_t n_changes = n_outputs * n_vectors;
    const int64_t period = loss == FR_SQUARED ? 1 : b->n_outputs - n_changes;
    for (int64_t start = 0; start < b->n_samples; start += FR_CHAIN * LANES) {
        const int64_t n = MIN(b->n_samples - start, FR_CHAIN * LANES);
        per_sample weights, factors;
        vec weight_sum = ZERO;
        for (int64_t v = 0, i = 0; i < n; v++, i += LANES) {
            weight_sum += weights[v] = weights_at(b->weight, start + i, MIN(n - i, LANES));
            factors[v] = 2 * weights[v];
            if (loss == FR_SOFTMAX)
                weights[v] *= label_sums(b, n_outputs, start + i, MIN(n - i, LANES));
        }
        add_to(b->weight_lanes, 0, weight_sum);
        for (int64_t own = 0; own < period; own += n_outputs) {
            const fr_lines model = lines_from(b->scores, n_changes + own, start);
            if (loss == FR_LOGISTIC) curve_at(b, FR_LOGISTIC, model, 1, n, weights, factors);
            if (loss == FR_SOFTMAX) curve_at(b, FR_SOFTMAX, model, n_outputs, n, weights, factors);
            for (int64_t first = own; first < n_changes; first += period)
                curve_changes(b, loss, first, n_outputs, start, n, model, factors);
        }
    }
}

/* Squares X for a Hessian's diagonal. The cap spares a row of weight 0 from 0 * inf. */
static void square(fr_lines X, int64_t n_lines, int64_t length) {
    const real largest = FR_REAL_BITS == 32 ? (real)FLT_MAX : (real)DBL_MAX;
    for (int64_t l = 0; l < n_lines; l++) {
        real *x = line(X, l);
        for (int64_t i = 0; i < length; i++) x[i] = x[i] * x[i] > largest ? largest : x[i] * x[i];
    }
}

/* The lower triangle of out += [X 1]^T diag(factors) [X 1], and a little above it.
 * X is the centred copy, whose lines are padded. */
static void add_dense_gram(fr_block *b, const real *factors, fr_lines out) {
    const int64_t n = b->n_samples, d = b->n_features;
    vec room[TILE_OUTPUTS][FR_CHAIN];
    const fr_lines X = b->X[FR_COL_MAJOR], scaled = {room, FR_CHAIN * LANES};
    for (int64_t first = 0, height; first <= d; first += height) {
        height = next_tiles(d + 1 - first, TILE_OUTPUTS).size;
        for (int64_t j = first; j < first + height; j++) {
            const real *x = line(X, j);
            real *to = line(scaled, j - first);
            if (j == d) memcpy(to, factors, n * sizeof(real));
            for (int64_t i = 0; j < d && i < n; i += LANES)
                store(to + i, load(x + i) * load(factors + i));
        }
        const product p = {.out = lines_from(out, first, 0), .factors = scaled, .X = X,
                           .n_lines = MIN(first + height, d), .length = n, .ahead = &b->ahead};
        dot_lines(p, height);
    }
    vec total = ZERO;
    for (int64_t i = 0; i < n; i += LANES) total += load(factors + i);
    line(out, d)[d] += LANE(sum_of_lanes(total), 0);
}

/* Adds the products of a row's values p to p + `count` with themselves and those before them.
 * Taking several at once shares the loads, and the loop whose end cannot be predicted. */
INLINE void add_value_pairs(fr_block *b, double factor, int64_t begin, int64_t p, double *out,
                            const int count, const bool wide) {
    const real *values = b->values;
    const int64_t stride = b->gradient.stride;
    const void *columns = b->columns.data;
    double scaled[PAIRED_VALUES], *rows[PAIRED_VALUES], *ones = out + b->n_features * stride;
    UNROLLED for (int t = 0; t < count; t++) {
        const int64_t column = index_at(columns, p + t, wide);
        scaled[t] = factor * values[p + t];
        rows[t] = out + column * stride;
        ones[column] += scaled[t];
        rows[t][column] += scaled[t] * values[p + t] / 2;
        UNROLLED for (int q = 0; q < t; q++)
            rows[t][index_at(columns, p + q, wide)] += scaled[t] * values[p + q];
    }
    for (int64_t q = begin; q < p; q++) {
        const int64_t column = index_at(columns, q, wide);
        const double value = values[q];
        UNROLLED for (int t = 0; t < count; t++) rows[t][column] += scaled[t] * value;
    }
}

/* A matrix of doubles that, added to its transpose, is the same Gram matrix. */
INLINE void add_sparse_gram(fr_block *b, const real *factors, double *out, const bool wide) {
    double total = 0;
    for (int64_t i = 0; i < b->n_samples; i++) {
        const int64_t begin = b->row_starts[i], end = b->row_starts[i + 1];
        int64_t p = begin;
        for (; (end - p) % PAIRED_VALUES; p++)
            add_value_pairs(b, factors[i], begin, p, out, 1, wide);
        for (; p < end; p += PAIRED_VALUES)
            add_value_pairs(b, factors[i], begin, p, out, PAIRED_VALUES, wide);
        total += factors[i];
    }
    out[b->n_features * (b->gradient.stride + 1)] += total / 2;
}

INLINE void add_gram(fr_block *b, fr_layout layout, const real *factors, int64_t index) {
    const int64_t first_line = index * (b->n_features + 1);
    if (layout == FR_COL_MAJOR) {
        add_dense_gram(b, factors, lines_from(b->gradient, first_line, 0));
        if (b->levels.n_factors) add_level_gram(b, factors, index);
    } else {
        double *out = (double *)b->gradient.data + first_line * b->gradient.stride;
        BY_INDEX_WIDTH(add_sparse_gram, b, factors, out);
    }
}

/* After `curvature`, on at most FR_CHAIN vectors of samples. Adds one Gram matrix, weighted by the
 * sum of the outputs' curvatures; or one for each pair of classes l < k, by weight * p_k * p_l. */
static void gram(fr_block *b, fr_layout layout, bool by_pairs) {
    const int64_t n = b->n_samples, n_outputs = b->n_outputs;
    const int64_t n_grams = by_pairs ? n_outputs * (n_outputs - 1) / 2 : 1;
    per_sample factors, weights;
    for (int64_t v = 0, i = 0; by_pairs && i < n; v++, i += LANES) {
        const int64_t lanes = MIN(n - i, LANES);
        weights[v] = weights_at(b->weight, i, lanes) * label_sums(b, n_outputs, i, lanes);
    }
    for (int64_t index = 0, k = 1, l = 0; index < n_grams; index++) {
        for (int64_t v = 0, i = 0; i < n; v++, i += LANES) {
            factors[v] = load(line(b->scores, l) + i);
            if (by_pairs)
                factors[v] *= load(line(b->scores, k) + i) * weights[v];
            else
                for (int64_t other = 1; other < n_outputs; other++)
                    factors[v] += load(line(b->scores, other) + i);
        }
        add_gram(b, layout, (const real *)factors, index);
        if (++l == k) k++, l = 0;
    }
}

#endif
