/* Turns a block of scores into its loss and its weighted residuals. Each lane is a sample.
 *
 * A sample's loss is `linear + log1p(excess)`. The logarithms get a loop of their own: two short
 * chains of dependent operations run faster than a long one.
 *
 * Validation costs no pass: a NaN or an infinity in any input reaches `linear`. */
#ifndef FASTREG_LOSSES_H
#define FASTREG_LOSSES_H

#include "activations.h"
#include "elementary.h"
#include "kernels.h"
#include "pack.h"
#include "read_ahead.h"
#include "simd.h"

/* A block is taken in pieces of at most FR_CHAIN vectors of samples. */
typedef struct {
    int64_t n_samples;
    fr_lines scores, y;
    const real *weight;
} piece;

typedef vec per_sample[FR_CHAIN];

typedef struct {
    vec loss, logs, weight; /* added to `loss`, the logarithms would double its chain */
    vec lowest; /* of what must not be negative */
    vec poison; /* NaN once a loss was not finite, be its weight 0 or not */
} tally;

INLINE void require_nonnegative(tally *t, vec x) { t->lowest = minimum(t->lowest, x); }

/* Selects as well as multiplies: a row of weight 0 may have overflowed, and 0 * inf is NaN. */
INLINE vec weigh(vec weight, vec x) { return choose(less(ZERO, weight), weight * x, ZERO); }

/* The weights of samples i on: 1 if none are given, and 0 in the padding. */
INLINE vec weights_at(const real *weights, int64_t i, int64_t lanes) {
    return weights ? load_first(weights + i, lanes) : choose(first_lanes(lanes), splat(1), ZERO);
}

/* Counts the linear losses of samples i on, and returns their weights. */
INLINE vec add_weighted(tally *t, const piece *p, int64_t i, int64_t lanes, vec linear) {
    vec weight = weights_at(p->weight, i, lanes);
    require_nonnegative(t, weight);
    t->poison += linear * 0;
    t->weight += weight;
    t->loss += weigh(weight, linear);
    return weight;
}

INLINE void add_to(void *lanes, int64_t i, vec x) {
    store((real *)lanes + i * LANES, load((real *)lanes + i * LANES) + x);
}

INLINE bool finish(const tally *t, fr_block *b) {
    add_to(b->loss_lanes, 0, t->loss + t->logs);
    add_to(b->weight_lanes, 0, t->weight);
    return all(less_equal(t->poison, t->lowest));
}

typedef struct {
    vec linear, excess, residual;
} terms;

/* loss = (z - y)^2, residual = 2 (z - y) */
INLINE terms squared(vec z, vec y, tally *t) {
    (void)t;
    vec error = z - y;
    return (terms){error * error, ZERO, error + error};
}

/* With e = exp(-|z|), and `miss` the label's share on the less likely side:
 * loss = |z| miss + log1p(e), residual = sign(z) (miss - e / (1 + e)). Neither cancels. */
INLINE terms logistic(vec z, vec y, tally *t) {
    require_nonnegative(t, y - y * y);
    vec size = absolute(z), e = exp_nonpositive(-size), unlikely = e / (1 + e);
    mask positive = less(ZERO, z);
    vec miss = choose(positive, 1 - y, y);
    return (terms){size * miss, e, choose(positive, miss - unlikely, unlikely - miss)};
}

