"""The one layout of the parameters: a line for each output, over the columns [X - centre, 1].

Flattened, or some of it, that is `theta`. Without an intercept the last column is 0, or left off.
"""

import numpy as np

from fastreg.data.rows import Array

from .settings import Model


def split(parameters: Array, n_features: int) -> Model:
    """The intercepts are 0 if the parameters hold none."""
    return np.ascontiguousarray(parameters[:, :n_features]), parameters[:, n_features:].sum(axis=1)


def uncentred(parameters: Array, centre: Array) -> Model:
    coef, intercept = split(parameters, len(centre))
    return coef, intercept - coef @ centre


def uncentred_basis(basis: Array, centre: Array) -> Array:
    """For columns that each hold one output's centred parameters."""
    return np.column_stack(uncentred(basis.T, centre)).T[: len(basis)]


def columns_in_use(columns: Array, n_features: int) -> Array:
    """The distinct ones of X, in order. The intercept's column is left out."""
    return np.flatnonzero(np.bincount(columns, minlength=n_features + 1)[:-1])
