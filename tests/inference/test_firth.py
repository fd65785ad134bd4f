"""Firth's estimates, tests and intervals against a direct maximisation of their definition."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats
from inference_problems import (
    assert_close,
    assert_same_table,
    each_format,
    problem,
    table_of,
    unpenalised,
)
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import fastreg


def penalised_loss(theta, design, y, offset):
    """And its gradient."""
    scores = design @ theta + offset
    p, curvature = expit(scores), expit(scores) * expit(-scores)
    information = (design.T * curvature) @ design
    leverage = curvature * (design * np.linalg.solve(information, design.T).T).sum(axis=1)
    value = (np.logaddexp(0, scores) - y * scores).sum() - np.linalg.slogdet(information)[1] / 2
    return value, design.T @ (p - y + leverage * (p - 0.5))


def least_with(fixed, theta, design, y, offset):
    """The penalised loss's minimum with some parameters fixed."""
    theta, free = theta.copy(), np.delete(np.arange(len(theta)), list(fixed))
    theta[list(fixed)] = list(fixed.values())

    def restricted(values):
        theta[free] = values
        value, gradient = penalised_loss(theta, design, y, offset)
        return value, gradient[free]

    return scipy.optimize.minimize(restricted, theta[free], jac=True, tol=1e-9).fun


def fitted(X, y, **data):
    model = unpenalised("firth").fit(X, y, **data)
    assert model.converged_
    return np.append(model.intercept_, model.coef_)


def test_an_empty_cell_gets_half_a_count():
    x, y = np.repeat([[0], [1]], [20, 5], axis=0), np.repeat([0, 1], [10, 15])
    with pytest.warns(fastreg.SeparationWarning, match="firth=True"):
        unpenalised("logistic").fit(x, y)
    np.testing.assert_allclose(fitted(x, y), [0, np.log(11)], atol=1e-12)
    assert table_of("logistic", x, y).notes.tolist() == ["", "separated"]


@pytest.mark.parametrize("count", [1e-3, 1, 1e4, 1e12])
def test_counts_of_any_size(count):
    theta = fitted([[0], [1]], [0, 1], sample_weight=count)
    assert_close(theta, np.log(2 * count + 1) * np.array([-1, 2]), 1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_small_and_separated_problems_converge_fast(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.integers(8, 60), rng.integers(1, 7)
    X = rng.standard_t(3, (n_samples, n_features))
    y, offset = X[:, 0] > np.median(X[:, 0]), rng.normal(size=n_samples) * (seed % 3)
    model = unpenalised("firth").fit(X, y, offset=offset)
    theta = np.append(model.intercept_, model.coef_)
    _, gradient = penalised_loss(theta, np.column_stack((np.ones(n_samples), X)), y, offset)
    assert np.abs(gradient).max() < 1e-7
    assert model.n_iter_[0] < 30


@pytest.mark.parametrize("is_separated", [False, True])
def test_tests_and_intervals_profile_the_penalised_likelihood(is_separated):
    X, y = problem("firth", 60)
    X[:, 2] = (X[:, 2] > 0.5) * y if is_separated else X[:, 2]
    offset = np.linspace(-1, 1, len(y))
    table = table_of("firth", X, y, offset=offset)
    data = np.column_stack((np.ones(len(y)), X)), y, offset
    best, _ = penalised_loss(table.coef, *data)
    assert_close(table.penalized_log_likelihood, -best)

    def ratio(fixed):
        return 2 * (least_with(fixed, table.coef, *data) - best)

    for j, ends in enumerate(table.conf_int(0.99)):
        assert ends[0] < table.coef[j] < ends[1]
        assert_close([ratio({j: end}) for end in ends], scipy.stats.chi2.ppf(0.99, 1), 1e-7)
        assert_close(table.p_value[j], scipy.stats.chi2.sf(ratio({j: 0}), 1), 1e-7)
    assert_close(table.null_test.statistic, ratio({1: 0, 2: 0, 3: 0}), 1e-7)
    p = expit(data[0] @ table.coef + offset)
    assert_close(table.covariance, np.linalg.inv((data[0].T * p * (1 - p)) @ data[0]), 1e-6)


@pytest.mark.parametrize("kind", ["rare level", "rare events", "wide gap"])
def test_the_shortcuts_for_large_tables_keep_the_printed_digits(kind, monkeypatch):
    X, y = problem("firth", 20_000, 4)
    if kind == "rare level":
        X[:, 3], y[:8] = np.arange(len(y)) < 8, 1
    elif kind == "rare events":
        X, y = X[:, :2], y * (np.arange(len(y)) < 30)
    else:
        X = np.column_stack((X[:, 3] / 20 + y, X[:, 2]))
    wanted = table_of("firth", X, y)
    monkeypatch.setattr("fastreg.solvers.whitened.CHEAP_PRODUCTS", 0)
    table = table_of("firth", X, y)
    assert_close(table.statistic, wanted.statistic, 1e-5)
    assert (3e-5 * table.std_err > np.abs(table.conf_int() - wanted.conf_int()).T).all()


def test_weights_sparse_x_and_units():
    X, y = problem("firth", 9000, 4)
    X[:, 3], y[:4] = np.arange(len(y)) < 4, 1
    counts = np.arange(len(y)) % 3
    wanted = table_of("firth", np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_same_table(table_of("firth", scipy.sparse.csr_array(X), y, sample_weight=counts), wanted)
    raw = table_of("firth", X * [1e3, 1e-6, 1, 1e6] + [1.7e9, 0, 0, 0], y, sample_weight=counts)
    assert_close(raw.statistic[1:], wanted.statistic[1:], 1e-6)


def test_collinear_columns_have_the_least_norm():
    X, y = problem("firth")
    intercept, *coef = fitted(X, y)
    full = np.column_stack((X, 2 * X[:, 2]))
    assert_close(fitted(full, y), [intercept, *coef[:2], coef[2] / 5, coef[2] * 2 / 5])


def test_raw_powers_and_an_offset_that_a_column_cancels():
    X, y = problem("firth")
    year = np.round(2000 + 10 * X[:, :1])
    assert_close(fitted(year ** [1, 2, 3], y)[-1], fitted((year - 2000) ** [1, 2, 3], y)[-1], 1e-6)
    assert_close(fitted(X, y, offset=500 * X[:, 0]) + np.array([0, 500, 0, 0]), fitted(X, y))


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e10])
def test_an_outlier_does_not_hold_the_fit_at_a_lower_maximum(outlier):
    X, y = problem("firth")
    X[0, 0], y[0] = outlier, 1
    table, wanted = table_of("firth", X, y), table_of("firth", X[1:], y[1:])
    assert_close(table.coef, wanted.coef)
    assert_close(table.conf_int(), wanted.conf_int(), 1e-7)


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 2, 2]])
def test_a_slope_of_0_gives_a_saturated_outlier_its_curvature_back(outlier, columns):
    X, y = problem("firth")
    X[0, 0], y[0] = outlier, 1
    table = table_of("firth", X[:, columns] * [1, 1, 1, 7][: len(columns)], y)
    data = np.column_stack((np.ones(len(y)), X)), y, 0
    best, _ = penalised_loss(fitted(X, y), *data)
    slope, every = (
        2 * (least_with(dict.fromkeys(fixed, 0), np.zeros(4), *data) - best)
        for fixed in ([1], [1, 2, 3])
    )
    assert_close([table.statistic[1] ** 2, table.null_test.statistic], [slope, every], 1e-6)


