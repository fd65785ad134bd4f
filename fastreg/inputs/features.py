"""Reads an estimator's X, and its feature names.

Values are checked by the pass that reads them. scikit-learn's validation takes longer than a small
fit, so it sees only wrong input.
"""

from typing import Any

import numpy as np

from ._compressed import as_compressed, is_sparse
from .arrays import as_array
from .axes import AxisLabels, plain_labels
from .frames import Columns, frame_columns, frame_values
from .libraries import frame_library
from .locking import locked
from .numeric import REAL_TYPES, is_real


def read_features(X: Any, model: object = None) -> tuple[Any, list[str] | None, AxisLabels | None]:
    """The kernels' operand, the feature names if all columns have text for a label, and a frame's
    labels of any kind. Nothing after this asks what X is."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.type in REAL_TYPES and X.size:
        return X, None, None
    names = columns = None
    if library := frame_library(X.__class__):
        X, labels = frame_values(X, library), frame_columns(X, library)
        names, columns = names_and_labels(labels or [])
    elif not is_sparse(X):
        X = as_array(X, "X")
    check_shape(X, model)
    return X if type(X) in (np.ndarray, Columns) else as_compressed(X, as_array), names, columns


def check_shape(X: Any, model: object = None) -> None:
    if len(shape := X.shape) != 2 or 0 in shape:
        from sklearn.utils import check_array

        # SciPy's conversions crash on corrupt indices, so scikit-learn is shown only the shape.
        shown = X if type(X) is np.ndarray and is_real(X.dtype) else np.broadcast_to(0.0, shape)
        locked(check_array, shown, ensure_all_finite=False, estimator=model, input_name="X")


def names_and_labels(labels: list[Any]) -> tuple[list[str] | None, AxisLabels]:
    if (kinds := set(map(type, labels))) == {str}:
        return labels, labels
    if str in kinds:  # scikit-learn refuses this too, in like words
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"column labels of the types {sorted(kind.__qualname__ for kind in kinds)}. Convert "
            "them all to strings, as X.columns = X.columns.astype(str) does, or none"
        )
    return None, plain_labels(labels)
