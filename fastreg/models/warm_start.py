"""The start of a fit with `warm_start=True`: a copy of the last fit, or of what was set by hand."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..data.training import Training
from ..fitting.absent_classes import narrow_model
from ..inputs.arrays import as_array
from ..inputs.axes import match_columns, match_index
from ..inputs.coding import output_labels
from ..inputs.targets import OUTPUTS
from ..problem.settings import Model


def read_start(model: Any, training: Training) -> Model | None:
    """For the solver. Whichever of `coef_` and `intercept_` is missing starts at 0."""
    if not model.warm_start:
        return None
    was_fitted = hasattr(model, "gap_")
    if was_fitted and not _had_same_problem(model, training):
        return None
    shape = training.n_outputs, training.rows.n_features
    coef = model.coef_ if hasattr(model, "coef_") else np.zeros(shape)
    if issparse(coef):
        coef = model._coef_rows()
    intercept = getattr(model, "intercept_", 0.0) if model.fit_intercept else 0.0
    if not (isinstance(coef, np.ndarray) and isinstance(intercept, np.ndarray | float)):
        coef, intercept = _matched_by_label(coef, intercept, training)
    coef = np.array(as_array(coef, "coef_"), np.float64, ndmin=2)
    intercept = as_array(intercept, "intercept_")
    old, new = model._terms, training.terms
    if old and new and old != new and coef.shape[1] == old.n_coefs:
        coef = new.carried_over(coef, old)
    if coef.shape != shape or intercept.shape not in ((), (1,), shape[:1]):
        raise ValueError(
            f"warm_start needs a coef_ of shape {shape} and an intercept_ of shape {shape[:1]}, "
            f"but they have {coef.shape} and {intercept.shape}"
        )
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        return None
    intercept = np.full(len(coef), intercept, np.float64)
    if training.tags and model._is_present is not None:
        intercept[~model._is_present.all(axis=1)] = 0  # those tags were constant
    return narrow_model((coef, intercept), training.is_present)


def _had_same_problem(model: Any, training: Training) -> bool:
    """Whether the last fit had these columns and factors, whatever their levels, and these classes
    or targets or tags."""
    names, old, new = getattr(model, "feature_names_in_", None), model._terms, training.terms
    features = model.n_features_in_, model._column_labels if names is None else names.tolist()
    if features != (new.n_columns if new else training.rows.n_features, training.columns):
        return False
    if (old and old.levels.keys()) != (new and new.levels.keys()):
        return False
    if bool(model._indicator) != bool(training.tags):
        return False
    if training.classes is None or training.tags:
        n_targets = np.size(model.n_iter_)  # coef_ may have been replaced since
        return (n_targets, model._target_labels) == (training.n_outputs, training.targets)
    if model._target_labels != training.targets:
        return False
    pairs: Any = (model.classes_, training.classes), (model._is_present, training.is_present)
    return all(had is has or np.array_equal(had, has) for had, has in pairs)


def _matched_by_label(coef: Any, intercept: Any, training: Training) -> tuple[Any, Any]:
    outputs, columns = output_labels(training.classes, training.targets), training.column_titles
    if np.ndim(coef) == 1:
        coef = match_index(coef, columns, "coef_", "the columns of X")
    else:
        coef = match_index(coef, outputs, "coef_", OUTPUTS)
        coef = match_columns(coef, columns, "coef_", "the columns of X")
    return coef, match_index(intercept, outputs, "intercept_", OUTPUTS)
