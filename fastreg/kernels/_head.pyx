"""A linear layer and its cross entropy in one pass, with gradients for X, coef and bias."""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from ._feed cimport Feed, open_feed, type_of
from ._head_pass cimport Pass, aligned, run_pass
from ._head_plan cimport Cells, Layer, has_gradient
from ._native cimport FR_BFLOAT16, FR_FLOAT32, FR_FLOAT64, FR_UINT16, fr_lines, fr_parallel, fr_team
from ._runtime cimport kernels_for

import numpy as np

cnp.import_array()


class InvalidTarget(ValueError):
    """A target is out of range. The caller can say which."""


def view(uintptr_t address, tuple shape, tuple strides, cnp.dtype dtype, owner):
    """A read-only array over the memory of `owner`, with strides that count elements."""
    cdef cnp.npy_intp sizes[2]
    cdef cnp.npy_intp steps[2]
    cdef int axis, ndim = len(shape)
    if ndim > 2:
        raise ValueError(f"expected at most 2 dimensions, got the shape {shape}")
    for axis in range(ndim):
        sizes[axis], steps[axis] = shape[axis], <cnp.npy_intp>strides[axis] * dtype.itemsize
    if address == 0:
        if cnp.PyArray_MultiplyList(sizes, ndim):
            raise TypeError(f"a {type(owner).__name__} holds no data that could be read")
        return np.empty(shape, dtype)
    cdef cnp.ndarray array = cnp.PyArray_New(
        cnp.ndarray, ndim, sizes, dtype.type_num, steps, <void *>address, 0, 0, None
    )
    cnp.set_array_base(array, owner)
    return array


cdef void open_values(Feed *feed, const Layer *p, cnp.ndarray array) noexcept:
    open_feed(feed, p.kernels, array)
    if feed.source.type == FR_UINT16:
        feed.source.type = FR_BFLOAT16


cdef cnp.ndarray as_reals(cnp.ndarray vector, const Layer *p, int dtype, int64_t length):
    cdef Feed feed
    cdef cnp.ndarray copy
    if vector.ndim != 1 or vector.shape[0] != length:
        raise ValueError(f"expected {length} values, got the shape {(<object>vector).shape}")
    open_values(&feed, p, vector)
    if feed.in_place:
        return vector
    copy = cnp.PyArray_EMPTY(1, vector.shape, dtype, 0)
    p.kernels.convert(&feed.source, 1, length, fr_lines(copy.data, 0))
    return copy


cdef int open_cells(Cells *cells, const Layer *p, cnp.ndarray array) except -1:
    """A matrix that broadcasts to samples x classes."""
    if array is None:
        return 0
    if (
        array.ndim != 2
        or array.shape[0] not in (1, p.n_samples)
        or array.shape[1] not in (1, p.n_classes)
    ):
        raise ValueError(f"the shape {(<object>array).shape} does not suit the samples and classes")
    cells.class_step = array.strides[1]
    cells.by_sample = array.shape[0] > 1 and array.strides[0] != 0
    cells.by_class = array.shape[1] > 1 and array.strides[1] != 0
    if array.shape[0] > 1 and not cells.by_sample:
        array = array[:1]
    if array.shape[1] > 1 and not cells.by_class:
        array = array[:, :1]
    open_values(&cells.feed, p, array)
    return 0


cdef (int64_t, double) count_labels(
    const Layer *p, int64_t ignored, cnp.ndarray weight
) except *:
    """How many labels are not ignored, and their weight."""
    cdef int64_t i, label, count = 0
    cdef double total = 0
    for i in range(p.n_samples):
        label = p.labels[i]
        if label == ignored:
            continue
        if not 0 <= label < p.n_classes:
            raise InvalidTarget
        count += 1
        if weight is not None and p.kernels.real_size == 4:
            total += (<const float *>weight.data)[label]
        elif weight is not None:
            total += (<const double *>weight.data)[label]
    return count, count if weight is None else total


cdef cnp.ndarray output(const Layer *p, int ndim, int64_t n, int64_t m, bint zeroed):
    cdef cnp.npy_intp[2] shape = [n, m]
    cdef int dtype = cnp.NPY_FLOAT32 if p.kernels.real_size == 4 else cnp.NPY_FLOAT64
    return aligned(ndim, shape, dtype, p.kernels.real_size, zeroed)


