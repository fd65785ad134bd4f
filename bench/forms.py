"""Time every public call on every form of input, tiny and large, to find slow paths.

Writes forms.md. `bench.fits` races all peers at equal accuracy, but on fewer forms.
"""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, special
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastreg
from bench import cli, environment, markdown
from bench.fits import generators
from bench.timing import Call, best_seconds, wait_until_idle

SHAPES = {"tiny": (300, 8), "large": (120_000, 37)}
GROWTH_SHAPE = (20_000, 24, 4)
CALL_SECONDS = 0.03
SLOW_SECONDS = 0.3  # A call this long averages out interruptions by itself, and is timed once.
SPARSE_SHARE = 0.2
FORMS = ["C", "F", "strided", "float32", "CSR", "CSC", "pandas", "Polars", "uint8", "bool"]
FORMS += ["float16", "text labels", "weights"]
KERNELS = {  # and their numbers of classes
    "squared_loss_grad": 0,
    "logistic_loss_grad": 2,
    "logistic_proba": 2,
    "softmax_loss_grad": 4,
    "softmax_proba": 4,
}
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")
# Searches are small, or the peer's would take longer than all the other calls together.
LOGISTIC_SEARCH = {"Cs": np.logspace(-3, 1, 5), "cv": 3, "scoring": "neg_log_loss"}
SQUARED_SEARCH = {"alphas": 20, "eps": 1e-3, "cv": 3}
LEGEND = (
    "The peer is scikit-learn, NumPy or SciPy on the same input, at the better of one thread and "
    "all. Its fits run on their defaults, whatever accuracy that gives, and L1 logistic ones on "
    "LIBLINEAR. Both sides cross-validate on 3 folds, over 5 values of C or 20 of alpha. Below 1x, "
    "in bold, fastreg loses. A call without a peer shows its time. A float64 copy of X is 8 bytes "
    "a cell."
)


@dataclass(eq=False)
class Data:
    X: Any
    y: Any
    keywords: dict[str, Any] = field(default_factory=dict)


class Subject(NamedTuple):
    """`ours` and `peer` make the calls to time, or None if they do not take the data."""

    title: str
    n_classes: int
    ours: Callable[[Data], Call | None]
    peer: Callable[[Data], Call | None] = lambda data: None


def make_data(form: str, n_samples: int, n_features: int, n_classes: int, seed: int) -> Data:
    X, y = generators.table(n_samples, n_features, n_classes, seed)
    rng, names = np.random.default_rng(seed), [f"x{j}" for j in range(n_features)]
    if form == "text labels":
        return Data(X, np.array([f"class {k}" for k in y], object) if n_classes else y)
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
    return Data(converters.get(form, lambda: X.astype(form))(), y)


def fit_call(library: ModuleType, name: str, settings: dict[str, Any], data: Data) -> Call:
    model = getattr(library, name)(**settings)
    if library is linear_model and name.startswith("Logistic") and "l1_ratio" in settings:
        model.set_params(solver="liblinear")
    return partial(model.fit, data.X, data.y, **data.keywords)


@lru_cache(maxsize=2)  # Ours and the peer's, for one method after another.
def fitted(library: ModuleType, name: str, data: Data) -> Any:
    return fit_call(library, name, {}, data)()


def method_call(library: ModuleType, name: str, method: str, data: Data) -> Call:
    call = partial(getattr(fitted(library, name, data), method), data.X)
    return partial(call, data.y, **data.keywords) if method == "score" else call


def coef_for(name: str, data: Data) -> Any:
    n_features, is_float32 = data.X.shape[1], getattr(data.X, "dtype", None) == np.float32
    shape = (int(data.y.max()) + 1, n_features) if name.startswith("softmax") else n_features
    return np.full(shape, 0.01, np.float32 if is_float32 else float)


def kernel_call(name: str, data: Data) -> Call | None:
    if data.y.dtype == object:
        return None
    if name.endswith("proba"):
        return partial(getattr(fastreg, name), data.X, coef_for(name, data))
    return partial(getattr(fastreg, name), data.X, data.y, coef_for(name, data), **data.keywords)


def numpy_call(name: str, data: Data) -> Call:
    X, y, w, weight = data.X, data.y, coef_for(name, data), data.keywords.get("sample_weight")
    is_softmax = name.startswith("softmax")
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
        if weight is not None:
            residual, loss = (residual.T * weight).T, loss * weight
        return loss.mean(), residual.T @ matrix, residual.sum(axis=0)

    return by_numpy


def path_call(data: Data) -> Call:
    return partial(fastreg.regularization_path, fastreg.Lasso(), data.X, data.y, **data.keywords)


def lasso_path_call(data: Data) -> Call | None:
    """It takes no weights, and fits no intercept."""
    centred = data.y - data.y.mean()
    return None if data.keywords else partial(linear_model.lasso_path, data.X, centred)


