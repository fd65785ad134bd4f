"""Frequency, precision and sampling weights, against R and against the sandwich's formula."""

import numpy as np
import pytest
import scipy.sparse
from inference_problems import (
    assert_close,
    assert_same_table,
    each_covariance,
    each_family,
    options_for,
    problem,
    table_of,
    unpenalised,
)
from scipy.special import softmax

import fastreg

WEIGHT, GROUPS = 1 + np.arange(120) ** 2 % 7, np.arange(120) % 17
# For `problem(family, 120)`. Sampling: svyglm and regTermTest, with ids=~1 or ids=~groups.
# Precision: lm or glm, vcovHC, and vcovCL(type="HC1"); AIC and BIC do not count lm's variance.
BY_R = {
    ("linear", "sampling", "linearized"): {
        "std_err": [0.198702562, 0.290749869, 0.160345756, 0.160333269],
        "p_value": [0.180881648, 1.2821367e-06, 8.59807481e-09, 0.00120367704],
        "ci_low": [-0.12607368, 0.909808989, -1.31299555, 0.214744589],
        "df_resid": 116.0,
        "deviance": 558.591427,
        "null_deviance": 1011.75611,
        "null_test": [17.8112308, 1.41490558e-09],
    },
    ("linear", "sampling", "cluster"): {
        "std_err": [0.235757954, 0.265331826, 0.148193527, 0.178039946],
        "p_value": [0.277046859, 8.63508786e-05, 1.43290064e-05, 0.0104415885],
        "ci_low": [-0.241842311, 0.912461179, -1.31556323, 0.147672912],
        "df_resid": 13.0,
        "deviance": 558.591427,
        "null_deviance": 1011.75611,
        "null_test": [22.8859208, 1.83288949e-05],
    },
    ("linear", "precision", "nonrobust"): {
        "std_err": [0.200840395, 0.178104867, 0.198997379, 0.228628928],
        "p_value": [0.185532723, 1.73520788e-13, 2.03539169e-06, 0.0216313693],
        "log_likelihood": -270.310337,
        "df_resid": 116.0,
        "deviance": 1666.46442,
        "aic": 548.620674,
        "bic": 559.770641,
        "r_squared": 0.44789913,
        "adj_r_squared": 0.433620659,
        "residual_sd": 3.79026023,
        "null_test": [31.3688445, 6.36925268e-15],
    },
    ("linear", "precision", "HC0"): {
        "std_err": [0.197872903, 0.289535877, 0.159676251, 0.159663817]
    },
    ("linear", "precision", "HC1"): {
        "std_err": [0.201255591, 0.294485567, 0.162405958, 0.16239331]
    },
    ("linear", "precision", "HC2"): {
        "std_err": [0.20248178, 0.300016464, 0.164468607, 0.163776028]
    },
    ("linear", "precision", "HC3"): {
        "std_err": [0.207281044, 0.311059108, 0.169493851, 0.168033416]
    },
    ("linear", "precision", "cluster"): {
        "std_err": [0.238787088, 0.26874094, 0.15009759, 0.180327491]
    },
    ("logistic", "sampling", "linearized"): {
        "std_err": [0.284492994, 0.257822234, 0.334488174, 0.327047319],
        "p_value": [0.632174213, 7.01996181e-08, 1.20905072e-06, 0.212758046],
        "ci_low": [-0.42693482, 0.974481289, -2.37620896, -0.2379974],
        "df_resid": 116.0,
        "deviance": 101.431479,
        "null_deviance": 165.980608,
        "null_test": [17.8742769, 1.32777012e-09],
    },
    ("logistic", "sampling", "cluster"): {
        "std_err": [0.320942222, 0.280144232, 0.299566383, 0.332542728],
        "p_value": [0.677479238, 0.000143542911, 7.04594573e-05, 0.239694304],
        "ci_low": [-0.556814116, 0.879915893, -2.36088681, -0.308653862],
        "df_resid": 13.0,
        "deviance": 101.431479,
        "null_deviance": 165.980608,
        "null_test": [16.2424292, 0.000110020203],
    },
    ("logistic", "precision", "nonrobust"): {
        "std_err": [0.143224684, 0.18018016, 0.220182159, 0.163617986],
        "p_value": [0.340426389, 1.68682472e-16, 7.07350442e-15, 0.0122667452],
        "log_likelihood": -151.301956,
        "df_resid": 116.0,
        "deviance": 302.603912,
        "aic": 310.603912,
        "bic": 321.753879,
    },
    ("logistic", "precision", "HC0"): {
        "std_err": [0.283305127, 0.256745728, 0.333091559, 0.325681771]
    },
    ("logistic", "precision", "HC1"): {
        "std_err": [0.2881483, 0.261134862, 0.338785844, 0.331249385]
    },
    ("logistic", "precision", "HC2"): {
        "std_err": [0.292685298, 0.265335159, 0.342946864, 0.342849373]
    },
    ("logistic", "precision", "HC3"): {
        "std_err": [0.302608, 0.274459381, 0.353281931, 0.361470886]
    },
    ("logistic", "precision", "cluster"): {
        "std_err": [0.325065846, 0.283743664, 0.30341536, 0.336815401]
    },
}


