"""Looks over an input's values after a pass met trouble, without the GIL."""

from libc.math cimport INFINITY, fabs, floor, isfinite
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from ._native cimport FR_FLOAT64, FR_ROW_SUM_TOLERANCE, fr_lines, fr_strided
from ._runtime cimport kernels_for


cdef enum:
    PIECE = 256


cdef struct Survey:
    double low, high
    bint finite, whole


cdef inline int64_t read_piece(
    fr_strided lines, int64_t line, int64_t start, int64_t length, double *values
) noexcept nogil:
    """Convert the next values of a line, and return their number."""
    cdef int64_t count = min(length - start, PIECE)
    lines.data += line * lines.line_step + start * lines.element_step
    kernels_for(FR_FLOAT64).convert(&lines, 1, count, fr_lines(values, 0))
    return count


cdef inline Survey survey(fr_strided lines, int64_t n_lines, int64_t length) noexcept nogil:
    cdef Survey found = Survey(INFINITY, -INFINITY, True, True)
    cdef double values[PIECE]
    cdef int64_t line, start, i
    if n_lines > 1 and llabs(lines.line_step) < llabs(lines.element_step):  # in memory's order
        lines.line_step, lines.element_step = lines.element_step, lines.line_step
        n_lines, length = length, n_lines
    for line in range(n_lines):
        start = 0
        while start < length:
            for i in range(read_piece(lines, line, start, length, values)):
                found.low, found.high = min(found.low, values[i]), max(found.high, values[i])
                found.finite &= isfinite(values[i]) != 0
                found.whole = found.whole and values[i] == floor(values[i])
            start += PIECE
    return found


cdef inline double weight_factor_for(double largest, int64_t n_samples, bint mean) noexcept nogil:
    """What brings weights of extreme size near 1. A mean that fits must not overflow as a sum."""
    return 1 / min(max(largest, 1e-300), 1e298) / (n_samples if mean else 1)


cdef inline bint rows_sum_to_one(
    fr_strided columns, int64_t n_columns, int64_t n_rows
) noexcept nogil:
    cdef double values[PIECE]
    cdef double sums[PIECE]
    cdef int64_t column, i, count = 0, start = 0
    while start < n_rows:
        for column in range(n_columns):
            count = read_piece(columns, column, start, n_rows, values)
            for i in range(count):
                sums[i] = values[i] + (sums[i] if column else 0)
        for i in range(count):
            if fabs(sums[i] - 1) > FR_ROW_SUM_TOLERANCE:
                return False
        start += PIECE
    return True
