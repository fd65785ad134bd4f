"""Fits on tall frames whose columns differ in dtype: the array's answer, without its copy."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import fastreg

MODELS = {
    "binary": (fastreg.LogisticRegression(), 2),
    "unpenalised": (fastreg.LogisticRegression(C=np.inf), 2),
    "softmax": (fastreg.LogisticRegression(standardize=True), 3),
    "L1": (fastreg.LogisticRegression(C=1e-3, l1_ratio=1), 3),
    "cross-validated": (fastreg.LogisticRegressionCV(Cs=[1e-4, 1, 1e4], cv=2), 2),
    "linear": (fastreg.LinearRegression(), 0),
    "lasso": (fastreg.Lasso(alpha=0.1), 0),
    "cross-validated lasso": (fastreg.ElasticNetCV(alphas=5, cv=2), 0),
}


def table(n_rows, n_classes):
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.standard_normal(n_rows) + j for j in range(30)}
    columns |= {f"flag{j}": rng.random(n_rows) < 0.2 for j in range(9)}
    columns["count"] = rng.poisson(3, n_rows).astype(np.int16)
    y = columns["x0"] + columns["flag0"] + rng.logistic(size=n_rows)
    return columns, np.digitize(y, np.arange(n_classes - 1)) if n_classes else y


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", MODELS)
def test_same_fit_as_on_an_array(Frame, name):
    model, n_classes = MODELS[name]
    columns, y = table(6000, n_classes)
    frame, X, weight = Frame(columns), np.column_stack([*columns.values()]), np.arange(6000) % 3
    actual, expected = (clone(model).fit(each, y, weight) for each in (frame, X))
    assert actual.feature_names_in_.tolist() == list(columns)
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-8)
    np.testing.assert_allclose(actual.predict(frame), expected.predict(X), atol=1e-8)
    if name in ("unpenalised", "linear"):
        tables = (
            fastreg.summary(
                fit, each, y, sample_weight=weight, weight_type="frequency", cov_type="HC3"
            )
            for fit, each in ((actual, frame), (expected, X))
        )
        np.testing.assert_allclose(*(each.to_frame() for each in tables), atol=1e-7)


@pytest.mark.parametrize("name", ["binary", "unpenalised", "softmax", "linear", "lasso"])
def test_no_copy_is_made(name):
    model, n_classes = MODELS[name]
    columns, y = table(300_000, n_classes)
    frame, model = pd.DataFrame(columns), clone(model).set_params(n_jobs=2)
    tracemalloc.start()
    model.fit(frame, y).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * frame.memory_usage().sum()
