"""From rows and settings to a fit, by the solver that the penalty calls for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.derived import picked
from fastreg.data.rows import Array, Rows

from ._newton import Newton
from .least_squares import fit_least_squares, joined, one_target
from .logistic import fit_logistic
from .penalty import Terms, is_absent, is_on_all, unit_terms
from .proximal import ProximalSolver
from .schedule import gram_seconds
from .settings import Fit, Model, Settings, goal_for, loss_and_outputs

# The steps after which a fit with unpenalised columns asks whether those separate the classes.
STEPS_BEFORE_SEPARATION = 60
# Up to here a Hessian at every step costs less than the Python around the descent's few.
NEWTON_SIZE, NEWTON_GRAM_SECONDS = 100, 4e-5


@contextmanager
def quiet_and_serial(rows: Rows, n_classes: int) -> Iterator[None]:
    """The solvers look for overflow themselves."""
    with (
        serial_blas(rows, loss_and_outputs(n_classes)[1]),
        np.errstate(over="ignore", invalid="ignore"),
    ):
        yield


def fit_model(rows: Rows, n_classes: int, settings: Settings, start: Model | None = None) -> Fit:
    """Least squares if there are no classes."""
    if fit := _fit_if_small(rows, n_classes, settings, start):
        return fit
    with quiet_and_serial(rows, n_classes):
        terms = unit_terms(rows, settings.penalty).times(float(settings.penalty.strength))
        if n_classes:
            solve = partial(_fit_classes, rows, n_classes, terms)
            return finish_classes(rows, terms, settings, solve, start)
        if terms.is_smooth:
            return fit_least_squares(rows, terms.l2, settings)
        return joined([_fit_target(rows, k, terms, settings, start) for k in range(rows.n_targets)])


def _fit_if_small(
    rows: Rows, n_classes: int, settings: Settings, start: Model | None
) -> Fit | None:
    loss, n_outputs = loss_and_outputs(n_classes)
    n_grams, size = n_outputs * (n_outputs - 1) // 2 or 1, n_outputs * (rows.n_features + 1)
    if not (
        settings.penalty.is_plain_l2
        and rows.n_targets == 1
        and size <= min(NEWTON_SIZE, rows.n_samples)
        and n_grams * gram_seconds(rows) <= NEWTON_GRAM_SECONDS
        and not rows.is_sparse
        and rows.in_memory(0)
    ):
        return None
    centre, y, offset = rows.row()
    coef, intercept = np.zeros((n_outputs, rows.n_features)), np.zeros(n_outputs)
    if not settings.fit_intercept:
        centre[:] = 0
    elif not n_classes and offset is None and abs(y) < np.inf:
        intercept[0] = y
    if start and np.isfinite(start[0]).all() and np.isfinite(start[1]).all() and n_classes:
        coef[:], intercept[:] = start[0], start[1] + start[0] @ centre
    l2 = float(settings.penalty.strength) / rows.weight_unit
    newton = Newton(rows, loss, l2, settings.fit_intercept, centre, coef, intercept)
    if not (result := newton.run(*goal_for(rows, n_outputs, settings), settings.on_step)):
        return None
    intercept -= coef @ centre
    return Fit(coef, intercept - intercept.mean() if n_outputs > 1 else intercept, *result, True)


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


def finish_classes(
    rows: Rows,
    terms: Terms,
    settings: Settings,
    solve: Callable[[Settings, Model | None], Fit],
    start: Model | None,
) -> Fit:
    """Solve, look for separation by free columns, and centre what is not unique."""
    both = terms.l1 + terms.l2
    if is_on_all(both) or (terms.is_smooth and is_absent(both)):
        fit = solve(settings, start)
    else:
        fit = _solve_with_free_columns(rows, terms, settings, solve, start)
    if len(fit.coef) > 1:
        fit.intercept[:] -= fit.intercept.mean()
    return fit


def _solve_with_free_columns(
    rows: Rows,
    terms: Terms,
    settings: Settings,
    solve: Callable[[Settings, Model | None], Fit],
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
    if len(fit.coef) > 1:  # adding the same to every class changes no probability
        lower, upper = terms.bounds(fit.coef.shape)
        is_free = (terms.l1 + terms.l2 == 0) & (np.isinf(lower) & np.isinf(upper)).all(axis=0)
        fit.coef[:] -= fit.coef.mean(axis=0) * is_free
    return (
        fit if separating is None else fit._replace(converged=False, separating_columns=separating)
    )


def _separating_columns(
    rows: Rows, coef: Array, terms: Terms, settings: Settings
) -> tuple[int, ...] | None:
    lower, upper = terms.bounds(coef.shape)
    may_run_off = ((coef > lower) & np.isposinf(upper)) | ((coef < upper) & np.isneginf(lower))
    may_run_off &= np.isinf(np.where(coef > 0, upper, lower))
    n_held = np.count_nonzero(~may_run_off, axis=0)  # one class may stand still for the others
    columns = np.flatnonzero((terms.l1 + terms.l2 == 0) & (n_held < min(len(coef), 2)))
    if not len(columns):
        return None
    alone = Settings(settings.penalty, settings.fit_intercept)
    if len(columns) < rows.n_features:
        rows = picked(
            rows,
            columns,
            rows.n_samples * len(columns) if 4 * len(columns) < rows.n_features else None,
        )
    found = fit_logistic(rows, len(coef), 0.0, alone).separating_columns
    return found and tuple(columns[list(found)].tolist())
