/* Forward and backward products on a dense block.
 *
 * Two products serve both memory orders, with their roles swapped. Vectors always run along the
 * lines of X: a product either combines those lines, or takes dot products with them. */
#ifndef FASTREG_DENSE_H
#define FASTREG_DENSE_H

#include "kernels.h"
#include "pack.h"
#include "read_ahead.h"
#include "simd.h"

/* A tile keeps its sums in registers: TILE_OUTPUTS x TILE_WIDTH, or 1 x SINGLE_WIDTH. */
enum { TILE_OUTPUTS = REGISTERS == 32 ? 6 : 3, TILE_WIDTH = 4, SINGLE_WIDTH = 8 };
/* Lines combined, and elements of a dot product, at a time: what L1 holds of a tile's inputs. */
enum { SLAB_LINES = 128, SLAB_LENGTH = 64 * LANES };
enum { CHAIN = FR_REAL_BITS == 32 ? FR_CHAIN : SLAB_LINES };

/* `factors` are the coefficients on the way forward, and the residuals on the way back. */
typedef struct {
    fr_lines out, factors, X;
    int64_t n_lines, length;
    bool overwrite;
    fr_ahead *ahead;
} product;

INLINE fr_lines lines_from(fr_lines lines, int64_t first_line, int64_t first_element) {
    return (fr_lines){line(lines, first_line) + first_element, lines.stride};
}

/* out[k][:] += sum over l of factors[k][l] * X[l][:], for `width` vectors of X's lines. */
INLINE void combine_tile(const product *p, const int n_outputs, const int width) {
    const fr_lines out = p->out, factors = p->factors, X = p->X;
    const int64_t n_lines = p->n_lines, last_lanes = p->length - (width - 1) * LANES;
    for (int64_t first = 0; first < n_lines; first += CHAIN) {
        const int64_t end = MIN(first + CHAIN, n_lines);
        vec sums[TILE_OUTPUTS][SINGLE_WIDTH];
        UNROLLED for (int k = 0; k < n_outputs; k++)
            UNROLLED for (int v = 0; v < width; v++) sums[k][v] = ZERO;
        for (int64_t l = first; l < end; l++) {
            vec x[SINGLE_WIDTH];
            UNROLLED for (int v = 0; v < width; v++)
                x[v] = load_first(line(X, l) + v * LANES, v == width - 1 ? last_lanes : LANES);
            UNROLLED for (int k = 0; k < n_outputs; k++)
                UNROLLED for (int v = 0; v < width; v++) sums[k][v] += line(factors, k)[l] * x[v];
        }
        const bool add = first > 0 || !p->overwrite;
        UNROLLED for (int k = 0; k < n_outputs; k++) {
            UNROLLED for (int v = 0; v < width; v++) {
                real *to = line(out, k) + v * LANES;
                store(to, add ? load(to) + sums[k][v] : sums[k][v]);
            }
        }
        read_ahead(p->ahead, (end - first) * n_outputs * width);
    }
}

INLINE void dot_step(vec *sums, fr_lines factors, fr_lines X, int64_t i, int64_t lanes,
                     const int n_outputs, const int width) {
    vec f[TILE_OUTPUTS];
    UNROLLED for (int k = 0; k < n_outputs; k++) f[k] = load_first(line(factors, k) + i, lanes);
    UNROLLED for (int l = 0; l < width; l++) {
        vec x = load_first(line(X, l) + i, lanes);
        UNROLLED for (int k = 0; k < n_outputs; k++) sums[k * width + l] += f[k] * x;
    }
}

/* out[k][l] += factors[k] . X[l], for `width` lines of X. */
INLINE void dot_tile(const product *p, const int n_outputs, const int width) {
    const fr_lines out = p->out, factors = p->factors, X = p->X;
    const int64_t length = p->length;
    vec sums[TILE_OUTPUTS * TILE_WIDTH];
    UNROLLED for (int s = 0; s < n_outputs * width; s++) sums[s] = ZERO;
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) dot_step(sums, factors, X, i, LANES, n_outputs, width);
    if (i < length) dot_step(sums, factors, X, i, length - i, n_outputs, width);

    sum_lanes_of_each(sums, n_outputs * width);
    real dots[TILE_OUTPUTS * TILE_WIDTH + LANES];
    UNROLLED for (int s = 0; s < n_outputs * width; s += LANES) store(dots + s, sums[s / LANES]);
    const bool overwrite = p->overwrite;
    UNROLLED for (int k = 0; k < n_outputs; k++) {
        real *restrict to = line(out, k);
        if (overwrite) memcpy(to, dots + k * width, width * sizeof(real));
        else UNROLLED for (int l = 0; l < width; l++) to[l] += dots[k * width + l];
    }
    read_ahead(p->ahead, (length / LANES + FR_REDUCE_COST) * n_outputs * width);
}

