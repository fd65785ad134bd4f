/* The thread pool. OpenMP is no option: GNU's hangs in a forked child, and two runtimes clash. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdlib.h>

#include "kernels.h"
#include "system.h"

EXPORTED int fastreg_get_num_threads(void); /* by which threadpoolctl knows this library */

#include "pool.h"

enum {
    /* An idle worker spins this long before it sleeps: enough to bridge a solver's step. */
    SPIN_NANOSECONDS = 200 * 1000,
    /* A lone job shorter than this ends before a sleeping worker could help. */
    WORTH_WAKING_NANOSECONDS = 100 * 1000,
    POLL_NANOSECONDS = 50 * 1000 * 1000,
    SPINS_PER_YIELD = 64,
    MAX_SLOTS = FR_MAX_THREADS * FR_SLOTS_PER_THREAD
};

enum { IDLE, INVITED, WORKING };

typedef struct {
    _Alignas(128) atomic_int state;
    atomic_bool asleep;
    system_thread thread;
} worker;

typedef struct {
    const fr_job *job;
    int n_threads;
    bool may_wake;
    _Alignas(128) atomic_llong next_chunk;
    atomic_bool stopped, merging;
    atomic_llong n_merged;
    /* By chunk, modulo the number of slots: 1 + the slot that holds its result, or 0. */
    atomic_short finished[MAX_SLOTS];
} run;

static struct {
    atomic_bool busy;
    int n_threads; /* the caller, who is thread 0, and the workers started so far */
    int64_t last_end;
    int avoided_cpu, n_steered;
    run *current;
    worker workers[FR_MAX_THREADS];
} pool = {.n_threads = 1};

static atomic_int thread_limit, cpu_quota;

