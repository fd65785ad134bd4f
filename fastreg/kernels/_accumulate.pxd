"""Adds a gradient into the caller's arrays, all or nothing."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdlib cimport llabs

from ._arguments cimport Arguments, overlap


cdef inline (Py_ssize_t, Py_ssize_t) length_and_step(cnp.ndarray array, int from_end) noexcept:
    """Treats the array as a matrix."""
    cdef int axis = array.ndim - from_end
    if axis < 0 or array.shape[axis] == 1:
        return 1, 0
    return array.shape[axis], array.strides[axis]


cdef inline bint overlaps_itself(cnp.ndarray array) noexcept:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array), n_rows, row_step, n_columns, column_step
    n_rows, row_step = length_and_step(array, 2)
    n_columns, column_step = length_and_step(array, 1)
    row_step, column_step = llabs(row_step), llabs(column_step)
    if n_rows > 1 and row_step < size or n_columns > 1 and column_step < size:
        return True
    return (
        n_rows > 1
        and n_columns > 1
        and row_step < (n_columns - 1) * column_step + size
        and column_step < (n_rows - 1) * row_step + size
    )


cdef inline cnp.ndarray check_target(object given, cnp.ndarray gradient, str name):
    if not cnp.PyArray_CheckExact(given) and (
        not cnp.PyArray_Check(given) or hasattr(given, "mask")
    ):
        hint = ", such as np.zeros(())" if gradient.ndim == 0 else ""
        raise TypeError(f"{name} must be a NumPy array{hint}, got {type(given).__name__}")
    cdef cnp.ndarray target = <cnp.ndarray>given
    cdef int dtype = cnp.PyArray_TYPE(target)
    cdef bint is_wide_enough = dtype in (cnp.PyArray_TYPE(gradient), cnp.NPY_DOUBLE)
    if not is_wide_enough or cnp.PyArray_ISBYTESWAPPED(target):
        raise TypeError(f"{name} has dtype {given.dtype}, but the gradient is {gradient.dtype}")
    if not cnp.PyArray_SAMESHAPE(target, gradient):
        raise ValueError(f"{name} has shape {given.shape}, not {(<object>gradient).shape}")
    if not cnp.PyArray_ISWRITEABLE(target):
        raise ValueError(f"{name} is read-only")
    if not cnp.PyArray_ISALIGNED(target):
        raise ValueError(f"{name} is not aligned in memory")
    if overlaps_itself(target):
        raise ValueError(f"{name} overlaps itself in memory")
    return target


cdef inline tuple check_targets(accumulate, cnp.ndarray dw, cnp.ndarray db, Arguments inputs):
    """Return the two arrays of `accumulate`, if they can take gradients like `dw` and `db`."""
    if not isinstance(accumulate, (tuple, list)) or len(accumulate) != 2:
        raise TypeError("accumulate must be a pair of arrays, (dw, db)")
    dw_total = check_target(accumulate[0], dw, "accumulate's dw")
    db_total = check_target(accumulate[1], db, "accumulate's db")
    inputs.check_apart(dw_total, "accumulate's dw")
    inputs.check_apart(db_total, "accumulate's db")
    if overlap(dw_total, db_total):
        raise ValueError("accumulate's dw and db overlap each other in memory")
    return dw_total, db_total


cdef inline bint add_into(cnp.ndarray target, cnp.ndarray gradient, bint write) noexcept:
    """Say whether the sums are finite."""
    cdef bint wide = cnp.PyArray_ITEMSIZE(target) == 8, finite = True
    cdef bint wide_terms = cnp.PyArray_ITEMSIZE(gradient) == 8
    cdef char *terms = cnp.PyArray_BYTES(gradient)
    cdef char *cell
    cdef Py_ssize_t i, j, at, n_rows, row_step, n_columns, column_step
    cdef double total
    n_rows, row_step = length_and_step(target, 2)
    n_columns, column_step = length_and_step(target, 1)
    for i in range(n_rows):
        for j in range(n_columns):
            cell, at = cnp.PyArray_BYTES(target) + i * row_step + j * column_step, i * n_columns + j
            total = (<double *>terms)[at] if wide_terms else (<float *>terms)[at]
            total = (<double *>cell)[0] + total if wide else (<float *>cell)[0] + <float>total
            finite &= isfinite(total) != 0
            if write and wide:
                (<double *>cell)[0] = total
            elif write:
                (<float *>cell)[0] = <float>total
    return finite


cdef inline int add_gradient(tuple totals, cnp.ndarray dw, cnp.ndarray db) except -1:
    if not (add_into(totals[0], dw, False) and add_into(totals[1], db, False)):
        raise ValueError("accumulate holds NaN or infinity, or its new total overflows")
    add_into(totals[0], dw, True)
    add_into(totals[1], db, True)
    return 0