/* Each tile size is a function of its own, so that each has all the registers to itself. */
#define EACH_WIDTH(f, k) f(k, 1) f(k, 2) f(k, 3) f(k, 4)
#define NARROW_TILES(f) f(1, 8) EACH_WIDTH(f, 1) EACH_WIDTH(f, 2) EACH_WIDTH(f, 3)
#if REGISTERS == 32
#define EACH_TILE(f) NARROW_TILES(f) EACH_WIDTH(f, 4) EACH_WIDTH(f, 5) EACH_WIDTH(f, 6)
#else
#define EACH_TILE(f) NARROW_TILES(f)
#endif
#define DEFINE_TILES(k, w) \
    static void combine_##k##_##w(const product *p) { combine_tile(p, k, w); } \
    static void dot_##k##_##w(const product *p) { dot_tile(p, k, w); }
#define LIST_TILES(k, w) [k][w] = {combine_##k##_##w, dot_##k##_##w},
EACH_TILE(DEFINE_TILES)
static const struct {
    void (*combine)(const product *), (*dot)(const product *);
} TILES[TILE_OUTPUTS + 1][SINGLE_WIDTH + 1] = {EACH_TILE(LIST_TILES)};

/* The size of the next tile. The last two share what is left, since a thin tile is slow. */
INLINE int64_t next_tile(int64_t left, int64_t most) {
    return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

INLINE int64_t next_width(int64_t left, int64_t n_outputs) {
    return n_outputs == 1 && left >= SINGLE_WIDTH ? SINGLE_WIDTH : next_tile(left, TILE_WIDTH);
}

static void combine_lines(product whole, int64_t n_outputs) {
    product tile = whole;
    for (int64_t l = 0; l < whole.n_lines; l += SLAB_LINES, tile.overwrite = false) {
        tile.n_lines = MIN(SLAB_LINES, whole.n_lines - l);
        for (int64_t i = 0, width; i < whole.length; i += width * LANES) {
            width = next_width((whole.length - i + LANES - 1) / LANES, n_outputs);
            tile.length = MIN(width * LANES, whole.length - i);
            tile.X = lines_from(whole.X, l, i);
            for (int64_t k = 0, height; k < n_outputs; k += height) {
                height = next_tile(n_outputs - k, TILE_OUTPUTS);
                tile.out = lines_from(whole.out, k, i);
                tile.factors = lines_from(whole.factors, k, l);
                TILES[height][width].combine(&tile);
            }
        }
    }
}

static void dot_lines(product whole, int64_t n_outputs) {
    product tile = whole;
    for (int64_t i = 0; i < whole.length; i += SLAB_LENGTH, tile.overwrite = false) {
        tile.length = MIN(SLAB_LENGTH, whole.length - i);
        for (int64_t k = 0, height; k < n_outputs; k += height) {
            height = next_tile(n_outputs - k, TILE_OUTPUTS);
            tile.factors = lines_from(whole.factors, k, i);
            for (int64_t l = 0, width; l < whole.n_lines; l += width) {
                width = next_width(whole.n_lines - l, n_outputs);
                tile.out = lines_from(whole.out, k, l);
                tile.X = lines_from(whole.X, l, i);
                TILES[height][width].dot(&tile);
            }
        }
    }
}

INLINE product product_on(fr_block *b, fr_layout layout, bool forward) {
    const bool by_rows = layout == FR_ROW_MAJOR;
    return (product){.out = forward ? b->scores : b->gradient,
                     .factors = forward ? b->coef : b->scores,
                     .X = b->X[layout],
                     .n_lines = by_rows ? b->n_samples : b->n_features,
                     .length = by_rows ? b->n_features : b->n_samples,
                     .overwrite = forward,
                     .ahead = &b->ahead};
}

/* scores = coef X^T */
static void forward_col_major(fr_block *b) {
    combine_lines(product_on(b, FR_COL_MAJOR, true), b->n_outputs);
}

static void forward_row_major(fr_block *b) {
    dot_lines(product_on(b, FR_ROW_MAJOR, true), b->n_outputs);
}

/* gradient += residuals X */
static void backward_col_major(fr_block *b) {
    dot_lines(product_on(b, FR_COL_MAJOR, false), b->n_outputs);
}

static void backward_row_major(fr_block *b) {
    combine_lines(product_on(b, FR_ROW_MAJOR, false), b->n_outputs);
}

#endif
