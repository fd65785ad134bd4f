/* One ordered parallel loop, on a pool of threads that survives fork. */
#ifndef FASTREG_POOL_H
#define FASTREG_POOL_H

#include <stdbool.h>
#include <stdint.h>

/* A thread has two slots for results, so that it can go on while one waits to be merged. */
enum { FR_MAX_THREADS = 256, FR_SLOTS_PER_THREAD = 2 };

typedef struct {
    void *context;
    int64_t n_chunks;
    double nanoseconds; /* a rough estimate for the whole job on one thread */
    /* Runs on any thread; thread t owns the slots from t * FR_SLOTS_PER_THREAD on.
     * False stops the job. */
    bool (*map)(void *context, int64_t chunk, int slot);
    /* If not NULL, runs after each `map`: one at a time, in the order of the chunks. */
    void (*merge)(void *context, int64_t chunk, int slot);
} fr_job;

/* Runs the job on up to `n_threads`, the caller among them, who asks `keep_going` now and then.
 * A caller who finds the pool busy works alone. */
void fr_run(const fr_job *job, int n_threads, bool (*keep_going)(void));

/* Another library's threads. `parallel` is OpenMP's GOMP_parallel, or NULL for the pool. */
typedef void (*fr_parallel)(void (*)(void *), void *data, unsigned n_threads, unsigned flags);
typedef struct {
    fr_parallel parallel;
    int size;
} fr_team;

/* As `fr_run`, beside a library whose idle threads spin and would compete with the pool's. */
void fr_run_on(fr_team, const fr_job *job, int n_threads, bool (*keep_going)(void));

/* The limit that was set, else OMP_NUM_THREADS, else the CPUs that this thread may use. */
int fastreg_get_num_threads(void);
void fastreg_set_num_threads(int n_threads);
/* Caps the CPUs that this thread may use; 0 for no cap. */
void fr_set_cpu_quota(int n_cpus);

#endif
