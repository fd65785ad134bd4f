/* The register tiles of the two dense products: lines of X combined, and dotted. */
#ifndef FASTREG_TILES_H
#define FASTREG_TILES_H

#include "kernels.h"
#include "pack.h"
#include "read_ahead.h"
#include "shuffles.h"
#include "simd.h"

/* A tile keeps its sums in registers: TILE_OUTPUTS x TILE_WIDTH, or 1 x SINGLE_WIDTH. */
enum { TILE_OUTPUTS = REGISTERS == 32 ? 6 : 3, TILE_WIDTH = 4, SINGLE_WIDTH = 8 };

/* `factors` are the coefficients on the way forward, and the residuals on the way back.
 * Beyond its present 96 bytes, GCC would clear it by a slow string instruction at each block. */
typedef struct {
    fr_lines out, factors, X;
    int64_t n_lines, length;
    const real *start; /* if not NULL, line k of `out` starts afresh from start[k] */
    fr_ahead *ahead;
    int64_t prefetch_bytes; /* if not 0, each load of X prefetches this far on */
    fr_type X_type;         /* see `type_of` */
    int32_t n_strips; /* tiles side by side, when lines are combined for several outputs */
} product;

INLINE fr_type type_of(const product *p) { return is_narrow(p->X_type) ? p->X_type : OWN_TYPE; }

INLINE fr_lines X_from(const product *p, int64_t l, int64_t i, fr_type type) {
    return (fr_lines){(char *)p->X.data + (l * p->X.stride + i) * size_of(type), p->X.stride};
}

INLINE void prefetch_X(const product *p, int64_t l, int64_t i, const fr_type type) {
    __builtin_prefetch((const void *)((uintptr_t)X_from(p, l, i, type).data + p->prefetch_bytes));
}

/* out[k][:] += sum over l of factors[k][l] * X[l][:], for `width` vectors of X's lines. */
INLINE void combine_tile(product p, pacer *pace, int64_t last_lanes, const bool may_prefetch,
                         const int n_outputs, const int width) {
    int64_t l = 0;
    do {
        const int64_t first = l, end = MIN(l + CHAIN, p.n_lines);
        vec sums[TILE_OUTPUTS][TILE_WIDTH];
        UNROLLED for (int k = 0; k < n_outputs; k++)
            UNROLLED for (int v = 0; v < width; v++) sums[k][v] = ZERO;
        for (; l < end; l++) {
            /* The inner loop's operands stay in registers, so it takes the shorter side. */
            UNROLLED for (int s = 0; s < n_outputs * width; s++) {
                const int k = n_outputs < width ? s % n_outputs : s / width;
                const int v = n_outputs < width ? s / n_outputs : s % width;
                vec x = load_first(line(p.X, l) + v * LANES, v == width - 1 ? last_lanes : LANES);
                sums[k][v] += line(p.factors, k)[l] * in_register(x);
            }
            if (!may_prefetch) continue;
            if (p.prefetch_bytes)
                UNROLLED for (int v = 0; v < width; v++) prefetch_X(&p, l, v * LANES, OWN_TYPE);
            keep_steady_pace(pace);
        }
        real *out = p.out.data;
        UNROLLED for (int k = 0; k < n_outputs; k++, out += p.out.stride) {
            OPAQUE(out);
            if (p.start) UNROLLED for (int v = 0; v < width; v++) sums[k][v] += p.start[k];
            else UNROLLED for (int v = 0; v < width; v++) sums[k][v] += load(out + v * LANES);
            UNROLLED for (int v = 0; v < width; v++) store(out + v * LANES, sums[k][v]);
        }
        catch_up(pace, end - first);
        p.start = NULL;
    } while (l < p.n_lines);
}

INLINE void prefetch_lines(const product *p, int64_t i, const int n_lines, const fr_type type) {
    if (p->prefetch_bytes && (type == OWN_TYPE || i * size_of(type) % FR_CACHE_LINE == 0))
        UNROLLED for (int l = 0; l < n_lines; l++) prefetch_X(p, l, i, type);
}

INLINE void stream_step(const product *p, const vec *factors, int64_t i, int64_t lanes,
                        const int height, const fr_type type) {
    real *out = line(p->out, 0) + i;
    vec sums[2] = {ZERO, ZERO};
    prefetch_lines(p, i, height, type);
    UNROLLED for (int l = 0; l < height; l++) {
        vec term = factors[l] * load_first_as(X_from(p, l, i, type).data, lanes, type);
        sums[l % 2] = l < 2 ? term : sums[l % 2] + term;
    }
    store(out, (p->start ? splat(*p->start) : load(out)) + (sums[0] + sums[1]));
}

