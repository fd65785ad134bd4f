"""Proximal Newton and quasi-Newton steps, for L1 and bounds: to the minimum of the penalty plus a
quadratic model of the loss. The compiled models beside this file find that minimum."""

import math

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point

from ..factor import EIGENVALUE_PIVOT, JITTER, resolved_pivot
from ._column_model import ColumnModel
from ._dense_model import DenseModel
from ._low_rank_model import LowRankModel
from .block import cover_missed_rows, fix_shifts, least_curvature
from .proposal import Correction, Curvature, Proposal

# A rare column whose rows are all wrong has no curvature. Its step may move their scores this far.
LONGEST_MOVE = 2.0
# A column whose rows are saturated can regain its curvature within a few steps. In the low-rank
# model it keeps this share of what average rows would give it.
KEPT_CURVATURE = 0.1
# Below this share of the value, a step's change of gradient is mostly rounding.
NOISY_DECREMENT = {np.float32: 1e-11, np.float64: 1e-23}
# The share of a step's decrease that sweeps may leave, for quadratic and for other losses.
FORCING_TERM = {True: 1e-4, False: 0.02}
# Sweeps weigh the rows anew once the objective has fallen by this share.
REWEIGHING_GAIN = 1e-4
# Sweeps that gain more than this share of the last are slower to a proof than conjugate gradients.
PROVING_RATE = 0.7


def _to(target: Array, point: Point, decrement: float, left: float = math.inf) -> Proposal:
    return Proposal(target - point.theta, target, decrement, left)


def _is_noise(dtype: type[np.floating], start: Point, step: Array) -> bool:
    return bool(-(start.slopes @ step) <= NOISY_DECREMENT[dtype] * start.value)


class Dense(Curvature):
    """The Hessian, from all rows or some, with BFGS updates. Proofs take it without them."""

    can_prove = True

    def __init__(self, objective: Objective, point: Point, subsampling: int) -> None:
        self.anchor, self.sample = point.theta, objective.subsampled(subsampling)
        self.dtype, hessian = objective.data.dtype, self.sample.hessian(point.theta)
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        self.raised = np.maximum(least_curvature(objective, point.value) - diagonal, 0)
        if self.sample is not objective and not _has_seen_every_column(objective, point.theta):
            exact = objective.gather(objective.diagonals(point.theta))
            self.raised += cover_missed_rows(diagonal, exact)
        diagonal += self.raised + JITTER[self.dtype] * diagonal
        if (shifts := fix_shifts(objective, slice(None), hessian)) is not None:
            hessian += shifts
        self.model = self.plain = DenseModel(hessian)
        self.resolved_pivot = resolved_pivot(objective.data)
        self.is_the_loss = objective.loss.is_quadratic and self.sample is objective
        self.guess, self.guessed_at = point.theta, point.theta

    def _changeable(self) -> DenseModel:
        if self.model is self.plain:
            self.model = DenseModel(self.plain.hessian.copy())
        return self.model

    def learn(self, start: Point, end: Point, step: Array) -> None:
        is_resolved = self.is_the_loss and self.smallest_pivot > self.resolved_pivot
        if not (is_resolved or _is_noise(self.dtype, start, step)):
            self._changeable().update(step, end.gradient - start.gradient)

    def propose(self, objective: Objective, point: Point, negligible: float) -> Proposal:
        given = objective.penalty.table, point.theta, point.gradient
        guess = self.guess if self.guessed_at is point.theta else point.theta
        target, decrement = self.model.minimise(*given, guess, 10 * negligible, self.is_the_loss)
        if not (-10 * negligible < decrement <= point.value or objective.loss.is_quadratic):
            # Saturated scores have a slope and no curvature. This much bounds the promise.
            slopes = point.slopes / objective.spreads
            self._changeable().damp(objective.spreads**2 * (slopes @ slopes / (10 * point.value)))
            target, decrement = self.model.minimise(*given, point.theta, 10 * negligible, False)
        self.guess, self.guessed_at = target, point.theta
        self.smallest_pivot, left = self.model.smallest_pivot, math.inf
        if self.is_the_loss and self.model is self.plain and self._is_resolved(self.plain):
            least_eigenvalue = self.smallest_pivot / EIGENVALUE_PIVOT
            left = abs(decrement) * (JITTER[self.dtype] / least_eigenvalue) ** 2
        return _to(target, point, decrement, left)

    def _is_resolved(self, model: DenseModel) -> bool:
        return model.smallest_pivot > self.resolved_pivot

    def expected_gap(self, objective: Objective, point: Point, proposal: Proposal) -> float:
        cost = (self.sample.data.scale + 1) * abs(proposal.decrement)
        return cost + objective.penalty.gap(point.theta, self.raised * proposal.step, point.loss)

    def correction(
        self, objective: Objective, point: Point, proposal: Proposal, allowed: float
    ) -> Correction:
        given = objective.penalty.table, point.theta, point.gradient
        target, _ = self.plain.minimise(*given, proposal.target, 0, True)
        exact = self.raised == 0 if self._is_resolved(self.plain) else objective.is_intercept
        return Correction(target - point.theta, target, exact, self.sample, self.anchor)