@pytest.mark.parametrize(("family", "weight_type", "cov_type"), BY_R)
def test_against_r(family, weight_type, cov_type):
    options = options_for(cov_type, GROUPS)
    if weight_type == "sampling":
        del options["cov_type"]  # these are its defaults
    X, y = problem(family, 120)
    table = table_of(family, X, y, sample_weight=WEIGHT, weight_type=weight_type, **options)
    assert (table.cov_type, table.weight_type, table.n_samples) == (cov_type, weight_type, 120)
    derived = {
        "ci_low": table.conf_int()[:, 0],
        "null_test": [table.null_test.statistic, table.null_test.p_value],
    }
    for name, wanted in BY_R[family, weight_type, cov_type].items():
        assert_close(derived[name] if name in derived else getattr(table, name), wanted, 1e-6)


@pytest.mark.parametrize(
    ("weight_type", "cov_type", "factor"),
    [
        ("precision", "HC0", 1),
        ("precision", "HC1", 120 / 112),
        ("precision", "cluster", 17 / 16 * 119 / 112),
        ("sampling", "HC0", 1),
        ("sampling", "linearized", 120 / 119),
        ("sampling", "cluster", 17 / 16),
    ],
)
def test_softmax_against_the_formula(weight_type, cov_type, factor):
    X, y = problem("softmax", 120)
    options = options_for(cov_type, GROUPS) | {"weight_type": weight_type}
    table = table_of("softmax", X, y, sample_weight=WEIGHT / 3, **options)
    design = np.column_stack((np.ones(120), X))
    p = softmax(design @ np.vstack((np.zeros(4), table.coef)).T, axis=1)[:, 1:]
    hessian, gradients = np.zeros((8, 8)), np.zeros((120, 8))
    for i, (x, weight) in enumerate(zip(design, WEIGHT, strict=True)):
        hessian += weight * np.kron(np.diag(p[i]) - np.outer(p[i], p[i]), np.outer(x, x))
        row = GROUPS[i] if cov_type == "cluster" else i
        gradients[row] += weight * np.kron(p[i] - np.eye(3)[y[i], 1:], x)
    influence = np.linalg.solve(hessian, gradients.T)
    assert_close(table.covariance, factor * influence @ influence.T, 1e-7)


@pytest.mark.parametrize("family", ["logistic", "softmax", "firth"])
def test_precision_weights_of_classes_change_only_the_count_of_observations(family):
    X, y = problem(family, 120)
    table, counted = (
        table_of(family, X, y, sample_weight=WEIGHT, weight_type=each)
        for each in ("precision", "frequency")
    )
    assert_close(table.conf_int(), counted.conf_int())
    assert_close([table.aic, table.null_test.p_value], [counted.aic, counted.null_test.p_value])
    assert (table.n_samples, table.df_resid) == (120, 120 - table.rank)
    assert_close(table.bic, table.deviance + np.log(120) * table.rank)


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1e6, 1e200])
@pytest.mark.parametrize(
    ("family", "weight_type", "cov_type"),
    [
        *[("linear", "precision", each) for each in ("nonrobust", "HC3", "cluster")],
        *[(each, "sampling", "linearized") for each in ("linear", "logistic", "softmax")],
        *[("logistic", "sampling", each) for each in ("HC3", "cluster")],
    ],
)
def test_the_scale_of_the_weights_plays_no_part(family, weight_type, cov_type, scale):
    options = options_for(cov_type, GROUPS) | {"weight_type": weight_type}
    table, wanted = (
        table_of(family, *problem(family, 120), sample_weight=each * WEIGHT, **options)
        for each in (scale, 1)
    )
    names = ["aic", "bic", "adj_r_squared"] if weight_type == "precision" else ["deviance"]
    for name in ("covariance", "p_value", "df_resid", "r_squared", *names):
        assert_close(getattr(table, name), getattr(wanted, name), 1e-7)
    assert_close(table.null_test.statistic, wanted.null_test.statistic)


