"""Finds the coefficients at 0 that should move, from the slopes of all."""

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point

# A coefficient at 0 is a candidate if its slope is within this share of making it move.
CANDIDATE_SHARE = 0.3
FEWEST_CANDIDATES, DENSE_CANDIDATES = 32, 256


def downhill_slopes(objective: Objective, point: Point) -> Array:
    """How steeply the loss falls as each coordinate moves in a direction that it may take."""
    if objective.penalty.bounds is None:
        return np.asarray(np.abs(point.gradient))
    lower, upper = objective.penalty.bounds
    up = np.where(point.theta < upper, -point.gradient, -np.inf)
    return np.asarray(np.maximum(up, np.where(point.theta > lower, point.gradient, -np.inf)))


def outside_gain(objective: Objective, point: Point, inside: Array) -> float:
    """Roughly what the coordinates outside have to gain; 0 only if all are optimal."""
    is_violated = point.slopes != 0
    is_violated[inside] = False
    if not is_violated.any():
        return 0.0
    scaled = point.slopes[is_violated] / objective.spreads[is_violated]
    curvature = point.loss / 3 / objective.loss.n_outputs
    if objective.loss.is_quadratic:
        curvature = 2 * objective.data.total_weight
    return max(float(scaled @ scaled) / (2 * curvature + 1e-300), 1e-300)


def choose(objective: Objective, point: Point, kept: list[Array]) -> Array:
    """The coordinates that are free or not 0, those `kept`, and the likeliest of the others."""
    rows, l1, is_free = objective.rows, objective.penalty.l1, objective.penalty.is_free
    slopes = downhill_slopes(objective, point)
    is_in = (point.theta != 0) | is_free
    for indices in kept:
        is_in[indices] = True
    n_inside = int(np.count_nonzero(is_in))
    candidates = np.flatnonzero((slopes > (1 - CANDIDATE_SHARE) * l1) & ~is_in)
    excess = slopes[candidates] - l1[candidates]
    # A Hessian grows with the square of the set, but a pass over few values hardly at all.
    at_once = rows.n_samples // 4
    at_once = at_once * objective.shape[0] if rows.density < 1 else min(at_once, DENSE_CANDIDATES)
    wanted = int(1.5 * np.count_nonzero(excess > 0)) + n_inside // 4
    count = FEWEST_CANDIDATES + min(wanted, max(n_inside, at_once))
    if count < len(candidates):
        scores = excess / objective.spreads[candidates]
        candidates = candidates[np.argpartition(-scores, count)[:count]]
    is_in[candidates] = True
    is_in[np.argmin(is_free)] |= not (is_in & ~is_free).any()  # or its penalty would be smooth
    return np.flatnonzero(is_in)
