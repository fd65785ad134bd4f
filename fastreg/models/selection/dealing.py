"""Deals the rows to k folds from counts alone, so that the rows stay where they are.

The folds are those of `KFold`, `StratifiedKFold`, `GroupKFold` and `StratifiedGroupKFold` on the
rows that have a weight, so that a weight of 0 is the same as no row. Each function returns the
rows with the number of the fold that holds each one out as their `groups`.
"""

import heapq
from functools import partial
from operator import add
from typing import Any

import numpy as np

from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.inputs.labels import is_missing_label, label_column


def deal_rows(rows: Rows, n_folds: int, n_classes: int) -> Rows:
    """The classes, in order of appearance, are dealt to the folds like cards. That sets each
    fold's share of a class, which it takes as a run of that class's rows."""
    found = rows.reduce_parts(partial(_count_strata, n_classes), add, 16 * n_classes)
    counts = np.array([each for each, _ in found])
    totals = counts.sum(axis=0)
    if n_folds > totals.sum():
        raise ValueError(
            f"Cannot have number of splits n_splits={n_folds} greater than the number of "
            f"samples: n_samples={totals.sum()}."
        )
    shares, n_dealt = np.zeros((len(totals), n_folds + 1), np.intp), 0
    for k in dict.fromkeys(k for _, order in found for k in order.tolist()):
        n_each, n_left = divmod(totals[k], n_folds)
        shares[k, 1:] = n_each + ((np.arange(n_folds) - n_dealt) % n_folds < n_left)
        n_dealt += totals[k]
    edges, ends = shares.cumsum(axis=1), counts.cumsum(axis=0)[..., None]
    starts = ends - counts[..., None]
    runs = [np.diff(edges.clip(*span)) for span in zip(starts, ends, strict=True)]
    return rows.with_groups(partial(_folds_by_position, n_classes), runs)


def _kept(part: Samples) -> slice | Array:
    return slice(None) if part.weight is None else part.weight > 0


def _strata(part: Samples, n_classes: int) -> Array:
    """Of the rows that have a weight. Without classes there is one stratum."""
    return (part.y if n_classes else np.zeros(part.n_samples, np.uint8))[_kept(part)]


def _count_strata(n_classes: int, part: Samples) -> list[tuple[Array, Array]]:
    """Their sizes, and their order of appearance."""
    strata, firsts, sizes = np.unique(
        _strata(part, n_classes), return_index=True, return_counts=True
    )
    counts = np.zeros(n_classes or 1, np.intp)
    counts[strata] = sizes
    return [(counts, strata[firsts.argsort()])]


def _folds_by_position(n_classes: int, part: Samples, runs: Array) -> Array:
    """`runs` has the number of rows of each stratum and fold."""
    n_strata, n_folds = runs.shape
    numbers = np.arange(n_folds, dtype=np.min_scalar_type(n_folds))
    strata = _strata(part, n_classes)
    folds = np.empty(len(strata), numbers.dtype)
    folds[strata.argsort(kind="stable")] = np.tile(numbers, n_strata).repeat(runs.ravel())
    return _for_all_rows(part, folds)


def _for_all_rows(part: Samples, of_kept: Array) -> Array:
    folds = np.zeros(part.n_samples, of_kept.dtype)
    folds[_kept(part)] = of_kept
    return folds


def read_groups(given: Any, n_samples: int) -> Array:
    try:
        given = label_column(given)
    except ValueError as error:
        raise ValueError("groups has a missing value") from error
    # NumPy would spell a NaN beside text as "nan".
    groups = np.asarray(given, object if isinstance(given, list | tuple) else None)
    groups = groups[:, 0] if groups.shape == (n_samples, 1) else groups
    if groups.shape != (n_samples,):
        raise ValueError(f"groups has shape {groups.shape}, but must be ({n_samples},)")
    is_object = groups.dtype == object
    is_missing = np.fromiter(map(is_missing_label, groups), bool) if is_object else groups != groups
    if is_missing.any():
        raise ValueError(f"groups has a missing value at row {is_missing.argmax()}")
    return groups


