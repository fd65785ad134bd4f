"""Proximal quasi-Newton steps on one working set."""

import math

import numpy as np

from fastreg.data.rows import Array

from ..factor import GRAM_ERROR
from ..gap import FAST, SAFETY, Progress
from ..hessians import FLOAT32_PIVOT
from ..objective import Point
from ..penalty import Terms
from ..quasi_newton import MAX_RESTARTS, RESCUING_COST
from ..settings import Goal
from ._dense_model import DenseModel
from ._low_rank_model import LowRankModel
from ._separable import violations
from .backtracking import Step, backtrack
from .building import dense_model, low_rank_model
from .optimality import hidden_gain
from .planning import Effort, Plan, Planner
from .working_set import Iterate, WorkingSet

# With a smaller pivot, the jitter on the Hessian's diagonal may hide a flat direction.
RESOLVED_PIVOT = 1e-9
# Below this share of the value, a step's change of gradient is mostly rounding.
NOISY_DECREMENT = {np.float32: 1e-11, np.float64: 1e-15}
# How many times the work so far a dense model may cost, to confirm a fit.
CONFIRMING_COST = 2
# After the objective has fallen by this share, earlier stalls no longer count against a fit.
FRESH_START_GAIN = 1e-6
SLOW_STEPS, BLOATED_SHARE = 50, 0.6
# However few the rows, a larger set is not cheap to polish to rounding level.
POLISHED_SIZE, LARGE_SET_AIM = 256, 1e-11


