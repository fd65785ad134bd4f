"""Fits for a sequence of penalties, each of which starts from the last."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.rows import Array, Rows

from .fitting import finish_classes, outputs_of
from .least_squares import fit_least_squares
from .logistic import fit_logistic
from .penalty import Terms, is_on_all, unit_terms
from .proximal import ProximalSolver
from .settings import Fit, Model, Settings
from .working_set import pulls

# No L2 penalty gives zeros, so its grid starts where this share of L1 would.
SMALLEST_L1_RATIO = 1e-3
# The first penalty is this much stronger than needed, which rounding cannot undo.
MARGIN = 1 + 1e-9


def largest_strength(rows: Rows, n_classes: int, settings: Settings) -> float:
    """The least strength that holds every penalised coefficient at 0, or at its nearest bound."""
    penalty = settings.penalty
    with serial_blas(rows, outputs_of(n_classes)), np.errstate(over="ignore", invalid="ignore"):
        terms = unit_terms(
            rows, penalty._replace(l1_ratio=max(penalty.l1_ratio, SMALLEST_L1_RATIO))
        )
        solver = ProximalSolver(
            rows, n_classes, Settings(penalty, settings.fit_intercept, 1e-15, 100)
        )
        solver.objective.data.use_float64()
        lower, upper = terms.bounds((outputs_of(n_classes), rows.n_features))
        is_penalised, rest = (
            np.broadcast_to(terms.l1, rows.n_features) > 0,
            np.clip(0, lower, upper),
        )
        held = Terms(
            0.0, 0.0, np.where(is_penalised, rest, lower), np.where(is_penalised, rest, upper)
        )
        null = solver.start_from(held, None).solve(held)
        point = solver.objective.at(solver.objective.centred(*null[:2]))
        pull = np.maximum(pulls(solver.objective, point, terms).max(axis=0), 0)
        # A slope that is only rounding, as for a constant target, sets no scale.
        is_real = pull > 1e-12 * solver.objective.data.spreads * np.sqrt(
            solver.null_loss * rows.total_weight
        )
        needed = np.divide(pull, terms.l1, out=np.zeros(len(pull)), where=is_penalised & is_real)
    return float(needed.max()) * MARGIN or 1.0


def fit_path(
    rows: Rows, n_classes: int, settings: Settings, strengths: Sequence[float] | Array
) -> Iterator[Fit]:
    """For one target. It is quickest from the strongest penalty down."""
    unit, solver, last = unit_terms(rows, settings.penalty), None, None
    for strength in strengths:
        with serial_blas(rows, outputs_of(n_classes)), np.errstate(over="ignore", invalid="ignore"):
            terms = unit.times(float(strength))
            solver = solver or ProximalSolver(rows, n_classes, settings, len(strengths)).start_from(
                terms, None
            )
            solve = partial(_solve, solver, n_classes, terms)
            fit = (
                finish_classes(rows, terms, settings, solve, last)
                if n_classes
                else solve(settings, last)
            )
        last = fit.coef.copy(), fit.intercept.copy()
        yield fit


def _solve(
    solver: ProximalSolver, n_classes: int, terms: Terms, settings: Settings, start: Model | None
) -> Fit:
    """With few coefficients the proximal solver serves L2 too, since it keeps its Hessian."""
    if not terms.is_smooth or (solver.everything and is_on_all(terms.l2)):
        fit = solver.solve(terms, settings.max_iter)
        if fit.converged or not terms.is_smooth:
            return fit
    rows = solver.objective.data.samples
    if n_classes:
        return fit_logistic(rows, outputs_of(n_classes), terms.l2, settings, start)
    return fit_least_squares(rows, terms.l2, settings)
