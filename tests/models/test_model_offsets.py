"""Offsets, given directly and through metadata routing."""

import numpy as np
import pytest
import sklearn
from model_problems import assert_same_fit, each_model, problem
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastreg import LinearRegression, LogisticRegression

OFFSET = np.random.default_rng(2).normal(size=200)


@pytest.fixture
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_offset_along_a_column_moves_only_its_coefficient(n_classes):
    X, y = problem(n_classes)
    shift = np.array([0.7] if n_classes == 2 else [0.7, -0.2, -0.5])
    offset = X[:, :1] * shift
    plain = LogisticRegression(C=np.inf).fit(X, y)
    model = LogisticRegression(C=np.inf).fit(X, y, offset=offset)
    np.testing.assert_allclose(model.coef_[:, 0] + shift, plain.coef_[:, 0], atol=1e-7)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        found = getattr(model, method)(X, offset=offset)
        np.testing.assert_allclose(found, getattr(plain, method)(X), atol=1e-7)
    assert model.score(X, y, offset=offset) == plain.score(X, y)


@pytest.mark.parametrize("shape", [(200,), (200, 1), (200, 2)])
def test_least_squares_fits_what_the_offset_leaves(shape):
    X = problem()[0]
    y, offset = np.random.default_rng(1).normal(size=(2, *shape))
    model, plain = LinearRegression().fit(X, y, offset=offset), LinearRegression()
    assert_same_fit(model, plain.fit(X, y - offset))
    np.testing.assert_allclose(model.predict(X, offset=offset), plain.predict(X) + offset)


@each_model
def test_prediction_takes_an_offset_if_and_only_if_the_fit_did(Model):
    X, y = problem()
    model = Model().fit(X, y, offset=OFFSET)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.score(X, y)
    with pytest.raises(ValueError, match="fitted without an offset"):
        model.fit(X, y).predict(X, offset=OFFSET)


@each_model
@pytest.mark.parametrize(
    ("offset", "message"),
    [(1.0, "shape"), (np.ones((200, 2)), "shape"), (OFFSET * np.nan, "offset contains NaN")],
)
def test_bad_offsets(Model, offset, message):
    X, y = problem()
    with pytest.raises(ValueError, match=message):
        Model().fit(X, y, offset=offset)
    with pytest.raises(ValueError, match=message):
        Model().fit(X, y, offset=OFFSET).predict(X, offset=offset)


@each_model
@pytest.mark.usefixtures("_routing")
def test_routing_through_cross_validation(Model):
    X, y = problem()
    pipeline, folds = make_pipeline(StandardScaler(), Model()), KFold(3)
    expected = []
    for train, test in folds.split(X):
        scaled = StandardScaler().fit(X[train]).transform(X)
        model = Model().fit(scaled[train], y[train], offset=OFFSET[train])
        expected.append(model.score(scaled[test], y[test], offset=OFFSET[test]))
    scores = cross_val_score(pipeline, X, y, cv=folds, params={"offset": OFFSET})
    np.testing.assert_allclose(scores, expected)
    search = GridSearchCV(pipeline, {}, cv=folds).fit(X, y, offset=OFFSET)
    assert search.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.usefixtures("_routing")
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_routing_through_a_pipelines_predictions(method):
    X, y = problem()
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y, offset=OFFSET)
    expected = getattr(pipeline[-1], method)(pipeline[0].transform(X), offset=OFFSET)
    np.testing.assert_array_equal(getattr(pipeline, method)(X, offset=OFFSET), expected)
