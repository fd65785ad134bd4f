"""Labelled axes: whatever carries labels is matched by them or refused.

The labels that are passed around here are lists of plain values, which pickle without the library
that they came from. None stands for an axis without labels.
"""

import datetime
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .frames import frame_columns, row_index
from .libraries import frame_library, may_have_index

AxisLabels = list[Any]

PLAIN_TYPES = frozenset((str, int, bool, type(None)))
# Looking for this many labels of one index in another tells most unrelated ones apart in one read.
PROBED_ROWS = 16


def plain_labels(labels: Iterable[Any]) -> AxisLabels:
    """Numbers, text and tuples of them. Anything else, such as a date, becomes text."""
    plain = list(labels)
    return plain if PLAIN_TYPES.issuperset(map(type, plain)) else [*map(_plain, plain)]


def _plain(label: Any) -> Any:
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = label.astype(f"{label.dtype.kind}8[us]")
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    if type(label) in PLAIN_TYPES or (type(label) is float and label == label):
        return label
    if isinstance(label, datetime.timedelta):  # pandas spells its own differently
        return datetime.timedelta.__str__(label)
    return str(label).removesuffix(" 00:00:00") if isinstance(label, datetime.date) else str(label)


def column_labels(data: Any) -> AxisLabels | None:
    """Those of a frame."""
    library = frame_library(data.__class__)
    labels = frame_columns(data, library) if library else None
    return None if labels is None else plain_labels(labels)


def index_labels(data: Any) -> AxisLabels | None:
    """Those of a pandas Series, or of a pandas frame's rows."""
    index = row_index(data) if may_have_index(data.__class__) else None
    return None if index is None else plain_labels(index.tolist())


def matching_order(
    given: AxisLabels | None, wanted: AxisLabels | None, name: str, what: str
) -> list[int] | None:
    """Where each of `wanted` is in `given`, the labels of the argument `name`; `what` says what
    `wanted` are. None if they pair by position: they are equal, unrelated or absent, or differ
    in number, which is left to the check of the shapes."""
    if given is None or wanted is None or given == wanted or len(given) != len(wanted):
        return None
    keys, wanted_keys = given, wanted
    if set(given).isdisjoint(wanted):  # Polars and Parquet spell every label as text
        keys, wanted_keys = [*map(str, given)], [*map(str, wanted)]
    position_of = {key: position for position, key in enumerate(keys)}
    pairs = zip(keys, wanted_keys, strict=True)
    if not any(key != wanted_key and wanted_key in position_of for key, wanted_key in pairs):
        return None
    if len(position_of) == len(keys) and position_of.keys() == set(wanted_keys):
        return [position_of[key] for key in wanted_keys]
    if list(range(len(given))) in (given, wanted):  # what pandas gives an axis without labels
        return None
    raise _mismatch(given, wanted, name, what)


def _mismatch(given: AxisLabels, wanted: AxisLabels, name: str, what: str) -> ValueError:
    at = next(j for j, (a, b) in enumerate(zip(given, wanted, strict=True)) if str(a) != str(b))
    return ValueError(
        f"The labels of {name} do not match {what}: position {at} has {given[at]!r} in place of "
        f"{wanted[at]!r}. Give it the same labels in the same order, or pass {name}.to_numpy() "
        "to pair them by position"
    )


def _check_order(given: AxisLabels | None, wanted: AxisLabels | None, name: str, what: str) -> None:
    if given and wanted and matching_order(given, wanted, name, what):
        raise _mismatch(given, wanted, name, what)


def check_column_order(data: Any, wanted: AxisLabels | None, name: str, what: str) -> None:
    """Refuse a frame whose columns are `wanted` in another order."""
    if wanted is not None:
        _check_order(column_labels(data), wanted, name, what)


