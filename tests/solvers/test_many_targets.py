"""Several targets of least squares: each equals its separate fit, for few reads of X."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

from fastreg import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV
from fastreg.data import costs, samples, shared_passes

ALPHAS = {
    "many": np.geomspace(0.1, 1e3, 10),
    "few": np.resize([5.0, 0.5, 50], 10),
    "with zeros": np.append(np.geomspace(0.1, 1e3, 8), [0, 0])[::-1],
}


def problem(n, d, n_targets=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.3)
    Y = X[:, :8] @ rng.normal(size=(8, n_targets)) + rng.normal(size=(n, n_targets)) + 100
    return X, Y, rng.integers(3, size=n), rng.normal(size=Y.shape)


def gram_passes(fit):
    with patch.object(samples, "sum_over_rows", side_effect=samples.sum_over_rows) as watched:
        fit()
    return sum("gram" in each.args[0] for each in watched.call_args_list)


@pytest.mark.parametrize("alphas", ALPHAS)
@pytest.mark.parametrize("shape", [(900, 40), (60, 700)])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}])
def test_a_penalty_for_each_target_equals_separate_fits(alphas, shape, store, options):
    X, Y, weight, offset = problem(*shape)
    Y[:, 3] = offset[:, 3]  # nothing to fit
    X, alphas = store(X), ALPHAS[alphas]
    model = Ridge(alphas, tol=1e-13, **options).fit(X, Y, weight, offset=offset)
    assert model.converged_
    for k in (0, 2, 3, 9):
        alone = Ridge(alphas[k], tol=1e-13, **options).fit(X, Y[:, k], weight, offset=offset[:, k])
        assert_allclose(model.coef_[k], alone.coef_, 1e-6, 1e-6)
        # A gap of g leaves the predictions within sqrt(g x objective) of the optimum's.
        expected = alone.predict(X, offset=offset[:, k])
        assert_allclose(model.predict(X, offset=offset)[:, k], expected, 0, 1e-4)


@pytest.mark.parametrize("n_rows", [300, 12_000])
@pytest.mark.parametrize(
    "model",
    [
        Lasso(0.02),
        ElasticNet(0.02, standardize=True, fit_intercept=False),
        LinearRegression(positive=True),
        Ridge(ALPHAS["with zeros"][:3], upper_bounds=0.5),
    ],
)
def test_targets_in_lockstep_equal_separate_fits(model, n_rows, monkeypatch):
    monkeypatch.setattr(costs, "TURN_SECONDS", -np.inf)
    X, Y, weight, _ = problem(n_rows, 30, 3)
    model = clone(model).set_params(tol=1e-12).fit(X, Y, weight)
    for k in range(3):
        own = {"alpha": model.alpha[k]} if isinstance(model, Ridge) else {}
        alone = clone(model).set_params(**own).fit(X, Y[:, k], weight)
        assert_allclose(model.coef_[k], alone.coef_, atol=1e-5)


@pytest.mark.parametrize("model", [Lasso(0.01), Ridge(ALPHAS["many"]), Ridge(ALPHAS["few"])])
def test_targets_share_one_gram_matrix(model):
    X, Y, *_ = problem(12_000, 30)
    assert gram_passes(lambda: clone(model).fit(X, Y)) == 1


def test_targets_share_their_gradients(monkeypatch):
    monkeypatch.setattr(costs, "TURN_SECONDS", -np.inf)
    rng = np.random.default_rng(0)
    X, Y = sp.random_array((5000, 4500), density=0.002, rng=rng).tocsr(), rng.random((5000, 4))
    with patch.object(shared_passes, "sum_together", side_effect=shared_passes.sum_together) as spy:
        model = Ridge([1.0, 2, 1, 3]).fit(X, Y)
    assert sum(len(each.args[0]) == 4 for each in spy.call_args_list) > 5
    exact = linear_model.Ridge(np.array([1.0, 2, 1, 3]), tol=1e-10).fit(X, Y)
    assert_allclose(model.coef_, exact.coef_, atol=1e-4)


@pytest.mark.parametrize("n_alphas", [3, 9])
def test_a_fold_sums_one_gram_matrix_for_all_penalties(n_alphas):
    X, Y, *_ = problem(900, 20)
    model = RidgeCV(alphas := np.geomspace(0.1, 1e3, n_alphas), cv=3)
    assert gram_passes(lambda: model.fit(X, Y)) == 3 + 1
    expected = linear_model.RidgeCV(alphas, cv=3).fit(X, Y)
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=1e-10)


@pytest.mark.parametrize("model", [Lasso(), *map(Ridge, ALPHAS.values())])
def test_a_bad_target_is_named(model):
    X, Y, *_ = problem(200, 10)
    Y[17, 4] = np.nan
    with pytest.raises(ValueError, match=r"y.*NaN.*17.*4"):
        model.fit(X, Y)
