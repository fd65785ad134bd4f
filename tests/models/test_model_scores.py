"""`score` gives scikit-learn's results to the bit, and its errors."""

import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_problems import problem
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

from fastreg import ElasticNetCV, LogisticRegression, Ridge
from fastreg.data import metrics

X, CODES = problem(3)
TARGETS = X @ [1.0, 2, 3, 4] + CODES
WEIGHTS = np.random.default_rng(1).uniform(0, 3, len(X))
each_weight = pytest.mark.parametrize(
    "weight", [None, WEIGHTS, WEIGHTS.astype("f4"), WEIGHTS.astype(int), list(WEIGHTS)]
)
each_container = pytest.mark.parametrize("contain", [np.array, list, pd.Series, pl.Series])
each_kind = pytest.mark.parametrize(
    ("model", "metric"), [(LogisticRegression(), accuracy_score), (Ridge(), r2_score)]
)


@each_weight
@each_container
@pytest.mark.parametrize("y", [CODES - 1, CODES > 0, 2.0 * CODES, np.array(list("abc"))[CODES]])
def test_ordinary_labels_take_the_direct_route(y, contain, weight, monkeypatch):
    model, y = LogisticRegression().fit(X, y), contain(y)
    monkeypatch.delattr(metrics, "accuracy_score")
    assert model.score(X, y, weight) == accuracy_score(y, model.predict(X), sample_weight=weight)


@each_weight
@each_container
@pytest.mark.parametrize("y", [TARGETS + 1e9, TARGETS.astype("f4"), CODES.astype("u1"), CODES > 0])
def test_ordinary_targets_take_the_direct_route(y, contain, weight, monkeypatch):
    model, y = Ridge().fit(X, y), contain(y)
    monkeypatch.delattr(metrics, "r2_score")
    assert model.score(X, y, weight) == r2_score(y, model.predict(X), sample_weight=weight)


@each_kind
@pytest.mark.parametrize(
    ("y", "weight"),
    [(CODES + 1, None), (0 * CODES, None), (CODES[:, None], None), (CODES, WEIGHTS - 0.5)],
)
def test_unusual_input_gets_scikit_learns_result(model, metric, y, weight):
    predicted = model.fit(X, CODES).predict(X)
    assert model.score(X, y, weight) == metric(y, predicted, sample_weight=weight)


@each_kind
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    ("y", "weight"),
    [
        *((y, None) for y in (CODES[:1], CODES[1:], X)),
        *((np.where(CODES, CODES, bad), 1.0 * (CODES > 0)) for bad in (np.nan, np.inf)),
        *((CODES, weight) for weight in (WEIGHTS[1:], 0 * WEIGHTS, np.nan * WEIGHTS, X)),
    ],
)
def test_wrong_input_gets_scikit_learns_error(model, metric, y, weight):
    with pytest.raises((TypeError, ValueError)) as expected:
        metric(y, model.fit(X, CODES).predict(X), sample_weight=weight)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        model.score(X, y, weight)


@pytest.mark.parametrize("y", [None, np.array(list("abc"))[CODES]])
def test_labels_of_another_kind_get_scikit_learns_error(y):
    model = LogisticRegression().fit(X, CODES)
    with pytest.raises((TypeError, ValueError)) as expected:
        accuracy_score(y, model.predict(X))
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        model.score(X, y)


def test_one_row_has_no_r_squared():
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(Ridge().fit(X, TARGETS).score(X[:1], [0.1], [3.0]))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([b"a", b"b", b"c"]),
        np.array(list("abc"), "T"),
        np.arange(3).astype(object),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
    ],
)
def test_labels_that_scikit_learn_cannot_score(classes):
    expected = LogisticRegression().fit(X, CODES).score(X, CODES)
    assert LogisticRegression().fit(X, classes[CODES]).score(X, classes[CODES]) == expected


@pytest.mark.parametrize(
    ("model", "y"),
    [(LogisticRegression(), CODES), (Ridge(), X**3), (ElasticNetCV(scoring="r2"), TARGETS)],
)
def test_a_scalar_weight_changes_no_score(model, y):
    assert model.fit(X, y).score(X, y, 2.5) == pytest.approx(model.score(X, y), rel=1e-14)


def test_a_subclass_is_scored_on_its_own_predictions():
    class Timid(LogisticRegression):
        def predict(self, X, *, offset=None):
            return np.zeros(len(X), int)

    assert Timid().fit(X, CODES).score(X, CODES) == np.mean(CODES == 0)
