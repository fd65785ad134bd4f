"""The penalties that a path visits: given by the user, or derived from the data."""

from numbers import Integral
from typing import Any

import numpy as np

from fastreg.data.rows import Rows
from fastreg.data.training import Training
from fastreg.fitting.grid import strength_ranges
from fastreg.inputs.arrays import as_array
from fastreg.inputs.numeric import Array


def penalty_grids(
    models: list[Any], training: Training, given: Any, eps: float | None, name: str
) -> Array:
    """Values of C or alpha: a row for each of the models, which differ only in `l1_ratio`.

    `given` is the values, or their number. A derived grid starts at the strongest penalty.
    """
    if not isinstance(given, Integral):
        return np.tile(read_penalties(given, name, models[0]._is_classifier), (len(models), 1))
    if int(given) < 1:
        raise ValueError(f"{name} must be at least 1, or a list of values; got {given}")
    ranges = strength_ranges([model._settings(1.0, training) for model in models], training, eps)
    grids = [np.geomspace(*ends, int(given)) for ends in ranges]
    return np.array(models[0]._penalty(np.array(grids), training.rows))


def path_strengths(model: Any, penalties: Array, rows: Rows) -> Array:
    """The solver's, for values of C or alpha."""
    with np.errstate(over="ignore"):
        strengths: Array = model._strength(penalties, rows)
    if not np.isfinite(strengths).all():
        raise ValueError(f"A value of {model._penalty_name} overflows float64: {penalties}")
    return strengths


def read_penalties(given: Any, name: str, is_inverse: bool) -> Array:
    values = as_array(given, name).astype(np.float64)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a whole number or a list of values, got {given!r}")
    if not (values > 0 if is_inverse else np.isfinite(values) & (values >= 0)).all():
        rule = "numbers > 0" if is_inverse else "finite numbers >= 0"
        raise ValueError(f"{name} must hold {rule}, got {given!r}")
    return values
