"""L1 on few rows, which the compiled proximal Newton method fits, or else hands to the driver."""

import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from penalty_problems import assert_same_fit, make_cv, make_model, offset_for, problem
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastreg import regularization_path
from fastreg.data.lockstep import in_parallel
from fastreg.solvers.descents import Descents
from fastreg.solvers.tiny.screen import Screen
from tests.oracle import assert_optimal

N_SAMPLES, N_FEATURES = 60, 300
each_kind = pytest.mark.parametrize("kind", ["binary", "squared"])


@pytest.fixture(autouse=True)
def small_pools(monkeypatch):
    """So that columns come and go, and batches fail."""
    monkeypatch.setattr("fastreg.solvers.tiny.screen.POOL_COLUMNS", (8, 8))
    monkeypatch.setattr("fastreg.solvers.tiny.screen.REACH", 3)


@pytest.fixture
def by_driver(monkeypatch):
    """The strengths that were left to it."""
    seen, solve = [], Descents.solve
    monkeypatch.setattr(Descents, "solve", lambda *given: seen.append(given[1]) or solve(*given))
    return seen


def wide(kind):
    return problem(kind, N_SAMPLES, N_FEATURES)


def beside_X(kind):
    return {"sample_weight": np.arange(N_SAMPLES) % 3, "offset": offset_for(kind, N_SAMPLES)}


@each_kind
@pytest.mark.parametrize("n_features", [5, N_FEATURES])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"l1_ratio": 0.3},
        {"fit_intercept": False},
        {"lower_bounds": 0},
        {"upper_bounds": 0},
        {"standardize": True},
        {"penalty_factor": np.linspace(0.5, 2, N_FEATURES)},
    ],
    ids=lambda parameters: next(iter(parameters), "plain"),
)
def test_a_path_is_that_of_the_driver(by_driver, monkeypatch, kind, n_features, parameters):
    if "penalty_factor" in parameters:
        parameters = {"penalty_factor": parameters["penalty_factor"][:n_features]}
    X, y = problem(kind, N_SAMPLES, n_features)
    given = make_model(kind, **parameters), X + 3, y
    path = regularization_path(*given, **beside_X(kind), penalties=15, eps=0.03)
    assert not by_driver
    assert_optimal(path.model_at(14), X + 3, y, **beside_X(kind))
    monkeypatch.setattr("fastreg.solvers.tiny.lasso.LASSO_PASS_SECONDS", 0)
    expected = regularization_path(*given, **beside_X(kind), penalties=path.penalties)
    assert len(by_driver) == 15
    np.testing.assert_array_equal(path.coefs != 0, expected.coefs != 0)
    np.testing.assert_allclose(path.coefs, expected.coefs, atol=1e-6)
    np.testing.assert_allclose(path.intercepts, expected.intercepts, atol=1e-5)


@each_kind
@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, pd.DataFrame, sp.csr_array, lambda X: X.astype("f4"), lambda X: X > 0],
)
def test_forms_of_X(by_driver, kind, form):
    X, y = problem(kind, N_SAMPLES, 2 * N_FEATURES)
    X = form(X)
    assert_optimal(make_model(kind, strength=0.3).fit(X, y), X, y)
    assert not by_driver


@each_kind
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
def test_the_gap_is_a_bound(by_driver, kind, tol):
    X, y = wide(kind)
    model = make_model(kind, strength=0.1, tol=tol).fit(X, y)
    assert not by_driver
    assert model.gap_ <= tol
    assert_optimal(model, X, y, model.gap_ + 1e-12)


@each_kind
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: np.hstack([X[:, :20]] * 9),
        lambda X: np.c_[X, np.ones(len(X)), np.zeros(len(X))],
        lambda X: X + 1e7,
        lambda X: X * np.logspace(-6, 6, X.shape[1]),
        lambda X: np.where(np.eye(*X.shape, 1) * (np.arange(X.shape[1]) < 3), 1e9, X),
    ],
    ids=["copies", "constants", "large means", "units", "outliers"],
)
def test_hard_columns(kind, spoil):
    X, y = wide(kind)
    assert_optimal(make_model(kind, strength=0.2).fit(spoil(X), y), spoil(X), y)


@each_kind
def test_the_driver_ends_a_path_that_outgrows_the_working_set(by_driver, monkeypatch, kind):
    monkeypatch.setattr("fastreg.solvers.tiny.screen.SURPLUS_COLUMNS", 0)
    X, y = wide(kind)
    path = regularization_path(make_model(kind, l1_ratio=0.05), X, y, penalties=10, eps=0.01)
    assert 0 < len(by_driver) < 10
    for index in range(10):
        assert_optimal(path.model_at(index), X, y)


@each_kind
def test_a_warm_start_is_used(by_driver, kind):
    X, y = wide(kind)
    model = make_model(kind, strength=0.3, warm_start=True).fit(X + 3, y)
    cold = clone(model).fit(X + 3, y)
    assert model.fit(X + 3, y).n_iter_ <= 2 < cold.n_iter_
    assert_same_fit(model, cold)
    assert not by_driver


def test_max_iter_is_kept():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = make_model("binary", max_iter=1).fit(*wide("binary"))
    assert model.n_iter_ == 1


@each_kind
@pytest.mark.parametrize("n_features", [5, N_FEATURES])
@pytest.mark.parametrize("name", ["X", "offset"])
@pytest.mark.parametrize("row", [0, 1], ids=["no weight", "weight"])
def test_nan_is_named(kind, n_features, name, row):
    X, y = problem(kind, N_SAMPLES, n_features)
    given = {"X": X, "y": y, **beside_X(kind)}
    given[name][row] = np.nan
    with pytest.raises(ValueError, match=f"{name}.*(NaN|nan)"):
        make_model(kind).fit(**given)


@each_kind
@pytest.mark.filterwarnings("ignore:.*grid")
def test_folds_run_side_by_side_with_the_same_bits(monkeypatch, kind):
    X, y = problem(kind, N_SAMPLES, 2 * N_FEATURES)
    threads, renew = set(), Screen.renew
    monkeypatch.setattr(
        Screen, "renew", lambda *given: threads.add(threading.get_ident()) or renew(*given)
    )
    alone = make_cv(kind, n_jobs=1).fit(X, y)
    assert len(threads) == 1
    together = make_cv(kind, n_jobs=2).fit(X, y)
    assert len(threads) > 1
    name = "mse_path_" if kind == "squared" else "scores_"
    np.testing.assert_equal(getattr(alone, name), getattr(together, name))
    assert_same_fit(alone, together, 0)


def test_an_interruption_ends_the_jobs_beside_it():
    def interrupted(rows, check):
        time.sleep(0.01)
        raise KeyboardInterrupt

    def endless(rows, check):
        while True:
            check()

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        in_parallel([interrupted, endless, endless], [SimpleNamespace()] * 3, 2)
    assert set(threading.enumerate()) <= before
