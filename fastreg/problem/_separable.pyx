"""Loops over a penalty. `terms` has a row (l1, l2, lower, upper) for each coordinate."""

cimport numpy as cnp

cnp.import_array()


cdef inline cnp.ndarray vector(cnp.npy_intp size):
    return cnp.PyArray_SimpleNew(1, &size, cnp.NPY_DOUBLE)


def value_and_slopes(
    cnp.ndarray l1s, cnp.ndarray l2s, bounds, cnp.ndarray point, cnp.ndarray gradient
):
    """The slopes are the objective's shortest subgradient."""
    cdef Py_ssize_t j, n = point.shape[0]
    cdef const double *l1 = doubles(l1s, n)
    cdef const double *l2 = doubles(l2s, n)
    cdef const double *lower = doubles(bounds[0], n) if bounds else NULL
    cdef const double *upper = doubles(bounds[1], n) if bounds else NULL
    cdef const double *x = doubles(point, n)
    cdef const double *slope = doubles(gradient, n)
    slopes = vector(n)
    cdef double *out = doubles(slopes, n)
    cdef double value = 0
    cdef Term t
    for j in range(n):
        out[j] = 0
        if x[j] or not fabs(slope[j]) <= l1[j]:  # which spares most of a wide problem
            t = Term(l1[j], l2[j], -INFINITY, INFINITY)
            if lower:
                t.lower, t.upper = lower[j], upper[j]
            value += (t.l1 + t.l2 / 2 * fabs(x[j])) * fabs(x[j])
            out[j] = least_slope(&t, x[j], slope[j])
    return value, slopes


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


def arriving_slope(cnp.ndarray terms, cnp.ndarray point, cnp.ndarray gradient, cnp.ndarray step):
    """Of the objective along the step, just before it reaches the point."""
    cdef Py_ssize_t j, n = point.shape[0]
    cdef const Term *t = terms_in(terms, n)
    cdef const double *x = doubles(point, n)
    cdef const double *slope = doubles(gradient, n)
    cdef const double *s = doubles(step, n)
    cdef double total = 0
    for j in range(n):
        total += (slope[j] + t[j].l2 * x[j]) * s[j]
        total += t[j].l1 * fabs(s[j]) * (1 if x[j] * s[j] > 0 else -1)
    return total


def penalty_gap(
    cnp.ndarray l1s, cnp.ndarray l2s, cnp.ndarray point, cnp.ndarray slopes, double loss,
    cnp.ndarray floors,
):
    """What the slopes leave to gain: see `left_to_gain`."""
    cdef Py_ssize_t n = point.shape[0]
    cdef const double *floor = NULL if floors is None else doubles(floors, n)
    return left_to_gain(
        doubles(l1s, n), doubles(l2s, n), 1, doubles(point, n), doubles(slopes, n), floor, n, loss
    )


def tiny_to_zero(cnp.ndarray terms, cnp.ndarray point, cnp.ndarray scales, double tiny):
    """The point with 0 where L1 may hold it there and scale * value is tiny; itself if nowhere."""
    cdef Py_ssize_t j, n = point.shape[0]
    cdef const Term *t = terms_in(terms, n)
    cdef const double *x = doubles(point, n)
    cdef const double *scale = doubles(scales, n)
    result = point
    for j in range(n):
        if (x[j] != 0) & (fabs(x[j] * scale[j]) < tiny):
            if t[j].l1 > 0 and t[j].lower <= 0 <= t[j].upper:
                result = point.copy() if result is point else result
                doubles(result, n)[j] = 0
    return result
