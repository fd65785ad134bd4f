"""`LassoCV` gives scikit-learn's results."""

import numpy as np
import pytest
from penalty_problems import assert_same_fit, problem
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastreg import LassoCV


@parametrize_with_checks([LassoCV(alphas=4, cv=3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(200, 6), (30, 40)])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"positive": True}, {"fit_intercept": False}, {"alphas": [0.01, 9, 0.2, 0.001]}]
)
@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_results_are_scikit_learns(shape, is_weighted, options):
    X, y = problem("squared", *shape)
    X[:, 2] *= 30
    weight = 1.0 + np.arange(len(y)) % 3 if is_weighted else None
    options = {"alphas": 8, "cv": 3} | options
    model = LassoCV(**options, tol=1e-14).fit(X, y, weight)
    expected = linear_model.LassoCV(**options, tol=1e-12, max_iter=10**7).fit(X, y, weight)
    assert model.get_params().keys() >= expected.get_params().keys()
    for name in ("alpha_", "alphas_", "mse_path_"):
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), 1e-6, strict=True)
    assert_same_fit(model, expected, 1e-6)
