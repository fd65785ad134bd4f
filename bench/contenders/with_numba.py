"""Fused Numba loops that read X once: forward, loss and backward on a block that stays in cache.

All three losses share the loops; logistic and squared have one class. The inner loops run along
whichever axis of X is contiguous, so that LLVM vectorizes them.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from bench.contenders import Call
from bench.problems import LOSSES, Case, Data

Array = NDArray[Any]
LOGISTIC, SOFTMAX = LOSSES.index("logistic"), LOSSES.index("softmax")
ROW_BLOCK_BYTES = 16 << 10  # Rows are streamed, so a block can stay in L1.
COLUMN_BLOCK_SAMPLES = 1024  # Columns need long runs for the hardware prefetcher.

OPTIONS = {"fastmath": True, "error_model": "numpy", "cache": True}
jit = numba.njit(**OPTIONS)
inline = numba.njit(inline="always", **OPTIONS)


def use_threads(n_threads: int) -> None:
    numba.set_num_threads(n_threads)


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    X, y, w, b, weights = data
    by_column = case.layout == "F"
    scale = 1 / (case.n_samples if weights is None else float(weights.sum()))
    block_size = COLUMN_BLOCK_SAMPLES if by_column else max(1, ROW_BLOCK_BYTES // X[0].nbytes)
    # One signature per dtype keeps the time to compile short.
    problem = (
        LOSSES.index(case.model),
        X.T if by_column else X,
        by_column,
        min(block_size, case.n_samples),
        y.astype(case.dtype, copy=False),
        np.atleast_2d(w),
        np.array(b, case.dtype, ndmin=1),
        np.empty(0, case.dtype) if weights is None else weights,
        scale,
    )
    if n_threads == 1:
        return lambda: serial(*problem, 0, case.n_samples)
    return lambda: parallel(*problem, n_threads)


@inline
def dot(left: Array, right: Array) -> float:
    total = left.dtype.type(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inline
def add_multiple(target: Array, factor: float, source: Array) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@jit
def to_residuals(model: int, scores: Array, y: Array, weights: Array) -> float:
    """Turn the first len(y) columns of `scores` into residuals, and return their loss."""
    zero, one = y.dtype.type(0), y.dtype.type(1)
    loss, weighted, first = zero, len(weights) > 0, scores[0]
    if model == SOFTMAX:
        for i in range(len(y)):
            weight, label, top, total = weights[i] if weighted else one, int(y[i]), first[i], zero
            for k in range(len(scores)):
                top = max(top, scores[k, i])
            label_score = scores[label, i] - top
            for k in range(len(scores)):
                scores[k, i] = np.exp(scores[k, i] - top)
                total += scores[k, i]
            for k in range(len(scores)):
                scores[k, i] *= weight / total
            scores[label, i] -= weight
            loss += weight * (np.log(total) - label_score)
    elif model == LOGISTIC:
        for i in range(len(y)):
            weight, score = weights[i] if weighted else one, first[i]
            tail = np.exp(-abs(score))
            loss += weight * (max(score, zero) + np.log(one + tail) - y[i] * score)
            first[i] = weight * (max(tail, y.dtype.type(score >= 0)) / (one + tail) - y[i])
    else:
        for i in range(len(y)):
            weight, error = weights[i] if weighted else one, first[i] - y[i]
            loss += weight * error * error
            first[i] = weight * (error + error)
    return loss


@jit
def serial(
    model: int, X: Array, by_column: bool, block_size: int, y: Array, W: Array, b: Array,
    weights: Array, scale: float, start: int, stop: int,
) -> tuple[float, Array, Array]:  # fmt: skip
    n_classes, n_features = W.shape
    loss, dW, db = 0.0, np.zeros_like(W), np.zeros(n_classes)
    scores = np.empty((n_classes, block_size), X.dtype)
    for first in range(start, stop, block_size):
        last = min(first + block_size, stop)
        for k in range(n_classes):
            row, w = scores[k, : last - first], W[k]
            row[:] = b[k]
            if by_column:
                for j in range(n_features):
                    add_multiple(row, w[j], X[j, first:last])
            else:
                for i in range(last - first):
                    row[i] += dot(X[first + i], w)
        loss += to_residuals(model, scores, y[first:last], weights[first:last])
        for k in range(n_classes):
            residual, dw = scores[k, : last - first], dW[k]
            db[k] += residual.sum()
            if by_column:
                for j in range(n_features):
                    dw[j] += dot(residual, X[j, first:last])
            else:
                for i in range(last - first):
                    add_multiple(dw, residual[i], X[first + i])
    return loss * scale, dW * X.dtype.type(scale), db * scale


@numba.njit(parallel={"prange": True}, **OPTIONS)
def parallel(
    model: int, X: Array, by_column: bool, block_size: int, y: Array, W: Array, b: Array,
    weights: Array, scale: float, n_parts: int,
) -> tuple[float, Array, Array]:  # fmt: skip
    losses, dbs = np.empty(n_parts), np.empty((n_parts, len(b)))
    dWs = np.empty((n_parts, *W.shape), W.dtype)
    for index in numba.prange(n_parts):
        part = np.int64(index)
        start, stop = len(y) * part // n_parts, len(y) * (part + 1) // n_parts
        losses[part], dWs[part], dbs[part] = serial(
            model, X, by_column, block_size, y, W, b, weights, scale, start, stop
        )
    for part in range(1, n_parts):
        add_multiple(dWs[0].ravel(), 1, dWs[part].ravel())
    return losses.sum(), dWs[0], dbs.sum(axis=0)
