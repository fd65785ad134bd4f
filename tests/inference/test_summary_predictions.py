"""Wald's tests of some terms, predictions with intervals, and progress."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from inference_problems import (
    assert_close,
    assert_same_table,
    by_statsmodels,
    each_covariance,
    each_family,
    each_format,
    options_for,
    problem,
    table_of,
    unpenalised,
)
from scipy.special import expit, logit, softmax
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg
from fastreg.solvers import panels

GROUPS = np.arange(300) % 29


@each_covariance
def test_tests_and_scores_follow_the_covariance(family, cov_type):
    X, y = problem(family)
    table = table_of(family, X + 3, y, **options_for(cov_type, GROUPS))
    coef = table.coef.ravel()
    places = np.arange(coef.size).reshape(-1, 4)[:, [0, 2]].ravel()
    wanted = coef[places] @ np.linalg.solve(table.covariance[np.ix_(places, places)], coef[places])
    test = table.wald_test(["x1", "intercept", "x1"])
    assert_close(test.statistic * (test.df if family == "linear" else 1), wanted)
    one = table.wald_test("x2", classes=[2] if family == "softmax" else None)
    assert_close(one.p_value, table.p_value.ravel()[-1])
    if cov_type != "nonrobust" or family == "linear":
        assert table.wald_test(table.terms[1:])[1:] == pytest.approx(table.null_test[1:])
    design = np.column_stack((np.ones(300), X))
    std_err = np.sqrt(np.einsum("ij,jk,ik->i", design, table.covariance[-4:, -4:], design))
    for n_rows in (1, 300):
        found = table.predict(X[:n_rows], kind="score")
        assert_close(found.std_err.reshape(n_rows, -1)[:, -1], std_err[:n_rows])
    assert_close(found.value, design @ table.coef.T)


@each_format
@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_predictions_of_statsmodels(family, held_as):
    X, y = problem(family)
    wanted = by_statsmodels(family, X, y).get_prediction().summary_frame(alpha=0.2)
    found = table_of(family, X, y).predict(held_as(X), 0.8)
    assert isinstance(found, fastreg.Prediction)
    assert_close(np.transpose(found), wanted.iloc[:, :4], 1e-7)


def test_softmax_probabilities_by_the_delta_method():
    X, y = problem("softmax")
    offset = np.random.default_rng(1).normal(size=(300, 3))
    table = table_of("softmax", X, y, offset=offset, reference=1, cov_type="HC0")

    def proba(coef):
        scores = np.column_stack((np.ones(300), X)) @ coef.reshape(2, 4).T
        return softmax(np.insert(scores, 1, 0, axis=1) + offset, axis=1)

    coef, found = table.coef.ravel(), table.predict(X, offset=offset)
    slopes = np.array([proba(coef + step) - proba(coef - step) for step in 1e-5 * np.eye(8)]) / 2e-5
    std_err = np.sqrt(np.einsum("jik,jl,lik->ik", slopes, table.covariance, slopes))
    assert_close(found.value, value := proba(coef))
    assert_close(found.std_err, std_err, 1e-6)
    assert_close(found.ci_low, expit(logit(value) - 1.959964 * std_err / value / (1 - value)), 1e-5)


def test_an_offset_of_a_class_without_weight_plays_no_part():
    X, y = problem("softmax")
    offset = np.random.default_rng(1).normal(size=(300, 3))
    model = unpenalised("softmax").fit(X, y, sample_weight=y != 0, offset=offset)
    table = fastreg.summary(model, X, y, sample_weight=y != 0, offset=offset)
    wanted = model.predict_proba(X, offset=offset)[:, 2]
    assert_close(table.predict(X, offset=offset).value, wanted, 1e-6)


@each_format
@pytest.mark.parametrize("family", ["linear", "logistic", "softmax", "firth"])
def test_what_collinear_columns_identify(family, held_as):
    """All levels beside the intercept, a repeated timestamp, and an empty column."""
    X, y = problem(family)
    levels, time = np.eye(3)[np.arange(300) % 3], 1.7e9 + np.round(1e3 * X[:, :1])
    plain = np.hstack((levels[:, 1:], time - 1.7e9, X[:, 1:]))
    full = np.hstack((levels * [1, 1e5, 1e-5], time, time + 60, X[:, 1:], 0 * time))
    table, wanted = table_of(family, held_as(full), y), table_of(family, plain, y)
    np.testing.assert_allclose(table.predict(held_as(full)), wanted.predict(plain), 1e-6, 1e-8)
    assert table.wald_test(["x0", "x1", "x2"]) == pytest.approx(wanted.wald_test(["x0", "x1"]))
    assert table.wald_test(["x3", "x4", "x7"]) == pytest.approx(wanted.wald_test("x2"))
    assert table.wald_test("x3").df == 0
    assert np.isnan(table.wald_test("x3").p_value)
    moved = full[:5] + np.eye(8)[[0, 2, 3, 7, 5]] * [1, 1, 1e-5, 5, 1, 1, 1, 1e-9]
    is_finite = np.isfinite(table.predict(moved).value).reshape(5, -1).all(axis=1)
    assert is_finite.tolist() == [False, False, False, False, True]


@each_format
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_only_separated_rows_lack_a_prediction(held_as, fit_intercept):
    X, y = problem("logistic")
    is_out, parameters = (np.arange(300) < 60) & (y == 1), {"fit_intercept": fit_intercept}
    wanted = table_of("logistic", X[~is_out], y[~is_out], parameters=parameters)
    for extra in (is_out, X[:, 2] + is_out):
        wide = held_as(np.column_stack((X, extra)))
        found = np.array(table_of("logistic", wide, y, parameters=parameters).predict(wide))
        assert np.isnan(found[:, is_out]).all()
        assert_close(found[:, ~is_out], wanted.predict(X[~is_out]), 1e-6)


def test_tables_without_standard_errors():
    X = np.arange(12.0)[:, None]
    separated = table_of("logistic", X, X[:, 0] > 5)
    assert np.isnan(separated.predict(X)).all()
    assert separated.wald_test("x0").df == 0
    exact = table_of("linear", X, 2 * X[:, 0])
    assert not exact.predict(X).std_err.any()
    assert [exact.wald_test(each).p_value for each in exact.terms] == [1, 0]
    full = table_of("linear", X[:2], [1.0, 3.0])
    assert_close(full.predict(X).value, 1 + 2 * X[:, 0])
    assert np.isnan([*full.predict(X).std_err, full.wald_test("x0").statistic]).all()
    X, y = problem("linear")
    few = table_of("linear", X, y, **options_for("cluster", np.arange(300) % 3))
    assert np.isnan(few.wald_test(few.terms[1:]).statistic)
    X = np.column_stack((X, np.arange(300) == 7))
    lone = table_of("linear", X, y, cov_type="HC3").predict(X)
    assert np.isfinite(lone.value).all()
    assert np.flatnonzero(np.isnan(lone.std_err)).tolist() == [7]


def test_a_pipeline_takes_raw_rows_until_it_is_pickled():
    X, y = problem("linear")
    pipeline = make_pipeline(StandardScaler(), fastreg.LinearRegression()).fit(5 * X, y)
    table = fastreg.summary(pipeline, 5 * X, y)
    pipeline.fit(X, y)
    assert_close(table.predict(5 * X), table_of("linear", X, y).predict(X))
    loaded = pickle.loads(pickle.dumps(table))
    assert loaded.wald_test("x0") == table.wald_test("x0")
    with pytest.raises(ValueError, match="without the transformers"):
        loaded.predict(5 * X)


def test_bad_arguments():
    X, y = problem("logistic")
    frame = pd.DataFrame(X, columns=["a", "b", "intercept"])
    table, shifted = table_of("logistic", frame, y), table_of("logistic", X, y, offset=X[:, 0])
    for call, message in [
        (lambda: table.wald_test("c"), "'c' is no term"),
        (lambda: table.wald_test([["a"]]), "is no term"),
        (lambda: table.wald_test([]), "at least one"),
        (lambda: table.wald_test("intercept"), "more than one"),
        (lambda: table.wald_test("a", classes=[0]), r"some of \[1\]"),
        (lambda: table.predict(X[:, :2]), "2 columns"),
        (lambda: table.predict(frame.iloc[:, ::-1]), "'intercept' where"),
        (lambda: table.predict(frame.assign(b=np.nan)), "column 'b'"),
        (lambda: table.predict(frame, 95), "level must"),
        (lambda: table.predict(frame, kind="observation"), "kind must"),
        (lambda: table.predict(frame, offset=y), "has no offset"),
        (lambda: shifted.predict(X), "needs one"),
        (lambda: shifted.predict(X, offset=np.full(300, np.inf)), "offset"),
        (lambda: table_of("linear", X, y).odds_ratio_conf_int(), "no odds ratios"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_progress(capsys):
    X, y = problem("firth")
    table_of("firth", X, y).conf_int()
    assert not capsys.readouterr().err
    table_of("firth", X, y, parameters={"verbose": 1}).conf_int()
    shown = capsys.readouterr().err
    assert all(each in shown for each in ("summary", "covariance", "Firth's intervals: 100%"))
    table_of("logistic", X, y, verbose=1, **options_for("cluster", GROUPS))
    assert "clusters" in capsys.readouterr().err


@each_family
def test_panels_give_the_same_table(family, monkeypatch):
    """They are how the algebra of a large table stays open to Ctrl-C."""
    X, y = problem(family, n_features=9)
    X = scipy.sparse.csr_array(np.column_stack((X, X[:, 4])))
    wanted = table_of(family, X, y, cov_type="HC1")
    for name, value in {"PANEL_PRODUCTS": 1, "FEWEST_LINES": 4, "CHOLESKY_LINES": 3}.items():
        monkeypatch.setattr(panels, name, value)
    table = table_of(family, X, y, cov_type="HC1")
    assert_same_table(table, wanted)
    assert_close(table.wald_test(table.terms[1:]).statistic, wanted.null_test.statistic)
    X = X[:, :9].toarray()
    assert_close(table_of(family, X, y).std_err.ravel(), by_statsmodels(family, X, y).bse.T.ravel())
