/* Which kernel tables this CPU runs, and its floating-point mode. */
#include "kernels.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define ADD_ISA(isa) \
    do { \
        extern const fr_kernels fr_##isa##_32, fr_##isa##_64; \
        isas[n++] = \
            (fr_isa){#isa, {[FR_FLOAT32] = &fr_##isa##_32, [FR_FLOAT64] = &fr_##isa##_64}}; \
    } while (0)

const fr_isa *fr_supported_isas(void) {
    static fr_isa isas[4];
    int n = 0;
#if defined(__x86_64__) && !defined(FR_ONE_LANE)
    /* These also check that the operating system saves the wide registers. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) { /* all have F16C too */
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
            ADD_ISA(avx512);
        ADD_ISA(avx2);
    }
#endif
    ADD_ISA(baseline);
    return isas;
}

#ifdef __clang__
#define COMPILER __VERSION__
#elif defined(__GNUC__)
#define COMPILER "GCC " __VERSION__
#else
#define COMPILER "unknown"
#endif

const char *fr_compiler(void) {
#ifdef FR_ONE_LANE
    return COMPILER ", one lane";
#else
    return COMPILER;
#endif
}

#ifdef __x86_64__

uint64_t fr_enter_float_mode(void) {
    const unsigned saved = _mm_getcsr();
    _mm_setcsr((saved & _MM_EXCEPT_MASK) | _MM_MASK_MASK | _MM_FLUSH_ZERO_ON);
    return saved;
}

void fr_leave_float_mode(uint64_t saved) { _mm_setcsr((unsigned)saved); }

#elif defined(__aarch64__)

/* The default mode, without flushing: here that would zero subnormal inputs too, such as the ones
 * that widen float16. A write to the register can stall the core, so it is skipped if it can be. */
uint64_t fr_enter_float_mode(void) {
    uint64_t saved;
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
    if (saved) __asm__ volatile("msr fpcr, xzr");
    return saved;
}

void fr_leave_float_mode(uint64_t saved) {
    if (saved) __asm__ volatile("msr fpcr, %0" : : "r"(saved));
}

#else /* elsewhere the mode is left as it is */

uint64_t fr_enter_float_mode(void) { return 0; }

void fr_leave_float_mode(uint64_t saved) { (void)saved; }

#endif
