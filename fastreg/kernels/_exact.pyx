# cython: boundscheck=False, wraparound=False
"""The least-squares gradient in twice the precision of float64, for refining a solution."""

from libc.math cimport fma
from libc.stdint cimport int32_t, int64_t

from ._unaligned cimport unaligned_double

ctypedef fused index:
    int32_t
    int64_t


# An unevaluated sum of two doubles.
cdef struct Pair:
    double high, low


cdef inline void add_product(Pair *total, double a, double b) noexcept nogil:
    cdef double product = fma(a, b, 0)  # as a * b, it might be fused into the sum below
    cdef double high = total.high + product, added = high - total.high
    total.low += (total.high - (high - added)) + (product - added) + fma(a, b, -product)
    total.high = high


cdef inline void add_pair_product(Pair *total, Pair a, double b) noexcept nogil:
    add_product(total, a.high, b)
    total.low += a.low * b


def add_squared_gradient(
    const unaligned_double[:] values,
    const index[::1] columns,
    const int64_t[::1] indptr,
    const unaligned_double[:] y,
    const unaligned_double[:] weight,
    const unaligned_double[:] offset,
    const unaligned_double[:] coef,
    double intercept,
    const unaligned_double[:] centre,
    double[:, ::1] pairs,
):
    """Add the sum of weight * error * [X - centre, 1] into `pairs`, and return the summed loss.

    X is CSR, whose indices have been checked.
    """
    cdef Pair *gradient = <Pair *>&pairs[0, 0]
    cdef Pair error, residual, total = Pair(0, 0)
    cdef Py_ssize_t i, j, p, n_features = coef.shape[0]
    cdef double loss = 0, row_weight
    with nogil:
        for i in range(indptr.shape[0] - 1):
            error, residual = Pair(intercept, 0), Pair(0, 0)
            add_product(&error, y[i], -1)
            if offset is not None:
                add_product(&error, offset[i], 1)
            for p in range(indptr[i], indptr[i + 1]):
                add_product(&error, values[p], coef[columns[p]])
            row_weight = 1 if weight is None else weight[i]
            add_product(&residual, error.high, row_weight)
            add_product(&residual, error.low, row_weight)
            loss += residual.high * (error.high + error.low)
            add_pair_product(&total, residual, 1)
            for p in range(indptr[i], indptr[i + 1]):
                add_pair_product(&gradient[columns[p]], residual, values[p])
        for j in range(n_features):
            add_pair_product(&gradient[j], total, -centre[j])
        add_pair_product(&gradient[n_features], total, 1)
    return loss
