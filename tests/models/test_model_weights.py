"""Sample weights and class weights."""

import datetime

import numpy as np
import pandas as pd
import pytest
from model_problems import assert_same_fit, each_model, problem
from sklearn import linear_model

from fastreg import LogisticRegression
from fastreg.inputs.labels import encode_labels
from fastreg.inputs.slabs import SLAB_CELLS
from fastreg.inputs.weights import row_weights

COUNTS = np.random.default_rng(1).integers(4, size=200)


@each_model
def test_a_scalar_weighs_every_row(Model):
    X, y = problem()
    assert_same_fit(Model().fit(X, y, 2.5), Model().fit(X, y, np.full(200, 2.5)))


@pytest.mark.parametrize("sample_weight", [None, COUNTS])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}, {0: 1, 1: 2, 2: 3, 9: 1}, {}])
def test_class_weights_match_scikit_learn(class_weight, sample_weight):
    X, y = problem(3)
    theirs = linear_model.LogisticRegression(
        class_weight=class_weight, solver="newton-cholesky", tol=1e-14
    )
    ours = LogisticRegression(class_weight=class_weight)
    assert_same_fit(ours.fit(X, y, sample_weight), theirs.fit(X, y, sample_weight))


def test_balanced_weights_count_repeated_rows():
    X, y = problem(3)
    repeated = LogisticRegression(class_weight="balanced")
    repeated.fit(X.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    assert_same_fit(LogisticRegression(class_weight="balanced").fit(X, y, COUNTS), repeated)


def test_class_weights_are_keyed_by_label():
    X, y = problem()
    model = LogisticRegression(class_weight={"1": 4}).fit(X, y.astype(str))
    assert_same_fit(model, LogisticRegression().fit(X, y, 1 + 3 * y))


@each_model
@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, -1, 1], "sample_weight is negative at row 1"),
        ([1, np.nan, 1], "sample_weight contains NaN at row 1"),
        ([1, np.inf, 1], "sample_weight contains infinity at row 1"),
        ([0, 0, 0], "all zero"),
        (0, "all zero"),
        ([1, 1], r"shape \(2,\)"),
        (np.ones((3, 1)), r"shape \(3, 1\)"),
    ],
)
def test_bad_sample_weights(Model, weight, message):
    with pytest.raises(ValueError, match=message):
        Model().fit(np.eye(3), [0, 1, 1], weight)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        ({0: -1}, None, "got -1 for class 0"),
        ({0: np.nan}, None, "got nan for class 0"),
        ({"0": 2}, None, r"The classes, \[0, 1\], are not in class_weight"),
        ({0: 0}, [1, 0, 0], "every row with a weight of zero"),
        ({0: 1e200}, 1e200, "overflows"),
        ("balanced", 1e308, "overflows"),
    ],
)
def test_bad_class_weights(class_weight, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(class_weight=class_weight).fit(np.eye(3), [0, 1, 1], sample_weight)


@pytest.mark.parametrize(("factor", "dtype"), [(3, "f4"), (1e60, "f8"), (1e-60, "f8")])
def test_row_weights_are_float32_only_where_they_fit(factor, dtype):
    y = np.arange(SLAB_CELLS + 2) % 2
    weight = row_weights(np.array([1, factor]), encode_labels(y).codes, None, is_float32=True)
    np.testing.assert_array_equal(weight, np.where(y, factor, 1).astype(dtype), strict=True)


@pytest.mark.parametrize("unit", ["D", "us", "ns"])
@pytest.mark.parametrize("as_key", [np.datetime64, pd.Timestamp, datetime.date.fromisoformat])
def test_class_weight_keyed_by_dates(as_key, unit):
    X, y = problem()
    dates = np.array(["2020-01-01", "2021-01-01"], f"M8[{unit}]")[y]
    model = LogisticRegression(class_weight={as_key("2021-01-01"): 3}).fit(X, dates)
    assert_same_fit(model, LogisticRegression(class_weight={1: 3}).fit(X, y))
    with pytest.raises(ValueError, match=r"2020-01-01.*not in class_weight"):
        LogisticRegression(class_weight={as_key("1999-01-01"): 3}).fit(X, dates)
