"""Finds how far to go along a proposed step: on while the objective falls steeply, and back if it
rises. Once values drown in rounding, it goes by the slopes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import ddot

from fastreg.data.rows import Array
from fastreg.problem._separable import arriving_slope
from fastreg.problem._vectors import dot
from fastreg.problem.objective import Objective, Point

from .curvature.proposal import Proposal

# The rounding of a sum of losses, and of a score, as shares of them.
VALUE_NOISE = {np.float32: 2e-6, np.float64: 1e-12}
SCORE_NOISE = 1e-15
# In an exponential tail a residual is the size of its loss, not of its root. This is a wide bound.
TAIL_RESIDUAL = 1e3
# A step is far enough, and not too far, once the slope is within this share of the first.
FLAT_ENOUGH = 0.8
SHORTFALL_SHARE = 0.3
# A search ends between lengths of this ratio: at a kink of the penalty, or sooner if values are
# noise. A wider bracket may still hide the foot of a wall, which the slopes can find.
NARROW_BRACKET = {False: 1.001, True: 10}
MAX_TRIALS, LONGEST, TAIL_LENGTH = 50, 1000, 100


class Step(NamedTuple):
    point: Point | None  # None if rounding hides any descent
    length: float
    decrease: float
    n_passes: int
    is_noise: bool = False


class Trial(NamedTuple):
    length: float
    slope: float
    decrease: float


def search(objective: Objective, start: Point, proposal: Proposal, steepest_end: float) -> Step:
    """Go on while the slope is over `steepest_end` of the first."""
    step, target, penalty = proposal.step, proposal.target, objective.penalty
    if penalty.is_smooth:
        slope = dot(start.slopes, step, objective.rows.n_threads)
    else:
        slope = penalty.rise(start.theta, target, start.gradient)
    if not -math.inf < slope < 0:
        return Step(None, 0, 0, 0)
    low, high, flat = Trial(0, slope, 0), None, FLAT_ENOUGH * slope
    # No objective is below 0, so a step that promises far more has met no curvature.
    length, longest, best = min(10 * start.value / -slope, 1), math.nan, Step(None, 0, 0, 0)
    noise = VALUE_NOISE[objective.data.dtype] * start.value
    for n_passes in range(1, MAX_TRIALS + 1):
        point = objective.at(target if length == 1 else penalty.clip(start.theta + length * step))
        end_slope = _arriving_slope(objective, point, step)
        is_parabola = objective.loss.is_quadratic and penalty.is_smooth and n_passes == length == 1
        # Far beyond the trial, or near an exact fit, the inferred point would be mostly rounding.
        if is_parabola and -3 < end_slope / slope < 0.6 and -slope < point.value:
            return _along_parabola(objective, start, point, step, slope / (slope - end_slope))
        decrease = start.value - point.value
        if n_passes == 1 and not 0.05 < decrease / -slope < 1:  # a surprise, or more noise
            noise += _score_noise(objective, start)
        if is_noise := abs(decrease) <= noise:
            mean_gradient = (start.gradient + point.gradient) / 2
            decrease = -penalty.rise(start.theta, point.theta, mean_gradient)
        if (decrease > 0 and end_slope <= -flat) or decrease > -0.2 * length * slope:
            if decrease >= best.decrease:
                best = Step(point, length, decrease, n_passes, is_noise)
            if end_slope >= (flat if high else steepest_end * slope):
                break
        trial = Trial(length, end_slope, decrease)
        low, high = (trial, high) if end_slope < 0 and decrease > 0 else (low, trial)
        if high:
            is_narrow = high.length < NARROW_BRACKET[is_noise] * low.length
            if best.point is not None and low.length and (is_narrow or low.slope >= flat):
                break
            # After a trial that fell short, the next goes well beyond it, or they would creep.
            least = SHORTFALL_SHARE if trial is low else 0.01 if low.length else 1e-6
            share = min(max(_share_between(low, high, is_noise), least), 0.99)
            length = low.length + (high.length - low.length) * share
            continue
        longest = _longest(objective, proposal) if math.isnan(longest) else longest
        if best.point is not None and length >= longest:
            break
        # To where the slope would be 0, were it linear.
        length = min(length * min(max(slope / min(slope - end_slope, 0.1 * slope), 2), 10), longest)
    return best._replace(n_passes=n_passes)


def _share_between(low: Trial, high: Trial, is_noise: bool) -> float:
    """Where from low to high the slope is 0, if it grows as the power that fits both values.

    A high power is a wall: saturated rows that regain their curvature at once. Only a point at its
    foot lets the next step go along it. Beyond the wall the loss is linear and the power is near 0;
    the wall then lies where the two tangents meet."""
    width, rise = high.length - low.length, high.slope - low.slope
    if not 0 < high.slope < math.inf:
        return 0.5 if low.length else 0.01 if high.slope > 0 else 0.1
    # Of the width, from where the tangents meet to the high end.
    beyond = 0.5 if is_noise else ((low.decrease - high.decrease) / width - low.slope) / rise
    if 0 < beyond < 2 / 3:
        return float((-low.slope / rise) ** (beyond / (1 - beyond)))
    return 1 - beyond


def through_tail(objective: Objective, start: Point, proposal: Proposal) -> Step | None:
    """A huge outlier hides a gain until its own loss is far below the others' rounding, where no
    slope shows the way. Go on all the same, as long as that costs nothing."""
    length = min(TAIL_LENGTH, _longest(objective, proposal))
    point = objective.at(objective.penalty.clip(start.theta + length * proposal.step))
    is_free = point.value <= start.value * (1 + SCORE_NOISE)
    return Step(point, length, 0.0, 1, True) if is_free else None


def _arriving_slope(objective: Objective, point: Point, step: Array) -> float:
    if not point.value < math.inf:
        return math.inf
    if objective.penalty.is_smooth:
        return dot(point.slopes, step, objective.rows.n_threads)
    return arriving_slope(objective.penalty.table, point.theta, point.gradient, step)


def _score_noise(objective: Objective, point: Point) -> float:
    """What the rounding of large terms that cancel in the scores can do to the loss."""
    terms = float(np.abs(point.theta) @ objective.spreads)
    residuals = math.sqrt(objective.data.total_weight * point.loss)
    if objective.loss.can_separate:
        residuals = min(residuals, TAIL_RESIDUAL * point.loss)
    return SCORE_NOISE * terms * residuals


def _longest(objective: Objective, proposal: Proposal) -> float:
    """The length at which a coordinate would meet 0 or a bound."""
    step, target = proposal.step, proposal.target
    if objective.penalty.is_smooth:
        return LONGEST
    low, high = objective.penalty.smooth_range(target, -step)
    room = (np.where(step > 0, high, low) - target)[step != 0] / step[step != 0]
    return min(1 + float(room.min(initial=LONGEST)), LONGEST)


def _along_parabola(
    objective: Objective, start: Point, end: Point, step: Array, length: float
) -> Step:
    """For squared error one trial gives the minimum, and the gradient there. With them L-BFGS
    converges as conjugate gradients do."""
    gradients = start.gradients + length * (end.gradients - start.gradients)
    loss = end.loss + (length - 1) * ddot(end.gradient + objective.gather(gradients), step) / 2
    point = objective.point(start.theta + length * step, loss, gradients)
    decrease = -length * ddot(start.slopes, step) / 2
    return Step(point, length, decrease, 1, decrease <= VALUE_NOISE[np.float64] * start.value)
