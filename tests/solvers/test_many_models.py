"""Folds and tags in shared passes: each model equals its separate fit, for few reads of X."""

import threading
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model

from fastreg import ElasticNetCV, LogisticRegression, LogisticRegressionCV, Ridge
from fastreg.data import costs, shared_passes
from fastreg.data.lockstep import in_lockstep
from fastreg.data.samples import Samples
from fastreg.data.shared_passes import Pass, sum_together
from fastreg.models.training import read_training
from fastreg.solvers.extrapolation import Trail
from tests.probe import observe


def table(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    X[:, ::3] = rng.random((n, len(range(0, d, 3)))) < 0.1
    return X


def labels(X, n_outputs, seed=0):
    rng = np.random.default_rng(seed)
    scores = X @ rng.normal(size=(X.shape[1], n_outputs)) / X.shape[1] ** 0.5
    return scores + rng.gumbel(size=scores.shape)


def tags(X, n_tags):
    scores = labels(X, n_tags)
    shares = np.geomspace(0.5, 3 / len(X), n_tags)
    return (scores >= [np.quantile(s, 1 - q) for s, q in zip(scores.T, shares, strict=True)]) * 1


def stored(X, storage):
    if storage == "factors":
        return pd.DataFrame(X).rename(columns=str).astype({"0": "category", "3": "category"})
    return {"rows": X, "columns": np.asfortranarray(X), "CSR": sp.csr_array(X)}[storage]


each_storage = pytest.mark.parametrize("storage", ["rows", "columns", "CSR", "factors"])


@pytest.fixture
def always_in_lockstep(monkeypatch):
    monkeypatch.setattr(costs, "TURN_SECONDS", -np.inf)


@pytest.mark.parametrize("summand", shared_passes.SHARED_SUMMANDS)
@pytest.mark.parametrize(
    ("loss", "n_outputs"), [("squared", 1), ("logistic", 1), ("softmax", 3), ("softmax", 4)]
)
@pytest.mark.parametrize(("n_models", "subsampling"), [(2, 1), (5, 3), (19, 1)])
@each_storage
def test_a_shared_pass_gives_each_models_own_sums(
    summand, loss, n_outputs, n_models, subsampling, storage
):
    rng, X = np.random.default_rng(0), stored(table(3301, 11), storage)
    whole = read_training(Ridge(), X, np.zeros(3301), None, None).rows
    n_lines = n_outputs * {"gradient": 1, "dual_step": 2, "anchored_dual_step": 3}[summand]
    soft = rng.dirichlet(np.ones(4), 3301) if n_outputs == 4 else None
    passes = [
        Pass(
            whole.replacing(
                y=rng.integers(max(n_outputs, 2), size=3301) if soft is None else soft,
                weight=(rng.random(3301) < 0.8) * (rng.random(3301) if k % 2 else 1.0),
            ),
            summand,
            loss,
            rng.normal(size=(n_lines, whole.n_features)) / 10,
            rng.normal(size=n_lines) / 10,
            None,
            subsampling,
        )
        for k in range(n_models)
    ]
    for (part, *request), shared in zip(passes, sum_together(passes), strict=True):
        alone = part.sum(*request)
        assert shared.loss == pytest.approx(alone.loss, rel=1e-12)
        assert summand == "gradient" or shared.weight == alone.weight
        assert_allclose(shared.for_coef, alone.for_coef, rtol=1e-11, atol=1e-11)
        assert_allclose(shared.for_intercept, alone.for_intercept, rtol=1e-11, atol=1e-11)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@each_storage
def test_folds_in_lockstep_equal_folds_alone(n_classes, l1_ratio, storage, monkeypatch):
    X = table(7000, 12)
    y = labels(X, n_classes).argmax(axis=1) if n_classes else labels(X, 1)[:, 0]
    X[:, 1] += 1e6  # which has to be centred as it is read
    model = LogisticRegressionCV(Cs=[1e-3, 1e-2, 1], l1_ratios=[l1_ratio], class_weight="balanced")
    if not n_classes:
        model = ElasticNetCV(alphas=[1, 0.1, 0.01], l1_ratio=l1_ratio)

    def scores(turn_seconds):
        monkeypatch.setattr(costs, "TURN_SECONDS", turn_seconds)
        return model.set_params(tol=1e-12).fit(stored(X, storage), y).scores_

    together, alone, again = scores(-np.inf), scores(np.inf), scores(-np.inf)
    assert_allclose(together, alone, rtol=1e-6)
    assert_array_equal(together, again)


def test_folds_share_their_gradients(always_in_lockstep):
    X = table(30_000, 40)
    y = labels(X, 2).argmax(axis=1)
    X[:, 1] += 1e6
    spy = patch.object(shared_passes, "sum_together", side_effect=sum_together)
    with spy as watched:
        model = LogisticRegressionCV().fit(X, y)
    groups = [each.args[0] for each in watched.call_args_list]
    n_shared = sum(len(group) for group in groups if group[0].summand == "gradient")
    assert n_shared > 0.9 * (model.n_iter_.sum() - model.n_iter_.size)
    assert sum(len(group) == 5 for group in groups) > len(groups) / 2


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_one_fit_ends_the_others(error):
    rows, before = Samples(table(100, 3), np.zeros(100)), set(threading.enumerate())

    def endless(own, _):
        while True:
            own.sum("gradient", "logistic", np.zeros((1, 3)), np.zeros(1))

    def failing(own, _):
        own.sum("gradient", "logistic", np.zeros((1, 3)), np.zeros(1))
        raise error("this one")

    with pytest.raises(error, match="this one"):
        in_lockstep([endless, failing, endless], [rows] * 3)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegressionCV(Cs=[1.0])])
