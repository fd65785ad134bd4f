/* Prefetches the next block of X evenly over the work on this one, so that memory never idles. */
#ifndef FASTREG_READ_AHEAD_H
#define FASTREG_READ_AHEAD_H

#include "kernels.h"
#include "simd.h"

enum { PAIR_BYTES = 2 * FR_CACHE_LINE };
/* A step that asks for fewer bytes than this would mostly repeat the last one's prefetches. */
enum { STEADY_BYTES = 40 };
/* Longer bursts stall on memory, and shorter ones mispredict more branches. */
enum { BURST_PAIRS = 4, BURST_BYTES = BURST_PAIRS * PAIR_BYTES };

/* For a loop whose every step does `work` vector operations; it lives in registers. */
typedef struct {
    fr_ahead *ahead;
    uintptr_t run;
    int64_t at, step, credit;
    int64_t steady_bytes; /* of a step, or 0 if that is too little for `keep_steady_pace` */
} pacer;

INLINE pacer start_pacer(fr_ahead *ahead, int64_t work) {
    if (!ahead->pace || ahead->run + ahead->at >= ahead->end) return (pacer){0};
    const int64_t step = work * ahead->pace, bytes = step / FR_PACE_UNIT;
    return (pacer){ahead, ahead->run, ahead->at, step, ahead->credit,
                   ahead->is_steady && bytes >= STEADY_BYTES ? MIN(bytes, PAIR_BYTES) : 0};
}

/* Asks for two cache lines, and moves on by no more than those. */
INLINE void prefetch_pair(pacer *p, int64_t n_bytes) {
    __builtin_prefetch((void *)(p->run + p->at));
    __builtin_prefetch((void *)(p->run + p->at + FR_CACHE_LINE));
    p->at += n_bytes;
    const int64_t is_past = -(p->at >= p->ahead->run_bytes);
    p->run += is_past & p->ahead->run_step;
    p->at &= ~is_past;
}

INLINE void turn_to_next_column(pacer *p) {
    fr_ahead *ahead = p->ahead;
    if (ahead->column == ahead->last_column) {
        ahead->pace = p->step = p->credit = 0;
        return;
    }
    const fr_strided *column = ++ahead->column;
    p->run = (uintptr_t)column->data + ahead->start * column->element_step + FR_CACHE_LINE - 1;
    ahead->run_bytes = ahead->n_rows * column->element_step;
}

INLINE void keep_pace(pacer *p, int64_t n_steps) {
    p->credit += n_steps * p->step;
    for (; __builtin_expect(p->credit > 0, 0); p->credit -= BURST_BYTES * FR_PACE_UNIT)
        for (int i = 0; i < BURST_PAIRS; i++) {
            prefetch_pair(p, PAIR_BYTES);
            if (p->ahead->column && !p->at) turn_to_next_column(p);
        }
}

/* The same for a tight loop, where a branch that is taken now and then would be mispredicted. It
 * calls the first in each step and the second after it; one of them does nothing. */
INLINE void keep_steady_pace(pacer *p) {
    if (p->steady_bytes) prefetch_pair(p, p->steady_bytes);
}

INLINE void catch_up(pacer *p, int64_t n_steps) {
    if (!p->steady_bytes) keep_pace(p, n_steps);
}

INLINE void stop_pacer(const pacer *p) {
    if (!p->step) return;
    p->ahead->run = p->run;
    p->ahead->at = p->at;
    p->ahead->credit = p->credit;
}

INLINE void read_ahead(fr_ahead *ahead, int64_t work) {
    pacer p = start_pacer(ahead, work);
    keep_pace(&p, 1);
    stop_pacer(&p);
}

#endif
