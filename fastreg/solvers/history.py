"""The limited memory of L-BFGS."""

from collections import deque

from scipy.linalg.blas import daxpy, ddot

from fastreg.data.rows import Array

from .preconditioners import Preconditioner

SETTLED_AGE = 4


class History:
    """Recent steps and the changes of gradient over them, which correct the preconditioner."""

    def __init__(self, length: int) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=length)
        self.scale, self.age = 1.0, 0  # of the preconditioner

    def add(self, step: Array, change: Array) -> None:
        if (curvature := ddot(step, change)) > 0:
            self.pairs.append((step, change, curvature))

    def direction(self, gradient: Array, preconditioner: Preconditioner, rescale: bool) -> Array:
        rest, shares = -gradient, []
        for step, change, curvature in reversed(self.pairs):
            shares.append(ddot(step, rest) / curvature)
            daxpy(change, rest, a=-shares[-1])
        direction = preconditioner.solve(rest)
        if rescale and self.pairs:
            # The scale takes a second solve, and soon settles.
            if self.age < SETTLED_AGE or self.age % SETTLED_AGE == 0:
                _, change, curvature = self.pairs[-1]
                promised = ddot(change, preconditioner.solve(change))
                self.scale = curvature / promised if promised > 0 else 1.0
            direction *= self.scale
        self.age += 1
        for step, change, curvature in self.pairs:
            daxpy(step, direction, a=shares.pop() - ddot(change, direction) / curvature)
        return direction
