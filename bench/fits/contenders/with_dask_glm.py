"""dask-glm's solvers, on Dask arrays.

They penalise the intercept too, or nothing at all. On millions of rows that is far below the gap.
"""

from typing import Any

from dask_glm import algorithms
from dask_glm.utils import add_intercept
from distributed import wait

from bench.fits.contenders import MAX_ITER, Fitter, Rank, Solver
from bench.fits.task import Model, Task


def solvers(task: Task) -> list[Solver]:
    starts = [
        ("newton", 0.3, Rank.FAVOURITE),
        ("lbfgs", 1e-4 * task.n_samples, Rank.LIKELY),  # It bounds the summed gradient.
        ("admm", 1e-2, Rank.POSSIBLE),
        ("gradient_descent", 1e-6, Rank.UNLIKELY),
        ("proximal_grad", 1e-6, Rank.UNLIKELY),
    ]
    return [Solver(*start, is_threaded=False) for start in starts]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    design = add_intercept(X).persist()
    wait(design)
    settings = {"regularizer": "l2", "lamduh": task.strength, "max_iter": MAX_ITER}

    def fit(solver: str, tol: Any, n_threads: int) -> Model:
        limits = {"reltol": tol, "abstol": tol / 100} if solver == "admm" else {"tol": tol}
        weights = getattr(algorithms, solver)(design, y, normalize=False, **settings, **limits)
        return Model(weights[:-1], weights[-1])

    return fit
