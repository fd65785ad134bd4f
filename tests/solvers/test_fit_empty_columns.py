"""Sparse X whose columns are mostly empty, as after feature hashing."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import fastreg
from fastreg import Lasso, LinearRegression, LogisticRegression, Ridge

N_FEATURES = 5000
USED = np.arange(7, N_FEATURES, 250)


def hashed(n_classes):
    """X, its columns that hold values, and y."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, len(USED))) * (rng.random((300, len(USED))) < 0.3)
    y = X[:, :3].sum(axis=1) + rng.logistic(size=300)
    cells = sp.coo_array(X)
    wide = sp.csr_array((cells.data, (cells.row, USED[cells.col])), shape=(300, N_FEATURES))
    return wide, X, np.digitize(y, np.arange(n_classes - 1)) if n_classes else y


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(), 3),
        (LogisticRegression(C=np.inf), 2),
        (LogisticRegression(l1_ratio=1, standardize=True, warm_start=True), 3),
        (LinearRegression(), 0),
        (Ridge(), 0),
        (Lasso(0.02, positive=True), 0),
    ],
)
def test_the_fit_is_that_without_them(model, n_classes):
    wide, X, y = hashed(n_classes)
    actual, expected = clone(model).fit(wide, y).fit(wide, y), clone(model).fit(X, y)
    np.testing.assert_allclose(actual.coef_[..., USED], expected.coef_, atol=1e-6)
    np.testing.assert_allclose(actual.intercept_, expected.intercept_, atol=1e-6)
    assert not np.delete(actual.coef_, USED, axis=-1).any()


def test_bounds_and_factors_stay_with_their_columns():
    wide, X, y = hashed(0)
    actual = Ridge(lower_bounds={3: 0.5, 507: 2}, penalty_factor={257: 100}).fit(wide, y)
    expected = Ridge(lower_bounds={2: 2}, penalty_factor={1: 100}).fit(X, y)
    np.testing.assert_allclose(actual.coef_[USED], expected.coef_, atol=1e-6)
    assert actual.coef_[3] == 0.5


def test_paths():
    wide, X, y = hashed(2)
    model = LogisticRegression(l1_ratio=1)
    actual, expected = (
        fastreg.regularization_path(model, each, y, penalties=5, eps=0.01) for each in (wide, X)
    )
    np.testing.assert_allclose(actual.penalties, expected.penalties)
    np.testing.assert_allclose(actual.coefs[..., USED], expected.coefs, atol=1e-6)


def test_messages_give_the_callers_column_numbers():
    wide, X, y = hashed(2)
    with pytest.warns(fastreg.SeparationWarning, match=r"\b507\b"):
        LogisticRegression(C=np.inf).fit(wide, np.where(X[:, 2], X[:, 2] > 0, y))
    for value, message in [(np.nan, "NaN at row .* column 757"), (1e200, "column 757 of X")]:
        wide.data[np.argmax(wide.indices == 757)] = value
        with pytest.raises(ValueError, match=message):
            Ridge().fit(wide, y)
