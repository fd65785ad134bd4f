"""Some of an objective's coordinates, with the ways to and from the whole."""

import math

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem._separable import tiny_to_zero
from fastreg.problem.objective import Objective, Point

from ..curvature.proposal import Correction
from ..prover import Prover
from ..stopping import prove
from .screening import downhill_slopes

# Coefficients that change the objective by less than this share of the aim are exactly 0.
IDLE_SHARE = 1e-4


class WorkingSet:
    """The coordinates at `indices`, or all."""

    def __init__(self, size: int, indices: Array | None) -> None:
        self.size, self.indices = size, indices

    def objective(self, whole: Objective) -> Objective:
        return whole if self.indices is None else whole.restricted(self.indices)

    def repriced(self, objective: Objective, whole: Objective) -> Objective:
        penalty = whole.penalty
        return objective.under(penalty if self.indices is None else penalty.on(self.indices))

    def spread(self, theta: Array) -> Array:
        if self.indices is None:
            return theta
        spread = np.zeros(self.size)
        spread[self.indices] = theta
        return spread

    def inside(self, objective: Objective, point: Point) -> Point:
        """A point of the whole, as the set's objective has it."""
        if self.indices is None:
            return point
        gradients = point.gradients
        if gradients.shape != objective.shape:
            gradients = objective.expand(point.gradient[self.indices])
        return objective.point(point.theta[self.indices], point.loss, gradients)

    def outside(self, whole: Objective, point: Point) -> Point:
        """With the slopes of all, which takes a pass if the set's own was narrow."""
        if self.indices is None:
            return point
        if point.gradients.shape != whole.shape:
            return whole.at(self.spread(point.theta))
        return whole.point(self.spread(point.theta), point.loss, point.gradients)

    def places_in(self, other: "WorkingSet") -> Array:
        """Where each coordinate lies in the other set, or -1."""
        n_others = other.size if other.indices is None else len(other.indices)
        places = other.spread(np.arange(1, 1 + n_others))
        return np.asarray(places if self.indices is None else places[self.indices], np.intp) - 1

    def doubtful(self, whole: Objective, point: Point, prover: Prover, allowed: float) -> Array:
        """Those outside that keep the set's proof, made at `point`, from holding for all."""
        assert self.indices is not None
        assert prover.correction is not None
        # The proof moved the residuals, and so the slopes, by no more than their lengths allow.
        curvature = whole.loss.curvatures(np.zeros(whole.shape[0])).max() * whole.data.total_weight
        reach = whole.spreads * math.sqrt(2 * curvature * prover.proof.cost)
        is_doubtful = downhill_slopes(whole, point) + reach > whole.penalty.l1
        is_doubtful[self.indices] = False
        if not is_doubtful.any():
            return self.indices[:0]
        step, target, exact, sample, anchor, floor, cost = prover.correction
        if sample.shape == whole.shape:
            sample = Objective(sample.data, whole.loss, whole.penalty, whole.places)
        else:
            sample = whole.subsampled(sample.subsampling)
        anchor, floor = (each if each is None else self.spread(each) for each in (anchor, floor))
        step, target, exact = self.spread(step), self.spread(target), self.indices[exact]
        extended = Correction(step, target, exact, sample, anchor, floor, cost)
        prover.gap += max(prove(whole, point, extended).gap - prover.proof.gap, 0)
        return np.flatnonzero(is_doubtful & (prover.gap > allowed))


def without_idle(objective: Objective, point: Point, theta: Array, allowed: float) -> Array:
    """Rounding decides whether a coefficient at the very penalty where it enters is 0."""
    tiny = math.sqrt(IDLE_SHARE * allowed / objective.data.total_weight)
    zeroed = tiny_to_zero(objective.penalty.table, theta, objective.spreads, tiny)
    if zeroed is theta:
        return theta
    # The spreads may have missed an outlier, and know nothing of the penalty.
    before = point.value if theta is point.theta else objective.at(theta).value
    after = objective.at(zeroed).value
    return zeroed if after <= before + max(allowed / 10, 1e-14 * before) else theta
