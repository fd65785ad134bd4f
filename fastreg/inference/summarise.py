"""`summary`: from a fitted model and its training data to the table."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..data.blas import one_blas_thread
from ..data.rows import Array
from ..data.training import Training
from ..fitting.absent_classes import narrow_bounds
from ..inputs.axes import check_row_order
from ..inputs.isolation import isolated
from ..inputs.messages import naming_columns
from ..inputs.terms import Terms
from ..models.pipelines import last_step, transformed
from . import refusals, same_data
from .clusters import numbered, read_clusters
from .contrasts import chosen_references
from .covariance import Covariance, covariance_of, estimates_of
from .design import TableDesign
from .display import labels_of
from .optimum import Optimum, against_reference
from .page import FITTED_EXACTLY, NOT_IDENTIFIED, SEPARATED
from .pipelines import blaming_transformers
from .profile_cache import ProfileCache, private_if_small, while_unchanged
from .progress import OnStage, stages
from .saturated import HARD, saturated_model
from .solution import solution_of
from .table import Summary
from .wald import null_test, wald_name
from .weighting import check_weight_type, weighting_of


class Options(NamedTuple):
    weight_type: str | None
    cov_type: str
    reference: Any
    reference_levels: Any
    profile: bool
    verbose: int
    transformers: list[Any]  # of a pipeline
    names: list[str] | None  # that they give to the columns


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
    reference_levels: Mapping[Any, Any] | None = None,
    profile: bool = True,
    verbose: int | None = None,
) -> Summary:
    """Compute standard errors, tests and measures of fit for an unpenalised model.

    The table is that of the exact optimum, whatever `tol` the fit had. The model is not changed.

    Parameters
    ----------
    model : fitted estimator
        A `LinearRegression`, a `LogisticRegression` with `C=np.inf`, or a Pipeline ending in one.
    X, y, sample_weight, offset
        The data that `fit` had, in any format and any order of rows. Other data raises ValueError.
    weight_type : {"frequency", "precision", "sampling"}, default=None
        What the weights mean, which must be said for weights other than 0 and 1. They count
        repeated rows, are inverse variances as in R's lm and glm, or are inverse probabilities of
        selection as in R's svyglm.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "linearized"}, default=None
        The estimator of the covariance. The default is "nonrobust". For sampling weights it is
        "linearized", or "cluster" if there are groups.
    groups : array-like of shape (n_samples,), default=None
        Each row's cluster, for `cov_type="cluster"`.
    reference : class label, default=None
        For more than two classes, the one that the others are compared with; by default the first.
    reference_levels : dict, default=None
        For each factor named, the level that its others are compared with. The default is the first
        level that has rows and is not separated. Without an intercept, the first factor that is not
        named here keeps all its levels.
    profile : bool, default=True
        For `firth=True`, whether tests and intervals come from the profile of the penalised
        likelihood. False gives Wald's.
    verbose : int, default=None
        Above 0, a progress bar is shown. The default is the model's `verbose`.

    Returns
    -------
    Summary
        The results, which print as a table.

    Examples
    --------
    >>> import fastreg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> table = fastreg.summary(fastreg.LinearRegression().fit(X, y), X, y)
    >>> table.to_frame().loc[["age", "bmi"], ["coef", "std_err", "p_value"]].round(3)
           coef  std_err  p_value
    term
    age  -0.036    0.217    0.867
    bmi   5.603    0.717    0.000
    >>> table.wald_test(["s1", "s2", "s3"]).df
    3
    """
    check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
    estimator, transformers, names = last_step(model)
    transformers = deepcopy(transformers)  # or a later fit would change them
    refusals.check_model(estimator)
    check_weight_type(weight_type)
    cov_type = refusals.checked_cov_type(estimator, cov_type, groups, weight_type)
    verbose = estimator.verbose if verbose is None else verbose
    options = Options(
        weight_type, cov_type, reference, reference_levels, profile, verbose, transformers, names
    )
    X = transformed(transformers, X)
    with blaming_transformers(model), stages("summary", verbose) as on_stage:
        return _summarise(estimator, X, y, sample_weight, offset, groups, options, on_stage)


@naming_columns
def _summarise(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    groups: Any,
    options: Options,
    on_stage: OnStage,
) -> Summary:
    weight_type, cov_type, reference, reference_levels, profile, verbose, *_ = options
    on_stage("data")
    training = same_data.read_again(model, X, y, sample_weight, offset, read_clusters(groups, X))
    refusals.check_present_classes(training, reference)
    penalty = narrow_bounds(refusals.checked_penalty(model, training), training.is_present)
    terms, fit_intercept = _terms(model, training, options.names), bool(model.fit_intercept)
    chosen = chosen_references(terms, reference_levels, fit_intercept)
    is_present, training = training.is_present, training.without_absent_classes()
    rows, classes, n_classes, n_clusters = training.rows, training.classes, training.n_classes, 0
    base = _reference_index(classes, reference)
    if profile and getattr(model, "firth", False):
        rows = private_if_small(rows)
    free = np.delete(np.arange(n_classes), base) if n_classes > 2 else np.arange(1)

    with one_blas_thread(), np.errstate(all="ignore"):
        if groups is not None:
            rows, n_clusters = numbered(rows)
        weighting = weighting_of(rows, weight_type, sample_weight is not None)
        contrasts, optimum, firth, constant, null = solution_of(
            model, training._replace(rows=rows), terms, chosen, penalty, free, on_stage
        )
        covariance = covariance_of(
            optimum, n_classes, free, constant, cov_type, n_clusters, weighting, on_stage
        )

        n_samples, is_sampling = weighting.n_samples, weighting.is_sampling
        # The scale of sampling weights says nothing, so they are taken to average 1.
        unit = n_samples / rows.total_weight if is_sampling else rows.weight_unit
        saturated = saturated_model(rows, n_classes, weight_type) if training.is_soft else HARD
        deviance, null_deviance = (
            saturated.excess(each) * unit * (2 if n_classes else 1) for each in (optimum.loss, null)
        )
        df_model = optimum.rank - (0 if constant is None else len(free))
        df_resid = (n_clusters if is_sampling and n_clusters else n_samples) - optimum.rank
        df_t = None if n_classes and not is_sampling else df_resid
        if df_t is not None and n_clusters and not is_sampling:
            df_t = n_clusters - 1
        gain = max(null_deviance - deviance, 0)
        if cov_type != "nonrobust":
            test = wald_name(df_t), covariance.wald_statistic if null else math.nan
        elif firth:
            test = "Penalised likelihood ratio", firth.null_statistic(constant)
        elif n_classes:
            test = "Likelihood ratio", gain
        else:
            test = "F", np.divide(gain, deviance) * df_resid if df_resid > 0 else math.nan
        cache = None
        if firth and profile:
            cache = ProfileCache(while_unchanged(firth, optimum.model), firth.cost, verbose=verbose)
        estimates = estimates_of(optimum, covariance, free)

    design = TableDesign(
        contrasts,
        fit_intercept,
        rows.has_offset,
        model.handle_unknown == "ignore",
        model._output_labels(),
        _offset_weights(len(model._coef_rows()), is_present, free),
        model.n_jobs,
        options.transformers,
    )
    return Summary(
        terms=["intercept"] * fit_intercept + [terms.names[j] for j in contrasts.kept],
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
        null_test=null_test(*test, df_model, df_t),
        penalized_log_likelihood=saturated.log_orders - firth.optimum.value if firth else None,
        _log_weights=weighting.log_weights,
        _saturated_log_likelihood=saturated.log_orders - saturated.loss * unit,
        _df_t=df_t,
        _profile=cache,
        _estimates=estimates,
        _design=design,
    )


def _terms(model: Any, training: Training, given_names: list[str] | None) -> Terms:
    """A model that was fitted on an array takes any labels that the columns have now."""
    terms: Terms = model._all_terms()
    labels = terms.columns or training.names or given_names or training.columns
    return Terms(labels, terms.n_columns, terms.levels)


def _offset_weights(n_outputs: int, is_present: Array | None, free: Array) -> Array:
    """Each free output's offset is its class's less the reference class's."""
    if n_outputs == 1:
        return np.ones((1, 1))
    present = np.eye(n_outputs)[slice(None) if is_present is None else is_present]
    return against_reference(present, free + (len(present) == 2)).T


