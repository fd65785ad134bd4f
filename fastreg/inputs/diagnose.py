"""Finds the cell behind a pass that met trouble. Valid input never comes here."""

import math
from collections.abc import Callable

import numpy as np

from ._compressed import Csr, check_compressed
from .factored import Factored
from .frames import Columns
from .messages import ColumnError
from .numeric import Array
from .slabs import slabs


def _find(array: Array | Columns, is_bad: Callable[[Array], Array]) -> tuple[int, ...] | None:
    for rows in slabs(len(array), math.prod(array.shape[1:])):
        if (bad := is_bad(array[rows])).any():
            row, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
            return (rows.start + row, *rest)
    return None


def _place(cell: tuple[int, ...]) -> str:
    return ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), cell, strict=False))


def _not_finite(slab: Array) -> Array:
    return np.logical_not(np.isfinite(slab))


def _cell_error(message: str, name: str, cell: tuple[int, ...]) -> ValueError:
    return ColumnError(message, name, cell[1]) if len(cell) == 2 else ValueError(message)


def _contains(name: str, value: float) -> str:
    return f"{name} contains {'NaN' if np.isnan(value) else 'infinity'}"


def _not_finite_error(name: str, value: float, cell: tuple[int, ...]) -> ValueError:
    return _cell_error(f"{_contains(name, value)} at {_place(cell)}", name, cell)


def check_finite(array: Array | Columns | None, name: str) -> None:
    if array is not None and (cell := _find(array, _not_finite)):
        raise _not_finite_error(name, array[cell[0]][cell[1:]], cell)


def check_parameter(array: Array, name: str) -> None:
    array = np.atleast_1d(array)
    if cell := _find(array, _not_finite):
        raise ValueError(f"{_contains(name, array[cell])} at index {', '.join(map(str, cell))}")


def check_matrix(X: Array | Csr | Columns | Factored) -> None:
    if isinstance(X, Factored):
        X.check_codes()
        if cell := _find(X.numeric, _not_finite):
            row, column = cell[0], int(X.numeric_columns()[cell[1]])
            raise _not_finite_error("X", X.numeric[row][cell[1]], (row, column))
        return
    if not isinstance(X, Csr):
        check_finite(X, "X")
        return
    check_compressed(X.indptr, X.columns, X.shape[1])
    if stored := _find(X.values[: X.indptr[-1]], _not_finite):
        row = int(np.searchsorted(X.indptr, stored[0], side="right")) - 1
        raise _not_finite_error("X", X.values[stored], (row, int(X.columns[stored])))


def check_weights(weight: Array) -> None:
    check_finite(weight, "sample_weight")
    if cell := _find(weight, lambda slab: slab < 0):
        raise ValueError(f"sample_weight is negative at {_place(cell)}: {weight[cell]}")
    if not weight.any():
        raise ValueError("sample_weight is all zero; at least one weight must be positive")


def _label_error(y: Array, cell: tuple[int, ...], rule: str) -> ValueError:
    message = f"y is out of range: {rule}, got {y[cell]} at {_place(cell)}"
    if y.ndim == 1 and not _find(y, lambda slab: np.abs(slab) != 1) and y[cell] < 0:
        message += "; these are -1/+1 labels, so pass y > 0"
    return _cell_error(message, "y", cell)


def check_probabilities(y: Array) -> None:
    if cell := _find(y, lambda slab: (slab < 0) | (slab > 1)):
        raise _label_error(y, cell, "labels must be in [0, 1]")


def check_classes(y: Array, n_classes: int, row_sum_tolerance: float) -> None:
    if y.ndim == 1:
        if cell := _find(y, lambda slab: (slab < 0) | (slab >= np.int64(n_classes))):
            rule = f"class indices must be from 0 to {n_classes - 1}, for {n_classes} classes"
            raise _label_error(y, cell, rule)
        if y.dtype.kind == "f" and (cell := _find(y, lambda slab: slab % 1 != 0)):
            raise _label_error(y, cell, "class indices must be whole numbers (integers)")
        return
    if cell := _find(y, lambda slab: (slab < 0) | (slab > 1 + row_sum_tolerance)):
        raise _label_error(y, cell, "probabilities must be in [0, 1]")
    if cell := _find(y, lambda slab: np.abs(slab.sum(1, dtype=float) - 1) > row_sum_tolerance):
        raise ValueError(f"each row of y must sum to 1, but {_place(cell)} sums to {y[cell].sum()}")


def shape_error(
    name: str, shape: tuple[int, ...], wanted: str, x_shape: tuple[int, int], fits_transposed: bool
) -> ValueError:
    message = f"{name} has shape {shape}, but X has shape {x_shape}, so it must be {wanted}"
    if fits_transposed:
        message += "; X is (n_samples, n_features), so if each column is a sample, pass X.T"
    return ValueError(message)


def overflow_error(dtype: object) -> ValueError:
    return ValueError(
        f"the result, or a score, overflows {dtype}; scale down X, the coefficients or the weights"
    )
