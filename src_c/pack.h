/* Brings a block of any dtype, strides and order into the form that the products read. */
#ifndef FASTREG_PACK_H
#define FASTREG_PACK_H

#include "kernels.h"
#include "narrow.h"
#include "read_ahead.h"
#include "shuffles.h"
#include "simd.h"

enum { CHAIN = FR_REAL_BITS == 32 ? FR_CHAIN : 4 * FR_CHAIN };

INLINE real *line(fr_lines lines, int64_t i) { return (real *)lines.data + i * lines.stride; }

INLINE fr_lines lines_from(fr_lines lines, int64_t first_line, int64_t first_element) {
    return (fr_lines){line(lines, first_line) + first_element, lines.stride};
}

INLINE float from_half(uint16_t half) {
    union { uint32_t bits; float value; } x = {(uint32_t)(half & 0x7fff) << 13};
    x.value *= 0x1p112f;
    x.bits |= ((half & 0x7c00) == 0x7c00 ? 0x7f800000u : 0) | (uint32_t)(half & 0x8000) << 16;
    return x.value;
}

INLINE float from_bfloat16(uint16_t top_half) {
    return (union { uint32_t bits; float value; }){(uint32_t)top_half << 16}.value;
}

/* As `x != 0`, a bool would be converted by a branch, 20 times as slowly. */
#define EACH_TYPE(f) \
    f(FR_FLOAT32, float, x) f(FR_FLOAT64, double, x) f(FR_FLOAT16, uint16_t, from_half(x)) \
    f(FR_BFLOAT16, uint16_t, from_bfloat16(x)) \
    f(FR_LONG_DOUBLE, long double, x) f(FR_BOOL, uint8_t, (x + 255) >> 8) \
    f(FR_INT8, int8_t, x) f(FR_INT16, int16_t, x) f(FR_INT32, int32_t, x) \
    f(FR_INT64, int64_t, x) f(FR_UINT8, uint8_t, x) f(FR_UINT16, uint16_t, x) \
    f(FR_UINT32, uint32_t, x) f(FR_UINT64, uint64_t, x) \
    f(FR_CLASS_FLOAT64, double, (real)x == x ? x : -1) f(FR_WEIGHT_FLOAT64, double, x < 0 ? -1 : x)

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
        } else if (step == size && is_narrow(type)) {
            int64_t i = 0;
            for (; i + LANES <= length; i += LANES)
                store(out + i, load_first_as(in + i * size, LANES, type));
            store_first(out + i, load_first_as(in + i * size, length - i, type), length - i);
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

/* to = from - centre, which has a value for each feature. */
static void subtract_centre(fr_lines from, int64_t n_lines, int64_t length, fr_layout layout,
                            const void *centre, fr_lines to, fr_ahead *ahead) {
    const real *of_feature = centre;
    const int64_t n_left = length % LANES, n_whole = length - n_left;
    for (int64_t l = 0; l < n_lines; l++) {
        const real *in = line(from, l);
        real *out = line(to, l);
        const vec of_column = layout == FR_ROW_MAJOR ? ZERO : splat(of_feature[l]);
#define CENTRED(i, lanes) \
    load_first(in + i, lanes) - \
        (layout == FR_ROW_MAJOR ? load_first(of_feature + i, lanes) : of_column)
        for (int64_t i = 0; i < n_whole; i += LANES) store(out + i, CENTRED(i, LANES));
        if (n_left) store(out + n_whole, CENTRED(n_whole, n_left));
        read_ahead(ahead, n_whole / LANES);
    }
}

/* Transposes `n_tiles` tiles of height x width, going down the lines or along them.
 * `most`, a constant bound on the width, lets the compiler drop the shuffles of unused lines. */
INLINE void transpose_tiles(fr_lines from, fr_lines to, int64_t n_tiles, const bool down,
                            int64_t height, int64_t width, const int most, fr_ahead *ahead) {
    pacer pace = start_pacer(ahead, width * FR_TRANSPOSE_COST);
    for (int64_t t = 0; t < n_tiles * LANES; t += LANES) {
        const real *in = down ? line(from, t) : line(from, 0) + t;
        real *out = down ? line(to, 0) + t : line(to, t);
        vec v[LANES];
        UNROLLED for (int l = 0; l < LANES; l++, in += from.stride) {
            OPAQUE(in);
            v[l] = l < height ? load_first(in, width) : ZERO;
        }
        transpose_vectors(v);
        UNROLLED for (int i = 0; i < most; i++, out += to.stride) {
            OPAQUE(out);
            if (i < width) store_first(out, v[i], height);
        }
        keep_pace(&pace, 1);
    }
    stop_pacer(&pace);
}

/* to[i][l] = from[l][i]. Touches nothing beyond the ends of the lines. */
static void transpose(fr_lines from, int64_t n_lines, int64_t length, fr_lines to,
                      fr_ahead *ahead) {
    const int64_t n_down = n_lines / LANES, height = n_lines % LANES, low = n_lines - height;
    const int64_t n_along = length / LANES, width = length % LANES, right = length - width;
    fr_ahead none = {0};
    if (!ahead) ahead = &none;
#define TILES_AT(l, i, ...) \
    transpose_tiles(lines_from(from, l, i), lines_from(to, i, l), __VA_ARGS__, ahead)
    if (n_down > n_along)
        for (int64_t i = 0; i < right; i += LANES)
            TILES_AT(0, i, n_down, true, LANES, LANES, LANES);
    else
        for (int64_t l = 0; l < low; l += LANES)
            TILES_AT(l, 0, n_along, false, LANES, LANES, LANES);
    if (width > LANES / 2) TILES_AT(0, right, n_down, true, LANES, width, LANES);
    else if (width > LANES / 4) TILES_AT(0, right, n_down, true, LANES, width, LANES / 2);
    else if (width) TILES_AT(0, right, n_down, true, LANES, width, LANES / 4);
    if (height) TILES_AT(low, 0, n_along, false, height, LANES, LANES);
    if (height && width) TILES_AT(low, right, 1, false, height, width, LANES);
}

#endif