def linear_loss(
    cnp.ndarray X not None,
    cnp.ndarray coef not None,
    cnp.ndarray bias,
    cnp.ndarray target not None,
    cnp.ndarray weight,
    cnp.ndarray pos_weight,
    cnp.ndarray upstream,
    bint sigmoid,
    str reduction,
    int64_t ignore_index,
    double smoothing,
    bint wants_X,
    bint wants_coef,
    bint wants_bias,
    int n_threads,
    uintptr_t parallel,
):
    """Return the loss, and the gradients of X, coef and bias; None for one that is not wanted.

    An array of uint16 holds bfloat16. `target` is a vector of int64 labels, or samples x classes.
    `weight` is a vector for softmax; else it broadcasts to samples x classes, as `pos_weight` does.
    With `reduction="none"` gradients need `upstream`, the derivative by each loss, as a matrix,
    and no loss is returned. `parallel` is the address of GOMP_parallel, or 0 for the pool.
    """
    cdef Pass w
    cdef Layer *p = &w.layer
    cdef cnp.ndarray rows = None, loss = None, grad_X = None, grad_coef = None, grad_bias = None
    cdef bint has_labels = target.ndim == 1 and not sigmoid, each = reduction == "none"
    if X.ndim != 2 or coef.ndim != 2 or X.shape[1] != coef.shape[1] or len(target) != len(X):
        raise ValueError("the shapes of X, coef and target do not agree")
    cdef int64_t n = X.shape[0], d = X.shape[1], k = coef.shape[0]
    cdef bint is_double = FR_FLOAT64 in (type_of(X), type_of(coef))
    cdef int dtype = cnp.NPY_FLOAT64 if is_double else cnp.NPY_FLOAT32
    cdef double count = <double>n * k if sigmoid else n
    memset(&w, 0, sizeof(Pass))
    p.kernels = kernels_for(FR_FLOAT64 if is_double else FR_FLOAT32)
    p.n_samples, p.n_features, p.n_classes, p.sigmoid, p.smoothing = n, d, k, sigmoid, smoothing
    w.team = fr_team(<fr_parallel>parallel, max(n_threads, 1))

    if bias is not None:
        bias = as_reals(bias, p, dtype, k)
        p.bias = bias.data
    if weight is not None and not sigmoid:
        weight = as_reals(weight, p, dtype, k)
    if has_labels:
        target = cnp.PyArray_FROM_OTF(target, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)
        p.labels = <int64_t *>target.data
        p.n_samples, count = count_labels(p, ignore_index, weight)
        if p.n_samples < n:  # ignored rows cost nothing, and cannot spoil the others
            rows = np.flatnonzero(target != ignore_index).astype(np.int64, copy=False)
            target, upstream = target[rows], None if upstream is None else upstream[rows]
            p.rows, p.labels, p.n_samples = <int64_t *>rows.data, <int64_t *>target.data, len(rows)
    else:
        open_cells(&p.target, p, target)
    open_cells(&p.weight, p, weight if weight is None or sigmoid else weight[None])
    open_cells(&p.pos_weight, p, pos_weight)
    open_cells(&p.upstream, p, upstream)
    open_values(&p.X, p, X)
    open_values(&p.coef, p, coef)
    p.scale = 1 / count if reduction == "mean" else 1

    cdef bint is_empty = p.n_samples == 0 or k == 0
    if wants_X:
        grad_X = output(p, 2, n, d, is_empty or rows is not None)
        open_feed(&p.X_gradient, p.kernels, grad_X)
    if wants_coef:
        grad_coef = output(p, 2, k, d, is_empty)
        open_feed(&p.coef_gradient, p.kernels, grad_coef)
    if wants_bias:
        grad_bias = output(p, 1, k, 0, is_empty)
        p.bias_gradient = grad_bias.data
    if each and not has_gradient(p):
        loss = output(p, 1 + sigmoid, p.n_samples, k, is_empty)
        p.losses = loss.data

    if not is_empty:
        run_pass(&w)
    if w.is_invalid:
        raise InvalidTarget
    if not each:
        loss = cnp.PyArray_EMPTY(0, NULL, dtype, 0)
        w.loss = w.loss * p.scale if count or reduction == "sum" else NAN
        p.kernels.scale(&w.loss, 1, loss.data, 1)
    elif loss is not None and rows is not None:
        losses, loss = loss, output(p, 1, n, 0, True)
        loss[rows] = losses
    return loss, grad_X, grad_coef, grad_bias
