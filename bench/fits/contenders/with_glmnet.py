"""R's glmnet, in one R process that times and stops its own fits: see glmnet.R."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.fits.contenders import Outcome, Rank, Solver
from bench.fits.results import TIMED_OUT, Setup
from bench.fits.task import Model, Task


def solvers(task: Task) -> list[Solver]:
    _r()  # Starts while the other peers are being imported.
    return [Solver("coordinate descent", 1e-7, Rank.POSSIBLE, is_threaded=False)]


def prepare(task: Task, X: Any, y: Any) -> None:
    """Hand the problem to R, in place of the one before."""
    if task.is_sparse:
        X = X.tocsc()
        arrays = [y, X.indptr, X.indices, X.data]
    else:
        arrays = [y, X.ravel(order="F")]
    family = "multinomial" if task.is_softmax else "binomial" if task.is_logistic else "gaussian"
    # For least squares glmnet scales y to unit variance, and with it the ridge penalty.
    penalty = task.l2 / task.n_samples * (1 if task.is_logistic else float(y.std()))
    n_stored = X.nnz if task.is_sparse else -1
    with tempfile.NamedTemporaryFile() as file:
        for array in arrays:
            file.write(np.ascontiguousarray(array, dtype=float).data)
        file.flush()
        _ask("load", file.name, family, penalty, *X.shape, n_stored)


def timed_fit(setup: Setup, limit: float, budget: float) -> Outcome:
    with tempfile.NamedTemporaryFile() as file:
        reply = _ask("fit", file.name, setup.tol, limit, budget)
        if reply != "done":
            return Outcome(limit, failure=TIMED_OUT if reply == "stopped" else reply)
        values = np.fromfile(file.name)
    table = values[2:].reshape(int(values[1]), -1)
    return Outcome(float(values[0]), Model(table[:, 1:], table[:, 0]))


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
