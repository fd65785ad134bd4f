"""Lazy predictions for X on Dask, and scores that are summed on the workers."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from ..data.dask_assembly import Parts
from ..data.rows import add_each
from ..kernels._axes import AxisLabels, column_labels
from ..kernels._coerce import is_dask
from ..kernels._diagnose import check_finite, check_weights
from ..kernels._reductions import predict
from .absent_classes import excluding_absent
from .dask_inputs import (
    collected,
    pair,
    read_block,
    read_weights,
    row_of_zeros,
    scalar_weight,
)
from .inputs import Array, read_offset, read_targets, require_y
from .metrics import accuracy


@dataclass(frozen=True)
class Predictor:
    """A copy of what a model predicts with, so that a later fit does not reach it."""

    coef: Array
    intercept: Array
    kind: Any
    columns: AxisLabels | None
    outputs: AxisLabels | None
    n_threads: int
    no_rows: Array  # a prediction's dtype and columns

    def __call__(self, parts: Parts) -> Array:
        n_rows = parts["X"].shape[0]
        if not n_rows:
            return self.no_rows
        X = read_block(parts["X"], self.columns)
        if X.shape[1] != self.coef.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model has {self.coef.shape[1]}")
        offset = read_offset(parts.get("offset"), n_rows, len(self.coef), self.outputs)
        return predict(X, self.coef, self.intercept, self.kind, offset, self.n_threads)


def _predictor(model: Any, X: Any, kind: str, offset: Any, n_threads: int) -> Predictor:
    coef = np.array(model.coef_, np.float64, ndmin=2)
    # A row of zeros meets all the checks of the model, its features and the offset, here and now.
    row = row_of_zeros(X, coef.shape[1])
    no_rows = model._predict(row, None if offset is None else np.zeros((1, len(coef))), kind)[:0]
    intercept = np.full(len(coef), model.intercept_, np.float64)
    if model._is_present is not None and kind != "scores":
        intercept = excluding_absent(intercept, model._is_present)
    labels = column_labels(X), model._output_labels()
    return Predictor(coef, intercept, kind, *labels, n_threads, no_rows)


def predict_lazily(model: Any, X: Any, offset: Any, kind: str) -> Any:
    """A Dask array with the chunks of X's values."""
    pairing = pair(model, X, is_for_lazy_result=True, offset=offset)
    predictor = _predictor(model, X, kind, offset, 1)  # any scheduler may come to compute it
    return pairing.lazy_array(predictor, predictor.no_rows)


class Errors(NamedTuple):
    """What R² needs, for each target. Squares are about the mean, so a large one does no harm."""

    n_rows: int
    weight: float
    mean: Any
    spread: Any
    residual: Any


def score_on_dask(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    if not is_dask(X):
        y, sample_weight, offset = collected(X, y=y, sample_weight=sample_weight, offset=offset)
        return float(model.score(X, y, sample_weight, offset=offset))
    require_y(y, model)
    kind = "class" if model._is_classifier else "scores"
    pairing = pair(model, X, offset=offset, y=y, sample_weight=sample_weight)
    predictor = _predictor(model, X, kind, offset, pairing.kernel_threads)
    scalar = scalar_weight(sample_weight)
    if not model._is_classifier:
        errors = pairing.survey(partial(_errors, predictor, scalar), _join_errors)
        _check_total(errors.weight)
        return _r_squared(errors)
    count = partial(_hits, predictor, scalar, model.classes_)
    hits, total_weight = pairing.survey(count, add_each)
    _check_total(total_weight)
    return float(hits / total_weight)


def _check_total(weight: float) -> None:
    if weight == np.inf:
        raise ValueError("The sum of sample_weight overflows; rescale it")
    check_weights(np.array([weight]))


def _r_squared(errors: Errors) -> float:
    if errors.n_rows < 2:
        return float(r2_score([0.0], [0.0]))  # scikit-learn's NaN and its warning
    # As in scikit-learn, a constant target scores 1 if it is met, and otherwise 0.
    unexplained = np.array(errors.residual > 0, np.float64)
    np.divide(errors.residual, errors.spread, out=unexplained, where=errors.spread > 0)
    return float(1 - unexplained.mean())


def _weights(parts: Parts, scalar: Array | None) -> Array:
    weight = read_weights(parts, scalar)
    return np.ones(parts["X"].shape[0]) if weight is None else weight.astype(np.float64)


def _hits(
    predictor: Predictor, scalar: Array | None, classes: Array, parts: Parts
) -> tuple[float, float]:
    predicted, weight = classes[predictor(parts)], _weights(parts, scalar)
    if not weight.any():
        return 0.0, 0.0
    share = accuracy(classes, parts["y"], predicted, weight / weight.max())
    return share * float(weight.sum()), weight.sum()


def _errors(predictor: Predictor, scalar: Array | None, parts: Parts) -> Errors:
    weight, targets = _weights(parts, scalar), read_targets(parts["y"], predictor.outputs)
    check_finite(targets, "y")
    y = np.asarray(targets, np.float64).reshape(len(weight), -1)
    predicted = predictor(parts).reshape(len(weight), -1)
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} targets, but the model has {predicted.shape[1]}")
    total, origin = weight.sum(), y[weight.argmax()]
    mean = origin + weight @ (y - origin) / (total or 1)
    return Errors(len(y), total, mean, weight @ (y - mean) ** 2, weight @ (y - predicted) ** 2)


def _join_errors(first: Errors, second: Errors) -> Errors:
    total = Errors(*add_each(first, second))
    if not (first.weight and second.weight):
        return total._replace(mean=first.mean if first.weight else second.mean)
    share, step = second.weight / total.weight, second.mean - first.mean
    spread = total.spread + first.weight * share * step**2
    return total._replace(mean=first.mean + share * step, spread=spread)
