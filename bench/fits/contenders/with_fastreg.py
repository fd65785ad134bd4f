"""The public estimators. Without a tolerance they run on their defaults."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np

import fastreg
from bench.fits.contenders import Fitter, fold_models_of, model_of, stacked
from bench.fits.task import LOO_STRENGTHS, N_FOLDS, Model, Task, split

TAKES_FRAMES = True
HELD_OUT_TOLERANCE = 3e-3  # An error in a prediction goes as the root of the gap.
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
        if task.job != "cv":
            return model_of(estimator)
        if task.is_logistic:
            return fold_models_of(estimator)
        return Model(None, None, recover=partial(_fold_paths, task, estimator, X, y))

    return fit


def default_strengths(task: Task, X: Any, y: Any) -> tuple[float, ...]:
    """The grid that a path or a search derives from the data."""
    estimator = _estimator(task, {})
    if task.job == "path":
        penalties = fastreg.regularization_path(estimator, X, y).penalties
    else:
        with warnings.catch_warnings(action="ignore"):
            penalties = getattr(estimator.fit(X, y), "Cs_" if task.is_logistic else "alphas_")
    return tuple((1 / penalties if task.is_logistic else task.n_fitted * penalties).tolist())


def _fold_paths(task: Task, search: Any, X: Any, y: Any) -> Model:
    """They must give the held-out errors that the search found."""
    plain, models = fastreg.ElasticNet(l1_ratio=task.l1_ratio, tol=search.tol), []
    for (train, test), found in zip(split(task, y), search.mse_path_.T, strict=True):
        path = fastreg.regularization_path(plain, X[train], y[train], penalties=search.alphas_)
        errors = X[test] @ path.coefs.T + path.intercepts - y[test, None]
        np.testing.assert_allclose(found, (errors**2).mean(axis=0), HELD_OUT_TOLERANCE)
        models.append(Model(path.coefs, path.intercepts))
    return stacked(models)


def _estimator(task: Task, settings: dict[str, Any]) -> Any:
    if task.job in ("l2", "fixed effects", "tags", "targets"):
        return ESTIMATORS[task.model](**settings)
    if task.job == "summary":
        return fastreg.LogisticRegression(C=math.inf, **settings)
    if task.job == "loo":
        return fastreg.RidgeCV(LOO_STRENGTHS)
    if task.job == "cv":
        return _search(task, settings | {"cv": N_FOLDS})
    if task.is_logistic:
        return fastreg.LogisticRegression(C=1 / task.strength, l1_ratio=task.l1_ratio, **settings)
    return fastreg.ElasticNet(task.alphas[-1], l1_ratio=task.l1_ratio, **settings)


def _search(task: Task, settings: dict[str, Any]) -> Any:
    if not task.has_default_grid:
        grid = (
            {"Cs": np.reciprocal(task.strengths)} if task.is_logistic else {"alphas": task.alphas}
        )
        settings = settings | grid
    if task.is_logistic:
        return fastreg.LogisticRegressionCV(l1_ratios=[task.l1_ratio], **settings)
    return fastreg.ElasticNetCV(l1_ratio=task.l1_ratio, **settings)
