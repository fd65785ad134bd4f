"""The losses in lean NumPy: in place, in buffers made beforehand. X may be a SciPy CSR array."""

import numpy as np

from bench.kernels.problems import Case, Data
from bench.timing import Call

SOFTPLUS_CAP = 40.0  # Beyond it softplus(z) is z, and exp has not yet overflowed.


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    weights = data.sample_weight
    scale = 1 / (case.n_samples if weights is None else float(weights.sum()))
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
    X, y, w, b, weights = data
    X_t, is_sparse = X.T, case.layout == "csr"
    weighted_y = y if weights is None else y * weights
    buffers = tuple(np.empty((3, case.n_samples), case.dtype))

    def call() -> tuple[object, ...]:
        scores, residual, softplus = buffers
        scores = X @ w if is_sparse else np.dot(X, w, scores)
        scores += b
        np.exp(np.minimum(scores, SOFTPLUS_CAP, out=residual), residual)
        residual /= np.add(residual, 1.0, softplus)
        residual -= y
        np.maximum(np.log(softplus, softplus), scores, out=softplus)
        if weights is None:
            loss = np.add.reduce(softplus)
        else:
            loss = softplus.dot(weights)
            residual *= weights
        dw = X_t.dot(residual)
        dw *= scale
        return (loss - weighted_y.dot(scores)) * scale, dw, np.add.reduce(residual) * scale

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
