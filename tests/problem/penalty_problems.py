"""Small problems, and the models that the tests of penalties sweep."""

import numpy as np
import pytest

import fastreg

N_CLASSES = {"binary": 2, "softmax": 3, "squared": 0}
each_kind = pytest.mark.parametrize("kind", N_CLASSES)


def problem(kind, n_samples=200, n_features=6, seed=0):
    """Correlated columns, of which the first three matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features)) + rng.normal(size=(n_samples, 1)) / 2
    effects = np.array([[0, 0, 0], [-1.5, 1, 0.5], [1, 0.5, -1]]).T
    scores = X[:, :3] @ effects
    if kind == "squared":
        return X, scores[:, 1] + rng.normal(size=n_samples)
    return X, (scores + rng.gumbel(size=scores.shape))[:, : N_CLASSES[kind]].argmax(axis=1)


def offset_for(kind, n_samples=200):
    return np.random.default_rng(5).normal(size=(n_samples, 3) if kind == "softmax" else n_samples)


def make_model(kind, l1_ratio=1.0, strength=1.0, **parameters):
    if kind == "squared":
        return fastreg.ElasticNet(strength / 10, l1_ratio=l1_ratio, **parameters)
    return fastreg.LogisticRegression(C=0.1 / strength, l1_ratio=l1_ratio, **parameters)


def make_cv(kind, l1_ratio=1.0, grid=6, **parameters):
    if kind == "squared":
        return fastreg.ElasticNetCV(l1_ratio=l1_ratio, alphas=grid, **parameters)
    return fastreg.LogisticRegressionCV(l1_ratios=l1_ratio, Cs=grid, **parameters)


def grid_of(model):
    return model.Cs_ if hasattr(model, "Cs_") else model.alphas_


def assert_same_fit(model, expected, tolerance=1e-7):
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(model, name), getattr(expected, name), tolerance, tolerance, strict=True
        )
