"""Hands a fit to its solver, unless there is nothing to solve."""

import math
from collections.abc import Iterable

import numpy as np

from ..data.rows import Array
from ..data.training import Training
from ..problem.losses import Loss, loss_for
from ..problem.settings import Fit, Model, Settings
from ..solvers.firth.fit import fit_firth
from ..solvers.fit import fit_model


def loss_of(training: Training) -> Loss:
    return loss_for(training.n_present)


def solve(
    training: Training, settings: Settings, start: Model | None = None, firth: bool = False
) -> Fit:
    """The settings, the start and the result are those of the classes that have weight."""
    if not needs_solver(training, settings):
        return fit_without_steps(training, settings, start)
    if firth:
        return fit_firth(training.rows, settings, start)
    return fit_model(training.rows, loss_of(training), settings, start)


def needs_solver(training: Training, settings: Settings) -> bool:
    return settings.max_iter > 0 and training.n_present != 1


def fit_without_steps(training: Training, settings: Settings, start: Model | None = None) -> Fit:
    """Zeros for a single class, which they predict perfectly. Otherwise the start, within the
    bounds; its gap is unknown."""
    rows, n_outputs = training.rows, training.n_fitted_outputs
    zeros = np.zeros((n_outputs, rows.n_features)), np.zeros(n_outputs)
    rows.sum("gradient", loss_of(training).name, *zeros)  # which checks the data
    if training.n_present == 1:
        return Fit(*zeros, 0, 0.0, True)
    coef, intercept = start or zeros
    if settings.penalty.lower is not None:
        coef = np.clip(coef, settings.penalty.lower, settings.penalty.upper)
    return Fit(coef, intercept, 0, math.inf, False)


def worst_of(fits: Iterable[Fit]) -> Fit:
    """The fit that speaks for many, so that a call warns once."""
    return max(
        fits, key=lambda fit: (fit.separating_columns is not None, not fit.converged, fit.gap)
    )


def for_outputs(settings: Settings, outputs: Array | slice) -> Settings:
    """With the bounds of those tags."""
    lower, upper = (
        bound if bound is None or bound.ndim == 1 else bound[outputs]
        for bound in (settings.penalty.lower, settings.penalty.upper)
    )
    return settings._replace(penalty=settings.penalty._replace(lower=lower, upper=upper))
