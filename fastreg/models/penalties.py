"""Reads an estimator's penalty factors and bounds: numbers, arrays, or mappings by column."""

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..data.training import Training
from ..inputs.arrays import as_array
from ..inputs.axes import (
    AxisLabels,
    check_not_transposed,
    column_labels,
    index_labels,
    match_columns,
    match_index,
    plain_labels,
)
from ..inputs.choosing import NO_NAMES
from ..inputs.coding import output_labels
from ..inputs.messages import column_title
from ..inputs.numeric import Array
from ..inputs.terms import Terms
from ..problem.settings import Regularisation


def read_penalty(model: Any, strength: float, training: Training) -> Regularisation:
    if strength == math.inf:
        raise ValueError(f"The penalty of {model!r} overflows float64")
    factors = lower = upper = None
    if model.penalty_factor is not None:
        factors = _read_factors(model.penalty_factor, training)
    if model.positive or model.lower_bounds is not None or model.upper_bounds is not None:
        lower, upper = _read_bounds(model, training)
    standardize, terms = bool(model.standardize), training.terms
    is_level = terms.indicators() if standardize and terms else None
    return Regularisation(strength, model._l1_share(), factors, standardize, lower, upper, is_level)


def _read_factors(given: Any, training: Training) -> Array:
    factors = _per_feature(given, "penalty_factor", 1.0, training)
    if (is_bad := ~(np.isfinite(factors) & (factors >= 0))).any():
        raise ValueError(
            "penalty_factor must hold finite numbers >= 0, "
            f"got {factors[is_bad][0]} for {_first_column(is_bad, training)}"
        )
    return factors


def _read_bounds(model: Any, training: Training) -> tuple[Array, Array]:
    lower = _read_bound(model.lower_bounds, "lower_bounds", -math.inf, training)
    upper = _read_bound(model.upper_bounds, "upper_bounds", math.inf, training)
    if model.positive:
        lower = np.maximum(lower, 0.0)
    lowest, highest = np.broadcast_arrays(lower, upper)
    if (is_bad := lowest > highest).any():
        raise ValueError(
            f"The bounds of {_first_column(is_bad, training)} contradict each other: "
            f"lower_bounds{' with positive=True' * bool(model.positive)} is {lowest[is_bad][0]}, "
            f"above upper_bounds, {highest[is_bad][0]}"
        )
    return lower, upper


def _read_bound(given: Any, name: str, unbounded: float, training: Training) -> Array:
    given = unbounded if given is None else given
    bound = _per_feature(given, name, unbounded, training, training.n_outputs)
    if (is_bad := np.isnan(bound) | (bound == -unbounded)).any():
        raise ValueError(
            f"{name} is {bound[is_bad][0]} for {_first_column(is_bad, training)}; "
            f"give a finite number, or {unbounded} for no bound"
        )
    return bound


def _per_feature(
    given: Any, name: str, default: float, training: Training, n_outputs: int | None = None
) -> Array:
    """A float64 copy, (n_features,) or, if `n_outputs` allows it, (n_outputs, n_features). Each of
    a factor's levels is a feature."""
    n_features = training.rows.n_features
    if isinstance(given, Mapping):
        return _by_column(plain_labels(given), list(given.values()), name, default, training)
    labels, terms = training.columns, training.terms
    index, keys = index_labels(given), column_labels(given)
    if keys is None and index is not None and _is_keyed(index, labels):
        return _by_column(index, as_array(given, name), name, default, training)
    if keys is not None:
        check_not_transposed(given, labels, name)
        outputs = output_labels(training.classes, training.targets)
        given = match_index(given, outputs, name, "the classes or targets")
        if index is not None and _is_keyed(keys, labels):
            given = [
                _by_column(keys, row, name, default, training) for row in as_array(given, name)
            ]
        else:
            given = match_columns(given, labels, name, "X's columns")
    values = as_array(given, name)
    shapes = [(n_features,)] if n_outputs is None else [(n_features,), (n_outputs, n_features)]
    if not values.ndim:
        return np.full(n_features, values, np.float64)
    if terms and values.shape[-1] == terms.n_columns:
        values = terms.expanded(values)
    if values.shape not in shapes:
        counts = f"{terms.n_columns} columns and {n_features} coefficients" if terms else ""
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {counts or f'{n_features} features'}, "
            f"so it must be a number or have shape {' or '.join(map(str, shapes))}"
        )
    return np.array(values, np.float64, order="C")


def _is_keyed(keys: Any, labels: AxisLabels | None) -> bool:
    """Keys 0, 1, 2... are what pandas gives an axis without labels, unless X has those too."""
    return bool(keys != list(range(len(keys))) or (labels and set(keys) == set(labels)))


def _by_column(keys: Any, numbers: Any, name: str, default: float, training: Training) -> Array:
    """The value for a level goes before that for its factor."""
    values = np.full(training.rows.n_features, default)
    terms = training.terms or Terms(training.columns, len(values), {})
    takes_positions = not any(isinstance(label, Real) for label in terms.columns or ())
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"{name} has the key {repeated[0]!r} more than once")
    given: dict[tuple[int, int], Array] = {}
    for key, value in zip(keys, numbers, strict=True):
        is_position = (
            takes_positions and isinstance(key, Integral) and 0 <= int(key) < terms.n_columns
        )
        spans = [terms.span(int(key))] if is_position else terms.find(key)
        if not spans:
            hint = NO_NAMES * (isinstance(key, str) and not terms.columns)
            level = ", nor a level of a factor" * bool(terms.levels)
            raise ValueError(f"{name} has the key {key!r}, which is not a column of X{level}{hint}")
        if len(spans) > 1:
            raise ValueError(f"{name} has the key {key!r}, which names {len(spans)} columns of X")
        if (value := as_array(value, name)).ndim:
            raise ValueError(f"{name} must hold one number for each column, got {value.tolist()!r}")
        place = spans[0].start - spans[0].stop, spans[0].start
        if given.setdefault(place, value) != value and not np.isnan(value):
            title = column_title(spans[0].start, training.column_titles)
            raise ValueError(f"{name} has two keys for {title}, with different values")
    for (minus_width, start), value in sorted(given.items()):
        values[start : start - minus_width] = value
    return values


def _first_column(is_bad: Array, training: Training) -> str:
    return column_title(np.nonzero(is_bad)[-1][0], training.column_titles)