/* Yields now and then, since the awaited thread may need this very core. */
static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1) yield_cpu();
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` does nothing on a core that runs one thread */
#endif
}

static bool change_state(worker *w, int from, int to) {
    return atomic_compare_exchange_strong(&w->state, &from, to);
}

/* Each thread invites two more, so that nobody pays for waking all. */
static void invite_children(const run *r, int thread) {
    for (int child = 2 * thread + 1; child <= 2 * thread + 2 && child < r->n_threads; child++) {
        worker *w = &pool.workers[child];
        w->state = INVITED;
        if (w->asleep && r->may_wake) {
            lock(&w->thread);
            unlock(&w->thread);
            wake(&w->thread);
        }
    }
}

/* Whoever holds `merging` merges all that is ready, and looks again after letting go. */
static void merge_in_order(run *r, int64_t chunk, int slot) {
    const int n_slots = r->n_threads * FR_SLOTS_PER_THREAD;
    r->finished[chunk % n_slots] = (short)(slot + 1);
    while (r->finished[r->n_merged % n_slots] && !atomic_exchange(&r->merging, true)) {
        int ready;
        while ((ready = atomic_exchange(&r->finished[r->n_merged % n_slots], 0))) {
            r->job->merge(r->job->context, r->n_merged, ready - 1);
            r->n_merged++;
        }
        r->merging = false;
    }
}

static void work(run *r, int thread, bool (*keep_going)(void)) {
    const fr_job *job = r->job;
    int64_t held[FR_SLOTS_PER_THREAD] = {-1, -1};
    const bool polls = keep_going && job->nanoseconds > WORTH_WAKING_NANOSECONDS;
    int64_t last_poll = polls ? now() : 0;
    for (unsigned spins = 0; !r->stopped && r->next_chunk < job->n_chunks;) {
        const int own = held[0] < r->n_merged ? 0 : 1, slot = thread * FR_SLOTS_PER_THREAD + own;
        if (held[own] >= r->n_merged) {
            relax(spins++);
            continue;
        }
        const int64_t chunk = r->next_chunk++;
        if (chunk >= job->n_chunks) break;
        const uint64_t mode = fr_enter_float_mode();
        if (!job->map(job->context, chunk, slot)) r->stopped = true;
        else if (job->merge) merge_in_order(r, held[own] = chunk, slot);
        fr_leave_float_mode(mode);
        if (polls && now() - last_poll > POLL_NANOSECONDS) {
            if (!keep_going()) r->stopped = true;
            last_poll = now();
        }
    }
}

static void await_invitation(worker *w) {
    int64_t idle_since = now();
    for (unsigned spins = 0; w->state != INVITED || !change_state(w, INVITED, WORKING); spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD || now() - idle_since < SPIN_NANOSECONDS) continue;
        lock(&w->thread);
        w->asleep = true;
        /* Woken too late for one job, the worker still stays up for the next. */
        if (w->state != INVITED) sleep_until_woken(&w->thread);
        w->asleep = false;
        unlock(&w->thread);
        idle_since = now();
    }
}

static void serve(void *own) {
    worker *w = own;
    const int thread = (int)(w - pool.workers);
    for (;;) {
        await_invitation(w);
        invite_children(pool.current, thread);
        work(pool.current, thread, NULL);
        w->state = IDLE;
    }
}

static void forget_workers(void) {
    pool.n_threads = 1;
    pool.n_steered = 0;
    pool.busy = false;
}

__attribute__((constructor)) static void watch_forks(void) { call_in_forked_child(forget_workers); }

/* Returns how many threads there are to use: fewer if the system refuses to start more. */
static int start_workers(int n_threads) {
    if (pool.n_threads >= n_threads) return n_threads;
    for (; pool.n_threads < n_threads; pool.n_threads++) {
        worker *w = &pool.workers[pool.n_threads];
        w->state = IDLE;
        w->asleep = false;
        if (!start_thread(&w->thread, serve, w)) break;
    }
    return pool.n_threads;
}

/* Keeps the workers off the caller's CPU. */
static void steer_workers(void) {
    const int cpu = current_cpu();
    if (cpu < 0 || (cpu == pool.avoided_cpu && pool.n_steered == pool.n_threads)) return;
    for (int thread = 1; thread < pool.n_threads; thread++)
        pool.avoided_cpu = keep_off_cpu(&pool.workers[thread].thread, cpu) ? cpu : -1;
    pool.n_steered = pool.n_threads;
}

void fr_run(const fr_job *job, int n_threads, bool (*keep_going)(void)) {
    if (job->n_chunks == 1) { /* a tiny job would feel the bookkeeping */
        const uint64_t mode = fr_enter_float_mode();
        if (job->map(job->context, 0, 0) && job->merge) job->merge(job->context, 0, 0);
        fr_leave_float_mode(mode);
        return;
    }
    run r = {.job = job, .n_threads = 1};
    if (n_threads == 1 || atomic_exchange(&pool.busy, true)) {
        work(&r, 0, keep_going);
        return;
    }
    r.n_threads = start_workers(n_threads);
    r.may_wake = job->nanoseconds > WORTH_WAKING_NANOSECONDS ||
                 now() - pool.last_end < SPIN_NANOSECONDS;
    if (r.may_wake) steer_workers();
    pool.current = &r;
    invite_children(&r, 0);
    work(&r, 0, keep_going);
    /* Withdraw what was not taken up. Parents come first, so no invitation can follow. */
    for (int thread = 1; thread < r.n_threads; thread++) {
        worker *w = &pool.workers[thread];
        for (unsigned spins = 0; w->state != IDLE; spins++)
            if (w->state != INVITED || !change_state(w, INVITED, IDLE)) relax(spins);
    }
    pool.last_end = now();
    pool.busy = false;
}

typedef struct {
    run run;
    uintptr_t caller;
    bool (*keep_going)(void);
    atomic_int n_joined;
} team_run;

static void join_run(void *shared) {
    team_run *t = shared;
    const bool is_caller = thread_id() == t->caller;
    const int thread = is_caller ? 0 : ++t->n_joined;
    if (thread < t->run.n_threads) work(&t->run, thread, is_caller ? t->keep_going : NULL);
}

void fr_run_on(fr_team team, const fr_job *job, int n_threads, bool (*keep_going)(void)) {
    if (!team.parallel || n_threads == 1 || job->n_chunks == 1) {
        fr_run(job, n_threads, keep_going);
        return;
    }
    team_run t = {{.job = job, .n_threads = n_threads}, thread_id(), keep_going, 0};
    /* The whole team, even for a few chunks: GNU's runtime ends the threads that it leaves out. */
    team.parallel(join_run, &t, (unsigned)team.size, 0);
}

static int default_threads(void) {
    long n_cpus = count_cpus();
    if (cpu_quota > 0 && cpu_quota < n_cpus) n_cpus = cpu_quota;
    const char *text = getenv("OMP_NUM_THREADS");
    const long asked = text ? strtol(text, NULL, 10) : 0;
    if (asked > 0 && asked < n_cpus) n_cpus = asked;
    return n_cpus < 1 ? 1 : n_cpus > FR_MAX_THREADS ? FR_MAX_THREADS : (int)n_cpus;
}

int fastreg_get_num_threads(void) {
    const int limit = thread_limit;
    return limit > 0 ? limit : default_threads();
}

/* threadpoolctl ends a limit by setting the old number again, which must not pin the default. */
void fastreg_set_num_threads(int n_threads) {
    thread_limit = n_threads == default_threads() ? 0 : n_threads;
}

void fr_set_cpu_quota(int n_cpus) { cpu_quota = n_cpus; }
