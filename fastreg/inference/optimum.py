"""What the summary needs of a model's optimum, and that optimum for least squares and Firth."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from ..data.centred import Centred
from ..data.rows import Array, Rows
from ..solvers.factor import GRAM_ERROR, MEAN_SHARE, Factor
from ..solvers.firth import Minimum, minimise
from ..solvers.firth_loss import PenalisedLoss, Point
from ..solvers.settings import Model
from ..solvers.whitened import (
    Whitened,
    centred_rows,
    loss_and_gradient,
    roots_of,
    split_rows,
    uncentred,
    uncentred_basis,
)

EPSILON = float(np.finfo(np.float64).eps)
MAX_REFINEMENTS = 4
# Residuals below this share of the bound on the scores' rounding are nothing but that rounding.
EXACT_SHARE = 1 / 4
MAX_FIRTH_STEPS = 500


class Information(NamedTuple):
    """The loss's Hessian, over the centred parameters of each output but the reference class."""

    data: Centred  # the rows that it is summed over
    root: Array  # root @ root.T is a generalised inverse
    coordinates: Array  # the left inverse of `root`
    error: float  # relative
    is_delicate: bool  # sums of the rows' outer products would lose too many digits


class Optimum(NamedTuple):
    """Losses are in the unit of the rows' weights. Flags are shaped like centred parameters."""

    model: Model
    loss: float
    excess: float  # by which the estimator's own coefficients miss the optimum
    information: Information
    rank: int  # the number of parameters that the design identifies
    is_collinear: Array
    is_separated: Array


def pivoted(hessian: Array, scales: Array, smallest_pivot: float) -> Factor:
    """Cholesky's factor, less the directions whose scaled curvature is below `smallest_pivot`."""
    triangle, pivots, rank, _ = dpstrf(hessian / scales / scales[:, None], smallest_pivot)
    squares = triangle.diagonal()[:rank] ** 2
    squares = squares[squares > smallest_pivot]  # LAPACK does not test the first
    error = GRAM_ERROR[np.float64] / squares.min(initial=1)
    return Factor(np.triu(triangle[: len(squares)]), pivots - 1, scales[pivots - 1], error)


def information_from(whitened: Whitened, factor: Factor, n_free: int = 1) -> Information:
    """From the factor of a Hessian in whitened coordinates."""
    coordinates, root = roots_of(factor)
    size, width = whitened.basis.shape
    root = whitened.basis @ root.reshape(n_free, width, factor.rank)
    coordinates = coordinates.reshape(factor.rank, n_free, width) @ whitened.coordinates
    shape = n_free * size, factor.rank
    return Information(
        whitened.data,
        root.reshape(shape),
        coordinates.reshape(shape[::-1]),
        whitened.error,
        whitened.is_delicate,
    )


def collinear_parameters(whitened: Whitened) -> Array:
    """Which of the uncentred parameters can change while no score does, whatever the units."""
    factor, data = whitened.factor, whitened.data
    if factor.rank == len(factor.order):
        return np.zeros(len(factor.order), bool)
    n_features, length_of_ones = len(data.centre), np.sqrt(2 * data.samples.total_weight)
    lengths = np.linalg.norm(whitened.coordinates, axis=0)
    lengths[:n_features] += MEAN_SHARE * np.abs(data.centre) * length_of_ones
    null = factor.null_space()
    parts = np.abs(null) * np.where(lengths, lengths, 1)
    tolerance, largest = min(1000 * factor.error, 1e-6), parts.max(axis=1, keepdims=True)
    takes_part = parts > tolerance * largest
    if data.fit_intercept:
        terms = np.where(takes_part, null, 0)[:, :-1] * data.centre
        rounding = tolerance * (largest[:, 0] / length_of_ones + np.abs(terms).sum(axis=1))
        takes_part[:, -1] = np.abs(null[:, -1] - terms.sum(axis=1)) > rounding
    return np.asarray(takes_part.any(axis=0))


def against_reference(rows: Array, free: Array) -> Array:
    """For softmax, each free class's row less the reference class's."""
    return rows[free] - np.delete(rows, free, axis=0) if len(rows) > 1 else rows


def score_rounding(model: Model, mean_squares: Array) -> float:
    """A generous bound on what rounding does to a typical score."""
    coef, intercept = model
    return 8 * EPSILON * float((np.abs(intercept) + np.abs(coef) @ np.sqrt(mean_squares)).max())


def moved(model: Model, step: Array, centre: Array) -> Model:
    """By a step in centred parameters."""
    coef, intercept = uncentred(step, centre)
    return model[0] + coef, model[1] + intercept


def least_squares_optimum(rows: Rows, fit_intercept: bool, model: Model) -> Optimum:
    data = Centred(rows, fit_intercept)
    whitened = Whitened(data)
    rank = whitened.factor.rank
    hessian = np.eye(rank)
    if whitened.is_delicate:
        hessian = whitened.grams("squared", centred_rows(model, data))[0]
    information = information_from(whitened, pivoted(hessian, np.ones(rank), 0.0))
    excess = 0.0
    for _ in range(MAX_REFINEMENTS):
        loss, (gradient,) = loss_and_gradient(data, "squared", centred_rows(model, data))
        slope = gradient @ information.root
        decrement = float(slope @ slope) / 2
        # The solver's coefficients are often finer than a float64 gradient can tell.
        rounding = rows.total_weight * score_rounding(model, data.mean_square) ** 2
        if not decrement > rounding + 1e-26 * loss:
            break
        excess = max(excess, decrement)
        step = whitened.factor.with_least_norm(-(information.root @ slope)[None], rows.n_features)
        model = moved(model, step, data.centre)
        if decrement < 1e-8 * loss:
            break
    is_collinear = collinear_parameters(whitened)[None]
    loss = max(loss - decrement, 0.0)
    if loss <= EXACT_SHARE**2 * rounding:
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
    return split_rows(parameters, len(information.data.centre))


def firth_optimum(objective: PenalisedLoss, model: Model) -> tuple[Optimum, Point]:
    """The loss and the information are the unpenalised ones, at Firth's estimate."""

    def is_done(minimum: Minimum) -> bool:
        return minimum.decrement < 1e-16 or minimum.n_iter >= MAX_FIRTH_STEPS

    start = objective.start_at(model)
    minimum = minimise(objective, start or objective.first_point(), is_done)
    point, whitened, unit = minimum.point, objective.whitened, objective.unit
    rank, is_collinear = whitened.factor.rank, collinear_parameters(whitened)[None]
    optimum = Optimum(
        objective.model(minimum.theta),
        point.loss / unit,
        max(start.value - minimum.value, minimum.decrement) / unit if start else np.inf,
        information_from(whitened, pivoted(point.information / unit, np.ones(rank), 0.0)),
        rank,
        is_collinear,
        np.zeros_like(is_collinear),
    )
    return optimum, point
