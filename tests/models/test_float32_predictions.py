"""A model that was fitted on float32 makes large products in float32, and the rest in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg import LogisticRegression

rng = np.random.default_rng(0)
X = rng.normal(size=(1003, 37)).astype(np.float32)
y = (X @ rng.normal(size=(37, 21))).argmax(axis=1)
METHODS = ["decision_function", "predict_proba", "predict_log_proba", "predict"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("order", "CF")
def test_they_err_by_a_few_roundings_of_x(method, order):
    model = LogisticRegression().fit(X, y)
    ours, exact = (getattr(model, method)(np.array(X, each, order=order)) for each in "fd")
    assert ours.dtype == exact.dtype
    assert_allclose(ours, exact, rtol=0, atol=4e-7 * (np.abs(X) @ np.abs(model.coef_.T)).max())


def test_probabilities_sum_to_1_and_keep_their_tails():
    proba = LogisticRegression().fit(X, y).predict_proba(10 * X)
    assert_allclose(proba.sum(axis=1), 1, rtol=1e-14)
    assert 0 < proba.min() < 1e-60


@pytest.mark.parametrize("method", METHODS)
def test_a_model_fitted_on_float64_keeps_its_digits(method):
    predict = getattr(LogisticRegression().fit(X.astype(float), y), method)
    assert_allclose(predict(X), predict(X.astype(float)), rtol=1e-12, atol=1e-13)


def test_scores_beyond_float32_are_made_in_float64():
    model, huge = LogisticRegression().fit(X, y), X / np.abs(X).max() * np.float32(3e38)
    assert_array_equal(model.predict(huge), model.predict(huge.astype(float)))
