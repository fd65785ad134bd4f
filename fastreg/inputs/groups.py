"""Reads `groups`: a label for each row, for clusters or for folds that keep groups whole."""

from typing import Any

import numpy as np

from .labels import is_missing_label, label_column
from .libraries import is_dask
from .numeric import Array


def missing_group(place: str = "") -> ValueError:
    return ValueError(f"groups has a missing value{place}; drop such rows or label them")


def as_groups(given: Any) -> Array:
    """A vector, which may still hold NaN or None."""
    try:
        given = label_column(given)
    except ValueError as error:
        raise missing_group() from error
    if not isinstance(given, list | tuple):
        groups = np.asarray(given)
    elif given and isinstance(given[0], tuple):  # which NumPy would unpack
        groups = np.fromiter(given, object)
    else:
        groups = np.asarray(given, object)  # or 1 and "1" would be spelled alike, and NaN as text
    if groups.ndim == 0 or groups.shape[1:] not in ((), (1,)):
        raise ValueError(f"groups has shape {groups.shape}, but must hold one label for each row")
    return groups.reshape(-1)


def read_groups(given: Any, n_samples: int | None = None) -> Array:
    """A vector in which no label is missing."""
    groups = as_groups(given)
    if n_samples not in (None, len(groups)):
        raise ValueError(f"groups has shape {groups.shape}, but must be ({n_samples},)")
    is_object = groups.dtype == object
    is_missing = np.fromiter(map(is_missing_label, groups), bool) if is_object else groups != groups
    if is_missing.any():
        raise missing_group(f" at row {is_missing.argmax()}")
    return groups


def is_read_with_partitions(groups: Any, X: Any) -> bool:
    """Dask's own, and a pandas column beside X on Dask, whose index pairs it with X's rows."""
    return is_dask(groups) or (is_dask(X) and hasattr(groups, "iloc"))
