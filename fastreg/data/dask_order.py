"""Refuses arguments whose rows may not lie in the order of X's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from dask.core import get_dependencies
from dask.typing import Key
from dask.utils import is_dataframe_like, is_series_like
from sklearn.utils.validation import _num_samples


class UnpairedError(ValueError):
    """The partitions of two arguments do not hold the same rows."""


def is_frame(data: Any) -> bool:
    """A pandas or Dask DataFrame or Series."""
    return bool(is_dataframe_like(data) or is_series_like(data))


def shuffles_behind(tasks: Mapping[Key, Any], keys: list[Key]) -> set[Key]:
    """The shuffles on disk that deal out the rows of these partitions, by the keys of their
    stores. Unlike Dask's other shuffles, they give another order each time that they run."""
    stores: set[Key] = {
        key for key in tasks if isinstance(key, tuple) and str(key[0]).startswith("zpartd")
    }
    if not stores:
        return set()
    # What all partitions share, such as a table to look values up in, does not order them.
    own = _ancestors(tasks, keys[:1]) - _ancestors(tasks, keys[1:][-1:])
    return stores.intersection(each for key in own for each in get_dependencies(tasks, key))


def _ancestors(tasks: Mapping[Key, Any], keys: list[Key]) -> set[Key]:
    found: set[Key] = set()
    while new := {key for key in keys if key in tasks} - found:
        found |= new
        keys = [each for key in new for each in get_dependencies(tasks, key)]
    return found


def check_rows(X: Any, name: str, column: list[Any], start: int, is_shuffled_apart: bool) -> None:
    """`column` holds the blocks, one below another, that go with X's rows from `start` on."""
    lengths = [_num_samples(each) for each in column]
    if sum(lengths) != _num_samples(X):
        raise UnpairedError(
            f"X has {_num_samples(X)} rows and {name} has {sum(lengths)}. Give them the same "
            "partitions, and persist data whose rows change from one read to the next"
        )
    are_frames = is_frame(X) and is_frame(column[0])
    if is_shuffled_apart and sum(lengths) and not (are_frames and _names_rows(X.index)):
        raise ValueError(
            f"X and {name} do not come from one run of a merge or shuffle, and each run puts the "
            "rows in another order. Pass both as columns of one Dask DataFrame, or persist that "
            "frame before taking them from it"
        )
    if not are_frames:
        return
    for each, top in zip(column, np.cumsum([0, *lengths]), strict=False):
        ours, theirs = X.index[top : top + len(each)], each.index
        if not len(each) or ours.equals(theirs):
            continue
        if is_shuffled_apart or not all(_only_counts(it, start + top) for it in (ours, theirs)):
            raise UnpairedError(
                f"X and {name} have different indexes, so their rows may be in different orders "
                "(dask.dataframe.from_pandas sorts by index). Take both from one frame, or pass "
                f"{name} as an array to pair the rows by position"
            )


def _names_rows(index: Any) -> bool:
    """Whether an index moves with its rows and tells them apart. A merge numbers them anew."""
    return bool(index.is_unique and not (index.name is None and _only_counts(index, 0)))


def _only_counts(index: Any, start: int) -> bool:
    """Whether an index, from row `start` of its frame on, just numbers the rows from 0, as that
    of each file does. If rows have been moved, the number of one is beyond its position."""
    numbers = np.asarray(index)
    if numbers.dtype.kind not in "iu" or numbers[0] > start:
        return False
    return bool(((np.diff(numbers) == 1) | (numbers[1:] == 0)).all())
