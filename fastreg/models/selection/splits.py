"""Reads `cv`: how often each split trains on each row, and how often it holds it out."""

from collections.abc import Callable, Iterable, Sized
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import indexable

from fastreg.data.rows import Rows
from fastreg.data.samples import Samples
from fastreg.data.training import Training
from fastreg.inputs.locking import locked_splits
from fastreg.inputs.numeric import Array

from .dealing import deal_groups, deal_rows, read_groups

DEFAULT_FOLDS = 5


Count = Callable[[Samples], Array]


class Split(NamedTuple):
    """The functions tell, for a part of `rows`, how often each row is trained on or held out."""

    rows: Rows
    train: Count
    test: Count
    test_rows: Array | None = None  # in a splitter's order, with any repeats


class Splits(NamedTuple):
    """Each is made when its turn comes, since all at once would take folds x rows of memory."""

    pairs: Iterable[Split]
    count_folds: Callable[[], int | None]  # None if only their end tells


def split_rows(cv: Any, training: Training, X: Any, y: Any, groups: Any) -> Splits:
    rows = training.rows
    if groups is not None and isinstance(rows, Samples):
        rows = rows.replacing(groups=(checked := read_groups(groups, rows.n_samples)))
        groups = checked if len(getattr(groups, "shape", ())) > 1 else groups
    if cv is None or isinstance(cv, Integral):
        n_folds = KFold(DEFAULT_FOLDS if cv is None else cv).n_splits  # which checks it
        deal = deal_rows if groups is None else deal_groups
        dealt = partial(_dealt, deal(rows, n_folds, training.n_present))
        return Splits(map(dealt, range(n_folds)), lambda: n_folds)
    listed = partial(_listed, training.rows)
    if not hasattr(cv, "split"):  # `check_cv` would make a list of a generator
        return Splits(map(listed, cv), lambda: len(cv) if isinstance(cv, Sized) else None)
    splitter, data = check_cv(cv), indexable(X, y, groups)
    is_builtin = type(splitter).__module__.startswith("sklearn.")
    pairs = locked_splits(splitter, *data) if is_builtin else splitter.split(*data)
    return Splits(map(listed, pairs), partial(splitter.get_n_splits, *data))


def _dealt(rows: Rows, number: int) -> Split:
    def test(part: Samples) -> Array:
        return np.asarray(part.groups == number)

    return Split(rows, lambda part: ~test(part), test)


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
