"""A random estimator on random awkward data, checked against the conditions for its optimum."""

import warnings

import numpy as np
import scipy.sparse as sp
from fit_problems import draw_targets
from sklearn.base import clone

import fastreg

from .draw import Draw
from .optimality import assert_optimal, assert_separated, assert_solves_firths_equations

# The routes to a fitted model, and how often each is taken.
ROUTES = {"fit": 0.65, "warm start": 0.08, "path": 0.12, "cross-validation": 0.08, "firth": 0.07}
FORMS = (np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.csc_array)


def draw_columns(draw, n_samples, n_features):
    """Columns of about unit scale."""
    rng = draw.rng
    Z = rng.standard_normal((n_samples, n_features))
    if draw.chance(0.5, "correlation"):
        factors = rng.standard_normal((n_samples, 2)) @ rng.standard_normal((2, n_features))
        Z = Z * draw.one_of(1, 0.2, 0.01) + factors
    if draw.chance(0.3, "zeros"):
        Z[1:] *= rng.random(Z[1:].shape) < draw.one_of(0.02, 0.2)
    if n_features > 5 and draw.chance(0.3, "one-hot"):
        Z[:, 1:5] = np.eye(4)[rng.choice(4, n_samples, p=[0.6, 0.3, 0.09, 0.01])]
    if n_features > 2 and draw.chance(0.15, "repeated column"):
        Z[:, -1] = Z[:, -2] * draw.one_of(1, -1, 2)
    if n_features > 1 and draw.chance(0.15, "constant column"):
        Z[:, rng.integers(1, n_features)] = draw.one_of(0, 1, 3.3)
    return Z


def draw_data(draw, n_samples, n_features, n_classes):
    """The arguments of `fit`, with X dense. No classes stands for least squares."""
    rng = draw.rng
    X = draw_columns(draw, n_samples, n_features)
    y = draw_targets(rng, X[:, : draw.one_of(3, 30)], n_classes, draw.one_of(0.3, 1.5, 10))
    n_kept = 3 * max(n_classes, 2)  # so that each of three folds has each class
    if n_classes:
        y[:n_kept] = np.arange(n_kept) % n_classes
    else:
        y = y * draw.one_of(1, 1e-5, 1e6) + draw.one_of(0, 0, 1e-2, 1e3) * y.std()
    if draw.chance(0.4, "units"):
        X *= 10 ** rng.uniform(-4, 5, n_features)
    if draw.chance(0.25, "means"):
        X += (rng.random(n_features) < 0.3) * X.std(axis=0) * 10 ** rng.uniform(0, 5, n_features)
    if draw.chance(0.1, "outlier"):
        X[rng.integers(n_samples), rng.integers(n_features)] = draw.one_of(1e4, -1e7)
    data = {"X": X.astype(np.float32) if draw.chance(0.15, "float32") else X, "y": y}
    if draw.chance(0.3, "weights"):
        weight = rng.integers(4, size=n_samples)
        weight[:n_kept] = 1
        data["sample_weight"] = weight * draw.one_of(1, 1e-3, 50)
    if draw.chance(0.2, "offset"):
        offset = rng.standard_normal((n_samples, n_classes) if n_classes > 2 else n_samples)
        data["offset"] = offset * draw.one_of(1, 1, 10) * (1 if n_classes else y.std())
    return data


