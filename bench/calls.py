"""The public calls and their peers, and the forms of input that `bench.forms` gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, special
from sklearn import linear_model
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import fastreg
from bench.fits import frames, generators
from bench.timing import Call

SPARSE_SHARE = 0.2
FORMS = ["C", "F", "strided", "float32", "CSR", "CSC", "pandas", "Polars", "uint8", "bool"]
FORMS += ["float16", "factors", "text labels", "weights"]
KERNELS = {  # and their numbers of classes
    "squared_loss_grad": 0,
    "logistic_loss_grad": 2,
    "logistic_proba": 2,
    "softmax_loss_grad": 4,
    "softmax_proba": 4,
}
N_OUTPUTS = 5
SMOOTHING = 0.2
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")
# Searches are small, or the peer's would take longer than all the other calls together.
LOGISTIC_SEARCH = {"Cs": np.logspace(-3, 1, 5), "cv": 3, "scoring": "neg_log_loss"}
SQUARED_SEARCH = {"alphas": 20, "eps": 1e-3, "cv": 3}


@dataclass(eq=False)
class Data:
    X: Any
    y: Any
    keywords: dict[str, Any] = field(default_factory=dict)
    has_factors: bool = False

    @property
    def is_numeric(self) -> bool:
        """Whether the kernels take it."""
        return self.y.dtype != object and not self.has_factors


class Subject(NamedTuple):
    """`ours` and `peer` make the calls to time, or None if they do not take the data."""

    title: str
    n_classes: int
    ours: Callable[[Data], Call | None]
    peer: Callable[[Data], Call | None] = lambda data: None


def make_data(form: str, n_samples: int, n_features: int, n_classes: int, seed: int) -> Data:
    if form == "factors":
        return Data(*frames.generated(n_samples, n_features, n_classes, seed), has_factors=True)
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
    if library is linear_model and name.startswith("Logistic") and data.y.ndim == 2:
        model = OneVsRestClassifier(model)
    if library is linear_model and data.has_factors:
        model = make_pipeline(encoder(), model)
    return partial(model.fit, data.X, data.y, **data.keywords)


def encoder() -> Any:
    """Its output is dense, since these frames are mostly numbers."""
    return frames.encoder().set_params(sparse_threshold=0)


def outputs_call(library: ModuleType, name: str, data: Data) -> Call | None:
    """A fit to several columns: y, and copies with more and more of their rows out of place."""
    is_tags = name.startswith("Logistic")
    if data.y.dtype == object or (is_tags and data.keywords and library is linear_model):
        return None
    cuts = np.linspace(0, len(data.y) / 2, N_OUTPUTS).astype(int)
    y = np.column_stack([np.append(data.y[:cut][::-1], data.y[cut:]) for cut in cuts])
    return fit_call(library, name, {}, replace(data, y=y))


def soft_call(data: Data) -> Call | None:
    if data.y.dtype == object:
        return None
    soft = replace(data, y=abs(data.y - SMOOTHING))
    return fit_call(fastreg, "LogisticRegression", {"soft_labels": True}, soft)


def doubled_call(data: Data) -> Call:
    """Soft labels, for a library that has none."""
    shares, weight = abs(data.y - SMOOTHING), data.keywords.get("sample_weight", 1)

    def fit() -> object:
        X = encoder().fit_transform(data.X) if data.has_factors else data.X
        X = sparse.vstack([X, X]) if sparse.issparse(X) else np.vstack([X, X])
        weights = np.append((1 - shares) * weight, shares * weight)
        return linear_model.LogisticRegression().fit(X, np.repeat([0, 1], len(shares)), weights)

    return fit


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
    if not data.is_numeric:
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


def objective_call(method: str, data: Data) -> Call | None:
    if not data.is_numeric:
        return None
    objective = fastreg.Objective(data.X, data.y, "logistic", fit_intercept=False, **data.keywords)
    theta = coef_for("logistic", data)
    return partial(getattr(objective, method), *[theta] * (2 if method == "hessp" else 1))


def numpy_objective_call(method: str, data: Data) -> Call:
    """Like `Objective`, it converts X once."""
    w, weight = coef_for("logistic", data), data.keywords.get("sample_weight", 1)
    X = data.X if sparse.issparse(data.X) else np.asarray(data.X, w.dtype)
    if method == "__call__":
        return numpy_call("logistic_loss_grad", replace(data, X=X))

    def by_numpy() -> object:
        proba = special.expit(X @ w)
        if method == "residuals":
            return (proba - data.y) * weight
        curvature = proba * (1 - proba) * weight / len(proba)
        return (curvature * (X @ w)) @ X if method == "hessp" else (X.T * curvature) @ X

    return by_numpy


def path_call(data: Data) -> Call:
    return partial(fastreg.regularization_path, fastreg.Lasso(), data.X, data.y, **data.keywords)


def lasso_path_call(data: Data) -> Call | None:
    """It takes no weights, and fits no intercept."""
    centred = data.y - data.y.mean()
    if data.has_factors:
        return lambda: linear_model.lasso_path(encoder().fit_transform(data.X), centred)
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

    def fit_outputs(name: str, n_classes: int, kind: str) -> Subject:
        sides = (partial(outputs_call, library, name) for library in (fastreg, linear_model))
        return Subject(f"{name}.fit, {N_OUTPUTS} {kind}", n_classes, *sides)

    for name, n_classes in KERNELS.items():
        yield Subject(name, n_classes, partial(kernel_call, name), partial(numpy_call, name))
    for method in ("__call__", "hessp", "hessian", "residuals"):
        sides = (partial(call, method) for call in (objective_call, numpy_objective_call))
        yield Subject(f"Objective.{method}".replace(".__call__", ""), 2, *sides)
    for k in (2, 4):
        yield fit("LogisticRegression", k, {}, f", {k} classes")
        yield from (use("LogisticRegression", k, method, f", {k} classes") for method in METHODS)
    yield fit("LogisticRegression", 2, {"l1_ratio": 1, "C": 0.1}, ", L1")
    yield fit_outputs("LogisticRegression", 2, "tags")
    yield Subject("LogisticRegression.fit, soft labels", 2, soft_call, doubled_call)
    yield from (fit(name, 0, {}) for name in ("LinearRegression", "Ridge", "RidgeCV"))
    yield fit_outputs("Ridge", 0, "targets")
    yield from (fit(name, 0, {"alpha": 0.01}) for name in ("Lasso", "ElasticNet"))
    yield from (use("Ridge", 0, method) for method in ("predict", "score"))
    yield fit("LogisticRegressionCV", 2, LOGISTIC_SEARCH)
    yield from (fit(name, 0, SQUARED_SEARCH) for name in ("ElasticNetCV", "LassoCV"))
    yield Subject("regularization_path", 0, path_call, lasso_path_call)
    yield Subject("summary", 2, summary_call)
