"""LIBLINEAR's primal solvers, which alone can leave the intercept unpenalised. No softmax."""

from typing import Any

import numpy as np
from liblinear.liblinearutil import parameter, problem, train
from scipy import sparse

from bench.fits.contenders import Fitter, Rank, Solver
from bench.fits.task import Model, Task


def solvers(task: Task) -> list[Solver]:
    if task.is_softmax or not task.strength:
        return []
    if task.l1_ratio:
        is_posed = task.is_logistic and task.l1_ratio == 1
        return [Solver("newGLMNET", 1e-4, Rank.FAVOURITE, is_threaded=False)] if is_posed else []
    rank = Rank.FAVOURITE if task.is_sparse else Rank.POSSIBLE
    return [Solver("newton", 1e-3, rank, is_threaded=False)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    converted = problem(2.0 * y - 1 if task.is_logistic else y, sparse.csr_matrix(X), bias=1)
    if task.is_logistic:
        objective = f"-s {6 if task.l1_ratio else 0} -c {1 / task.strength}"
    else:  # Support vector regression with a squared loss and no margin is ridge.
        objective = f"-s 11 -p 0 -c {0.5 / task.strength}"

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        model = train(converted, parameter(f"{objective} -B 1 -R -e {tol} -q"))
        weights = np.ctypeslib.as_array(model.w, (task.n_features + 1,)).copy()
        return Model(weights[:-1], weights[-1])

    return fit
