# cython: boundscheck=False, wraparound=False
"""The least-squares gradient in twice the precision of float64, for refining a solution."""

from libc.math cimport fma

from ._unaligned cimport unaligned_double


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
    const unaligned_double[:, :] X,
    const unaligned_double[:] y,
    const unaligned_double[:] weight,
    const unaligned_double[:] offset,
    const unaligned_double[:] coef,
    double intercept,
    const unaligned_double[:] centre,
    double[:, ::1] pairs,
):
    """Add the sum of weight * error * [X - centre, 1] into `pairs`, and return the summed loss."""
    cdef Pair *gradient = <Pair *>&pairs[0, 0]
    cdef Pair error, residual, total = Pair(0, 0)
    cdef Py_ssize_t i, j, n_features = X.shape[1]
    cdef double loss = 0, row_weight
    with nogil:
        for i in range(X.shape[0]):
            error, residual = Pair(intercept, 0), Pair(0, 0)
            add_product(&error, y[i], -1)
            if offset is not None:
                add_product(&error, offset[i], 1)
            for j in range(n_features):
                add_product(&error, X[i, j], coef[j])
            row_weight = 1 if weight is None else weight[i]
            add_product(&residual, error.high, row_weight)
            add_product(&residual, error.low, row_weight)
            loss += residual.high * (error.high + error.low)
            add_pair_product(&total, residual, 1)
            for j in range(n_features):
                add_pair_product(&gradient[j], residual, X[i, j])
        for j in range(n_features):
            add_pair_product(&gradient[j], total, -centre[j])
        add_pair_product(&gradient[n_features], total, 1)
    return loss
