"""The one descent loop: propose a step, search along it, and stop on proof.

The cheapest curvature that makes progress steers. Its decrement only says when to ask for a proof.
Whenever it cannot give one, or stalls, the driver escalates: to float64, to the exact Hessian, and
last to Newton's step by conjugate gradients.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point
from fastreg.problem.settings import POLISHED_GAP, Goal

from .curvature.newton import PROVING_GAIN, newton_step
from .curvature.proposal import Correction, Curvature, Proposal
from .factor import RESOLVED_PIVOT
from .line_search import FLAT_ENOUGH, search
from .planning import USUAL_PRODUCTS, Plan, Planner
from .progress import STALLED_STEPS, Progress
from .stopping import plain_correction, plain_gap, prove

# Newton's step into an exponential tail leaves 1 / e of the slope, and longer ones save Hessians.
NEWTON_STEEPEST_END = 0.2
# A stale correction that is infeasible counts as this much looser than was expected.
INFEASIBLE_SURPRISE = 1000
# Under L1 a proof needs twice the digits, which more steps than these find more slowly than Newton.
PROVING_STEPS = 3
# After this many slow steps, a Hessian whose factor is unresolved is the likely cause.
UNRESOLVED_STEPS = 8
SLOW_SHORTFALL = 8
# A polished objective leaves its square root in the coefficients, so steps go this much further.
POLISHING = 1e5
STALLED_NEWTON_STEPS, MAX_RESTARTS = 3, 2


class Guide(NamedTuple):
    """The curvature in use, and the record of its costs."""

    planner: Planner
    plan: Plan
    curvature: Curvature
    built_at: Array | None = None


class Status(NamedTuple):
    """Before a step."""

    objective: Objective
    point: Point
    proposal: Proposal
    guide: Guide
    n_iter: int
    reference: float  # what gaps are shares of
    is_near: bool  # by the decrement
    is_in_tail: bool  # some rows' loss falls exponentially along Newton's step
    is_struggling: bool  # Newton's step was not found within its budget
    whole: Objective | None = None  # if the objective is on a working set of it
    spread: Callable[[Array], Array] = np.asarray  # takes theta there


class State(NamedTuple):
    """`theta` is the point's, or is proved to be no worse. `gap` is relative, and is a proved
    bound if it is within the goal's `tol`."""

    objective: Objective
    point: Point
    theta: Array
    guide: Guide
    n_iter: int
    gap: float
    correction: Correction | None = None  # of the proof
    cost: float = 0.0  # of that correction, to the dual objective
    is_halted: bool = False


Watch = Callable[[Status], bool]


def first_guide(
    planner: Planner, objective: Objective, point: Point, plan: Plan | None = None
) -> Guide:
    plan = plan or planner.best()
    return Guide(planner, plan, planner.build(plan, objective, point, None), point.theta)


def minimise(
    objective: Objective,
    start: Point,
    goal: Goal,
    guide: Guide,
    watch: Watch | None = None,
    n_iter: int = 0,
) -> State:
    """`watch` sees each proposal, and halts the descent by returning True. With an infinite
    `tol`, no proof is sought."""
    return _Descent(objective, start, goal, guide, n_iter).run(watch)


