"""Narrows a small batch of wide CSR to the columns in which it stores values.

The pass, and the addition of its gradient, then take time that follows the values alone.
"""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from ._accumulate cimport row_and_column_steps
from ._arguments cimport Arguments, model_arguments
from ._native cimport fr_indices
from ._problem cimport index_at


cdef enum:
    # What narrowing costs, in columns of the plain route: for each stored value, and once.
    COLUMNS_PER_VALUE = 6
    COLUMNS_PER_CALL = 1024
    SLOTS_PER_VALUE = 2  # at least; a fuller hash table is smaller, and takes more probes


cdef inline int64_t values_in_use(Arguments given) noexcept:
    return min(index_at(given.problem.indptr, given.problem.n_samples), given.problem.n_stored)


cdef inline bint has_few_values(Arguments given) noexcept:
    if not given.problem.sparse or given.is_csc or not 0 <= values_in_use(given) < INT32_MAX:
        return False
    return given.problem.n_features > COLUMNS_PER_VALUE * values_in_use(given) + COLUMNS_PER_CALL


cdef inline int64_t renumber(
    fr_indices columns, int64_t n_values, int64_t n_features,
    int32_t *slots, int n_bits, int32_t *numbers, int64_t *distinct,
) noexcept nogil:
    """Number the columns as they first occur, and count them; -1 if one is out of bounds.

    `slots` is a hash table with linear probing, which holds each number plus 1.
    """
    cdef int64_t p, column, n_distinct = 0
    cdef uint64_t slot, mask = (<uint64_t>1 << n_bits) - 1
    for p in range(n_values):
        column = index_at(columns, p)
        if not 0 <= column < n_features:
            return -1
        # Two rounds, since one sends some even spacings of columns to a single run of slots.
        slot = <uint64_t>column * 0x9E3779B97F4A7C15ULL
        slot = (slot ^ slot >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - n_bits)
        while slots[slot] and distinct[slots[slot] - 1] != column:
            slot = (slot + 1) & mask
        if not slots[slot]:
            distinct[n_distinct] = column
            n_distinct += 1
            slots[slot] = n_distinct
        numbers[p] = slots[slot] - 1
    return n_distinct


cdef inline cnp.ndarray picked_coef(Arguments given, const int64_t *columns, int64_t n_columns):
    """In its own dtype. NumPy's `take` would first copy all of a strided array."""
    cdef cnp.ndarray w = given.w
    shape = [given.problem.n_outputs] * given.has_rows + [n_columns]
    cdef cnp.ndarray picked = cnp.ndarray(shape, (<object>w).dtype)
    cdef Py_ssize_t k, j, row_step, column_step, size = cnp.PyArray_ITEMSIZE(w)
    cdef char *to = picked.data
    cdef const char *cell
    row_step, column_step = row_and_column_steps(w, given.has_rows)
    for k in range(given.problem.n_outputs):
        for j in range(n_columns):
            cell = w.data + k * row_step + columns[j] * column_step
            if size == 4:  # a constant size needs no call, so many cache misses overlap
                memcpy(to, cell, 4)
            elif size == 8:
                memcpy(to, cell, 8)
            else:
                memcpy(to, cell, size)
            to += size
    return picked


cdef inline tuple on_stored_columns(Arguments given):
    """The narrow problem, and its columns' places in X; or `given` and None, if X is corrupt."""
    cdef cnp.npy_intp n_values = values_in_use(given), n_slots = 2
    cdef int n_bits = 1
    while n_slots < SLOTS_PER_VALUE * n_values:
        n_bits, n_slots = n_bits + 1, 2 * n_slots
    cdef cnp.ndarray slots = cnp.PyArray_ZEROS(1, &n_slots, cnp.NPY_INT32, False)
    cdef cnp.ndarray numbers = cnp.PyArray_SimpleNew(1, &n_values, cnp.NPY_INT32)
    cdef cnp.ndarray distinct = cnp.PyArray_SimpleNew(1, &n_values, cnp.NPY_INT64)
    cdef int64_t n_columns = renumber(
        given.problem.columns, n_values, given.problem.n_features,
        <int32_t *>slots.data, n_bits, <int32_t *>numbers.data, <int64_t *>distinct.data,
    )
    if n_columns < 0:
        return given, None
    values, _, indptr, (n_samples, _) = given.X
    X = type(given.X)(values[:n_values], numbers, indptr, (n_samples, n_columns))
    w = picked_coef(given, <int64_t *>distinct.data, n_columns)
    cdef Arguments narrow = model_arguments(given.loss, given.has_rows, X, w, given.b, given.offset)
    narrow.y, narrow.weight = given.y, given.weight
    return narrow, distinct