INLINE bool loss_of_output(fr_block *b, piece p, int64_t k, terms (*loss)(vec, vec, tally *),
                           const bool has_log) {
    const int64_t n = p.n_samples;
    const real *y = line(p.y, k);
    real *scores = line(p.scores, k);
    pacer pace = start_pacer(&b->ahead, has_log ? FR_EXP_LOG_COST : FR_SQUARED_COST);
    tally t = {0};
    vec residual_sum = ZERO;
    int64_t i = 0, n_logs = 0;
    if (!p.weight) {
        vec product = ZERO; /* of the 1 + excess, less 1: unweighted samples share one logarithm */
        for (; i + LANES <= n; i += LANES) {
            terms s = loss(load(scores + i), load(y + i), &t);
            store(scores + i, s.residual);
            residual_sum += s.residual;
            t.loss += s.linear;
            product += product * s.excess + s.excess;
            keep_pace(&pace, 1);
        }
        t.weight = splat((real)(i / LANES));
        if (has_log) t.loss += log1p_nonnegative(product);
    }
    per_sample weights, excess;
    vec fractions = ZERO;
    for (; i < n; i += LANES, n_logs++) {
        const int64_t lanes = MIN(n - i, LANES);
        terms s = loss(load(scores + i), load_first(y + i, lanes), &t);
        vec weight = add_weighted(&t, &p, i, lanes, s.linear), residual = weigh(weight, s.residual);
        store(scores + i, residual);
        residual_sum += residual;
        weights[n_logs] = weight;
        excess[n_logs] = s.excess;
        fractions += absolute(weight - weight * weight);
        keep_pace(&pace, 1);
    }
    if (has_log && n_logs > 1 && all(equal(fractions, ZERO))) { /* a fold's weights are 0 or 1 */
        vec products[2] = {0};
        for (int64_t v = 0; v < n_logs; v++) {
            const vec kept = choose(less(ZERO, weights[v]), excess[v], ZERO), last = products[0];
            products[0] = products[1], products[1] = last + (last * kept + kept);
        }
        t.logs = log1p_nonnegative(products[0] + (products[0] * products[1] + products[1]));
        n_logs = 0;
    }
    for (int64_t v = 0; has_log && v < n_logs; v++)
        t.logs += weigh(weights[v], log1p_fraction(excess[v]));
    stop_pacer(&pace);
    add_to(b->intercept_lanes, k, residual_sum);
    if (k > 0) t.weight = ZERO;
    return finish(&t, b);
}

/* For a loss that takes each output by itself. */
INLINE bool separate_loss(fr_block *b, piece p, terms (*loss)(vec, vec, tally *),
                          const bool has_log) {
    bool valid = true;
    for (int64_t k = 0; k < b->n_outputs; k++) valid &= loss_of_output(b, p, k, loss, has_log);
    return valid;
}

/* Vectors of samples taken side by side, since the work on one is a long chain of dependencies. */
enum { ABREAST = REGISTERS / 8 };
/* Unweighted samples that share one logarithm. Their product is at most n_classes to this power. */
enum { SHARED_LOGS = 4 };

/* With e_k = exp(z_k - top): the label's z_k - top, and the sum of the other classes' e_k. */
typedef struct {
    per_sample labels, own_gaps, others;
} rivalry;

/* For `width` vectors of samples from vector v on, each with `lanes`. e_k replaces z_k. */
INLINE void weigh_rivals(fr_block *b, piece p, tally *t, rivalry *r, int64_t v, int64_t lanes,
                         const int width) {
    const int64_t n_classes = b->n_outputs;
    real *first = line(p.scores, 0) + v * LANES;
    vec top[ABREAST], label[ABREAST], own_gap[ABREAST], others[ABREAST], lost[ABREAST];
    vec class = ZERO, poison = ZERO; /* exp would hide a score of -inf */
    UNROLLED for (int u = 0; u < width; u++) {
        label[u] = load_first(line(p.y, 0) + (v + u) * LANES, lanes);
        top[u] = load(first + u * LANES), own_gap[u] = splat(NAN), others[u] = lost[u] = ZERO;
    }
    for (int64_t k = 1; k < n_classes; k++)
        UNROLLED for (int u = 0; u < width; u++)
            top[u] = maximum(top[u], load(first + k * p.scores.stride + u * LANES));
    pacer pace = start_pacer(&b->ahead, FR_EXP_LOG_COST * width);
    for (int64_t start = 0; start < n_classes; start += FR_CHAIN) {
        vec chain[ABREAST] = {0};
        for (int64_t k = start; k < MIN(start + FR_CHAIN, n_classes); k++, class += 1) {
            vec gaps = ZERO;
            UNROLLED for (int u = 0; u < width; u++) {
                real *z = first + k * p.scores.stride + u * LANES;
                const vec gap = load(z) - top[u], e = exp_nonpositive(gap);
                const mask is_own = equal(label[u], class);
                own_gap[u] = choose(is_own, gap, own_gap[u]);
                chain[u] = choose(is_own, chain[u], chain[u] + e);
                gaps = u ? gaps + gap : gap;
                store(z, e);
            }
            poison += gaps * 0;
            keep_pace(&pace, 1);
        }
        UNROLLED for (int u = 0; u < width; u++)
            if (start) add_compensated(others + u, lost + u, chain[u]);
            else others[u] = chain[u];
    }
    stop_pacer(&pace);
    t->poison += poison;
    UNROLLED for (int u = 0; u < width; u++)
        r->labels[v + u] = label[u], r->own_gaps[v + u] = own_gap[u], r->others[v + u] = others[u];
}