def test_a_bad_cell_is_named(model, always_in_lockstep):
    X = table(20_000, 30)
    Y = tags(X, 12)
    X[12_345, 7] = np.nan
    with pytest.raises(ValueError, match=r"row 12345, column 7|\[12345, 7\]"):
        model.fit(X, Y if isinstance(model, LogisticRegression) else Y[:, 0])


def objective(model, X, y, coef, intercept, weight):
    scores = X @ coef + intercept
    if model.class_weight:
        weight = weight * weight.sum() / (2 * np.bincount(y, weight)[y])
    if model.standardize:
        coef = coef * np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal())
    penalty = model.l1_ratio * np.abs(coef).sum() + (1 - model.l1_ratio) * coef @ coef / 2
    return weight @ np.logaddexp(0, (1 - 2 * y) * scores) + penalty / model.C


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": 1e4},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"standardize": True},
        {"standardize": True, "class_weight": "balanced"},
        {"l1_ratio": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("units", ["alike", "raw", "float32"])
def test_each_tag_is_within_its_gap_of_its_separate_fit(parameters, units, always_in_lockstep):
    X = table(3000, 80)
    Y, weight = tags(X, 10), np.random.default_rng(1).integers(3, size=3000) * 1.0 + 0.5
    if units == "raw":
        X = X * np.geomspace(1e-2, 1e4, 80) + np.geomspace(1, 1e6, 80)
    given = X.astype(np.float32) if units == "float32" else X
    X, tol = given.astype(float), 1e-6 if units == "float32" else 1e-8
    model = LogisticRegression(**parameters).fit(given, Y, weight)
    assert np.all(model.converged_)
    for y, coef, intercept in zip(Y.T, model.coef_, model.intercept_, strict=True):
        own = LogisticRegression(**parameters, tol=1e-11).fit(X, y, weight)
        least = objective(model, X, y, own.coef_[0], own.intercept_[0], weight)
        assert objective(model, X, y, coef, intercept, weight) <= least * (1 + tol)


def test_many_tags_take_few_passes():
    X = table(3000, 80) / 10
    Y = tags(X, 60)
    with observe(()) as seen:
        model = LogisticRegression().fit(X, Y)
    assert sum(seen.passes(X).values()) < 40
    residuals = expit(X @ model.coef_.T + model.intercept_) - Y
    assert np.abs(residuals.T @ X + model.coef_).max() < 1e-2


def test_the_trail_follows_a_parabola_in_the_log_of_the_strength():
    trail = Trail()
    for strength in (8.0, 3.0, 1.0):
        trail.add(strength, np.log(strength) ** np.arange(3), n_steps=10)
    assert_allclose(trail.guess(0.4), np.log(0.4) ** np.arange(3))
    assert trail.guess(1e-6) is None
    assert trail.guess(1.0) is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_of_many_targets_is_within_the_gap(dtype):
    """Whatever the others' size, and however large its mean or small its noise."""
    rng, X = np.random.default_rng(0), table(3000, 40).astype(dtype)
    noise = np.geomspace(1e-3, 1, 24) * rng.normal(size=(3000, 24))
    Y = (X @ rng.normal(size=(40, 24)) + noise) * np.geomspace(1e-6, 1e6, 24)
    Y[:, 5] += 1e4
    model = Ridge(1e-3).fit(X, Y)
    exact = linear_model.Ridge(1e-3, solver="svd").fit(X.astype(float), Y)
    ours, least = (
        np.square(X @ m.coef_.T + m.intercept_ - Y).sum(0) + 1e-3 * np.square(m.coef_).sum(1)
        for m in (model, exact)
    )
    assert model.converged_
    assert (ours <= least * (1 + (1e-6 if dtype is np.float32 else 1e-8))).all()


@pytest.mark.parametrize("order", "CF")
def test_a_bad_cell_is_named_by_a_pass_that_skips_the_scores(order):
    X, Y = np.array(table(500, 20), order=order), np.ones((500, 12))
    X[321, 4] = np.inf
    with pytest.raises(ValueError, match=r"row 321, column 4|\[321, 4\]"):
        Samples(X, Y).sum("gradient", "squared", np.zeros((12, 20)), np.ones(12))


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_folds_in_unlike_arithmetic_keep_their_intercepts(monkeypatch):
    """The outlier puts the folds that train on it in float64, with a centre that float32 lacks."""
    X = table(7000, 40)
    y = labels(X, 2).argmax(axis=1)
    X[:, 1] = 1.7e9 + 60 + 500 * (X[:, 1] + y)
    X[-1, 2] = 1e13
    X, rows = X.astype(np.float32), np.arange(7000)
    cv = [(rows[1000:], rows[:1000]), (rows[:5000], rows[5000:6000])]

    def scores(turn_seconds):
        monkeypatch.setattr(costs, "TURN_SECONDS", turn_seconds)
        return LogisticRegressionCV(Cs=[1.0], cv=cv).fit(X, y).scores_

    assert_allclose(scores(-np.inf), scores(np.inf), rtol=1e-5)


def test_tags_from_a_saturated_start_warn_of_nothing():
    X = table(6000, 40)
    Y = tags(X, 12)
    model = LogisticRegression(warm_start=True).fit(X, Y)
    cold, model.intercept_ = model.coef_.copy(), np.full(12, -5000.0)
    assert_allclose(model.fit(X, Y).coef_, cold, atol=1e-3)