def draw_model(draw, X, y, n_classes):
    rng, (n_samples, n_features) = draw.rng, X.shape
    options = {"fit_intercept": not draw.chance(0.15, "no intercept")}
    if draw.chance(0.3, "bounds"):
        unit = (1 if n_classes else y.std()) / (X.std(axis=0, dtype=float) + 1e-3)
        lower = rng.choice([-np.inf, 0, -0.3, 0.02], n_features, p=[0.3, 0.5, 0.18, 0.02]) * unit
        upper = rng.choice([np.inf, 0, 0.3], n_features, p=[0.7, 0.1, 0.2]) * unit
        options |= {"lower_bounds": lower, "upper_bounds": np.maximum(lower, upper)}
    if draw.chance(0.15, "no penalty"):
        if n_classes:
            return fastreg.LogisticRegression(C=np.inf, **options)
        return fastreg.LinearRegression(**options)
    options["standardize"] = draw.chance(0.25, "standardize")
    if draw.chance(0.3, "penalty factors"):
        options["penalty_factor"] = rng.choice([0.1, 1, 5], n_features)
        options["penalty_factor"][rng.integers(n_features)] *= n_features == 1
    share, l1_ratio = 10 ** rng.uniform(-4, -0.5), draw.one_of(0, 0.01, 0.5, 1, 1)
    if n_classes:
        return fastreg.LogisticRegression(C=1 / (share * n_samples), l1_ratio=l1_ratio, **options)
    if l1_ratio == 0:
        return fastreg.Ridge(share * n_samples, **options)
    if l1_ratio == 1:
        return fastreg.Lasso(share * y.std(), **options)
    return fastreg.ElasticNet(share * y.std(), l1_ratio=l1_ratio, **options)


def cross_validated(model, data):
    """A plain model that holds the result of a search like it."""
    has_classes = isinstance(model, fastreg.LogisticRegression)
    l1_ratio = getattr(model, "l1_ratio", float(isinstance(model, fastreg.Lasso)))
    shared = ("fit_intercept", "lower_bounds", "upper_bounds", "standardize", "penalty_factor")
    options = {name: getattr(model, name) for name in shared}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*grid")
        if has_classes:
            search = fastreg.LogisticRegressionCV(Cs=4, l1_ratios=l1_ratio, cv=3, **options)
            model = clone(model).set_params(C=search.fit(**data).C_)
            model.classes_ = search.classes_
        else:
            search = fastreg.ElasticNetCV(alphas=4, l1_ratio=l1_ratio, cv=3, **options)
            model = fastreg.ElasticNet(search.fit(**data).alpha_, l1_ratio=l1_ratio, **options)
    for name in ("coef_", "intercept_", "converged_"):
        setattr(model, name, getattr(search, name))
    return model


def fit_by_route(draw, route, model, data):
    is_penalised = "no penalty" not in draw.picked
    if route == "path" and is_penalised:
        path = fastreg.regularization_path(model, **data, penalties=6)
        return path.model_at(draw.rng.integers(6))
    if route == "cross-validation" and is_penalised:
        return cross_validated(model, data)
    if route == "warm start" and "warm_start" in model.get_params():
        with warnings.catch_warnings(action="ignore"):
            model.set_params(warm_start=True).fit(**data | {"y": data["y"][::-1]})
    return model.fit(**data)


def check(seed):
    draw = Draw(seed)
    route = str(draw.rng.choice(list(ROUTES), p=list(ROUTES.values())))
    n_samples = draw.one_of(20, 20, 60, 60, 150, 150, 400, 400, 3000, 20_000)
    n_features = min(draw.one_of(1, 3, 3, 10, 10, 10, 40, 40, 200, 1500), 200_000 // n_samples)
    n_classes = 2 if route == "firth" else draw.one_of(0, 0, 2, 2, 3, 6)
    n_features = min(n_features, n_samples // 4, 40) if route == "firth" else n_features
    data = draw_data(draw, n_samples, n_features, n_classes)
    model, form = draw_model(draw, data["X"], data["y"], n_classes), draw.one_of(*FORMS)
    if route == "firth":
        model = fastreg.LogisticRegression(C=np.inf, firth=True, fit_intercept=model.fit_intercept)
    draw.picked += [route, type(model).__name__, f"l1_ratio {getattr(model, 'l1_ratio', 0)}"]
    draw.picked += [f"{n_samples} x {n_features}", form.__name__, f"{n_classes} classes"]
    with draw:
        with warnings.catch_warnings(record=True, action="error") as separations:
            warnings.simplefilter("always", fastreg.SeparationWarning)
            model = fit_by_route(draw, route, model, data | {"X": form(data["X"])})
        if route == "firth":
            assert not separations
            assert_solves_firths_equations(model, data)
        elif not separations:
            assert_optimal(model, data)
        elif route != "cross-validation":  # where one fold alone may be separated
            assert_separated(model, data)