/* loss = (top - z_label) + log1p(others + (e_label - 1)), where a small loss has e_label = 1.
 * residual = e_k / sum(e), and for the label -others / sum(e). */
INLINE bool softmax_of_labels(fr_block *b, piece p) {
    const int64_t n = p.n_samples, n_vectors = (n + LANES - 1) / LANES;
    rivalry r;
    per_sample weights, excess, factors;
    tally t = {0};
    int64_t v = 0;
    for (; (v + ABREAST) * LANES <= n; v += ABREAST) weigh_rivals(b, p, &t, &r, v, LANES, ABREAST);
    for (; v < n_vectors; v++) weigh_rivals(b, p, &t, &r, v, MIN(n - v * LANES, LANES), 1);
    pacer pace = start_pacer(&b->ahead, FR_EXP_LOG_COST);
    for (v = 0; v < n_vectors; v++) {
        weights[v] = add_weighted(&t, &p, v * LANES, MIN(n - v * LANES, LANES), -r.own_gaps[v]);
        excess[v] = r.others[v] + (exp_nonpositive(r.own_gaps[v]) - 1);
        factors[v] = weights[v] / (1 + excess[v]);
        keep_pace(&pace, 1);
    }
    stop_pacer(&pace);
    for (v = 0; !p.weight && (v + SHARED_LOGS) * LANES <= n; v += SHARED_LOGS) {
        vec product = excess[v]; /* of the 1 + excess, less 1 */
        UNROLLED for (int u = 1; u < SHARED_LOGS; u++)
            product += product * excess[v + u] + excess[v + u];
        t.logs += log1p_nonnegative(product);
    }
    for (; v < n_vectors; v++) t.logs += weigh(weights[v], log1p_nonnegative(excess[v]));
    for (int64_t k = 0; k < b->n_outputs; k++) {
        real *e = line(p.scores, k);
        vec residual_sum = ZERO;
        for (v = 0; v < n_vectors; v++, e += LANES) {
            const vec miss = choose(equal(r.labels[v], splat((real)k)), -r.others[v], load(e));
            const vec residual = weigh(factors[v], miss);
            store(e, residual);
            residual_sum += residual;
        }
        add_to(b->intercept_lanes, k, residual_sum);
    }
    return finish(&t, b);
}

