"""Every solver of scikit-learn."""

from typing import Any

from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from bench.fits.contenders import (
    MAX_HESSIAN_SIZE,
    MAX_ITER,
    SMALL_HESSIAN_SIZE,
    Fitter,
    Rank,
    Solver,
    model_of,
)
from bench.fits.task import Model, Task

# liblinear penalises the intercept. A larger constant column makes that matter less, but slows it.
INTERCEPT_SCALING = 30
RANK_CUTOFF = 1e-15  # The default drops columns whose units are merely small.


def solvers(task: Task) -> list[Solver]:
    return _logistic_solvers(task) if task.is_logistic else _squares_solvers(task)


def _logistic_solvers(task: Task) -> list[Solver]:
    is_small = task.n_parameters <= SMALL_HESSIAN_SIZE
    found = [
        Solver("newton-cg", 1e-5, Rank.LIKELY if is_small else Rank.FAVOURITE),
        Solver("lbfgs", 1e-5, Rank.LIKELY),
        Solver("sag", 1e-2, Rank.UNLIKELY, is_threaded=False),
        Solver("saga", 1e-2, Rank.UNLIKELY, is_threaded=False),
    ]
    if task.n_parameters <= MAX_HESSIAN_SIZE:
        found.append(Solver("newton-cholesky", 1e-4, Rank.FAVOURITE if is_small else Rank.UNLIKELY))
    if not task.is_softmax:
        found.append(Solver("liblinear", 1e-4, Rank.POSSIBLE, is_threaded=False))
        found.append(Solver("liblinear-dual", 1e-1, Rank.UNLIKELY, is_threaded=False))
    return found


def _squares_solvers(task: Task) -> list[Solver]:
    found = [
        Solver("sparse_cg", 1e-3, Rank.LIKELY),
        Solver("lsqr", 1e-3, Rank.LIKELY),
        Solver("sag", 1e-2, Rank.UNLIKELY, is_threaded=False),
    ]
    if not task.is_sparse:  # The others fit no intercept on sparse X.
        found.append(Solver("cholesky", None, Rank.FAVOURITE))
        found.append(Solver("svd", None, Rank.POSSIBLE))
        found.append(Solver("saga", 1e-2, Rank.UNLIKELY, is_threaded=False))
    if task.model == "linear" and not task.is_sparse:
        found.append(Solver("LinearRegression", None, Rank.LIKELY))
    return found


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        settings = {"tol": tol or 0.0, "max_iter": MAX_ITER, "random_state": 0}
        if solver.startswith("liblinear"):
            settings |= {"dual": solver.endswith("dual"), "intercept_scaling": INTERCEPT_SCALING}
        if task.is_logistic:
            estimator = LogisticRegression(solver=solver.removesuffix("-dual"), **settings)
        elif solver == "LinearRegression":
            estimator = LinearRegression(tol=RANK_CUTOFF)
        else:
            estimator = Ridge(task.l2, solver=solver, **settings)
        return model_of(estimator.fit(X, y))

    return fit
