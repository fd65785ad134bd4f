"""Inside scikit-learn's meta-estimators, the estimators give what scikit-learn's own give."""

import numpy as np
import pytest
import sklearn
from model_problems import problem
from sklearn import (
    ensemble,
    feature_selection,
    linear_model,
    model_selection,
    multiclass,
    multioutput,
)
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import IterativeImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import fastreg

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*edge of the grid"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),  # scikit-learn 1.10 deprecates some names
]

N_SAMPLES = 120
WEIGHT = np.random.default_rng(3).integers(1, 4, N_SAMPLES).astype(float)
# A number of folds would split only the rows that have weight, which scikit-learn does not.
FOLDS = model_selection.KFold(2)
SEARCH = {"Cs": [0.03, 1], "l1_ratios": (0,), "cv": FOLDS, "scoring": "neg_log_loss"}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}
# The parameters of both libraries, and what scikit-learn needs to reach the optimum.
PARAMETERS = {
    "LogisticRegression": ({}, NEWTON),
    "LogisticRegressionCV": (SEARCH | {"use_legacy_attributes": False}, NEWTON),
    "LinearRegression": ({}, {}),
    "Ridge": ({}, {}),
    "Lasso": ({"alpha": 0.05}, {"tol": 1e-13}),
    "ElasticNet": ({"alpha": 0.05}, {"tol": 1e-13}),
    "ElasticNetCV": ({"alphas": [0.3, 0.01], "cv": FOLDS}, {"tol": 1e-13}),
}
CLASSIFIERS, REGRESSORS = list(PARAMETERS)[:2], list(PARAMETERS)[2:]
METHODS = ("predict", "predict_proba", "decision_function", "transform")
SEEDED = {"random_state": 0}


def both(name):
    shared, own = PARAMETERS[name]
    return getattr(fastreg, name)(**shared), getattr(linear_model, name)(**shared, **own)


def data_for(name, n_classes=3):
    X, y = problem(n_classes, N_SAMPLES)
    return X, y if name in CLASSIFIERS else y + X[:, 0] - X[:, 2] / 2


def assert_same_results(ours, theirs, X):
    methods = [method for method in METHODS if hasattr(theirs, method)]
    assert methods
    assert methods == [method for method in METHODS if hasattr(ours, method)]
    for method in methods:
        found, expected = (getattr(each, method)(X) for each in (ours, theirs))
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


GRID = {"fit_intercept": [False, True]}
FOR_BOTH = {
    "pipeline": lambda m: make_pipeline(StandardScaler(), m),
    "rfe": lambda m: feature_selection.RFE(m, n_features_to_select=2),
    "rfecv": lambda m: feature_selection.RFECV(m, cv=2),
    "from_model": feature_selection.SelectFromModel,
    "sequential": lambda m: feature_selection.SequentialFeatureSelector(
        m, n_features_to_select=1, cv=2
    ),
    "grid": lambda m: model_selection.GridSearchCV(m, GRID, cv=2),
    "halving": lambda m: model_selection.HalvingGridSearchCV(m, GRID, cv=2, **SEEDED),
}
FOR_CLASSES = {
    "soft_voting": lambda m: ensemble.VotingClassifier([("a", m), ("b", clone(m))], voting="soft"),
    "hard_voting": lambda m: ensemble.VotingClassifier([("a", m), ("b", clone(m))]),
    "bagging": lambda m: ensemble.BaggingClassifier(m, 3, max_features=3, **SEEDED),
    "boosting": lambda m: ensemble.AdaBoostClassifier(m, n_estimators=3, **SEEDED),
    "stacking": lambda m: ensemble.StackingClassifier([("a", m)], clone(m), cv=2),
    "stacked_scores": lambda m: ensemble.StackingClassifier(
        [("a", m)], clone(m), cv=2, stack_method="decision_function"
    ),
    "sigmoid": lambda m: CalibratedClassifierCV(m, cv=2),
    "isotonic": lambda m: CalibratedClassifierCV(m, cv=2, method="isotonic", ensemble=False),
    "temperature": lambda m: CalibratedClassifierCV(m, cv=2, method="temperature"),
    "one_vs_rest": multiclass.OneVsRestClassifier,
    "one_vs_one": multiclass.OneVsOneClassifier,
    "output_code": lambda m: multiclass.OutputCodeClassifier(m, **SEEDED),
}
FOR_TWO_CLASSES = {
    "fixed_threshold": lambda m: model_selection.FixedThresholdClassifier(m, threshold=0.3),
    "tuned_threshold": lambda m: model_selection.TunedThresholdClassifierCV(m, cv=2, thresholds=5),
}
FOR_TARGETS = {
    "voting": lambda m: ensemble.VotingRegressor([("a", m), ("b", clone(m))]),
    "bagging": lambda m: ensemble.BaggingRegressor(m, 3, max_features=3, **SEEDED),
    "boosting": lambda m: ensemble.AdaBoostRegressor(m, n_estimators=3, **SEEDED),
    "stacking": lambda m: ensemble.StackingRegressor([("a", m)], clone(m), cv=2),
    # One trial, as scikit-learn's lasso draws from the generator that picks the later ones.
    "ransac": lambda m: linear_model.RANSACRegressor(m, min_samples=20, max_trials=1, **SEEDED),
    "transformed": lambda m: TransformedTargetRegressor(m, transformer=StandardScaler()),
}
CASES = [
    pytest.param(name, wrap, n_classes, id=f"{name}-{title}-{n_classes}")
    for names, wraps, counts in [
        (CLASSIFIERS, FOR_BOTH | FOR_CLASSES, [2, 3]),
        (CLASSIFIERS, FOR_TWO_CLASSES, [2]),
        (REGRESSORS, FOR_BOTH | FOR_TARGETS, [3]),
    ]
    for name in names
    for title, wrap in wraps.items()
    for n_classes in counts
]


