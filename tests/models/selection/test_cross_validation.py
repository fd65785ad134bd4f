"""The cross-validating estimators score as a grid search over the plain ones does."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from penalty_problems import (
    assert_same_fit,
    each_kind,
    grid_of,
    make_cv,
    make_model,
    offset_for,
    problem,
)
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from fastreg import ElasticNetCV, LogisticRegressionCV

RNG = np.random.default_rng(0)
# No two groups have one size, since older versions of GroupKFold break ties by the CPU's sort.
WEIGHT = RNG.uniform(0.2, 3, 200)
GROUPS = RNG.permutation(np.arange(12).repeat([*range(11, 22), 24]))
REPEATS = [(RNG.integers(0, 140, 150), RNG.integers(140, 190, 60)) for _ in range(3)]
GRID = [0.3, 0.03, 0.001, 30]

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


def assert_as_grid_search(kind, X, y, arguments=None, cv=3, scoring=None, **shared):
    arguments, grid = arguments or {}, sorted(GRID, reverse=True)
    ours = make_cv(kind, 0.5, grid, cv=cv, scoring=scoring, **shared).fit(X, y, **arguments)
    name, loss = ("alpha", "mean_squared_error") if kind == "squared" else ("C", "log_loss")
    plain = make_model(kind, 0.5, **shared)
    theirs = GridSearchCV(plain, {name: grid}, cv=cv, scoring=scoring or f"neg_{loss}")
    results = theirs.fit(X, y, **arguments).cv_results_
    expected = [results[f"split{i}_test_score"] for i in range(theirs.n_splits_)]
    np.testing.assert_allclose(ours.scores_[:, 0], expected, 1e-6, 1e-9)
    assert results["rank_test_score"][grid.index(getattr(ours, f"{name}_"))] == 1
    assert_same_fit(
        ours,
        plain.set_params(**{name: getattr(ours, f"{name}_")}).fit(
            X, y, arguments.get("sample_weight")
        ),
    )


@each_kind
@pytest.mark.parametrize(
    "case",
    [
        {},
        {"cv": TimeSeriesSplit(3), "standardize": True, "lower_bounds": -0.5},
        {
            "cv": ShuffleSplit(2, test_size=40, train_size=90, random_state=0),
            "fit_intercept": False,
        },
        {"cv": REPEATS, "arguments": {"sample_weight": WEIGHT}, "standardize": True},
        {"cv": GroupKFold(3), "arguments": {"groups": GROUPS}, "penalty_factor": {1: 0}},
    ],
)
def test_scores_are_a_grid_searchs(kind, case):
    assert_as_grid_search(kind, *problem(kind), **case)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3}])
@pytest.mark.parametrize("weight", [None, WEIGHT, WEIGHT * 1e-9])
def test_class_weights_come_from_each_fold(class_weight, weight):
    arguments = None if weight is None else {"sample_weight": weight}
    X, y = problem("softmax")
    if weight is not None and weight.max() < 1:  # as the penalty is then far stronger
        X *= 3e4
    assert_as_grid_search("softmax", X, y, arguments, REPEATS, class_weight=class_weight)


def by_column_name(model, X, y):
    return -np.abs((model.predict(X) - y) * X["a"]).mean()


@pytest.mark.parametrize(
    ("kind", "scoring", "arguments"),
    [
        ("binary", "neg_brier_score", {"sample_weight": WEIGHT}),
        ("softmax", "f1_macro", {}),
        ("squared", "neg_mean_absolute_error", {"sample_weight": WEIGHT}),
        ("squared", by_column_name, {}),
    ],
)
def test_any_scorer(kind, scoring, arguments):
    X, y = problem(kind)
    X = pd.DataFrame(X, columns=list("abcdef"))
    assert_as_grid_search(kind, X, y, arguments, REPEATS, scoring)
    model = make_cv(kind, scoring=scoring).fit(X, y)
    assert model.score(X, y) == metrics.get_scorer(scoring)(model, X, y)


@pytest.mark.parametrize("scoring", ["f1", "f1_macro", "average_precision", "neg_brier_score"])
def test_the_second_of_two_text_labels_is_the_positive_one(scoring):
    X, y = problem("binary")
    text = np.where(y, "yes", "no")
    found, expected = (make_cv("binary", scoring=scoring).fit(X, each) for each in (text, y))
    np.testing.assert_allclose(found.scores_, expected.scores_)
    assert found.score(X, text) == expected.score(X, y)


def test_a_scorer_that_ignores_weights_is_reported():
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        make_cv("squared", scoring=lambda m, X, y: m.score(X, y)).fit(*problem("squared"), WEIGHT)


@each_kind
@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_sparse_blocks(kind, scoring):
    X, y = problem(kind, 2000, 20)
    X[np.abs(X) < 1] = 0
    scoring = scoring and ("r2" if kind == "squared" else scoring)
    found, expected = (make_cv(kind, scoring=scoring).fit(x, y) for x in (sp.coo_array(X), X))
    np.testing.assert_allclose(found.scores_, expected.scores_, 1e-6)


@each_kind
@pytest.mark.parametrize("has_scorer", [False, True])
def test_offsets_reach_fits_and_scores(kind, has_scorer):
    (X, y), offset = problem(kind), offset_for(kind)
    loss, method = (metrics.log_loss, "predict_proba")
    if kind == "squared":
        loss, method = metrics.mean_squared_error, "predict"
    scorer = metrics.make_scorer(loss, response_method=method, greater_is_better=False)
    model = make_cv(kind, grid=[0.1], cv=REPEATS, scoring=scorer if has_scorer else None)
    model.fit(X, y, offset=offset)
    for (train, test), score in zip(REPEATS, model.scores_.ravel(), strict=True):
        plain = make_model(kind).fit(X[train], y[train], offset=offset[train])
        predicted = getattr(plain, method)(X[test], offset=offset[test])
        assert score == pytest.approx(-loss(y[test], predicted))
    assert np.isfinite(model.score(X, y, offset=offset))
    with pytest.raises(ValueError, match="needs one"):
        model.score(X, y)


@each_kind
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_integer_weights_are_repeated_rows(kind, l1_ratio):
    X, y = problem(kind)
    X *= [300, 1, 1, 1, 1, 1]
    weight = np.random.default_rng(0).integers(0, 4, 200)
    X[weight == 0] = 1e200
    shared = {} if kind == "squared" else {"class_weight": "balanced"}

    def fit(rows, weight):
        cv = [(GROUPS[rows] % 3 != k, GROUPS[rows] % 3 == k) for k in range(3)]
        return make_cv(kind, l1_ratio, cv=cv, **shared).fit(X[rows], y[rows], weight)

    weighted, repeated = fit(np.arange(200), weight), fit(np.arange(200).repeat(weight), None)
    np.testing.assert_allclose(grid_of(weighted), grid_of(repeated))
    np.testing.assert_allclose(weighted.scores_, repeated.scores_)
    assert_same_fit(weighted, repeated)


def test_groups_make_the_default_folds_and_are_routed():
    X, y = problem("squared")
    expected = make_cv("squared", cv=GroupKFold(5)).fit(X, y, WEIGHT, groups=GROUPS, offset=y / 3)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(make_cv("squared").set_fit_request(sample_weight=True))
        pipeline.fit(X, y, groups=GROUPS, sample_weight=WEIGHT, offset=y / 3)
    np.testing.assert_array_equal(pipeline[-1].scores_, expected.scores_)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # scikit-learn 1.10 deprecates these names
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_logistic_attributes_are_scikit_learns(kind, fit_intercept, refit):
    shared = {"Cs": GRID, "l1_ratios": (0,), "cv": 3, "refit": refit, "scoring": "neg_log_loss"}
    shared |= {"fit_intercept": fit_intercept, "use_legacy_attributes": False}
    theirs = linear_model.LogisticRegressionCV(solver="newton-cg", tol=1e-10, **shared)
    ours, theirs = (m.fit(*problem(kind)) for m in (LogisticRegressionCV(**shared), theirs))
    for name in ("C_", "Cs_", "l1_ratio_", "l1_ratios_", "scores_", "coefs_paths_", "coef_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@pytest.mark.parametrize("l1_ratio", [1, [0.3, 1]])
@pytest.mark.parametrize("alphas", [8, GRID])
def test_elastic_net_attributes_are_scikit_learns(alphas, l1_ratio):
    shared = {"alphas": alphas, "l1_ratio": l1_ratio, "eps": 1e-3, "cv": 3}
    theirs = linear_model.ElasticNetCV(tol=1e-13, **shared).fit(*problem("squared"))
    ours = ElasticNetCV(**shared).fit(*problem("squared"))
    for name in ("alpha_", "alphas_", "l1_ratio_", "mse_path_", "coef_", "intercept_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)


@each_kind
def test_folds_do_not_copy_x(kind):
    X, y = problem(kind, 30_000, 100)
    tracemalloc.start()
    try:
        make_cv(kind, 0.0, 3, cv=2).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.35 * X.nbytes


def test_a_fold_adds_about_a_byte_a_row():
    X, y = problem("squared", 100_000, 3)

    def peak(n_folds):
        tracemalloc.start()
        try:
            make_cv("squared", grid=2, cv=n_folds).fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(13) - peak(3) < 10 * 2 * len(X)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"cv": iter([])}, {}, "no splits"),
        ({"cv": [1, 2]}, {}, "must give pairs"),
        ({"cv": [([0, 1], [500])]}, {}, "not of the rows"),
        ({"cv": [([], [1])]}, {}, "training rows are none"),
        ({"cv": [(range(200), [])]}, {}, "have no score"),
        ({"cv": GroupKFold(3)}, {}, "'groups' parameter"),
        ({}, {"groups": [1, 2]}, "groups has shape"),
        ({}, {"groups": np.where(np.arange(200) == 7, np.nan, GROUPS)}, "missing value at row 7"),
        ({}, {"groups": ["a", None, "b", "c"] * 50}, "missing value at row 1"),
        ({}, {"groups": ["a", "b", np.nan, "c"] * 50}, "missing value at row 2"),
        ({}, {"groups": np.ma.masked_equal(GROUPS, 3)}, "groups has a missing value"),
        ({"scoring": metrics.r2_score}, {}, "make_scorer"),
        ({"l1_ratio": [0.5, 2]}, {}, "from 0 to 1"),
        ({"alphas": [-1]}, {}, "alphas must hold"),
        ({"rule": "2se"}, {}, "'rule' parameter"),
        ({}, {"y": np.ones((200, 2))}, "1d array"),
    ],
)
def test_bad_arguments(parameters, arguments, message):
    X, y = problem("squared")
    with pytest.raises(ValueError, match=message):
        ElasticNetCV(**parameters).fit(X, **{"y": y} | arguments)
