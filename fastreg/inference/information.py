"""The Hessian at an optimum, as a square root of its inverse, and what it does not identify."""

from typing import NamedTuple

import numpy as np

from ..data.centred import Centred
from ..data.rows import Array
from ..solvers.factor import MEAN_SHARE, Factor
from ..solvers.whitened import Whitened, roots_of


class Information(NamedTuple):
    """The loss's Hessian, over the centred parameters of each output but the reference class."""

    data: Centred  # the rows that it is summed over
    root: Array  # root @ root.T is a generalised inverse
    coordinates: Array  # the left inverse of `root`
    error: float  # relative
    is_delicate: bool  # sums of the rows' outer products would lose too many digits


def information_from(whitened: Whitened, factor: Factor, n_free: int = 1) -> Information:
    """From the factor of a Hessian in whitened coordinates."""
    coordinates, root = roots_of(factor)
    size, width = whitened.basis.shape
    root = whitened.basis @ root.reshape(n_free, width, factor.rank)
    coordinates = coordinates.reshape(factor.rank, n_free, width) @ whitened.coordinates
    shape = n_free * size, factor.rank
    root, coordinates = root.reshape(shape), coordinates.reshape(shape[::-1])
    return Information(whitened.data, root, coordinates, whitened.error, whitened.is_delicate)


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


def slope_directions(coordinates: Array, n_free: int, constant: Array | None) -> Array:
    """Orthonormal rows that span what no output's constant reaches in these coordinates."""
    if constant is None:
        return np.eye(len(coordinates))
    constants = coordinates.reshape(len(coordinates), n_free, len(constant)) @ constant
    return np.linalg.qr(constants, mode="complete")[0][:, n_free:].T
