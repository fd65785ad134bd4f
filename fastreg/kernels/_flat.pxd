"""Moves parameters between flat vectors and the form that a pass reads and writes.

A flat vector has a line for each output: its coefficients, and then its intercept if there is one.
A pass has all the coefficients together, and the intercepts apart.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove

from ._feed cimport column_of
from ._native cimport FR_CHAIN, fr_kernels, fr_lines, fr_strided


cdef struct Flat:
    int64_t n_outputs, n_features
    bint has_intercept


cdef inline int64_t count_vectors(cnp.ndarray stack) noexcept:
    return 0 if stack is None else stack.shape[0] if stack.ndim == 2 else 1


cdef inline void split_vectors(
    Flat flat, const fr_kernels *kernels, cnp.ndarray stack, char *coef, char *intercept,
    int64_t first_line,
) noexcept:
    """Convert a vector or a stack, of any dtype and strides, into the lines from that one on."""
    cdef fr_strided lines = column_of(stack), ends
    cdef int64_t _vector, size = kernels.real_size
    coef += first_line * flat.n_features * size
    intercept += first_line * size
    lines.element_step = stack.strides[stack.ndim - 1]
    lines.line_step = (flat.n_features + flat.has_intercept) * lines.element_step
    for _vector in range(count_vectors(stack)):
        kernels.convert(&lines, flat.n_outputs, flat.n_features, fr_lines(coef, flat.n_features))
        if flat.has_intercept:
            ends = lines
            ends.data += flat.n_features * lines.element_step
            ends.element_step = lines.line_step
            kernels.convert(&ends, 1, flat.n_outputs, fr_lines(intercept, 0))
        lines.data += stack.strides[0]
        coef += flat.n_outputs * flat.n_features * size
        intercept += flat.n_outputs * size


cdef inline void join_lines(
    Flat flat, int64_t real_size, int64_t n_lines, char *coef, const char *intercept
) noexcept nogil:
    """Spread coef in place, from its last line back, and put each line's intercept after it."""
    cdef int64_t line, length = flat.n_features * real_size
    cdef char *to
    for line in reversed(range(n_lines * flat.has_intercept)):
        to = coef + line * (length + real_size)
        if line > 0:
            memmove(to, coef + line * length, length)
        memcpy(to + length, intercept + line * real_size, real_size)


cdef inline double sum_of_squares(
    const fr_kernels *kernels, const char *values, int64_t n
) noexcept nogil:
    """Pairwise, down to chains that are short enough for float32."""
    cdef int64_t half = n // 2
    if n <= FR_CHAIN * kernels.lanes:
        return kernels.dot(values, values, n)
    return sum_of_squares(kernels, values, half) + sum_of_squares(
        kernels, values + half * kernels.real_size, n - half
    )
