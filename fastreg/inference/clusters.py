"""Numbers the clusters, whatever the type of their labels."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..inputs.labels import is_missing_label
from ..inputs.libraries import is_dask
from .null_model import without_features


def read_clusters(groups: Any, X: Any) -> Any:
    """One label a row. What is paired with X's partitions is read with them, by its index."""
    if groups is None or is_dask(groups) or (is_dask(X) and hasattr(groups, "iloc")):
        return groups
    if isinstance(groups, list | tuple):  # NumPy would spell 1 and "1" alike, and unpack tuples
        return np.fromiter(groups, object)
    return _one_each(np.asanyarray(groups))


def _one_each(labels: Array) -> Array:
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"groups must hold one label for each row, got shape {labels.shape}")
    if np.ma.is_masked(labels):
        raise _missing()
    return np.asarray(labels).reshape(-1)


def _missing() -> ValueError:
    return ValueError("groups has a missing label (NaN or None); drop such rows or label them")


def numbered(rows: Rows) -> tuple[Rows, int]:
    """The rows with groups from 0, and the number of those that have any weight."""
    if isinstance(rows, Samples) and rows.groups is not None and len(rows.groups) != rows.n_samples:
        raise ValueError(f"groups has {len(rows.groups)} labels, and X {rows.n_samples} rows")
    parts = without_features(rows).reduce(lambda block: [_distinct(block)], operator.add, 2)
    n_clusters, codes_of = _numbering(np.concatenate(parts))
    if n_clusters < 2:
        raise ValueError('cov_type="cluster" needs at least 2 clusters, but groups has only one')

    def with_codes(part: Samples) -> Samples:
        return part.replacing(groups=codes_of(np.asarray(part.groups).reshape(-1)))

    return rows.mapped(with_codes), n_clusters


def _distinct(block: Samples) -> Array:
    assert block.groups is not None
    labels = _one_each(block.groups)
    if labels.dtype.kind not in "OT":
        if (labels != labels).any():
            raise _missing()
        return np.unique(labels)
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise ValueError(f"groups must hold one label for each row ({error})") from error
    if any(map(is_missing_label, distinct)):
        raise _missing()
    return np.fromiter(distinct, object)


def _numbering(labels: Array) -> tuple[int, Callable[[Any], Array]]:
    """A label that only rows without weight have gets any number."""
    if labels.dtype != object:
        ordered = np.unique(labels)
        return len(ordered), ordered.searchsorted
    code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return len(code_of), lambda groups: np.fromiter(
        (code_of.get(label, 0) for label in groups), np.intp, len(groups)
    )
