"""The objective that scikit-learn's linear models minimise, without a penalty."""

from functools import partial

import numpy as np
from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss, HalfSquaredError
from sklearn.linear_model._linear_loss import LinearModelLoss

from bench.kernels.problems import Case, Data, direction
from bench.timing import Call


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    X, y, w, b, weights = data
    y = y.astype(case.dtype, copy=False)
    if case.model == "softmax":
        base_loss = HalfMultinomialLoss(n_classes=case.n_classes)
        coef = np.asfortranarray(np.column_stack([w, b]))
    else:
        base_loss = HalfBinomialLoss() if case.model == "logistic" else HalfSquaredError()
        coef = np.append(w, b).astype(case.dtype)
    objective = LinearModelLoss(base_loss, fit_intercept=True)
    if case.kind == "hessp":  # it keeps the curvature of one point, whose cost is not timed
        _, hessp = objective.gradient_hessian_product(coef, X, y, weights, n_threads=n_threads)
        v = (2 if case.model == "squared" else 1) * direction(case).reshape(coef.shape)
        return partial(hessp, v)

    def call() -> tuple[object, ...]:
        loss, gradient = objective.loss_gradient(coef, X, y, weights, n_threads=n_threads)
        if case.model == "squared":
            loss, gradient = 2 * loss, 2 * gradient
        return loss, gradient[..., :-1], gradient[..., -1]

    return call
