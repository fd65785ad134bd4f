"""The cases of the fit benchmark, and their data."""

import random
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bench import datasets
from bench.fits import frames, generators
from bench.fits.task import Task, steepest_slope, total_curvature
from bench.shapes import DENSE_FORMATS, LAYOUT_NAMES, Order, nearby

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
        "cv": "5-fold cross-validation",
        "summary": "Fit plus summary",
        "selection memory": "Extra peak memory",
    },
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
FIT_GROUPS = ("logistic", "tiny", "squares", "l1", "path", "cv", "summary", "dask")
FIT_GROUPS += ("frame", "fixed effects", "frame summary")
PREDICTION_GROUPS = ("batch", "row", "frame row")
MEMORY_GROUPS = ("memory", "selection memory", "frame memory")
N_CV_STRENGTHS = 10
GENERATORS = {
    "table": generators.table,
    "raw table": generators.raw_table,
    "survey": generators.survey,
    "embeddings": generators.embeddings,
    "text": generators.text,
}
TINY = (500, 10)
# The share of a run's time that the search among peers gets: more where they are slow.
EFFORTS = {"letter": 3, "shuttle": 3, "mnist_5k": 5, "diamonds_cut": 2}


@dataclass(frozen=True)
class Case:
    """`model` is "logistic", "ridge", "linear" or, with an L1 term, "squares".

    The penalty's strength is 1, or else `share` of the largest (see `Task`). Cross-validation
    steps down to it, and a path has fastreg's default grid. A real set has no shape.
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

    @property
    def suite(self) -> str:
        return next(suite for suite, groups in SUITES.items() if self.group in groups)

    @property
    def job(self) -> str:
        """As in `Task`."""
        if self.method in ("path", "cv", "summary"):
            return self.method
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
            reach = {"fit": f" at {self.share or 'C = 1'}", "cv": f" down to {self.share}"}
            words.insert(1, penalty + reach.get(self.method, ""))
        if not self.is_real:
            n_samples = 1 if self.group == "row" else self.n_samples
            layout = "CSR" if self.source == "text" else LAYOUT_NAMES[self.layout]
            words += [f"{n_samples} x {self.n_features}", f"{self.dtype} {layout}"]
        if self.n_classes > 2:
            words.append(f"{self.n_classes} classes")
        return ", ".join(words)


def make_data(case: Case) -> generators.Problem:
    if case.source == "frame":
        return frames.generated(case.n_samples, case.n_features, case.n_classes, case.seed)
    if case.is_real:
        return (frames.LOADERS | datasets.CLASSIFICATION | datasets.REGRESSION)[case.source]()
    X, y = GENERATORS[case.source](case.n_samples, case.n_features, case.n_classes, case.seed)
    if case.model != "logistic":
        y = y.astype(case.dtype)
    if case.source == "text":
        return X.astype(case.dtype), y
    return np.asarray(X, dtype=case.dtype, order=case.layout), y


def make_task(case: Case, X: Any, y: Any) -> Task:
    starts, X = frames.factor_starts(X) if case.is_frame else (), frames.one_hot(X)
    task = replace(Task.of(case.model, X, y, case.job, case.l1_ratio), factor_starts=starts)
    if case.job == "path":
        from bench.fits.contenders.with_fastreg import default_strengths  # Peers never load it.

        return replace(task, strengths=default_strengths(task, X, y))
    if not (case.l1_ratio or case.share):
        return task
    largest = steepest_slope(task, X, y) / case.l1_ratio if case.l1_ratio else total_curvature(X)
    weakest = case.share * largest or task.strength
    # The grid leaves out the largest: SAGA stops there before it has fitted the intercept.
    n_steps = N_CV_STRENGTHS if case.job == "cv" else 1
    strengths = np.geomspace(largest, weakest, n_steps + 1)[1:]
    return replace(task, strengths=tuple(strengths.tolist()), largest_strength=largest)


def make_cases(seed: int) -> list[Case]:
    """Seed 0 gives the shapes below. Any other moves them, and draws other data."""
    cases = [*logistic_cases(), *tiny_cases(), *squares_cases(), *prediction_cases()]
    cases += [*memory_cases(), *l1_cases(), *path_cases(), *cv_cases(), *summary_cases()]
    cases += [*selection_memory_cases(), *job_cases()]
    rng = random.Random(seed)
    return [jitter(case, seed, rng) for case in cases] if seed else cases


def jitter(case: Case, seed: int, rng: random.Random) -> Case:
    if case.is_real:
        return case
    if case.group == "tiny":
        return replace(case, seed=seed)
    n_classes = max(3, nearby(case.n_classes, rng)) if case.n_classes > 2 else case.n_classes
    n_samples, n_features = nearby(case.n_samples, rng), nearby(case.n_features, rng)
    return replace(case, n_samples=n_samples, n_features=n_features, n_classes=n_classes, seed=seed)


def logistic_cases() -> list[Case]:
    kind = ("logistic", "logistic")
    real = [name for name in datasets.CLASSIFICATION if name != "adult_test"]
    return [
        Case(*kind, "table", 410_000, 48, 2, effort=2),
        Case(*kind, "raw table", 410_000, 48, 2, layout="F", effort=2),
        Case(*kind, "embeddings", 41_000, 384, 10, "float32", effort=4),
        Case(*kind, "embeddings", 20_000, 256, 100, "float32", effort=4),
        Case(*kind, "text", 100_000, 60_000, 2, effort=2),
        Case(*kind, "text", 15_000, 30_000, 20, effort=4),
        *(Case(*kind, name, effort=EFFORTS.get(name, 1)) for name in real),
    ]


def tiny_cases() -> list[Case]:
    models = [("logistic", 2), ("logistic", 3), ("ridge", 0)]
    return [Case("tiny", model, "table", *TINY, n_classes) for model, n_classes in models]


def squares_cases() -> list[Case]:
    return [
        Case("squares", "linear", "raw table", 410_000, 48),
        Case("squares", "ridge", "table", 1_000_000, 20, layout="F"),
        Case("squares", "ridge", "embeddings", 41_000, 384, dtype="float32"),
        Case("squares", "ridge", "table", 500, 20_000),
        Case("squares", "ridge", "text", 100_000, 60_000),
        Case("squares", "linear", "california_housing"),
        Case("squares", "linear", "diamonds_price"),
        Case("squares", "ridge", "diamonds_price"),
        Case("squares", "ridge", "we8there_rating"),
    ]


def prediction_cases() -> list[Case]:
    batch = partial(Case, "batch", method="predict")
    classifiers = [
        batch("logistic", "table", 200_000, 48, 2),
        batch("logistic", "table", 200_000, 16, 7, layout="F"),
        batch("logistic", "embeddings", 20_000, 384, 10, "float32"),
        batch("logistic", "text", 30_000, 30_000, 2),
    ]
    methods = ("predict", "predict_proba")
    batches = [replace(case, method=method) for case in classifiers for method in methods]
    batches.append(batch("ridge", "table", 200_000, 48))
    return [*batches, *(replace(case, group="row", n_samples=2000) for case in batches)]


def memory_cases() -> list[Case]:
    """Narrow, so that the parameters' workspace is negligible beside X."""
    cases = []
    for model, n_classes in [("logistic", 2), ("logistic", 5), ("linear", 0)]:
        for form in DENSE_FORMATS:
            cases.append(Case("memory", model, "raw table", 500_000, 32, n_classes, *form))
        sparse_model = model.replace("linear", "ridge")
        cases.append(Case("memory", sparse_model, "text", 150_000, 5000, n_classes))
    return cases


