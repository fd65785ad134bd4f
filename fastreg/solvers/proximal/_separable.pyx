"""The penalty on a working set. `terms` has a row (l1, l2, lower, upper) for each coordinate."""

cimport numpy as cnp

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
