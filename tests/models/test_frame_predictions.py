"""Predictions match levels by value, whatever the new frame's codes, order or library."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frame_problems import FORMS, LISTED, NAMES, frame, one_hot, problem

from fastreg import LogisticRegression, Ridge

each_size = pytest.mark.parametrize("n_rows", [1, 7, 50])


@pytest.fixture(scope="module")
def fitted():
    return LogisticRegression(categorical_features=LISTED).fit(*problem(3))


@pytest.fixture
def lenient(fitted):
    return copy.copy(fitted).set_params(handle_unknown="ignore")


def assert_scores(model, X, plain):
    expected = one_hot(plain).to_numpy() @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-12)


@each_size
@pytest.mark.parametrize("form", FORMS)
def test_each_form(fitted, form, n_rows):
    X = frame(n_rows, seed=3)
    assert_scores(fitted, FORMS[form](X), X)
    X["city"] = pd.Series([None] * n_rows, dtype=str)
    assert_scores(fitted, FORMS[form](X), X)


@each_size
@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"polars enum"}))
@pytest.mark.parametrize(("column", "value"), [("city", "Bonn"), ("month", 7), ("month", None)])
def test_an_unknown_level(fitted, lenient, form, n_rows, column, value):
    X = frame(n_rows, seed=3)
    X[column] = X[column].mask(X.index == n_rows - 1, value or np.nan)
    found = "a missing value" if value is None else repr(value)
    with pytest.raises(ValueError, match=f"{found} at row {n_rows - 1} of column '{column}'"):
        fitted.predict(FORMS[form](X))
    assert_scores(lenient, FORMS[form](X), X)


@each_size
def test_a_declared_level_without_rows_adds_nothing(fitted, n_rows):
    X = frame(n_rows).assign(size="huge")
    assert not fitted.coef_[:, NAMES.index("size[huge]")].any()
    assert_scores(fitted, X, X)


@each_size
def test_unknown_levels_that_are_only_declared_do_no_harm(fitted, n_rows):
    X = frame(n_rows)
    for n_more in (1, 500):
        months = pd.Categorical(X.month, [*range(100, 100 + n_more), 10, 2, 1])
        assert_scores(fitted, X.assign(month=months), X)


@each_size
@pytest.mark.parametrize(
    ("known", "given"),
    [
        (["01234", "99501"], 1234),
        ([7, 8], "7.0"),
        ([7, 8], "nine"),
        ([7, "other"], "7"),
        (["7", 8], 7),
        ([0.1, 0.2], np.float32(0.1)),
        (np.float32([0.1, 0.2]), 0.1),
        (pd.to_datetime(["2024-01-02 03:00", "2024-01-02 04:00"]), "2024-01-02T03:00:00"),
        (pd.to_datetime(["2024-01-02", "2024-01-03"]), 1704153600),
    ],
)
def test_a_change_of_type_is_never_ignored(known, given, n_rows):
    model = LogisticRegression(categorical_features=["f"], handle_unknown="ignore")
    model.fit(pd.DataFrame({"f": known}), [0, 1])
    with pytest.raises(ValueError, match="give the column the type that it had then"):
        model.predict(pd.DataFrame({"f": np.full(n_rows, given)}))


@each_size
@pytest.mark.parametrize(
    ("known", "given"),
    [
        (["7", "8"], "07"),
        ([0.1, 0.2], 0.3),
        ([7, "a"], "8"),
        ([None, None], "a"),
        (["None", "a"], None),
    ],
)
def test_a_new_value_of_the_same_type_is_ignored(known, given, n_rows):
    model = LogisticRegression(categorical_features=["f"], handle_unknown="ignore")
    model.fit(pd.DataFrame({"f": known}), [0, 1])
    assert (
        model.decision_function(pd.DataFrame({"f": [given] * n_rows})) == model.intercept_
    ).all()


@each_size
def test_digits_for_numbers_are_never_ignored(lenient, n_rows):
    X = frame(n_rows).assign(month="10")
    with pytest.raises(ValueError, match=r"'10' at row 0 of column 'month'.*but it had 10"):
        lenient.predict(X)


@each_size
@pytest.mark.parametrize("form", ["pandas", "polars", "arrow"])
def test_the_numeric_columns_keep_their_checks(fitted, n_rows, form):
    X, convert = frame(n_rows), FORMS[form]
    wrong = {
        "NaN at row 0, column 'income'": X.assign(income=np.nan),
        "infinity at row 0, column 'age'": X.assign(age=np.inf),
        "text in column 'age'; it was no factor in the fit": X.assign(age="4"),
        "dates or times.* in column 'age'": X.assign(age=pd.Timestamp(0)),
        "feature names should match": X[X.columns[::-1]],
        "seen at fit time, yet now missing": X.drop(columns="age"),
    }
    for message, given in wrong.items():
        with pytest.raises(ValueError, match=message):
            fitted.predict(convert(given))
    with pytest.raises(ValueError, match=r"X must be 2-D.*X.iloc\[\[0\]\]"):
        fitted.predict(X.iloc[0])
    with pytest.raises(ValueError, match="0 sample"):
        fitted.predict(convert(X)[:0])


@each_size
def test_a_slope_takes_the_values_of_a_categorical(fitted, n_rows):
    X = frame(n_rows)
    assert_scores(fitted, X.astype({"income": "category"}), X)
    numbers = X[["age", "month"]]
    model = Ridge().fit(frame()[["age", "month"]], problem()[1])
    found = model.predict(numbers.astype({"month": "category"}))
    np.testing.assert_allclose(found, model.predict(numbers))
    with pytest.raises(ValueError, match="categorical values in column 'month'"):
        model.predict(numbers.astype({"month": str}).astype({"month": "category"}))


@each_size
def test_an_array_pairs_by_position(fitted, n_rows):
    X = frame(n_rows)
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        assert_scores(fitted, X.to_numpy(), X)


@pytest.mark.parametrize("n_rows", [1, 12])
def test_large_integers_beside_floats_keep_every_digit(n_rows):
    X = pd.DataFrame({"id": 2**60 + np.arange(12), "x": 0.5})
    model = Ridge(categorical_features=["id"]).fit(X, np.arange(12.0))
    for given in (X, pl.from_pandas(X)):
        expected = (np.arange(12) + 5.5) / 2
        np.testing.assert_allclose(model.predict(given[-n_rows:]), expected[-n_rows:])


@pytest.mark.parametrize("levels", [["a", None, "b"], pd.Categorical([2**60, None, 2**60 + 1])])
@pytest.mark.parametrize("dtype", [int, float])
def test_one_row_of_a_wide_frame(levels, dtype):
    X = pd.DataFrame(np.arange(90, dtype=dtype).reshape(3, 30) % 7).add_prefix("x").assign(f=levels)
    model = Ridge(categorical_features=["f"]).fit(X, [1, 5, 2])
    expected = (
        X.iloc[:, :30].to_numpy() @ model.coef_[:30] + model.coef_[[30, 32, 31]] + model.intercept_
    )
    found = [model.predict(X[i : i + 1])[0] for i in range(3)]
    np.testing.assert_allclose(found, expected)


def test_a_pickle_holds_plain_levels(fitted):
    X = frame()
    fitted.predict(X[:1])
    pickled = pickle.dumps(fitted)
    assert not any(name in pickled for name in (b"pandas", b"fastreg.inputs"))
    loaded = pickle.loads(pickled)
    assert_scores(loaded, X, X)
    assert loaded.coef_names_.tolist() == NAMES