def match_columns(data: Any, wanted: AxisLabels | None, name: str, what: str) -> Any:
    """`data`, with its columns in the order of `wanted` if it is a frame that has those."""
    if wanted is None or not (order := matching_order(column_labels(data), wanted, name, what)):
        return data
    if frame_library(data.__class__) == "pyarrow":
        return data.select(order)
    return getattr(data, "iloc", data)[:, order]


def match_index(data: Any, wanted: AxisLabels | None, name: str, what: str) -> Any:
    """`data`, with its rows in the order of `wanted` if its pandas index has those."""
    if wanted is None or not (order := matching_order(index_labels(data), wanted, name, what)):
        return data
    return getattr(data, "iloc", data)[order]


def check_row_order(**arguments: Any) -> None:
    """Refuse arguments with a row for each sample whose pandas indexes hold the same labels in
    another order. Equal or unrelated indexes pair by position."""
    indexes = [
        (name, index)
        for name, data in arguments.items()
        if may_have_index(data.__class__) and (index := row_index(data)) is not None
    ]
    if len(indexes) < 2:
        return
    distinct: list[tuple[str, Any]] = []
    for name, index in indexes:
        if not any(index.equals(other) for _, other in distinct):
            distinct.append((name, index))
    for (first, index), (second, other) in itertools.combinations(distinct, 2):
        if _is_reordering(index, other):
            raise ValueError(
                f"The indexes of {first} and {second} hold the same labels in another order, so "
                f"their rows may not belong together. Pass {second}.loc[{first}.index] to align "
                f"them by label, or {second}.to_numpy() to pair them by position"
            )


def _is_reordering(index: Any, other: Any) -> bool:
    n_rows = len(index)
    if n_rows != len(other) or index.nlevels != other.nlevels or n_rows < 2:
        return False
    probes = index[:: n_rows // PROBED_ROWS + 1].unique()
    if np.count_nonzero(probes.get_indexer_for(other) >= 0) < len(probes):
        return False
    codes, labels = index.append(other).factorize(use_na_sentinel=False)
    codes, other_codes = codes[:n_rows], codes[n_rows:]
    counts, other_counts = (np.bincount(each, None, len(labels)) for each in (codes, other_codes))
    return np.array_equal(counts, other_counts) and not np.array_equal(codes, other_codes)


def check_not_transposed(frame: Any, features: AxisLabels | None, name: str) -> None:
    """Refuse a frame that should have X's named columns, and has them as its rows. If it is
    square, its shape cannot tell."""
    names = {label for label in features or () if isinstance(label, str)}
    if names and set(index_labels(frame) or ()) == names != set(column_labels(frame) or names):
        raise ValueError(f"{name} has a row for each column of X; pass {name}.T")


def check_kernel_labels(
    has_classes: bool, X: Any, y: Any, w: Any, b: Any, sample_weight: Any, offset: Any
) -> None:
    """Refuse arguments of a kernel whose labels disagree. They are not reordered, because the
    gradient comes back as a plain array, which could not say whose order it has."""
    check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
    if not has_classes:
        if (labels := _vector_labels(w)) is not None:
            _check_order(labels, column_labels(X), "w", "X's columns")
        return
    features = column_labels(X)
    check_not_transposed(w, features, "W")
    _check_order(column_labels(w), features, "W", "X's columns")
    classes = {
        "y": column_labels(y),
        "W": index_labels(w),
        "b": _vector_labels(b),
        "offset": column_labels(offset),
    }
    n_classes = max(len(labels or ()) for labels in classes.values())
    if n_classes and y is not None and np.shape(y)[1:] != (n_classes,):  # it holds class indices
        classes["y"] = list(range(n_classes))
    for (first, wanted), (name, given) in itertools.combinations(classes.items(), 2):
        _check_order(given, wanted, name, f"the classes of {first}")


def _vector_labels(data: Any) -> AxisLabels | None:
    """A frame of one row or one column serves as a vector."""
    columns = column_labels(data)
    return columns if columns and len(columns) > 1 else index_labels(data)
