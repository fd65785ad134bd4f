"""A fit on factors is the fit on their full one-hot matrix."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from frame_problems import CITIES, FIT_FORMS, LISTED, NAMES, SIZES, one_hot, problem
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg
from fastreg import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    SeparationWarning,
    regularization_path,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

MODELS = {
    "logistic": (LogisticRegression(), 2),
    "balanced": (LogisticRegression(class_weight="balanced", l1_ratio=0.5), 2),
    "softmax": (LogisticRegression(), 3),
    "softmax net": (LogisticRegression(l1_ratio=0.7, C=0.3), 3),
    "unpenalised": (LogisticRegression(C=np.inf), 2),
    "firth": (LogisticRegression(C=np.inf, firth=True), 2),
    "linear": (LinearRegression(), 0),
    "through 0": (Ridge(fit_intercept=False), 0),
    "positive": (Ridge(positive=True), 0),
    "net": (ElasticNet(0.02), 0),
    "logistic search": (LogisticRegressionCV(Cs=4, cv=3), 3),
    "scored search": (LogisticRegressionCV(Cs=4, cv=3, scoring="roc_auc"), 2),
    "own scorer": (ElasticNetCV(alphas=4, cv=3, scoring=lambda m, X, y: m.score(X[:9], y[:9])), 0),
}


def listing(model, **more):
    return clone(model).set_params(categorical_features=LISTED, **more)


def assert_same(model, expected):
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=2e-6)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_with_weights(name):
    model, n_classes = MODELS[name]
    X, y = problem(n_classes)
    weight = None if name == "own scorer" else np.arange(len(y)) % 3
    fitted, expected = listing(model).fit(X, y, weight), clone(model).fit(one_hot(X), y, weight)
    assert_same(fitted, expected)
    assert fitted.converged_
    assert fitted.score(X, y) == pytest.approx(expected.score(one_hot(X), y))
    np.testing.assert_allclose(fitted.coef_[..., NAMES.index("size[huge]")], 0, atol=1e-12)
    if hasattr(expected, "scores_"):
        np.testing.assert_allclose(fitted.scores_, expected.scores_, rtol=1e-5)


@pytest.mark.parametrize("form", FIT_FORMS)
@pytest.mark.parametrize("n_rows", [60, 5000])
def test_each_form_against_scikit_learn(form, n_rows):
    X, y = problem(0, n_rows)
    model = listing(Ridge()).fit(FIT_FORMS[form](X), y)
    assert_same(model, linear_model.Ridge().fit(one_hot(X), y))
    assert model.coef_names_.tolist() == NAMES
    categories = {name: levels.tolist() for name, levels in model.categories_.items()}
    assert categories == {"city": [*CITIES, None], "size": SIZES, "month": [1, 2, 10]}
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (5, list(X))


def test_several_targets_and_an_offset():
    X, y = problem()
    Y, offset = np.c_[y, y**2], np.c_[X.age / 40, X.income]
    model = Ridge([1, 30])
    assert_same(listing(model).fit(X, Y, offset=offset), model.fit(one_hot(X), Y, offset=offset))


@pytest.mark.parametrize(
    "chosen",
    [
        ["month", "city", "size"],
        ("city", "month"),
        pd.Index(LISTED),
        [0, 3],
        np.array([3, 0, 2]),
        [True, False, False, True, False],
        pd.Series([0, 0, 0, 1, 1], ["age", "income", "size", "city", "month"], bool),
    ],
)
def test_the_forms_of_categorical_features(chosen):
    assert Ridge(categorical_features=chosen).fit(*problem()).coef_names_.tolist() == NAMES


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ("from_dtype", "text in column 'city'.*make it a categorical or name it in categorical_f"),
        (["month"], "text in column 'city'.*categorical_features"),
        ("city", "'categorical_features' parameter"),
        (["city", "town"], "'town', which is not a column"),
        (["city", 3], "names, of positions or of booleans"),
        ([0.0], "names, of positions or of booleans"),
        ([0, 5], r"must be in \[0, 4\], got 5"),
        ([-1], r"must be in \[0, 4\], got -1"),
        ([True, False], "2 values and X has 5 columns"),
    ],
)
def test_a_wrong_choice_is_refused(chosen, message):
    with pytest.raises(ValueError, match=message):
        Ridge(categorical_features=chosen).fit(*problem())


@pytest.mark.parametrize("levels", [[1, 2, 10], ["1", "2", "10"]])
def test_a_categorical_of_numbers_or_digits_gets_no_slope(levels):
    X, y = pd.DataFrame({"month": pd.Categorical(levels * 2, levels)}), [5, -3, 4] * 2
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.predict(X), y)
    assert model.coef_names_.tolist() == ["month[1]", "month[2]", "month[10]"]
    with pytest.raises(ValueError, match=r"values in column 'month'.*other than None"):
        Ridge(categorical_features=None).fit(X, y)
    with pytest.raises(ValueError, match=r"X must be 2-D.*X.to_frame\(\)"):
        Ridge().fit(X.month, y)


def test_labels_that_could_be_positions_or_repeat():
    X, y = pd.DataFrame([[0, 1, 5], [1, 2, 6], [0, 4, 6]], columns=[1, 2, 3]), [1, 2, 4]
    assert list(Ridge(categorical_features=[3]).fit(X, y).categories_) == [3]
    with pytest.raises(ValueError, match="position of one column of X and the label of another"):
        Ridge(categorical_features=[1]).fit(X, y)
    with pytest.raises(ValueError, match="several columns 'a'"):
        Ridge(categorical_features=["a"]).fit(X.set_axis(list("aab"), axis=1), y)


def test_arrays_and_lists_take_positions():
    X, y = problem()
    expected = listing(Ridge()).fit(X.astype({"size": str}).assign(size=X["size"].cat.codes), y)
    cells = X.assign(size=X["size"].cat.codes).to_numpy(object)
    codes = cells.copy()
    codes[:, 0] = X.city.map({city: k for k, city in enumerate(CITIES)}).to_numpy(float)
    for given in (cells, cells.tolist(), codes.astype(float)):
        model = Ridge(categorical_features=[0, 3]).fit(given, y)
        assert_same(model, expected)
        assert list(model.categories_) == [0, 3]
        assert model.coef_names_[-3:].tolist() == ["x3[2]", "x3[10]", "x4"]
        np.testing.assert_allclose(model.predict(given[:2]), model.predict(given)[:2])
    with pytest.raises(TypeError, match="X is sparse"):
        model.fit(sp.csr_array(codes[:, 1:].astype(float)), y)
    assert Ridge(categorical_features=[]).fit(sp.csr_array(one_hot(X)), y).categories_ == {}
    with pytest.raises(ValueError, match="X has no column names"):
        listing(Ridge()).fit(cells, y)


@pytest.mark.parametrize("model", [Ridge(20), Lasso(0.02), LogisticRegression(l1_ratio=0.5, C=0.1)])
@pytest.mark.parametrize("n_rows", [200, 2400])
def test_standardize_scales_only_the_numbers(model, n_rows):
    X, y = problem(2, n_rows)
    Z = one_hot(X)
    scales = np.where(Z.columns.isin(["age", "income"]), Z.std(ddof=0), 1)
    fitted, expected = listing(model, standardize=True).fit(X, y), clone(model).fit(Z / scales, y)
    np.testing.assert_allclose(fitted.predict(X), expected.predict(Z / scales), atol=1e-5)
    spare = X.assign(size=X["size"].cat.add_categories([f"unused {k}" for k in range(3000)]))
    np.testing.assert_allclose(clone(fitted).fit(spare, y).predict(X), fitted.predict(X), atol=1e-3)
    path = regularization_path(listing(model, standardize=True), X, y, penalties=3)
    np.testing.assert_allclose(path.deviations, scales)


def test_a_standardised_search_scores_as_its_folds_do():
    X, y = problem()
    search = listing(ElasticNetCV(alphas=[0.1, 0.01], cv=2), standardize=True).fit(X, y)
    plain = listing(ElasticNet(0.1), standardize=True)
    expected = cross_val_score(plain, X, y, cv=2, scoring="neg_mean_squared_error")
    np.testing.assert_allclose(search.scores_[:, 0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"city[Oslo]": 3, "city": 2, ("month", 10): 0, "age": 4},
        {("city", "Oslo"): 3, 0: 2, "month[10]": 0, 1: 4},
        pd.Series({"age": 4, "month[10]": 0, "city": 2, "city[Oslo]": 3}),
        [2, 3, 2, 2, 2, 4, 1, 1, 1, 1, 1, 1, 0, 1],
    ],
)
def test_penalty_factors_by_factor_and_by_level(keys):
    X, y = problem()
    expected = Ridge(50, penalty_factor=[2, 3, 2, 2, 2, 4, 1, 1, 1, 1, 1, 1, 0, 1])
    assert_same(listing(Ridge(50), penalty_factor=keys).fit(X, y), expected.fit(one_hot(X), y))


def test_bounds_by_factor_by_level_and_by_column():
    X, y = problem()
    model = listing(Ridge(), lower_bounds={"city": 0}, upper_bounds={("city", None): 0}).fit(X, y)
    lower = dict.fromkeys(NAMES[:5], 0)
    assert_same(model, Ridge(lower_bounds=lower, upper_bounds={NAMES[4]: 0}).fit(one_hot(X), y))
    model.set_params(lower_bounds=[0, *[-np.inf] * 4], upper_bounds={"city[<NA>]": 0})
    assert_same(clone(model).fit(X, y), model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factor": {"city[Bonn]": 1}}, "not a column of X, nor a level"),
        ({"penalty_factor": {"month[1]": 1, ("month", 1): 2}}, r"two keys for column 'month\[1\]'"),
        ({"penalty_factor": [1, 2]}, "5 columns and 14 coefficients"),
        ({"lower_bounds": {"size": 1}, "upper_bounds": {"size[large]": 0}}, r"size\[large\]"),
    ],
)
def test_wrong_keys_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        listing(Ridge(), **options).fit(*problem())


def test_levels_that_are_spelled_alike_get_names_of_their_own():
    X = pd.DataFrame({"f": np.array([7, "7", "<NA>", None, "a"], object)})
    names = ["f[7]", "f['7']", "f['<NA>']", "f[a]", "f[<NA>]"]
    pinned = dict(zip(names, [1, 2, 3, 4, 5], strict=True))
    model = Ridge(categorical_features=["f"], lower_bounds=pinned, upper_bounds=pinned)
    assert model.fit(X, np.zeros(5)).coef_names_.tolist() == names
    np.testing.assert_allclose(model.predict(X) - model.intercept_, [1, 2, 3, 5, 4])


def test_a_path_and_its_plot():
    X, y = problem(2)
    model = LogisticRegression(l1_ratio=0.9)
    path = regularization_path(listing(model), X, y, penalties=5)
    expected = regularization_path(model, one_hot(X), y, penalties=5)
    np.testing.assert_allclose(path.penalties, expected.penalties)
    np.testing.assert_allclose(path.coefs, expected.coefs, atol=1e-5)
    assert (path.coef_names.tolist(), list(path.categories)) == (NAMES, ["city", "size", "month"])
    found = path.model_at(3).predict_proba(X)
    np.testing.assert_allclose(found, expected.model_at(3).predict_proba(one_hot(X)), atol=1e-5)

    def legend(**options):
        ax = pytest.importorskip("matplotlib.figure").Figure().gca()
        fastreg.CoefficientPathDisplay.from_path(path, ax=ax, max_labels=14, **options)
        return {text.get_text() for text in ax.get_legend().get_texts()}

    assert {"age", "city[Oslo]"} <= legend() <= set(NAMES)
    assert {"b", "a[Oslo]"} <= legend(feature_names=list("abcde"))


def test_warnings_and_errors_name_the_users_columns():
    X, y = problem(2)
    with pytest.warns(SeparationWarning, match=r"city\[Pune\]"):
        listing(LogisticRegression(C=np.inf)).fit(X, y | (X.city == "Pune"))
    holed, huge = X.assign(income=X.income.where(X.index != 7)), X.assign(age=X.age * 1e200)
    fits = [listing(each).fit for each in (LogisticRegression(), Ridge(), ElasticNetCV())]
    for fit in [*fits, lambda X, y: regularization_path(listing(Lasso()), X, y)]:
        with pytest.raises(ValueError, match="NaN at row 7, column 'income'"):
            fit(holed, y)
        with pytest.raises(ValueError, match="column 'age' of X is too large"):
            fit(huge, y)


def test_a_warm_start_follows_the_levels_by_value():
    X, y = problem(3)
    model = listing(LogisticRegression(warm_start=True)).fit(X[X.month > 1], y[X.month > 1])
    earlier = dict(zip(model.coef_names_, model.coef_.T, strict=True))
    other = X.assign(size=X["size"].cat.reorder_categories(SIZES[::-1]))
    with warnings.catch_warnings(action="ignore"):
        model.set_params(max_iter=0).fit(other, y)
    start = [earlier.get(name, np.zeros(3)) for name in model.coef_names_]
    np.testing.assert_array_equal(model.coef_.T, start)
    assert_same(model.set_params(max_iter=999).fit(X, y), listing(LogisticRegression()).fit(X, y))
    assert model.set_params(categorical_features=["city"]).fit(X, y).coef_.shape == (3, 12)


def test_a_refit_without_factors_forgets_them():
    X, y = problem()
    model = Ridge().fit(X[["size", "age"]], y).fit(X[["month", "age"]], y)
    assert (model.categories_, model.coef_names_.tolist()) == ({}, ["month", "age"])
    assert not hasattr(clone(model), "categories_")


def test_inside_scikit_learns_estimators():
    X, y = problem(3)
    Z, plain = one_hot(X), LogisticRegression()
    model = listing(plain)
    np.testing.assert_allclose(cross_val_score(model, X, y), cross_val_score(plain, Z, y))
    for wrap in (OneVsRestClassifier, lambda each: GridSearchCV(each, {"C": [0.1, 9]}, cv=2)):
        expected = wrap(plain).fit(Z, y).predict_proba(Z)
        np.testing.assert_allclose(wrap(model).fit(X, y).predict_proba(X), expected, atol=1e-6)
    scale = make_column_transformer(
        (StandardScaler(), ["age"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    expected = make_pipeline(scale, plain).fit(Z, y).predict_proba(Z)
    found = make_pipeline(scale, model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_level_for_each_row_and_a_single_level():
    y = np.random.default_rng(0).normal(size=50_000)
    X = pd.DataFrame({"id": np.arange(len(y)) * 1_000_003, "same": "a"})
    model = Ridge(categorical_features=["id", "same"]).fit(X, y)
    np.testing.assert_allclose(model.coef_, [*(y - y.mean()) / 2, 0], atol=1e-4)
