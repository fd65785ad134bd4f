"""The three losses in NumPy: each loop of `loops` becomes one operation on a whole array.

Arguments and results are those of the kernels; `n_threads` has no effect. This is also the
benchmark's NumPy contender, so it works in place and keeps float32 in float32.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg.reference._arguments import (
    Accumulators,
    Array,
    Problem,
    Reduction,
    finish,
    parse,
    public,
)
from fastreg.result import LossGrad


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
    residual = _forward(problem)
    residual -= problem.y
    losses = np.square(residual)
    residual *= 2
    return _backward(problem, losses, residual)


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
    scores = _forward(problem)
    # Write a = step - sign(z) * tail, where step is a rounded to 0 or 1. The tail, which is all
    # that remains of a well-classified sample, is then never subtracted from 1.
    step = ~np.signbit(scores)
    miss = np.subtract(step, problem.y, dtype=scores.dtype)
    odds = np.abs(scores)
    np.exp(np.negative(odds, out=odds), out=odds)
    losses = np.log1p(odds)
    tail = np.divide(odds, odds + 1, out=odds)
    residual = np.subtract(miss, np.copysign(tail, scores, out=tail), out=tail)
    losses += np.multiply(miss, scores, out=scores)
    return _backward(problem, losses, residual)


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
    scores = _forward(problem)
    scores -= scores.max(axis=0)
    cross_entropy = _cross_entropy_of_indices if problem.y.ndim == 1 else _cross_entropy_of_rows
    return _backward(problem, *cross_entropy(scores, problem.y))


def _forward(problem: Problem) -> Array:
    """The scores. Softmax's are (n_classes, n_samples): NumPy is slow along a short last axis."""
    scores: Array = np.ascontiguousarray(problem.w @ problem.X.T)
    scores += problem.b.astype(scores.dtype, copy=False)[..., np.newaxis]
    if problem.offset is not None:
        scores += problem.offset.T
    return scores


def _backward(problem: Problem, losses: Array, residual: Array) -> LossGrad:
    """Sum over the samples: dw = Xᵀ·residual and db = Σ residual."""
    if problem.weights is not None:
        losses *= problem.weights
        residual *= problem.weights
        dropped = np.flatnonzero(problem.weights == 0)  # they may have overflowed: 0 * inf is NaN
        losses[dropped] = residual[..., dropped] = 0
    return finish(problem, losses.sum(), residual @ problem.X, residual.sum(axis=-1))


def _cross_entropy_of_indices(scores: Array, y: Array) -> tuple[Array, Array]:
    """Losses and residuals for class indices. Overwrites the scores, whose largest is 0."""
    target = _cells(y)
    target_score = scores.take(target)
    odds = np.exp(scores, out=scores)
    target_odds, other_odds = _split(odds, target)
    losses = np.log1p(other_odds + (target_odds - 1))
    losses -= target_score
    odds.ravel()[target] = -other_odds  # a - 1, without the subtraction
    odds /= target_odds + other_odds
    return losses, odds


def _cross_entropy_of_rows(scores: Array, y: Array) -> tuple[Array, Array]:
    """The same for rows of probabilities, whose likeliest class plays the target."""
    target = _cells(y.argmax(axis=1))
    y = np.array(y.T, dtype=scores.dtype, order="C")
    losses = -np.einsum("kn,kn->n", y, scores)
    odds = np.exp(scores, out=scores)
    target_odds, other_odds = _split(odds, target)
    target_y, other_y = _split(y, target)
    total_odds, total_y = target_odds + other_odds, target_y + other_y
    losses += total_y * np.log1p(other_odds + (target_odds - 1))
    odds *= total_y / total_odds
    odds -= y
    odds.ravel()[target] = (target_odds * other_y - target_y * other_odds) / total_odds
    return losses, odds


def _cells(classes: Array) -> Array:
    """Flat indices of one class per sample in a (n_classes, n_samples) array."""
    cells = classes * len(classes)
    cells += np.arange(len(classes))
    return cells


def _split(values: Array, cells: Array) -> tuple[Array, Array]:
    """Take those cells out (leaving 0) and sum the others, which beside a 1 would round away."""
    taken = values.take(cells)
    values.ravel()[cells] = 0
    return taken, values.sum(axis=0)
