"""Models and bounds without the classes that have no weight, for the solvers, and with them."""

import numpy as np

from ..inputs.coding import narrow_outputs
from ..inputs.numeric import Array
from ..problem.settings import Model, Regularisation

# An absent class scores this far below the others: its exponential is 0, yet it suits a calibrator.
ABSENT_MARGIN = 1000.0
# The margin for probabilities and labels, which no offset can make up.
DECISIVE_MARGIN = 1e300
# A smaller mean of the classes' coefficients, relative to the largest, is rounding error.
ROUNDED_MEAN = 1e-9


def narrow_model(model: Model, is_present: Array | None) -> Model:
    if is_present is None:
        return model
    return narrow_outputs(model[0], is_present), narrow_outputs(model[1], is_present)


def narrow_bounds(penalty: Regularisation, is_present: Array | None) -> Regularisation:
    """Bounds that all classes share stay as they are."""
    if is_present is None or len(is_present) == 2 or penalty.lower is None or penalty.upper is None:
        return penalty
    if penalty.lower.ndim == penalty.upper.ndim == 1:
        return penalty
    lower, upper = (each[is_present] for each in np.broadcast_arrays(penalty.lower, penalty.upper))
    if len(lower) == 2:
        lower, upper = lower[1] - upper[0], upper[1] - lower[0]
    return penalty._replace(lower=lower, upper=upper)


def widen_model(model: Model, is_present: Array | None) -> Model:
    """With a row for each class. Leading axes, such as a path's, are kept. For a multi-label
    model, `is_present` has a row for each tag."""
    if is_present is None:
        return model
    coef, intercept = model
    if is_present.shape[-1] == 2:
        return coef, intercept + _margins(is_present, ABSENT_MARGIN)
    rows = np.concatenate([coef, intercept[..., None]], axis=-1)
    wide = np.zeros((*rows.shape[:-2], len(is_present), rows.shape[-1]))
    n_fitted = rows.shape[-2]
    wide[..., np.flatnonzero(is_present)[-n_fitted:], :] = rows
    if n_fitted > 1:
        # The mean score never exceeds the best, whatever X. With L1 or bounds, 0 can.
        mean, largest = rows.mean(axis=-2), np.abs(rows).max(axis=-2)
        mean[np.abs(mean) <= ROUNDED_MEAN * largest] = 0
        wide[..., ~is_present, :] = mean[..., None, :]
    return wide[..., :-1].copy(), wide[..., -1] + _margins(is_present, ABSENT_MARGIN)


def excluding_absent(intercept: Array, is_present: Array) -> Array:
    return np.asarray(intercept + _margins(is_present, DECISIVE_MARGIN))


def _margins(is_present: Array, margin: float) -> Array:
    """What to add to the intercepts."""
    margins = np.where(is_present, 0.0, -margin)
    return np.diff(margins).ravel() if margins.shape[-1] == 2 else margins
