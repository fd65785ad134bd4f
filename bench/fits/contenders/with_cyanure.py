"""cyanure's default solver and its accelerated ones. Its tolerance is a relative duality gap."""

import logging
from typing import Any

import numpy as np
from cyanure.estimators import Classifier, Regression

from bench.fits.contenders import Fitter, Rank, Solver
from bench.fits.task import Model, Task

MAX_EPOCHS = 5000  # It allocates its log for all of them.

logging.disable(logging.INFO)  # It announces every softmax fit.


def solvers(task: Task) -> list[Solver]:
    if not task.strength:
        return []
    return [
        Solver("auto", 1e-3, Rank.POSSIBLE),
        Solver("qning-ista", 1e-3, Rank.UNLIKELY),
        Solver("catalyst-miso", 1e-3, Rank.UNLIKELY, is_threaded=False),
    ]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    X = X if task.is_sparse else np.ascontiguousarray(X)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        settings = {
            "lambda_1": task.strength / task.n_samples,
            "solver": solver,
            "tol": tol,
            "max_iter": MAX_EPOCHS,
            "n_threads": n_threads,
            "verbose": False,
        }
        if task.is_logistic:
            fitted = Classifier(loss="logistic", **settings).fit(X, y)
        else:
            fitted = Regression(**settings).fit(X, y)
        return Model(fitted.coef_.T, fitted.intercept_)

    return fit
