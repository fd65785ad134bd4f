"""Under L1 or bounds most coefficients stay at 0. A descent runs on the others, the working set,
and passes over all of X check that no coefficient outside it should move."""

import math

import numpy as np

from fastreg.data.costs import CALL_SECONDS
from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.problem._separable import tiny_to_zero
from fastreg.problem.objective import Objective, Point
from fastreg.problem.settings import Goal

from ..curvature.proposal import Correction
from ..curvature.proximal import LowRank, Sweeps
from ..driver import State, Status, Watch, minimise
from ..guide import Guide
from ..planning import Planner
from ..stopping import prove
from .screening import choose, outside_gain, pulls

# After this many working sets in one solve they only grow, so that they cannot cycle.
FREE_SETS = 10
# All coefficients make one working set if that costs this many more passes, and two for each solve.
EVERYTHING_PASSES = 6
# Or if a set holds over this share of dense X's: where the Hessian changes, and where it does not.
NEARLY_EVERYTHING = {False: 0.7, True: 0.4}
# A set is replaced once its decrement is this many times what the others have to gain: with a
# low-rank model, which is cheap to replace, and with a dense one.
OUTGROWN = {False: 20.0, True: 1.0}
# A slow descent that leaves less than this share of its set in use gets a smaller set.
SLOW_STEPS, BLOATED_SHARE = 50, 0.6
# However few the rows, a larger set is not cheap to polish to rounding level.
POLISHED_SIZE, LARGE_SET_AIM = 256, 1e-11
# Sweeps serve X of up to this many values, beyond which threads and the cache favour passes. They
# look at every column, so most must hold values; and they give up after this many steps.
SWEPT_VALUES, FEWEST_COLUMN_VALUES, MOST_SWEPT_STEPS = 400_000, 2, 25
# Coefficients that change the objective by less than this share of the aim are exactly 0.
IDLE_SHARE = 1e-4


