"""Reads a multi-label y: an indicator matrix, with a column of 0 and 1 for each tag."""

from typing import Any, NamedTuple

import numpy as np

from ._compressed import is_sparse
from .arrays import as_array
from .axes import column_labels
from .frames import frame_values
from .labels import Labels
from .libraries import frame_library
from .messages import column_title
from .numeric import Array, NotNumericError, is_narrow_real
from .slabs import slabs
from .weights import ClassWeight, weigh_totals, weighted_sums

RULE = "A y with several columns is multi-label, and must hold only 0 and 1"


class Tags(NamedTuple):
    """Each array has a row for each tag, with an entry for the class 0 and one for the class 1."""

    is_present: Array  # whether that class has any weight
    class_weights: Array | None
    dtype: str  # of y
    container: str | None = None  # SciPy's class, if y was sparse


def has_columns(y: Any) -> bool:
    """Whether y is a matrix of more than one column, or lists of unequal length."""
    if isinstance(y, list | tuple):
        is_nested = bool(y) and _width(y[0]) is not None
        return is_nested and any(_width(row) != 1 for row in y)
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _width(row: Any) -> int | None:
    return len(row) if isinstance(row, list | tuple) or getattr(row, "ndim", 0) > 0 else None


def read_indicator(y: Any) -> Labels:
    """The classes are 0 and 1 in y's dtype. The codes are a uint8 array, or CSR if y is sparse."""
    names = column_labels(y)
    try:
        if library := frame_library(y.__class__):
            y = frame_values(y, library, "y")
            y = y if is_sparse(y) else y[:]
        y = _canonical(y) if is_sparse(y) else as_array(y, "y")
    except (NotNumericError, ValueError) as error:
        raise ValueError(
            f"Unknown label type: {error}. {RULE}; MultiLabelBinarizer makes one from lists of tags"
        ) from error
    values = y.data if is_sparse(y) else y
    if y.ndim != 2 or not y.shape[0]:
        raise ValueError(f"A multi-label y must have shape (n_samples, n_tags), got {y.shape}")
    if values.dtype == np.uint8 and values.max(initial=0) <= 1:
        codes = values
    else:
        codes = np.equal(values, 1).view(np.uint8)
        if np.count_nonzero(codes) != np.count_nonzero(values):
            raise _not_an_indicator(y, int((values != codes).argmax()), names)
    if is_sparse(y):
        codes = type(y)((codes, y.indices, y.indptr), shape=y.shape)
    dtype = np.float32 if is_narrow_real(values.dtype.type) else values.dtype
    return Labels(np.array([0, 1], dtype), codes)


def _canonical(y: Any) -> Any:
    """A copy in CSR, which stores each cell once, and no zeros."""
    y = y.copy()
    if hasattr(y, "check_format"):
        y.check_format(full_check=True)
    y = y.tocsr()
    y.sum_duplicates()
    y.eliminate_zeros()
    return y


def _not_an_indicator(y: Any, index: int, names: Any) -> ValueError:
    if is_sparse(y):
        row, column = int(np.searchsorted(y.indptr, index, "right")) - 1, int(y.indices[index])
    else:
        row, column = divmod(index, y.shape[1])
    value, hint = y[row, column], ""
    if 0 < value < 1:
        hint = "; for rows of class probabilities, set soft_labels=True"
    elif np.isfinite(value):
        hint = "; for several targets that each have classes, use MultiOutputClassifier"
    return ValueError(
        f"Unknown label type: y holds {value} at row {row}, {column_title(column, names)}. "
        f"{RULE}{hint}"
    )


def dense_tags(y: Any, tags: Array | slice) -> Array:
    """Those columns of an indicator."""
    return np.asarray(y[:, tags].toarray() if is_sparse(y) else y[:, tags])


def tag_totals(y: Any, weight: Array | None) -> Array:
    """For each tag, the total weight of the rows without it and of those with it."""
    n_samples, n_tags = y.shape
    if weight is None:
        ones = np.bincount(y.indices, minlength=n_tags) if is_sparse(y) else y.sum(axis=0)
        return np.column_stack((n_samples - ones, ones)).astype(np.float64)
    weight = weight.astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):  # an infinite total is still a positive one
        ones = y.T @ weight if is_sparse(y) else _totals_of(1, y, weight)
        zeros = weight.sum() - ones
        common = np.flatnonzero(~(zeros > ones))  # where that difference would lose its digits
        zeros[common] = _totals_of(0, y[:, common], weight)
    return np.column_stack((zeros, ones))


def _totals_of(code: int, y: Any, weight: Array) -> Array:
    totals = np.zeros(y.shape[1])
    for rows in slabs(len(weight) if len(totals) else 0, len(totals)):
        slab = y[rows].toarray() if is_sparse(y) else y[rows]
        totals += weighted_sums((slab == code).T, weight[rows])
    return totals


def settle_tags(class_weight: ClassWeight, classes: Array, totals: Array) -> Tags:
    """Each tag is weighed as its own fit would be."""
    if not class_weight:
        return Tags(totals > 0, None, classes.dtype.str)
    each: Any = class_weight if isinstance(class_weight, list) else [class_weight] * len(totals)
    if len(each) != len(totals) or not all(it is None or _is_for_a_tag(it) for it in each):
        raise ValueError(
            'For a multi-label y, class_weight must be "balanced", a dict with the keys 0 and 1 '
            f"for the rows without and with a tag, or a list of one for each of the {len(totals)} "
            f"tags; got {class_weight!r:.200}"
        )
    class_weights = np.ones(totals.shape)
    for tag, given in enumerate(each):
        if given:
            class_weights[tag] = weigh_totals(given, np.arange(2), totals[tag])[1]
    return Tags((totals > 0) & (class_weights > 0), class_weights, classes.dtype.str)


def _is_for_a_tag(class_weight: Any) -> bool:
    if isinstance(class_weight, dict):
        return class_weight.keys() <= {0, 1}
    return isinstance(class_weight, str) and class_weight == "balanced"
