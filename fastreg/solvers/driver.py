"""The one descent loop: propose a step, search along it, and stop on proof.

The cheapest curvature that makes progress steers, and its decrement only says when to ask for a
proof. Where it stalls, or no proof is in reach, Newton's step under the true Hessian takes over.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point
from fastreg.problem.settings import POLISHED_GAP, Goal

from .curvature.newton import PROVING_GAIN, newton_step
from .curvature.proposal import Proposal
from .factor import resolved_pivot
from .guide import Guide
from .line_search import FLAT_ENOUGH, search, through_tail
from .planning import Plan
from .progress import Progress
from .prover import Prover, Request
from .stopping import has_plain_proof, plain_gap

# Newton's step into an exponential tail leaves 1 / e of the slope, and longer ones save Hessians.
NEWTON_STEEPEST_END = 0.2
# An aim beyond the tolerance goes by the decrement, times this where steps are slow. A polished
# objective still leaves its square root in the coefficients, so steps go much further then.
SLOW_SHORTFALL, POLISHING = 8, 1e5
# Under the exact Hessian, so many slow steps mean that its factor is unresolved, or else a tail.
# Steps that gain more than this share are slow only because the loss is not yet quadratic.
CRAWLING_STEPS, CRAWLING_GAIN = 8, 1e-3
# Newton's step is damped once the search cuts it to the first share, and less so beyond the second.
# A search that finds no descent counts as the third.
SHORT_LENGTH, LONG_LENGTH, WALL_LENGTH = 0.1, 0.5, 1e-3
STALLED_STEPS, STALLED_NEWTON_STEPS, MAX_RESTARTS = 8, 3, 2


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
    reference: float  # the value at `theta`, or the goal's floor: what the gap is a share of
    prover: Prover
    exact: Array | slice  # the coordinates that the proof's factor resolved
    is_halted: bool = False


Watch = Callable[[Status], bool]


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
        self.guide, self.planner, self.prover = guide, guide.planner, Prover(guide)
        self.progress, self.reference = Progress(), max(point.value, goal.floor)
        self.is_newton = self.is_in_tail = self.is_struggling = self.has_stalled = False
        self.n_restarts = self.n_crawling = self.newton_effort = 0
        self.is_resolved = True  # unless the last of Newton's steps had to refine its factor
        self.damping = 0.0
        self.wanted = math.inf  # the decrement at which a proof is expected

    def run(self, watch: Watch | None) -> State:
        goal, objective = self.goal, self.objective
        # Only Newton's step can prove least squares on many free columns, and one step will do.
        is_linear = objective.loss.is_quadratic and objective.penalty.is_smooth
        if is_linear and goal.tol < math.inf and not has_plain_proof(objective):
            self._escalate()
        while True:
            proposal = self._newton_step() if self.is_newton else self._propose()
            decrement, reference = abs(proposal.decrement), self.reference
            if proposal.left <= goal.aim * (lower := max(self.point.value - decrement, goal.floor)):
                self.n_iter += 1
                return self._state(proposal.left / lower)._replace(
                    theta=proposal.target, reference=lower, exact=slice(None)
                )
            # A partial step leaves no exact zeros.
            is_ragged = self.progress.last_length < 1 and not self.objective.penalty.is_smooth
            is_near = self.has_stalled or (decrement <= self._aimed(decrement) and not is_ragged)
            flags = is_near, self.is_in_tail, self.is_struggling
            status = self.objective, self.point, proposal, self.guide, self.n_iter, reference
            if watch and watch(Status(*status, *flags)):
                return self._state(math.inf)._replace(is_halted=True)
            is_spent = self.n_iter >= goal.max_iter
            if is_near or is_spent:
                miss = self._seek_proof(proposal, may_step=not (is_spent or self.has_stalled))
                if not miss:
                    return self._state(self.prover.gap / reference)
                if self.has_stalled or is_spent or (miss == math.inf and not self.is_newton):
                    if is_spent or not self._escalate():
                        return self._state(self._estimate(decrement))
                    continue
                self.wanted = decrement / miss
            self._step(proposal)
            is_exact = objective.loss.is_quadratic or decrement <= math.sqrt(goal.aim) * reference
            if self.is_newton and is_exact and self._is_proved():
                return self._state(self.prover.gap / self.reference)
            if self.is_struggling:
                self._try_exact_steps()

    def _aimed(self, decrement: float) -> float:
        """The decrement at which the aim is taken to be reached."""
        goal, progress = self.goal, self.progress
        margin: float = 2 if goal.aim >= goal.tol or progress.is_fast(decrement) else SLOW_SHORTFALL
        if goal.aim <= POLISHED_GAP and not progress.n_idle:
            margin = POLISHING
        return goal.aim * self.reference / margin

    def _is_proved(self) -> bool:
        self.prover.gap = min(self.prover.gap, self.point.value)  # no objective is below 0
        return self.prover.gap <= self.goal.tol * self.reference

    def _state(self, gap: float) -> State:
        point, correction = self.point, self.prover.correction
        exact = correction.exact if correction and self.is_resolved else slice(0)
        progress = self.n_iter, gap, self.reference
        return State(self.objective, point, point.theta, self.guide, *progress, self.prover, exact)

    def _estimate(self, decrement: float) -> float:
        """For a point without proof."""
        plain = plain_gap(self.objective, self.point, decrement, self.objective.penalty.is_free)
        bound = min(self.prover.gap, plain)
        if not bound < self.point.value / 2:
            bound = min(100 * decrement, self.point.value)
        return max(bound / self.reference, 2 * self.goal.tol)

    def _propose(self) -> Proposal:
        """With new curvature, if the last steps were slow and it pays."""
        guide, goal = self.guide, self.goal
        proposal = guide.curvature.propose(self.objective, self.point, goal.aim * self.reference)
        decrement = abs(proposal.decrement)
        is_unresolved = guide.curvature.smallest_pivot < resolved_pivot(self.objective.data)
        if is_unresolved and self._widen():
            return self._propose()
        if not decrement < math.inf:
            self.has_stalled = True
            return Proposal(np.zeros(len(proposal.step)), self.point.theta, self.point.value)
        is_fresh = guide.built_at is self.point.theta or not self.progress.decrements
        if is_fresh or self.has_stalled or self.progress.is_fast(decrement):
            return proposal
        if (miss := decrement / (min(self._aimed(decrement), self.wanted) + 1e-300)) <= 1:
            return proposal
        is_suspect = decrement < (CRAWLING_GAIN if is_unresolved else goal.tol) * self.reference
        is_recent = is_unresolved or guide.age < 3 * guide.plan.build_seconds
        self.n_crawling += is_suspect and is_recent and self.planner.is_exact(guide.plan)
        if self.n_crawling > CRAWLING_STEPS and goal.tol < math.inf:
            self._escalate()
            return self._newton_step()
        if plan := guide.renewal(self.progress.steps_to_gain(decrement, miss)):
            guide.rebuild(plan, self.objective, self.point)
            return self._propose()
        return proposal

    def _step(self, proposal: Proposal) -> None:
        guide, plan, steepest_end = self.guide, self.guide.plan, FLAT_ENOUGH
        is_costly = self.planner.is_exact(plan) and plan.build_seconds > 2 * plan.step_seconds
        is_fresh = guide.built_at is self.point.theta and self.objective.penalty.is_smooth
        if self.is_newton or (is_fresh and is_costly):
            steepest_end = 0 if self.is_in_tail else NEWTON_STEEPEST_END
        step = search(self.objective, self.point, proposal, steepest_end)
        may_damp = self.is_newton and not self.objective.loss.is_quadratic
        if may_damp:
            self._adapt_damping(proposal, step.length or WALL_LENGTH)
        if self.is_in_tail and (step.point is None or (step.is_noise and step.length < 1)):
            step = through_tail(self.objective, self.point, proposal) or step
        guide.spend(step.n_passes)
        if step.point is None:
            self.progress.n_idle += 1
            self.has_stalled = not may_damp or self.progress.n_idle >= STALLED_NEWTON_STEPS
            return
        if not self.is_newton:
            taken = proposal.step if step.length == 1 else step.length * proposal.step
            guide.curvature.learn(self.point, step.point, taken)
        self.progress.add(proposal.decrement, step.length, step.is_noise)
        most_idle = STALLED_NEWTON_STEPS if self.is_newton else STALLED_STEPS
        self.has_stalled = self.progress.n_idle >= most_idle
        if not self.planner.is_whole(plan):
            n_steps = len(self.progress.decrements)
            self.planner.inexact_steps = max(self.planner.inexact_steps, n_steps)
        guide.gained += step.decrease / self.reference
        self.prover.follow(step.decrease, self.goal.tol * self.reference)
        self.point, self.n_iter = step.point, self.n_iter + 1
        self.reference = max(step.point.value, self.goal.floor)

    def _adapt_damping(self, proposal: Proposal, length: float) -> None:
        """Saturated rows have no curvature to keep a step from running into them."""
        size = float(np.sum((proposal.step * self.objective.spreads) ** 2))
        curvature = 2 * proposal.decrement / (size + 1e-300)
        if length < SHORT_LENGTH:
            self.damping = curvature / length
        elif proposal.decrement <= PROVING_GAIN * self.reference:
            self.damping = 0.0
        elif length > LONG_LENGTH:
            self.damping /= 10 if self.damping > curvature / 10 else 100

    def _seek_proof(self, proposal: Proposal, may_step: bool) -> float:
        """0 once the point is proved, and else as `Prover.seek`."""
        if self._is_proved() or self.is_newton:
            return 0.0 if self._is_proved() else math.inf
        steps_to_gain = partial(self.progress.steps_to_prove, abs(proposal.decrement))
        request = Request(self.objective, self.point, proposal, self.goal.tol * self.reference)
        return self.prover.seek(request, steps_to_gain if may_step else lambda _: math.inf)

    def _take_float64(self) -> bool:
        """False if that is in use already."""
        if (precise := self.objective.in_float64()) is self.objective:
            return False
        self.objective, self.point = precise, precise.at(self.point.theta)
        return True

    def _widen(self) -> bool:
        """The same, with curvature in float64 too."""
        if is_new := self._take_float64():
            self._restart(self.guide.plan)
        return is_new

    def _restart(self, plan: Plan) -> None:
        self.guide.rebuild(plan, self.objective, self.point)
        self.progress, self.n_crawling, self.damping = Progress(), 0, 0.0
        self.is_newton = self.is_struggling = self.is_in_tail = self.has_stalled = False

    def _escalate(self) -> bool:
        """False if nothing stronger is left."""
        if self.has_stalled and self._widen():
            return True
        if self.is_newton:
            self.n_restarts += 1
            self._restart(self.guide.plan)
            return self.n_restarts <= MAX_RESTARTS
        self._take_float64()
        # Under L1, inexact steps usually lack only the digits for a proof.
        is_easy = not (
            self.has_stalled or self.objective.penalty.is_smooth or self.guide.plan.n_heavy
        )
        self.newton_effort = max(self.newton_effort, 0 if is_easy else 2)
        self.is_newton, self.progress, self.has_stalled = True, Progress(), False
        return True

    def _try_exact_steps(self) -> None:
        """Many columns that are nearly alike slow conjugate gradients, and not a whole Hessian."""
        exact = self.planner.exact()
        is_due = exact and exact.build_seconds <= 2 * self.planner.spent
        if exact and is_due and not self.planner.is_exact(self.guide.plan):
            self._restart(exact)

    def _newton_step(self) -> Proposal:
        objective, planner = self.objective, self.planner
        if self.has_stalled:
            return self.last_newton
        n_heavy, seconds, most_products = planner.newton(self.point, self.newton_effort < 2)
        allowed = self.goal.tol * self.reference / 4
        step = newton_step(objective, self.point, n_heavy, allowed, most_products, self.damping)
        planner.spent += seconds + step.n_products * planner.pass_seconds
        self.is_in_tail, self.is_struggling = False, step.is_cut_short
        self.is_resolved = step.smallest_pivot > resolved_pivot(objective.data)
        self.newton_effort += 1 + step.is_cut_short
        is_short = step.proposal.decrement <= PROVING_GAIN * self.reference
        if step.correction and (is_short or objective.loss.is_quadratic):
            proof = self.prover.check(objective, self.point, step.correction)
            self.is_in_tail = not (proof.is_feasible or self.damping)
            if self.is_in_tail and step.damped:
                self.prover.check(objective, self.point, step.damped())
        self.last_newton: Proposal = step.proposal
        return step.proposal
