/* Prefetches the next block of X evenly over the work on this one, so that memory never idles. */
#ifndef FASTREG_READ_AHEAD_H
#define FASTREG_READ_AHEAD_H

#include "kernels.h"
#include "simd.h"

/* Lines asked for at a time: more saves bookkeeping, fewer keeps the requests even. */
enum { AHEAD_BURST = 16 };

/* Call after every `work` vector operations. */
INLINE void read_ahead(fr_ahead *ahead, int64_t work) {
    ahead->credit += work * ahead->pace;
    if (__builtin_expect(ahead->credit < AHEAD_BURST * FR_PACE_UNIT, 1)) return;
    uintptr_t next = ahead->next, run_end = ahead->run_end;
    for (int64_t n = ahead->credit / FR_PACE_UNIT; n > 0; n--) {
        __builtin_prefetch((const void *)next, 0, 2);
        next += FR_CACHE_LINE;
        if (next < run_end) continue;
        if (--ahead->n_runs <= 0) {
            ahead->pace = 0;
            break;
        }
        run_end += ahead->run_step;
        next = (run_end - ahead->run_bytes) & -(uintptr_t)FR_CACHE_LINE;
    }
    ahead->credit &= FR_PACE_UNIT - 1;
    ahead->next = next;
    ahead->run_end = run_end;
}

#endif
