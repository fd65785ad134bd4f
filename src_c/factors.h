/* Products with the indicator columns of factors, on a block whose codes have become slots.
 *
 *     forward:   scores[i] += sum over factors f of coef[slot[f][i]]
 *     backward:  gradient[slot[f][i]] += residual[i]
 *
 * As for sparse X, sums are doubles: they may be too long to fold after every few rows. */
#ifndef FASTREG_FACTORS_H
#define FASTREG_FACTORS_H

#include "dense.h"
#include "kernels.h"
#include "pack.h"
#include "shuffles.h"
#include "simd.h"

/* Factors that a scalar loop takes together. They share the row's load and store, and while one's
 * addition waits for the row before, the others' go ahead. */
enum { FACTOR_TILE = 5 };

/* places = codes - lowest, wrapping round, so that a code on either side of the range is large. */
#define DEFINE_PLACES(name, stored) \
    INLINE uint64_t name(const char *codes, int64_t step, uint64_t lowest, int64_t n, \
                         uint32_t *restrict places) { \
        stored largest = 0; \
        for (int64_t i = 0; i < n; i++) { \
            stored place; \
            memcpy(&place, codes + i * step, sizeof place); \
            place -= (stored)lowest; \
            largest = place > largest ? place : largest; \
            places[i] = (uint32_t)place; \
        } \
        return largest; \
    }
DEFINE_PLACES(places_of_8, uint8_t)
DEFINE_PLACES(places_of_16, uint16_t)
DEFINE_PLACES(places_of_32, uint32_t)
DEFINE_PLACES(places_of_64, uint64_t)

/* Returns the largest place. A constant step lets the compiler vectorise. */
static uint64_t read_places(const fr_factor *f, const char *codes, int64_t n, uint32_t *places) {
#define PLACES(of, size) \
    (f->step == size ? of(codes, size, f->lowest, n, places) \
                     : of(codes, f->step, f->lowest, n, places))
    switch (f->code_size) {
    case 1: return PLACES(places_of_8, 1);
    case 2: return PLACES(places_of_16, 2);
    case 4: return PLACES(places_of_32, 4);
    default: return PLACES(places_of_64, 8);
    }
}

/* The slots of n rows from `start` on, padded with that of no level. False if a code is invalid. */
static bool read_slots(const fr_factor *f, int64_t start, int64_t n, uint32_t *restrict slots) {
    const char *codes = f->codes + start * f->step;
    if (read_places(f, codes, n, slots) >= f->n_codes) return false;
    for (int64_t at = n * f->step; f->step == f->code_size && at < 2 * n * f->step;
         at += FR_CACHE_LINE)
        __builtin_prefetch(codes + at);
    const int32_t *table = f->table;
    if (table) {
        PARTLY_UNROLLED for (int64_t i = 0; i < n; i++) {
            uint32_t place = slots[i];
            OPAQUE(place); /* scalar loads beat the gather instructions */
            slots[i] = (uint32_t)table[place];
        }
    }
    const uint32_t first = f->first_slot, shift = f->log_copies, to_rank = f->first_level + 1;
    uint32_t largest = 0;
    for (int32_t i = 0; i < (int32_t)n; i++) {
        const uint32_t rank = slots[i] + to_rank;
        largest = rank > largest ? rank : largest;
        slots[i] = first + (rank << shift) + ((uint32_t)i & ((1u << shift) - 1));
    }
    for (int64_t i = n; i % LANES; i++) slots[i] = first;
    return largest <= f->n_levels;
}

INLINE const uint32_t *slots_of(const fr_levels *l, int64_t factor) {
    return l->slots + factor * l->stride;
}

/* 0 for no level, and else 1 + the level. */
INLINE uint32_t rank_of(const fr_factor *f, uint32_t slot) {
    return (slot - f->first_slot) >> f->log_copies;
}

