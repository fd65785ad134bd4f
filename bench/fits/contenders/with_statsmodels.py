"""statsmodels' fit and printed summary, without its checks of rank and for a constant."""

from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit, MNLogit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from bench.fits.contenders import MAX_ITER, Fitter, Rank, Solver
from bench.fits.task import Model, Task

TOLERANCE_NAMES = {"newton": "tol", "lbfgs": "pgtol", "bfgs": "gtol", "ncg": "avextol"}


def solvers(task: Task) -> list[Solver]:
    if task.factor_starts:  # It would need the dense one-hot matrix.
        return []
    found = [
        Solver("newton", 1e-2, Rank.FAVOURITE),
        Solver("lbfgs", 1e-7, Rank.LIKELY),
        Solver("bfgs", 1e-7, Rank.POSSIBLE),
        Solver("ncg", 1e-5, Rank.UNLIKELY),
    ]
    return found if task.is_softmax else [*found, Solver("IRLS", 1e-1, Rank.UNLIKELY)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    design = np.column_stack([np.ones(len(y)), X])
    discrete = MNLogit if task.is_softmax else Logit

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        if solver == "IRLS":
            fitted = GLM(y, design, Binomial(), hasconst=True).fit(tol=tol)
        else:
            settings = {TOLERANCE_NAMES[solver]: tol, "maxiter": MAX_ITER, "disp": False}
            if solver == "lbfgs":
                settings["factr"] = 1  # Or it stops on the objective, whatever the tolerance.
            model = discrete(y, design, check_rank=False, hasconst=True)
            fitted = model.fit(method=solver, **settings)
        str(fitted.summary())
        table = fitted.params.T
        return Model(table[..., 1:], table[..., 0], std_err=fitted.bse.T)

    return fit
