"""From rows and settings to a fit, by the solver that the penalty calls for."""

from functools import partial

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.rows import Rows

from .empty_columns import without_empty_columns
from .free_columns import finish_classes
from .least_squares import fit_least_squares, joined, one_target
from .logistic import fit_logistic
from .penalty import Terms, unit_terms
from .proximal.solver import ProximalSolver
from .settings import Fit, Model, Settings, loss_and_outputs
from .small import fit_if_small


def ignoring_overflow() -> np.errstate:
    """The solvers look for it themselves."""
    return np.errstate(over="ignore", invalid="ignore")


def fit_model(rows: Rows, n_classes: int, settings: Settings, start: Model | None = None) -> Fit:
    """Least squares if there are no classes."""
    if start and not all(np.isfinite(part).all() for part in start):
        start = None
    if fit := fit_if_small(rows, n_classes, settings, start):
        return fit
    if narrowed := without_empty_columns(rows, n_classes, settings):
        return narrowed.widen(
            fit_model(narrowed.rows, n_classes, narrowed.settings, narrowed.narrow(start))
        )
    with serial_blas(rows, loss_and_outputs(n_classes)[1]), ignoring_overflow():
        terms = unit_terms(rows, settings.penalty).times(float(settings.penalty.strength))
        if n_classes:
            solve = partial(_fit_classes, rows, n_classes, terms)
            return finish_classes(rows, terms, settings, solve, start)
        if terms.is_smooth:
            return fit_least_squares(rows, terms.l2, settings)
        return joined([_fit_target(rows, k, terms, settings, start) for k in range(rows.n_targets)])


def _fit_classes(
    rows: Rows, n_classes: int, terms: Terms, settings: Settings, start: Model | None
) -> Fit:
    if terms.is_smooth:
        return fit_logistic(rows, loss_and_outputs(n_classes)[1], terms.l2, settings, start)
    return ProximalSolver(rows, n_classes, settings).start_from(terms, start).solve(terms)


def _fit_target(
    rows: Rows, target: int, terms: Terms, settings: Settings, start: Model | None
) -> Fit:
    if rows.n_targets > 1:
        rows = rows.mapped(partial(one_target, target))
    own = slice(target, target + 1)
    lower, upper = (each if each is None or each.ndim == 1 else each[own] for each in terms[2:])
    terms = terms._replace(lower=lower, upper=upper)
    solver = ProximalSolver(rows, 0, settings)
    return solver.start_from(terms, start and (start[0][own], start[1][own])).solve(terms)
