"""Without an intercept, the null model has a constant wherever the columns can make one."""

import numpy as np
import pytest
from inference_problems import (
    COV_TYPES,
    assert_close,
    by_statsmodels,
    each_format,
    options_for,
    problem,
    table_of,
)

NO_INTERCEPT = {"fit_intercept": False}


def designs(X):
    """Columns that span a constant, and the same model's columns beside an intercept."""
    ones, levels = np.ones((len(X), 1)), np.eye(3)[np.arange(len(X)) % 3]
    yield np.hstack((X, ones)), X
    yield np.hstack((X[:, [0, 0, 1, 2]] * 1e6, -1e-7 * ones, 0 * ones)), X
    yield np.hstack((levels, X)), np.hstack((levels[:, 1:], X))
    yield np.hstack((levels * [1, 1e5, -3], ones, X)), np.hstack((levels[:, 1:], X))
    yield np.hstack((X, 5 - X[:, :1])), X
    yield np.hstack((X * 1e3 + [1.7e9, 0, 0], ones)), X


@pytest.mark.parametrize(
    ("family", "cov_type"),
    [("firth", "nonrobust")]
    + [(family, each) for family in COV_TYPES for each in ("nonrobust", "HC1", "cluster")],
)
def test_a_constant_among_the_columns_acts_as_the_intercept(family, cov_type):
    X, y = problem(family)
    offset = np.random.default_rng(1).normal(size=(len(y), 3) if family == "softmax" else len(y))
    options = options_for(cov_type, np.arange(len(y)) % 29) | {"offset": offset}
    for spanning, plain in designs(X):
        table = table_of(family, spanning, y, parameters=NO_INTERCEPT, **options)
        wanted = table_of(family, plain, y, **options)
        assert table.df_model == table.null_test.df == wanted.df_model
        assert_close(table.null_deviance, wanted.null_deviance)
        assert_close(table.r_squared, wanted.r_squared, 1e-7)
        assert_close(table.null_test.statistic, wanted.null_test.statistic, 1e-6)
        assert "Uncentred" not in str(table)


@each_format
@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_all_levels_of_a_factor_explain_no_noise(family, held_as):
    rng = np.random.default_rng(0)
    X, y = np.eye(20)[rng.integers(20, size=2000)], (rng.random(2000) < 0.1) * 1
    table = table_of(family, held_as(X), y, parameters=NO_INTERCEPT)
    wanted = by_statsmodels(family, X, y, fit_intercept=False)
    assert table.df_model == wanted.df_model == 19
    found = [table.r_squared, table.null_test.p_value]
    if family == "linear":
        assert_close(found, [wanted.rsquared, wanted.f_pvalue])
        assert_close(table.adj_r_squared, wanted.rsquared_adj)
    else:
        assert_close(found, [wanted.prsquared, wanted.llr_pvalue], 1e-5)


def test_only_rows_with_a_weight_need_the_constant():
    X, y = problem("logistic")
    kept = np.arange(len(y)) % 3 > 0
    table = table_of(
        "logistic", np.column_stack((X, kept)), y, sample_weight=kept, parameters=NO_INTERCEPT
    )
    assert_close(table.r_squared, table_of("logistic", X[kept], y[kept]).r_squared)


def test_a_column_that_is_nearly_constant_is_not_one():
    X, y = problem("linear")
    X[:, 0] += 1e7
    assert table_of("linear", X, y, parameters=NO_INTERCEPT).df_model == 3


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_a_constant_target_has_nothing_to_explain(cov_type):
    X = np.eye(3)[np.arange(30) % 3]
    table = table_of("linear", X, np.full(30, 0.1), parameters=NO_INTERCEPT, cov_type=cov_type)
    assert np.isnan([table.r_squared, table.null_test.p_value]).all()


def test_firths_profiles_stay_with_their_terms():
    X, y = problem("firth")
    table = table_of("firth", np.column_stack((np.ones(len(y)), X)), y, parameters=NO_INTERCEPT)
    wanted = table_of("firth", X, y)
    assert_close(table.statistic, wanted.statistic, 1e-6)
    assert_close(table.conf_int(), wanted.conf_int(), 1e-6)
