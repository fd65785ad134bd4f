"""The solvers that scikit-learn-intelex replaces; for the rest it calls scikit-learn."""

from typing import Any

from sklearnex.linear_model import LinearRegression, LogisticRegression, Ridge

from bench.fits.contenders import MAX_HESSIAN_SIZE, MAX_ITER, Fitter, Rank, Solver, model_of
from bench.fits.contenders.with_sklearn import one_vs_rest
from bench.fits.task import Model, Task


def solvers(task: Task) -> list[Solver]:
    if task.is_sparse:
        return []
    if task.is_logistic:
        return [Solver("lbfgs", 1e-5, Rank.LIKELY), Solver("newton-cg", 1e-4, Rank.POSSIBLE)]
    if task.n_features > MAX_HESSIAN_SIZE:
        return []
    return [Solver("normal equations", None, Rank.LIKELY)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        if task.is_logistic:
            estimator = LogisticRegression(solver=solver, tol=tol, max_iter=MAX_ITER)
        else:
            estimator = Ridge(task.strength) if task.strength else LinearRegression()
        estimator.n_jobs = n_threads
        if task.job == "tags":  # It has threads of its own.
            return one_vs_rest(estimator, X, y, 1)
        return model_of(estimator.fit(X, y))

    return fit
