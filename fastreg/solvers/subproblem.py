"""Proximal quasi-Newton steps on one working set."""

import math

import numpy as np

from fastreg.data.rows import Array

from ._dense_model import DenseModel
from ._separable import linear_rise, penalty_value, violations
from .curvature import Curvature, Effort, Plan
from .factor import GRAM_ERROR
from .gap import FAST, Progress
from .hessians import FLOAT32_PIVOT
from .line_search import MAX_TRIALS, VALUE_NOISE
from .low_rank_model import LowRankModel
from .objective import HEAVY_TAILS, Point
from .penalty import Terms
from .settings import Goal
from .working_set import WorkingSet

# With a smaller pivot, the jitter on the Hessian's diagonal may hide a flat direction.
RESOLVED_PIVOT = 1e-10
# Along collinear columns only the L1 penalty has a slope, which a rough model takes for nearly
# spent. So a violation of over this share of the penalty counts as worth its whole coefficient.
FLAT_VIOLATION, CROWDED_FLAT_VIOLATION = 1e-2, 1e-3
# Below this share of the value, a step's change of gradient is mostly rounding.
NOISY_DECREMENT = {np.float32: 1e-11, np.float64: 1e-24}
CONFIRMING_COST, RESCUING_COST = 2, 50
MAX_RESTARTS = 4
# Until the objective has fallen by this share, the curvature is much the same.
STALE_GAIN = 3e-3
# However few the rows, a larger set is not cheap to polish to rounding level.
POLISHED_SIZE = 256