/* Calls f with a tile's size as its last argument, and that a constant. */
#define BY_TILE_SIZE(size, f, ...) \
    switch (size) { \
    case 1: f(__VA_ARGS__, 1); break; \
    case 2: f(__VA_ARGS__, 2); break; \
    case 3: f(__VA_ARGS__, 3); break; \
    case 4: f(__VA_ARGS__, 4); break; \
    default: f(__VA_ARGS__, FACTOR_TILE); \
    }

/* One output at a time. */

INLINE void look_up_tile(const uint32_t *slots, int64_t stride, int64_t n, const real *coef,
                         real *restrict scores, const int size) {
    for (int64_t i = 0; i < n; i++) {
        uint32_t slot = slots[i];
        OPAQUE(slot);
        real sum = coef[slot];
        UNROLLED for (int f = 1; f < size; f++) sum += coef[slots[f * stride + i]];
        scores[i] += sum;
    }
}

INLINE void histogram_tile(const uint32_t *slots, int64_t stride, int64_t n, const real *terms,
                           double *restrict sums, const int size) {
    for (int64_t i = 0; i < n; i++) {
        const double term = terms[i];
        UNROLLED for (int f = 0; f < size; f++) sums[slots[f * stride + i]] += term;
    }
}

/* sums[slots[l][i]] += terms[i], for each of the lines l. */
static void histogram(const uint32_t *slots, int64_t stride, int64_t n_lines, int64_t n,
                      const real *terms, double *sums) {
    for (int64_t l = 0, size; l < n_lines; l += size) {
        size = next_tiles(n_lines - l, FACTOR_TILE).size;
        BY_TILE_SIZE(size, histogram_tile, slots + l * stride, stride, n, terms, sums)
    }
}

static void look_up_by_output(fr_block *b) {
    const fr_levels *l = &b->levels;
    for (int64_t k = 0; k < b->n_outputs; k++) {
        for (int64_t f = 0, size; f < l->n_factors; f += size) {
            size = next_tiles(l->n_factors - f, FACTOR_TILE).size;
            BY_TILE_SIZE(size, look_up_tile, slots_of(l, f), l->stride, b->n_samples,
                         line(l->coef, k), line(b->scores, k))
        }
    }
}

static void look_up_in_place(fr_block *b) {
    const fr_levels *l = &b->levels;
    for (int64_t k = 0; k < b->n_outputs; k++) {
        for (int64_t f = 0; f < l->n_factors; f++) {
            const real *coef = line(l->coef, k) + l->factors[f].first_column;
            for (int64_t i = 0; i < b->n_samples; i++) {
                const uint32_t rank = rank_of(l->factors + f, slots_of(l, f)[i]);
                if (rank) line(b->scores, k)[i] += coef[rank - 1];
            }
        }
    }
}

/* Several outputs at once, with a line for each slot, in square tiles that are turned in
 * registers. The last load may run into the next slot's line; those lanes are never used. */

static void look_up_by_slot(fr_block *b) {
    const fr_levels l = b->levels;
    for (int64_t i = 0; i < b->n_samples; i += LANES) {
        for (int64_t k = 0; k < b->n_outputs; k += LANES) {
            vec v[LANES] = {0};
            for (int64_t f = 0; f < l.n_factors; f++)
                UNROLLED for (int r = 0; r < LANES; r++)
                    v[r] += load(line(l.coef, slots_of(&l, f)[i + r]) + k);
            transpose_vectors(v);
            UNROLLED for (int t = 0; t < LANES; t++) {
                if (k + t == b->n_outputs) break;
                real *scores = line(b->scores, k + t) + i;
                store(scores, load(scores) + v[t]);
            }
        }
    }
}

/* sums[slot][k] += terms[k][i] for n_lines lines. With `weights`, the terms are multiplied by
 * them, and they are one more line. */
