"""Guesses a path's next fit by the parabola through its last three, in the log of the strength.

Where classes are nearly separated the coefficients grow in step with that logarithm, and curvature
from the last fit falls far short of the next.
"""

import math
from collections import deque

import numpy as np

from fastreg.data.rows import Array

# After a quicker solve, the step that its curvature proposes is as good.
FEWEST_STEPS = 4
# The next strength may be this many times as far from the last as any other two neighbours are.
LONGEST_REACH = 2.0


class Trail:
    def __init__(self) -> None:
        self.fits: deque[tuple[float, Array]] = deque(maxlen=3)
        self.was_slow = False

    def add(self, strength: float, theta: Array, n_steps: int) -> None:
        self.was_slow = n_steps >= FEWEST_STEPS or (self.was_slow and n_steps > FEWEST_STEPS / 2)
        if strength > 0:
            self.fits.append((math.log(strength), theta))

    def guess(self, strength: float) -> Array | None:
        if not (self.was_slow and len(self.fits) == 3 and strength > 0):
            return None
        (a, first), (b, second), (c, third), at = *self.fits, math.log(strength)
        if not 0 < c - at < LONGEST_REACH * min(a - b, b - c):
            return None
        of_first = (at - b) * (at - c) / ((a - b) * (a - c))
        of_second = (at - a) * (at - c) / ((b - a) * (b - c))
        return np.asarray(third + of_first * (first - third) + of_second * (second - third))
