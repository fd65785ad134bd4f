"""Checks sample weights, and joins them with class weights into one weight a row."""

import contextlib
import math
from numbers import Real
from typing import Any

import numpy as np

from .arrays import as_array
from .diagnose import check_weights
from .labels import Labels, label_list
from .numeric import Array
from .slabs import SLAB_CELLS, slabs

ClassWeight = dict[Any, float] | str | list[Any] | None  # a list has an entry for each tag


def read_sample_weight(sample_weight: Any, n_samples: int) -> Array | None:
    if sample_weight is None:
        return None
    weight = as_array(sample_weight, "sample_weight")
    if weight.ndim == 0:
        weight = np.broadcast_to(weight, n_samples)
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}, but must be a scalar or ({n_samples},)"
        )
    if not (np.minimum.reduce(weight) >= 0 and 0 < np.maximum.reduce(weight) < math.inf):
        check_weights(weight)
    return weight


def spread_scalar(sample_weight: Any, n_samples: int) -> Any:
    """scikit-learn's metrics take weights only as arrays."""
    is_scalar = isinstance(sample_weight, Real)
    return read_sample_weight(sample_weight, n_samples) if is_scalar else sample_weight


def weigh_totals(
    class_weight: ClassWeight, classes: Array, totals: Array | None
) -> tuple[Array | None, Array | None]:
    """From the classes' total sample weights: which have weight, or None if all do, and their
    class weights, if there is a `class_weight`."""
    totals = np.ones(len(classes)) if totals is None else totals
    has_weight, class_weights = totals > 0, None
    if class_weight:
        if isinstance(class_weight, list):
            raise ValueError("class_weight may be a list only for a multi-label y; give a dict")
        if isinstance(class_weight, dict):
            class_weights = _listed_weights(class_weight, classes)
        else:
            class_weights = _balancing_weights(totals)
        has_weight &= class_weights > 0
    if not has_weight.any():
        raise ValueError("class_weight leaves every row with a weight of zero")
    return None if has_weight.all() else has_weight, class_weights


def class_totals(labels: Labels, weight: Array | None) -> Array:
    totals = np.zeros(len(labels.classes))
    with np.errstate(over="ignore"):  # an infinite total is still a positive one
        for rows in slabs(len(labels.codes)):
            part = None if weight is None else weight[rows].astype(np.float64, copy=False)
            totals += np.bincount(labels.codes[rows], part, len(totals))
    return totals


def weighted_sums(lines: Array, weight: Array | None) -> Array:
    """Along the last axis, and without BLAS, whose threads would go on spinning beside a fit's."""
    if weight is None:
        return np.asarray(np.einsum("ki->k", lines))
    return np.asarray(np.einsum("ki,i->k", lines, weight.astype(np.float64, copy=False)))


def _balancing_weights(totals: Array) -> Array:
    """Give each class that has any weight an equal share of the whole."""
    is_present = totals > 0
    with np.errstate(all="ignore"):
        weights = np.where(is_present, totals.sum() / (np.count_nonzero(is_present) * totals), 0.0)
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight overflows when the classes are balanced; rescale it")
    return weights


def _listed_weights(class_weight: dict[Any, float], classes: Array) -> Array:
    for label, factor in class_weight.items():
        if not (isinstance(factor, Real) and 0 <= factor < math.inf):
            raise ValueError(
                f"class_weight must hold finite numbers >= 0, got {factor!r} for class {label!r}"
            )
    labels = label_list(classes)
    if classes.dtype.kind in "Mm":  # equal dates of other types or units may hash differently
        keys = np.array(list(class_weight), classes.dtype)
        class_weight = dict(zip(keys, class_weight.values(), strict=True))
    unlisted = [label for label in labels if label not in class_weight]
    # A fold may lack a listed class, and 1 may be left unsaid; both at once suggest a typo.
    if unlisted and len(labels) - len(unlisted) != len(class_weight):
        raise ValueError(f"The classes, {unlisted}, are not in class_weight")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def row_weights(
    class_weights: Array, codes: Array, weight: Array | None, is_float32: bool
) -> Array:
    def products(dtype: type) -> Array:
        result: Array = np.empty(len(codes), dtype)
        for rows in slabs(len(codes)):
            part = class_weights.take(codes[rows])
            result[rows] = part if weight is None else part * weight[rows]
        return result

    # Beside a tall and narrow float32 X, 8 bytes a row would be much of its size.
    if is_float32 and len(codes) > SLAB_CELLS:
        with contextlib.suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            return products(np.float32)
    try:
        with np.errstate(over="raise"):
            return products(np.float64)
    except FloatingPointError as error:
        raise ValueError("sample_weight times class_weight overflows; rescale them") from error
