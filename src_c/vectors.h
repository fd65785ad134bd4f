/* Operations on whole vectors of reals, for the solvers' inner loops. */
#ifndef FASTREG_VECTORS_H
#define FASTREG_VECTORS_H

#include "shuffles.h"
#include "simd.h"

/* y += factor * x */
static void add_scaled(double factor, const void *x, void *y, int64_t n) {
    const real *from = x, a = (real)factor;
    real *to = y;
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES) store(to + i, load(to + i) + a * load(from + i));
    for (; i < n; i++) to[i] += a * from[i];
}

static double dot(const void *x, const void *y, int64_t n) {
    const real *a = x, *b = y;
    vec even = ZERO, odd = ZERO;
    int64_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        even += load(a + i) * load(b + i);
        odd += load(a + i + LANES) * load(b + i + LANES);
    }
    for (; i < n; i += LANES)
        even += load_first(a + i, MIN(n - i, LANES)) * load_first(b + i, MIN(n - i, LANES));
    return LANE(sum_of_lanes(even + odd), 0);
}

/* (x, y) = (cosine x + sine y, cosine y - sine x) */
static void rotate(double cosine, double sine, void *x, void *y, int64_t n) {
    real *restrict a = x, *restrict b = y;
    for (int64_t i = 0; i < n; i++) {
        const real old = a[i];
        a[i] = (real)cosine * old + (real)sine * b[i];
        b[i] = (real)cosine * b[i] - (real)sine * old;
    }
}

#endif
