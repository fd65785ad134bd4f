"""R's glmnet, in one R process that times and stops its own fits: see glmnet.R."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.fits.contenders import MAX_HESSIAN_SIZE, PATH_RANKS, Outcome, Rank, Solver, path_for
from bench.fits.results import TIMED_OUT, Setup
from bench.fits.task import N_FOLDS, Model, Task, split


class Prepared(NamedTuple):
    """glmnet's lambda is `scale` times a strength."""

    task: Task
    scale: float


def solvers(task: Task) -> list[Solver]:
    _r()  # Starts while the other peers are being imported.
    is_search = task.job == "cv"  # Its folds can run side by side.
    if not task.l1_ratio:
        return [Solver("coordinate descent", 1e-7, Rank.POSSIBLE, is_search, is_search)]
    if task.is_logistic:
        kinds = ["Newton", "modified.Newton"]
    else:
        kinds = ["covariance", "naive"] if task.n_features <= MAX_HESSIAN_SIZE else ["naive"]
    if task.job != "l1":
        # Wide data's objective falls far below the null deviance, by which `thresh` is scaled.
        tol = 1e-11 if task.n_features > task.n_samples else 1e-8
        return [Solver(kind, tol, Rank.FAVOURITE, is_search, is_search) for kind in kinds]
    return [
        Solver(f"{kind} on a path of {length}", 1e-6, rank, is_threaded=False)
        for length, rank in PATH_RANKS.items()
        for kind in kinds
    ]


def prepare(task: Task, X: Any, y: Any) -> Prepared:
    """Hand the problem to R, in place of the one before."""
    folds = np.zeros(len(y))
    for fold, (_, test) in enumerate(split(task, y) if task.job == "cv" else [], start=1):
        folds[test] = fold
    if task.is_sparse:
        X = X.tocsc()
        arrays = [y, folds, X.indptr, X.indices, X.data]
    else:
        arrays = [y, folds, X.ravel(order="F")]
    family = "multinomial" if task.is_softmax else "binomial" if task.is_logistic else "gaussian"
    # For least squares glmnet scales y to unit variance, and with it the ridge penalty.
    l1, l2 = task.l1_ratio, (1 - task.l1_ratio) * (1 if task.is_logistic else float(y.std()))
    n_stored = X.nnz if task.is_sparse else -1
    with tempfile.NamedTemporaryFile() as file:
        for array in arrays:
            file.write(np.ascontiguousarray(array, dtype=float).data)
        file.flush()
        _ask("load", file.name, family, l1 / (l1 + l2), *X.shape, n_stored)
    return Prepared(task, (l1 + l2) / task.n_fitted)


def timed_fit(prepared: Prepared, setup: Setup, limit: float, budget: float) -> Outcome:
    task, scale = prepared
    kind, lambdas = (
        setup.solver.partition(" on a path of ")[0],
        scale * path_for(task, setup.solver),
    )
    with tempfile.NamedTemporaryFile() as file:
        n_kept = len(task.strengths)
        numbers = (setup.tol, limit, budget, n_kept, setup.n_threads, *lambdas)
        reply = _ask("fit", file.name, kind, *numbers)
        if reply != "done":
            return Outcome(limit, failure=TIMED_OUT if reply == "stopped" else reply)
        values = np.fromfile(file.name)
    n_paths = N_FOLDS if task.job == "cv" else 1
    table = values[1:].reshape(n_paths, -1, n_kept, 1 + task.n_features).swapaxes(1, 2)
    return Outcome(float(values[0]), Model(table[..., 1:], table[..., 0]))


def _ask(*words: object) -> str:
    process = _r()
    assert process.stdin
    assert process.stdout
    print(*words, sep="\t", file=process.stdin, flush=True)
    return process.stdout.readline().strip() or "R ended"


@cache
def _r() -> subprocess.Popen[str]:
    """It ends when this process does, since its input closes."""
    command = ["Rscript", str(Path(__file__).with_name("glmnet.R"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
