"""Sparse X whose columns are mostly empty, as after feature hashing, or store one value."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import fastreg
from fastreg import Lasso, LinearRegression, LogisticRegression, Ridge
from fastreg.data.matrix.csr import CsrMatrix
from tests.oracle import assert_optimal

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


def with_rare_words(n_classes, dtype=float):
    """Most columns store one value, of either sign or 0. Some rows have none of those."""
    wide, _, y = hashed(n_classes)
    rng = np.random.default_rng(1)
    columns = rng.permutation(np.delete(np.arange(N_FEATURES), USED))[:4000]
    rows, values = rng.geometric(0.02, 4000) % 300, rng.integers(-2, 4, 4000)
    cells = wide.tocoo()
    places = np.append(cells.row, rows), np.append(cells.col, columns)
    return sp.csr_array((np.append(4 * cells.data, values).astype(dtype), places), wide.shape), y


@pytest.fixture
def merges(monkeypatch):
    found, merge = [], CsrMatrix.with_singles_merged
    monkeypatch.setattr(
        CsrMatrix, "with_singles_merged", lambda *given: found.append(merge(*given)) or found[-1]
    )
    return found


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_single_values_are_merged_without_changing_the_optimum(
    n_classes, dtype, fit_intercept, merges
):
    X, y = with_rare_words(n_classes, dtype)
    before, weight = X.copy(), np.arange(300) % 4
    model = (LogisticRegression if n_classes else Ridge)(fit_intercept=fit_intercept)
    assert_optimal(model.fit(X, y, weight), X, y, sample_weight=weight)
    assert any(merges)
    assert np.array_equal(X.data, before.data)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(standardize=True),
        Ridge(penalty_factor=1.0 + np.arange(N_FEATURES) % 3),
        Ridge(positive=True),
        Lasso(0.005),
    ],
)
def test_an_uneven_penalty_keeps_single_values_apart(model, merges):
    X, y = with_rare_words(0)
    assert_optimal(model.fit(X, y), X, y)
    assert not any(merges)


def test_a_warm_start_survives_the_merging():
    X, y = with_rare_words(4)
    model = LogisticRegression(warm_start=True).fit(X, y)
    coef, n_steps = model.coef_.copy(), model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < n_steps / 4
    np.testing.assert_allclose(model.coef_, coef, atol=1e-4)


@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_a_bad_single_value_is_named_by_its_own_column(value):
    X, y = with_rare_words(0)
    X.data[last := X.indptr[2] - 1] = value
    with pytest.raises(ValueError, match=rf"column {X.indices[last]}\b"):
        Ridge().fit(X, y)
