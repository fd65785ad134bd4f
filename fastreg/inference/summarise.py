"""`summary`: from a fitted model and its training data to the table."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..data.blas import one_blas_thread
from ..data.rows import Array, Rows
from ..data.training import Training
from ..fitting.absent_classes import narrow_bounds, narrow_model
from ..inputs.axes import check_column_order, check_row_order
from ..inputs.isolation import isolated
from ..inputs.messages import feature_titles, naming_columns
from ..models.base import FITTED_COLUMNS
from ..models.training import read_training
from ..problem.settings import Model, Regularisation, Settings
from ..solvers.firth.fit import fit_firth
from ..solvers.firth.loss import PenalisedLoss
from . import refusals, same_data
from .clusters import numbered, read_groups
from .covariance import Covariance, covariance_of
from .display import labels_of
from .likelihood import likelihood_optimum
from .null_model import class_weights, constant_direction, null_loss
from .optimum import Optimum, against_reference, firth_optimum, is_rounding, least_squares_optimum
from .pipelines import blaming_transformers, last_step
from .profile import Profile
from .profile_cache import ProfileCache, private_if_small, while_unchanged
from .table import COLLINEAR, FITTED_EXACTLY, SEPARATED, NullTest, Summary
from .weighting import check_weight_type, weighting_of


class Options(NamedTuple):
    weight_type: str | None
    cov_type: str
    reference: Any
    profile: bool
    names: list[str] | None  # that a pipeline gives to the columns


@isolated
def summary(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    cov_type: str | None = None,
    groups: Any = None,
    reference: Any = None,
    profile: bool = True,
) -> Summary:
    """Standard errors, tests and measures of fit for an unpenalised model.

    Parameters
    ----------
    model : fitted LinearRegression, or LogisticRegression with C=np.inf, or a Pipeline ending so
        It is not changed. The table is that of the exact optimum, whatever `tol` the fit had.
    X, y, sample_weight, offset
        What `fit` had, in any order of rows and any format.
    weight_type : "frequency", "precision" or "sampling"
        Needed for weights other than 0 and 1. They count repeated rows, are inverse variances as
        in R's lm and glm, or are inverse probabilities of selection as in R's svyglm.
    cov_type : "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster" or "linearized"
        By default "nonrobust". For sampling weights it is "linearized", or "cluster" with groups.
    groups : a label for each row, for "cluster"
    reference : a class, default the first
        For more than two classes: the one that the others are compared with.
    profile : bool, default=True
        For `firth=True`: tests and intervals from the penalised likelihood, or if False Wald's.
    """
    check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
    estimator, X, names = last_step(model, X)
    refusals.check_model(estimator)
    check_weight_type(weight_type)
    cov_type = refusals.checked_cov_type(estimator, cov_type, groups, weight_type)
    options = Options(weight_type, cov_type, reference, profile, names)
    with blaming_transformers(model):
        return _summarise(estimator, X, y, sample_weight, offset, groups, options)


@naming_columns
def _summarise(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any, options: Options
) -> Summary:
    weight_type, cov_type, reference, profile, given_names = options
    classes, groups = getattr(model, "classes_", None), read_groups(groups, X)
    training = read_training(model, X, y, sample_weight, offset, classes=classes, groups=groups)
    check_column_order(X, model._column_labels, "X", FITTED_COLUMNS)
    same_data.check_shapes(model, training)
    same_data.check_classes(model, training)
    refusals.check_present_classes(training, reference)
    penalty = narrow_bounds(refusals.checked_penalty(model, training), training.is_present)
    fitted_names = getattr(model, "feature_names_in_", None)
    names = training.names or given_names if fitted_names is None else fitted_names.tolist()
    training = training.without_absent_classes()._replace(names=names)
    rows, classes, n_classes, n_clusters = training.rows, training.classes, training.n_classes, 0
    base = _reference_index(classes, reference)
    if profile and getattr(model, "firth", False):
        rows = private_if_small(rows)
    fit_intercept = bool(model.fit_intercept)
    free = np.delete(np.arange(n_classes), base) if n_classes > 2 else np.arange(1)

    with one_blas_thread(), np.errstate(all="ignore"):
        if groups is not None:
            rows, n_clusters = numbered(rows)
        weighting = weighting_of(rows, weight_type, sample_weight is not None)
        optimum, firth, constant, null = _solve(model, training._replace(rows=rows), penalty, free)
        covariance = covariance_of(
            optimum, n_classes, free, constant, cov_type, n_clusters, weighting
        )

        n_samples, is_sampling = weighting.n_samples, weighting.is_sampling
        # The scale of sampling weights says nothing, so they are taken to average 1.
        unit = n_samples / rows.total_weight if is_sampling else rows.weight_unit
        deviance, null_deviance = (
            each * unit * (2 if n_classes else 1) for each in (optimum.loss, null)
        )
        df_model = optimum.rank - (0 if constant is None else len(free))
        df_resid = (n_clusters if is_sampling and n_clusters else n_samples) - optimum.rank
        df_t = None if n_classes and not is_sampling else df_resid
        if df_t is not None and n_clusters and not is_sampling:
            df_t = n_clusters - 1
        gain = max(null_deviance - deviance, 0)
        if cov_type != "nonrobust":
            name = "Wald chi-squared" if df_t is None else "Wald F"
            test = name, covariance.wald_statistic if null else math.nan
        elif firth:
            test = "Penalised likelihood ratio", firth.null_statistic(constant)
        elif n_classes:
            test = "Likelihood ratio", gain
        else:
            test = "F", np.divide(gain, deviance) * df_resid if df_resid > 0 else math.nan
        cache = None
        if firth and profile:
            cache = ProfileCache(while_unchanged(firth, optimum.model), firth.cost)

    names = names or feature_titles(model._column_labels or training.columns, rows.n_features)
    return Summary(
        terms=["intercept"] * fit_intercept + names,
        classes=None if classes is None else classes.copy(),
        reference=None if classes is None else labels_of(classes)[base],
        **_by_term(optimum, covariance, free, fit_intercept),
        cov_type=cov_type,
        weight_type=weight_type,
        n_samples=n_samples,
        n_clusters=n_clusters or None,
        rank=optimum.rank,
        df_model=df_model,
        df_resid=df_resid,
        deviance=deviance,
        null_deviance=null_deviance,
        null_test=_null_test(*test, df_model, df_t),
        penalized_log_likelihood=-firth.optimum.value if firth else None,
        _log_weights=weighting.log_weights,
        _df_t=df_t,
        _profile=cache,
    )


class Solution(NamedTuple):
    optimum: Optimum
    profile: Profile | None
    constant: Array | None  # see `constant_direction`
    null_loss: float


def _solve(model: Any, training: Training, penalty: Regularisation, free: Array) -> Solution:
    """The full and the null model. On the way it shows whether this is the model's own data."""
    rows, n_classes, fit_intercept = training.rows, training.n_classes, bool(model.fit_intercept)
    coef = np.array(model.coef_, np.float64, ndmin=2)
    intercept = np.full(len(coef), model.intercept_ if fit_intercept else 0, np.float64)
    fitted = narrow_model((coef, intercept), model._is_present)
    same_data.check_record(model, training, fitted)
    totals = class_weights(rows, n_classes) if n_classes else np.zeros(0)
    optimum, firth = _optimum(model, rows, fitted, free)

    null = null_loss(rows, fit_intercept, totals)
    is_optimal = same_data.is_optimal(model, fitted, optimum, null)
    is_own_data = is_optimal or same_data.is_loose(model)  # whose record has matched
    refusals.check_bounds(
        penalty, training.column_titles, fitted[0], optimum, is_optimal, is_own_data
    )
    if not is_own_data:
        raise same_data.not_optimal(model)

    constant = constant_direction(rows, fit_intercept, optimum.rank // len(free))
    if constant is not None and not fit_intercept:
        null = null_loss(rows, True, totals)
    if not n_classes and (
        not optimum.model[0].any() or is_rounding(null, optimum.model, optimum.information.data)
    ):
        null = optimum.loss  # only rounding differs
    return Solution(optimum, firth, constant, null)


def _reference_index(classes: Array | None, reference: Any) -> int:
    if reference is None:
        return 0
    labels = labels_of(classes)
    base = labels.index(reference) if np.ndim(reference) == 0 and reference in labels else None
    if len(labels) < 3 and base != 0:
        raise ValueError("reference chooses among more than two classes, which this model lacks")
    if base is None:
        raise ValueError(f"reference is {reference!r}, but the model's classes are {labels}")
    return base


def _optimum(model: Any, rows: Rows, fitted: Model, free: Array) -> tuple[Optimum, Profile | None]:
    fit_intercept = bool(model.fit_intercept)
    if not model._is_classifier:
        return least_squares_optimum(rows, fit_intercept, fitted), None
    if not model.firth:
        return likelihood_optimum(rows, fit_intercept, free, fitted, model.converged_), None
    model._check_firth(len(free) + 1)
    if same_data.is_loose(model):  # it may be nearest to a lower maximum
        fitted = fit_firth(rows, Settings(Regularisation(0.0), fit_intercept))[:2]
    optimum, objective, point = firth_optimum(PenalisedLoss(rows, fit_intercept), fitted)
    is_wanted = np.roll(~optimum.is_collinear[0], fit_intercept)
    return optimum, Profile(objective, point, is_wanted)


def _by_term(
    optimum: Optimum, covariance: Covariance, free: Array, fit_intercept: bool
) -> dict[str, Any]:
    """With each intercept first, and for softmax as differences from the reference class."""
    shape = optimum.is_collinear.shape
    coef = against_reference(np.column_stack(optimum.model)[:, : shape[1]], free)
    coef = np.where(optimum.is_separated, np.nan, coef)  # it is wherever the steps ended
    flags = optimum.is_collinear, optimum.is_separated, covariance.is_fitted_exactly.reshape(shape)
    notes = np.select(flags, [COLLINEAR, SEPARATED, FITTED_EXACTLY], "")
    places = np.roll(np.arange(coef.size).reshape(shape), int(fit_intercept), axis=1)
    order, places = places.ravel(), places[0] if len(free) == 1 else places
    matrix, is_lacking = covariance.matrix[np.ix_(order, order)], notes.ravel()[order] != ""
    matrix[is_lacking] = matrix[:, is_lacking] = np.nan
    return {"coef": coef.ravel()[places], "notes": notes.ravel()[places], "covariance": matrix}


def _null_test(name: str, chi_squared: float, df: int, df_resid: float | None) -> NullTest:
    """An F test if there are residual degrees of freedom."""
    chi_squared = float(chi_squared) if df else math.nan
    if df_resid is None:
        return NullTest(name, chi_squared, df, None, float(chdtrc(df, chi_squared)))
    statistic = chi_squared / max(df, 1)
    return NullTest(name, statistic, df, df_resid, float(fdtrc(df, df_resid, statistic)))
