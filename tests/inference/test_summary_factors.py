"""Factors against their reference levels, with the numbers that r_values.R got from R."""

import json
import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from inference_problems import (
    assert_close,
    assert_same_table,
    each_covariance,
    each_family,
    fit_quietly,
    options_for,
    table_of,
    unpenalised,
)

import fastreg
from fastreg.data.samples import Samples

R = json.loads(Path(__file__).with_name("r_values.json").read_text())
ROWS = pd.DataFrame(R["rows"]).astype(
    {"region": pd.CategoricalDtype(["west", "east", "north"]), "shift": "category"}
)
X = ROWS[["region", "dose", "shift"]]
LEVELS = ["region[east]", "region[north]", "dose", "shift[eve]", "shift[night]", "shift[pm]"]
WEIGHTED = [name for name in R if name.split()[1:2] in (["none"], ["precision"], ["frequency"])]
SAMPLED = [name for name in R if "sampling" in name]
each_estimate = pytest.mark.parametrize("family", ["linear", "logistic", "softmax", "firth"])


def y_of(family):
    return ROWS["logistic" if family == "firth" else family]


def dummies(frame=X):
    return pd.get_dummies(frame, drop_first=True, dtype=float).iloc[:, [1, 2, 0, 3, 4, 5]]


def assert_as_in_r(table, name, offset=None, kind="mean"):
    """R's glm has the weights of its last step but one, and multinom stops short of the optimum."""
    wanted, rtol = R[name], 2e-5 if "softmax" in name else 1e-6
    is_shown = table.notes == ""
    np.testing.assert_allclose(table.coef[is_shown], wanted["coef"], rtol=rtol, atol=rtol / 10)
    assert_close(table.std_err[is_shown], wanted["std_err"], rtol)
    for terms in ("shift", ["region", "dose"]):
        test = table.wald_test(terms)
        key = terms if isinstance(terms, str) else "_and_".join(terms)
        assert_close([test.statistic, test.p_value], wanted[key], 20 * rtol)
    if "deviance" in wanted:
        assert_close(table.deviance, wanted["deviance"])
    if "value" in wanted:
        prediction = table.predict(X[:4], offset=offset, kind=kind)
        assert_close(prediction.value, wanted["value"], rtol)
    if "value_err" in wanted:
        assert_close(prediction.std_err, wanted["value_err"], rtol)


@pytest.mark.parametrize("name", WEIGHTED + SAMPLED)
def test_each_loss_weight_and_covariance(name):
    family, weight_type, cov_type = name.split()
    options = options_for(cov_type, ROWS.firm)
    if weight_type != "none":
        options |= {"sample_weight": ROWS.weight, "weight_type": weight_type}
    table = table_of(family, X, ROWS[family], **options)
    assert table.terms == ["intercept", *LEVELS]
    assert table.reference_levels == {"region": "west", "shift": "am"}
    assert_as_in_r(table, name)


@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_another_reference_no_intercept_and_an_offset(family):
    table = table_of(family, X, ROWS[family], reference_levels={"shift": "night"})
    assert table.terms[-3:] == ["shift[am]", "shift[eve]", "shift[pm]"]
    assert_as_in_r(table, f"{family} night")
    table = table_of(family, X, ROWS[family], parameters={"fit_intercept": False})
    assert table.terms == ["region[west]", *LEVELS]
    assert_as_in_r(table, f"{family} no intercept")
    table = table_of(family, X, ROWS[family], offset=ROWS.offset)
    assert_as_in_r(table, f"{family} offset", ROWS.offset[:4], "score")


def test_intervals_of_predictions_and_odds_ratios():
    table = table_of("linear", X, ROWS.linear)
    for kind in ("mean", "observation"):
        value, _, low, high = table.predict(X[:4], 0.9, kind=kind)
        assert_close(np.column_stack((value, low, high)), R["intervals"][kind])
    assert_close(table.wald_test("shift").statistic, R["intervals"]["anova"])
    table = table_of("logistic", X, ROWS.logistic)
    assert_close(table.odds_ratio_conf_int(0.9), R["odds_ratios"], 1e-6)
    ends = table.to_frame(0.9)[["odds_ratio_low", "odds_ratio_high"]]
    assert_close(ends, R["odds_ratios"], 1e-6)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_separated_first_level_is_no_reference(cov_type):
    table = table_of("logistic", X, ROWS.rare, cov_type=cov_type)
    assert table.reference_levels["shift"] == "eve"
    assert table.to_frame().query("note == 'separated'").index.tolist() == ["shift[am]"]
    assert_as_in_r(table, "without separated rows" + " HC0" * (cov_type == "HC0"))
    assert table.wald_test("shift").df == 2
    assert (np.isnan(table.predict(X)) == np.asarray(X["shift"] == "am")).all()


