"""Raw units, collinear columns, separation, leverage 1, and awkward clusters."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
from inference_problems import (
    assert_close,
    assert_same_table,
    by_statsmodels,
    each_covariance,
    each_family,
    each_format,
    fit_quietly,
    options_for,
    problem,
    table_of,
    unpenalised,
)
from sklearn.datasets import load_iris

import fastreg
from fastreg.inference import sandwich
from tests.probe import observe

each_estimate = pytest.mark.parametrize("family", ["linear", "logistic", "softmax", "firth"])


@each_covariance
def test_units_and_means_change_no_test(family, cov_type):
    X, y = problem(family)
    units, means = np.array([1e3, 1e7, 1e-9]), np.array([1.7e9, 0, 0])
    raw = X * units + means
    options = options_for(cov_type, np.arange(len(y)) % 17)
    table, plain = (table_of(family, each, y, **options) for each in (raw, (raw - means) / units))
    assert_close(table.p_value[..., 1:], plain.p_value[..., 1:], 1e-6)
    assert_close(table.null_test.statistic, plain.null_test.statistic, 1e-7)
    intercept = np.append(1, -means / units)
    assert_close(table.std_err.flat[0], np.sqrt(intercept @ plain.covariance[:4, :4] @ intercept))


@each_estimate
def test_float32_x_gives_the_table_of_its_values(family):
    X, y = problem(family, 25_000 if family != "firth" else 500)
    X = (X * [1000, 1, 1] + [1.7e9, 0, 30]).astype(np.float32)
    assert_same_table(table_of(family, X, y), table_of(family, X.astype(float), y))


@each_covariance
def test_raw_powers_have_the_tests_of_centred_ones(family, cov_type):
    X, y = problem(family)
    year = np.round(2000 + 10 * X[:, :1])
    options = options_for(cov_type, np.arange(len(y)) % 17)
    raw, centred = (table_of(family, x ** [1, 2, 3], y, **options) for x in (year, year - 2000))
    assert_close(raw.std_err[..., -1], centred.std_err[..., -1], 1e-6)
    assert_close(raw.statistic[..., -1], centred.statistic[..., -1], 1e-5)
    assert_close(raw.null_test.statistic, centred.null_test.statistic, 1e-6)


@each_estimate
@each_format
@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
def test_only_collinear_columns_lose_their_standard_errors(family, held_as, unit):
    X, y = problem(family, 5000 if held_as is not np.asarray else 300)
    levels = np.eye(3)[np.arange(len(y)) % 3]
    full = np.column_stack((X, X[:, 2] * unit, levels * [1, unit, 1], np.zeros(len(y))))
    table = table_of(family, held_as(full), y)
    reduced = table_of(family, np.column_stack((X, levels[:, 1:])), y)
    is_identified = np.isin(np.arange(9), [1, 2])
    assert (np.isfinite(table.std_err) == is_identified).all()
    assert (table.notes[..., ~is_identified] == "not identified").all()
    assert_close(table.std_err[..., 1:3], reduced.std_err[..., 1:3])
    assert_close(table.conf_int()[..., 1:3, :], reduced.conf_int()[..., 1:3, :], 1e-6)
    assert (table.rank, table.df_resid) == (reduced.rank, reduced.df_resid)
    assert_close([table.aic, table.null_test.statistic], [reduced.aic, reduced.null_test.statistic])


@each_covariance
def test_a_repeated_column_leaves_the_intercept_identified(family, cov_type):
    X, y = problem(family)
    X += [0, 5, 1e6]
    options = options_for(cov_type, np.arange(len(y)) % 17)
    table, reduced = (table_of(family, each, y, **options) for each in (X[:, [0, 1, 2, 2]], X))
    assert_close(table.std_err[..., :3], reduced.std_err[..., :3])
    assert np.isnan(table.std_err[..., 3:]).all()
    assert_close(table.coef[..., 3:].T, [reduced.coef[..., 3] / 2] * 2, 1e-6)
    assert_close(table.null_test.statistic, reduced.null_test.statistic, 1e-7)


@each_estimate
def test_constant_columns_only(family):
    _, y = problem(family)
    table = table_of(family, np.full((len(y), 2), 7.0), y)
    assert (table.notes == "not identified").all()
    assert table.df_model == 0
    assert np.isnan(table.null_test.p_value)
    empty = table_of(family, np.zeros((len(y), 2)), y, parameters={"fit_intercept": False})
    assert (empty.rank, empty.deviance) == (0, pytest.approx(empty.null_deviance))


@each_estimate
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_more_features_than_samples(family, cov_type):
    X, y = problem(family, 10, 30)
    table = table_of(family, X, y, cov_type="nonrobust" if family == "firth" else cov_type)
    assert table.rank == 10 * (2 if family == "softmax" else 1)
    assert np.isnan(table.std_err).all()
    assert "not identified" in str(table)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3", "cluster"])
@pytest.mark.parametrize("unit", [1, 1e7])
def test_an_exact_fit_finds_nothing_in_its_rounding(cov_type, unit):
    X, _ = problem("linear", 1000, 5)
    options = options_for(cov_type, np.arange(len(X)) % 20)
    table = table_of("linear", X * [unit, 1, 1, 1, 1], X[:, :3] @ [3, -1, 0.1], **options)
    assert (table.rank, table.r_squared, table.null_test.p_value) == (6, 1, 0)
    assert not table.std_err.any()
    assert table.p_value.tolist() == [1, 0, 0, 0, 1, 1]
    assert "The fit is exact" in str(table)


def test_noise_just_above_rounding_is_no_exact_fit():
    X, noise = problem("linear")
    tiny = table_of("linear", X, X[:, 0] + 1e-13 * noise)
    assert_close(tiny.std_err, 1e-13 * table_of("linear", X, noise).std_err, 1e-2)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_a_constant_target(cov_type):
    X, _ = problem("linear")
    weight = np.linspace(1, 2, len(X))
    table = table_of("linear", X, np.full(len(X), 0.1), sample_weight=weight, cov_type=cov_type)
    assert np.isnan([table.r_squared, table.null_test.p_value]).all()
    assert table.p_value.tolist() == [0, 1, 1, 1]
    assert "nan" not in str(table)


@each_family
def test_clusters_that_have_a_coefficient_each_show_no_variance(family):
    _, y = problem(family)
    groups = np.arange(len(y)) % 3
    table = table_of(family, np.eye(3)[groups, 1:], y, cov_type="cluster", groups=groups)
    assert (table.notes == "fitted exactly").all()
    assert np.isnan([*table.std_err.flat, table.null_test.p_value]).all()


def test_a_level_with_one_row_has_no_robust_standard_error():
    _, y = problem("linear")
    X = np.eye(2)[np.minimum(np.arange(len(y)), 1)]
    table = table_of("linear", X, y, cov_type="HC0", parameters={"fit_intercept": False})
    assert table.notes.tolist() == ["fitted exactly", ""]
    assert_close(table.std_err, [np.nan, y[1:].std() / np.sqrt(len(y) - 1)])


@each_family
@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_a_sandwich_of_very_sparse_x(family, cov_type):
    X, y = problem(family, 4000, 30)
    X[np.abs(X) < 2.1] = 0
    X[:, -1] = 1e3 + np.arange(len(y)) % 7
    options = options_for(cov_type, np.arange(len(y)) % 500)
    table = table_of(family, scipy.sparse.csr_array(X), y, **options)
    assert_same_table(table, table_of(family, X, y, **options))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_complete_separation(cov_type):
    table = table_of("logistic", [[-2], [-1], [1], [2]], [0, 0, 1, 1], cov_type=cov_type)
    assert (table.notes == "separated").all()
    assert np.isnan([table.std_err, table.p_value, table.odds_ratio]).all()
    assert table.deviance < 1e-10


@each_format
@pytest.mark.parametrize("n_samples", [300, 20_000])
@pytest.mark.parametrize("parameters", [{}, {"tol": 1e-2}, {"max_iter": 2}])
def test_quasi_separation_leaves_the_model_of_the_other_rows(held_as, n_samples, parameters):
    X, y = problem("logistic", n_samples)
    is_rare = np.arange(len(y)) < 3
    y[is_rare] = 1
    table = table_of("logistic", held_as(np.column_stack((X, is_rare))), y, parameters=parameters)
    wanted = by_statsmodels("logistic", X[~is_rare], y[~is_rare])
    assert table.notes.tolist() == ["", "", "", "", "separated"]
    assert_close(table.coef[:4], wanted.params)
    assert_close(table.std_err[:4], wanted.bse)
    assert_close(table.log_likelihood, wanted.llf)


def test_separation_by_a_difference_of_columns_beside_collinear_ones():
    X, y = problem("logistic")
    bump = (np.arange(len(y)) < 10) * np.where(y, 1.0, -1.0) * np.linspace(0.01, 9, len(y))
    full = np.column_stack((X, X[:, 0] + bump, X[:, 2]))
    table = table_of("logistic", full, y, cov_type="HC0")
    assert table.notes.tolist() == [
        "",
        "separated",
        "",
        *["not identified", "separated"],
        "not identified",
    ]
    wanted = by_statsmodels("logistic", X[10:], y[10:], cov_type="HC0")
    assert_close(table.std_err[[0, 2]], wanted.bse[[0, 2]])
    assert np.isnan(table.null_test.statistic)


def test_iris_is_finite_only_between_the_overlapping_classes():
    X, y = load_iris(return_X_y=True)
    assert (table_of("softmax", X, y).notes == "separated").all()
    table, wanted = (
        table_of("softmax", X, y, reference=1),
        by_statsmodels("logistic", X[50:], y[50:] - 1),
    )
    assert np.isnan(table.std_err[0]).all()
    assert_close(table.coef[1], wanted.params, 1e-7)
    assert_close(table.std_err[1], wanted.bse, 1e-7)


def test_a_level_that_lacks_one_of_three_classes():
    X, y = problem("softmax")
    level = (np.arange(len(y)) < 40) & (y != 2)
    table = table_of("softmax", np.column_stack((X, level)), y)
    assert np.argwhere(table.notes != "").tolist() == [[1, 4]]
    # The limit is the model in which that level cannot have that class.
    offset = np.outer(level, [0, 0, -1000.0])
    limit = table_of("softmax", np.column_stack((X, level)), y, offset=offset)
    assert_close(table.std_err, limit.std_err)


def unbounded_by_linear_programming(X, y):
    """The directions that no margin feels, among the margins that no separation can raise."""
    design, classes = np.column_stack((np.ones(len(X)), X)), np.eye(y.max() + 1)[:, 1:]
    margins = np.array(
        [np.kron(classes[k] - each, x) for x, k in zip(design, y, strict=True) for each in classes]
    )
    n_margins, size = margins.shape
    raised = scipy.optimize.linprog(
        np.repeat([0, -1], [size, n_margins]),
        np.hstack((-margins, np.eye(n_margins))),
        np.zeros(n_margins),
        bounds=[(None, None)] * size + [(0, 1)] * n_margins,
    ).x[size:]
    return (np.abs(scipy.linalg.null_space(margins[raised < 0.5])) > 1e-8).any(axis=1)


@pytest.mark.parametrize("seed", range(30))
def test_random_separation_against_linear_programming(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack((rng.standard_normal((40, 2)), rng.random((40, 3)) < [0.1, 0.5, 0.9]))
    n_classes = 2 + seed % 3
    y = (X @ rng.standard_normal((5, n_classes)) + rng.gumbel(size=(40, n_classes))).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    table = table_of("logistic", X * 2.0 ** rng.integers(-20, 20, 5), y)
    assert (np.isnan(table.std_err).ravel() == unbounded_by_linear_programming(X, y)).all()


@pytest.mark.parametrize("seed", [42, 65, 124, 174, 378])
def test_few_rows_for_each_level_and_class_against_linear_programming(seed):
    rng, n_classes = np.random.default_rng(seed), 2 + seed % 4
    n_samples = rng.choice([20, 40, 80])
    levels = np.eye(5)[rng.integers(0, 5, n_samples), int(seed % 3 > 0) :]
    X = np.column_stack((rng.standard_normal((n_samples, 3)), levels))
    scores = X @ rng.standard_normal((X.shape[1], n_classes)) * rng.choice([1, 3])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    model = fit_quietly(unpenalised("logistic"), X, y)
    assert model.gap_ < 1e-8
    is_flagged = np.isnan(fastreg.summary(model, X, y).std_err).ravel()
    assert (is_flagged == unbounded_by_linear_programming(X, y)).all()


def test_robust_standard_errors_beside_many_huge_values():
    X, y = problem("logistic", 3000)
    X[:, 0] *= -1
    X[(y == 1) & (np.arange(len(y)) % 5 == 0), 0] = 1e9
    table = table_of("logistic", X, y, cov_type="HC0")
    design = np.column_stack((np.ones(len(y)), X))
    signs = 1 - 2 * y
    miss = scipy.special.expit(signs * (design @ table.coef))
    influence = np.linalg.solve((design.T * miss * (1 - miss)) @ design, design.T * miss)
    assert_close(table.std_err, np.linalg.norm(influence, axis=1), 1e-5)


@pytest.mark.parametrize("outlier", [1e4, 1e9, -1e9])
def test_saturated_rows_are_not_separation(outlier):
    X, y = problem("logistic")
    X[0, 0], y[0] = outlier, 1
    table = table_of("logistic", X[:, [0, 1, 2, 2]], y)
    assert np.isfinite(table.std_err[:3]).all()
    if outlier > 0:
        assert_close(table.std_err[:3], by_statsmodels("logistic", X[1:], y[1:]).bse[:3])


def test_nearly_separated_classes_keep_their_standard_errors():
    x = np.linspace(-1, 1, 2000)
    y = (x > 0).astype(int)
    y[[998, 1001]] = 1, 0
    table = table_of("logistic", x[:, None], y)
    p = scipy.special.expit(table.coef[0] + table.coef[1] * x)
    assert_close(table.std_err[1], (p * (1 - p) @ x**2) ** -0.5, 1e-6)


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
def test_a_row_of_leverage_1_costs_only_its_own_coefficient(cov_type):
    X, y = problem("linear")
    table = table_of("linear", np.column_stack((X, np.arange(len(y)) == 0)), y, cov_type=cov_type)
    assert table.notes.tolist() == ["", "", "", "", "fitted exactly"]
    assert_close(table.std_err[:4], table_of("linear", X[1:], y[1:], cov_type=cov_type).std_err)
    assert np.isnan(table.null_test.p_value)
    with pytest.raises(ValueError, match="counts of repeated rows"):
        table_of("linear", X, y, sample_weight=0.02, cov_type=cov_type)


@pytest.mark.parametrize(
    "label",
    [
        lambda codes: codes / 7,
        lambda codes: codes.astype(str),
        lambda codes: codes.astype("datetime64[D]"),
        lambda codes: codes[:, None],
        lambda codes: [(code % 3, "abcdef"[code // 3]) for code in codes],
        lambda codes: [code // 2 if code % 2 else str(code // 2) for code in codes.tolist()],
        lambda codes: pd.Series(codes.astype(str), dtype="category"),
        lambda codes: pd.Series(codes, dtype="Int64"),
    ],
)
def test_groups_of_any_label_type(label):
    X, y = problem("linear")
    codes = np.arange(len(y)) % 17
    found, wanted = (
        table_of("linear", X, y, cov_type="cluster", groups=g) for g in (label(codes), codes)
    )
    assert found.n_clusters == 17
    assert_same_table(found, wanted)


def test_too_few_clusters_for_a_test_of_all_slopes():
    X, y = problem("linear")
    table = table_of("linear", X, y, cov_type="cluster", groups=np.arange(len(y)) % 3)
    assert np.isfinite(table.std_err).all()
    assert np.isnan(table.null_test.statistic)


@each_family
@each_format
def test_clusters_summed_in_several_passes(family, held_as, monkeypatch):
    X, y = problem(family, 12_000)
    monkeypatch.setattr(sandwich, "DENSE_SHARE", 1 + (held_as is not np.asarray))
    options = options_for("cluster", np.random.default_rng(0).integers(0, 3000, len(y)))
    wanted = table_of(family, X, y, **options)
    monkeypatch.setattr(sandwich, "CLUSTER_CELLS", (2000, 2000))
    monkeypatch.setattr("fastreg.data.samples.BLOCK_CELLS", 4000)
    assert_same_table(table_of(family, held_as(X), y, **options), wanted)


@pytest.mark.parametrize(
    ("family", "cov_type"),
    [("linear", "HC3"), ("logistic", "cluster"), ("softmax", "HC0"), ("firth", "nonrobust")],
)
def test_x_is_not_copied(family, cov_type):
    X, y = problem(family, 200_000, 40)
    X.flags.writeable = False
    options, model = options_for(cov_type, np.arange(len(y))), unpenalised(family).fit(X, y)
    tracemalloc.start()
    try:
        fastreg.summary(model, X, y, **options)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_a_converged_fit_needs_no_solver(family, monkeypatch):
    X, y = problem(family, 100_000, 40)
    model = unpenalised(family).fit(X, y)
    monkeypatch.delattr("fastreg.inference.likelihood.iterative_fits")
    with observe(routes=()) as observed:
        fastreg.summary(model, X, y)
    assert observed.passes(X)["gram"] <= 2


def test_separated_rows_cost_few_passes_and_no_copy():
    X, y = problem("logistic", 100_000, 40)
    X[:, -1], y[:5] = np.arange(len(y)) < 5, 1
    model = fit_quietly(unpenalised("logistic"), X, y)
    with observe(routes=()) as observed:
        fastreg.summary(model, X, y)
    assert observed.passes(X)["gram"] <= 6
    tracemalloc.start()
    try:
        assert fastreg.summary(model, X, y).notes[-1] == "separated"
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 5
    finally:
        tracemalloc.stop()