class _Descent:
    def __init__(
        self, objective: Objective, point: Point, goal: Goal, guide: Guide, n_iter: int
    ) -> None:
        self.objective, self.point, self.goal, self.n_iter = objective, point, goal, n_iter
        self.guide, self.planner = guide, guide.planner
        self.proved = math.inf  # a bound on the point's gap
        self.correction: Correction | None = None  # that gave it
        self.cost, self.is_newton = 0.0, False
        self.is_in_tail = self.is_struggling = False
        self.n_restarts = self.n_escalations = self.n_unresolved = 0
        self._begin_anew(is_fresh=guide.built_at is point.theta)

    def _begin_anew(self, is_fresh: bool) -> None:
        self.is_fresh, self.progress, self.has_stalled = is_fresh, Progress(), False
        self.age = self.gained = 0.0
        self.surprise, self.n_failures = 1.0, 0

    def run(self, watch: Watch | None) -> State:
        goal = self.goal
        while True:
            proposal = self._newton_step() if self.is_newton else self._propose()
            decrement, reference = abs(proposal.decrement), self._reference()
            if proposal.left <= goal.aim * (lower := max(self.point.value - decrement, goal.floor)):
                self.n_iter += 1
                return self._state(proposal.left / lower)._replace(theta=proposal.target)
            factor = self._times_the_aim(decrement)
            # A partial step leaves no exact zeros.
            is_ragged = self.progress.last_length < 1 and not self.objective.penalty.is_smooth
            is_near = self.has_stalled or (factor <= 1 and not is_ragged)
            flags = is_near, self.is_in_tail, self.is_struggling
            status = Status(
                self.objective, self.point, proposal, self.guide, self.n_iter, reference, *flags
            )
            if watch and watch(status):
                return self._state(self._estimate(proposal))._replace(is_halted=True)
            is_spent = self.n_iter >= goal.max_iter
            if is_near or is_spent:
                factor = self._seek_proof(proposal)
                if self._is_proved():
                    return self._state(self.proved / reference)
                if is_spent:
                    return self._state(self._estimate(proposal))
                if self.has_stalled or not (
                    self.is_newton or self._should_go_on(factor, decrement)
                ):
                    if not self._escalate():
                        return self._state(self._estimate(proposal))
                    continue
            self._step(proposal)
            if self.is_newton:
                if self._is_proved() and decrement**2 <= goal.aim * reference**2:
                    return self._state(self.proved / self._reference())
                if self.is_struggling:
                    self._leave_newton()
            self.to_gain = factor, decrement

    def _reference(self) -> float:
        return max(self.point.value, self.goal.floor)

    def _times_the_aim(self, decrement: float) -> float:
        """An aim beyond the tolerance goes by the decrement, which slow steps understate."""
        goal, progress = self.goal, self.progress
        margin = 2 if goal.aim >= goal.tol or progress.is_fast(decrement) else SLOW_SHORTFALL
        if goal.aim <= POLISHED_GAP and not progress.n_idle:
            margin = POLISHING
        return margin * decrement / (goal.aim * self._reference())

    def _is_proved(self) -> bool:
        self.proved = min(self.proved, self.point.value)  # no objective is below 0
        return self.proved <= self.goal.tol * self._reference()

    def _state(self, gap: float) -> State:
        point = self.point
        return State(
            self.objective,
            point,
            point.theta,
            self.guide,
            self.n_iter,
            gap,
            self.correction,
            self.cost,
        )

    def _estimate(self, proposal: Proposal) -> float:
        """For a point without proof."""
        bound = min(self.proved, plain_gap(self.objective, self.point, abs(proposal.decrement)))
        if not bound < self.point.value:
            bound = min(100 * abs(proposal.decrement), self.point.value)
        return max(bound / self._reference(), 2 * self.goal.tol)

    def _propose(self) -> Proposal:
        """With a new model, if the last steps were slow and it pays."""
        (_, plan, curvature, _), goal = self.guide, self.goal
        proposal = curvature.propose(self.objective, self.point, goal.aim * self._reference())
        decrement = abs(proposal.decrement)
        is_unresolved = curvature.smallest_pivot < RESOLVED_PIVOT[self.objective.data.dtype]
        if is_unresolved and self._widen():
            self._rebuild(plan)
            return self._propose()
        self.has_stalled |= not decrement < math.inf
        if self.is_fresh or self.has_stalled or not self.progress.decrements:
            return proposal
        if self.progress.is_fast(decrement):
            return proposal
        factor, last_decrement = self.to_gain
        if (factor := factor * decrement / (last_decrement or 1)) <= 1:
            return proposal
        self.n_unresolved += is_unresolved and self.planner.is_exact(plan)
        if self.n_unresolved > UNRESOLVED_STEPS and goal.tol < math.inf:
            self._enter_newton()
            return self._newton_step()
        to_go = self.progress.steps_to_gain(factor, decrement)
        if renewal := self.planner.renewal(plan, self.age, self.gained, to_go):
            self._rebuild(renewal)
            return self._propose()
        return proposal

    def _rebuild(self, plan: Plan) -> None:
        curvature = self.planner.build(plan, self.objective, self.point, self.guide.curvature)
        self.guide, progress = Guide(self.planner, plan, curvature), self.progress
        self._begin_anew(is_fresh=True)
        self.progress.decrements, self.progress.last_length = (
            progress.decrements,
            progress.last_length,
        )

    def _step(self, proposal: Proposal) -> None:
        plan, steepest_end = self.guide.plan, FLAT_ENOUGH
        is_costly = self.planner.is_exact(plan) and plan.build_seconds > 2 * plan.step_seconds
        if self.is_newton or (self.is_fresh and is_costly and self.objective.penalty.is_smooth):
            steepest_end = 0 if self.is_in_tail else NEWTON_STEEPEST_END
        step = search(self.objective, self.point, proposal, steepest_end)
        seconds = step.n_passes * plan.step_seconds
        self.planner.spent, self.age = self.planner.spent + seconds, self.age + seconds
        if step.point is None:
            self.has_stalled = True
            return
        if not self.is_newton:
            taken = proposal.step if step.length == 1 else step.length * proposal.step
            self.guide.curvature.learn(self.point, step.point, taken)
        self.progress.add(proposal.decrement, step.length, step.is_noise)
        most_idle = STALLED_NEWTON_STEPS if self.is_newton else STALLED_STEPS
        self.has_stalled = self.progress.n_idle >= most_idle
        if not self.planner.is_whole(plan):
            self.planner.rough_steps = max(self.planner.rough_steps, len(self.progress.decrements))
        self.gained += step.decrease / self._reference()
        self.proved = max(self.proved - step.decrease, 1e-12 * self.proved)
        self.point, self.is_fresh, self.n_iter = step.point, False, self.n_iter + 1

    def _seek_proof(self, proposal: Proposal) -> float:
        """Try if it is expected to succeed. Return by what factor it is now expected to miss."""
        objective, point, curvature = self.objective, self.point, self.guide.curvature
        allowed, decrement = self.goal.tol * self._reference(), abs(proposal.decrement)
        if self.is_newton or self._is_proved():
            return math.inf
        own = curvature.expected_gap(objective, point, proposal)
        # Its own correction needs no Hessian, but the plain one may need few rows.
        is_tall = objective.rows.subsampling_for(0) > 2 * self.guide.plan.subsampling
        is_own = own * self.surprise <= allowed and not (is_tall and objective.penalty.is_smooth)
        plain = math.inf if is_own else plain_gap(objective, point, decrement)
        if plain * self.surprise <= allowed and not (self.n_failures and own < plain):
            slack = allowed / (decrement + 1e-300) * (not self.n_failures)
            expected, correction = plain, plain_correction(objective, point, slack)
        elif own * self.surprise <= allowed:
            expected, correction = own, curvature.correction(objective, point, proposal)
        else:
            return min(own, plain) * self.surprise / allowed
        gap = self._prove(correction)
        self.n_failures += 1
        factor = gap / allowed if gap < math.inf else INFEASIBLE_SURPRISE
        self.surprise = 2 * factor * allowed / (expected + 1e-300)
        return (
            math.inf if self.n_failures > 2 or (self.is_fresh and gap == math.inf) else 2 * factor
        )

    def _prove(self, correction: Correction) -> float:
        proof = prove(self.objective, self.point, correction)
        self.is_in_tail = self.is_newton and not proof.is_feasible
        if proof.gap < self.proved:
            self.proved, self.correction, self.cost = proof.gap, correction, proof.cost
        return proof.gap

    def _should_go_on(self, factor: float, decrement: float) -> bool:
        """Whether more steps are the cheaper way to a proof that would now miss by `factor`."""
        plan = self.guide.plan
        if not (factor < math.inf and decrement):
            return False
        to_go = self.progress.steps_to_gain(factor, decrement) if self.progress.decrements else 1
        if self.planner.is_whole(plan):
            return (
                min(to_go, math.log10(factor)) * plan.step_seconds
                < 2 * plan.build_seconds + plan.step_seconds
            )
        return self.objective.penalty.is_smooth or to_go <= PROVING_STEPS

    def _widen(self) -> bool:
        """Go on in float64; False if that is in use already."""
        if (precise := self.objective.in_float64()) is self.objective:
            return False
        self.objective, self.point = precise, precise.at(self.point.theta)
        return True

    def _escalate(self) -> bool:
        """False if nothing stronger is left."""
        planner, plan = self.planner, self.guide.plan
        if self.has_stalled and self._widen():
            self._rebuild(plan)
            return True
        if self.is_newton:
            self.n_restarts += 1
            self.is_newton, self.n_unresolved = False, 0
            self._rebuild(plan)
            return self.n_restarts <= MAX_RESTARTS
        exact, self.n_escalations = planner.exact(), self.n_escalations + 1
        is_resolved = self.guide.curvature.smallest_pivot > RESOLVED_PIVOT[np.float64]
        is_tried = planner.is_exact(plan) and (self.is_fresh or self.objective.loss.is_quadratic)
        if exact and is_resolved and not is_tried and self.n_escalations <= 2:
            newton_seconds = planner.newton(self._n_active())[1]
            is_cheaper = (
                exact.build_seconds < newton_seconds + USUAL_PRODUCTS * planner.pass_seconds
            )
            if planner.is_whole(plan) or (is_cheaper and self.objective.penalty.is_smooth):
                self._rebuild(exact)
                return True
        self._enter_newton()
        return True

    def _n_active(self) -> int:
        return int(np.count_nonzero(self.objective.penalty.is_active(self.point.theta)))

    def _enter_newton(self) -> None:
        self._widen()
        self.is_newton = True
        self._begin_anew(is_fresh=False)

    def _leave_newton(self) -> None:
        """Many columns that are nearly alike slow it down, and not a whole Hessian."""
        exact = self.planner.exact()
        is_due = exact and exact.build_seconds <= 2 * self.planner.spent
        if exact and is_due and not self.planner.is_exact(self.guide.plan):
            self.is_newton = self.is_struggling = False
            self._rebuild(exact)

    def _newton_step(self) -> Proposal:
        objective, planner, reference = self.objective, self.planner, self._reference()
        if self.has_stalled:
            return self.last_newton
        n_heavy, seconds, most_products = planner.newton(self._n_active())
        allowed = self.goal.tol * reference / 4
        step = newton_step(objective, self.point, n_heavy, allowed, most_products)
        planner.spent += seconds + step.n_products * planner.pass_seconds
        self.is_in_tail, self.is_struggling = False, step.is_cut_short
        is_short = step.proposal.decrement <= PROVING_GAIN * reference
        if step.correction and (is_short or objective.loss.is_quadratic):
            self._prove(step.correction)
        self.last_newton: Proposal = step.proposal
        return step.proposal