def _reference_index(classes: Array | None, reference: Any) -> int:
    if reference is None:
        return 0
    if isinstance(reference, Mapping):
        raise ValueError("reference chooses a class; for factors' levels, pass reference_levels=")
    labels = labels_of(classes)
    base = labels.index(reference) if np.ndim(reference) == 0 and reference in labels else None
    if len(labels) < 3 and base != 0:
        raise ValueError("reference chooses among more than two classes, which this model lacks")
    if base is None:
        raise ValueError(f"reference is {reference!r}, but the model's classes are {labels}")
    return base


def _by_term(
    optimum: Optimum, covariance: Covariance, free: Array, fit_intercept: bool
) -> dict[str, Any]:
    """With each intercept first, and for softmax as differences from the reference class."""
    shape = optimum.is_collinear.shape
    coef = against_reference(np.column_stack(optimum.model)[:, : shape[1]], free)
    coef = np.where(optimum.is_separated, np.nan, coef)  # it is wherever the steps ended
    flags = optimum.is_collinear, optimum.is_separated, covariance.is_fitted_exactly.reshape(shape)
    notes = np.select(flags, [NOT_IDENTIFIED, SEPARATED, FITTED_EXACTLY], "")
    places = np.roll(np.arange(coef.size).reshape(shape), int(fit_intercept), axis=1)
    order, places = places.ravel(), places[0] if len(free) == 1 else places
    matrix, is_lacking = covariance.matrix[np.ix_(order, order)], notes.ravel()[order] != ""
    matrix[is_lacking] = matrix[:, is_lacking] = np.nan
    return {"coef": coef.ravel()[places], "notes": notes.ravel()[places], "covariance": matrix}
