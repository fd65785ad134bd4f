"""Newton's method, compiled, for smooth problems so small that Python would outweigh the passes.

It either proves its answer or gives up. The proof is the plain duality gap, with the intercepts
eliminated by the last Hessian; for squared error, it is that the model is the loss. Without a
penalty it is the gap after Newton's step in all coordinates, which separated rows do not allow.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from fastreg.kernels._native cimport FR_FLOAT64
from fastreg.kernels._runtime cimport kernels_for
from fastreg.problem._arrays cimport doubles

from .._cholesky cimport Cholesky, append, solve

import numpy as np

from fastreg.kernels._grams import softmax_hessian

from ..factor import RESOLVED_PIVOT
from ..progress import FAST, TOLERATED_RISE

cnp.import_array()

cdef enum:
    MAX_PASSES = 40
    MAX_FREE_STEPS = 15  # without a penalty, more are a sign of separation

cdef double SMALLEST_PIVOT = RESOLVED_PIVOT[np.float64], RISE = TOLERATED_RISE
# After a decrement that shrank to this share of the last, the factor serves for another step.
cdef double STILL_EXACT = 1e-3


cdef class Newton:
    """Vectors are in the Hessian's order: each output's coef, and then its intercept."""

    cdef object sum, loss, hessian
    cdef cnp.ndarray coef, intercept, centre, work, members
    cdef Py_ssize_t n_outputs, n_features, size
    cdef double l2, value
    cdef bint fit_intercept, is_quadratic
    cdef double *gradient
    cdef double *step
    cdef Cholesky factor

    def __init__(self, rows, loss, double l2, bint fit_intercept, centre, coef, intercept):
        """coef and the intercepts, which are for the centred columns, are changed in place."""
        self.sum, self.l2, self.fit_intercept = rows.sum, l2, fit_intercept
        self.loss, self.is_quadratic = loss.name, loss.is_quadratic
        self.centre, self.coef, self.intercept = centre, coef, intercept
        self.n_outputs, self.n_features = self.coef.shape[0], self.coef.shape[1]
        self.size = self.factor.stride = self.n_outputs * (self.n_features + 1)
        self.work = np.empty(self.size * (self.size + 2))
        self.members = np.empty(self.size, np.intp)
        self.gradient = doubles(self.work, self.size * (self.size + 2))
        self.step = self.gradient + self.size
        self.factor.triangle = self.gradient + 2 * self.size
        self.factor.members = <Py_ssize_t *>cnp.PyArray_DATA(self.members)
        self.factor.kernels = kernels_for(FR_FLOAT64)

    def run(self, goal, on_step):
        """Return the steps and the gap, or None."""
        cdef double decrement, last = 0, contraction = INFINITY, gap, before, length, fast = FAST
        cdef double aim = goal.aim, tol = goal.tol
        cdef Py_ssize_t max_iter = min(goal.max_iter, MAX_PASSES if self.l2 else MAX_FREE_STEPS)
        cdef Py_ssize_t n_iter = 0, n_passes = 0
        cdef bint needs_hessian = True, is_last
        self.evaluate(True)
        while self.value < INFINITY and n_iter < max_iter and n_passes <= MAX_PASSES:
            if needs_hessian and not self.factorise():
                return None
            memcpy(self.step, self.gradient, self.size * sizeof(double))
            solve(&self.factor, self.step)
            decrement = self.factor.kernels.dot(self.step, self.gradient, self.size) / 2
            contraction = decrement / last if last else INFINITY
            gap = decrement / self.value * (10 * contraction if contraction < fast else 2)
            before, length, is_last, n_iter = self.value, 1, gap <= aim, n_iter + 1
            if on_step:
                on_step(n_iter, gap)
            needs_hessian = not (self.is_quadratic or is_last or contraction < STILL_EXACT)
            needs_hessian |= is_last and not self.l2
            self.move(-length)
            if is_last and self.is_quadratic and 2 * decrement <= tol * before:
                return n_iter, gap
            before *= 1 + RISE
            while not self.evaluate(needs_hessian) <= before - length * decrement / 5:
                length, n_passes = length / 2, n_passes + 1
                if n_passes > MAX_PASSES:
                    return None
                self.move(length)
            if is_last and not self.l2:
                gap = self.exact_gap() / self.value
                return (n_iter, gap) if gap <= tol else None
            if is_last and (gap := self.plain_gap() / self.value) <= tol:
                return n_iter, gap
            last, n_passes = decrement * (length == 1), n_passes + 1
        return None

    cdef double exact_gap(self) except? -1:
        """For one output, whose Hessian has just been taken."""
        cdef Py_ssize_t j
        if not self.factorise():
            return INFINITY
        cdef cnp.ndarray step = np.empty(self.size)
        for j in range(self.size):
            doubles(step, self.size)[j] = -self.gradient[j]
        solve(&self.factor, doubles(step, self.size))
        stack = np.array([step[:-1], self.coef[0]]), np.array([step[-1], self.intercept[0]])
        cost, n_too_far, _, _ = self.sum("dual_step", self.loss, *stack, self.centre)
        return INFINITY if n_too_far else cost

    cdef double plain_gap(self) except? -1:
        """Each intercept is eliminated by itself; doubling that step covers softmax's."""
        cdef Py_ssize_t j, k, n = self.size, side = self.n_features + 1
        cdef const double *H = doubles(self.hessian, n * n)
        cdef double gap = 0, shift
        for k in range(side - 1, n, side):
            self.step[k] = self.gradient[k] / H[k * n + k] if self.fit_intercept else 0
            gap += 2 * self.step[k] * self.gradient[k]
        for j in range(n):
            shift = 0
            for k in range(side - 1, n, side):
                shift += 2 * fabs(H[j * n + k] * self.step[k])
            gap += (fabs(self.gradient[j]) + shift) ** 2 / (2 * self.l2) if (j + 1) % side else 0
        return gap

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
        for k in range(self.n_outputs):
            row = self.gradient + k * (d + 1)
            memcpy(row, doubles(for_coef, self.n_outputs * d) + k * d, d * sizeof(double))
            self.factor.kernels.add_scaled(self.l2, coef + k * d, row, d)
            row[d] = doubles(for_intercept, self.n_outputs)[k] * self.fit_intercept
            self.value += self.l2 / 2 * self.factor.kernels.dot(coef + k * d, coef + k * d, d)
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
        self.factor.size = 0
        for j in range(n):
            diagonal = H[j * n + j] + (self.l2 if (j + 1) % side else 0)
            if not (self.fit_intercept or (j + 1) % side):
                memset(H + j * n, 0, n * sizeof(double))
                for k in range(n):
                    H[k * n + j] = 0
            if not append(&self.factor, j, H + j * n, diagonal, self.step) > SMALLEST_PIVOT:
                return False
        return True

    cdef void move(self, double length) except *:
        cdef Py_ssize_t k, d = self.n_features
        cdef double *coef = doubles(self.coef, self.n_outputs * d)
        for k in range(self.n_outputs):
            self.factor.kernels.add_scaled(length, self.step + k * (d + 1), coef + k * d, d)
            doubles(self.intercept, self.n_outputs)[k] += length * self.step[k * (d + 1) + d]
