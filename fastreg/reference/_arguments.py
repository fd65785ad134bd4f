"""The calling convention of both backends: arguments in, `LossGrad` out. No mathematics."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastreg.inputs.arrays import as_array, read_matrix
from fastreg.inputs.axes import check_kernel_labels
from fastreg.inputs.isolation import ignoring_float_errors
from fastreg.inputs.messages import ColumnError, naming_columns
from fastreg.result import LossGrad

Array = NDArray[Any]
Accumulators = tuple[Array, Array]
Reduction = Literal["mean", "sum"]
LossName = Literal["squared", "logistic", "softmax"]

Function = TypeVar("Function", bound=Callable[..., Any])

# Two roundings to bfloat16.
ROW_SUM_TOLERANCE = 2**-7
NO_LABELS = np.empty(0)


def public(function: Function) -> Function:
    """Errors name a frame's columns. Underflow is expected, and `finish` refuses any overflow."""
    return cast(Function, naming_columns(ignoring_float_errors(function)))


class Problem(NamedTuple):
    """Arguments whose shapes agree. X and w have the dtype of the result."""

    X: Any  # an array, or a SciPy CSR or CSC matrix
    y: Array  # (n_samples,), or with several outputs (n_samples, n_outputs) or class indices
    w: Array  # (n_features,), or (n_outputs, n_features)
    b: Array  # (), or (n_outputs,)
    weights: Array | None
    offset: Array | None
    divisor: float  # the m of the mean; 1 for a sum
    dw_shape: tuple[int, ...]
    accumulate: Accumulators | None


def parse_model(model: LossName, X: Any, w: ArrayLike, b: Any, offset: ArrayLike | None) -> Problem:
    """Check and convert what the scores are made of. The result has no labels yet."""
    softmax = model == "softmax"
    X, w = read_X(X), as_array(w, "W" if softmax else "w")
    dtype = np.float32 if w.dtype.type is np.float32 and np.can_cast(X.dtype, "f4") else np.float64
    n_samples, n_features = X.shape
    dw_shape = w.shape

    if softmax and (w.ndim != 2 or not len(w)):
        raise ValueError(f"W must have shape (n_classes, n_features), not {w.shape}")
    is_column = w.shape[1:] == (1,) and n_features != 1
    outputs = w.shape[:1] if softmax or (w.ndim == 2 and len(w) > 1 and not is_column) else ()
    w_name, n_coefs = ("W", w.shape[1]) if outputs else ("w", w.size)
    if n_coefs != n_features and n_coefs == n_samples:
        raise ValueError(f"X has shape {X.shape}, but {w_name} fits {n_coefs} features: pass X.T?")
    w = _shaped(w_name, w, (*outputs, n_features)).astype(dtype, copy=False)
    b = np.zeros(outputs) if b is None else as_array(b, "b")
    b = np.full(outputs, b) if outputs and not (softmax or b.ndim) else _shaped("b", b, outputs)
    if offset is not None:
        offset = _shaped("offset", offset, (n_samples, *outputs))
    return Problem(_converted(X, dtype), NO_LABELS, w, b, None, offset, 1.0, dw_shape, None)


def parse_prediction(model: LossName, X: Any, w: ArrayLike, b: Any, offset: Any) -> Problem:
    """The same for a `*_proba` call, whose result would hide an infinity."""
    problem = parse_model(model, X, w, b, offset)
    check_kernel_labels(problem.b.ndim == 1, X, None, w, b, None, offset)
    refuse_non_finite(X=problem.X)
    _refuse_non_finite_model(problem)
    return problem


