"""Time every public call on every form of input, tiny and large, to find slow paths.

Writes forms.md. `bench.fits` races all peers at equal accuracy, but on fewer forms.
"""

import argparse
import re
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, special
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastreg
from bench import environment, markdown
from bench.fits import generators
from bench.timing import best_seconds, wait_until_idle

SHAPES = {"tiny": (300, 8), "large": (120_000, 37)}
GROWTH_SHAPE = (20_000, 24, 4)
CALL_SECONDS = 0.03
SPARSE_SHARE = 0.2
FORMS = ["C", "F", "strided", "float32", "CSR", "CSC", "pandas", "Polars", "uint8", "bool"]
FORMS += ["float16", "text labels", "weights"]
METHODS = ("fit", "predict", "predict_proba", "predict_log_proba", "decision_function", "score")
LEGEND = (
    "The peer is scikit-learn, NumPy or SciPy on the same input, at the better of one thread and "
    "all. Its fits run on their defaults, whatever accuracy that gives, and L1 logistic ones on "
    "LIBLINEAR. Below 1x, in bold, fastreg loses. A call without a peer shows its time. A float64 "
    "copy of X is 8 bytes a cell."
)

Call = Callable[[], object]


class Data(NamedTuple):
    X: Any
    y: Any
    keywords: dict[str, Any]


def make_data(form: str, n_samples: int, n_features: int, n_classes: int, seed: int) -> Data:
    X, y = generators.table(n_samples, n_features, n_classes, seed)
    rng, names = np.random.default_rng(seed), [f"x{j}" for j in range(n_features)]
    if form == "text labels":
        return Data(X, np.array([f"class {k}" for k in y], object) if n_classes else y, {})
    if form == "weights":
        return Data(X, y, {"sample_weight": rng.uniform(0, 2, n_samples)})
    converters: dict[str, Callable[[], Any]] = {
        "C": lambda: X,
        "F": lambda: np.asfortranarray(X),
        "strided": lambda: np.repeat(X, 2, axis=1)[:, ::2],
        "CSR": lambda: sparse.csr_array(X * (rng.random(X.shape) < SPARSE_SHARE)),
        "CSC": lambda: converters["CSR"]().tocsc(),
        "pandas": lambda: pd.DataFrame(X, columns=names).astype({"x0": "f4", "x3": int}),
        "Polars": lambda: pl.DataFrame(dict(zip(names, map(np.copy, X.T), strict=True))),
        "uint8": lambda: np.clip(8 * X + 32, 0, 255).astype(np.uint8),
        "bool": lambda: X > 0,
    }
    return Data(converters.get(form, lambda: X.astype(form))(), y, {})


def estimator_calls(name: str, method: str, settings: dict[str, Any], data: Data) -> list[Call]:
    calls = []
    for library in (fastreg, linear_model):
        model = getattr(library, name)(**settings)
        if library is linear_model and name.startswith("Logistic") and "l1_ratio" in settings:
            model.set_params(solver="liblinear")
        calls.append(partial(model.fit, data.X, data.y, **data.keywords))
        if method != "fit":
            calls.pop()()
            arguments = (data.X, data.y) if method == "score" else (data.X,)
            keywords = data.keywords if method == "score" else {}
            calls.append(partial(getattr(model, method), *arguments, **keywords))
    return calls


def kernel_calls(name: str, data: Data) -> list[Call] | None:
    X, y, keywords = data
    if y.dtype == object:
        return None
    is_softmax = name.startswith("softmax")
    shape = (int(y.max()) + 1, X.shape[1]) if is_softmax else X.shape[1]
    w = np.full(shape, 0.01, np.float32 if getattr(X, "dtype", None) == np.float32 else float)
    link = partial(special.softmax, axis=1) if is_softmax else special.expit

    def by_numpy() -> object:
        matrix = X if sparse.issparse(X) else np.asarray(X, w.dtype)
        scores = matrix @ w.T
        if name.endswith("proba"):
            return link(scores)
        if name.startswith("squared"):
            residual = scores - y
            loss = residual**2
        elif is_softmax:
            residual = link(scores)
            loss = np.log(residual[np.arange(len(y)), y])
            residual[np.arange(len(y)), y] -= 1
        else:
            residual, loss = link(scores) - y, np.log1p(np.exp(scores)) - y * scores
        if (weight := keywords.get("sample_weight")) is not None:
            residual, loss = (residual.T * weight).T, loss * weight
        return loss.mean(), residual.T @ matrix, residual.sum(axis=0)

    if name.endswith("proba"):
        return [partial(getattr(fastreg, name), X, w), by_numpy]
    return [partial(getattr(fastreg, name), X, y, w, **keywords), by_numpy]


def summary_calls(data: Data) -> list[Call]:
    model = fastreg.LogisticRegression(C=np.inf).fit(data.X, data.y, **data.keywords)
    return [partial(fastreg.summary, model, data.X, data.y, **data.keywords)]


