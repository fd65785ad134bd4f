"""pyfixest's least squares, which absorbs the factors. It is not asked for their coefficients."""

from typing import Any

from pyfixest import LsmrDemeaner, MapDemeaner, feols

from bench.fits.contenders import MAX_ITER, Fitter, Rank, Solver
from bench.fits.task import Model, Task

TAKES_FRAMES = True


def solvers(task: Task) -> list[Solver]:
    return [Solver("projections", 1e-2, Rank.FAVOURITE), Solver("lsmr", 1e-3, Rank.FAVOURITE)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    factors = X.select_dtypes("category").columns
    formula = f"target ~ {' + '.join(X.columns.drop(factors))} | {' + '.join(factors)}"
    data = X.assign(target=y)

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        demeaner = MapDemeaner(MAX_ITER, tol)
        if solver == "lsmr":
            demeaner = LsmrDemeaner(MAX_ITER, fixef_atol=tol, fixef_btol=tol)
        settings = {"fixef_rm": "none", "copy_data": False, "store_data": False}
        fitted = feols(formula, data, "iid", demeaner=demeaner, **settings)
        return Model(None, None, scores=y - fitted.resid())

    return fit
