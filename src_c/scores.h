/* What happens to a block of scores between the forward product and its use. */
#ifndef FASTREG_SCORES_H
#define FASTREG_SCORES_H

#include "kernels.h"
#include "pack.h"
#include "simd.h"

/* scores += offset, and 0 in the padding. */
static void finish_scores(fr_block *b) {
    const int64_t n_left = b->n_samples % LANES, n_whole = b->n_samples - n_left;
    if (!b->offset.data && !n_left) return;
    for (int64_t k = 0; k < b->n_outputs; k++) {
        real *scores = line(b->scores, k);
        vec last = load_first(scores + n_whole, n_left);
        if (b->offset.data) {
            const real *offset = line(b->offset, k);
            for (int64_t i = 0; i < n_whole; i += LANES)
                store(scores + i, load(scores + i) + load(offset + i));
            last += load_first(offset + n_whole, n_left);
        }
        if (n_left) store(scores + n_whole, last);
    }
}

/* The output with the highest score, for each sample; the first, of equals. */
static void top_outputs(fr_lines scores, int64_t n_outputs, int64_t n_samples, int64_t *out) {
    for (int64_t i = 0; i < n_samples; i += LANES) {
        vec top = load(line(scores, 0) + i), best = ZERO;
        for (int64_t k = 1; k < n_outputs; k++) {
            vec z = load(line(scores, k) + i);
            best = choose(less(top, z), splat((real)k), best);
            top = maximum(top, z);
        }
        for (int64_t t = 0; t < MIN(n_samples - i, LANES); t++) out[i + t] = (int64_t)LANE(best, t);
    }
}

/* For values that no loss will see: a sigmoid hides an infinity, and sparse X skips columns. */
static bool all_finite(fr_lines lines, int64_t n_lines, int64_t length) {
    vec_bits any = {0};
    for (int64_t l = 0; l < n_lines; l++) {
        for (int64_t i = 0; i < length; i += LANES) {
            vec x = load_first(line(lines, l) + i, MIN(length - i, LANES));
            any |= to_bits(x - x);
        }
    }
    return all(equal(from_bits(any), ZERO));
}

#endif