def path_calls(data: Data) -> list[Call]:
    ours = partial(fastreg.regularization_path, fastreg.Lasso(), data.X, data.y, **data.keywords)
    if data.keywords:  # `lasso_path` takes no weights, and fits no intercept
        return [ours]
    return [ours, partial(linear_model.lasso_path, data.X, data.y - data.y.mean())]


def subjects() -> Iterator[tuple[str, int, Callable[[Data], list[Call] | None]]]:
    """A title, the number of classes, and what makes fastreg's call and then its peer's."""
    for loss, n_classes in (("squared", 0), ("logistic", 2), ("softmax", 4)):
        for name in [f"{loss}_loss_grad"] + [f"{loss}_proba"] * (n_classes > 0):
            yield name, n_classes, partial(kernel_calls, name)
    logistic, folds = "LogisticRegression", {"Cs": 10, "scoring": "neg_log_loss"}
    for name, method, n_classes, settings, note in [
        *((logistic, method, k, {}, f", {k} classes") for k in (2, 4) for method in METHODS),
        (logistic, "fit", 2, {"l1_ratio": 1, "C": 0.1}, ", L1"),
        *((name, "fit", 0, {}, "") for name in ("LinearRegression", "Ridge")),
        *((name, "fit", 0, {"alpha": 0.01}, "") for name in ("Lasso", "ElasticNet")),
        *(("Ridge", method, 0, {}, "") for method in ("predict", "score")),
        ("LogisticRegressionCV", "fit", 2, folds, ""),
        ("ElasticNetCV", "fit", 0, {}, ""),
    ]:
        yield f"{name}.{method}{note}", n_classes, partial(estimator_calls, name, method, settings)
    yield "regularization_path", 0, path_calls
    yield "summary", 2, summary_calls


def seconds_of(call: Call) -> float:
    wait_until_idle()
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    return first if first > 10 * CALL_SECONDS else best_seconds(call, CALL_SECONDS)


def peer_seconds(call: Call) -> float:
    with threadpool_limits(1):
        serial = seconds_of(call)
    return serial if serial < 1e-3 else min(serial, seconds_of(call))


def peak_bytes(call: Call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def sweep_forms(options: argparse.Namespace) -> Iterator[str]:
    tables: dict[str, dict[str, list[str]]] = {}
    for size, shape in SHAPES.items():
        for form in options.forms:
            data = {k: make_data(form, *shape, k, options.seed) for k in (0, 2, 4)}
            for title, n_classes, make_calls in subjects():
                if not re.search(options.calls, title):
                    continue
                cells = ["", ""]
                if calls := make_calls(data[n_classes]):
                    ours, *peer = seconds_of(calls[0]), *map(peer_seconds, calls[1:])
                    cells[0] = (
                        markdown.speedup_cell(peer[0] / ours) if peer else markdown.duration(ours)
                    )
                    cells[1] = f"{peak_bytes(calls[0]) / (shape[0] * shape[1]):.1f}"
                headings = [f"Speed-up on {shape[0]:,} x {shape[1]}"]
                headings += ["Extra peak memory there, in bytes for each cell of X"] * (
                    size == "large"
                )
                for heading, cell in zip(headings, cells, strict=False):
                    tables.setdefault(heading, {}).setdefault(title, []).append(cell)
    for heading, rows in tables.items():
        yield f"## {heading}"
        yield markdown.table(
            ["call", *options.forms], ([title, *row] for title, row in rows.items())
        )


def sweep_growth(options: argparse.Namespace) -> Iterator[str]:
    rows = []
    for title, n_classes, make_calls in subjects():
        if re.search(options.calls, title):
            base = np.array([*GROWTH_SHAPE[:2], n_classes])
            costs = []
            for factors in [1, *(1 + 9 * np.eye(3, dtype=int))[: 2 + (n_classes > 2)]]:
                calls = make_calls(make_data("C", *(base * factors).tolist(), options.seed))
                assert calls
                costs.append(np.array([seconds_of(calls[0]), peak_bytes(calls[0])]))
            cells = [" / ".join(map(markdown.ratio, cost / costs[0])) for cost in costs[1:]]
            rows.append([title, *cells, *[""] * (3 - len(cells))])
    yield "## Growth of time / extra memory from {:,} x {} ({} classes)".format(*GROWTH_SHAPE)
    yield markdown.table(["call", "10x samples", "10x features", "10x classes"], rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forms", description=__doc__)
    parser.add_argument("--calls", default="", metavar="REGEX", help="only the calls that match")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("reports"))
    options = parser.parse_args(argv)
    with warnings.catch_warnings(action="ignore"):
        blocks = ["# Every call on every form of input", LEGEND]
        blocks += [*sweep_forms(options), *sweep_growth(options)]
    described = environment.describe(["scipy", "scikit-learn", "pandas", "polars"])
    markdown.write(options.out / "forms.md", [*blocks, markdown.environment_section(described)])


if __name__ == "__main__":
    main()
