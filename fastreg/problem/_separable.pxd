"""One coordinate's share of the penalty: l1 |x| + l2 / 2 x^2, for x from `lower` to `upper`."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs

from ._arrays cimport doubles


cdef struct Term:
    double l1, l2, lower, upper


cdef inline const Term *terms_in(cnp.ndarray table, Py_ssize_t size) except NULL:
    return <const Term *>doubles(table, 4 * size)


cdef inline double clip(double x, double low, double high) noexcept nogil:
    x = x if x > low else low  # in this form each line is one instruction, and no branch
    return x if x < high else high


cdef inline double best_value(
    const Term *t, double x, double slope, double curvature
) noexcept nogil:
    """Where the term is least, plus a parabola with this slope and second derivative at x."""
    cdef double inverse = 1 / (curvature + t.l2), free = x - (slope + t.l2 * x) * inverse
    return clip(free - clip(free, -t.l1 * inverse, t.l1 * inverse), t.lower, t.upper)


cdef inline bint is_active(const Term *t, double x) noexcept nogil:
    """Whether the term is smooth around x."""
    return (t.lower < x) & (x < t.upper) & ((x != 0) | (t.l1 == 0))


cdef inline double rise(const Term *t, double start, double end, double slope) noexcept nogil:
    """Of the term plus a line with this slope."""
    return (slope + t.l2 * (start + end) / 2) * (end - start) + t.l1 * (fabs(end) - fabs(start))


cdef inline double least_slope(const Term *t, double x, double slope) noexcept nogil:
    """The slope downhill of the term plus a line, and 0 if neither way is down."""
    slope += t.l2 * x
    cdef double rightwards = slope + (t.l1 if x >= 0 else -t.l1)
    cdef double leftwards = slope + (t.l1 if x > 0 else -t.l1)
    return min(rightwards, 0) * (x < t.upper) + max(leftwards, 0) * (x > t.lower)


cdef inline double left_to_gain(
    const double *l1s, const double *l2s, Py_ssize_t stride, const double *x, const double *slope,
    const double *floor, Py_ssize_t n, double loss,
) noexcept nogil:
    """The lesser of two bounds on what least slopes leave to gain. `floor` may be NULL.

    Under curvature c, a slope v gains at most v^2 / 2c. Under L1, shrinking the dual point by the
    largest v / l1 makes it feasible; that costs the same share of the penalty, and v |theta|.
    """
    cdef Py_ssize_t j
    cdef double by_curvature = 0, by_shrinking = 0, share = 0, l1_value = 0, gain, curvature, l1
    for j in range(n):
        l1 = l1s[j * stride]
        l1_value += l1 * fabs(x[j])
        if not slope[j]:
            continue
        curvature = l2s[j * stride] + (floor[j] if floor else 0)
        gain = slope[j] * slope[j] / (2 * curvature) if curvature else INFINITY
        by_curvature += gain
        if l1 and gain * n * l1 > fabs(slope[j]) * loss:
            share, gain = max(share, fabs(slope[j]) / l1), fabs(slope[j] * x[j])
        by_shrinking += gain
    return min(by_curvature, by_shrinking + share * (l1_value + share * loss))
