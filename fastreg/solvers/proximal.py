"""Fits with an L1 penalty or bounds: steps on a working set, and passes that check the rest."""

from typing import Self

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows

from .curvature import Curvature
from .least_squares import first_guess
from .objective import Objective, Point, check_loss
from .penalty import Terms, is_on_all
from .schedule import CALL_SECONDS, LARGEST_FACTOR, pass_seconds
from .settings import VALUE_FLOOR, Fit, Model, Settings, goal_for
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
        loss, n_outputs = (
            ("softmax", n_classes) if n_classes > 2 else ("logistic" if n_classes else "squared", 1)
        )
        self.settings, self.n_solves = settings, n_solves
        self.goal = goal_for(rows, n_outputs, settings)
        data = Centred(rows, settings.fit_intercept, rows_saturate=loss != "squared")
        if loss == "squared":  # y may have a mean that float32 would round its spread away with
            data.use_float64()
        self.objective = Objective(data, loss, n_outputs, 0.0)
        self.pass_seconds = pass_seconds(rows, n_outputs) + CALL_SECONDS
        self.part: Subproblem | None = None
        self.last_seconds = 0.0

    def start_from(self, terms: Terms, start: Model | None) -> Self:
        """The caller's start, unless that is worse than the intercepts alone."""
        objective, null = self.objective, np.zeros(self.objective.size)
        coef, intercept = objective.split(null)
        np.clip(coef, terms.lower, terms.upper, out=coef)
        if objective.loss == "squared":
            intercept[:] = first_guess(objective.data)
        self.point = objective.at(null)
        check_loss(self.point.value, objective.loss)
        self.null_loss, self.everything = self.point.value, self._everything()
        if start and np.isfinite(start[0]).all() and np.isfinite(start[1]).all():
            theta = objective.centred(np.clip(start[0], terms.lower, terms.upper), start[1])
            warm = objective.at(theta)
            if warm.value + terms.value(objective.split(theta)[0]) < self.point.value + terms.value(
                coef
            ):
                self.point = warm
                return self
        if objective.data.fit_intercept and not self.everything:
            self.point = min(
                self.point, self._with_best_intercepts(), key=lambda point: point.value
            )
        return self

    def _with_best_intercepts(self) -> Point:
        """Until they fit, their error shows in the slopes that choose the first working set."""
        objective, theta = self.objective, self.point.theta.copy()
        means = objective.split(self.point.gradient)[1] / objective.data.samples.total_weight
        if objective.loss == "squared":
            theta[-1] -= means[0] / 2
        elif objective.n_outputs == 1:
            theta[-1] = 2 * np.arctanh(np.clip(-2 * means[0], -1 + 1e-9, 1 - 1e-9))
        else:
            theta[objective.n_coef :] = np.log(np.maximum(1 - objective.n_outputs * means, 1e-9))
        return objective.at(theta)

    def _everything(self) -> WorkingSet | None:
        if self.objective.size > LARGEST_FACTOR:
            return None
        working_set = WorkingSet(self.objective, np.arange(self.objective.n_coef))
        curvature = Curvature(working_set, self.n_solves)
        plan = curvature.plan(0.0)
        steps = 1 if curvature.is_constant else 4
        seconds = plan.build_seconds + steps * self.n_solves * (
            plan.step_seconds - self.pass_seconds
        )
        budget = (EVERYTHING_PASSES + 2 * self.n_solves) * (self.pass_seconds + 3 * CALL_SECONDS)
        return working_set if plan.thinning and seconds <= budget else None

    def solve(self, terms: Terms, max_iter: int | None = None) -> Fit:
        self.goal = self.goal._replace(max_iter=max_iter or self.settings.max_iter)
        objective, goal, part = self.objective, self.goal, self.part
        is_bounded_below = objective.loss != "squared" and is_on_all(terms.l1 + terms.l2)
        floor = 0.0 if is_bounded_below else VALUE_FLOOR * self.null_loss
        n_iter, n_rounds, carried = 0, 0, self.last_seconds / 2
        if part:
            part.open(terms, carried, part)
        while True:
            gain = outside_gain(objective, self.point, terms, part.working_set) if part else np.inf
            is_done = part is not None and part.is_finished()
            if part and (
                (is_done and (not gain or part.value <= goal.aim * floor))
                or n_iter >= goal.max_iter
            ):
                break
            if not part or (
                gain and (is_done or OUTGROWN[part.plan.thinning > 0] * gain > part.decrement)
            ):
                kept = part.working_set.coef_places if part and n_rounds >= FREE_ROUNDS else None
                working_set = self.everything or choose(objective, self.point, terms, kept)
                earlier, part = (
                    part,
                    Subproblem(working_set, self.point, goal, floor, self.n_solves),
                )
                part.open(terms, earlier.spent if earlier else 0.0, earlier)
                n_rounds, earlier = n_rounds + 1, None
            n_iter = self._descend(part, n_iter, gain > 0 and self.n_solves == 1)
            self.point = part.whole_point()
        self.part, self.last_seconds = part, part.spent - carried
        gap = part.gap + (0 if is_done else gain / part.reference)
        theta = part.working_set.whole.theta(self._without_idle(part))
        return Fit(*objective.uncentred(theta), n_iter, gap, gap <= goal.tol)

    def _descend(self, part: Subproblem, n_iter: int, may_grow: bool) -> int:
        """Take steps until a look at all the slopes is due, which may be free."""
        is_narrow = part.working_set.passes is not part.working_set.whole
        patience = part.spent + 2 * self.pass_seconds if may_grow else np.inf
        enough = part.decrement / 100
        while n_iter < self.goal.max_iter and not part.is_finished():
            part.step()
            n_iter += 1
            if self.settings.on_step:
                self.settings.on_step(n_iter, part.gap)
            if not part.working_set.is_everything and (
                not is_narrow or (part.spent > patience and part.decrement < enough)
            ):
                break
        return n_iter

    def _without_idle(self, part: Subproblem) -> Array:
        """Rounding decides whether a coefficient at the very penalty where it enters is 0."""
        values = (part.target if part.trusts_target else part.values).copy()
        data, features = self.objective.data, part.working_set.features
        coef, (l1, _, lower, upper) = values[: len(features)], part.table[: len(features)].T
        most_change = data.samples.total_weight * (coef * data.spreads[features]) ** 2
        is_idle = most_change < IDLE_SHARE * min(self.goal.aim, 1e-8) * part.reference
        if (is_idle := is_idle & (coef != 0)).any():
            coef[
                is_idle & (l1 > 0) & (lower <= 0) & (upper >= 0) & (data.variance[features] > 0)
            ] = 0
        return values
