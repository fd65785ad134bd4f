"""Problems that take the solvers' rarer routes, or once led them astray."""

import numpy as np
import pytest
import scipy.sparse as sp
from penalty_problems import assert_same_fit, each_kind, make_model, offset_for, problem
from sklearn.base import clone

import fastreg
from fastreg import ElasticNet, Lasso, LogisticRegression, Ridge, regularization_path
from tests.oracle import assert_optimal


@pytest.mark.parametrize("seed", range(8))
def test_a_weak_lasso_keeps_no_more_columns_than_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 200)) * 10 ** rng.uniform(-4, 5, 200)
    y = 1e6 * rng.normal(size=20)
    model = Lasso(alpha=90).fit(X, y)
    assert np.count_nonzero(model.coef_) < 20
    assert_optimal(model, X, y)


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_offsets_that_saturate_every_score(kind):
    X, y = problem(kind)
    offset = 40 * offset_for(kind)
    assert_optimal(make_model(kind, strength=0.01).fit(X, y, offset=offset), X, y, offset=offset)


def test_a_tiny_coefficient_on_an_outlier_is_not_rounded_to_zero():
    X, y = problem("binary", 20_000)
    X[300, 4] = 1e11 * (2 * y[300] - 1)
    model = LogisticRegression(l1_ratio=1, C=1e-9).fit(X, y)
    assert np.flatnonzero(model.coef_).tolist() == [4]
    assert_optimal(model, X, y)


def test_an_even_number_of_classes_has_one_answer():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = (X @ rng.normal(size=(5, 4)) + rng.gumbel(size=(3000, 4))).argmax(axis=1)
    model = LogisticRegression(l1_ratio=1).fit(X, y)
    warm = LogisticRegression(l1_ratio=1, warm_start=True).fit(X, y)
    warm.coef_ += 1
    assert_same_fit(warm.fit(X, y), model, 1e-6)
    assert (np.sort(model.coef_, axis=0)[1] == 0).all()


@each_kind
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_thousands_of_sparse_coefficients(kind, l1_ratio):
    rng = np.random.default_rng(1)
    X = sp.random_array((6000, 9000), density=0.002, rng=rng, format="csr")
    scores = X @ rng.normal(size=(9000, 3))
    y = scores[:, 0] if kind == "squared" else scores[:, : 2 + (kind == "softmax")].argmax(axis=1)
    model = make_model(kind, l1_ratio, 1e-3 if kind == "squared" else 0.02).fit(X, y)
    assert np.count_nonzero(model.coef_) > 2000
    assert_optimal(model, X, y)


@each_kind
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("shape", "convert"), [((30, 90), np.array), ((300, 8), np.array), ((400, 1500), sp.csr_array)]
)
def test_an_l2_path_is_its_separate_fits(kind, standardize, shape, convert):
    X, y = problem(kind, *shape)
    X = convert(X * (np.abs(X) > 2.5) if convert is sp.csr_array else X + 3)
    model = (Ridge if kind == "squared" else LogisticRegression)(standardize=standardize)
    path = regularization_path(model, X, y, penalties=np.geomspace(0.3, 3, 9))
    for index in (0, 4, 8):
        found = path.model_at(index)
        assert found.converged_
        assert_same_fit(found, clone(found).set_params(tol=1e-14).fit(X, y), 1e-3)


def test_a_ridge_path_in_unlike_units_does_not_trust_its_eigenvalues():
    X, y = problem("squared")
    X *= np.geomspace(1e-6, 1e6, 6)
    path = regularization_path(Ridge(), X, y, penalties=np.geomspace(1e12, 1e-12, 9))
    for index in range(9):
        found = path.model_at(index)
        np.testing.assert_allclose(found.predict(X), clone(found).fit(X, y).predict(X), atol=1e-6)


@each_kind
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_small_fits_agree_with_the_general_solvers(kind, fit_intercept, monkeypatch):
    X, y = problem(kind)
    arguments = {"sample_weight": np.arange(200) % 3, "offset": offset_for(kind)}
    model = (Ridge if kind == "squared" else LogisticRegression)(fit_intercept=fit_intercept)
    small = clone(model).fit(X, y, **arguments)
    monkeypatch.setattr("fastreg.solvers.tiny.fit.NEWTON_SIZE", 0)
    assert_same_fit(small, model.fit(X, y, **arguments), 1e-9)


def test_bounded_softmax_names_a_separating_column():
    X, y = problem("softmax")
    X[:, 5] = (y == 2) * (np.arange(200) % 2)
    with pytest.warns(fastreg.SeparationWarning, match="column 5"):
        LogisticRegression(C=np.inf, lower_bounds=0).fit(X, y)


def test_a_wide_grid_ends_before_it_interpolates():
    penalties = regularization_path(ElasticNet(l1_ratio=1), *problem("squared", 30, 90)).penalties
    assert penalties[-1] == pytest.approx(penalties[0] / 100)


@pytest.mark.parametrize("n_classes", [0, 2, 3, 4])
def test_bounded_levels_of_several_factors_stay_small(n_classes):
    """Without a penalty, nothing but rounding has a slope along the levels' common shift."""
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = np.hstack([np.eye(n)[rng.integers(n, size=600)] for n in rng.integers(2, 7, 3)])
        y = rng.integers(n_classes, size=600) if n_classes else rng.standard_normal(600)
        free = LogisticRegression(C=np.inf) if n_classes else ElasticNet(alpha=0)
        bounded = clone(free).set_params(lower_bounds=0).fit(X, y)
        predict = "predict_proba" if n_classes else "predict"
        expected = getattr(free.fit(X, y), predict)(X)
        np.testing.assert_allclose(getattr(bounded, predict)(X), expected, atol=1e-7)
        assert bounded.coef_.max() < 10