def l1_cases() -> list[Case]:
    """The share is 0.05, but not in raw units, where the largest unit alone sets the scale."""
    lasso = partial(Case, "l1", l1_ratio=1.0, share=0.05, effort=3)
    net = partial(lasso, l1_ratio=0.5)
    return [
        lasso("logistic", "table", 102_000, 96, 2),
        net("logistic", "raw table", 102_000, 96, 2, layout="F", share=1e-4),
        lasso("logistic", "text", 100_000, 60_000, 2, share=0.0, effort=4),
        lasso("logistic", "text", 15_000, 30_000, 8, effort=5),
        lasso("logistic", "embeddings", 10_000, 128, 5, "float32", effort=4),
        lasso("squares", "table", 410_000, 48),
        lasso("squares", "table", 500, 20_000),
        net("squares", "text", 100_000, 60_000),
        lasso("logistic", "golub", effort=1),
        lasso("logistic", "adult", share=0.0),
        lasso("logistic", "spambase", share=1e-4, effort=1),
        lasso("logistic", "w8a", effort=1),
        lasso("logistic", "letter", effort=5),
        lasso("squares", "we8there_rating", effort=1),
    ]


def path_cases() -> list[Case]:
    path = partial(Case, "path", method="path", l1_ratio=1.0, effort=5)
    return [
        path("logistic", "table", 20_000, 96, 2),
        path("squares", "table", 200_000, 48, effort=3),
        path("logistic", "golub", effort=1),
        path("logistic", "text", 5000, 10_000, 2, effort=8),
        path("logistic", "table", 5000, 32, 5),
    ]


