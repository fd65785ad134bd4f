"""Hands a fit to its solver, unless there is nothing to solve."""

import math
from collections.abc import Iterable

import numpy as np

from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..data.training import Training
from ..inputs.diagnose import check_finite
from ..inputs.targets import squeezed
from ..problem.losses import SQUARED, Loss, loss_for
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


def fit_each_strength(rows: Rows, settings: Settings, strengths: list[float]) -> Fit:
    """Targets with the same strength share a fit. The result reports the worst of the fits."""
    if isinstance(rows, Samples):  # here, while the columns have the caller's numbers
        check_finite(rows.y, "y")
        check_finite(rows.offset, "offset")
    groups = {each: np.flatnonzero(np.equal(strengths, each)) for each in set(strengths)}
    fits = [_fit_targets(rows, settings, each, targets) for each, targets in groups.items()]
    order = np.argsort(np.concatenate(list(groups.values())))
    return worst_of(fits)._replace(
        coef=np.concatenate([fit.coef for fit in fits])[order],
        intercept=np.concatenate([fit.intercept for fit in fits])[order],
        n_iter=max(fit.n_iter for fit in fits),
    )


def _fit_targets(rows: Rows, settings: Settings, strength: float, targets: Array) -> Fit:
    def with_targets(part: Samples) -> Samples:
        offset = None if part.offset is None else squeezed(part.offset[:, targets])
        return part.replacing(y=squeezed(part.y[:, targets]), offset=offset)

    settings = settings._replace(penalty=settings.penalty._replace(strength=strength))
    return fit_model(rows.mapped(with_targets), SQUARED, for_outputs(settings, targets))


def for_outputs(settings: Settings, outputs: Array | slice) -> Settings:
    """With the bounds of those targets or tags."""
    lower, upper = (
        bound if bound is None or bound.ndim == 1 else bound[outputs]
        for bound in (settings.penalty.lower, settings.penalty.upper)
    )
    return settings._replace(penalty=settings.penalty._replace(lower=lower, upper=upper))
