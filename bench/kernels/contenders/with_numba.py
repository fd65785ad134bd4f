"""Fused Numba loops that read X once: forward, loss and backward while the samples are in cache.

Logistic and squared count as one class. The inner loops run along whichever axis of X is
contiguous, so that LLVM vectorizes them.
"""

# Numba infers its own types, and reads no annotations.
# mypy: ignore-errors

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from bench.kernels.problems import LOSSES, Case, Data
from bench.timing import Call

Array = NDArray[Any]
Problem = tuple[int, bool, Array, Array, Array, Array, Array]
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
    # One signature per dtype keeps the time to compile short.
    problem = (
        LOSSES.index(case.model),
        by_column,
        X.T if by_column else X,
        y.astype(case.dtype, copy=False),
        np.atleast_2d(w),
        np.array(b, case.dtype, ndmin=1),
        np.empty(0, case.dtype) if weights is None else weights,
    )
    if n_threads == 1:
        return lambda: serial(problem, scale, 0, case.n_samples)
    return lambda: parallel(problem, scale, n_threads)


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
def loss_and_residual(model: int, score: float, y: float) -> tuple[float, float]:
    if model != LOGISTIC:
        error = score - y
        return error * error, error + error
    zero, one = np.float32(0), np.float32(1)  # A Python float would widen float32.
    tail = np.exp(-abs(score))
    loss = max(score, zero) + np.log(one + tail) - y * score
    return loss, max(tail, np.float32(score >= 0)) / (one + tail) - y


@jit
def to_residuals(model: int, scores: Array, y: Array, weights: Array) -> float:
    """Turn the first len(y) columns of `scores` into residuals, and return their loss."""
    zero, one = y.dtype.type(0), y.dtype.type(1)
    total_loss, first = zero, scores[0]
    if model != SOFTMAX:
        for i in range(len(y)):
            weight = weights[i] if len(weights) else one
            loss, residual = loss_and_residual(model, first[i], y[i])
            total_loss += weight * loss
            first[i] = weight * residual
        return total_loss
    for i in range(len(y)):
        weight, label, top, total = weights[i] if len(weights) else one, int(y[i]), first[i], zero
        for k in range(len(scores)):
            top = max(top, scores[k, i])
        label_score = scores[label, i] - top
        for k in range(len(scores)):
            scores[k, i] = np.exp(scores[k, i] - top)
            total += scores[k, i]
        for k in range(len(scores)):
            scores[k, i] *= weight / total
        scores[label, i] -= weight
        total_loss += weight * (np.log(total) - label_score)
    return total_loss


@jit
def row_by_row(problem: Problem, start: int, stop: int) -> tuple[float, Array, Array]:
    model, _, X, y, W, b, weights = problem
    total_loss, dW, db, intercept = 0.0, np.zeros_like(W), 0.0, b[0]
    for i in range(np.uint64(start), np.uint64(stop)):  # Unsigned: no test for negative indices.
        score = intercept
        for j in range(X.shape[1]):
            score += X[i, j] * W[0, j]
        loss, residual = loss_and_residual(model, score, y[i])
        if len(weights):
            loss, residual = weights[i] * loss, weights[i] * residual
        total_loss += loss
        db += residual
        for j in range(X.shape[1]):
            dW[0, j] += residual * X[i, j]
    return total_loss, dW, np.full(1, db)


@jit
def block_by_block(problem: Problem, start: int, stop: int) -> tuple[float, Array, Array]:
    model, by_column, X, y, W, b, weights = problem
    n_classes, n_features = W.shape
    block_size = COLUMN_BLOCK_SAMPLES if by_column else max(1, ROW_BLOCK_BYTES // X[0].nbytes)
    loss, dW, db = 0.0, np.zeros_like(W), np.zeros(n_classes)
    scores = np.empty((n_classes, min(block_size, stop - start)), X.dtype)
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
    return loss, dW, db


@jit
def serial(problem: Problem, scale: float, start: int, stop: int) -> tuple[float, Array, Array]:
    model, by_column = problem[:2]
    if by_column or model == SOFTMAX:
        loss, dW, db = block_by_block(problem, start, stop)
    else:
        loss, dW, db = row_by_row(problem, start, stop)
    dW *= scale
    db *= scale
    return loss * scale, dW, db


@numba.njit(parallel={"prange": True}, **OPTIONS)
def parallel(problem: Problem, scale: float, n_parts: int) -> tuple[float, Array, Array]:
    model, by_column, X, y, W, b, weights = problem  # prange cannot capture a tuple of arrays.
    losses, dbs = np.empty(n_parts), np.empty((n_parts, len(b)))
    dWs = np.empty((n_parts, *W.shape), W.dtype)
    for index in numba.prange(n_parts):
        part = np.int64(index)
        start, stop = len(y) * part // n_parts, len(y) * (part + 1) // n_parts
        losses[part], dWs[part], dbs[part] = serial(
            (model, by_column, X, y, W, b, weights), scale, start, stop
        )
    for part in range(1, n_parts):
        add_multiple(dWs[0].ravel(), 1, dWs[part].ravel())
    return losses.sum(), dWs[0], dbs.sum(axis=0)
