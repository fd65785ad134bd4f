"""The kernels in NumPy: each loop of `loops` becomes one operation on a whole array.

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
    finite,
    parse,
    parse_prediction,
    public,
)
from fastreg.reference._objective import FlatObjective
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
    """Loss (z - y)² and its gradient, for scores z = X·w + b + offset.

    Parameters
    ----------
    X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
        As in `fastreg.squared_loss_grad`, whose result it returns.
    """
    problem = parse("squared", X, y, w, b, sample_weight, offset, reduction, accumulate)
    return _backward(problem, *_squared(problem))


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
    return _backward(problem, *_logistic(problem))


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
    return _backward(problem, *_softmax(problem))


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
    scores = _forward(problem)
    return finite(problem, np.exp(-np.logaddexp(0, -scores))).T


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
    return finite(problem, _probabilities(_forward(problem))).T


class Objective(FlatObjective):
    """`fastreg.Objective` in NumPy.

    Parameters
    ----------
    X, y, loss, sample_weight, offset, l2, fit_intercept, n_classes, reduction, n_threads
        As in `fastreg.Objective`, whose methods it has.
    """

    def _loss_grad(self, problem: Problem) -> LossGrad:
        return _backward(problem, *LOSSES[self._loss](problem))

    def _curved(self, problem: Problem, direction: Problem) -> LossGrad:
        curved = CURVATURES[self._loss](problem, _forward(direction))
        return finish(problem, 0.0, *_transposed_product(problem, _weighted(problem, curved)))

    def _residuals(self, problem: Problem) -> Array:
        return _weighted(problem, LOSSES[self._loss](problem)[1]).T


# Each returns the samples' losses and their residuals.


def _squared(problem: Problem) -> tuple[Array, Array]:
    residual = _forward(problem)
    residual -= problem.y.T
    losses = np.square(residual)
    residual *= 2
    return losses, residual


def _logistic(problem: Problem) -> tuple[Array, Array]:
    scores = _forward(problem)
    # Write a = step - sign(z) * tail, where step is a rounded to 0 or 1. The tail, which is all
    # that remains of a well-classified sample, is then never subtracted from 1.
    step = ~np.signbit(scores)
    miss = np.subtract(step, problem.y.T, dtype=scores.dtype)
    odds = np.abs(scores)
    np.exp(np.negative(odds, out=odds), out=odds)
    losses = np.log1p(odds)
    tail = np.divide(odds, odds + 1, out=odds)
    residual = np.subtract(miss, np.copysign(tail, scores, out=tail), out=tail)
    losses += np.multiply(miss, scores, out=scores)
    return losses, residual


def _softmax(problem: Problem) -> tuple[Array, Array]:
    scores = _forward(problem)
    scores -= scores.max(axis=0)
    cross_entropy = _cross_entropy_of_indices if problem.y.ndim == 1 else _cross_entropy_of_rows
    return cross_entropy(scores, problem.y)


def _probabilities(scores: Array) -> Array:
    odds: Array = np.exp(scores - scores.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


# Each turns a change of the scores into the change of the residuals, to first order.


def _squared_curvature(problem: Problem, change: Array) -> Array:
    change *= 2
    return change


def _logistic_curvature(problem: Problem, change: Array) -> Array:
    odds = _forward(problem)
    np.exp(np.negative(np.abs(odds, out=odds), out=odds), out=odds)
    change *= odds  # a (1 - a) = odds / (1 + odds)², for the odds of the less likely label
    odds += 1
    change /= np.square(odds, out=odds)
    return change


def _softmax_curvature(problem: Problem, change: Array) -> Array:
    # a_k (c_k - Σ a_l c_l). Counted from the top class's, the changes do not cancel.
    a = _probabilities(_forward(problem))
    change -= change.take(_cells(a.argmax(axis=0)))
    change -= np.einsum("kn,kn->n", a, change)
    change *= a
    return change


LOSSES = {"squared": _squared, "logistic": _logistic, "softmax": _softmax}
CURVATURES = {
    "squared": _squared_curvature,
    "logistic": _logistic_curvature,
    "softmax": _softmax_curvature,
}


def _forward(problem: Problem) -> Array:
    """The scores. Several are (n_outputs, n_samples): NumPy is slow along a short last axis."""
    scores: Array = np.ascontiguousarray(problem.w @ problem.X.T)
    scores += problem.b.astype(scores.dtype, copy=False)[..., np.newaxis]
    if problem.offset is not None:
        scores += problem.offset.T
    return scores


def _backward(problem: Problem, losses: Array, residual: Array) -> LossGrad:
    losses, residual = _weighted(problem, losses), _weighted(problem, residual)
    return finish(problem, losses.sum(), *_transposed_product(problem, residual))


def _transposed_product(problem: Problem, residual: Array) -> tuple[Array, Array]:
    """Sum over the samples: dw = Xᵀ·residual and db = Σ residual."""
    return residual @ problem.X, residual.sum(axis=-1)


def _weighted(problem: Problem, terms: Array) -> Array:
    if problem.weights is not None:
        terms *= problem.weights
        terms[..., np.flatnonzero(problem.weights == 0)] = 0  # they may have overflowed
    return terms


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
