"""Reads real targets and offsets."""

from typing import Any

import numpy as np

from .arrays import as_array
from .axes import AxisLabels, column_labels, match_columns
from .diagnose import check_finite
from .messages import ColumnError
from .numeric import Array

OUTPUTS = "the model's classes or targets"


def require_y(y: object, model: object) -> None:
    if y is None:
        raise ValueError(
            f"This {type(model).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )


def _read_outputs(data: Any, name: str, outputs: AxisLabels | None) -> Array:
    """A frame's columns are put in the order of `outputs`, and checked while they have labels."""
    if type(data) is np.ndarray or column_labels(data) is None:
        return as_array(data, name)
    data = match_columns(data, outputs, name, OUTPUTS)
    array = as_array(data, name)
    try:
        check_finite(array, name)
    except ColumnError as error:
        error.name_column(**{name: data})
        raise
    return array


def read_targets(y: Any, outputs: AxisLabels | None = None) -> Array:
    """`outputs` are the labels of a fitted model's targets."""
    targets = _read_outputs(y, "y", outputs)
    if targets.ndim not in (1, 2) or not targets.size:
        raise ValueError(
            f"y must have shape (n_samples,) or (n_samples, n_targets), got {targets.shape}"
        )
    return targets


def read_offset(
    offset: Any, n_samples: int, n_outputs: int, outputs: AxisLabels | None = None
) -> Array | None:
    """Return shape (n_samples,) for one output, else (n_samples, n_outputs). `outputs` are the
    labels of the classes or targets."""
    if offset is None:
        return None
    array = _read_outputs(offset, "offset", outputs)
    wanted = (n_samples,) if n_outputs == 1 else (n_samples, n_outputs)
    if array.shape not in (wanted, (n_samples, n_outputs)):
        raise ValueError(
            f"offset has shape {array.shape}, but must have the shape of the scores, {wanted}"
        )
    return array.reshape(wanted)


def squeezed(array: Any) -> Any:
    """The solvers take one target as a vector."""
    return array[:, 0] if array is not None and array.shape[1:] == (1,) else array
