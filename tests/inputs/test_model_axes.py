"""Arguments that carry labels are matched by them or refused, and errors name columns."""

import pickle

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_problems import assert_same_fit, problem
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, permutation_test_score

import fastreg
from fastreg import LogisticRegression, Ridge, regularization_path

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

SEARCHES = [
    fastreg.LogisticRegressionCV(Cs=2, cv=2, scoring="neg_brier_score"),
    fastreg.ElasticNetCV(alphas=2, cv=2, scoring="r2"),
]
MODELS = [LogisticRegression(), fastreg.LinearRegression(), Ridge(), fastreg.Lasso(0.1), *SEARCHES]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
REORDERED = "same labels in another order"


def labelled_rows():
    X, y = problem()
    others = {"y": y, "sample_weight": y + 1.0, "offset": X[:, 0]}
    return pd.DataFrame(X), {name: pd.Series(values) for name, values in others.items()}


@each_model
@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_rows_in_another_order_are_refused(model, name):
    X, arguments = labelled_rows()
    model, reordered = clone(model).fit(X, **arguments), arguments | {name: arguments[name][::-1]}
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match=f"X and {name} hold the {REORDERED}"):
            method(X, **reordered)
    with pytest.raises(ValueError, match=REORDERED):
        model.predict(X, offset=arguments["offset"][::-1])
    unrelated = arguments | {name: arguments[name].set_axis(X.index + 1000)}
    assert_same_fit(clone(model).fit(X, **unrelated), model)


def test_groups_and_paths_check_their_rows_too():
    X, arguments = labelled_rows()
    for search in SEARCHES:
        with pytest.raises(ValueError, match=f"X and groups hold the {REORDERED}"):
            clone(search).fit(X, arguments["y"], groups=pd.Series(X.index % 9)[::-1])
    with pytest.raises(ValueError, match=REORDERED):
        regularization_path(Ridge(), X, arguments["y"][::-1])


@each_model
def test_columns_that_are_not_named_by_text_keep_their_order(model):
    X, y = problem()
    frame = pd.DataFrame(X, columns=[2020, 2021, 2022, 2023])
    model = pickle.loads(pickle.dumps(clone(model).fit(frame, y)))
    np.testing.assert_array_equal(model.predict(frame), model.predict(X))
    with pytest.raises(ValueError, match="2023 in place of 2020"):
        model.predict(frame.iloc[:, ::-1])
    model.fit(X, y).predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("model", [MODELS[0], SEARCHES[0]], ids=repr)
@pytest.mark.parametrize("absent", [None, "a"])
def test_an_offset_is_matched_by_class(model, absent):
    X, codes = problem(3)
    y, offset = np.array(list("abc"))[codes], pd.DataFrame(X[:, :3], columns=list("abc"))
    found, expected = (
        clone(model).fit(X, y, y != absent, offset=each) for each in (offset[list("cab")], X[:, :3])
    )
    assert_same_fit(found, expected)
    assert found.score(X, y, offset=offset[list("bca")]) == expected.score(X, y, offset=X[:, :3])


def test_targets_are_matched_by_label():
    X, y = problem(3)
    Y, offset = pd.DataFrame({"p": y, "q": X[:, 1] - y}), pd.DataFrame(X[:, 2:], columns=["p", "q"])
    expected = Ridge([1, 90]).fit(X, Y, offset=offset)
    found = Ridge(pd.Series({"q": 90, "p": 1})).fit(X, Y, offset=offset[["q", "p"]])
    assert_same_fit(found, expected)
    score = expected.score(X, Y.to_numpy(), offset=offset.to_numpy())
    assert found.score(X, Y[["q", "p"]], offset=offset[["q", "p"]]) == score


@each_model
def test_errors_name_the_column(model):
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = clone(model).fit(frame, y)
    frame.loc[7, "c"] = np.nan
    for call in (model.fit, model.score, lambda *data: regularization_path(Ridge(), *data)):
        with pytest.raises(ValueError, match="NaN at row 7, column 'c'"):
            call(frame, y)


@pytest.mark.parametrize("contain", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_without_a_fast_path_is_read_by_narwhals(contain):
    columns, y = {"a": [1.0, 2, 4, 3], "b": [0, 1, 1, 0]}, [1.0, 3, 2, 5]
    X, plain = narwhals.from_native(contain(columns)), pd.DataFrame(columns)
    model = Ridge().fit(X, y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    np.testing.assert_allclose(model.predict(X), Ridge().fit(plain, y).predict(plain))
    with pytest.raises(TypeError, match="text in column 'b'"):
        model.fit(narwhals.from_native(contain(columns | {"b": list("0110")})), y)


def test_the_index_of_a_frame_without_a_fast_path_is_checked():
    frame = pd.DataFrame({"a": [1.0, 2, 4, 3], "y": [1.0, 3, 2, 5]})
    with pytest.raises(ValueError, match="same labels in another order"):
        Ridge().fit(narwhals.from_native(frame[["a"]][::-1]), frame.y)


def test_the_remedy_for_a_reordered_index_serves_permutation_tests():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)))
    y, options = X[0] > rng.logistic(size=60) / 3, {"cv": GroupKFold(3), "n_permutations": 3}
    model, groups = fastreg.LogisticRegression(), pd.Series(np.arange(60) % 6)
    with pytest.raises(ValueError, match=r"y\.to_numpy\(\)"):
        permutation_test_score(model, X, y, groups=groups, **options)
    score, permuted, _ = permutation_test_score(model, X, y.to_numpy(), groups=groups, **options)
    assert score > permuted.max()


@pytest.mark.parametrize(
    ("labels", "titles"),
    [([2, 3], ["2", "3"]), ([0, 1], ["x0", "x1"]), ([0.5, 1.5], ["0.5", "1.5"])],
)
def test_summaries_and_paths_show_labels_that_are_not_text(labels, titles):
    values = np.random.default_rng(0).normal(size=(30, 3))
    X, y = pd.DataFrame(values[:, :2], columns=labels), values[:, 2]
    for fitted, given in [(X, X), (X, values[:, :2]), (values[:, :2], X)]:
        model = fastreg.LinearRegression().fit(fitted, y)
        assert fastreg.summary(model, given, y).terms[1:] == titles
    path = fastreg.regularization_path(fastreg.Ridge(), X, y, penalties=2)
    assert fastreg.CoefficientPathDisplay(path)._names(None) == titles
