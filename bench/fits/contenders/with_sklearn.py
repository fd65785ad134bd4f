"""Every solver of scikit-learn."""

from typing import Any

import numpy as np
from sklearn.linear_model import (
    ElasticNet,
    LassoLars,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
)

from bench.fits.contenders import (
    MAX_HESSIAN_SIZE,
    MAX_ITER,
    SMALL_HESSIAN_SIZE,
    Fitter,
    Rank,
    Solver,
    fold_models_of,
    model_of,
)
from bench.fits.task import N_FOLDS, Model, Task

RANK_CUTOFF = 1e-15  # The default drops columns whose units are merely small.


def solvers(task: Task) -> list[Solver]:
    if task.is_logistic:
        found = _l1_logistic_solvers(task) if task.l1_ratio else _logistic_solvers(task)
    else:
        found = _lasso_solvers(task) if task.l1_ratio else _squares_solvers(task)
    # Whatever the solver, folds can run side by side.
    return [one._replace(is_threaded=True) for one in found] if task.job == "cv" else found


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


def _l1_logistic_solvers(task: Task) -> list[Solver]:
    found = [Solver("saga", 1e-2, Rank.UNLIKELY, is_threaded=False)]
    if task.l1_ratio == 1 and not task.is_softmax:
        found.append(Solver("liblinear", 1e-6, Rank.POSSIBLE, is_threaded=False))
    return found


def _lasso_solvers(task: Task) -> list[Solver]:
    found = [Solver("cyclic", 1e-4, Rank.LIKELY), Solver("random", 1e-4, Rank.POSSIBLE)]
    if not task.is_sparse and task.n_features <= min(task.n_samples, MAX_HESSIAN_SIZE):
        found.append(Solver("precompute", 1e-4, Rank.FAVOURITE))
    if not task.is_sparse and task.l1_ratio == 1:
        found.append(Solver("LassoLars", None, Rank.POSSIBLE))
    return found


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    if task.l1_ratio and not task.is_logistic:
        X = X.tocsc() if task.is_sparse else np.asfortranarray(X)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        settings = {"tol": tol or 0.0, "max_iter": MAX_ITER, "random_state": 0}
        build = _classifier if task.is_logistic else _regressor
        estimator = build(task, solver, settings)
        if task.job == "cv":
            return fold_models_of(estimator.set_params(n_jobs=n_threads).fit(X, y))
        return model_of(estimator.fit(X, y))

    return fit


def _classifier(task: Task, solver: str, settings: dict[str, Any]) -> Any:
    settings = settings | {"solver": solver.removesuffix("-dual")}
    if solver.startswith("liblinear"):
        settings |= {"dual": solver.endswith("dual"), "intercept_scaling": _intercept_scaling(task)}
    if task.job != "cv":
        return LogisticRegression(C=1 / task.strength, l1_ratio=task.l1_ratio, **settings)
    return LogisticRegressionCV(
        Cs=np.reciprocal(task.strengths),
        l1_ratios=[task.l1_ratio],
        cv=N_FOLDS,
        scoring="neg_log_loss",
        use_legacy_attributes=False,
        **settings,
    )


def _intercept_scaling(task: Task) -> float:
    """liblinear penalises the intercept. A larger constant column hides that, but slows it."""
    strength_per_row = task.strengths[0] / task.n_samples
    return max(30, 5e4 * strength_per_row if task.l1_ratio else 100 * strength_per_row**0.5)


def _regressor(task: Task, solver: str, settings: dict[str, Any]) -> Any:
    if solver == "LinearRegression":
        return LinearRegression(tol=RANK_CUTOFF)
    if not task.l1_ratio:
        return Ridge(task.strength, solver=solver, **settings)
    alpha = task.strength / task.n_samples
    if solver == "LassoLars":
        return LassoLars(alpha, max_iter=MAX_ITER, fit_path=False)
    variant = {"precompute": True} if solver == "precompute" else {"selection": solver}
    return ElasticNet(alpha, l1_ratio=task.l1_ratio, **variant, **settings)