@pytest.mark.parametrize(("name", "wrap", "n_classes"), CASES)
def test_inside(name, wrap, n_classes):
    X, y = data_for(name, n_classes)
    assert_same_results(*(wrap(model).fit(X, y) for model in both(name)), X)


WEIGHTED = ("soft_voting", "voting", "bagging", "stacking", "sigmoid", "grid", "rfe", "transformed")


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize(
    ("name", "title"),
    [
        (name, title)
        for name, wraps in (("LogisticRegression", FOR_CLASSES), ("Lasso", FOR_TARGETS))
        for title in WEIGHTED
        if title in FOR_BOTH | wraps
    ],
)
def test_weights_reach_the_estimator(name, title, is_routed):
    X, y = data_for(name)
    wrap = (FOR_BOTH | (FOR_CLASSES if name in CLASSIFIERS else FOR_TARGETS))[title]
    models = both(name)
    with sklearn.config_context(enable_metadata_routing=is_routed):
        for model in models * is_routed:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        assert_same_results(*(wrap(model).fit(X, y, sample_weight=WEIGHT) for model in models), X)


@pytest.mark.parametrize("name", PARAMETERS)
@pytest.mark.parametrize("is_chain", [False, True])
def test_several_outputs(name, is_chain):
    X, y = data_for(name, 2)
    Y = np.column_stack([y, problem(2, N_SAMPLES, seed=1)[1]])
    wraps = multioutput.MultiOutputRegressor, multioutput.RegressorChain
    if name in CLASSIFIERS:
        wraps = multioutput.MultiOutputClassifier, multioutput.ClassifierChain
    assert_same_results(*(wraps[is_chain](model).fit(X, Y) for model in both(name)), X)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_self_training_and_frozen_calibration(name):
    X, y = data_for(name)
    partly = np.where(np.arange(N_SAMPLES) % 3, y, -1)
    trained = (SelfTrainingClassifier(model, threshold=0.6).fit(X, partly) for model in both(name))
    assert_same_results(*trained, X)
    frozen = (FrozenEstimator(model.fit(X, y)) for model in both(name))
    assert_same_results(*(CalibratedClassifierCV(model).fit(X, y) for model in frozen), X)


@pytest.mark.parametrize("name", REGRESSORS)
def test_imputation(name):
    X = np.column_stack([*data_for(name), np.ones(N_SAMPLES)])
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    assert_same_results(*(IterativeImputer(model, tol=0.1).fit(X) for model in both(name)), X)


@pytest.mark.parametrize("name", PARAMETERS)
def test_inspection(name):
    X, y = data_for(name)

    def inspected(model):
        dependence = partial_dependence(model.fit(X, y), X, [0], grid_resolution=3).average
        scoring = "neg_log_loss" if is_classifier(model) else None
        shuffled = permutation_importance(model, X, y, scoring=scoring, n_repeats=1, **SEEDED)
        return np.append(dependence, shuffled.importances)

    np.testing.assert_allclose(*map(inspected, both(name)), atol=1e-6)


@pytest.mark.parametrize("title", ["soft_voting", "sigmoid", "temperature", "stacking", "boosting"])
@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.filterwarnings("ignore:divide by zero::sklearn.ensemble._weight_boosting")
def test_a_class_without_weight_shifts_no_label(title, absent):
    X, y = problem(4, 600)
    is_kept, wrap = y != absent, FOR_CLASSES[title]
    model = wrap(fastreg.LogisticRegression()).fit(X, y, sample_weight=is_kept * 1.0)
    expected = wrap(fastreg.LogisticRegression()).fit(X[is_kept], y[is_kept])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert absent not in model.predict(X)
    # The folds inside differ, and boosting counts the classes.
    assert np.mean(model.predict(X) == expected.predict(X)) > 0.95


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("n_common", [1, 2])
@pytest.mark.filterwarnings("ignore:.*folds lack class")
def test_bags_that_miss_a_rare_class(name, n_common):
    X, y = problem(n_common, N_SAMPLES)
    y += 1
    y[[0, -1]] = 0
    bagging = ensemble.BaggingClassifier(both(name)[0], 30, oob_score=True, **SEEDED).fit(X, y)
    assert any(not each.predict_proba(X)[:, 0].any() for each in bagging.estimators_)
    assert bagging.oob_decision_function_.shape == (N_SAMPLES, n_common + 1)
    if name == "LogisticRegression":
        rows = bagging.estimators_samples_
        expected = np.zeros((N_SAMPLES, n_common + 1))
        for bag in rows:
            classes = np.unique(y[bag])
            fit = both(name)[1].fit(X[bag], y[bag]) if len(classes) > 1 else None
            expected[:, classes] += fit.predict_proba(X) if fit else 1
        np.testing.assert_allclose(bagging.predict_proba(X), expected / len(rows), atol=1e-7)
