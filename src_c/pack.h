/* Brings a block of any dtype, strides and order into the form that the products read. */
#ifndef FASTREG_PACK_H
#define FASTREG_PACK_H

#include "kernels.h"
#include "read_ahead.h"
#include "simd.h"

INLINE real *line(fr_lines lines, int64_t i) { return (real *)lines.data + i * lines.stride; }

INLINE float from_half(uint16_t half) {
    union { uint32_t bits; float value; } x = {(uint32_t)(half & 0x7fff) << 13};
    x.value *= 0x1p112f;
    x.bits |= ((half & 0x7c00) == 0x7c00 ? 0x7f800000u : 0) | (uint32_t)(half & 0x8000) << 16;
    return x.value;
}

#define EACH_TYPE(f) \
    f(FR_FLOAT32, float, x) f(FR_FLOAT64, double, x) f(FR_FLOAT16, uint16_t, from_half(x)) \
    f(FR_LONG_DOUBLE, long double, x) f(FR_BOOL, uint8_t, x != 0) \
    f(FR_INT8, int8_t, x) f(FR_INT16, int16_t, x) f(FR_INT32, int32_t, x) \
    f(FR_INT64, int64_t, x) f(FR_UINT8, uint8_t, x) f(FR_UINT16, uint16_t, x) \
    f(FR_UINT32, uint32_t, x) f(FR_UINT64, uint64_t, x)

INLINE real read_real(const char *p, const fr_type type) {
#define READ_CASE(name, stored, value) \
    case name: { stored x; memcpy(&x, p, sizeof x); return (real)(value); }
    switch (type) { EACH_TYPE(READ_CASE) }
    __builtin_unreachable();
}

INLINE void convert_as(const fr_strided *from, int64_t n_lines, int64_t length, fr_lines to,
                       const fr_type type, const int64_t size) {
    const int64_t step = from->element_step;
    for (int64_t l = 0; l < n_lines; l++) {
        const char *restrict in = from->data + l * from->line_step;
        real *restrict out = line(to, l);
        if (from->swapped) {
            for (int64_t i = 0; i < length; i++) {
                char bytes[sizeof(long double)];
                for (int64_t b = 0; b < size; b++) bytes[b] = in[i * step + size - 1 - b];
                out[i] = read_real(bytes, type);
            }
        } else if (step == size) { /* a constant step lets the compiler vectorise */
            for (int64_t i = 0; i < length; i++) out[i] = read_real(in + i * size, type);
        } else {
            for (int64_t i = 0; i < length; i++) out[i] = read_real(in + i * step, type);
        }
    }
}

/* to[l][i] = from[l][i] */
static void convert(const fr_strided *from, int64_t n_lines, int64_t length, fr_lines to) {
#define CONVERT_CASE(name, stored, value) \
    case name: convert_as(from, n_lines, length, to, name, sizeof(stored)); break;
    switch (from->type) { EACH_TYPE(CONVERT_CASE) }
}

/* `most`, a constant bound on `length`, lets the compiler drop the shuffles of unused lines. */
INLINE void transpose_tile(const real *from, int64_t from_stride, int64_t n_lines, int64_t length,
                           real *to, int64_t to_stride, const int most) {
    vec v[LANES];
    UNROLLED for (int l = 0; l < LANES; l++, from += from_stride)
        v[l] = l < n_lines ? load_first(from, length) : ZERO;
    transpose_vectors(v);
    UNROLLED for (int i = 0; i < most; i++, to += to_stride)
        if (i < length) store_first(to, v[i], n_lines);
}

/* to[i][l] = from[l][i]. Touches nothing beyond the ends of the lines. */
static void transpose(fr_lines from, int64_t n_lines, int64_t length, fr_lines to,
                      fr_ahead *ahead) {
    for (int64_t l = 0; l < n_lines; l += LANES) {
        for (int64_t i = 0; i < length; i += LANES) {
            const int64_t width = MIN(length - i, LANES);
#define TRANSPOSE_TILE(height, width, most) \
    transpose_tile(line(from, l) + i, from.stride, height, width, line(to, i) + l, to.stride, most)
            if (n_lines - l < LANES) TRANSPOSE_TILE(n_lines - l, width, LANES);
            else if (width == LANES) TRANSPOSE_TILE(LANES, LANES, LANES);
            else if (width <= LANES / 4) TRANSPOSE_TILE(LANES, width, LANES / 4);
            else if (width <= LANES / 2) TRANSPOSE_TILE(LANES, width, LANES / 2);
            else TRANSPOSE_TILE(LANES, width, LANES);
            if (ahead) read_ahead(ahead, width * FR_TRANSPOSE_COST);
        }
    }
}

#endif
