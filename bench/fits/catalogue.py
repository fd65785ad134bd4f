"""The cases of every suite of the fit benchmark."""

import random
from dataclasses import replace
from functools import partial

from bench import datasets
from bench.fits.cases import Case
from bench.shapes import DENSE_FORMATS, nearby

TINY = (500, 10)
# The share of a run's time that the search among peers gets: more where they are slow.
EFFORTS = {"letter": 3, "shuttle": 3, "mnist_5k": 5, "diamonds_cut": 2}
HASHED = 1 << 20


def make_cases(seed: int) -> list[Case]:
    """Seed 0 gives the shapes below. Any other moves them, and draws other data."""
    cases = [*logistic_cases(), *tiny_cases(), *squares_cases(), *prediction_cases()]
    cases += [*memory_cases(), *l1_cases(), *path_cases(), *summary_cases()]
    cases += [
        *selection_memory_cases(),
        *job_cases(),
        *search_cases(),
        *output_cases(),
        *large_cases(),
    ]
    rng = random.Random(seed)
    return [jitter(case, seed, rng) for case in cases] if seed else cases


def jitter(case: Case, seed: int, rng: random.Random) -> Case:
    if case.is_real:
        return case
    if case.group.startswith("tiny"):
        return replace(case, seed=seed)
    n_classes = max(3, nearby(case.n_classes, rng)) if case.n_classes > 2 else case.n_classes
    n_samples, n_features = nearby(case.n_samples, rng), nearby(case.n_features, rng)
    case = replace(case, n_outputs=max(case.n_outputs, nearby(case.n_outputs, rng)))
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
    rows = [replace(case, group="row", n_samples=2000) for case in batches]
    many = batch("logistic", "embeddings", 20_000, 256, 1000, "float32", method="predict_proba")
    return [*batches, many, *rows]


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
        path("squares", "table", 600, 20_000, effort=10),
    ]


def search_cases() -> list[Case]:
    """No larger than lets the peers end within about ten seconds."""
    tall = partial(Case, "cv", "logistic", method="cv")
    other = partial(Case, "other cv", "logistic", method="cv")
    l1 = partial(Case, "l1 cv", method="cv", l1_ratio=1.0)
    return [
        tall("table", 205_000, 48, 2, effort=16),
        tall("stops, searched", effort=8),
        tall("lectures, liked", effort=14),
        other("text", 10_000, 20_000, 2, effort=8),
        other("table", 10_000, 32, 5, effort=5),
        l1("logistic", "table", 50_000, 48, 2, effort=5),
        l1("logistic", "table", 500, 20, 2),
        l1("logistic", "table", 252, 751, 2, effort=2),
        l1("logistic", "golub"),
        l1("logistic", "text", 3000, 6000, 2, effort=3),
        l1("logistic", "table", 5000, 32, 5, effort=3),
        l1("squares", "table", 200_000, 48, effort=4),
        l1("squares", "table", 200, 2000, effort=3),
    ]


def output_cases() -> list[Case]:
    tags = partial(Case, "tags", "logistic", "embeddings", n_classes=2, dtype="float32")
    targets = partial(Case, "targets", "ridge")
    loo = partial(Case, "loo", "ridge", method="loo", effort=2)
    return [
        tags(12_000, 384, n_outputs=200, effort=12),
        tags(30_000, 128, n_outputs=100, effort=8),
        targets("embeddings", 8000, 1024, dtype="float32", n_outputs=500),
        targets("table", 50_000, 100, n_outputs=200),
        loo("table", 100_000, 100),
        loo("table", 1000, 5000),
        loo("embeddings", 8000, 512, dtype="float32", n_outputs=100),
    ]


def large_cases() -> list[Case]:
    large = partial(Case, "large", "logistic")
    return [
        large("clicks", 300_000, HASHED, 2),
        large("hashed text", 11_000, HASHED, 20, effort=3),
        large("embeddings", 30_000, 512, 500, "float32", effort=3),
    ]


def summary_cases() -> list[Case]:
    shapes = [(500_000, 50, 2), (50_000, 20, 5)]
    summary = partial(Case, "summary", "logistic", "survey", method="summary")
    tiny = replace(summary(*TINY, 2), group="tiny summary")
    return [*(summary(*shape, effort=5) for shape in shapes), tiny]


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
