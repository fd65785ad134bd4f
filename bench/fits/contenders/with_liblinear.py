"""LIBLINEAR's Newton solvers, which alone can leave the intercept unpenalised. No softmax."""

from typing import Any

import numpy as np
from liblinear.liblinearutil import parameter, problem, train
from scipy import sparse

from bench.fits.contenders import Fitter, Rank, Solver
from bench.fits.task import Model, Task


def solvers(task: Task) -> list[Solver]:
    if task.is_softmax or not task.l2:
        return []
    rank = Rank.FAVOURITE if task.is_sparse else Rank.POSSIBLE
    return [Solver("newton", 1e-3, rank, is_threaded=False)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    converted = problem(2.0 * y - 1 if task.is_logistic else y, sparse.csr_matrix(X), bias=1)
    # Support vector regression with a squared loss and no margin is ridge.
    objective = f"-s 0 -c {1 / task.l2}" if task.is_logistic else f"-s 11 -p 0 -c {0.5 / task.l2}"

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        model = train(converted, parameter(f"{objective} -B 1 -R -e {tol} -q"))
        weights = np.ctypeslib.as_array(model.w, (task.n_features + 1,)).copy()
        return Model(weights[:-1], weights[-1])

    return fit