INLINE void histogram_by_slot(const fr_block *b, fr_lines terms, int64_t n_lines,
                              const real *weights, double *sums, int64_t stride) {
    const fr_levels l = b->levels;
    for (int64_t i = 0; i < b->n_samples; i += LANES) {
        for (int64_t k = 0; k < n_lines + (weights != NULL); k += DOUBLE_LANES) {
            vec v[LANES] = {0};
            UNROLLED for (int t = 0; t < DOUBLE_LANES; t++) {
                if (k + t < n_lines) v[t] = load(line(terms, k + t) + i);
                else if (weights && k + t == n_lines) v[t] = splat(1);
                if (weights) v[t] *= load(weights + i);
            }
            transpose_vectors(v);
            for (int64_t f = 0; f < l.n_factors; f++) {
                UNROLLED for (int r = 0; r < LANES; r++) {
                    double_vec *to = (double_vec *)(sums + slots_of(&l, f)[i + r] * stride + k);
                    *to += load_doubles((const real *)(v + r));
                }
            }
        }
    }
}

static void forward_levels(fr_block *b) {
    switch (b->levels.forward) {
    case FR_BY_OUTPUT: look_up_by_output(b); break;
    case FR_BY_SLOT: look_up_by_slot(b); break;
    case FR_IN_PLACE: look_up_in_place(b);
    }
}

static void backward_levels(fr_block *b) {
    const fr_levels *l = &b->levels;
    double *sums = l->gradient.data;
    if (l->backward == FR_BY_SLOT) {
        histogram_by_slot(b, b->scores, b->n_outputs, NULL, sums, l->gradient.stride);
        return;
    }
    for (int64_t k = 0; k < b->n_outputs; k++, sums += l->gradient.stride)
        histogram(l->slots, l->stride, l->n_factors, b->n_samples, line(b->scores, k), sums);
}

/* Each row's cell in the cross table of two factors, which starts at `first`. Returns its end.
 * It has a line for each rank of f, and a light one's line holds only the heavy ranks of g. */
INLINE uint32_t cross_cells(const fr_block *b, int64_t of_f, int64_t of_g, uint32_t first,
                            uint32_t *restrict cells) {
    const fr_factor f = b->levels.factors[of_f], g = b->levels.factors[of_g];
    const uint32_t *f_slots = slots_of(&b->levels, of_f), *g_slots = slots_of(&b->levels, of_g);
    const uint32_t n_long = f.n_heavy + 1, all = g.n_levels + 1, heavy = g.n_heavy + 1;
    const uint32_t first_short = first + n_long * (all - heavy);
    for (int64_t i = 0; i < b->n_samples; i++) {
        const uint32_t row = rank_of(&f, f_slots[i]), column = rank_of(&g, g_slots[i]);
        const uint32_t in_short = first_short + row * heavy + (column < heavy ? column : 0);
        cells[i] = row < n_long ? first + row * all + column : in_short;
    }
    return first_short + (f.n_levels + 1) * heavy;
}

/* The factors' part of a Gram matrix: each slot's sums of [X 1], of which the last is also the
 * diagonal, and then a cross table for each two factors. X is the centred copy. */
static void add_level_gram(fr_block *b, const real *weights, int64_t index) {
    const fr_levels *l = &b->levels;
    double *sums = l->grams + index * l->gram_size;
    histogram_by_slot(b, b->X[FR_COL_MAJOR], b->n_features, weights, sums, l->gram_stride);
    sums += l->n_slots * l->gram_stride;
    uint32_t cells[FACTOR_TILE][FR_CHAIN * LANES], first = 0;
    int64_t n_lines = 0;
    for (int64_t f = 1; f < l->n_factors; f++) {
        for (int64_t g = 0; g < f; g++) {
            first = cross_cells(b, f, g, first, cells[n_lines++]);
            if (n_lines < FACTOR_TILE && g + 2 < l->n_factors) continue;
            histogram((uint32_t *)cells, FR_CHAIN * LANES, n_lines, b->n_samples, weights, sums);
            n_lines = 0;
        }
    }
}

#endif
