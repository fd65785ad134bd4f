/* Forward and backward products on a dense block.
 *
 * Two products serve both memory orders, with their roles swapped. Vectors always run along the
 * lines of X: a product either combines those lines, or takes dot products with them. */
#ifndef FASTREG_DENSE_H
#define FASTREG_DENSE_H

#include "kernels.h"
#include "pack.h"
#include "simd.h"
#include "sums.h"
#include "tiles.h"

/* Lines combined, and elements of a dot product, at a time: what L1 holds of a tile's inputs. */
enum { SLAB_LINES = 128, SLAB_LENGTH = 64 * LANES };
/* Lines at a time where X comes from afar, and its tiles prefetch the next ones. */
enum { STREAMED_SLAB_LINES = 32, STREAMED_DOT_LINES = 32 };

/* The next tiles to take from what is left: how many, and their size. */
typedef struct {
    int64_t count, size;
} tiling;

/* Tiles as large as can be, but of nearly equal size, since a thin one is slow. */
INLINE tiling next_tiles(int64_t left, const int64_t most) {
    if (left <= most) return (tiling){1, left};
    const int64_t n_tiles = (left + most - 1) / most;
    int64_t size = most;
    while ((size - 1) * n_tiles >= left) size--;
    return (tiling){left - (size - 1) * n_tiles, size};
}

INLINE tiling next_lines(const product *p, int64_t left, int64_t n_outputs) {
    if (n_outputs > 1) return next_tiles(left, TILE_WIDTH);
    if (left >= SINGLE_WIDTH) return (tiling){left / SINGLE_WIDTH, SINGLE_WIDTH};
    return (tiling){1, is_narrow(p->X_type) ? left & -left : left};
}

INLINE void combine_for_one(product p) {
    do {
        const tiling lines = next_lines(&p, p.n_lines, 1);
        tiles_for(&p, 1, lines.size).combine(&p, lines.count);
        const int64_t done = lines.count * lines.size;
        p.X = X_from(&p, done, 0, type_of(&p));
        p.factors = lines_from(p.factors, 0, done);
        p.n_lines -= done;
        p.start = NULL;
    } while (p.n_lines > 0);
}

INLINE void combine_lines(const product whole, int64_t n_outputs) {
    if (n_outputs == 1) {
        combine_for_one(whole);
        return;
    }
    product part = whole;
    const tiling first = next_tiles(n_outputs, TILE_OUTPUTS);
    const bool is_one_call = first.count * first.size == n_outputs;
    const int64_t slab = whole.prefetch_bytes ? STREAMED_SLAB_LINES : SLAB_LINES;
    for (int64_t l = 0; l == 0 || l < whole.n_lines; l += slab) {
        part.n_lines = MIN(slab, whole.n_lines - l);
        for (int64_t i = 0, width; i < whole.length; i += part.n_strips * width * LANES) {
            const tiling strips = next_tiles((whole.length - i + LANES - 1) / LANES, TILE_WIDTH);
            width = strips.size;
            /* Where a call has little to do, it takes several strips. */
            part.n_strips = is_one_call || part.n_lines <= STREAMED_SLAB_LINES ? strips.count : 1;
            part.X = lines_from(whole.X, l, i);
            part.length = whole.length - i;
            for (int64_t k = 0; k < n_outputs;) {
                const tiling outputs = next_tiles(n_outputs - k, TILE_OUTPUTS);
                part.out = lines_from(whole.out, k, i);
                part.factors = lines_from(whole.factors, k, l);
                part.start = whole.start && l == 0 ? whole.start + k : NULL;
                part.prefetch_bytes = k ? 0 : whole.prefetch_bytes;
                TILES[outputs.size][width].combine(&part, outputs.count);
                k += outputs.count * outputs.size;
            }
        }
    }
}

