"""Preconditioned L-BFGS, for smooth penalties. With a fresh, whole Hessian its step is Newton's."""

import math
from collections import deque

from scipy.linalg.blas import daxpy, ddot

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point

from ..factor import resolved_pivot
from .block import Block, BlockFactor
from .kronecker import Kronecker
from .level_shifts import LevelShifts
from .proposal import Correction, Curvature, Proposal

# A rough preconditioner's scale takes a second solve, and settles within this many steps.
SETTLED_AGE = 4


class QuasiNewton(Curvature):
    def __init__(
        self,
        objective: Objective,
        model: Block | Kronecker,
        n_pairs: int,
        lessons: object,
    ) -> None:
        """Earlier pairs still correct a model that is not the whole Hessian."""
        self.model, self.scale = model, 1.0
        self.is_whole = model.is_whole
        self._factorise(objective)
        self.can_prove = isinstance(model, Block) and len(model.heavy) > 0
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=n_pairs)
        if isinstance(lessons, deque) and not self.is_whole:
            self.pairs += lessons

    def lessons(self) -> object:
        return self.pairs

    def learn(self, start: Point, end: Point, step: Array) -> None:
        self._add(step, end.slopes - start.slopes)

    def _add(self, step: Array, change: Array) -> None:
        if (curvature := ddot(step, change)) > 0:
            self.pairs.append((step, change, curvature))

    def _follow(self, objective: Objective) -> None:
        """To another penalty, if it has one."""
        if objective.penalty is self.penalty:
            return
        pairs, increase = list(self.pairs), objective.penalty.l2 - self.penalty.l2
        self.pairs.clear()
        for step, change, _ in pairs:
            self._add(step, change + increase * step)
        self._factorise(objective)

    def _factorise(self, objective: Objective) -> None:
        self.penalty, self.age = objective.penalty, 0
        self.shifts = None if self.is_whole else LevelShifts(objective)
        self.preconditioner = self.model.factorised(objective)
        self.smallest_pivot = self.preconditioner.smallest_pivot

    def propose(self, objective: Objective, point: Point, negligible: float) -> Proposal:
        self._follow(objective)
        rest, shares, solve = -point.slopes, [], self.preconditioner.solve
        for step, change, curvature in reversed(self.pairs):
            shares.append(ddot(step, rest) / curvature)
            daxpy(change, rest, a=-shares[-1])
        direction = solve(rest)
        if self.pairs and not self.is_whole:
            if self.age < SETTLED_AGE or self.age % SETTLED_AGE == 0:
                _, change, curvature = self.pairs[-1]
                promised = ddot(change, solve(change))
                self.scale = curvature / promised if promised > 0 else 1.0
            direction *= self.scale
        if self.shifts:
            self.shifts.settle(direction, rest)
        self.age += 1
        for step, change, curvature in self.pairs:
            daxpy(step, direction, a=shares.pop() - ddot(change, direction) / curvature)
        return Proposal(direction, point.theta + direction, -ddot(point.slopes, direction) / 2)

    def expected_gap(self, objective: Objective, point: Point, proposal: Proposal) -> float:
        self._follow(objective)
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
