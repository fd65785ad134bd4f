"""Preconditioned L-BFGS. With a fresh, exact preconditioner its step is Newton's."""

import math
from collections.abc import Callable
from typing import NamedTuple

from scipy.linalg.blas import ddot

from fastreg.data.rows import Array

from .gap import FAST, SAFETY, Progress
from .history import History
from .line_search import FLAT_ENOUGH, search
from .objective import Objective, Point
from .outliers import LEAPING_DECREMENT, gains_behind_outliers, leap
from .preconditioners import Preconditioner, diagonal, full, identity
from .schedule import Recipe, Schedule
from .settings import POLISHED_GAP, Goal

# Newton's step into an exponential tail leaves 1 / e of the slope, and longer ones save Hessians.
NEWTON_STEEPEST_END = 0.2
# How many times the work so far a better preconditioner may cost, to confirm or rescue a fit.
CONFIRMING_COST, RESCUING_COST = 4, 50
MAX_RESTARTS = 4


class State(NamedTuple):
    point: Point
    direction: Array
    decrement: float  # the decrease that the direction promises
    gap: float  # estimated, and relative
    n_iter: int
    is_slow: bool
    is_newton: bool


class Result(NamedTuple):
    theta: Array
    n_iter: int
    gap: float
    preconditioner: Preconditioner
    recipe: Recipe
    is_paused: bool = False


