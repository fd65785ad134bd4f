"""Hands a fit to its solver, unless there is nothing to solve."""

import math

import numpy as np

from ..solvers.firth import fit_firth
from ..solvers.fitting import fit_model
from ..solvers.settings import Fit, Model, Settings, loss_and_outputs
from .training import Training


def solve(
    training: Training, settings: Settings, start: Model | None = None, firth: bool = False
) -> Fit:
    """The settings, the start and the result are those of the classes that have weight."""
    if not needs_solver(training, settings):
        return fit_without_steps(training, settings, start)
    if firth:
        return fit_firth(training.rows, settings, start)
    return fit_model(training.rows, training.n_present, settings, start)


def needs_solver(training: Training, settings: Settings) -> bool:
    return settings.max_iter > 0 and training.n_present != 1


def fit_without_steps(training: Training, settings: Settings, start: Model | None = None) -> Fit:
    """Zeros for a single class, which they predict perfectly. Otherwise the start, within the
    bounds; its gap is unknown."""
    rows, n_outputs = training.rows, training.n_fitted_outputs
    zeros = np.zeros((n_outputs, rows.n_features)), np.zeros(n_outputs)
    rows.sum("gradient", loss_and_outputs(training.n_present)[0], *zeros)  # which checks the data
    if training.n_present == 1:
        return Fit(*zeros, 0, 0.0, True)
    coef, intercept = start or zeros
    if settings.penalty.lower is not None:
        coef = np.clip(coef, settings.penalty.lower, settings.penalty.upper)
    return Fit(coef, intercept, 0, math.inf, False)
