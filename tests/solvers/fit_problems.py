"""Generated problems, and the models and layouts that the tests of fits sweep."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp

import fastreg
from tests.columns import draw_targets, word_counts

LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "csr": sp.csr_array}
N_CLASSES = {"binary": 2, "softmax": 3, "squared": 0}

each_kind = pytest.mark.parametrize("kind", N_CLASSES)
each_classifier = pytest.mark.parametrize("kind", ["binary", "softmax"])
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def make_model(kind, l2=0.0, **parameters):
    """The estimator that minimises the summed loss plus l2 / 2 * ||coef||^2."""
    if kind != "squared":
        return fastreg.LogisticRegression(C=1 / l2 if l2 else np.inf, **parameters)
    return (
        fastreg.Ridge(alpha=l2 / 2, **parameters) if l2 else fastreg.LinearRegression(**parameters)
    )


def plain_problem(kind, n_samples=1000, n_features=3):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((n_samples, n_features))
    return Z, draw_targets(rng, Z, N_CLASSES[kind])


def outputs(model, X, **keywords):
    return getattr(model, "predict_proba", model.predict)(X, **keywords)


def assert_same(actual, expected, tolerance=1e-7):
    """Equal, relative to the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same_fit(model, expected):
    assert_same(model.coef_, expected.coef_)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, rtol=1e-7, atol=1e-7)


def bits(model):
    return model.coef_.tobytes(), np.asarray(model.intercept_).tobytes()


class Shape(NamedTuple):
    n_samples: int
    n_features: int
    n_classes: int  # 0 for least squares
    sparse: bool = False


def random_columns(rng, shape, hazards):
    """Columns of about unit scale, and the same columns as a user would hold them."""
    n_samples, n_features = shape[:2]
    units = 10 ** rng.uniform(-3, 4, n_features) if "units" in hazards else np.ones(n_features)
    if shape.sparse:
        Z = word_counts(rng, n_samples, n_features, 20)
        return Z, sp.csr_array(Z * units**0.25)
    Z = rng.standard_normal((n_samples, n_features))
    if "correlation" in hazards:
        n_factors = 1 + n_features // 8
        Z = Z[:, :n_factors] @ rng.standard_normal((n_factors, n_features)) + 0.03 * Z
        Z /= Z.std(axis=0)
    if "skew" in hazards:
        Z[:, ::3] = np.exp(1.5 * Z[:, ::3]) / 5
    if "rare columns" in hazards:
        shares = np.geomspace(3 / n_samples, 0.1, Z[:, 1::3].shape[1])
        Z[:, 1::3] = rng.random(Z[:, 1::3].shape) < shares
    means = ("means" in hazards) * 10 ** rng.uniform(0, 4, n_features)
    return Z, (Z + means * rng.integers(-1, 2, n_features)) * units


HAZARDS = (
    *("units", "means", "correlation", "skew", "rare columns", "rare class", "sorted rows"),
    *("weights", "offset", "no intercept", "float32"),
)


def random_problem(shape, seed):
    """An unfitted model, the arguments of its fit, and a description."""
    rng = np.random.default_rng([seed, *shape])
    hazards = [name for name in HAZARDS if rng.random() < (0.2 if "no " in name else 0.45)]
    Z, X = random_columns(rng, shape, hazards)
    y = draw_targets(rng, Z, shape.n_classes, strength=rng.choice([0.3, 1.5, 5]))
    if shape.n_classes:
        if "rare class" in hazards:
            y[np.flatnonzero(y == 0)[max(2, len(y) // 2000) :]] = 1
        y[: shape.n_classes] = np.arange(shape.n_classes)
    elif "means" in hazards:
        y = 1e3 * y + 1e6
    if "sorted rows" in hazards:
        order = np.argsort(y)
        X, y = X[order], y[order]
    layout = "csr" if shape.sparse else str(rng.choice(list(LAYOUTS), p=[0.4, 0.4, 0.2]))
    X = LAYOUTS[layout](X.astype(np.float32 if "float32" in hazards else np.float64))
    arguments = {"X": X, "y": y}
    if "weights" in hazards:
        arguments["sample_weight"] = rng.lognormal(0, 1.5, len(y))
    if "offset" in hazards:
        offset = rng.standard_normal((len(y), max(1, shape.n_classes)))
        arguments["offset"] = offset if shape.n_classes > 2 else offset[:, 0]
    # Without a penalty, rare columns, rare classes and few rows leave no finite optimum.
    is_rare = shape.sparse or any("rare" in name for name in hazards)
    may_separate = shape.n_classes and (is_rare or len(y) < 200 * X.shape[1] * shape.n_classes)
    l2 = rng.choice([0.01, 1, 100] if may_separate or shape.sparse else [0, 0, 0.01, 1, 100])
    kind = "softmax" if shape.n_classes else "squared"
    model = make_model(kind, float(l2), fit_intercept="no intercept" not in hazards)
    return model, arguments, f"{model} on {layout} with {', '.join(hazards)}"
