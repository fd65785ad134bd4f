"""A quadratic model of the loss with its Hessian in full, and its minimum under the penalty.

Coordinate descent finds which coordinates are active. Where it is slow, Newton's step on those ends
the search, however correlated they are.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, sin, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels._native cimport FR_FLOAT64, fr_kernels
from fastreg.kernels._runtime cimport kernels_for
from fastreg.problem._arrays cimport doubles
from fastreg.problem._separable cimport Term, best_value, is_active, least_slope, rise, terms_in

from .._cholesky cimport Cholesky, append, remove, row_of, solve

import numpy as np
from scipy.linalg.lapack import dpotrf

from ..factor import EIGENVALUE_PIVOT

cnp.import_array()

cdef enum:
    MAX_ROUNDS = 200
    # Below this size, LAPACK's factorisation saves less than its call costs.
    LAPACK_SIZE = 96

# A gain below this share of the total ends a search that need not be exact.
cdef double ROUGH = 1e-9
cdef double OF_EIGENVALUE = EIGENVALUE_PIVOT


@cython.final
cdef class DenseModel:
    cdef readonly cnp.ndarray hessian
    cdef readonly double smallest_pivot  # as a share of its diagonal, in the last Newton's step
    cdef cnp.ndarray triangle, members, work
    cdef const fr_kernels *kernels
    cdef Py_ssize_t n
    cdef Cholesky factor
    cdef bint sweeps_fell_short
    cdef double jitter
    cdef double *H
    cdef double *slope  # of the model, at x
    cdef double *step
    cdef double *factored_l2  # of each coordinate in the factor, and -1 for the others
    cdef double *x
    cdef const Term *terms

    def __init__(self, cnp.ndarray hessian):
        """Takes over the matrix, whose diagonal must be positive."""
        self.hessian, self.n = hessian, hessian.shape[0]
        self.H = doubles(hessian, self.n * self.n)
        self.kernels = self.factor.kernels = kernels_for(FR_FLOAT64)
        self.work, self.members = np.empty(3 * self.n), np.empty(self.n, np.intp)
        self.slope = doubles(self.work, 3 * self.n)
        self.step, self.factored_l2 = self.slope + self.n, self.slope + 2 * self.n
        self.factor.members = <Py_ssize_t *>cnp.PyArray_DATA(self.members)
        self.smallest_pivot = 1
        self.forget_factor()

    def update(self, cnp.ndarray step, cnp.ndarray change):
        """By the BFGS formula, from the change of gradient over a step."""
        cdef const double *s = doubles(step, self.n)
        cdef const double *y = doubles(change, self.n)
        cdef Py_ssize_t j, n = self.n
        cdef double *promised = self.step
        memset(promised, 0, n * sizeof(double))
        for j in range(n):
            self.add_row(j, s[j], promised)
        cdef double real = self.kernels.dot(s, y, n), expected = self.kernels.dot(s, promised, n)
        if not (0 < 1e-8 * expected < real < 1e8 * expected):
            return
        cdef double diagonal
        for j in range(n):
            diagonal = self.H[j * n + j]
            self.kernels.add_scaled(y[j] / real, y, self.H + j * n, n)
            self.kernels.add_scaled(-promised[j] / expected, promised, self.H + j * n, n)
            self.H[j * n + j] = max(self.H[j * n + j], 1e-12 * diagonal)
        self.forget_factor()

    def damp(self, cnp.ndarray amounts):
        """Add them to the diagonal."""
        self.hessian.reshape(-1)[:: self.n + 1] += amounts
        self.forget_factor()

    def minimise(
        self, cnp.ndarray terms, cnp.ndarray point, cnp.ndarray gradient, cnp.ndarray guess,
        double negligible, bint is_final,
    ):
        """Return the minimum, searched from `guess`, and the decrease from `point` to there.

        A minimum that may end a fit is found exactly: one that `is_final`, or whose decrease is
        `negligible`.
        """
        cdef Py_ssize_t j, n = self.n
        cdef const double *start = doubles(point, n)
        cdef const double *first_slope = doubles(gradient, n)
        cdef cnp.ndarray minimum = cnp.PyArray_Copy(guess)
        self.x, self.terms = doubles(minimum, n), terms_in(terms, n)
        memcpy(self.slope, first_slope, n * sizeof(double))
        for j in range(n):
            self.add_row(j, self.x[j] - start[j], self.slope)
        self.search(negligible, is_final)
        cdef double total = 0
        for j in range(n):
            total -= rise(&self.terms[j], start[j], self.x[j], (first_slope[j] + self.slope[j]) / 2)
        return minimum, total

    cdef int search(self, double negligible, bint is_final) except -1:
        cdef double gain = INFINITY, last_gain = INFINITY, total = 0, of_newton
        cdef Py_ssize_t n_sweeps = 0, _round
        cdef bint has_entrants
        cdef double most_sweeps = self.sweeps_per_newton() + 1
        if self.sweeps_fell_short:  # they will again, and are left only to find the active ones
            most_sweeps = max(most_sweeps / 8, 2)
        while n_sweeps < most_sweeps and gain > ROUGH * total:
            PyErr_CheckSignals()
            last_gain, n_sweeps = gain, n_sweeps + 1
            gain, has_entrants = self.sweep()
            total += gain
        is_near = gain <= min(ROUGH * total, last_gain / 2) and self.sweeps_per_newton() > 8
        self.sweeps_fell_short |= gain > ROUGH * total and most_sweeps > 2
        if is_near and total > negligible and not is_final:
            return 0
        # What a coordinate gains alone says little of what it gains with the others, so only
        # Newton's step can show that the entrants no longer matter.
        for _round in range(MAX_ROUNDS):
            of_newton = self.step_on_active()
            total += of_newton
            gain, has_entrants = self.sweep()
            if not has_entrants:
                return 0
            if _round and not of_newton + gain > ROUGH * max(negligible, 0 if is_final else total):
                return 0
        self.smallest_pivot = 0  # so that nobody takes the result for exact
        return 0

    cdef inline void add_row(self, Py_ssize_t j, double factor, double *to) noexcept:
        if factor:
            self.kernels.add_scaled(factor, self.H + j * self.n, to, self.n)

    cdef inline void move(self, Py_ssize_t j, double value) noexcept:
        self.add_row(j, value - self.x[j], self.slope)
        self.x[j] = value

    cdef (double, bint) sweep(self) noexcept:
        """Return the gain, and whether a coordinate left a bound or 0."""
        cdef double gain = 0, value, curvature
        cdef bint has_entrants = False
        cdef Py_ssize_t j
        for j in range(self.n):
            curvature = self.H[j * self.n + j]
            value = best_value(&self.terms[j], self.x[j], self.slope[j], curvature)
            if value != self.x[j]:
                gain += (curvature + self.terms[j].l2) / 2 * (value - self.x[j]) ** 2
                has_entrants |= not is_active(&self.terms[j], self.x[j])
                self.move(j, value)
        return gain, has_entrants

    cdef double sweeps_per_newton(self) noexcept:
        """The sweeps that cost as much as Newton's step."""
        cdef Py_ssize_t j, n_active = 0, n_changed = 0
        for j in range(self.n):
            n_active += is_active(&self.terms[j], self.x[j])
            n_changed += self.factored_l2[j] != self.l2_if_active(j)
        return 1 + min(n_changed / 2.0, 8 + n_active / 32.0) * n_active / self.n

    cdef inline double l2_if_active(self, Py_ssize_t j) noexcept:
        return self.terms[j].l2 if is_active(&self.terms[j], self.x[j]) else -1

    cdef void forget_factor(self) noexcept:
        cdef Py_ssize_t j
        self.factor.size = 0
        for j in range(self.n):
            self.factored_l2[j] = -1

    cdef void leave(self, Py_ssize_t row) noexcept:
        self.factored_l2[self.factor.members[row]] = -1
        remove(&self.factor, row)

    cdef int factorise_active(self) except -1:
        """Bring the factor up to date: by rows if few coordinates changed, and otherwise anew."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t j, row, n = self.n, n_active = 0, n_changed = 0
        for j in range(n):
            n_active += is_active(&self.terms[j], self.x[j])
            n_changed += self.factored_l2[j] != self.l2_if_active(j)
        if n_changed > 16 + n_active // 16 or n_active > f.stride:
            self.forget_factor()
        if n_active > f.stride:
            f.stride = min(n_active + n_active // 4 + 8, n)
            self.triangle = np.empty((f.stride, f.stride))
            f.triangle = doubles(self.triangle, f.stride * f.stride)
        if f.size == 0 and n_active > LAPACK_SIZE:
            self.factorise_by_lapack()
        for row in range(f.size - 1, -1, -1):
            if self.factored_l2[f.members[row]] != self.l2_if_active(f.members[row]):
                self.leave(row)
        for j in range(n):
            if self.factored_l2[j] != self.l2_if_active(j):
                PyErr_CheckSignals()
                diagonal = self.H[j * n + j] + self.terms[j].l2
                if not append(f, j, self.H + j * n, diagonal, self.step) > 0 and self.jitter < 1e-4:
                    # The sums' rounding has left the Hessian indefinite.
                    self.jitter = max(100 * self.jitter, 1e-11)
                    self.damp(self.jitter * self.hessian.diagonal())
                    return self.factorise_active()
                self.factored_l2[j] = self.terms[j].l2
        return 0

    cdef int factorise_by_lapack(self) except -1:
        """As far as rounding lets it: rows are appended for the rest."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t j, row, column, size = 0
        for j in range(self.n):
            f.members[size] = j
            size += is_active(&self.terms[j], self.x[j])
            if size == self.n:
                break
        cdef cnp.ndarray matrix = np.empty((size, size))
        cdef double *cells = doubles(matrix, size * size)
        for row in range(size):
            j = f.members[row]
            for column in range(row, size):
                cells[row * size + column] = self.H[j * self.n + f.members[column]]
            cells[row * size + row] += self.terms[j].l2
        failed = dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)[1]
        f.size = 0 if failed else size
        for row in range(f.size):
            memcpy(row_of(f, row) + row, cells + row * size + row, (size - row) * sizeof(double))
            self.factored_l2[f.members[row]] = self.terms[f.members[row]].l2
        return 0

    cdef double least_curvature(self) noexcept:
        """The least pivot, unless inverse iteration shows a flat direction that pivots hide."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t row
        cdef double least = 1, curved = 0, length = 0, root
        for row in range(f.size):
            root = sqrt(self.H[f.members[row] * (self.n + 1)])
            least = min(least, (row_of(f, row)[row] / root) ** 2)
            self.step[row] = root * sin(row * row + 1.0)  # a vector with no pattern
        solve(f, self.step)
        for row in range(f.size):
            root = sqrt(self.H[f.members[row] * (self.n + 1)])
            curved += self.step[row] * root * sin(row * row + 1.0)
            length += (self.step[row] * root) ** 2
        return min(least, OF_EIGENVALUE * curved / length) if length else least

    cdef double step_on_active(self) except -1:
        """To the minimum over the active coordinates. One that meets 0 or a bound stays there."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t j, row, blocked
        cdef double length, limit, stop = 0, gain = 0
        cdef const Term *t
        self.factorise_active()
        cdef cnp.ndarray both = np.empty(2 * self.n)
        cdef double *target = doubles(both, 2 * self.n)
        cdef double *downhill = target + self.n
        memcpy(target, self.x, self.n * sizeof(double))
        for j in range(self.n):
            downhill[j] = -least_slope(&self.terms[j], self.x[j], self.slope[j])
        while f.size:
            PyErr_CheckSignals()
            for row in range(f.size):
                self.step[row] = downhill[f.members[row]]
            solve(f, self.step)
            length, blocked = 1, -1
            for row in range(f.size):
                j, t = f.members[row], &self.terms[f.members[row]]
                limit = t.upper if self.step[row] > 0 else t.lower
                if t.l1:
                    limit = max(limit, 0) if self.x[j] > 0 else min(limit, 0)
                if (limit - target[j]) / self.step[row] < length and self.step[row]:
                    length, blocked, stop = max((limit - target[j]) / self.step[row], 0), row, limit
            for row in range(f.size):
                j, t = f.members[row], &self.terms[f.members[row]]
                gain += length * (1 - length / 2) * self.step[row] * downhill[j]
                target[j] = min(max(target[j] + length * self.step[row], t.lower), t.upper)
                downhill[j] *= 1 - length
            if blocked < 0:
                break
            target[f.members[blocked]] = stop
            self.leave(blocked)
        for j in range(self.n):
            self.move(j, target[j])
        self.smallest_pivot = self.least_curvature() * (self.jitter == 0)
        return gain if gain > 0 else 0
