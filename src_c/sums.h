/* Moves running sums up the levels: recent blocks (real), one chunk (double), the whole pass. */
#ifndef FASTREG_SUMS_H
#define FASTREG_SUMS_H

#include "simd.h"

/* sums += recent, or sums = recent; recent = 0 */
static void fold(void *recent, double *restrict sums, int64_t n, bool add) {
    real *restrict from = recent;
    for (int64_t i = 0; i < n; i++) {
        sums[i] = add ? sums[i] + from[i] : from[i];
        from[i] = 0;
    }
}

/* sums += part */
static void merge(const double *restrict part, double *restrict sums, int64_t n) {
    for (int64_t i = 0; i < n; i++) sums[i] += part[i];
}

/* out = factor * sums; false if a result is not finite. */
static bool scale(const double *sums, double factor, void *out, int64_t n) {
    real *to = out;
    real_bits any_bad = 0;
    for (int64_t i = 0; i < n; i++) {
        to[i] = (real)(factor * sums[i]);
        any_bad |= to[i] - to[i] != 0;
    }
    return !any_bad;
}

#endif
