/* Forward and backward products on a block of CSR rows.
 *
 * The gradient is summed in doubles: it may be too long to fold after every few rows. */
#ifndef FASTREG_SPARSE_H
#define FASTREG_SPARSE_H

#include "kernels.h"
#include "pack.h"
#include "shuffles.h"
#include "simd.h"

/* Vectors of outputs held in registers while a row is read. */
enum { SPARSE_WIDTH = 4 };
enum { FEATURES_AHEAD = 24, CACHED_PARAMETERS = 1 << 15 };

INLINE int64_t index_at(const void *indices, int64_t i, const bool wide) {
    return wide ? ((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
}

/* Calls f with the block's index width as its last argument, and that a constant. */
#define BY_INDEX_WIDTH(f, b, ...) \
    (b->columns.wide ? f(b, __VA_ARGS__, true) : f(b, __VA_ARGS__, false))

INLINE bool columns_in_bounds(const fr_block *b, int64_t n, const bool wide) {
    const uint64_t last = (uint64_t)(wide ? b->n_features : MIN(b->n_features, 1LL << 31)) - 1;
    uint64_t signs64 = 0; /* a negative index, or one past the last, sets the top bit */
    uint32_t signs32 = 0;
    for (int64_t p = 0; p < n; p++) {
        const uint64_t column = (uint64_t)index_at(b->columns.data, p, wide);
        if (wide) signs64 |= column | (last - column);
        else signs32 |= (uint32_t)column | ((uint32_t)last - (uint32_t)column);
    }
    return signs64 <= INT64_MAX && signs32 <= INT32_MAX;
}

/* Points the block at its rows from `start` on, whose values begin at position `*first`.
 * False if any of their indices is out of bounds. */
static bool locate_rows(fr_block *b, fr_indices indptr, fr_indices columns, int64_t n_stored,
                        int64_t start, int64_t *first) {
    const int64_t begin = *first = index_at(indptr.data, start, indptr.wide), n = b->n_samples;
    int64_t *restrict row_starts = b->row_starts;
    uint64_t signs = (uint64_t)begin;
    row_starts[0] = 0;
    for (int64_t i = 0; i < n; i++) {
        const uint64_t from = (uint64_t)index_at(indptr.data, start + i, indptr.wide);
        const uint64_t to = (uint64_t)index_at(indptr.data, start + i + 1, indptr.wide);
        signs |= to | (to - from);
        row_starts[i + 1] = (int64_t)(to - (uint64_t)begin);
    }
    if (signs > INT64_MAX || row_starts[n] > n_stored - begin) return false;
    b->columns = columns;
    b->columns.data = (const char *)columns.data + begin * (columns.wide ? 8 : 4);
    return BY_INDEX_WIDTH(columns_in_bounds, b, row_starts[n]);
}

/* out = values - centre[column] */
static void shift_values(const fr_block *b, const void *centre, void *out) {
    const real *values = b->values, *of_feature = centre;
    for (int64_t p = 0; p < b->row_starts[b->n_samples]; p++)
        ((real *)out)[p] = values[p] - of_feature[index_at(b->columns.data, p, b->columns.wide)];
}

/* One output at a time. A row's length cannot be predicted, so the scalar loops run straight
 * through the block, and only vector code, two vectors a step, knows of rows.
 * They also prefetch the next block, taking it to be as long as this one. */

/* The terms from p to `end`, summed into one vector. */
INLINE vec row_terms(const real *terms, int64_t p, int64_t end) {
    const int64_t begin = p;
    vec total = ZERO, lost = ZERO;
    do {
        vec even = ZERO, odd = ZERO;
        const int64_t chain_end = MIN(p + FR_CHAIN * LANES, end);
        do {
            even += choose(lanes_below(end - p), load(terms + p), ZERO);
            odd += choose(lanes_below(end - p - LANES), load(terms + p + LANES), ZERO);
        } while ((p += 2 * LANES) < chain_end);
        if (end - begin <= FR_CHAIN * LANES) return even + odd;
        add_compensated(&total, &lost, even + odd);
    } while (p < end);
    return total;
}

INLINE void forward_output(fr_block *b, int64_t k, const bool wide) {
    const int64_t n = b->n_samples, *row_starts = b->row_starts, n_values = row_starts[n];
    const real *coef = line(b->coef, k);
    const void *columns = b->columns.data;
    real *terms = b->terms;
    const real *values = b->values;
    OPAQUE(coef);
    int64_t p = 0;
    for (; p + GROUP * 4 <= n_values; p += GROUP * 4) {
        /* Scalar loads beat the gather instructions. */
        UNROLLED for (int64_t g = p; g < p + GROUP * 4; g += GROUP) {
            group picked;
            UNROLLED for (int t = 0; t < GROUP; t++)
                LANE(picked, t) = coef[index_at(columns, g + t, wide)];
            *(group *)(terms + g) = picked * *(const group *)(values + g);
        }
        __builtin_prefetch(values + n_values + p);
    }
    for (; p < n_values; p++) terms[p] = values[p] * coef[index_at(columns, p, wide)];
    for (int64_t i = 0; i < n; i += LANES) {
        vec sums[LANES];
        for (int64_t r = 0; r < LANES; r++)
            sums[r] = i + r < n ? row_terms(terms, row_starts[i + r], row_starts[i + r + 1]) : ZERO;
        sum_lanes_of_each(sums, LANES);
        store(line(b->scores, k) + i, sums[0] + ((const real *)b->intercept)[k]);
    }
}

INLINE void backward_output(fr_block *b, int64_t k, const bool wide) {
    const int64_t n = b->n_samples, *row_starts = b->row_starts, n_values = row_starts[n];
    const real *residuals = line(b->scores, k), *restrict values = b->values;
    const void *columns = b->columns.data;
    double *gradient = (double *)b->gradient.data + k * b->gradient.stride;
    real *restrict terms = b->terms;
    for (int64_t i = 0; i < n; i++) { /* what runs over, the next row overwrites */
        const vec residual = splat(residuals[i]);
        int64_t p = row_starts[i];
        do {
            store(terms + p, residual);
            store(terms + p + LANES, residual);
        } while ((p += 2 * LANES) < row_starts[i + 1]);
    }
    for (int64_t p = 0; p < n_values; p++) terms[p] *= values[p];
    OPAQUE(gradient);
    int64_t p = 0;
    for (; p + 8 <= n_values; p += 8) {
        UNROLLED for (int t = 0; t < 8; t++)
            gradient[index_at(columns, p + t, wide)] += terms[p + t];
        __builtin_prefetch((const char *)columns + (n_values + p) * (wide ? 8 : 4));
    }
    for (; p < n_values; p++) gradient[index_at(columns, p, wide)] += terms[p];
}

/* scores = coef X^T + intercept */
static void forward_sparse(fr_block *b) {
    for (int64_t k = 0; k < b->n_outputs; k++) BY_INDEX_WIDTH(forward_output, b, k);
}

/* gradient += residuals X */
static void backward_sparse(fr_block *b) {
    for (int64_t k = 0; k < b->n_outputs; k++) BY_INDEX_WIDTH(backward_output, b, k);
}

/* Several outputs at once, with coef and the gradient transposed: a line for each feature. */

INLINE int64_t values_to_prefetch(const fr_block *b) {
    return b->n_features * b->n_outputs > CACHED_PARAMETERS ? b->row_starts[b->n_samples] : 0;
}

/* Asks for the line that value p + FEATURES_AHEAD will need, for it is seldom in a near cache. */
INLINE void prefetch_feature(const char *lines, int64_t step, int64_t n_bytes, const void *columns,
                             int64_t p, int64_t n_values, const bool wide) {
    if (p + FEATURES_AHEAD >= n_values) return;
    const char *ahead = lines + index_at(columns, p + FEATURES_AHEAD, wide) * step;
    UNROLLED for (int at = 0; at < n_bytes; at += FR_CACHE_LINE) __builtin_prefetch(ahead + at);
}

/* by_sample[i][k:] = intercept[k:] + sum over row i of value * coef[column][k:], for `width`
 * vectors. The last may run into the next feature's line; those lanes are never used. */
INLINE void forward_outputs(fr_block *b, int64_t k, const int width, const bool wide) {
    const real *values = b->values, *intercept = b->intercept;
    const void *columns = b->columns.data;
    const fr_lines coef = lines_from(b->coef, 0, k);
    const int64_t n_ahead = values_to_prefetch(b);
    for (int64_t i = 0, p = 0; i < b->n_samples; i++) {
        vec scores[SPARSE_WIDTH], lost[SPARSE_WIDTH] = {0};
        UNROLLED for (int v = 0; v < width; v++) {
            const int64_t at = k + v * LANES;
            scores[v] = load_first(intercept + at, MIN(b->n_outputs - at, LANES));
        }
        for (const int64_t row_end = b->row_starts[i + 1]; p < row_end;) {
            vec sums[SPARSE_WIDTH] = {0};
            for (const int64_t end = MIN(p + CHAIN, row_end); p < end; p++) {
                prefetch_feature(coef.data, coef.stride * sizeof(real), width * sizeof(vec),
                                 columns, p, n_ahead, wide);
                const real *from = line(coef, index_at(columns, p, wide));
                UNROLLED for (int v = 0; v < width; v++)
                    sums[v] += values[p] * load(from + v * LANES);
            }
            UNROLLED for (int v = 0; v < width; v++) add_compensated(scores + v, lost + v, sums[v]);
        }
        UNROLLED for (int v = 0; v < width; v++)
            store(line(b->by_sample, i) + k + v * LANES, scores[v]);
    }
}

/* gradient[column][k:] += value * by_sample[i][k:], for `width` vectors of doubles. */
INLINE void backward_outputs(fr_block *b, int64_t k, const int width, const bool wide) {
    const real *values = b->values;
    const void *columns = b->columns.data;
    double *gradient = (double *)b->gradient.data + k;
    const int64_t stride = b->gradient.stride;
    const int64_t n_ahead = values_to_prefetch(b);
    for (int64_t i = 0, p = 0; i < b->n_samples; i++) {
        double_vec residuals[SPARSE_WIDTH];
        UNROLLED for (int v = 0; v < width; v++)
            residuals[v] = load_doubles(line(b->by_sample, i) + k + v * DOUBLE_LANES);
        for (const int64_t end = b->row_starts[i + 1]; p < end; p++) {
            prefetch_feature((const char *)gradient, stride * sizeof(double), width * sizeof(vec),
                             columns, p, n_ahead, wide);
            double_vec *to = (double_vec *)(gradient + index_at(columns, p, wide) * stride);
            const double value = values[p];
            UNROLLED for (int v = 0; v < width; v++) to[v] += value * residuals[v];
        }
    }
}

#define EACH_OUTPUT_TILE(f, b, lanes) \
    for (int64_t k = 0; k < b->n_outputs; k += SPARSE_WIDTH * lanes) { \
        switch ((b->n_outputs - k + lanes - 1) / lanes) { \
        case 1: BY_INDEX_WIDTH(f, b, k, 1); break; \
        case 2: BY_INDEX_WIDTH(f, b, k, 2); break; \
        case 3: BY_INDEX_WIDTH(f, b, k, 3); break; \
        default: BY_INDEX_WIDTH(f, b, k, SPARSE_WIDTH); \
        } \
    }

static void forward_sparse_by_feature(fr_block *b) {
    EACH_OUTPUT_TILE(forward_outputs, b, LANES)
    transpose(b->by_sample, b->n_samples, b->n_outputs, b->scores, NULL);
}

static void backward_sparse_by_feature(fr_block *b) {
    transpose(b->scores, b->n_outputs, b->n_samples, b->by_sample, NULL);
    EACH_OUTPUT_TILE(backward_outputs, b, DOUBLE_LANES)
}

/* Moves the gradient of one row's columns to `sums`. Doing so for a random row now and then
 * keeps every column's chain of additions short, as each is picked as often as it occurs. */
static void fold_row(const fr_block *b, fr_layout layout, int64_t row, double *sums) {
    const int64_t stride = b->gradient.stride;
    double *recent = b->gradient.data;
    for (int64_t p = b->row_starts[row]; p < b->row_starts[row + 1]; p++) {
        const int64_t column = index_at(b->columns.data, p, b->columns.wide);
        for (int64_t k = 0; k < b->n_outputs; k++) {
            const int64_t at = layout == FR_SPARSE ? k * stride + column : column * stride + k;
            sums[at] += recent[at];
            recent[at] = 0;
        }
    }
}

#endif
