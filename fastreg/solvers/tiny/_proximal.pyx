# cython: boundscheck=False, wraparound=False
"""The proximal Newton method, compiled, on a pool of columns and for one penalty after another.

It either proves its answer on the pool or gives up. The proof is that of `stopping.py`: the last
step moves the residuals to a dual point, whose cost and slopes are measured.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels._arguments cimport loss_named
from fastreg.kernels._native cimport fr_block, fr_kernels, fr_lines, fr_loss
from fastreg.problem._arrays cimport doubles
from fastreg.problem._separable cimport Term, least_slope, left_to_gain, rise

from ._pool cimport LINE, Pool

import numpy as np

from ..progress import FAST, TOLERATED_RISE
from ..reductions.working_set import IDLE_SHARE

cnp.import_array()

cdef enum:
    MAX_STEPS = 40  # for one penalty
    MAX_FAILURES = 3  # of proofs that no new column explains

cdef double RISE = TOLERATED_RISE, ROUNDING = 1e-15, SHORTEST_LENGTH = 1e-3
cdef double FAST_CONTRACTION = FAST, IDLE = IDLE_SHARE
# After a step that gains this share of the objective, the slopes of all the pool are looked at.
cdef double LONG_STEP = 3e-3
# A fresh Hessian shrinks the decrement to about this share, and costs a step for so many columns.
cdef double FRESH_CONTRACTION = 1e-4, COLUMNS_PER_STEP = 16
# The path goes on by no more than this many times its last step.
cdef double FURTHEST = 1.5


@cython.final
cdef class ProximalNewton:
    cdef Pool pool
    cdef object given
    cdef const fr_kernels *kernels
    cdef fr_block block
    cdef fr_loss loss
    cdef bint is_quadratic
    cdef Py_ssize_t n_iter, max_iter, n_bytes
    cdef double aim, tol, value, loss_value, earlier_strength
    cdef double lost  # the steps lost to a stale Hessian, as a share of what a fresh one costs
    cdef double sums[3 * LINE]
    cdef double *scores
    cdef double *anchor  # the scores at which the Hessian was taken
    cdef double *residuals
    cdef double *change  # of the scores, by the step
    cdef double *stack  # three lines

    def __init__(self, Pool pool, loss, y, weight, offset, goal):
        """y, the weights and the offsets are contiguous float64, for the pool's rows."""
        self.pool, self.kernels, self.given = pool, pool.kernels, (y, weight, offset)
        self.loss, self.is_quadratic = loss_named(loss.name), loss.is_quadratic
        self.aim, self.tol, self.max_iter = goal.aim, goal.tol, min(goal.max_iter, MAX_STEPS)
        self.lost, self.n_bytes = INFINITY, pool.stride * sizeof(double)
        self.scores = <double *>pool.held(7 * pool.stride)
        memset(self.scores, 0, 7 * self.n_bytes)
        self.anchor, self.residuals = self.scores + pool.stride, self.scores + 2 * pool.stride
        self.change, self.stack = self.scores + 3 * pool.stride, self.scores + 4 * pool.stride
        cdef fr_block *b = &self.block
        b.n_samples, b.y.data = pool.n_samples, doubles(y, pool.n_samples)
        b.weight = NULL if weight is None else doubles(weight, pool.n_samples)
        b.offset.data = NULL if offset is None else doubles(offset, pool.n_samples)
        b.loss_lanes, b.weight_lanes = self.sums, self.sums + LINE
        b.intercept_lanes = self.sums + 2 * LINE

    def move_to(self, theta):
        self.pool.move_to(theta)
        self.pool.strength = self.earlier_strength = 0
        self.lost = self.lost if self.is_quadratic else INFINITY

    def run(self, const double[::1] strengths, Py_ssize_t n_iter):
        """Return the parameters, dual point, steps and gap for each, as far as they are proved.

        The first has had `n_iter` steps on other pools.
        """
        cdef Pool pool = self.pool
        cdef Py_ssize_t j, k = 0, n = len(strengths)
        arrays = np.zeros((n, len(pool.table))), np.empty((n, pool.n_samples)), np.empty((n, 2))
        cdef double[:, ::1] thetas = arrays[0], duals = arrays[1], reports = arrays[2]
        cdef double gap
        with nogil:
            while k < n:
                self.n_iter = 0 if k else n_iter
                gap = self.solve(strengths[k])
                if not gap <= self.tol:
                    break
                for j in range(pool.n_working):
                    thetas[k, pool.columns[j].index] = pool.x[j]
                memcpy(&duals[k, 0], self.stack, pool.n_samples * sizeof(double))
                reports[k, 0], reports[k, 1], k = self.n_iter, gap, k + 1
        return [array[:k] for array in arrays]

    cdef bint predict(self, double strength) noexcept nogil:
        """Start where the path is heading. False if that is not known yet."""
        cdef double last = self.pool.strength, earlier = self.earlier_strength, along = 0, far = 0
        if strength != last:
            if earlier > last > strength:
                along = min((last - strength) / (earlier - last), FURTHEST)
                far = min(log(last / strength) / log(earlier / last), FURTHEST)
            self.pool.extrapolate(along, 0 if self.is_quadratic else far)
            self.earlier_strength, self.pool.strength = last, strength
        self.pool.review()
        return along > 0

    cdef double solve(self, double strength) except? -1 nogil:
        """Return the gap, which is beyond `tol` if it gave up."""
        cdef bint looks = not self.predict(strength), is_last
        cdef double decrement, last = 0, contraction, gap, bound = 0, length
        cdef Py_ssize_t j, n_failures = 0
        self.pool.product(self.pool.x, self.scores)
        self.kernels.finish_scores(self.on(self.scores, 1))
        self.evaluate()
        while self.n_iter < self.max_iter and 0 < self.value < INFINITY:
            j = self.pool.size if looks else self.pool.n_working
            self.pool.transposed_product(self.residuals, 1, j, self.pool.slopes)
            if looks and self.pool.review():
                last = 0
            if self.lost >= 1:
                self.take_curvature()
            decrement = fabs(self.pool.minimise(ROUNDING * self.value))
            contraction = decrement / last if last else INFINITY
            gap = decrement / self.value
            looks = gap > LONG_STEP and not self.is_quadratic
            gap *= 10 * contraction if contraction < FAST_CONTRACTION else 2
            is_last, self.n_iter = gap <= self.aim or self.is_quadratic, self.n_iter + 1
            if not gap < INFINITY:
                break
            for j in range(self.pool.n_working):
                self.pool.spare[j] = self.pool.target[j] - self.pool.x[j]
            self.pool.product(self.pool.spare, self.change)
            if is_last:
                bound = self.dual_value()
            length = self.step(decrement, is_last)
            if not length:
                break
            if is_last and self.pool.review():
                decrement = 0
            elif is_last:
                gap = max(self.value - bound, 0) / self.value
                if gap <= self.tol and length == 1:
                    return gap
                n_failures += 1
                if n_failures == MAX_FAILURES:
                    break
                self.lost += n_failures > 1 or bound == -INFINITY
            if not self.is_quadratic:
                self.count_loss(decrement, contraction if last else 0, length)
            last = decrement * (length == 1)
        return INFINITY

    cdef void count_loss(self, double decrement, double contraction, double length) noexcept nogil:
        if length < 1 or decrement > 10 * LONG_STEP * self.value:
            self.lost = INFINITY
        elif contraction > FRESH_CONTRACTION:
            self.lost += (
                (1 - log(contraction) / log(FRESH_CONTRACTION))
                / (1 + self.pool.n_working / COLUMNS_PER_STEP)
            )

    cdef fr_block *on(self, double *lines, Py_ssize_t n_lines) noexcept nogil:
        memset(self.sums, 0, sizeof(self.sums))
        self.block.scores, self.block.n_outputs = fr_lines(lines, self.pool.stride), n_lines
        return &self.block

    cdef double total(self, void *lanes) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t k
        for k in range(LINE):
            total += (<double *>lanes)[k]
        return total

    cdef void evaluate(self) noexcept nogil:
        """The value and the residuals, from the scores."""
        cdef Py_ssize_t j
        memcpy(self.residuals, self.scores, self.n_bytes)
        cdef bint is_valid = self.kernels.loss[<int>self.loss](self.on(self.residuals, 1))
        self.value = self.loss_value = self.total(self.block.loss_lanes) if is_valid else INFINITY
        for j in range(self.pool.n_working):
            self.value += rise(&self.pool.terms[j], 0, self.pool.x[j], 0)

    cdef void take_curvature(self) noexcept nogil:
        memcpy(self.anchor, self.scores, self.n_bytes)
        memcpy(self.pool.curvatures, self.scores, self.n_bytes)
        self.kernels.curvature(self.on(self.pool.curvatures, 1), self.loss, False)
        self.pool.model.resize(0)
        self.lost = 0

    cdef double step(self, double decrement, bint is_last) noexcept nogil:
        """Towards the target, by backtracking. Return the length, which is 0 if none serves."""
        cdef Py_ssize_t j, n = self.pool.n_working, n_samples = self.pool.n_samples
        cdef double before = self.value * (1 + RISE), length = 1
        cdef double idle = IDLE * min(self.aim, 1e-8) * (self.value - decrement) * is_last
        cdef double *x = self.pool.x
        memcpy(x, self.pool.target, n * sizeof(double))
        self.kernels.add_scaled(1, self.change, self.scores, n_samples)
        for j in range(1, n):  # rounding decides whether one that just enters is 0
            if x[j] and x[j] * x[j] * self.pool.model.H[j * (self.pool.model.stride + 1)] < idle:
                self.kernels.add_scaled(
                    -x[j], self.pool.X + j * self.pool.stride, self.scores, n_samples
                )
                x[j] = 0
        self.evaluate()
        while not (is_last or self.value <= before - length * decrement / 5):
            length /= 2
            if length < SHORTEST_LENGTH:
                return 0
            self.kernels.add_scaled(-length, self.pool.spare, x, n)
            self.kernels.add_scaled(-length, self.change, self.scores, n_samples)
            self.evaluate()
        return length

    cdef double dual_value(self) noexcept nogil:
        """A lower bound on the working set's optimum. It leaves the dual point in `stack`, and
        its slopes in the pool."""
        cdef Py_ssize_t j, n = self.pool.n_working, stride = self.pool.stride
        cdef double bound = self.value * (1 - ROUNDING)
        cdef double *left = self.pool.spare
        cdef const Term *terms = self.pool.terms
        memcpy(self.stack, self.change, self.n_bytes)
        memcpy(self.stack + stride, self.anchor, self.n_bytes)
        memcpy(self.stack + 2 * stride, self.scores, self.n_bytes)
        self.kernels.dual_step(self.on(self.stack, 3), self.loss, 1, 1)
        self.kernels.add_scaled(1, self.residuals, self.stack, self.pool.n_samples)
        self.pool.transposed_product(self.stack, 1, self.pool.size, self.pool.slopes)
        for j in range(n):
            bound += rise(&terms[j], self.pool.x[j], self.pool.target[j], self.pool.slopes[j])
            left[j] = least_slope(&terms[j], self.pool.target[j], self.pool.slopes[j])
        # No penalty bounds what the intercept's slope could gain, so it must be mere rounding.
        cdef double rounding = self.tol / 100 * sqrt(self.pool.model.H[0] * self.value)
        if self.total(self.block.weight_lanes) or not fabs(left[0]) <= rounding:
            return -INFINITY
        left[0] = 0
        return bound - self.total(self.block.loss_lanes) - left_to_gain(
            &terms.l1, &terms.l2, 4, self.pool.target, left, NULL, n, self.loss_value
        )
