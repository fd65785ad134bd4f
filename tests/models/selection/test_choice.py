"""Which penalty cross-validation picks, on hard data too, and what it warns of."""

import pickle
import warnings

import numpy as np
import pytest
from penalty_problems import each_kind, grid_of, make_cv, make_model, offset_for, problem
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from fastreg import ElasticNetCV, LogisticRegressionCV


@each_kind
def test_the_one_standard_error_rule(kind):
    best, model = (make_cv(kind, grid=30, rule=r).fit(*problem(kind)) for r in ("best", "1se"))
    means, errors = best.scores_[:, 0].mean(axis=0), best.scores_[:, 0].std(axis=0, ddof=1) / 5**0.5
    first = np.flatnonzero(means >= means.max() - errors[means.argmax()])[0]
    np.testing.assert_allclose(model.standard_errors_[0], errors)
    assert first < means.argmax()
    assert grid_of(model)[first] == (model.alpha_ if kind == "squared" else model.C_)


@each_kind
def test_a_sparse_truth_picks_l1_from_a_grid_that_serves_both(kind):
    assert make_cv(kind, [0, 1], 15, cv=3).fit(*problem(kind, 150, 40)).l1_ratio_ == 1


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_rare_positives_are_scored_by_log_loss(l1_ratio):
    X, _ = problem("binary", 2000)
    y = X[:, 0] + np.random.default_rng(1).logistic(size=2000) > 4
    model = LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X, y)
    assert y.mean() < 0.04
    assert not model.at_grid_edge_
    assert model.coef_[0, 0] > 0.6


@each_kind
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_grid_reaches_columns_in_small_units(kind, l1_ratio):
    X, y = problem(kind, 1000, 3)
    raw, plain = (make_cv(kind, l1_ratio, 20, cv=3).fit(x, y) for x in (X * [1e-3, 1, 1e5], X))
    assert raw.scores_.mean(0).max() == pytest.approx(plain.scores_.mean(0).max(), rel=0.01)


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (LogisticRegressionCV(Cs=[1e-4, 1e-3, 1e-2]), (200, 6), "weakest .* Extend Cs"),
        (LogisticRegressionCV(Cs=[1e4, 1e3, 1e2]), (60, 30), "strongest .* Extend Cs"),
        (ElasticNetCV(eps=0.5), (200, 6), "weakest .* smaller eps"),
    ],
)
def test_a_grid_that_is_too_short_is_reported(model, shape, message):
    with pytest.warns(UserWarning, match=message) as caught:
        model.fit(*problem("binary", *shape))
    assert [each.filename for each in caught] == [__file__]
    assert model.at_grid_edge_


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_an_edge_with_nothing_beyond_is_only_recorded(l1_ratio):
    X, _ = problem("squared")
    noise = np.resize([0, 1], 200)
    assert ElasticNetCV(l1_ratio=l1_ratio).fit(X, X[:, 0]).at_grid_edge_
    assert make_cv("binary", l1_ratio).fit(X, noise).at_grid_edge_


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_ordinary_data_is_fitted_in_silence(name, l1_ratio):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert make_cv("softmax", l1_ratio, 10, cv=3).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("scoring", [None, "accuracy", "neg_brier_score"])
@pytest.mark.parametrize("sizes", [(30, 30, 1), (1, 20, 20, 20)])
def test_a_class_of_one(sizes, scoring):
    y = np.repeat(["rare" if size == 1 else f"c{k}" for k, size in enumerate(sizes)], sizes)
    X = problem("binary", 61)[0] + (y == "c0")[:, None]
    with pytest.warns(UserWarning, match="1 of the 5 folds lack class 'rare'|edge") as caught:
        model = LogisticRegressionCV(Cs=5, scoring=scoring).fit(X, y)
    assert sum("'rare'" in str(each.message) for each in caught) == 1
    assert model.coefs_paths_.shape == (5, 1, 5, len(model.coef_), 7)
    assert np.isfinite(model.scores_).all()
    assert np.isfinite(model.coefs_paths_).all()
    assert model.predict_proba(X).shape == (61, len(sizes))


def test_a_fold_that_lacks_a_class_is_the_plain_fit_of_the_others():
    (X, y), offset = problem("softmax"), offset_for("softmax")
    train, test = np.flatnonzero(y[:150] != 1), np.arange(150, 200)
    upper = np.repeat([[0.0], [9], [0.2]], 6, axis=1)
    cv = [(train, test), *KFold(2).split(X)]
    model = make_cv("softmax", grid=[0.1], cv=cv, lower_bounds=0, upper_bounds=upper)
    with pytest.warns(UserWarning, match="lack class 1"):
        model.fit(X, y, offset=offset)
    offset, test = offset[:, 2] - offset[:, 0], test[y[test] != 1]
    plain = make_model("binary", lower_bounds=0, upper_bounds=0.2)
    plain.fit(X[train], y[train], offset=offset[train])
    expected = log_loss(y[test], plain.predict_proba(X[test], offset=offset[test]))
    assert model.scores_[0, 0, 0] == pytest.approx(-expected)
    np.testing.assert_allclose(model.coefs_paths_[0, 0, 0, 2, :-1], plain.coef_[0], atol=1e-7)


def test_unfinished_fits_warn_once_under_one_progress_bar(capsys):
    with pytest.warns(ConvergenceWarning) as caught:
        make_cv("binary", max_iter=1, verbose=1).fit(*problem("binary"))
    assert [each.filename for each in caught] == [__file__]
    assert "30/30" in capsys.readouterr().err


def test_a_warning_turned_into_an_error_changes_nothing():
    model = ElasticNetCV(alphas=5).fit(*problem("squared")).set_params(eps=0.5)
    before = pickle.dumps(model)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="edge"):
        model.fit(*problem("squared", seed=1))
    assert pickle.dumps(model) == before
