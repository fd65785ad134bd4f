"""Fits with L1, factors, bounds and standardising reach the optimum of their objective."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from penalty_problems import N_CLASSES, assert_same_fit, each_kind, make_model, offset_for, problem
from sklearn import datasets, linear_model

import fastreg
from bench.datasets import CLASSIFICATION, REGRESSION
from fastreg import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from tests.oracle import assert_optimal

NAMES = list("abcdef")
OPTIONS = {
    "plain": {},
    "no intercept": {"fit_intercept": False},
    "standardize": {"standardize": True},
    "factors": {"penalty_factor": [0, 1, 3, 0.1, 0, 1]},
    "signs": {"lower_bounds": 0},
    "box": {"lower_bounds": [-0.2, 0.1, -np.inf, 0.3, -1, -1], "upper_bounds": 0.3},
}


@each_kind
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("is_raw", [False, True])
def test_fit_is_optimal(kind, l1_ratio, options, is_raw):
    X, y = problem(kind)
    if is_raw:
        X = (X + np.array([0, 5, 0, 100, 0, 0])) * [1e5, 1, 1e-3, 1, 30, 1]
    assert_optimal(make_model(kind, l1_ratio, **options).fit(X, y), X, y)


def test_the_oracle_notices_a_fit_that_is_slightly_off():
    X, y = problem("binary")
    model = make_model("binary").fit(X, y)
    model.coef_[0, 0] *= 1.001
    with pytest.raises(AssertionError):
        assert_optimal(model, X, y)


@each_kind
@pytest.mark.parametrize("seed", range(12))
def test_random_problems(kind, seed):
    rng = np.random.default_rng([seed, N_CLASSES[kind]])
    n, d = [(40, 120), (300, 12), (1500, 40)][seed % 3]
    X, y = problem(kind, n, d, seed)
    X *= (rng.random(X.shape) < rng.choice([0.3, 1])) * 10 ** rng.uniform(-2, 2, d)
    dtype = rng.choice([np.float64, np.float32])
    X = [np.ascontiguousarray, np.asfortranarray, sp.csr_array][rng.integers(3)](X.astype(dtype))
    options = {
        "standardize": True,
        "fit_intercept": False,
        "penalty_factor": rng.uniform(0.2, 3, d) * (np.arange(d) != 4),
        "lower_bounds": rng.choice([-np.inf, -0.01, 0], d),
        "upper_bounds": rng.choice([np.inf, 0.01], d),
    }
    arguments = {"sample_weight": rng.integers(0, 4, n) / 2, "offset": offset_for(kind, n)}
    options, arguments = (
        {name: value for name, value in each.items() if rng.random() < 0.4}
        for each in (options, arguments)
    )
    model = make_model(kind, rng.choice([0, 0.3, 1]), 10 ** rng.uniform(-1.5, 0), **options)
    tol = 1e-8 if dtype is np.float64 else 1e-6
    assert_optimal(model.fit(X, y, **arguments), X, y, tol, **arguments)


@pytest.mark.parametrize("y_shape", [(200,), (200, 1), (200, 2)])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_regressors_match_scikit_learn(name, positive, y_shape):
    X, y = problem("squared")
    y = np.c_[y, -y][:, : np.prod(y_shape) // 200].reshape(y_shape)
    weight = np.linspace(0.5, 3, 200)
    ours = getattr(fastreg, name)(0.2, positive=positive).fit(X, y, weight)
    theirs = getattr(linear_model, name)(0.2, positive=positive, tol=1e-14).fit(X, y, weight)
    assert_same_fit(ours, theirs)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert ours.sparse_coef_.nnz == theirs.sparse_coef_.nnz < ours.coef_.size
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7, strict=True)


@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_classifier_matches_scikit_learn(kind):
    X, y = problem(kind)
    ours = LogisticRegression(C=0.1, l1_ratio=0.7).fit(X, y)
    theirs = linear_model.LogisticRegression(
        C=0.1, l1_ratio=0.7, solver="saga", tol=1e-12, max_iter=10_000, random_state=0
    ).fit(X, y)
    assert_same_fit(ours, theirs)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_non_negative_least_squares():
    X, y = problem("squared")
    expected = linear_model.LinearRegression(positive=True).fit(X, y)
    assert_same_fit(LinearRegression(positive=True).fit(X, y), expected)
    assert_optimal(Ridge(30, positive=True, standardize=True).fit(X, y), X, y)


def test_an_elastic_net_solved_on_paper():
    x = np.array([-2.0, 0, 2])
    assert ElasticNet().fit(x[:, None], x).coef_ == pytest.approx([13 / 19], rel=1e-12)


def test_each_target_has_its_own_alpha_and_bounds():
    X, y = problem("squared")
    alphas, upper = [1.0, 50.0], np.repeat([[0.1], [0.4]], 6, axis=1)
    both = Ridge(alphas, upper_bounds=upper).fit(X, np.c_[y, -y])
    for k, target in enumerate([y, -y]):
        alone = Ridge(alphas[k], upper_bounds=upper[k]).fit(X, target)
        np.testing.assert_allclose(both.coef_[k], alone.coef_, atol=1e-7)


def test_each_class_has_its_own_bounds():
    X, y = problem("softmax")
    upper = np.repeat([[0.0], [0.1], [np.inf]], 6, axis=1)
    assert_optimal(make_model("softmax", 0.5, upper_bounds=upper).fit(X, y), X, y)


def unsorted(X):
    mirrored = sp.csr_array(X[:, ::-1])
    columns = (X.shape[1] - 1 - mirrored.indices).astype(np.int64)
    return sp.csr_array((mirrored.data, columns, mirrored.indptr.astype(np.int64)), X.shape)


@each_kind
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array, sp.coo_matrix, unsorted])
def test_every_format_gives_one_answer(kind, form):
    X, y = problem(kind, 2000, 20)
    X[np.abs(X) < 1] = 0
    found, expected = (make_model(kind, standardize=True).fit(each, y) for each in (form(X), X))
    assert_same_fit(found, expected)


@each_kind
def test_standardising_is_a_fit_on_scaled_columns(kind):
    X, y = problem(kind)
    X *= [1e4, 1, 1e-3, 7, 1, 1]
    expected = make_model(kind, 0.5).fit(X / X.std(axis=0), y)
    model = make_model(kind, 0.5, standardize=True).fit(X, y)
    np.testing.assert_allclose(model.coef_ * X.std(axis=0), expected.coef_, atol=1e-7)


@each_kind
def test_weights_repeat_and_drop_rows(kind):
    X, y = problem(kind)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    X[weight == 0] = 1e200
    expected = make_model(kind, standardize=True).fit(X.repeat(weight, 0), y.repeat(weight))
    assert_same_fit(make_model(kind, standardize=True).fit(X, y, weight), expected)


@each_kind
def test_a_warm_start_takes_fewer_steps(kind):
    X, y = problem(kind)
    cold, model = make_model(kind).fit(X, y), make_model(kind, warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ < cold.n_iter_ or model.n_iter_ == 1
    assert_same_fit(model, cold)
    bounded = make_model(kind, upper_bounds=0.1).fit(X, y)
    assert_same_fit(model.set_params(upper_bounds=0.1).fit(X, y), bounded)
    assert_same_fit(model.fit(X[:, :4], y), bounded.fit(X[:, :4], y))


@pytest.mark.parametrize(
    "by_column",
    [{"c": 0.0, "a": 2}, pd.Series({"c": 0, "a": 2}), {2: 0, 0: 2}, pd.Series({2: 0, 0: 2})],
)
@pytest.mark.parametrize(
    ("name", "rest"), [("penalty_factor", 1), ("lower_bounds", -np.inf), ("upper_bounds", np.inf)]
)
def test_settings_by_column(name, rest, by_column):
    X, y = problem("squared")
    expected = Lasso(0.1, **{name: [2, rest, 0, rest, rest, rest]}).fit(X, y)
    assert_same_fit(
        Lasso(0.1, **{name: by_column}).fit(pd.DataFrame(X, columns=NAMES), y), expected
    )


def test_a_number_is_a_label_where_the_columns_are_numbered():
    X, y = problem("squared")
    frame = pd.DataFrame(X, columns=range(1, 7))
    expected = Ridge(lower_bounds={0: 0}).fit(X, y)
    assert_same_fit(Ridge(lower_bounds={1: 0}).fit(frame, y), expected)
    with pytest.raises(ValueError, match="key 0, which is not a column"):
        Ridge(lower_bounds={0: 0}).fit(frame, y)


def test_a_name_must_find_one_column():
    X, y = problem("squared")
    with pytest.raises(ValueError, match="names 2 columns"):
        Ridge(lower_bounds={"a": 0}).fit(pd.DataFrame(X, columns=list("abcdea")), y)
    with pytest.raises(ValueError, match="set_output"):
        Ridge(lower_bounds={"a": 0}).fit(X, y)


def test_a_frame_of_bounds_is_read_by_column_name():
    X, y = problem("softmax")
    X, upper = pd.DataFrame(X, columns=NAMES), np.arange(18).reshape(3, 6) / 50
    model = LogisticRegression(upper_bounds=pd.DataFrame(upper, columns=NAMES)[NAMES[::-1]])
    assert_same_fit(model.fit(X, y), LogisticRegression(upper_bounds=upper).fit(X, y))


@pytest.mark.parametrize("Model", [Lasso, Ridge, fastreg.ElasticNetCV])
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"penalty_factor": [1, -1, 1, 1, 1, 1]}, ">= 0, got -1.0 for column 'b'"),
        ({"penalty_factor": np.inf}, "penalty_factor must hold finite"),
        ({"penalty_factor": [1, 2]}, r"shape \(2,\), but X has 6 features"),
        ({"upper_bounds": np.ones((2, 6))}, r"upper_bounds has shape \(2, 6\)"),
        ({"lower_bounds": {"z": 0}}, "'z', which is not a column"),
        ({"lower_bounds": {"a": [0, 1]}}, "one number for each column"),
        ({"lower_bounds": np.inf}, "lower_bounds is inf"),
        ({"upper_bounds": {"d": np.nan}}, "upper_bounds is nan for column 'd'"),
        ({"lower_bounds": 0, "upper_bounds": {"c": -1}}, "column 'c' contradict"),
        ({"positive": True, "upper_bounds": -1}, "positive=True"),
        ({"standardize": "yes"}, "'standardize' parameter"),
    ],
)
def test_bad_settings(Model, parameters, message):
    X, y = problem("squared")
    with pytest.raises(ValueError, match=message):
        Model(**parameters).fit(pd.DataFrame(X, columns=NAMES), y)


def test_an_unpenalised_column_that_separates_is_named():
    X, y = problem("binary")
    X[:, 4] = y
    with pytest.warns(fastreg.SeparationWarning, match="column 4"):
        make_model("binary", penalty_factor={4: 0}).fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("name", ["breast_cancer", "wine", "diabetes"])
def test_bundled_data_in_raw_units(name, l1_ratio):
    is_real = name == "diabetes"
    X, y = getattr(datasets, f"load_{name}")(
        return_X_y=True, **{"scaled": False} if is_real else {}
    )
    assert_optimal(make_model("squared" if is_real else "softmax", l1_ratio, 0.1).fit(X, y), X, y)


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name == "mnist_5k"))
        for name in CLASSIFICATION | REGRESSION
    ],
)
def test_real_data_in_raw_units(name):
    X, y = (CLASSIFICATION | REGRESSION)[name]()
    model = make_model("squared" if name in REGRESSION else "softmax", strength=0.1)
    assert_optimal(model.fit(X, y), X, y)
