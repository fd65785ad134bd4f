"""Logistic fits in which some columns are unpenalised beside penalised or bounded ones."""

from collections.abc import Callable

import numpy as np

from fastreg.data.derived import picked
from fastreg.data.rows import Array, Rows

from .logistic import fit_logistic
from .penalty import Terms, is_absent, is_on_all
from .proximal.working_set import COPIED_SHARE
from .settings import Fit, Model, Settings, summing_to_0

Solve = Callable[[Settings, Model | None], Fit]

# The steps after which such a fit asks whether those columns separate the classes.
STEPS_BEFORE_SEPARATION = 60


def finish_classes(
    rows: Rows, terms: Terms, settings: Settings, solve: Solve, start: Model | None = None
) -> Fit:
    """Solve, look for separation by free columns, and centre what is not unique."""
    both = terms.l1 + terms.l2
    if is_on_all(both) or (terms.is_smooth and is_absent(both)):
        fit = solve(settings, start)
    else:
        fit = _solve_with_free_columns(rows, terms, settings, solve, start)
    if len(fit.coef) > 1:
        _settle_shifts(fit, terms)
    return fit


def _settle_shifts(fit: Fit, terms: Terms) -> None:
    """Adding the same to every class changes no probability, so only a penalty can settle it."""
    fit.intercept[:] = summing_to_0(fit.intercept)
    if is_on_all(terms.l2):
        return
    coef, (lower, upper) = fit.coef, terms.bounds(fit.coef.shape)
    columns = np.flatnonzero(np.count_nonzero(coef, axis=0) >= len(coef) - 1)
    l1, l2 = (np.broadcast_to(strength, coef.shape[1])[columns] for strength in terms[:2])
    is_loose = (l2 == 0) & (np.isinf(lower[:, columns]) & np.isinf(upper[:, columns])).all(axis=0)
    # Under L1 any median is optimal, and an even number of classes has many.
    own = coef[:, columns]
    shifts = np.where(l1, np.sort(own, axis=0)[(len(coef) - 1) // 2], own.mean(axis=0))
    coef[:, columns] -= shifts * is_loose


def _solve_with_free_columns(
    rows: Rows,
    terms: Terms,
    settings: Settings,
    solve: Solve,
    start: Model | None,
) -> Fit:
    """There is no optimum just if the columns that nothing holds back separate the classes."""
    first_steps = min(settings.max_iter, STEPS_BEFORE_SEPARATION)
    fit = solve(settings._replace(max_iter=first_steps), start)
    separating = _separating_columns(rows, fit.coef, terms, settings)
    if separating is None and first_steps <= fit.n_iter < settings.max_iter:
        rest = solve(settings._replace(max_iter=settings.max_iter - fit.n_iter), fit[:2])
        fit = rest._replace(n_iter=fit.n_iter + rest.n_iter)
        if terms.lower is not None or terms.upper is not None:
            separating = _separating_columns(rows, fit.coef, terms, settings)
    if separating is None:
        return fit
    return fit._replace(converged=False, separating_columns=separating)


def _separating_columns(
    rows: Rows, coef: Array, terms: Terms, settings: Settings
) -> tuple[int, ...] | None:
    lower, upper = terms.bounds(coef.shape)
    may_run_off = ((coef > lower) & np.isposinf(upper)) | ((coef < upper) & np.isneginf(lower))
    may_run_off &= np.isinf(np.where(coef > 0, upper, lower))
    # Under softmax one class may stand still for the others, and all may shift to clear a bound.
    is_free = np.count_nonzero(~may_run_off, axis=0) < min(len(coef), 2)
    if len(coef) > 1:
        is_free |= np.isinf(lower).all(axis=0) | np.isinf(upper).all(axis=0)
    columns = np.flatnonzero((terms.l1 + terms.l2 == 0) & is_free)
    if not len(columns):
        return None
    alone = Settings(settings.penalty, settings.fit_intercept)
    if len(columns) < rows.n_features:
        is_few = len(columns) <= COPIED_SHARE[rows.is_sparse] * rows.n_features
        rows = picked(rows, columns, rows.n_samples * len(columns) if is_few else None)
    found = fit_logistic(rows, len(coef), 0.0, alone).separating_columns
    return found and tuple(columns[list(found)].tolist())
