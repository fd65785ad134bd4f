"""The kernels in plain Python: one sample, one output and one feature at a time.

Arguments and results are those of the kernels; `n_threads` has no effect. NumPy only carries
the numbers in and out. The arithmetic is in Python floats, also for a float32 result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg.reference._arguments import (
    Accumulators,
    Array,
    Problem,
    Reduction,
    finish,
    finite,
    parse,
    parse_prediction,
    public,
    refuse_non_finite,
)
from fastreg.reference._objective import FlatObjective
from fastreg.result import LossGrad

# One sample's scores and label -> its loss, and the residual d(loss)/d(score) of each score.
SampleLoss = Callable[[list[float], Any], tuple[float, list[float]]]


@public
def squared_loss_grad(
    X: Any,
    y: ArrayLike,
    w: ArrayLike,
    b: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reduction: Reduction = "mean",
    accumulate: Accumulators | None = None,
    n_threads: int | None = None,
) -> LossGrad:
    """Loss (z - y)² and its gradient, for scores z = X·w + b + offset.

    Parameters
    ----------
    X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
        As in `fastreg.squared_loss_grad`, whose result it returns.
    """
    problem = parse("squared", X, y, w, b, sample_weight, offset, reduction, accumulate)
    return _sum_over_samples(problem, _squared)


@public
def logistic_loss_grad(
    X: Any,
    y: ArrayLike,
    w: ArrayLike,
    b: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reduction: Reduction = "mean",
    accumulate: Accumulators | None = None,
    n_threads: int | None = None,
) -> LossGrad:
    """Loss -y log a - (1 - y) log(1 - a) and its gradient; a = sigmoid(X·w + b + offset).

    Parameters
    ----------
    X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
        As in `fastreg.logistic_loss_grad`, whose result it returns.
    """
    problem = parse("logistic", X, y, w, b, sample_weight, offset, reduction, accumulate)
    return _sum_over_samples(problem, _logistic)


@public
def softmax_loss_grad(
    X: Any,
    y: ArrayLike,
    W: ArrayLike,
    b: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reduction: Reduction = "mean",
    accumulate: Accumulators | None = None,
    n_threads: int | None = None,
) -> LossGrad:
    """Loss -Σ y_k log a_k and its gradient, for a = softmax(X·Wᵀ + b + offset).

    Parameters
    ----------
    X, y, W, b, sample_weight, offset, reduction, accumulate, n_threads
        As in `fastreg.softmax_loss_grad`, whose result it returns.
    """
    problem = parse("softmax", X, y, W, b, sample_weight, offset, reduction, accumulate)
    return _sum_over_samples(problem, _softmax)


@public
def logistic_proba(
    X: Any,
    w: ArrayLike,
    b: ArrayLike = 0.0,
    *,
    offset: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Array:
    """The probabilities sigmoid(X·w + b + offset).

    Parameters
    ----------
    X, w, b, offset, n_threads
        As in `fastreg.logistic_proba`, whose result it returns.
    """
    problem = parse_prediction("logistic", X, w, b, offset)
    rows = [[math.exp(_log_sigmoid(z)) for z in scores] for scores in _scores(problem)]
    return finite(problem, rows).reshape(-1, *problem.b.shape)


@public
def softmax_proba(
    X: Any,
    W: ArrayLike,
    b: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Array:
    """The probabilities softmax(X·Wᵀ + b + offset).

    Parameters
    ----------
    X, W, b, offset, n_threads
        As in `fastreg.softmax_proba`, whose result it returns.
    """
    problem = parse_prediction("softmax", X, W, b, offset)
    return finite(problem, [_probabilities(scores) for scores in _scores(problem)])


class Objective(FlatObjective):
    """`fastreg.Objective` in plain Python.

    Parameters
    ----------
    X, y, loss, sample_weight, offset, l2, fit_intercept, n_classes, reduction, n_threads
        As in `fastreg.Objective`, whose methods it has.
    """

    def _loss_grad(self, problem: Problem) -> LossGrad:
        return _sum_over_samples(problem, LOSSES[self._loss])

    def _curved(self, problem: Problem, direction: Problem) -> LossGrad:
        # The same sum, in which the change of each sample's scores takes the place of its label.
        def of_sample(scores: list[float], change: list[float]) -> tuple[float, list[float]]:
            return 0.0, CURVATURES[self._loss](scores, change)

        return _sum_over_samples(problem._replace(y=np.array(_scores(direction))), of_sample)

    def _residuals(self, problem: Problem) -> list[list[float]]:
        samples = zip(_scores(problem), problem.y.tolist(), _weights(problem), strict=True)
        return [
            [weight * each if weight else 0.0 for each in LOSSES[self._loss](scores, label)[1]]
            for scores, label, weight in samples
        ]


def _each_output(loss_of_one: Callable[[float, float], tuple[float, float]]) -> SampleLoss:
    """The outputs' losses add up."""

    def sample_loss(scores: list[float], label: Any) -> tuple[float, list[float]]:
        y = label if isinstance(label, list) else [label]
        losses, residuals = zip(*map(loss_of_one, scores, y), strict=True)
        return sum(losses), list(residuals)

    return sample_loss


