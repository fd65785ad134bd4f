# cython: boundscheck=False, wraparound=False
"""Loops over CSR of any dtype: copies of some columns or rows, its transpose, its duplicates."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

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

ctypedef fused position:
    int32_t
    int64_t


cdef inline void move(char *target, const char *source, Py_ssize_t size) noexcept nogil:
    if size == 8:  # a constant size is one instruction
        memcpy(target, source, 8)
    elif size == 4:
        memcpy(target, source, 4)
    elif size == 1:
        memcpy(target, source, 1)
    else:
        memcpy(target, source, size)


def pick_columns(
    cnp.ndarray values, const index[::1] columns, const position[::1] indptr,
    const index[::1] places,
):
    """`places` gives each column its new number, or -1. The indices must have been checked.

    It is several times as fast as SciPy, because the loop has no branch to miss.
    """
    cdef Py_ssize_t row, p, n_kept = 0, step = values.strides[0], size = values.itemsize
    with nogil:
        for p in range(indptr[indptr.shape[0] - 1]):
            n_kept += places[columns[p]] >= 0
    arrays = (  # each value is written before it is known to stay, so there is room for one more
        np.empty(n_kept + 1, values.dtype),
        np.empty(n_kept + 1, np.asarray(columns).dtype),
        np.zeros_like(indptr),
    )
    cdef const char *source = values.data
    cdef char *kept_values = (<cnp.ndarray>arrays[0]).data
    cdef index[::1] kept_columns = arrays[1]
    cdef position[::1] kept_indptr = arrays[2]
    cdef index place
    n_kept = 0
    with nogil:
        for row in range(indptr.shape[0] - 1):
            for p in range(indptr[row], indptr[row + 1]):
                kept_columns[n_kept] = place = places[columns[p]]
                move(kept_values + n_kept * size, source + p * step, size)
                n_kept += place >= 0
            kept_indptr[row + 1] = n_kept
    return arrays[0][:n_kept], arrays[1][:n_kept], arrays[2]


def join_runs(cnp.ndarray array, const int64_t[::1] starts, const int64_t[::1] indptr):
    """Line i of the result is the run of `array` from `starts[i]`, which must lie within it."""
    cdef cnp.ndarray joined = np.empty(indptr[starts.shape[0]], array.dtype)
    cdef Py_ssize_t i, p, length, step = array.strides[0], size = array.itemsize
    cdef const char *source
    cdef char *target
    with nogil:
        for i in range(starts.shape[0]):
            source, target = array.data + starts[i] * step, joined.data + indptr[i] * size
            length = indptr[i + 1] - indptr[i]
            if step == size:
                memcpy(target, source, length * size)
            else:
                for p in range(length):
                    move(target + p * size, source + p * step, size)
    return joined


def has_duplicates(const index[::1] columns, const position[::1] indptr, Py_ssize_t n_columns):
    """Whether a cell is stored twice. The indices must have been checked, but need no order."""
    cdef Py_ssize_t[::1] last_row = np.zeros(n_columns, np.intp)  # counted from 1
    cdef Py_ssize_t row, p
    cdef bint found = False
    with nogil:
        for row in range(1, indptr.shape[0]):
            for p in range(indptr[row - 1], indptr[row]):
                found |= last_row[columns[p]] == row
                last_row[columns[p]] = row
            if found:
                break
    return found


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
    cdef bint is_same = cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
    return array if is_same else cnp.PyArray_Cast(array, dtype)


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
            move(target.values + to * size, source.values + p * source.step, size)
    return True
