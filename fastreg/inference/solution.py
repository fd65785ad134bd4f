"""The full and the null model of a summary. On the way it shows whether the data is the model's."""

from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Array, Rows
from ..data.training import Training
from ..fitting.absent_classes import narrow_model
from ..inputs.terms import Terms
from ..problem.losses import loss_for
from ..problem.settings import Model, Regularisation, Settings
from ..solvers.firth.fit import fit_firth
from ..solvers.firth.loss import PenalisedLoss
from . import refusals, same_data
from .contrasts import Contrasts, contrasts_of, level_weights, saturated_levels
from .likelihood import likelihood_optimum
from .null_model import constant_direction, null_loss, total_class_weights
from .optimum import Optimum, firth_optimum, is_rounding, least_squares_optimum
from .profile import Profile
from .progress import OnStage


class Solution(NamedTuple):
    contrasts: Contrasts
    optimum: Optimum  # on the columns that they keep
    profile: Profile | None
    constant: Array | None  # see `constant_direction`
    null_loss: float


def solution_of(
    model: Any,
    training: Training,
    terms: Terms,
    chosen: dict[int, int],
    penalty: Regularisation,
    free: Array,
    on_stage: OnStage,
) -> Solution:
    """For `chosen`, see `chosen_references`."""
    rows, n_classes, fit_intercept = training.rows, training.n_classes, bool(model.fit_intercept)
    coef = np.array(model._coef_rows(), np.float64)
    intercept = np.full(len(coef), model.intercept_ if fit_intercept else 0, np.float64)
    whole = narrow_model((coef, intercept), model._is_present)
    same_data.check_record(model, training, whole)
    contrasts, saturated = _contrasts(model, training, terms, chosen, whole)
    rows, fitted = contrasts.rows(rows), contrasts.model(whole)
    totals = total_class_weights(rows, n_classes) if n_classes else np.zeros(0)
    optimum, firth = _optimum(model, rows, fitted, free, saturated, on_stage)

    on_stage("null model")
    null = null_loss(rows, fit_intercept, totals)
    is_optimal = same_data.is_optimal(model, fitted, optimum, null)
    is_own_data = is_optimal or same_data.is_loose(model)  # whose record has matched
    titles = terms.names if terms.levels else terms.columns
    refusals.check_bounds(penalty, titles, contrasts, whole[0], optimum, is_optimal, is_own_data)
    if not is_own_data:
        raise same_data.not_optimal(model)

    constant = constant_direction(rows, fit_intercept, optimum.rank // len(free))
    if constant is not None and not fit_intercept:
        null = null_loss(rows, True, totals)
    if not n_classes and (
        not optimum.model[0].any() or is_rounding(null, optimum.model, optimum.information.data)
    ):
        null = optimum.loss  # only rounding differs
    return Solution(contrasts, optimum, firth, constant, null)


def _contrasts(
    model: Any, training: Training, terms: Terms, chosen: dict[int, int], fitted: Model
) -> tuple[Contrasts, Array]:
    """Also the places, among the kept columns, of the levels that the fit saturates."""
    if not terms.levels:
        return Contrasts(terms, np.arange(terms.n_coefs), {}), np.zeros(0, np.intp)
    rows, is_saturated = training.rows, np.zeros(terms.n_coefs, bool)
    weights = level_weights(rows)
    if training.n_classes and not (model.converged_ or model.firth):
        is_saturated = saturated_levels(rows, loss_for(training.n_classes), fitted, weights)
    contrasts = contrasts_of(terms, chosen, bool(model.fit_intercept), weights > 0, is_saturated)
    refusals.check_size(model, len(contrasts.kept))
    return contrasts, np.flatnonzero((is_saturated & terms.indicators())[contrasts.kept])


def _optimum(
    model: Any, rows: Rows, fitted: Model, free: Array, saturated: Array, on_stage: OnStage
) -> tuple[Optimum, Profile | None]:
    fit_intercept = bool(model.fit_intercept)
    if model._is_classifier and not model.firth:
        start = fitted, model.converged_, saturated
        return likelihood_optimum(rows, fit_intercept, free, *start, on_stage), None
    on_stage("optimum")
    if not model._is_classifier:
        return least_squares_optimum(rows, fit_intercept, fitted), None
    model._check_firth(len(free) + 1)
    if same_data.is_loose(model):  # it may be nearest to a lower maximum
        fitted = fit_firth(rows, Settings(Regularisation(0.0), fit_intercept))[:2]
    optimum, objective, point = firth_optimum(PenalisedLoss(rows, fit_intercept), fitted)
    is_wanted = np.roll(~optimum.is_collinear[0], fit_intercept)
    return optimum, Profile(objective, point, is_wanted)
