"""A case of the fit benchmark, its data, and the suites that cases fall into."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import RidgeCV

from bench import datasets
from bench.fits import frames, generators
from bench.fits.task import LOO_STRENGTHS, N_FOLDS, Task, steepest_slope, total_curvature
from bench.shapes import LAYOUT_NAMES, Order

# Each suite has its own report, of this name, with these groups and their titles.
SUITES = {
    "fits": {
        "logistic": "Logistic and softmax with L2",
        "tiny": "Tiny problems",
        "squares": "Least squares and ridge",
        "batch": "Prediction on batches",
        "row": "Prediction on one row",
        "memory": "Extra peak memory of a fit",
    },
    "selection": {
        "l1": "One L1 or elastic-net fit",
        "path": "A 100-point path",
        "summary": "Fit plus summary",
        "tiny summary": "Fit plus summary on tiny X",
        "selection memory": "Extra peak memory",
    },
    "many": {
        "cv": "Default cross-validation, binary, on tall X or factors",
        "other cv": "Default cross-validation on text and for softmax",
        "l1 cv": "Cross-validated L1",
        "tags": "Many tags on embeddings",
        "targets": "Ridge with many targets",
        "loo": "RidgeCV",
    },
    "large": {"large": "Logistic and softmax with many coefficients"},
    "jobs": {
        "frame": "Logistic and softmax, L2 or L1",
        "fixed effects": "Least squares with large factors",
        "frame summary": "Fit plus standard errors",
        "frame row": "Prediction on one row",
        "frame memory": "Extra peak memory",
    },
    "dask": {"dask": "Against dask-glm", "dask overhead": "Against fastreg in memory"},
}
TITLES = {group: title for groups in SUITES.values() for group, title in groups.items()}
PREDICTION_GROUPS = ("batch", "row", "frame row")
MEMORY_GROUPS = ("memory", "selection memory", "frame memory")
FIT_GROUPS = [group for group in TITLES if group not in PREDICTION_GROUPS + MEMORY_GROUPS]
N_CV_STRENGTHS = 10
GENERATORS = {
    "table": generators.table,
    "raw table": generators.raw_table,
    "survey": generators.survey,
    "embeddings": generators.embeddings,
    "text": generators.text,
    "hashed text": generators.hashed_text,
    "clicks": generators.clicks,
}
SPARSE_SOURCES = ("text", "hashed text", "clicks")


@dataclass(frozen=True)
class Case:
    """`model` is "logistic", "ridge", "linear" or, with an L1 term, "squares".

    The penalty's strength is 1, or else `share` of the largest (see `Task`). Cross-validation
    steps down to a share if there is one, and otherwise has fastreg's default grid, as a path
    does. A real set has no shape. `n_outputs` counts the tags or targets, if y has columns.
    """

    group: str
    model: str
    source: str
    n_samples: int = 0
    n_features: int = 0
    n_classes: int = 0
    dtype: str = "float64"
    layout: Order = "C"
    method: str = "fit"
    seed: int = 0
    effort: int = 1
    l1_ratio: float = 0.0
    share: float = 0.0
    n_outputs: int = 0

    @property
    def suite(self) -> str:
        return next(suite for suite, groups in SUITES.items() if self.group in groups)

    @property
    def job(self) -> str:
        """As in `Task`."""
        if self.method in ("path", "cv", "loo", "summary"):
            return self.method
        if self.n_outputs:
            return "tags" if self.model == "logistic" else "targets"
        if self.is_frame and self.model == "linear":
            return "fixed effects"
        return "l1" if self.l1_ratio else "l2"

    @property
    def is_real(self) -> bool:
        return self.source not in (*GENERATORS, "frame")

    @property
    def is_frame(self) -> bool:
        return self.source in (*frames.LOADERS, "frame")

    @property
    def name(self) -> str:
        words = [f"{self.model}.{self.method}".removesuffix(".fit"), self.source]
        if self.l1_ratio or self.share:
            penalty = {0.0: "L2", 1.0: "L1"}.get(self.l1_ratio, "elastic net")
            reach = {"fit": f" at {self.share or 'C = 1'}", "cv": ""}
            if self.share:
                reach["cv"] = f" down to {self.share}"
            words.insert(1, penalty + reach.get(self.method, ""))
        if not self.is_real:
            n_samples = 1 if self.group == "row" else self.n_samples
            layout = "CSR" if self.source in SPARSE_SOURCES else LAYOUT_NAMES[self.layout]
            words += [f"{n_samples} x {self.n_features}", f"{self.dtype} {layout}"]
        if self.n_classes > 2:
            words.append(f"{self.n_classes} classes")
        if self.n_outputs:
            words.append(f"{self.n_outputs} {'tags' if self.job == 'tags' else 'targets'}")
        return ", ".join(words)


def make_data(case: Case) -> generators.Problem:
    X, y = _load(case) if case.is_real else _generate(case)
    if case.job == "cv" and not case.is_frame:
        # Only on folds of one size is one penalty the same for a summed and an averaged loss.
        n_samples = len(y) - len(y) % N_FOLDS
        return X[:n_samples], y[:n_samples]
    return X, y


def _load(case: Case) -> generators.Problem:
    return (frames.LOADERS | datasets.CLASSIFICATION | datasets.REGRESSION)[case.source]()


def _generate(case: Case) -> generators.Problem:
    generate = frames.generated if case.is_frame else GENERATORS[case.source]
    n_classes = 0 if case.n_outputs else case.n_classes
    X, y = generate(case.n_samples, case.n_features, n_classes, case.seed)
    if case.is_frame:
        return X, y
    X = X.astype(case.dtype) if sparse.issparse(X) else np.asarray(X, case.dtype, case.layout)
    if case.n_outputs:
        respond = generators.tags if case.job == "tags" else generators.targets
        y = respond(X, case.n_outputs, case.seed)
    return X, y if case.model == "logistic" else y.astype(case.dtype)


def make_task(case: Case, given: Any, y: Any) -> Task:
    starts, X = frames.factor_starts(given) if case.is_frame else (), frames.one_hot(given)
    task = replace(Task.of(case.model, X, y, case.job, case.l1_ratio), factor_starts=starts)
    if case.job in ("path", "cv") and not case.share:
        from bench.fits.contenders.with_fastreg import default_strengths  # Peers never load it.

        task = replace(task, has_default_grid=True)
        return replace(task, strengths=default_strengths(task, given, y))
    if case.job == "loo":
        exact = RidgeCV(LOO_STRENGTHS).fit(X.astype(float), y.astype(float))
        return replace(task, strengths=(float(exact.alpha_),))
    if not (case.l1_ratio or case.share):
        return task
    largest = steepest_slope(task, X, y) / case.l1_ratio if case.l1_ratio else total_curvature(X)
    weakest = case.share * largest or task.strength
    # The grid leaves out the largest: SAGA stops there before it has fitted the intercept.
    n_steps = N_CV_STRENGTHS if case.job == "cv" else 1
    strengths = np.geomspace(largest, weakest, n_steps + 1)[1:]
    return replace(task, strengths=tuple(strengths.tolist()), largest_strength=largest)
