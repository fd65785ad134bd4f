"""Who fits. Each `with_*` module offers `solvers(task)` and `prepare(task, X, y)`.

`prepare` converts the data to the library's own format, which is not timed, and returns a
`Fitter` that minimises `bench.fits.task.objective`. A contender that runs outside Python keeps
the data, and offers `timed_fit(prepared, setup, limit, budget)` instead.

A frame goes as it is to a module with `TAKES_FRAMES`. For any other, encoding it and `prepare` are
part of the time.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np

from bench.fits.task import Model

Fitter = Callable[[str, float | None, int], Model]  # (solver, tol, n_threads)
MAX_ITER = 100_000  # The clock stops a fit, not a count.
MAX_HESSIAN_SIZE = 8000  # With more parameters a Hessian takes gigabytes, and minutes.
SMALL_HESSIAN_SIZE = 500


class Rank(IntEnum):
    """How likely a solver is to be the fastest. It decides only the order of the search."""

    FAVOURITE = 0
    LIKELY = 1
    POSSIBLE = 2
    UNLIKELY = 3


class Solver(NamedTuple):
    """`tol` is where the search starts; a direct solver has none."""

    name: str
    tol: float | None
    rank: Rank
    is_threaded: bool = True


class Outcome(NamedTuple):
    seconds: float
    model: Model | None = None
    failure: str = ""


@dataclass(frozen=True)
class Contender:
    name: str
    library: str
    package: str
    jobs: tuple[str, ...] = ("l2", "l1")  # Those that it is a peer for: see `Task`.
    variables: dict[str, str] = field(default_factory=dict, compare=False)

    def version(self) -> str | None:
        """None if it is not installed."""
        if self.library == "glmnet":
            return _r_package_version(self.package)
        if self.library == "earlier":
            return os.environ.get("FASTREG_EARLIER")
        try:
            return metadata.version(self.package)
        except metadata.PackageNotFoundError:
            return None


FASTREG = Contender("fastreg", "fastreg", "fastreg")
# joblib would announce that it clears up after each fit's processes.
QUIET_JOBLIB = {"PYTHONWARNINGS": "ignore:resource_tracker"}
SKLEARN = Contender("scikit-learn", "sklearn", "scikit-learn", ("l2", "l1", "cv"), QUIET_JOBLIB)
PEERS = (
    SKLEARN,
    # Its own newton-cg is a preview feature.
    Contender(
        "scikit-learn-intelex",
        "sklearnex",
        "scikit-learn-intelex",
        ("l2",),
        {"SKLEARNEX_PREVIEW": "1"},
    ),
    Contender("LIBLINEAR", "liblinear", "liblinear-official"),
    Contender("glum", "glum", "glum", ("l2", "l1", "summary")),
    Contender("glmnet", "glmnet", "glmnet", ("l2", "l1", "path")),
    Contender("cyanure", "cyanure", "cyanure", ("l2",)),
    Contender("skglm", "skglm", "skglm"),
    Contender("statsmodels", "statsmodels", "statsmodels", ("summary",)),
    Contender("pyfixest", "pyfixest", "pyfixest", ("fixed effects",)),
)
# It runs only if it is asked for.
EARLIER = Contender(
    "earlier fastreg", "earlier", "fastreg", ("l2", "l1", "fixed effects", "summary")
)


def model_of(estimator: Any) -> Model:
    n_iter = getattr(estimator, "n_iter_", None)
    return Model(
        estimator.coef_, estimator.intercept_, 0 if n_iter is None else int(np.max(n_iter))
    )


def fold_models_of(estimator: Any) -> Model:
    """Those of a LogisticRegressionCV with one l1_ratio."""
    paths = estimator.coefs_paths_[:, 0]
    return Model(paths[..., :-1], paths[..., -1])


def _r_package_version(package: str) -> str | None:
    if not shutil.which("Rscript"):
        return None
    command = ["Rscript", "-e", f'cat(format(packageVersion("{package}")))']
    return subprocess.run(command, capture_output=True, text=True).stdout or None
