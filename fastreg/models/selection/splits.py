"""Reads `cv`: how often each split trains on each row, and how often it holds it out."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import indexable

from fastreg.data.rows import Rows
from fastreg.data.samples import Samples
from fastreg.data.training import Training
from fastreg.fitting.dealing import Strata, deal_groups, deal_rows
from fastreg.fitting.folds import Split
from fastreg.inputs.groups import read_groups
from fastreg.inputs.locking import locked_splits
from fastreg.inputs.numeric import Array

DEFAULT_FOLDS = 5
# Unless these shuffle, their folds follow from counts. Do they use the classes, and the groups?
DEALT = {
    KFold: (False, False),
    StratifiedKFold: (True, False),
    GroupKFold: (False, True),
    StratifiedGroupKFold: (True, True),
}


class Splits(NamedTuple):
    """Each is made when its turn comes, since all at once would take folds x rows of memory."""

    pairs: Iterable[Split]
    count_folds: Callable[[], int | None]  # None if only their end tells


def check_dealable(cv: Any, is_classifier: bool, has_groups: bool) -> None:
    """Refuses a `cv` that would need the rows of a Dask collection."""
    if cv is None or isinstance(cv, Integral):
        return
    if type(cv) not in DEALT or cv.shuffle:
        raise TypeError(
            "For X on Dask, cv must be a number of folds, or a KFold, StratifiedKFold, GroupKFold "
            f"or StratifiedGroupKFold that does not shuffle, but it is a {type(cv).__name__}"
            f"{' that shuffles' if type(cv) in DEALT else ''}. For other folds, pass each row's "
            "fold as groups, and their number as cv"
        )
    uses_classes, uses_groups = DEALT[type(cv)]
    if uses_classes and not is_classifier:
        raise ValueError(f"{type(cv).__name__} needs classes, but y holds real targets")
    if uses_groups != has_groups:
        problem = "needs groups" if uses_groups else "would ignore the groups"
        raise ValueError(f"{type(cv).__name__} {problem}")


def split_rows(cv: Any, training: Training, X: Any, y: Any, groups: Any) -> Splits:
    rows = training.rows
    if groups is not None and isinstance(rows, Samples):
        rows = rows.replacing(groups=(checked := read_groups(groups, rows.n_samples)))
        groups = checked if len(getattr(groups, "shape", ())) > 1 else groups
    if cv is None or isinstance(cv, Integral):
        n_folds = KFold(DEFAULT_FOLDS if cv is None else cv).n_splits  # which checks it
        return _dealt_splits(rows, n_folds, Strata(training.n_present), groups is not None)
    if not isinstance(rows, Samples):
        uses_classes, uses_groups = DEALT[type(cv)]
        if uses_classes and training.is_present is not None:
            raise ValueError(
                f"On Dask, {type(cv).__name__} cannot split by a class that has no weight; "
                f"pass cv={cv.n_splits}"
            )
        strata = Strata(training.n_present * uses_classes, has_every_row=True)
        return _dealt_splits(rows, cv.n_splits, strata, uses_groups)
    if not hasattr(cv, "split"):  # `check_cv` would make a list of a generator
        return Splits(
            _listed_splits(training.rows, cv), lambda: len(cv) if isinstance(cv, Sized) else None
        )
    splitter, data = check_cv(cv), indexable(X, y, groups)
    is_builtin = type(splitter).__module__.startswith("sklearn.")
    pairs = locked_splits(splitter, *data) if is_builtin else splitter.split(*data)
    return Splits(_listed_splits(training.rows, pairs), partial(splitter.get_n_splits, *data))


def _dealt_splits(rows: Rows, n_folds: int, strata: Strata, has_groups: bool) -> Splits:
    rows = (deal_groups if has_groups else deal_rows)(rows, n_folds, strata)
    return Splits((_dealt(rows, k) for k in range(n_folds)), lambda: n_folds)


def _dealt(rows: Rows, number: int) -> Split:
    def test(part: Samples) -> Array:
        return np.asarray(part.groups == number)

    return Split(rows, lambda part: ~test(part), test)


def _listed_splits(rows: Rows, pairs: Iterable[Any]) -> Iterator[Split]:
    is_empty = True
    for split in map(partial(_listed, rows), pairs):
        is_empty = False
        yield split
    if is_empty:
        raise ValueError("cv gave no splits; a generator of splits serves only one fit")


def _listed(rows: Rows, pair: Any) -> Split:
    """For rows in memory, which are one part."""
    try:
        train, test = pair
    except (TypeError, ValueError) as error:
        raise ValueError(f"cv must give pairs of training and test rows: {error}") from error
    n_samples = rows.n_samples
    train, test = _counts(_indices(train, n_samples), n_samples), _indices(test, n_samples)
    test_counts = _counts(test, n_samples)
    return Split(rows, lambda _: train, lambda _: test_counts, test)


def _indices(given: Any, n_samples: int) -> Array:
    """Row numbers from 0, for whatever NumPy takes as an index."""
    indices, numbers = np.asarray(given), np.arange(n_samples, dtype=np.min_scalar_type(-n_samples))
    try:
        return numbers[indices if indices.size else []].ravel()
    except IndexError as error:
        raise ValueError(f"cv gave a split that is not of the rows of X: {error}") from error


def _counts(indices: Array, n_samples: int) -> Array:
    counts = np.bincount(indices, minlength=n_samples)
    return counts.astype(np.min_scalar_type(counts.max()))
