/* Loops that do nothing but read memory, or nothing but multiply and add.
 * Compiled on the spot for the CPU at hand. */

#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, N_CHAINS = 24 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, N_CHAINS = 12 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, N_CHAINS = 24 };
#else
enum { VECTOR_BYTES = 16, N_CHAINS = 12 };
#endif
enum { LINE_BYTES = 64 };

typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));

/* Reads `n_streams` adjacent runs of `stream_bytes` side by side, prefetching `ahead` bytes ahead
 * unless that is 0. `data` and `stream_bytes` are multiples of the cache line. */
uint64_t read_streams(const char *data, size_t stream_bytes, size_t n_streams, size_t ahead) {
    words seen = {0};
    for (size_t offset = 0; offset < stream_bytes; offset += LINE_BYTES) {
        for (size_t stream = 0; stream < n_streams; stream++) {
            const char *line = data + stream * stream_bytes + offset;
            if (ahead) __builtin_prefetch(line + ahead);
            for (int i = 0; i < LINE_BYTES / VECTOR_BYTES; i++) seen |= ((const words *)line)[i];
        }
    }
    uint64_t result = 0;
    for (int lane = 0; lane < VECTOR_BYTES / 8; lane++) result |= seen[lane];
    return result;
}

/* Returns the flops done. The chains are independent, to hide the latency, and fit in registers. */
#define DEFINE_MULTIPLY_ADD(name, real)                                                   \
    double name(size_t n_steps) {                                                         \
        typedef real vec __attribute__((vector_size(VECTOR_BYTES)));                      \
        volatile vec opaque = (vec){0} + (real)0.5;                                       \
        vec factor = opaque, chains[N_CHAINS];                                            \
        for (int i = 0; i < N_CHAINS; i++) chains[i] = opaque;                            \
        for (size_t step = 0; step < n_steps; step++) {                                   \
            _Pragma("GCC unroll 24")                                                      \
            for (int i = 0; i < N_CHAINS; i++) chains[i] = chains[i] * factor + factor;   \
        }                                                                                 \
        for (int i = 0; i < N_CHAINS; i++) opaque = chains[i];                            \
        return 2.0 * n_steps * N_CHAINS * (VECTOR_BYTES / sizeof(real));                  \
    }

DEFINE_MULTIPLY_ADD(multiply_add_float32, float)
DEFINE_MULTIPLY_ADD(multiply_add_float64, double)
