"""Lazy predictions for X on Dask, and scores that are summed on the workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from fastreg.inputs.axes import AxisLabels, column_labels, match_columns
from fastreg.inputs.diagnose import check_finite, check_weights
from fastreg.inputs.numeric import Array
from fastreg.inputs.targets import OUTPUTS, read_offset, read_targets
from fastreg.inputs.terms import naming_terms
from fastreg.kernels._reductions import predict

from ..metrics import Errors, accuracy
from ..rows import Result, add_each
from ..tags import IndicatorFormat, predict_tags
from .arguments import Matching, pair, read_block, read_weights, scalar_weight
from .assembly import Parts
from .rounds import combine_if_both


@dataclass(frozen=True)
class Predictor:
    """A copy of what a model predicts with, so that a later fit does not reach it."""

    coef: Array
    intercept: Array
    kind: str
    classes: Array | None  # for the kind "class"
    outputs: AxisLabels | None
    no_rows: Array  # a prediction's dtype and columns
    matching: Matching
    indicator: IndicatorFormat | None = None
    is_soft: bool = False  # whether y may hold shares
    columns: AxisLabels | None = None
    n_threads: int = 1

    def __call__(self, parts: Parts) -> Array:
        n_rows = parts["X"].shape[0]
        if not n_rows:
            return self.no_rows
        X = read_block(parts["X"], self.columns, self.matching)
        if X.shape[1] != self.coef.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model has {self.coef.shape[1]}")
        offset = read_offset(parts.get("offset"), n_rows, len(self.coef), self.outputs)
        of_X: Any = partial(predict_tags, self.indicator) if self.indicator else predict
        with naming_terms(self.matching.terms if self.matching.terms.levels else None):
            result: Array = of_X(X, self.coef, self.intercept, self.kind, offset, self.n_threads)
        return result if self.classes is None or self.indicator else self.classes[result]


def predict_lazily(predictor: Predictor, X: Any, offset: Any, n_threads: int | None) -> Any:
    """A Dask array with the chunks of X's values. Any scheduler may come to compute it, so each
    task takes one thread."""
    pairing = pair(X, n_threads, is_for_lazy_result=True, offset=offset)
    return pairing.lazy_array(replace(predictor, columns=column_labels(X)), predictor.no_rows)


def score_partitions(
    predictor: Predictor, X: Any, y: Any, sample_weight: Any, offset: Any, n_threads: int | None
) -> float:
    """The accuracy if classes are predicted, and otherwise R²."""
    pairing = pair(X, n_threads, offset=offset, y=y, sample_weight=sample_weight)
    predictor = replace(predictor, columns=column_labels(X), n_threads=pairing.kernel_threads)
    scalar = scalar_weight(sample_weight)
    if predictor.classes is None:
        errors = pairing.scan(partial(_errors, predictor, scalar), Errors.joined)
        _check_total(errors.weight)
        if errors.n_rows < 2:
            return float(r2_score([0.0], [0.0]))  # scikit-learn's NaN and its warning
        return float(errors.r_squared)
    count = partial(_hits, predictor, scalar, predictor.classes)
    hits, total_weight = pairing.scan(count, add_each)
    _check_total(total_weight)
    return float(hits / total_weight)


def scan_scored_rows(
    function: Callable[[Any, Any, Array, Any, int], Result],
    combine: Callable[[Result, Result], Result],
    X: Any,
    others: dict[str, Any],
    n_threads: int | None,
) -> Result:
    """Combines `function(X, y, weight, offset, n_threads)` of the partitions with any weight."""

    def of_parts(parts: Parts) -> tuple[Result, ...]:
        weight = _weights(parts, scalar)
        given = parts["X"], parts["y"], weight, parts.get("offset"), kernel_threads
        return (function(*given),) if weight.any() else ()

    pairing, scalar = pair(X, n_threads, **others), scalar_weight(others["sample_weight"])
    kernel_threads = pairing.kernel_threads
    results: tuple[Result, ...] = pairing.scan(of_parts, partial(combine_if_both, combine))
    _check_total(len(results))
    return results[0]


def _check_total(weight: float) -> None:
    if weight == np.inf:
        raise ValueError("The sum of sample_weight overflows; rescale it")
    check_weights(np.array([weight]))


def _weights(parts: Parts, scalar: Array | None) -> Array:
    weight = read_weights(parts, scalar)
    return np.ones(parts["X"].shape[0]) if weight is None else weight.astype(np.float64)


def _hits(
    predictor: Predictor, scalar: Array | None, classes: Array, parts: Parts
) -> tuple[float, float]:
    predicted, weight = predictor(parts), _weights(parts, scalar)
    if not weight.any():
        return 0.0, 0.0
    y = match_columns(parts["y"], predictor.outputs, "y", OUTPUTS)
    share = accuracy(classes, y, predicted, weight / weight.max(), predictor.is_soft)
    return share * float(weight.sum()), weight.sum()


def _errors(predictor: Predictor, scalar: Array | None, parts: Parts) -> Errors:
    weight, targets = _weights(parts, scalar), read_targets(parts["y"], predictor.outputs)
    check_finite(targets, "y")
    y = np.asarray(targets, np.float64).reshape(len(weight), -1)
    predicted = predictor(parts).reshape(len(weight), -1)
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} targets, but the model has {predicted.shape[1]}")
    return Errors.of(y, predicted, weight)
