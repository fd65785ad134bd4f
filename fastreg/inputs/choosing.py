"""Which of X's columns are factors: the categoricals, and those in `categorical_features`."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .axes import AxisLabels, match_index
from .categories import is_categorical

NAME = "categorical_features"
NO_NAMES = '; X has no column names. In a Pipeline, set_output(transform="pandas") passes them on'


def is_listed(categorical_features: Any) -> bool:
    return not (categorical_features is None or isinstance(categorical_features, str))


def factor_positions(
    categorical_features: Any, labels: AxisLabels | None, n_columns: int, dtypes: list[Any]
) -> list[int]:
    """In ascending order. An array has no `dtypes`."""
    if categorical_features is None:
        return []
    positions = {j for j, dtype in enumerate(dtypes) if is_categorical(dtype)}
    if is_listed(categorical_features):
        positions.update(_listed_positions(categorical_features, labels, n_columns))
    if labels and len(set(labels)) < n_columns:
        for j in positions:
            if labels.count(labels[j]) > 1:
                raise ValueError(f"X has several columns {labels[j]!r}; rename all but one")
    return sorted(positions)


def _listed_positions(given: Any, labels: AxisLabels | None, n_columns: int) -> list[int]:
    if isinstance(given, dict) or getattr(given, "ndim", 1) != 1:
        raise _wrong_form(given)
    if not (items := list(given)):
        return []
    if all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"{NAME} set as a boolean mask must have shape (n_features,), but it has "
                f"{len(items)} values and X has {n_columns} columns"
            )
        mask = match_index(given, labels, NAME, "X's columns")
        return [j for j, is_factor in enumerate(mask) if is_factor]
    if all(isinstance(item, Integral) and not isinstance(item, bool) for item in items):
        return [_by_number(int(item), labels, n_columns) for item in items]
    if not all(isinstance(item, str | tuple) for item in items):
        raise _wrong_form(given)
    position_of = {label: j for j, label in enumerate(labels or ())}
    for item in items:
        if item not in position_of:
            raise ValueError(
                f"{NAME} holds {item!r}, which is not a column of X{NO_NAMES * (not labels)}"
            )
    return [position_of[item] for item in items]


def _by_number(number: int, labels: AxisLabels | None, n_columns: int) -> int:
    """A position, as in scikit-learn, unless it can only be a label."""
    is_position = 0 <= number < n_columns
    if labels and isinstance(labels[0], Real) and number in labels:
        if is_position and labels[number] != number:
            raise ValueError(
                f"{NAME} holds {number}, which is the position of one column of X and the label of "
                "another; pass a boolean mask"
            )
        return labels.index(number)
    if not is_position:
        raise ValueError(
            f"{NAME} set as integer indices must be in [0, {n_columns - 1}], got {number}"
        )
    return number


def _wrong_form(given: Any) -> ValueError:
    return ValueError(
        f"{NAME} must be an array-like of names, of positions or of booleans, got {given!r}"
    )