INLINE void dot_lines(const product whole, int64_t n_outputs) {
    product part = whole;
    for (int64_t i = 0; i < whole.length; i += SLAB_LENGTH) {
        part.length = MIN(SLAB_LENGTH, whole.length - i);
        for (int64_t k = 0, height; k < n_outputs; k += height) {
            height = next_tiles(n_outputs - k, TILE_OUTPUTS).size;
            part.factors = lines_from(whole.factors, k, i);
            part.start = whole.start && i == 0 ? whole.start + k : NULL;
            part.prefetch_bytes = k ? 0 : whole.prefetch_bytes;
            for (int64_t l = 0; l < whole.n_lines;) {
                const tiling across = next_lines(&whole, whole.n_lines - l, n_outputs);
                part.out = lines_from(whole.out, k, l);
                part.X = X_from(&whole, l, i, type_of(&whole));
                tiles_for(&whole, height, across.size).dot(&part, across.count);
                l += across.count * across.size;
            }
        }
    }
}

INLINE product product_on(fr_block *b, const fr_layout layout, const bool forward) {
    const bool by_rows = layout == FR_ROW_MAJOR;
    return (product){.out = forward ? b->scores : b->gradient,
                     .factors = forward ? b->coef : b->scores,
                     .X = b->X[layout],
                     .n_lines = by_rows ? b->n_samples : b->n_features,
                     .length = by_rows ? b->n_features : b->n_samples,
                     .start = forward ? b->intercept : NULL,
                     .prefetch_bytes = forward ? b->ahead.forward_bytes : b->ahead.backward_bytes,
                     .X_type = b->X_type,
                     .n_strips = 1,
                     .ahead = &b->ahead};
}

/* scores = coef X^T + intercept. Over many features, panel by panel, with the sum in doubles. */
INLINE void forward(fr_block *b, const fr_layout layout) {
    const int64_t panel = FR_PANEL * (FR_REAL_BITS == 32 ? 1 : 32) *
                          (layout == FR_ROW_MAJOR ? LANES : 1) * (b->n_outputs > 1 ? 2 : 1);
    const int64_t n_scores = b->n_outputs * b->scores.stride;
    product p = product_on(b, layout, true);
    for (int64_t first = 0; first == 0 || first < b->n_features; first += panel) {
        if (layout == FR_ROW_MAJOR) {
            p.length = MIN(panel, b->n_features - first);
            dot_lines(p, b->n_outputs);
            p.X = X_from(&p, 0, p.length, type_of(&p));
        } else {
            p.n_lines = MIN(panel, b->n_features - first);
            combine_lines(p, b->n_outputs);
            p.X = X_from(&p, p.n_lines, 0, type_of(&p));
        }
        if (b->n_features <= panel) return;
        fold(b->scores.data, b->score_sums, n_scores, first > 0);
        p.factors = lines_from(p.factors, 0, MIN(panel, b->n_features - first));
        p.start = NULL;
    }
    scale(b->score_sums, 1, b->scores.data, n_scores);
}

static void forward_col_major(fr_block *b) { forward(b, FR_COL_MAJOR); }
static void forward_row_major(fr_block *b) { forward(b, FR_ROW_MAJOR); }

/* gradient += residuals X */
static void backward_col_major(fr_block *b) {
    product p = product_on(b, FR_COL_MAJOR, false);
    /* With a few lines at a time, they come from L1 for all but the first outputs. */
    const bool has_slabs = p.prefetch_bytes && b->n_outputs > TILE_OUTPUTS;
    for (int64_t left = b->n_features; left > 0; left -= p.n_lines) {
        p.n_lines = has_slabs ? MIN(STREAMED_DOT_LINES, left) : left;
        dot_lines(p, b->n_outputs);
        p.X = lines_from(p.X, p.n_lines, 0);
        p.out = lines_from(p.out, 0, p.n_lines);
    }
}

static void backward_row_major(fr_block *b) {
    combine_lines(product_on(b, FR_ROW_MAJOR, false), b->n_outputs);
}

#endif
