"""Turns data, as users hold it, into the arrays that the kernels read. Arrays are not copied."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

INDEX_DTYPES = (np.dtype(np.int32), np.dtype(np.int64))


class Csr(NamedTuple):
    """Compressed rows. The kernels check each index as they use it."""

    values: NDArray[Any]
    columns: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]


def is_sparse(data: object) -> bool:
    # Whoever holds a sparse matrix has imported SciPy, so there is no need to import it here.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def as_array(data: Any, name: str) -> NDArray[Any]:
    """Return `data` as a plain array of real numbers."""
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


def as_matrix(X: Any) -> NDArray[Any] | Csr:
    """Return X as a 2-D array, or as CSR."""
    if isinstance(X, Csr):
        return X
    if (dask := sys.modules.get("dask")) and dask.is_dask_collection(X):
        raise TypeError(
            "X is a Dask collection, which only the estimators take; "
            "if it fits in memory, pass X.compute()"
        )
    is_sparse_frame = hasattr(X, "columns") and hasattr(X, "sparse") and X.shape[1]  # of pandas
    if is_sparse_frame and all(dtype.fill_value == 0 for dtype in X.dtypes):
        X = X.sparse.to_coo()
    if not is_sparse(X):
        X = as_array(X, "X")
    if X.ndim != 2:
        hint = "; for one feature pass X[:, None], for one sample X[None, :]" * (X.ndim == 1)
        raise ValueError(f"X must be 2-D (n_samples, n_features), got shape {X.shape}{hint}")
    return X if isinstance(X, np.ndarray) else _as_csr(X)


def _as_csr(X: Any) -> Csr:
    if X.format != "csr":
        _check_before_conversion(X)
        X = X.tocsr()
    return compressed(X, X.shape)


def compressed(X: Any, shape: tuple[int, int]) -> Csr:
    """The arrays of CSR, or those of CSC as its transpose."""
    values, columns, indptr = as_array(X.data, "X"), _as_indices(X.indices), _as_indices(X.indptr)
    _check_lengths(indptr, columns, values, shape[0])
    return Csr(values, columns, indptr, shape)


def _as_indices(indices: Any) -> NDArray[Any]:
    array = np.asarray(indices)
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise corrupt(f"its indices must be a vector of integers, got {array.dtype} {array.shape}")
    is_ready = array.dtype in INDEX_DTYPES and array.flags.c_contiguous and array.flags.aligned
    return array if is_ready else array.astype(np.int64)


def corrupt(cause: str) -> ValueError:
    return ValueError(f"X has a corrupt sparse structure: {cause}")


def _check_lengths(
    indptr: NDArray[Any], indices: NDArray[Any], values: NDArray[Any], n_lines: int
) -> None:
    if len(indptr) != n_lines + 1:
        raise corrupt(f"indptr has {len(indptr)} entries, not {n_lines + 1}")
    if values.shape != indices.shape:
        raise corrupt(f"it has {values.size} values for {indices.size} indices")
    if indptr[0] != 0 or not 0 <= indptr[-1] <= len(indices):
        raise corrupt(f"indptr runs from {indptr[0]} to {indptr[-1]}, for {len(indices)} indices")


def _check_range(indices: NDArray[Any], bound: int) -> None:
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < bound:
            raise corrupt(f"its indices must be from 0 to {bound - 1}, got index {index}")


def check_compressed(indptr: NDArray[Any], indices: NDArray[Any], bound: int) -> None:
    if (indptr[1:] < indptr[:-1]).any():
        raise corrupt("indptr decreases")
    _check_range(indices[: indptr[-1]], bound)


def _check_before_conversion(X: Any) -> None:
    """SciPy's conversions trust the indices, and crash on bad ones."""
    n_rows, n_columns = X.shape
    if X.format == "coo":
        for indices, bound in ((X.row, n_rows), (X.col, n_columns)):
            if indices.shape != X.data.shape:
                raise corrupt(f"it has {X.data.size} values for {indices.size} indices")
            _check_range(_as_indices(indices), bound)
    elif X.format in ("csc", "bsr"):
        values, n_lines, bound = X.data, n_columns, n_rows
        if X.format == "bsr":
            height, width = X.data.shape[1:] if X.data.ndim == 3 else (0, 0)
            if not height or not width or n_rows % height or n_columns % width:
                raise corrupt(f"blocks of shape {X.data.shape[1:]} do not tile its shape {X.shape}")
            values, n_lines, bound = X.data[:, 0, 0], n_rows // height, n_columns // width
        indptr, indices = _as_indices(X.indptr), _as_indices(X.indices)
        _check_lengths(indptr, indices, values, n_lines)
        check_compressed(indptr, indices, bound)
    elif X.format == "lil":
        if len(X.rows) != n_rows or [*map(len, X.rows)] != [*map(len, X.data)]:
            raise corrupt("its rows differ in length from its data or its shape")
    elif X.format == "dia":
        if X.data.ndim != 2 or X.offsets.shape != X.data.shape[:1]:
            raise corrupt(f"it has data of shape {X.data.shape} for {X.offsets.size} offsets")
        reach = max(*X.shape, 2**30)  # a diagonal may lie outside, but SciPy may cut it to 32 bits
        is_near = (-reach <= X.offsets) & (X.offsets <= reach)
        if X.offsets.dtype not in INDEX_DTYPES or not is_near.all():
            raise corrupt(f"its offsets must be int32 or int64, from {-reach} to {reach}")
