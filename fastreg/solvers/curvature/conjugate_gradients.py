"""Preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from fastreg.data.rows import Array


class Iterate(NamedTuple):
    """The arrays are changed by the next iteration."""

    step: Array
    change: Array  # the matrix times the step
    size: float  # of the residual: its square in the preconditioner's norm
    gain: float  # by which the quadratic has fallen


def conjugate_gradients(
    product: Callable[[Array], Array], solve: Callable[[Array], Array], slopes: Array
) -> Iterator[Iterate]:
    """Minimises slopes . step + step . product(step) / 2, in the range of `solve`. It yields the
    start, and then goes on until no direction has both a slope and curvature."""
    step, change, residual = np.zeros(len(slopes)), np.zeros(len(slopes)), -slopes
    direction = solve(residual)
    size, gain = ddot(direction, residual), 0.0
    yield Iterate(step, change, size, gain)
    while size > 0:
        curved = product(direction)
        if not 0 < (curvature := ddot(direction, curved)) < np.inf:
            return
        length = size / curvature
        daxpy(direction, step, a=length)
        daxpy(curved, change, a=length)
        daxpy(curved, residual, a=-length)
        preconditioned, gain = solve(residual), gain + length * size / 2
        last_size, size = size, ddot(preconditioned, residual)
        direction = daxpy(direction, preconditioned, a=size / last_size)
        yield Iterate(step, change, size, gain)
