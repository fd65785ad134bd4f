# cython: boundscheck=False, wraparound=False
"""Copies of CSR: some of its columns, and its transpose."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from ._unaligned cimport unaligned_real as real

import numpy as np

cnp.import_array()

cdef struct Lines:
    char *values
    Py_ssize_t step
    void *indices
    void *indptr
    Py_ssize_t count

ctypedef fused index:
    int32_t
    int64_t


def pick_columns(
    const real[:] values, const index[::1] columns, const index[::1] indptr, const index[::1] places
):
    """`places` gives each column its new number, or -1. The indices must have been checked.

    It is several times as fast as SciPy, because the loop has no branch to miss.
    """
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


def transposed(cnp.ndarray values, cnp.ndarray columns, cnp.ndarray indptr, Py_ssize_t n_columns):
    """The three arrays of the transpose; None if an index is out of bounds.

    Unlike SciPy it checks the indices as it goes, and has no overhead to speak of. The lengths of
    the arrays, and the ends of `indptr`, must have been checked.
    """
    cdef cnp.npy_intp n_rows = len(indptr) - 1, n_values = indptr[n_rows], n_ends = n_columns + 2
    cdef bint wide = max(n_rows, n_values) > INT32_MAX or 8 in (columns.itemsize, indptr.itemsize)
    cdef int dtype = cnp.NPY_INT64 if wide else cnp.NPY_INT32
    cdef cnp.ndarray ends = cnp.PyArray_ZEROS(1, &n_ends, dtype, False)
    cdef cnp.ndarray rows = cnp.PyArray_SimpleNew(1, &n_values, dtype)
    cdef cnp.ndarray moved = np.empty(n_values, values.dtype)
    columns, indptr = as_type(columns, dtype), as_type(indptr, dtype)
    cdef Lines source = Lines(values.data, values.strides[0], columns.data, indptr.data, n_rows)
    cdef Lines target = Lines(moved.data, moved.itemsize, rows.data, ends.data, n_columns)
    cdef bint is_valid
    with nogil:
        is_valid = sort[int64_t](source, target, 0) if wide else sort[int32_t](source, target, 0)
    return (moved, rows, ends[: n_columns + 1]) if is_valid else None


cdef inline cnp.ndarray as_type(cnp.ndarray array, int dtype):
    return array if cnp.PyArray_TYPE(array) == dtype else cnp.PyArray_Cast(array, dtype)


cdef bint sort(Lines source, Lines target, index _kind) noexcept nogil:
    """By counting. The target's `indptr` is all 0, and has one entry to spare."""
    cdef const index *columns = <index *>source.indices
    cdef const index *indptr = <index *>source.indptr
    cdef index *ends = <index *>target.indptr + 1  # each moves from its line's start as that fills
    cdef Py_ssize_t row, p, to, size = target.step
    for row in range(source.count):
        if indptr[row + 1] < indptr[row]:
            return False
    for p in range(indptr[source.count]):
        if <size_t>columns[p] >= <size_t>target.count:
            return False
        ends[columns[p] + 1] += 1
    for p in range(target.count):
        ends[p + 1] += ends[p]
    for row in range(source.count):
        for p in range(indptr[row], indptr[row + 1]):
            to = ends[columns[p]]
            ends[columns[p]], (<index *>target.indices)[to] = to + 1, row
            if size == 8:  # a constant size is one instruction
                memcpy(target.values + to * 8, source.values + p * source.step, 8)
            elif size == 4:
                memcpy(target.values + to * 4, source.values + p * source.step, 4)
            else:
                memcpy(target.values + to * size, source.values + p * source.step, size)
    return True
