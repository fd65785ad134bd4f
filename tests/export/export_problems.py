"""Every kind of fitted model, and a table with factors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from model_problems import problem

import fastreg

X, Y3 = problem(3)
Y2, TAGS = Y3 > 0, np.c_[Y3 == 0, Y3 > 0, Y3 > 5].astype(int)  # the last tag is never set

# The model, y and the sample weights.
CASES = {
    "binary": (fastreg.LogisticRegression(), Y2),
    "text labels": (fastreg.LogisticRegression(C=0.5), np.array(["no", "yes"])[Y2 * 1]),
    "softmax": (fastreg.LogisticRegression(l1_ratio=1, standardize=True), Y3 * 10.0),
    "no intercept": (fastreg.LogisticRegression(fit_intercept=False, solver="liblinear"), Y3),
    "alpha": (fastreg.LogisticRegression(alpha=4.0, l1_ratio=None), Y2),
    "penalty": (fastreg.LogisticRegression("l1", C=0.2), Y2),
    "no penalty": (fastreg.LogisticRegression(None), Y2),
    "absent class": (fastreg.LogisticRegression(), Y3, Y3 != 1),
    "absent of two": (fastreg.LogisticRegression(), Y2, Y2),
    "shares": (fastreg.LogisticRegression(soft_labels=True), Y3 / 2),
    "soft rows": (fastreg.LogisticRegression(soft_labels=True), np.eye(3)[Y3] * 0.7 + 0.1),
    "soft pairs": (fastreg.LogisticRegression(soft_labels=True), np.c_[Y3 / 2, 1 - Y3 / 2]),
    "tags": (fastreg.LogisticRegression(), TAGS),
    "two tags": (fastreg.LogisticRegression(class_weight=["balanced", None]), TAGS[:, :2]),
    "logistic search": (fastreg.LogisticRegressionCV(Cs=3, cv=2), Y2),
    "linear": (fastreg.LinearRegression(fit_intercept=False), Y3),
    "column": (fastreg.LinearRegression(), Y3[:, None]),
    "ridge": (fastreg.Ridge([1.0, 50.0]), np.c_[Y3, Y2]),
    "lasso": (fastreg.Lasso(0.05), Y3),
    "null": (fastreg.Lasso(100.0), Y3),
    "net": (fastreg.ElasticNet(0.01, positive=True), Y3),
    "ridge search": (fastreg.RidgeCV(alpha_per_target=True), np.c_[Y3, Y2]),
    "lasso search": (fastreg.LassoCV(alphas=3, cv=2), Y3),
    "net search": (fastreg.ElasticNetCV(l1_ratio=[0.2, 0.9], alphas=3, cv=2), Y3),
}
each_case = pytest.mark.parametrize("case", CASES)


def fitted(case, data, **parameters):
    model, *targets = CASES[case]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(edge of the grid|tag|one class)")
        return type(model)(**model.get_params() | parameters).fit(data, *targets)


def drawn(values, dtype=None):
    """A column for the rows of X."""
    return pd.Series(values, dtype=dtype).sample(
        len(X), replace=True, random_state=0, ignore_index=True
    )


def table():
    """Factors lie between the numeric columns. Their levels are unsorted, and some have no rows."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "shop": pd.Categorical(rng.choice(list("cab"), len(X)), list("cdab")),
            "price": X[:, 0],
            "size": X[:, 1],
            "month": pd.Categorical(rng.choice([12, 1, 7], len(X)), [12, 3, 7, 1]),
            "age": X[:, 2],
        }
    )


def with_factor(column, **parameters):
    """The frame, and a model of it in which every level matters."""
    frame = pd.DataFrame({"x": X[:, 0], "f": column})
    return frame, fastreg.Ridge(categorical_features=["f"], **parameters).fit(frame, X[:, 1])
