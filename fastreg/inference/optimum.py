"""What the summary needs of a model's optimum, and that optimum for least squares and Firth."""

from typing import NamedTuple

import numpy as np

from ..data.centred import Centred
from ..data.rows import Array, Rows
from ..problem.layout import split, uncentred_basis
from ..problem.losses import SQUARED, Loss
from ..problem.objective import Objective
from ..problem.penalty import unit_penalty
from ..problem.settings import FLOAT64_TOL, POLISHED_GAP, Goal, Model, Regularisation
from ..solvers.descents import Problem
from ..solvers.factor import pivoted
from ..solvers.firth.fit import Minimum, minimise
from ..solvers.firth.loss import PenalisedLoss, Point
from ..solvers.least_squares.direct import solve_directly
from ..solvers.whitened import Whitened, unpenalised
from .information import Flat, Information, collinear_parameters, flat_directions, information_from

EPSILON = float(np.finfo(np.float64).eps)
EXACT_GOAL = Goal(POLISHED_GAP, FLOAT64_TOL, 10_000)
# As shares of the loss: a decrement that is worth no step, and one after which a step is exact.
IDLE_DECREMENT, LAST_DECREMENT = 1e-26, 1e-8
# Residuals below this share of the bound on the scores' rounding are nothing but that rounding.
EXACT_SHARE = 1 / 4
MAX_FIRTH_STEPS = 500


class Optimum(NamedTuple):
    """Losses are in the unit of the rows' weights. Flags are shaped like centred parameters."""

    model: Model
    loss: float
    excess: float  # by which the estimator's own coefficients miss the optimum
    information: Information
    rank: int  # the number of parameters that the design identifies
    is_collinear: Array
    is_separated: Array
    flat: Flat
    saturating_coef: Array | None = None  # also fits separated rows, which `model` leaves out


def unpenalised_problem(rows: Rows, loss: Loss, fit_intercept: bool) -> Problem:
    penalty = unit_penalty(rows, loss.n_outputs, Regularisation(0.0)).times(0.0)
    return Problem(rows, loss, penalty, fit_intercept, EXACT_GOAL)


def moved(model: Model, objective: Objective, step: Array) -> Model:
    """Centring the model itself would round its intercept."""
    coef, intercept = objective.model(step.ravel())
    return model[0] + coef, model[1] + intercept


def against_reference(parameters: Array, free: Array) -> Array:
    """For softmax, each free class's less the reference class's."""
    if len(parameters) == 1:
        return parameters
    return np.asarray(parameters[free] - np.delete(parameters, free, axis=0))


def score_rounding(model: Model, mean_squares: Array) -> float:
    """A generous bound on what rounding does to a typical score."""
    coef, intercept = model
    return 8 * EPSILON * float((np.abs(intercept) + np.abs(coef) @ np.sqrt(mean_squares)).max())


def is_rounding(loss: float, model: Model, data: Centred) -> bool:
    """Whether a squared loss is nothing but the rounding of the model's scores."""
    return loss <= EXACT_SHARE**2 * _summed_rounding(model, data)


def least_squares_optimum(rows: Rows, fit_intercept: bool, model: Model) -> Optimum:
    problem, free = unpenalised_problem(rows, SQUARED, fit_intercept), np.arange(1)
    objective = unpenalised(problem.centred(), SQUARED)
    data, whitened, theta = objective.data, Whitened(objective), objective.theta(model)
    rank, is_collinear = whitened.factor.rank, collinear_parameters(whitened)[None]
    information = Information(
        objective, whitened.basis, whitened.coordinates, whitened.error, False
    )
    if whitened.is_delicate:
        information = information_from(whitened, pivoted(whitened.hessian(theta)))
    point = objective.at(theta)
    step, excess = information.newton_step(point, free)
    loss = max(point.loss - excess, 0.0)
    # The solver's coefficients are often finer than a float64 gradient can tell.
    if not excess > _summed_rounding(model, data) + IDLE_DECREMENT * loss:
        excess = 0.0
    elif excess < LAST_DECREMENT * loss:
        model = moved(model, objective, whitened.factor.with_least_norm(step, rows.n_features))
    else:
        (fit,) = solve_directly(problem, data, [0.0])
        model = fit.coef, fit.intercept
        loss = objective.at(objective.theta(model)).loss
    if is_rounding(loss, model, data):
        model, loss = _without_rounding(model, information), 0.0
    none, flat = np.zeros_like(is_collinear), flat_directions(whitened)
    return Optimum(model, loss, excess, information, rank, is_collinear, none, flat)


def _summed_rounding(model: Model, data: Centred) -> float:
    return data.samples.total_weight * score_rounding(model, data.mean_square) ** 2


def _without_rounding(model: Model, information: Information) -> Model:
    """Of an exact fit. A parameter that rounding errors in y could have made is 0; beside a
    standard error of 0 it would look certain."""
    rounding = _summed_rounding(model, information.data)
    root = uncentred_basis(information.root, information.data.centre)
    parameters = np.column_stack(model)[:, : len(root)]
    parameters[parameters**2 <= 2 * rounding * (root * root).sum(axis=1)] = 0
    return split(parameters, len(information.data.centre))


def firth_optimum(objective: PenalisedLoss, model: Model) -> tuple[Optimum, PenalisedLoss, Point]:
    """The loss and the information are the unpenalised ones, at Firth's estimate."""

    def is_done(minimum: Minimum) -> bool:
        return minimum.decrement < 1e-16 or minimum.n_iter >= MAX_FIRTH_STEPS

    objective, start = objective.start_at(model)
    minimum = minimise(objective, start or objective.first_point(), is_done)
    point, whitened, unit = minimum.point, objective.whitened, objective.unit
    rank, is_collinear = whitened.factor.rank, collinear_parameters(whitened)[None]
    optimum = Optimum(
        objective.model(minimum.theta),
        point.loss / unit,
        max(start.value - minimum.value, minimum.decrement) / unit if start else np.inf,
        information_from(whitened, pivoted(point.information / unit)),
        rank,
        is_collinear,
        np.zeros_like(is_collinear),
        flat_directions(whitened),
    )
    return optimum, objective, point
