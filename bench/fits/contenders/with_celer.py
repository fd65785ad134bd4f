"""celer's working sets, for least squares. Its logistic regression fits no intercept."""

from typing import Any

import numpy as np
from celer import ElasticNet, celer_path

from bench.fits.contenders import MAX_ITER, Fitter, Rank, Solver, centred_path, model_of
from bench.fits.task import Model, Task

MAX_ROUNDS = 1000  # It allocates its log for all of them.


def solvers(task: Task) -> list[Solver]:
    if task.is_logistic or (task.job == "path" and task.is_sparse):
        return []
    return [Solver("working sets", 1e-5, Rank.LIKELY, is_threaded=False)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    X = X.tocsc() if task.is_sparse else np.asfortranarray(X)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        settings = {"l1_ratio": task.l1_ratio, "tol": tol}
        settings |= {"max_iter": MAX_ROUNDS, "max_epochs": MAX_ITER}
        if task.job == "path":
            return centred_path(celer_path, X, y, pb="lasso", alphas=task.alphas, **settings)
        return model_of(ElasticNet(task.alphas[0], **settings).fit(X, y))

    return fit
