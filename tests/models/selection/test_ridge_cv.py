"""`RidgeCV` gives scikit-learn's results, and exact ones where units defeat scikit-learn."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from penalty_problems import assert_same_fit
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, LeaveOneOut
from sklearn.utils import estimator_checks

from fastreg import Ridge, RidgeCV
from fastreg.fitting import wide_hat
from fastreg.fitting.hat import Inverse

ALPHAS = [30, 0.01, 1000, 1]
SHAPES = [(700, 50), (60, 560), (21, 20), (22, 20)]


def problem(n_samples, n_features, n_targets=1):
    rng = np.random.default_rng(0)
    X = (1 + rng.normal(size=(n_samples, n_features))) * (rng.random((n_samples, n_features)) < 0.4)
    effects = rng.normal(size=(n_features, n_targets)) / 9.0 ** np.arange(n_targets)
    y = 5 + X @ effects + rng.normal(size=(n_samples, n_targets))
    return X, y[:, 0] if n_targets == 1 else y, rng.random(n_samples) + 0.5


def assert_same_search(model, expected, tolerance=1e-7):
    assert_same_fit(model, expected, tolerance)
    for name in ("alpha_", "best_score_", "cv_results_"):
        assert hasattr(model, name) == hasattr(expected, name)
        found, wanted = (getattr(each, name, 0.0) for each in (model, expected))
        np.testing.assert_allclose(found, wanted, tolerance, 1e-9, strict=True)


@estimator_checks.parametrize_with_checks([RidgeCV(), RidgeCV(cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scikit_learns_parameters_and_column_names():
    assert RidgeCV().get_params().items() >= linear_model.RidgeCV().get_params().items()
    estimator_checks.check_dataframe_column_names_consistency("RidgeCV", RidgeCV())


@pytest.mark.parametrize(
    ("shape", "form"),
    [(shape, np.asarray) for shape in SHAPES] + [(shape, sp.csr_array) for shape in SHAPES[:2]],
)
@pytest.mark.parametrize(("n_targets", "is_weighted"), [(1, False), (1, True), (3, True)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store_cv_results": True, "fit_intercept": False},
        {"store_cv_results": True, "alpha_per_target": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"scoring": "r2", "alpha_per_target": True},
    ],
    ids=str,
)
def test_results_are_scikit_learns(shape, form, n_targets, is_weighted, options):
    X, y, weight = problem(*shape, n_targets)
    weight = weight if is_weighted else None
    theirs = options | {"alpha_per_target": False} if n_targets == 1 else options  # or it can fail
    expected = linear_model.RidgeCV(ALPHAS, **theirs).fit(X, y, weight)
    assert_same_search(RidgeCV(ALPHAS, **options).fit(form(X), y, weight), expected)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize(
    ("form", "n_targets", "scoring"),
    [(np.asarray, 1, None), (sp.csr_array, 1, "neg_mean_squared_error"), (sp.csr_array, 2, None)],
)
def test_folds_give_scikit_learns_results(shape, form, n_targets, scoring):
    X, y, weight = problem(*shape, n_targets)
    expected = linear_model.RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(X, y, weight)
    assert_same_search(RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(form(X), y, weight), expected)


@pytest.mark.parametrize(("n_samples", "n_levels"), [(3000, 30), (150, 400)])
@pytest.mark.parametrize("options", [{"store_cv_results": True}, {"cv": 3}])
def test_factors_are_their_one_hot_matrix(n_samples, n_levels, options):
    X, y, weight = problem(n_samples, 3)
    levels = np.random.default_rng(1).integers(n_levels, size=(2, n_samples))
    frame = pd.DataFrame(X, columns=list("abc"))
    frame["f"], frame["g"] = map(pd.Categorical, levels)
    y = y + np.sin(levels[0])
    expected = linear_model.RidgeCV(ALPHAS, **options).fit(pd.get_dummies(frame), y, weight)
    model = RidgeCV(ALPHAS, **options).fit(frame, y, weight)
    assert_same_search(pickle.loads(pickle.dumps(model)), expected)


def exact_errors(X, y, alpha):
    """In rational numbers, from the inverse of [[X X' + alpha I, 1], [1', 0]]."""
    X, y = (np.vectorize(Fraction, [object])(each) for each in (X, y))
    n = len(y)
    table = np.full((n + 1, 2 * n + 2), Fraction(0))
    table[:n, :n] = X @ X.T + Fraction(alpha) * np.eye(n, dtype=int)
    table[n, :n] = table[:n, n] = Fraction(1)
    np.fill_diagonal(table[:, n + 1 :], Fraction(1))
    for k in range(n + 1):
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row
    inverse = table[:n, n + 1 : -1]
    return (inverse @ y / inverse.diagonal()).astype(float)


def in_hard_units(X, kind):
    X = X.copy()
    if kind == "unlike":
        X[:, :3] *= [2.0**30, 2.0**15, 2.0**-20]
    elif kind == "large":
        X *= 2.0**25
    elif kind == "timestamps":
        X[:, 0] = 1.7e9 + 2.0**22 * X[:, 0]
        X[:, 1] = X[:, 0] + 16 * X[:, 1]
    elif kind == "outlier":
        X[3, 1] = 999999999
    elif kind == "repeated column":
        X[:, 1] = X[:, 0] = 2.0**25 * X[:, 0]
    elif kind == "repeated row":
        X[1] = X[0]
        X *= 2.0**6  # in larger units, the exact answer turns on the last bit of these rows
    return X


@pytest.mark.parametrize("shape", [(14, 4), (8, 20), (8, 8)])
@pytest.mark.parametrize(
    "kind", ["unlike", "large", "timestamps", "outlier", "repeated column", "repeated row"]
)
@pytest.mark.parametrize("most_roots", [0, 14])
def test_errors_are_exact_in_any_units(shape, kind, most_roots, monkeypatch):
    monkeypatch.setattr(wide_hat, "MOST_ROOTS", most_roots)
    rng = np.random.default_rng(2)
    X = rng.integers(-20, 20, shape) / 8
    y, alphas = X[:, :3].sum(axis=1) + rng.integers(9, size=len(X)), [2.0**-14, 1.0, 2.0**40]
    X = in_hard_units(X, kind)
    expected = np.column_stack([exact_errors(X, y, alpha) for alpha in alphas])
    model = RidgeCV(alphas, store_cv_results=True).fit(X, y)
    np.testing.assert_allclose(np.sqrt(model.cv_results_), np.abs(expected), 1e-6, 1e-6)
    np.testing.assert_allclose(RidgeCV(alphas).fit(X, y).best_score_, model.best_score_)
    np.testing.assert_allclose(model.predict(X), Ridge(model.alpha_).fit(X, y).predict(X), 0, 1e-6)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_sparse_timestamps_and_empty_columns(shape):
    X, y, _ = problem(*shape)
    X[:, 5:9], X[:, 0] = 0, 1.7e9 + 1e6 * X[:, 0]
    dense, sparse = (
        RidgeCV(ALPHAS, store_cv_results=True).fit(each, y) for each in (X, sp.csc_array(X))
    )
    assert_same_search(sparse, dense, 1e-6)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_offsets_float32_and_weights_of_0_or_any_size(shape):
    X, y, weight = problem(*shape, 2)
    X, offset, kept = X.astype(np.float32), np.sin(y), np.arange(len(y)) % 5 > 0
    expected = RidgeCV(ALPHAS, store_cv_results=True).fit(
        X[kept].astype(float), (y - offset)[kept], weight[kept]
    )
    X[~kept] = 1e30
    model = RidgeCV(np.multiply(ALPHAS, 1e12), store_cv_results=True)
    model.fit(X, y, 1e12 * weight * kept, offset=offset)
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.cv_results_[kept], 1e12 * expected.cv_results_, 1e-6)
    assert not model.cv_results_[~kept].any()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_root_for_each_penalty_agrees_with_one_spectrum(form, monkeypatch):
    X, y, weight = problem(300, 700, 3)
    y[:, 1] = np.random.default_rng(0).normal(size=300)  # which wants another penalty
    model = RidgeCV([1e4, 0.1, 10, 0.1], store_cv_results=True, alpha_per_target=True)
    with monkeypatch.context() as patch:
        patch.delattr(Inverse, "from_root")
        by_roots = clone(model).fit(form(X), y, weight)
    monkeypatch.setattr(wide_hat, "MOST_ROOTS", 0)
    assert_same_search(by_roots, model.fit(form(X), y, weight))
    assert len(set(model.alpha_)) > 1


@pytest.mark.parametrize("shape", [(9000, 30), (300, 2000)])
def test_threads_do_not_change_the_bits(shape):
    X, y, _ = problem(*shape)
    one, three = (RidgeCV(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert (one.best_score_, one.coef_.tolist()) == (three.best_score_, three.coef_.tolist())


def test_memory_does_not_grow_with_rows_times_penalties():
    X, y, _ = problem(50_000, 4)
    model = RidgeCV(np.geomspace(1, 1000, 200), n_jobs=2)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50_000 * 200 / 10


def test_groups_stay_whole():
    X, y, _ = problem(60, 4)
    groups = np.arange(6).repeat([9, 13, 4, 20, 8, 6])  # older versions break ties by the CPU
    expected = linear_model.RidgeCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_same_search(RidgeCV(cv=3).fit(X, y, groups=groups), expected)
    with pytest.raises(ValueError, match="set cv"):
        RidgeCV().fit(X, y, groups=groups)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1, 0]}, "> 0"),
        ({"alphas": []}, "alphas must"),
        ({"alphas": [np.nan], "cv": 2}, ">= 0"),
        ({"cv": 2, "store_cv_results": True}, "incompatible"),
        ({"cv": 2, "alpha_per_target": True}, "incompatible"),
        ({"cv": LeaveOneOut()}, "undefined"),
        ({"scoring": lambda model, X, y: np.nan}, "finite score"),
    ],
)
def test_bad_parameters_leave_the_fit(options, message):
    X, y, _ = problem(12, 3)
    model = RidgeCV().fit(X, y)
    coef = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, -y)
    assert model.coef_ is coef


@pytest.mark.parametrize("shape", [(9000, 5), (100, 50_000)])
def test_a_bad_cell_is_named(shape):
    X = np.ones(shape)
    X[97, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*97"):
        RidgeCV().fit(X, np.arange(len(X)))


def test_too_large_a_square_is_refused():
    with pytest.raises(ValueError, match="cv=5"):
        RidgeCV().fit(sp.eye_array(20_000, format="csr"), np.arange(20_000))


@pytest.mark.parametrize("shape", [(2, 1), (9, 2), (4, 9), (300, 200), (200, 300)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "fit_intercept"), [(0, False), (0, True), (3, True)])
def test_constant_columns_predict_the_others_mean(shape, form, value, fit_intercept):
    y = np.arange(shape[0]) ** 2.0
    model = RidgeCV(fit_intercept=fit_intercept).fit(form(np.full(shape, value)), y)
    errors = y - fit_intercept * (y.sum() - y) / (len(y) - 1)
    np.testing.assert_allclose(model.best_score_, -np.mean(errors**2))
    np.testing.assert_allclose(model.coef_, 0, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_ordinary_data_needs_no_solver(shape, form, monkeypatch):
    monkeypatch.setattr("fastreg.fitting.leave_one_out.ridge_fits", None)
    X, y, weight = problem(*shape)
    assert RidgeCV().fit(form(X), y, weight).gap_ < 1e-16
