"""Newton's step under the true Hessian, by conjugate gradients and an active-set method.

It is the dearest step, and the one that every other model falls back on: it sees each direction
that float64 resolves, under any penalty, and its step makes the dual point of a proof.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point

from ..factor import COLLINEAR, JITTER
from .block import NO_CURVATURE, Block, BlockFactor
from .conjugate_gradients import Iterate, conjugate_gradients
from .proposal import Correction, Proposal

# Outside the exact block, a direction is taken to have this share of its columns' curvature at
# least. A total that was rounded to float32 has 1e-16. Much lower, and float64 runs out of digits.
LEAST_CURVATURE = 1e-20
# The share that a factorised Gram matrix has at least, which spares iterations where it will do.
GRAM_CURVATURE = JITTER[np.float64]
# A factor may lead to steps whose curvature is this share of its least pivot.
FLATTEST_SHARE = 0.01
# A step that gains a larger share of the value is too long to prove anything, and may be inexact.
PROVING_GAIN = 1e-5
# The residual is looked at after it has shrunk by this much, at the latest.
CHECKED_SHRINKING = 1e-3
# Below this share of the first, the residual that the iteration tracks is not the true one.
TRACKED_SHRINKING = 1e-26
# A coordinate enters once its squared slope is this many times what the residual could explain.
CERTAIN_SLOPE = 10
# A first try includes the coordinates whose slope is within this share of making them move.
NEARLY_ACTIVE = 0.005
# A sum that cancels to this share of its terms is 0.
ROUNDED_SLOPE = 1e-9
MAX_ACTIVE_SETS, MAX_PROJECTIONS, SEARCHING_PRODUCTS = 60, 4, 3


class NewtonStep(NamedTuple):
    proposal: Proposal
    correction: Correction | None  # if the step is finished, and short enough
    n_products: int
    is_cut_short: bool
    smallest_pivot: float
    damped: Callable[[], Correction] | None  # to try if the correction moves some row too far


def newton_step(
    objective: Objective,
    point: Point,
    n_heavy: int,
    allowed: float,
    most_products: int,
    damping: float = 0.0,
) -> NewtonStep:
    """`allowed` is what the step may leave to gain. Without a block, it is a first try on the
    coordinates that are active or nearly so, whose proof rests on their penalty alone.
    `damping` is Levenberg and Marquardt's, for columns of unit spread."""
    if n_heavy:
        return _ActiveSet(objective, point, n_heavy, allowed, most_products, damping).run()
    penalty = objective.penalty
    is_near = np.abs(point.gradient) > (1 - NEARLY_ACTIVE) * penalty.l1
    indices = np.flatnonzero(
        (point.theta != 0) | (point.slopes != 0) | penalty.is_free | (is_near & (penalty.l1 > 0))
    )
    inner = objective.restricted(indices)
    start = inner.point(point.theta[indices], point.loss, inner.expand(point.gradient[indices]))
    found = _ActiveSet(inner, start, 0, allowed, most_products, damping).run()
    step, target = np.zeros((2, objective.size))
    step[indices], target[indices] = found.proposal[:2]
    correction = found.correction and Correction(
        step, target, indices[found.correction.exact], objective
    )
    return found._replace(
        proposal=Proposal(step, target, found.proposal.decrement),
        correction=correction,
        damped=None,
    )


def _while_curved(iterates: Iterator[Iterate], start: Iterate, least: Array) -> Iterator[Iterate]:
    """Once the residual is rounding, the steps run off along collinear columns, with less curvature
    than the diagonal `least`. The iterate with the smallest residual is then the last."""
    best = deepcopy(start)
    for iterate in iterates:
        if least @ iterate.step**2 > iterate.gain:
            yield best
            return
        if iterate.size < best.size:
            best = deepcopy(iterate)
        yield iterate


