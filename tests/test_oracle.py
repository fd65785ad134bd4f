"""The oracle of the fits measures planted faults, and passes nothing that it cannot see."""

import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp
from sklearn import linear_model

from fastreg import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from tests import columns, oracle
from tests.oracle import CannotJudge, assert_optimal, firth_gap, is_separated, judge, true_gap

each_layout = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
each_loss = pytest.mark.parametrize("n_classes", [0, 2, 3])


def objective(model, X, y, sample_weight=None, offset=0.0):
    """As the docs state it, written apart from the oracle."""
    weight, coef = np.ones(len(y)) if sample_weight is None else sample_weight, model.coef_
    scores = X @ coef.T + model.intercept_
    if getattr(model, "standardize", False):
        coef = coef * np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal())
    factors, ratio = getattr(model, "penalty_factor", None), getattr(model, "l1_ratio", 0)
    terms = ratio * abs(coef) + (1 - ratio) * coef**2 / 2
    penalty = (terms if factors is None else factors * terms).sum()
    if isinstance(model, ElasticNet):
        return np.average((y - scores - offset) ** 2, weights=weight) / 2 + model.alpha * penalty
    if not hasattr(model, "classes_"):
        return weight @ (y - scores - offset) ** 2 + 2 * getattr(model, "alpha", 0) * penalty
    scores = scores + offset if len(coef) > 1 else np.c_[0 * y, scores[:, 0] + offset]
    return weight @ (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]) + penalty / model.C


def excess(model, better, *data, **named):
    return objective(model, *data, **named) / objective(better, *data, **named) - 1


def changed(model, coef=None, intercept=None, **parameters):
    """It still claims to have converged."""
    model = deepcopy(model).set_params(**parameters)
    model.coef_ = model.coef_ if coef is None else np.asarray(coef, float)
    model.intercept_ = model.intercept_ if intercept is None else intercept
    return model


def make_model(n_classes, l1_ratio, strength, n_samples, **parameters):
    if n_classes:
        return LogisticRegression(C=1 / strength, l1_ratio=l1_ratio, **parameters)
    return ElasticNet(strength / n_samples, l1_ratio=l1_ratio, **parameters)


def assert_refused(model, X, y, **named):
    with pytest.raises(AssertionError, match="the gap is from"):
        assert_optimal(model, X, y, **named)


def test_it_shares_no_code_with_fastreg():
    sources = "".join(path.read_text() for path in Path(oracle.__file__).parent.glob("*.py"))
    imported = set(re.findall(r"^ *(?:from|import) (\w+)", sources, re.MULTILINE))
    assert imported == {"functools", "numpy", "scipy", "threadpoolctl", "typing"}


@each_loss
@each_layout
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"standardize": True, "fit_intercept": False},
        {"penalty_factor": np.arange(12) % 3},
        {"lower_bounds": -0.05, "upper_bounds": np.r_[0, np.full(11, np.inf)]},
    ],
    ids=["plain", "standardised", "factors", "bounds"],
)
def test_known_gaps_are_measured(n_classes, layout, l1_ratio, parameters):
    rng = np.random.default_rng(0)
    Z = columns.correlated(rng, 300, 12)
    X, y = (Z + 1) * np.geomspace(0.3, 30, 12), columns.draw_targets(rng, Z, n_classes)
    offset = rng.normal(size=(300, 3) if n_classes == 3 else 300)
    named = {"sample_weight": np.arange(300) % 4, "offset": offset}
    best = make_model(n_classes, l1_ratio, 8, 450, **parameters).fit(X, y, **named)
    assert true_gap(best, layout(X), y, **named) < 1e-13
    bounds = parameters.get("lower_bounds"), parameters.get("upper_bounds", np.inf)
    noise = rng.normal(size=best.coef_.shape) / X.std(axis=0)
    for coef in best.coef_ + 1e-5 * noise, best.coef_ + noise, 1.001 * best.coef_, 0 * noise:
        moved = changed(best, coef.clip(*bounds))
        expected = excess(moved, best, X, y, **named)
        assert true_gap(moved, layout(X), y, **named) == pytest.approx(expected, rel=0.01)


@each_loss
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_known_gaps_among_thousands_of_sparse_columns(n_classes, l1_ratio):
    rng = np.random.default_rng(0)
    X = columns.scattered(rng, 4000, 3000, 12)
    y = columns.draw_targets(rng, X, n_classes, strength=3)
    best = make_model(n_classes, l1_ratio, 0.7, 4000, tol=1e-12).fit(X, y)
    assert np.count_nonzero(best.coef_) > 1000
    assert_optimal(best, X, y, tol=1e-10)
    without_smallest = best.coef_ * (abs(best.coef_) > 0.01)
    for coef in 1.001 * best.coef_, without_smallest:
        expected = excess(changed(best, coef), best, X, y)
        assert true_gap(changed(best, coef), X, y) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", [(300, 4), (30, 1100)], ids=["tall", "wide"])