def _has_seen_every_column(objective: Objective, theta: Array) -> bool:
    """At the start all rows have one curvature, so moments from a subsample tell without a pass."""
    data = objective.data
    is_start = not (theta[~objective.is_intercept].any() or objective.rows.has_offset)
    return (
        is_start and not data.saw_all_rows and bool(objective.by_coordinate(data.variance, 1).all())
    )


class LowRank(Curvature):
    """The Hessian's diagonal, with L-BFGS's corrections."""

    def __init__(self, objective: Objective, point: Point, lessons: object) -> None:
        self.dtype, diagonals = objective.data.dtype, objective.diagonals(point.theta)
        diagonal = np.maximum(objective.gather(diagonals), least_curvature(objective))
        if not objective.loss.is_quadratic:
            data = objective.data
            typical = np.where(data.typical_scales, data.typical_scales, np.inf)
            spreads = np.append(np.minimum(data.spreads, typical), 1)
            of_average_rows = objective.gather(
                np.outer(KEPT_CURVATURE * diagonals[:, -1], spreads**2)
            )
            sizes = objective.by_coordinate(data.value_sizes, 0)
            np.maximum(diagonal, of_average_rows, out=diagonal)
            np.maximum(diagonal, np.abs(point.slopes) * sizes / LONGEST_MOVE, out=diagonal)
        self.model = LowRankModel(diagonal, max(point.value, 1e-100))
        if isinstance(lessons, LowRankModel):
            self.model.inherit(lessons, np.arange(objective.size))

    def lessons(self) -> object:
        return self.model

    def learn(self, start: Point, end: Point, step: Array) -> None:
        if not _is_noise(self.dtype, start, step):
            self.model.update(step, end.gradient - start.gradient)

    def propose(self, objective: Objective, point: Point, negligible: float) -> Proposal:
        table = objective.penalty.table
        target, decrement = self.model.minimise(table, point.theta, point.gradient, point.value)
        return _to(target, point, decrement)


class Sweeps(Curvature):
    """Coordinate descent on sparse columns, for one output. A sweep gains about as much as two or
    three low-rank steps, and needs no Python; but it is serial, and slow on correlated columns."""

    can_prove = True

    def __init__(self, objective: Objective) -> None:
        samples = objective.rows.in_memory(0)
        assert samples is not None
        self.samples, (values, rows, starts) = samples, samples.matrix.by_columns()
        if samples.weight is not None and not samples.weight.all():  # as in a fold
            kept = np.flatnonzero(samples.weight[rows])
            values, rows, starts = values[kept], rows[kept], kept.searchsorted(starts)
        data, n_samples = objective.data, objective.rows.n_samples
        self.model = ColumnModel(values, rows, starts, n_samples, data.centre, data.fit_intercept)
        self.gained, self.has_given_up = math.inf, False

    def learn(self, start: Point, end: Point, step: Array) -> None:
        self.gained += abs(start.value - end.value) / start.value

    def propose(self, objective: Objective, point: Point, negligible: float) -> Proposal:
        is_quadratic = objective.loss.is_quadratic
        if self.gained > REWEIGHING_GAIN and not (is_quadratic and self.gained < math.inf):
            model = objective.model(point.theta)
            curvatures, sums = self.samples.row_curvatures(objective.loss.name, *model)
            self.model.reweigh(curvatures, sums.for_coef[0], sums.for_intercept[0])
            self.gained, self.anchor = 0.0, point.theta
        given = objective.penalty.table, point.theta, point.gradient
        target, decrement = self.model.minimise(
            *given, negligible / 4, point.value, FORCING_TERM[is_quadratic]
        )
        self.has_given_up = not self.model.left < math.inf
        return _to(target, point, decrement)

    def expected_gap(self, objective: Objective, point: Point, proposal: Proposal) -> float:
        return 3 * abs(proposal.decrement) if self.model.rate < PROVING_RATE else math.inf

    def correction(
        self, objective: Objective, point: Point, proposal: Proposal, allowed: float
    ) -> Correction:
        """The gap that the slopes leave goes with the root of what the sweeps do."""
        penalty = objective.penalty
        gap = penalty.gap(point.theta, point.slopes * ~objective.is_intercept, point.loss)
        negligible = abs(proposal.decrement) * (allowed / (gap + allowed) / 2) ** 2
        given = penalty.table, point.theta, point.gradient
        target, _ = self.model.minimise(*given, negligible, point.value, 0)
        exact = objective.is_intercept
        return Correction(target - point.theta, target, exact, objective, self.anchor)
