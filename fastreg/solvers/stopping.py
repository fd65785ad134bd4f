"""The proof that ends a fit: a duality gap.

The rows' residuals, less a correction by Newton's step in some exact coordinates, are a dual point.
The gap is what that correction costs, plus what the other coordinates' slopes leave to gain under
their penalty. One pass measures both, so stale curvature or a subsample can loosen the bound but
not falsify it. The correction must leave every probability positive: an outlier or a separated row
that hides a gain fails that test.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point

from .curvature.block import fix_shifts
from .curvature.proposal import Correction
from .factor import JITTER, cholesky, resolved_pivot

# A plain correction covers the unpenalised coordinates, if there are no more for each output.
MOST_FREE_COLUMNS = 16
# It takes in a column with this many times the others' curvature for its penalty, or steps would
# have to shrink the decrement by as much more.
LARGE_RATIO = 1e3
# Its subsample may have this share of the allowed gap as its cost.
SUBSAMPLE_SHARE = 0.1
ROWS_PER_CLASS = 50


class Proof(NamedTuple):
    gap: float  # absolute
    is_feasible: bool = True
    cost: float = 0.0


def prove(objective: Objective, point: Point, correction: Correction) -> Proof:
    step, target, exact, sample, anchor, floor, known_cost = correction
    penalty, gradient, cost = objective.penalty, point.gradient, 0.0
    if step.any():
        anchor = None if anchor is point.theta or objective.loss.is_quadratic else anchor
        change, cost, is_feasible = sample.dual_step(step, point.theta, anchor)
        if not is_feasible:
            return Proof(math.inf, False)
        gradient = gradient + change
    left = penalty.value_and_slopes(target, gradient, objective.rows.n_threads)[1]
    left[exact] = 0
    rise = 0.0 if target is point.theta else penalty.rise(point.theta, target, gradient)
    gap = known_cost + cost - rise + penalty.gap(target, left, point.loss, floor)
    return Proof(max(gap, 0.0) if gap < math.inf else math.inf, True, cost)


def has_plain_proof(objective: Objective) -> bool:
    n_free = int(np.count_nonzero(objective.penalty.is_free))
    return n_free <= MOST_FREE_COLUMNS * objective.loss.n_outputs and n_free < objective.size


def with_large_columns(objective: Objective) -> Array:
    """Marks the free coordinates, and those of a few columns that are in far larger units than the
    others. Their L2 penalty is too weak to bound what their slopes leave to gain."""
    penalty, squares = objective.penalty, objective.data.squares
    if not penalty.is_smooth or len(squares) <= 2 * MOST_FREE_COLUMNS:
        return penalty.is_free
    l2 = objective.expand(penalty.l2).max(axis=0)[:-1]
    ratios = squares / np.where(l2, l2, np.inf)
    usual = np.partition(ratios, -MOST_FREE_COLUMNS)[-MOST_FREE_COLUMNS]
    if not (is_large := ratios > LARGE_RATIO * usual).any():
        return penalty.is_free
    return np.asarray(penalty.is_free | (objective.by_coordinate(is_large, 0) > 0))


def plain_gap(objective: Objective, point: Point, decrement: float, is_corrected: Array) -> float:
    """What `plain_correction` is expected to prove."""
    if not has_plain_proof(objective):
        return math.inf
    slopes = np.where(is_corrected, 0, point.slopes)
    return 2 * decrement + objective.penalty.gap(point.theta, slopes, point.loss)


def plain_subsampling(objective: Objective, slack: float, is_corrected: Array) -> int:
    """The most that a cost of `slack` decrements allows, if only intercepts are corrected."""
    if np.count_nonzero(is_corrected) > np.count_nonzero(objective.is_intercept):
        return 1
    most = objective.rows.subsampling_for(ROWS_PER_CLASS * objective.loss.n_outputs)
    return int(min(max(SUBSAMPLE_SHARE * slack, 1), most))


def plain_correction(
    objective: Objective, point: Point, subsampling: int, is_corrected: Array
) -> Correction:
    """On those coordinates alone, which include the free ones."""
    free, step = np.flatnonzero(is_corrected), np.zeros(objective.size)
    if not len(free):
        return Correction(step, point.theta, free, objective)
    data = objective.data
    if objective.loss.is_quadratic and data.saw_all_rows and objective.is_intercept[free].all():
        # Columns that are centred on their very means do not feel the intercept.
        cost = float(point.slopes[free] @ point.slopes[free]) / (4 * data.total_weight)
        return Correction(step, point.theta, free, objective, cost=cost)
    sample = objective.subsampled(subsampling)
    hessian: Array = sample.hessian(point.theta, free)
    np.einsum("jj->j", hessian)[:] += objective.penalty.l2[free]
    if (shifts := fix_shifts(objective, free, hessian)) is not None:
        hessian += shifts
    if hessian.diagonal().min() > 0:
        solve, pivot = cholesky(hessian, JITTER[objective.data.dtype])
        if pivot > resolved_pivot(objective.data):
            step[free] = -solve(point.slopes[None, free])[0]
            return Correction(step, point.theta + step, free, sample)
    return Correction(step, point.theta, free[:0], objective)