class Subproblem:
    """`at` has been evaluated. `target` is the model's minimum, `decrement` below it, and `gap`
    the estimated distance to the set's optimum, as a share of `reference`."""

    model: DenseModel | LowRankModel
    progress: Progress
    decrement: float
    reference: float
    gap: float

    def __init__(self, working_set: WorkingSet, start: Point, n_solves: int) -> None:
        self.working_set, self.planner = working_set, Planner(working_set, n_solves)
        self.at = self.opened_at = working_set.iterate_at(start)
        self.target = self.at.values

    def begin(self, terms: Terms, goal: Goal, earlier: "Subproblem | None") -> None:
        """`earlier` was this solve's last working set."""
        self._open(terms, goal, earlier.effort if earlier else Effort())
        self._build(self.planner.plan(self._effort), earlier)
        if earlier and not (earlier.plan.is_dense or self.plan.is_dense):
            self.progress = earlier.progress  # what it knows of the model's shortfall holds
        self._aim(self.target)

    def resume(self, terms: Terms, goal: Goal, seconds: float) -> None:
        """For the next penalty, as if it had had `seconds` of work."""
        self._open(terms, goal, Effort(seconds, self.effort.rough_steps))
        if not self._is_exact:  # the path goes on much as it came
            self._learn(self.opened_at, self.at)
        self.opened_at = self.at
        self._aim(self.target)

    def _open(self, terms: Terms, goal: Goal, effort: Effort) -> None:
        if self.working_set.size > POLISHED_SIZE:
            goal = goal._replace(aim=max(goal.aim, min(goal.tol, LARGE_SET_AIM)))
        self.goal, self._effort, self.progress = goal, effort, Progress()
        self.table = self.working_set.table(terms)
        self.is_stuck = self.took_partial_step = False
        self.n_steps = 0

    @property
    def value(self) -> float:
        return self.at.penalised_value(self.table)

    @property
    def effort(self) -> Effort:
        n_rough = 0 if self.plan.is_dense else len(self.progress.decrements)
        return Effort(self._effort.seconds, max(self._effort.rough_steps, n_rough))

    @property
    def is_bloated(self) -> bool:
        """Whether a slow descent has left much of the set at 0. Less might get a dense model."""
        is_slow = not self.plan.is_dense and self.n_steps >= SLOW_STEPS
        n_nonzero = int(np.count_nonzero(self.at.values))
        return is_slow and n_nonzero < BLOATED_SHARE * self.working_set.size

    def is_finished(self) -> bool:
        """May first take a second look with better curvature."""
        if self.is_stuck or self.gap > self.goal.aim:
            return self.is_stuck
        # With an L1 penalty, the optimality conditions have shown any flat direction.
        if not (self.plan.is_dense or self.table[:, 0].any()):
            plan = self.planner.plan(self.effort.times(CONFIRMING_COST))
            if plan.is_dense:
                self._rebuild(plan)
        # A partial step leaves no exact zeros.
        return self.gap <= self.goal.aim and (self._trusts_target or not self.took_partial_step)

    @property
    def best_values(self) -> Array:
        return self.target if self._trusts_target else self.at.values

    def step(self) -> None:
        value, step = self.value, None
        if not self.progress.has_stalled():
            step = backtrack(self.working_set, self.table, self.at, value, self.target)
        if step is None:
            self._rescue()
            return
        self._take(step, value)
        if self.gap <= self.goal.aim or self._is_fast or self._is_exact:
            return
        if self.age >= self.plan.build_seconds:
            to_gain = min(self.gap, SAFETY * self.decrement / self.reference) / self.goal.aim
            to_go = self.progress.steps_to_gain(max(to_gain, 1), self.decrement)
            if plan := self.planner.renewal(self.plan, self.effort, self.age, self.gained, to_go):
                self._rebuild(plan)

    def _take(self, step: Step, value: float) -> None:
        is_noise = self.decrement <= NOISY_DECREMENT[self.working_set.dtype] * value
        if not (is_noise or (self.working_set.is_quadratic and self._is_resolved)):
            self._learn(self.at, step.end)
        self.progress.add(max(self.decrement, 1e-300), step.decrease, step.length, value)
        self._spend(step.n_passes * self.plan.step_seconds)
        self.gained += step.decrease / self.reference
        self.n_steps += 1
        self.at, self.is_fresh, self.took_partial_step = step.end, False, step.length < 1
        self._aim(self.at.values)

    def _learn(self, start: Iterate, end: Iterate) -> None:
        self.model.update(end.values - start.values, end.gradient - start.gradient)

    def _spend(self, seconds: float) -> None:
        self._effort = Effort(self._effort.seconds + seconds, self._effort.rough_steps)
        self.age += seconds

    def _build(self, plan: Plan, earlier: "Subproblem | None" = None) -> None:
        """A low-rank model takes over the corrections of `earlier`'s."""
        working_set, (values, gradient, _) = self.working_set, self.at
        self._effort = self._effort._replace(seconds=self._effort.seconds + plan.build_seconds)
        self.plan, self.age, self.gained, self.is_fresh = plan, 0.0, 0.0, True
        if plan.is_dense:
            self.model = dense_model(working_set, values, plan.thinning, self.planner.from_grams)
            return
        slopes = violations(self.table, values, gradient)
        model = low_rank_model(working_set, values, max(self.value, self.goal.floor), slopes)
        if earlier and isinstance(earlier.model, LowRankModel):
            model.inherit(earlier.model, working_set.places_in(earlier.working_set))
        self.model = model

    def _rebuild(self, plan: Plan) -> None:
        self._effort = self.effort
        self._build(plan, self)
        self._aim(self.target)

    def _rescue(self) -> None:
        """After a stall, try more digits or better curvature."""
        settled = self.progress.settled_gap(abs(self.decrement)) if self.decrement else 0.0
        plan = self.planner.plan(self.effort.times(RESCUING_COST))
        is_new = plan.thinning != self.plan.thinning or not self.is_fresh
        may_retry = is_new and settled > self.goal.tol * self.reference
        if self.gained > FRESH_START_GAIN:
            self.progress.n_restarts = 0
        if self._widen() or (may_retry and self.progress.n_restarts < MAX_RESTARTS):
            self.progress.restart()
            self._build(plan)
            self._aim(self.at.values)
        else:
            hidden = self._hidden_gain(self.value, self._is_exact)
            self.gap, self.is_stuck = min(self.gap, max(settled, hidden) / self.reference), True

    def _widen(self) -> bool:
        if was_float32 := self.working_set.use_float64():
            self.at = self.working_set.evaluate(self.at.values)
        return was_float32

    def _aim(self, guess: Array) -> None:
        value = self.value
        self.target, self.decrement = self._minimise(value, guess)
        if not math.isfinite(self.decrement):  # no step will be taken, and a rescue follows
            self.target, self.decrement = self.at.values, value
        self.reference = max(value - self.decrement * self._is_the_loss, self.goal.floor)
        if self.plan.is_dense and self.model.smallest_pivot < FLOAT32_PIVOT and self._widen():
            self._rebuild(self.plan)
        else:
            self.gap = min(self._gain_left(value), value) / self.reference

    def _minimise(self, value: float, guess: Array) -> tuple[Array, float]:
        model, arguments = self.model, (self.table, self.at.values, self.at.gradient)
        if isinstance(model, LowRankModel):
            return model.minimise(*arguments, value)
        negligible = 10 * self.goal.aim * max(value, self.goal.floor)
        target, decrement = model.minimise(*arguments, guess, negligible, self._is_the_loss)
        if -negligible < decrement <= value or self.working_set.is_quadratic:
            return target, decrement
        # Saturated scores have a slope and no curvature. This much bounds the promise.
        spreads, self.is_fresh = self.working_set.spreads, False
        slopes = violations(*arguments) / spreads
        model.damp(spreads**2 * (slopes @ slopes / (10 * value)))
        return model.minimise(*arguments, self.at.values, negligible, False)

    def _gain_left(self, value: float) -> float:
        decrement, is_resolved = abs(self.decrement), self._is_resolved
        if decrement == value:
            return value
        if is_resolved and self._is_the_loss:  # after the step
            return decrement * min(10 * GRAM_ERROR[np.float64] / self.model.smallest_pivot, 1) ** 2
        if is_resolved or self._is_fast:  # one fast step vouches only for its own direction
            gain = (2 if self._is_exact else SAFETY) * decrement
        else:
            gain = self.progress.calibrated_gap(decrement, self.reference)
        if gain > self.goal.aim * self.reference or (is_resolved and self.working_set.is_quadratic):
            return gain
        return max(gain, self._hidden_gain(value, is_resolved))

    def _hidden_gain(self, value: float, is_resolved: bool) -> float:
        hidden = hidden_gain(self.working_set, self.table, self.at, value, is_resolved)
        return hidden if hidden > self.goal.hideable * self.reference else 0.0

    @property
    def _is_exact(self) -> bool:
        return self.plan.thinning == 1 and (self.is_fresh or self.working_set.is_quadratic)

    @property
    def _is_resolved(self) -> bool:
        return self._is_exact and self.model.smallest_pivot > RESOLVED_PIVOT

    @property
    def _is_the_loss(self) -> bool:
        """On all coefficients, so that no pass need check the model's minimum."""
        return self.working_set.is_quadratic and self._is_exact and self.working_set.is_everything

    @property
    def _is_fast(self) -> bool:
        return self.plan.is_dense and self.progress.contraction(self.decrement) <= FAST

    @property
    def _trusts_target(self) -> bool:
        """Whether the last step is sure to help, and needs no pass."""
        is_sure = self._is_fast or (self._is_exact and self.working_set.is_quadratic)
        return is_sure and self.gap <= self.goal.aim
