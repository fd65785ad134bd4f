# cython: boundscheck=False, wraparound=False
"""The penalty on a working set. `terms` has a row (l1, l2, lower, upper) for each coordinate."""

cimport numpy as cnp
from libc.math cimport sqrt

cnp.import_array()


cdef inline cnp.ndarray vector(cnp.npy_intp size):
    return cnp.PyArray_SimpleNew(1, &size, cnp.NPY_DOUBLE)


def penalty_value(cnp.ndarray terms, cnp.ndarray point):
    cdef Py_ssize_t j, n = point.shape[0]
    cdef const Term *t = terms_in(terms, n)
    cdef const double *x = doubles(point, n)
    cdef double total = 0
    for j in range(n):
        total += (t[j].l1 + t[j].l2 / 2 * fabs(x[j])) * fabs(x[j])
    return total


def linear_rise(cnp.ndarray terms, cnp.ndarray start, cnp.ndarray end, cnp.ndarray gradient):
    """From start to end, of the penalty plus a loss that has this gradient all the way."""
    cdef Py_ssize_t j, n = start.shape[0]
    cdef const Term *t = terms_in(terms, n)
    cdef const double *a = doubles(start, n)
    cdef const double *b = doubles(end, n)
    cdef const double *slope = doubles(gradient, n)
    cdef double total = 0
    for j in range(n):
        total += rise(&t[j], a[j], b[j], slope[j])
    return total


def violations(cnp.ndarray terms, cnp.ndarray point, cnp.ndarray gradient):
    """Of the optimality conditions: the objective's shortest subgradient."""
    cdef Py_ssize_t j, n = point.shape[0]
    cdef const Term *t = terms_in(terms, n)
    cdef const double *x = doubles(point, n)
    cdef const double *slope = doubles(gradient, n)
    result = vector(n)
    cdef double *out = doubles(result, n)
    for j in range(n):
        out[j] = least_slope(&t[j], x[j], slope[j])
    return result


def shrink(
    cnp.ndarray terms, cnp.ndarray point, cnp.ndarray gradient, cnp.ndarray roots, double unit,
    double scale, const float[::1] correction, float[:, ::1] out,
):
    """The minimum for a loss whose Hessian is unit * scale * roots^2 and whose gradient is changed
    by unit * roots * correction, and the decrease to there without that change.

    `out` gets roots * step, and the square root of minus its derivative in the correction.
    """
    cdef Py_ssize_t j, n = point.shape[0]
    cdef const Term *t = terms_in(terms, n)
    cdef const double *x = doubles(point, n)
    cdef const double *slope = doubles(gradient, n)
    cdef const double *root = doubles(roots, n)
    assert correction.shape[0] == out.shape[1] == n and out.shape[0] == 2
    minimum = vector(n)
    cdef double *best = doubles(minimum, n)
    cdef double bend, step, decrease = 0, give = 1 / sqrt(scale)
    for j in range(n):
        bend = unit * scale * root[j] * root[j]
        best[j] = best_value(&t[j], x[j], slope[j] + unit * root[j] * correction[j], bend)
        step = best[j] - x[j]
        decrease -= rise(&t[j], x[j], best[j], slope[j] + bend / 2 * step)
        out[0, j] = root[j] * step
        out[1, j] = is_free(&t[j], best[j]) * give
        if t[j].l2:
            out[1, j] *= sqrt(bend / (bend + t[j].l2))
    return minimum, decrease
