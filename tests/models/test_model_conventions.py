"""The estimators keep scikit-learn's conventions: its checks, parameters, attributes and tools."""

import numpy as np
import pytest
from model_problems import MODELS, assert_same_fit, each_model, problem
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils._param_validation import InvalidParameterError
from threadpoolctl import threadpool_limits

import fastreg
from fastreg import LinearRegression, LogisticRegression, Ridge
from fastreg.models.parameters import thread_count


@estimator_checks.parametrize_with_checks([Model() for Model in MODELS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_model
def test_scikit_learns_check_of_column_names(Model):
    estimator_checks.check_dataframe_column_names_consistency(Model.__name__, Model())


def test_estimators_load_on_first_use(run_python):
    output = run_python("""
        import sys, fastreg
        print({"scipy", "sklearn"} & set(sys.modules), set(fastreg.__all__) - set(dir(fastreg)))
        fastreg.Ridge().fit([[0], [1]], [0, 1])
        print("sklearn" in sys.modules, "tqdm" in sys.modules)
    """)
    assert output.splitlines() == ["set() set()", "True False"]


@pytest.mark.parametrize(
    ("Model", "name", "value"),
    [
        *((LogisticRegression, "C", value) for value in (0, -1.0, np.nan, "1", None)),
        *((Ridge, "alpha", value) for value in (-1, np.inf, np.nan, None)),
        *((Model, "n_jobs", value) for Model in MODELS for value in (0, 1.5)),
        *((Model, "tol", -1.0) for Model in MODELS),
        *((Model, "fit_intercept", "yes") for Model in MODELS),
        (LogisticRegression, "max_iter", -1),
        (LogisticRegression, "class_weight", "even"),
        (LogisticRegression, "solver", "svd"),
    ],
)
def test_bad_parameters_raise_scikit_learns_error(Model, name, value):
    with pytest.raises(InvalidParameterError, match=f"The '{name}' parameter of {Model.__name__}"):
        Model(**{name: value}).fit(*problem())


@pytest.mark.parametrize("model", [LogisticRegression(C=1e-320), Ridge(1e308)])
def test_a_penalty_that_overflows_is_refused(model):
    with pytest.raises(ValueError, match="overflows"):
        model.fit(*problem())


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(solver="saga", random_state=3, n_jobs=-2, C=np.float32(1)),
        LinearRegression(copy_X=False, n_jobs=3),
        Ridge(np.int64(1), solver="sag", random_state=3, copy_X=False, max_iter=None),
    ],
)
def test_parameters_without_effect(model):
    np.testing.assert_array_equal(model.fit(*problem()).coef_, type(model)().fit(*problem()).coef_)


def test_n_jobs_counts_back_from_the_threads_allowed():
    with threadpool_limits(4, user_api="fastreg"):
        assert [thread_count(n) for n in (None, 1, 8, -1, -2, -9)] == [None, 1, 8, 4, 3, 1]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_matches_scikit_learn(n_classes, fit_intercept):
    X, y = problem(n_classes)
    shared = {"C": 0.3, "fit_intercept": fit_intercept}
    ours = LogisticRegression(**shared).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-14, **shared)
    assert_same_fit(ours, theirs.fit(X, y))
    for name in ("coef_", "intercept_", "n_iter_", "classes_"):
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        found, expected = getattr(ours, method)(X), getattr(theirs, method)(X)
        np.testing.assert_allclose(found, expected, atol=1e-7, strict=True)
    assert ours.converged_ is True
    assert 0 <= ours.gap_ < 1e-8


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("y_shape", [(200,), (200, 1), (200, 3)])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_least_squares_matches_scikit_learn(name, y_shape, fit_intercept):
    X, y = problem()[0], np.random.default_rng(1).normal(size=y_shape)
    ours, theirs = (
        getattr(library, name)(fit_intercept=fit_intercept).fit(X, y)
        for library in (fastreg, linear_model)
    )
    for attribute in ("coef_", "intercept_", "rank_", "singular_"):
        if hasattr(ours, attribute):
            found, expected = getattr(ours, attribute), getattr(theirs, attribute)
            assert np.shape(found) == np.shape(expected)
            np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


def test_rank_of_a_repeated_column():
    X, y = problem()
    assert LinearRegression().fit(X[:, [0, 1, 1]], y).rank_ == 2


@pytest.mark.parametrize("alpha", [[30.0, 0, 30, 5], np.full(4, 2), [7.0]])
def test_ridge_takes_an_alpha_for_each_target(alpha):
    X = problem()[0]
    y, offset = np.random.default_rng(1).normal(size=(2, 200, 4))
    expected = linear_model.Ridge(np.array(alpha)).fit(X, y - offset)
    assert_same_fit(Ridge(alpha).fit(X, y, offset=offset), expected)


@pytest.mark.parametrize(
    ("alpha", "message"), [([1, 2, 3], "alpha has 3 and y has 2"), ([1, -2], "alpha must hold")]
)
def test_bad_alpha_arrays(alpha, message):
    X = problem()[0]
    with pytest.raises(ValueError, match=message):
        Ridge(alpha).fit(X, X[:, :2])


@each_model
def test_prediction_needs_a_fit(Model):
    with pytest.raises(NotFittedError):
        Model().predict(np.ones((1, 2)))


def test_prediction_reads_the_public_attributes():
    model = LogisticRegression()
    model.classes_, model.coef_ = np.array(["no", "yes"]), np.array([[1, -1]], np.float32)
    model.intercept_ = np.array([1])
    assert model.decision_function([[3, 1]]).tolist() == [3]
    assert model.predict([[3, 1], [1, 3]]).tolist() == ["yes", "no"]


def test_grid_search_over_a_pipeline():
    def search(model):
        grid = {"logisticregression__C": [1e-3, 1e-2, 1.0]}
        pipeline = make_pipeline(StandardScaler(), model)
        found = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(*problem(3))
        return found.cv_results_["mean_test_score"]

    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(search(LogisticRegression()), search(theirs))