@_each_output
def _squared(z: float, y: float) -> tuple[float, float]:
    error = z - y
    return error * error, 2 * error


@_each_output
def _logistic(z: float, y: float) -> tuple[float, float]:
    log_a, log_not_a = _log_sigmoid(z), _log_sigmoid(-z)
    loss = -y * log_a - (1 - y) * log_not_a
    # a - y, written so that a tiny 1 - a does not round away
    return loss, (1 - y) * math.exp(log_a) - y * math.exp(log_not_a)


def _log_sigmoid(z: float) -> float:
    return min(z, 0.0) - math.log1p(math.exp(-abs(z)))


def _softmax(scores: list[float], label: int | list[float]) -> tuple[float, list[float]]:
    classes = range(len(scores))
    y = label if isinstance(label, list) else [float(k == label) for k in classes]
    top = scores.index(max(scores))
    odds = [math.exp(score - scores[top]) for score in scores]
    # The top class has odds 1. The others are summed apart, since beside it they round away.
    other_odds = sum(odds[k] for k in classes if k != top)
    other_y = sum(y[k] for k in classes if k != top)
    log_total = math.log1p(other_odds)

    loss = sum(y[k] * (scores[top] - scores[k] + log_total) for k in classes if y[k])
    residual = [odds[k] / (1 + other_odds) * (y[top] + other_y) - y[k] for k in classes]
    residual[top] = (other_y - y[top] * other_odds) / (1 + other_odds)
    return loss, residual


def _probabilities(scores: list[float]) -> list[float]:
    top = max(scores)
    odds = [math.exp(score - top) for score in scores]
    total = sum(odds)
    return [each / total for each in odds]


# A sample's scores, and a change of them -> the change of its residuals, to first order.


def _squared_curvature(scores: list[float], change: list[float]) -> list[float]:
    return [2 * each for each in change]


def _logistic_curvature(scores: list[float], change: list[float]) -> list[float]:
    pairs = zip(scores, change, strict=True)
    return [math.exp(_log_sigmoid(z) + _log_sigmoid(-z)) * each for z, each in pairs]


def _softmax_curvature(scores: list[float], change: list[float]) -> list[float]:
    # a_k (c_k - Σ a_l c_l). Counted from the top class's, the changes do not cancel.
    a, origin = _probabilities(scores), change[scores.index(max(scores))]
    mean = sum(a[k] * (change[k] - origin) for k in range(len(a)))
    return [a[k] * (change[k] - origin - mean) for k in range(len(a))]


LOSSES: dict[str, SampleLoss] = {"squared": _squared, "logistic": _logistic, "softmax": _softmax}
CURVATURES = {
    "squared": _squared_curvature,
    "logistic": _logistic_curvature,
    "softmax": _softmax_curvature,
}


def _sum_over_samples(problem: Problem, sample_loss: SampleLoss) -> LossGrad:
    """Forward, loss, backward."""
    refuse_non_finite(X=problem.X)
    n_features, n_scores = problem.X.shape[1], problem.b.size
    labels, weights = problem.y.tolist(), _weights(problem)

    total = 0.0
    dW = [[0.0] * n_features for _ in range(n_scores)]
    db = [0.0] * n_scores
    for i, (columns, values, scores) in enumerate(_forward(problem)):
        if weights[i] == 0:
            continue

        loss, residual = sample_loss(scores, labels[i])
        total += weights[i] * loss

        for k in range(n_scores):
            dw, dz = dW[k], weights[i] * residual[k]
            for j, x in zip(columns, values, strict=True):
                dw[j] += x * dz
            db[k] += dz

    return finish(problem, total, dW, db if problem.b.ndim else db[0])


def _forward(problem: Problem) -> Iterator[tuple[Sequence[int], list[float], list[float]]]:
    """The column numbers, values and scores of each sample."""
    (n_samples, n_features), n_scores = problem.X.shape, problem.b.size
    W = problem.w.reshape(n_scores, n_features).tolist()
    b = problem.b.reshape(n_scores).tolist()
    offsets = [[0.0] * n_scores] * n_samples
    if problem.offset is not None:
        offsets = problem.offset.reshape(n_samples, n_scores).tolist()

    for i, (columns, values) in enumerate(_rows(problem.X)):
        scores = []
        for k in range(n_scores):
            w, score = W[k], 0.0
            for j, x in zip(columns, values, strict=True):
                score += x * w[j]
            scores.append(score + b[k] + offsets[i][k])
        yield columns, values, scores


def _scores(problem: Problem) -> list[list[float]]:
    return [scores for _, _, scores in _forward(problem)]


def _weights(problem: Problem) -> list[float]:
    return [1.0] * problem.X.shape[0] if problem.weights is None else list(problem.weights.tolist())


def _rows(X: Any) -> Iterator[tuple[Sequence[int], list[float]]]:
    """The column numbers and values of each sample."""
    if isinstance(X, np.ndarray):
        for row in X:
            yield range(len(row)), row.tolist()
    else:
        X = X.tocsr()
        for start, stop in pairwise(X.indptr.tolist()):
            yield X.indices[start:stop].tolist(), X.data[start:stop].tolist()