@each_covariance
@pytest.mark.parametrize("weight_type", [None, "precision"])
def test_weights_of_0_and_1_only_choose_rows(family, cov_type, weight_type):
    X, y = problem(family, 120)
    kept = GROUPS % 5 > 0
    options = options_for(cov_type, GROUPS) | {"weight_type": weight_type}
    table = table_of(family, X, y, sample_weight=kept, **options)
    wanted = table_of(family, X[kept], y[kept], **options_for(cov_type, GROUPS[kept]))
    assert_same_table(table, wanted)


@each_family
def test_sparse_rows_without_weight_are_not_in_the_sample(family):
    X, y = problem(family, 3000, 12)
    X[np.abs(X) < 1.8] = 0
    weight = np.arange(len(y)) % 4 * 1e3
    kept, options = weight > 0, {"weight_type": "sampling"}
    table = table_of(family, scipy.sparse.csr_array(X), y, sample_weight=weight, **options)
    wanted = table_of(family, X[kept], y[kept], sample_weight=weight[kept], **options)
    assert_close(table.conf_int(), wanted.conf_int(), 1e-6)
    assert_close(table.deviance, wanted.deviance)


@pytest.mark.parametrize("family", ["linear", "logistic", "softmax", "firth"])
@pytest.mark.parametrize("weight", [WEIGHT, 2, 0.5, 1e30, np.linspace(0, 1, 120)])
def test_other_weights_need_a_type(family, weight):
    X, y = problem(family, 120)
    model = unpenalised(family).fit(X, y, weight)
    with pytest.raises(ValueError, match="what sample_weight stands for") as caught:
        fastreg.summary(model, X, y, sample_weight=weight)
    choices = [line.split('"')[1] for line in str(caught.value).splitlines()[1:]]
    assert choices == ["frequency", "precision", "sampling"]


@each_family
def test_a_survey_has_no_likelihood(family):
    table = table_of(family, *problem(family, 120), sample_weight=WEIGHT, weight_type="sampling")
    for name in ("log_likelihood", "null_log_likelihood", "aic", "bic", "adj_r_squared"):
        assert getattr(table, name) is None
    _, coefficients, *_, measures = str(table).split("\n\n")
    assert coefficients.split()[3] == "t"
    r_squared = "R²" if family == "linear" else "McFadden's R²"
    shown = ["Observations", "Parameters", "Weights", "Covariance", r_squared, "Wald F test"]
    assert [line.split("  ")[0] for line in measures.splitlines()] == shown


def test_a_survey_of_too_few_clusters_has_no_tests():
    X, y = problem("logistic", 120)
    table = table_of("logistic", X, y, weight_type="sampling", groups=GROUPS % 4)
    assert np.isfinite(table.std_err).all()
    assert np.isnan([*table.p_value, *table.conf_int().flat, table.null_test.p_value]).all()
    assert "no more clusters than parameters" in str(table)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("linear", {"weight_type": "survey"}, "weight_type must be one of"),
        ("linear", {"weight_type": ["sampling"]}, "weight_type must be one of"),
        ("linear", {"weight_type": "sampling", "cov_type": "nonrobust"}, "does not hold"),
        ("linear", {"weight_type": "precision", "cov_type": "linearized"}, "needs weight_type"),
        ("firth", {"weight_type": "sampling"}, "depend on the scale of the weights"),
    ],
)
def test_what_makes_no_sense_is_refused(family, options, message):
    with pytest.raises(ValueError, match=message):
        table_of(family, *problem(family, 120), sample_weight=WEIGHT, **options)
