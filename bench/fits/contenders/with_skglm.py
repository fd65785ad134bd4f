"""skglm's solvers that fit an intercept. It has no softmax."""

from typing import Any

import numpy as np
from skglm import ElasticNet, SparseLogisticRegression

from bench.fits.contenders import MAX_ITER, Fitter, Rank, Solver, model_of
from bench.fits.task import Model, Task

COMPILES_ON_FIRST_USE = True


def solvers(task: Task) -> list[Solver]:
    if task.is_softmax or not task.strength:
        return []
    name = "prox-newton" if task.is_logistic else "anderson-cd"
    rank = Rank.LIKELY if task.l1_ratio else Rank.UNLIKELY
    return [Solver(name, 1e-4, rank, is_threaded=False)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    X = X.tocsc().astype(float) if task.is_sparse else np.asfortranarray(X, dtype=float)
    y = y.astype(float)
    estimator = SparseLogisticRegression if task.is_logistic else ElasticNet

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        alpha = task.strength / task.n_samples
        return model_of(estimator(alpha, task.l1_ratio, tol=tol, max_iter=MAX_ITER).fit(X, y))

    return fit
