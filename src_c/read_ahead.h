/* Prefetches the next block of X evenly over the work on this one, so that memory never idles. */
#ifndef FASTREG_READ_AHEAD_H
#define FASTREG_READ_AHEAD_H

#include "kernels.h"
#include "simd.h"

INLINE void prefetch_burst(fr_ahead *ahead) {
    if (ahead->sweeps_left <= 0) return;
    uintptr_t at = ahead->next;
    UNROLLED for (int i = 0; i < FR_BURST_LINES; i++, at += ahead->spread)
        if (i < ahead->width) __builtin_prefetch((void *)at);
    ahead->next += ahead->advance;
    if (--ahead->bursts_left > 0) return;
    ahead->next += ahead->jump;
    ahead->bursts_left = ahead->sweep_bursts;
    ahead->sweeps_left--;
}

/* For a loop whose every step does `work` vector operations; it lives in registers. */
typedef struct {
    fr_ahead *ahead;
    int64_t step, credit;
} pacer;

INLINE pacer start_pacer(fr_ahead *ahead, int64_t work) {
    return (pacer){ahead, work * ahead->pace, ahead->credit};
}

INLINE void keep_pace(pacer *p, int64_t n_steps) {
    p->credit += n_steps * p->step;
    for (; __builtin_expect(p->credit > 0, 0); p->credit -= FR_PACE_UNIT)
        prefetch_burst(p->ahead);
}

INLINE void stop_pacer(const pacer *p) { p->ahead->credit = p->credit; }

INLINE void read_ahead(fr_ahead *ahead, int64_t work) {
    pacer p = start_pacer(ahead, work);
    keep_pace(&p, 1);
    stop_pacer(&p);
}

#endif
