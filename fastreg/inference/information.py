"""The Hessian at an optimum, as a square root of its inverse, and what it does not identify."""

from typing import NamedTuple

import numpy as np

from ..data.centred import Centred
from ..data.rows import Array
from ..problem.layout import split, uncentred_basis
from ..problem.objective import Objective, Point
from ..problem.settings import Model
from ..solvers.factor import COLLINEAR, GRAM_ERROR, JITTER, MEAN_SHARE, Factor, pivoted
from ..solvers.panels import product
from ..solvers.whitened import TOLERATED_ERROR, Whitened, roots_of


class Flat(NamedTuple):
    """Changes of the centred parameters that no row with any curvature feels."""

    directions: Array  # the axes are the free outputs, their parameters, and the directions
    spreads: Array  # of the columns: what the directions' rounding is measured against


class Information(NamedTuple):
    """The loss's Hessian, over the centred parameters of each output but the reference class."""

    objective: Objective  # on the rows that it is summed over
    root: Array  # root @ root.T is a generalised inverse
    coordinates: Array  # the left inverse of `root`
    error: float  # relative
    is_delicate: bool  # sums of the rows' outer products would lose too many digits

    @property
    def data(self) -> Centred:
        return self.objective.data

    def newton_step(self, point: Point, free: Array) -> tuple[Array, float]:
        """With a row for each output, and the decrease that it promises."""
        gradient = point.gradient.reshape(self.objective.loss.n_outputs, -1)
        slope, step = gradient[free].ravel() @ self.root, np.zeros(gradient.shape)
        step[free] = -(self.root @ slope).reshape(len(free), -1)
        return step, float(slope @ slope) / 2


def _of_free(hessian: Array, free: Array) -> Array:
    if len(free) == 1:
        return hessian
    kept = np.arange(len(hessian)).reshape(len(free) + 1, -1)[free].ravel()
    return np.asarray(hessian[np.ix_(kept, kept)])


def derivatives(objective: Objective, model: Model) -> tuple[Point, Array | None]:
    """With the Hessian, unless the loss overflows. For one output they share a pass."""
    theta = objective.theta(model)
    if objective.loss.n_outputs > 1:
        point = objective.at(theta)
        return point, objective.hessian(theta) if point.loss < np.inf else None
    centred = split(objective.expand(theta), objective.rows.n_features)
    sums, gram = objective.data.gradient_and_gram(objective.loss.name, *centred)
    point = objective.point(theta, sums.loss, np.column_stack((sums.for_coef, sums.for_intercept)))
    return point, gram[: objective.size, : objective.size] if point.loss < np.inf else None


def plain_information(
    objective: Objective, hessian: Array | None, free: Array, held: Array
) -> Information | None:
    """None unless the Hessian, which is changed, has enough digits. The parameters at the places
    `held` are left out."""
    if hessian is None:
        return None
    data, least_pivot = objective.data, GRAM_ERROR[np.float64] / TOLERATED_ERROR
    hessian = _of_free(hessian, free)
    squares = hessian.diagonal().reshape(len(free), -1).copy()
    if data.fit_intercept:  # a column that is nearly all mean may be a constant, rounded
        squares[:, :-1] += squares[:, -1:] * (COLLINEAR * data.centre) ** 2 / least_pivot
    hessian[held] = hessian[:, held] = 0
    squares.ravel()[held] = 1
    if not squares.min() > 1e-290:
        return None
    factor = pivoted(hessian, least_pivot, np.sqrt(squares).ravel())
    if factor.rank < len(hessian) - len(held):
        return None
    coordinates, root = roots_of(factor)
    return Information(objective, root, coordinates, factor.error, False)


def _least_curvature(whitened: Whitened) -> float:
    """What the rounding of a whitened Hessian can give a direction that has none."""
    return min(max(whitened.error, JITTER[np.float64]), TOLERATED_ERROR)


def whitened_factor(whitened: Whitened, theta: Array, free: Array) -> Factor:
    """Of the whitened Hessian, less the directions that have no curvature."""
    return pivoted(_of_free(whitened.hessian(theta), free), _least_curvature(whitened))


def flat_parameters(whitened: Whitened, factor: Factor, n_free: int) -> Array:
    """Which uncentred parameters take part in a direction that `whitened_factor` left out."""
    size, width = whitened.basis.shape
    if factor.rank == n_free * width:
        return np.zeros((n_free, size), bool)
    null = np.linalg.qr(factor.null_space().T)[0].reshape(n_free, width, -1)
    basis = uncentred_basis(whitened.basis, whitened.data.centre)
    parts, lengths = np.linalg.norm(basis @ null, axis=2), np.linalg.norm(basis, axis=1)
    return np.asarray(parts > np.sqrt(_least_curvature(whitened)) * lengths)


def flat_directions(whitened: Whitened, n_free: int = 1, factor: Factor | None = None) -> Flat:
    """Those of collinear columns, and those that `whitened_factor` left out."""
    data, (size, width) = whitened.data, whitened.basis.shape
    spreads = np.linalg.norm(whitened.coordinates, axis=0) / np.sqrt(2 * data.total_weight)
    spreads[: len(data.centre)] += MEAN_SHARE * np.abs(data.centre)
    collinear = whitened.factor.null_space().T
    directions = np.kron(np.eye(n_free), collinear).reshape(n_free, size, n_free * (size - width))
    if factor and factor.rank < n_free * width:
        uncurved = whitened.basis @ factor.null_space().T.reshape(n_free, width, -1)
        directions = np.concatenate((directions, uncurved), axis=2)
    return Flat(directions, spreads)


def information_from(whitened: Whitened, factor: Factor, n_free: int = 1) -> Information:
    """From the factor of a Hessian in whitened coordinates."""
    coordinates, root = roots_of(factor)
    root = np.vstack([product(whitened.basis, each) for each in np.split(root, n_free)])
    by_output = np.split(coordinates, n_free, axis=1)
    coordinates = np.hstack([product(each, whitened.coordinates) for each in by_output])
    return Information(whitened.objective, root, coordinates, whitened.error, whitened.is_delicate)


def collinear_parameters(whitened: Whitened) -> Array:
    """Which of the uncentred parameters can change while no score does, whatever the units."""
    factor, data = whitened.factor, whitened.data
    if factor.rank == len(factor.order):
        return np.zeros(len(factor.order), bool)
    lengths = np.linalg.norm(whitened.coordinates, axis=0)
    n_features, length_of_ones = len(data.centre), lengths[-1]  # without ones, the centre is 0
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


def slope_directions(coordinates: Array, n_free: int, constant: Array | None) -> Array:
    """Orthonormal rows that span what no output's constant reaches in these coordinates."""
    if constant is None:
        return np.eye(len(coordinates))
    constants = coordinates.reshape(len(coordinates), n_free, len(constant)) @ constant
    return np.linalg.qr(constants, mode="complete")[0][:, n_free:].T
