"""Finds the cheapest way to a proof, counting the steps that each would still need.

plain      a correction in the free coordinates alone; the penalty must bound all the others
witness    a correction under curvature that is at hand, which fails if that is too stale
fresh      a new witness, from a subsample if that serves
Newton     the driver's last resort
"""

import math
from collections.abc import Callable

from fastreg.data.costs import CALL_SECONDS
from fastreg.problem.objective import Objective, Point

from .curvature.proposal import Correction, Proposal
from .guide import Guide
from .stopping import Proof, plain_correction, plain_gap, plain_subsampling, prove

# A dual step costs this many passes.
DUAL_PASSES = 1.7
PLAIN_SECONDS = 6 * CALL_SECONDS
# The chance that a witness is too stale grows with the share of the objective gained since; by
# this share, it fails every other time.
STALE_GAIN, LEAST_CHANCE = 5e-3, 0.25
# A fresh witness that expects this many times what its rows should give has missed some columns.
MISSING_COLUMNS = 30
MAX_ATTEMPTS = 8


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

    def seek(
        self,
        objective: Objective,
        point: Point,
        proposal: Proposal,
        allowed: float,
        steps_to_gain: Callable[[float], float],
    ) -> float:
        """Prove `allowed` if the cheapest way is expected to. Return the factor by which the
        decrement must first shrink, or infinity if Newton's step is cheaper."""
        guide, planner, decrement = self.guide, self.guide.planner, abs(proposal.decrement)
        slack = allowed / (decrement + 1e-300)
        while self.gap > allowed and self.n_attempts < MAX_ATTEMPTS:
            ways, plan, witness = [], None, guide.witness
            if witness:
                gained = 0 if objective.loss.is_quadratic else guide.gained - witness.gained
                chance = max(STALE_GAIN / (STALE_GAIN + gained), LEAST_CHANCE)
                seconds = DUAL_PASSES * planner.pass_seconds / witness.subsampling + CALL_SECONDS
                ways.append((seconds / chance, "witness"))
            is_obvious = ways and ways[0][0] < PLAIN_SECONDS and slack > 4 and not self.n_attempts
            if not (
                is_obvious
                and witness
                and witness.subsampling == 1
                and guide.plan.n_heavy == objective.size
            ):
                subsampling = (
                    plain_subsampling(objective, slack) if self.surprises["plain"] == 1 else 1
                )
                ways.append(
                    (
                        PLAIN_SECONDS + (DUAL_PASSES + 1) * planner.pass_seconds / subsampling,
                        "plain",
                    )
                )
                if plan := planner.witness(guide.plan, slack, guide.subsamples_prove):
                    ways.append(
                        (plan.build_seconds + planner.pass_seconds / plan.subsampling, "fresh")
                    )
            best, chosen, factor = math.inf, "", math.inf
            for seconds, way in sorted(ways):
                if seconds >= best:
                    break
                if way == "plain":
                    expected = plain_gap(objective, point, decrement)
                elif way == "witness" and witness:
                    expected = witness.curvature.expected_gap(objective, point, proposal)
                elif plan:
                    expected = (plan.subsampling + 1) * decrement
                    if guide.plan.subsampling == 1 and guide.plan.n_heavy:  # as in the steering one
                        expected += guide.curvature.expected_gap(objective, point, proposal)
                        expected -= 2 * decrement
                miss = expected * self.surprises[way] / allowed
                # Where L1 alone bounds the slopes, the gap goes with the root of the decrement.
                miss *= miss if way == "plain" and objective.penalty.is_pure_l1 else 1
                total = seconds + (miss > 1 and steps_to_gain(miss) * guide.plan.step_seconds)
                if total < best and miss < math.inf:
                    best, chosen, factor, promised = total, way, miss, expected
            if not chosen or (
                best > planner.pass_seconds * 2 * DUAL_PASSES
                and best
                > planner.newton_seconds(point, guide.plan, factor > 1 and steps_to_gain(factor))
            ):
                return math.inf
            if factor > 1:
                return factor
            self.n_attempts += 1
            if chosen == "plain":
                correction = plain_correction(objective, point, subsampling)
            elif chosen == "witness" and witness:
                correction = witness.curvature.correction(objective, point, proposal, allowed)
            elif plan:
                guide.renew_witness(plan, objective, point)
                self.surprises["witness"] = 1.0
                assert guide.witness is not None
                curvature = guide.witness.curvature
                expected = curvature.expected_gap(objective, point, proposal)
                if not expected <= MISSING_COLUMNS * max(promised, allowed):
                    self._give_up_fresh()
                self.surprises["fresh"] *= max(min(expected / allowed, MISSING_COLUMNS), 1)
                continue
            gap = self.check(objective, point, correction).gap
            self.surprises[chosen] = 2 * gap / (promised + 1e-300)
            if chosen == "witness" and witness and gap > MISSING_COLUMNS * allowed:
                if witness.theta is point.theta or objective.loss.is_quadratic:
                    self._give_up_fresh()
                guide.witness = None
        return 0.0 if self.gap <= allowed else math.inf

    def _give_up_fresh(self) -> None:
        """A fresh witness has failed: next take all rows, or else none."""
        assert self.guide.witness is not None
        if self.guide.witness.subsampling > 1:
            self.guide.subsamples_prove = False
        else:
            self.surprises["fresh"] = math.inf