def test_it_agrees_with_scikit_learn_on_the_objective(n_classes, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 3
    y = columns.draw_targets(rng, X - 3, n_classes)
    peer = linear_model.LogisticRegression(C=0.3, solver="newton-cg", tol=1e-9).fit(X, y)
    assert true_gap(peer, X, y) < 1e-10
    for peer in linear_model.Ridge(3), linear_model.ElasticNet(0.05, tol=1e-12, max_iter=10**5):
        assert true_gap(peer.fit(X, y), X, y) < 1e-10


def test_a_gap_that_no_single_coefficient_shows():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(2000, 2))
    Z = np.linalg.qr(Z - Z.mean(axis=0)).Q * np.sqrt(2000)
    X, y = (
        np.c_[Z[:, 0], Z[:, 0] + Z[:, 1] / 2000],
        50 * Z[:, 0] + Z[:, 1] / 80 + rng.normal(size=2000),
    )
    best = Lasso(1e-7).fit(X, y)
    moved = changed(best, best.coef_ + np.array([7.75, -7.75]))
    errors = y - moved.predict(X)
    slopes = moved.alpha * np.sign(moved.coef_) - X.T @ errors / 2000
    assert (slopes**2 / X.var(axis=0) / 2).max() < 1e-8 * objective(moved, X, y)
    assert true_gap(moved, X, y) == pytest.approx(excess(moved, best, X, y), rel=0.01)
    assert true_gap(moved, X, y) == pytest.approx(1.5e-5, rel=0.1)
    assert_refused(moved, X, y)


@each_layout
@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("agreement", [1e-3, 1e-6, 1e-9, 1e-11, 1e-13])
def test_all_the_signal_in_the_difference_of_two_columns(layout, n_classes, agreement):
    rng = np.random.default_rng(0)
    first, hidden, noise = rng.normal(size=(3, 1000))
    X = np.c_[first, first + agreement * hidden]
    y = (hidden + noise / 10 > 0) * 1 if n_classes else hidden + noise / 10
    model = LogisticRegression(C=np.inf) if n_classes else LinearRegression()
    apart = np.c_[first, (X[:, 1] - first) / agreement]  # the same span, exactly
    best, blind = deepcopy(model).fit(apart, y), model.fit(X[:, :1], y)
    blind = changed(blind, np.insert(blind.coef_, 1, 0, axis=-1))
    expected, verdict = excess(blind, best, apart, y), judge(blind, layout(X), y)
    assert expected > (5 if n_classes else 90)
    assert expected / 2 < verdict.lower <= expected * (1 + 1e-9)
    assert expected <= verdict.upper * (1 + 1e-9)


@each_layout
def test_an_ignored_timestamp(layout):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1000, 1))
    y = columns.draw_targets(rng, Z, 0)
    blind = changed(LinearRegression().fit(Z, y), [0], y.mean())
    expected = 1 / (1 - np.corrcoef(Z[:, 0], y)[0, 1] ** 2) - 1
    assert true_gap(blind, layout(1.7e9 + 1000 * Z), y) == pytest.approx(expected, rel=0.01)


def beside_levels(rng, amounts, signal, n_classes):
    levels = columns.one_hot(rng, len(signal), 1100)
    scores = signal + levels @ rng.normal(0, 0.5, 1100)
    y = (scores + rng.logistic(size=len(signal)) > 0) * 1 if n_classes else scores
    return levels, columns.side_by_side(amounts, levels), y


PENALISED = [(0, Ridge()), (2, LogisticRegression()), (0, Lasso(1e-4))]


@pytest.mark.parametrize(("n_classes", "model"), PENALISED, ids=str)
@pytest.mark.parametrize("pair", [columns.start_and_end, columns.balances])
def test_an_ignored_difference_beside_many_levels(n_classes, model, pair):
    rng = np.random.default_rng(0)
    amounts, hidden = pair(rng, 8000)
    levels, X, y = beside_levels(rng, amounts, hidden, n_classes)
    apart = columns.side_by_side(np.diff(amounts), levels)
    better, blind = deepcopy(model).fit(apart, y), deepcopy(model).fit(levels, y)
    better = changed(better, np.insert(better.coef_, 0, -better.coef_[..., 0], axis=-1))
    blind = changed(blind, np.insert(blind.coef_, [0, 0], 0, axis=-1))
    assert excess(blind, better, X, y) > 0.1
    assert true_gap(blind, X, y) == pytest.approx(excess(blind, better, X, y), rel=0.02)


@pytest.mark.parametrize(("n_classes", "model"), PENALISED, ids=str)
@pytest.mark.parametrize("fill", [999_999, 999_999_999])
def test_ignored_columns_that_share_a_fill_value(n_classes, model, fill):
    rng = np.random.default_rng(0)
    filled, Z = columns.shared_fill(rng, 8000, fill, 0.05)
    levels, X, y = beside_levels(rng, filled, Z[:, 0] - Z[:, 1], n_classes)
    blind = deepcopy(model).fit(levels, y)
    blind = changed(blind, np.insert(blind.coef_, [0, 0, 0], 0, axis=-1))
    better = changed(blind)
    better.coef_[..., :2] = 1, -1
    assert judge(blind, X, y).lower > excess(blind, better, X, y) > 0.1


