"""Least-squares paths under L1 on tall X, which run on a factor of its Gram matrix."""

import numpy as np
import pytest
import scipy.sparse as sp

import fastreg
from fastreg import ElasticNet, Lasso
from fastreg.solvers import fit
from tests.oracle import assert_optimal

N_SAMPLES = 8000


@pytest.fixture
def condensed(monkeypatch):
    """The fits that were made that way."""
    fits, original = [], fit.condensed_fits
    monkeypatch.setattr(
        fit, "condensed_fits", lambda *given: (fits.append(f) or f for f in original(*given))
    )
    return fits


def table(noise=1.0):
    """Raw units, a factor with all its levels, and a constant."""
    rng = np.random.default_rng(0)
    Z, levels = rng.normal(size=(N_SAMPLES, 6)), np.eye(5)[rng.integers(5, size=N_SAMPLES)]
    X = np.column_stack(
        [Z * [1, 1, 30, 1e3, 0.1, 1] + [0, 5, 0, 1e4, 0, 0], levels, 0 * Z[:, 0] + 3]
    )
    return X, Z @ np.arange(6.0) + levels[:, 0] + 50 + noise * rng.normal(size=N_SAMPLES)


def assert_path_is_optimal(model, X, y, **given):
    path = fastreg.regularization_path(model, X, y, penalties=np.geomspace(30, 1e-3, 12), **given)
    for index in range(12):
        assert_optimal(path.model_at(index), X, y, **given)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, np.float32])
@pytest.mark.parametrize(
    "model",
    [Lasso(), Lasso(fit_intercept=False), Lasso(positive=True), ElasticNet(standardize=True)],
)
def test_the_path_is_that_of_all_the_rows(model, form, condensed):
    X, y = table()
    rng = np.random.default_rng(1)
    given = {"sample_weight": rng.integers(3, size=N_SAMPLES), "offset": rng.random(N_SAMPLES)}
    X = np.column_stack([X, rng.normal(size=(N_SAMPLES, 5))])
    assert_path_is_optimal(
        model, form(X[:, np.ptp(X, axis=0) > 0] if model.standardize else X), y, **given
    )
    assert len(condensed) == 12


def test_the_weak_end_of_an_exact_fit_is_left_to_the_driver(condensed):
    X, y = table(noise=0.0)
    path = fastreg.regularization_path(Lasso(), X, y, penalties=np.geomspace(1e4, 1e-10, 15))
    for index in range(15):
        assert_optimal(path.model_at(index), X, y)
    assert 5 < len(condensed) < 15
