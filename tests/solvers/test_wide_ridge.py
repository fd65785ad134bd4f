"""Sparse ridge with more columns than rows, under a penalty so weak that the rows are matched."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastreg import Ridge, RidgeCV, regularization_path
from fastreg.solvers import fit as routes

N_ROWS, N_WORDS = 120, 5000


def word_counts(seed=0):
    rng = np.random.default_rng(seed)
    words = (N_WORDS ** rng.random((N_ROWS, 150))).astype(int) - 1
    X = sp.csr_array([np.bincount(row, minlength=N_WORDS) for row in words])
    return X, 50 + X @ rng.normal(size=N_WORDS) / 10 + rng.normal(size=N_ROWS), rng


@pytest.fixture
def no_driver(monkeypatch):
    def refuse(problem, data, strengths, start):
        assert not strengths
        return []

    monkeypatch.setattr(routes, "iterative_fits", refuse)


def exact(X, y, alpha, weight=None, fit_intercept=True):
    model = linear_model.Ridge(alpha, solver="cholesky", fit_intercept=fit_intercept)
    return model.fit(X.toarray().astype(float), y, weight)


def assert_close(model, other):
    assert model.converged_
    assert_allclose(model.coef_, other.coef_, atol=2e-4 * np.abs(other.coef_).max())
    assert_allclose(model.intercept_, other.intercept_, atol=1e-3)


@pytest.mark.parametrize("alpha", [0.3, 1e-3, 1e-9])
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_steps_do_not_grow_as_the_penalty_falls(alpha, dtype, fit_intercept, no_driver):
    X, y, _ = word_counts()
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(X.astype(dtype), y)
    assert_close(model, exact(X, y, alpha, None, fit_intercept))
    assert model.n_iter_[0] < N_ROWS


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_of_unlike_lengths_and_columns_in_large_units(axis, no_driver):
    X, y, rng = word_counts()
    if axis:
        X = sp.hstack((X, 1000 * rng.lognormal(size=(N_ROWS, 2))), format="csr")
    else:
        X = sp.csr_array(X * 10 ** rng.uniform(-2, 2, (N_ROWS, 1)))
    model = Ridge(1e-3).fit(X, y)
    assert_close(model, exact(X, y, 1e-3))
    assert model.n_iter_[0] < N_ROWS


@pytest.mark.parametrize("unit", [1, 1e60])
def test_weights_offsets_and_penalty_factors(unit, no_driver):
    X, y, rng = word_counts()
    weight, offset = 10 ** rng.uniform(-6, 2, N_ROWS), rng.normal(size=N_ROWS)
    weight[::5], factors = 0, rng.uniform(0.5, 5, N_WORDS)
    other = exact(X * factors**-0.5, y - offset, 0.01, weight)
    other.coef_ *= factors**-0.5
    junk = np.where(weight, 1, 1e200)
    model = Ridge(0.01 * unit, penalty_factor=factors)
    model.fit(sp.csr_array(X * junk[:, None]), y * junk, weight * unit, offset=offset)
    assert_close(model, other)


@pytest.mark.parametrize("tol", [1e-2, 1e-5])
def test_the_gap_bounds_the_excess(tol, no_driver):
    X, y, _ = word_counts()
    X = X[np.arange(N_ROWS) % 100]  # rows that repeat cannot all be matched
    model, best = Ridge(0.01, tol=tol).fit(X, y), exact(X, y, 0.01)
    value, least = (
        np.sum((m.predict(X) - y) ** 2) + 0.01 * m.coef_ @ m.coef_ for m in (model, best)
    )
    assert 0 < value / least - 1 <= model.gap_ <= tol


def test_paths_targets_and_searches():
    X, y, rng = word_counts()
    alphas, Y = [1e-4, 100, 1e-2], np.column_stack((y, rng.normal(size=N_ROWS), 0 * y + 3))
    path = regularization_path(Ridge(), X, y, penalties=alphas)
    assert path.n_iter.max() < N_ROWS
    for k, alpha in enumerate(alphas):
        assert_close(path.model_at(k), exact(X, y, alpha))
    assert_close(Ridge(alphas).fit(X, Y), exact(X, Y, alphas))
    search, other = RidgeCV(alphas, cv=3), linear_model.RidgeCV(alphas, cv=3)
    assert_close(search.fit(X, y), other.fit(X.toarray(), y))
    assert search.best_score_ == pytest.approx(other.best_score_, rel=1e-4)


def test_trouble_is_left_to_the_driver():
    X, y, _ = word_counts()
    with pytest.warns(ConvergenceWarning):
        assert Ridge(0.01, max_iter=3).fit(X, y).n_iter_[0] == 3
    y[7] = np.nan
    with pytest.raises(ValueError, match="y contains NaN at row 7"):
        Ridge(0.01).fit(X, y)
