"""The losses in lean NumPy: in place, in buffers made beforehand. X may be a SciPy CSR array."""

from typing import Any

import numpy as np

from bench.kernels.problems import Case, Data, direction
from bench.timing import Call, best_seconds

SOFTPLUS_CAP = 40.0  # Beyond it softplus(z) is z, and exp has not yet overflowed.


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    weights = data.sample_weight
    scale = 1 / (case.n_samples if weights is None else float(weights.sum()))
    if case.kind == "hessp":  # BLAS may be slower on one thin product than on two with vectors
        calls = [hessian_product(case, data, scale, stacks) for stacks in (False, True)]
        return min(calls, key=lambda call: min(best_seconds(call, 0.01) for _ in range(2)))
    if case.kind == "accumulate":
        return sparse_batch(case, data)
    return {"logistic": logistic, "softmax": softmax, "squared": squared}[case.model](
        case, data, scale
    )


def squared(case: Case, data: Data, scale: float) -> Call:
    X, y, w, b, weights = data
    X_t, is_sparse = X.T, case.layout == "csr"
    scores, weighted = np.empty((2, case.n_samples), case.dtype)

    def call() -> tuple[object, ...]:
        error = X @ w if is_sparse else np.dot(X, w, scores)
        error += b
        error -= y
        residual = error if weights is None else np.multiply(error, weights, weighted)
        dw = X_t.dot(residual)
        dw *= 2 * scale
        return residual.dot(error) * scale, dw, np.add.reduce(residual) * (2 * scale)

    return call


def logistic(case: Case, data: Data, scale: float) -> Call:
    """Several models have a row of scores each."""
    X, y, w, b, weights = data
    X_t, is_sparse = X.T, case.layout == "csr"
    weighted_y = y if weights is None else y * weights
    buffers = tuple(np.empty((3, *np.shape(b), case.n_samples), case.dtype))
    b = b[:, None] if case.n_models > 1 else b

    def call() -> tuple[object, ...]:
        scores, residual, softplus = buffers
        scores = X @ w if is_sparse else np.dot(w, X_t, scores)
        scores += b
        np.exp(np.minimum(scores, SOFTPLUS_CAP, out=residual), residual)
        residual /= np.add(residual, 1.0, softplus)
        residual -= y
        np.maximum(np.log(softplus, softplus), scores, out=softplus)
        if weights is None:
            loss = np.add.reduce(softplus, -1)
        else:
            loss = softplus.dot(weights)
            residual *= weights
        dw = X_t.dot(residual) if is_sparse else residual.dot(X)
        dw *= scale
        return (loss - scores.dot(weighted_y)) * scale, dw, np.add.reduce(residual, -1) * scale

    return call


def softmax(case: Case, data: Data, scale: float) -> Call:
    X, y, W, b, weights = data
    X_t, is_sparse = X.T, case.layout == "csr"
    W_t, b_column = np.ascontiguousarray(W.T), b[:, None]
    # Class-major, because NumPy reduces a short contiguous axis slowly.
    buffer = np.empty((case.n_classes, case.n_samples), case.dtype)
    cells = buffer.ravel()
    labelled = np.ravel_multi_index((y, np.arange(case.n_samples)), buffer.shape)
    totals, losses = np.empty((2, case.n_samples), case.dtype)
    sample_scale = 1.0 if weights is None else weights

    def call() -> tuple[object, ...]:
        scores = np.add((X @ W_t).T if is_sparse else np.dot(W, X_t, buffer), b_column, buffer)
        scores -= np.maximum.reduce(scores, axis=0, out=totals)
        label_scores = cells.take(labelled)
        residual = np.exp(scores, scores)
        np.add.reduce(residual, axis=0, out=totals)
        np.subtract(np.log(totals, losses), label_scores, losses)
        residual *= np.divide(sample_scale, totals, totals)
        cells[labelled] -= sample_scale
        dW = (X_t @ residual.T).T if is_sparse else residual.dot(X)
        dW *= scale
        loss = np.add.reduce(losses) if weights is None else losses.dot(weights)
        return loss * scale, dW, np.add.reduce(residual, axis=1) * scale

    return call


def hessian_product(case: Case, data: Data, scale: float, stacks: bool) -> Call:
    """From the parameters, as `hessp(theta, v)` must. `stacks` makes one forward product of two."""
    X, _, w, b, weights = data
    k, v = case.n_classes, direction(case)
    coef = np.vstack([v[:, :-1], w])
    intercepts = np.append(v[:, -1], b).astype(case.dtype)[:, None]
    buffer = np.empty((2 * k, case.n_samples), case.dtype)
    X_t, change, scores, totals = X.T, buffer[:k], buffer[k:], np.empty_like(buffer[0])
    parts = [slice(k)] if case.model == "squared" else [slice(k), slice(k, None)]
    parts = [slice(k * len(parts))] if stacks else parts

    def call() -> Any:
        for part in parts:
            np.add(np.dot(coef[part], X_t, buffer[part]), intercepts[part], buffer[part])
        if case.model == "logistic":  # p (1 - p) = e / (1 + e)^2, with e = exp(-|z|)
            np.exp(np.negative(np.abs(scores, scores), scores), scores)
            np.multiply(change, scores, change)
            np.divide(change, np.square(np.add(scores, 1.0, scores), scores), change)
        elif case.model == "softmax":
            np.exp(np.subtract(scores, np.maximum.reduce(scores, out=totals), scores), scores)
            np.divide(scores, np.add.reduce(scores, out=totals), scores)
            np.subtract(change, np.einsum("kn,kn->n", scores, change, out=totals), change)
            np.multiply(change, scores, change)
        if weights is not None:
            np.multiply(change, weights, change)
        product = np.column_stack([change.dot(X), np.add.reduce(change, 1)])
        return product * (2 * scale if case.model == "squared" else scale)

    return call


def sparse_batch(case: Case, data: Data) -> Call:
    """Adds only into the stored columns, so its time follows the stored values too."""
    X, y, w, b, _ = data
    dw, db = np.zeros_like(w), np.zeros(())

    def call() -> tuple[object, ...]:
        scores = X @ w
        scores += b
        if case.model == "squared":
            scores -= y
            loss, residual = scores.dot(scores), 2 * scores
        else:
            softplus = np.logaddexp(0, scores)
            loss, residual = softplus.sum() - y.dot(scores), np.exp(scores - softplus) - y
        np.add.at(dw, X.indices, X.data * residual.repeat(np.diff(X.indptr)))
        return loss, dw, np.add(db, residual.sum(), db)

    return call
