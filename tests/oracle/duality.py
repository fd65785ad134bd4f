"""A bound on what a point has yet to gain: the duality gap, at the residuals after Newton's step.

For any residuals u, with slopes s = [X, 1]^T u, the gap is at most the sum of

    loss(z) + conjugate_loss(u) - u . z                           over the rows, and
    penalty(theta) + s theta - min_t (penalty(t) + s t)           over the parameters.

An unpenalised parameter needs s = 0. Newton's step on the factorised block achieves that up to
rounding, and what rounding leaves there is charged as a Newton decrement.
"""

from typing import NamedTuple

import numpy as np

from .newton import redundant
from .problem import EPS

# Of the terms that a slope sums: what rounding does to it, and the most that may remain of it.
ROUNDING, REMAINDER = 16 * EPS, 1e-11


class Certificate(NamedTuple):
    gap: float  # infinite where nothing is proved
    slopes: np.ndarray
    flat_slopes: np.ndarray  # along the factor's flat directions; 0 where they are rounding


def certify(newton):
    problem, loss, factor, block = newton.problem, newton.point.loss, newton.factor, newton.in_block
    design, theta = problem.design, newton.point.theta.astype(float)
    step, change = newton.step, design.times(newton.step)
    for is_last in (False, False, True):
        dual, dual_sizes = loss.dual_point(change)
        slopes, wanted = design.transposed_times(dual), -newton.penalty_slope - problem.l2 * step
        remainder = (slopes - wanted)[block]
        correction = factor.solve(remainder)
        if not is_last:
            more = -newton.from_block(correction)
            step, change = step + more, change + design.times(more)

    terms = design.sizes.transposed_times(dual_sizes) + abs(newton.penalty_slope)
    raw_terms = terms + dual_sizes.sum(axis=1, keepdims=True) * design.sizes.centre
    along_flat = factor.flat @ remainder
    along_flat *= abs(along_flat) > ROUNDING * abs(factor.flat) @ raw_terms[block]
    noise = np.sum((EPS * abs(factor.weak) @ terms[block]) ** 2)
    slopes += np.clip(wanted - slopes, -ROUNDING * terms, ROUNDING * terms)
    is_solved = (abs(remainder) <= REMAINDER * terms[block]) | factor.is_left_out
    if along_flat.any() or not (is_solved.all() and factor.is_trusted):
        return Certificate(np.inf, slopes, along_flat)

    slopes = np.where(block, wanted, slopes) * ~redundant(problem)
    gap = min(
        loss.fenchel_gap(share * dual) + _penalty_gap(problem, theta, share * slopes)
        for share in {1.0, _feasible_share(problem, slopes)}
    )
    decrement = abs(remainder @ correction) + noise
    return Certificate((np.sqrt(gap) + np.sqrt(decrement)) ** 2, slopes, along_flat)


def _feasible_share(problem, slopes):
    """The share of the residuals at which no slope outweighs an L1 term that alone holds it."""
    is_unbounded = np.isinf(np.where(slopes > 0, problem.lower, problem.upper))
    is_over = is_unbounded & (problem.l2 == 0) & (abs(slopes) > problem.l1)
    return ((1 - 2 * EPS) * problem.l1[is_over] / abs(slopes[is_over])).min(initial=1)


def _penalty_gap(problem, theta, slopes):
    l1, l2 = problem.l1, problem.l2
    excess = np.maximum(abs(slopes) - l1, 0)
    best = np.where(excess > 0, -np.sign(slopes) * excess / l2, 0)
    best = np.clip(best, problem.lower, problem.upper)
    if not np.isfinite(best).all():
        return np.inf
    gaps = (theta - best) * (slopes + l2 * (theta + best) / 2) + l1 * (abs(theta) - abs(best))
    return np.maximum(gaps, 0).sum()
