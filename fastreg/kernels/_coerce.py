"""Turns data, as users hold it, into the arrays that the kernels read. Arrays are not copied."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._frames import Columns, frame_values
from ._sparse import Csr, as_compressed, by_rows, is_sparse


def as_array(data: Any, name: str) -> NDArray[Any]:
    """Return `data` as a plain array of real numbers."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    if data is None:
        raise TypeError(f"{name} must hold numbers, got None")
    if is_sparse(data):
        raise TypeError(f"{name} must be dense, got a sparse matrix; pass {name}.toarray()")
    # Only a subclass can be masked, and asking first would import numpy.ma.
    if isinstance(data, np.ndarray) and hasattr(data, "mask") and np.ma.is_masked(data):
        raise TypeError(f"{name} has masked values; fill them or drop their rows")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype == object:
        array = _objects_as_floats(array, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex; it must hold real numbers")
    if array.dtype.kind not in "biuf":
        held = "text" if array.dtype.kind in "SUT" else f"dtype {array.dtype}"
        raise TypeError(f"{name} must hold numbers, got {held}")
    return array


def _objects_as_floats(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Frames with mixed or nullable columns arrive as objects. Missing values become NaN."""
    kinds = set(map(type, array.flat))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        raise TypeError(f"{name} must hold numbers, got text")
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        return array.astype(complex)
    if pandas := sys.modules.get("pandas"):
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from error


def as_matrix(X: Any, keeps_csc: bool = False) -> Any:
    """Return X as a 2-D array, as `Columns` or as `Csr`; or as `Csc`, if that is welcome."""
    if type(X) is Csr:
        return X
    if not (sparse := is_sparse(X)):
        if type(X := frame_values(X)) is Columns:
            return X
        if is_dask(X):
            raise TypeError(
                "X is a Dask collection, which only the estimators take; "
                "if it fits in memory, pass X.compute()"
            )
        X = X if (sparse := is_sparse(X)) else as_array(X, "X")
    if len(X.shape) != 2:
        hint = "; for one feature pass X[:, None], for one sample X[None, :]" * (X.ndim == 1)
        raise ValueError(f"X must be 2-D (n_samples, n_features), got shape {X.shape}{hint}")
    if not sparse:
        return X
    return as_compressed(X, as_array) if keeps_csc else by_rows(as_compressed(X, as_array))


def is_dask(data: object) -> bool:
    if type(data) is np.ndarray or (dask := sys.modules.get("dask")) is None:
        return False
    return hasattr(type(data), "__dask_graph__") and bool(dask.is_dask_collection(data))
