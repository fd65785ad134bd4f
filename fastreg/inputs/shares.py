"""Reads soft labels: each row's shares of the classes.

A row with shares counts as one row of each class, with that share of its weight. The solvers take
the second of two classes' share as a vector of floats, and for more classes a row of shares.
"""

from typing import Any

import numpy as np

from ._compressed import is_sparse
from .arrays import as_array
from .diagnose import check_classes, check_finite, check_probabilities
from .labels import Labels, as_vector, encode_labels, label_list
from .numeric import Array, NotNumericError
from .slabs import slabs
from .tags import has_columns
from .weights import weighted_sums

# A row's sum may miss 1 by the first, as in half precision. Beyond the second it is rescaled.
ROW_SUM_TOLERANCE, EXACT_SUM = 2.0**-7, 1e-6
RULE = "With soft_labels=True, y is a share in [0, 1] or a row of probabilities for each sample"


def read_shares(y: Any) -> Labels:
    """The classes are the columns' positions, and the shares stand in the place of the codes."""
    try:
        shares = as_array(y.toarray() if is_sparse(y) else y, "y")
    except NotNumericError as error:
        raise ValueError(f"{RULE}, but {error}") from error
    if shares.ndim not in (1, 2) or not shares.size:
        raise ValueError(f"{RULE}, but it has shape {shares.shape}")
    if shares.shape[1:] == (1,):
        shares = as_vector(shares)
    if shares.dtype not in (np.float32, np.float64):
        shares = shares.astype(np.float32 if shares.itemsize <= 2 else np.float64)
    if shares.ndim == 1:
        if not (shares.min() >= 0 and shares.max() <= 1):
            _diagnose(shares)
        return Labels(np.arange(2), shares)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.einsum("ij->i", shares, dtype=np.float64)
    if not ((miss := np.abs(sums - 1).max()) <= ROW_SUM_TOLERANCE and shares.min() >= 0):
        _diagnose(shares)
    n_classes = shares.shape[1]
    if n_classes == 2:
        shares = shares[:, 1] / sums
    elif miss > EXACT_SUM:
        shares = np.divide(shares, sums[:, None], out=np.empty_like(shares))
    return Labels(np.arange(n_classes), shares)


def _diagnose(shares: Array) -> None:
    check_finite(shares, "y")
    try:
        if shares.ndim == 1:
            check_probabilities(shares)
        else:
            check_classes(shares, shares.shape[1], ROW_SUM_TOLERANCE)
    except ValueError as error:
        hint = "Divide counts by their trials, and pass the trials as sample_weight"
        error.args = (f"{error}. {RULE}. {hint}",)
        raise


def shares_for(classes: Array, y: Any) -> Array:
    """To score a model of those classes: shares with a column for each. y may also hold labels."""
    if len(classes) > 2 and not has_columns(y):
        rule = f"y must hold rows of {len(classes)} probabilities, or labels from classes_"
        try:
            labels = encode_labels(y)
        except ValueError as error:
            raise ValueError(rule) from error
        if not set(labels.classes.tolist()) <= set(classes.tolist()):
            raise ValueError(f"{rule}; got the labels {label_list(labels.classes[:9])}")
        return class_shares(np.searchsorted(classes, labels.classes)[labels.codes], len(classes))
    found, shares = read_shares(y)
    if len(found) != len(classes):
        raise ValueError(f"y has shares of {len(found)} classes, but the model has {len(classes)}")
    return class_shares(shares, len(classes))


def is_soft(y: Array, n_classes: int) -> bool:
    """Whether the solvers' labels are shares, and not class codes."""
    return y.ndim == 2 or (n_classes <= 2 and y.dtype.kind == "f")


def class_shares(y: Array, n_classes: int) -> Array:
    """Shares or codes, in float64 and with a column for each class."""
    if not is_soft(y, n_classes):
        return np.equal.outer(y, np.arange(n_classes)).astype(np.float64)
    y = y.astype(np.float64, copy=False)
    return y if y.ndim == 2 else np.column_stack((1 - y, y))


def as_hard_labels(shares: Array, weight: Array | None) -> tuple[Array, Array, Array]:
    """The row, the class and the weight of each share above 0. `shares` has every class."""
    rows, codes = shares.nonzero()
    return rows, codes, shares[rows, codes] * (1 if weight is None else weight[rows])


def likeliest(shares: Array) -> Array:
    """The code of each row's largest share."""
    return np.asarray(shares.argmax(axis=1) if shares.ndim == 2 else shares > 0.5, np.intp)


def share_totals(shares: Array, weight: Array | None) -> Array:
    """Each class's total weight."""
    totals = np.zeros(max(shares[0].size, 2))
    with np.errstate(over="ignore"):  # an infinite total is still a positive one
        for rows in slabs(len(shares), len(totals)):
            slab = shares[rows].astype(np.float64, copy=False)
            own = None if weight is None else weight[rows]
            totals += weighted_sums(slab.T if slab.ndim == 2 else np.array([1 - slab, slab]), own)
    return totals


def weigh_shares(
    shares: Array, weight: Array | None, class_weights: Array, is_kept: Array
) -> tuple[Array, Array]:
    """The shares and weights after class weights. The classes that are not kept lose their
    columns."""
    kept = np.flatnonzero(is_kept)
    weighed = np.zeros((len(shares), len(kept)) if len(kept) > 2 else len(shares))
    weights = np.empty(len(shares))
    for rows in slabs(len(shares), len(is_kept)):
        slab = class_shares(shares[rows], 2)[:, kept] * class_weights[kept]
        weights[rows] = sums = slab.sum(axis=1)
        slab[sums == 0, 0] = 1  # a row without weight must still hold valid shares
        slab /= np.where(sums, sums, 1)[:, None]
        if len(kept) > 1:
            weighed[rows] = slab if len(kept) > 2 else slab[:, 1]
    with np.errstate(over="ignore"):
        weights *= 1 if weight is None else weight
    if not weights.max() < np.inf:
        raise ValueError("sample_weight times class_weight overflows; rescale them")
    return weighed, weights
