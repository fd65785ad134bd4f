"""Turns X, real targets and offsets into what the solvers read.

Values are checked by the pass that reads them. scikit-learn's validation takes longer than a small
fit, so it sees only unusual containers and wrong input.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import _get_feature_names, check_array, check_consistent_length

from ..kernels._axes import AxisLabels, column_labels, match_columns
from ..kernels._coerce import as_array, is_dask
from ..kernels._diagnose import check_finite
from ..kernels._frames import Columns, frame_values, is_instance
from ..kernels._naming import ColumnError
from ..kernels._sparse import is_sparse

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
    names = None
    if isinstance(X, np.ndarray):
        if X.dtype.kind in "biuf":
            X = as_array(X, "X")  # a subclass may be masked, which scikit-learn would overlook
    elif is_sparse(X):
        # SciPy's conversions crash on corrupt indices, so scikit-learn is shown only the shape.
        if X.ndim != 2 or 0 in X.shape:
            check_array(np.broadcast_to(0.0, X.shape), ensure_all_finite=False, estimator=model)
        return X, None
    else:
        refuse_dask(X, model)  # scikit-learn would collect it
        X, names = frame_values(X), _feature_names(X)
        if isinstance(X, Columns):
            return X, names
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        X = check_array(
            X, accept_sparse=True, ensure_all_finite=False, estimator=model, input_name="X"
        )
        X = X if is_sparse(X) else as_array(X, "X")
    return X, names


def _feature_names(X: Any) -> list[str] | None:
    if is_instance(X, "polars", "DataFrame"):
        return list(X.columns)
    if is_instance(X, "pandas", "DataFrame"):
        if (kinds := set(map(type, names := X.columns.tolist()))) == {str}:
            return list(names)
        if str not in kinds:
            return None
    found = _get_feature_names(X)
    return None if found is None else list(found)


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