def deal_groups(rows: Rows, n_folds: int, n_classes: int) -> Rows:
    """Keeps each of the rows' `groups` whole."""
    found = rows.reduce_parts(partial(_count_groups, n_classes), add)
    labels, places = _distinct(np.concatenate([each for each, _ in found]))
    if n_folds > len(labels):
        raise ValueError(
            f"Cannot have number of splits n_splits={n_folds} greater than the number of "
            f"groups: {len(labels)}."
        )
    counts = np.zeros((len(labels), n_classes or 1))
    np.add.at(counts, places, np.concatenate([each for _, each in found]))
    assign = _evening_classes if n_classes else _evening_sizes
    folds = assign(counts, n_folds).astype(np.min_scalar_type(n_folds))
    ends = np.cumsum([len(each) for each, _ in found])
    return rows.with_groups(_folds_by_group, np.split(folds[places], ends[:-1]))


def _distinct(groups: Array) -> tuple[Array, Array]:
    """The sorted labels, and the position of each row's among them."""
    if groups.dtype != object:
        return np.unique(groups, return_inverse=True)
    try:  # NumPy would sort all the rows, in Python
        place_of = {label: i for i, label in enumerate(sorted(set(groups)))}
    except TypeError as error:
        raise TypeError(f"groups must hold labels of one kind, such as text: {error}") from error
    places = np.fromiter(map(place_of.__getitem__, groups), np.intp, len(groups))
    return np.fromiter(place_of, object, len(place_of)), places


def _count_groups(n_classes: int, part: Samples) -> list[tuple[Array, Array]]:
    """The labels, and the number of rows of each label and stratum."""
    labels, places = _distinct(read_groups(part.groups, part.n_samples)[_kept(part)])
    shape = len(labels), n_classes or 1
    counts = np.bincount(places * shape[1] + _strata(part, n_classes), minlength=np.prod(shape))
    return [(labels, counts.astype(np.min_scalar_type(counts.max(initial=0))).reshape(shape))]


def _folds_by_group(part: Samples, folds: Array) -> Array:
    """`folds` has an entry for each of the part's own labels."""
    labels, places = _distinct(np.reshape(part.groups, -1)[_kept(part)])  # type: ignore[arg-type]
    if len(labels) != len(folds):
        raise ValueError("groups has changed since it was first read; persist it")
    return _for_all_rows(part, folds[places])


def _evening_sizes(counts: Array, n_folds: int) -> Array:
    """From the largest down, each group joins the smallest fold."""
    sizes = counts[:, 0]
    folds, loads = np.empty(len(sizes), np.intp), [(0.0, k) for k in range(n_folds)]
    order = sizes.argsort(kind="stable")[::-1]
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, k = loads[0]
        folds[group] = k
        heapq.heapreplace(loads, (load + size, k))
    return folds


def _evening_classes(counts: Array, n_folds: int) -> Array:
    """From the most lopsided down, each group joins the fold where it leaves the folds' shares of
    each class least spread. Near ties go to the smaller fold."""
    folds, held = np.empty(len(counts), np.intp), np.zeros((n_folds, counts.shape[1]))
    totals, to_each_fold = counts.sum(axis=0), np.eye(n_folds)[..., None]
    for group in np.argsort(-counts.std(axis=1), kind="stable").tolist():
        trials = (held + to_each_fold * counts[group]) / totals
        spreads, sizes = trials.std(axis=1).mean(axis=1).tolist(), held.sum(axis=1).tolist()
        best = 0
        for k, spread in enumerate(spreads):
            is_tied = abs(spread - spreads[best]) <= 1e-8 + 1e-5 * spreads[best]
            if spread < spreads[best] or (is_tied and sizes[k] < sizes[best]):
                best = k
        folds[group] = best
        held[best] += counts[group]
    return folds
