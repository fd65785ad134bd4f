"""The three losses in plain Python: one sample, one class and one feature at a time.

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
    Problem,
    Reduction,
    finish,
    parse,
    public,
    refuse_non_finite,
)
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
    """Loss (z - y)² and its gradient, for scores z = X·w + b + offset."""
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
    """Loss -y log a - (1 - y) log(1 - a) and its gradient; a = sigmoid(X·w + b + offset)."""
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
    """Loss -Σ y_k log a_k and its gradient, for a = softmax(X·Wᵀ + b + offset)."""
    problem = parse("softmax", X, y, W, b, sample_weight, offset, reduction, accumulate)
    return _sum_over_samples(problem, _softmax)


def _squared(scores: list[float], y: float) -> tuple[float, list[float]]:
    error = scores[0] - y
    return error * error, [2 * error]


def _logistic(scores: list[float], y: float) -> tuple[float, list[float]]:
    z = scores[0]
    log_a, log_not_a = _log_sigmoid(z), _log_sigmoid(-z)
    loss = -y * log_a - (1 - y) * log_not_a
    # a - y, written so that a tiny 1 - a does not round away
    return loss, [(1 - y) * math.exp(log_a) - y * math.exp(log_not_a)]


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


def _sum_over_samples(problem: Problem, sample_loss: SampleLoss) -> LossGrad:
    """Forward, loss, backward. A squared or logistic model is one with a single score."""
    refuse_non_finite(X=problem.X)
    n_samples, n_features = problem.X.shape
    n_scores = problem.b.size
    W = problem.w.reshape(n_scores, n_features).tolist()
    b = problem.b.reshape(n_scores).tolist()
    labels = problem.y.tolist()
    weights = [1.0] * n_samples if problem.weights is None else problem.weights.tolist()
    offsets = [[0.0] * n_scores] * n_samples
    if problem.offset is not None:
        offsets = problem.offset.reshape(n_samples, n_scores).tolist()

    total = 0.0
    dW = [[0.0] * n_features for _ in range(n_scores)]
    db = [0.0] * n_scores
    for i, (columns, values) in enumerate(_rows(problem.X)):
        if weights[i] == 0:
            continue

        scores = []
        for k in range(n_scores):
            w, score = W[k], 0.0
            for j, x in zip(columns, values, strict=True):
                score += x * w[j]
            scores.append(score + b[k] + offsets[i][k])

        loss, residual = sample_loss(scores, labels[i])
        total += weights[i] * loss

        for k in range(n_scores):
            dw, dz = dW[k], weights[i] * residual[k]
            for j, x in zip(columns, values, strict=True):
                dw[j] += x * dz
            db[k] += dz

    return finish(problem, total, dW, db if problem.b.ndim else db[0])


def _rows(X: Any) -> Iterator[tuple[Sequence[int], list[float]]]:
    """The column numbers and values of each sample."""
    if isinstance(X, np.ndarray):
        for row in X:
            yield range(len(row)), row.tolist()
    else:
        X = X.tocsr()
        for start, stop in pairwise(X.indptr.tolist()):
            yield X.indices[start:stop].tolist(), X.data[start:stop].tolist()
