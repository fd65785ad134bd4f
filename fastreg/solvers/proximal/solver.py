"""Steps on a working set, and passes that check the coefficients outside it."""

import math
from typing import Self

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows

from ..least_squares import first_guess
from ..objective import Objective, check_loss
from ..penalty import Terms, is_on_all
from ..schedule import CALL_SECONDS, LARGEST_FACTOR, pass_seconds
from ..settings import VALUE_FLOOR, Fit, Goal, Model, Settings, goal_for, loss_and_outputs
from .optimality import Solution, without_idle
from .planning import Effort, Planner
from .screening import choose, outside_gain, pulls
from .subproblem import Subproblem
from .sweeps import Sweeps, suits_sweeps
from .working_set import WorkingSet

# After this many working sets in one solve they only grow, so that they cannot cycle.
FREE_SETS = 10
# All coefficients make one working set if that costs this many more passes, and two for each solve.
EVERYTHING_PASSES = 6
# Or if a set holds over this share of them: where the Hessian changes, and where it is constant.
NEARLY_EVERYTHING = {False: 0.7, True: 0.4}
# A set is replaced once its decrement is this many times what the others have to gain: with a
# low-rank model, which is cheap to replace, and with a dense one.
OUTGROWN = {False: 20.0, True: 1.0}
# Up to this many coefficients, a dense model is cheap enough to confirm what sweeps have found.
CONFIRMED_SIZE = 256


