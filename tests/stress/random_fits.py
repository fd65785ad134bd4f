"""A random estimator on random data, and the oracle's verdict on what it returns."""

import signal
import time
import warnings
from contextlib import contextmanager
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

import fastreg
from tests.oracle import Verdict, default_tol, firth_gap, is_separated, judge
from tests.probe import observe, stored_values

from .draw import Draw
from .random_data import KINDS, SPARSE_KINDS, draw_data

# way to a fitted model: how often it is taken
WAYS = {"fit": 0.73, "warm start": 0.06, "Dask": 0.03, "path": 0.1, "search": 0.05, "Firth": 0.03}
# outcome: whether it is a fault
OUTCOMES = {
    "optimal": False,
    "separated, and said so": False,
    "warned": False,
    "cannot judge": False,
    "out of time": False,
    "silently over tol": True,
    "silently over 10 x tol": True,
    "silently separated": True,
    "warned falsely": True,
    "raised": True,
    "crashed or hung": True,
}
SHARED = ("fit_intercept", "lower_bounds", "upper_bounds", "standardize", "penalty_factor")


class OutOfTime(BaseException):
    pass


class Case(NamedTuple):
    """`model` is not fitted, and `data` holds the arguments of its `fit`."""

    seed: int
    way: str
    model: BaseEstimator
    data: dict
    n_classes: int
    words: str


def _draw_bounds(draw, X, y, n_classes):
    rng, n_features, X = draw.rng, X.shape[1], X.astype(float)
    deviations = np.sqrt(abs((X * X).mean(axis=0) - X.mean(axis=0) ** 2))
    unit = (1 if n_classes else y.std()) / (deviations + 1e-3)
    lower = rng.choice([-np.inf, 0, -0.3, 0.02], n_features, p=[0.3, 0.5, 0.18, 0.02]) * unit
    upper = rng.choice([np.inf, 0, 0.3], n_features, p=[0.7, 0.1, 0.2]) * unit
    if draw.chance(0.5, "only on the first columns"):
        lower[10:], upper[10:] = -np.inf, np.inf
    return {"lower_bounds": lower, "upper_bounds": np.maximum(lower, upper)}


def _draw_model(draw, way, kind, data, n_classes):
    rng, y, (n_samples, n_features) = draw.rng, data["y"], data["X"].shape
    options = {"fit_intercept": not draw.chance(0.1, "no intercept")}
    if way == "Firth":
        return fastreg.LogisticRegression(C=np.inf, firth=True, **options)
    if draw.chance(0.15, "bounds"):
        options |= _draw_bounds(draw, data["X"], y, n_classes)
    may_be_free = way not in ("path", "search") and kind not in ("words", "scattered", "hashed")
    if draw.chance(0.25 * may_be_free, "no penalty"):
        if n_classes:
            return fastreg.LogisticRegression(C=np.inf, **options)
        return fastreg.LinearRegression(**options)
    options["standardize"] = draw.chance(0.2, "standardize")
    if draw.chance(0.2, "penalty factors"):
        options["penalty_factor"] = rng.choice([0.1, 1, 5], n_features)
        if n_features > 2 and draw.chance(0.4, "two unpenalised columns"):
            options["penalty_factor"][:2] = 0
    l1_ratio = draw.one_of(0, 0, 0, 0, 0.01, 0.5, 1, 1)
    if kind in SPARSE_KINDS or draw.chance(0.4 * (not l1_ratio), "a penalty near the default"):
        strength = 10 ** rng.uniform(0 if l1_ratio else -1, 1)
    else:
        strength = n_samples * 10 ** rng.uniform(-4, -0.5)
    if n_classes:
        return fastreg.LogisticRegression(C=1 / strength, l1_ratio=l1_ratio, **options)
    if l1_ratio == 0:
        return fastreg.Ridge(strength, **options)
    alpha = float(strength * y.std() / n_samples)
    if l1_ratio == 1:
        return fastreg.Lasso(alpha, **options)
    return fastreg.ElasticNet(alpha, l1_ratio=l1_ratio, **options)


def _draw_shares(draw, y):
    """Soft labels near y."""
    shares = np.equal.outer(y, np.unique(y)).astype(float)
    others = shares[draw.rng.permutation(len(y))]
    if draw.chance(0.3, "smoothed labels"):
        others = np.full(shares.shape, 1 / shares.shape[1])
    mixed = draw.one_of(0.5, 0.1, 1e-4) * (draw.rng.random((len(y), 1)) < draw.one_of(1, 0.3, 0.01))
    draw.picked.append("soft labels")
    return shares + mixed * (others - shares)


def draw_case(seed):
    draw = Draw(seed)
    way, kind = draw.weighted(WAYS), draw.weighted(KINDS)
    n_classes = draw.one_of(0, 0, 0, 2, 2, 2, 3, 6)
    if way == "Firth":
        kind, n_classes = draw.one_of("tiny", "tiny", "medium"), 2
    elif kind == "many features" and n_classes == 6:
        n_classes = 12
    elif kind in SPARSE_KINDS:
        n_classes = min(n_classes, 3 if n_classes == 3 else 2)
    elif kind == "tall and wide":
        n_classes = min(n_classes, 2)
    data = draw_data(draw, kind, n_classes)
    model, X = _draw_model(draw, way, kind, data, n_classes), data["X"]
    if n_classes and way != "Firth" and seed % 5 == 0:
        model.soft_labels, data["y"] = True, _draw_shares(draw, data["y"])
    layout = X.format.upper() if sp.issparse(X) else "dense, order " + "FC"[X.flags.c_contiguous]
    settings = [name for name in ("C", "alpha", "l1_ratio") if hasattr(model, name)]
    settings = ", ".join(f"{name}={getattr(model, name):.3g}" for name in settings)
    words = (
        f"{way} of {type(model).__name__}({settings}){f', {n_classes} classes' * bool(n_classes)}; "
        f"{kind}, {X.shape[0]} x {X.shape[1]}, {layout}; {', '.join(draw.picked[1:]) or 'plain'}"
    )
    return Case(seed, way, model, data, n_classes, words)


