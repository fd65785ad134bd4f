"""Preconditioned L-BFGS, for smooth penalties. With a fresh, whole Hessian its step is Newton's."""

import math

import numpy as np
from scipy.linalg.blas import ddot

from fastreg.data.rows import Array
from fastreg.problem._vectors import dot, multiply_add
from fastreg.problem.objective import Objective, Point

from ..factor import RESOLVED_PIVOT, resolved_pivot
from ._history import History
from .block import Block, BlockFactor
from .kronecker import Kronecker
from .level_shifts import LevelShifts
from .proposal import Correction, Curvature, Proposal

# An inexact preconditioner's scale takes a second solve, and settles within this many steps.
SETTLED_AGE = 4
# Pairs of this many parameters are kept in float32, if sizes are within this factor of 1.
FLOAT32_SIZE, FLOAT32_RANGE = 2048, 1e12


class QuasiNewton(Curvature):
    def __init__(
        self,
        objective: Objective,
        model: Block | Kronecker,
        n_pairs: int,
        lessons: object,
    ) -> None:
        """Earlier pairs still correct a model that is not the whole Hessian."""
        self.model, self.scale, self.n_threads = model, 1.0, objective.rows.n_threads
        self.is_whole = model.is_whole
        self._factorise(objective)
        self.can_prove = isinstance(model, Block) and len(model.heavy) > 0
        in_float32 = _suits_float32(objective, self.smallest_pivot)
        self.pairs = History(objective.size, n_pairs, in_float32, self.n_threads)
        if isinstance(lessons, History) and lessons.is_float32 <= in_float32 and not self.is_whole:
            self.pairs = lessons

    def lessons(self) -> object:
        """It may go on as a witness, which must leave the pairs alone."""
        pairs, self.pairs = self.pairs, History(0, 0, False, None)
        return pairs

    def learn(self, start: Point, end: Point, step: Array) -> None:
        change, _ = multiply_add(-1.0, start.slopes, end.slopes, None, self.n_threads)
        if (curvature := dot(step, change, self.n_threads)) > 0:
            self.pairs.add(step, change, curvature)

    def follow(self, objective: Objective) -> None:
        if objective.penalty is not self.penalty:
            self.pairs.raise_curvature(objective.penalty.l2 - self.penalty.l2)
            self._factorise(objective)

    def _factorise(self, objective: Objective) -> None:
        self.penalty, self.age = objective.penalty, 0
        self.shifts = None if self.is_whole else LevelShifts(objective)
        self.preconditioner = self.model.factorised(objective)
        self.smallest_pivot = self.preconditioner.smallest_pivot

    def propose(self, objective: Objective, point: Point, negligible: float) -> Proposal:
        self.follow(objective)
        solve, n_threads = self.preconditioner.solve, self.n_threads
        rest, _ = multiply_add(-1.0, point.slopes, None, None, n_threads)
        self.pairs.take_out(rest)
        direction = solve(rest)
        if not self.is_whole:
            is_due = self.age < SETTLED_AGE or self.age % SETTLED_AGE == 0
            if is_due and self.pairs.last:
                change, curvature = self.pairs.last
                promised = dot(change, solve(change), n_threads)
                self.scale = curvature / promised if promised > 0 else 1.0
            direction *= self.scale
        if self.shifts:
            self.shifts.settle(direction, rest)
        self.age += 1
        self.pairs.put_back(direction)
        target, slope = multiply_add(1.0, direction, point.theta, point.slopes, n_threads)
        return Proposal(direction, target, -slope / 2)

    def expected_gap(self, objective: Objective, point: Point, proposal: Proposal) -> float:
        self.follow(objective)
        factor = self.preconditioner
        assert isinstance(factor, BlockFactor)
        data = factor.block.sample.data
        if factor.smallest_pivot < resolved_pivot(data):
            return math.inf
        step, left = factor.eliminate(point.slopes)
        cost = (data.scale + 1) * ddot(step, point.slopes) / 2
        return float(cost + objective.penalty.gap(point.theta, left, point.loss))

    def correction(
        self, objective: Objective, point: Point, proposal: Proposal, allowed: float
    ) -> Correction:
        factor = self.preconditioner
        assert isinstance(factor, BlockFactor)
        step, block = -factor.eliminate(point.slopes)[0], factor.block
        return Correction(step, point.theta + step, factor.exact, block.sample, block.anchor)


def _suits_float32(objective: Objective, smallest_pivot: float) -> bool:
    """It halves the pairs' traffic. A nearly singular preconditioner would magnify its rounding."""
    if objective.size < FLOAT32_SIZE or smallest_pivot < RESOLVED_PIVOT[np.float32]:
        return False
    spreads, largest_l2 = objective.data.spreads, objective.penalty.l2.max()
    is_in_range = (
        spreads.min() > 1 / FLOAT32_RANGE and max(spreads.max(), largest_l2) < FLOAT32_RANGE
    )
    return bool(is_in_range and objective.loss.can_separate)
