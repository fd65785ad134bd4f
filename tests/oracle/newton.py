"""Newton's step on an active set, by conjugate gradients around an exactly factorised block."""

import numpy as np

from .hessian import LARGEST_BLOCK, Factor, Hessian

# A larger set first gets a block of the parameters that have the most curvature for their penalty.
WHOLE_BLOCK, HEAVY_BLOCK = 1000, 300
MAX_ITERATIONS = 400


def active_set(problem, theta):
    """The parameters on which the objective is smooth here, less those that change nothing."""
    is_active = (problem.lower < theta) & (theta < problem.upper)
    is_active &= (theta != 0) | (problem.l1 == 0)
    is_empty = problem.design.sizes.transposed_times(problem.weight) == 0
    return is_active & ~(is_empty & (problem.is_unpenalised | (theta == 0))) & ~redundant(problem)


def redundant(problem):
    """Softmax ignores what all classes share, so on a free column the largest class stays put."""
    is_redundant = np.zeros(problem.l1.shape, bool)
    if problem.has_classes and len(is_redundant) > 1:
        is_free = problem.is_unpenalised & np.isinf(problem.lower) & np.isinf(problem.upper)
        is_redundant[np.argmax(problem.targets @ problem.weight)] = is_free.all(axis=0)
    return is_redundant


class Newton:
    """`signs` are those that the L1 term takes. `step` is for the centred columns. A problem
    `is_hard` once conjugate gradients have failed on it, and then the block is the whole set."""

    def __init__(self, problem, point, is_active, signs, is_hard=False):
        self.problem, self.point, self.is_active, self.signs = problem, point, is_active, signs
        self.used = np.union1d(np.flatnonzero(is_active.any(axis=0)), [is_active.shape[1] - 1])
        self.hessian = Hessian(problem.design.columns(self.used), point.loss, self._own(problem.l2))
        self.penalty_slope = problem.l1 * signs + problem.l2 * point.theta.astype(float)
        gradient = self.hessian.design.transposed_times(point.loss.residual)
        gradient = (gradient + self._own(self.penalty_slope)) * self._own(is_active)
        size = np.count_nonzero(is_active)
        self.is_hard, self.is_whole = is_hard, size <= (LARGEST_BLOCK if is_hard else WHOLE_BLOCK)
        step, has_converged = self._solve(gradient)
        if not (has_converged or self.is_whole) and size <= LARGEST_BLOCK:
            self.is_hard = self.is_whole = True
            step, _ = self._solve(gradient)
        self.step, self.in_block = -self._widened(step), self._widened(self.factor.is_in)

    def _own(self, of_all_columns):
        return of_all_columns[:, self.used]

    def _widened(self, of_used_columns):
        of_all = np.zeros(self.is_active.shape, of_used_columns.dtype)
        of_all[:, self.used] = of_used_columns
        return of_all

    def from_block(self, values):
        return self._widened(self.factor.expand(values))

    def _choose_factors(self):
        """The block holds at least the unpenalised parameters, for which duality can say nothing.
        Where the outputs are small enough, each has a factor too, for the preconditioner."""
        hessian, is_active = self.hessian, self._own(self.is_active)
        in_block = is_active & (self.is_whole | self._own(self.problem.is_unpenalised))
        self.of_outputs = []
        if (is_active != in_block).any() and is_active.sum(axis=1).max() <= WHOLE_BLOCK:
            outputs = np.eye(len(is_active), dtype=bool)[:, :, None]
            self.of_outputs = [Factor(hessian, is_active & own) for own in outputs]
        elif not self.is_whole:
            strength = hessian.l2 + self._own(self.problem.l1) ** 2 / self.point.value
            heaviness = (is_active * hessian.diagonal / (strength + 1e-300)).max(axis=0)
            heaviest = np.argsort(-heaviness)[: HEAVY_BLOCK // len(is_active)]
            in_block[:, heaviest] = is_active[:, heaviest]
        self.factor = Factor(hessian, in_block)

    def _preconditioner(self):
        hessian, is_active = self.hessian, self._own(self.is_active)
        factors = self.of_outputs or [self.factor]
        is_rest = is_active & ~np.any([factor.is_in for factor in factors], axis=0)
        inverse = is_rest / np.where(hessian.diagonal > 0, hessian.diagonal, 1)
        # What softmax's classes share has the penalty's curvature alone.
        is_shared = (is_active & ~self.factor.is_in & (hessian.l2 > 0)).all(axis=0)
        is_shared &= self.problem.has_classes and len(is_active) > 1

        def solve(gradient):
            shared = is_shared * gradient.mean(axis=0)
            gradient = gradient - shared
            step = inverse * gradient
            for factor in factors:
                step[factor.is_in] = factor.solve(gradient[factor.is_in])
            return step - is_shared * step.mean(axis=0) + shared / (hessian.l2 + ~is_shared)

        return solve

    def _solve(self, remainder):
        self._choose_factors()
        precondition, is_active = self._preconditioner(), self._own(self.is_active)
        # Without an L2 term, the duality gap is of first order in what remains.
        share = 1e-12 if (self.hessian.l2 == 0)[is_active & ~self.factor.is_in].any() else 1e-8
        step, direction, sizes = np.zeros_like(remainder), 0, [np.inf]
        for _ in range(3 if self.is_whole else MAX_ITERATIONS):
            scaled = precondition(remainder)
            sizes.append(np.vdot(remainder, scaled))
            if sizes[-1] <= max(share * sizes[1], 1e-30 * self.point.value):
                return step, True
            direction = scaled + sizes[-1] / sizes[-2] * direction
            product = self.hessian.times(direction) * is_active
            if not (curvature := np.vdot(direction, product)) > 0:
                break
            step += sizes[-1] / curvature * direction
            remainder = remainder - sizes[-1] / curvature * product
        return step, False
