"""The public estimators. Without a tolerance they run on their defaults."""

import math
from typing import Any

import numpy as np

import fastreg
from bench.fits.contenders import Fitter, fold_models_of, model_of
from bench.fits.task import N_FOLDS, Model, Task

TAKES_FRAMES = True
ESTIMATORS = {
    "logistic": fastreg.LogisticRegression,
    "ridge": fastreg.Ridge,
    "linear": fastreg.LinearRegression,
}


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        estimator = _estimator(task, {"tol": tol} if tol else {})
        if task.job == "path":
            path = fastreg.regularization_path(estimator, X, y)
            return Model(path.coefs, path.intercepts)
        estimator.fit(X, y)
        if task.job == "summary":
            table = fastreg.summary(estimator, X, y)
            str(table)
            return Model(table.coef[..., 1:], table.coef[..., 0], std_err=table.std_err)
        return fold_models_of(estimator) if task.job == "cv" else model_of(estimator)

    return fit


def default_strengths(task: Task, X: Any, y: Any) -> tuple[float, ...]:
    """The grid that a path derives from the data."""
    penalties = fastreg.regularization_path(_estimator(task, {}), X, y).penalties
    return tuple((1 / penalties if task.is_logistic else task.n_samples * penalties).tolist())


def _estimator(task: Task, settings: dict[str, Any]) -> Any:
    if task.job in ("l2", "fixed effects"):
        return ESTIMATORS[task.model](**settings)
    if task.job == "summary":
        return fastreg.LogisticRegression(C=math.inf, **settings)
    if task.job == "cv":
        Cs = np.reciprocal(task.strengths)
        return fastreg.LogisticRegressionCV(
            Cs=Cs, l1_ratios=[task.l1_ratio], cv=N_FOLDS, **settings
        )
    if task.is_logistic:
        return fastreg.LogisticRegression(C=1 / task.strength, l1_ratio=task.l1_ratio, **settings)
    return fastreg.ElasticNet(task.strength / task.n_samples, l1_ratio=task.l1_ratio, **settings)
