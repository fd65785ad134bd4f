/* All that the pool asks of the operating system, for Windows and for POSIX. */
#ifndef FASTREG_SYSTEM_H
#define FASTREG_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

/* A thread that never ends, with a lock and a condition on which it can sleep. */
typedef struct system_thread system_thread;

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>

#define EXPORTED __declspec(dllexport)

struct system_thread {
    SRWLOCK lock;
    CONDITION_VARIABLE condition;
};

static bool start_thread(system_thread *t, void (*serve)(void *), void *argument) {
    *t = (system_thread){SRWLOCK_INIT, CONDITION_VARIABLE_INIT};
    return _beginthread(serve, 0, argument) != (uintptr_t)-1;
}

static void lock(system_thread *t) { AcquireSRWLockExclusive(&t->lock); }
static void unlock(system_thread *t) { ReleaseSRWLockExclusive(&t->lock); }
static void wake(system_thread *t) { WakeConditionVariable(&t->condition); }

static void sleep_until_woken(system_thread *t) {
    SleepConditionVariableSRW(&t->condition, &t->lock, INFINITE, 0);
}

static void yield_cpu(void) { SwitchToThread(); }
static uintptr_t thread_id(void) { return GetCurrentThreadId(); }
static void call_in_forked_child(void (*handler)(void)) { (void)handler; }

static int64_t now(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(ticks.QuadPart * (1e9 / per_second.QuadPart));
}

/* A container's quota is a hard cap on its job, in ten-thousandths of all the machine's CPUs. */
static int within_quota(int n_cpus) {
    const DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION cap;
    if (!QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &cap, sizeof cap, 0))
        return n_cpus;
    if ((cap.ControlFlags & capped) != capped) return n_cpus;
    const int quota = (cap.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) + 9999) / 10000;
    return quota < n_cpus ? quota : n_cpus;
}

/* Those of one processor group, so at most 64: before Windows 11, threads stay in their group. */
static int count_cpus(void) {
    DWORD_PTR allowed, present;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed)
        return within_quota(__builtin_popcountll(allowed));
    return within_quota((int)GetActiveProcessorCount(0));
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

struct system_thread {
    void (*serve)(void *);
    void *argument;
    pthread_t handle;
    pthread_mutex_t lock;
    pthread_cond_t condition;
};

static void *enter_thread(void *own) {
    const system_thread *t = own;
    t->serve(t->argument);
    return NULL;
}

static bool start_thread(system_thread *t, void (*serve)(void *), void *argument) {
    *t = (system_thread){.serve = serve, .argument = argument};
    pthread_mutex_init(&t->lock, NULL);
    pthread_cond_init(&t->condition, NULL);
    sigset_t blocked, saved; /* signals are for the program's own threads */
    sigfillset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    const bool has_started = pthread_create(&t->handle, NULL, enter_thread, t) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (has_started) pthread_detach(t->handle);
    return has_started;
}

static void lock(system_thread *t) { pthread_mutex_lock(&t->lock); }
static void unlock(system_thread *t) { pthread_mutex_unlock(&t->lock); }
static void wake(system_thread *t) { pthread_cond_signal(&t->condition); }
static void sleep_until_woken(system_thread *t) { pthread_cond_wait(&t->condition, &t->lock); }

static void yield_cpu(void) { sched_yield(); }
static uintptr_t thread_id(void) { return (uintptr_t)pthread_self(); }
static void call_in_forked_child(void (*handler)(void)) { pthread_atfork(NULL, NULL, handler); }

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static int count_cpus(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

#endif

/* In a virtual machine Linux tends to wake a thread beside its waker and leave it there, however
 * idle the other CPUs are. Elsewhere the current CPU is -1, and threads are left alone. */
#ifdef __linux__

static int current_cpu(void) { return sched_getcpu(); }

/* Gives the thread the caller's CPUs, without `cpu` if there are others. Returns if there are. */
static bool keep_off_cpu(system_thread *t, int cpu) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
    const bool has_others = CPU_COUNT(&allowed) > 1;
    if (has_others) CPU_CLR(cpu, &allowed);
    pthread_setaffinity_np(t->handle, sizeof allowed, &allowed);
    return has_others;
}

#else

static int current_cpu(void) { return -1; }
static bool keep_off_cpu(system_thread *t, int cpu) { return (void)t, (void)cpu, false; }

#endif

#endif
