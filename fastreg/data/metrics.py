"""Accuracy and R², without scikit-learn's checks, which take longer than a prediction.

Whatever is unusual or wrong goes to scikit-learn after all, for its result or its error.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from fastreg.inputs.arrays import as_array
from fastreg.inputs.labels import encode_labels, label_column
from fastreg.inputs.locking import locked
from fastreg.inputs.numeric import Array
from fastreg.inputs.shares import shares_for
from fastreg.inputs.tags import has_columns, read_indicator
from fastreg.inputs.targets import read_targets
from fastreg.inputs.weights import read_sample_weight

from .rows import add_each


def accuracy(
    classes: Array, y: Any, predicted: Array, sample_weight: Any, is_soft: bool = False
) -> float:
    if predicted.ndim == 2:
        return _subset_accuracy(y, predicted, sample_weight)
    if is_soft:
        shares = shares_for(classes, y)
        if len(shares) != len(predicted):
            raise ValueError(f"y has {len(shares)} rows, but X has {len(predicted)}")
        hits = shares[np.arange(len(shares)), np.searchsorted(classes, predicted)]
        return float(np.average(hits, weights=read_sample_weight(sample_weight, len(hits))))
    y, sample_weight = label_column(y), _as_numbers(sample_weight)
    with suppress(TypeError, ValueError):
        labels, weight = np.asarray(y), read_sample_weight(sample_weight, len(predicted))
        if labels.shape == (len(predicted),) and _are_among(labels, classes):
            return float(np.average(labels == predicted, weights=weight))
    return float(locked(accuracy_score, y, predicted, sample_weight=sample_weight))


def _subset_accuracy(y: Any, predicted: Any, sample_weight: Any) -> float:
    codes = read_indicator(y).codes if has_columns(y) else np.asarray(label_column(y))
    if codes.shape != predicted.shape:
        raise ValueError(
            f"y has shape {codes.shape}, but the predicted tags have {predicted.shape}"
        )
    n_wrong = np.asarray((codes != predicted).sum(axis=1)).ravel()
    return float(np.average(n_wrong == 0, weights=read_sample_weight(sample_weight, len(n_wrong))))


def _as_numbers(sample_weight: Any) -> Array | None:
    """scikit-learn would read categories and digit strings as numbers."""
    return None if sample_weight is None else as_array(sample_weight, "sample_weight")


def _are_among(labels: Array, classes: Array) -> bool:
    return set(encode_labels(labels).classes.tolist()) <= set(classes.tolist())


def r_squared(y: Any, predicted: Array, sample_weight: Any) -> float:
    y, sample_weight = read_targets(y), _as_numbers(sample_weight)
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        weight = read_sample_weight(sample_weight, len(predicted))
        if y.shape == np.shape(predicted) == (y.size,):
            targets = y.astype(np.float64, copy=False)
            weight = None if weight is None else weight.astype(np.float64, copy=False)
            residual = _sum_of_squares(targets - predicted, weight)
            spread = _sum_of_squares(targets - np.average(targets, weights=weight), weight)
            if len(targets) > 1 and 0 < spread < math.inf and residual < math.inf:
                return 1 - residual / spread
    return float(locked(r2_score, y, predicted, sample_weight=sample_weight))


def _sum_of_squares(errors: Array, weight: Array | None) -> float:
    errors *= errors
    return float((errors if weight is None else weight * errors).sum())


class Errors(NamedTuple):
    """What R² needs, for each target, from some of the rows. Squares are about the mean, so a
    large one does no harm."""

    n_rows: int
    weight: float
    mean: Any
    spread: Any
    residual: Any

    @classmethod
    def of(cls, y: Array, predicted: Array, weight: Array) -> "Errors":
        """From a column for each target, in float64."""
        total, origin = weight.sum(), y[weight.argmax()]
        mean = origin + weight @ (y - origin) / (total or 1)
        return cls(len(y), total, mean, weight @ (y - mean) ** 2, weight @ (y - predicted) ** 2)

    def joined(self, other: "Errors") -> "Errors":
        total = Errors(*add_each(self, other))
        if not (self.weight and other.weight):
            return total._replace(mean=self.mean if self.weight else other.mean)
        share, step = other.weight / total.weight, other.mean - self.mean
        spread = total.spread + self.weight * share * step**2
        return total._replace(mean=self.mean + share * step, spread=spread)

    @property
    def r_squared(self) -> float:
        """As in scikit-learn, a constant target scores 1 if it is met, and otherwise 0."""
        unexplained = np.array(self.residual > 0, np.float64)
        np.divide(self.residual, self.spread, out=unexplained, where=self.spread > 0)
        return float(1 - unexplained.mean()) if self.n_rows > 1 else math.nan
