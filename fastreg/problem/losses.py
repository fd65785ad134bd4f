"""The losses, and all that a solver may ask of one. Each is at least 0, and convex."""

import math

import numpy as np
from scipy.special import logit

from fastreg.data.rows import Array, Row, Rows
from fastreg.data.samples import Samples
from fastreg.kernels._activations import sigmoid, softmax

from .settings import Model


class Loss:
    name: str  # of its kernel
    n_outputs = 1
    n_classes = 0
    can_separate = False  # a row's loss can fall for ever, as its `margins` rise
    is_quadratic = False  # its Hessian is constant
    has_free_shift = False  # adding the same to every output changes nothing

    def first_intercept(self, row: Row) -> Array:
        return np.zeros(self.n_outputs)

    def is_one_model(self, rows: Rows) -> bool:
        """Otherwise each column of y is the target of a model of its own."""
        return rows.n_targets <= self.n_outputs

    def of_guessing(self) -> float:
        """A row's loss without a model, if that is known beforehand, and otherwise 0."""
        return math.log(self.n_classes) if self.n_classes else 0.0

    def link(self, mean: float) -> float:
        """For one output, the score that predicts this mean of y."""
        raise NotImplementedError

    def curvatures(self, scores: Array) -> Array:
        """For one row, the second derivative in each score."""
        raise NotImplementedError

    def margins(self, block: Samples, model: Model, with_offset: bool = True) -> Array:
        """For each row, its own class's lead on each rival; NaN in a place that holds none.

        Classes that share a row must keep level: its loss grows if one falls behind another. So
        their margins are what they lag by, at most 0, and the best of them leads the rivals.
        """
        raise NotImplementedError

    def handicapped(self, part: Samples, handicaps: Array) -> Samples:
        """The rows, with each rival counting exp(-handicap) as much. The shape is the margins'."""
        shares = np.exp(-handicaps.min(axis=1), dtype=float)
        return part.replacing(weight=shares if part.weight is None else shares * part.weight)


class Squared(Loss):
    name, is_quadratic = "squared", True

    def first_intercept(self, row: Row) -> Array:
        """With it, a large mean of y does not swamp the first loss. One for each target."""
        guess = np.array(row.y, np.float64, ndmin=1)
        if row.offset is not None:
            guess -= row.offset
        return guess if math.isfinite(sum(guess)) else np.zeros(len(guess))

    def curvatures(self, scores: Array) -> Array:
        return np.full(1, 2.0)


class Logistic(Loss):
    name, n_classes, can_separate = "logistic", 2, True

    def link(self, mean: float) -> float:
        return float(logit(mean))

    def curvatures(self, scores: Array) -> Array:
        return np.asarray(sigmoid(scores) * sigmoid(-scores))

    def margins(self, block: Samples, model: Model, with_offset: bool = True) -> Array:
        scores = block.predict(*model, "scores", with_offset)
        # A choice by the label would be mispredicted on every other row.
        is_soft = (block.y != 0) & (block.y != 1)
        return np.where(is_soft, -np.abs(scores), np.copysign(1, block.y - 0.5) * scores)[:, None]


class Softmax(Loss):
    name, has_free_shift, can_separate = "softmax", True, True

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = self.n_classes = n_classes

    def curvatures(self, scores: Array) -> Array:
        shares = softmax(scores)
        return np.asarray(shares * (1 - shares))

    def margins(self, block: Samples, model: Model, with_offset: bool = True) -> Array:
        scores = block.predict(*model, "scores", with_offset)
        if block.y.ndim == 2:
            is_own = block.y > 0
            gaps = scores.max(axis=1, where=is_own, initial=-np.inf, keepdims=True) - scores
            is_shared = np.count_nonzero(is_own, axis=1, keepdims=True) > 1
            return np.where(is_own, np.where(is_shared, -gaps, np.nan), gaps)
        own = np.arange(len(scores)), block.y.astype(np.intp)
        leads: Array = scores[own][:, None] - scores
        leads[own] = np.nan
        return leads

    def handicapped(self, part: Samples, handicaps: Array) -> Samples:
        least = np.partition(handicaps, 1, axis=1)[:, 1:2]  # the row's own class has none
        offset = np.minimum(least - handicaps, 0)
        offset = offset if part.offset is None else offset + part.offset.astype(float)
        return super().handicapped(part, least).replacing(offset=offset)


SQUARED, LOGISTIC = Squared(), Logistic()


def loss_for(n_classes: int) -> Loss:
    """No classes stand for least squares."""
    return Softmax(n_classes) if n_classes > 2 else LOGISTIC if n_classes else SQUARED


def check_loss(value: float, loss: Loss) -> None:
    if not value < np.inf:
        what = "squared error overflows: y or X"
        what = what if loss.is_quadratic else "loss overflows: X or the offset"
        raise ValueError(f"the {what} is too large; rescale it")
