"""The losses of `fastreg.torch` in NumPy, with the gradients that autograd would give.

They take `input` of shape (n, d) and `linear_weight` of shape (C, d), and compute in float64.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]


class LayerLossGrad(NamedTuple):
    """A layer's loss and its gradients.

    Attributes
    ----------
    loss : float or ndarray
        The loss, after its reduction.
    input, linear_weight, linear_bias : ndarrays
        The gradients of `sum(upstream * loss)` with respect to these arguments.
    """

    loss: Any
    input: Array
    linear_weight: Array
    linear_bias: Array


def linear_cross_entropy(
    input: ArrayLike,
    linear_weight: ArrayLike,
    target: ArrayLike,
    *,
    linear_bias: ArrayLike = 0.0,
    weight: ArrayLike = 1.0,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    upstream: ArrayLike = 1.0,
) -> LayerLossGrad:
    """Loss -Σ t log softmax(z), for z = input·linear_weightᵀ + linear_bias.

    t is the target as a row of probabilities, mixed with the uniform one by `label_smoothing`,
    times each class's `weight`. It is 0 if the target is `ignore_index`.

    Parameters
    ----------
    input, linear_weight, target, linear_bias, weight, reduction, ignore_index, label_smoothing
        As in `fastreg.torch.linear_cross_entropy`, but arrays in place of tensors.
    upstream : array-like, default=1.0
        The derivative with respect to the loss, which multiplies the gradients.

    Returns
    -------
    LayerLossGrad
        The loss, and the gradients of the layer's input, weight and bias.
    """
    X, W, scores = _forward(input, linear_weight, linear_bias)
    y, count = np.asarray(target), float(len(X))
    kept = np.ones((len(X), 1), bool)
    if y.ndim == 1:
        kept = y[:, None] != ignore_index
        y = kept * (y[:, None] == np.arange(len(W)))
        count = float(np.sum(y * np.asarray(weight, float)))
    mass = kept * np.asarray(weight, float) * ((1 - label_smoothing) * y + label_smoothing / len(W))
    scores -= scores.max(axis=1, keepdims=True)
    log_proba = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    losses = -np.sum(mass * log_proba, axis=1)
    residual = mass.sum(axis=1, keepdims=True) * np.exp(log_proba) - mass
    residual *= np.asarray(upstream, float)[..., None]
    return _backward(X, W, losses, residual, reduction, count)


def linear_binary_cross_entropy(
    input: ArrayLike,
    linear_weight: ArrayLike,
    target: ArrayLike,
    *,
    linear_bias: ArrayLike = 0.0,
    weight: ArrayLike = 1.0,
    reduction: str = "mean",
    pos_weight: ArrayLike = 1.0,
    upstream: ArrayLike = 1.0,
) -> LayerLossGrad:
    """Loss -weight (pos_weight y log a + (1 - y) log(1 - a)), for y = `target` and a = sigmoid(z).

    z is input·linear_weightᵀ + linear_bias.

    Parameters
    ----------
    input, linear_weight, target, linear_bias, weight, reduction, pos_weight
        As in `fastreg.torch.linear_binary_cross_entropy`, but arrays in place of tensors.
    upstream : array-like, default=1.0
        The derivative with respect to the loss, which multiplies the gradients.

    Returns
    -------
    LayerLossGrad
        The loss, and the gradients of the layer's input, weight and bias.
    """
    X, W, scores = _forward(input, linear_weight, linear_bias)
    y = np.asarray(target, float)
    of_one = np.asarray(weight, float) * np.asarray(pos_weight, float) * y
    of_zero = np.asarray(weight, float) * (1 - y)
    log_one, log_zero = -np.logaddexp(0, -scores), -np.logaddexp(0, scores)
    losses = -(of_one * log_one + of_zero * log_zero)
    residual = (of_zero * np.exp(log_one) - of_one * np.exp(log_zero)) * np.asarray(upstream, float)
    return _backward(X, W, losses, residual, reduction, losses.size)


def _forward(input: ArrayLike, weight: ArrayLike, bias: ArrayLike) -> tuple[Array, Array, Array]:
    X, W = np.asarray(input, float), np.asarray(weight, float)
    return X, W, X @ W.T + np.asarray(bias, float)


def _backward(
    X: Array, W: Array, losses: Array, residual: Array, reduction: str, count: float
) -> LayerLossGrad:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", got {reduction!r}')
    loss = losses if reduction == "none" else losses.sum()
    if reduction == "mean":
        loss, residual = (loss / count, residual / count) if count else (np.nan, residual)
    return LayerLossGrad(loss, residual @ W, residual.T @ X, residual.sum(axis=0))
