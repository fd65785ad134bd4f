"""What the driver asks of a model of the curvature, and what it gets."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point


class Proposal(NamedTuple):
    step: Array
    target: Array  # theta + step, with exact zeros and bounds
    decrement: float  # the decrease that the model promises
    left: float = math.inf  # a proved bound on the gap at the target, if no pass is needed for it


class Correction(NamedTuple):
    """A step by which to move the rows' residuals, so that they make a good dual point."""

    step: Array
    target: Array
    exact: Array | slice  # the coordinates whose optimality conditions then hold
    sample: Objective  # the rows that move
    anchor: Array | None = None  # where their curvature was taken, if not at the point itself
    floor: Array | None = None  # see `Penalty.gap`
    cost: float = 0.0  # of a further step that is known to move no other slope


class Curvature(ABC):
    """It serves one set of coordinates, under any penalty that is as smooth as the first."""

    smallest_pivot = 1.0  # of its factors, as a share of the diagonal
    can_prove = False

    @abstractmethod
    def propose(self, objective: Objective, point: Point, negligible: float) -> Proposal:
        """A decrease that is `negligible` may end the fit."""

    @abstractmethod
    def learn(self, start: Point, end: Point, step: Array) -> None:
        """From the change of gradient over a step."""

    def follow(self, objective: Objective) -> None:
        """To another penalty, if it depends on that."""
        return

    def lessons(self) -> object:
        """What it has learnt, if a model of the same kind can go on from that."""
        return None

    def expected_gap(self, objective: Objective, point: Point, proposal: Proposal) -> float:
        """What `correction` would prove, were the curvature still right."""
        return math.inf

    def correction(
        self, objective: Objective, point: Point, proposal: Proposal, allowed: float
    ) -> Correction:
        raise NotImplementedError
