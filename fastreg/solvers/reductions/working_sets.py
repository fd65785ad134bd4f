"""Under L1 or bounds most coefficients stay at 0. A descent runs on the others, the working set,
and passes over all of X check that no coefficient outside it should move."""

import math

import numpy as np

from fastreg.data.costs import CALL_SECONDS
from fastreg.data.rows import Array, Rows
from fastreg.problem.losses import Loss
from fastreg.problem.objective import Objective, Point
from fastreg.problem.settings import FLOAT64_TOL, Goal

from ..curvature.proximal import LowRank, Sweeps
from ..driver import State, Status, Watch, minimise
from ..guide import Guide
from ..planning import Planner
from .screening import choose, outside_gain
from .working_set import WorkingSet, without_idle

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


class WorkingSets:
    """Each solve starts where the last one ended, with its set and its curvature."""

    objective: Objective  # on the set
    guide: Guide | None = None

    def __init__(self, whole: Objective, point: Point, n_solves: int) -> None:
        self.whole, self.point, self.n_solves = whole, point, n_solves
        self.set, self.planner = WorkingSet(whole.size, None), Planner(whole, n_solves)
        self.last_start: Point | None = None
        plan, one_pass = self.planner.best(), self.planner.pass_seconds
        n_steps = n_solves * (1 if whole.loss.is_quadratic else 4)
        seconds = plan.build_seconds + n_steps * (plan.step_seconds - one_pass)
        budget = (EVERYTHING_PASSES + 2 * n_solves) * (one_pass + 3 * CALL_SECONDS)
        self.has_cheap_hessian = self.planner.is_whole(plan) and seconds <= budget
        self.may_sweep = (
            not self.has_cheap_hessian
            and suits_sweeps(whole.rows, whole.loss)
            and bool((whole.penalty.l1 > 0)[~whole.is_intercept].all())
        )

    def solve(self, whole: Objective, goal: Goal, watch: Watch | None) -> State:
        """For `whole`, which differs from the last in its penalty alone."""
        self.whole, point = self.whole.under(whole.penalty), self.point
        self.point = self.whole.point(point.theta, point.loss, point.gradients)
        n_sets = n_iter = 0
        if not self.guide or (self.guide.plan.kind is LowRank and self._is_for_sweeps(goal)):
            n_sets = 1
            self._replace_set([], self._is_for_sweeps(goal))
        else:
            self._resume(self.guide)
        while True:
            assert self.guide is not None
            is_large = self.objective.size > POLISHED_SIZE
            aim = max(goal.aim, min(goal.tol, LARGE_SET_AIM)) if is_large else goal.aim
            look = _Lookout(self, watch, n_iter, n_sets)
            state = minimise(
                self.objective, look.start, goal._replace(aim=aim), self.guide, look, n_iter
            )
            self.objective, n_iter, n_sets = state.objective, state.n_iter, n_sets + 1
            gap, missing = look.gap_of_all(state, goal)
            if not (look.wants_new_set or (missing is not None and n_iter < goal.max_iter)):
                break
            is_kept = n_sets > FREE_SETS or (missing is not None and len(missing) > 0)
            kept = [each for each in (self.set.indices, missing) if each is not None]
            self._replace_set(kept if is_kept and not look.is_bloated else [], may_sweep=False)
        allowed = min(aim, FLOAT64_TOL) * state.reference
        theta = self.set.spread(without_idle(state.objective, state.point, state.theta, allowed))
        exact = state.exact if self.set.indices is None else self.set.indices[state.exact]
        return state._replace(
            objective=self.whole, point=self.point, theta=theta, gap=gap, exact=exact
        )

    def _is_for_sweeps(self, goal: Goal) -> bool:
        """They stand in for the low-rank model, until they first give up."""
        if not (self.may_sweep and goal.aim >= LARGE_SET_AIM):
            return False
        would_move = (self.point.slopes != 0) | (self.point.theta != 0)
        return self.guide is not None or bool(np.count_nonzero(would_move) > 2 * POLISHED_SIZE)

    def _resume(self, guide: Guide) -> None:
        """The path goes on much as it came."""
        self.objective = self.set.repriced(self.objective, self.whole)
        guide.planner.spent /= 2
        earlier, last = self.last_start, self.set.inside(self.objective, self.point)
        self.last_start = last
        if earlier and guide.plan.kind is Sweeps:
            guess = 2 * last.theta - earlier.theta
            guess *= (guess * last.theta > 0) | self.whole.is_intercept
            ahead = self.whole.at(self.whole.penalty.clip(guess))
            self.point = min(last, ahead, key=lambda point: point.value)
            guide.curvature.learn(last, self.point, self.point.theta - last.theta)
        elif earlier:
            guide.curvature.learn(earlier, last, last.theta - earlier.theta)

    def _replace_set(self, kept: list[Array], may_sweep: bool) -> None:
        whole, earlier, earlier_set, indices = self.whole, self.guide, self.set, None
        if may_sweep and whole.in_float64() is not whole:
            self.whole = whole = whole.in_float64()
            self.point = whole.at(self.point.theta)
        if not (may_sweep or self.has_cheap_hessian):
            indices = choose(whole, self.point, kept)
            # Each set takes a Hessian of its own, and a few of them cost as much as that of all.
            is_small = whole.size <= min(self.planner.largest, whole.rows.n_samples)
            is_most = len(indices) > NEARLY_EVERYTHING[whole.loss.is_quadratic] * whole.size
            if len(indices) == whole.size or (is_most and is_small and whole.rows.density >= 1):
                indices = None
        self.set, self.last_start = WorkingSet(whole.size, indices), None
        self.objective = objective = self.set.objective(whole)
        planner = Planner(objective, self.n_solves, is_lasting=indices is None)
        if earlier:
            planner.spent = earlier.planner.spent
            planner.inexact_steps = earlier.planner.inexact_steps
        plan = planner.hessian_free(Sweeps) if may_sweep else None
        self.guide = Guide(planner, objective, self.set.inside(objective, self.point), plan)
        new, old = self.guide.curvature, earlier and earlier.curvature
        if isinstance(new, LowRank) and isinstance(old, LowRank):
            new.model.inherit(old.model, self.set.places_in(earlier_set))