def parse(
    model: LossName,
    X: Any,
    y: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    reduction: Reduction,
    accumulate: Accumulators | None,
) -> Problem:
    """Check and convert the arguments of a `*_loss_grad` call, without reading X's values."""
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', not {reduction!r}")
    softmax = model == "softmax"
    inputs = [X, y, w, b, sample_weight, offset]
    problem = parse_model(model, X, w, b, offset)
    n_samples, classes, dtype = problem.X.shape[0], problem.b.shape, problem.w.dtype
    if not all(map(_is_bare, inputs[1:])):
        check_kernel_labels(bool(classes), X, y, w, b, sample_weight, offset)

    y = as_array(y, "y")
    if softmax and y.shape != (n_samples, *classes):
        y = _class_indices(_shaped("y", y, (n_samples,)), *classes)
    else:
        y = _shaped("y", y, (n_samples, *classes))
        if model != "squared":
            _check_probabilities(y, are_rows=softmax)
        elif sample_weight is not None:
            refuse_non_finite(y=y)

    weights, divisor = None, float(n_samples if reduction == "mean" else 1)
    if sample_weight is not None:
        weights, divisor = read_weights(sample_weight, n_samples, reduction, dtype)
    if softmax or weights is not None or _is_sparse(problem.X):
        # A bad value shows in the result, unless exp, a dropped row or an empty column hides it.
        _refuse_non_finite_model(problem)
    if accumulate is not None:
        _check_accumulate(accumulate, reduction, (problem.dw_shape, classes), dtype, inputs)
    return problem._replace(y=y, weights=weights, divisor=divisor, accumulate=accumulate)


def _refuse_non_finite_model(problem: Problem) -> None:
    w_name = "W" if problem.b.ndim else "w"
    refuse_non_finite(**{w_name: problem.w}, b=problem.b, offset=problem.offset)


def finite(problem: Problem, values: ArrayLike) -> Array:
    """In the dtype of the result, unless they overflow."""
    array = np.asarray(values, problem.w.dtype)
    if not _all_finite(array):
        raise ValueError(f"the result, or a score, overflows {array.dtype}: rescale the inputs")
    return array


def finish(problem: Problem, loss: float, dw: ArrayLike, db: ArrayLike) -> LossGrad:
    """Turn sums over the samples into the caller's result."""
    loss = float(loss) / problem.divisor
    dw = np.divide(dw, problem.divisor, order="C").reshape(problem.dw_shape)
    db = np.divide(db, problem.divisor)
    dw_dtype = db_dtype = problem.w.dtype
    if problem.accumulate is not None:
        dw_total, db_total = problem.accumulate
        dw, dw_dtype = dw_total + dw, dw_total.dtype
        db, db_dtype = db_total + db, db_total.dtype
    dw, db = dw.astype(dw_dtype, copy=False), db.astype(db_dtype, copy=False)

    if not (math.isfinite(loss) and _all_finite(dw) and _all_finite(db)):
        refuse_non_finite(X=problem.X, y=problem.y, w=problem.w, b=problem.b, offset=problem.offset)
        raise ValueError(f"the loss or its gradient overflows {dw.dtype}: rescale the inputs")
    if problem.accumulate is None:
        return LossGrad(loss, dw, db)
    dw_total[...], db_total[...] = dw, db
    return LossGrad(loss, dw_total, db_total)


def refuse_non_finite(**arrays: Any) -> None:
    """Raise for the first NaN or infinity, saying where it is."""
    for name, array in arrays.items():
        if array is None or _all_finite(array.data if _is_sparse(array) else array):
            continue
        if _is_sparse(array):
            cells = array.tocoo(copy=True)
            first = np.isfinite(cells.data).argmin()
            value, index = cells.data[first], (cells.row[first], cells.col[first])
        else:
            index = np.unravel_index(np.isfinite(array).argmin(), array.shape)
            value = array[index]
        place = "".join(map(str.format, (" at row {}", ", column {}"), index))
        message = f"{name} contains {'NaN' if np.isnan(value) else 'infinity'}{place}"
        raise ColumnError(message, name, int(index[1])) if len(index) == 2 else ValueError(message)


def _all_finite(array: Any) -> bool:
    return bool(np.isfinite(array).all()) if array.ndim else math.isfinite(array)


def _is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")  # spares importing SciPy


def read_X(X: Any) -> Any:
    if _is_sparse(X := read_matrix(X)):
        X = X if X.format in ("csr", "csc") else X.tocsr()
        as_array(X.data, "X")
    elif not isinstance(X, np.ndarray):  # a frame's separate columns
        X = X[:]
    if X.ndim != 2:
        raise ValueError(f"X must have shape (n_samples, n_features), not {X.shape}")
    if X.shape[0] == 0:
        raise ValueError("X has no samples")
    return X


def _is_bare(values: Any) -> bool:
    return values is None or isinstance(values, np.ndarray | np.generic | float)


