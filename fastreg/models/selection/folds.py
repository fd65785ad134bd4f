"""Splits the training data into folds. A fold is the same X with other weights, never a copy."""

import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import indexable

from fastreg.data.samples import Samples
from fastreg.solvers.settings import Settings

from ..inputs import Array
from ..labels import Labels, is_missing_label
from ..training import Training
from ..weights import weigh_classes

DEFAULT_FOLDS = 5


class Split(NamedTuple):
    """In the narrowest integers, as every fold's is held throughout."""

    counts: Array  # how often each row is trained on
    test: Array  # row numbers


class Fold(NamedTuple):
    """`training` may lack classes. `held_out` then leaves out their rows, and is coded alike."""

    training: Training
    held_out: Samples
    test: Array  # the rows of `held_out` that have a weight, with any repeats
    present: Array  # the positions of its classes among all


def split_rows(cv: Any, training: Training, X: Any, y: Any, groups: Any) -> list[Split]:
    rows = cast(Samples, training.rows)
    if groups is not None:
        _check_groups(np.asarray(groups), rows.n_samples)
    with warnings.catch_warnings():
        # A class that a fold lacks gets a warning of ours, which names it.
        warnings.filterwarnings("ignore", "The least populated class")
        if cv is None or isinstance(cv, Integral):
            pairs = _default_splits(DEFAULT_FOLDS if cv is None else int(cv), training, groups)
        else:
            pairs = check_cv(cv).split(*indexable(X, y, groups))
        splits = [
            Split(_counts(_indices(train, rows), rows), _indices(test, rows))
            for train, test in pairs
        ]
    if not splits:
        raise ValueError("cv gave no splits; a generator of splits serves only one fit")
    return splits


def _check_groups(groups: Array, n_samples: int) -> None:
    if groups.shape != (n_samples,):
        raise ValueError(f"groups has shape {groups.shape}, but must be ({n_samples},)")
    is_object = groups.dtype == object
    is_missing = np.fromiter(map(is_missing_label, groups), bool) if is_object else groups != groups
    if is_missing.any():
        raise ValueError(f"groups has a missing value at row {is_missing.argmax()}")


def _default_splits(n_folds: int, training: Training, groups: Any) -> Iterator[tuple[Array, Array]]:
    """Of the rows that have a weight, so that a weight of 0 is the same as no row."""
    rows = cast(Samples, training.rows)
    kept = np.arange(rows.n_samples) if rows.weight is None else np.flatnonzero(rows.weight)
    kept = _narrowed(kept)
    y = rows.y[kept]
    if groups is None:
        splitter = check_cv(n_folds, y, classifier=training.classes is not None)
    else:
        splitter = (StratifiedGroupKFold if training.n_classes else GroupKFold)(n_folds)
        groups = np.asarray(groups)[kept]
    return ((kept[train], kept[test]) for train, test in splitter.split(y, y, groups))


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
    """What a plain estimator would make of the fold's training rows, and of its held-out ones."""
    rows = cast(Samples, training.rows)
    counts, test = split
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

    classes, present, changes = training.classes, np.arange(training.n_classes), {}
    if classes is not None:
        balance = "balanced" if class_weight == "balanced" else None
        (present, codes), weighed = weigh_classes(
            Labels(present, rows.y), weight, balance, rows.is_float32
        )
        weight = cast(Array, weighed)
        if len(present) < len(classes):
            held_weight *= np.isin(rows.y, present)
            classes, changes = classes[present], {"y": codes, "offset": _offset_of(present, rows)}
    fold_training = training._replace(
        rows=rows.replacing(weight=weight, **changes), classes=classes
    )
    held_out = rows.replacing(weight=held_weight, **changes)
    return Fold(fold_training, held_out, test[held_weight[test] > 0], present)


def _repeated(weight: Array | None, counts: Array, rows: Samples) -> Array:
    if weight is None:
        return counts.astype(np.float32 if rows.is_float32 else np.float64)
    return np.asarray(counts * weight.astype(np.float64, copy=False))


def _offset_of(present: Array, rows: Samples) -> Array | None:
    if rows.offset is None or rows.offset.ndim == 1:
        return rows.offset
    offset = rows.offset[:, present].astype(np.float64)
    return offset[:, 1] - offset[:, 0] if len(present) == 2 else offset


def settings_for(fold: Fold, settings: Settings, n_classes: int) -> Settings:
    """With the bounds of the classes present. Two have one row: the second less the first."""
    penalty, present = settings.penalty, fold.present
    has_rows = any(
        bound is not None and bound.ndim == 2 for bound in (penalty.lower, penalty.upper)
    )
    if len(present) == n_classes or not has_rows:
        return settings
    of_all_classes = [
        np.broadcast_to(free if bound is None else bound, (n_classes, fold.held_out.n_features))
        for bound, free in ((penalty.lower, -np.inf), (penalty.upper, np.inf))
    ]
    lower, upper = (bound[present] for bound in of_all_classes)
    if len(present) == 2:
        lower, upper = lower[1] - upper[0], upper[1] - lower[0]
    return settings._replace(penalty=penalty._replace(lower=lower, upper=upper))
