"""From rows and settings to fits: the one table of routes.

most columns empty or nearly so          a reduction, and then the following
wide and dense, with a smooth penalty    the rows' span, and then the following
ridge at many strengths                  one eigendecomposition
least squares whose factor is cheap      direct
tiny, with plain L2                      the compiled Newton's method
few rows, with L1                        the compiled proximal Newton method
wide ridge, with a weak penalty          conjugate gradients on the dual
a tall least-squares path, with L1       its Gram matrix's factor, and then that method
the rest                                 the driver

Several targets that get as far as the compiled methods go on singly, in lockstep.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import cast

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.centred import Centred
from fastreg.data.columns import check_not_tiny
from fastreg.data.rows import Array, Rows
from fastreg.problem.losses import SQUARED, Loss
from fastreg.problem.penalty import unit_penalty
from fastreg.problem.settings import Fit, Model, Settings, Strength, goal_for

from .descents import Problem
from .iterative import iterative_fits
from .least_squares.direct import is_worth_a_factor, solve_directly
from .least_squares.dual import dual_fits, suits_dual
from .least_squares.spectrum import Spectrum, is_worth_a_spectrum
from .reductions.condensed import condensed_fits, suits_condensing
from .reductions.rare_columns import without_rare_columns
from .reductions.span import in_span
from .targets import fit_groups, grouped_by
from .tiny.fit import fit_tiny, is_tiny
from .tiny.lasso import fit_lasso, suits_lasso


def ignoring_overflow() -> np.errstate:
    """The solvers look for it themselves."""
    return np.errstate(over="ignore", divide="ignore", invalid="ignore")


def fit_model(rows: Rows, loss: Loss, settings: Settings, start: Model | None = None) -> Fit:
    if start and not all(np.isfinite(part).all() for part in start):
        start = None
    # As in `route`, but the way there would cost more than the fit.
    # Unpenalised, it needs the whole Hessian, and a start that has saturated no separated rows.
    is_free = settings.penalty.is_none and loss.can_separate and loss.n_outputs == 1 and not start
    is_plain = settings.penalty.is_plain_l2 or (is_free and not rows.has_offset)
    if is_plain and rows.n_features < rows.n_samples and is_tiny(rows, loss):
        l2 = settings.penalty.strength / rows.weight_unit
        goal = goal_for(rows, loss.n_outputs, settings)
        if fit := fit_tiny(rows, loss, l2, settings.fit_intercept, goal, settings.on_step, start):
            return fit
    with serial_blas(rows, loss.n_outputs), ignoring_overflow():
        (fit,) = _fits(rows, loss, settings, [float(settings.penalty.strength)], start)
        return fit


def fit_path(
    rows: Rows, loss: Loss, settings: Settings, strengths: Array, keep: Callable[[Fit], None]
) -> None:
    """Hand each fit to `keep`. It is quickest from the strongest penalty down."""
    with serial_blas(rows, loss.n_outputs), ignoring_overflow():
        for fit in _fits(rows, loss, settings, strengths.tolist(), None):
            keep(fit)


def fit_each_strength(rows: Rows, settings: Settings, strengths: Sequence[float]) -> Fit:
    """Least squares with a strength for each target."""
    strength = np.array(strengths) if len(set(strengths)) > 1 else strengths[0]
    with serial_blas(rows, rows.n_targets), ignoring_overflow():
        (fit,) = _fits(rows, SQUARED, settings, [strength], None)
        return fit


def _fits(
    rows: Rows, loss: Loss, settings: Settings, strengths: list[Strength], start: Model | None
) -> Iterator[Fit]:
    n_outputs = max(loss.n_outputs, rows.n_targets)
    if narrowed := without_rare_columns(rows, n_outputs, settings, strengths):
        fits = _of_all_columns(
            narrowed.rows, loss, narrowed.settings, strengths, narrowed.narrow(start)
        )
        return map(narrowed.widen, fits)
    return _of_all_columns(rows, loss, settings, strengths, start)


def _of_all_columns(
    rows: Rows, loss: Loss, settings: Settings, strengths: list[Strength], start: Model | None
) -> Iterator[Fit]:
    n_outputs = max(loss.n_outputs, rows.n_targets)
    unit = unit_penalty(rows, n_outputs, settings.penalty)
    goal = goal_for(rows, n_outputs, settings)
    for is_penalised, group in groupby(strengths, _is_positive):
        penalty = unit if is_penalised else unit.times(0.0)
        problem = Problem(rows, loss, penalty, settings.fit_intercept, goal, settings.on_step)
        yield from route(problem, list(group), start)


def _is_positive(strength: Strength) -> bool:
    return isinstance(strength, np.ndarray) or strength > 0


def route(
    problem: Problem,
    strengths: Sequence[Strength],
    start: Model | None,
    data: Centred | None = None,
    may_reduce: bool = True,
) -> Iterator[Fit]:
    """A strength for each target comes alone, and is not the same for all."""
    rows, data = problem.rows, data or problem.centred()
    own = strengths[0] if isinstance(strengths[0], np.ndarray) else None
    if own is not None and not own.all():
        yield from fit_groups(route, problem, data, strengths, start, grouped_by(own > 0))
        return
    if problem.unit.is_free.all():
        check_not_tiny(rows, data.mean_square)
    if may_reduce and (span := in_span(problem, data, len(strengths), start)):
        yield from span.expanded(list(route(span.problem, strengths, None, may_reduce=False)))
        return
    of_group = partial(route, may_reduce=False)
    if problem.loss.is_quadratic and problem.unit.is_smooth:
        if is_worth_a_spectrum(problem, len(strengths if own is None else set(own))):
            spectrum = Spectrum(problem, data)
            while strengths and (fit := spectrum.fit(strengths[0])):
                strengths = strengths[1:]
                yield fit
        if strengths and is_worth_a_factor(problem):
            if own is None:
                yield from solve_directly(problem, data, cast(list[float], strengths))
            else:
                yield from fit_groups(of_group, problem, data, strengths, start, grouped_by(own))
            return
    if problem.loss.is_one_model(rows):
        yield from _of_one_model(problem, data, cast(list[float], strengths), start)
    elif strengths:
        singly = list(np.arange(rows.n_targets)[:, None])
        yield from fit_groups(of_group, problem, data, strengths, start, singly)


def _of_one_model(
    problem: Problem, data: Centred, strengths: Sequence[float], start: Model | None
) -> Iterator[Fit]:
    rows = problem.rows
    l2 = problem.of_columns(problem.unit.l2)
    if is_tiny(rows, problem.loss) and problem.unit.is_smooth and 0 < l2.min() == l2.max():
        given = problem.fit_intercept, problem.goal, problem.on_step
        while strengths and (
            fit := fit_tiny(rows, problem.loss, strengths[0] * l2[0, 0], *given, start)
        ):
            strengths, start = strengths[1:], (fit.coef, fit.intercept)
            yield fit
    if start is None and suits_condensing(problem, len(strengths)):
        for fit in condensed_fits(problem, data, strengths):
            strengths, start = strengths[1:], (fit.coef, fit.intercept)
            yield fit
    if strengths and suits_lasso(problem):
        for fit in fit_lasso(problem, data, strengths, start):
            strengths, start = strengths[1:], (fit.coef, fit.intercept)
            yield fit
    if suits_dual(problem, data, strengths):
        for fit in dual_fits(problem, data, strengths):
            strengths, start = strengths[1:], (fit.coef, fit.intercept)
            yield fit
    yield from (fit for fit, _ in iterative_fits(problem, data, strengths, start))
