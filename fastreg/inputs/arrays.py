"""Turns data, as users hold it, into the arrays that the kernels read. Arrays are not copied."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._compressed import Csc, Csr, as_compressed, is_sparse
from .factored import Factored
from .frames import Columns, frame_values
from .libraries import frame_library, is_dask, is_instance
from .numeric import NotNumericError, read_column, read_numpy, tensor_values

OPERANDS = (Csr, Csc, Columns, Factored)


def as_array(data: Any, name: str) -> NDArray[Any]:
    """Return `data` as a plain array of real numbers."""
    if type(data) is np.ndarray:
        return read_numpy(data, name)
    if library := frame_library(data.__class__):
        values = frame_values(data, library, name)
        return values.toarray() if is_sparse(values) else values[:]  # type: ignore[no-any-return]
    if (column := read_column(data, name)) is not None:
        return column
    if is_instance(data, "torch", "Tensor"):
        return read_numpy(tensor_values(data, name), name)
    _check_container(data, name)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind in "SU" and isinstance(data, list | tuple):
        array = np.array(data, object)  # NumPy spelled the numbers too, which hides the column
    return read_numpy(array, name)


def _check_container(data: Any, name: str) -> None:
    """Refuse what NumPy would convert with a loss."""
    if data is None:
        raise NotNumericError(f"{name} must hold numbers, got None")
    if is_sparse(data):
        raise TypeError(f"{name} must be dense, got a sparse matrix; pass {name}.toarray()")
    if has_masked_values(data):
        raise NotNumericError(f"{name} has masked values; fill them or drop their rows")


def has_masked_values(data: object) -> bool:
    """In a masked array, or in a list of its rows."""
    if (ma := sys.modules.get("numpy.ma")) is None:
        return False
    if not isinstance(data, list | tuple):
        return isinstance(data, ma.MaskedArray) and bool(ma.is_masked(data))
    has_arrays = any(issubclass(kind, ma.MaskedArray) for kind in set(map(type, data)))
    return has_arrays and any(map(ma.is_masked, data))


def read_matrix(X: Any) -> Any:
    """X as an array of real numbers, `Columns` or one of SciPy's matrices, of any shape."""
    if library := frame_library(X.__class__):
        return frame_values(X, library)
    return X if is_sparse(X) else as_array(X, "X")


def as_operand(X: Any) -> Any:
    """X as the kernels read it: a 2-D array, `Columns`, `Csr` or `Csc`."""
    if type(X) in OPERANDS:
        return X
    if not (sparse := is_sparse(X)):
        if is_dask(X):
            raise TypeError(
                "X is a Dask collection, which only the estimators take; "
                "if it fits in memory, pass X.compute()"
            )
        sparse = is_sparse(X := read_matrix(X))
    if len(X.shape) != 2:
        hint = "; for one feature pass X[:, None], for one sample X[None, :]" * (X.ndim == 1)
        raise ValueError(f"X must be 2-D (n_samples, n_features), got shape {X.shape}{hint}")
    return as_compressed(X, as_array) if sparse else X
