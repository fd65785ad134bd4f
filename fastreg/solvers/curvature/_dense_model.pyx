"""A quadratic model of the loss with its Hessian in full, and its minimum under the penalty.

Coordinate descent finds which coordinates are active. Where it is slow, Newton's step on those ends
the search, however correlated they are.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, sin, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels._native cimport FR_FLOAT64
from fastreg.kernels._runtime cimport kernels_for
from fastreg.problem._arrays cimport doubles
from fastreg.problem._separable cimport Term, best_value, is_active, least_slope, rise, terms_in

from .._cholesky cimport Cholesky, append, factorise, remove, row_of, solve

import numpy as np
from scipy.linalg.lapack import dpotrf

from ..factor import EIGENVALUE_PIVOT

cnp.import_array()

cdef enum:
    MAX_ROUNDS = 200
    # Below this size, LAPACK's factorisation saves less than its call costs.
    LAPACK_SIZE = 128
    # A smaller model is minimised too soon for Ctrl-C to be worth taking the GIL.
    INTERRUPTED_SIZE = 768

# A gain below this share of the total ends a search that need not be exact.
cdef double FORCING_TERM = 1e-9
cdef double OF_EIGENVALUE = EIGENVALUE_PIVOT


@cython.final
cdef class DenseModel:
    def __init__(self, cnp.ndarray hessian):
        """Takes over the matrix, whose diagonal must be positive."""
        self.hessian = hessian
        self.n = self.stride = hessian.shape[0]
        self.H = doubles(hessian, self.n * self.n)
        self.kernels = self.factor.kernels = kernels_for(FR_FLOAT64)
        self.work, self.members = np.empty(5 * self.n), np.empty(self.n, np.intp)
        self.slope = doubles(self.work, 5 * self.n)
        self.step, self.factored_l2 = self.slope + self.n, self.slope + 2 * self.n
        self.target, self.downhill = self.slope + 3 * self.n, self.slope + 4 * self.n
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
        with nogil:
            self.search(negligible, is_final)
        cdef double total = 0
        for j in range(n):
            total -= rise(&self.terms[j], start[j], self.x[j], (first_slope[j] + self.slope[j]) / 2)
        return minimum, total

    cdef void resize(self, Py_ssize_t n) noexcept nogil:
        """The caller fills in the Hessian's new rows and columns. At 0, all starts afresh."""
        if not n:
            self.forget_factor()
            self.jitter = 0
        self.n = n

    cdef void drop(self, Py_ssize_t j) noexcept nogil:
        """The last coordinate takes the place of this one."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t k, last = self.n - 1, stride = self.stride
        for k in range(f.size - 1, -1, -1):
            if f.members[k] == j:
                self.leave(k)
            elif f.members[k] == last:
                f.members[k] = j
        self.factored_l2[j], self.factored_l2[last] = self.factored_l2[last], -1
        self.H[last * stride + j] = self.H[last * stride + last]
        for k in range(last):
            self.H[j * stride + k] = self.H[k * stride + j] = self.H[last * stride + k]
        self.n = last

    cdef int check_signals(self) except -1 nogil:
        if self.n > INTERRUPTED_SIZE:
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef int search(self, double negligible, bint is_final) except -1 nogil:
        cdef double gain = INFINITY, last_gain = INFINITY, total = 0
        cdef Py_ssize_t n_sweeps = 0
        cdef bint is_near
        cdef double most_sweeps = self.sweeps_per_newton() + 1
        if self.sweeps_fell_short:  # they will again, and are left only to find the active ones
            most_sweeps = max(most_sweeps / 8, 2)
        while n_sweeps < most_sweeps and gain > FORCING_TERM * total:
            self.check_signals()
            last_gain, n_sweeps = gain, n_sweeps + 1
            gain = self.sweep(False)[0]
            total += gain
        is_near = gain <= min(FORCING_TERM * total, last_gain / 2) and self.sweeps_per_newton() > 8
        self.sweeps_fell_short |= gain > FORCING_TERM * total and most_sweeps > 2
        if is_near and total > negligible and not is_final:
            return 0
        if self.settle(negligible, -INFINITY if is_final else total, False) and not self.jitter:
            self.smallest_pivot = self.least_curvature()
        else:
            self.smallest_pivot = 0  # so that nobody takes the result for exact
        return 0

    cdef bint settle(self, double negligible, double total, bint skips_active) except -1 nogil:
        """Whether Newton's steps found the minimum, roughly if the `total` gained is finite.

        What a coordinate gains alone says little of what it gains with the others, so only such a
        step can show that the entrants no longer matter.
        """
        cdef double of_newton, gain
        cdef bint has_entrants
        cdef Py_ssize_t _round
        for _round in range(MAX_ROUNDS):
            of_newton = self.step_on_active()
            total += of_newton
            gain, has_entrants = self.sweep(skips_active)
            if not has_entrants:
                return True
            if _round and not of_newton + gain > FORCING_TERM * max(negligible, total):
                return True
        return False

    cdef void add_row(self, Py_ssize_t j, double factor, double *to) noexcept nogil:
        if factor:
            self.kernels.add_scaled(factor, self.H + j * self.stride, to, self.n)

    cdef void move(self, Py_ssize_t j, double value) noexcept nogil:
        self.add_row(j, value - self.x[j], self.slope)
        self.x[j] = value

    cdef (double, bint) sweep(self, bint skips_active) noexcept nogil:
        """Return the gain, and whether a coordinate left a bound or 0."""
        cdef double gain = 0, value, curvature
        cdef bint has_entrants = False
        cdef Py_ssize_t j
        for j in range(self.n):
            if skips_active and is_active(&self.terms[j], self.x[j]):
                continue
            curvature = self.H[j * self.stride + j]
            value = best_value(&self.terms[j], self.x[j], self.slope[j], curvature)
            if value != self.x[j]:
                gain += (curvature + self.terms[j].l2) / 2 * (value - self.x[j]) ** 2
                has_entrants |= not is_active(&self.terms[j], self.x[j])
                self.move(j, value)
        return gain, has_entrants

    cdef double sweeps_per_newton(self) noexcept nogil:
        """The sweeps that cost as much as Newton's step."""
        cdef Py_ssize_t j, n_active = 0, n_changed = 0
        for j in range(self.n):
            n_active += is_active(&self.terms[j], self.x[j])
            n_changed += self.factored_l2[j] != self.l2_if_active(j)
        return 1 + min(n_changed / 2.0, 8 + n_active / 32.0) * n_active / self.n

    cdef double l2_if_active(self, Py_ssize_t j) noexcept nogil:
        return self.terms[j].l2 if is_active(&self.terms[j], self.x[j]) else -1

    cdef void forget_factor(self) noexcept nogil:
        cdef Py_ssize_t j
        self.factor.size = 0
        for j in range(self.n):
            self.factored_l2[j] = -1

    cdef void leave(self, Py_ssize_t row) noexcept nogil:
        self.factored_l2[self.factor.members[row]] = -1
        remove(&self.factor, row)

    cdef int factorise_active(self) except -1 nogil:
        """Bring the factor up to date: by rows if few coordinates changed, and otherwise anew."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t j, row, n = self.n, stride = self.stride, n_active = 0, n_changed = 0
        cdef double diagonal, pivot
        for j in range(n):
            n_active += is_active(&self.terms[j], self.x[j])
            n_changed += self.factored_l2[j] != self.l2_if_active(j)
        if n_changed > 16 + n_active // 16 or n_active > f.stride:
            self.forget_factor()
        if n_active > f.stride:
            f.stride = min(n_active + n_active // 4 + 32, stride)
            with gil:
                self.triangle = np.empty((f.stride, f.stride))
                f.triangle = doubles(self.triangle, f.stride * f.stride)
        if f.size == 0:
            self.factorise_anew()
        for row in range(f.size - 1, -1, -1):
            if self.factored_l2[f.members[row]] != self.l2_if_active(f.members[row]):
                self.leave(row)
        for j in range(n):
            if self.factored_l2[j] != self.l2_if_active(j):
                self.check_signals()
                diagonal = self.H[j * stride + j] + self.terms[j].l2
                pivot = append(f, j, self.H + j * stride, diagonal, self.step)
                if not pivot > 0 and self.jitter < 1e-4:
                    # The sums' rounding has left the Hessian indefinite.
                    self.jitter = max(100 * self.jitter, 1e-11)
                    for row in range(n):
                        self.H[row * stride + row] *= 1 + self.jitter
                    self.forget_factor()
                    return self.factorise_active()
                self.factored_l2[j] = self.terms[j].l2
        return 0

    cdef int factorise_anew(self) except -1 nogil:
        """Where rounding does not let it, the factor stays empty, and rows are appended."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t j, row, column
        cdef bint is_done
        for j in range(self.n):
            if is_active(&self.terms[j], self.x[j]):
                f.members[f.size], f.size = j, f.size + 1
        for row in range(f.size):
            j = f.members[row]
            for column in range(row, f.size):
                row_of(f, row)[column] = self.H[j * self.stride + f.members[column]]
            row_of(f, row)[row] += self.terms[j].l2
        is_done = self.factorise_by_lapack() if f.size > LAPACK_SIZE else factorise(f)
        f.size *= is_done
        for row in range(f.size):
            self.factored_l2[f.members[row]] = self.terms[f.members[row]].l2
        return 0

    cdef bint factorise_by_lapack(self) except -1 with gil:
        square = self.triangle[: self.factor.size, : self.factor.size].T
        square[...], failed = dpotrf(square, lower=1, clean=0)
        return not failed

    cdef double least_curvature(self) noexcept nogil:
        """The least pivot, unless inverse iteration shows a flat direction that pivots hide."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t row
        cdef double least = 1, curved = 0, length = 0, root
        for row in range(f.size):
            root = sqrt(self.H[f.members[row] * (self.stride + 1)])
            least = min(least, (row_of(f, row)[row] / root) ** 2)
            self.step[row] = root * sin(row * row + 1.0)  # a vector with no pattern
        solve(f, self.step)
        for row in range(f.size):
            root = sqrt(self.H[f.members[row] * (self.stride + 1)])
            curved += self.step[row] * root * sin(row * row + 1.0)
            length += (self.step[row] * root) ** 2
        return min(least, OF_EIGENVALUE * curved / length) if length else least

    cdef double step_on_active(self) except -1 nogil:
        """To the minimum over the active coordinates. One that meets 0 or a bound stays there."""
        cdef Cholesky *f = &self.factor
        cdef Py_ssize_t j, row, blocked
        cdef double length, limit, stop = 0, gain = 0
        cdef const Term *t
        self.factorise_active()
        cdef double *target = self.target
        cdef double *downhill = self.downhill
        memcpy(target, self.x, self.n * sizeof(double))
        for j in range(self.n):
            downhill[j] = -least_slope(&self.terms[j], self.x[j], self.slope[j])
        while f.size:
            self.check_signals()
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
        return gain if gain > 0 else 0
