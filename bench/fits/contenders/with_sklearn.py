"""Every solver of scikit-learn."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
from sklearn.linear_model import (
    ElasticNet,
    ElasticNetCV,
    LassoLars,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
    enet_path,
)
from sklearn.multiclass import OneVsRestClassifier

from bench.fits.contenders import (
    MAX_HESSIAN_SIZE,
    MAX_ITER,
    SMALL_HESSIAN_SIZE,
    Fitter,
    Rank,
    Solver,
    centred_path,
    fold_models_of,
    model_of,
    stacked,
)
from bench.fits.task import LOO_STRENGTHS, N_FOLDS, Model, Task, split
from bench.timing import thread_pools

RANK_CUTOFF = 1e-15  # The default drops columns whose units are merely small.


def solvers(task: Task) -> list[Solver]:
    if task.job == "loo":
        return [Solver("auto", None, Rank.FAVOURITE), Solver("svd", None, Rank.POSSIBLE)]
    if task.job == "path" and task.is_logistic:
        return []
    if task.is_logistic:
        found = _l1_logistic_solvers(task) if task.l1_ratio else _logistic_solvers(task)
    else:
        found = _lasso_solvers(task) if task.l1_ratio else _squares_solvers(task)
    if task.job in ("cv", "tags"):  # Whatever the solver, its fits can run side by side.
        return [one._replace(is_threaded=True, threads_first=True) for one in found]
    return found


def _logistic_solvers(task: Task) -> list[Solver]:
    is_small = task.n_parameters <= SMALL_HESSIAN_SIZE and task.job != "tags"
    # Weak penalties and rare tags leave a small objective, and so need a smaller gradient.
    tol = 1e-7 if task.job == "tags" else 1e-5 * min(1, task.strength**0.5)
    found = [
        Solver("newton-cg", tol, Rank.LIKELY if is_small else Rank.FAVOURITE),
        Solver("lbfgs", tol, Rank.LIKELY),
        Solver("sag", 1e-2, Rank.UNLIKELY, is_threaded=False),
        Solver("saga", 1e-2, Rank.UNLIKELY, is_threaded=False),
    ]
    if task.job == "tags":
        found[:2] = [Solver("lbfgs", tol, Rank.LIKELY), Solver("newton-cg", 1e-6, Rank.LIKELY)]
    if task.n_parameters <= MAX_HESSIAN_SIZE:
        rank = Rank.FAVOURITE if is_small else Rank.UNLIKELY
        found.append(Solver("newton-cholesky", 1e-4 if task.job == "l2" else 1e-5, rank))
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
    if task.job != "l1" and task.is_sparse:  # Its public path fits no intercept there.
        return []
    found = [Solver("cyclic", 1e-4, Rank.LIKELY), Solver("random", 1e-4, Rank.POSSIBLE)]
    if not task.is_sparse and task.n_features <= min(task.n_samples, MAX_HESSIAN_SIZE):
        found.append(Solver("precompute", 1e-4, Rank.FAVOURITE))
    if not task.is_sparse and task.l1_ratio == 1 and task.job == "l1":
        found.append(Solver("LassoLars", None, Rank.POSSIBLE))
    return found


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    if task.l1_ratio and not task.is_logistic:
        X = X.tocsc() if task.is_sparse else np.asfortranarray(X)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        settings = {"tol": tol or 0.0, "max_iter": MAX_ITER, "random_state": 0}
        if task.job in ("path", "cv") and not task.is_logistic:
            return _lasso_paths(task, X, y, settings | _variant(solver), n_threads)
        build = _classifier if task.is_logistic else _regressor
        estimator = build(task, solver, settings)
        if task.job == "cv":
            with _forked_jobs():
                return fold_models_of(estimator.set_params(n_jobs=n_threads).fit(X, y))
        if task.job == "tags":
            with _forked_jobs():
                return one_vs_rest(estimator, X, y, n_threads)
        return model_of(estimator.fit(X, y))

    return fit


@contextmanager
def _forked_jobs() -> Iterator[None]:
    """Forks start at once, where joblib's default processes take seconds for each attempt."""
    gc.freeze()  # Or joblib collects all garbage first, and each fork copies the heap.
    with thread_pools(joblib).limit(limits=1), joblib.parallel_config("multiprocessing"):
        yield


def one_vs_rest(estimator: Any, X: Any, y: Any, n_jobs: int) -> Model:
    fitted = OneVsRestClassifier(estimator, n_jobs=n_jobs).fit(X, y)
    return stacked([model_of(one) for one in fitted.estimators_])


def _lasso_paths(task: Task, X: Any, y: Any, settings: dict[str, Any], n_jobs: int) -> Model:
    settings = settings | {"alphas": task.alphas, "l1_ratio": task.l1_ratio}
    if task.job == "path":
        return centred_path(enet_path, X, y, **settings)
    ElasticNetCV(cv=N_FOLDS, n_jobs=n_jobs, **settings).fit(X, y)

    def recover() -> Model:
        folds = split(task, y)
        return stacked([centred_path(enet_path, X[at], y[at], **settings) for at, _ in folds])

    return Model(None, None, recover=recover)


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
    if task.job == "loo":
        return RidgeCV(LOO_STRENGTHS, gcv_mode=solver)
    if solver == "LinearRegression":
        return LinearRegression(tol=RANK_CUTOFF)
    if not task.l1_ratio:
        return Ridge(task.strength, solver=solver, **settings)
    alpha = task.strength / task.n_samples
    if solver == "LassoLars":
        return LassoLars(alpha, max_iter=MAX_ITER, fit_path=False)
    return ElasticNet(alpha, l1_ratio=task.l1_ratio, **_variant(solver), **settings)


def _variant(solver: str) -> dict[str, Any]:
    is_gram = solver == "precompute"
    return {"precompute": is_gram, "selection": "cyclic" if is_gram else solver}
