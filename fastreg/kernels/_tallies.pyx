# cython: boundscheck=False, wraparound=False
"""Serial sums over CSR whose indices have been checked, for work that is too rare for a pass."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from ._unaligned cimport unaligned_double

import numpy as np

ctypedef fused index:
    int32_t
    int64_t


def cross_products(
    const unaligned_double[:] values, const index[::1] columns, const int64_t[::1] indptr,
    const double[::1] curvatures, const int32_t[::1] places, Py_ssize_t n_heavy, Py_ssize_t n_light,
):
    """X_light^T diag(curvatures) X_heavy. `places` numbers the heavy columns from 0, the light
    ones from `n_heavy`, and the others -1."""
    cdef double[:, ::1] products = np.zeros((n_light, n_heavy))
    cdef Py_ssize_t longest = np.diff(indptr).max() + 1, row, p, k, count
    cdef double[::1] scaled = np.empty(longest)
    cdef int32_t[::1] heavy = np.empty(longest, np.int32)
    cdef double *line
    with nogil:
        for row in range(indptr.shape[0] - 1):
            count = 0
            for p in range(indptr[row], indptr[row + 1]):
                heavy[count], scaled[count] = places[columns[p]], curvatures[row] * values[p]
                count += <size_t>heavy[count] < <size_t>n_heavy
            for p in range(indptr[row], indptr[row + 1]):
                if places[columns[p]] >= n_heavy:
                    line = &products[places[columns[p]] - n_heavy, 0]
                    for k in range(count):
                        line[heavy[k]] += values[p] * scaled[k]
    return np.asarray(products)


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
