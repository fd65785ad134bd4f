"""The manual's table "From glmnet" gives R's fits, which glmnet_values.R computed."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit

from fastreg import ElasticNet, LassoCV, LogisticRegression

FROM_R = json.loads(Path(__file__).with_name("glmnet_values.json").read_text())

ROWS = np.arange(1, 61)
X = np.column_stack([j * np.sin(ROWS**2 * j + j) + np.cos(ROWS) for j in range(1, 5)])
SCORE = X @ [1, -0.5, 0.3, 0] + 2 * np.sin(7 * ROWS**2)
YS = {"gaussian": 5 + 3 * SCORE, "binomial": SCORE > 0, "multinomial": np.digitize(SCORE, [-1, 1])}
FREE = np.array([np.inf, 0, np.inf, np.inf])
EXCLUDED = {"lower_bounds": -FREE, "upper_bounds": FREE}
CASES = {
    "lasso": {"l1_ratio": 1},
    "net": {},
    "ridge": {"l1_ratio": 0},
    "raw": {"standardize": False},
    "weights": {},
    "factors": {"penalty_factor": np.array([0, 1, 2, 5]) / 2},
    "limits": {"lower_bounds": -0.1, "upper_bounds": [0.3, 9, 9, 9]},
    "exclude": EXCLUDED,
    "exclude_factors": EXCLUDED | {"penalty_factor": np.array([0, 1, 2, 5]) / 2},
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("family", YS)
def test_fits_are_glmnets(family, case):
    y, weight = YS[family], 1 + ROWS % 3 * (case == "weights")
    options = {"l1_ratio": 0.4, "standardize": True, "tol": 1e-14} | CASES[case]
    if family == "gaussian":
        deviation = np.sqrt(np.cov(y, aweights=weight, ddof=0))
        l1, l2 = 0.5 * options["l1_ratio"], 0.5 * (1 - options["l1_ratio"]) / deviation
        model = ElasticNet(l1 + l2, **options | {"l1_ratio": l1 / (l1 + l2)})
    else:
        model = LogisticRegression(C=1 / (0.03 * weight.sum()), **options)
    found = model.fit(X, y, weight).coef_.ravel()
    np.testing.assert_allclose(found, FROM_R[f"{family} {case}"], 1e-6, 1e-7)


@pytest.mark.parametrize(("rule", "name"), [("best", "lambda.min"), ("1se", "lambda.1se")])
def test_choices_are_cv_glmnets(rule, name):
    grid, folds = 4 * 0.7 ** np.arange(20), PredefinedSplit(ROWS % 5)
    search = LassoCV(alphas=grid, cv=folds, rule=rule, standardize=True).fit(X, YS["gaussian"])
    np.testing.assert_allclose(search.alpha_, FROM_R[name])
    np.testing.assert_allclose(search.mse_path_.mean(axis=1), FROM_R["cvm"], 1e-6)
    np.testing.assert_allclose(search.standard_errors_[0], FROM_R["cvsd"], 1e-6)
