"""Searches whose folds lack a class, have no score, are all tied, or are very many."""

import inspect
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from penalty_problems import assert_same_fit, each_kind, make_cv, make_model, problem
from sklearn import metrics
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

from fastreg import CrossValidationDisplay, ElasticNetCV, LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

GRID = [1e-3, 1.0]
TRAIN, HELD = np.arange(100), np.arange(100, 200)
FOR_TARGETS = ("explained_variance", "r2", "d2_absolute", "error", "deviance")
FOR_CLASSES = [
    name
    for name in metrics.get_scorer_names()
    if not (name.endswith("_samples") or any(part in name for part in FOR_TARGETS))
]
BINARY_ONLY = ("f1", "jaccard", "precision", "recall", "roc_auc")
UNDEFINED_ON_ONE_CLASS = ("roc_auc", "d2_")


def with_all_classes(name, model, X, y, weight):
    """scikit-learn's metric, told the classes by whatever means it has."""
    scorer, classes = metrics.get_scorer(name), model.classes_
    is_binary, is_member = len(classes) == 2, y[:, None] == classes
    if name.startswith(UNDEFINED_ON_ONE_CLASS) and len(set(y)) == 1:
        return np.nan
    if name == "average_precision":
        truth = is_member[:, 1] if is_binary else is_member
        return metrics.average_precision_score(
            truth, model.decision_function(X), sample_weight=weight
        )
    if name.startswith("roc_auc_ovr"):
        proba, seen = model.predict_proba(X), np.flatnonzero(is_member.any(axis=0))
        areas = [
            metrics.roc_auc_score(is_member[:, k], proba[:, k], sample_weight=weight) for k in seen
        ]
        sizes = (np.ones(len(y)) if weight is None else weight) @ is_member[:, seen]
        return np.average(areas, weights=sizes if "weighted" in name else None)
    if "likelihood_ratio" in name:
        ratios = metrics.class_likelihood_ratios(
            y, model.predict(X), labels=classes, replace_undefined_by=1.0
        )
        ratios = np.nan_to_num(ratios, nan=1.0)  # it misses the case of no positive row
        return ratios[0] if name.startswith("positive") else -ratios[1]
    accepted = inspect.signature(scorer._score_func).parameters
    told = {"labels": classes} | {"pos_label": classes[1]} if is_binary else {"labels": classes}
    scorer._kwargs |= {key: value for key, value in told.items() if key in accepted}
    return scorer(model, X, y, sample_weight=weight if "sample_weight" in accepted else None)


@pytest.mark.parametrize("name", FOR_CLASSES)
@pytest.mark.parametrize("kind", ["binary", "softmax"])
@pytest.mark.parametrize("is_text", [False, True])
def test_every_named_scorer_on_folds_that_lack_a_class(name, kind, is_text):
    X, codes = problem(kind)
    y = np.array(["no", "perhaps", "yes"])[codes] if is_text else codes
    weight = np.resize([1.0, 2, 4], 200) if is_text and "ovo" not in name else None
    cv = [(TRAIN, HELD[codes[HELD] != lacking]) for lacking in (0, 1, None)]
    search = LogisticRegressionCV(Cs=[1.0], cv=cv, scoring=name)
    if kind == "softmax" and (name in BINARY_ONLY or "likelihood_ratio" in name):
        with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="class"):
            search.fit(X, y, weight)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        search.fit(X, y, weight)
    if not (name == "top_k_accuracy" and kind == "binary"):  # which says that it is always 1
        assert all(each.filename == __file__ for each in caught)
    plain = LogisticRegression().fit(X[TRAIN], y[TRAIN], None if weight is None else weight[TRAIN])
    with warnings.catch_warnings(action="ignore"):
        expected = [
            with_all_classes(
                name, plain, X[test], y[test], None if weight is None else weight[test]
            )
            for _, test in cv
        ]
    np.testing.assert_allclose(search.scores_.ravel(), expected, 1e-6)
    assert np.isfinite(expected).all() or kind == "binary"


@pytest.mark.parametrize("name", ["f1", "jaccard", "precision", "recall"])
def test_a_binary_score_refuses_three_classes_where_a_fold_shows_two(name):
    X, y = problem("softmax")
    predicted = LogisticRegression().fit(X[TRAIN], y[TRAIN]).predict(X[HELD])
    cv = [(TRAIN, HELD[(y[HELD] != 2) & (predicted != 2)])]
    with pytest.raises(ValueError, match=f"'{name}' needs 2 classes, but there are 3"):
        LogisticRegressionCV(Cs=[1.0], cv=cv, scoring=name).fit(X, y)