def test_a_separated_level_costs_no_second_fit(monkeypatch):
    rows = pd.concat([ROWS] * 30, ignore_index=True)
    model, summands = fit_quietly(unpenalised("logistic"), rows[X.columns], rows.rare), []
    plain_sum = Samples.sum

    def counted(self, summand, *arguments):
        summands.append(summand)
        return plain_sum(self, summand, *arguments)

    monkeypatch.setattr(Samples, "sum", counted)
    fastreg.summary(model, rows[X.columns], rows.rare)
    assert len(summands) <= 7


def test_a_separated_reference_of_the_users_choice():
    table = table_of("logistic", X, ROWS.rare, reference_levels={"shift": "am"})
    assert (table.notes == "separated").tolist() == [True, False, False, False, True, True, True]
    assert "other reference_levels" in " ".join(str(table).split())
    usual = table_of("logistic", X, ROWS.rare)
    assert table.wald_test("shift") == pytest.approx(usual.wald_test("shift"))
    np.testing.assert_allclose(table.predict(X), usual.predict(X), rtol=1e-7)


def test_a_level_that_is_separated_only_without_another():
    """All the events of the first region are in a shift that has nothing else."""
    y = ROWS.logistic.where(X.region != "west", 0).where(X["shift"] != "pm", 1)
    table, rest = table_of("logistic", X, y), (X.region != "west") & (X["shift"] != "pm")
    wanted = table_of("logistic", X[rest], y[rest])
    assert table.reference_levels == wanted.reference_levels == {"region": "east", "shift": "am"}
    assert_close(table.std_err[table.notes == ""], wanted.std_err, 1e-7)


@pytest.mark.parametrize("absent", [[0], [1], [0, 1], [1, 2]], ids=str)
@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_softmax_levels_that_lack_classes(absent, cov_type, monkeypatch):
    is_kept = (X["shift"] != "night") | ~ROWS.softmax.isin(absent)
    frame, y = X[is_kept], ROWS.softmax[is_kept]
    options = options_for(cov_type, ROWS.firm[is_kept])
    wanted = table_of("softmax", dummies(frame), y, **options)
    monkeypatch.delattr("fastreg.inference.likelihood.iterative_fits")  # counting is enough
    table = table_of("softmax", frame, y, **options)
    assert_same_table(table, wanted)
    test = table.wald_test("shift")
    assert test.df == 6 - len(absent)
    assert test == pytest.approx(wanted.wald_test(wanted.terms[-3:]))
    for kind in ("mean", "score"):
        found = table.predict(frame, kind=kind)
        np.testing.assert_allclose(found, wanted.predict(dummies(frame), kind=kind), rtol=1e-6)
        assert np.isfinite(found.std_err[frame["shift"] != "night"]).all()


def test_separated_levels_of_the_same_rows_count_once():
    frame = X.assign(twin=pd.Categorical(X["shift"] == "am"))
    table = table_of("logistic", frame, ROWS.rare)
    assert table.rank == 7
    assert_close(table.std_err[table.notes == ""], R["without separated rows"]["std_err"], 1e-6)


@each_covariance
def test_the_table_is_that_of_dummies(family, cov_type):
    options = options_for(cov_type, ROWS.firm) | {"sample_weight": ROWS.weight - 1}
    options |= {"weight_type": "precision"}
    assert_same_table(*(table_of(family, each, y_of(family), **options) for each in (X, dummies())))


def test_firth_keeps_a_separated_reference():
    table, wanted = (table_of("firth", each, ROWS.rare) for each in (X, dummies()))
    assert table.reference_levels["shift"] == "am"
    assert_same_table(table, wanted)
    assert_close(table.odds_ratio_conf_int(), np.exp(wanted.conf_int()), 1e-6)
    assert_close(table.penalized_log_likelihood, wanted.penalized_log_likelihood)


@each_estimate
def test_levels_without_rows_are_no_terms(family):
    levels = ["none", "am", "eve", "night", "pm"]
    frame = X.assign(shift=X["shift"].cat.set_categories(levels), one=pd.Categorical(["a"] * 180))
    weight = (X["shift"] != "am") * 1.0
    parameters = {"handle_unknown": "ignore"}
    table = table_of(family, frame, y_of(family), sample_weight=weight, parameters=parameters)
    assert table.terms[-3:] == ["dose", "shift[night]", "shift[pm]"]
    assert_same_table(table, table_of(family, X[weight > 0], y_of(family)[weight > 0]))
    for n_rows in (1, 3):
        new = frame[: 4 * n_rows].assign(shift=["none", "am", "new", "eve"] * n_rows)
        is_finite = np.isfinite(table.predict(new).value).reshape(len(new), -1).all(axis=1)
        assert is_finite.tolist() == [False, False, False, True] * n_rows


