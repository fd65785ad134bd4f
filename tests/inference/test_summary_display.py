"""The table as text, HTML and a frame."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from inference_problems import assert_close, problem, table_of

import fastreg


def test_the_printed_table():
    x, y = np.repeat([[0], [1]], [20, 5], axis=0), np.repeat(["no", "yes"], [10, 15])
    table = table_of("logistic", pd.DataFrame(x, columns=["dose"]), y)
    lines = [" ".join(line.split()) for line in str(table).splitlines()]
    assert isinstance(table, fastreg.Summary)
    assert lines[0] == "Logistic regression: log odds of 'yes' against 'no'"
    assert lines[2] == "coef std err z p 2.5% 97.5% odds ratio 2.5% 97.5%"
    assert lines[3].split()[2] == "0.4472"  # sqrt(1 / 10 + 1 / 10)
    assert lines[4] == "dose separated"
    assert {"Observations 25", "Deviance 27.7259"} <= set(lines)


def test_html_escapes_names_and_classes():
    X, y = problem("softmax")
    frame = pd.DataFrame(X, columns=["<b>x</b>", "a & b", 'say "x"'])
    html = table_of("softmax", frame, np.array(["<i>", "<p>", "z"])[y])._repr_html_()
    cells = [cell.text for cell in ElementTree.fromstring(html).iter("th")]
    assert {*frame.columns, "class '<p>'", "class 'z'"} <= set(cells)
    assert "<i>" not in html


@pytest.mark.parametrize("family", ["linear", "logistic", "softmax", "firth"])
def test_the_frame_holds_the_arrays(family):
    table = table_of(family, *problem(family))
    frame = table.to_frame(0.8)
    assert frame.index.names == (["class", "term"] if family == "softmax" else ["term"])
    assert ("odds_ratio" in frame) == (family != "linear")
    assert_close(frame["p_value"], table.p_value.ravel())
    assert_close(frame[["ci_low", "ci_high"]], table.conf_int(0.8).reshape(-1, 2))


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, "0.9"])
def test_a_level_outside_0_and_1(level):
    with pytest.raises(ValueError, match="level must lie between"):
        table_of("linear", *problem("linear")).conf_int(level)


def test_odd_names_keep_the_columns_in_line():
    X, y = problem("linear", n_features=4)
    frame = pd.DataFrame(X, columns=["a\nb\x1b", "年齢", "e\u0301", "x" * 200])
    table = table_of("linear", frame, y)
    _, _, header, _, control, wide, accented, long, its_numbers, *_ = str(table).splitlines()
    assert control.startswith(r"a\nb\x1b ")
    assert long == "x" * 200
    assert {len(control), len(wide) + 2, len(accented) - 1, len(its_numbers)} == {len(header)}
    assert table.terms[1:] == list(frame.columns)


def test_dates_as_classes():
    X, y = problem("softmax")
    dates = pd.date_range("2020", periods=3, unit="ns")
    table = table_of("softmax", X, dates[y], reference=dates[1])
    assert "against 2020-01-02" in str(table)
    assert list(table.to_frame().index.levels[0]) == [dates[0], dates[2]]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_firth_is_suggested_only_where_it_applies(n_classes):
    X = np.arange(12.0)[:, None]
    y = np.arange(12) * n_classes // 12
    with pytest.warns(fastreg.SeparationWarning) as caught:
        table = fastreg.summary(fastreg.LogisticRegression(C=np.inf).fit(X, y), X, y)
    assert ("firth" in str(caught[0].message)) == ("firth" in str(table)) == (n_classes == 2)
    assert table.deviance == 0


def test_printing_starts_no_long_profile(monkeypatch):
    X, y = problem("firth")
    profiled, wald = str(table_of("firth", X, y)), str(table_of("firth", X, y, profile=False))
    monkeypatch.setattr("fastreg.inference.profile.QUICK_PRODUCTS", 1)
    table = table_of("firth", X, y)
    with monkeypatch.context() as patch:
        patch.delattr("fastreg.inference.profile.minimise")
        assert str(table).startswith(wald)
        assert "to_frame()" in table._repr_html_()
    table.to_frame()
    assert str(table) == profiled


@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_no_arbitrary_coefficient_is_exported(family):
    X, y = problem(family)
    is_rare = (np.arange(len(y)) < 20) & (y == 1)
    table = table_of(family, np.column_stack((X, X[:, 2], is_rare)), y)
    frame = table.to_frame()
    assert set(frame.note) == {"", "not identified", "separated"}
    numbers = frame.drop(columns="note")
    assert numbers[frame.note != ""].isna().all(axis=None)
    assert numbers[frame.note == ""].notna().all(axis=None)
    assert np.isnan(table.coef[table.notes == "separated"]).all()