def test_the_highest_of_several_local_maxima_is_kept():
    n_with_several = 0
    for seed in range(25):
        X = np.random.default_rng(seed).standard_t(2, (20, 2))
        y = X[:, 0] + X[:, 1] > 0
        data, theta = (np.column_stack((np.ones(20), X)), y, 0), fitted(X, y)
        others = [least_with({}, scale * theta, *data) for scale in (0, 0.5, 1, 1.5)]
        n_with_several += max(others) - min(others) > 1e-3
        assert penalised_loss(theta, *data)[0] < min(others) + 1e-8
    assert n_with_several


def test_an_end_follows_the_highest_maximum_of_its_constrained_fit():
    """Following the fit's own maximum, sepal width's interval would end at -12.798."""
    X, y = (each[:100] for each in load_iris(return_X_y=True))
    table, rng = table_of("firth", X, y), np.random.default_rng(0)
    end, data = table.conf_int()[2, 0], (np.column_stack((np.ones(100), X)), y, 0)
    assert_close(end, -13.449281, 1e-6)
    covariance = table.covariance
    given_end = covariance - np.outer(covariance[2], covariance[2]) / covariance[2, 2]
    mean = table.coef + covariance[2] / covariance[2, 2] * (end - table.coef[2])
    with np.errstate(all="ignore"):
        values = [
            least_with({2: end}, start, *data)
            for start in rng.multivariate_normal(mean, given_end, 30)
        ]
    ratio = 2 * (np.nanmin(values) + table.penalized_log_likelihood)
    assert_close(ratio, scipy.stats.chi2.ppf(0.95, 1), 1e-6)