/* The same for one output, on `height` whole lines. Each has a load instruction of its own, which
 * is how the CPU's prefetcher tells them apart. */
INLINE void stream_tile(product p, pacer *pace, const int height, const fr_type type) {
    vec factors[SINGLE_WIDTH];
    UNROLLED for (int l = 0; l < height; l++) factors[l] = splat(line(p.factors, 0)[l]);
    int64_t i = 0;
    for (; i + LANES <= p.length; i += LANES) stream_step(&p, factors, i, LANES, height, type);
    if (i < p.length) stream_step(&p, factors, i, p.length - i, height, type);
    keep_pace(pace, (p.length + LANES - 1) / LANES);
}

INLINE void dot_step(vec *sums, const product *p, int64_t i, int64_t lanes, const int n_outputs,
                     const int width, const fr_type type) {
    vec f[TILE_OUTPUTS];
    UNROLLED for (int k = 0; k < n_outputs; k++) f[k] = load_first(line(p->factors, k) + i, lanes);
    UNROLLED for (int l = 0; l < width; l++) {
        vec x = load_first_as(X_from(p, l, i, type).data, lanes, type);
        if (n_outputs > 1) x = in_register(x);
        UNROLLED for (int k = 0; k < n_outputs; k++) sums[k * width + l] += f[k] * x;
    }
}

/* to[:width] = (start, or else to[:width]) + dots[:width] */
INLINE void add_dots(real *to, const real *start, const real *dots, const int width) {
    UNROLLED for (int l = 0; l + QUAD <= width; l += QUAD) {
        const quad dot = *(const quad *)(dots + l);
        *(quad *)(to + l) = start ? *start + dot : *(quad *)(to + l) + dot;
    }
    UNROLLED for (int l = width - width % QUAD; l < width; l++)
        to[l] = (start ? *start : to[l]) + dots[l];
}

/* out[k][l] += factors[k] . X[l], for `width` lines of X. */
INLINE void dot_tile(product p, pacer *pace, const int n_outputs, const int width,
                     const fr_type type) {
    for (int64_t i = 0; i < p.length; p.start = NULL) {
        const int64_t first = i, end = MIN(i + CHAIN * LANES, p.length);
        vec sums[TILE_OUTPUTS * TILE_WIDTH];
        UNROLLED for (int s = 0; s < n_outputs * width; s++) sums[s] = ZERO;
        if (!(p.prefetch_bytes | pace->steady_bytes))
            for (; i + LANES <= end; i += LANES)
                dot_step(sums, &p, i, LANES, n_outputs, width, type);
        for (; i + LANES <= end; i += LANES) {
            prefetch_lines(&p, i, width, type);
            dot_step(sums, &p, i, LANES, n_outputs, width, type);
            if (n_outputs > 1) keep_steady_pace(pace);
        }
        if (i < end) {
            prefetch_lines(&p, i, width, type);
            dot_step(sums, &p, i, end - i, n_outputs, width, type);
        }
        if (pace->step) {
            const bool has_kept_up = n_outputs > 1 && pace->steady_bytes;
            keep_pace(pace, FR_REDUCE_COST + (i < end) + (has_kept_up ? 0 : (i - first) / LANES));
        }
        i = end;

        sum_lanes_of_each(sums, n_outputs * width);
        real dots[TILE_OUTPUTS * TILE_WIDTH + LANES];
        UNROLLED for (int s = 0; s < n_outputs * width; s += LANES)
            store(dots + s, sums[s / LANES]);
        const real *sum = dots;
        if (n_outputs * width > 8) OPAQUE(sum); /* loads are cheaper than that many extractions */
        real *out = p.out.data;
        UNROLLED for (int k = 0; k < n_outputs; k++, out += p.out.stride) {
            OPAQUE(out);
            add_dots(out, p.start ? p.start + k : NULL, sum + k * width, width);
        }
    }
}

