"""Fill values, huge units, raw powers and rare groups, where a curvature estimate can mislead."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import make_classification

from fastreg import LinearRegression, LogisticRegression, Ridge, SeparationWarning

each_layout = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


def events(n_samples, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features))
    return X, X[:, 0] - X[:, 1] + rng.logistic(size=n_samples) > 0, rng


def objective(model, X, y):
    scores = model.decision_function(X)
    return (
        np.logaddexp(0, np.where(y, -scores, scores)).sum() + (model.coef_**2).sum() / 2 / model.C
    )


@each_layout
@pytest.mark.parametrize("n_samples", [60, 5000, 40_000])
@pytest.mark.parametrize("fill", [9999, 2**31, 1e12, 1e20, 3e38])
def test_a_fill_value_on_its_label_s_side_is_as_if_its_row_were_gone(layout, n_samples, fill):
    X, y, _ = events(n_samples, 4)
    rest = LogisticRegression(tol=1e-13).fit(X[1:], y[1:])
    X[0, 0], y[0] = fill, True
    model = LogisticRegression().fit(layout(X), y)
    assert objective(model, X, y) <= objective(rest, X, y) * (1 + 1e-8)


@each_layout
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fill", [9999, 99_999_999])
def test_a_fill_value_in_a_rare_column(layout, seed, fill):
    X, y, rng = events(40_000, 8, seed)
    X[:, 2] = np.arange(40_000) >= 40_000 - 130
    y[-130:] = rng.random(130) < 0.8
    rest = LogisticRegression(tol=1e-13).fit(X[1:], y[1:])
    X[0, 2], y[0] = fill, True
    model = LogisticRegression().fit(layout(X), y)
    assert objective(model, X, y) <= objective(rest, X, y) * (1 + 1e-8)


# At that size, rounding coef to float64 alone costs about 1e-8.
@pytest.mark.parametrize("model", [LinearRegression(tol=1e-6), Ridge(tol=1e-6)])
def test_a_row_of_fill_values_leaves_the_columns_independent(model):
    X, _, rng = events(5000, 4)
    target = X @ [1, -2, 3, -2] + rng.standard_normal(5000)
    X[7] = 1e14
    np.testing.assert_allclose(model.fit(X, target).coef_, [1, -2, 3, -2], atol=0.05)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), LogisticRegression()])
def test_one_huge_column_in_wide_data_drops_no_other(model):
    X, y, rng = events(100, 500)
    seconds = 1.7e9 + 3e7 * rng.random(100)
    fits = [model.fit(np.c_[X, seconds * unit], y).coef_[..., :-1] for unit in (1, 1e9)]
    np.testing.assert_allclose(*fits, atol=1e-7)


@pytest.mark.parametrize("n_samples", [5000, 30_000])
@pytest.mark.parametrize(("origin", "degree"), [(20, 6), (2000, 3)])
def test_raw_powers_fit_as_centred_ones_do(n_samples, origin, degree):
    Z, y, _ = events(n_samples, 2)
    centred, raw = ((Z[:, :1] + shift) ** np.arange(1, degree + 1) for shift in (0, origin))
    best, model = (LogisticRegression(C=np.inf).fit(X, y) for X in (centred, raw))
    assert objective(model, raw, y) == pytest.approx(objective(best, centred, y), rel=1e-8)
    assert model.n_iter_[0] < 50


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("coding", ["standardised", "dropped level"])
def test_a_rare_group_of_events_separates_in_any_coding(seed, coding):
    X, y, rng = events(100_000, 3, seed)
    level = rng.integers(1, 4, 100_000)
    level[rng.choice(100_000, 4)] = 0
    is_rare = level == 0
    standardised = (is_rare - is_rare.mean()) / is_rare.std()
    columns = standardised if coding == "standardised" else np.eye(4)[level][:, 1:]
    with pytest.warns(SeparationWarning):
        LogisticRegression(C=np.inf).fit(np.c_[X, columns], y | is_rare)


def test_classes_that_overlap_by_seconds_in_a_year_are_not_separated():
    seconds = 1.7e9 + 3e7 * np.random.default_rng(0).random(20_000)
    y = seconds > 1.715e9
    seconds[:2], y[:2] = (1.715e9 - 1, 1.715e9 + 1), (True, False)
    assert LogisticRegression(C=np.inf).fit(seconds[:, None], y).converged_


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_cells_stored_twice_in_a_column_with_a_large_mean(model):
    X, y, _ = events(5000, 10)
    X[:, 0] += 1e8
    once = sparse.csr_array(X)
    twice = sparse.csr_array(
        (np.repeat(once.data / 2, 2), np.repeat(once.indices, 2), once.indptr * 2)
    )
    np.testing.assert_allclose(model.fit(twice, y).coef_, model.fit(X, y).coef_, atol=1e-7)
    assert twice.nnz == 2 * once.nnz


@pytest.mark.parametrize(("C", "l1_ratio"), [(1e42, 0), (1e100, 0), (1e42, 1)])
@pytest.mark.parametrize("n_samples", [10, 100])
def test_a_tiny_penalty_on_separated_classes_saturates_every_row(n_samples, C, l1_ratio):
    X, y = make_classification(n_samples, n_redundant=0, random_state=42)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, max_iter=1000).fit(X, y)
    coef, signs = model.coef_[0], 2 * y - 1
    slopes = C * X.T @ (signs * expit(-signs * model.decision_function(X)))
    expected = np.where(coef, np.sign(coef), slopes.clip(-1, 1)) if l1_ratio else coef
    np.testing.assert_allclose(slopes, expected, atol=1e-3)