@each_layout
def test_a_lasso_that_keeps_the_worse_of_near_copies(layout):
    rng = np.random.default_rng(0)
    Z = columns.scattered(rng, 600, 200, 5)
    y = columns.draw_targets(rng, Z, 0)
    alone = Lasso(0.5 / 600).fit(Z, y)
    X = layout(sp.hstack([Z, Z * (1 + 1e-5)]).toarray())
    worse = changed(alone, np.r_[alone.coef_, 0 * alone.coef_])
    better = changed(alone, np.r_[0 * alone.coef_, alone.coef_ / (1 + 1e-5)])
    assert excess(worse, better, X, y) > 1e-6
    assert judge(worse, X, y).lower > 1e-7
    assert_refused(worse, X, y)
    assert_optimal(better, X, y)


@each_layout
@pytest.mark.parametrize("size", [1e9, 1e20])
def test_a_gap_behind_an_outlier_s_curvature(layout, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = (X.sum(axis=1) + rng.logistic(size=1000) > 0) * 1
    best, blind = (LogisticRegression(C=np.inf).fit(Z, y[1:]) for Z in (X[1:], X[1:, 1:]))
    X[0, 0], y[0] = size, 1
    blind = changed(blind, [[25 / size, blind.coef_[0, 0]]])  # Newton's decrement is 1e-14 here
    assert true_gap(blind, layout(X), y) == pytest.approx(excess(blind, best, X, y), rel=0.01)
    assert_optimal(best, layout(X), y)


@each_loss
@each_layout
def test_collinear_columns_leave_nothing_to_gain(n_classes, layout):
    rng = np.random.default_rng(0)
    Z, levels = rng.normal(size=(2000, 2)), columns.one_hot(rng, 2000, 5).toarray()
    y = columns.draw_targets(rng, np.c_[Z, levels], n_classes)
    model = LogisticRegression(C=np.inf) if n_classes else LinearRegression()
    model.fit(np.c_[Z + 1000, levels[:, 1:]], y)
    X = np.c_[Z + 1000, levels[:, 1:], levels[:, 0], (Z + 1000) @ [0.1, 0.7], np.full(2000, 3.3)]
    padded = changed(model, np.insert(model.coef_, [6, 6, 6], 0, axis=-1))
    assert true_gap(padded, layout(X), y) < 1e-13


def test_a_row_of_fill_values_does_not_make_columns_collinear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = X[:, 0] - X[:, 1] + rng.normal(size=500) / 10
    blind = changed(LinearRegression().fit(X, y), [0, 0], y[1:].mean())
    X[0], y[0] = 1e20, y[1:].mean()
    assert judge(blind, X, y).upper > 100


def test_it_cannot_judge_more_free_columns_than_it_factorises():
    rng = np.random.default_rng(0)
    X, y = columns.one_hot(rng, 60_000, 6000), rng.normal(size=60_000)
    model = LinearRegression().fit(X[:, :2], y)
    model = changed(model, X.T @ y / X.sum(axis=0).clip(1), 0.0)
    with pytest.raises(CannotJudge, match="would need one factor"):
        assert_optimal(model, X, y)


def test_false_claims_about_an_optimal_point():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y = X @ [1, -1, 0] + rng.normal(size=100)
    model = Ridge().fit(X, y)
    assert_refused(changed(model, positive=True), X, y)
    assert_refused(changed(model, [np.nan, 0, 0]), X, y)
    for name, value in ("gap_", 1e-3), ("converged_", False):
        doubtful = changed(model)
        setattr(doubtful, name, value)
        with pytest.raises(AssertionError, match=name[:-1]):
            assert_optimal(doubtful, X, y)


@each_layout
@pytest.mark.parametrize("n_classes", [2, 3])
def test_separation_is_told_from_overlap(layout, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = columns.draw_targets(rng, X, n_classes)
    X[:, 2] = X[:, 1]
    X[np.flatnonzero(y == 1)[:5], 2] += 1
    model = changed(LogisticRegression().fit(X, y), C=np.inf)
    assert is_separated(model, layout(X), y) is True
    assert is_separated(changed(model, C=1, penalty_factor=[1, 0, 0]), layout(X), y) is True
    assert is_separated(changed(model, C=1, penalty_factor=[0, 0, 1]), layout(X), y) is False
    assert is_separated(changed(model, lower_bounds=-9, upper_bounds=9), layout(X), y) is False
    for rival in {*range(n_classes)} - {1}:
        X[np.flatnonzero(y == rival)[77], 2] += 1
    assert is_separated(model, layout(X), y) is False


def test_the_plain_estimate_does_not_solve_firth_s_equations():
    X, y = np.repeat([0.0, 1.0], [20, 6])[:, None], np.repeat([0, 1, 1, 0], [10, 10, 5, 1])
    plain = LogisticRegression(C=np.inf).fit(X, y)
    assert firth_gap(plain, X, y) > 1e-3
    assert firth_gap(changed(plain, [[np.log(5.5 / 1.5)]], np.zeros(1)), X, y) < 1e-25
