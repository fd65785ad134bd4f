"""Losses and gradients in long double, each with the error that the kernels are allowed.

allowed error = TOLERANCE * (sum of absolute terms) + (what the rounding of the scores explains)

A score may be off by epsilon * (Σ|x·w| + |b| + |offset|); that is carried forward to first order.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

TOLERANCE = {np.dtype(np.float64): 1e-13, np.dtype(np.float32): 1e-6}


class Bounded(NamedTuple):
    """An exact value, and how far from it a result may lie."""

    value: np.ndarray
    allowed: np.ndarray

    def check(self, actual, what):
        error = np.abs(np.reshape(actual, self.value.shape) - self.value)
        assert np.all(error <= self.allowed), (
            f"{what} is off by {float(np.max(error / self.allowed)):.3g} times the allowed error"
        )


def extended(array):
    if sparse.issparse(array):
        return sparse.csr_array(array).astype(np.longdouble)
    return np.asarray(array, np.longdouble)


def sum_of_others(terms):
    """For each column, the sum of all the other columns, without cancellation."""
    padded = np.pad(terms, [(0, 0), (1, 1)])
    return np.cumsum(padded, axis=1)[:, :-2] + np.cumsum(padded[:, ::-1], axis=1)[:, -3::-1]


# Each returns the loss and the residual of every sample, as Bounded.


def squared_terms(scores, y, slack, tolerance):
    error = scores - y.reshape(scores.shape)
    return (
        Bounded(error**2, tolerance * error**2 + (2 * abs(error) + slack) * slack),
        Bounded(2 * error, 2 * (tolerance * abs(error) + slack)),
    )


def logistic_terms(scores, y, slack, tolerance):
    y = y.reshape(scores.shape)
    minus_log_a, minus_log_not_a = np.logaddexp(0, -scores), np.logaddexp(0, scores)
    a, not_a = np.exp(-minus_log_a), np.exp(-minus_log_not_a)
    loss = y * minus_log_a + (1 - y) * minus_log_not_a
    up, down = (1 - y) * a, y * not_a
    return (
        Bounded(loss, tolerance * loss + abs(up - down) * slack),
        Bounded(up - down, tolerance * (up + down) + a * not_a * slack),
    )


def softmax_terms(scores, y, slack, tolerance):
    if y.shape != scores.shape:
        y = extended(y[:, None] == np.arange(scores.shape[1]))
    shifted = scores - scores.max(axis=1, keepdims=True)
    rest = sum_of_others(np.exp(shifted)).min(axis=1, keepdims=True)
    log_a = shifted - np.log1p(rest)
    a, not_a = np.exp(log_a), -np.expm1(log_a)
    loss = -(y * log_a).sum(axis=1, keepdims=True)
    up, down = a * sum_of_others(y), y * not_a
    loss_slack = (abs(up - down) * slack).sum(axis=1, keepdims=True)
    residual_slack = a * (not_a * slack + sum_of_others(a * slack))
    return (
        Bounded(loss, tolerance * loss + loss_slack),
        Bounded(up - down, tolerance * (up + down) + residual_slack),
    )


TERMS = {"squared": squared_terms, "logistic": logistic_terms, "softmax": softmax_terms}


def exact_scores(X, w, b, offset, dtype):
    """Scores of shape (n_samples, n_outputs), and what their rounding may amount to."""
    X, coef = extended(X), np.atleast_2d(extended(w)).T
    intercept = extended(0 if b is None else b)
    offset = 0 if offset is None else extended(offset).reshape(X.shape[0], -1)
    magnitude = abs(X) @ abs(coef) + abs(intercept) + abs(offset)
    return Bounded(X @ coef + intercept + offset, np.finfo(dtype).eps * magnitude)


def exact_loss_grad(loss, X, y, w, b, sample_weight, offset, reduction, dtype):
    """Bounded (loss, dw, db) for arithmetic in `dtype`."""
    X = extended(X)
    scores, slack = exact_scores(X, w, b, offset, dtype)
    losses, residuals = TERMS[loss](scores, extended(y), slack, TOLERANCE[dtype])
    weights = extended(np.ones(len(scores)) if sample_weight is None else sample_weight)[:, None]
    # Terms below it count as 0, before and after weighting. Tiny weights are scaled up first.
    tiny = np.finfo(dtype).tiny
    flushed = tiny * (weights > 0) * min(1, weights.mean() * 2**24)
    if reduction == "mean":
        weights, flushed = weights / weights.sum(), flushed / weights.sum()

    def total(terms, factors):
        value = (factors.T @ (weights * terms.value)).T
        allowed = (abs(factors).T @ (weights * (terms.allowed + tiny) + flushed)).T
        return Bounded(value, allowed + flushed.sum() + tiny)

    ones = np.ones_like(weights)
    losses = Bounded(*(part.sum(axis=1, keepdims=True) for part in losses))
    return total(losses, ones), total(residuals, X), total(residuals, ones)


def exact_hessian_product(loss, X, y, model, vector, sample_weight, offset, reduction, dtype):
    """Bounded lines [dw, db], one for each output. `model` and `vector` are pairs (w, b)."""
    X = extended(X)
    scores, slack = exact_scores(X, *model, offset, dtype)
    change, change_slack = exact_scores(X, *vector, None, dtype)
    if loss == "softmax":  # the sum over l of a_k a_l (c_k - c_l)
        a = np.exp(scores - scores.max(axis=1, keepdims=True))
        a /= a.sum(axis=1, keepdims=True)
        pairs = a[:, :, None] * a[:, None, :] * (1 - np.eye(a.shape[1]))
        if y.shape == a.shape:
            pairs *= extended(y).sum(axis=1)[:, None, None]
        terms = pairs * (change[:, :, None] - change[:, None, :])
        curved, size = terms.sum(axis=2), abs(terms).sum(axis=2)
        moved = (pairs * (change_slack[:, :, None] + change_slack[:, None, :])).sum(axis=2)
        slack = 4 * slack.max(axis=1, keepdims=True)
    else:
        curvature = 2 if loss == "squared" else 1 / (2 + 2 * np.cosh(scores))
        curved, size, moved = curvature * change, curvature * abs(change), curvature * change_slack
        slack = 0 if loss == "squared" else slack
    allowed = (TOLERANCE[dtype] + slack) * size + moved
    weights = extended(np.ones(len(scores)) if sample_weight is None else sample_weight)[:, None]
    weights = weights / (weights.sum() if reduction == "mean" else 1)

    def lines(terms, X):
        return np.column_stack([(X.T @ (weights * terms)).T, (weights * terms).sum(axis=0)])

    return Bounded(lines(curved, X), lines(allowed, abs(X)) + np.finfo(dtype).tiny)
