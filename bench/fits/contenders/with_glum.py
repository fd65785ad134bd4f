"""glum's solvers. It has no softmax."""

from typing import Any

import numpy as np
import tabmat
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV

from bench.fits.contenders import (
    MAX_HESSIAN_SIZE,
    MAX_ITER,
    SMALL_HESSIAN_SIZE,
    Fitter,
    Rank,
    Solver,
    model_of,
)
from bench.fits.task import Model, Task, split

TAKES_FRAMES = True


def solvers(task: Task) -> list[Solver]:
    if task.is_softmax:
        return []
    if task.job == "summary":
        return [Solver("irls-ls", 1e-5, Rank.FAVOURITE)] if task.factor_starts else []
    found = _fit_solvers(task)
    if task.job == "cv":
        return [one._replace(threads_first=True) for one in found if one.tol]
    return found


def _fit_solvers(task: Task) -> list[Solver]:
    if task.l1_ratio:
        is_narrow = task.n_parameters <= MAX_HESSIAN_SIZE
        is_suited = task.job == "l1" and task.n_parameters <= SMALL_HESSIAN_SIZE
        rank = Rank.FAVOURITE if is_suited else Rank.POSSIBLE
        return [Solver("irls-cd", 1e-3, rank)] if is_narrow else []
    found = [Solver("lbfgs", 1e-4, Rank.POSSIBLE)]
    if task.n_parameters <= MAX_HESSIAN_SIZE:
        is_suited = task.factor_starts and task.n_parameters <= SMALL_HESSIAN_SIZE
        rank = Rank.FAVOURITE if is_suited else Rank.LIKELY
        found += [Solver("irls-ls", 1e-3, rank), Solver("irls-cd", 1e-3, Rank.POSSIBLE)]
        if not task.is_logistic:
            found.append(Solver("closed-form", None, Rank.LIKELY))
    return found


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    X = tabmat.SparseMatrix(X.tocsc()) if task.is_sparse and not task.factor_starts else X
    y = np.asarray(y, dtype=float if task.factor_starts else X.dtype)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        settings = {"family": "binomial" if task.is_logistic else "normal", "max_iter": MAX_ITER}
        settings |= {"l1_ratio": task.l1_ratio, "solver": solver, "gradient_tol": tol}
        if task.job == "cv":
            search = GeneralizedLinearRegressorCV(
                alphas=task.alphas, cv=split(task, y), n_jobs=n_threads, **settings
            ).fit(X, y)
            return Model(search.coef_path_, search.intercept_path_)
        estimator = GeneralizedLinearRegressor(
            alpha=task.alphas[0], drop_first=task.job == "summary", **settings
        )
        model = model_of(estimator.fit(X, y))
        if task.job != "summary":
            return model
        std_err = estimator.std_errors(X, y, dispersion=1.0, robust=False)
        # glum multiplies the covariance by n / (n - k).
        return model._replace(std_err=std_err * np.sqrt(1 - len(std_err) / len(y)))

    return fit
