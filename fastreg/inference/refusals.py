"""The models and the data for which a table of standard errors would mislead."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..data.rows import Array
from ..models.base import LinearModel
from ..models.logistic import LogisticRegression
from ..models.parameters import check_parameters
from ..models.penalties import read_penalty
from ..models.record import is_penalised, mean_sums
from ..models.regressor import LeastSquaresModel
from ..models.training import Training
from ..solvers.settings import VALUE_FLOOR, Model, Penalty
from .optimum import Optimum, score_rounding

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
# The covariance then takes 537 MB, and several matrices of that size are alive at once.
MAX_PARAMETERS = 8192
# Sums over the same rows in another order differ by less than this share.
ORDER_ROUNDING = 1e-9
# A fit may be this many times as far from the optimum as it estimated, within these relative gaps.
GAP_SAFETY, GAP_LIMITS = 100, (1e-8, 1e-3)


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
    if getattr(model, "class_weight", None):
        raise ValueError(
            "class_weight changes the classes' shares without adding data, so likelihood-based "
            "standard errors do not hold. Fit with class_weight=None; sample_weight may count "
            "repeated rows"
        )
    n_outputs, n_features = np.atleast_2d(model.coef_).shape
    if n_outputs > 1 and not model._is_classifier:
        raise ValueError(
            f"summary takes one target, but this {title} has {n_outputs}; fit one for each target"
        )
    n_parameters = max(n_outputs - 1, 1) * (n_features + bool(model.fit_intercept))
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The covariance of {n_parameters:,} parameters would take "
            f"{8 * n_parameters**2 / 1e9:,.1f} GB; summary takes at most {MAX_PARAMETERS:,}"
        )


def _unpenalised(model: Any) -> str:
    if model._is_classifier:
        return "LogisticRegression(C=np.inf), with firth=True if the classes are separated"
    return "LinearRegression(), or use alpha=0"


def check_cov_type(model: Any, cov_type: Any, groups: Any) -> None:
    if not (isinstance(cov_type, str) and cov_type in COV_TYPES):
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}; got {cov_type!r}")
    if (cov_type == "cluster") != (groups is not None):
        raise ValueError(
            'cov_type="cluster" needs groups, with a label for each row'
            if groups is None
            else f'groups is used only with cov_type="cluster", got cov_type="{cov_type}"'
        )
    if getattr(model, "firth", False) and cov_type != "nonrobust":
        raise ValueError(f'cov_type="{cov_type}" is not supported with firth=True; use "nonrobust"')
    if cov_type in ("HC2", "HC3") and len(getattr(model, "classes_", ())) > 2:
        raise ValueError(
            f'cov_type="{cov_type}" is not supported for more than two classes, where a row has no '
            'single leverage; use "HC0", "HC1" or "cluster"'
        )


def checked_penalty(model: Any, training: Training) -> Penalty:
    """What is left of it is its bounds."""
    rows, is_classifier = training.rows, model._is_classifier
    strength = model._strength(float(model.C), rows) if is_classifier else model._strengths(rows)[0]
    penalty = read_penalty(model, strength, training)
    if is_penalised(penalty):
        name = model._penalty_name
        raise ValueError(
            f"This {type(model).__name__} is penalised ({name}={getattr(model, name)}), which "
            "biases its coefficients towards 0, so the usual standard errors and p-values do not "
            f"hold for it. Fit {_unpenalised(model)}"
        )
    return penalty


def other_data(reason: str) -> ValueError:
    return ValueError(
        f"The model was not fitted on this data: {reason}. Pass summary the X, y, sample_weight "
        "and offset that fit had, and fit again after changing a parameter"
    )


def check_shapes(model: Any, training: Training) -> None:
    rows, names = training.rows, getattr(model, "feature_names_in_", None)
    if rows.n_features != model.n_features_in_:
        raise other_data(f"X has {rows.n_features} columns, and it had {model.n_features_in_}")
    if names is not None and training.names is not None:
        for given, fitted in zip(training.names, names, strict=True):
            if given != fitted:
                raise other_data(f"X has the column {given!r} where it had {fitted!r}")
    if rows.n_targets > 1:
        raise other_data(f"y has {rows.n_targets} targets, and it had one")
    if rows.has_offset != getattr(model, "requires_offset_", False):
        raise other_data("it had no offset" if rows.has_offset else "it had an offset")


def is_loose(model: Any) -> bool:
    """Whether the fit may be far from its optimum, and so recorded its loss and gradient."""
    return "sums" in getattr(model, "_record", {})


def check_record(model: Any, training: Training, fitted: Model) -> None:
    rows, record = training.rows, getattr(model, "_record", {})
    total = rows.total_weight * rows.weight_unit
    if not math.isclose(
        total, recorded := record.get("total_weight", total), rel_tol=ORDER_ROUNDING
    ):
        raise other_data(
            f"the rows' count or total weight is {total:.10g}, and was {recorded:.10g}"
        )
    if not is_loose(model):
        return
    loss, gradient = mean_sums(rows, training.n_classes, fitted)
    recorded_loss, recorded_gradient = record["sums"]
    mean_squares = rows.column_sums("curved_squares").for_coef[0] / (2 * rows.total_weight)
    residual = 1.0 if training.n_classes else 2 * math.sqrt(recorded_loss)
    rounding = ORDER_ROUNDING * residual + score_rounding(fitted, mean_squares)
    if not (
        abs(loss - recorded_loss) <= rounding * (residual + rounding)
        and (np.abs(gradient - recorded_gradient) <= 2 * rounding * np.sqrt(mean_squares)).all()
    ):
        raise other_data("its loss or gradient here is not the one that it had")


def check_optimum(
    model: Any, names: Any, penalty: Penalty, fitted: Model, optimum: Optimum, null_loss: float
) -> None:
    is_at_optimum = _is_at_optimum(model, fitted, optimum, null_loss)
    is_fitted_here = is_at_optimum or is_loose(model)
    lower = -np.inf if penalty.lower is None else penalty.lower
    upper = np.inf if penalty.upper is None else penalty.upper
    # For softmax a column's coefficients may all shift alike.
    rise, room = (lower - optimum.model[0]).max(axis=0), (upper - optimum.model[0]).min(axis=0)
    is_active: Array = rise > room if len(fitted[0]) > 1 else (rise > 0) | (room < 0)
    if is_at_optimum:  # collinear columns have many optima, and the fit is one within the bounds
        is_active &= ~optimum.is_collinear[0, : len(rise)]
    is_on_bound = ((fitted[0] <= lower) | (fitted[0] >= upper)).any()
    if is_active.any() and (is_on_bound or is_fitted_here):
        column = int(is_active.argmax())
        raise ValueError(
            f"A bound is active on column {column if names is None else names[column]!r}, so the "
            "estimates are not normally distributed and have no usual standard errors. Fit "
            "without the bounds, or without that column"
        )
    if not is_fitted_here:
        reason = "its coefficients are not the optimum here"
        if not hasattr(model, "_record") and GAP_SAFETY * model.gap_ > GAP_LIMITS[1]:
            reason += " (or an earlier fastreg fitted it too loosely to tell: then fit it again)"
        raise other_data(reason)


def _is_at_optimum(model: Any, fitted: Model, optimum: Optimum, null_loss: float) -> bool:
    data = optimum.information.data
    rows, rounding = data.samples, score_rounding(fitted, data.mean_square)
    gap = np.clip(0 if is_loose(model) else GAP_SAFETY * model.gap_, *GAP_LIMITS)
    allowed = gap * (optimum.loss + VALUE_FLOOR * null_loss)
    allowed += rows.total_weight * rounding * (1.0 if model._is_classifier else rounding)
    if optimum.is_separated.any() and not model.converged_:  # it stopped once it saw that
        allowed += rows.total_weight / rows.n_samples
    return bool(optimum.excess <= allowed)
