"""PyTorch with gradients written by hand, which is faster than autograd."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.kernels.problems import Case, Data
from bench.timing import Call

ACTIVATIONS: dict[str, Any] = {
    "sigmoid": torch.sigmoid,
    "log_sigmoid": functional.logsigmoid,
    "softmax": partial(torch.softmax, dim=1),
    "log_softmax": partial(torch.log_softmax, dim=1),
}
SOFTPLUS_CAP = 40.0  # The default of 20 is too coarse for float64.


def use_threads(n_threads: int) -> None:
    torch.set_num_threads(n_threads)
    torch.set_grad_enabled(False)  # Here, since only a process that is timed comes here.


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    if case.is_activation:
        return partial(ACTIVATIONS[case.function], torch.from_numpy(data.X))
    data = data._replace(b=np.asarray(data.b, case.dtype))
    data = Data(*(None if array is None else torch.from_numpy(array) for array in data))
    X, _, w, b, weights = data
    if case.function == "logistic_proba":
        return lambda: torch.addmv(b, X, w).sigmoid_()
    if case.function == "softmax_proba":
        b_column, X_t = b[:, None], X.T
        return lambda: torch.addmm(b_column, w, X_t).softmax(0).T
    scale = 1 / (case.n_samples if weights is None else float(weights.sum()))
    if case.kind == "models":
        return logistic_models(case, data, scale)
    return {"logistic": logistic, "softmax": softmax, "squared": squared}[case.model](
        case, data, scale
    )


def squared(case: Case, data: Data, scale: float) -> Call:
    X, y, w, b, weights = data
    X_t, error, weighted = X.T, torch.empty_like(y), torch.empty_like(y)

    def call() -> tuple[object, ...]:
        torch.sub(b, y, out=error).addmv_(X, w)
        residual = error if weights is None else torch.mul(error, weights, out=weighted)
        dw = X_t.mv(residual).mul_(2 * scale)
        return residual.dot(error).item() * scale, dw, residual.sum().item() * 2 * scale

    return call


def logistic(case: Case, data: Data, scale: float) -> Call:
    X, y, w, b, weights = data
    X_t, scores, softplus = X.T, torch.empty_like(y), torch.empty_like(y)

    def call() -> tuple[object, ...]:
        torch.addmv(b, X, w, out=scores)
        functional.softplus(scores, threshold=SOFTPLUS_CAP, out=softplus)  # type: ignore[call-arg]
        losses = softplus.addcmul_(y, scores, value=-1)
        loss = losses.sum() if weights is None else losses.dot(weights)
        residual = scores.sigmoid_().sub_(y)
        if weights is not None:
            residual.mul_(weights)
        return loss.item() * scale, X_t.mv(residual).mul_(scale), residual.sum().item() * scale

    return call


def logistic_models(case: Case, data: Data, scale: float) -> Call:
    X, y, W, b, _ = data
    X_t, b_column = X.T, b[:, None]
    scores, softplus = X.new_empty(2, case.n_models, case.n_samples)

    def call() -> tuple[object, ...]:
        torch.addmm(b_column, W, X_t, out=scores)
        functional.softplus(scores, threshold=SOFTPLUS_CAP, out=softplus)  # type: ignore[call-arg]
        losses = softplus.sum(1).addmv_(scores, y, alpha=-1)
        residual = scores.sigmoid_().sub_(y)
        return losses.mul_(scale), residual.mm(X).mul_(scale), residual.sum(1).mul_(scale)

    return call


def softmax(case: Case, data: Data, scale: float) -> Call:
    X, y, W, b, weights = data
    X_t, b_column, labels = X.T, b[:, None], y[None, :]
    scores = X.new_empty(case.n_classes, case.n_samples)  # Class-major is the faster order.
    totals = X.new_empty(case.n_samples)
    sample_scale = torch.ones_like(totals) if weights is None else weights
    label_terms = -sample_scale[None, :]

    def call() -> tuple[object, ...]:
        torch.addmm(b_column, W, X_t, out=scores)
        scores.sub_(torch.amax(scores, 0, out=totals))
        label_scores = scores.gather(0, labels)[0]
        torch.sum(scores.exp_(), 0, out=totals)
        residual = scores.mul_(sample_scale / totals).scatter_add_(0, labels, label_terms)
        loss = totals.log_().sub_(label_scores).dot(sample_scale)
        return loss.item() * scale, residual.mm(X).mul_(scale), residual.sum(1).mul_(scale)

    return call