class Descent:
    """One run, which may pause and go on."""

    def __init__(
        self,
        objective: Objective,
        start: Point,
        goal: Goal,
        inherited: Result | None = None,
    ) -> None:
        self.objective, self.point, self.goal = objective, start, goal
        self.schedule, self.progress = Schedule(objective), Progress()
        self.history = History(self.schedule.history_length())
        self.n_iter, self.only_newton = 0, False
        if inherited:
            self.preconditioner, self.schedule.recipe = inherited.preconditioner, inherited.recipe
            self.built_at = -1
            self._aim()
        else:
            self._rebuild()

    def run(self, should_stop: Callable[[State], bool] | None = None, pause_at: int = -1) -> Result:
        while True:
            gap = self._gap()
            is_due = self.only_newton and not self._is_newton()
            if is_due or (gap > self.goal.aim and self._is_slow() and self._rebuild_pays(gap)):
                self._rebuild()
                gap = self._gap()
            if gap <= self.goal.aim and not self._confirm():
                continue
            if (should_stop and should_stop(self._state(gap))) or self.n_iter >= self.goal.max_iter:
                break
            if gap <= self.goal.aim:
                if not self._is_slow():  # the last step is sure to help, and needs no pass
                    return self._result(self.point.theta + self.direction, gap)
                break
            if self.n_iter == pause_at:
                return self._result(self.point.theta, gap)._replace(is_paused=True)
            may_leap = self.progress.n_restarts < MAX_RESTARTS and self._is_near(LEAPING_DECREMENT)
            if may_leap and self._hidden_gap() and self._leap():
                continue
            if not self._step() and not self._rescue():
                settled = self.progress.settled_gap(self.decrement) / self._reference()
                gap = max(min(gap, settled), self._hidden_gap())
                break
        return self._result(self.point.theta, gap)

    def is_polished(self) -> bool:
        return self.goal.aim <= POLISHED_GAP and self.schedule.is_exact

    def polish(self) -> bool:
        """Aim at rounding level with Newton's steps, if they are affordable."""
        self.schedule.upgrade(CONFIRMING_COST)
        if self.schedule.is_exact:
            self.goal, self.only_newton = self.goal._replace(aim=POLISHED_GAP), True
            self.objective.data.use_float64()
            self.point = self.objective.at(self.point.theta)
            self._rebuild()
        return self.schedule.is_exact

    def _result(self, theta: Array, gap: float) -> Result:
        return Result(theta, self.n_iter, gap, self.preconditioner, self.schedule.recipe)

    def _state(self, gap: float) -> State:
        return State(
            self.point,
            self.direction,
            self.decrement,
            gap,
            self.n_iter,
            self._is_slow(),
            self._is_newton(),
        )

    def _reference(self) -> float:
        return max(self.point.value, self.goal.floor)

    def _is_near(self, relative_decrement: float) -> bool:
        return self.decrement <= relative_decrement * self._reference()

    def _is_newton(self) -> bool:
        return self.built_at == self.n_iter and self.schedule.is_exact

    def _is_slow(self) -> bool:
        return self.progress.contraction(self.decrement) > FAST

    def _aim(self) -> None:
        rescale = self.schedule.recipe.build is not full
        self.direction = self.history.direction(self.point.gradient, self.preconditioner, rescale)
        self.decrement: float = -ddot(self.point.gradient, self.direction) / 2

    def _rebuild(self) -> None:
        dtype = self.objective.data.dtype
        self.preconditioner, self.built_at = self.schedule.build(self.point.theta), self.n_iter
        if self.objective.data.dtype is not dtype:
            self.point = self.objective.at(self.point.theta)
        self.history.age = 0
        if self.schedule.recipe.build is full:
            self.history.pairs.clear()
        self._aim()

    def _rebuild_pays(self, gap: float) -> bool:
        if self.built_at == self.n_iter or self.n_iter == 0:
            return False
        relative = self.decrement / self._reference()
        if self.schedule.is_exact and not self.objective.is_penalised and relative <= self.goal.tol:
            return True  # only Newton's steps tell a separated fit from a finished one
        # Early estimates of the gap are loose, but once the decrement is small only they are left.
        to_gain = (gap if relative < self.goal.aim else min(gap, SAFETY * relative)) / self.goal.aim
        return self.schedule.plan_rebuild(self.progress.steps_to_gain(to_gain, self.decrement))

    def _gap(self) -> float:
        reference, aim = self._reference(), self.goal.aim
        if not self.decrement > 0:  # the optimum, or a preconditioner that has broken down
            return math.inf if self.point.gradient.any() else 0.0
        bound = (self.objective.gap_bound(self.point) + 2 * self.decrement) / reference
        if self.schedule.recipe.build is full and not self._is_slow():
            gap = 2 * self.decrement / reference
        elif self.schedule.is_exact and not self.objective.is_penalised:
            gap = self.progress.newton_gap(self.decrement / reference)
        else:
            gap = self.progress.calibrated_gap(self.decrement, reference) / reference
        gap = min(gap, bound)
        if gap > aim:
            return gap
        # Rougher preconditioners have `_confirm` to check their rare columns.
        return max(gap, self._hidden_gap(self.schedule.recipe.build is full))

    def _hidden_gap(self, with_rare: bool = False) -> float:
        """0, unless an outlier may be hiding more than the tolerance."""
        allowed = self.goal.hideable * self._reference()
        if self.objective.loss == "squared" or self.objective.gap_bound(self.point) <= allowed:
            return 0.0
        hidden = float(gains_behind_outliers(self.objective, self.point, with_rare).max())
        return hidden / self._reference() if hidden > allowed else 0.0

    def _leap(self) -> bool:
        if landing := leap(self.objective, self.point, self.goal.tol * self._reference()):
            self.point = landing
            self._restart()
        return landing is not None

    def _confirm(self) -> bool:
        """An estimate from a rough preconditioner can miss a flat direction. Unless the penalty
        rules that out, look again with other curvature. False if that changed the estimate."""
        target = self.goal.aim * self._reference()
        build = self.schedule.recipe.build
        # Without a penalty nothing has checked the rare columns against old curvature.
        is_unwatched = not (self.objective.is_penalised or self.objective.data.typical_scales.all())
        if (
            (self.schedule.is_exact and (self._is_newton() or not is_unwatched))
            or (build is full and not (self._is_slow() or is_unwatched))
            or build is identity
            or self.built_at == self.n_iter
            or self.objective.gap_bound(self.point) <= target
        ):
            return True
        is_rough = build is diagonal or (
            build is full and self._is_slow() and not self.objective.is_penalised
        )
        if not (is_rough and self.schedule.upgrade(CONFIRMING_COST)):
            step = diagonal(self.objective, self.point.theta).solve(self.point.gradient)
            if (step * self.point.gradient).max() <= target:
                return True
        self._rebuild()
        return False

    def _step(self) -> bool:
        """False if there was no progress to make."""
        if not 0 < self.decrement < math.inf or self.progress.has_stalled():
            return False
        is_costly = (
            self._is_newton() and self.schedule.recipe.seconds > 2 * self.schedule.step_seconds
        )
        steepest_end = NEWTON_STEEPEST_END if is_costly else FLAT_ENOUGH
        step = search(self.objective, self.point, self.direction, -2 * self.decrement, steepest_end)
        self.schedule.count_passes(step.n_passes)
        if step.point is None:
            return False
        self.direction *= step.length
        self.history.add(self.direction, step.point.gradient - self.point.gradient)
        self.progress.add(self.decrement, step.decrease, step.length, step.point.value)
        self.point = step.point
        self.n_iter += 1
        self._aim()
        return True

    def _rescue(self) -> bool:
        """After a stall, try more digits or better curvature. False if neither is left."""
        if self.objective.data.use_float64():
            self.point = self.objective.at(self.point.theta)
        else:
            if self.progress.settled_gap(self.decrement) <= self.goal.tol * self._reference():
                return False
            is_fresh = self.built_at == self.n_iter and not self.history.pairs
            may_restart = not is_fresh and self.progress.n_restarts < MAX_RESTARTS
            if not self.schedule.upgrade(RESCUING_COST) and not may_restart:
                return False
        self._restart()
        return math.isfinite(self.decrement)

    def _restart(self) -> None:
        self.history.pairs.clear()
        self.progress.restart()
        self._rebuild()
