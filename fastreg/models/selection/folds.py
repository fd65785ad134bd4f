"""Splits the training data into folds. A fold is the same X with other weights, never a copy."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, check_cv
from sklearn.utils import indexable

from fastreg.data.samples import Samples
from fastreg.data.training import Training
from fastreg.inputs.coding import Reader
from fastreg.inputs.labels import Labels, is_missing_label, label_column
from fastreg.inputs.locking import locked_splits
from fastreg.inputs.numeric import Array

DEFAULT_FOLDS = 5

Split = tuple[Any, Any]  # the rows to train on, and those to hold out


class Splits(NamedTuple):
    """Each is made when its turn comes, since all at once would take folds x rows of memory."""

    pairs: Iterable[Split]
    count_folds: Callable[[], int | None]  # None if only their end tells


class Fold(NamedTuple):
    """`held_out` is coded as `training` is, and leaves out the classes that are absent from it."""

    training: Training
    held_out: Samples
    test: Array  # the rows of `held_out` that have a weight, with any repeats


def split_rows(cv: Any, training: Training, X: Any, y: Any, groups: Any) -> Splits:
    checked = None if groups is None else _read_groups(groups, training.rows.n_samples)
    if cv is None or isinstance(cv, Integral):
        n_folds = DEFAULT_FOLDS if cv is None else int(cv)
        return Splits(_default_splits(n_folds, training, checked), lambda: n_folds)
    if not hasattr(cv, "split"):  # `check_cv` would make a list of a generator
        return Splits(cv, lambda: len(cv) if isinstance(cv, Sized) else None)
    if len(getattr(groups, "shape", ())) > 1:  # a frame of one column
        groups = checked
    splitter, data = check_cv(cv), indexable(X, y, groups)
    is_builtin = type(splitter).__module__.startswith("sklearn.")
    pairs = locked_splits(splitter, *data) if is_builtin else splitter.split(*data)
    return Splits(pairs, partial(splitter.get_n_splits, *data))


def _read_groups(given: Any, n_samples: int) -> Array:
    try:
        given = label_column(given)
    except ValueError as error:
        raise ValueError("groups has a missing value") from error
    # NumPy would spell a NaN beside text as "nan".
    groups = np.asarray(given, object if isinstance(given, list | tuple) else None)
    if groups.shape != (n_samples,):
        raise ValueError(f"groups has shape {groups.shape}, but must be ({n_samples},)")
    is_object = groups.dtype == object
    is_missing = np.fromiter(map(is_missing_label, groups), bool) if is_object else groups != groups
    if is_missing.any():
        raise ValueError(f"groups has a missing value at row {is_missing.argmax()}")
    return groups


def _default_splits(n_folds: int, training: Training, groups: Array | None) -> Iterator[Split]:
    """Of the rows that have a weight, so that a weight of 0 is the same as no row."""
    rows = cast(Samples, training.rows)
    kept = np.arange(rows.n_samples) if rows.weight is None else np.flatnonzero(rows.weight)
    kept = _narrowed(kept)
    y = rows.y[kept]
    if groups is None:
        pairs = KFold(n_folds).split(y)
        if training.n_classes:
            next(pairs)  # which checks that there are enough rows
            pairs = _stratified_splits(y, n_folds)
    elif training.n_classes:
        pairs = _stratified_group_splits(y, groups[kept], n_folds)
    else:
        pairs = locked_splits(GroupKFold(n_folds), y, y, groups[kept])
    return ((kept[train], kept[test]) for train, test in pairs)


def _stratified_splits(y: Array, n_folds: int) -> Iterator[Split]:
    """The folds of `StratifiedKFold`, whose warning of a rare class names none, and could be
    silenced only for the whole process.

    The classes, in order of appearance, are dealt to the folds like cards. That sets each fold's
    share of a class, which it takes as a run of that class's rows.
    """
    folds, n_dealt = np.empty(len(y), np.min_scalar_type(n_folds)), 0
    by_class = np.split(y.argsort(kind="stable"), np.bincount(y).cumsum()[:-1])
    for members in sorted(by_class, key=lambda members: members[0]):
        folds[members] = np.sort(np.arange(n_dealt, n_dealt + len(members)) % n_folds)
        n_dealt += len(members)
    return ((folds != k, folds == k) for k in range(n_folds))


def _stratified_group_splits(y: Array, groups: Array, n_folds: int) -> Iterator[Split]:
    """A rare class's rows are repeated, which keeps each group's share of it and spares that
    warning."""
    rare = np.flatnonzero(np.bincount(y)[y] < n_folds)
    padded_y, padded_groups = (np.append(each, each[rare].repeat(n_folds)) for each in (y, groups))
    for pair in locked_splits(StratifiedGroupKFold(n_folds), padded_y, padded_y, padded_groups):
        train, test = (rows[rows < len(y)] for rows in pair)
        yield train, test


def _indices(given: Any, rows: Samples) -> Array:
    """Row numbers from 0, for whatever NumPy takes as an index."""
    indices = np.asarray(given)
    try:
        return _narrowed(np.arange(rows.n_samples))[indices if indices.size else []].ravel()
    except IndexError as error:
        raise ValueError(f"cv gave a split that is not of the rows of X: {error}") from error


def _narrowed(values: Array) -> Array:
    return values.astype(np.min_scalar_type(-1 - int(values.max())))


def _counts(indices: Array, rows: Samples) -> Array:
    return _narrowed(np.bincount(indices, minlength=rows.n_samples))


def make_fold(training: Training, split: Split, class_weight: Any) -> Fold:
    """What a plain estimator would make of the fold's training rows, and of its held-out ones.
    All the classes of `training` are present."""
    rows = cast(Samples, training.rows)
    try:
        train, test = split
    except (TypeError, ValueError) as error:
        raise ValueError(f"cv must give pairs of training and test rows: {error}") from error
    counts, test = _counts(_indices(train, rows), rows), _indices(test, rows)
    # Scores are weighted by `sample_weight` alone, as in GridSearchCV.
    own = rows.weight
    if class_weight and own is not None:
        given = training.sample_weight
        own = (own > 0) * (1.0 if given is None else given.astype(float)) / rows.weight_unit
    weight = _repeated(own if class_weight == "balanced" else rows.weight, counts, rows)
    if not weight.any():
        raise ValueError("cv gave a fold whose training rows are none, or all have weight 0")
    held_weight = _counts(test, rows)
    if own is not None:
        held_weight = _repeated(own, held_weight, rows)

    changes, is_present = {}, None
    if training.classes is not None:
        reader = Reader(True, "balanced" if class_weight == "balanced" else None, training.classes)
        labels = Labels(training.classes, rows.y)
        coding = reader.settle(labels.classes, reader.tally(labels, weight), rows.n_samples)
        y, weighed, offset = coding.encode(labels, weight, rows.offset, rows.is_float32)
        weight, changes = cast(Array, weighed), {"y": y, "offset": offset}
        if (is_present := coding.is_present) is not None:
            held_weight *= is_present[rows.y]
    fold_training = training._replace(
        rows=rows.replacing(weight=weight, **changes), is_present=is_present
    )
    held_out = rows.replacing(weight=held_weight, **changes)
    return Fold(fold_training, held_out, test[held_weight[test] > 0])


def _repeated(weight: Array | None, counts: Array, rows: Samples) -> Array:
    if weight is None:
        return counts.astype(np.float32 if rows.is_float32 else np.float64)
    return np.asarray(counts * weight.astype(np.float64, copy=False))
