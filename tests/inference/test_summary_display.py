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
    assert lines[2] == "coef std err z p 2.5% 97.5% odds ratio"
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
