"""Finds how far to go along a direction of descent."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from fastreg.data.rows import Array

from .objective import Objective, Point

# A rise of this share of the value may be rounding; the slope then decides.
VALUE_NOISE = {np.float32: 2e-6, np.float64: 1e-12}
# A step is far enough, and not too far, once the slope is within this share of the first.
FLAT_ENOUGH = 0.8
MAX_TRIALS = 40


class Step(NamedTuple):
    point: Point | None  # None if rounding hides any descent
    length: float
    decrease: float
    n_passes: int


def _is_safe(end: Point, slope: float, end_slope: float) -> bool:
    """Far beyond the trial, or near an exact fit, the inferred point would be mostly rounding."""
    return -3 < end_slope / slope < 0.6 and -slope < end.value


def _along_parabola(
    start: Point, end: Point, direction: Array, slope: float, end_slope: float
) -> Step:
    """For squared error one trial gives the minimum, and the gradient there. With them L-BFGS
    converges as conjugate gradients do."""
    length = slope / (slope - end_slope)
    gradient = daxpy(start.gradient, length * end.gradient, a=1 - length)
    value = end.value + (length - 1) * end_slope / 2
    return Step(
        Point(start.theta + length * direction, value, gradient), length, -length * slope / 2, 1
    )


def search(
    objective: Objective, start: Point, direction: Array, slope: float, steepest_end: float
) -> Step:
    """Go on while the slope is over `steepest_end` of the first, and back if it turns steep."""
    noise = VALUE_NOISE[objective.data.dtype] * start.value
    low, low_slope, high, high_slope = 0.0, slope, np.inf, np.inf
    length, best = 1.0, Step(None, 0, 0, MAX_TRIALS)
    for n_passes in range(1, MAX_TRIALS + 1):
        point = objective.at(start.theta + (direction if length == 1 else length * direction))
        end_slope = ddot(point.gradient, direction) if point.value < np.inf else np.inf
        if objective.loss == "squared" and n_passes == 1 and _is_safe(point, slope, end_slope):
            return _along_parabola(start, point, direction, slope, end_slope)
        decrease = start.value - point.value
        if abs(decrease) <= noise:
            decrease = -length * (slope + end_slope) / 2
        if (decrease > 0 and end_slope <= -FLAT_ENOUGH * slope) or decrease > -0.2 * length * slope:
            if decrease >= best.decrease:
                best = Step(point, length, decrease, n_passes)
            if end_slope >= steepest_end * slope:
                break
        if end_slope < 0 and decrease > 0:
            low, low_slope = length, end_slope
        else:
            high, high_slope = length, end_slope
        if best.point is not None and ((high < np.inf and low > 0) or length > 1000):
            break
        if high == np.inf:  # to where the slope would be 0, were it linear
            length *= min(max(slope / min(slope - end_slope, 0.1 * slope), 2), 10)
        else:
            share = low_slope / (low_slope - high_slope) if 0 < high_slope < np.inf else 0
            # Far past the minimum the loss is linear and slopes say little: shrink ever faster.
            limit = 0.9 if n_passes == 1 else 0.5 if low else 0.5 ** (n_passes - 1)
            length = low + (high - low) * min(max(share, 0.1 * limit), limit)
    return best._replace(n_passes=n_passes)
