/* Operations across the lanes of vectors: transposes, sums and maxima. */
#ifndef FASTREG_SHUFFLES_H
#define FASTREG_SHUFFLES_H

#include "simd.h"

/* Shuffles of a pair of vectors, each a rule for where lane t comes from. Those within groups, or
 * of whole groups, take one instruction everywhere. */
#define HALF (LANES / 2)
#define INTERLEAVED(t, h) \
    ((t) % 2 * LANES + (t) / GROUP * GROUP + (t) % GROUP / 2 + (h) * GROUP / 2)
#define HALVES(t, h) ((t) / HALF * LANES + (t) % HALF + (h) * HALF)
#define ALTERNATE_GROUPS(t, h) (((t) / GROUP * 2 + (h)) * GROUP + (t) % GROUP)
/* With the pair as 2 x 2 runs of h lanes: */
#define DIAGONAL(t, h) (((t) & (h) % LANES) ? LANES + (t) : (t))
#define OTHER_DIAGONAL(t, h) (((t) & (h) % LANES) ? LANES + (t) - (h) : (t) + (h) % LANES)
#if LANES == 1 /* every loop over stages is empty */
#define SHUFFLE(a, b, f, h) ((void)(b), a)
#elif defined(__clang__)
#define SHUFFLE(a, b, f, h) __builtin_shufflevector(a, b, EACH_LANE(f, h))
#else
#define SHUFFLE(a, b, f, h) __builtin_shuffle(a, b, (vec_bits){EACH_LANE(f, h)})
#endif
#define PICK(a, b, f, h) \
    (h == 1 ? SHUFFLE(a, b, f, 1) : h == 2 ? SHUFFLE(a, b, f, 2) \
     : h == 4 ? SHUFFLE(a, b, f, 4) : SHUFFLE(a, b, f, 8))

enum { LOG2_LANES = (LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8) };

/* Among each `n` vectors that lie `step` apart, shuffles neighbours into places n / 2 apart; or,
 * with `inverse`, the other way round. */
#define SHUFFLE_STAGE(v, f, n, step, inverse) \
    do { \
        vec old[LANES]; \
        UNROLLED for (int i = 0; i < LANES; i++) old[i] = v[i]; \
        UNROLLED for (int i = 0; i < LANES; i++) { \
            const int place = i / step % n, base = i - place * step; \
            if (place % 2) continue; \
            const int near[2] = {i, i + step}; \
            const int far[2] = {base + place / 2 * step, base + (place + n) / 2 * step}; \
            const int *from = inverse ? far : near, *to = inverse ? near : far; \
            v[to[0]] = SHUFFLE(old[from[0]], old[from[1]], f, 0); \
            v[to[1]] = SHUFFLE(old[from[0]], old[from[1]], f, 1); \
        } \
    } while (0)

/* Whole groups first: if only the first vectors are used, most shuffles then fall away. */
INLINE void transpose_vectors(vec v[LANES]) {
    enum { N_GROUPS = LANES / GROUP };
    if (N_GROUPS > 1) SHUFFLE_STAGE(v, HALVES, N_GROUPS, GROUP, false);
    if (N_GROUPS > 2) SHUFFLE_STAGE(v, ALTERNATE_GROUPS, 2, GROUP, false);
    UNROLLED for (int n = 1; n < GROUP; n *= 2) SHUFFLE_STAGE(v, INTERLEAVED, GROUP, 1, true);
}

/* Sums the lanes of each of n vectors, in about 3n operations for all of them.
 * The sum of v[i] ends in v[i / LANES][i % LANES]. */
INLINE void sum_lanes_of_each(vec *v, const int n) {
    UNROLLED for (int stage = 0; stage < LOG2_LANES; stage++) {
        const int h = 1 << stage, count = (n + h - 1) / h;
        UNROLLED for (int i = 0; i < count; i += 2) {
            vec a = v[i], b = v[MIN(i + 1, count - 1)];
            v[i / 2] = PICK(a, b, DIAGONAL, h) + PICK(a, b, OTHER_DIAGONAL, h);
        }
    }
}

/* These two leave their answer in every lane. */
INLINE vec sum_of_lanes(vec v) {
    sum_lanes_of_each(&v, 1);
    return v;
}

INLINE vec maximum_of_lanes(vec v) {
    UNROLLED for (int stage = 0; stage < LOG2_LANES; stage++)
        v = maximum(v, PICK(v, v, OTHER_DIAGONAL, (1 << stage)));
    return v;
}

#endif
