"""Where a descent starts: at the caller's model, at a fit on a subsample, or at no model."""

import math
from functools import partial

import numpy as np

from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.problem.losses import SQUARED, check_loss
from fastreg.problem.objective import Objective, Point, objective_for
from fastreg.problem.penalty import Penalty
from fastreg.problem.settings import Goal, Model

from .driver import State, minimise
from .guide import Guide
from .planning import Planner

# A first fit takes this many rows for each parameter, if they are a small part of all.
FIRST_FIT_ROWS, FIRST_FIT_SUBSAMPLING = 200, 6
# A larger subsample than it needs costs little, and its Hessian saves a pass.
MOST_SUBSAMPLING, CURVATURE_ROWS_FACTOR = 20, 4
FIRST_FIT_GOAL, OFFSET_GOAL = Goal(2e-4, math.inf, 12), Goal(1e-10, math.inf, 50)


def descend(objective: Objective, start: Point, goal: Goal) -> State:
    return minimise(objective, start, goal, Guide(Planner(objective), objective, start))


def null_point(objective: Objective) -> tuple[Objective, Point]:
    """No slopes, as far as the bounds allow. float32 gives way if it overflows."""
    parameters = np.zeros(objective.shape)
    parameters[:, -1] = objective.loss.first_intercept(objective.rows.row())
    theta = objective.penalty.clip(objective.gather(parameters))
    if not (point := objective.at(theta)).value < math.inf:
        objective = objective.in_float64()
        point = objective.at(theta)
    check_loss(point.loss, objective.loss)
    return objective, point


def starting_point(
    objective: Objective, start: Model | None
) -> tuple[Objective, Point, Guide | None, float]:
    """Also the curvature that a first fit has found, and the loss of no model."""
    guessing = objective.data.total_weight * objective.loss.of_guessing()
    theta = guide = warm = None
    if start:
        theta = _feasible(objective, start)
    elif guessing and objective.penalty.is_smooth:
        theta, guide = _fit_some_rows(objective, 3 * guessing)
    if theta is not None and np.isfinite(theta).all():
        warm = objective.at(theta)
        if warm.value < guessing:
            return objective, warm, guide, guessing
    objective, null = null_point(objective)
    points = [null] if warm is None or not start else [null, warm]
    if guessing and objective.rows.has_offset and null.value > 3 * guessing:
        # The offset saturates the scores, which leaves no curvature to go by: cancel it.
        points.append(objective.at(_feasible(objective, _cancelling_offset(objective))))
    return objective, min(points, key=lambda point: point.value), None, guessing or null.loss


def _feasible(objective: Objective, model: Model) -> Array:
    coef, intercept = model
    if objective.loss.has_free_shift and objective.penalty.is_smooth:
        coef = coef - coef.mean(axis=0)
    return objective.penalty.clip(objective.theta((coef, intercept)))


def _fit_some_rows(objective: Objective, worst_start: float) -> tuple[Array | None, Guide | None]:
    most = objective.rows.subsampling_for(FIRST_FIT_ROWS * objective.size)
    subsampling = min(most, MOST_SUBSAMPLING)
    sample = objective.subsampled(subsampling if subsampling >= FIRST_FIT_SUBSAMPLING else 1)
    if sample is objective:
        return None, None
    if not 0 < (null := sample.at(np.zeros(sample.size))).value < worst_start:
        return None, None
    if objective.penalty.n_unpenalised > objective.loss.n_outputs:
        sample = sample.under(_steadied(sample))
    fit = descend(sample, null, FIRST_FIT_GOAL)
    # The main descent inherits curvature taken here, and from more rows: it is worth a pass or two.
    subsampling = max(subsampling // CURVATURE_ROWS_FACTOR, 2)
    larger = objective.subsampled(subsampling).under(sample.penalty)
    guide = Guide(Planner(larger), larger, fit.point)
    guide.planner, guide.built_at = Planner(objective), np.empty(0)
    step_seconds = guide.planner.best().step_seconds
    guide.plan = guide.plan._replace(subsampling=larger.subsampling, step_seconds=step_seconds)
    guide.witness = guide.witness and guide.witness._replace(
        subsampling=larger.subsampling, theta=guide.built_at
    )
    return fit.theta, guide


def _steadied(sample: Objective) -> Penalty:
    """A rare column may separate a subsample, and leave its other rows saturated on the wrong
    side. So it gets the penalty of about one row's curvature."""
    data, sizes = sample.data, sample.data.sizes_by_mean
    is_rare = (data.typical_scales == 0) & (sizes < 1e100)
    row = data.total_weight / sample.rows.n_samples / 4
    of_rare = sample.by_coordinate(np.where(is_rare, row * sizes**2, 0), 0)
    return Penalty(sample.penalty.l1, np.maximum(sample.penalty.l2, of_rare))


def _cancelling_offset(objective: Objective) -> Model:
    models, (n_outputs, size) = [], objective.shape
    penalty = Penalty(np.zeros(size), objective.expand(objective.penalty.l2)[0])
    for output in range(n_outputs):
        rows = objective.rows.mapped(partial(_against_offset, output))
        squares = objective_for(objective.data.on(rows).in_float64(), SQUARED, penalty)
        models.append(squares.model(descend(*null_point(squares), OFFSET_GOAL).theta))
    coefs, intercepts = zip(*models, strict=True)
    return np.vstack(coefs), np.hstack(intercepts)


def _against_offset(output: int, part: Samples) -> Samples:
    offset = np.asarray(part.offset).reshape(part.n_samples, -1)[:, output]
    return part.replacing(y=-offset.astype(np.float64), offset=None)