@pytest.mark.parametrize("dtype", ["S", "T", "O"])
def test_a_named_scorer_takes_any_text_and_narrow_weights(dtype):
    X, y = problem("softmax")
    text, weight = np.array(list("abc"), dtype)[y], np.full(200, 4096, np.float16)
    search = LogisticRegressionCV(Cs=[1.0], scoring="f1_macro")
    assert search.fit(X, text).score(X, text, weight) == pytest.approx(search.fit(X, y).score(X, y))


@pytest.mark.parametrize("name", ["f1", "average_precision", "neg_brier_score"])
@pytest.mark.parametrize("lacking", [0, 1, None])
def test_of_the_labels_1_and_2_the_positive_one_is_1(name, lacking):
    X, y = problem("binary")
    search = LogisticRegressionCV(Cs=[1.0], cv=[(TRAIN, HELD[y[HELD] != lacking])], scoring=name)
    np.testing.assert_allclose(search.fit(X, 2 - y).scores_, search.fit(X, y).scores_)


@pytest.mark.parametrize(
    ("kind", "scoring", "cv", "message"),
    [
        ("squared", "explained_variance", LeaveOneOut(), "'explained_variance' is undefined"),
        ("squared", "r2", LeaveOneOut(), "'r2' is undefined .* single row"),
        ("binary", "roc_auc", LeaveOneOut(), "'roc_auc' is undefined .* single class"),
        ("softmax", "d2_log_loss_score", LeaveOneOut(), "is undefined"),
        ("softmax", "adjusted_rand_score", LeaveOneOut(), "every penalty the same score"),
        ("squared", lambda model, X, y: y.mean(), 3, "every penalty the same score"),
        ("squared", lambda model, X, y: np.nan, 3, "is undefined"),
        ("squared", lambda model, X, y: -np.inf, 3, "every penalty the same score"),
    ],
)
def test_scores_that_cannot_choose_are_refused(kind, scoring, cv, message):
    with pytest.raises(ValueError, match=message):
        make_cv(kind, grid=3, cv=cv, scoring=scoring).fit(*problem(kind, 30))


@pytest.mark.parametrize(
    "options", [{}, {"rule": "1se"}, {"refit": False}, {"l1_ratios": [0, 0.01]}]
)
@pytest.mark.parametrize("is_perfect", [True, False])
def test_the_loss_breaks_a_tie_on_merit(is_perfect, options):
    """On a single feature, every penalty has the same ROC curve."""
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.3
    X = (rng.normal(size=200) + y * (9 if is_perfect else 2))[:, None]
    tied, plain = (
        LogisticRegressionCV(Cs=[1e-3, 1e-2, 1], scoring=scoring, **options).fit(X, y)
        for scoring in ("roc_auc", None)
    )
    assert not np.ptp(tied.scores_, axis=(1, 2)).any()
    assert (tied.scores_ == 1).all() == is_perfect
    np.testing.assert_array_equal(tied.coef_, plain.coef_)
    assert np.mean(tied.predict(X) == y) > 0.8


def test_groups_in_a_frame_of_one_column_reach_a_splitter():
    X, y = problem("binary")
    groups, search = np.arange(len(y)) % 7, LogisticRegressionCV(Cs=GRID, cv=GroupKFold(3))
    expected = search.fit(X, y, groups=groups).scores_
    np.testing.assert_array_equal(search.fit(X, y, groups=pd.DataFrame(groups)).scores_, expected)


@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("level", [0.0, 0.1, 1.7e9])
def test_a_tie_on_a_constant_target_is_harmless(scoring, l1_ratio, level):
    X = problem("squared")[0]
    model = make_cv("squared", l1_ratio, scoring=scoring).fit(X, np.full(200, level))
    np.testing.assert_allclose(model.predict(X), level)


@each_kind
def test_a_tie_among_fits_of_all_zeros_is_harmless(kind):
    grid, scoring = ([50, 90], "r2") if kind == "squared" else ([1e-4, 1e-5], "accuracy")
    assert not make_cv(kind, grid=grid, scoring=scoring).fit(*problem(kind)).coef_.any()


@each_kind
@pytest.mark.parametrize("rule", ["best", "1se"])
def test_a_fold_without_a_score_is_nan_and_does_not_count(kind, rule):
    X, y = problem(kind)
    cv = [*KFold(3).split(X)]
    expected = make_cv(kind, cv=cv, rule=rule).fit(X, y)
    with pytest.warns(UserWarning, match="1 of the 4 folds have no score"):
        model = make_cv(kind, cv=[*cv, (TRAIN, [])], rule=rule).fit(X, y)
    assert np.isnan(model.scores_[3]).all()
    np.testing.assert_array_equal(model.scores_[:3], expected.scores_)
    np.testing.assert_array_equal(model.standard_errors_, expected.standard_errors_)
    assert_same_fit(model, expected)
    if kind == "squared":
        assert np.isnan(model.mse_path_).all(axis=0).tolist() == [False, False, False, True]
    figure = pytest.importorskip("matplotlib.figure").Figure()
    shown = (CrossValidationDisplay.from_estimator(m, ax=figure.gca()) for m in (model, expected))
    np.testing.assert_array_equal(*(display.mean_scores for display in shown))