def summary_call(data: Data) -> Call:
    model = fit_call(fastreg, "LogisticRegression", {"C": np.inf}, data)()
    keywords = data.keywords | ({"weight_type": "frequency"} if data.keywords else {})
    return partial(fastreg.summary, model, data.X, data.y, **keywords)


def subjects() -> Iterator[Subject]:
    def fit(name: str, n_classes: int, settings: dict[str, Any], note: str = "") -> Subject:
        sides = (partial(fit_call, library, name, settings) for library in (fastreg, linear_model))
        return Subject(f"{name}.fit{note}", n_classes, *sides)

    def use(name: str, n_classes: int, method: str, note: str = "") -> Subject:
        sides = (partial(method_call, library, name, method) for library in (fastreg, linear_model))
        return Subject(f"{name}.{method}{note}", n_classes, *sides)

    for name, n_classes in KERNELS.items():
        yield Subject(name, n_classes, partial(kernel_call, name), partial(numpy_call, name))
    for k in (2, 4):
        yield fit("LogisticRegression", k, {}, f", {k} classes")
        yield from (use("LogisticRegression", k, method, f", {k} classes") for method in METHODS)
    yield fit("LogisticRegression", 2, {"l1_ratio": 1, "C": 0.1}, ", L1")
    yield from (fit(name, 0, {}) for name in ("LinearRegression", "Ridge"))
    yield from (fit(name, 0, {"alpha": 0.01}) for name in ("Lasso", "ElasticNet"))
    yield from (use("Ridge", 0, method) for method in ("predict", "score"))
    yield fit("LogisticRegressionCV", 2, LOGISTIC_SEARCH)
    yield fit("ElasticNetCV", 0, SQUARED_SEARCH)
    yield Subject("regularization_path", 0, path_call, lasso_path_call)
    yield Subject("summary", 2, summary_call)


def seconds_of(call: Call) -> float:
    wait_until_idle()
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    return first if first > SLOW_SECONDS else best_seconds(call, CALL_SECONDS)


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


def speed_cell(ours: Call, peer: Call | None) -> str:
    seconds = seconds_of(ours)
    return (
        markdown.speedup_cell(peer_seconds(peer) / seconds) if peer else markdown.duration(seconds)
    )


def sweep_forms(chosen: list[Subject], forms: list[str], seed: int, size: str) -> Iterator[str]:
    n_samples, n_features = SHAPES[size]
    speeds, memory = ({each.title: [each.title] for each in chosen} for _ in range(2))
    for form in forms:
        data = {k: make_data(form, n_samples, n_features, k, seed) for k in (0, 2, 4)}
        for title, n_classes, ours, peer in chosen:
            call = ours(data[n_classes])
            speeds[title].append(speed_cell(call, peer(data[n_classes])) if call else "")
            if size == "large":
                cell = f"{peak_bytes(call) / (n_samples * n_features):.1f}" if call else ""
                memory[title].append(cell)
    yield f"## Speed-up on {n_samples:,} x {n_features}"
    yield markdown.table(["call", *forms], speeds.values())
    if size == "large":
        yield "## Extra peak memory there, in bytes for each cell of X"
        yield markdown.table(["call", *forms], memory.values())


def sweep_growth(chosen: list[Subject], seed: int) -> Iterator[str]:
    def costs(subject: Subject, n_samples: int, n_features: int, n_classes: int) -> Any:
        call = subject.ours(make_data("C", n_samples, n_features, n_classes, seed))
        assert call
        return np.array([seconds_of(call), peak_bytes(call)])

    rows = []
    for subject in chosen:
        n, d, k = *GROWTH_SHAPE[:2], subject.n_classes
        base = costs(subject, n, d, k)
        grown = [(10 * n, d, k), (n, 10 * d, k)] + [(n, d, 10 * k)] * (k > 2)
        cells = [" / ".join(map(markdown.ratio, costs(subject, *shape) / base)) for shape in grown]
        rows.append([subject.title, *cells, *[""] * (3 - len(cells))])
    yield "## Growth of time / extra memory from {:,} x {} ({} classes)".format(*GROWTH_SHAPE)
    yield markdown.table(["call", "10x samples", "10x features", "10x classes"], rows)


def main(argv: list[str] | None = None) -> None:
    parser = cli.new_parser("bench.forms", __doc__)
    cli.add_filter(parser, "--calls", "only the calls that match")
    cli.add_seed(parser)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    options = parser.parse_args(argv)
    chosen = [subject for subject in subjects() if options.calls.search(subject.title)]
    if not chosen:
        parser.error("--calls matches none of: " + "; ".join(each.title for each in subjects()))
    blocks = ["# Every call on every form of input", LEGEND]
    with warnings.catch_warnings(action="ignore"):
        for size in SHAPES:
            blocks += sweep_forms(chosen, options.forms, options.seed, size)
        blocks += sweep_growth(chosen, options.seed)
    described = environment.describe(["scipy", "scikit-learn", "pandas", "polars"])
    markdown.publish(options.out / "forms.md", [*blocks, markdown.environment_section(described)])


if __name__ == "__main__":
    main()