@each_family
def test_a_single_level_alone_leaves_the_intercept(family):
    frame = pd.DataFrame({"one": pd.Categorical(["a"] * 180)})
    table = table_of(family, frame, y_of(family))
    assert table.df_model == 0
    assert np.isfinite(table.std_err[..., 0]).all()
    assert np.isfinite(table.predict(frame)).all()


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_levels_are_matched_by_value(library):
    module = pytest.importorskip(library)
    model = unpenalised("logistic").fit(X, ROWS.logistic)
    other = X.assign(region=X.region.cat.reorder_categories(["north", "west", "east"]))
    other = module.from_pandas(other) if library == "polars" else module.table(other)
    table = fastreg.summary(model, other, ROWS.logistic)
    assert_as_in_r(table, "logistic none nonrobust")
    assert_close(pickle.loads(pickle.dumps(table)).predict(other), table.predict(X))
    with pytest.raises(ValueError, match=r"'south'.*'region'"):
        table.predict(X.assign(region="south"))
    with pytest.raises(ValueError, match="not fitted on this data"):
        fastreg.summary(model, X.assign(region="south"), ROWS.logistic)


@each_estimate
def test_on_dask(family):
    dd = pytest.importorskip("dask.dataframe")
    rows = ROWS.sort_values("shift").reset_index(drop=True)  # so that partitions lack levels
    frame, target = (
        dd.from_pandas(rows, 3),
        {"logistic": "rare", "firth": "rare"}.get(family, family),
    )
    model = fit_quietly(unpenalised(family), rows[X.columns], rows[target])
    table, wanted = (
        fastreg.summary(
            model,
            each[list(X.columns)],
            each[target],
            **{"profile": False} if family == "firth" else options_for("cluster", each.firm),
        )
        for each in (frame, rows)
    )
    assert table.terms == wanted.terms
    assert_same_table(table, wanted, 1e-6)
    lazy = table.predict(frame[list(X.columns)])
    assert_close(lazy.ci_high.compute(), wanted.predict(rows[X.columns]).ci_high, 1e-6)


def test_level_names_stay_text():
    frame = X.assign(shift=X["shift"].cat.rename_categories(["<b>", "a&b", "\n", "</table>"]))
    table = table_of("logistic", frame, ROWS.logistic)
    cells = {cell.text for cell in ElementTree.fromstring(table._repr_html_()).iter("th")}
    assert {"shift[<b>]", "shift[a&b]", r"shift[\n]", "shift[</table>]"} <= cells
    assert ["shift[<b>]", "reference"] in [line.split() for line in str(table).splitlines()]


def test_missing_values_and_integers_as_levels():
    frame = pd.DataFrame({"count": ROWS.weight, "shift": X["shift"].where(ROWS.firm > 5)})
    parameters = {"categorical_features": ["count"]}
    chosen = {"count": np.float64(3), "shift": np.nan}
    table = table_of("linear", frame, ROWS.linear, parameters=parameters, reference_levels=chosen)
    assert table.reference_levels == {"count": 3, "shift": None}
    assert table.wald_test(("count", 4)) == table.wald_test("count[4]")
    with pytest.raises(ValueError, match="reference level"):
        table.wald_test("count[3]")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_levels": {"dose": 1}}, "no factor of X; its factors are 'region', 'shift'"),
        ({"reference_levels": {"shift": ["am"]}}, "whose levels are 'am'"),
        ({"reference_levels": "am"}, "must be a dict"),
        ({"reference": {"shift": "am"}}, "pass reference_levels"),
        (
            {"reference_levels": {"shift": "pm"}, "sample_weight": X["shift"] != "pm"},
            r"shift\[pm\], but no row",
        ),
        (
            {
                "reference_levels": {"shift": "pm", "region": "east"},
                "parameters": {"fit_intercept": False},
            },
            "must leave one out",
        ),
        ({"parameters": {"lower_bounds": {"shift": 0}, "upper_bounds": {"shift": 0.1}}}, "bound"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        table_of("linear", X, ROWS.linear, **options)


def test_a_factor_in_an_array():
    parameters = {"categorical_features": [1]}
    array = np.column_stack((X.dose, ROWS.weight))
    table = table_of("linear", array, ROWS.linear, parameters=parameters, reference_levels={1: 2})
    assert table.terms == ["intercept", "x0", "x1[1]", "x1[3]", "x1[4]"]
    assert table.wald_test("x1") == table.wald_test(1) == table.wald_test(table.terms[2:])


def test_a_bound_that_a_shift_of_the_levels_meets():
    table = table_of("linear", X, ROWS.linear, parameters={"lower_bounds": {"shift": 0}})
    assert_as_in_r(table, "linear none nonrobust")


def test_only_levels_with_rows_count_towards_the_limit():
    codes, y = np.arange(20_000), np.sin(np.arange(20_000))
    few, many = (pd.Categorical(codes % each, range(10**5)) for each in (3, 10_000))
    assert table_of("linear", pd.DataFrame({"id": few}), y).rank == 3
    with pytest.raises(ValueError, match=r"10,000 parameters.*at most 8,192"):
        table_of("linear", pd.DataFrame({"id": many}), y)
