/* Forward and backward products on a block of CSR rows.
 *
 * The gradient is summed in doubles: it may be too long to fold after every few rows. */
#ifndef FASTREG_SPARSE_H
#define FASTREG_SPARSE_H

#include "kernels.h"
#include "pack.h"
#include "simd.h"

/* Vectors of outputs held in registers while a row is read. */
enum { SPARSE_WIDTH = 4 };

INLINE int64_t index_at(const void *indices, int64_t i, const bool wide) {
    return wide ? ((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
}

INLINE bool all_below(const void *indices, int64_t n, int64_t bound, const bool wide) {
    uint64_t top64 = 0;
    uint32_t top32 = 0;
    for (int64_t i = 0; i < n; i++) {
        const int64_t index = index_at(indices, i, wide);
        if (wide) top64 |= (uint64_t)index | ((uint64_t)bound - 1 - (uint64_t)index);
        else top32 = (uint32_t)index > top32 ? (uint32_t)index : top32;
    }
    return n == 0 || (wide ? top64 <= INT64_MAX : top32 <= INT32_MAX && top32 < bound);
}

/* Points the block at its rows from `start` on, whose values begin at position `*first`.
 * False if any of their indices is out of bounds. */
static bool locate_rows(fr_block *b, fr_indices indptr, fr_indices columns, int64_t n_stored,
                        int64_t start, int64_t *first) {
    const int64_t begin = *first = index_at(indptr.data, start, indptr.wide);
    int64_t end = begin;
    if (begin < 0) return false;
    for (int64_t i = 0; i <= b->n_samples; i++) {
        const int64_t next = index_at(indptr.data, start + i, indptr.wide);
        if (next < end) return false;
        end = next;
        b->row_starts[i] = next - begin;
    }
    if (end > n_stored) return false;
    const void *own = (const char *)columns.data + begin * (columns.wide ? 8 : 4);
    b->columns = (fr_indices){own, columns.wide};
    return columns.wide ? all_below(own, end - begin, b->n_features, true)
                        : all_below(own, end - begin, b->n_features, false);
}

INLINE void forward_one_output(fr_block *b, const bool wide) {
    const real *values = b->values, *coef = b->coef.data;
    const void *columns = b->columns.data;
    const real intercept = *(const real *)b->intercept;
    real *scores = b->scores.data;
    for (int64_t i = 0, p = 0; i < b->n_samples; i++) {
        const int64_t row_end = b->row_starts[i + 1];
        double score = intercept;
        while (p < row_end) {
            const int64_t end = MIN(p + 4 * FR_CHAIN, row_end);
            real sums[4] = {0};
            for (; p + 4 <= end; p += 4)
                UNROLLED for (int s = 0; s < 4; s++)
                    sums[s] += values[p + s] * coef[index_at(columns, p + s, wide)];
            for (; p < end; p++) sums[0] += values[p] * coef[index_at(columns, p, wide)];
            score += (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
        scores[i] = (real)score;
    }
}

INLINE void backward_one_output(fr_block *b, const bool wide) {
    const real *values = b->values, *residuals = b->scores.data;
    const void *columns = b->columns.data;
    double *gradient = b->gradient.data;
    for (int64_t i = 0, p = 0; i < b->n_samples; i++) {
        const double residual = residuals[i];
        for (const int64_t end = b->row_starts[i + 1]; p < end; p++)
            gradient[index_at(columns, p, wide)] += residual * values[p];
    }
}

/* by_sample[i][k:] = sum over row i of value * coef[column][k:], for `width` vectors.
 * The last may run into the next feature's line; those lanes are never used. */
INLINE void forward_outputs(fr_block *b, int64_t k, const int width, const bool wide) {
    const real *values = b->values;
    const void *columns = b->columns.data;
    const fr_lines coef = b->coef;
    vec intercept[SPARSE_WIDTH];
    UNROLLED for (int v = 0, at = 0; v < width; v++, at += LANES)
        intercept[v] = load_first((const real *)b->intercept + k + at, MIN(b->n_outputs - k - at, LANES));
    for (int64_t i = 0, p = 0; i < b->n_samples; i++) {
        vec sums[SPARSE_WIDTH] = {0};
        for (const int64_t end = b->row_starts[i + 1]; p < end; p++) {
            const real *from = line(coef, index_at(columns, p, wide)) + k;
            UNROLLED for (int v = 0; v < width; v++) sums[v] += values[p] * load(from + v * LANES);
        }
        UNROLLED for (int v = 0; v < width; v++)
            store(line(b->by_sample, i) + k + v * LANES, sums[v] + intercept[v]);
    }
}

/* gradient[column][k:] += value * by_sample[i][k:], for `width` vectors of doubles. */
INLINE void backward_outputs(fr_block *b, int64_t k, const int width, const bool wide) {
    const real *values = b->values;
    const void *columns = b->columns.data;
    double *gradient = (double *)b->gradient.data + k;
    const int64_t stride = b->gradient.stride;
    for (int64_t i = 0, p = 0; i < b->n_samples; i++) {
        double_vec residuals[SPARSE_WIDTH];
        UNROLLED for (int v = 0; v < width; v++)
            residuals[v] = load_doubles(line(b->by_sample, i) + k + v * DOUBLE_LANES);
        for (const int64_t end = b->row_starts[i + 1]; p < end; p++) {
            double_vec *to = (double_vec *)(gradient + index_at(columns, p, wide) * stride);
            const double value = values[p];
            UNROLLED for (int v = 0; v < width; v++) to[v] += value * residuals[v];
        }
    }
}

INLINE void sparse_tile(fr_block *b, int64_t k, const int width, const bool forward) {
    if (forward) b->columns.wide ? forward_outputs(b, k, width, true) : forward_outputs(b, k, width, false);
    else b->columns.wide ? backward_outputs(b, k, width, true) : backward_outputs(b, k, width, false);
}

INLINE void each_sparse_tile(fr_block *b, const int lanes, const bool forward) {
    for (int64_t k = 0; k < b->n_outputs; k += SPARSE_WIDTH * lanes) {
        switch ((b->n_outputs - k + lanes - 1) / lanes) {
        case 1: sparse_tile(b, k, 1, forward); break;
        case 2: sparse_tile(b, k, 2, forward); break;
        case 3: sparse_tile(b, k, 3, forward); break;
        default: sparse_tile(b, k, SPARSE_WIDTH, forward);
        }
    }
}

/* scores = coef X^T + intercept */
static void forward_sparse(fr_block *b) {
    if (b->n_outputs == 1) {
        b->columns.wide ? forward_one_output(b, true) : forward_one_output(b, false);
    } else {
        each_sparse_tile(b, LANES, true);
        transpose(b->by_sample, b->n_samples, b->n_outputs, b->scores, NULL);
    }
}

/* gradient += residuals X */
static void backward_sparse(fr_block *b) {
    if (b->n_outputs == 1) {
        b->columns.wide ? backward_one_output(b, true) : backward_one_output(b, false);
    } else {
        transpose(b->scores, b->n_outputs, b->n_samples, b->by_sample, NULL);
        each_sparse_tile(b, DOUBLE_LANES, false);
    }
}

/* Moves the gradient of one row's columns to `sums`. Doing so for a random row now and then
 * keeps every column's chain of additions short, as each is picked as often as it occurs. */
static void fold_row(const fr_block *b, int64_t row, double *sums) {
    double *recent = b->gradient.data;
    for (int64_t p = b->row_starts[row]; p < b->row_starts[row + 1]; p++) {
        const int64_t at = index_at(b->columns.data, p, b->columns.wide) * b->gradient.stride;
        for (int64_t k = at; k < at + b->n_outputs; k++) {
            sums[k] += recent[k];
            recent[k] = 0;
        }
    }
}

#endif
