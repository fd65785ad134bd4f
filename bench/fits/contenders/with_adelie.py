"""adelie's coordinate descent. Its softmax penalises whole features, which is another objective.

It needs NumPy 1, and so an environment of its own.
"""

from typing import Any

import adelie
import numpy as np

from bench.fits.contenders import PATH_RANKS, Fitter, Solver, path_for
from bench.fits.task import Model, Task


def solvers(task: Task) -> list[Solver]:
    if task.is_softmax:
        return []
    if task.job == "path":
        return [Solver("naive", 1e-9, PATH_RANKS[1])]
    return [Solver(f"naive on a path of {n}", 1e-7, rank) for n, rank in PATH_RANKS.items()]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    X = X.tocsc().astype(float) if task.is_sparse else np.asfortranarray(X, dtype=float)
    wrap = adelie.matrix.sparse if task.is_sparse else adelie.matrix.dense
    family = adelie.glm.binomial if task.is_logistic else adelie.glm.gaussian
    y = y.astype(float)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        state = adelie.grpnet(
            wrap(X, n_threads=n_threads),
            family(y),
            alpha=task.l1_ratio,
            lmda_path=path_for(task, solver) / task.n_samples,
            tol=tol,
            irls_tol=tol,
            max_iters=10**9,
            early_exit=False,
            n_threads=n_threads,
            progress_bar=False,
        )
        kept = slice(-len(task.strengths), None)
        return Model(state.betas[kept].toarray(), state.intercepts[kept])

    return fit
