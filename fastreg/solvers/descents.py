"""Iterative fits of one problem under successive penalties, each from where the last one ended."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows
from fastreg.problem.losses import Loss
from fastreg.problem.objective import Objective, Point, objective_for
from fastreg.problem.penalty import Penalty
from fastreg.problem.settings import VALUE_FLOOR, Goal, Model

from .driver import State, Status, Watch, minimise
from .extrapolation import Trail
from .guide import Guide
from .planning import Planner
from .reductions.working_sets import WorkingSets
from .start import starting_point


class Problem(NamedTuple):
    """`unit` is the penalty at a strength of 1, on all the parameters."""

    rows: Rows
    loss: Loss
    unit: Penalty
    fit_intercept: bool
    goal: Goal
    on_step: Callable[[int, float], object] | None = None

    def centred(self) -> Centred:
        return Centred(self.rows, self.fit_intercept, rows_saturate=self.loss.can_separate)

    def of_columns(self, of_parameters: Array) -> Array:
        """A line for each output, without the intercepts."""
        return of_parameters.reshape(-1, self.rows.n_features + 1)[:, :-1]

    @property
    def has_free_columns(self) -> bool:
        return self.unit.n_unpenalised > len(self.unit.l2) // (self.rows.n_features + 1)


class Descents:
    def __init__(
        self,
        problem: Problem,
        data: Centred,
        start: Model | None,
        n_solves: int,
        is_held: Array | None = None,
    ) -> None:
        """The parameters that are marked stay at 0."""
        self.problem, self.start, self.n_solves = problem, start, n_solves
        # y may have a mean that float32 would round its spread away with.
        data = data.in_float64() if problem.loss.is_quadratic else data
        objective = objective_for(data, problem.loss, problem.unit, is_held)
        self.unit, self.objective = objective.penalty, objective
        self.state: State | None = None
        self.sets: WorkingSets | None = None
        self.trail = Trail()

    def solve(self, strength: float, max_iter: int, watch: Watch | None = None) -> State:
        problem, last = self.problem, self.state
        objective = (last.objective if last else self.objective).under(self.unit.times(strength))
        if last:
            point = objective.point(last.point.theta, last.point.loss, last.point.gradients)
            guide = last.guide
        else:
            objective, point, found, null_loss = starting_point(objective, self.start)
            self.goal = problem.goal
            is_above_0 = not problem.loss.is_quadratic or not objective.penalty.l1.any()
            if problem.has_free_columns or not is_above_0:
                self.goal = self.goal._replace(floor=max(VALUE_FLOOR * null_loss, self.goal.floor))
            if not objective.penalty.is_smooth:
                self.sets = WorkingSets(objective, point, self.n_solves)
            else:
                guide = found or Guide(Planner(objective, self.n_solves), objective, point)
                guide.planner.n_solves = self.n_solves

        def report(status: Status) -> bool:
            if problem.on_step:
                problem.on_step(
                    status.n_iter, min(2 * status.proposal.decrement / status.reference, 1)
                )
            return bool(watch and watch(status))

        goal, seen = self.goal._replace(max_iter=max_iter), report if problem.on_step else watch
        if self.sets:
            self.state = self.sets.solve(objective, goal, seen)
        else:
            guide.planner.spent /= 2 if last else 1
            start = self._looking_ahead(objective, point, guide, strength)
            self.state = minimise(objective, start, goal, guide, seen, int(start is not point))
            self.trail.add(strength, self.state.theta, self.state.n_iter)
        if problem.on_step and self.state.gap < math.inf:
            problem.on_step(self.state.n_iter, self.state.gap)
        return self.state

    def _looking_ahead(
        self, objective: Objective, point: Point, guide: Guide, strength: float
    ) -> Point:
        """The whole Hessian's own step is as good."""
        guess = None if guide.planner.is_whole(guide.plan) else self.trail.guess(strength)
        if guess is None or not (ahead := objective.at(guess)).value < point.value:
            return point
        guide.spend(1)
        guide.gained += 1 - ahead.value / point.value
        guide.curvature.follow(objective)
        guide.curvature.learn(point, ahead, guess - point.theta)
        return ahead


def is_resolved(state: State) -> bool:
    """Whether the proof's factor held every unpenalised coordinate that is in use. Then those are
    neither collinear nor separating."""
    penalty = state.objective.penalty
    is_open = penalty.is_unpenalised & penalty.is_active(state.theta)
    is_open[state.exact] = False
    return not is_open.any()
