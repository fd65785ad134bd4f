"""A quadratic model of one output's loss, held as sparse columns and each row's curvature.

Coordinate descent minimises it without ever forming the Hessian. The intercept is kept at its
best throughout, which centres every column without filling it.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan, pow, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastreg.problem._arrays cimport doubles
from fastreg.problem._separable cimport Term, best_value, least_slope, rise, terms_in

import numpy as np

cnp.import_array()

cdef enum:
    MAX_SWEEPS = 120
    RATE_SWEEPS = 3  # the rate of convergence is the mean over this many

# A coordinate is swept unless it is 0, and would stay so at this many times its slope.
cdef double NEARLY = 1.15
# Centring a column after its squares are summed leaves only rounding below this share of them.
cdef double CANCELLED = 1e-10
# Once a sweep gains this share of the last, going further its way is worth a look at every row.
cdef double SLOW_RATE = 0.25, FURTHEST = 8
cdef double UNKNOWN_RATE = 0.85  # after one sweep


cdef struct Column:
    double first  # the sum of curvature x value
    double curvature  # the Hessian's diagonal, or NaN until it is needed
    double slope  # at the start, as if the column were not centred
    double last, earlier  # its value before the last sweep, and before the one before


@cython.final
cdef class ColumnModel:
    cdef readonly double left  # what the last search left to gain, by its rate of convergence
    cdef readonly double rate  # the gain of a sweep, as a share of the last one's
    cdef double inverse_total  # of the curvatures; 0 without an intercept
    cdef Py_ssize_t n_samples, n_features, n_swept
    cdef bint has_intercept
    cdef list arrays
    cdef const double *values
    cdef const int32_t *rows
    cdef const int32_t *starts
    cdef const double *centre
    cdef Column *columns
    cdef int32_t *swept
    cdef double *curvatures
    cdef double *changes  # of the residuals since the start, intercept aside
    cdef double *last_changes
    cdef double *earlier_changes
    cdef double shift  # of every score by the intercept, downwards
    cdef const Term *terms
    cdef double *x

    def __init__(self, values, rows, starts, Py_ssize_t n_samples, centre, bint has_intercept):
        """Valid CSC with ascending rows. The intercept is that of the columns less `centre`."""
        self.n_samples, self.n_features = n_samples, len(centre)
        self.has_intercept, self.arrays = has_intercept, []
        self.values = <double *>self.held(values, float)
        self.rows = <int32_t *>self.held(rows, np.int32)
        self.starts = <int32_t *>self.held(starts, np.int32)
        self.centre = <double *>self.held(centre, float)
        self.columns = <Column *>self.held(np.empty((len(centre), 5)), float)
        self.swept = <int32_t *>self.held(np.empty(len(centre), np.int32), np.int32)
        self.curvatures = <double *>self.held(np.empty(4 * n_samples), float)
        self.changes = self.curvatures + n_samples
        self.last_changes = self.changes + n_samples
        self.earlier_changes = self.last_changes + n_samples

    cdef void *held(self, array, dtype) except NULL:
        self.arrays.append(np.ascontiguousarray(array, dtype))
        return cnp.PyArray_DATA(self.arrays[-1])

    def reweigh(self, cnp.ndarray curvatures, cnp.ndarray firsts, double total):
        """Each row's curvature, and its sums against each column and against 1."""
        cdef const double *first = doubles(firsts, self.n_features)
        memcpy(self.curvatures, doubles(curvatures, self.n_samples), curvatures.nbytes)
        self.inverse_total = 1 / total if self.has_intercept else 0
        cdef Py_ssize_t j
        for j in range(self.n_features):
            self.columns[j].first, self.columns[j].curvature = first[j], NAN

    def minimise(
        self, cnp.ndarray terms, cnp.ndarray point, cnp.ndarray gradient, double negligible,
        double value, double forcing_term,
    ):
        """Return the minimum and the decrease to there; `left` is infinite if it was not found.

        The search ends when `left` is `negligible`, or small beside the decrease: by the forcing
        term, and the more so the smaller a share of the objective's `value` that is.
        """
        cdef Py_ssize_t j, d = self.n_features, n = d + self.has_intercept
        cdef const double *start = doubles(point, n)
        cdef const double *slopes = doubles(gradient, n)
        cdef cnp.ndarray minimum = cnp.PyArray_Copy(point)
        cdef double of_intercept = slopes[d] if self.has_intercept else 0, total
        self.terms, self.x = terms_in(terms, n), doubles(minimum, n)
        with nogil:
            self.shift, self.n_swept = of_intercept * self.inverse_total, 0
            memset(self.changes, 0, self.n_samples * sizeof(double))
            for j in range(d):
                self.columns[j].last = start[j]
                self.columns[j].slope = slopes[j] + self.centre[j] * of_intercept
                self.keep_if_near(j, self.columns[j].slope - self.columns[j].first * self.shift)
            total = self.search(of_intercept * self.shift / 2, negligible, value, forcing_term)
            if self.has_intercept:
                self.x[d] -= self.shift
                for j in range(d):
                    self.x[d] += (self.x[j] - start[j]) * self.centre[j]
        return minimum, total

    cdef double search(
        self, double total, double negligible, double value, double forcing_term
    ) noexcept nogil:
        cdef double gains[MAX_SWEEPS]
        cdef double further = 0, rate = UNKNOWN_RATE, last_shift = 0, earlier_shift
        cdef Py_ssize_t k, span
        cdef bint is_slow
        for k in range(MAX_SWEEPS):
            is_slow = k > 1 and rate > SLOW_RATE
            earlier_shift, last_shift = last_shift, self.shift
            self.earlier_changes, self.last_changes = self.last_changes, self.earlier_changes
            memcpy(self.last_changes, self.changes, self.n_samples * sizeof(double))
            gains[k] = further + self.sweep()
            total += gains[k]
            if k:
                span = min(max(k - 1, 1), RATE_SWEEPS)  # the first sweep's gain is not typical
                rate = min(max(pow(gains[k] / gains[k - span], 1.0 / span), 0.1), 0.99)
                self.rate = rate
            self.left = gains[k] * rate / (1 - rate) ** 2  # slow rates tend to grow slower
            if not self.left > max(negligible, total * min(forcing_term, sqrt(total / value))):
                return total
            is_slow &= k + 1 < MAX_SWEEPS  # only a sweep leaves exact zeros and bounds
            further = self.go_further(self.shift - earlier_shift) if is_slow else 0
        self.left = INFINITY
        return total

    cdef inline void keep_if_near(self, Py_ssize_t j, double slope) noexcept nogil:
        self.swept[self.n_swept] = j
        self.n_swept += (self.x[j] != 0) | (least_slope(&self.terms[j], 0, NEARLY * slope) != 0)

    cdef double sweep(self) noexcept nogil:
        """Return the gain."""
        cdef Py_ssize_t i, j, p, n_swept = self.n_swept
        cdef double gain = 0, slope, best, step
        cdef Column *c
        self.n_swept = 0
        for i in range(n_swept):
            j = self.swept[i]
            c = &self.columns[j]
            if isnan(c.curvature):
                c.curvature = self.diagonal_of(j)
            slope = c.slope + self.slope_change(j) - c.first * self.shift
            best = best_value(&self.terms[j], self.x[j], slope, c.curvature)
            step, c.earlier, c.last = best - self.x[j], c.last, self.x[j]
            if not (step or c.earlier):
                self.keep_if_near(j, slope)
                continue
            for p in range(self.starts[j], self.starts[j + 1] if step else 0):
                self.changes[self.rows[p]] += step * self.values[p] * self.curvatures[self.rows[p]]
            gain -= rise(&self.terms[j], self.x[j], best, slope + c.curvature / 2 * step)
            self.shift += step * c.first * self.inverse_total
            self.x[j], self.swept[self.n_swept] = best, j
            self.n_swept += 1
        return gain

    cdef inline double slope_change(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t p, first = self.starts[j], end = self.starts[j + 1]
        cdef double even = 0, odd = 0
        for p in range(first, end - 1, 2):
            even += self.values[p] * self.changes[self.rows[p]]
            odd += self.values[p + 1] * self.changes[self.rows[p + 1]]
        if (end - first) & 1:
            even += self.values[end - 1] * self.changes[self.rows[end - 1]]
        return even + odd

    cdef double diagonal_of(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t p, end = self.starts[j + 1]
        cdef double squares = 0, cell = 0, first = self.columns[j].first
        for p in range(self.starts[j], end):
            cell += self.values[p]
            if p + 1 == end or self.rows[p + 1] != self.rows[p]:  # duplicates add up
                squares += self.curvatures[self.rows[p]] * cell * cell
                cell = 0
        return max(squares - first * first * self.inverse_total, CANCELLED * squares + 1e-300)

    cdef inline double way_of(self, Py_ssize_t j) noexcept nogil:
        return self.x[j] - self.columns[j].earlier

    cdef double go_further(self, double shift_step) noexcept nogil:
        """Along the way of the last two sweeps, as in parallel tangents. Return the gain."""
        cdef Py_ssize_t i, j
        cdef double slope = 0, curvature = 0, of_penalty = 0, ridge = 0, step, gain
        cdef double length = FURTHEST
        cdef const Term *t
        cdef double *way = self.earlier_changes
        if shift_step:
            slope = -self.shift * shift_step / self.inverse_total
            curvature = -shift_step * shift_step / self.inverse_total
        for i in range(self.n_samples):
            way[i] = self.changes[i] - way[i]
            step = way[i] / (self.curvatures[i] + 1e-300)
            slope, curvature = slope + self.changes[i] * step, curvature + way[i] * step
        for i in range(self.n_swept):
            j = self.swept[i]
            t, step = &self.terms[j], self.way_of(j)
            slope, ridge = slope + self.columns[j].slope * step, ridge + t.l2 * step * step
            of_penalty += t.l2 * self.x[j] * step
            of_penalty += t.l1 * fabs(step) * (-1 if self.x[j] * step < 0 else 1)
            if step:
                length = min(length, ((t.upper if step > 0 else t.lower) - self.x[j]) / step)
        length = min(length, -(slope + of_penalty) / (curvature + ridge))
        gain = -length * (slope + length / 2 * curvature)
        for i in range(self.n_swept):  # some may cross 0
            j = self.swept[i]
            gain -= rise(&self.terms[j], self.x[j], self.x[j] + length * self.way_of(j), 0)
        if not (length > 0 and gain > 0):
            return 0
        for i in range(self.n_swept):
            self.x[self.swept[i]] += length * self.way_of(self.swept[i])
        for i in range(self.n_samples):
            self.changes[i] += length * way[i]
        self.shift += length * shift_step
        return gain
