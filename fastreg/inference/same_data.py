"""Tells a model's training data from other data, by what `fitting/record.py` kept of it."""

import math
from typing import Any

import numpy as np

from ..data.training import Training
from ..fitting.record import mean_sums
from ..inputs.axes import check_column_order
from ..inputs.design import FITTED_COLUMNS, UnknownLevelError
from ..models.training import read_training
from ..problem.settings import VALUE_FLOOR, Model
from .display import labels_of
from .optimum import Optimum, score_rounding

# Sums over the same rows in another order differ by less than this share.
ORDER_ROUNDING = 1e-9
# A fit may be this many times as far from the optimum as it estimated, within these relative gaps.
GAP_SAFETY, GAP_LIMITS = 100, (1e-8, 1e-3)


class OtherDataError(ValueError):
    """The data is not what the model was fitted on."""


def _other_data(reason: str) -> ValueError:
    return OtherDataError(
        f"The model was not fitted on this data: {reason}. Pass summary the X, y, sample_weight "
        "and offset that fit had, and fit again after changing a parameter"
    )


def read_again(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any
) -> Training:
    """With the model's own numbering of classes and levels."""
    classes, terms = getattr(model, "classes_", None), model._terms
    try:
        training = read_training(
            model, X, y, sample_weight, offset, classes=classes, groups=groups, terms=terms
        )
    except UnknownLevelError as error:
        raise _other_data("X has a level that it lacked") from error
    check_column_order(X, model._column_labels, "X", FITTED_COLUMNS)
    _check_shapes(model, training)
    _check_classes(model, training)
    return training


def _check_shapes(model: Any, training: Training) -> None:
    rows, names = training.rows, getattr(model, "feature_names_in_", None)
    if rows.n_features != model.coef_.shape[-1]:
        raise _other_data(f"X has {rows.n_features} columns, and it had {model.n_features_in_}")
    if names is not None and training.names is not None:
        for given, fitted in zip(training.names, names, strict=True):
            if given != fitted:
                raise _other_data(f"X has the column {given!r} where it had {fitted!r}")
    if training.n_targets > 1:
        raise _other_data(f"y has {rows.n_targets} targets, and it had one")
    if rows.has_offset != getattr(model, "requires_offset_", False):
        raise _other_data("it had no offset" if rows.has_offset else "it had an offset")


def is_loose(model: Any) -> bool:
    """Whether the fit may be far from its optimum, and so recorded its loss and gradient."""
    return "sums" in getattr(model, "_record", {})


def check_record(model: Any, training: Training, fitted: Model) -> None:
    rows, record = training.rows, getattr(model, "_record", {})
    total = rows.given_weight
    recorded = record.get("total_weight", total)
    if not math.isclose(total, recorded, rel_tol=ORDER_ROUNDING):
        raise _other_data(
            f"the rows' count or total weight is {total:.10g}, and was {recorded:.10g}"
        )
    if not is_loose(model):
        return
    loss, gradient = mean_sums(rows, training.n_classes, fitted)
    recorded_loss, recorded_gradient = record["sums"]
    if loss == recorded_loss and np.array_equal(gradient, recorded_gradient):
        return  # which spares the pass for the columns' sizes
    mean_squares = rows.column_sums("curved_squares").for_coef[0] / (2 * rows.total_weight)
    residual = 1.0 if training.n_classes else 2 * math.sqrt(recorded_loss)
    rounding = ORDER_ROUNDING * residual + score_rounding(fitted, mean_squares)
    if not (
        abs(loss - recorded_loss) <= rounding * (residual + rounding)
        and (np.abs(gradient - recorded_gradient) <= 2 * rounding * np.sqrt(mean_squares)).all()
    ):
        raise _other_data("its loss or gradient here is not the one that it had")


def _check_classes(model: Any, training: Training) -> None:
    every = np.ones(training.n_classes, bool)
    fitted, given = (
        every if each is None else each for each in (model._is_present, training.is_present)
    )
    for label, had, has in zip(labels_of(training.classes), fitted, given, strict=True):
        if had and not has:
            raise _other_data(f"y lacks the class {label!r}")
        if has and not had:
            raise _other_data(f"the class {label!r} has weight here, and had none")


def not_optimal(model: Any) -> ValueError:
    reason = "its coefficients are not the optimum here"
    if not hasattr(model, "_record") and GAP_SAFETY * model.gap_ > GAP_LIMITS[1]:
        reason += " (or an earlier fastreg fitted it too loosely to tell: then fit it again)"
    return _other_data(reason)


def is_optimal(model: Any, fitted: Model, optimum: Optimum, null_loss: float) -> bool:
    data = optimum.information.data
    rows, rounding = data.samples, score_rounding(fitted, data.mean_square)
    gap = np.clip(0 if is_loose(model) else GAP_SAFETY * model.gap_, *GAP_LIMITS)
    allowed = gap * (optimum.loss + VALUE_FLOOR * null_loss)
    allowed += rows.total_weight * rounding * (1.0 if model._is_classifier else rounding)
    if optimum.is_separated.any() and not model.converged_:  # it stopped once it saw that
        allowed += rows.total_weight / rows.n_samples
    return bool(optimum.excess <= allowed)
