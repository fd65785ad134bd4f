"""Adds a gradient into the caller's arrays, all or nothing."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t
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


cdef inline cnp.ndarray check_target(
    object given, int wanted_dtype, int ndim, cnp.npy_intp *shape, str name
):
    if not cnp.PyArray_CheckExact(given) and (
        not cnp.PyArray_Check(given) or hasattr(given, "mask")
    ):
        hint = ", such as np.zeros(())" if ndim == 0 else ""
        raise TypeError(f"{name} must be a NumPy array{hint}, got {type(given).__name__}")
    cdef cnp.ndarray target = <cnp.ndarray>given
    cdef int dtype = cnp.PyArray_TYPE(target)
    cdef bint is_wide_enough = dtype in (wanted_dtype, cnp.NPY_DOUBLE)
    if not is_wide_enough or cnp.PyArray_ISBYTESWAPPED(target):
        wanted = cnp.PyArray_DescrFromType(wanted_dtype)
        raise TypeError(f"{name} has dtype {given.dtype}, but the gradient is {wanted}")
    if target.ndim != ndim or not cnp.PyArray_CompareLists(target.shape, shape, ndim):
        wanted = tuple([shape[axis] for axis in range(ndim)])
        raise ValueError(f"{name} has shape {given.shape}, not {wanted}")
    if not cnp.PyArray_ISWRITEABLE(target):
        raise ValueError(f"{name} is read-only")
    if not cnp.PyArray_ISALIGNED(target):
        raise ValueError(f"{name} is not aligned in memory")
    if overlaps_itself(target):
        raise ValueError(f"{name} overlaps itself in memory")
    return target


cdef inline tuple check_targets(accumulate, Arguments inputs):
    """Return the two arrays of `accumulate`, if they can take the gradients."""
    if not isinstance(accumulate, (tuple, list)) or len(accumulate) != 2:
        raise TypeError("accumulate must be a pair of arrays, (dw, db)")
    cdef cnp.ndarray w = inputs.w
    cdef bint has_rows = inputs.has_rows
    if not has_rows and w.ndim == 2 and w.shape[0] == 1:  # one row of W may have a vector b
        has_rows = getattr(accumulate[1], "ndim", 0) == 1
    dw_total = check_target(accumulate[0], inputs.dtype, w.ndim, w.shape, "accumulate's dw")
    db_total = check_target(accumulate[1], inputs.dtype, has_rows, w.shape, "accumulate's db")
    inputs.check_apart(dw_total, "accumulate's dw")
    inputs.check_apart(db_total, "accumulate's db")
    if overlap(dw_total, db_total):
        raise ValueError("accumulate's dw and db overlap each other in memory")
    return dw_total, db_total


cdef inline (Py_ssize_t, Py_ssize_t) row_and_column_steps(cnp.ndarray coef, bint has_rows) noexcept:
    """A vector is one row, even if it is held as a column."""
    cdef Py_ssize_t down = length_and_step(coef, 2)[1], along = length_and_step(coef, 1)[1]
    if has_rows:
        return down, along
    return 0, down + along


cdef inline bint add_into(
    cnp.ndarray target, cnp.ndarray gradient, Py_ssize_t n_rows, const int64_t *columns, bint write
) noexcept:
    """Say whether the sums are finite. The gradient is for `columns`, or all if that is NULL."""
    cdef bint wide = cnp.PyArray_ITEMSIZE(target) == 8, finite = True
    cdef bint wide_terms = cnp.PyArray_ITEMSIZE(gradient) == 8
    cdef char *terms = cnp.PyArray_BYTES(gradient)
    cdef char *cell
    cdef Py_ssize_t i, j, at, row_step, column_step
    cdef Py_ssize_t n_columns = cnp.PyArray_SIZE(gradient) // n_rows
    cdef double total
    row_step, column_step = row_and_column_steps(target, n_rows > 1)
    for i in range(n_rows):
        for j in range(n_columns):
            cell, at = cnp.PyArray_BYTES(target) + i * row_step, i * n_columns + j
            cell += (j if columns == NULL else columns[j]) * column_step
            total = (<double *>terms)[at] if wide_terms else (<float *>terms)[at]
            total = (<double *>cell)[0] + total if wide else (<float *>cell)[0] + <float>total
            finite &= isfinite(total) != 0
            if write and wide:
                (<double *>cell)[0] = total
            elif write:
                (<float *>cell)[0] = <float>total
    return finite


cdef inline int add_gradient(
    tuple totals, cnp.ndarray dw, cnp.ndarray db, cnp.ndarray columns
) except -1:
    cdef Py_ssize_t n_outputs = cnp.PyArray_SIZE(db)
    cdef const int64_t *places = NULL if columns is None else <int64_t *>columns.data
    cdef int write
    for write in range(2):
        if not (
            add_into(totals[0], dw, n_outputs, places, write)
            and add_into(totals[1], db, 1, NULL, write)
        ):
            raise ValueError("accumulate holds NaN or infinity, or its new total overflows")
    return 0