class Subproblem:
    """`values` has been evaluated; `target` is the model's minimum, `decrement` below it."""

    model: DenseModel | LowRankModel
    decrement: float

    def __init__(self, working_set: WorkingSet, start: Point, n_solves: int) -> None:
        self.working_set = working_set
        self.curvature = Curvature(working_set, n_solves)
        self.point, places = start, working_set.whole.places
        self.values, self.gradient = start.theta[places], start.gradient[places]
        self.target = self.values
        self.last_end: tuple[Array, Array] | None = None

    def open(
        self,
        terms: Terms,
        goal: Goal,
        floor: float,
        effort: Effort,
        earlier: "Subproblem | None" = None,
    ) -> None:
        """`effort` is the work of this solve so far, or that of the solve before."""
        if self.working_set.size > POLISHED_SIZE:
            goal = goal._replace(aim=max(goal.aim, min(goal.tol, 1e-11)))
        self.goal, self.value_floor, self.spent = goal, max(floor, 1e-300), effort.seconds
        self.rough_steps = effort.rough_steps
        self.table, self.progress = self.working_set.table(terms), Progress()
        self.is_stuck, self.took_partial_step = False, False
        if not hasattr(self, "model"):
            self._build(self.curvature.plan(effort), earlier)
            if earlier and not (earlier.plan.thinning or self.plan.thinning):
                self.progress = earlier.progress  # what it knows of the model's shortfall holds
        elif self.last_end and not self._is_exact:  # the path goes on much as it came
            self.model.update(self.values - self.last_end[0], self.gradient - self.last_end[1])
        self.last_end = self.values, self.gradient
        self._aim(self.target)

    @property
    def value(self) -> float:
        return self.point.value + penalty_value(self.table, self.values)

    @property
    def effort(self) -> Effort:
        n_rough = 0 if self.plan.thinning else len(self.progress.decrements)
        return Effort(self.spent, max(self.rough_steps, n_rough))

    def value_at(self, values: Array) -> float:
        return self._evaluate(values)[0].value + penalty_value(self.table, values)

    def whole_point(self) -> Point:
        whole = self.working_set.whole
        if len(self.point.theta) == whole.objective.size:
            return self.point
        return whole.objective.at(whole.theta(self.values))

    def _build(self, plan: Plan, earlier: "Subproblem | None" = None) -> None:
        self.plan, self.since_build, self.is_fresh = plan, 0.0, True
        self.spent += plan.build_seconds
        self.gained = 0.0
        old_model = earlier.model if earlier and not plan.thinning else None
        is_damped = not (plan.thinning or self.progress.n_restarts)
        slopes = violations(self.table, self.values, self.gradient) if is_damped else None
        value = max(self.value, self.value_floor)
        self.model = self.curvature.build(plan, self.values, value, slopes)
        if earlier and isinstance(old_model, LowRankModel) and isinstance(self.model, LowRankModel):
            places = np.full(self.working_set.whole.objective.size, -1, np.int32)
            places[earlier.working_set.whole.places] = np.arange(earlier.working_set.size)
            self.model.inherit(old_model, places[self.working_set.whole.places])

    def _rebuild(self, plan: Plan) -> None:
        self.rough_steps = self.effort.rough_steps
        self._build(plan, None if plan.thinning else self)
        self._aim(self.target if plan.thinning and self.decrement < math.inf else self.values)

    def _aim(self, guess: Array) -> None:
        value = self.value
        negligible = 10 * self.goal.aim * max(value, self.value_floor)
        arguments = self.table, self.values, self.gradient
        self.target, self.decrement = self.model.minimise(
            *arguments, guess, math.inf if self._is_settled else negligible
        )
        is_impossible = not -negligible < self.decrement <= value * (1 + 1e-6)
        if is_impossible and isinstance(self.model, DenseModel) and not self.curvature.is_constant:
            # Saturated scores have a slope and no curvature. This much bounds the promise.
            spreads = self.working_set.spreads
            slopes = violations(*arguments) / spreads
            self.model.damp(spreads**2 * (slopes @ slopes / (10 * value)))
            self.target, self.decrement = self.model.minimise(*arguments, self.values, negligible)
            self.is_fresh = False
        self.reference = max(value - self.decrement * self._is_settled, self.value_floor)
        if self.plan.thinning and self.model.smallest_pivot < FLOAT32_PIVOT and self._widen():
            self._rebuild(self.plan)
        else:
            self.gap = self._gap(value)

    def _widen(self) -> bool:
        if was_float32 := self.working_set.use_float64():
            self.point, self.gradient = self._evaluate(self.values)
        return was_float32

    def _evaluate(self, values: Array) -> tuple[Point, Array]:
        view = self.working_set.passes
        point = view.objective.at(view.theta(values))
        return point, point.gradient[view.places]

    @property
    def _is_exact(self) -> bool:
        return self.plan.thinning == 1 and (self.is_fresh or self.curvature.is_constant)

    @property
    def _is_settled(self) -> bool:
        """Whether the model is the loss itself, on all coefficients: no pass need check it."""
        return self.curvature.is_constant and self._is_exact and self.working_set.is_everything

    @property
    def _is_fast(self) -> bool:
        return self.plan.thinning > 0 and self.progress.contraction(self.decrement) <= FAST

    def _gap(self, value: float) -> float:
        decrement, reference, pivot = abs(self.decrement), self.reference, self.model.smallest_pivot
        is_resolved = self._is_exact and pivot > RESOLVED_PIVOT
        if not decrement < math.inf:
            return value / reference
        if is_resolved and self._is_settled:
            gap = decrement * min(10 * GRAM_ERROR[np.float64] / pivot, 1) ** 2
        elif is_resolved or self._is_fast:
            gap = 2 * decrement
        else:
            gap = self.progress.calibrated_gap(decrement, reference)
        gap = min(gap, value)
        if gap <= self.goal.aim * reference and not (is_resolved and self.curvature.is_constant):
            gap = max(gap, min(self._hidden_gap(value, is_resolved), value))
        return gap / reference

    def _hidden_gap(self, value: float, is_resolved: bool) -> float:
        """What the optimality conditions say that the model may have missed; 0 within tolerance."""
        allowed = max(self.goal.aim, min(self.goal.tol, 1e-8)) * self.reference
        slopes = np.abs(violations(self.table, self.values, self.gradient))
        hidden, n_coef = 0.0, len(self.working_set.features)
        l1, l2, slopes = self.table[:n_coef, 0], self.table[:n_coef, 1], slopes[:n_coef]
        share = FLAT_VIOLATION if self.curvature.crowding < 1 else CROWDED_FLAT_VIOLATION
        if not is_resolved and len(flat := np.flatnonzero(slopes * (l1 > 0) > share * l1)):
            reach = np.minimum(np.abs(self.values[flat]), slopes[flat] / (2 * l2[flat] + 1e-300))
            hidden = float(slopes[flat] @ reach)
        if not self.curvature.is_constant:  # an outlier's curvature vanishes a few steps on
            weight = self.working_set.whole.objective.data.samples.total_weight
            typical = HEAVY_TAILS * min(value, weight) * self.working_set.typical_squares
            hidden = max(hidden, float((slopes * slopes / (typical + 2 * l2)).max()))
        return hidden if hidden > allowed else 0.0

    def is_finished(self) -> bool:
        """May first take a second look with better curvature."""
        if self.is_stuck or self.gap > self.goal.aim:
            return self.is_stuck
        if not (
            self.plan.thinning or self.table[:, 0].any()
        ):  # nothing would show a flat direction
            plan = self.curvature.plan(self.effort.times(CONFIRMING_COST))
            if plan.thinning:
                self._rebuild(plan)
        return self.gap <= self.goal.aim and (self.trusts_target or not self.took_partial_step)

    @property
    def trusts_target(self) -> bool:
        """Whether the last step is sure to help, and needs no pass."""
        is_sure = self._is_fast or (self._is_exact and self.curvature.is_constant)
        return is_sure and self.gap <= self.goal.aim

    def step(self) -> None:
        if self.progress.has_stalled() or not self._search():
            self._rescue()
        elif self.gap > self.goal.aim and not self._is_fast and (plan := self._better_plan()):
            self._rebuild(plan)

    def _better_plan(self) -> Plan | None:
        if self.since_build < self.plan.build_seconds or self._is_exact:
            return None
        plan = self.curvature.plan(self.effort)
        to_gain = max(min(self.gap, 8 * self.decrement / self.reference) / self.goal.aim, 1)
        seconds_to_go = (
            self.progress.steps_to_gain(to_gain, self.decrement) * self.plan.step_seconds
        )
        if not plan.thinning:  # a new diagonal saves only a part of the steps
            is_due = self.since_build > max(6 * plan.step_seconds, self.spent / 3)
            is_due &= self.gained > STALE_GAIN and not (
                self.plan.thinning or self.curvature.is_constant
            )
            return plan if is_due and 0.15 * seconds_to_go > plan.build_seconds else None
        is_due = self.since_build >= plan.build_seconds / 2
        return (
            plan if is_due and seconds_to_go > plan.build_seconds + 2 * plan.step_seconds else None
        )

    def _search(self) -> bool:
        """Back from the target until the objective falls. False if it never does."""
        start, table, length, end = self.values, self.table, 1.0, self.target
        promised = -linear_rise(table, start, end, self.gradient)
        if not 0 < promised < math.inf:
            return False
        value, dtype = self.value, self.working_set.passes.objective.data.dtype
        for n_passes in range(1, MAX_TRIALS + 1):
            point, gradient = self._evaluate(end)
            self.spent += self.plan.step_seconds
            decrease = value - point.value - penalty_value(table, end)
            if abs(decrease) <= VALUE_NOISE[dtype] * value:
                decrease = -linear_rise(table, start, end, (self.gradient + gradient) / 2)
            if decrease > 0.01 * length * promised:
                break
            # To a parabola's minimum. Far past it the loss is linear: shrink ever faster.
            share = length * promised / (2 * (length * promised - decrease))
            length *= min(max(share, 0.2 / n_passes**2), 0.5 / n_passes) if share > 0 else 1e-3
            end = np.clip(start + length * (self.target - start), table[:, 2], table[:, 3])
        else:
            return False
        if self.decrement > NOISY_DECREMENT[dtype] * value and not (
            self.curvature.is_constant
            and self._is_exact
            and self.model.smallest_pivot > RESOLVED_PIVOT
        ):
            self.model.update(end - start, gradient - self.gradient)
        self.progress.add(max(self.decrement, 1e-300), decrease, length, value)
        self.point, self.values, self.gradient = point, end, gradient
        self.since_build += n_passes * self.plan.step_seconds
        self.is_fresh, self.took_partial_step = False, length < 1
        self.gained += decrease / self.reference
        self._aim(end)
        return True

    def _rescue(self) -> None:
        """After a stall, try more digits or better curvature."""
        settled = (
            self.progress.settled_gap(abs(self.decrement))
            if self.progress.decrements
            else 2 * abs(self.decrement)
        )
        plan = self.curvature.plan(self.effort.times(RESCUING_COST))
        is_new = plan.thinning != self.plan.thinning or not self.is_fresh
        may_retry = is_new and settled > self.goal.tol * self.reference
        if self._widen() or (may_retry and self.progress.n_restarts < MAX_RESTARTS):
            self.progress.restart()
            self._build(plan)
            self._aim(self.values)
        else:
            hidden = self._hidden_gap(self.value, self._is_exact)
            self.is_stuck = True
            self.gap = min(self.gap, max(settled, hidden) / self.reference)
