"""Another checkout of fastreg, built in place at $FASTREG_EARLIER.

It gets a frame encoded, tags one by one, and this checkout's grid.
"""

import importlib
import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from bench.fits.contenders import Fitter, stacked
from bench.fits.task import Model, Task

sys.path.insert(0, os.environ["FASTREG_EARLIER"])
with_fastreg = importlib.import_module("bench.fits.contenders.with_fastreg")


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    fitter: Fitter = with_fastreg.prepare(replace(task, has_default_grid=False), X, y)
    if task.job != "tags":
        return fitter
    fitters = [with_fastreg.prepare(task, X, tag) for tag in np.ascontiguousarray(y.T)]

    def fit(solver: str, tol: float | None, n_threads: int) -> Model:
        return stacked([one(solver, tol, n_threads) for one in fitters])

    return fit
