"""Newton's method, compiled, for L2 problems so small that Python would outweigh the passes.

It has none of the descent's guards. It either proves its answer by the penalty's convexity, or
gives up.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from fastreg.kernels._native cimport FR_FLOAT64
from fastreg.kernels._runtime cimport kernels_for

from ._arrays cimport doubles
from ._face cimport Face, append, solve

import numpy as np

from .gap import FAST
from .hessians import softmax_hessian

cnp.import_array()

cdef enum:
    MAX_PASSES = 40

cdef double SMALLEST_PIVOT = 1e-9, VALUE_NOISE = 1e-13
# After a decrement that shrank to this share of the last, the factor serves for another step.
cdef double STILL_EXACT = 1e-3


cdef class Newton:
    """Vectors are in the Hessian's order: each output's coef, and then its intercept."""

    cdef object sum, loss, hessian
    cdef cnp.ndarray coef, intercept, centre, work, members
    cdef Py_ssize_t n_outputs, n_features, size
    cdef double l2, value, squared_gradient
    cdef bint fit_intercept
    cdef double *gradient
    cdef double *step
    cdef Face face

    def __init__(self, rows, loss, double l2, bint fit_intercept, centre, coef, intercept):
        """coef and the intercepts, which are for the centred columns, are changed in place."""
        self.sum, self.loss, self.l2, self.fit_intercept = rows.sum, loss, l2, fit_intercept
        self.centre, self.coef, self.intercept = centre, coef, intercept
        self.n_outputs, self.n_features = self.coef.shape[0], self.coef.shape[1]
        self.size = self.face.stride = self.n_outputs * (self.n_features + 1)
        self.work = np.empty(self.size * (self.size + 2))
        self.members = np.empty(self.size, np.intp)
        self.gradient = doubles(self.work, self.size * (self.size + 2))
        self.step, self.face.triangle = self.gradient + self.size, self.gradient + 2 * self.size
        self.face.members = <Py_ssize_t *>cnp.PyArray_DATA(self.members)
        self.face.kernels = kernels_for(FR_FLOAT64)

    def run(self, goal, on_step):
        """Return the steps and the gap, or None."""
        cdef double decrement, last = 0, contraction = INFINITY, gap, before, length, fast = FAST
        cdef double aim = goal.aim, tol = goal.tol
        cdef Py_ssize_t max_iter = min(goal.max_iter, MAX_PASSES), n_iter = 0, n_passes = 0
        cdef bint is_constant = self.loss == "squared", needs_hessian = True
        self.evaluate(True)
        while self.value < INFINITY and n_iter < max_iter:
            if needs_hessian and not self.factorise():
                return None
            memcpy(self.step, self.gradient, self.size * sizeof(double))
            solve(&self.face, self.step)
            decrement = self.face.kernels.dot(self.step, self.gradient, self.size) / 2
            contraction = decrement / last if last else INFINITY
            gap = decrement / self.value * (10 * contraction if contraction < fast else 2)
            if on_step:
                on_step(n_iter + 1, gap)
            before, length = self.value, 1
            needs_hessian = not (is_constant or contraction < STILL_EXACT)
            self.move(-length)
            if gap <= aim and self.squared_gradient / (2 * self.l2) + decrement <= tol * before:
                return n_iter + 1, gap
            before *= 1 + VALUE_NOISE
            while not self.evaluate(needs_hessian) <= before - length * decrement / 5:
                length, n_passes = length / 2, n_passes + 1
                if n_passes > MAX_PASSES:
                    return None
                self.move(length)
            last, n_iter, n_passes = decrement * (length == 1), n_iter + 1, n_passes + 1
            if n_passes > MAX_PASSES:
                break
        return None

    cdef double evaluate(self, bint with_hessian) except? -1:
        """One output gets its Hessian from the same pass."""
        with_hessian &= self.n_outputs == 1
        summand = "gram_and_gradient" if with_hessian else "gradient"
        self.value, _, for_coef, for_intercept = self.sum(
            summand, self.loss, self.coef, self.intercept, self.centre
        )
        if with_hessian:
            self.hessian, for_coef = for_coef[0, :-1], for_coef[0, -1, :-1]
        cdef Py_ssize_t k, d = self.n_features
        cdef const double *coef = doubles(self.coef, self.n_outputs * d)
        cdef double *row
        self.squared_gradient = 0
        for k in range(self.n_outputs):
            row = self.gradient + k * (d + 1)
            memcpy(row, doubles(for_coef, self.n_outputs * d) + k * d, d * sizeof(double))
            self.face.kernels.add_scaled(self.l2, coef + k * d, row, d)
            row[d] = doubles(for_intercept, self.n_outputs)[k] * self.fit_intercept
            self.value += self.l2 / 2 * self.face.kernels.dot(coef + k * d, coef + k * d, d)
            self.squared_gradient += self.face.kernels.dot(row, row, d)
        return self.value

    cdef bint factorise(self) except -1:
        """False if the Hessian is too near singular."""
        cdef Py_ssize_t j, k, n = self.size, side = self.n_features + 1
        cdef bint by_pairs = self.n_outputs > 1
        if by_pairs:
            grams = self.sum("pair_grams", self.loss, self.coef, self.intercept, self.centre)[2]
            self.hessian = softmax_hessian(grams, self.n_outputs)
        cdef double *H = doubles(self.hessian, n * n)
        cdef double diagonal
        if by_pairs and self.fit_intercept:  # the gradient never moves all the intercepts alike
            H[n * n - 1] *= 2
        self.face.size = 0
        for j in range(n):
            diagonal = H[j * n + j] + (self.l2 if (j + 1) % side else 0)
            if not (self.fit_intercept or (j + 1) % side):
                memset(H + j * n, 0, n * sizeof(double))
                for k in range(n):
                    H[k * n + j] = 0
            if not append(&self.face, j, H + j * n, diagonal, self.step) > SMALLEST_PIVOT:
                return False
        return True

    cdef void move(self, double length) except *:
        cdef Py_ssize_t k, d = self.n_features
        cdef double *coef = doubles(self.coef, self.n_outputs * d)
        for k in range(self.n_outputs):
            self.face.kernels.add_scaled(length, self.step + k * (d + 1), coef + k * d, d)
            doubles(self.intercept, self.n_outputs)[k] += length * self.step[k * (d + 1) + d]