def cv_cases() -> list[Case]:
    """Small, so that scikit-learn ends within seconds on most."""
    l2 = partial(Case, "cv", "logistic", method="cv", share=1e-5, effort=4)
    l1 = partial(l2, l1_ratio=1.0, share=0.01, effort=5)
    problems = [("table", 50_000, 48, 2), ("golub",), ("text", 10_000, 20_000, 2)]
    problems.append(("table", 10_000, 32, 5))
    return [penalised(*problem) for penalised in (l2, l1) for problem in problems]


def summary_cases() -> list[Case]:
    shapes = [(500_000, 50, 2), (50_000, 20, 5)]
    kind = ("summary", "logistic", "survey")
    return [Case(*kind, *shape, method="summary", effort=5) for shape in shapes]


def job_cases() -> list[Case]:
    l2 = partial(Case, "frame", "logistic", effort=2)
    l1 = partial(l2, l1_ratio=1.0)
    squares = partial(Case, "fixed effects", "linear")
    memory = partial(Case, "frame memory")
    row = partial(Case, "frame row", "logistic", method="predict_proba")
    return [
        l2("small flights, late"),
        l2("large flights, late", effort=12),
        l2("lectures, liked", effort=1),
        l2("military, gender", effort=4),
        l2("small flights, 3 delays", effort=6),
        l2("wages, 5 marital states", effort=4),
        l1("small flights, late", effort=3),
        l1("lectures, liked"),
        l1("stops, searched", effort=1),
        squares("small flights, delay"),
        squares("large flights, delay", effort=8),
        squares("lectures, rating"),
        squares("wages, log income"),
        squares("exams, score"),
        Case("frame summary", "logistic", "small flights, late", method="summary", effort=3),
        row("small flights, late"),
        row("lectures, liked"),
        memory("logistic", "small flights, late"),
        memory("logistic", "large flights, late"),
        memory("logistic", "small flights, late", method="summary"),
        memory("logistic", "military, gender", l1_ratio=1.0),
        memory("linear", "large flights, delay"),
    ]


def selection_memory_cases() -> list[Case]:
    """The penalties are strong, so that the working set is a small part of X."""
    group = "selection memory"
    l1 = partial(Case, group, l1_ratio=1.0, share=0.3)
    cases = []
    for problem in [("table", 200_000, 96), ("text", 150_000, 5000)]:
        cases += [
            l1("logistic", *problem, 2),
            l1("squares", *problem),
            l1("logistic", *problem, 2, method="cv"),
            l1("logistic", *problem, 2, method="cv", l1_ratio=0.0, share=1e-5),
        ]
    cases.append(l1("logistic", "table", 200_000, 96, 5))
    summary = partial(Case, group, "logistic", "survey", method="summary")
    return [*cases, summary(500_000, 50, 2), summary(500_000, 20, 5)]
