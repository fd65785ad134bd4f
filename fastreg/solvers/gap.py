"""Estimates the distance to the optimum from a descent's own record.

The decrement, g^T P^-1 g / 2, is that distance if P is the Hessian. Otherwise the record shows by
how much it has understated the decrease that later came.
"""

import math

# A decrement that shrinks to this share of the last shows a preconditioner that can be trusted.
FAST = 0.04
# On top of the worst understatement seen so far.
SAFETY = 8.0
FEWEST_STEPS = 4
# Newton's decrement is this small a share of the value only once rounding has taken over.
ROUNDING_LEVEL = 1e-19
STALLED_STEPS = 8


class Progress:
    def __init__(self) -> None:
        self.decrements: list[float] = []
        self.decreases: list[float] = []
        self.took_whole_step = False
        self.n_idle = self.n_restarts = 0
        self.lowest = math.inf

    def add(self, decrement: float, decrease: float, length: float, value: float) -> None:
        self.decrements.append(decrement)
        self.decreases.append(decrease)
        self.took_whole_step = abs(length - 1) < 0.05
        is_idle = decrement >= self.lowest and decrease < 1e-14 * value
        self.n_idle = self.n_idle + 1 if is_idle else 0
        self.lowest = min(self.lowest, decrement)

    def has_stalled(self) -> bool:
        return self.n_idle >= STALLED_STEPS

    def restart(self) -> None:
        self.n_idle, self.lowest, self.took_whole_step = 0, math.inf, False
        self.n_restarts += 1

    def contraction(self, decrement: float) -> float:
        return decrement / self.decrements[-1] if self.took_whole_step else math.inf

    def steps_to_gain(self, factor: float, decrement: float) -> float:
        """At the recent rate."""
        recent = self.decrements[-2:]
        if not recent or not 0 < decrement < recent[0]:
            return math.inf
        return len(recent) * math.log(factor) / math.log(recent[0] / decrement)

    @staticmethod
    def newton_gap(relative_decrement: float) -> float:
        """While Newton's steps converge slowly, some rows are in the loss's exponential tail. If
        those hold outliers, their curvature hides what the others have yet to gain."""
        return 2 * relative_decrement if relative_decrement < ROUNDING_LEVEL else math.inf

    def calibrated_gap(self, decrement: float, value: float) -> float:
        if len(self.decrements) < FEWEST_STEPS:
            return value * self.newton_gap(decrement / value)
        return self.settled_gap(decrement)

    def settled_gap(self, decrement: float) -> float:
        """The decrement, times the most by which one of the later half fell short."""
        if not decrement > 0:
            decrement = self.decrements[-1] if self.decrements else math.inf
        gained, shortfall = decrement, 1.0
        for at in range(len(self.decrements) - 1, max(len(self.decrements) // 2 - 3, -1), -1):
            gained += self.decreases[at]
            shortfall = max(shortfall, gained / self.decrements[at])
        return SAFETY * shortfall * decrement
