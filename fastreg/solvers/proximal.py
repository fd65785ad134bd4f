"""Fits with an L1 penalty or bounds: steps on a working set, and passes that check the rest."""

import math
from typing import Self

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows

from .curvature import Curvature, Effort
from .least_squares import first_guess
from .objective import Objective, check_loss
from .penalty import Terms, is_on_all
from .schedule import CALL_SECONDS, LARGEST_FACTOR, pass_seconds
from .settings import VALUE_FLOOR, Fit, Goal, Model, Settings, goal_for, loss_and_outputs
from .subproblem import Subproblem
from .working_set import WorkingSet, choose, outside_gain

# After this many working sets in one solve they only grow, so that the solve is sure to end.
FREE_ROUNDS = 12
# All coefficients make one working set if its Hessian costs this many passes, and one a solve more.
EVERYTHING_PASSES = 6
# A set is replaced once its decrement is this many times what the others have to gain: with a
# diagonal model, which is cheap to replace, and with a dense one.
OUTGROWN = {False: 20.0, True: 1.0}
# Coefficients that change the objective by less than this share of the aim are exactly 0.
IDLE_SHARE = 1e-4


class ProximalSolver:
    """Each solve starts where the last one ended, with the curvature that it had found."""

    def __init__(self, rows: Rows, n_classes: int, settings: Settings, n_solves: int = 1) -> None:
        loss, n_outputs = loss_and_outputs(n_classes)
        self.settings, self.n_solves = settings, n_solves
        self.goal = goal_for(rows, n_outputs, settings)
        data = Centred(rows, settings.fit_intercept, rows_saturate=loss != "squared")
        if loss == "squared":  # y may have a mean that float32 would round its spread away with
            data.use_float64()
        self.objective = Objective(data, loss, n_outputs, 0.0)
        self.pass_seconds = pass_seconds(rows, n_outputs) + CALL_SECONDS
        self.part: Subproblem | None = None
        self.last_seconds, self.has_cheap_hessian = 0.0, False

    def start_from(self, terms: Terms, start: Model | None) -> Self:
        """The caller's start, unless that is worse than the intercepts alone."""
        objective, null = self.objective, np.zeros(self.objective.size)
        coef, intercept = objective.split(null)
        np.clip(coef, terms.lower, terms.upper, out=coef)
        if objective.loss == "squared":
            intercept[:] = first_guess(objective.data)
        self.point = objective.at(null)
        check_loss(self.point.value, objective.loss)
        self.null_loss, self.everything = self.point.value, self._everything(terms)
        if start and np.isfinite(start[0]).all() and np.isfinite(start[1]).all():
            theta = objective.centred(np.clip(start[0], terms.lower, terms.upper), start[1])
            warm = objective.at(theta)
            if warm.value + terms.value(objective.split(theta)[0]) < self.point.value + terms.value(
                coef
            ):
                self.point = warm
        return self

    def _everything(self, terms: Terms) -> WorkingSet | None:
        if self.objective.size > LARGEST_FACTOR and not terms.is_smooth:
            return None
        working_set = WorkingSet(self.objective, np.arange(self.objective.n_coef))
        curvature = Curvature(working_set, self.n_solves)
        plan = curvature.plan(Effort())
        steps = 1 if curvature.is_constant else 4
        seconds = plan.build_seconds + steps * self.n_solves * (
            plan.step_seconds - self.pass_seconds
        )
        budget = (EVERYTHING_PASSES + 2 * self.n_solves) * (self.pass_seconds + 3 * CALL_SECONDS)
        self.has_cheap_hessian = plan.thinning > 0 and seconds <= budget
        return working_set if self.has_cheap_hessian or terms.is_smooth else None

    def solve(self, terms: Terms, max_iter: int | None = None) -> Fit:
        goal = self.goal._replace(max_iter=max_iter or self.settings.max_iter)
        self.n_iter = 0
        part, gap = self._converge(terms, goal)
        theta = part.working_set.whole.theta(self._without_idle(part))
        return Fit(*self.objective.uncentred(theta), self.n_iter, gap, gap <= goal.tol)

    def _converge(self, terms: Terms, goal: Goal) -> tuple[Subproblem, float]:
        objective, part, n_rounds = self.objective, self.part, 0
        is_above_0 = objective.loss != "squared" and is_on_all(terms.l1 + terms.l2)
        floor = 0.0 if is_above_0 else VALUE_FLOOR * self.null_loss
        carried = self.last_seconds / 2
        if part:
            part.open(terms, goal, floor, part.effort._replace(seconds=carried))
        while True:
            gain = outside_gain(objective, self.point, terms, part.working_set) if part else np.inf
            is_done = is_outgrown = False
            if part:
                is_done = part.is_finished()
                is_all = not gain or part.value <= goal.aim * floor
                if (is_done and is_all) or self.n_iter >= goal.max_iter:
                    break
                is_outgrown = OUTGROWN[part.plan.thinning > 0] * gain > part.decrement
            if not part or (gain and (is_done or is_outgrown)):
                kept = part.working_set.coef_places if part and n_rounds >= FREE_ROUNDS else None
                working_set = self.everything or choose(objective, self.point, terms, kept)
                part = Subproblem(working_set, self.point, self.n_solves)
                part.open(
                    terms, goal, floor, self.part.effort if self.part else Effort(), self.part
                )
                self.part, n_rounds = part, n_rounds + 1
            self._descend(part, may_grow=gain > 0 and self.n_solves == 1)
            self.point = part.whole_point()
        self.last_seconds = part.spent - carried
        return part, part.gap + (0 if is_done else gain / part.reference)

    def _descend(self, part: Subproblem, may_grow: bool) -> None:
        """Take steps until a look at all the slopes is due, which may be free."""
        is_narrow = part.working_set.passes is not part.working_set.whole
        patience = part.spent + 2 * self.pass_seconds if may_grow else np.inf
        enough = part.decrement / 100
        while self.n_iter < part.goal.max_iter and not part.is_finished():
            part.step()
            self.n_iter += 1
            if self.settings.on_step:
                self.settings.on_step(self.n_iter, part.gap)
            if not part.working_set.is_everything and (
                not is_narrow or (part.spent > patience and part.decrement < enough)
            ):
                break

    def _without_idle(self, part: Subproblem) -> Array:
        """Rounding decides whether a coefficient at the very penalty where it enters is 0."""
        values = part.target if part.trusts_target else part.values
        allowed = min(part.goal.aim, 1e-8) * part.reference
        weight = self.objective.data.samples.total_weight
        is_tiny = np.abs(values * part.working_set.spreads) < math.sqrt(
            IDLE_SHARE * allowed / weight
        )
        if not values[is_tiny].any():
            return values
        l1, _, lower, upper = part.table.T
        zeroed = np.where(is_tiny & (l1 > 0) & (lower <= 0) & (upper >= 0), 0, values)
        # The spreads may have missed an outlier.
        is_harmless = (
            part.value_at(zeroed)
            <= part.value_at(values) + max(allowed, 1e-13 * part.reference) / 10
        )
        return zeroed if is_harmless else values