def suits_sweeps(rows: Rows, loss: Loss) -> bool:
    fewest_values = max(FEWEST_COLUMN_VALUES * rows.n_features, rows.n_samples)
    return (
        rows.density < 1
        and bool(rows.in_memory(0))
        and loss.n_outputs == 1
        and fewest_values <= rows.n_values <= SWEPT_VALUES
    )


class _Lookout:
    """Watches the descent on one set, and keeps the point of the whole up to date as it looks."""

    def __init__(self, sets: WorkingSets, watch: Watch | None, n_iter: int, n_sets: int) -> None:
        assert sets.guide is not None
        self.sets, self.watch, self.first_iter, self.n_sets = sets, watch, n_iter, n_sets
        self.start = self.seen = sets.set.inside(sets.objective, sets.point)
        self.gain: float | None = None  # of the coordinates outside, at the point seen
        self.wants_new_set = self.is_bloated = self.was_near = False
        self.enough, self.patience = math.inf, sets.guide.planner.spent

    def __call__(self, status: Status) -> bool:
        """Whether to halt, for the caller or for a new set."""
        sets, guide, n_steps = self.sets, status.guide, status.n_iter - self.first_iter
        if self.watch and self.watch(status._replace(spread=sets.set.spread, whole=sets.whole)):
            return True
        is_whole, decrement = guide.planner.is_whole(guide.plan), status.proposal.decrement
        if isinstance(guide.curvature, Sweeps):
            has_given_up = guide.curvature.has_given_up and n_steps > 0
            self.wants_new_set = has_given_up or status.is_struggling or n_steps > MOST_SWEPT_STEPS
            sets.may_sweep = not self.wants_new_set
        elif (
            not is_whole
            and n_steps >= SLOW_STEPS
            and self.n_sets < 3 * FREE_SETS
            and not self.was_near
        ):
            n_used = int(np.count_nonzero(status.point.theta))
            self.wants_new_set = self.is_bloated = n_used < BLOATED_SHARE * status.objective.size
        is_due = status.is_near or status.objective.shape == sets.whole.shape  # then it is free
        is_due |= decrement < self.enough and guide.planner.spent >= self.patience
        # Steps that only seek a proof barely move the slopes.
        is_due, self.was_near = is_due and not self.was_near, self.was_near or status.is_near
        if sets.set.indices is not None and is_due:
            gain = self._see(status.objective, status.point)
            may_grow = (gain or not n_steps) and sets.n_solves == 1
            self.enough = decrement / 100
            self.patience = (
                guide.planner.spent + 2 * sets.planner.pass_seconds if may_grow else math.inf
            )
            is_new = not n_steps and self.n_sets > 0  # the set was chosen at this very point
            is_outgrown = status.is_near or (OUTGROWN[is_whole] * gain > decrement and not is_new)
            self.wants_new_set |= bool(gain and is_outgrown)
        return self.wants_new_set

    def _see(self, objective: Objective, point: Point) -> float:
        """Return what the coordinates outside have to gain."""
        sets = self.sets
        if objective.data.dtype is np.float64:
            sets.whole = sets.whole.in_float64()
        if point is not self.seen:
            sets.point, self.seen, self.gain = sets.set.outside(sets.whole, point), point, None
        if self.gain is None:
            indices = sets.set.indices
            self.gain = 0.0 if indices is None else outside_gain(sets.whole, sets.point, indices)
        return self.gain

    def gap_of_all(self, state: State, goal: Goal) -> tuple[float, Array | None]:
        """The set's gap, extended to all; and if that fails, some coordinates that it lacks."""
        sets, prover, point = self.sets, state.prover, state.point
        allowed, indices = goal.tol * state.reference, sets.set.indices
        is_proved = state.gap <= goal.tol and point.value > allowed
        if indices is not None and is_proved and state.theta is point.theta and prover.correction:
            self._see(state.objective, prover.point)
            missing = sets.set.doubtful(sets.whole, sets.point, prover, allowed)
            self._see(state.objective, point)
            gap = prover.gap / allowed * goal.tol
            return (min(gap, 1), missing) if gap > goal.tol else (gap, None)
        if indices is not None and state.theta is not point.theta:
            sets.point = sets.whole.at(sets.set.spread(state.theta))
            point = self.seen = sets.set.inside(state.objective, sets.point)
            self.gain = None
        gain = self._see(state.objective, point)
        if indices is None or state.is_halted or not gain or point.value <= allowed:
            return state.gap, None
        return max(state.gap, gain / allowed * goal.tol, 2 * goal.tol), indices[:0]
