"""The one layout of the parameters: a line for each output, over the columns [X - centre, 1].

Flattened, or some of it, that is `theta`. Without an intercept the last column is 0, or left off.
"""

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array

from .settings import Model


def centred(model: Model, data: Centred) -> Array:
    coef, intercept = model
    return np.column_stack((coef, intercept + coef @ data.centre)) if data.fit_intercept else coef


def split(parameters: Array, n_features: int) -> Model:
    """The intercepts are 0 if the parameters hold none."""
    return np.ascontiguousarray(parameters[:, :n_features]), parameters[:, n_features:].sum(axis=1)


def uncentred(parameters: Array, centre: Array) -> Model:
    coef, intercept = split(parameters, len(centre))
    return coef, intercept - coef @ centre


def uncentred_basis(basis: Array, centre: Array) -> Array:
    """For columns that each hold one output's centred parameters."""
    return np.column_stack(uncentred(basis.T, centre)).T[: len(basis)]


def moved(model: Model, step: Array, centre: Array) -> Model:
    """By a step in centred parameters."""
    coef, intercept = uncentred(step, centre)
    return model[0] + coef, model[1] + intercept


def loss_and_gradient(data: Centred, loss: str, parameters: Array) -> tuple[float, Array]:
    value, _, *parts = data.gradient(loss, *split(parameters, len(data.centre)))
    return value, np.column_stack(parts)[:, : parameters.shape[1]]


def curved_grams(data: Centred, loss: str, parameters: Array) -> Array:
    """One Gram matrix weighted by curvature, or for softmax one for each pair of classes."""
    n_outputs, size = parameters.shape
    grams, _ = data.grams(loss, *split(parameters, len(data.centre)), by_pairs=n_outputs > 1)
    return grams[:, :size, :size]