def _search_like(model):
    l1_ratio = getattr(model, "l1_ratio", float(isinstance(model, fastreg.Lasso)))
    options = {name: getattr(model, name) for name in SHARED}
    if isinstance(model, fastreg.LogisticRegression):
        options["soft_labels"] = model.soft_labels
        return fastreg.LogisticRegressionCV(Cs=4, l1_ratios=l1_ratio, cv=3, **options)
    return fastreg.ElasticNetCV(alphas=4, l1_ratio=l1_ratio, cv=3, **options)


def fit_case(case):
    """From a path: the first fit that has not converged, or else any."""
    model, data = clone(case.model), case.data
    if case.way == "path":
        path = fastreg.regularization_path(model, **data, penalties=8)
        return path.model_at(case.seed % 8 if path.converged.all() else path.converged.argmin())
    if case.way == "search":
        warnings.filterwarnings("ignore", ".*grid")
        return _search_like(model).fit(**data)
    if case.way == "Dask":
        X = data["X"].tocsr() if sp.issparse(data["X"]) else data["X"]
        X = da.from_array(X, (X.shape[0] // 3 + 1, -1), name=False, asarray=False)
        with dask.config.set(scheduler="synchronous"):
            return model.fit(**data | {"X": X})
    if case.way == "warm start" and "warm_start" in model.get_params():
        with warnings.catch_warnings(action="ignore"):
            model.set_params(warm_start=True).fit(**data | {"y": np.roll(data["y"], 1, 0)})
    return model.fit(**data)


def classify(model, data, categories, way="fit"):
    """The outcome and its evidence, for a fit that gave warnings of these categories."""
    tol, claims_separation = default_tol(data["X"]), fastreg.SeparationWarning in categories
    if way == "Firth":
        verdict = Verdict(*[firth_gap(model, **data)] * 2)
    else:
        separated = hasattr(model, "classes_") and is_separated(model, **data)
        if separated:
            warned = "warned" if categories else "silently separated"
            return "separated, and said so" if claims_separation else warned, "it is separated"
        if claims_separation and way != "search":  # where one fold alone may be separated
            if separated is None:
                return "cannot judge", "whether it is separated"
            return "warned falsely", "it is not separated"
        verdict = judge(model, **data, enough=(tol, tol if categories else 10 * tol))
    evidence = f"{verdict}; its own estimate is {model.gap_:.1e}"
    if way == "search" and categories and model.converged_ and verdict.upper <= tol:
        return "warned", f"of a fold; {evidence}"
    if verdict.upper <= tol:
        return "warned falsely" if categories else "optimal", evidence
    if not verdict.lower > tol:
        return "cannot judge", f"{'it warned; ' * bool(categories)}{evidence}"
    if categories and not model.converged_:
        return "warned", evidence
    return f"silently over {'10 x ' * bool(verdict.lower > 10 * tol)}tol", evidence


@contextmanager
def _time_limit(seconds, part):
    """Of CPU time, which other processes do not stretch. 0 is no limit."""

    def expire(*_):
        raise OutOfTime(f"the {part} took over {seconds} s")

    if not seconds:
        yield
        return
    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def run(seed, seconds=0):
    """A record of one seed, which JSON can hold. The fit and its verdict each get those seconds."""
    case, model = draw_case(seed), None
    with observe() as observed, warnings.catch_warnings(record=True, action="error") as caught:
        for category in ConvergenceWarning, fastreg.SeparationWarning:
            warnings.simplefilter("always", category)
        began = time.process_time()
        try:
            with _time_limit(seconds, "fit"):
                model = fit_case(case)
        except OutOfTime as error:
            outcome, evidence = "out of time", str(error)
        except Exception as error:
            outcome, evidence = "raised", repr(error)
    fitted, categories = time.process_time(), {warning.category for warning in caught}
    if model is not None:
        try:
            with _time_limit(seconds, "verdict"):
                outcome, evidence = classify(model, case.data, categories, case.way)
        except OutOfTime as error:
            outcome, evidence = "out of time", str(error)
    X = case.data["X"]
    return {
        "seed": seed,
        "outcome": outcome,
        "evidence": evidence,
        "has_warned": ConvergenceWarning in categories,
        "words": case.words,
        "routes": sorted(observed.routes),
        "passes": round(sum(observed.passes(X).values())),
        "seconds": {"fits": fitted - began, "verdicts": time.process_time() - fitted},
        "size": {
            "rows": X.shape[0],
            "features": X.shape[1],
            "outputs": case.n_classes if case.n_classes > 2 else 1,
            "values": stored_values(X),
            "is_sparse": sp.issparse(X),
        },
    }