class ProximalSolver:
    """Each solve starts where the last one ended, with the curvature that it had found."""

    def __init__(self, rows: Rows, n_classes: int, settings: Settings, n_solves: int = 1) -> None:
        loss, n_outputs = loss_and_outputs(n_classes)
        self.on_step, self.n_solves = settings.on_step, n_solves
        self.goal = goal_for(rows, n_outputs, settings)
        data = Centred(rows, settings.fit_intercept, rows_saturate=n_classes > 0)
        if not n_classes:  # y may have a mean that float32 would round its spread away with
            data.use_float64()
        self.objective = Objective(data, loss, n_outputs, 0.0)
        self.pass_seconds = pass_seconds(rows, n_outputs) + CALL_SECONDS
        self.has_cheap_hessian = self.objective.size <= LARGEST_FACTOR and self._is_hessian_cheap()
        self.part: Subproblem | None = None
        self.sweeps: Sweeps | None = None
        self.last_seconds, self.may_sweep = 0.0, True

    def _everything(self) -> WorkingSet:
        return WorkingSet(self.objective, np.arange(self.objective.n_coef))

    def _is_hessian_cheap(self) -> bool:
        plan = Planner(self._everything(), self.n_solves).plan(Effort())
        n_steps = self.n_solves * (1 if self.objective.loss == "squared" else 4)
        seconds = plan.build_seconds + n_steps * (plan.step_seconds - self.pass_seconds)
        budget = (EVERYTHING_PASSES + 2 * self.n_solves) * (self.pass_seconds + 3 * CALL_SECONDS)
        return plan.is_dense and seconds <= budget

    def start_from(self, terms: Terms, start: Model | None) -> Self:
        """The caller's start, unless that is worse than no model."""
        objective, null = self.objective, np.zeros(self.objective.size)
        coef, intercept = objective.split(null)
        coef[:] = terms.clip(coef)
        if objective.loss == "squared":
            intercept[:] = first_guess(objective.data)
        self.point = objective.at(null)
        self.null_loss = self.point.value
        check_loss(self.null_loss, objective.loss)
        if start:
            feasible = terms.clip(start[0])
            warm = objective.at(objective.centred(feasible, start[1]))
            if warm.value + terms.value(feasible) < self.null_loss + terms.value(coef):
                self.point = warm
        return self

    def solve(self, terms: Terms, max_iter: int | None = None) -> Fit:
        is_above_0 = self.objective.loss != "squared" and is_on_all(terms.l1 + terms.l2)
        floor = max(0 if is_above_0 else VALUE_FLOOR * self.null_loss, self.goal.floor)
        goal = Goal(self.goal.aim, self.goal.tol, max_iter or self.goal.max_iter, floor)
        self.n_iter = 0
        solution = self._sweep(terms, goal) or self._step(terms, goal)
        model = self.objective.uncentred(solution.working_set.whole.theta(without_idle(solution)))
        return Fit(*model, self.n_iter, solution.gap, solution.gap <= goal.tol)

    def _count_step(self, gap: float) -> None:
        self.n_iter += 1
        if self.on_step:
            self.on_step(self.n_iter, gap)

    def _sweep(self, terms: Terms, goal: Goal) -> Solution | None:
        """Sweeps stand in for the low-rank model, until they first give up."""
        if self.has_cheap_hessian or not (
            self.may_sweep and suits_sweeps(self.objective, terms, goal) and self._is_rough(terms)
        ):
            return None
        self.sweeps = self.sweeps or Sweeps(self._everything())
        solution = self.sweeps.solve(self.point, terms, goal, self._count_step)
        self.point, self.part, self.may_sweep = self.sweeps.at.point, None, solution is not None
        is_small = np.count_nonzero(self.sweeps.at.values) <= CONFIRMED_SIZE
        return None if is_small else solution

    def _is_rough(self, terms: Terms) -> bool:
        """Whether the next working set is likely too large for a dense model."""
        if self.part or self.sweeps:
            return not (self.part and self.part.plan.is_dense)
        would_move = pulls(self.objective, self.point, terms) > terms.l1
        is_in = would_move | (self.objective.split(self.point.theta)[0] != 0)
        return bool(np.count_nonzero(is_in) > 2 * CONFIRMED_SIZE)

    def _step(self, terms: Terms, goal: Goal) -> Solution:
        carried = self.last_seconds / 2
        if self.part:
            self.part.resume(terms, goal, carried)
        part, gap = self._converge(terms, goal)
        self.last_seconds = part.effort.seconds - carried
        values, aim = part.best_values, part.goal.aim
        return Solution(part.working_set, part.table, values, part.reference, aim, gap)

    def _converge(self, terms: Terms, goal: Goal) -> tuple[Subproblem, float]:
        n_sets, part = 0, self.part
        if part is None:
            part = self._replace_set(terms, goal, None)
            self._descend(part, may_grow=True)
        while True:
            gain = outside_gain(self.objective, self.point, terms, part.working_set)
            is_done = part.is_finished()
            if is_done and (not gain or part.value <= goal.aim * goal.floor):
                return part, part.gap
            if self.n_iter >= goal.max_iter:
                return part, part.gap + gain / part.reference
            is_outgrown = gain and (is_done or OUTGROWN[part.plan.is_dense] * gain > part.decrement)
            if is_outgrown or part.is_bloated:
                n_sets += 1
                is_shrunk = n_sets < FREE_SETS or part.is_bloated
                part = self._replace_set(
                    terms, goal, None if is_shrunk else part.working_set.coef_places
                )
            self._descend(part, may_grow=gain > 0)

    def _replace_set(self, terms: Terms, goal: Goal, kept: Array | None) -> Subproblem:
        if self.has_cheap_hessian or terms.is_smooth:
            working_set = self._everything()
        else:
            working_set = choose(self.objective, self.point, terms, kept)
            if self._is_nearly_everything(working_set):
                working_set = self._everything()
        part = Subproblem(working_set, self.point, self.n_solves)
        part.begin(terms, goal, self.part)
        self.part = part
        return part

    def _is_nearly_everything(self, working_set: WorkingSet) -> bool:
        """Each set takes a Hessian of its own, and a few of them cost as much as that of all."""
        objective, samples = self.objective, self.objective.data.samples
        return (
            not samples.is_sparse
            and working_set.size > NEARLY_EVERYTHING[working_set.is_quadratic] * objective.size
            and objective.size <= min(LARGEST_FACTOR, samples.n_samples)
        )

    def _descend(self, part: Subproblem, may_grow: bool) -> None:
        """Take steps until a look at all the slopes is due. It is free unless passes are narrow."""
        working_set, enough = part.working_set, part.decrement / 100
        is_free = working_set.passes is working_set.whole
        patience = math.inf
        if may_grow and self.n_solves == 1:
            patience = part.effort.seconds + 2 * self.pass_seconds
        while self.n_iter < part.goal.max_iter and not part.is_finished():
            part.step()
            self._count_step(part.gap)
            is_due = is_free or (part.decrement < enough and part.effort.seconds > patience)
            if is_due and not working_set.is_everything:
                break
        self.point = working_set.whole_point(part.at)
