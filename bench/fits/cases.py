"""The cases of the fit benchmark, and their data."""

import random
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bench import datasets
from bench.cases import JITTER
from bench.fits import generators
from bench.problems import DENSE_FORMATS, LAYOUT_NAMES

TITLES = {
    "logistic": "Logistic and softmax with L2",
    "tiny": "Tiny problems",
    "squares": "Least squares and ridge",
    "batch": "Prediction on batches",
    "row": "Prediction on one row",
    "memory": "Extra peak memory of a fit",
}
FIT_GROUPS = ("logistic", "tiny", "squares")
GENERATORS = {
    "table": generators.table,
    "raw table": generators.raw_table,
    "embeddings": generators.embeddings,
    "text": generators.text,
}
TINY = (500, 10)
# The share of a run's time that the search among peers gets: more where they are slow.
EFFORTS = {"letter": 3, "shuttle": 3, "mnist_5k": 5, "diamonds_cut": 2}


@dataclass(frozen=True)
class Case:
    """`model` is "logistic" (C = 1), "ridge" (alpha = 1) or "linear". A real set has no shape."""

    group: str
    model: str
    source: str
    n_samples: int = 0
    n_features: int = 0
    n_classes: int = 0
    dtype: str = "float64"
    layout: str = "C"
    method: str = "fit"
    seed: int = 0
    effort: int = 1

    @property
    def is_real(self) -> bool:
        return self.source not in GENERATORS

    @property
    def name(self) -> str:
        words = [f"{self.model}.{self.method}".removesuffix(".fit"), self.source]
        if not self.is_real:
            n_samples = 1 if self.group == "row" else self.n_samples
            layout = "CSR" if self.source == "text" else LAYOUT_NAMES[self.layout]
            words += [f"{n_samples} x {self.n_features}", f"{self.dtype} {layout}"]
        if self.n_classes > 2:
            words.append(f"{self.n_classes} classes")
        return ", ".join(words)


def make_data(case: Case) -> generators.Problem:
    if case.is_real:
        return (datasets.CLASSIFICATION | datasets.REGRESSION)[case.source]()
    X, y = GENERATORS[case.source](case.n_samples, case.n_features, case.n_classes, case.seed)
    if case.model != "logistic":
        y = y.astype(case.dtype)
    if sparse.issparse(X):
        return X.astype(case.dtype), y
    return np.asarray(X, dtype=case.dtype, order=case.layout), y


def make_cases(seed: int) -> list[Case]:
    """Seed 0 gives the shapes below. Any other moves them, and draws other data."""
    cases = [*logistic_cases(), *tiny_cases(), *squares_cases(), *prediction_cases()]
    cases += memory_cases()
    rng = random.Random(seed)
    return [jitter(case, seed, rng) for case in cases] if seed else cases


def jitter(case: Case, seed: int, rng: random.Random) -> Case:
    if case.is_real:
        return case
    if case.group == "tiny":
        return replace(case, seed=seed)

    def nearby(size: float) -> int:
        return round(size * JITTER ** rng.uniform(-1, 1))

    n_classes = max(3, nearby(case.n_classes)) if case.n_classes > 2 else case.n_classes
    shape = {"n_samples": nearby(case.n_samples), "n_features": nearby(case.n_features)}
    return replace(case, **shape, n_classes=n_classes, seed=seed)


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
    problems = [
        ("logistic", "table", 200_000, 48, 2),
        ("logistic", "table", 200_000, 16, 7, "float64", "F"),
        ("logistic", "embeddings", 20_000, 384, 10, "float32"),
        ("logistic", "text", 30_000, 30_000, 2),
        ("ridge", "table", 200_000, 48),
    ]
    batches = [
        Case("batch", *problem, method=method)
        for problem in problems
        for method in (("predict", "predict_proba") if problem[0] == "logistic" else ("predict",))
    ]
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
