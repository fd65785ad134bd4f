"""Data sets and comparisons that the inference tests share."""

import warnings

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from sklearn.exceptions import ConvergenceWarning

import fastreg

each_family = pytest.mark.parametrize("family", ["linear", "logistic", "softmax"])
each_format = pytest.mark.parametrize("held_as", [np.asarray, scipy.sparse.csr_array])
COV_TYPES = {
    "linear": ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"],
    "logistic": ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"],
    "softmax": ["nonrobust", "HC0", "HC1", "cluster"],
}
each_covariance = pytest.mark.parametrize(
    ("family", "cov_type"), [(family, each) for family in COV_TYPES for each in COV_TYPES[family]]
)


def problem(family, n_samples=300, n_features=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features))
    scores = X[:, :3] @ [1, -1, 0.5] + 0.3
    if family == "linear":
        return X, scores + rng.standard_normal(n_samples) * (1 + np.abs(X[:, 0]))
    if family == "softmax":
        all_scores = np.column_stack((0 * scores, scores, X[:, 1]))
        return X, (all_scores + rng.gumbel(size=(n_samples, 3))).argmax(axis=1)
    return X, (scores > rng.logistic(size=n_samples)).astype(int)


def unpenalised(family, **parameters):
    if family == "linear":
        return fastreg.LinearRegression(**parameters)
    return fastreg.LogisticRegression(C=np.inf, firth=family == "firth", **parameters)


def fit_quietly(model, X, y, **data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastreg.SeparationWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(X, y, **data)


def table_of(family, X, y, *, sample_weight=None, offset=None, parameters=None, **options):
    data = {"sample_weight": sample_weight, "offset": offset}
    model = fit_quietly(unpenalised(family, **parameters or {}), X, y, **data)
    if sample_weight is not None:
        options.setdefault("weight_type", "frequency")
    return fastreg.summary(model, X, y, **data, **options)


def options_for(cov_type, groups):
    return {"cov_type": cov_type} | ({"groups": groups} if cov_type == "cluster" else {})


def by_statsmodels(family, X, y, fit_intercept=True, **options):
    design = np.column_stack((np.ones(len(X)), X)) if fit_intercept else X
    if family == "linear":
        return sm.OLS(y, design).fit(use_t=True, **options)
    Model = sm.Logit if family == "logistic" else sm.MNLogit
    return Model(y, design).fit(disp=0, tol=1e-13, **options)


def assert_close(found, wanted, rtol=1e-8):
    np.testing.assert_allclose(found, wanted, rtol=rtol, atol=0)


def assert_same_table(found, wanted, rtol=1e-7):
    np.testing.assert_array_equal(found.notes, wanted.notes)
    np.testing.assert_allclose(found.statistic, wanted.statistic, rtol=rtol, atol=rtol)
    for name in ("std_err", "df_resid", "deviance", "null_deviance", "bic"):
        assert_close(getattr(found, name), getattr(wanted, name), rtol)
    assert_close(found.null_test.statistic, wanted.null_test.statistic, rtol)
