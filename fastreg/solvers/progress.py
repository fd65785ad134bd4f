"""A descent's own record: how fast it converges, and whether it has stalled. It only steers."""

import math

# After a decrement that shrinks to this share of the last, better curvature would not pay.
FAST = 0.04
# The compiled solvers take a rise of the objective by this share for rounding.
TOLERATED_RISE = 1e-13
# Without a record, a step is taken to shrink the decrement by this factor.
USUAL_SHRINKING = 10


class Progress:
    def __init__(self) -> None:
        self.decrements: list[float] = []
        self.last_length, self.n_idle, self.lowest = 1.0, 0, math.inf

    def add(self, decrement: float, length: float, is_noise: bool) -> None:
        """For a step that had promised `decrement`. A gain `is_noise` if rounding could hide it."""
        self.decrements.append(max(decrement, 1e-300))
        self.last_length = length
        self.n_idle = self.n_idle + 1 if is_noise and decrement >= self.lowest else 0
        self.lowest = min(self.lowest, decrement)

    def is_fast(self, decrement: float) -> bool:
        is_whole = abs(self.last_length - 1) < 0.05
        return bool(self.decrements) and is_whole and decrement <= FAST * self.decrements[-1]

    def steps_to_gain(self, decrement: float, factor: float, n_recent: int = 2) -> float:
        """At the rate of the recent steps, or with 0 of all."""
        recent = self.decrements[-n_recent:]
        if not recent or not 0 < decrement < recent[0]:
            return math.inf
        return len(recent) * math.log(factor) / math.log(recent[0] / decrement)

    def steps_to_prove(self, decrement: float, factor: float) -> float:
        """The same, for a choice that a few bad steps should not upset."""
        if not self.decrements:
            return math.log(factor, USUAL_SHRINKING)
        return min(self.steps_to_gain(decrement, factor, n_recent) for n_recent in (4, 16, 0)) + 0.5