def _converted(X: Any, dtype: type) -> Any:
    """SciPy's `astype` would sort the caller's matrix in place."""
    if not _is_sparse(X):
        return X.astype(dtype, copy=False)
    if X.dtype == dtype:
        return X
    return type(X)((X.data.astype(dtype), X.indices.copy(), X.indptr.copy()), X.shape)


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """`values` in that shape. A row or column passes for a vector, one element for a scalar."""
    array = as_array(values, name)
    if array.shape == shape:
        return array
    is_vector = len(shape) == 1 and array.shape in ((1, *shape), (*shape, 1))
    if is_vector or (shape == () and array.size == 1):
        return array.reshape(shape)
    is_per_output = name in ("y", "offset") and len(shape) == 2
    reason = f", as w has {shape[1]} outputs" if is_per_output else ""
    raise ValueError(f"{name} must have shape {shape}, not {array.shape}{reason}")


def _check_labels_within(y: Array, highest: int, expected: str) -> None:
    low, high = y.min(), y.max()
    if not 0 <= low <= high <= highest:
        refuse_non_finite(y=y)
        hint = "; for -1/+1 labels pass y > 0" if (low, high) == (-1, 1) else ""
        raise ValueError(f"y must hold {expected}, but runs from {low} to {high}{hint}")


def _check_probabilities(y: Array, are_rows: bool) -> None:
    _check_labels_within(y, 1, "values in [0, 1]")
    if are_rows:
        errors = np.abs(y @ np.ones(y.shape[1], np.float32) - 1)
        if errors.max() > ROW_SUM_TOLERANCE:
            raise ValueError(f"each row of y must sum to 1, but row {errors.argmax()} does not")


def _class_indices(y: Array, n_classes: int) -> Array:
    _check_labels_within(y, n_classes - 1, f"class indices from 0 to {n_classes - 1}")
    indices = y.astype(np.intp, copy=False)
    if y.dtype.kind == "f" and (indices != y).any():
        raise ValueError(f"y must hold whole class indices, unlike row {(indices != y).argmax()}")
    return indices


def read_weights(
    sample_weight: ArrayLike, n_samples: int, reduction: Reduction, dtype: np.dtype[Any]
) -> tuple[Array, float]:
    """The weights, and what their weighted sum is divided by."""
    weights = _shaped("sample_weight", sample_weight, (n_samples,))
    weights = weights.astype(np.promote_types(weights.dtype, dtype), copy=False)
    largest = weights.max()
    if not (weights.min() >= 0 and largest < math.inf):
        refuse_non_finite(sample_weight=weights)
        raise ValueError(f"sample_weight is negative at row {(weights < 0).argmax()}")
    if largest == 0:
        raise ValueError("sample_weight is all zero")
    if reduction == "sum":
        return weights, 1.0
    weights = weights / largest  # a mean does not depend on their scale, and now cannot overflow
    return weights, float(weights.sum())


def _check_accumulate(
    accumulate: Accumulators,
    reduction: Reduction,
    shapes: tuple[tuple[int, ...], ...],
    dtype: np.dtype[Any],
    inputs: list[Any],
) -> None:
    if reduction != "sum":
        raise ValueError("accumulate needs reduction='sum': a sum of means is not a mean")
    is_pair = isinstance(accumulate, tuple | list) and len(accumulate) == 2
    if not (is_pair and all(isinstance(total, np.ndarray) for total in accumulate)):
        raise TypeError("accumulate must be a pair of NumPy arrays (dw, db); a scalar db is 0-d")
    others = [value.data if _is_sparse(value) else value for value in inputs]
    if len(shapes[0]) == 2 and shapes[0][0] == accumulate[1].ndim == 1:
        shapes = shapes[0], (1,)  # one row of W may have a vector b
    for total, shape in zip(accumulate, shapes, strict=True):
        if total.shape != shape or total.dtype not in (dtype, "f8") or not total.flags.writeable:
            raise ValueError(f"accumulate needs a writable {dtype} array of shape {shape}")
        if any(np.shares_memory(total, other) for other in others):
            raise ValueError("accumulate overlaps an input, or its arrays overlap each other")
        refuse_non_finite(accumulate=total)
        others.append(total)