/* Goes down the outputs first, so that a strip's part of X stays in L1. */
INLINE void combine_strips(product p, pacer *pace, int64_t n_tiles, const int n_outputs,
                           const int width) {
    for (; p.n_strips > 0; p.n_strips--) {
        const int64_t last_lanes = p.length - (width - 1) * LANES;
        product tile = p;
        for (int64_t t = 0; t < n_tiles; t++) {
            OPAQUE(tile.X.data);
            OPAQUE(tile.factors.data);
            /* Prefetching takes registers that the plain loop has a use for. */
            if (last_lanes < LANES) combine_tile(tile, pace, last_lanes, true, n_outputs, width);
            else if (tile.prefetch_bytes | pace->steady_bytes)
                combine_tile(tile, pace, LANES, true, n_outputs, width);
            else combine_tile(tile, pace, LANES, false, n_outputs, width);
            tile.factors = lines_from(tile.factors, n_outputs, 0);
            tile.out = lines_from(tile.out, n_outputs, 0);
            if (tile.start) tile.start += n_outputs;
            tile.prefetch_bytes = 0;
        }
        p.X = lines_from(p.X, 0, width * LANES);
        p.out = lines_from(p.out, 0, width * LANES);
        p.length -= width * LANES;
    }
}

/* Runs `n_tiles` tiles: down the outputs when X's lines are combined for several of them, and
 * otherwise across those lines. */
INLINE void run_tiles(product p, int64_t n_tiles, const bool dot, const int n_outputs,
                      const int width, const fr_type type) {
    pacer pace = start_pacer(p.ahead, n_outputs * width);
    if (!dot && n_outputs > 1) combine_strips(p, &pace, n_tiles, n_outputs, width);
    for (; n_tiles > 0 && (dot || n_outputs == 1); n_tiles--) {
        OPAQUE(p.X.data);
        OPAQUE(p.factors.data);
        if (dot) {
            dot_tile(p, &pace, n_outputs, width, type);
            p.out = lines_from(p.out, 0, width);
        } else {
            stream_tile(p, &pace, width, type);
            p.factors = lines_from(p.factors, 0, width);
            p.start = NULL;
        }
        p.X = X_from(&p, width, 0, type);
    }
    stop_pacer(&pace);
}

/* Each tile size is a function of its own, so that each has all the registers to itself. */
#define EACH_WIDTH(f, k) f(k, 1) f(k, 2) f(k, 3) f(k, 4)
#define SINGLE_TILES(f) f(1, 0) EACH_WIDTH(f, 1) f(1, 5) f(1, 6) f(1, 7) f(1, 8)
#define SHORT_TILES(f) SINGLE_TILES(f) EACH_WIDTH(f, 2) EACH_WIDTH(f, 3)
#if REGISTERS == 32
#define EACH_TILE(f) SHORT_TILES(f) EACH_WIDTH(f, 4) EACH_WIDTH(f, 5) EACH_WIDTH(f, 6)
#else
#define EACH_TILE(f) SHORT_TILES(f)
#endif
#define DEFINE_TILE(name, ...) \
    static void name(const product *p, int64_t n) { run_tiles(*p, n, __VA_ARGS__); }
#define DEFINE_PAIR(name, ...) \
    DEFINE_TILE(combine_##name, false, __VA_ARGS__) DEFINE_TILE(dot_##name, true, __VA_ARGS__)
#define DEFINE_TILES(k, w) DEFINE_PAIR(k##_##w, k, w, OWN_TYPE)
#define LIST_TILES(k, w) [k][w] = {combine_##k##_##w, dot_##k##_##w},
EACH_TILE(DEFINE_TILES)

typedef struct {
    void (*combine)(const product *, int64_t), (*dot)(const product *, int64_t);
} tile_pair;

static const tile_pair TILES[TILE_OUTPUTS + 1][SINGLE_WIDTH + 1] = {EACH_TILE(LIST_TILES)};

/* X of a narrow type is read in place for one output, which could not repay a converted copy. */
#if READS_NARROW
#define EACH_POWER(f, type) f(type, 1) f(type, 2) f(type, 4) f(type, 8)
#define EACH_NARROW(f) EACH_POWER(f, FR_UINT8) EACH_POWER(f, FR_FLOAT16) EACH_POWER(f, FR_BFLOAT16)
#define DEFINE_NARROW(type, w) DEFINE_PAIR(type##_##w, 1, w, type)
EACH_NARROW(DEFINE_NARROW)
static const tile_pair NARROW[][SINGLE_WIDTH + 1] = {EACH_NARROW(LIST_TILES)};
#endif

INLINE tile_pair tiles_for(const product *p, int64_t n_outputs, int64_t width) {
#if READS_NARROW
    if (is_narrow(p->X_type)) return NARROW[p->X_type][width];
#endif
    (void)p;
    return TILES[n_outputs][width];
}

#endif