@pytest.mark.parametrize("refit", [True, False])
def test_a_fold_with_one_class_to_train_on(refit):
    X, y = problem("binary", 61)[0], np.arange(61) == 60
    with pytest.warns(UserWarning, match="lack class True.* 1 of the 5 folds have no score"):
        model = LogisticRegressionCV(Cs=5, refit=refit).fit(X, y)
    assert np.isnan(model.scores_).any(axis=(1, 2)).sum() == 1
    assert np.isfinite(model.coefs_paths_).all()
    assert model.predict_proba(X)[:, 1].all()


def test_without_a_refit_an_unscored_fold_takes_the_common_choice():
    X, y = problem("binary")
    with pytest.warns(UserWarning, match="no score"):
        model = make_cv("binary", cv=[(TRAIN, HELD), (HELD, [])], refit=False).fit(X, y)
    fits = [make_model("binary").set_params(C=model.C_).fit(X[r], y[r]) for r in (TRAIN, HELD)]
    np.testing.assert_allclose(model.coef_, (fits[0].coef_ + fits[1].coef_) / 2, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_the_default_folds_are_scikit_learns_without_its_warning(seed):
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(73, 2)), rng.integers(20, size=73)
    y = rng.permutation(np.repeat([0, 1, 2, 3], [31, 3, 22, 17]))
    with pytest.warns(UserWarning, match="least populated"):
        expected = LogisticRegressionCV(Cs=GRID, cv=StratifiedKFold()).fit(X, y)
    np.testing.assert_array_equal(LogisticRegressionCV(Cs=GRID).fit(X, y).scores_, expected.scores_)
    search = LogisticRegressionCV(Cs=GRID, cv=3)
    expected = LogisticRegressionCV(Cs=GRID, cv=StratifiedGroupKFold(3)).fit(X, y, groups=groups)
    np.testing.assert_array_equal(search.fit(X, y, groups=groups).scores_, expected.scores_)
    assert np.isfinite(search.set_params(cv=5).fit(X, y, groups=groups).scores_).all()


def test_a_search_leaves_the_warning_filters_alone():
    class Watcher(TimeSeriesSplit):
        def split(self, X, y, groups):
            for pair in super().split(X):
                seen.append(warnings.filters is filters and filters == before)
                yield pair

    seen, filters, before = [], warnings.filters, list(warnings.filters)
    make_cv("binary", cv=Watcher(2)).fit(*problem("binary"))
    assert seen == [True, True]


@pytest.mark.parametrize("cv", [3, StratifiedKFold(3)])
def test_overlapping_searches_leave_no_warning_filter_behind(cv):
    def search(_):
        make_cv("binary", grid=3, cv=cv, scoring="accuracy").fit(*problem("binary"))

    filters, before, interval = warnings.filters, list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(search, range(24)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters is filters
    assert filters == before


@pytest.mark.parametrize("Search", [ElasticNetCV, LogisticRegressionCV])
@pytest.mark.parametrize("is_generator", [False, True])
def test_memory_does_not_grow_with_folds_times_rows(Search, is_generator):
    X, y = problem("binary", 30_000, 3)

    def peak(n_folds, n_jobs=1):
        cv = TimeSeriesSplit(n_folds, test_size=1)
        search = Search(cv=cv.split(X) if is_generator else cv, n_jobs=n_jobs)
        tracemalloc.start()
        try:
            search.set_params(**{search._grid_name: [1.0]}).fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The trace covers the whole process, so one run may include the interpreter's own growth.
    assert min(peak(43), peak(43)) - peak(3) < 40 * len(X) / 10
    # Two threads hold up to ten folds, whose own peaks may or may not coincide.
    assert peak(80, 2) < 1.5 * peak(20, 2)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize("name", ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"])
@pytest.mark.parametrize("Cs", [[1.0, 1.000001], [1e-9, 1.0]])
def test_models_that_predict_one_class_leak_no_warning(name, Cs):
    X, y = problem("binary")
    for labels in (y, 1 - y):
        assert np.isfinite(LogisticRegressionCV(Cs=Cs, scoring=name).fit(X, labels).scores_).all()
