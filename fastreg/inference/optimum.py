"""What the summary needs of a model's optimum, and that optimum for least squares and Firth."""

from typing import NamedTuple

import numpy as np

from ..data.centred import Centred
from ..data.rows import Array, Rows
from ..problem.layout import centred, loss_and_gradient, moved, split, uncentred_basis
from ..problem.settings import Model
from ..solvers.factor import pivoted
from ..solvers.firth.fit import Minimum, minimise
from ..solvers.firth.loss import PenalisedLoss, Point
from ..solvers.whitened import Whitened
from .information import Information, collinear_parameters, information_from

EPSILON = float(np.finfo(np.float64).eps)
MAX_REFINEMENTS = 4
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
    error = EXACT_SHARE * score_rounding(model, data.mean_square)
    return loss <= data.samples.total_weight * error**2


def least_squares_optimum(rows: Rows, fit_intercept: bool, model: Model) -> Optimum:
    data = Centred(rows, fit_intercept).in_float64()
    whitened = Whitened(data)
    rank = whitened.factor.rank
    hessian = np.eye(rank)
    if whitened.is_delicate:
        hessian = whitened.grams("squared", centred(model, data))[0]
    information = information_from(whitened, pivoted(hessian))
    excess = 0.0
    for _ in range(MAX_REFINEMENTS):
        loss, (gradient,) = loss_and_gradient(data, "squared", centred(model, data))
        slope = gradient @ information.root
        decrement = float(slope @ slope) / 2
        # The solver's coefficients are often finer than a float64 gradient can tell.
        rounding = rows.total_weight * score_rounding(model, data.mean_square) ** 2
        if not decrement > rounding + IDLE_DECREMENT * loss:
            break
        excess = max(excess, decrement)
        step = whitened.factor.with_least_norm(-(information.root @ slope)[None], rows.n_features)
        model = moved(model, step, data.centre)
        if decrement < LAST_DECREMENT * loss:
            break
    is_collinear = collinear_parameters(whitened)[None]
    loss = max(loss - decrement, 0.0)
    if is_rounding(loss, model, data):
        model, loss = _without_rounding(model, information, rounding), 0.0
    return Optimum(
        model, loss, excess, information, rank, is_collinear, np.zeros_like(is_collinear)
    )


def _without_rounding(model: Model, information: Information, rounding: float) -> Model:
    """Of an exact fit. A parameter that errors in y, whose squares sum to `rounding`, could have
    made is 0; beside a standard error of 0 it would look certain."""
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
    )
    return optimum, objective, point
