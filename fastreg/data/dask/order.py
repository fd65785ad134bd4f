"""Refuses arguments whose rows may not lie in the order of X's."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.typing import Key

from fastreg.inputs.libraries import is_instance

# How Dask names the store of a shuffle on disk. It has no public mark; a test watches the name.
DISK_STORE = "zpartd"


class UnpairedError(ValueError):
    """The partitions of two arguments do not hold the same rows."""


def is_frame(data: Any) -> bool:
    """A pandas or Dask DataFrame or Series."""
    libraries, kinds = ("pandas", "dask.dataframe"), ("DataFrame", "Series")
    return any(is_instance(data, library, kind) for library in libraries for kind in kinds)


def length_of(data: Any, name: str) -> int:
    try:
        return int(data.shape[0] if hasattr(data, "shape") else len(data))
    except (IndexError, TypeError):
        raise ValueError(f"{name} must hold a value for each row of X, got {data!r}") from None


def shuffles_behind(tasks: Mapping[Key, Any], keys: list[Key]) -> set[Key]:
    """The shuffles on disk that deal out the rows of these partitions, by the keys of their
    stores. Unlike Dask's other shuffles, they give another order each time that they run."""
    stores: set[Key] = {
        key for key in tasks if isinstance(key, tuple) and str(key[0]).startswith(DISK_STORE)
    }
    if not stores:
        return set()
    inputs = HighLevelGraph.from_collections("tasks", tasks).get_all_dependencies()
    # What all partitions share, such as a table to look values up in, does not order them.
    own = _ancestors(inputs, keys[:1]) - _ancestors(inputs, keys[1:][-1:])
    return stores.intersection(each for key in own for each in inputs[key])


def _ancestors(inputs: Mapping[Key, set[Key]], keys: list[Key]) -> set[Key]:
    found: set[Key] = set()
    while new := {key for key in keys if key in inputs} - found:
        found |= new
        keys = [each for key in new for each in inputs[key]]
    return found


def check_rows(parts: dict[str, Any], start: int, shuffled_apart: set[str]) -> None:
    """`parts` holds X's rows from `start` on, and what goes with them."""
    (_, X), *others = parts.items()
    n_samples = length_of(X, "X")
    for name, part in others:
        if (n_rows := length_of(part, name)) != n_samples:
            raise UnpairedError(
                f"X has {n_samples} rows and {name} has {n_rows}. Give them the same "
                "partitions, and persist data whose rows change from one read to the next"
            )
        is_unsure = name in shuffled_apart and n_rows
        if is_unsure and not (is_frame(X) and is_frame(part) and _names_rows(X.index)):
            raise ValueError(
                f"X and {name} do not come from one run of a merge or shuffle, and each run puts "
                "the rows in another order. Pass both as columns of one Dask DataFrame, or persist "
                "that frame before taking them from it"
            )
    indexes = [(name, part.index) for name, part in parts.items() if is_frame(part) and len(part)]
    for (first, ours), (name, theirs) in product(indexes[:1], indexes[1:]):
        if ours.equals(theirs):
            continue
        if name in shuffled_apart or not (
            _only_counts(ours, start) and _only_counts(theirs, start)
        ):
            raise UnpairedError(
                f"{first} and {name} have different indexes, so their rows may be in different "
                "orders (dask.dataframe.from_pandas sorts by index). Take both from one frame, or "
                f"pass {name} as an array to pair the rows by position"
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
