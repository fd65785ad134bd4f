# cython: boundscheck=False, wraparound=False
"""Each column's least and greatest value, where NumPy and SciPy are slow: on rows, and on CSR."""

from ._unaligned cimport unaligned_double, unaligned_real

import numpy as np


cdef inline void widen(double *ends, double x) noexcept nogil:
    ends[0] = x if x < ends[0] else ends[0]
    ends[1] = x if x > ends[1] else ends[1]


def dense_extremes(const unaligned_real[:, :] X):
    """A row (least, greatest) for each column."""
    cdef double[:, ::1] ends = np.full((X.shape[1], 2), (np.inf, -np.inf))
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(X.shape[0]):
            for j in range(X.shape[1]):
                widen(&ends[j, 0], X[i, j])
    return np.asarray(ends)


def sparse_extremes(const unaligned_double[:] values, const Py_ssize_t[:] columns, shape):
    """The same, for CSR whose indices have been checked and that stores no cell twice."""
    is_full = np.bincount(columns, minlength=shape[1]) == shape[0]
    cdef double[:, ::1] ends = np.where(is_full[:, None], (np.inf, -np.inf), 0)
    cdef Py_ssize_t p
    with nogil:
        for p in range(columns.shape[0]):
            widen(&ends[columns[p], 0], values[p])
    return np.asarray(ends)