@pytest.mark.parametrize(("seed", "n_samples", "shift"), [(16, 400, 3.6), (4, 100, 3)])
def test_an_end_reaches_a_distant_maximum(seed, n_samples, shift):
    """One rests on rows that the nearer maximum saturates, and one lies many errors away."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_samples, 3 + seed % 2)), rng.random(n_samples) < 0.35
    X[y] += shift
    table, data = table_of("firth", X, y), (np.column_stack((np.ones(n_samples), X)), y, 0)
    end, slopes = table.conf_int()[0, 0], rng.dirichlet(np.ones(X.shape[1]), 20)
    with np.errstate(all="ignore"):
        values = [
            least_with({0: end}, end * np.append(1, -2 * each / shift), *data) for each in slopes
        ]
    ratio = 2 * (np.nanmin(values) + table.penalized_log_likelihood)
    assert_close(ratio, scipy.stats.chi2.ppf(0.95, 1), 1e-6)


@each_format
def test_the_search_finds_the_rows_that_matter_among_many(held_as):
    X, y = (each[:100] for each in load_iris(return_X_y=True))
    far = np.repeat(X.mean(axis=0) + np.outer([-20, 20], X[50:].mean(0) - X[:50].mean(0)), 3000, 0)
    X, y = np.vstack((far, X)), np.append(np.repeat([0, 1], 3000), y)
    assert_close(table_of("firth", held_as(X), y).conf_int()[2, 0], -13.449281, 1e-5)


def test_tall_heavy_tailed_columns_are_searched_too(monkeypatch):
    rng = np.random.default_rng(23)
    X = np.exp(3 * rng.normal(size=(3000, 5)))
    y = X[:, :3] @ [1, -1, 0.5] - 3 > rng.logistic(size=len(X))
    searched = table_of("firth", X, y).penalized_log_likelihood
    monkeypatch.setattr("fastreg.solvers.firth.fit.HIGH_LEVERAGE", np.inf)
    assert searched > table_of("firth", X, y).penalized_log_likelihood + 1


def test_max_iter_and_warm_starts():
    X, y = problem("firth")
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = unpenalised("firth", max_iter=1, warm_start=True).fit(X, y)
    assert_close(model.set_params(max_iter=100).fit(X, y).coef_[0], fitted(X, y)[1:])
    assert model.fit(X, y).n_iter_[0] == 0


def test_walds_tests_on_request():
    wald = table_of("firth", *problem("firth"), profile=False)
    assert_close(wald.statistic, wald.coef / wald.std_err)
    assert "Wald's" in str(wald)


def test_threads_that_share_a_summary_get_the_serial_answers():
    X, y = problem("firth", 3000, 6)
    levels = [0.9, 0.9, 0.95, 0.99]
    table, serial = table_of("firth", X, y), table_of("firth", X, y)
    with ThreadPoolExecutor(4) as pool:
        for level, frame in zip(levels, pool.map(table.to_frame, levels), strict=True):
            np.testing.assert_array_equal(frame, serial.to_frame(level))


def data_to_change(held_as):
    """Fresh data, and the arrays that hold it. The first row is saturated."""
    X, y = problem("firth", 9000, 4)
    X[0, 0], y[0] = 1e4, 1
    X, y = held_as(X), y.astype(np.uint8)
    data = {"sample_weight": np.ones(len(y)), "offset": np.zeros(len(y))}
    arrays = [X.data, X.indices] if scipy.sparse.issparse(X) else [X.reshape(-1)]
    return X, y, data, [*arrays, y[1:], data["sample_weight"][1:], data["offset"][1:]]


@each_format
def test_later_changes_to_the_data_do_not_reach_the_profiles(held_as):
    X, y, data, arrays = data_to_change(held_as)
    table, wanted = table_of("firth", X, y, **data), table_of("firth", X, y, **data).to_frame()
    for array in arrays:
        array[:] = 99
    np.testing.assert_array_equal(table.to_frame(), wanted)


@each_format
def test_data_too_large_to_copy_is_checked_for_changes(held_as, monkeypatch):
    monkeypatch.setattr("fastreg.inference.profile_cache.COPIED_VALUES", 0)
    X, y, data, arrays = data_to_change(held_as)
    table = table_of("firth", X, y, **data)
    for array in arrays:
        array[0] += 100
        with pytest.raises(ValueError, match="data has changed"):
            table.conf_int()
        assert "Wald's" in str(table)
        array[0] -= 100
    assert_close(table.conf_int(), table_of("firth", X, y, **data).conf_int())


@pytest.mark.parametrize(
    ("parameters", "n_samples", "message"),
    [
        ({"C": 1.0}, 100, "needs C=np.inf"),
        ({}, 150, "two classes, but y has 3"),
        ({"lower_bounds": 0}, 100, "cannot be combined with lower_bounds"),
        ({"firth": "yes"}, 100, "'firth' parameter"),
    ],
)
def test_what_firth_cannot_be_combined_with(parameters, n_samples, message):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=message):
        unpenalised("firth").set_params(**parameters).fit(X[:n_samples], y[:n_samples])


def test_too_many_features():
    with pytest.raises(ValueError, match="fewer than 4,096 features"):
        unpenalised("firth").fit(
            scipy.sparse.eye_array(10, 50_000, format="csr"), np.arange(10) % 2
        )
