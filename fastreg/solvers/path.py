"""Fits for a sequence of penalties, each of which starts from the last."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples

from .empty_columns import without_empty_columns
from .fitting import ignoring_overflow
from .free_columns import finish_classes
from .least_squares import fit_least_squares
from .logistic import SPAN_ROWS, fit_logistic
from .penalty import Terms, is_on_all, unit_terms
from .proximal.screening import pulls
from .proximal.solver import ProximalSolver
from .settings import POLISHED_GAP, Fit, Model, Settings, goal_for, loss_and_outputs, summing_to_0
from .span import at_hand_if_dense, on_span, reduce_to_span
from .spectral import Spectrum, is_worth_a_spectrum

# No L2 penalty gives zeros, so its grid starts where this share of L1 would.
SMALLEST_L1_RATIO = 1e-3
# The first penalty is this much stronger than needed, which rounding cannot undo.
MARGIN = 1 + 1e-9
# A smaller slope, as a share of the most that its column could have, is rounding error.
NOISY_SLOPE = 1e-12
NULL_STEPS = 100
# An eigendecomposition costs about as much as this many Cholesky factors.
SPECTRAL_PENALTIES = 8
# Smooth fits are extrapolated to a penalty within this factor of the last.
EXTRAPOLATED_RATIO = 2.0

Recent = deque[tuple[float, Model]]


def largest_strength(rows: Rows, n_classes: int, settings: Settings) -> float:
    """The least strength that holds every penalised coefficient at 0, or at its nearest bound."""
    if narrowed := without_empty_columns(rows, n_classes, settings):
        rows, settings = narrowed.rows, narrowed.settings
    penalty = settings.penalty._replace(l1_ratio=max(settings.penalty.l1_ratio, SMALLEST_L1_RATIO))
    with serial_blas(rows, loss_and_outputs(n_classes)[1]), ignoring_overflow():
        terms = unit_terms(rows, penalty)
        exact = Settings(penalty, settings.fit_intercept, POLISHED_GAP, NULL_STEPS)
        solver = ProximalSolver(rows, n_classes, exact)
        solver.has_cheap_hessian = False  # few coefficients may move, and a set of those is cheaper
        objective = solver.objective
        objective.data.use_float64()
        lower, upper = terms.bounds((objective.n_outputs, rows.n_features))
        is_penalised = np.broadcast_to(terms.l1, rows.n_features) > 0
        rest = np.clip(0, lower, upper)
        held = Terms(0.0, 0.0, *(np.where(is_penalised, rest, bound) for bound in (lower, upper)))
        null = solver.start_from(held, None).solve(held)
        point = objective.at(objective.centred(null.coef, null.intercept))
        pull = pulls(objective, point, terms).max(axis=0)
        most = objective.data.spreads * np.sqrt(solver.null_loss * rows.total_weight)
        counts = is_penalised & (pull > NOISY_SLOPE * most)
        needed = np.divide(pull, terms.l1, out=np.zeros(len(pull)), where=counts)
    return float(needed.max()) * MARGIN or 1.0


def fit_path(
    rows: Rows, n_classes: int, settings: Settings, strengths: Array, keep: Callable[[Fit], None]
) -> None:
    """Hand each fit to `keep`. For one target; it is quickest from the strongest penalty down."""
    if narrowed := without_empty_columns(rows, n_classes, settings):
        rows, settings = narrowed.rows, narrowed.settings
    with serial_blas(rows, loss_and_outputs(n_classes)[1]), ignoring_overflow():
        unit = unit_terms(rows, settings.penalty)
        is_wide = rows.n_samples < rows.n_features and rows.n_samples <= SPAN_ROWS
        may_reduce = is_wide and unit.is_smooth and is_on_all(unit.l2) and strengths.min() > 0
        if may_reduce and (wide := at_hand_if_dense(rows, may_densify=False)):
            fits = _follow_in_span(wide, n_classes, settings, unit, strengths)
        else:
            fits = _follow(rows, n_classes, settings, unit, strengths)
        for fit in fits:
            keep(narrowed.widen(fit) if narrowed else fit)


def _follow_in_span(
    wide: Samples, n_classes: int, settings: Settings, unit: Terms, strengths: Array
) -> Iterator[Fit]:
    n_outputs = loss_and_outputs(n_classes)[1]
    goal = goal_for(wide, n_outputs, settings)
    settings = settings._replace(tol=goal.aim / 100)  # by its own size, the span would be polished
    span = reduce_to_span(wide, Centred(wide, settings.fit_intercept, n_classes > 0), unit.l2)
    fits = list(_follow(span.samples, n_classes, settings, Terms(0.0, on_span(unit.l2)), strengths))
    coefs, intercepts, *_ = zip(*fits, strict=True)
    expanded = span.expand(np.vstack(coefs), np.hstack(intercepts))  # in one pass
    for fit, coef, intercept in zip(fits, *(np.split(a, len(fits)) for a in expanded), strict=True):
        yield fit._replace(
            coef=coef, intercept=summing_to_0(intercept), converged=fit.gap <= goal.tol
        )


def _follow(
    rows: Rows, n_classes: int, settings: Settings, unit: Terms, strengths: Array
) -> Iterator[Fit]:
    solver = spectrum = None
    is_ridge = not n_classes and unit.is_smooth and is_on_all(unit.l2)
    if is_ridge and len(strengths) >= SPECTRAL_PENALTIES and is_worth_a_spectrum(rows):
        spectrum = Spectrum(rows, unit.l2, settings)
    recent: Recent = deque(maxlen=3)
    for strength in strengths.tolist():
        if not (spectrum and (fit := spectrum.fit(strength))):
            terms = unit.times(strength)
            if solver is None:
                solver = ProximalSolver(rows, n_classes, settings, len(strengths))
                solver.start_from(terms, None)
            solve = partial(_solve, solver, terms, partial(_extrapolated, recent, strength))
            fit = (
                finish_classes(rows, terms, settings, solve) if n_classes else solve(settings, None)
            )
            if unit.is_smooth:
                recent.append((strength, (fit.coef.copy(), fit.intercept.copy())))
        yield fit


def _extrapolated(recent: Recent, strength: float) -> Model | None:
    """By the polynomial in log(strength) through the recent fits, if they are evenly close."""
    if not recent:
        return None
    strengths, models = zip(*recent, strict=True)
    ratios = np.divide(strengths, (*strengths[1:], strength or np.inf))
    if not (1 < ratios.min() <= ratios.max() < min(EXTRAPOLATED_RATIO, ratios.min() ** 2)):
        return recent[-1][1]
    shares = np.linalg.inv(np.vander(np.log(np.divide(strengths, strength))))[-1]
    coef, intercept = (np.tensordot(shares, parts, 1) for parts in zip(*models, strict=True))
    return coef, intercept


def _solve(
    solver: ProximalSolver,
    terms: Terms,
    guess: Callable[[], Model | None],
    settings: Settings,
    start: Model | None,
) -> Fit:
    """The proximal solver serves L2 too where the Hessian that it keeps is worth more."""
    data, is_squared = solver.objective.data, solver.objective.loss == "squared"
    keeps_hessian = solver.has_cheap_hessian or (is_squared and not data.samples.is_sparse)
    if not terms.is_smooth or (keeps_hessian and is_on_all(terms.l2)):
        fit = solver.solve(terms, settings.max_iter)
        if fit.converged or not terms.is_smooth:
            return fit
    if is_squared:
        return fit_least_squares(data, terms.l2, settings, start or guess())
    return fit_logistic(data, solver.objective.n_outputs, terms.l2, settings, start or guess())