class _ActiveSet:
    """`target` is theta + `step`. The model's gradient there is `gradient`, and on the active
    coordinates its slope is `slopes` as long as they stay from `low` to `high`."""

    def __init__(
        self,
        objective: Objective,
        point: Point,
        n_heavy: int,
        allowed: float,
        most_products: int,
        damping: float,
    ) -> None:
        self.objective, self.penalty, self.point = objective, objective.penalty, point
        self.allowed, self.n_products, self.most_products = allowed, 0, most_products
        self.product = objective.hessian_product(point.theta)
        self.step, self.target = np.zeros(objective.size), point.theta
        self.gradient, self.gain = point.gradient, 0.0
        self._admit(point.slopes)
        is_wanted = None if self.penalty.is_smooth else self.is_active
        n_intercepts = int(np.count_nonzero(objective.is_intercept))
        self.block = Block(objective, point.theta, n_heavy or n_intercepts, 1, is_wanted)
        self.is_damped = ~objective.is_intercept & bool(damping)
        if damping:
            added, product = damping * self.is_damped * objective.spreads**2, self.product
            self.product = lambda vectors: product(vectors) + added * vectors
            self.block.diagonal = self.block.diagonal + added
            self.block.raised = self.block.raised + added[self.block.heavy]
        self.diagonal = self.block.diagonal
        self.floor = self._least_curvatures() if n_heavy else None
        self.is_untried = np.zeros(objective.size, bool)
        self.is_untried[self.block.heavy] = True

    def _least_curvatures(self) -> Array:
        """The loss's squared slope is at most about its curvature times its value. So L1 holds back
        any direction that is flatter than l1^2 / value, and no lower floor is needed."""
        held_back: Array = self.penalty.l1**2 / (self.point.value + NO_CURVATURE)
        held_back[self.block.heavy] = np.inf  # the block measures its own
        return held_back.clip(LEAST_CURVATURE * self.diagonal, GRAM_CURVATURE * self.diagonal)

    def _admit(self, slopes: Array) -> None:
        self.slopes, self.is_active = slopes, self.penalty.is_active(self.target) | (slopes != 0)
        self.low, self.high = self.penalty.smooth_range(self.target, -slopes)

    def _curved(self, vector: Array) -> Array:
        self.n_products += 1
        return np.asarray(self.product(vector[None])[0] + self.penalty.l2 * vector)

    def run(self) -> NewtonStep:
        correction, is_searching = None, False
        for _ in range(MAX_ACTIVE_SETS):
            active = None if self.is_active.all() else self.is_active
            product = None if is_searching else self.product
            block = BlockFactor(self.block, self.objective, active, product)
            outcome = self._solve(block, is_searching)
            is_searching = outcome == "changed"  # a refined factor can wait for the last set
            if product is None or (outcome == "solved" and self._slide(block)):
                outcome = "changed"
            if outcome == "solved":
                correction = self._finish(block)
            if outcome != "changed" or self.n_products >= self.most_products:
                break
        is_cut_short = outcome == "changed" or (
            self.n_products >= self.most_products and not correction
        )
        return NewtonStep(
            Proposal(self.step, self.target, self.gain),
            correction,
            self.n_products,
            is_cut_short,
            block.smallest_pivot,
            None if self.penalty.is_smooth else self._damped_correction,
        )

    def _damped_correction(self) -> Correction:
        """Where only saturated rows feel a direction, rounding in its slope makes Newton's step
        long. A factor with jitter keeps it short, and the penalty bounds what that leaves."""
        block = BlockFactor(self.block, self.objective, self.is_active)
        step = -block.eliminate(self.point.gradient + self._penalty_slopes())[0]
        target = (self.target + step).clip(self.low, self.high)
        return Correction(step, target, block.exact[:0], self.objective, None, self._damped_floor())

    def _damped_floor(self) -> Array | None:
        """A damped step says nothing of the block's curvature, which may be as low as any that the
        block resolves."""
        if self.floor is None:
            return None
        floor = self.floor.copy()
        floor[self.block.heavy] = COLLINEAR**2 * self.diagonal[self.block.heavy]
        return floor

    def _penalty_slopes(self) -> Array:
        signs = (self.low >= 0) * 1.0 - (self.high <= 0)
        return np.asarray(self.penalty.l1 * signs + self.penalty.l2 * self.target)

    def _solve(self, block: BlockFactor, is_searching: bool) -> str:
        """On the active set: "solved", "changed" if that must change, or else "inexact"."""

        def curved(vector: Array) -> Array:
            product = self._curved(vector)
            product[block.members] += block.along_shifts(vector[block.members])
            return product

        iterates = conjugate_gradients(curved, block.solve, self.slopes)
        iterate = next(iterates)
        value, first, due = self.point.value, iterate.size, math.inf
        # One exact step is known without a product, but not what it does to inactive coordinates.
        is_known = self.is_active.all() and (
            self.penalty.is_smooth or not self._crosses(-block.eliminate(self.slopes)[0]).any()
        )
        if is_known and (outcome := self._judge(block, iterate)[0]):
            return outcome
        resolved = _while_curved(iterates, iterate, self._rounded_curvatures(is_searching))
        for iterate in islice(resolved, SEARCHING_PRODUCTS if is_searching else None):
            step, change, size, gain = iterate
            is_spent = self.n_products >= self.most_products or gain >= value
            is_spent |= size < TRACKED_SHRINKING * first and gain > self.allowed
            if size > due and not is_spent:
                continue
            if self._crosses(step).any():
                return self._go_back(step, change, gain)
            outcome, excess = self._judge(block, iterate)
            total = self.gain + gain
            is_long = total > PROVING_GAIN * value and not self.objective.loss.is_quadratic
            if outcome or is_spent or (is_long and size < 1e-2 * total * total / value):
                return outcome or self._move(step, change, gain)
            due = size * max(CHECKED_SHRINKING, min(1 / excess, 0.5))
        if self._crosses(iterate.step).any():
            return self._go_back(iterate.step, iterate.change, iterate.gain)
        return self._judge(block, iterate)[0] or self._move(*iterate[:2], iterate.gain)

    def _rounded_curvatures(self, is_searching: bool) -> Array:
        """Only a refined factor leaves out the collinear columns of its block. Even then the block
        counts, since a total may lie in it and the least of its parts outside."""
        if is_searching:
            return FLATTEST_SHARE * GRAM_CURVATURE * self.diagonal
        curvatures = COLLINEAR**2 * self.diagonal
        curvatures[self.block.heavy] *= FLATTEST_SHARE
        return curvatures

    def _judge(self, block: BlockFactor, iterate: Iterate) -> tuple[str, float]:
        """Take the step if its residual is small enough, and else say by what factor it is not."""
        step, change, size, gain = iterate
        slopes = (self.slopes + change) * self.is_active
        last, left = block.eliminate(slopes)
        last_gain, target, loss = float(last @ slopes), self.target + step, self.point.loss
        gap = last_gain + self.penalty.gap(target, left, loss, self.floor)
        entering = None
        if not self.is_active.all():
            gradient = self.gradient + change - self.penalty.l2 * step
            others = self.penalty.value_and_slopes(target, gradient, 1)[1] * ~self.is_active
            gap += self.penalty.gap(target, others, loss, self.floor)
            # What is left of the residual can change a slope by this much.
            certain = others * (others**2 > CERTAIN_SLOPE * self.diagonal * abs(size))
            if self.penalty.gap(target, certain, loss, self.floor) > self.allowed / 2:
                entering = certain
            elif gap <= self.allowed:
                # The block resolves less curvature than the floor, so it tries each of its own.
                untried = others * self.is_untried
                if self.penalty.gap(target, untried, loss) > self.allowed:
                    entering, self.is_untried = untried, self.is_untried & (untried == 0)
        if entering is None and gap > self.allowed:
            return "", gap / self.allowed
        self._move(step, change, gain)
        if entering is None:
            return "solved", 0
        self._admit(np.where(self.is_active, self.slopes, entering))
        return "changed", 0

    def _finish(self, block: BlockFactor) -> Correction:
        """With a step in the exact block, which no product follows. So it must be the last."""
        last = block.eliminate(self.slopes * self.is_active)[0]
        gain = float(last @ self.slopes) / 2
        if not self._crosses(-last).any():
            self._move(-last, np.zeros(len(last)), gain)
            gain = 0.0  # or else the proof is charged for it
        given = self.step, self.target, block.exact[~self.is_damped[block.exact]], self.objective
        floor = self._damped_floor() if self.is_damped.any() else self.floor
        return Correction(*given, floor=floor, cost=gain)

    def _slide(self, block: BlockFactor) -> bool:
        """Along a direction that the loss does not feel, only the penalty has a slope. Follow those
        that have one, to its minimum or until a coordinate stops."""
        if len(block.exact) == len(block.members) or self.penalty.is_free[block.members].all():
            return False
        has_slid, l2 = False, self.penalty.l2
        for null in block.factor.null_space():
            step = np.zeros(self.objective.size)
            step[block.members] = null
            if not self.is_active[step != 0].all():
                continue
            # The loss's slope along it is rounding, so the penalty's own is taken.
            terms = self._penalty_slopes() * step
            if abs(slope := terms.sum()) <= ROUNDED_SLOPE * np.abs(terms).sum():
                continue
            step, curvature = -slope * step, slope**2 * (l2 * step) @ step
            stops = np.where(step > 0, self.high, self.low)
            lengths = np.divide(
                stops - self.target, step, where=step != 0, out=np.full(len(step), np.inf)
            )
            first = int(lengths.argmin())
            length = min(lengths[first], slope**2 / curvature if curvature else np.inf)
            gain = length * (slope**2 - length * curvature / 2)
            if length < np.inf and (
                length == lengths[first] or gain > ROUNDED_SLOPE * self.allowed
            ):
                self._move(length * step, length * l2 * step, gain)
                if length == lengths[first]:
                    self.target[first], self.is_active[first] = stops[first], False
                has_slid = True
        return has_slid

    def _crosses(self, step: Array) -> Array:
        moved = self.target + step
        return np.asarray((moved < self.low) | (moved > self.high))

    def _move(self, step: Array, change: Array, gain: float) -> str:
        self.step, self.gain = self.step + step, self.gain + gain
        self.target = (self.target + step).clip(self.low, self.high)
        self.gradient = self.gradient + change - self.penalty.l2 * step
        self.slopes = self.slopes + change
        return "inexact"

    def _go_back(self, step: Array, change: Array, gain: float) -> str:
        """The step passes 0 or a bound. Hold those coordinates there if that gains more than to
        stop at the first, and take them out of the active set."""
        crossing = np.flatnonzero(self._crosses(step))
        stops = np.where(step > 0, self.high, self.low)[crossing]
        lengths = (stops - self.target[crossing]) / step[crossing]
        length, shortest = 1.0, float(lengths.min())
        best = shortest * step, shortest * change, gain * shortest * (2 - shortest)
        for _ in range(MAX_PROJECTIONS if len(crossing) > 1 else 0):
            held = length * step
            held[crossing] = np.minimum(lengths, length) * step[crossing]
            curved = self._curved(held)
            if (gained := -float((self.slopes + curved / 2) @ held)) > best[2]:
                best = held, curved, gained
                break
            overshoots = np.maximum(length - lengths, 0) * step[crossing]
            length = float(lengths[np.argmax(self.diagonal[crossing] * overshoots**2)])
            if length <= shortest:
                break
        else:
            length = shortest
        self._move(*best)
        is_stopped = lengths <= length
        self.target[crossing[is_stopped]] = stops[is_stopped]
        self.is_active[crossing[is_stopped]] = False
        return "changed"
