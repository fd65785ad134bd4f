"""The maximum likelihood of a logistic or softmax model, and the information there.

Newton's step under the information shows whether a fit is at the maximum, and mends its last
digits, also beside levels that lack a class. Any other fit is the solver's to finish. The solver
sets separated rows aside: what the rest identify is finite, and the other parameters are not.
"""

from functools import partial

import numpy as np

from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..inputs.shares import class_shares
from ..problem.losses import loss_for
from ..problem.objective import Objective, Point
from ..problem.settings import Model, score_cells
from ..solvers.descents import Problem
from ..solvers.iterative import iterative_fits
from ..solvers.whitened import Whitened, is_cheap, unpenalised
from .information import (
    Flat,
    Information,
    collinear_parameters,
    derivatives,
    flat_directions,
    flat_parameters,
    information_from,
    plain_information,
    whitened_factor,
)
from .optimum import Optimum, moved, unpenalised_problem
from .progress import OnStage
from .separated_levels import SeparatedLevels, separated_levels

# The largest change of a score that the last step may make: twice what standard errors can be off.
CHEAP_CHANGE, TOLERATED_CHANGE = 1e-10, 2e-5
# A step with a smaller change is sure to descend, and shows that no row is separated.
SAFE_CHANGE = 0.5
# Each takes a Hessian, and squares the change. A fit that needs more is cheaper for the solver.
MAX_REFINEMENTS, MAX_CHORD_STEPS = 3, 4


def likelihood_optimum(
    rows: Rows,
    fit_intercept: bool,
    free: Array,
    model: Model,
    has_converged: bool,
    saturated: Array,
    on_stage: OnStage,
) -> Optimum:
    """`free` lists the outputs whose parameters move: all but softmax's reference class.
    `saturated` lists the columns of the levels that the model saturates."""
    problem = unpenalised_problem(rows, loss_for(len(free) + 1), fit_intercept)
    objective = unpenalised(problem.centred(), problem.loss)
    is_near = has_converged or len(saturated)
    if is_near and (levels := separated_levels(rows, len(free) + 1, saturated)):
        on_stage("information")
        model = levels.saturating(model)
        start, hessian = derivatives(objective, model)
        optimum = _refined(objective, free, model, start, hessian, levels, on_stage)
    else:
        start, optimum = objective.at(objective.theta(model)), None
    optimum = optimum or _solved(problem, objective, free, model, on_stage)
    return optimum._replace(excess=start.loss - optimum.loss)


def _refined(
    objective: Objective,
    free: Array,
    model: Model,
    point: Point,
    hessian: Array | None,
    levels: SeparatedLevels,
    on_stage: OnStage,
) -> Optimum | None:
    """None unless the model is near a maximum whose Hessian is well conditioned, but for the
    parameters that those levels leave flat."""
    rows, size = objective.rows, objective.size // objective.loss.n_outputs
    last_change = CHEAP_CHANGE if is_cheap(rows, len(free) ** 2) else TOLERATED_CHANGE
    flat = levels.flat(free, objective.data.centre, size)
    is_moved = flat.directions != 0
    is_moved[:, rows.n_features :] = False
    held = is_moved.reshape(len(free) * size, -1).argmax(axis=0)
    for n_done in range(MAX_REFINEMENTS):
        if n_done:
            on_stage("information")
            point, hessian = derivatives(objective, model)
        if not (information := plain_information(objective, hessian, free, held)):
            break
        step, decrement = information.newton_step(point, free)
        of_block = partial(_largest_score, objective.model(step.ravel()))
        if not (change := rows.reduce(of_block, max, len(step))) < SAFE_CHANGE:
            break
        model = moved(model, objective, step)
        if change <= last_change:
            loss, is_separated = point.loss - decrement, is_moved.any(axis=2)
            none, rank = np.zeros_like(is_separated), is_separated.size
            return Optimum(model, loss, 0.0, information, rank, none, is_separated, flat)
        # A step under the same information takes no Hessian, and multiplies the error by `change`.
        for power in range(2, 2 + MAX_CHORD_STEPS):
            if change**power <= last_change:
                break
            point = objective.at(objective.theta(model))
            model = moved(model, objective, information.newton_step(point, free)[0])
    return None


def _solved(
    problem: Problem, objective: Objective, free: Array, start: Model, on_stage: OnStage
) -> Optimum:
    """For collinear, ill-conditioned or separated data, or a start that is far away."""
    on_stage("optimum")
    shown = problem._replace(on_step=lambda n_iter, gap: on_stage("optimum"))
    ((fit, separation),) = iterative_fits(shown, objective.data, [0.0], start)
    on_stage("rank")
    model, whole = separation.model, Whitened(objective)
    assert model is not None
    rank = len(free) * whole.factor.rank
    is_collinear = np.tile(collinear_parameters(whole), (len(free), 1))
    if not separation.rest.total_weight:
        nothing = np.zeros((is_collinear.size, 0))
        information = Information(objective, nothing, nothing.T, 0.0, False)
        is_separated = np.ones_like(is_collinear)
        everything = np.eye(is_collinear.size).reshape(*is_collinear.shape, -1)
        flags = is_collinear, is_separated, Flat(everything, np.zeros(is_collinear.shape[1]))
        return Optimum(model, 0.0, 0.0, information, rank, *flags, fit.coef)

    on_stage("information")
    whitened = _whitened_at(model, problem._replace(rows=separation.rest))
    rest = whitened.objective
    point = rest.at(rest.theta(model))
    factor = whitened_factor(whitened, point.theta, free)
    information = information_from(whitened, factor, len(free))
    step, decrement = information.newton_step(point, free)
    if fit.gap > problem.goal.tol and not decrement <= problem.goal.tol * point.loss:
        raise RuntimeError(
            f"The likelihood's maximum was not reached in {fit.n_iter} steps; "
            "look for extreme values in X or the offset"
        )
    is_separated = flat_parameters(whitened, factor, len(free))
    if whitened.factor.rank < whole.factor.rank:
        is_separated |= collinear_parameters(whitened)
    model = moved(model, rest, whitened.factor.with_least_norm(step, rest.rows.n_features))
    loss = max(point.loss - decrement, 0.0)
    saturating_coef = fit.coef if separation.directions else None
    flags = is_collinear, is_separated, flat_directions(whitened, len(free), factor)
    return Optimum(model, loss, 0.0, information, rank, *flags, saturating_coef)


def _whitened_at(model: Model, problem: Problem) -> Whitened:
    """Each row counts by its residual, so that a saturated outlier sets no centre and no scale."""
    weighted = problem.rows.mapped(partial(_weighted_by_residual, model))
    weighted = weighted if weighted.total_weight else problem.rows
    data = problem._replace(rows=weighted).centred().on(problem.rows)
    return Whitened(unpenalised(data, problem.loss), weighted)


def _weighted_by_residual(model: Model, part: Samples) -> Samples:
    def residuals(block: Samples) -> Array:
        misses = -np.expm1(block.predict(*model, "log_proba"))
        return np.asarray(np.vecdot(misses, class_shares(block.y, misses.shape[1])))

    weight = part.full_weights()
    if weight.any():
        weight[weight > 0] *= np.concatenate([*map(residuals, part.blocks(score_cells(model)))])
    return part.replacing(weight=weight)


def _largest_score(model: Model, block: Samples) -> float:
    scores = block.predict(*model, "scores", with_offset=False)
    return float(max(scores.max(), -scores.min()))
