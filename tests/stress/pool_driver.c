/* Drives the pool from several callers at once, for ThreadSanitizer; see .ci/sanitize.
 *
 * The jobs use plain memory, as the kernels do, so any order that the pool fails to give is a race.
 * Link with --wrap=pthread_create: some of the pool's threads are refused. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels.h"
#include "pool.h"

enum { N_CALLERS = 3, N_JOBS = 600, MOST_THREADS = 9, MOST_CHUNKS = 70 };

typedef struct {
    int n_threads;
    int64_t failing_chunk, n_merged;
    int64_t in_slot[MOST_THREADS * FR_SLOTS_PER_THREAD], by_thread[MOST_THREADS];
    int n_mapped[MOST_CHUNKS];
} sums;

static atomic_int n_starts, n_chunks_of_workers, n_interruptions;

/* In place of cpu.c, which would bring in all the kernels. */
uint64_t fr_enter_float_mode(void) { return 0; }
void fr_leave_float_mode(uint64_t saved) { (void)saved; }

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    return n_starts++ % 4 < 3 ? EAGAIN : __real_pthread_create(thread, attributes, start, argument);
}

static bool map(void *context, int64_t chunk, int slot) {
    sums *s = context;
    const int thread = slot / FR_SLOTS_PER_THREAD;
    assert(thread < s->n_threads);
    if (chunk % 16 == 1) sched_yield(); /* so that chunks overtake each other on few cores too */
    s->in_slot[slot] = chunk;
    s->by_thread[thread]++;
    s->n_mapped[chunk]++;
    return chunk != s->failing_chunk;
}

static void merge(void *context, int64_t chunk, int slot) {
    sums *s = context;
    assert(chunk == s->n_merged++ && s->in_slot[slot] == chunk);
}

static void run_random_job(unsigned *seed) {
    sums s = {.n_threads = 1 + rand_r(seed) % MOST_THREADS,
              .failing_chunk = rand_r(seed) % (4 * MOST_CHUNKS)};
    const fr_job job = {&s, 1 + rand_r(seed) % MOST_CHUNKS, rand_r(seed) % 2 ? 1e3 : 1e9, map,
                        rand_r(seed) % 4 ? merge : NULL};
    fr_run(&job, s.n_threads, NULL);
    const bool is_whole = s.failing_chunk >= job.n_chunks;
    for (int64_t chunk = 0; chunk < job.n_chunks; chunk++)
        assert(s.n_mapped[chunk] == 1 || (s.n_mapped[chunk] == 0 && !is_whole));
    assert(!job.merge || (is_whole ? s.n_merged == job.n_chunks : s.n_merged <= s.failing_chunk));
    for (int thread = 1; thread < s.n_threads; thread++) n_chunks_of_workers += s.by_thread[thread];
}

static void *call(void *first_seed) {
    unsigned seed = (unsigned)(uintptr_t)first_seed;
    for (int i = 0; i < N_JOBS; i++) {
        run_random_job(&seed);
        fastreg_set_num_threads(fastreg_get_num_threads() % MOST_THREADS + 1);
        if (rand_r(&seed) % 8 == 0) usleep(rand_r(&seed) % 600); /* around when workers doze off */
    }
    return NULL;
}

static bool wait_a_little(void *context, int64_t chunk, int slot) {
    (void)context, (void)chunk, (void)slot;
    usleep(1000);
    return true;
}

static bool race(void *context, int64_t chunk, int slot) {
    ++*(int *)context;
    return wait_a_little(context, chunk, slot);
}

static bool interrupt(void) {
    n_interruptions++;
    return false;
}

int main(int argc, char **argv) {
    pthread_t callers[N_CALLERS];
    alarm(300); /* a hang ends the process */
    if (argc > 1 && strcmp(argv[1], "race") == 0) { /* which the sanitizer must report */
        n_starts = 3;
        fr_run(&(fr_job){&argc, 10000, 1e9, race, NULL}, 2, NULL);
        return 0;
    }
    for (uintptr_t i = 0; i < N_CALLERS; i++)
        assert(__real_pthread_create(&callers[i], NULL, call, (void *)i) == 0);
    for (int i = 0; i < N_CALLERS; i++) pthread_join(callers[i], NULL);
    call((void *)N_CALLERS); /* alone, every job gets the pool */

    const fr_job endless = {NULL, INT64_MAX / 2, 1e18, wait_a_little, NULL};
    fr_run(&endless, MOST_THREADS, interrupt);
    assert(n_interruptions == 1 && n_chunks_of_workers > 0);
    return 0;
}
