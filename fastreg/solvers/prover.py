"""Finds the cheapest way to a proof, counting the steps that each would still need.

plain      a correction in the free coordinates and a few more; the penalty bounds the others
witness    a correction under curvature that is at hand, which fails if that is too stale
fresh      a new witness, from a subsample if that serves
Newton     the driver's last resort
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fastreg.data.costs import CALL_SECONDS
from fastreg.problem.objective import Objective, Point

from .curvature.proposal import Correction, Proposal
from .factor import resolved_pivot
from .guide import Guide, Witness
from .planning import Plan
from .stopping import Proof, plain_correction, plain_gap, plain_subsampling, prove

# A dual step costs this many passes, and a plain correction this much besides.
DUAL_PASSES = 1.7
PLAIN_SECONDS = 6 * CALL_SECONDS
# The chance that a witness is too stale grows with the share of the objective gained since; by
# this share, it fails every other time.
STALE_WITNESS_GAIN, LEAST_CHANCE = 5e-3, 0.25
# A fresh witness that expects this many times what its rows should give has missed some columns.
MISSING_COLUMNS = 30
MAX_ATTEMPTS = 8


class Request(NamedTuple):
    objective: Objective
    point: Point
    proposal: Proposal
    allowed: float  # the gap to prove


class Way(NamedTuple):
    seconds: float
    name: str
    expected_gap: Callable[[], float]
    attempt: Callable[[float], None]  # given what was expected


class Prover:
    """`gap` bounds that of the descent's point. It began as the `proof` of an earlier `point`."""

    point: Point
    proof: Proof

    def __init__(self, guide: Guide) -> None:
        self.guide, self.gap, self.n_attempts = guide, math.inf, 0
        self.correction: Correction | None = None
        self.surprises = {"plain": 1.0, "witness": 1.0, "fresh": 1.0}

    def check(self, objective: Objective, point: Point, correction: Correction) -> Proof:
        proof = prove(objective, point, correction)
        if proof.gap < self.gap:
            self.gap, self.correction, self.proof, self.point = proof.gap, correction, proof, point
        return proof

    def follow(self, decrease: float, allowed: float) -> None:
        """After a step. One that gains far more than the gap refutes the curvature it assumed."""
        is_refuted = decrease > 2 * self.gap + allowed
        self.gap = math.inf if is_refuted else max(self.gap - decrease, 1e-12 * self.gap)

    def seek(self, request: Request, steps_to_gain: Callable[[float], float]) -> float:
        """Prove the gap, if the cheapest way is expected to, and return 0. Or else return the
        factor by which the decrement must first shrink; infinity if Newton's step is cheaper."""
        guide, planner = self.guide, self.guide.planner
        while self.gap > request.allowed and self.n_attempts < MAX_ATTEMPTS:
            least, best = math.inf, None
            for way in sorted(self._ways(request)):
                if way.seconds >= least:
                    break
                expected = way.expected_gap()
                miss = expected * self.surprises[way.name] / request.allowed
                if way.name == "plain" and request.objective.penalty.is_pure_l1:
                    miss *= miss  # that gap goes with the root of the decrement
                n_steps = 0 if miss <= 1 else steps_to_gain(miss) if miss < math.inf else math.inf
                if (seconds := way.seconds + n_steps * guide.plan.step_seconds) < least:
                    least, best = seconds, (way, expected, miss, n_steps)
            if best is None:
                return math.inf
            way, expected, miss, n_steps = best
            is_dear = least > 2 * DUAL_PASSES * planner.pass_seconds
            if is_dear and least > planner.newton_seconds(request.point, guide.plan, n_steps):
                return math.inf
            if miss > 1:
                return miss
            self.n_attempts += 1
            way.attempt(expected)
        return 0.0 if self.gap <= request.allowed else math.inf

    def _ways(self, request: Request) -> list[Way]:
        guide, ways = self.guide, []
        slack = request.allowed / (abs(request.proposal.decrement) + 1e-300)
        if witness := guide.witness:
            ways.append(self._by_witness(request, witness))
            is_sure = guide.planner.is_exact(guide.plan) and slack > 4 and not self.n_attempts
            if is_sure and witness.subsampling == 1 and ways[0].seconds < PLAIN_SECONDS:
                return ways  # to weigh the others would cost more
        ways.append(self._plainly(request, slack))
        # A new factor would find the same collinear columns, and no penalty bounds them.
        is_collinear = guide.curvature.smallest_pivot < resolved_pivot(request.objective.data)
        if is_collinear and guide.plan.n_heavy and request.objective.penalty.is_free.all():
            return ways
        if plan := guide.planner.witness(guide.plan, slack, guide.subsamples_prove):
            ways.append(self._by_fresh_witness(request, plan))
        return ways

    def _try(self, request: Request, name: str, correction: Correction, expected: float) -> float:
        gap = self.check(request.objective, request.point, correction).gap
        self.surprises[name] = 2 * gap / (expected + 1e-300)
        return gap

    def _plainly(self, request: Request, slack: float) -> Way:
        (objective, point, proposal, _), planner = request, self.guide.planner
        is_corrected, subsampling = objective.penalty.is_free, 1
        if self.surprises["plain"] == 1:
            is_corrected = is_corrected if self.guide.plan.n_heavy else planner.plainly_corrected
            subsampling = plain_subsampling(objective, slack, is_corrected)

        def attempt(expected: float) -> None:
            correction = plain_correction(objective, point, subsampling, is_corrected)
            self._try(request, "plain", correction, expected)

        seconds = PLAIN_SECONDS + (DUAL_PASSES + 1) * planner.pass_seconds / subsampling
        expected_gap = partial(plain_gap, objective, point, abs(proposal.decrement), is_corrected)
        return Way(seconds, "plain", expected_gap, attempt)

    def _by_witness(self, request: Request, witness: Witness) -> Way:
        guide, is_constant = self.guide, request.objective.loss.is_quadratic

        def attempt(expected: float) -> None:
            gap = self._try(request, "witness", witness.curvature.correction(*request), expected)
            if gap > MISSING_COLUMNS * request.allowed:
                if witness.theta is request.point.theta or is_constant:
                    self._give_up(witness)
                guide.witness = None

        gained = 0 if is_constant else guide.gained - witness.gained
        chance = max(STALE_WITNESS_GAIN / (STALE_WITNESS_GAIN + gained), LEAST_CHANCE)
        seconds = DUAL_PASSES * guide.planner.pass_seconds / witness.subsampling + CALL_SECONDS
        return Way(
            seconds / chance,
            "witness",
            lambda: witness.curvature.expected_gap(*request[:3]),
            attempt,
        )

    def _by_fresh_witness(self, request: Request, plan: Plan) -> Way:
        guide, decrement = self.guide, abs(request.proposal.decrement)

        def expected_gap() -> float:
            """As that of the steering curvature, if it has the same block from all rows."""
            if guide.plan.subsampling == 1 and guide.plan.n_heavy:
                return (
                    guide.curvature.expected_gap(*request[:3]) + (plan.subsampling - 1) * decrement
                )
            return (plan.subsampling + 1) * decrement

        def attempt(expected: float) -> None:
            witness = guide.renew_witness(plan, request.objective, request.point)
            gap = witness.curvature.expected_gap(*request[:3])
            if not gap <= MISSING_COLUMNS * max(expected, request.allowed):
                self._give_up(witness)
            self.surprises["witness"] = 1.0
            self.surprises["fresh"] *= max(min(gap / request.allowed, MISSING_COLUMNS), 1)

        seconds = plan.build_seconds + guide.planner.pass_seconds / plan.subsampling
        return Way(seconds, "fresh", expected_gap, attempt)

    def _give_up(self, fresh: Witness) -> None:
        """It has failed: next take all rows, or else none."""
        if fresh.subsampling > 1:
            self.guide.subsamples_prove = False
        else:
            self.surprises["fresh"] = math.inf
