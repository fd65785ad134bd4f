"""Turns X, real targets and offsets into what the solvers read.

Values are checked by the pass that reads them. scikit-learn's validation takes longer than a small
fit, so it sees only wrong input.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import _get_feature_names, check_array, check_consistent_length

from ..kernels._axes import AxisLabels, column_labels, match_columns
from ..kernels._coerce import as_array, is_dask, read_matrix
from ..kernels._diagnose import check_finite
from ..kernels._naming import ColumnError
from ..kernels._numbers import REAL_TYPES, is_instance
from ..kernels._sparse import is_sparse
from .turns import in_turn

Array = NDArray[Any]


def any_dask(*arguments: object) -> bool:
    return "dask" in sys.modules and any(map(is_dask, arguments))


def refuse_dask(X: object, model: object) -> None:
    if is_dask(X):
        raise TypeError(
            f"{type(model).__name__} does not take X as a Dask collection; "
            "if X fits in memory, pass X.compute()"
        )


def read_features(X: Any, model: object) -> tuple[Any, list[str] | None]:
    """X as a real 2-D array, `Columns` or a sparse matrix, and its feature names if it has any."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.type in REAL_TYPES and X.size:
        return X, None
    if is_sparse(X) and X.ndim == 2 and 0 not in X.shape:
        return X, None
    refuse_dask(X, model)
    X, names = read_matrix(X), _feature_names(X)
    if X.ndim != 2 or 0 in X.shape:
        # SciPy's conversions crash on corrupt indices, so scikit-learn is shown only the shape.
        shown = X if type(X) is np.ndarray else np.broadcast_to(0.0, X.shape)
        in_turn(check_array, shown, ensure_all_finite=False, estimator=model, input_name="X")
    return X, names


def _feature_names(X: Any) -> list[str] | None:
    if not is_instance(X, "pandas", "DataFrame"):
        return column_labels(X)
    if (kinds := set(map(type, names := X.columns.tolist()))) == {str}:
        return list(names)
    if str in kinds:
        _get_feature_names(X)  # refuses the mixture
    return None


def require_y(y: object, model: object) -> None:
    if y is None:
        raise ValueError(
            f"This {type(model).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )


def check_length(X: Any, y: Array) -> None:
    if len(y) != X.shape[0]:
        check_consistent_length(X, y)


def _read_outputs(data: Any, name: str, outputs: AxisLabels | None) -> Array:
    """A frame's columns are put in the order of `outputs`, and checked while they have labels."""
    if type(data) is np.ndarray or column_labels(data) is None:
        return as_array(data, name)
    data = match_columns(data, outputs, name, "the model's classes or targets")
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
