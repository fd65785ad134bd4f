# cython: boundscheck=False, wraparound=False
"""Copies some columns of CSR, several times as fast as SciPy: the loop has no branch to miss."""

from libc.stdint cimport int32_t, int64_t

from ._unaligned cimport unaligned_double, unaligned_float

import numpy as np

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused real:
    unaligned_float
    unaligned_double


def pick_columns(
    const real[:] values, const index[::1] columns, const index[::1] indptr, const index[::1] places
):
    """`places` gives each column its new number, or -1. The indices must have been checked."""
    cdef Py_ssize_t row, p, n_kept = 0
    with nogil:
        for p in range(indptr[indptr.shape[0] - 1]):
            n_kept += places[columns[p]] >= 0
    arrays = (  # each value is written before it is known to stay, so there is room for one more
        np.empty(n_kept + 1, np.asarray(values).dtype),
        np.empty(n_kept + 1, np.asarray(columns).dtype),
        np.zeros_like(indptr),
    )
    cdef real[::1] kept_values = arrays[0]
    cdef index[::1] kept_columns = arrays[1], kept_indptr = arrays[2]
    cdef index place
    n_kept = 0
    with nogil:
        for row in range(indptr.shape[0] - 1):
            for p in range(indptr[row], indptr[row + 1]):
                place = places[columns[p]]
                kept_values[n_kept], kept_columns[n_kept] = values[p], place
                n_kept += place >= 0
            kept_indptr[row + 1] = n_kept
    return arrays[0][:n_kept], arrays[1][:n_kept], arrays[2]
