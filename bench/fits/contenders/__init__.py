"""Who fits. Each `with_*` module offers `solvers(task)` and `prepare(task, X, y)`.

`prepare` converts the data to the library's own format, which is not timed, and returns a
`Fitter` that minimises `bench.fits.task.objective`. A contender that runs outside Python keeps
the data, and offers `timed_fit(prepared, setup, limit, budget)` instead.

A frame goes as it is to a module with `TAKES_FRAMES`. For any other, encoding it and `prepare` are
part of the time.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from bench.contenders import Library, output_of
from bench.fits.task import Model, Task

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


# glmnet's manual advises a sequence of penalties, each warm-starting the next, even for one fit.
PATH_RANKS = {5: Rank.FAVOURITE, 1: Rank.LIKELY, 20: Rank.POSSIBLE}


class Solver(NamedTuple):
    """`tol` is where the search starts; a direct solver has none.

    `threads_first` marks many fits side by side, which only a small case does better on one thread.
    """

    name: str
    tol: float | None
    rank: Rank
    is_threaded: bool = True
    threads_first: bool = False


class Outcome(NamedTuple):
    seconds: float
    model: Model | None = None
    failure: str = ""


@dataclass(frozen=True)
class Contender(Library):
    jobs: tuple[str, ...] = ("l2", "l1")  # Those that it is a peer for: see `Task`.

    def version(self) -> str | None:
        if self.library == "glmnet":
            return output_of("Rscript", "-e", 'cat(format(packageVersion("glmnet")))')
        if self.library == "earlier":
            return os.environ.get("FASTREG_EARLIER")
        return super().version()


FASTREG = Contender("fastreg", "fastreg")
# joblib would announce that it clears up after each fit's processes.
JOBLIB = {"PYTHONWARNINGS": "ignore::UserWarning", "JOBLIB_START_METHOD": "fork"}
SKLEARN = Contender(
    "scikit-learn",
    "sklearn",
    ("l2", "l1", "path", "cv", "tags", "targets", "loo"),
    package="scikit-learn",
    variables=JOBLIB,
)
GLMNET = Contender("glmnet", "glmnet", ("l2", "l1", "path", "cv"))
PEERS = (
    SKLEARN,
    Contender(
        "scikit-learn-intelex",
        "sklearnex",
        ("l2", "tags", "targets"),
        package="scikit-learn-intelex",
        variables={"SKLEARNEX_PREVIEW": "1"},  # Its own newton-cg is a preview feature.
    ),
    Contender("LIBLINEAR", "liblinear", package="liblinear-official"),
    Contender("glum", "glum", ("l2", "l1", "cv", "summary"), variables=JOBLIB),
    GLMNET,
    Contender("cyanure", "cyanure", ("l2",)),
    Contender("skglm", "skglm"),
    Contender("celer", "celer", ("l1", "path")),
    Contender("adelie", "adelie", ("l1", "path")),
    Contender("PyTorch", "torch", ("tags",)),
    Contender("statsmodels", "statsmodels", ("summary",)),
    Contender("pyfixest", "pyfixest", ("fixed effects",)),
)
# A yardstick, and no peer.
EARLIER = Contender(
    "fastreg, earlier", "earlier", ("l2", "l1", "fixed effects", "summary", "cv", "tags", "targets")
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


def stacked(models: list[Model]) -> Model:
    return Model(
        np.array([one.coef for one in models]), np.array([one.intercept for one in models])
    )


def path_for(task: Task, solver: str) -> Any:
    """The strengths to visit. The largest is left out, since nothing moves there."""
    if length := solver.partition(" on a path of ")[2]:
        return np.geomspace(task.largest_strength, task.strength, int(length) + 1)[1:]
    return np.array(task.strengths)


def centred_path(path: Callable[..., Any], X: Any, y: Any, **settings: Any) -> Model:
    """By a function like scikit-learn's `enet_path`, which fits no intercept."""
    means, mean = X.mean(axis=0), y.mean()
    coefs = path(np.subtract(X, means, order="F"), y - mean, **settings)[1].T
    return Model(coefs, mean - coefs @ means)
