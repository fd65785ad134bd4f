# cython: boundscheck=False, wraparound=False
"""Serial sums over CSR whose indices have been checked, for work that is too rare for a pass."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from ._unaligned cimport unaligned_double

import numpy as np

ctypedef fused index:
    int32_t
    int64_t


def gram_columns(
    const unaligned_double[:] values, const index[::1] columns, const int64_t[::1] indptr,
    const double[::1] curvatures, const double[::1] shifts, const int32_t[::1] places,
    Py_ssize_t n_heavy, Py_ssize_t n_light,
):
    """[X_heavy 1 X_light]^T diag(curvatures) [X_heavy 1], where `shifts` come off stored values.

    `places` numbers the columns in that order, and gives the others -1.
    """
    cdef Py_ssize_t width = n_heavy + 1, longest = np.diff(indptr).max() + 1
    cdef double[:, ::1] gram = np.zeros((width + n_light, width))
    # A row's heavy cells come first, after the 1, and its light ones start at `longest`.
    cdef double[::1] cells = np.ones(2 * longest + 1)
    cdef int32_t[::1] lines = np.full(2 * longest + 1, n_heavy, np.int32)
    cdef double *x = &cells[0]
    cdef int32_t *at = &lines[0]
    cdef Py_ssize_t row, p, k, heavy_end, light_end
    cdef int32_t place
    cdef double *line
    cdef double scaled
    with nogil:
        for row in range(indptr.shape[0] - 1):
            heavy_end, light_end = 1, longest + 1
            for p in range(indptr[row], indptr[row + 1]):  # with no branch to miss
                at[heavy_end] = at[light_end] = place = places[columns[p]]
                x[heavy_end] = x[light_end] = values[p] - shifts[max(place, 0)]
                heavy_end += <size_t>place < <size_t>n_heavy
                light_end += place > n_heavy
            for p in range(heavy_end):  # half of the square part, to which its transpose is added
                scaled, line = curvatures[row] * x[p], &gram[at[p], 0]
                for k in range(p):
                    line[at[k]] += scaled * x[k]
                line[at[p]] += scaled * x[p] / 2
            for p in range(longest + 1, light_end):
                scaled, line = curvatures[row] * x[p], &gram[at[p], 0]
                for k in range(heavy_end):
                    line[at[k]] += scaled * x[k]
    square = np.asarray(gram)[:width]
    square += square.T.copy()
    return np.asarray(gram)


def signs_by_class(
    const unaligned_double[:] values, const index[::1] columns, const int64_t[::1] indptr,
    const Py_ssize_t[::1] classes, Py_ssize_t n_classes, Py_ssize_t n_columns,
):
    """For each class and column: 1 if it stores a positive value, plus 2 if a negative one."""
    cdef uint8_t[:, ::1] signs = np.zeros((n_classes, n_columns), np.uint8)
    cdef Py_ssize_t row, p
    cdef uint8_t *line
    with nogil:
        for row in range(indptr.shape[0] - 1):
            line = &signs[classes[row], 0]
            for p in range(indptr[row], indptr[row + 1]):
                line[columns[p]] |= (values[p] > 0) + 2 * (values[p] < 0)
    return np.asarray(signs)
