"""The public estimators. Without a tolerance they run on their defaults."""

from typing import Any

import fastreg
from bench.fits.contenders import Fitter, model_of
from bench.fits.task import Model, Task

ESTIMATORS = {
    "logistic": fastreg.LogisticRegression,
    "ridge": fastreg.Ridge,
    "linear": fastreg.LinearRegression,
}


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    estimator = ESTIMATORS[task.model]

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        return model_of((estimator(tol=tol) if tol else estimator()).fit(X, y))

    return fit
