"""The models and options for which a table of standard errors would mislead."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..data.rows import Array
from ..data.training import Training
from ..fitting.record import is_penalised
from ..inputs.messages import column_title
from ..models.base import LinearModel
from ..models.logistic import LogisticRegression
from ..models.logistic_penalty import strength_of, strength_setting
from ..models.parameters import check_parameters
from ..models.penalties import read_penalty
from ..models.regressor import LeastSquaresModel
from ..problem.settings import Regularisation
from .contrasts import Contrasts
from .display import labels_of
from .optimum import Optimum

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "linearized")
# The covariance then takes 537 MB, and several matrices of that size are alive at once.
MAX_PARAMETERS = 8192


def check_model(model: Any) -> None:
    title = type(model).__name__
    if not isinstance(model, LinearModel):
        raise TypeError(
            f"summary takes a fitted fastreg.LinearRegression or fastreg.LogisticRegression, got "
            f"{type(model).__module__}.{title}"
        )
    if not isinstance(model, LogisticRegression | LeastSquaresModel):
        raise ValueError(
            f"{title} is penalised, by a strength chosen from the same data, so the usual standard "
            f"errors and p-values do not hold for it. Fit {_unpenalised(model)}"
        )
    check_is_fitted(model, "coef_")
    check_parameters(model)
    if model._indicator:
        raise ValueError(
            f"summary takes one tag, but this {title} is multi-label; fit one for each tag"
        )
    if getattr(model, "class_weight", None):
        raise ValueError(
            "class_weight changes the classes' shares without adding data, so likelihood-based "
            "standard errors do not hold. Fit with class_weight=None. If the classes were sampled "
            'at different rates, use sample_weight and weight_type="sampling"'
        )
    n_outputs = len(model._coef_rows())
    if n_outputs > 1 and not model._is_classifier:
        raise ValueError(
            f"summary takes one target, but this {title} has {n_outputs}; fit one for each target"
        )
    n_factors = len(model._terms.levels) if model._terms else 0
    check_size(model, model.n_features_in_ - n_factors)  # which levels have rows is yet unknown


def check_size(model: Any, n_features: int) -> None:
    n_parameters = max(_n_present(model) - 1, 1) * (n_features + bool(model.fit_intercept))
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The covariance of {n_parameters:,} parameters would take "
            f"{8 * n_parameters**2 / 1e9:,.1f} GB; summary takes at most {MAX_PARAMETERS:,}"
        )


def _n_present(model: Any) -> int:
    """The classes that had weight."""
    if model._is_present is None:
        return len(getattr(model, "classes_", ()))
    return int(model._is_present.sum())


def _unpenalised(model: Any) -> str:
    if model._is_classifier:
        return "LogisticRegression(C=np.inf), with firth=True if the classes are separated"
    return "LinearRegression(), or use alpha=0"


def checked_cov_type(model: Any, cov_type: Any, groups: Any, weight_type: str | None) -> str:
    """None stands for the default of that weight type."""
    is_sampling = weight_type == "sampling"
    if cov_type is None:
        cov_type = ("linearized" if groups is None else "cluster") if is_sampling else "nonrobust"
    if not (isinstance(cov_type, str) and cov_type in COV_TYPES):
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}; got {cov_type!r}")
    if is_sampling and getattr(model, "firth", False):
        raise ValueError(
            'weight_type="sampling" is not supported with firth=True, whose estimates depend on '
            "the scale of the weights; fit without firth"
        )
    if is_sampling and cov_type == "nonrobust":
        raise ValueError(
            'cov_type="nonrobust" does not hold for sampling weights; leave cov_type out'
        )
    if cov_type == "linearized" and not is_sampling:
        raise ValueError('cov_type="linearized" needs weight_type="sampling"')
    if (cov_type == "cluster") != (groups is not None):
        raise ValueError(
            'cov_type="cluster" needs groups, with a label for each row'
            if groups is None
            else f'groups is used only with cov_type="cluster", got cov_type="{cov_type}"'
        )
    if getattr(model, "firth", False) and cov_type != "nonrobust":
        raise ValueError(f'cov_type="{cov_type}" is not supported with firth=True; use "nonrobust"')
    if cov_type in ("HC2", "HC3") and _n_present(model) > 2:
        raise ValueError(
            f'cov_type="{cov_type}" is not supported for more than two classes, where a row has no '
            'single leverage; use "HC0", "HC1" or "cluster"'
        )
    return cov_type


def check_present_classes(training: Training, reference: Any) -> None:
    if training.classes is None or training.is_present is None:
        return
    present = labels_of(training.classes[training.is_present])
    if len(present) < 2:
        raise ValueError(f"summary compares classes, but only {present[0]!r} has any weight")
    if np.ndim(reference) == 0 and reference in labels_of(training.classes[~training.is_present]):
        raise ValueError(f"reference is {reference!r}, which has no weight; choose from {present}")


def checked_penalty(model: Any, training: Training) -> Regularisation:
    """What is left of it is its bounds."""
    is_classifier = model._is_classifier
    strength = strength_of(model) if is_classifier else model._strengths(training)[0]
    penalty = read_penalty(model, strength, training)
    if is_penalised(penalty):
        setting = strength_setting(model) if is_classifier else f"alpha={model.alpha}"
        raise ValueError(
            f"This {type(model).__name__} is penalised ({setting}), which "
            "biases its coefficients towards 0, so the usual standard errors and p-values do not "
            f"hold for it. Fit {_unpenalised(model)}"
        )
    return penalty


def check_bounds(
    penalty: Regularisation,
    names: Any,
    contrasts: Contrasts,
    coef: Array,
    optimum: Optimum,
    is_optimal: bool,
    is_own_data: bool,
) -> None:
    """`coef` is the fit's. On other data a bound is to blame only if the fit lies on one."""
    lower = -np.inf if penalty.lower is None else penalty.lower
    upper = np.inf if penalty.upper is None else penalty.upper
    # For softmax a column's coefficients may all shift alike.
    unbounded = optimum.model[0] if optimum.saturating_coef is None else optimum.saturating_coef
    unbounded = contrasts.widened(unbounded, 0.0)
    rise, room = (lower - unbounded).max(axis=0), (upper - unbounded).min(axis=0)
    is_active: Array = rise > room if len(coef) > 1 else (rise > 0) | (room < 0)
    if is_optimal:  # collinear columns have many optima, and the fit is one within the bounds
        is_active &= ~contrasts.widened(optimum.is_collinear[0, : len(contrasts.kept)], True)
    # So have factors, whose levels may all shift alike.
    is_on_bound, is_level = (coef <= lower) | (coef >= upper), contrasts.terms.indicators()
    is_active[is_level] = is_on_bound[:, is_level].any(axis=0) & (not is_optimal)
    if is_active.any() and (is_own_data or is_on_bound.any()):
        column = int(is_active.argmax())
        raise ValueError(
            f"A bound is active on {column_title(column, names)}, so the "
            "estimates are not normally distributed and have no usual standard errors. Fit "
            "without the bounds, or without that column"
        )