class WorkingSets:
    """Each solve starts where the last one ended, with its set and its curvature."""

    def __init__(self, whole: Objective, point: Point, n_solves: int) -> None:
        self.whole, self.point, self.n_solves = whole, point, n_solves
        self.everything = planner = Planner(whole, n_solves)
        self.indices: Array | None = None  # None stands for all
        self.state: State | None = None
        self.starts: list[Point] = []
        self.cleared: Point | None = None  # where no coordinate outside the set should move
        plan = planner.best()
        n_steps = n_solves * (1 if whole.loss.is_quadratic else 4)
        seconds = plan.build_seconds + n_steps * (plan.step_seconds - planner.pass_seconds)
        budget = (EVERYTHING_PASSES + 2 * n_solves) * (planner.pass_seconds + 3 * CALL_SECONDS)
        self.has_cheap_hessian = planner.is_whole(plan) and seconds <= budget
        rows = whole.rows
        self.may_sweep = (
            not self.has_cheap_hessian
            and isinstance(rows, Samples)
            and rows.density < 1
            and whole.loss.n_outputs == 1
            and max(FEWEST_COLUMN_VALUES * rows.n_features, rows.n_samples) <= rows.n_values
            and rows.n_values <= SWEPT_VALUES
            and bool((whole.penalty.l1 > 0)[~whole.is_intercept].all())
        )

    def solve(self, whole: Objective, goal: Goal, watch: Watch | None) -> State:
        """For `whole`, which differs from the last in its penalty alone."""
        self.whole = whole = self.whole.under(whole.penalty)
        self.point = whole.point(self.point.theta, self.point.loss, self.point.gradients)
        self.watch, self.n_sets, n_iter = watch, 0, 0
        objective, guide = self._resume(goal)
        while True:
            start, self.needs_new_set = self._inside(objective), False
            self.looked_at, self.first_iter, self.is_bloated = start, n_iter, False
            self.enough, self.patience, self.was_near = math.inf, guide.planner.spent, False
            is_large = objective.size > POLISHED_SIZE
            aim = max(goal.aim, min(goal.tol, LARGE_SET_AIM)) if is_large else goal.aim
            self.state = state = minimise(
                objective, start, goal._replace(aim=aim), guide, self._look, n_iter
            )
            self._take_point(state.objective, state.point, state.theta)
            n_iter, gap, doubtful = state.n_iter, state.gap, None
            if self.indices is not None and not state.is_halted:
                gap, doubtful = self._gap_of_all(state, goal)
            if not (self.needs_new_set or (doubtful is not None and n_iter < goal.max_iter)):
                return self._result(state, gap, aim, goal)
            objective, guide = self._new_set(goal, doubtful)

    def _resume(self, goal: Goal) -> tuple[Objective, Guide]:
        if self.state is None or (
            self._suits_sweeps(goal) and self.state.guide.plan.kind is LowRank
        ):
            return self._new_set(goal, None)
        objective, guide = self.state.objective, self.state.guide
        penalty = self.whole.penalty
        objective = objective.under(penalty if self.indices is None else penalty.on(self.indices))
        guide.planner.spent /= 2
        self.starts = [*self.starts[-1:], self._inside(objective)]
        if len(self.starts) == 2:  # the path goes on much as it came
            earlier, last = self.starts
            if guide.plan.kind is Sweeps:
                self._extrapolate(earlier.theta, last.theta)
                guide.curvature.learn(last, self.point, last.theta)
            else:
                guide.curvature.learn(earlier, last, last.theta - earlier.theta)
        return objective, guide

    def _extrapolate(self, earlier: Array, last: Array) -> None:
        guess = 2 * last - earlier
        guess *= (guess * last > 0) | self.whole.is_intercept
        ahead = self.whole.at(self.whole.penalty.clip(guess))
        self.point = min(self.point, ahead, key=lambda point: point.value)

    def _suits_sweeps(self, goal: Goal) -> bool:
        """They stand in for the low-rank model, until they first give up."""
        if not (self.may_sweep and goal.aim >= LARGE_SET_AIM):
            return False
        would_move = (self.point.slopes != 0) | (self.point.theta != 0)
        return self.state is not None or bool(np.count_nonzero(would_move) > 2 * POLISHED_SIZE)

    def _new_set(self, goal: Goal, added: Array | None) -> tuple[Objective, Guide]:
        whole, earlier, earlier_indices = self.whole, self.state, self.indices
        self.n_sets, self.indices, self.starts = self.n_sets + 1, None, []
        is_swept = self.n_sets == 1 and self._suits_sweeps(goal)
        if not (is_swept or self.has_cheap_hessian):
            is_kept = (
                earlier and (self.n_sets > FREE_SETS or added is not None) and not self.is_bloated
            )
            kept = [
                each
                for each in (is_kept and earlier_indices, added)
                if isinstance(each, np.ndarray)
            ]
            self.indices = choose(whole, self.point, kept)
            # Each set takes a Hessian of its own, and a few of them cost as much as that of all.
            share = NEARLY_EVERYTHING[whole.loss.is_quadratic]
            is_small = whole.size <= min(self.everything.largest, whole.rows.n_samples)
            is_most = (
                is_small and whole.rows.density >= 1 and len(self.indices) > share * whole.size
            )
            self.indices = None if is_most or len(self.indices) == whole.size else self.indices
        if is_swept and whole.in_float64() is not whole:
            self.whole = whole = whole.in_float64()
            self.point = whole.at(self.point.theta)
        objective = whole if self.indices is None else whole.restricted(self.indices)
        planner = Planner(objective, self.n_solves, is_lasting=self.indices is None)
        if earlier:
            planner.spent, planner.rough_steps = (
                earlier.guide.planner.spent,
                earlier.guide.planner.rough_steps,
            )
        plan = planner.rough(Sweeps) if is_swept else None
        guide = Guide(planner, objective, self._inside(objective), plan)
        new, old = guide.curvature, earlier and earlier.guide.curvature
        if isinstance(new, LowRank) and isinstance(old, LowRank):
            places = np.arange(whole.size, dtype=np.int32)
            if earlier_indices is not None:
                places[:] = -1
                places[earlier_indices] = np.arange(len(earlier_indices))
            new.model.inherit(old.model, places if self.indices is None else places[self.indices])
        return objective, guide

    def _inside(self, objective: Objective) -> Point:
        """The point as the set's objective has it."""
        point = self.point
        if self.indices is None:
            return point
        gradients = point.gradients
        if not self._has_whole_passes(objective):
            gradients = objective.expand(point.gradient[self.indices])
        return objective.point(point.theta[self.indices], point.loss, gradients)

    def _has_whole_passes(self, objective: Objective) -> bool:
        return objective.shape == self.whole.shape

    def _spread(self, theta: Array) -> Array:
        if self.indices is None:
            return theta
        spread = np.zeros(self.whole.size)
        spread[self.indices] = theta
        return spread

    def _take_point(self, objective: Objective, point: Point, theta: Array) -> None:
        """With the slopes of all coefficients, which takes a pass if the set's own was narrow."""
        if objective.data.dtype is np.float64:
            self.whole = self.whole.in_float64()
        if self.indices is None:
            self.point = point
        elif theta is not point.theta or not (
            point is self.looked_at or self._has_whole_passes(objective)
        ):
            self.point = self.whole.at(self._spread(theta))
        elif point is not self.looked_at:
            self.point = self.whole.point(self._spread(theta), point.loss, point.gradients)
        self.looked_at = point

    def _look(self, status: Status) -> bool:
        """Whether to halt, for the caller or for a new set."""
        if self.watch and self.watch(status._replace(spread=self._spread, whole=self.whole)):
            return True
        guide, n_steps = status.guide, status.n_iter - self.first_iter
        planner, plan, curvature = guide.planner, guide.plan, guide.curvature
        is_whole, decrement = planner.is_whole(plan), status.proposal.decrement
        if isinstance(curvature, Sweeps):
            has_given_up = curvature.has_given_up and n_steps > 0
            self.needs_new_set = has_given_up or status.is_struggling or n_steps > MOST_SWEPT_STEPS
            self.may_sweep = not self.needs_new_set
        elif not is_whole and n_steps >= SLOW_STEPS:
            n_used = int(np.count_nonzero(status.point.theta))
            self.needs_new_set = self.is_bloated = (
                n_used < BLOATED_SHARE * planner.size and self.n_sets < 3 * FREE_SETS
            )
        is_due = decrement < self.enough and planner.spent >= self.patience
        # Steps that only seek a proof barely move the slopes.
        is_due |= status.is_near or self._has_whole_passes(status.objective)
        is_due, self.was_near = is_due and not self.was_near, self.was_near or status.is_near
        if self.indices is None or not is_due:
            return self.needs_new_set
        self._take_point(status.objective, status.point, status.point.theta)
        gain = outside_gain(self.whole, self.point, self.indices)
        self.cleared = None if gain else self.point
        may_grow = (gain or not n_steps) and self.n_solves == 1
        self.enough = decrement / 100
        self.patience = planner.spent + 2 * self.everything.pass_seconds if may_grow else math.inf
        is_new = not n_steps and self.n_sets > 0  # the set was chosen at this very point
        is_outgrown = status.is_near or (OUTGROWN[is_whole] * gain > decrement and not is_new)
        self.needs_new_set |= bool(gain and is_outgrown)
        return self.needs_new_set

    def _gap_of_all(self, state: State, goal: Goal) -> tuple[float, Array | None]:
        """The set's gap, extended to all; and if that fails, the coordinates that are to blame."""
        whole, point, indices = self.whole, self.point, self.indices
        assert indices is not None
        reference = max(point.value, goal.floor)
        if point.value <= goal.tol * reference:
            return state.gap, None
        if point is not self.cleared and (gain := outside_gain(whole, point, indices)):
            return max(state.gap, gain / reference, 2 * goal.tol), indices[:0]
        if state.gap > goal.tol or not state.prover.correction:
            return state.gap, None
        # The proof moved the residuals, and so the slopes, by no more than their lengths allow.
        curvature = whole.loss.curvatures(np.zeros(whole.shape[0])).max() * whole.data.total_weight
        reach = whole.spreads * math.sqrt(2 * curvature * state.prover.cost)
        is_doubtful = pulls(whole, point) + reach > whole.penalty.l1
        is_doubtful[indices] = False
        if not is_doubtful.any():
            return state.gap, None
        proof = prove(whole, point, self._extended(state, state.prover.correction))
        if proof.gap <= goal.tol * reference:
            return max(state.gap, proof.gap / reference), None
        return max(min(proof.gap / reference, 1), 2 * goal.tol), np.flatnonzero(is_doubtful)

    def _extended(self, state: State, correction: Correction) -> Correction:
        step, target, exact, sample, anchor, floor, cost = correction
        whole, origin = self.whole, self._spread(target - step)
        assert self.indices is not None
        if self._has_whole_passes(sample):
            sample = Objective(sample.data, whole.loss, whole.penalty, whole.places)
        else:
            sample = whole.subsampled(sample.subsampling)
        anchor = origin if anchor is None else self._spread(anchor)
        floor = None if floor is None else self._spread(floor)
        return Correction(
            self._spread(step),
            self._spread(target),
            self.indices[exact],
            sample,
            anchor,
            floor,
            cost,
        )

    def _result(self, state: State, gap: float, aim: float, goal: Goal) -> State:
        """Rounding decides whether a coefficient at the very penalty where it enters is 0."""
        objective, theta = state.objective, state.theta
        allowed = min(aim, 1e-8) * max(state.point.value, goal.floor)
        tiny = math.sqrt(IDLE_SHARE * allowed / objective.data.total_weight)
        zeroed = tiny_to_zero(objective.penalty.table, theta, objective.spreads, tiny)
        if zeroed is not theta:  # the spreads may have missed an outlier
            before, after = (objective.at(each).value for each in (theta, zeroed))
            theta = zeroed if after <= before + max(allowed / 10, 1e-14 * before) else theta
        correction = state.prover.correction
        if correction and self.indices is not None:
            state.prover.correction = correction._replace(exact=self.indices[correction.exact])
        theta = self._spread(theta)
        return state._replace(objective=self.whole, point=self.point, theta=theta, gap=gap)