/* The sum of y_k (top - z_k); and of y_k, with what its rounding lost beside the largest y_k. */
INLINE vec gap_of_rows(strip classes, fr_lines y, int64_t lanes, vec top, vec *y_sum, vec *y_lost,
                       tally *t) {
    vec gap = ZERO, largest = ZERO, others = ZERO;
    for (int64_t first = 0; first < classes.count; first += FR_CHAIN) {
        vec gap_chain = ZERO, y_chain = ZERO;
        for (int64_t k = first; k < MIN(first + FR_CHAIN, classes.count); k++) {
            vec y_k = load_first(line(y, k), lanes);
            require_nonnegative(t, y_k);
            gap_chain += y_k * (top - load(classes.scores + k * classes.stride));
            y_chain += minimum(largest, y_k);
            largest = maximum(largest, y_k);
        }
        gap += gap_chain;
        others += y_chain;
    }
    *y_sum = largest + others;
    *y_lost = (largest - *y_sum) + others;
    vec slack = (real)FR_ROW_SUM_TOLERANCE - absolute(*y_sum - 1);
    require_nonnegative(t, choose(first_lanes(lanes), slack, ZERO));
    return gap;
}

/* With e_k = exp(z_k - top) and sum(e) = 1 + excess:
 * loss = sum(y_k (top - z_k)) + sum(y) log1p(excess), residual = sum(y) e_k / sum(e) - y_k. */
INLINE bool softmax_of_rows(fr_block *b, piece p) {
    const int64_t n = p.n_samples, n_vectors = (n + LANES - 1) / LANES;
    const fr_lines scores = p.scores, y = p.y;
    per_sample y_sums, y_lost, excess, factors;
    tally t = {0};
    for (int64_t v = 0, i = 0; v < n_vectors; v++, i += LANES) {
        const int64_t lanes = MIN(n - i, LANES);
        const strip classes = {line(scores, 0) + i, line(scores, 0) + i, b->n_outputs,
                               scores.stride};
        const vec top = top_score(classes, splat(-INFINITY));
        const vec gap =
            gap_of_rows(classes, lines_from(y, 0, i), lanes, top, y_sums + v, y_lost + v, &t);
        factors[v] = add_weighted(&t, &p, i, lanes, gap);
        excess[v] = excess_over_one(exponentiate(classes, top, (exp_sum){0}, true));
        read_ahead(&b->ahead, FR_EXP_LOG_COST * classes.count);
    }
    for (int64_t v = 0; v < n_vectors; v++) {
        vec log_sum = log1p_nonnegative(excess[v]);
        t.poison += excess[v] * 0;
        t.logs += weigh(factors[v], y_sums[v] * log_sum);
        factors[v] /= 1 + excess[v];
    }
    for (int64_t k = 0; k < b->n_outputs; k++) {
        real *e = line(scores, k);
        vec residual_sum = ZERO;
        for (int64_t v = 0, i = 0; v < n_vectors; v++, i += LANES) {
            vec y_k = load_first(line(y, k) + i, MIN(n - i, LANES)), e_k = load(e + i);
            vec miss = (e_k * y_sums[v] - y_k) + e_k * y_lost[v];
            vec residual = weigh(factors[v], miss - y_k * excess[v]);
            store(e + i, residual);
            residual_sum += residual;
        }
        add_to(b->intercept_lanes, k, residual_sum);
    }
    return finish(&t, b);
}

INLINE piece piece_at(const fr_block *b, int64_t i) {
    return (piece){MIN(b->n_samples - i, FR_CHAIN * LANES), lines_from(b->scores, 0, i),
                   lines_from(b->y, 0, i), b->weight ? (const real *)b->weight + i : NULL};
}

#define DEFINE_LOSS(name, of_piece) \
    static bool name(fr_block *b) { \
        bool valid = true; \
        for (int64_t i = 0; i < b->n_samples; i += FR_CHAIN * LANES) { \
            const piece p = piece_at(b, i); \
            valid &= of_piece; \
        } \
        return valid; \
    }
DEFINE_LOSS(squared_loss, separate_loss(b, p, squared, false))
DEFINE_LOSS(logistic_loss, separate_loss(b, p, logistic, true))
DEFINE_LOSS(softmax_indices_loss, softmax_of_labels(b, p))
DEFINE_LOSS(softmax_rows_loss, softmax_of_rows(b, p))

#endif
