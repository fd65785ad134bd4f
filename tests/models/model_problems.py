"""Small problems for the estimators' tests."""

import numpy as np
import pytest

import fastreg

MODELS = [fastreg.LogisticRegression, fastreg.LinearRegression, fastreg.Ridge]
each_model = pytest.mark.parametrize("Model", MODELS)


def problem(n_classes=2, n_samples=200, n_features=4, seed=0):
    """Classes that overlap. The labels serve as real targets too."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    scores = X @ rng.normal(size=(n_features, n_classes)) / 2
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def assert_same_fit(model, expected):
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), 1e-7, 1e-9)
