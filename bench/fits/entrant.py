"""The worker's side: one contender, holding one problem at a time.

Each fit runs in a forked child, so that stopping it loses neither imports nor data. The worker
itself starts no thread pool, since OpenMP's and TBB's do not survive a fork.
"""

import importlib
import pickle
import signal
import time
import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from bench.fits import frames, generators
from bench.fits.child import in_child
from bench.fits.contenders import Fitter, Outcome, Solver
from bench.fits.results import TIMED_OUT, Setup
from bench.fits.task import Model, Task
from bench.timing import best_seconds, thread_pools

WARM_UP_SECONDS = 10.0
WARM_UP_TOL = 1e-2


def solvers(library: str, task: Task) -> list[Solver]:
    """They are compiled now, if need be, so that the search does not spend its time on that."""
    module = _module(library)
    if task.factor_starts and hasattr(module, "timed_fit"):  # Its clock would miss the encoding.
        return []
    found: list[Solver] = module.solvers(task)
    if getattr(module, "COMPILES_ON_FIRST_USE", False):
        with thread_pools(module).limit(limits=1), warnings.catch_warnings(action="ignore"):
            for solver in found:
                small_fitter(library, task, task.dtype)(solver.name, WARM_UP_TOL, 1)
    return found


def fit(library: str, task: Task, data: Path, setup: Setup, limit: float, budget: float) -> Outcome:
    """Fit once within `limit` seconds; then repeat for `budget` seconds, if one fit is shorter."""
    warnings.simplefilter("ignore")
    module = _module(library)
    fitter, warm_up = _fitters(library, task, data, setup.widened)
    if hasattr(module, "timed_fit"):
        return Outcome(*module.timed_fit(fitter, setup, limit, budget))
    pools = thread_pools(module)

    def call() -> Any:
        return fitter(setup.solver, setup.tol, setup.n_threads)

    def timed() -> Outcome:
        if setup.n_threads:
            pools.limit(limits=setup.n_threads)
        # By default the alarm ends the process, even in the middle of compiled code.
        signal.setitimer(signal.ITIMER_REAL, WARM_UP_SECONDS)
        warm_up(setup.solver, setup.tol and WARM_UP_TOL, setup.n_threads)
        signal.setitimer(signal.ITIMER_REAL, limit)
        start = time.perf_counter()
        model = call()
        seconds = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
        if seconds < budget:
            seconds = min(seconds, best_seconds(call, budget - seconds))
        return Outcome(seconds, model.recover() if model.recover else model)

    try:
        return in_child(timed)
    except TimeoutError:
        return Outcome(limit, failure=TIMED_OUT)
    except Exception as error:  # A peer that breaks is reported, and the run goes on.
        return Outcome(limit, failure=str(error).partition("\n")[0][:200] or repr(error))


def small_fitter(library: str, task: Task, dtype: Any) -> Fitter:
    """For a problem that takes the same code paths in no time."""
    if task.factor_starts:
        X, y = frames.generated(100, 4, min(task.n_classes, 3))
        small = Task.of(task.model, frames.one_hot(X), y, task.job, task.l1_ratio)
        return _prepare(library, replace(small, factor_starts=frames.factor_starts(X)), X, y)
    X, y = generators.table(100, 4, min(task.n_classes, 3))
    if task.n_outputs:
        y = np.column_stack([y, y[::-1], np.roll(y, 1)])
    X, y = X.astype(dtype), y if task.n_classes else y.astype(dtype)
    X = sparse.csr_matrix(X) if task.is_sparse else X
    return _prepare(library, Task.of(task.model, X, y, task.job, task.l1_ratio), X, y)


@lru_cache(maxsize=1)
def _fitters(library: str, task: Task, data: Path, widened: bool) -> tuple[Fitter, Fitter]:
    """For the problem, and for a small one. The small one goes first: R holds only the last."""
    with data.open("rb") as file:
        X, y = pickle.load(file)
    if widened and not task.factor_starts:
        X, y = X.astype(np.float64), y if task.is_logistic else y.astype(np.float64)
    small = small_fitter(library, task, np.float64 if widened else task.dtype)
    return _prepare(library, task, X, y), small


def _prepare(library: str, task: Task, X: Any, y: Any) -> Fitter:
    module = _module(library)
    if not task.factor_starts or getattr(module, "TAKES_FRAMES", False):
        fitter: Fitter = module.prepare(task, X, y)
        return fitter

    def encode_and_fit(solver: str, tol: float | None, n_threads: int) -> Model:
        encoded = frames.encoder(drop_first=task.job == "summary").fit_transform(X)
        model: Model = module.prepare(task, encoded, y)(solver, tol, n_threads)
        return model

    return encode_and_fit


def _module(library: str) -> ModuleType:
    return importlib.import_module(f"bench.fits.contenders.with_{library}")
