"""A class without weight stays in `classes_`, with probability 0; the others ignore its rows."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from model_problems import problem
from scipy.special import softmax
from sklearn.base import clone

from fastreg import LogisticRegression, LogisticRegressionCV, regularization_path

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

MODELS = [
    LogisticRegression(),
    LogisticRegression(C=np.inf, fit_intercept=False),
    LogisticRegression(C=0.2, l1_ratio=1, standardize=True),
    LogisticRegression(lower_bounds=0.05, upper_bounds=0.5),
    LogisticRegression(class_weight="balanced"),
    LogisticRegressionCV(Cs=4, cv=3),
    LogisticRegressionCV(Cs=4, cv=3, l1_ratios=[0, 1], refit=False, scoring="f1_macro"),
]
each_classifier = pytest.mark.parametrize("model", MODELS, ids=repr)
each_absence = pytest.mark.parametrize(
    ("n_classes", "absent"), [(3, [0]), (3, [1]), (4, [3]), (5, [0, 2]), (4, [1, 3])]
)


def assert_same_but_for_absent(model, expected, X, offset=None, own_offset=None):
    is_present = np.isin(model.classes_, expected.classes_)
    proba = model.predict_proba(X, offset=offset)
    assert not proba[:, ~is_present].any()
    own = expected.predict_proba(X, offset=own_offset)
    np.testing.assert_allclose(proba[:, is_present], own, 1e-7, 1e-9)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X, offset=offset)), proba)
    labels = expected.predict(X, offset=own_offset)
    np.testing.assert_array_equal(model.predict(X, offset=offset), labels)
    scores = X @ model.coef_.T + model.intercept_ + (0 if offset is None else offset)
    np.testing.assert_allclose(model.decision_function(X, offset=offset), scores, 1e-12, 1e-12)


@each_classifier
@each_absence
def test_the_others_are_as_without_its_rows(model, n_classes, absent):
    X, y = problem(n_classes)
    is_kept, y = ~np.isin(y, absent), np.array(list("abcde"))[y]
    expected = clone(model).fit(X[is_kept], y[is_kept])
    model = clone(model).fit(np.where(is_kept[:, None], X, 1e200), y, is_kept)
    assert model.classes_.tolist() == list("abcde")[:n_classes]
    assert model.coef_.shape == (n_classes, 4)
    assert_same_but_for_absent(pickle.loads(pickle.dumps(model)), expected, X)
    if isinstance(model, LogisticRegressionCV):
        np.testing.assert_allclose(model.scores_, expected.scores_, 1e-7)
        assert model.coefs_paths_.shape[-2:] == (n_classes, 5)


@pytest.mark.parametrize("model", MODELS[::5], ids=repr)
def test_a_class_weight_of_0_and_sparse_x(model):
    X, y = problem(3, 9000)
    expected = clone(model).fit(X[y != 1], y[y != 1])
    model = clone(model).set_params(class_weight={1: 0}).fit(sp.csr_array(X), y)
    np.testing.assert_allclose(model.predict_proba(X)[:, ::2], expected.predict_proba(X), atol=1e-4)
    assert not model.predict_proba(X)[:, 1].any()


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
@each_absence
def test_the_scores_alone_rule_it_out_for_any_x(model, n_classes, absent):
    X, y = problem(n_classes)
    model = clone(model).fit(X, y, ~np.isin(y, absent))
    far = np.vstack([X * 1e9, -np.abs(X) * 1e9])
    assert not softmax(model.decision_function(far), axis=1)[:, absent].any()
    assert not model.predict_proba(far * 1e100)[:, absent].any()


@pytest.mark.parametrize("model", MODELS[::5], ids=repr)
@pytest.mark.parametrize("n_classes", [3, 4])
def test_offsets_and_bounds_have_every_class(model, n_classes):
    X, y = problem(n_classes)
    offset = np.random.default_rng(1).normal(size=(200, n_classes)) + 5000 * (
        np.arange(n_classes) == 0
    )
    upper = np.repeat([[-9.0], [0], [0.2], [0.3]][:n_classes], 4, axis=1)
    own_offset, own_upper = offset[:, 1:], upper[1:]
    own_lower = np.zeros_like(own_upper)
    if n_classes == 3:  # only the two classes' difference is left
        own_offset, own_upper, own_lower = offset[:, 2] - offset[:, 1], 0.2, 0
    expected = clone(model).set_params(lower_bounds=own_lower, upper_bounds=own_upper)
    expected.fit(X[y > 0], y[y > 0], offset=own_offset[y > 0])
    model = clone(model).set_params(lower_bounds=np.minimum(upper, 0), upper_bounds=upper)
    model.fit(X, y, y > 0, offset=offset)
    assert_same_but_for_absent(model, expected, X, offset, own_offset)


def test_firth_takes_two_classes_that_have_weight():
    X, y = problem(3)
    firth = LogisticRegression(C=np.inf, firth=True)
    assert_same_but_for_absent(clone(firth).fit(X, y, y > 0), firth.fit(X[y > 0], y[y > 0]), X)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_warm_starts(n_classes):
    X, y = problem(n_classes)
    model = LogisticRegression(warm_start=True).fit(X, y, y > 0)
    cold_steps = model.n_iter_
    assert model.fit(X, y, y > 0).n_iter_ < cold_steps
    for weight in (y != 1, None):
        expected = LogisticRegression().fit(X, y, weight).predict_proba(X)
        np.testing.assert_allclose(model.fit(X, y, weight).predict_proba(X), expected)


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_paths(n_classes, l1_ratio):
    X, y = problem(n_classes)
    model = LogisticRegression(l1_ratio=l1_ratio)
    path = regularization_path(model, X, y, y > 0, penalties=4)
    expected = regularization_path(model, X[y > 0], y[y > 0], penalties=4)
    assert path.coefs.shape == (4, n_classes, 4)
    np.testing.assert_allclose(path.penalties, expected.penalties)
    np.testing.assert_array_equal(path.n_nonzero, expected.n_nonzero)
    assert_same_but_for_absent(path.model_at(2), expected.model_at(2), X)


@pytest.mark.parametrize("model", [*MODELS, LogisticRegression(C=np.inf, firth=True)], ids=repr)
@pytest.mark.parametrize(("n_classes", "only"), [(2, 0), (2, 1), (3, 1)])
def test_a_single_class_with_weight_is_always_predicted(model, n_classes, only):
    X, y = problem(n_classes)
    offset = 1e4 * (X[:, 0] if n_classes == 2 else X[:, :3])
    model = clone(model).fit(X, y, y == only, offset=offset)
    assert model.converged_
    assert not np.any(getattr(model, "scores_", 0))
    assert (model.predict(X, offset=offset) == only).all()
    assert (model.predict_proba(X, offset=offset) == np.eye(n_classes)[only]).all()
    X[np.argmax(y == only), 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y, y == only)


def test_the_path_of_a_single_class():
    X, y = problem()
    path = regularization_path(LogisticRegression(l1_ratio=1), X, y, y, penalties=3)
    assert path.model_at(2).predict(X).all()
