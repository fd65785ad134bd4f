"""Every number of the table against statsmodels, or against its formula where that is wrong."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from inference_problems import (
    assert_close,
    assert_same_table,
    by_statsmodels,
    each_covariance,
    each_family,
    options_for,
    problem,
    table_of,
    unpenalised,
)
from scipy.special import expit, softmax

import fastreg
from fastreg.data.samples import Samples


def sandwich_keywords(cov_type, groups):
    return {"cov_type": cov_type} | (
        {"cov_kwds": {"groups": groups}} if cov_type == "cluster" else {}
    )


@each_family
def test_the_plain_table(family):
    X, y = problem(family)
    table, wanted = table_of(family, X, y), by_statsmodels(family, X, y)
    assert table.terms == ["intercept", "x0", "x1", "x2"]
    assert_close(table.coef, wanted.params.T)
    assert_close(table.std_err, wanted.bse.T)
    assert_close(table.statistic, wanted.tvalues.T)
    assert_close(table.p_value, wanted.pvalues.T, 1e-6)
    assert_close(table.conf_int(0.9), wanted.conf_int(0.1))
    assert_close(table.covariance, wanted.cov_params(), 1e-7)
    assert_close([table.log_likelihood, table.aic, table.bic], [wanted.llf, wanted.aic, wanted.bic])
    assert (table.df_model, table.df_resid) == (wanted.df_model, wanted.df_resid)
    test = table.null_test
    if family == "linear":
        assert_close([test.statistic, test.p_value], [wanted.fvalue, wanted.f_pvalue])
        assert_close([table.r_squared, table.adj_r_squared], [wanted.rsquared, wanted.rsquared_adj])
        assert_close([table.deviance, table.residual_sd**2], [wanted.ssr, wanted.scale])
        assert not hasattr(table, "odds_ratio")
    else:
        counts = np.bincount(y)  # statsmodels finds the null model only to a loose tolerance
        null = counts @ np.log(counts / len(y))
        assert_close([table.null_log_likelihood, table.r_squared], [null, 1 - wanted.llf / null])
        ratio = 2 * (wanted.llf - null)
        assert_close([test.statistic, test.p_value], [ratio, scipy.stats.chi2.sf(ratio, test.df)])
        assert_close(table.odds_ratio, np.exp(wanted.params.T))


@each_family
def test_without_an_intercept(family):
    X, y = problem(family)
    table = table_of(family, X + 1, y, parameters={"fit_intercept": False})
    wanted = by_statsmodels(family, X + 1, y, fit_intercept=False)
    assert table.terms == ["x0", "x1", "x2"]
    assert_close(table.std_err, wanted.bse.T)
    assert table.null_test.df == table.coef.size
    if family == "linear":
        assert_close([table.r_squared, table.adj_r_squared], [wanted.rsquared, wanted.rsquared_adj])
        assert_close(table.null_test.statistic, wanted.fvalue)
    else:
        assert_close(table.null_log_likelihood, -len(y) * np.log(y.max() + 1))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_least_squares(cov_type, fit_intercept):
    X, y = problem("linear")
    groups = np.arange(len(y)) % 17
    parameters = {"fit_intercept": fit_intercept}
    table = table_of("linear", X, y, parameters=parameters, **options_for(cov_type, groups))
    wanted = by_statsmodels("linear", X, y, fit_intercept, **sandwich_keywords(cov_type, groups))
    assert_close(table.covariance, wanted.cov_params())
    assert_close(table.p_value, wanted.pvalues)
    assert_close(table.conf_int(), wanted.conf_int())
    assert table.null_test.name == "Wald F"
    assert_close(table.null_test.statistic, wanted.fvalue)
    assert_close(table.null_test.p_value, wanted.f_pvalue)


def test_the_four_logistic_sandwiches_differ_and_follow_their_formulas():
    X, y = problem("logistic", 40)
    design, plain = sm.add_constant(X), by_statsmodels("logistic", X, y)
    p, bread = plain.predict(), plain.cov_params()
    room = 1 - p * (1 - p) * np.einsum("ij,jk,ik->i", design, bread, design)
    found = []
    for cov_type, factor in {"HC0": 1, "HC1": 40 / 36, "HC2": 1 / room, "HC3": room**-2}.items():
        wanted = bread @ (design.T * (y - p) ** 2 * factor) @ design @ bread
        found.append(table_of("logistic", X, y, cov_type=cov_type).covariance)
        assert_close(found[-1], wanted)
    assert len({round(each[1, 1], 4) for each in found}) == 4


@pytest.mark.parametrize("family", ["logistic", "softmax"])
@pytest.mark.parametrize("cov_type", ["HC0", "cluster"])
def test_robust_likelihood_and_its_wald_test(family, cov_type):
    X, y = problem(family)
    groups = np.arange(len(y)) % 17
    table = table_of(family, X, y, **options_for(cov_type, groups))
    wanted = by_statsmodels(family, X, y, **sandwich_keywords(cov_type, groups))
    assert_close(table.std_err, wanted.bse.T)
    is_slope = np.arange(table.coef.size) % 4 > 0
    slopes, covariance = table.coef.ravel()[is_slope], wanted.cov_params()[is_slope][:, is_slope]
    assert table.null_test.name == "Wald chi-squared"
    assert_close(table.null_test.statistic, slopes @ np.linalg.solve(covariance, slopes))


@each_covariance
def test_weights_are_repeated_rows(family, cov_type):
    X, y = problem(family, 120)
    rng = np.random.default_rng(1)
    counts, groups = rng.integers(0, 4, len(y)), rng.integers(0, 15, len(y))
    offset = rng.normal(size=(len(y), 3) if family == "softmax" else len(y))
    groups[counts == 0], X[counts == 0] = 99, 1e200
    table = table_of(
        family, X, y, sample_weight=counts, offset=offset, **options_for(cov_type, groups)
    )
    X, y, offset, groups = (np.repeat(each, counts, axis=0) for each in (X, y, offset, groups))
    assert_same_table(table, table_of(family, X, y, offset=offset, **options_for(cov_type, groups)))


@each_covariance
def test_weights_beyond_what_float32_sums_hold(family, cov_type):
    X, y = problem(family)
    options = options_for(cov_type, np.arange(len(y)) % 17)
    light, heavy = (table_of(family, X, y, sample_weight=w, **options) for w in (1e7, 1e11))
    assert_close(heavy.std_err, light.std_err / (1 if cov_type == "cluster" else 100), 1e-6)
    assert_close(heavy.deviance, light.deviance * 1e4)


@each_covariance
def test_sparse_x_gives_the_dense_table(family, cov_type):
    X, y = problem(family, 4000, 10)
    X[:, 3:] *= np.abs(X[:, 3:]) > 1.5
    X[:, 0] = 1.7e9 + 1000 * X[:, 0]
    options = options_for(cov_type, np.arange(len(y)) % 50)
    sparse = table_of(family, scipy.sparse.csc_array(X), y, **options)
    assert_same_table(sparse, table_of(family, X, y, **options))


def test_an_offset_is_in_the_null_model_too():
    X, y = problem("logistic")
    offset = X[:, 0] + np.linspace(-1, 2, len(y))
    table = table_of("logistic", X, y, offset=offset)
    wanted, null = (by_statsmodels_glm(columns, y, offset) for columns in (X, X[:, :0]))
    assert_close(table.std_err, wanted.bse)
    assert_close([table.deviance, table.null_deviance], [wanted.deviance, null.deviance])
    X, y = problem("linear")
    assert_same_table(table_of("linear", X, y, offset=offset), table_of("linear", X, y - offset))


def by_statsmodels_glm(X, y, offset):
    design = np.column_stack((np.ones(len(y)), X))
    return sm.GLM(y, design, sm.families.Binomial(), offset=offset).fit(tol=1e-13)


def test_a_softmax_offset_that_the_features_can_cancel():
    X, y = problem("softmax")
    shift = np.array([[0, 0, 0], [1, 0, 0], [0, 2, -1]])
    plain, table = table_of("softmax", X, y), table_of("softmax", X, y, offset=X @ shift.T)
    assert_close(table.coef[:, 1:], plain.coef[:, 1:] - shift[1:])
    assert_close(table.std_err, plain.std_err)

    def null_loss(intercepts):
        return -np.log(softmax(X @ shift.T + [0, *intercepts], axis=1)[np.arange(len(y)), y]).sum()

    assert_close(table.null_deviance, 2 * scipy.optimize.minimize(null_loss, [0, 0]).fun)


def test_a_chosen_reference_class():
    X, y = problem("softmax")
    table = table_of("softmax", X, np.array(["a", "b", "c"])[y], reference="b", cov_type="HC0")
    wanted = by_statsmodels("softmax", X, np.array([1, 0, 2])[y], cov_type="HC0")
    assert (table.reference, table.compared_classes) == ("b", ["a", "c"])
    assert_close(table.coef, wanted.params.T)
    assert_close(table.std_err, wanted.bse.T)


@pytest.mark.parametrize("family", ["logistic", "softmax", "firth"])
@pytest.mark.parametrize("parameters", [{"tol": 0.1}, {"max_iter": 1}, {"max_iter": 0}])
def test_a_loose_fit_gives_the_same_table(family, parameters):
    X, y = problem(family)
    assert_same_table(table_of(family, X, y, parameters=parameters), table_of(family, X, y))


@each_family
def test_a_converged_fit_takes_one_gradient_and_one_hessian(family, monkeypatch):
    X, y = problem(family)
    model, passes, plain_sum = unpenalised(family).fit(X, y), [], Samples.sum

    def counted(samples, summand, *arguments):
        passes.extend([summand] * (samples.n_features > 1))
        return plain_sum(samples, summand, *arguments)

    monkeypatch.setattr(Samples, "sum", counted)
    monkeypatch.setattr("fastreg.solvers.whitened.CHEAP_PRODUCTS", 0)  # small data gets more digits
    fastreg.summary(model, X, y)
    assert sum("gradient" in each for each in passes) == sum("gram" in each for each in passes) == 1


@pytest.mark.parametrize("parameters", [{}, {"tol": 1e-3}])
def test_a_rare_column_of_a_tall_table_has_its_printed_digits(parameters):
    X, y = problem("logistic", 120_000, 30)
    X[:, -1], y[:6] = np.arange(len(y)) < 6, [0, 1, 1, 1, 1, 1]
    table = table_of("logistic", X, y, parameters=parameters)
    design = sm.add_constant(X)
    p = expit(design @ table.coef)
    covariance = np.linalg.inv((design.T * p * (1 - p)) @ design)
    assert_close(table.std_err, np.sqrt(covariance.diagonal()), 1e-5)
    assert (np.abs(covariance @ (design.T @ (y - p))) < 1e-7 * table.std_err).all()
