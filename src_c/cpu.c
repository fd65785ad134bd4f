/* Which kernel tables this CPU runs, and its floating-point mode. */
#include "kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#endif

#define ADD_ISA(isa) \
    do { \
        extern const fr_kernels fr_##isa##_32, fr_##isa##_64; \
        isas[n++] = \
            (fr_isa){#isa, {[FR_FLOAT32] = &fr_##isa##_32, [FR_FLOAT64] = &fr_##isa##_64}}; \
    } while (0)

#if defined(__x86_64__) && !defined(FR_ONE_LANE)
#define HAS_ALL(bits, wanted) (((bits) & (wanted)) == (wanted))

/* The registers that the operating system saves, as XCR0 lists them. */
enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };

/* `__builtin_cpu_supports` would need a library that Clang does not always link on Windows. */
static int widest_vector_bits(void) {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !HAS_ALL(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 128;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!HAS_ALL(saved, SAVES_AVX) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return 128;
#ifdef __APPLE__
    saved |= SAVES_AVX512; /* macOS lists them only once a thread has used them */
#endif
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    return HAS_ALL(saved, SAVES_AVX512) && HAS_ALL(b, avx512) ? 512 : 256;
}
#endif

const fr_isa *fr_supported_isas(void) {
    static fr_isa isas[4];
    int n = 0;
#if defined(__x86_64__) && !defined(FR_ONE_LANE)
    const int vector_bits = widest_vector_bits();
    if (vector_bits >= 512) ADD_ISA(avx512);
    if (vector_bits >= 256) ADD_ISA(avx2);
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
