"""Numbers the clusters, whatever the type of their labels."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..inputs.groups import as_groups, is_read_with_partitions, missing_group
from ..inputs.labels import is_missing_label
from .null_model import without_features


def read_clusters(groups: Any, X: Any) -> Any:
    """A row without weight may lack a label."""
    return groups if groups is None or is_read_with_partitions(groups, X) else as_groups(groups)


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
    labels = as_groups(block.groups)
    if labels.dtype.kind not in "OT":
        if (labels != labels).any():
            raise missing_group()
        return np.unique(labels)
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise ValueError(f"groups must hold one label for each row ({error})") from error
    if any(map(is_missing_label, distinct)):
        raise missing_group()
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
